"""The quick PNG decoder against OpenCV's."""

import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_topsig.errors import InputError
from gpu_topsig.readers.images import decode_image
from gpu_topsig.readers.png import decode_grey, read_header


def assemble(columns, rows, filtered):
    data = zlib.compress(filtered)
    header = struct.pack(">IIBBBBB", columns, rows, 8, 0, 0, 0, 0)
    chunks = [b"IHDR" + header, b"tEXtTitle\0walk", b"IDAT" + data[:5], b"IDAT" + data[5:], b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def by_opencv(content):
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_GRAYSCALE)


@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(1, 80), st.sampled_from([0.005, 0.1, 1]))
def test_every_filter_gives_opencvs_pixels(seed, rows, columns, density):
    rng = np.random.default_rng(seed)
    filtered = rng.integers(0, 256, (rows, columns + 1), np.uint8) * (rng.random((rows, columns + 1)) < density)
    filtered[:, 0] = rng.integers(0, 5, rows)
    content = assemble(columns, rows, filtered.tobytes())
    assert np.array_equal(decode_grey(content, read_header(content)), by_opencv(content))


@pytest.mark.parametrize("filtered", [bytes(11), bytes([5]) + bytes(11)], ids=["too little", "unknown filter"])
def test_wrong_image_data_is_refused(filtered):
    with pytest.raises(InputError, match="not a whole image"):
        decode_image("1.png", assemble(3, 3, filtered))


def test_no_flipped_byte_or_lost_end_gets_through():
    content = assemble(3, 3, bytes([1, 2, 3, 4]) * 3)
    for at in range(len(content)):
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]):
            header = read_header(damaged)
            assert header is None or decode_grey(damaged, header) is None


def test_real_frames_give_opencvs_pixels(real_data):
    paths = [*real_data.glob("casia-b/0*/nm-01/*/*.png"), *real_data.glob("casia-c/001/*/*.png")]
    assert paths
    for content in (path.read_bytes() for path in paths):
        assert np.array_equal(decode_grey(content, read_header(content)), by_opencv(content))
