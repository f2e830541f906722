"""One camera's masks, as runs of foreground. Binary PBM files are read straight from their bits."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import ONE, ZERO, Array, Int, Word, popcount, tail
from gpu_topsig.geometry.foreground import map_foreground
from gpu_topsig.readers.files import Files
from gpu_topsig.readers.images import decode_image
from gpu_topsig.readers.limits import check_frames, require_at_most
from gpu_topsig.volume.footage import ROW, RUN_FIELDS, START, STOP

MAX_RUNS = 50_000  # in one mask; a figure has a few hundred
_PBM_HEADER = re.compile(rb"P4\n(?:#[^\r\n]*\n|\n){0,20}(?P<columns>[1-9]\d{0,3})[ \n](?P<rows>[1-9]\d{0,3})\n")
# Swapping neighbouring bits, then pairs, then fours reverses each byte. A swap is a shift and the bits that it moves.
_SWAPS = (
    (np.uint64(1), np.uint64(0x5555555555555555)),
    (np.uint64(2), np.uint64(0x3333333333333333)),
    (np.uint64(4), np.uint64(0x0F0F0F0F0F0F0F0F)),
)


@dataclass(frozen=True)
class Mask:
    """One frame's foreground."""

    shape: tuple[int, int]  # rows and columns
    runs: np.ndarray  # (run, field), in reading order


@dataclass(frozen=True)
class _DecodedImages:
    """Decodes images one at a time. Unlike a generator, it can be gone through twice without holding them."""

    files: Files
    names: list[str]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (decode_image(name, self.files.read(name), len(self.names)) for name in self.names)


def masks_of_images(camera: str, files: Files, names: list[str], *, invert: bool) -> list[Mask]:
    """Read the masks in these files. `camera` is a name for messages."""
    masks = []
    for name in names:
        bitmap = pbm_bits(files.read(name))
        if bitmap is None:  # other formats need a threshold, which all the frames must share
            return masks_of_frames(camera, _DecodedImages(files, names), invert=invert)
        bits, columns = bitmap
        check_frames(name, len(names), len(bits), columns)
        masks.append(_mask_of_bits(camera, bits, columns, foreground_bit=invert))
    return masks


def masks_of_frames(camera: str, frames: Iterable[np.ndarray], *, invert: bool) -> list[Mask]:
    """Threshold pictures (row, column) into masks. `camera` is a name for messages."""

    def mask_of(foreground: np.ndarray) -> Mask:
        return _mask_of_bits(camera, np.packbits(foreground, axis=1), foreground.shape[1], foreground_bit=True)

    return map_foreground(mask_of, frames, invert)


def pbm_bits(content: bytes) -> tuple[np.ndarray, int] | None:
    """The rows of bytes, in which a set bit is black, and the width. None unless it is a whole, ordinary PBM file."""
    header = _PBM_HEADER.match(content)
    if header is None:
        return None
    rows = int(header["rows"])
    columns = int(header["columns"])
    bytes_per_row = (columns + 7) // 8
    bits = np.frombuffer(content, np.uint8, offset=header.end())
    if len(bits) != rows * bytes_per_row:
        return None
    return bits.reshape(rows, bytes_per_row), columns


def _mask_of_bits(camera: str, bits: np.ndarray, columns: int, *, foreground_bit: bool) -> Mask:
    runs = runs_of_bits(bits, columns, foreground_bit)
    require_at_most(f"A mask of {camera}", len(runs), MAX_RUNS, "separate runs of foreground")
    return Mask((len(bits), columns), runs)


@kernel
def runs_of_bits(bits: Array, columns: Int, foreground_bit: bool) -> Array:
    """The runs (run, field) of a picture with a bit for each pixel. A byte's highest bit is its first pixel."""
    rows, bytes_per_row = bits.shape
    most_runs_in_row = (columns + 1) // 2
    runs = np.empty((rows * most_runs_in_row, RUN_FIELDS), np.int16)
    found = 0
    # One row is copied here to be read as words, with room for the edge that ends a run at the last column.
    row_bytes = np.zeros(8 * (columns // 64 + 1), np.uint8)
    row_words = row_bytes.view(np.uint64)
    flip = np.uint8(0 if foreground_bit else 255)
    spare_bits = 8 * bytes_per_row - columns
    for row in range(rows):
        source = tail(bits, row * bytes_per_row)
        for byte in range(np.uint64(bytes_per_row)):  # an unsigned index needs no check, so the copy is vectorised
            row_bytes[byte] = source[byte] ^ flip
        row_bytes[bytes_per_row - 1] &= 255 << spare_bits
        inside = ZERO
        for place in range(len(row_words)):
            if row_words[place] | inside == ZERO:
                continue
            word = _reverse_each_byte(row_words[place])
            edges = word ^ (word << ONE | inside)
            while edges != ZERO:
                column = 64 * place + popcount(~edges & (edges - ONE))
                ends_run = int(inside == ONE)
                runs[found, ROW] = row
                runs[found, STOP if ends_run else START] = column
                found += ends_run
                inside ^= ONE
                edges &= edges - ONE
    return runs[:found].copy()


@step
def _reverse_each_byte(word: Word) -> Word:
    """Afterwards bit n is pixel n."""
    for shift, moved in _SWAPS:
        word = (word >> shift) & moved | (word & moved) << shift
    return word
