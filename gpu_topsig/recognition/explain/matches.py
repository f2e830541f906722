"""Chooses the gallery entries that explain a probe's result, and finds what makes up its distance from each."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from gpu_topsig.methods.base import Differences, Side
from gpu_topsig.recognition.matchers.base import DistanceMatcher
from gpu_topsig.recognition.search.index import NOT_STORED, Probes, stored_probes
from gpu_topsig.recognition.search.neighbours import (
    Block,
    Neighbours,
    averaged,
    nearest_neighbours,
    sequence_blocks,
    template_blocks,
)
from gpu_topsig.recognition.sequences import SequenceSet, naming_incompatible

# Why an entry is shown: it is the nearest, of the probe's own class, of the next class, or the user named it.
Role: TypeAlias = Literal["winner", "truth", "runner-up", "other"]


@dataclass(frozen=True)
class Match:
    """A gallery entry that an `Explanation` sets beside its probe.

    Attributes
    ----------
    role : {'winner', 'truth', 'runner-up', 'other'}
        Why it is shown.
    name : str
        Its class, such as its subject. It is empty if that is not known.
    sequences : tuple of str
        Its id or, for a template, its members' ids, with the nearest to the probe first. A classifier names none.
    distance : float
        From the probe.
    shares : tuple of float
        The terms of the distance, one for each of the explanation's `parts`.
    mirrored : bool
        Whether the probe's mirror image was the nearer, and so was the one compared.
    differences : Differences or None
        Where on the body the two differ, if the method and the matcher can say.
    """

    role: Role
    name: str
    sequences: tuple[str, ...]
    distance: float
    shares: tuple[float, ...] = ()
    mirrored: bool = False
    differences: Differences | None = None


class Matching:
    """Compares one probe with a gallery, by the steps that a query takes. The label `target`, if any, gives classes."""

    def __init__(self, collection: SequenceSet, matcher: DistanceMatcher, probe: Probes, target: str) -> None:
        self.matcher = matcher
        self.probe = probe
        self.target = target
        self._collection = collection
        self._classes = collection.column(target) if target else np.full(len(collection), "", object)
        self.truth = self._class_of(probe)
        numbers = np.array([NOT_STORED])  # a search would skip the entry that has the probe's number
        self._block = Block.encode(matcher, probe.stored, numbers, probe.undirected, mirror=True)

    def among(self, rows: np.ndarray, templates: np.ndarray | None, winner: str | None = None) -> list[Match]:
        """The winner among these rows, with the truth or else the runner-up.

        If rows are averaged, `templates` has each sequence's. A trial gives its `winner`'s class, which settles ties.
        """
        classes = self._classes[rows]
        first = self._nearest("winner", rows if winner is None else rows[classes == winner], templates)
        if self.truth and first.name != self.truth and (classes == self.truth).any():
            return [first, self._nearest("truth", rows[classes == self.truth], templates)]
        rivals = classes != first.name if first.name else self._collection.ids[rows] != first.sequences[0]
        return [first, self._nearest("runner-up", rows[rivals], templates)] if rivals.any() else [first]

    def match(self, role: Role, entry: Probes, average: bool = False) -> Match:
        """Compare the probe with one sequence or, with `average`, with the template of the entry's sequences."""
        matcher = self.matcher
        if average:
            prepared, away = averaged(matcher, entry.stored, np.zeros(len(entry.ids), int), entry.undirected)
        else:
            prepared, away = matcher.prepare(entry.stored), np.zeros(1, bool)
        undirected = np.array([entry.undirected.any()])
        found = self._search([Block(np.zeros(1, int), matcher.encode(prepared), undirected)])
        sides = self._probe_side(found.mirrored), Side(entry.stored, away, prepared)
        return Match(
            role=role,
            name=self._class_of(entry),
            sequences=self._nearest_first(entry),
            distance=float(found.distances[0]),
            shares=tuple(found.shares[0].tolist()) if len(matcher.parts) else (),
            mirrored=bool(found.mirrored[0]),
            differences=matcher.method.locate_differences(matcher, *sides),
        )

    def _nearest(self, role: Role, rows: np.ndarray, templates: np.ndarray | None) -> Match:
        if templates is None:
            members = self._search(sequence_blocks(self._collection, self.matcher, rows)).numbers
        else:
            _, numbers = np.unique(templates[rows], return_inverse=True)
            [nearest] = self._search(template_blocks(self._collection, self.matcher, rows, numbers)).numbers
            members = rows[numbers == nearest]
        return self.match(role, stored_probes(self._collection, self.matcher, members), average=templates is not None)

    def _search(self, blocks: Iterable[Block], k: int = 1) -> Neighbours:
        with naming_incompatible(self._collection):
            return nearest_neighbours(self.matcher, self._block, blocks, k)[0]

    def _nearest_first(self, entry: Probes) -> tuple[str, ...]:
        if len(entry.ids) == 1:
            return tuple(entry.ids)
        members = Block.encode(self.matcher, entry.stored, np.arange(len(entry.ids)), entry.undirected, mirror=False)
        return tuple(entry.ids[member] for member in self._search([members], len(members)).numbers)

    def _probe_side(self, mirrored: np.ndarray) -> Side:
        prepared = self.matcher.prepare(self.probe.stored)
        image = self.matcher.mirror(prepared) if mirrored.any() else None
        return Side(self.probe.stored, mirrored, image or prepared)

    def _class_of(self, sequences: Probes) -> str:
        row = sequences.rows[0]
        return "" if row == NOT_STORED else str(self._classes[row])
