"""The kernel behind the Wasserstein distance: it finds the matching of bars with the greatest total overlap.

Of two diagrams, the one with `few` bars gives the rows of an assignment problem, and the one with `many` its columns.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array
from gpu_topsig.topology.bars import BIRTH, DEATH

UNMATCHED = -1

Flat: TypeAlias = tuple[Array, Array]  # the bars of many diagrams, and the offsets at which they start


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
