"""The exact bottleneck distance between diagrams of finite bars.

If one diagram's long bars can all be matched within some distance, and so can the other's, then one matching
does both (Mendelsohn and Dulmage). So each side is matched alone, and the diagonal needs no points.
"""

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array
from gpu_topsig.errors import InputError
from gpu_topsig.topology.wasserstein import tidy


def bottleneck(first: np.ndarray, second: np.ndarray) -> float:
    """With the L-infinity ground metric, between two arrays of (birth, death) rows."""
    diagrams = [tidy(first), tidy(second)]
    halves = np.zeros((2, max(map(len, diagrams))))
    for side, bars in enumerate(diagrams):
        if not (np.isfinite(bars).all() and (bars[:, 0] < bars[:, 1]).all()):
            raise InputError("Every bar needs a finite birth, and a finite death that is not before it.")
        diagrams[side] = bars = bars[np.argsort(bars[:, 0] - bars[:, 1], kind="stable")]
        halves[side, : len(bars)] = (bars[:, 1] - bars[:, 0]) / 2
    # The k-th longest bars' lengths give a floor, which spares most of the searching.
    distance = float(np.abs(halves[0] - halves[1]).max(initial=0))
    return _cover(diagrams[1], diagrams[0], _cover(diagrams[0], diagrams[1], distance))


@kernel
def _cover(bars: Array, others: Array, distance: float) -> float:
    """The least distance, from this one up, within which each bar has a partner or the diagonal. Longest first."""
    owners, partners = np.full(len(others), -1), np.full(len(bars), -1)
    reach, came_from, waiting = np.empty(len(others)), np.empty_like(owners), np.empty_like(owners)
    for start in range(len(bars)):
        if (bars[start, 1] - bars[start, 0]) / 2 <= distance:
            break
        distance, row, column = _find_path(bars, others, start, distance, owners, reach, came_from, waiting)
        if column < 0:  # the path ends by sending `row` to the diagonal
            column, partners[row] = partners[row], -1
        while column >= 0:
            row = came_from[column]
            owners[column] = row
            partners[row], column = column, partners[row]
    return distance


@step
def _find_path(
    bars: Array, others: Array, row: int, distance: float, owners: Array, reach: Array, came_from: Array, waiting: Array
) -> tuple[float, int, int]:
    """Grow a tree of alternating paths, raising the distance only when stuck, to a free bar or the diagonal."""
    left, cheapest, dropped = len(others), np.inf, row
    for column in range(left):
        reach[column], waiting[column] = np.inf, column
    while True:
        birth, death = bars[row, 0], bars[row, 1]
        if (death - birth) / 2 < cheapest:
            cheapest, dropped = (death - birth) / 2, row
        least, nearest = np.inf, 0
        for place in range(left):
            column = waiting[place]
            apart = max(abs(others[column, 0] - birth), abs(others[column, 1] - death))
            if apart < reach[column]:
                reach[column], came_from[column] = apart, row
            if reach[column] <= distance and owners[column] < 0:
                return distance, row, column
            if reach[column] < least:
                least, nearest = reach[column], place
        if cheapest <= max(distance, least):
            return max(distance, cheapest), dropped, -1
        distance, column, left = max(distance, least), waiting[nearest], left - 1
        if owners[column] < 0:
            return distance, row, column
        waiting[nearest], row = waiting[left], owners[column]
