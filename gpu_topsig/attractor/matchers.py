"""The matchers for attractor stores.

A store may hold clips with different joints. So features are ragged, with an item for each series, until clips
meet; if their series then differ, the error says how.
"""

import numpy as np

from gpu_topsig.attractor.method import require_same_series, stored_diagrams
from gpu_topsig.attractor.summaries import features, sketches
from gpu_topsig.columns import Columns, Ragged
from gpu_topsig.recognition.matchers.base import Gallery, Matcher
from gpu_topsig.recognition.matchers.pairwise import PairwiseMatcher
from gpu_topsig.topology.wasserstein import Diagrams, paired_sums

ROUNDING = 1e-6  # of a sketch's total, which is more than float32 loses


class Wasserstein(PairwiseMatcher):
    """The paper's: the sum, over series and dimensions, of exact 1-Wasserstein distances."""

    name = "wasserstein"

    def prepare(self, stored: Columns) -> Columns:
        dimensions = slice(int(self.parameters.temporal_links), None)  # links leave H0 no finite bar
        found = sketches(_by_series(stored))[:, dimensions].astype(np.float32)
        return stored | {"sketches": Ragged(found, stored["bar_counts"].offsets)}

    def lower_bounds(self, first: Columns, second: Columns) -> np.ndarray:
        from scipy.spatial.distance import cdist

        rows, others = _vectors("sketches", first, second)
        slack = ROUNDING * np.add.outer(rows.sum(axis=1), others.sum(axis=1))
        return cdist(rows, others, "cityblock") - slack

    def between(self, first: Columns, second: Columns, pairs: np.ndarray) -> np.ndarray:
        require_same_series(first, second)
        return paired_sums(stored_diagrams(first), stored_diagrams(second), pairs)


class Learned(Matcher):
    """Extremely randomised trees, grown on the gallery from seven numbers for each diagram."""

    name = "learned"
    TREES = 300

    def prepare(self, stored: Columns) -> Columns:
        found = Ragged(features(_by_series(stored)), stored["bar_counts"].offsets)
        return {"features": found, "series_names": stored["series_names"]}

    def enrol(self, gallery: Columns, classes: np.ndarray, nearest: str) -> Gallery:
        from sklearn.ensemble import ExtraTreesClassifier

        forest = ExtraTreesClassifier(self.TREES, random_state=0).fit(*_vectors("features", gallery), classes)
        return Gallery(forest.classes_, (forest, {"series_names": gallery["series_names"][:1]}))

    def score(self, gallery: Gallery, probes: Columns) -> np.ndarray:
        forest, enrolled = gallery.model
        require_same_series(enrolled, probes)
        return 1 - forest.predict_proba(*_vectors("features", probes))


class Chaos(Matcher):
    """The paper's baseline: the nearest neighbour by chaotic invariants, each in units of its spread in the gallery."""

    name = "chaos"
    arrays = ("invariants", "series_names")

    def enrol(self, gallery: Columns, classes: np.ndarray, nearest: str) -> Gallery:
        spreads = gallery["invariants"].values.std(axis=0, dtype=float)
        return Gallery(classes, (gallery, np.where(spreads > 0, spreads, 1)))

    def score(self, gallery: Gallery, probes: Columns) -> np.ndarray:
        from scipy.spatial.distance import cdist

        enrolled, spreads = gallery.model
        rows, others = _vectors("invariants", probes, enrolled)
        return cdist(rows, others, "seuclidean", V=np.resize(spreads**2, rows.shape[1]))


def _by_series(stored: Columns) -> Diagrams:
    return Diagrams(stored["bars"].values, stored["bar_counts"].values)


def _vectors(name: str, *batches: Columns) -> list[np.ndarray]:
    """For each batch, a ragged array as a vector for each clip."""
    require_same_series(*batches)
    return [batch[name].values.reshape(len(batch[name]), -1) for batch in batches]


MATCHERS = (Wasserstein, Learned, Chaos)
