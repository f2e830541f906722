"""The tallies from which the fast engine reads the H1 bars that never die.

At each level, the number of loops changes by the change in components and cavities, less that in the Euler
characteristic. Taking away the finite H1 bars leaves the loops that last. `basins` enters the Euler characteristic,
and `pairing` the rest.
"""

from dataclasses import dataclass

import numpy as np
from numpy import int32

from gpu_topsig.backend.devices import Device
from gpu_topsig.backend.primitives import Array
from gpu_topsig.columns import offsets_of


@dataclass(frozen=True)
class Tallies:
    """A tally for each graph and slant, with a slot for each level."""

    slots: Array  # every tally, end to end
    starts: np.ndarray  # (graph, slant): where it starts in `slots`
    last_levels: np.ndarray  # (graph, slant)

    @classmethod
    def blank(cls, last_u: np.ndarray, last_v: np.ndarray, device: Device) -> "Tallies":
        """For graphs whose places go up to `last_u` and `last_v`."""
        last_levels = np.column_stack([last_u, last_u + last_v])
        offsets = offsets_of(last_levels.ravel() + 1)
        slots = device.xp.zeros(int(offsets[-1]), int32)
        return cls(slots, offsets[:-1].reshape(last_levels.shape), last_levels)
