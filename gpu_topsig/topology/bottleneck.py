"""The exact bottleneck distance between diagrams of finite bars.

If one diagram's long bars can all be matched within some distance, and so can the other's, then one matching
does both (Mendelsohn and Dulmage). So each side is matched alone, and the diagonal needs no points.
The side that is being matched gives the rows of an assignment problem, and the other its columns.
"""

from typing import NamedTuple

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array
from gpu_topsig.errors import InputError
from gpu_topsig.topology.bars import BIRTH, DEATH
from gpu_topsig.topology.wasserstein import UNMATCHED, augment, tidy


class Search(NamedTuple):
    """The arrays of the search for an augmenting path."""

    gaps: Array  # how near each column is to a row that the search has reached
    came_from: Array  # that row
    waiting: Array  # the columns that the search has not yet passed


def bottleneck(first: np.ndarray, second: np.ndarray) -> float:
    """The distance between two arrays of (birth, death) rows, with the L-infinity ground metric."""
    first = _longest_first(first)
    second = _longest_first(second)
    distance = _lower_bound(first, second)
    distance = _cover(first, second, distance)
    return _cover(second, first, distance)


def _longest_first(diagram: np.ndarray) -> np.ndarray:
    bars = tidy(diagram)
    births, deaths = bars.T
    if not (np.isfinite(bars).all() and (births < deaths).all()):
        raise InputError("Every bar needs a finite birth, and a finite death that is not before it.")
    return bars[np.argsort(births - deaths, kind="stable")]


def _lower_bound(first: np.ndarray, second: np.ndarray) -> float:
    """Compare the lengths of the k-th longest bars. Starting from this spares most of the searching."""
    half_lengths = np.zeros((2, max(len(first), len(second))))
    for side, bars in enumerate([first, second]):
        half_lengths[side, : len(bars)] = (bars[:, DEATH] - bars[:, BIRTH]) / 2
    return float(np.abs(half_lengths[0] - half_lengths[1]).max(initial=0))


@kernel
def _cover(bars: Array, others: Array, distance: float) -> float:
    """The least distance, from this one up, within which each bar has a partner or the diagonal."""
    row_of_column = np.full(len(others), UNMATCHED)
    column_of_row = np.full(len(bars), UNMATCHED)
    search = Search(
        gaps=np.empty(len(others)),
        came_from=np.empty_like(row_of_column),
        waiting=np.empty_like(row_of_column),
    )
    for start in range(len(bars)):
        if (bars[start, DEATH] - bars[start, BIRTH]) / 2 <= distance:
            break  # this bar and all the shorter ones reach the diagonal
        distance, row, column = _find_path(bars, others, start, distance, row_of_column, search)
        if column == UNMATCHED:  # the path ends by sending `row` to the diagonal, which frees its column
            column = column_of_row[row]
            column_of_row[row] = UNMATCHED
        augment(column, search.came_from, row_of_column, column_of_row)
    return distance


@step
def _find_path(
    bars: Array, others: Array, row: int, distance: float, row_of_column: Array, search: Search
) -> tuple[float, int, int]:
    """Grow a tree of alternating paths from a row, raising the distance only when stuck.

    Returns the distance, the path's last row, and its free column, which is UNMATCHED if it ends at the diagonal.
    """
    gaps, came_from, waiting = search
    remaining = len(others)
    shortest_row = row
    gap_to_diagonal = np.inf  # of that row
    for column in range(remaining):
        gaps[column] = np.inf
        waiting[column] = column
    while True:
        birth = bars[row, BIRTH]
        death = bars[row, DEATH]
        if (death - birth) / 2 < gap_to_diagonal:
            gap_to_diagonal = (death - birth) / 2
            shortest_row = row
        least_gap = np.inf
        nearest = 0
        for position in range(remaining):
            column = waiting[position]
            gap = max(abs(others[column, BIRTH] - birth), abs(others[column, DEATH] - death))
            if gap < gaps[column]:
                gaps[column] = gap
                came_from[column] = row
            if gaps[column] <= distance and row_of_column[column] < 0:
                return distance, row, column
            if gaps[column] < least_gap:
                least_gap = gaps[column]
                nearest = position
        if gap_to_diagonal <= max(distance, least_gap):
            return max(distance, gap_to_diagonal), shortest_row, UNMATCHED
        distance = max(distance, least_gap)
        column = waiting[nearest]
        if row_of_column[column] < 0:
            return distance, row, column
        remaining -= 1
        waiting[nearest] = waiting[remaining]
        row = row_of_column[column]
