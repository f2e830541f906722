"""Fast engine, step 1: the unit cubes of each stack, and how far they reach toward each plane."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy import int32, int64, uint64

from gpu_topsig.backend.devices import Device, to_host
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import (
    ONE,
    ZERO,
    Array,
    Int,
    Pointer,
    Word,
    block,
    blocks,
    lane,
    lanes,
    tail,
)
from gpu_topsig.columns import offsets_of
from gpu_topsig.topology.cubical.stacks import Stacks, words_for

TOP_BIT = uint64(63)

# The size, the origins, and the strides of rows, columns and words.
Layout: TypeAlias = tuple[int, np.ndarray, tuple[np.ndarray, np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Cubes:
    """Grids of cubes, with an empty margin all round and an empty first moment.

    A cell is two words: a bit for each cube, and a bit where each run of either colour ends. Sweeps
    go along rising or falling diagonals, and a device may lay a grid out for each: its two shears.
    """

    cells: Array
    origins: np.ndarray  # (stack, shear): where row 0 and column 0 lie in `cells`
    row_strides: np.ndarray  # (stack, shear)
    column_strides: np.ndarray
    word_strides: np.ndarray
    words: np.ndarray
    lowest: np.ndarray  # (stack, 4): the least column, row, column + row and column - row with a cube
    highest: np.ndarray
    found: np.ndarray  # whether each stack has a cube at all
    device: Device


def find_cubes(stacks: Stacks, solid: bool) -> Cubes:
    """A cube lies where its eight corners are foreground or, if `solid`, at every foreground voxel."""
    device, xp = stacks.device, stacks.device.xp
    frames, rows, columns = stacks.shapes.T
    words = words_for(frames + solid)
    lay_out = _sheared if device.lockstep else _plain
    size, origins, strides = lay_out(rows + solid + 1, columns + solid + 1, words)
    span = int((rows + columns).max()) + 4
    cells, seen = xp.zeros(size, uint64), xp.zeros((len(stacks), 4, span), np.int8)
    table = np.column_stack(
        [stacks.offsets[:-1], stacks.shapes, np.tile([span, solid], (len(stacks), 1)), origins, *strides]
    )
    device.launch(voxelise, len(stacks), 128, device.upload(table), stacks.words, cells, seen)
    first, last, found = to_host(xp.stack([seen.argmax(2), seen[:, :, ::-1].argmax(2), seen.max(2)]))
    shift = np.outer(rows + 1, [0, 0, 0, 1])
    lowest, highest = first - shift, span - 1 - last - shift
    return Cubes(cells, origins, *strides, words, lowest, highest, found[:, 0] > 0, device)


def _plain(rows: np.ndarray, columns: np.ndarray, words: np.ndarray) -> Layout:
    """One copy of each grid serves both shears."""
    starts = offsets_of(2 * rows * columns * words)
    row_strides = np.outer(2 * columns * words, [1, 1])
    return int(starts[-1]), np.outer(starts[:-1], [1, 1]), (row_strides, 2 * words, np.full_like(words, 2))


def _sheared(rows: np.ndarray, columns: np.ndarray, words: np.ndarray) -> Layout:
    """Two copies, with the cells of each rising diagonal consecutive in one, and of each falling one in the other."""
    column_strides = 2 * np.minimum(rows, columns)
    sizes = (rows + columns - 2) * column_strides + 2 * rows
    starts = offsets_of(2 * sizes * words)
    row_strides = np.outer(column_strides + 2, [1, -1])
    origins = np.column_stack([starts[:-1], starts[:-1] + sizes + (rows - 1) * row_strides[:, 0]])
    return int(starts[-1]), origins, (row_strides, column_strides, 2 * sizes)


@step
def _squares(pixels: Pointer, below: Int, beside: Int) -> Word:
    return pixels[0] & pixels[beside] & pixels[below] & pixels[below + beside]


@step
def _fill_column(
    rising: Pointer, falling: Pointer, word_stride: Int, pixels: Pointer, frames: Int, rows: Int, columns: Int,
    solid: Int,
) -> Word:  # fmt: skip
    """Write one column's cells. Returns something other than zero if it has a cube."""
    beside, below, occupied = 1 - solid, (1 - solid) * columns, uint64(0)
    earlier, squares = uint64(0), _squares(pixels, below, beside) if frames > 0 else uint64(0)
    for word in range((frames + solid + 63) >> 6):
        later = uint64(0)
        if 64 * word + 64 < frames:
            later = _squares(tail(pixels, (word + 1) * rows * columns), below, beside)
        cubes, next_cube = (squares << ONE) | (earlier >> TOP_BIT), squares >> TOP_BIT
        if not solid:
            cubes, next_cube = cubes & squares, next_cube & later
        if (cubes | next_cube) != ZERO:
            at, ends = word * word_stride, cubes ^ (cubes >> ONE) ^ (next_cube << TOP_BIT)
            rising[at], rising[at + 1], falling[at], falling[at + 1] = cubes, ends, cubes, ends
            occupied = ONE
        earlier, squares = squares, later
    return occupied


@kernel
def voxelise(jobs: Int, table: Array, words: Array, cells: Array, seen: Array) -> None:
    for job in range(block(), jobs, blocks()):
        entry = tail(table, 12 * job)
        frames, rows, columns = int32(entry[1]), int32(entry[2]), int32(entry[3])
        span, solid, column_stride, word_stride = int32(entry[4]), int32(entry[5]), entry[10], entry[11]
        marks = tail(seen, int64(4 * job) * span)
        for row in range(1, rows + solid):
            pixels = tail(words, entry[0] + (row - 1) * columns - 1)
            rising, falling = tail(cells, entry[6] + row * entry[8]), tail(cells, entry[7] + row * entry[9])
            for column in range(1 + lane(), columns + solid, lanes()):
                first, second = tail(rising, column * column_stride), tail(falling, column * column_stride)
                if _fill_column(first, second, word_stride, tail(pixels, column), frames, rows, columns, solid):
                    marks[column] = 1
                    marks[span + row] = 1
                    marks[2 * span + column + row] = 1
                    marks[3 * span + column - row + rows + 1] = 1
