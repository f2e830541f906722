"""Chooses the gallery entries that explain a probe's result, and compares the probe with each."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.explanation import Explanation
from gpu_topsig.recognition.index import require_distance
from gpu_topsig.recognition.matchers.base import DistanceMatcher, Matcher
from gpu_topsig.recognition.matches import Match, Matching, Role
from gpu_topsig.recognition.probes import NOT_STORED, Probe, Probes, find_probes, stored_probes
from gpu_topsig.recognition.templates import labels_kept_apart, makes_templates, template_numbers, usual_target
from gpu_topsig.sweep.frames import FrameReader


@dataclass(frozen=True)
class Candidates:
    """The rows that a probe is compared with."""

    rows: np.ndarray
    templates: np.ndarray | None = None  # if they are averaged: the template of each of the collection's sequences


class Explainer:
    """Explains one probe. `target` is the label that gives the classes, and is empty if there is none."""

    def __init__(self, collection: Collection, matcher: DistanceMatcher, probe: Probes, target: str) -> None:
        self._collection = collection
        self._matcher = matcher
        self._probe = probe
        self._target = target
        self._classes = collection.column(target) if target else np.full(len(collection), "", object)
        self._matching = Matching(collection, matcher, probe)

    def among(self, candidates: Candidates, winner: str | None = None) -> Explanation:
        """The winner, with the truth or else the runner-up. A trial gives its `winner`'s class, which settles ties."""
        classes = self._classes[candidates.rows]
        first = self._nearest("winner", candidates, True if winner is None else classes == winner)
        truth = self._class_of(self._probe)
        if truth and first.name != truth and (classes == truth).any():
            return self._explanation(first, self._nearest("truth", candidates, classes == truth))
        rivals = classes != first.name if first.name else self._collection.ids[candidates.rows] != first.sequences[0]
        if not rivals.any():
            return self._explanation(first)
        return self._explanation(first, self._nearest("runner-up", candidates, rivals))

    def against(self, other: Probes) -> Explanation:
        """The probe and one other sequence."""
        return self._explanation(self._matching.match("other", self._class_of(other), other))

    def _nearest(self, role: Role, candidates: Candidates, allowed: np.ndarray | bool) -> Match:
        rows = candidates.rows[np.broadcast_to(allowed, candidates.rows.shape)]
        members = self._matching.nearest(rows, candidates.templates)
        entry = stored_probes(self._collection, self._matcher, members)
        return self._matching.match(role, self._class_of(entry), entry, average=candidates.templates is not None)

    def _class_of(self, sequences: Probes) -> str:
        row = sequences.rows[0]
        return "" if row == NOT_STORED else str(self._classes[row])

    def _explanation(self, *matches: Match) -> Explanation:
        return Explanation(
            probe=self._probe.ids[0],
            target=self._target,
            truth=self._class_of(self._probe),
            matcher=self._matcher.name,
            parts=tuple(self._matcher.parts),
            matches=matches,
        )


def explain_query(
    collection: Collection,
    matcher: Matcher,
    probe: Probe,
    other: Probe | None,
    *,
    where: filters.Filter,
    templates: str | None,
    target: str | None,
) -> Explanation:
    """Explain a query's nearest match or, if there is an `other`, the probe's distance from that."""
    distance = require_distance(matcher)
    if other is not None and (where or templates):
        raise InputError("`where` and `templates` choose what is searched, and nothing is when both are named.")
    if templates and target not in (None, templates):
        raise InputError(f"Templates of {templates} recognise the {templates}, and not the {target}.")
    target = templates or target or usual_target(collection)
    found = _one_sequence(collection, distance, probe)
    explainer = Explainer(collection, distance, found, target)
    if other is not None:
        return explainer.against(_one_sequence(collection, distance, other))
    return explainer.among(_searched(collection, distance, found, where, templates))


def with_frames(explanation: Explanation, reader: FrameReader) -> Explanation:
    """The same explanation, with frames of the probe and of each match's nearest sequence."""
    ids = [explanation.probe, *(id for match in explanation.matches for id in match.sequences[:1])]
    return replace(explanation, frames={id: reader.frames(id) for id in dict.fromkeys(ids) if reader.has(id)})


def _one_sequence(collection: Collection, matcher: Matcher, probe: Probe) -> Probes:
    found = find_probes(collection, matcher, probe)
    if len(found.ids) > 1:
        raise InputError(f"These are {len(found.ids):,} sequences, such as {found.ids[0]}. Name one to explain.")
    return found


def _searched(
    collection: Collection, matcher: Matcher, probe: Probes, where: filters.Filter, templates: str | None
) -> Candidates:
    """What a query with these keywords searches."""
    allowed = filters.choose(collection, where, filters.eligible(collection, where), "the gallery")
    if templates:
        allowed = allowed & (collection.column(templates) != "")
    rows = np.setdiff1d(np.flatnonzero(allowed), probe.rows)
    if len(rows) == 0:
        raise InputError("There is no sequence to compare the probe with.")
    if not templates:
        return Candidates(rows)
    if not makes_templates(matcher):
        raise InputError(f"The matcher {matcher.name} cannot average sequences into templates.")
    return Candidates(rows, template_numbers(collection, [templates, *labels_kept_apart(collection)]))
