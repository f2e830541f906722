"""The exact 1-Wasserstein distance between persistence diagrams, with the L1 ground metric.

In that metric a bar's distance from the diagonal is its length, and matching two bars saves twice their
overlap. So the distance comes from the matching of greatest total overlap, and the diagonal needs no points.

Bars that never die are matched with each other in order of birth, as GUDHI does. Diagrams that have
different numbers of them are infinitely far apart.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array
from gpu_topsig.columns import Ragged, offsets_of
from gpu_topsig.errors import InputError
from gpu_topsig.topology.bars import require_intact

MAX_BARS = 50_000


@dataclass(frozen=True)
class Diagrams:
    """Rows that each have the same number of diagrams. A diagram's bars are sorted by death, then birth."""

    bars: np.ndarray  # (bar, 2)
    counts: np.ndarray  # (row, diagram)

    def __post_init__(self) -> None:
        require_intact(self.bars, self.counts)
        if not (np.isfinite(self.bars[:, 0]) & (self.bars[:, 0] <= self.bars[:, 1])).all():
            raise InputError("Every bar needs a finite birth, and a death that is not before it.")
        if self.counts.max(initial=0) > MAX_BARS:
            raise InputError(f"A diagram has {self.counts.max():,} bars; at most {MAX_BARS:,} can be compared.")

    @classmethod
    def of(cls, rows: Sequence[Sequence[ArrayLike]]) -> Diagrams:
        """From each row's diagrams, as (birth, death) pairs in any order."""
        tidied = Ragged.from_rows([tidy(diagram) for row in rows for diagram in row])
        return cls(tidied.values, tidied.lengths.reshape(len(rows), -1))

    def __len__(self) -> int:
        return len(self.counts)

    def flat(self) -> tuple[np.ndarray, np.ndarray]:
        """As kernels take them: the bars, and where each diagram starts."""
        return np.require(self.bars, np.float64, ["C", "W"]), offsets_of(self.counts.ravel())

    def rows(self) -> list[list[np.ndarray]]:
        diagrams = iter(Ragged(*self.flat()))
        return [[next(diagrams) for _ in counts] for counts in self.counts]


def tidy(diagram: ArrayLike) -> np.ndarray:
    """A diagram's bars off the diagonal, sorted by death and then birth."""
    bars = np.asarray(diagram, np.float64)
    if bars.size and bars.shape[1:] != (2,):
        raise InputError(f"A diagram has a (birth, death) row for each bar, not the shape {bars.shape}.")
    bars = bars.reshape(-1, 2)
    bars = bars[bars[:, 0] != bars[:, 1]]
    return bars[np.lexsort(bars.T)]


def wasserstein(first: ArrayLike, second: ArrayLike) -> float:
    """The exact 1-Wasserstein distance, with the L1 ground metric, between two arrays of (birth, death) rows.

    Bars that never die are matched in order of birth; if their numbers differ, the distance is infinite.
    """
    return float(wasserstein_sums(Diagrams.of([[first]]), Diagrams.of([[second]]))[0, 0])


def wasserstein_sums(first: Diagrams, second: Diagrams) -> np.ndarray:
    """For each row of one set and each of another, the sum of the distances between corresponding diagrams."""
    shape = len(first), len(second)
    return paired_sums(first, second, np.indices(shape).reshape(2, -1).T).reshape(shape)


def paired_sums(first: Diagrams, second: Diagrams, pairs: np.ndarray) -> np.ndarray:
    """The same, for only these pairs (pair, 2) of a row of one set and a row of the other."""
    sums, width = np.empty(len(pairs)), first.counts.shape[1]
    if len(pairs) == 0:
        return sums
    if width != second.counts.shape[1]:
        raise InputError(f"Rows of {width} and {second.counts.shape[1]} diagrams cannot be compared.")
    if (pairs < 0).any() or (pairs >= (len(first), len(second))).any():
        raise IndexError("A pair names a row that is not there.")
    most = max(first.counts.max(initial=0), second.counts.max(initial=0))
    work = np.empty((3, most)), np.empty((4, most), np.int64)
    _sum_pairs(first.flat(), second.flat(), width, np.ascontiguousarray(pairs, np.int64), work, sums)
    return sums


@kernel
def _sum_pairs(first: Array, second: Array, width: int, pairs: Array, work: Array, sums: Array) -> None:
    (bars, starts), (other_bars, other_starts) = first, second
    for pair in range(len(pairs)):
        sums[pair] = 0.0
        for place in range(width):
            one, other = pairs[pair, 0] * width + place, pairs[pair, 1] * width + place
            own, others = bars[starts[one] : starts[one + 1]], other_bars[other_starts[other] : other_starts[other + 1]]
            sums[pair] += _distance(own, others, work)


@step
def _distance(first: Array, second: Array, work: Array) -> float:
    finite, other_finite = _count_finite(first), _count_finite(second)
    if len(first) - finite != len(second) - other_finite:
        return np.inf
    total = 0.0
    for index in range(len(first) - finite):
        total += abs(first[finite + index, 0] - second[other_finite + index, 0])
    few, many = first[:finite], second[:other_finite]
    if _comes_after(few, many):
        few, many = many, few
    owners = work[1][0]
    if _born_together(few, many):
        for column in range(len(many)):  # nested bars pair off from the longest down
            owners[column] = column - (len(many) - len(few))
    else:
        _match(few, many, work)
    return total + _cost(few, many, owners)


@step
def _count_finite(bars: Array) -> int:
    count = len(bars)
    while count and bars[count - 1, 1] == np.inf:
        count -= 1
    return count


@step
def _comes_after(first: Array, second: Array) -> bool:
    """An order on diagrams, shortest first, so that the distance is symmetric to the bit."""
    if len(first) != len(second):
        return len(first) > len(second)
    for index in range(len(first)):
        for end in range(2):
            if first[index, end] != second[index, end]:
                return first[index, end] > second[index, end]
    return False


@step
def _born_together(few: Array, many: Array) -> bool:
    if len(few) == 0:
        return True
    for bars in (few, many):
        for index in range(len(bars)):
            if bars[index, 0] != few[0, 0]:
                return False
    return True


@step
def _cost(few: Array, many: Array, owners: Array) -> float:
    """`owners` gives each of `many` its partner in `few`, or a negative number for the diagonal."""
    total = 0.0
    for column in range(len(many)):
        birth, death, row = many[column, 0], many[column, 1], owners[column]
        if row < 0:
            total += death - birth
        else:
            moved = abs(few[row, 0] - birth) + abs(few[row, 1] - death)
            total += min(moved, (death - birth) + (few[row, 1] - few[row, 0]))
    return total


@step
def _match(few: Array, many: Array, work: Array) -> None:
    """The Hungarian method by shortest augmenting paths. Costs are negated overlaps, and are never stored."""
    row_prices, column_prices, reach = work[0][0], work[0][1], work[0][2]
    owners, partners, came_from, waiting = work[1][0], work[1][1], work[1][2], work[1][3]
    for column in range(len(many)):
        column_prices[column], owners[column] = 0.0, -1
    for start in range(len(few) - 1, -1, -1):
        row_prices[start], partners[start] = 0.0, -1
        left = _find_path(few, many, start, work)
        column = waiting[left]
        length = reach[column]
        row_prices[start] += length
        for place in range(left + 1, len(many)):
            passed = waiting[place]
            row_prices[owners[passed]] += length - reach[passed]
            column_prices[passed] -= length - reach[passed]
        while column >= 0:
            row = came_from[column]
            owners[column] = row
            partners[row], column = column, partners[row]


@step
def _find_path(few: Array, many: Array, row: int, work: Array) -> int:
    """Dijkstra's search from a row to a free column. That column ends at `waiting[left]`, before those passed."""
    row_prices, column_prices, reach = work[0][0], work[0][1], work[0][2]
    owners, came_from, waiting = work[1][0], work[1][2], work[1][3]
    left, length = len(many), 0.0
    for column in range(left):
        reach[column], waiting[column], came_from[column] = np.inf, column, row
    while row >= 0:
        birth, death, base = few[row, 0], few[row, 1], length - row_prices[row]
        length, nearest = np.inf, 0
        for place in range(left):
            column = waiting[place]
            overlap = max(0.0, min(death, many[column, 1]) - max(birth, many[column, 0]))
            through = base - overlap - column_prices[column]
            if through < reach[column]:
                reach[column], came_from[column] = through, row
            if reach[column] < length or (reach[column] == length and owners[column] < 0):
                length, nearest = reach[column], place
        left -= 1
        waiting[nearest], waiting[left] = waiting[left], waiting[nearest]
        row = owners[waiting[left]]
    return left
