"""Fast engine, for any direction: the Euler curve, which steps only at an octant's basins and saddles."""

from typing import TypeAlias

import numpy as np
from numpy import int32

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array, Int, tail
from gpu_topsig.topology.cubical.directions import direction_at, height_of
from gpu_topsig.topology.cubical.octants import Octants

CELLS_A_LEVEL = 4
MAX_SCALE = 1e300

# The levels' range is cut into even cells, so that a height is compared only with the levels in its own cell. This has
# the lowest level, the cells in a unit of height, and the last cell.
Ruler: TypeAlias = tuple[float, float, float]


def euler_curves(octants: Octants, levels: np.ndarray) -> np.ndarray:
    """The Euler characteristic (direction, level) of all that is no higher than each level. The levels must rise."""
    steps = np.zeros((len(octants.directions), len(levels) + 1), np.int64)
    table = level_table(levels)
    for chosen, signs in octants:
        for graph, region in (octants.land(signs), octants.kind.land), (octants.water(signs), octants.kind.water):
            # It rises at each basin, and falls at each edge of the region that joins only through faces.
            basins, edges = (0, graph.basin_count), (graph.basin_count, graph.vertices.shape[1])
            add_steps(graph.vertices, basins, 1, octants.directions, chosen, table, steps)
            if not region.joins_at_pinches:
                add_steps(graph.vertices, edges, -1, octants.directions, chosen, table, steps)
    return steps[:, :-1].cumsum(axis=1)


# These kernels run on the CPU alone.


@kernel
def level_table(levels: Array) -> tuple[Ruler, Array, Array]:
    """What `level_of` needs: the ruler, the first level in or after each cell, and the levels with an endless one."""
    finite = levels[np.isfinite(levels)]
    cells = CELLS_A_LEVEL * len(levels) + 1
    lowest, span = (finite[0], finite[-1] - finite[0]) if len(finite) else (0.0, 0.0)
    ruler = lowest, min(max(cells / span, 1 / MAX_SCALE), MAX_SCALE), float(cells - 1)
    first_levels = np.zeros(cells + 1, np.int64)
    bounds = np.full(len(levels) + 1, np.inf)
    for index in range(len(levels)):
        bounds[index] = levels[index]
        first_levels[_cell_of(levels[index], ruler) + 1] += 1
    for cell in range(cells):
        first_levels[cell + 1] += first_levels[cell]
    return ruler, first_levels, bounds


@kernel
def add_steps(
    vertices: Array,
    span: tuple[int, int],
    amount: int,
    directions: Array,
    chosen: Array,
    table: tuple[Ruler, Array, Array],
    steps: Array,
) -> None:
    """Add an amount to `steps` (direction, level) for each item in the span, at the first level that holds it."""
    first, stop = span
    points = tail(vertices, first)
    item_heights = np.empty(stop - first)
    for number in chosen:
        direction = direction_at(tail(directions, 0), number)
        row = tail(steps, number * steps.shape[1])
        for index in range(stop - first):  # by itself, so that the CPU vectorises it
            item_heights[index] = height_of(points, vertices.shape[1], index, direction)
        for height in item_heights:
            row[level_of(height, table)] += amount


@step
def level_of(height: float | np.float32, table: tuple[Ruler, Array, Array]) -> Int:
    """The number of the first level that is not below this height, which is past the last if all are."""
    ruler, first_levels, levels = table
    cell = tail(first_levels, _cell_of(height, ruler))
    bounds = tail(levels, 0)
    low, high = cell[0], cell[1]
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if bounds[middle] < height else (low, middle)
    return low + (bounds[low] < height)


@step
def _cell_of(height: float | np.float32, ruler: Ruler) -> Int:
    lowest, scale, last_cell = ruler
    return int32(min(max((height - lowest) * scale, 0.0), last_cell))
