"""Located events: where the bars of H0 are born, when a plane comes in from a corner of space and time.

The complex is the surface of the stack's voxels, taken as cubes. A plane comes in from each of the eight corners of
its box. A component is born wherever one of the eight voxels at a vertex differs from the other seven, and lies
farthest from the plane. That voxel is the tip of a bump if it is foreground, and the bottom of a dent if it is not.

An event is listed at that voxel's pixel, by the way in which the surface faces there: toward which *corner* of the
picture, and whether toward the start (the outline *advances*) or the end (it *retreats*). A bump faces the plane that
finds it, and a dent faces away from it.

`fast_events` finds them with word operations, and `gudhi_events` from GUDHI's barcodes.
"""

from dataclasses import dataclass

import numpy as np

from gpu_topsig.topology.cubical.planes import PLANES

CORNER_PLANES = PLANES[4:]
BOTTOM_RIGHT, TOP_LEFT, BOTTOM_LEFT, TOP_RIGHT, CORNERS = range(5)  # in opposite pairs

EVENT_KINDS = ("advance", "retreat")
ADVANCE, RETREAT, KINDS = range(3)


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
