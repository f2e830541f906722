"""Batches of results, held as one array per name with a row per sequence."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike


def offsets_of(lengths: ArrayLike) -> np.ndarray:
    """Where pieces of these lengths start when laid end to end, and then where the last one stops."""
    offsets = np.zeros(np.size(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def bounded_spans(costs: ArrayLike, budget: int) -> Iterator[slice]:
    """Consecutive spans that each cost at most `budget`, or hold a single item."""
    ends = offsets_of(costs)
    start = 0
    while start < len(ends) - 1:
        stop = max(start + 1, int(np.searchsorted(ends, ends[start] + budget, side="right")) - 1)
        yield slice(start, stop)
        start = stop


@dataclass(frozen=True)
class Ragged:
    """Rows of different lengths, laid end to end along the first axis of `values`."""

    values: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_rows(cls, rows: Sequence[np.ndarray]) -> Ragged:
        return cls(np.concatenate(rows), offsets_of([len(row) for row in rows]))

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.offsets.nbytes

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.values[start:stop] for start, stop in pairwise(self.offsets.tolist()))

    def __getitem__(self, rows: Any) -> Any:
        """One row as an array, or a selection of rows as a `Ragged`."""
        chosen = np.arange(len(self))[rows]
        if chosen.ndim == 0:
            return self.values[self.offsets[chosen] : self.offsets[chosen + 1]]
        if len(chosen) == 0:
            return Ragged(self.values[:0], np.zeros(1, np.int64))
        if (np.diff(chosen) == 1).all():
            bounds = self.offsets[chosen[0] : chosen[-1] + 2]
            return Ragged(self.values[bounds[0] : bounds[-1]], bounds - bounds[0])
        return Ragged.from_rows([self.values[self.offsets[row] : self.offsets[row + 1]] for row in chosen])


Column: TypeAlias = Any  # a NumPy array or a Ragged
Columns: TypeAlias = dict[str, Column]


def join_column(parts: Sequence[Column]) -> Column:
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], Ragged):
        lengths = np.concatenate([part.lengths for part in parts])
        return Ragged(np.concatenate([part.values for part in parts]), offsets_of(lengths))
    return np.concatenate(parts)


def join(parts: Sequence[Columns]) -> Columns:
    return {name: join_column([part[name] for part in parts]) for name in parts[0]}


def take(columns: Columns, rows: Any) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def row_count(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def total_bytes(columns: Columns) -> int:
    return sum(column.nbytes for column in columns.values())
