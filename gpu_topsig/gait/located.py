"""The located signature: how many events of each kind fall in each cell of a grid on the body."""

import numpy as np
from numpy import int32, int64

from gpu_topsig.backend.devices import to_host
from gpu_topsig.backend.kernels import kernel
from gpu_topsig.backend.primitives import Array, Int, atomic_add, block, blocks, lane, lanes, tail
from gpu_topsig.gait.body_grid import GRID_COLUMNS, GRID_ROWS, BodyGrid
from gpu_topsig.topology.cubical.barcodes import Barcodes
from gpu_topsig.topology.cubical.events import (
    CORNER,
    CORNER_PLANES,
    EVENT_COLUMN,
    EVENT_FIELDS,
    EVENT_KINDS,
    EVENT_ROW,
    KIND,
    STACK,
)

CORNERS = len(CORNER_PLANES)
KINDS = len(EVENT_KINDS)
LOCATED_SIZES = {"cell_row": GRID_ROWS, "cell_column": GRID_COLUMNS, "corner": CORNERS, "event": KINDS}

EVENTS_PER_JOB = 4096


def count_in_cells(barcodes: Barcodes, grid: BodyGrid, shapes: np.ndarray) -> np.ndarray:
    """The counts (stack, cell row, cell column, corner, event) for stacks of these shapes (stack, 3)."""
    device = barcodes.device
    _frames, rows, columns = shapes.max(axis=0)
    cell_rows = grid.cell_rows(np.arange(rows))
    # One table of columns serves every stack, each entering it at its own offset.
    reach = grid.centres.max()
    cell_columns = grid.cell_columns(np.arange(-reach, columns - grid.centres.min()))
    tables = [np.array([len(barcodes.events)]), cell_rows, cell_columns, reach - grid.centres]

    counts = device.xp.zeros((len(shapes), *LOCATED_SIZES.values()), int32)
    if len(barcodes.events):
        jobs = len(barcodes.events) // EVENTS_PER_JOB + 1
        device.launch(count_events, jobs, 256, barcodes.events, *map(device.upload, tables), counts)
    return to_host(counts)


@kernel
def count_events(
    jobs: Int, events: Array, total: Array, cell_rows: Array, cell_columns: Array, column_offsets: Array, counts: Array
) -> None:
    """Add one to `counts` for each of the `total` events."""
    for job in range(block(), jobs, blocks()):
        first = int64(job) * EVENTS_PER_JOB
        share = int32(min(total[0] - first, int64(EVENTS_PER_JOB)))
        for index in range(lane(), share, lanes()):
            event = tail(events, EVENT_FIELDS * (first + index))
            stack = event[STACK]
            row = int64(stack) * GRID_ROWS + cell_rows[event[EVENT_ROW]]
            cell = row * GRID_COLUMNS + cell_columns[column_offsets[stack] + event[EVENT_COLUMN]]
            atomic_add(counts, (cell * CORNERS + event[CORNER]) * KINDS + event[KIND], 1)
