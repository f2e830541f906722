"""One probe against one gallery entry: who the entry is, how far it is, and what makes up that distance."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from gpu_topsig.columns import Columns
from gpu_topsig.recognition.matchers.base import DistanceMatcher
from gpu_topsig.recognition.search import neighbours
from gpu_topsig.recognition.search.neighbours import Block, facing_away, sequence_blocks, template_blocks, with_images
from gpu_topsig.recognition.search.probes import NOT_STORED, Probes
from gpu_topsig.recognition.sequences import SequenceSet, naming_incompatible

# Why an entry is shown: it is the nearest, of the probe's own class, of the next class, or the user named it.
Role: TypeAlias = Literal["winner", "truth", "runner-up", "other"]


@dataclass(frozen=True)
class Side:
    """One side of a comparison, as `Method.locate_differences` is given it: a sequence, or a template of several."""

    stored: Columns  # the matcher's arrays, with a row for each sequence
    mirrored: np.ndarray  # whether each was mirrored before it was compared or averaged
    prepared: Columns  # the one row that was compared


@dataclass(frozen=True)
class Differences:
    """Where a probe and an entry differ. The pictures are (row, column) on one grid, and face as the probe does."""

    probe: np.ndarray
    entry: np.ndarray
    shares: np.ndarray  # each cell's share of the distance
    part_rows: dict[str, range]  # for the matcher's parts that lie in some rows only: those rows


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
    """Compares one probe with parts of a gallery, by the steps that a query takes."""

    def __init__(self, collection: SequenceSet, matcher: DistanceMatcher, probe: Probes) -> None:
        self._collection = collection
        self._matcher = matcher
        self._probe = probe
        numbers = np.array([NOT_STORED])  # a search would skip the entry that has the probe's number
        self._block = Block.of_probes(matcher, probe.stored, numbers=numbers, undirected=probe.undirected, mirror=True)

    def nearest(self, rows: np.ndarray, templates: np.ndarray | None = None) -> np.ndarray:
        """The rows that make the nearest entry. If the collection's sequences have `templates`, they are averaged."""
        if templates is None:
            return self._search(sequence_blocks(self._collection, self._matcher, rows)).numbers
        _, numbers = np.unique(templates[rows], return_inverse=True)
        found = self._search(template_blocks(self._collection, self._matcher, rows, numbers))
        return rows[numbers == found.numbers[0]]

    def match(self, role: Role, name: str, entry: Probes, *, average: bool = False) -> Match:
        """Compare the probe with one sequence or, with `average`, with the template of the entry's sequences."""
        matcher = self._matcher
        side = _side(matcher, entry, average)
        undirected = np.array([entry.undirected.any()])
        found = self._search([Block(np.zeros(1, int), matcher.encode(side.prepared), undirected)])
        return Match(
            role=role,
            name=name,
            sequences=self._nearest_first(entry),
            distance=float(found.distances[0]),
            shares=tuple(found.shares[0].tolist()) if len(matcher.parts) else (),
            mirrored=bool(found.mirrored[0]),
            differences=matcher.method.locate_differences(matcher, self._probe_side(found.mirrored), side),
        )

    def _search(self, blocks: Iterable[Block], k: int = 1) -> neighbours.Neighbours:
        with naming_incompatible(self._collection):
            [found] = neighbours.nearest_neighbours(self._matcher, self._block, blocks, k)
        return found

    def _nearest_first(self, entry: Probes) -> tuple[str, ...]:
        count = len(entry.ids)
        if count == 1:
            return tuple(entry.ids)
        members = Block(np.arange(count), self._matcher.encode(self._matcher.prepare(entry.stored)), entry.undirected)
        return tuple(entry.ids[member] for member in self._search([members], count).numbers)

    def _probe_side(self, mirrored: np.ndarray) -> Side:
        prepared = self._matcher.prepare(self._probe.stored)
        image = self._matcher.mirror(prepared) if mirrored.any() else None
        return Side(self._probe.stored, mirrored, image or prepared)


def _side(matcher: DistanceMatcher, entry: Probes, average: bool) -> Side:
    """The entry as a gallery holds it. A template's members are first turned to face one way."""
    prepared = matcher.prepare(entry.stored)
    one_class = np.zeros(len(entry.ids), int)
    away = np.zeros(len(entry.ids), bool)
    if not average:
        return Side(entry.stored, away, prepared)
    images = matcher.mirror(prepared) if entry.undirected.any() else None
    if images is not None:
        away = facing_away(matcher, prepared, images, one_class, entry.undirected)
        prepared = with_images(prepared, images, away)
    return Side(entry.stored, away, matcher.templates(prepared, one_class) or prepared)
