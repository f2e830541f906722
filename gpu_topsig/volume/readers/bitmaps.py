"""Runs of foreground from a picture with a bit for each pixel, as a binary PBM file has it."""

import re

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import ONE, ZERO, Array, Int, Word, popcount, tail
from gpu_topsig.geometry.cameras import ROW, START, STOP

_PBM_HEADER = re.compile(rb"P4\n(?:#[^\r\n]*\n|\n){0,20}([1-9]\d{0,3})[ \n]([1-9]\d{0,3})\n")
_SWAPS = tuple((np.uint64(shift), np.uint64((2**64 - 1) // (2**shift + 1))) for shift in (1, 2, 4))


def pbm_bits(content: bytes) -> tuple[np.ndarray, int] | None:
    """The rows of bytes, in which a set bit is black, and the width. None unless it is a whole, ordinary PBM file."""
    if not (header := _PBM_HEADER.match(content)):
        return None
    columns, rows = int(header[1]), int(header[2])
    bits = np.frombuffer(content, np.uint8, offset=header.end())
    return (bits.reshape(rows, -1), columns) if len(bits) == rows * ((columns + 7) // 8) else None


@kernel
def runs_of_bits(bits: Array, columns: Int, foreground: bool) -> Array:
    """(row, start, stop) for each run, in reading order. A byte's highest bit is its first pixel."""
    rows, width = bits.shape
    runs, found = np.empty((rows * ((columns + 1) // 2), 3), np.int16), 0
    line = np.zeros(8 * (columns // 64 + 1), np.uint8)  # with room for the edge that ends a run at the last column
    words, flip = line.view(np.uint64), np.uint8(0 if foreground else 255)
    for row in range(rows):
        source = tail(bits, row * width)
        for byte in range(np.uint64(width)):
            line[byte] = source[byte] ^ flip
        line[width - 1] &= 255 << (8 * width - columns)
        inside = ZERO
        for place in range(len(words)):
            if words[place] | inside == ZERO:
                continue
            word = _in_order(words[place])
            edges = word ^ (word << ONE | inside)
            while edges != ZERO:
                column, closes = 64 * place + popcount(~edges & (edges - ONE)), int(inside == ONE)
                runs[found, ROW], runs[found, STOP if closes else START] = row, column
                found, inside, edges = found + closes, inside ^ ONE, edges & (edges - ONE)
    return runs[:found].copy()


@step
def _in_order(word: Word) -> Word:
    """Reverses each byte, so that bit n is pixel n."""
    for shift, mask in _SWAPS:
        word = (word >> shift) & mask | (word & mask) << shift
    return word
