"""What a matcher learns from in an evaluation. It never learns from a probe that it then scores, or from its twin."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.matchers.base import Matcher
from gpu_topsig.recognition.protocols import GALLERY, OTHERS
from gpu_topsig.recognition.selection import Participants, Selection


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
        self._source = self._protocol.training if _needs_fitting(matcher) else None
        self.pool = self._find_pool(matcher)  # whether each sequence may be learned from, other than in a gallery

    @property
    def on_each_gallery(self) -> bool:
        """Whether the matcher is fitted again for each split."""
        return self._source == GALLERY

    def folds(self) -> Iterator[Fold]:
        """The folds to score in turn. There are several only when the matcher learns from other classes."""
        every_probe = self._selection.candidates.probes
        if self._source == OTHERS:
            yield from self._folds_by_class()
        elif self._source in (None, GALLERY):
            yield Fold(every_probe)
        else:
            yield Fold(every_probe, training=np.flatnonzero(self.pool))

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
        pool = self._without(pool, probes)
        if not pool.any():
            raise InputError("Every sequence that the filter for training passes is a probe, or identical to one.")
        return pool

    def _without(self, pool: np.ndarray, probes: np.ndarray) -> np.ndarray:
        """The pool, less these probes and their twins."""
        kept = pool.copy()
        kept[pool] = ~self._selection.contents.are_twins(np.flatnonzero(pool), of=np.flatnonzero(probes))
        return kept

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


def _needs_fitting(matcher: Matcher) -> bool:
    return matcher.learns and not matcher.state


def _offered_for_training(participants: Participants, matcher: Matcher) -> np.ndarray:
    """Whether the protocol lets the matcher learn from each sequence, apart from as part of a gallery."""
    source = participants.protocol.training
    if not _needs_fitting(matcher) or source == GALLERY:
        return np.zeros(len(participants.collection), bool)
    if source == OTHERS:
        return participants.selected
    return filters.require(participants.collection, source, participants.usable, "training")
