"""Masks read straight from the bits of a PBM file are those that OpenCV gives."""

import cv2
import numpy as np
import pytest

from gpu_topsig.geometry.rig import write_recording
from gpu_topsig.volume.parameters import VolumeParameters
from gpu_topsig.volume.readers import recordings
from gpu_topsig.volume.readers.cameras import pbm_bits, read_footage, runs_of_bits
from tests.support.rigs import rally, ring, runs_of


@pytest.mark.parametrize("columns", [1, 7, 8, 9, 63, 64, 65, 128, 200])
@pytest.mark.parametrize("invert", [False, True])
def test_runs_of_a_pbm_file_are_those_of_its_pixels(columns, invert):
    shares = np.array([0, 0.02, 0.5, 0.98, 1])[:, None]
    bits = np.packbits(np.random.default_rng(columns).random((5, columns + -columns % 8)) < shares, axis=1)
    content = b"P4\n# 3 4\n\n%d 5\n" % columns + bits.tobytes()  # the spare bits are not blank
    mask = (cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH) > 0) != invert
    np.testing.assert_array_equal(runs_of_bits(*pbm_bits(content), invert), runs_of(mask))


@pytest.mark.parametrize("content", [b"P4\n8 2\n\0", b"P4\n8 1\n\0\0", b"P4\n0 1\n", b"P1\n1 1\n0", b""])
def test_other_files_are_left_to_opencv(content):
    assert pbm_bits(content) is None


@pytest.mark.parametrize("invert", [False, True])
def test_a_recording_in_pbm_files_is_the_same_as_in_png(tmp_path, invert):
    write_recording(tmp_path, ring(3), rally()[0][20:23])
    (source,) = recordings.find(str(tmp_path))
    expected = read_footage(recordings.list_files(source), VolumeParameters())
    for number, path in enumerate(sorted(tmp_path.glob("*/*.png"))):
        mask = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        cv2.imwrite(str(path.with_suffix(".pbm" if number != 1 else ".bmp")), ~mask if invert else mask)
        path.unlink()
    for found, runs in zip(
        read_footage(recordings.list_files(source), VolumeParameters(invert=invert)).runs, expected.runs, strict=True
    ):
        np.testing.assert_array_equal(found.values, runs.values)
        np.testing.assert_array_equal(found.offsets, runs.offsets)
