"""The matchers for attractor stores, and the vectors that they make of diagrams.

A store may hold clips with different joints. So what is prepared is ragged, with an item for each series, and
two clips are compared on the series that they share.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from itertools import product
from typing import TypeAlias

import numpy as np

from gpu_topsig.attractor.joints import find_joints
from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.pipeline import unpack_names
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array
from gpu_topsig.columns import Columns, Ragged, offsets_of, ragged, row_count, take
from gpu_topsig.errors import IncompatibleSequencesError, InputError
from gpu_topsig.recognition.matchers.base import Gallery, Matcher
from gpu_topsig.recognition.matchers.pairwise import PairwiseMatcher
from gpu_topsig.topology.wasserstein import Diagrams, paired_sums

SeriesSet: TypeAlias = tuple[str, ...]  # the names of one clip's series

ROUNDING = 1e-6  # as a share of a sketch's total, which is more than float32 loses

# The bins of a sketch.
BINS_PER_OCTAVE = 3
OCTAVES = 6
BINS = BINS_PER_OCTAVE * OCTAVES
PERIOD = 1 << OCTAVES  # levels that differ by this factor fall in the same bin

FEATURES = ("longest", "second", "third", "total", "birth_of_longest", "death_of_longest", "last_death")
RANKED_LENGTHS = 3  # how many of the features are the lengths of the longest bars


class Wasserstein(PairwiseMatcher):
    """The paper's distance: the sum, over series and dimensions, of exact 1-Wasserstein distances."""

    name = "wasserstein"

    def prepare(self, stored: Columns) -> Columns:
        lowest_dimension = 1 if self.parameters.temporal_links else 0  # links leave H0 no finite bar
        by_series = sketches(_diagrams_by_series(stored))[:, lowest_dimension:]
        return stored | {"sketches": _by_clip(by_series.astype(np.float32), stored)}

    def lower_bounds(self, first: Columns, second: Columns) -> np.ndarray:
        from scipy.spatial.distance import cdist

        def bounds(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
            return cdist(rows, others, "cityblock") - ROUNDING * np.add.outer(rows.sum(axis=1), others.sum(axis=1))

        return _sums_over_series(first, second, "sketches", bounds)

    def between(self, first: Columns, second: Columns, pairs: np.ndarray) -> np.ndarray:
        distances = np.empty(len(pairs))
        for (names, rows), (other_names, others) in product(
            _by_series_set(first).items(), _by_series_set(second).items()
        ):
            wanted = np.isin(pairs[:, 0], rows) & np.isin(pairs[:, 1], others)
            if wanted.any():
                series, other_series = _shared_series(names, other_names)
                ours = _diagrams_by_clip(take(first, rows), series)
                theirs = _diagrams_by_clip(take(second, others), other_series)
                within = np.column_stack([rows.searchsorted(pairs[wanted, 0]), others.searchsorted(pairs[wanted, 1])])
                distances[wanted] = paired_sums(ours, theirs, within) * _making_up(names, other_names)
        return distances


class Learned(Matcher):
    """Extremely randomised trees, grown on the gallery from seven numbers for each diagram."""

    name = "learned"
    TREES = 300

    def prepare(self, stored: Columns) -> Columns:
        by_series = features(_diagrams_by_series(stored))
        return {"features": _by_clip(by_series, stored), "series_names": stored["series_names"]}

    def enrol(self, gallery: Columns, classes: np.ndarray, nearest: str) -> Gallery:
        return Gallery(np.unique(classes), model=(gallery, classes, {}))

    def score(self, gallery: Gallery, probes: Columns) -> np.ndarray:
        """Trees are grown for each set of series that probes have, when it is first met."""
        from sklearn.ensemble import ExtraTreesClassifier

        enrolled, classes, forests = gallery.model
        scores = np.empty((row_count(probes), len(gallery.classes)))
        for names, rows in _by_series_set(probes).items():
            if names not in forests:
                training = _features_of(enrolled, names)
                forests[names] = ExtraTreesClassifier(self.TREES, random_state=0).fit(training, classes)
            scores[rows] = 1 - forests[names].predict_proba(_as_vectors(take(probes, rows), "features"))
        return scores

    def vectors(self, prepared: Columns) -> np.ndarray:
        return _whole_vectors(prepared, "features")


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
        return _whole_vectors(prepared, "invariants")


MATCHERS = (Wasserstein, Learned, Chaos)

# Columns with an item for each series


def _diagrams_by_series(clips: Columns) -> Diagrams:
    """A row of an H0 and an H1 diagram for each series of each clip in turn."""
    return Diagrams(ragged(clips["bars"]).values, ragged(clips["bar_counts"]).values)


def _diagrams_by_clip(clips: Columns, series: np.ndarray) -> Diagrams:
    """A row for each clip, of the H0 and H1 diagrams of the series at these places. All must have the same series."""
    counts = ragged(clips["bar_counts"])
    if len(set(counts.lengths.tolist())) > 1:
        raise InputError("These diagrams are damaged: their counts do not match their series.")
    every = Diagrams(ragged(clips["bars"]).values, counts.values.reshape(len(counts), -1))
    if np.array_equal(series, np.arange(counts.lengths[0])):
        return every
    kept = (counts.offsets[:-1, None] + series).ravel()
    bars = Ragged(every.bars, offsets_of(counts.values.sum(axis=1)))[kept]
    return Diagrams(bars.values, counts.values[kept].reshape(len(counts), -1))


def _by_clip(by_series: np.ndarray, stored: Columns) -> Ragged:
    """Group an item for each series into a row for each of the stored clips."""
    return Ragged(by_series, ragged(stored["bar_counts"]).offsets)


def _as_vectors(clips: Columns, name: str, series: np.ndarray | slice = slice(None)) -> np.ndarray:
    """A ragged column as a vector for each clip, of the series at these places. All must have the same series."""
    column = ragged(clips[name])
    return column.values.reshape(len(column), column.lengths[0], -1)[:, series].reshape(len(column), -1)


def _whole_vectors(clips: Columns, name: str) -> np.ndarray:
    """A vector of all its series for each clip. Clips whose series differ are refused."""
    series_sets = _by_series_set(clips)
    if len(series_sets) > 1:
        raise _incompatible(*series_sets)
    return _as_vectors(clips, name)


def _features_of(clips: Columns, wanted: SeriesSet) -> np.ndarray:
    """Each clip's features for the `wanted` series. Those that it lacks are the mean, and so tell no class apart."""
    table = np.ma.masked_all((row_count(clips), len(wanted), *ragged(clips["features"]).values.shape[1:]))
    for names, rows in _by_series_set(clips).items():
        places, series = _shared_series(wanted, names)
        vectors = _as_vectors(take(clips, rows), "features", series)
        table[np.ix_(rows, places)] = vectors.reshape(len(rows), len(series), *table.shape[2:])
    return np.where(table.mask, table.mean(axis=0).filled(0), table.data).reshape(len(table), -1)


def _sums_over_series(
    first: Columns, second: Columns, name: str, measure: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """For each pair of clips, a `measure` between their vectors in one column, which is a sum over shared series."""
    sums = np.empty((row_count(first), row_count(second)))
    ours, theirs = (
        [(names, rows, take({name: clips[name]}, rows)) for names, rows in _by_series_set(clips).items()]
        for clips in (first, second)
    )
    for (names, rows, clips), (other_names, others, other_clips) in product(ours, theirs):
        series, other_series = _shared_series(names, other_names)
        block = measure(_as_vectors(clips, name, series), _as_vectors(other_clips, name, other_series))
        sums[np.ix_(rows, others)] = block * _making_up(names, other_names)
    return sums


# The series that clips share


def _by_series_set(clips: Columns) -> dict[SeriesSet, np.ndarray]:
    """The rows of the clips that have each set of series."""
    column = ragged(clips["series_names"])
    if len(column) and column.values.tobytes() == column[0].tobytes() * len(column):  # as in most stores
        return {tuple(unpack_names(column[0])): np.arange(len(column))}
    rows = defaultdict(list)
    for row, packed in enumerate(column):
        rows[packed.tobytes()].append(row)
    return {tuple(unpack_names(column[same[0]])): np.array(same) for same in rows.values()}


@lru_cache(4096)
def _shared_series(first: SeriesSet, second: SeriesSet) -> tuple[np.ndarray, np.ndarray]:
    """Where the series that two clips share are in each. They must be most of each clip's, and be measured alike."""
    _, in_first, in_second = np.intersect1d(first, second, return_indices=True)
    if first != second and (2 * len(in_first) <= max(len(first), len(second)) or _basis(first) != _basis(second)):
        raise _incompatible(first, second)
    return np.sort(in_first), in_second[in_first.argsort()]


def _making_up(first: SeriesSet, second: SeriesSet) -> float:
    """What a sum over shared series is multiplied by, or a clip that lacks some would be near to every other."""
    return max(len(first), len(second)) / len(_shared_series(first, second)[0])


@lru_cache(1024)
def _basis(series: SeriesSet) -> tuple[object, ...]:
    """Whether these series are in space, are seen from the hips, and are in legs."""
    joints = tuple(dict.fromkeys(map(_joint_of, series)))
    if len({joint.rstrip("0123456789") for joint in joints}) == 1:
        return series  # a number may mean another joint in a clip that has more
    named = find_joints(Motion(np.zeros((1, len(joints), 3)), joints, parents=()))
    return any(name.endswith(".z") for name in series), *named.basis


def _incompatible(*series_sets: SeriesSet) -> IncompatibleSequencesError:
    joint_sets = [set(map(_joint_of, names)) for names in series_sets]
    shared = set.intersection(*joint_sets)
    differing = set.union(*joint_sets) - shared
    if not differing:  # the same name is a joint in one clip, and a plain series in another
        differing = set().union(*series_sets) - set.intersection(*map(set, series_sets))
    advice = f"Run with joints=[{','.join(sorted(shared))}], which all have." if shared else "They share none."
    message = f"These clips cannot be compared, as only some have {', '.join(sorted(differing))}. {advice}"
    return IncompatibleSequencesError(message, "series_names")


def _joint_of(series_name: str) -> str:
    return re.sub(r"\.[xyz]$", "", series_name)


# Diagrams as vectors of a fixed size, which leave out the bars that never die


def sketches(diagrams: Diagrams) -> np.ndarray:
    """Binned Betti curves: how much length of bar lies in each bin of levels, as (row, diagram, bin).

    Matched bars cost the length that only one of them covers, so the L1 distance between two sketches is a lower
    bound on the Wasserstein distance, whatever the bins. These grow geometrically and repeat every six octaves,
    and so suit levels in any unit.
    """
    bars, starts = diagrams.flat()
    edges = 2 ** (np.arange(BINS + 1) / BINS_PER_OCTAVE)
    lengths = np.zeros((diagrams.counts.size, BINS))
    _sketch(bars, starts, edges, lengths)
    return lengths.reshape(*diagrams.counts.shape, BINS)


@kernel
def _sketch(bars: Array, starts: Array, edges: Array, lengths: Array) -> None:
    for diagram in range(len(lengths)):
        for bar in range(starts[diagram], starts[diagram + 1]):
            birth = bars[bar, 0]
            death = bars[bar, 1]
            if death < np.inf:
                _add_levels_below(death, 1.0, edges, lengths[diagram])
                _add_levels_below(birth, -1.0, edges, lengths[diagram])


@step
def _add_levels_below(level: float, sign: float, edges: Array, bins: Array) -> None:
    """Add, or subtract, each bin's share of the levels from 0 to this one."""
    if level > 0:
        octave = math.frexp(level)[1] - 1
        period_start = math.ldexp(1.0, octave // OCTAVES * OCTAVES)
        for index in range(BINS):
            low = period_start * edges[index]
            width = period_start * (edges[index + 1] - edges[index])
            in_lower_periods = width / (PERIOD - 1)  # the sum of a geometric series
            in_own_period = min(max(level - low, 0.0), width)
            bins[index] += sign * (in_lower_periods + in_own_period)


def features(diagrams: Diagrams) -> np.ndarray:
    """The `FEATURES`, as (row, diagram, feature). A diagram with too few bars has zeros for those that it lacks."""
    count = diagrams.counts.size
    finite = np.isfinite(diagrams.bars[:, 1])
    bars = diagrams.bars[finite]
    owners = np.arange(count).repeat(diagrams.counts.ravel())[finite]  # each bar's diagram
    lengths = bars[:, 1] - bars[:, 0]

    longest_first = np.lexsort([-lengths, owners])  # within each diagram, so `owners` still applies
    ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
    is_ranked = ranks < RANKED_LENGTHS
    ranked_lengths = np.zeros((count, RANKED_LENGTHS))
    ranked_lengths[owners[is_ranked], ranks[is_ranked]] = lengths[longest_first[is_ranked]]

    is_longest = ranks == 0
    longest_bars = np.zeros((count, 2))
    longest_bars[owners[is_longest]] = bars[longest_first[is_longest]]

    totals = np.bincount(owners, weights=lengths, minlength=count)
    last_deaths = np.zeros(count)
    np.maximum.at(last_deaths, owners, bars[:, 1])
    table = np.column_stack([ranked_lengths, totals, longest_bars, last_deaths])
    return table.reshape(*diagrams.counts.shape, len(FEATURES))
