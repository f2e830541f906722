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

from gpu_topsig.backend.interchange import as_host_array
from gpu_topsig.columns import Ragged, offsets_of
from gpu_topsig.errors import InputError
from gpu_topsig.topology.bars import BIRTH, DEATH, require_intact
from gpu_topsig.topology.matching import sum_distances

MAX_BARS = 50_000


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
