"""Distances between the stored barcodes of gait, summed over planes and dimensions, with the stack's height as 1.

Two walks seldom have the same number of bars that never die, which would put them infinitely far apart. So
those bars end at their own complex's greatest level.
"""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gpu_topsig.columns import Columns, Ragged, dense, offsets_of, ragged, row_count
from gpu_topsig.gait.parameters import GaitParameters
from gpu_topsig.gait.signatures import columns_to_barcodes
from gpu_topsig.recognition.matchers.pairwise import PairwiseMatcher
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.bottleneck import bottleneck
from gpu_topsig.topology.cubical.planes import directions, mirror_order
from gpu_topsig.topology.wasserstein import wasserstein

ROUNDING = 1e-9  # the share by which a bound is lowered, so that rounding cannot put it above the distance


class BarcodeMatcher(PairwiseMatcher[GaitParameters]):
    """The base of the matchers that compare barcodes.

    A prepared row has the sequence's "bars", their "counts" (plane, dimension), and "sketches" (plane,
    dimension, entry). A sketch is a short vector that stands for one diagram: the distance between two
    sketches is quick to find, and is never above that between their diagrams.
    """

    arrays = ("bars", "bar_counts", "top_level")
    sketch_metric: str  # SciPy's name for the distance between sketches

    @cached_property
    def parts(self) -> Sequence[str]:
        return self.parameters.planes

    @abstractmethod
    def distance(self, first: np.ndarray, second: np.ndarray) -> float:
        """The distance between two diagrams, in levels."""

    @abstractmethod
    def sketch(self, bars: np.ndarray) -> np.ndarray:
        """One diagram's sketch."""

    def prepare(self, stored: Columns) -> Columns:
        barcodes = columns_to_barcodes(stored)
        bars_per_plane = barcodes.counts.sum(axis=2).ravel()
        top_levels = barcodes.top.ravel().repeat(bars_per_plane)
        bars = np.where(barcodes.bars == NEVER, top_levels[:, None], barcodes.bars).astype(np.uint16)
        diagrams = Ragged(bars, offsets_of(barcodes.counts.ravel()))
        sketches = np.array([self.sketch(diagram) for diagram in diagrams])
        return {
            "bars": Ragged(bars, ragged(stored["bars"]).offsets),
            "counts": barcodes.counts,
            "sketches": sketches.reshape(*barcodes.counts.shape, -1),
        }

    def mirror(self, prepared: Columns) -> Columns | None:
        """Mirroring a figure exchanges each plane with its counterpart on the other side."""
        order = mirror_order(self.parameters.planes)
        if order is None:
            return None
        bars = ragged(prepared["bars"])
        counts = dense(prepared["counts"])
        by_plane = Ragged(bars.values, offsets_of(counts.sum(axis=2).ravel()))
        plane_numbers = np.arange(len(by_plane)).reshape(len(counts), -1)
        exchanged = by_plane[plane_numbers[:, order].ravel()]
        return {
            "bars": Ragged(exchanged.values, bars.offsets),
            "counts": counts[:, order],
            "sketches": dense(prepared["sketches"])[:, order],
        }

    def lower_bounds(self, first: Columns, second: Columns) -> np.ndarray:
        from scipy.spatial.distance import cdist

        sketches = dense(first["sketches"])
        others = dense(second["sketches"])
        bounds = np.zeros((len(sketches), len(others)))
        for plane, dimension in np.ndindex(sketches.shape[1:3]):
            levels = cdist(sketches[:, plane, dimension], others[:, plane, dimension], self.sketch_metric)
            bounds += levels / self._levels_per_height[plane]
        return bounds * (1 - ROUNDING)

    def between(self, first: Columns, second: Columns, pairs: np.ndarray) -> np.ndarray:
        by_pair = (self._by_plane(_diagrams(first, one), _diagrams(second, other)) for one, other in pairs)
        return np.array([by_plane.sum() for by_plane in by_pair])

    def shares(self, probe: Columns, rows: Columns) -> np.ndarray:
        diagrams = _diagrams(probe, 0)
        return np.array([self._by_plane(diagrams, _diagrams(rows, row)) for row in range(row_count(rows))])

    def _by_plane(self, diagrams: Ragged, others: Ragged) -> np.ndarray:
        """The distance between two sequences' diagrams for each plane, summed over dimensions."""
        levels = [self.distance(one, other) for one, other in zip(diagrams, others, strict=True)]
        return np.reshape(levels, (len(self.parts), -1)).sum(axis=1) / self._levels_per_height

    @cached_property
    def _levels_per_height(self) -> np.ndarray:
        """For each plane, how many levels make up the figure's height."""
        return self.parameters.height * np.linalg.norm(directions(self.parameters.planes), axis=1)


class Bottleneck(BarcodeMatcher):
    """The sum of the exact bottleneck distances."""

    name = "bottleneck"
    sketch_metric = "chebyshev"
    RANKS = np.unique(np.geomspace(1, 4096, 96).astype(int)) - 1  # the bars that a sketch keeps, longest first

    def distance(self, first: np.ndarray, second: np.ndarray) -> float:
        return bottleneck(first, second)

    def sketch(self, bars: np.ndarray) -> np.ndarray:
        """Half the length of the k-th longest bar, which no matching moves by more than its cost."""
        longest_first = np.sort(bars[:, 1] - bars[:, 0])[::-1]
        halves = np.append(longest_first, 0) / 2  # ranks past the last bar take the 0
        return halves[np.minimum(self.RANKS, len(bars))].astype(np.float32)


class Wasserstein(BarcodeMatcher):
    """The sum of the exact Wasserstein distances of order 1, with the L1 ground metric."""

    name = "wasserstein"
    sketch_metric = "cityblock"
    BINS = 64

    def distance(self, first: np.ndarray, second: np.ndarray) -> float:
        return wasserstein(*_without_common_bars(first, second))

    def sketch(self, bars: np.ndarray) -> np.ndarray:
        """The length of bar in each bin of levels, which no matching changes by more than its cost."""
        level_count = int(bars.max(initial=0)) + 1
        births = np.bincount(bars[:, 0], minlength=level_count)
        deaths = np.bincount(bars[:, 1], minlength=level_count)
        alive = np.cumsum(births - deaths)
        bins = np.arange(level_count) * self.BINS // (2 * self.parameters.height)
        return np.bincount(np.minimum(bins, self.BINS - 1), weights=alive, minlength=self.BINS)


def _diagrams(prepared: Columns, row: int) -> Ragged:
    """One sequence's diagrams, by plane and then by dimension."""
    bars = ragged(prepared["bars"])
    counts = dense(prepared["counts"])[row]
    return Ragged(bars.values[bars.offsets[row] :], offsets_of(counts.ravel()))


def _without_common_bars(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Remove the bars that both diagrams have. They match at no cost, and whole levels make them many."""
    codes = np.concatenate([first, second]).view(np.uint32).ravel()  # a bar's two ends, read as one number
    distinct_codes, inverse = np.unique(codes, return_inverse=True)
    signs = np.repeat([1, -1], [len(first), len(second)])
    surplus = np.bincount(inverse, weights=signs, minlength=len(distinct_codes)).astype(int)
    distinct = distinct_codes.view(np.uint16).reshape(-1, 2)
    return distinct.repeat(surplus.clip(0), axis=0), distinct.repeat((-surplus).clip(0), axis=0)
