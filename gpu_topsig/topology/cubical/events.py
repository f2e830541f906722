"""Located events: where the bars of H0 are born, when a plane comes in from a corner of space and time.

The complex is the surface of the stack's voxels, taken as cubes. A plane comes in from each of the eight corners of
its box. A component is born wherever one of the eight voxels at a vertex differs from the other seven, and lies
farthest from the plane. That voxel is the tip of a bump if it is foreground, and the bottom of a dent if it is not.

An event is listed at that voxel's pixel, by the way in which the surface faces there: toward which *corner* of the
picture, and whether toward the start (the outline *advances*) or the end (it *retreats*). A bump faces the plane that
finds it, and a dent faces away from it.

A birth depends on eight voxels alone, so `fast_events` pairs nothing, and counts 63 moments at a time with word
operations. `gudhi_engine` finds the same events from GUDHI's barcodes.
"""

from dataclasses import dataclass

import numpy as np
from numpy import int32, int64

from gpu_topsig.backend.devices import to_host
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import (
    ZERO,
    Array,
    Int,
    Pointer,
    Word,
    atomic_add,
    block,
    blocks,
    lane,
    lanes,
    popcount,
    tail,
)
from gpu_topsig.backend.tables import job_table
from gpu_topsig.topology.cubical.cubes import changes, find_cubes
from gpu_topsig.topology.cubical.planes import PLANES
from gpu_topsig.topology.cubical.stacks import Stacks

CORNER_PLANES = PLANES[4:]
BOTTOM_RIGHT, TOP_LEFT, BOTTOM_LEFT, TOP_RIGHT, CORNERS = range(5)  # in opposite pairs

EVENT_KINDS = ("advance", "retreat")
ADVANCE, RETREAT, KINDS = range(3)


COUNTS_PER_BIN = CORNERS * KINDS

# The job table of `count_births`, with a job for each stack.
CELLS_START, LAYERS, GRID_ROWS, GRID_COLUMNS, COUNTS_START, COUNTS_PER_ROW, COLUMN_OFFSET, JOB_FIELDS = range(8)


@dataclass(frozen=True)
class Bins:
    """A grid in which to count the events of each stack of a batch."""

    shape: tuple[int, int]  # the grid's rows and columns
    rows: np.ndarray  # the grid's row, for each row of a stack
    columns: np.ndarray  # the grid's column, for each column of a stack plus that stack's offset
    column_offsets: np.ndarray  # (stack,)

    @classmethod
    def of_pixels(cls, rows: int, columns: int) -> "Bins":
        """A bin for each pixel of one stack."""
        return cls((rows, columns), np.arange(rows), np.arange(columns), np.zeros(1, np.int64))

    @property
    def counts_shape(self) -> tuple[int, ...]:
        """The shape of the counts: (stack, row, column, corner, kind)."""
        return len(self.column_offsets), *self.shape, CORNERS, KINDS


def fast_events(stacks: Stacks, bins: Bins) -> np.ndarray:
    """The counts (stack, row, column, corner, kind)."""
    device = stacks.device
    voxels = find_cubes(stacks, solid=True)
    layers, rows, columns = voxels.shapes.T
    bin_rows, bin_columns = bins.shape
    counts_per_row = bin_columns * COUNTS_PER_BIN
    table = job_table(
        {
            CELLS_START: voxels.starts,
            LAYERS: layers,
            GRID_ROWS: rows,
            GRID_COLUMNS: columns,
            COUNTS_START: np.arange(len(stacks)) * bin_rows * counts_per_row,
            COUNTS_PER_ROW: counts_per_row,
            COLUMN_OFFSET: bins.column_offsets,
        }
    )
    counts = device.xp.zeros(bins.counts_shape, int32)
    tables = map(device.upload, [table, bins.rows, bins.columns])
    device.launch(count_births, len(stacks), 128, *tables, voxels.cells, counts)
    return to_host(counts)


@kernel
def count_births(jobs: Int, table: Array, bin_rows: Array, bin_columns: Array, cells: Array, counts: Array) -> None:
    """Add each pixel's events to its bin in `counts`."""
    for job in range(block(), jobs, blocks()):
        entry = tail(table, JOB_FIELDS * job)
        rows = int32(entry[GRID_ROWS])
        columns = int32(entry[GRID_COLUMNS])
        for layer in range(int32(entry[LAYERS])):
            # Because of the margin, the pillar at (row, column) is the pixel at (row - 1, column - 1).
            for row in range(1, rows - 1):
                line = tail(cells, entry[CELLS_START] + (int64(layer) * rows + row) * columns)
                line_counts = tail(counts, entry[COUNTS_START] + bin_rows[row - 1] * entry[COUNTS_PER_ROW])
                for column in range(1 + lane(), columns - 1, lanes()):
                    if changes(line[column]) != ZERO:
                        bin_column = bin_columns[entry[COLUMN_OFFSET] + column - 1]
                        own = tail(line, column)
                        in_bin = tail(line_counts, bin_column * COUNTS_PER_BIN)
                        _count_on_diagonal(own, columns, int32(1), in_bin, BOTTOM_RIGHT, TOP_LEFT)
                        _count_on_diagonal(own, columns, int32(-1), in_bin, BOTTOM_LEFT, TOP_RIGHT)


@step
def _count_on_diagonal(own: Pointer, down: Int, across: Int, counts: Pointer, lower: Int, upper: Int) -> None:
    """Count one cell's events for two opposite corners. The `lower` one lies `down` and `across` from it."""
    clear_below, filled_below = _steady_neighbours(own, down, across)
    clear_above, filled_above = _steady_neighbours(own, -down, -across)
    _count_changes(own[0], clear_below, filled_above, tail(counts, lower * KINDS))
    _count_changes(own[0], clear_above, filled_below, tail(counts, upper * KINDS))


@step
def _steady_neighbours(own: Pointer, down: Int, across: Int) -> tuple[Word, Word]:
    """The moments from which the three pillars toward a corner stay all background, and all foreground."""
    some = own[down] | own[across] | own[down + across]
    every = own[down] & own[across] & own[down + across]
    return ~some & ~changes(some), every & ~changes(every)


@step
def _count_changes(cell: Word, clear_ahead: Word, filled_behind: Word, counts: Pointer) -> None:
    """A change of colour is a bump if all is clear ahead of it, and a dent if all is filled behind. It may be both."""
    advances = changes(cell) & ~cell
    retreats = changes(cell) & cell
    atomic_add(counts, ADVANCE, int32(popcount(advances & clear_ahead) + popcount(advances & filled_behind)))
    atomic_add(counts, RETREAT, int32(popcount(retreats & clear_ahead) + popcount(retreats & filled_behind)))
