"""A grid of square cells that is fixed to the body, whatever its stack's size."""

from dataclasses import dataclass

import numpy as np

BODY_CELLS = 32  # from the head to the ground
CELLS_ABOVE = 8  # for raised arms
GRID_ROWS = CELLS_ABOVE + BODY_CELLS
GRID_COLUMNS = 32  # half on each side of the centroids


@dataclass(frozen=True)
class BodyGrid:
    """Where the grid lies in each of a batch's stacks. Whatever is beyond it counts in the nearest cell."""

    top: int  # the stack's row at which the head starts; below zero if only the legs were kept
    height: int  # of the body, in rows
    centres: np.ndarray  # for each stack: the column on whose left edge the centroids lie

    @property
    def cell_size(self) -> float:
        """The side of a cell, in pixels."""
        return self.height / BODY_CELLS

    def corner(self, stack: int) -> tuple[float, float]:
        """The row and the column of a stack at which the grid starts."""
        return self.top - CELLS_ABOVE * self.cell_size, self.centres[stack] - GRID_COLUMNS / 2 * self.cell_size

    def cell_rows(self, rows: np.ndarray) -> np.ndarray:
        """The grid's row for each of these rows of a stack."""
        cells = CELLS_ABOVE + (rows - self.top) * BODY_CELLS // self.height
        return cells.clip(0, GRID_ROWS - 1)

    def cell_columns(self, from_centre: np.ndarray) -> np.ndarray:
        """The grid's column for pixels that are so many columns to the right of the centre."""
        # A pixel counts where its middle is, so that a mirror image gives the mirrored cells.
        cells = GRID_COLUMNS // 2 + (2 * from_centre + 1) * BODY_CELLS // (2 * self.height)
        return cells.clip(0, GRID_COLUMNS - 1)
