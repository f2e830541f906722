"""Picks out the *critical* cells: those that start a basin, join two, or change the Euler characteristic.

These are the only loops of a sweep that visit every cell, so neither has a branch.
"""

from numpy import int32

from gpu_topsig.backend.kernels import step
from gpu_topsig.backend.primitives import ZERO, Int, Pointer, lane, lanes
from gpu_topsig.topology.cubical.contacts import Grid, colours_around, euler_change, minima, saddles
from gpu_topsig.topology.cubical.pinches import pinched_moments

# A cell's features are these bits, with its change in the Euler characteristic above them.
HAS_MINIMA = 1
HAS_SADDLES = 2
HAS_PINCHES = 4
EULER_SHIFT = 3
EULER_UNIT = 1 << EULER_SHIFT


@step
def find_features(grid: Grid, first_cell: Int, cell_count: Int, features: Pointer) -> None:
    """Write the features of a stretch of cells. The CPU vectorises this loop."""
    for index in range(lane(), cell_count, lanes()):
        a, b, c, d = colours_around(grid, first_cell + index)
        with_across, with_along, between = saddles(a, b, c, d)
        features[index] = (
            HAS_MINIMA * int32(minima(a, b, d) != ZERO)
            | HAS_SADDLES * int32((with_across | with_along | between) != ZERO)
            | HAS_PINCHES * int32(pinched_moments(a, b, c, d) != ZERO)
            | EULER_UNIT * euler_change(a, b, c, d)
        )


@step
def list_critical(features: Pointer, cell_count: Int, critical: Pointer) -> Int:
    """List which of this lane's cells have any feature at `critical[lane() : stop : lanes()]`, and return `stop`."""
    stop = lane()
    for index in range(lane(), cell_count, lanes()):
        critical[stop] = index
        stop += int32(features[index] != 0) * lanes()
    return stop
