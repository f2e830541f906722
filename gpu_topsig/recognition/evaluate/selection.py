"""Which sequences take part in an evaluation, in which splits, and why the others do not.

It also plans what a matcher learns from, which is never a probe that it then scores, a duplicate of one, or another
part of its recording.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gpu_topsig.columns import apart_from
from gpu_topsig.errors import InputError
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.duplicates import ContentHashes
from gpu_topsig.recognition.evaluate.metrics import GALLERY_VIEW
from gpu_topsig.recognition.evaluate.partitions import TRAIN_SET, Partition
from gpu_topsig.recognition.evaluate.protocols import GALLERY, MISS, OTHERS, Candidates, Protocol, Split
from gpu_topsig.recognition.matchers import needs_fitting
from gpu_topsig.recognition.matchers.base import Matcher
from gpu_topsig.recognition.sequences import SequenceSet

# Reasons for leaving a sequence out.
NO_RESULT = "with no result"
MOVED = "moved, and stored again under another id"
VANISHED = "vanished from the input"
UNENROLLED = "probes whose class has no gallery entry"
FITTED_ON = "probes that the matcher was fitted on"
ENROLLED_DUPLICATE = "probes in the splits that enrol an identical input"
ENROLLED_RECORDING = "probes in the splits that enrol another part of their recording"


class Participants:
    """The sequences that a protocol may use, whatever the matcher. The keywords are `scoring.evaluate`'s."""

    def __init__(
        self,
        collection: SequenceSet,
        protocol: Protocol,
        *,
        select: filters.Filter,
        drop_short: bool,
        among: np.ndarray | bool = True,
    ) -> None:
        self.collection = collection
        self.protocol = protocol = protocol.for_collection(collection)

        self.usable = np.full(len(collection), among)  # whether it has a result and the labels that are needed
        self.left_out: dict[str, np.ndarray] = {}  # for each reason, whether it keeps each sequence out of the rates
        # Each sequence is counted under the first reason that applies, and only if the filters ask for it.
        faults = self._faults(select, drop_short)
        asked_for = filters.matching(collection, protocol.select) & filters.matching(collection, select)
        for reason, faulty in faults.items():
            self.left_out[reason] = self.usable & asked_for & faulty
            self.usable = self.usable & ~faulty

        narrowed = filters.require(collection, select, self.usable, "this evaluation")
        self.selected = filters.require(collection, protocol.select, narrowed, "this protocol")
        self.candidates = Candidates(
            collection,
            protocol.target,
            gallery=filters.require(collection, protocol.gallery, self.selected, "the gallery"),
            probes=filters.require(collection, protocol.probe, self.selected, "probes"),
        )

    def ids_left_out(self) -> dict[str, list[str]]:
        """The ids that are in no rate, for each reason that has any."""
        return {reason: self.collection.ids[rows].tolist() for reason, rows in self.left_out.items() if rows.any()}

    def _faults(self, select: filters.Filter, drop_short: bool) -> dict[str, np.ndarray]:
        """For each reason why a sequence cannot be used, whether it applies to each."""
        collection, protocol = self.collection, self.protocol
        faults = {NO_RESULT: ~collection.ok}
        if drop_short:
            faults[collection.method.short_means] = collection.short
        faults[MOVED] = collection.moved
        faults[VANISHED] = ~filters.eligible(collection, select, protocol.select, protocol.gallery, protocol.probe)
        needed = (protocol.target, protocol.across, protocol.within, protocol.exclude_same, protocol.split.get("label"))
        for label in needed:
            if label:
                faults[f"with no {label}"] = collection.column(label) == ""
        return faults


class Selection(Participants):
    """A protocol applied to a collection, for one matcher."""

    def __init__(
        self,
        collection: SequenceSet,
        protocol: Protocol,
        matcher: Matcher,
        *,
        select: filters.Filter,
        drop_short: bool,
        among: np.ndarray | bool,
    ) -> None:
        super().__init__(collection, protocol, select=select, drop_short=drop_short, among=among)
        self.truths, self.class_names = pd.factorize(collection.column(self.protocol.target), sort=True)
        self.exclusions = None  # a number for each sequence. A probe never meets the entries that have its own
        if self.protocol.exclude_same:
            self.exclusions = filters.template_numbers(collection, [self.protocol.target, self.protocol.exclude_same])
        self.strangers_miss = self.protocol.unenrolled == MISS  # whether they count in the ranks, as misses
        self._scores_strangers = self.strangers_miss or matcher.exact_ranks is None

        rows = np.flatnonzero(self.candidates.gallery | self.candidates.probes)
        self.contents = ContentHashes(collection, matcher.arrays)
        self.duplicated = np.zeros(len(collection), bool)  # whether it is a candidate, and so is an identical sequence
        self.duplicated[self.contents.with_duplicates(rows)] = True
        rows = np.union1d(rows, np.flatnonzero(collection.ok & collection.table.index.isin(matcher.fitted_on)))
        self.fitted_on = np.zeros(len(collection), bool)  # whether the matcher learned from it beforehand
        self.fitted_on[rows] = self.contents.were_fitted_on(rows, matcher)

        self.used = np.zeros(len(collection), bool)  # whether it is enrolled or probed in some split
        self.strangers = np.zeros(len(collection), bool)  # whether it is scored against a gallery that lacks its class
        self.class_counts: list[int] = []  # these three have an item for each split
        self.probe_counts: list[int] = []
        self.tags: list[dict[str, str]] = []
        for reason in (UNENROLLED, FITTED_ON, ENROLLED_DUPLICATE, ENROLLED_RECORDING):
            self.left_out[reason] = np.zeros(len(collection), bool)
        for split in self.splits():
            self._record(split)
        if not any(self.probe_counts):
            reasons = "".join(f" Left out, {why}: {len(ids):,}." for why, ids in self.ids_left_out().items())
            raise InputError(f"{self.protocol.name} leaves no probe to score in this store.{reasons}")

    def splits(self) -> Iterator[Split]:
        """The splits that enrol some probe's class. Probes that cannot be scored fairly go into `left_out` instead.

        Those whose class is not enrolled become its `strangers`. A split that is left with no probe keeps its place,
        so that it has the same number for every matcher. They are made again each time, since there may be too many
        to keep.
        """
        splits = self.protocol.splitter.splits(self.candidates)
        if self.protocol.within is not None:
            splits = self._within_values(splits, self.protocol.within)
        if self.protocol.across is not None:
            splits = self._across_views(splits, self.protocol.across)
        for split in splits:
            duplicates = self._has_enrolled_duplicate(split)
            unfair = {
                FITTED_ON: self.fitted_on[split.probes],
                ENROLLED_DUPLICATE: duplicates,
                ENROLLED_RECORDING: self.contents.share_a_recording(split.probes, split.gallery) & ~duplicates,
            }
            for reason, applies in unfair.items():
                self.left_out[reason][split.probes[applies]] = True
            fair = ~np.any(list(unfair.values()), axis=0)
            enrolled = self._is_enrolled(split)
            keeps_all = self.strangers_miss and len(split.gallery) > 0
            if not keeps_all:
                self.left_out[UNENROLLED][split.probes[~enrolled]] = True
            if (enrolled | keeps_all).any():
                strangers = split.probes[fair & ~enrolled & self._scores_strangers]
                yield replace(split, probes=split.probes[fair & enrolled], strangers=strangers)

    def _is_enrolled(self, split: Split) -> np.ndarray:
        """Whether each probe meets an entry of its own class."""

        def entries_sharing(numbers: np.ndarray) -> np.ndarray:
            return np.bincount(numbers[split.gallery], minlength=numbers.max() + 1)[numbers[split.probes]]

        return entries_sharing(self.truths) > (0 if self.exclusions is None else entries_sharing(self.exclusions))

    def _record(self, split: Split) -> None:
        gallery = split.gallery if len(split.probes) or len(split.strangers) else split.gallery[:0]
        self.used[gallery] = self.used[split.probes] = self.strangers[split.strangers] = True
        self.used[split.strangers] |= self.strangers_miss
        self.class_counts.append(len(np.unique(self.truths[gallery])))
        self.probe_counts.append(len(split.probes))
        self.tags.append(split.tags)

    def _has_enrolled_duplicate(self, split: Split) -> np.ndarray:
        enrolled = split.gallery[self.duplicated[split.gallery]]
        if len(enrolled) == 0:
            return np.zeros(len(split.probes), bool)
        return self.contents.are_duplicates(split.probes, of=enrolled)

    def _within_values(self, splits: Iterator[Split], label: str) -> Iterator[Split]:
        """Divide each split further, into one for each value of the label that its probes have."""
        values, _ = pd.factorize(self.collection.column(label), sort=True)
        for split in splits:
            for value in np.unique(values[split.probes]):
                gallery = split.gallery[values[split.gallery] == value]
                yield Split(gallery=gallery, probes=split.probes[values[split.probes] == value], tags=split.tags)

    def _across_views(self, splits: Iterator[Split], label: str) -> Iterator[Split]:
        """Divide each split further: each value of the label is enrolled in turn, and probed from the others."""
        views, view_names = pd.factorize(self.collection.column(label), sort=True)
        if len(np.unique(views[self.candidates.gallery | self.candidates.probes])) == 1:
            raise InputError(f"{self.protocol.name} has nothing to cross: every probe has the gallery's {label}.")
        for split in splits:
            for view in np.unique(views[split.gallery]):
                yield Split(
                    gallery=split.gallery[views[split.gallery] == view],
                    probes=split.probes[views[split.probes] != view],
                    tags=split.tags | {GALLERY_VIEW: view_names[view]},
                )


@dataclass(frozen=True)
class Fold:
    """Probes that are scored after one fitting."""

    probes: np.ndarray  # whether each sequence is scored in this fold, where a split has it as a probe
    training: np.ndarray | None = None  # the rows to fit on first, if any


class Training:
    """The plan for fitting a matcher. One that does not learn, or has been fitted already, needs none."""

    def __init__(self, selection: Selection, matcher: Matcher) -> None:
        self._selection = selection
        self._protocol = selection.protocol
        self._matcher_name = matcher.name
        self._source = self._protocol.training if needs_fitting(matcher) else None
        self.on_each_gallery = self._source == GALLERY  # whether the matcher is fitted again for each split
        self.pool = self._find_pool(matcher)  # whether each sequence may be learned from, other than in a gallery

    def folds(self) -> Iterator[Fold]:
        """The folds to score in turn. There are several only when the matcher learns from other classes."""
        every_probe = self._selection.candidates.probes
        if self._source == OTHERS:
            yield from self._folds_by_class()
        elif self._source in (None, GALLERY):
            yield Fold(every_probe)
        else:
            yield Fold(every_probe, training=np.flatnonzero(self.pool))

    def is_known(self) -> np.ndarray:
        """Whether the matcher that scores each sequence has learned its class, which then cannot play a stranger.

        It keeps such a class apart from the others better than it can keep real strangers. A gallery is not counted.
        """
        selection = self._selection
        learned = selection.fitted_on if self._source == OTHERS else selection.fitted_on | self.pool
        return np.isin(selection.truths, selection.truths[learned])

    def are_strangers(self, rows: np.ndarray) -> np.ndarray:
        """Whether each of these unenrolled probes is a stranger to the matcher too, which may learn from them."""
        if self._source in (None, OTHERS, GALLERY):
            return np.ones(len(rows), bool)
        return self._are_new(rows, np.flatnonzero(self.pool))

    def notes(self) -> list[str]:
        """A sentence on how the matcher was fitted, if it was."""
        if self._source is None:
            return []
        if self._source == GALLERY:
            return ["The matcher was fitted on each split's gallery."]
        if self._source == OTHERS:
            target = self._protocol.target
            return [f"Each probe was scored by a matcher fitted without its {target}, in {self._protocol.folds} folds."]
        return [f"The matcher was fitted on {self.pool.sum():,} sequences, none of them a probe."]

    def _find_pool(self, matcher: Matcher) -> np.ndarray:
        selection = self._selection
        pool = _offered_for_training(selection, matcher)
        if self._source in (None, OTHERS, GALLERY):
            return pool
        probes = np.zeros_like(pool)
        for split in selection.splits():
            probes[split.probes] = True
            probes[split.strangers] |= selection.strangers_miss
        pool = self._without(pool, probes)
        if not pool.any():
            raise InputError("Every sequence that the filter for training passes is a probe, or identical to one.")
        return pool

    def _without(self, pool: np.ndarray, probes: np.ndarray) -> np.ndarray:
        """The pool, less these probes, their duplicates and the rest of their recordings."""
        kept = pool.copy()
        kept[pool] = self._are_new(np.flatnonzero(pool), np.flatnonzero(probes))
        return kept

    def _are_new(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        contents = self._selection.contents
        return ~contents.are_duplicates(rows, of=others) & ~contents.share_a_recording(rows, others)

    def _folds_by_class(self) -> Iterator[Fold]:
        """The classes are dealt into folds. Each fold's probes are scored after fitting on the other folds."""
        truths = self._selection.truths
        selected_classes = np.unique(truths[self._selection.selected])
        fold_numbers = selected_classes.searchsorted(truths) % self._protocol.folds
        for number in np.unique(fold_numbers[self._selection.candidates.probes]):
            in_fold = fold_numbers == number
            probes = in_fold & self._selection.candidates.probes
            others = np.flatnonzero(self._without(self.pool & ~in_fold, probes))
            if len(others) == 0:
                raise InputError(f"{self._matcher_name} learns from another {self._protocol.target}; there is none.")
            yield Fold(in_fold, training=others)


def sequences_needed(participants: Participants, matcher: Matcher) -> np.ndarray:
    """Whether this matcher may enrol each sequence, probe with it or learn from it."""
    candidates = participants.candidates
    return candidates.gallery | candidates.probes | _offered_for_training(participants, matcher)


def _offered_for_training(participants: Participants, matcher: Matcher) -> np.ndarray:
    """Whether the protocol lets the matcher learn from each sequence, apart from as part of a gallery."""
    source = participants.protocol.training
    if not needs_fitting(matcher) or source == GALLERY:
        return np.zeros(len(participants.collection), bool)
    if source == OTHERS:
        return participants.selected
    partition = participants.protocol.partition
    if isinstance(partition, Partition) and not partition.train:
        raise InputError(
            f"The matcher learns from the people whom {partition.path.name} lists in {TRAIN_SET}, and none of them is "
            "here. Add their sequences, or choose a matcher that is fitted already or needs no fitting."
        )
    return filters.require(participants.collection, source, participants.usable, "training")


def people_of(collection: SequenceSet, protocol: Protocol) -> np.ndarray:
    """Who each sequence shows. Where no label says, each input counts as another person."""
    inputs = collection.inputs
    if not knows_people(collection, protocol):
        return inputs
    people = collection.column(protocol.person)
    named = set(people)
    return np.array(
        [apart_from(named, id) if person == "" else person for person, id in zip(people, inputs, strict=True)], object
    )


def knows_people(collection: SequenceSet, protocol: Protocol) -> bool:
    """Whether a label tells people apart."""
    return protocol.person != Protocol.person or protocol.person in collection.labels
