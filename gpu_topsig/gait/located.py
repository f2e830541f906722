"""The located signature: how many events of each kind fall in each cell of a grid on the body."""

import numpy as np

from gpu_topsig.gait.body_grid import GRID_COLUMNS, GRID_ROWS, BodyGrid
from gpu_topsig.topology.cubical.engines import count_events
from gpu_topsig.topology.cubical.events import CORNERS, KINDS, Bins
from gpu_topsig.topology.cubical.stacks import Stacks
from gpu_topsig.topology.engines import Engine

LOCATED_SIZES = {"cell_row": GRID_ROWS, "cell_column": GRID_COLUMNS, "corner": CORNERS, "event": KINDS}
LOCATED_BYTES = 4 * GRID_ROWS * GRID_COLUMNS * CORNERS * KINDS


def count_in_cells(stacks: Stacks, grid: BodyGrid, engine: Engine) -> np.ndarray:
    """The counts (stack, cell row, cell column, corner, event)."""
    _frames, rows, columns = stacks.shapes.max(axis=0)
    # One table of columns serves every stack, each entering it at its own offset.
    reach = grid.centres.max()
    bins = Bins(
        shape=(GRID_ROWS, GRID_COLUMNS),
        rows=grid.cell_rows(np.arange(rows)),
        columns=grid.cell_columns(np.arange(-reach, columns - grid.centres.min())),
        column_offsets=reach - grid.centres,
    )
    return count_events(stacks, bins, engine)
