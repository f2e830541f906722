"""The matchers for attractor stores.

A store may hold clips with different joints. So what is prepared is ragged, with an item for each series, and
two clips are compared on the series that they share.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from gpu_topsig.attractor.stored import (
    SeriesSet,
    by_series_set,
    diagrams_by_clip,
    diagrams_by_series,
    require_same_series,
    shared_series,
)
from gpu_topsig.attractor.summaries import features, sketches
from gpu_topsig.columns import Columns, Ragged, ragged, row_count, take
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

        def bounds(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
            return cdist(rows, others, "cityblock") - ROUNDING * np.add.outer(rows.sum(axis=1), others.sum(axis=1))

        return _sums_over_series(first, second, "sketches", bounds)

    def between(self, first: Columns, second: Columns, pairs: np.ndarray) -> np.ndarray:
        distances = np.empty(len(pairs))
        for (names, rows), (other_names, others) in product(
            by_series_set(first).items(), by_series_set(second).items()
        ):
            wanted = np.isin(pairs[:, 0], rows) & np.isin(pairs[:, 1], others)
            if wanted.any():
                series, other_series = shared_series(names, other_names)
                ours = diagrams_by_clip(take(first, rows), series)
                theirs = diagrams_by_clip(take(second, others), other_series)
                within = np.column_stack([rows.searchsorted(pairs[wanted, 0]), others.searchsorted(pairs[wanted, 1])])
                distances[wanted] = paired_sums(ours, theirs, within) * _making_up(names, other_names)
        return distances


class Learned(Matcher):
    """Extremely randomised trees, grown on the gallery from seven numbers for each diagram."""

    name = "learned"
    TREES = 300

    def prepare(self, stored: Columns) -> Columns:
        by_series = features(diagrams_by_series(stored))
        return {"features": _by_clip(by_series, stored), "series_names": stored["series_names"]}

    def enrol(self, gallery: Columns, classes: np.ndarray, nearest: str) -> Gallery:
        return Gallery(np.unique(classes), model=(gallery, classes, {}))

    def score(self, gallery: Gallery, probes: Columns) -> np.ndarray:
        """Trees are grown for each set of series that probes have, when it is first met."""
        from sklearn.ensemble import ExtraTreesClassifier

        enrolled, classes, forests = gallery.model
        scores = np.empty((row_count(probes), len(gallery.classes)))
        for names, rows in by_series_set(probes).items():
            if names not in forests:
                training = _features_of(enrolled, names)
                forests[names] = ExtraTreesClassifier(self.TREES, random_state=0).fit(training, classes)
            scores[rows] = 1 - forests[names].predict_proba(_as_vectors(take(probes, rows), "features"))
        return scores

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

        def squares(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
            variances = np.resize(spreads**2, rows.shape[1])  # the same for every series
            return cdist(rows, others, "seuclidean", V=variances) ** 2

        return np.sqrt(_sums_over_series(probes, enrolled, "invariants", squares))

    def vectors(self, prepared: Columns) -> np.ndarray:
        require_same_series(prepared)
        return _as_vectors(prepared, "invariants")


def _by_clip(by_series: np.ndarray, stored: Columns) -> Ragged:
    """Group an item for each series into a row for each of the stored clips."""
    return Ragged(by_series, ragged(stored["bar_counts"]).offsets)


def _as_vectors(clips: Columns, name: str, series: np.ndarray | slice = slice(None)) -> np.ndarray:
    """A ragged column as a vector for each clip, of the series at these places. All must have the same series."""
    column = ragged(clips[name])
    return column.values.reshape(len(column), column.lengths[0], -1)[:, series].reshape(len(column), -1)


def _sums_over_series(
    first: Columns, second: Columns, name: str, measure: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """For each pair of clips, a `measure` between their vectors in one column, which is a sum over shared series."""
    sums = np.empty((row_count(first), row_count(second)))
    ours, theirs = (
        [(names, rows, take({name: clips[name]}, rows)) for names, rows in by_series_set(clips).items()]
        for clips in (first, second)
    )
    for (names, rows, clips), (other_names, others, other_clips) in product(ours, theirs):
        series, other_series = shared_series(names, other_names)
        block = measure(_as_vectors(clips, name, series), _as_vectors(other_clips, name, other_series))
        sums[np.ix_(rows, others)] = block * _making_up(names, other_names)
    return sums


def _making_up(first: SeriesSet, second: SeriesSet) -> float:
    """What a sum over shared series is multiplied by, or a clip that lacks some would be near to every other."""
    return max(len(first), len(second)) / len(shared_series(first, second)[0])


def _features_of(clips: Columns, wanted: SeriesSet) -> np.ndarray:
    """Each clip's features for the `wanted` series. Those that it lacks are the mean, and so tell no class apart."""
    table = np.ma.masked_all((row_count(clips), len(wanted), *ragged(clips["features"]).values.shape[1:]))
    for names, rows in by_series_set(clips).items():
        places, series = shared_series(wanted, names)
        vectors = _as_vectors(take(clips, rows), "features", series)
        table[np.ix_(rows, places)] = vectors.reshape(len(rows), len(series), *table.shape[2:])
    return np.where(table.mask, table.mean(axis=0).filled(0), table.data).reshape(len(table), -1)


MATCHERS = (Wasserstein, Learned, Chaos)
