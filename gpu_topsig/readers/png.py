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
_HEADER = struct.Struct(">16xII5s")
_CHUNK = struct.Struct(">I4s")
_PLAIN_GREY = bytes([8, 0, 0, 0, 0])
_HARMLESS = {b"IHDR", b"pHYs", b"tIME", b"tEXt", b"zTXt", b"iTXt", b"bKGD", b"gAMA", b"cHRM", b"sRGB"}
NONE, SUB, UP, AVERAGE, PAETH = range(5)


class Header(NamedTuple):
    columns: int
    rows: int
    form: bytes  # bit depth, colour type, compression, filtering and interlacing

    @property
    def has_alpha(self) -> bool:
        return bool(self.form[1] & 4)


def read_header(content: bytes) -> Header | None:
    """None if this is no PNG."""
    return Header(*_HEADER.unpack_from(content)) if content.startswith(_START) and len(content) > _HEADER.size else None


def decode_grey(content: bytes, header: Header) -> np.ndarray | None:
    import deflate

    size = header.rows * (header.columns + 1)
    if header.form != _PLAIN_GREY or not (header.rows and header.columns) or not (data := _image_data(content)):
        return None
    try:
        filtered = deflate.zlib_decompress(data, size)
    except deflate.DeflateError:
        return None
    pixels = np.empty((header.rows, header.columns), np.uint8)
    return pixels if len(filtered) == size and _unfilter(np.frombuffer(filtered, np.uint8), pixels) else None


def _image_data(content: bytes) -> bytes | None:
    pieces, start = list[bytes](), 8
    while start + 12 <= len(content):
        length, kind = _CHUNK.unpack_from(content, start)
        stop = start + 8 + length
        if zlib.crc32(content[start + 4 : stop]).to_bytes(4) != content[stop : stop + 4]:
            break
        if kind == b"IEND":
            return b"".join(pieces)
        if kind == b"IDAT":
            pieces.append(content[start + 8 : stop])
        elif kind not in _HARMLESS:
            break
        start = stop + 4
    return None


@kernel
def _unfilter(filtered: Array, pixels: Array) -> bool:
    """Each row is a filter's number, then the pixels' differences from what that filter predicts."""
    rows, columns = pixels.shape
    above = np.zeros(columns, np.uint8)
    for row in range(rows):
        start = row * (columns + 1)
        method, differences, line = filtered[start], filtered[start + 1 : start + 1 + columns], pixels[row]
        if method > PAETH:
            return False
        changes = np.uint8(0)
        for column in range(columns):
            line[column] = differences[column]
            changes = np.uint8(changes | differences[column])
        if method == UP or (method == PAETH and changes == 0):
            for column in range(columns):
                line[column] += above[column]
        elif method == SUB and changes != 0:
            total = 0
            for column in range(columns):
                total += line[column]
                line[column] = total & 255
        elif method >= AVERAGE:
            left = corner = np.int64(0)
            for column in range(columns):
                up = np.int64(above[column])
                left = (line[column] + ((left + up) >> 1 if method == AVERAGE else _paeth(left, up, corner))) & 255
                line[column], corner = left, up
        above = line
    return True


@step
def _paeth(left: Int, up: Int, corner: Int) -> Int:
    to_left, to_up, to_corner = abs(up - corner), abs(left - corner), abs(left + up - 2 * corner)
    if to_left <= to_up and to_left <= to_corner:
        return left
    return up if to_up <= to_corner else corner
