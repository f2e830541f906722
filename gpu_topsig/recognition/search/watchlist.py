"""Names the person in a probe, or says that they are unknown, while only a chosen share of strangers gets a name.

Each sequence of the gallery plays a stranger, with its own person taken out. A probe is named only if its nearest
person stands out by a margin that few of those reach. That is conformal prediction, and needs no training.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xxhash

from gpu_topsig.columns import apart_from, dense, label_columns
from gpu_topsig.errors import InputError
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.duplicates import FINGERPRINT, UNKNOWN, ContentHashes
from gpu_topsig.recognition.matchers import require_distance
from gpu_topsig.recognition.matchers.base import DistanceMatcher, Matcher, class_minima
from gpu_topsig.recognition.search.index import NOT_STORED, Probe, Probes, find_probes
from gpu_topsig.recognition.search.margins import (
    MIN_PEOPLE,
    ROUNDING,
    margins,
    require_share,
    stranger_margins,
    strangers_needed,
)
from gpu_topsig.recognition.search.neighbours import (
    Block,
    least_in_rows,
    require_few_enough,
    sequence_blocks,
    strips_between,
    template_blocks,
)
from gpu_topsig.recognition.sequences import SequenceSet, naming_incompatible, some_of

# One person's recordings resemble the same other people, so many of them say little more than two do.
RECORDINGS_PER_PERSON = 2
MAX_STRANGERS = 20_000  # sequences that play one. A larger gallery is sampled, so that time grows only with its size
MAX_SEQUENCES = 10_000_000
FRAMES = ("first_frame", "last_frame")  # facts that say when in its recording a probe was seen
OWN_COLUMNS = ("probe", "p_stranger", "nearest", "distance", "runner_up", "runner_up_distance", "margin", *FRAMES)


def identify(
    collection: SequenceSet,
    matcher: Matcher,
    probes: Probe,
    *,
    where: filters.Filter,
    cohort: filters.Filter,
    target: str,
    strangers: float,
    calibrated: dict[Hashable, Watchlist],
) -> pd.DataFrame:
    """Answer `Collection.identify`. The last watchlist is kept in `calibrated`, by all that it depends on."""
    require_share(strangers)
    distance = require_distance(matcher)
    people = People.chosen(collection, where, cohort, target)
    key = _key_of(collection, distance, people)
    with naming_incompatible(collection):
        watchlist = calibrated.get(key) or Watchlist(collection, distance, people)
        calibrated.clear()
        calibrated[key] = watchlist
        watchlist.require_enough_for(strangers)
        table = watchlist.search(collection, find_probes(collection, distance, probes))
    named = table["nearest"].where(table["p_stranger"] <= strangers + ROUNDING)
    table.insert(1, label_columns([target], OWN_COLUMNS)[target], named)
    return table


@dataclass(frozen=True)
class People:
    """The sequences that are searched, and whose they are. The cohort's people are searched too, but never named."""

    rows: np.ndarray  # in the collection, ascending
    numbers: np.ndarray  # each row's person. Those who are enrolled come first
    names: np.ndarray  # of the enrolled people
    templates: np.ndarray  # the template that each row would be averaged into
    of_every_row: np.ndarray  # the person of each of the collection's sequences, searched or not, or else -1

    @classmethod
    def chosen(cls, collection: SequenceSet, where: filters.Filter, cohort: filters.Filter, target: str) -> People:
        """Without `where`, everyone who is not in the cohort is enrolled."""
        labels = collection.column(target)
        in_cohort = np.zeros(len(collection), bool)
        if cohort is not None:
            in_cohort[filters.comparable_rows(collection, cohort, "the cohort")] = True
        in_both = pd.Index(labels).isin(labels[in_cohort])
        offered = filters.eligible(collection, where) & (labels != "") & (~in_both if where is None else True)
        enrolled = filters.choose(collection, where, offered, "the gallery")
        if (enrolled & in_both).any():
            shared = some_of(sorted(set(labels[enrolled & in_both])))
            raise InputError(f"A cohort is people who are not enrolled, but these are in the gallery too: {shared}.")

        rows = np.flatnonzero(enrolled | in_cohort)
        names = np.unique(labels[enrolled])
        # In a cohort, each recording that has no name counts as another person.
        owners, known = labels.copy(), set(labels)
        unnamed = in_cohort & (labels == "")
        owners[unnamed] = [apart_from(known, recording) for recording in collection.inputs[unnamed]]
        numbers = pd.Index([*names, *pd.unique(owners[in_cohort])]).get_indexer(owners)
        views = [collection.column(name)[rows] for name in filters.labels_kept_apart(collection) if name != target]
        templates, _ = pd.MultiIndex.from_arrays([numbers[rows], *views]).factorize()
        return cls(rows, numbers[rows], names, templates, numbers)


class Watchlist:
    """A gallery that is ready to be searched, with the margins that its own sequences reach as strangers."""

    def __init__(self, collection: SequenceSet, matcher: DistanceMatcher, people: People) -> None:
        if people.numbers.max() + 1 < MIN_PEOPLE:
            raise InputError(
                f"Telling strangers apart takes {MIN_PEOPLE} people or more, and the gallery has "
                f"{people.numbers.max() + 1}. Enrol more, or name a cohort of people who are not enrolled."
            )
        require_few_enough(matcher, len(people.rows), MAX_SEQUENCES, "Identifying")
        self._matcher = matcher
        self._people = people
        self._any_undirected = bool(collection.undirected[people.rows].any())
        self._entries, self._entry_people = self._enrol(collection, np.arange(len(people.rows)))
        self._fitted_people = 0
        self._margins, self._weights = self._play_strangers(collection)

    def require_enough_for(self, strangers: float) -> None:
        """Refuse a share that is too small for so few strangers to show."""
        count = round(self._weights.sum())
        needed = strangers_needed(strangers)
        if count >= needed:
            return
        fitted = (
            f" The matcher was fitted on {self._fitted_people:,} of its people, who so cannot play strangers."
            if self._fitted_people
            else ""
        )
        possible = f", or ask for strangers={math.ceil(1000 / (count + 1)) / 1000:g}" if count else ""
        raise InputError(
            f"To name at most {100 * strangers:g}% of strangers, a gallery needs {needed:,} recordings, counting up to "
            f"{RECORDINGS_PER_PERSON} of each person, and this one has {count:,}.{fitted} Enrol more people, or name a "
            f"cohort of people who are not enrolled{possible}."
        )

    def search(self, collection: SequenceSet, probes: Probes) -> pd.DataFrame:
        """A row for each probe, with the nearest two enrolled people and how likely a stranger is to do as well."""
        mirror = self._any_undirected or bool(probes.undirected.any())
        encoded = Block.encode(self._matcher, probes.stored, probes.rows, probes.undirected, mirror=mirror)
        tables = []
        for span, strip in strips_between(self._matcher, encoded, self._entries):
            by_person = class_minima(strip, self._entry_people)
            self._leave_out_own_recordings(collection, encoded[span], by_person)
            tables.append(self._answers(by_person))
        table = pd.concat(tables, ignore_index=True)
        table.insert(0, "probe", probes.ids)
        return table.assign(**{name: probes.facts[name] for name in FRAMES if name in probes.facts})

    def _enrol(self, collection: SequenceSet, members: np.ndarray) -> tuple[list[Block], np.ndarray]:
        """The entries that these of the gallery's sequences make, and each entry's person."""
        rows, people = self._people.rows[members], self._people.numbers[members]
        if not self._matcher.makes_templates:
            return list(sequence_blocks(collection, self._matcher, rows)), people
        _, firsts, templates = np.unique(self._people.templates[members], return_index=True, return_inverse=True)
        return list(template_blocks(collection, self._matcher, rows, templates)), people[firsts]

    def _play_strangers(self, collection: SequenceSet) -> tuple[np.ndarray, np.ndarray]:
        """The margins that the sequences reach without their own people, ascending, and what each counts for."""
        rows, people = self._people.rows, self._people.numbers
        contents = ContentHashes(collection, self._matcher.arrays)
        hashes = contents.hashes(rows)
        # A matcher has learned to keep the people that it was fitted on apart, as it cannot for real strangers.
        listed = collection.ok & collection.table.index.isin(self._matcher.fitted_on)
        looked_at = np.union1d(rows, np.flatnonzero(listed & (self._people.of_every_row >= 0)))
        fitted = looked_at[contents.were_fitted_on(looked_at, self._matcher)]
        is_fitted = np.isin(people, self._people.of_every_row[fitted])
        self._fitted_people = len(np.unique(people[is_fitted]))
        players = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(~is_fitted))[:MAX_STRANGERS])

        found = np.empty(len(collection))
        for block in sequence_blocks(collection, self._matcher, rows[players], mirror=self._any_undirected):
            for span, strip in strips_between(self._matcher, block, self._entries):
                own = people[rows.searchsorted(block.numbers[span])]
                found[block.numbers[span]] = stranger_margins(class_minima(strip, self._entry_people), own)
        players = players[np.isfinite(found[rows[players]])]
        players = players[found[rows[players]].argsort()]
        return found[rows[players]], _weights(people[players], collection.inputs[rows[players]], hashes[players])

    def _leave_out_own_recordings(self, collection: SequenceSet, probes: Block, by_person: np.ndarray) -> None:
        """Measure a stored probe again to any person who is enrolled with its recording, without that recording."""
        stored = np.flatnonzero(probes.numbers != NOT_STORED)
        if len(stored) == 0:
            return
        recordings, _ = pd.factorize(collection.inputs)
        enrolled, people = recordings[self._people.rows], self._people.numbers
        for probe, recording in zip(stored, recordings[probes.numbers[stored]], strict=True):
            for person in np.unique(people[enrolled == recording]):
                rest = np.flatnonzero((people == person) & (enrolled != recording))
                by_person[probe, person] = np.inf
                if len(rest):
                    entries, _ = self._enrol(collection, rest)
                    [(_, distances)] = strips_between(self._matcher, probes[probe : probe + 1], entries)
                    by_person[probe, person] = distances.min()

    def _answers(self, by_person: np.ndarray) -> pd.DataFrame:
        names = self._people.names
        nobody = np.full((len(by_person), 1), np.inf)  # the runner-up, where only one person is enrolled
        nearest, distances = least_in_rows(np.hstack([by_person[:, : len(names)], nobody]), 2)
        who = np.array([*names, None])[np.where(np.isfinite(distances), nearest, len(names))]

        found = margins(by_person)
        weight_from = np.append(self._weights[::-1].cumsum()[::-1], 0)
        p_stranger = (1 + weight_from[self._margins.searchsorted(found)]) / (1 + weight_from[0])
        is_like_cohort = distances[:, 0] > by_person.min(axis=1)
        columns = {
            "p_stranger": np.where(is_like_cohort, 1, p_stranger),
            "nearest": who[:, 0],
            "distance": distances[:, 0],
            "runner_up": who[:, 1],
            "runner_up_distance": distances[:, 1],
            "margin": np.where(is_like_cohort, np.nan, found),
        }
        return pd.DataFrame(columns)


def _weights(people: np.ndarray, recordings: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """A person counts for as many recordings as they have, up to a limit, and their sequences share that out.

    Copies of one recording count once.
    """
    contents = {kind: pd.Series(column).where(column != UNKNOWN, recordings) for kind, column in enumerate(hashes.T)}
    by_person = pd.DataFrame({"recording": recordings} | contents).groupby(people)
    counts = by_person.transform("nunique").min(axis=1).clip(upper=RECORDINGS_PER_PERSON)
    return (counts / by_person["recording"].transform("size")).to_numpy(float)


def _key_of(collection: SequenceSet, matcher: DistanceMatcher, people: People) -> Hashable:
    """All that a watchlist is made from. A sweep may change an opened store's inputs and labels."""
    arrays = [people.rows, people.of_every_row, people.templates, *matcher.state.values()]
    if collection.results is not None:
        arrays.append(dense(collection.read([FINGERPRINT], people.rows)[FINGERPRINT]))
    hashes = tuple(xxhash.xxh3_128_intdigest(array.tobytes()) for array in arrays)
    return collection.configuration, type(matcher), matcher.options, matcher.device.name, tuple(people.names), hashes
