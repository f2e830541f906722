"""Fast engine, step 1: the unit cubes of each stack, and how far they reach toward each plane.

The cubes at one row and column, through all of time, are a *pillar*. Each place in a pillar has a colour: 1 if it
holds a cube and 0 if not. A *run* is a longest stretch of one colour. Every pillar starts and ends with an empty run,
and every grid has a margin of empty pillars all round.

A *cell* holds 64 moments of a pillar in two words: their colours, and a bit at the last moment of each run.
"""

from dataclasses import dataclass

import numpy as np
from numpy import int32, int64, uint64

from gpu_topsig.backend.bits import TOP_BIT
from gpu_topsig.backend.devices import Device, to_host
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import ONE, ZERO, Array, Int, Pointer, Word, block, blocks, lane, lanes, tail
from gpu_topsig.backend.tables import job_table
from gpu_topsig.columns import offsets_of
from gpu_topsig.topology.cubical.stacks import Stacks, words_for

# The words of a cell.
COLOURS, ENDS, CELL_WORDS = range(3)

# A sweep moves along rising or falling diagonals, and a device may want a copy of the grid for each.
RISING, FALLING = range(2)

# The measures of a pillar's position whose extremes are found: column, row, column + row and column - row.
COLUMN, ROW, SUM, DIFFERENCE, MEASURES = range(5)

# The job table of `voxelise`, with a job for each stack.
(
    STACK_START,
    FRAMES,
    ROWS,
    COLUMNS,
    MEASURE_SPAN,
    SOLID,
    RISING_ORIGIN,
    FALLING_ORIGIN,
    RISING_ROW_STRIDE,
    FALLING_ROW_STRIDE,
    COLUMN_STRIDE,
    CELL_STRIDE,
    JOB_FIELDS,
) = range(13)


@dataclass(frozen=True)
class Layout:
    """Where each stack's cells lie in one flat array. Everything is counted in words."""

    size: int
    origins: np.ndarray  # (stack, 2): where row 0 and column 0 lie, in the RISING and the FALLING copy
    row_strides: np.ndarray  # (stack, 2), likewise
    column_strides: np.ndarray  # (stack,)
    cell_strides: np.ndarray  # (stack,): from one cell of a pillar to the next


@dataclass(frozen=True)
class Cubes:
    """A grid of pillars for each stack of a batch."""

    cells: Array
    layout: Layout
    pillar_cells: np.ndarray  # (stack,): how many cells each pillar has
    lowest: np.ndarray  # (stack, measure): the least value among pillars that have a cube
    highest: np.ndarray  # (stack, measure): the greatest
    found: np.ndarray  # (stack,): whether it has a cube at all
    device: Device


def find_cubes(stacks: Stacks, solid: bool) -> Cubes:
    """Put a cube wherever its eight corners are foreground or, if `solid`, at every foreground voxel."""
    device = stacks.device
    frames, rows, columns = stacks.shapes.T
    pillar_cells = words_for(frames + solid)
    lay_out = _sheared_layout if device.lockstep else _plain_layout
    layout = lay_out(rows + solid + 1, columns + solid + 1, pillar_cells)
    measure_span = int((rows + columns).max()) + 4
    table = job_table(
        {
            STACK_START: stacks.offsets[:-1],
            FRAMES: frames,
            ROWS: rows,
            COLUMNS: columns,
            MEASURE_SPAN: measure_span,
            SOLID: solid,
            RISING_ORIGIN: layout.origins[:, RISING],
            FALLING_ORIGIN: layout.origins[:, FALLING],
            RISING_ROW_STRIDE: layout.row_strides[:, RISING],
            FALLING_ROW_STRIDE: layout.row_strides[:, FALLING],
            COLUMN_STRIDE: layout.column_strides,
            CELL_STRIDE: layout.cell_strides,
        }
    )
    cells = device.xp.zeros(layout.size, uint64)
    seen = device.xp.zeros((len(stacks), MEASURES, measure_span), np.int8)
    device.launch(voxelise, len(stacks), 128, device.upload(table), stacks.words, cells, seen)
    lowest, highest, found = _extremes(seen, rows, device)
    return Cubes(cells, layout, pillar_cells, lowest=lowest, highest=highest, found=found, device=device)


def _extremes(seen: Array, rows: np.ndarray, device: Device) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The least and greatest value of each measure that `voxelise` has marked, and whether it marked any."""
    summaries = [seen.argmax(axis=2), seen[:, :, ::-1].argmax(axis=2), seen.max(axis=2)]
    lowest, from_the_end, marked = to_host(device.xp.stack(summaries))
    highest = seen.shape[2] - 1 - from_the_end
    shift = np.zeros_like(lowest)
    shift[:, DIFFERENCE] = rows + 1
    return lowest - shift, highest - shift, marked[:, COLUMN] > 0


def _plain_layout(rows: np.ndarray, columns: np.ndarray, pillar_cells: np.ndarray) -> Layout:
    """Keep one copy of each grid, as (row, column, cell), for both kinds of diagonal."""
    pillar_size = CELL_WORDS * pillar_cells
    row_size = columns * pillar_size
    starts = offsets_of(rows * row_size)
    return Layout(
        size=int(starts[-1]),
        origins=np.column_stack([starts[:-1], starts[:-1]]),
        row_strides=np.column_stack([row_size, row_size]),
        column_strides=pillar_size,
        cell_strides=np.full_like(pillar_cells, CELL_WORDS),
    )


def _sheared_layout(rows: np.ndarray, columns: np.ndarray, pillar_cells: np.ndarray) -> Layout:
    """Keep two copies, with the cells of each rising diagonal consecutive in one, and each falling one in the other."""
    diagonal_size = CELL_WORDS * np.minimum(rows, columns)
    copy_size = (rows + columns - 2) * diagonal_size + CELL_WORDS * rows  # for 64 moments
    starts = offsets_of(2 * copy_size * pillar_cells)
    row_stride = diagonal_size + CELL_WORDS
    falling_origins = starts[:-1] + copy_size + (rows - 1) * row_stride  # that copy is upside down
    return Layout(
        size=int(starts[-1]),
        origins=np.column_stack([starts[:-1], falling_origins]),
        row_strides=np.column_stack([row_stride, -row_stride]),
        column_strides=diagonal_size,
        cell_strides=2 * copy_size,
    )


@kernel
def voxelise(jobs: Int, table: Array, words: Array, cells: Array, seen: Array) -> None:
    """Fill in `cells` from the stacks' `words`, and mark in `seen` the measures of each pillar that has a cube."""
    for job in range(block(), jobs, blocks()):
        entry = tail(table, JOB_FIELDS * job)
        rows = int32(entry[ROWS])
        columns = int32(entry[COLUMNS])
        shape = int32(entry[FRAMES]), rows, columns
        span = int32(entry[MEASURE_SPAN])
        solid = int32(entry[SOLID])
        column_stride = entry[COLUMN_STRIDE]
        cell_stride = entry[CELL_STRIDE]
        marks = tail(seen, int64(MEASURES * job) * span)
        for row in range(1, rows + solid):
            # Because of the margin, the pillar at (row, column) starts from the pixel at (row - 1, column - 1).
            pixels = tail(words, entry[STACK_START] + (row - 1) * columns - 1)
            rising_row = tail(cells, entry[RISING_ORIGIN] + row * entry[RISING_ROW_STRIDE])
            falling_row = tail(cells, entry[FALLING_ORIGIN] + row * entry[FALLING_ROW_STRIDE])
            for column in range(1 + lane(), columns + solid, lanes()):
                rising = tail(rising_row, column * column_stride)
                falling = tail(falling_row, column * column_stride)
                if _fill_pillar(rising, falling, cell_stride, tail(pixels, column), shape, solid):
                    marks[COLUMN * span + column] = 1
                    marks[ROW * span + row] = 1
                    marks[SUM * span + column + row] = 1
                    marks[DIFFERENCE * span + column - row + rows + 1] = 1  # shifted, so that it is not negative


@step
def _fill_pillar(
    rising: Pointer, falling: Pointer, cell_stride: Int, pixels: Pointer, shape: tuple[Int, Int, Int], solid: Int
) -> Word:
    """Write one pillar's cells to both copies. Returns something other than zero if it has a cube.

    Moment t has a cube if frames t - 1 and t both have a full square of pixels. For a solid, the square
    shrinks to one pixel, and frame t - 1 is enough.
    """
    frames, rows, columns = shape
    beside = 1 - solid
    below = beside * columns
    occupied = uint64(0)
    earlier_squares = uint64(0)
    squares = _full_squares(pixels, below, beside) if frames > 0 else uint64(0)
    for word in range((frames + solid + 63) >> 6):
        later_squares = uint64(0)
        if 64 * word + 64 < frames:
            later_squares = _full_squares(tail(pixels, (word + 1) * rows * columns), below, beside)
        colours = (squares << ONE) | (earlier_squares >> TOP_BIT)
        next_colour = squares >> TOP_BIT  # of the next cell's first moment
        if not solid:
            colours &= squares
            next_colour &= later_squares
        if (colours | next_colour) != ZERO:
            ends = colours ^ (colours >> ONE) ^ (next_colour << TOP_BIT)
            cell = word * cell_stride
            rising[cell + COLOURS] = colours
            rising[cell + ENDS] = ends
            falling[cell + COLOURS] = colours
            falling[cell + ENDS] = ends
            occupied = ONE
        earlier_squares = squares
        squares = later_squares
    return occupied


@step
def _full_squares(pixels: Pointer, below: Int, beside: Int) -> Word:
    """A bit for each of 64 frames in which a square of four pixels is all foreground."""
    return pixels[0] & pixels[beside] & pixels[below] & pixels[below + beside]
