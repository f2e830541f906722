"""Fast engine, step 1: the unit cubes of each stack, and how far they reach toward each plane.

The cubes at one row and column, through all of time, are a *pillar*. Each moment of a pillar has a colour: 1 if it
holds a cube and 0 if not. Every pillar starts and ends empty, and every grid has a margin of empty pillars all round.

A *cell* is a word with the colours of 64 moments of a pillar. Its last moment is also the first of the pillar's next
cell, so whatever touches in time does so within one cell. A *run* is a longest stretch of one colour in a cell.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy import int32, int64, uint32, uint64

from gpu_topsig.backend.bits import TOP_BIT
from gpu_topsig.backend.devices import Device, to_host
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import (
    ONE,
    ZERO,
    Array,
    Int,
    Pointer,
    Word,
    atomic_add,
    barrier,
    block,
    blocks,
    lane,
    lanes,
    popcount,
    reversed_bits,
    tail,
)
from gpu_topsig.backend.tables import job_table
from gpu_topsig.columns import offsets_of
from gpu_topsig.errors import InputError
from gpu_topsig.topology.cubical.stacks import Stacks

LAST_MOMENT = 63  # of a cell, and so also how many moments each cell adds to a pillar
MAX_RUNS = 1 << 27  # a run makes up to six edges, whose ends have 32-bit numbers. A walk of 30,000 frames has a fifth

# The measures of a pillar's position whose extremes are found: column, row, column + row and column - row.
COLUMN, ROW, SUM, DIFFERENCE, MEASURES = range(5)

# The job table of `voxelise`, with a job for each grid.
STACK_START, FRAMES, ROWS, COLUMNS, MEASURE_SPAN, SOLID, BACKWARDS, CELLS_START, LAYERS, JOB_FIELDS = range(10)

# A stack's frames, rows and columns, and whether it is taken as a solid.
Shape: TypeAlias = tuple[Int, Int, Int, Int]


@dataclass(frozen=True)
class Cubes:
    """A grid of cells for each stack of a batch. A grid is (layer, row, column), with a pillar's cells in layers."""

    cells: Array  # every grid, end to end
    first_runs: Array  # for each cell: the number of its first run, among those of its stack
    starts: np.ndarray  # (stack,): where its grid starts
    shapes: np.ndarray  # (stack, 3): its grid's layers, rows and columns
    runs: np.ndarray  # (stack,): how many it has
    lowest: np.ndarray  # (stack, measure): the least value among pillars that have a cube
    highest: np.ndarray  # (stack, measure): the greatest
    found: np.ndarray  # (stack,): whether it has a cube at all
    device: Device


def find_cubes(stacks: Stacks, solid: bool, both_ways: bool = False) -> Cubes:
    """Put a cube wherever its eight corners are foreground or, if `solid`, at every foreground voxel.

    With `both_ways`, each stack's grid is followed by another, in which time runs backwards.
    """
    device = stacks.device
    ways = 2 if both_ways else 1
    numbers, is_backwards = np.divmod(np.arange(ways * len(stacks)), ways)
    frames, rows, columns = stacks.shapes[numbers].T
    layers = (frames + solid + LAST_MOMENT - 1) // LAST_MOMENT
    shapes = np.column_stack([layers, rows + solid + 1, columns + solid + 1])
    spare = int(shapes[:, 2].max()) + 1  # cells at both ends, since a trace looks one step past the margin
    offsets = offsets_of(shapes.prod(axis=1)) + spare
    measure_span = int((rows + columns).max()) + 4
    table = job_table(
        {
            STACK_START: stacks.offsets[numbers],
            FRAMES: frames,
            ROWS: rows,
            COLUMNS: columns,
            MEASURE_SPAN: measure_span,
            SOLID: solid,
            BACKWARDS: is_backwards,
            CELLS_START: offsets[:-1],
            LAYERS: layers,
        }
    )
    cells = device.xp.zeros(int(offsets[-1]) + spare, uint64)
    first_runs = device.xp.empty(len(cells), uint32)
    runs = device.xp.zeros(len(table), uint64)
    seen = device.xp.zeros((len(table), MEASURES, measure_span), np.int8)
    device.launch(voxelise, len(table), 128, device.upload(table), stacks.words, cells, first_runs, runs, seen)
    runs = to_host(runs).astype(int64)
    if runs.max() > MAX_RUNS:
        raise InputError(f"A stack may change between foreground and background up to {MAX_RUNS:,} times.")
    return Cubes(cells, first_runs, offsets[:-1], shapes, runs, *_extremes(seen, rows, device), device)


def _extremes(seen: Array, rows: np.ndarray, device: Device) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The least and greatest value of each measure that `voxelise` has marked, and whether it marked any."""
    summaries = [seen.argmax(axis=2), seen[:, :, ::-1].argmax(axis=2), seen.max(axis=2)]
    lowest, from_the_end, marked = to_host(device.xp.stack(summaries))
    highest = seen.shape[2] - 1 - from_the_end
    shift = np.zeros_like(lowest)
    shift[:, DIFFERENCE] = rows + 1
    return lowest - shift, highest - shift, marked[:, COLUMN] > 0


@step
def run_starts(cell: Word) -> Word:
    """A bit at the first moment of each run."""
    return (cell ^ (cell << ONE)) | ONE


@step
def changes(cell: Word) -> Word:
    """A bit at each moment after which the colour changes. What follows the last moment is left to the next cell."""
    return (cell ^ (cell << ONE)) >> ONE


@kernel
def voxelise(jobs: Int, table: Array, words: Array, cells: Array, first_runs: Array, runs: Array, seen: Array) -> None:
    """Fill in `cells` from the stacks' `words`, number their runs, and mark in `seen` where the cubes are."""
    for job in range(block(), jobs, blocks()):
        entry = tail(table, JOB_FIELDS * job)
        rows = int32(entry[ROWS])
        columns = int32(entry[COLUMNS])
        solid = int32(entry[SOLID])
        shape = int32(entry[FRAMES]), rows, columns, solid
        span = int32(entry[MEASURE_SPAN])
        marks = tail(seen, int64(MEASURES * job) * span)
        grid_columns = columns + solid + 1
        layer_size = (rows + solid + 1) * grid_columns
        for layer in range(int32(entry[LAYERS])):
            start = entry[CELLS_START] + layer * layer_size
            first_moment = int32(LAST_MOMENT * layer)
            if entry[BACKWARDS]:
                first_moment = int32(entry[FRAMES] + solid - first_moment - LAST_MOMENT)
            for row in range(1, rows + solid):
                # Because of the margin, the pillar at (row, column) starts from the pixel at (row - 1, column - 1).
                pixels = tail(words, entry[STACK_START] + (row - 1) * columns - 1)
                line = tail(cells, start + row * grid_columns)
                _fill_line(line, pixels, shape, first_moment)
                if entry[BACKWARDS]:
                    for column in range(1 + lane(), columns + solid, lanes()):
                        line[column] = reversed_bits(line[column])
                _mark_line(line, row, shape, marks, span)
            _number_runs(tail(cells, start), layer_size, tail(first_runs, start), tail(runs, job))


@step
def _fill_line(line: Pointer, pixels: Pointer, shape: Shape, first_moment: Int) -> None:
    """Write the cells of one row, which start at this moment. It may be up to 62 before the stack's first.

    Moment t has a cube if frames t - 1 and t both have a full square of pixels. For a solid, the square
    shrinks to one pixel, and frame t - 1 is enough.
    """
    frames, rows, columns, solid = shape
    beside = 1 - solid
    below = beside * columns
    # The frames of a cell lie in two of the stack's words.
    first_frame = first_moment - 1
    word = first_frame >> 6
    shift = uint64(first_frame & 63)
    early_pixels = tail(pixels, word * rows * columns)
    late_pixels = tail(early_pixels, rows * columns)
    for column in range(1 + lane(), columns + solid, lanes()):
        early = _full_squares(tail(early_pixels, column), below, beside) if word >= 0 else uint64(0)
        late = _full_squares(tail(late_pixels, column), below, beside) if 64 * word + 64 < frames else uint64(0)
        early >>= shift
        late <<= TOP_BIT - shift
        before = early | (late << ONE)
        after = (early >> ONE) | late
        line[column] = before if solid else before & after


@step
def _full_squares(pixels: Pointer, below: Int, beside: Int) -> Word:
    """A bit for each of 64 frames in which a square of four pixels is all foreground."""
    return pixels[0] & pixels[beside] & pixels[below] & pixels[below + beside]


@step
def _mark_line(line: Pointer, row: Int, shape: Shape, marks: Pointer, span: Int) -> None:
    """Mark the measures of each cell of a row that has a cube."""
    _frames, rows, columns, solid = shape
    for column in range(1 + lane(), columns + solid, lanes()):
        if line[column] != ZERO:
            marks[COLUMN * span + column] = 1
            marks[ROW * span + row] = 1
            marks[SUM * span + column + row] = 1
            marks[DIFFERENCE * span + column - row + rows + 1] = 1  # shifted, so that it is not negative


@step
def _number_runs(cells: Pointer, size: Int, first_runs: Pointer, total: Pointer) -> None:
    """Give the runs of a layer the next numbers. Each lane counts the runs of its cells, and claims so many.

    The first cell, which is an empty one in the margin, takes the least number, so that it says where the layer starts.
    """
    if lane() == 0:
        first_runs[0] = uint32(atomic_add(total, 0, ONE))
    barrier()
    count = int64(0)
    for cell in range(1 + lane(), size, lanes()):
        count += popcount(run_starts(cells[cell]))
    run = int64(atomic_add(total, 0, uint64(count)))
    for cell in range(1 + lane(), size, lanes()):
        first_runs[cell] = uint32(run)
        run += popcount(run_starts(cells[cell]))
    barrier()
