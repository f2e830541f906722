"""Distances between the stored barcodes of gait, summed over planes and dimensions, with the figure's height as 1.

Two walks seldom have the same number of bars that never die, which would put them infinitely far apart. So
those bars end at their own complex's greatest level.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from gpu_topsig.columns import Columns, Ragged, offsets_of
from gpu_topsig.gait.pipeline import columns_to_barcodes
from gpu_topsig.recognition.matchers.pairwise import PairwiseMatcher
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.bottleneck import bottleneck
from gpu_topsig.topology.cubical.planes import directions, mirror_order
from gpu_topsig.topology.wasserstein import wasserstein

ROUNDING = 1e-9


class BarcodeMatcher(PairwiseMatcher):
    arrays = ("bars", "bar_counts", "top_level")
    sketch_metric: str  # SciPy's name for the distance between sketches that is a lower bound

    @property
    def parts(self) -> Sequence[str]:  # type: ignore[override]
        return self.parameters.planes

    @abstractmethod
    def distance(self, first: np.ndarray, second: np.ndarray) -> float:
        """Between two diagrams, in levels."""

    @abstractmethod
    def sketch(self, bars: np.ndarray) -> np.ndarray:
        """A diagram as a short vector."""

    def prepare(self, stored: Columns) -> Columns:
        barcodes = columns_to_barcodes(stored)
        tops = barcodes.top.ravel().repeat(barcodes.counts.sum(axis=2).ravel())
        bars = np.where(barcodes.bars == NEVER, tops[:, None], barcodes.bars).astype(np.uint16)
        sketches = np.array([self.sketch(one) for one in Ragged(bars, offsets_of(barcodes.counts.ravel()))])
        return {
            "bars": Ragged(bars, stored["bars"].offsets),
            "counts": barcodes.counts,
            "sketches": sketches.reshape(*barcodes.counts.shape, -1),
        }

    def mirror(self, prepared: Columns) -> Columns | None:
        order = mirror_order(self.parameters.planes)
        if order is None:
            return None
        counts = prepared["counts"]
        planes = Ragged(prepared["bars"].values, offsets_of(counts.sum(axis=2).ravel()))
        turned = planes[np.arange(len(planes)).reshape(len(counts), -1)[:, order].ravel()]
        bars = Ragged(turned.values, prepared["bars"].offsets)
        return {"bars": bars, "counts": counts[:, order], "sketches": prepared["sketches"][:, order]}

    def lower_bounds(self, first: Columns, second: Columns) -> np.ndarray:
        from scipy.spatial.distance import cdist

        bounds = np.zeros((len(first["counts"]), len(second["counts"])))
        for plane, dimension in np.ndindex(first["counts"].shape[1:]):
            sketches = (side["sketches"][:, plane, dimension] for side in (first, second))
            bounds += cdist(*sketches, self.sketch_metric) / self._levels_per_unit[plane]
        return bounds * (1 - ROUNDING)

    def between(self, first: Columns, second: Columns, pairs: np.ndarray) -> np.ndarray:
        return np.array([self._by_plane(first, one, second, other).sum() for one, other in pairs])

    def shares(self, probe: Columns, rows: Columns) -> np.ndarray:
        return np.array([self._by_plane(probe, 0, rows, row) for row in range(len(rows["counts"]))])

    def _by_plane(self, first: Columns, one: int, second: Columns, other: int) -> np.ndarray:
        found = list(map(self.distance, _diagrams(first, one), _diagrams(second, other)))
        return np.reshape(found, (len(self.parts), -1)).sum(axis=1) / self._levels_per_unit

    @property
    def _levels_per_unit(self) -> np.ndarray:
        return self.parameters.height * np.linalg.norm(directions(self.parameters.planes), axis=1)


class Bottleneck(BarcodeMatcher):
    name = "bottleneck"
    sketch_metric = "chebyshev"
    RANKS = np.unique(np.geomspace(1, 4096, 96).astype(int)) - 1

    def distance(self, first: np.ndarray, second: np.ndarray) -> float:
        return bottleneck(first, second)

    def sketch(self, bars: np.ndarray) -> np.ndarray:
        """Half the length of the k-th longest bar, which no matching moves by more than its cost."""
        halves = np.append(np.sort(bars[:, 1] - bars[:, 0])[::-1], 0) / 2
        return halves[np.minimum(self.RANKS, len(bars))].astype(np.float32)


class Wasserstein(BarcodeMatcher):
    """Of order 1, with the L1 ground metric."""

    name = "wasserstein"
    sketch_metric = "cityblock"
    BINS = 64

    def distance(self, first: np.ndarray, second: np.ndarray) -> float:
        """Bars that both have are matched with each other at no cost, and whole levels make those many."""
        kinds, inverse = np.unique(np.concatenate([first, second]).view(np.uint32).ravel(), return_inverse=True)
        surplus = np.bincount(inverse, np.repeat([1, -1], [len(first), len(second)]), len(kinds)).astype(int)
        bars = kinds.view(np.uint16).reshape(-1, 2)
        return wasserstein(bars.repeat(surplus.clip(0), axis=0), bars.repeat((-surplus).clip(0), axis=0))

    def sketch(self, bars: np.ndarray) -> np.ndarray:
        """The length of bar in each stretch of levels, which no matching changes by more than its cost."""
        size = int(bars.max(initial=0)) + 1
        alive = np.cumsum(np.bincount(bars[:, 0], minlength=size) - np.bincount(bars[:, 1], minlength=size))
        stretches = np.minimum(np.arange(size) * self.BINS // (2 * self.parameters.height), self.BINS - 1)
        return np.bincount(stretches, alive, self.BINS)


def _diagrams(prepared: Columns, row: int) -> Iterator[np.ndarray]:
    bars = prepared["bars"]
    return iter(Ragged(bars.values[bars.offsets[row] :], offsets_of(prepared["counts"][row].ravel())))
