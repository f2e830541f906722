"""Lists what is probably wrong in a data set: copies, wrong labels, poor inputs and outliers."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from statistics import NormalDist
from typing import Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from gpu_topsig.recognition import filters
from gpu_topsig.recognition.duplicates import UNKNOWN, ContentHashes, was_fitted_on
from gpu_topsig.recognition.evaluate.protocols import Protocol
from gpu_topsig.recognition.filters import ACTION, labels_kept_apart, template_numbers, usual_target
from gpu_topsig.recognition.matchers.base import DistanceMatcher, Matcher
from gpu_topsig.recognition.search.index import require_distance
from gpu_topsig.recognition.search.neighbours import distance_strips, least_in_rows, require_few_enough
from gpu_topsig.recognition.sequences import SequenceSet, naming_incompatible
from gpu_topsig.store.layout import PENDING

Kind: TypeAlias = Literal["twin", "wrong label", "poor quality", "outlier", "doubtful label"]
KINDS = get_args(Kind)  # in the order in which they are listed

MOST_IN_A_VIEW = 50_000
CONDITIONS = ("condition", ACTION)  # labels whose values are each expected to differ from the rest in their own way
QUALITY = "quality"  # a fact from 0 to 100, which a method may record
POOR_QUALITY = 80
COMMON_SHARE = 0.25  # where more sequences than this are short, that is the data set's nature and no mistake
NO_TARGET = "No sequence has a subject, so only twins and poor inputs are listed. Name a label to check as the target."


@dataclass(frozen=True)
class Mistake:
    """A row of the list."""

    row: int  # in the collection
    kind: Kind
    reason: str
    suggested: str = ""  # the label that it should probably have
    like: str = ""  # its twin, or the nearest sequence of the suggested label or else of its own
    score: float = np.nan


def mistake_table(
    collection: SequenceSet, matcher: Matcher, target: str | None, where: filters.Filter = None
) -> pd.DataFrame:
    """The likely mistakes among the sequences that pass a filter, by kind and then with the clearest first."""
    distance = require_distance(matcher)
    target = target or _usual_target(collection)
    labels = collection.column(target).astype(str).astype(object) if target else np.full(len(collection), "", object)
    rows = filters.comparable_rows(collection, where, "finding mistakes")
    poor = [*_without_results(collection, where), *_poor_inputs(collection, rows)]
    judged = np.setdiff1d(rows[labels[rows] != ""], [mistake.row for mistake in poor])
    views = _by_view(collection, judged, target)
    require_few_enough(distance, max(map(len, views), default=0), MOST_IN_A_VIEW, "In each view, a search for mistakes")

    hashes = ContentHashes(collection, matcher.arrays).hashes(rows)
    if was_fitted_on(matcher, collection.ids[rows], hashes).any():
        warnings.warn("The matcher was fitted on some of these sequences, so it may hide wrong labels.", stacklevel=3)
    originals = _originals(len(collection), rows, hashes)
    with naming_incompatible(collection):
        misplaced = _misplaced(collection, distance, views, target, originals) if views else []
    return _table(collection, [*_twins(collection, originals, target, labels), *poor, *misplaced], labels)


def _usual_target(collection: SequenceSet) -> str:
    """The label to check when none is named, with a warning if there is none."""
    target = usual_target(collection)
    if not target:
        warnings.warn(NO_TARGET, stacklevel=4)
    return target


def _without_results(collection: SequenceSet, where: filters.Filter) -> Iterator[Mistake]:
    tried = (collection.table["status"] != PENDING).to_numpy() & ~collection.vanished
    for row in np.flatnonzero(tried & ~collection.ok & filters.matching(collection, where)).tolist():
        yield Mistake(row, "poor quality", f"It has no result. {collection.column('reason')[row]}")


def _poor_inputs(collection: SequenceSet, rows: np.ndarray) -> Iterator[Mistake]:
    """Those of low quality, with the worst first, and then those that are too short."""
    if QUALITY in collection.configuration.facts and QUALITY in collection.table and QUALITY not in collection.labels:
        qualities = collection.column(QUALITY)
        for row in sorted(rows[qualities[rows] < POOR_QUALITY], key=qualities.__getitem__):
            yield Mistake(row, "poor quality", f"Its quality is {qualities[row]} of 100.")
    if collection.short[collection.ok].mean() <= COMMON_SHARE:
        for row in rows[collection.short[rows]]:
            yield Mistake(row, "poor quality", f"It is {collection.method.short_means}.")


def _originals(count: int, rows: np.ndarray, both_hashes: np.ndarray) -> np.ndarray:
    """For each of so many rows, the first of the hashed `rows` that is identical to it, or else itself."""
    originals = np.arange(count)
    for hashes in both_hashes.T:
        known = rows[hashes != UNKNOWN]
        originals[known] = pd.Series(originals[known]).groupby(hashes[hashes != UNKNOWN]).transform("min")
    return originals


def _twins(collection: SequenceSet, originals: np.ndarray, target: str, labels: np.ndarray) -> Iterator[Mistake]:
    for row in np.flatnonzero(originals != np.arange(len(collection))).tolist():
        original = originals[row]
        other_label = "" if labels[original] == labels[row] else f", which has another {target}"
        twin = collection.ids[original]
        yield Mistake(row, "twin", f"It is identical to {twin}{other_label}.", like=twin)


def _by_view(collection: SequenceSet, rows: np.ndarray, target: str) -> list[np.ndarray]:
    """The rows in groups that can be compared."""
    views = _groups(collection, labels_kept_apart(collection), target)[rows]
    return [rows[views == view] for view in np.unique(views)]


def _groups(collection: SequenceSet, labels: Sequence[str], target: str) -> np.ndarray:
    """A number that sequences share if they agree in those of these labels that there are, apart from the target."""
    used = [name for name in labels if name in collection.labels and name != target]
    return template_numbers(collection, used) if used else np.zeros(len(collection), int)


def _misplaced(
    collection: SequenceSet, matcher: DistanceMatcher, views: list[np.ndarray], target: str, originals: np.ndarray
) -> list[Mistake]:
    """The wrong labels and the outliers, with a warning if some sequences could not be checked."""
    classes = template_numbers(collection, [target])
    conditions = _groups(collection, CONDITIONS, target)
    origins = [originals, _sources(collection, target)]
    # The more sequences there are, the higher the score that one of them reaches by chance.
    by_chance = NormalDist().inv_cdf(1 - 1 / (sum(map(len, views)) + 2))
    mistakes: list[Mistake] = []
    unchecked = 0
    for rows in views:
        neighbourhood = Neighbourhood(
            distance_strips(collection, matcher, rows),
            classes=classes[rows],
            conditions=conditions[rows],
            origins=[origin[rows] for origin in origins],
        )
        mistakes += _in_words(collection, neighbourhood, rows, target, by_chance)
        unchecked += int((~neighbourhood.judged).sum())
    if unchecked:
        message = f"Sequences whose {target} was not checked, for want of others to compare with: {unchecked:,}."
        warnings.warn(message, stacklevel=4)
    return mistakes


def _sources(collection: SequenceSet, target: str) -> np.ndarray:
    """A number that sequences share if one mistake could have mislabelled them all.

    Those are the sequences of one input and, where the target is such as an action, of one person.
    """
    inputs, _ = pd.factorize(collection.inputs, sort=True)
    if target == Protocol.person or Protocol.person not in collection.labels:
        return inputs
    people = collection.column(Protocol.person)
    if len(set(people) - {""}) <= 2:  # too few are left to compare with
        return inputs
    return np.where(people == "", -1 - inputs, template_numbers(collection, [Protocol.person]))


def _in_words(
    collection: SequenceSet, found: Neighbourhood, rows: np.ndarray, target: str, by_chance: float
) -> Iterator[Mistake]:
    labels = collection.column(target)[rows]
    ids = collection.ids[rows]
    for one in found.wrong_labels():
        suggested = str(labels[one.nearest])
        reason = (
            f"It is nearer to {target} {suggested} ({one.distance:.3g}) "
            f"than to the rest of {labels[one.position]} ({one.expected:.3g})."
        )
        kind: Kind = "wrong label" if one.score > by_chance else "doubtful label"
        yield Mistake(rows[one.position], kind, reason, suggested, ids[one.nearest], one.score)
    for one in found.outliers():
        reason = (
            f"It is {one.distance:.3g} from the nearest other sequence of {target} {labels[one.position]}, "
            f"where {one.expected:.3g} is usual."
        )
        yield Mistake(rows[one.position], "outlier", reason, like=ids[one.nearest], score=one.score)


def _table(collection: SequenceSet, mistakes: list[Mistake], labels: np.ndarray) -> pd.DataFrame:
    """Each sequence is listed under its first kind. A twin may be listed again, since it may have the wrong label."""
    ordered = sorted(mistakes, key=lambda mistake: (KINDS.index(mistake.kind), -np.nan_to_num(mistake.score)))
    table = pd.DataFrame(ordered, columns=[field.name for field in fields(Mistake)]).astype(
        {"row": int, "score": float}
    )
    table = table[~table.assign(is_twin=table["kind"] == "twin").duplicated(["row", "is_twin"])]
    rows = table["row"].to_numpy()
    table = table.assign(rank=np.arange(1, len(rows) + 1), sequence=collection.ids[rows], label=labels[rows])
    return table[["rank", "sequence", "kind", "label", "suggested", "like", "score", "reason"]].reset_index(drop=True)


KEPT = 8  # neighbours of the same class, and as many again of other classes
# The distance to a class is a weighted mean over its nearest members, since the very nearest may be mislabelled too.
WEIGHTS = (0.7, 0.3)
LEAST_PEERS = 5  # with fewer, the whole view shows what is usual
DEVIATIONS_PER_MAD = 1.4826  # for a normal distribution
# These are in standard deviations among peers.
LABEL_SCORE = 2.5  # how unusual it must be that another class is so near
LABEL_LEAD = 0.5  # how much nearer that class must be than the sequence's own
CLEARER = 1.5  # the further lead by which one case is much clearer than another
OUTLIER_SCORE = 5.0


@dataclass(frozen=True)
class Nearby:
    """Each sequence's nearest others, in order. A distance is infinite where there are no more."""

    positions: np.ndarray  # (sequence, neighbour)
    distances: np.ndarray

    @classmethod
    def joined(cls, parts: list[tuple[np.ndarray, np.ndarray]]) -> Nearby:
        """From what `least_in_rows` gave for each strip."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def of(self, position: int, ignored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One sequence's neighbours and their distances, apart from those that are `ignored`."""
        kept = np.isfinite(self.distances[position]) & ~ignored[self.positions[position]]
        return self.positions[position, kept], self.distances[position, kept]


@dataclass(frozen=True)
class Suspect:
    """A sequence that is out of place. Sequences are given by their positions in the view."""

    position: int
    score: float  # standard deviations beyond the median of its peers
    nearest: int  # its nearest member of the suggested class or, for an outlier, of its own
    distance: float  # to that class
    expected: float  # the distance to its own class or, for an outlier, the usual one


@dataclass(frozen=True)
class _Comparison:
    """One sequence's distances to its own class and to the nearest other, which are NaN if there is none."""

    own: float = np.nan
    rival: float = np.nan
    nearest_rival: int = -1


class Neighbourhood:
    """The sequences of one view, each with its nearest of its own class and of others.

    `strips` is as `distance_strips` gives it. Each other argument has a number for each sequence. Sequences that share
    one of the `origins`, such as their recording, are no evidence about each other.
    """

    def __init__(
        self,
        strips: Iterator[tuple[np.ndarray, np.ndarray]],
        *,
        classes: np.ndarray,
        conditions: np.ndarray,
        origins: list[np.ndarray],
    ) -> None:
        self._classes = classes
        self._conditions = conditions
        own = []
        others = []
        for positions, strip in strips:
            for origin in origins:
                strip[origin[positions, None] == origin] = np.inf
            same_class = classes[positions, None] == classes
            own.append(least_in_rows(np.where(same_class, strip, np.inf), KEPT))
            others.append(least_in_rows(np.where(same_class, np.inf, strip), KEPT))
        self._own = Nearby.joined(own)
        self._others = Nearby.joined(others)

    @property
    def judged(self) -> np.ndarray:
        """Whether each sequence has any of its own class to be compared with, and enough do to show what is usual."""
        has_classmates = np.isfinite(self._own.distances[:, 0])
        return has_classmates & (has_classmates.sum() >= LEAST_PEERS)

    def wrong_labels(self) -> Iterator[Suspect]:
        """Those that are clearly nearer to another class than to their own.

        A wrong label also casts doubt on the sequences that it was parted from, such as its wearer's other coat. So a
        much clearer case is no evidence against another. If the two are about as clear, both are given.
        """
        wrong = np.zeros(len(self._classes), bool)
        compared = [self._compare(position, ignored=wrong) for position in range(len(wrong))]
        leads = np.array([one.own - one.rival for one in compared])
        usual, spreads = self._usual_among_peers(leads)
        least_leads = np.maximum(usual + LABEL_SCORE * spreads, LABEL_LEAD * spreads)
        candidates = np.flatnonzero(leads > least_leads)
        for position in candidates[np.argsort(-leads[candidates], kind="stable")]:
            clearer = wrong & (leads > leads[position] + CLEARER * spreads[position])
            found = self._compare(position, ignored=clearer)
            lead = found.own - found.rival
            if lead > least_leads[position]:
                wrong[position] = True
                score = (lead - usual[position]) / spreads[position]
                yield Suspect(position, score, found.nearest_rival, found.rival, expected=found.own)

    def outliers(self) -> Iterator[Suspect]:
        """Those that are unusually far from even the nearest of their own class."""
        distances = np.where(self.judged, self._own.distances[:, 0], np.nan)
        usual, spreads = self._usual_among_peers(distances)
        scores = (distances - usual) / spreads
        for position in np.flatnonzero(scores > OUTLIER_SCORE).tolist():
            nearest = self._own.positions[position, 0]
            yield Suspect(position, scores[position], nearest, distances[position], expected=usual[position])

    def _compare(self, position: int, ignored: np.ndarray) -> _Comparison:
        _, own = self._own.of(position, ignored)
        neighbours, distances = self._others.of(position, ignored)
        if len(own) == 0 or len(neighbours) == 0:
            return _Comparison()
        weights = np.array(WEIGHTS[: len(own)]) / sum(WEIGHTS[: len(own)])
        classes = self._classes[neighbours]
        rivals = {}
        for first in np.unique(classes, return_index=True)[1]:
            # A member that is not among the neighbours is at least as far as the last of them.
            members = [*distances[classes == classes[first]], *[distances[-1]] * len(weights)]
            rivals[int(neighbours[first])] = weights @ members[: len(weights)]
        nearest = min(rivals, key=rivals.__getitem__)
        return _Comparison(weights @ own[: len(weights)], rivals[nearest], nearest)

    def _usual_among_peers(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each sequence, the median of its peers' values, and their spread. NaN stands for no value."""
        known = ~np.isnan(values)
        usual = np.full(len(values), np.nan)
        if known.sum() < LEAST_PEERS:
            return usual, usual
        usual[:] = np.median(values[known])
        groups = [self._conditions == condition for condition in np.unique(self._conditions)]
        groups = [peers for peers in groups if (peers & known).sum() >= LEAST_PEERS]
        for peers in groups:
            usual[peers] = np.median(values[peers & known])
        deviations = np.abs(values - usual)
        # A few peers may agree by chance, so their spread is never taken for less than the whole view's.
        spreads = np.full(len(values), np.median(deviations[known]) or deviations[known].mean() or np.nan)
        for peers in groups:
            spreads[peers] = spreads[peers].clip(np.median(deviations[peers & known]), None)
        return usual, DEVIATIONS_PER_MAD * spreads
