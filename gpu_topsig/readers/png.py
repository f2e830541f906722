"""A quick way through the PNG that nearly all silhouettes are: 8-bit grey, not interlaced.

Decoding is most of a sweep. libdeflate inflates such files several times faster than OpenCV's zlib, and most of
their rows are blank. Every other PNG, and any that seems damaged, is left to OpenCV.
"""

import struct
import zlib
from typing import NamedTuple

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array, Int

_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_SIGNATURE_BYTES = 8
_HEADER = struct.Struct(">16xII5s")
_PLAIN_GREY = bytes([8, 0, 0, 0, 0])
_ALPHA_FLAG = 4  # in the colour type

# A chunk is its length and type, its data, and a checksum of the type and the data.
_LENGTH_AND_TYPE = struct.Struct(">I4s")
_LENGTH_BYTES = 4
_CHECKSUM_BYTES = 4
_HEAD_BYTES = _LENGTH_AND_TYPE.size
_HARMLESS_CHUNKS = {b"IHDR", b"pHYs", b"tIME", b"tEXt", b"zTXt", b"iTXt", b"bKGD", b"gAMA", b"cHRM", b"sRGB"}

NONE, SUB, UP, AVERAGE, PAETH = range(5)  # the filters, each of which predicts a pixel from its neighbours


class Header(NamedTuple):
    columns: int
    rows: int
    encoding: bytes  # bit depth, colour type, compression, filtering and interlacing


def read_header(content: bytes) -> Header | None:
    """A file's header, or None if it is no PNG."""
    if not content.startswith(_START) or len(content) <= _HEADER.size:
        return None
    return Header(*_HEADER.unpack_from(content))


def has_transparency(content: bytes, header: Header) -> bool:
    """Whether an image has a channel of opacity, or names colours that are transparent."""
    colour_type = header.encoding[1]
    return bool(colour_type & _ALPHA_FLAG) or b"tRNS" in content[: content.find(b"IDAT")]


def decode_grey(content: bytes, header: Header) -> np.ndarray | None:
    """The pixels (row, column) of a sound, plain grey PNG, or None for any other."""
    import deflate

    if header.encoding != _PLAIN_GREY or header.rows == 0 or header.columns == 0:
        return None
    compressed = _image_data(content)
    if not compressed:
        return None
    size = header.rows * (header.columns + 1)
    try:
        filtered = deflate.zlib_decompress(compressed, size)
    except deflate.DeflateError:
        return None
    if len(filtered) != size:
        return None
    pixels = np.empty((header.rows, header.columns), np.uint8)
    filters_are_known = _unfilter(np.frombuffer(filtered, np.uint8), np.zeros(header.columns, np.uint8), pixels)
    return pixels if filters_are_known else None


def _image_data(content: bytes) -> bytes | None:
    """The compressed pixels. None if a chunk is damaged or might change them, or if the end is missing."""
    pieces: list[bytes] = []
    start = _SIGNATURE_BYTES
    while start + _HEAD_BYTES + _CHECKSUM_BYTES <= len(content):
        length, chunk_type = _LENGTH_AND_TYPE.unpack_from(content, start)
        data_start = start + _HEAD_BYTES
        data_stop = data_start + length
        stop = data_stop + _CHECKSUM_BYTES
        checksum = zlib.crc32(content[start + _LENGTH_BYTES : data_stop])
        if checksum.to_bytes(_CHECKSUM_BYTES) != content[data_stop:stop]:
            return None
        if chunk_type == b"IEND":
            return b"".join(pieces)
        if chunk_type == b"IDAT":
            pieces.append(content[data_start:data_stop])
        elif chunk_type not in _HARMLESS_CHUNKS:
            return None
        start = stop
    return None


@kernel
def _unfilter(filtered: Array, above: Array, pixels: Array) -> bool:
    """Fill in `pixels`, and say whether every row's filter is known.

    Each row of `filtered` is a filter's number, then the pixels' differences from what that filter predicts.
    `above` is a blank row.
    """
    rows, columns = pixels.shape
    for row in range(rows):
        start = row * (columns + 1)
        row_filter = filtered[start]
        differences = filtered[start + 1 : start + 1 + columns]
        line = pixels[row]
        if row_filter > PAETH:
            return False
        any_difference = np.uint8(0)
        for column in range(columns):
            line[column] = differences[column]
            any_difference = np.uint8(any_difference | differences[column])
        # With no differences, Paeth's filter repeats the row above, and the filter SUB leaves the row blank.
        if row_filter == UP or (row_filter == PAETH and any_difference == 0):
            for column in range(columns):
                line[column] += above[column]
        elif row_filter == SUB and any_difference != 0:
            total = 0
            for column in range(columns):
                total += line[column]
                line[column] = total & 255
        elif row_filter >= AVERAGE:
            left = np.int64(0)
            corner = np.int64(0)
            for column in range(columns):
                up = np.int64(above[column])
                predicted = (left + up) >> 1 if row_filter == AVERAGE else _paeth(left, up, corner)
                left = (line[column] + predicted) & 255
                line[column] = left
                corner = up
        above = line
    return True


@step
def _paeth(left: Int, up: Int, corner: Int) -> Int:
    """Whichever of the three neighbours is nearest to `left + up - corner`."""
    to_left = abs(up - corner)
    to_up = abs(left - corner)
    to_corner = abs(left + up - 2 * corner)
    if to_left <= to_up and to_left <= to_corner:
        return left
    return up if to_up <= to_corner else corner
