"""The matchers for attractor stores.

A store may hold clips with different joints. So what is prepared is ragged, with an item for each series, until
clips are compared; if their series then differ, the error says how.
"""

import numpy as np

from gpu_topsig.attractor.stored import diagrams_by_clip, diagrams_by_series, require_same_series
from gpu_topsig.attractor.summaries import features, sketches
from gpu_topsig.columns import Columns, Ragged, ragged
from gpu_topsig.recognition.matchers.base import Gallery, Matcher
from gpu_topsig.recognition.matchers.pairwise import PairwiseMatcher
from gpu_topsig.topology.wasserstein import paired_sums

ROUNDING = 1e-6  # as a share of a sketch's total, which is more than float32 loses


class Wasserstein(PairwiseMatcher):
    """The paper's distance: the sum, over series and dimensions, of exact 1-Wasserstein distances."""

    name = "wasserstein"

    def prepare(self, stored: Columns) -> Columns:
        lowest_dimension = 1 if self.parameters.temporal_links else 0  # links leave H0 no finite bar
        by_series = sketches(diagrams_by_series(stored))[:, lowest_dimension:]
        return stored | {"sketches": _by_clip(by_series.astype(np.float32), stored)}

    def lower_bounds(self, first: Columns, second: Columns) -> np.ndarray:
        from scipy.spatial.distance import cdist

        require_same_series(first, second)
        rows = _as_vectors(first, "sketches")
        others = _as_vectors(second, "sketches")
        slack = ROUNDING * np.add.outer(rows.sum(axis=1), others.sum(axis=1))
        return cdist(rows, others, "cityblock") - slack

    def between(self, first: Columns, second: Columns, pairs: np.ndarray) -> np.ndarray:
        require_same_series(first, second)
        return paired_sums(diagrams_by_clip(first), diagrams_by_clip(second), pairs)


class Learned(Matcher):
    """Extremely randomised trees, grown on the gallery from seven numbers for each diagram."""

    name = "learned"
    TREES = 300

    def prepare(self, stored: Columns) -> Columns:
        by_series = features(diagrams_by_series(stored))
        return {"features": _by_clip(by_series, stored), "series_names": stored["series_names"]}

    def enrol(self, gallery: Columns, classes: np.ndarray, nearest: str) -> Gallery:
        from sklearn.ensemble import ExtraTreesClassifier

        require_same_series(gallery)
        forest = ExtraTreesClassifier(self.TREES, random_state=0)
        forest.fit(_as_vectors(gallery, "features"), classes)
        first_clip = {"series_names": gallery["series_names"][:1]}
        return Gallery(forest.classes_, model=(forest, first_clip))

    def score(self, gallery: Gallery, probes: Columns) -> np.ndarray:
        forest, first_clip = gallery.model
        require_same_series(first_clip, probes)
        return 1 - forest.predict_proba(_as_vectors(probes, "features"))

    def vectors(self, prepared: Columns) -> np.ndarray:
        require_same_series(prepared)
        return _as_vectors(prepared, "features")


class Chaos(Matcher):
    """The paper's baseline: the nearest neighbour by chaotic invariants, each in units of its spread in the gallery."""

    name = "chaos"
    arrays = ("invariants", "series_names")

    def enrol(self, gallery: Columns, classes: np.ndarray, nearest: str) -> Gallery:
        spreads = ragged(gallery["invariants"]).values.std(axis=0, dtype=float)
        return Gallery(classes, model=(gallery, np.where(spreads > 0, spreads, 1)))

    def score(self, gallery: Gallery, probes: Columns) -> np.ndarray:
        from scipy.spatial.distance import cdist

        enrolled, spreads = gallery.model
        require_same_series(probes, enrolled)
        rows = _as_vectors(probes, "invariants")
        others = _as_vectors(enrolled, "invariants")
        variances = np.resize(spreads**2, rows.shape[1])  # the same for every series
        return cdist(rows, others, "seuclidean", V=variances)

    def vectors(self, prepared: Columns) -> np.ndarray:
        require_same_series(prepared)
        return _as_vectors(prepared, "invariants")


def _by_clip(by_series: np.ndarray, stored: Columns) -> Ragged:
    """Group an item for each series into a row for each of the stored clips."""
    return Ragged(by_series, ragged(stored["bar_counts"]).offsets)


def _as_vectors(clips: Columns, name: str) -> np.ndarray:
    """A ragged column as a vector for each clip. The clips must have the same series."""
    column = ragged(clips[name])
    return column.values.reshape(len(column), -1)


MATCHERS = (Wasserstein, Learned, Chaos)
