"""The tallies from which the fast engine reads the H1 bars that never die.

At each rank, the number of loops changes by the change in components and cavities, less that in the Euler
characteristic. Taking away the finite H1 bars leaves the loops that last. `basins` enters the Euler characteristic,
and `merge_trees` the rest.

Each plane's tally is a small table with a *slot* for each rank. An oblique plane's has a line for each row of pixels
and a slot in it for each column, both counted from its corner. An upright plane's is one line, of its levels.
"""

from dataclasses import dataclass

import numpy as np
from numpy import int32, int64

from gpu_topsig.backend.devices import Device
from gpu_topsig.backend.kernels import step
from gpu_topsig.backend.primitives import Array, Int
from gpu_topsig.columns import offsets_of
from gpu_topsig.topology.cubical.events import level_of, tie_of


@dataclass(frozen=True)
class Tallies:
    """A tally for each graph and slant."""

    slots: Array  # every tally, end to end
    starts: np.ndarray  # (graph, slant): where it starts in `slots`
    lines: np.ndarray  # (graph, slant)
    line_lengths: np.ndarray  # (graph, slant)

    @classmethod
    def blank(cls, last_u: np.ndarray, width: np.ndarray, height: np.ndarray, device: Device) -> "Tallies":
        """For graphs whose boxes are `width` by `height` cubes."""
        lines = np.column_stack([np.ones_like(height), height + 1])
        line_lengths = np.column_stack([last_u + 1, width + 1])
        offsets = offsets_of((lines * line_lengths).ravel())
        slots = device.xp.zeros(int(offsets[-1]), int32)
        return cls(slots, offsets[:-1].reshape(lines.shape), lines, line_lengths)


@step
def slot_of(rank: Int, line_length: Int) -> Int:
    rows = tie_of(rank)
    return int64(rows) * line_length + level_of(rank) - rows
