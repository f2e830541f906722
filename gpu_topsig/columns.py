"""Batches of results, held as one array per name with a row per sequence."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike

# Which rows to take: a slice, their numbers, or a boolean for each.
Rows: TypeAlias = slice | np.ndarray | list[int]


def offsets_of(lengths: ArrayLike) -> np.ndarray:
    """Where pieces of these lengths start when laid end to end, and then where the last one stops."""
    offsets = np.zeros(np.size(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def bounded_spans(costs: ArrayLike, budget: int) -> Iterator[slice]:
    """Consecutive spans that each cost at most `budget`, or hold a single item."""
    offsets = offsets_of(costs)
    start = 0
    while start < len(offsets) - 1:
        affordable = int(np.searchsorted(offsets, offsets[start] + budget, side="right")) - 1
        stop = max(start + 1, affordable)
        yield slice(start, stop)
        start = stop


@dataclass(frozen=True)
class Ragged:
    """Rows of different lengths, laid end to end.

    Parameters
    ----------
    values : ndarray
        The items of every row in turn, along the first axis.
    offsets : ndarray of int, shape (rows + 1,)
        Where each row starts in `values`, and then where the last one stops.

    Examples
    --------
    >>> rows = Ragged.from_rows([np.array([1, 2]), np.array([3])])
    >>> rows.offsets.tolist()
    [0, 2, 3]
    >>> rows[1].tolist()
    [3]
    """

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_rows(cls, rows: Sequence[np.ndarray]) -> Ragged:
        """Join `rows`: one or more arrays that differ only along their first axis."""
        return cls(np.concatenate(rows), offsets_of([len(row) for row in rows]))

    @property
    def lengths(self) -> np.ndarray:
        """How many items each row has."""
        return np.diff(self.offsets)

    @property
    def nbytes(self) -> int:
        """The memory that it takes."""
        return self.values.nbytes + self.offsets.nbytes

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.values[start:stop] for start, stop in pairwise(self.offsets.tolist()))

    @overload
    def __getitem__(self, rows: int) -> np.ndarray: ...

    @overload
    def __getitem__(self, rows: Rows) -> Ragged: ...

    def __getitem__(self, rows: int | Rows) -> np.ndarray | Ragged:
        """One row as an array, or a selection of rows as a `Ragged`."""
        chosen = np.arange(len(self))[rows]
        if chosen.ndim == 0:
            return self.values[self.offsets[chosen] : self.offsets[chosen + 1]]
        if len(chosen) == 0:
            return Ragged(self.values[:0], np.zeros(1, np.int64))
        if (np.diff(chosen) == 1).all():  # consecutive rows need no copy
            bounds = self.offsets[chosen[0] : chosen[-1] + 2]
            return Ragged(self.values[bounds[0] : bounds[-1]], bounds - bounds[0])
        return Ragged.from_rows([self.values[self.offsets[row] : self.offsets[row + 1]] for row in chosen])


Column: TypeAlias = np.ndarray | Ragged
Columns: TypeAlias = dict[str, Column]


def dense(column: Column) -> np.ndarray:
    """A column whose rows are known to have one shape."""
    if isinstance(column, Ragged):
        raise TypeError("This column is ragged, and an array was expected.")
    return column


def ragged(column: Column) -> Ragged:
    """A column that is known to be ragged."""
    if not isinstance(column, Ragged):
        raise TypeError("This column is an array, and a ragged one was expected.")
    return column


def join_ragged(parts: Sequence[Ragged]) -> Ragged:
    """The rows of each part in turn."""
    values = np.concatenate([part.values for part in parts])
    lengths = np.concatenate([part.lengths for part in parts])
    return Ragged(values, offsets_of(lengths))


def join_column(parts: Sequence[Column]) -> Column:
    """The rows of each part in turn. The parts are all ragged, or all arrays."""
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], Ragged):
        return join_ragged([ragged(part) for part in parts])
    return np.concatenate([dense(part) for part in parts])


def join(parts: Sequence[Mapping[str, Column]]) -> Columns:
    """The rows of each batch in turn, for the columns that the first has."""
    return {name: join_column([part[name] for part in parts]) for name in parts[0]}


def take(columns: Mapping[str, Column], rows: Rows) -> Columns:
    """The same rows of every column."""
    return {name: column[rows] for name, column in columns.items()}


def gather(holders: np.ndarray, read: Callable[[int, np.ndarray], Columns]) -> Columns:
    """Rows from several places, in order. `read` is given a place's number, and whether it holds each of the rows."""
    joined = join([read(number, holders == number) for number in np.unique(holders).tolist() or [0]])
    return joined if (np.diff(holders) >= 0).all() else take(joined, holders.argsort(kind="stable").argsort())


def row_count(columns: Mapping[str, Column]) -> int:
    """How many rows a batch has."""
    return len(next(iter(columns.values())))


def total_bytes(columns: Mapping[str, Column]) -> int:
    """The memory that a batch takes."""
    return sum(column.nbytes for column in columns.values())


def label_columns(labels: Iterable[str], taken: Iterable[str]) -> dict[str, str]:
    """Each label's column. One whose name is taken gains the prefix "label_", as often as it needs to be free."""
    columns = {label: label for label in labels}
    ours = set(taken)
    for label in [label for label in columns if label in ours]:
        while columns[label] in ours or list(columns.values()).count(columns[label]) > 1:
            columns[label] = f"label_{columns[label]}"
    return columns


def apart_from(values: Container[object], name: str) -> str:
    """Our own name for a row or a column that stands among a user's values. It gains brackets if one has it."""
    while name in values:
        name = f"({name})"
    return name
