"""The exact 1-Wasserstein distance between persistence diagrams, with the L1 ground metric.

In that metric a bar's distance from the diagonal is its length, and matching two bars saves twice their
overlap. So the distance comes from the matching of greatest total overlap, and the diagonal needs no points.
The diagram with `few` bars gives the rows of that assignment problem, and the one with `many` its columns.

Bars that never die are matched with each other in order of birth, as GUDHI does. Diagrams that have
different numbers of them are infinitely far apart.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gpu_topsig.backend.interchange import as_host_array
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array
from gpu_topsig.columns import Ragged, offsets_of
from gpu_topsig.errors import InputError
from gpu_topsig.topology.bars import BIRTH, DEATH, require_intact

MAX_BARS = 50_000


UNMATCHED = -1

Flat: TypeAlias = tuple[Array, Array]  # the bars of many diagrams, and the offsets at which they start


@dataclass(frozen=True)
class Diagrams:
    """Rows that each have the same number of diagrams. A diagram's bars are sorted by death, then birth."""

    bars: np.ndarray  # (bar, 2)
    counts: np.ndarray  # (row, diagram)

    def __post_init__(self) -> None:
        require_intact(self.bars, self.counts)
        births, deaths = self.bars.T
        if not (np.isfinite(births) & (births <= deaths)).all():
            raise InputError("Every bar needs a finite birth, and a death that is not before it.")
        if self.counts.max(initial=0) > MAX_BARS:
            raise InputError(f"A diagram has {self.counts.max():,} bars; at most {MAX_BARS:,} can be compared.")

    @classmethod
    def of(cls, rows: Sequence[Sequence[ArrayLike]]) -> Diagrams:
        """Take each row's diagrams, as (birth, death) pairs in any order."""
        tidied = Ragged.from_rows([tidy(diagram) for row in rows for diagram in row])
        return cls(tidied.values, tidied.lengths.reshape(len(rows), -1))

    def __len__(self) -> int:
        return len(self.counts)

    def flat(self) -> tuple[np.ndarray, np.ndarray]:
        """The bars and the offsets at which the diagrams start, as kernels take them."""
        return np.require(self.bars, np.float64, ["C_CONTIGUOUS", "WRITEABLE"]), offsets_of(self.counts.ravel())

    def rows(self) -> list[list[np.ndarray]]:
        """Each row's diagrams, as arrays (bar, 2)."""
        diagrams = iter(Ragged(*self.flat()))
        return [[next(diagrams) for _ in counts] for counts in self.counts]


def tidy(diagram: ArrayLike) -> np.ndarray:
    """A diagram's bars off the diagonal, sorted by death and then birth."""
    bars = as_host_array(diagram).astype(np.float64, copy=False)
    if bars.size and bars.shape[1:] != (2,):
        raise InputError(f"A diagram has a (birth, death) row for each bar, not the shape {bars.shape}.")
    bars = bars.reshape(-1, 2)
    bars = bars[bars[:, BIRTH] != bars[:, DEATH]]
    return bars[np.lexsort(bars.T)]  # the last key, death, comes first


def wasserstein(first: ArrayLike, second: ArrayLike) -> float:
    """Find the exact 1-Wasserstein distance between two persistence diagrams, with the L1 ground metric.

    It is the least total cost of moving each bar onto one of the other diagram, or onto the diagonal. Moving a bar
    costs the change in its birth plus the change in its death, so sending it to the diagonal costs its length.
    Bars that never die are matched with each other in order of birth.

    Parameters
    ----------
    first : array-like of shape (bar, 2)
        A (birth, death) row for each bar, in any order. A death may be infinite. There may be up to 50,000 bars.
    second : array-like of shape (bar, 2)
        The other diagram, likewise.

    Returns
    -------
    float
        The distance. It is infinite if the diagrams have different numbers of bars that never die.

    Raises
    ------
    InputError
        If a diagram has the wrong shape, too many bars, or a bar that dies before it is born.

    Examples
    --------
    >>> ts.wasserstein([[1, 4]], [[2, 6]])  # the birth moves by 1, and the death by 2
    3.0
    >>> ts.wasserstein([[1, 4], [7, 7.5]], [[1, 4]])  # the short bar goes to the diagonal
    0.5
    """
    sums = wasserstein_sums(Diagrams.of([[first]]), Diagrams.of([[second]]))
    return float(sums[0, 0])


def wasserstein_sums(first: Diagrams, second: Diagrams) -> np.ndarray:
    """For each row of one set and each of another, the sum of the distances between corresponding diagrams."""
    shape = len(first), len(second)
    every_pair = np.indices(shape).reshape(2, -1).T
    return paired_sums(first, second, every_pair).reshape(shape)


def paired_sums(first: Diagrams, second: Diagrams, pairs: np.ndarray) -> np.ndarray:
    """The sums of `wasserstein_sums` for only these pairs (pair, 2) of a row of one set and a row of the other."""
    if len(pairs) == 0:
        return np.empty(0)
    diagrams_per_row = first.counts.shape[1]
    if diagrams_per_row != second.counts.shape[1]:
        raise InputError(f"Rows of {diagrams_per_row} and {second.counts.shape[1]} diagrams cannot be compared.")
    if (pairs < 0).any() or (pairs >= (len(first), len(second))).any():
        raise IndexError("A pair names a row that is not there.")
    most_bars = int(max(first.counts.max(initial=0), second.counts.max(initial=0)))
    pairs = np.ascontiguousarray(pairs, np.int64)
    return sum_distances(first.flat(), second.flat(), diagrams_per_row, pairs, most_bars)


class Workspace(NamedTuple):
    """The arrays of the Hungarian method, which serve one pair of diagrams after another."""

    row_prices: Array
    column_prices: Array
    row_of_column: Array  # the matching, from one side
    column_of_row: Array  # and from the other
    path_lengths: Array  # of the shortest path yet found to each column
    came_from: Array  # the row before each column on that path
    waiting: Array  # the columns that the search has not yet passed, and then those that it has


@kernel
def sum_distances(first: Flat, second: Flat, diagrams_per_row: int, pairs: Array, most_bars: int) -> Array:
    """For each pair of rows, add up the distances between their corresponding diagrams."""
    first_bars, first_offsets = first
    second_bars, second_offsets = second
    work = Workspace(
        row_prices=np.empty(most_bars),
        column_prices=np.empty(most_bars),
        row_of_column=np.empty(most_bars, np.int64),
        column_of_row=np.empty(most_bars, np.int64),
        path_lengths=np.empty(most_bars),
        came_from=np.empty(most_bars, np.int64),
        waiting=np.empty(most_bars, np.int64),
    )
    sums = np.zeros(len(pairs))
    for pair in range(len(pairs)):
        for position in range(diagrams_per_row):
            one = pairs[pair, 0] * diagrams_per_row + position
            other = pairs[pair, 1] * diagrams_per_row + position
            one_diagram = first_bars[first_offsets[one] : first_offsets[one + 1]]
            other_diagram = second_bars[second_offsets[other] : second_offsets[other + 1]]
            sums[pair] += _distance(one_diagram, other_diagram, work)
    return sums


@step
def _distance(first: Array, second: Array, work: Workspace) -> float:
    """The distance between two diagrams whose bars are sorted by death and then birth."""
    first_finite = _count_finite(first)
    second_finite = _count_finite(second)
    if len(first) - first_finite != len(second) - second_finite:
        return np.inf
    infinite_cost = 0.0
    for index in range(len(first) - first_finite):
        infinite_cost += abs(first[first_finite + index, BIRTH] - second[second_finite + index, BIRTH])

    few = first[:first_finite]
    many = second[:second_finite]
    if _comes_after(few, many):
        few, many = many, few
    if _born_together(few, many):
        # Nested bars pair off from the longest down, and the shortest are left with negative rows.
        for column in range(len(many)):
            work.row_of_column[column] = column - (len(many) - len(few))
    else:
        _match(few, many, work)
    return infinite_cost + _cost(few, many, work.row_of_column)


@step
def _count_finite(bars: Array) -> int:
    count = len(bars)
    while count and bars[count - 1, DEATH] == np.inf:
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
    """Whether all the bars have one birth, as those of a Rips filtration's H0 do."""
    if len(few) == 0:
        return True
    for bars in (few, many):
        for index in range(len(bars)):
            if bars[index, BIRTH] != few[0, BIRTH]:
                return False
    return True


@step
def _cost(few: Array, many: Array, row_of_column: Array) -> float:
    """The cost of a matching. A column with a negative row goes to the diagonal, and so does a pair if that is less."""
    total = 0.0
    for column in range(len(many)):
        birth = many[column, BIRTH]
        death = many[column, DEATH]
        row = row_of_column[column]
        if row < 0:
            total += death - birth
        else:
            to_each_other = abs(few[row, BIRTH] - birth) + abs(few[row, DEATH] - death)
            to_the_diagonal = (death - birth) + (few[row, DEATH] - few[row, BIRTH])
            total += min(to_each_other, to_the_diagonal)
    return total


@step
def _match(few: Array, many: Array, work: Workspace) -> None:
    """Run the Hungarian method by shortest augmenting paths. Costs are negated overlaps, and are never stored."""
    for column in range(len(many)):
        work.column_prices[column] = 0.0
        work.row_of_column[column] = UNMATCHED
    for start in range(len(few) - 1, -1, -1):
        work.row_prices[start] = 0.0
        work.column_of_row[start] = UNMATCHED
        position = _find_path(few, many, start, work)
        free_column = work.waiting[position]
        length = work.path_lengths[free_column]
        work.row_prices[start] += length
        for later in range(position + 1, len(many)):
            passed = work.waiting[later]
            slack = length - work.path_lengths[passed]
            work.row_prices[work.row_of_column[passed]] += slack
            work.column_prices[passed] -= slack
        augment(free_column, work.came_from, work.row_of_column, work.column_of_row)


@step
def _find_path(few: Array, many: Array, row: int, work: Workspace) -> int:
    """Run Dijkstra's search from a row to a free column.

    Returns that column's position in `work.waiting`, where the columns that the search has passed follow it.
    """
    waiting = work.waiting
    path_lengths = work.path_lengths
    remaining = len(many)
    shortest = 0.0
    for column in range(remaining):
        path_lengths[column] = np.inf
        waiting[column] = column
        work.came_from[column] = row
    while row >= 0:
        birth = few[row, BIRTH]
        death = few[row, DEATH]
        length_to_row = shortest - work.row_prices[row]
        shortest = np.inf
        nearest = 0
        for position in range(remaining):
            column = waiting[position]
            overlap = max(0.0, min(death, many[column, DEATH]) - max(birth, many[column, BIRTH]))
            through_row = length_to_row - overlap - work.column_prices[column]
            if through_row < path_lengths[column]:
                path_lengths[column] = through_row
                work.came_from[column] = row
            length = path_lengths[column]
            if length < shortest or (length == shortest and work.row_of_column[column] < 0):  # a free one wins a tie
                shortest = length
                nearest = position
        remaining -= 1
        waiting[nearest], waiting[remaining] = waiting[remaining], waiting[nearest]
        row = work.row_of_column[waiting[remaining]]
    return remaining


@step
def augment(column: int, came_from: Array, row_of_column: Array, column_of_row: Array) -> None:
    """Follow an augmenting path back from its free column, giving each row on it the column that comes next."""
    while column >= 0:
        row = came_from[column]
        given_up = column_of_row[row]
        row_of_column[column] = row
        column_of_row[row] = column
        column = given_up
