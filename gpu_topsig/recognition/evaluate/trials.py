"""Gives sequences to a matcher: to learn from, and to score one split after another."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
import pandas as pd

from gpu_topsig.columns import Columns, gather, join, offsets_of, row_count, take
from gpu_topsig.errors import InputError
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.duplicates import ContentHashes
from gpu_topsig.recognition.evaluate import metrics
from gpu_topsig.recognition.evaluate.protocols import ENTRIES, Protocol, Split
from gpu_topsig.recognition.matchers.base import (
    KEY,
    NEIGHBOUR,
    TEMPLATE,
    DistanceMatcher,
    Gallery,
    Matcher,
    Nearest,
    class_minima,
)
from gpu_topsig.recognition.matchers.pairwise import PairwiseMatcher
from gpu_topsig.recognition.search.margins import MIN_PEOPLE, RIVALS, margins, stranger_margins
from gpu_topsig.recognition.search.neighbours import (
    ROUNDING,
    BothWaysMatcher,
    any_in_class,
    facing_away,
    nearer_image,
    nearer_way,
)
from gpu_topsig.recognition.sequences import SequenceSet

BLOCK_CELLS = 1 << 23  # the most distances that are held at a time
QUICK_CELLS, QUICK_ROWS = 1 << 21, 512  # a smaller batch is quicker, so long as it has rows enough for BLAS
NO_ROW = -1  # for an entry that is no sequence and no mean of sequences, as a classifier's class is


class Features:
    """Some rows of a collection, in ascending order, read and prepared once.

    They stay in the blocks that they were read in, since joining those would double their memory. Their mirror images
    follow them, once any is asked for.
    """

    def __init__(self, collection: SequenceSet, matcher: Matcher, rows: np.ndarray) -> None:
        self._matcher = matcher
        self._rows = rows
        self._blocks = [matcher.prepare(stored) for _, stored in collection.blocks(matcher.arrays, rows)]
        any_undirected = collection.undirected[rows].any()
        self.has_images = any_undirected and matcher.mirror(take(self._blocks[0], slice(1))) is not None

    def of(self, rows: np.ndarray, mirrored: np.ndarray | bool = False) -> Columns:
        """The features of these rows of the collection, or of their images where `mirrored` is true."""
        positions = self._rows.searchsorted(rows)
        keys = np.where(mirrored, positions + len(self._rows), positions)
        if np.any(mirrored) and sum(map(row_count, self._blocks)) == len(self._rows):
            self._blocks += [cast(Columns, self._matcher.mirror(block)) for block in self._blocks]
        starts = offsets_of([row_count(block) for block in self._blocks])
        holders = starts.searchsorted(keys, "right") - 1
        places = keys - starts[holders]
        return gather(holders, lambda number, held: take(self._blocks[number], places[held])) | {KEY: keys}


@dataclass(frozen=True)
class _Entries:
    """A matcher's gallery, and what is known of each of its entries."""

    gallery: Gallery
    classes: np.ndarray
    undirected: np.ndarray  # whether it may face either way
    rows: np.ndarray  # its sequence, its template's first member, or NO_ROW
    sizes: np.ndarray  # how many sequences it is the mean of


class Trials:
    """Runs splits with one matcher, and gathers their trials.

    Only the collection's `rows` may be used. `truths` gives each sequence's class as a number, and
    `templates` the template that it would be averaged into. Each distance to a wrong class is kept with the
    probability `sampling`. A probe never meets the entries that have its own number in `exclusions`.
    """

    def __init__(
        self,
        collection: SequenceSet,
        matcher: Matcher,
        protocol: Protocol,
        *,
        rows: np.ndarray,
        truths: np.ndarray,
        templates: np.ndarray,
        exclusions: np.ndarray | None,
        sampling: float,
    ) -> None:
        self._matcher = matcher
        self._protocol = protocol
        self._exclusions = exclusions
        self._features = Features(collection, matcher, rows)
        self._truths = truths
        self._templates = templates
        self._undirected = collection.undirected & self._features.has_images
        self._sampling = sampling
        self._rng = np.random.default_rng(0)
        self._trials: list[dict[str, np.ndarray]] = []
        self._strangers: list[dict[str, np.ndarray]] = []
        self._impostors: list[Columns] = []
        self._trial_count = 0

    def fit(self, rows: np.ndarray) -> None:
        """Fit the matcher on these rows."""
        _, classes = np.unique(self._truths[rows], return_inverse=True)
        self._matcher.fit(self._features.of(rows), classes)

    def run(self, number: int, split: Split) -> None:
        """Score the split that has this `number`. Its gallery has the class of every probe, and of no stranger."""
        enrolled, classes = np.unique(self._truths[split.gallery], return_inverse=True)
        entries = self._enrol(split.gallery, classes, self._protocol.nearest)
        if self._exclusions is not None and not np.array_equal(entries.rows, split.gallery):
            raise InputError(
                f"{self._protocol.name} excludes single sequences from the gallery, so it needs the nearest neighbour, "
                "and a matcher that gives a distance to each."
            )
        for probes, distances in self._batches(split.probes, entries):
            trials = self._rank(number, probes, distances, entries, enrolled)
            self._trials.append(trials | self._entries_met(trials, distances, entries, split.gallery, enrolled))
        for probes, distances in self._batches(split.strangers, entries):
            self._strangers.append(self._trials_of_strangers(number, probes, distances, entries, enrolled))

    def table(self) -> pd.DataFrame:
        """A row for each trial: its split, the probe's row, the predicted class, and how near the truth was.

        The nearest entries of the predicted class and of the true one are each given by a row and a size.
        The strangers come last, with an infinite rank.
        """
        return pd.DataFrame(join([*self._trials, *self._strangers]))

    def impostors(self) -> pd.DataFrame:
        """The distances to wrong classes, each with the number of its trial."""
        return pd.DataFrame(join(self._impostors))

    def _enrol(self, rows: np.ndarray, classes: np.ndarray, nearest: Nearest) -> _Entries:
        """Enrol these rows. A class may have several templates, which the matcher takes for classes of their own."""
        averages = nearest == TEMPLATE and self._matcher.makes_templates
        keys = self._templates[rows] if averages else classes
        _, first_members, groups = np.unique(keys, return_index=True, return_inverse=True)
        columns = self._facing_one_way(rows, groups) if nearest == TEMPLATE else self._features.of(rows)
        gallery = self._matcher.enrol(columns, groups, nearest)
        undirected = self._undirected[rows]
        entry_classes = classes[first_members][gallery.classes]
        ones = np.ones(len(entry_classes), int)
        if np.array_equal(gallery.classes, groups):  # each entry is one sequence
            return _Entries(gallery, entry_classes, undirected, rows=rows, sizes=ones)
        undirected = any_in_class(undirected, groups)[gallery.classes]
        if not averages:
            return _Entries(gallery, entry_classes, undirected, rows=np.full(len(ones), NO_ROW), sizes=ones)
        first_rows = rows[first_members][gallery.classes]
        return _Entries(gallery, entry_classes, undirected, first_rows, sizes=np.bincount(groups)[gallery.classes])

    def _facing_one_way(self, rows: np.ndarray, groups: np.ndarray) -> Columns:
        """These rows' features, mirrored where they face away from the rest of their group."""
        columns = self._features.of(rows)
        undirected = self._undirected[rows]
        if not undirected.any() or not isinstance(self._matcher, DistanceMatcher):
            return columns
        images = self._features.of(rows, mirrored=True)
        return self._features.of(rows, mirrored=facing_away(self._matcher, columns, images, groups, undirected))

    def _batches(self, rows: np.ndarray, entries: _Entries) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some of these probes at a time, with their distances (probe, entry). An excluded entry is infinitely far."""
        count = len(entries.classes)
        batch_size = max(1, min(BLOCK_CELLS // count, max(QUICK_CELLS // count, QUICK_ROWS)))
        for start in range(0, len(rows), batch_size):
            probes = rows[start : start + batch_size]
            distances = self._score(probes, entries)
            if self._exclusions is not None:
                distances[self._exclusions[probes, None] == self._exclusions[entries.rows]] = np.inf
            yield probes, distances

    def _score(self, probes: np.ndarray, entries: _Entries) -> np.ndarray:
        matcher = self._matcher
        if self._features.has_images and isinstance(matcher, BothWaysMatcher):
            both = matcher.distances_both_ways(matcher.encode(self._features.of(probes)), entries.gallery.model)
            return nearer_way(both, self._undirected[probes], entries.undirected)
        return self._measure(partial(matcher.score, entries.gallery), probes, entries.undirected)

    def _measure(
        self, measure: Callable[[Columns], np.ndarray], probes: np.ndarray, undirected_entries: np.ndarray
    ) -> np.ndarray:
        """The distances (probe, entry). One that is not a number counts as infinite."""
        images = self._features.of(probes, mirrored=True) if self._features.has_images else None
        distances = nearer_image(
            measure,
            self._features.of(probes),
            images,
            undirected_probes=self._undirected[probes],
            undirected_entries=undirected_entries,
        )
        return np.where(np.isnan(distances), np.inf, distances)

    def _rank(
        self, number: int, probes: np.ndarray, distances: np.ndarray, entries: _Entries, enrolled: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Keep these probes' impostors, and give their trials. A gallery numbers classes by places in `enrolled`."""
        truths = enrolled.searchsorted(self._truths[probes])
        by_class = class_minima(distances, entries.classes)
        ranks, winners = metrics.ranks_and_winners(by_class, truths)
        if len(entries.classes) == len(enrolled):  # with one entry a class, a precision is the reciprocal rank
            entry_ranks, precisions, last_precisions = ranks, 1 / ranks, 1 / ranks
        else:
            relevant = entries.classes == truths[:, None]
            if self._exclusions is not None:
                relevant &= self._exclusions[probes, None] != self._exclusions[entries.rows]
            entry_ranks, precisions, last_precisions = metrics.retrieval(distances, relevant)
        own_margins, margins_as_strangers = self._margins(by_class, ranks)
        self._record_impostors(by_class, truths)
        self._trial_count += len(probes)
        return {
            "split": np.full(len(probes), number),
            "row": probes,
            "predicted": enrolled[winners],
            "rank": entry_ranks if self._protocol.ranks == ENTRIES else ranks,
            "distance": by_class[np.arange(len(probes)), truths].astype(float),
            "average_precision": precisions,
            "inverse_negative_penalty": last_precisions,
            "winner_distance": by_class[np.arange(len(probes)), winners].astype(float),
            "margin": own_margins,
            "stranger_margin": margins_as_strangers,
        }

    def _trials_of_strangers(
        self, number: int, probes: np.ndarray, distances: np.ndarray, entries: _Entries, enrolled: np.ndarray
    ) -> dict[str, np.ndarray]:
        winners = distances.argmin(axis=1)
        found, _ = self._margins(class_minima(distances, entries.classes), ranks=np.full(len(probes), len(enrolled)))
        same_for_all = {"split": number, "rank": np.inf, "distance": np.inf, "true_row": NO_ROW, "true_size": 1}
        same_for_all |= dict.fromkeys(metrics.MEANS.values(), 0.0)
        return {name: np.full(len(probes), value) for name, value in same_for_all.items()} | {
            "row": probes,
            "predicted": enrolled[entries.classes[winners]],
            "winner_distance": distances[np.arange(len(probes)), winners].astype(float),
            "winner_row": entries.rows[winners],
            "winner_size": entries.sizes[winners],
            "margin": found,
            "stranger_margin": found,
        }

    def _margins(self, by_class: np.ndarray, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each probe's margin, and that without its own class, which has this rank. Those not known are NaN."""
        if self._matcher.exact_ranks is not None or by_class.shape[1] < MIN_PEOPLE:
            return np.full(len(ranks), np.nan), np.full(len(ranks), np.nan)
        last = min(RIVALS + 1, by_class.shape[1] - 1)  # no further class counts in either, so one pass serves both
        nearest = np.sort(np.partition(by_class, last, axis=1)[:, : last + 1], axis=1)
        return margins(nearest), stranger_margins(nearest, own=np.minimum(ranks - 1, last))

    def _entries_met(
        self,
        trials: dict[str, np.ndarray],
        distances: np.ndarray,
        entries: _Entries,
        gallery: np.ndarray,
        enrolled: np.ndarray,
    ) -> dict[str, np.ndarray]:
        """Each trial's nearest entry of the predicted class, and that of the true one."""
        probes = trials["row"]
        missed = trials["rank"] > 1
        winners = _nearest_entries(distances, entries.classes, enrolled.searchsorted(trials["predicted"]))
        truths = _nearest_entries(distances, entries.classes, enrolled.searchsorted(self._truths[probes]))
        winner_rows, true_rows = entries.rows[winners], entries.rows[truths]
        matcher = self._matcher
        if isinstance(matcher, PairwiseMatcher) and (winner_rows == NO_ROW).any():
            winner_rows = self._nearest_members(matcher, probes, trials["predicted"], gallery)
            true_rows = np.where(missed, NO_ROW, winner_rows)
            if matcher.exact_ranks is None:  # otherwise no class but the winner was searched to the end
                classes = self._truths[probes[missed]]
                true_rows[missed] = self._nearest_members(matcher, probes[missed], classes, gallery)
        sizes = {"winner_size": entries.sizes[winners], "true_size": entries.sizes[truths]}
        return {"winner_row": winner_rows, "true_row": true_rows} | sizes

    def _nearest_members(
        self, matcher: PairwiseMatcher, probes: np.ndarray, classes: np.ndarray, gallery: np.ndarray
    ) -> np.ndarray:
        """A matcher that prunes scores whole classes. This finds the row that gave each probe its score for one."""
        rows = np.empty(len(probes), int)
        for number in np.unique(classes):
            members = gallery[self._truths[gallery] == number]
            measure = partial(_distances_to_nearest, matcher, self._features.of(members))
            undirected = np.full(len(members), self._undirected[members].any())
            distances = self._measure(measure, probes[classes == number], undirected)
            rows[classes == number] = members[distances.argmin(axis=1)]
        return rows

    def _record_impostors(self, by_class: np.ndarray, truths: np.ndarray) -> None:
        kept = np.arange(by_class.shape[1]) != truths[:, None]
        if self._sampling < 1:
            kept &= self._rng.random(kept.shape, np.float32) < self._sampling
        probes, _ = np.nonzero(kept)
        self._impostors.append({"trial": self._trial_count + probes, "distance": by_class[kept].astype(float)})


def fit(collection: SequenceSet, matcher: Matcher, target: str | None, where: filters.Filter = None) -> Matcher:
    """Fit a matcher for later queries, to tell the values of the label `target` apart."""
    if not matcher.learns:
        raise InputError(f"The matcher {matcher.name} has nothing to learn beforehand. `evaluate` uses it as it is.")
    target = target or filters.usual_target(collection) or filters.SUBJECT
    labels = collection.column(target)
    labelled = filters.eligible(collection, where) & (labels != "")
    rows = np.flatnonzero(filters.choose(collection, where, labelled, "training"))
    classes, _ = pd.factorize(labels[rows], sort=True)
    if np.bincount(classes).max() < 2:
        raise InputError(f"No {target} has two sequences, so nothing shows how one {target}'s sequences differ.")
    features = Features(collection, matcher, rows)
    matcher.fit(features.of(rows), classes)
    matcher.fitted_on = collection.ids[rows].tolist()
    hashes = ContentHashes(collection, matcher.arrays).hashes(rows)
    matcher.fitted_hashes = dict(zip(matcher.fitted_on, hashes.tolist(), strict=True))
    return matcher


def entry_names(ids: np.ndarray, rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Text for entries that are each the mean of `sizes` sequences, the first of which is in `rows`."""
    numbers, distinct = pd.factorize(sizes * (len(ids) + 1) + rows - NO_ROW)
    distinct_sizes, distinct_rows = np.divmod(distinct, len(ids) + 1)
    names = [_name(ids, row + NO_ROW, size) for row, size in zip(distinct_rows, distinct_sizes, strict=True)]
    return np.array(names, object)[numbers]


def _nearest_entries(distances: np.ndarray, entry_classes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """From distances (probe, entry): for each probe, the nearest entry of the class that `classes` gives it."""
    sizes = np.bincount(entry_classes)
    by_class = np.argsort(entry_classes, kind="stable")
    starts = sizes.cumsum() - sizes
    # Only each class's own entries are looked at. A small class repeats its last one.
    places = np.minimum(np.arange(sizes[classes].max()), sizes[classes, None] - 1)
    entries = by_class[starts[classes, None] + places]
    nearest = np.take_along_axis(distances, entries, axis=1).argmin(axis=1)
    return entries[np.arange(len(classes)), nearest]


def _distances_to_nearest(matcher: PairwiseMatcher, members: Columns, probes: Columns) -> np.ndarray:
    """The distances (probe, member) within one class, or infinity for a member that cannot be the nearest.

    A matcher that has scored these probes against the class remembers every costly distance that this needs.
    """
    one_class = np.zeros(row_count(members), int)
    scores = matcher.score(matcher.enrol(members, one_class, NEIGHBOUR), probes)
    probes, members = matcher.encode(probes), matcher.encode(members)
    bounds = matcher.lower_bounds(probes, members)
    distances = np.full((len(scores), len(one_class)), np.inf)
    for probe, score in enumerate(scores):
        candidates = (
            np.arange(len(one_class)) if bounds is None else np.flatnonzero(bounds[probe] <= score * (1 + ROUNDING))
        )
        if len(candidates) == 1:
            distances[probe, candidates] = score
        elif len(candidates):
            distances[probe, candidates] = matcher.distances(take(probes, [probe]), take(members, candidates))[0]
    return distances


def _name(ids: np.ndarray, row: int, size: int) -> str:
    if row == NO_ROW:
        return ""
    return ids[row] if size == 1 else f"mean of {ids[row]} and {size - 1:,} more"
