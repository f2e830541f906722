"""Lists what is probably wrong in a data set: duplicates, label errors, poor inputs and outliers.

A sequence is compared only with those of its own view. What is usual is then learned from its *peers*, which share its
condition too. So a coat is odd only if it is further from its wearer's other walks than most coats are.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
import pandas as pd

from gpu_topsig.errors import warn
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.duplicates import UNKNOWN, ContentHashes, was_fitted_on
from gpu_topsig.recognition.filters import ACTION, SUBJECT, labels_kept_apart, template_numbers, usual_target
from gpu_topsig.recognition.matchers import require_distance
from gpu_topsig.recognition.matchers.base import DistanceMatcher, Matcher
from gpu_topsig.recognition.search.neighbours import distance_strips, least_in_rows, require_few_enough
from gpu_topsig.recognition.sequences import SequenceSet, naming_incompatible
from gpu_topsig.store.layout import PENDING

# Users know a duplicate as a "twin", and a label error as a wrong or a doubtful label.
Kind: TypeAlias = Literal["twin", "wrong label", "poor quality", "outlier", "doubtful label"]
KINDS = get_args(Kind)  # in the order in which they are listed

MAX_IN_A_VIEW = 50_000
CONDITIONS = ("condition", ACTION)  # labels whose values are each expected to differ from the rest in their own way
QUALITY = "quality"  # a fact from 0 to 100, which a method may record
POOR_QUALITY = 80
COMMON_SHARE = 0.25  # where more sequences than this are short, that is the data set's nature and no mistake
NO_TARGET = "No sequence has a subject, so only twins and poor inputs are listed. Name a label to check as the target."

NEIGHBOURS = 8  # that are kept of a sequence's own class, and as many again of other classes
# The distance to a class is a weighted mean over its nearest members, since the very nearest may be mislabelled too.
WEIGHTS = (0.7, 0.3)
MIN_PEERS = 5  # with fewer, the whole view shows what is usual
DEVIATIONS_PER_MAD = 1.4826  # for a normal distribution
# These are in standard deviations among peers.
LABEL_SCORE = 2.5  # how unusual it must be that another class is so near
LABEL_LEAD = 0.5  # how much nearer that class must be than the sequence's own
CLEARER = 1.5  # the further lead by which one case is much clearer than another
OUTLIER_SCORE = 5.0


class Mistake(NamedTuple):
    """A row of the list."""

    row: int  # in the collection
    kind: Kind
    reason: str
    suggested: str = ""  # the label that it should probably have
    like: str = ""  # its duplicate, or the nearest sequence of the suggested label or else of its own
    score: float = np.nan  # standard deviations beyond the median of its peers


def mistake_table(
    collection: SequenceSet, matcher: Matcher, target: str | None, where: filters.Filter = None
) -> pd.DataFrame:
    """The likely mistakes among the sequences that pass a filter, by kind and then with the clearest first."""
    distance = require_distance(matcher)
    target = target or usual_target(collection)
    if not target:
        warn(NO_TARGET)
    labels = collection.column(target).astype(str).astype(object) if target else np.full(len(collection), "", object)
    rows = filters.comparable_rows(collection, where, "finding mistakes")
    poor = list(_poor_inputs(collection, where, rows))
    judged = np.setdiff1d(rows[labels[rows] != ""], [mistake.row for mistake in poor])
    view_numbers = _groups(collection, labels_kept_apart(collection), target)[judged]
    views = [judged[view_numbers == view] for view in np.unique(view_numbers)]
    require_few_enough(distance, max(map(len, views), default=0), MAX_IN_A_VIEW, "In each view, a search for mistakes")

    hashes = ContentHashes(collection, matcher.arrays).hashes(rows)
    if was_fitted_on(matcher, collection.ids[rows], hashes).any():
        warn("The matcher was fitted on some of these sequences, so it may hide wrong labels.")
    originals = _originals(len(collection), rows, hashes)
    with naming_incompatible(collection):
        misplaced = _misplaced(collection, distance, views, target, originals) if views else []
    return _table(collection, [*_duplicates(collection, originals, target, labels), *poor, *misplaced], labels)


def _table(collection: SequenceSet, mistakes: list[Mistake], labels: np.ndarray) -> pd.DataFrame:
    """Each sequence is listed under its first kind. A duplicate may be listed again, as its label may be wrong."""
    ordered = sorted(mistakes, key=lambda mistake: (KINDS.index(mistake.kind), -np.nan_to_num(mistake.score)))
    table = pd.DataFrame(ordered, columns=Mistake._fields).astype({"row": int, "score": float})
    table = table[~table.assign(is_copy=table["kind"] == "twin").duplicated(["row", "is_copy"])]
    rows = table["row"].to_numpy()
    table = table.assign(rank=np.arange(1, len(rows) + 1), sequence=collection.ids[rows], label=labels[rows])
    return table[["rank", "sequence", "kind", "label", "suggested", "like", "score", "reason"]].reset_index(drop=True)


def _poor_inputs(collection: SequenceSet, where: filters.Filter, rows: np.ndarray) -> Iterator[Mistake]:
    """Those with no result, then those of low quality with the worst first, and then those that are too short."""
    tried = (collection.table["status"] != PENDING).to_numpy() & ~collection.vanished
    for row in np.flatnonzero(tried & ~collection.ok & filters.matching(collection, where)).tolist():
        yield Mistake(row, "poor quality", f"It has no result. {collection.column('reason')[row]}")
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


def _duplicates(collection: SequenceSet, originals: np.ndarray, target: str, labels: np.ndarray) -> Iterator[Mistake]:
    for row in np.flatnonzero(originals != np.arange(len(collection))).tolist():
        original = originals[row]
        other_label = "" if labels[original] == labels[row] else f", which has another {target}"
        like = collection.ids[original]
        yield Mistake(row, "twin", f"It is identical to {like}{other_label}.", like=like)


def _groups(collection: SequenceSet, labels: Sequence[str], target: str) -> np.ndarray:
    """A number that sequences share if they agree in those of these labels that there are, apart from the target."""
    used = [name for name in labels if name in collection.labels and name != target]
    return template_numbers(collection, used) if used else np.zeros(len(collection), int)


def _misplaced(
    collection: SequenceSet, matcher: DistanceMatcher, views: list[np.ndarray], target: str, originals: np.ndarray
) -> list[Mistake]:
    """The label errors and the outliers, with a warning if some sequences could not be checked."""
    classes = template_numbers(collection, [target])
    conditions = _groups(collection, CONDITIONS, target)
    origins = [originals, _sources(collection, target)]
    # The more sequences there are, the higher the score that one of them reaches by chance.
    by_chance = NormalDist().inv_cdf(1 - 1 / (sum(map(len, views)) + 2))
    mistakes: list[Mistake] = []
    unchecked = 0
    for rows in views:
        view = _View(collection, matcher, rows, target, classes[rows], conditions[rows], [one[rows] for one in origins])
        mistakes += [*view.label_errors(by_chance), *view.outliers()]
        unchecked += int((~view.judged).sum())
    if unchecked:
        message = f"Sequences whose {target} was not checked, for want of others to compare with: {unchecked:,}."
        warn(message)
    return mistakes


def _sources(collection: SequenceSet, target: str) -> np.ndarray:
    """A number that sequences share if one mistake could have mislabelled them all.

    Those are the sequences of one input and, where the target is such as an action, of one person.
    """
    inputs, _ = pd.factorize(collection.inputs, sort=True)
    if target == SUBJECT or SUBJECT not in collection.labels:
        return inputs
    people = collection.column(SUBJECT)
    if len(set(people) - {""}) <= 2:  # too few are left to compare with
        return inputs
    return np.where(people == "", -1 - inputs, template_numbers(collection, [SUBJECT]))


class _View:
    """The sequences of one view, each with its nearest of its own class and of others.

    They are known here by their positions in `rows`. The arguments after `target` have a number for each of them.
    Sequences that share one of the `origins`, such as their recording, are no evidence about each other.
    """

    def __init__(
        self,
        collection: SequenceSet,
        matcher: DistanceMatcher,
        rows: np.ndarray,
        target: str,
        classes: np.ndarray,
        conditions: np.ndarray,
        origins: list[np.ndarray],
    ) -> None:
        self._rows = rows
        self._ids = collection.ids[rows]
        self._target = target
        self._labels = collection.column(target)[rows]
        self._classes = classes
        self._conditions = conditions
        own = []
        others = []
        for positions, strip in distance_strips(collection, matcher, rows):
            for origin in origins:
                strip[origin[positions, None] == origin] = np.inf
            same_class = classes[positions, None] == classes
            own.append(least_in_rows(np.where(same_class, strip, np.inf), NEIGHBOURS))
            others.append(least_in_rows(np.where(same_class, np.inf, strip), NEIGHBOURS))
        # These are (sequence, neighbour), nearest first. A distance is infinite where there are no more.
        self._own, self._own_distances = map(np.concatenate, zip(*own, strict=True))
        self._others, self._other_distances = map(np.concatenate, zip(*others, strict=True))
        has_classmates = np.isfinite(self._own_distances[:, 0])
        self.judged = has_classmates & (has_classmates.sum() >= MIN_PEERS)

    def label_errors(self, by_chance: float) -> Iterator[Mistake]:
        """Those that are clearly nearer to another class than to their own. Up to `by_chance`, a score is doubtful.

        A wrong label also casts doubt on the sequences that it was parted from, such as its wearer's other coat. So a
        much clearer case is no evidence against another. If the two are about as clear, both are given.
        """
        wrong = np.zeros(len(self._rows), bool)
        compared = [self._compare(position, ignored=wrong) for position in range(len(wrong))]
        leads = np.array([own - rival for own, rival, _ in compared])
        usual, spreads = self._usual_among_peers(leads)
        min_leads = np.maximum(usual + LABEL_SCORE * spreads, LABEL_LEAD * spreads)
        candidates = np.flatnonzero(leads > min_leads)
        for position in candidates[np.argsort(-leads[candidates], kind="stable")]:
            clearer = wrong & (leads > leads[position] + CLEARER * spreads[position])
            own, rival, nearest = self._compare(position, ignored=clearer)
            if own - rival > min_leads[position]:
                wrong[position] = True
                score = (own - rival - usual[position]) / spreads[position]
                kind: Kind = "wrong label" if score > by_chance else "doubtful label"
                suggested = str(self._labels[nearest])
                reason = (
                    f"It is nearer to {self._target} {suggested} ({rival:.3g}) "
                    f"than to the rest of {self._labels[position]} ({own:.3g})."
                )
                yield Mistake(self._rows[position], kind, reason, suggested, self._ids[nearest], score)

    def outliers(self) -> Iterator[Mistake]:
        """Those that are unusually far from even the nearest of their own class."""
        distances = np.where(self.judged, self._own_distances[:, 0], np.nan)
        usual, spreads = self._usual_among_peers(distances)
        scores = (distances - usual) / spreads
        for position in np.flatnonzero(scores > OUTLIER_SCORE).tolist():
            reason = (
                f"It is {distances[position]:.3g} from the nearest other sequence of {self._target} "
                f"{self._labels[position]}, where {usual[position]:.3g} is usual."
            )
            like = self._ids[self._own[position, 0]]
            yield Mistake(self._rows[position], "outlier", reason, like=like, score=scores[position])

    def _compare(self, position: int, ignored: np.ndarray) -> tuple[float, float, int]:
        """The distances to its own class and to the nearest other, or NaN, and that other's nearest member."""
        own = self._own_distances[position]
        own = own[np.isfinite(own) & ~ignored[self._own[position]]]
        kept = np.isfinite(self._other_distances[position]) & ~ignored[self._others[position]]
        neighbours, distances = self._others[position, kept], self._other_distances[position, kept]
        if len(own) == 0 or len(neighbours) == 0:
            return np.nan, np.nan, -1
        weights = np.array(WEIGHTS[: len(own)]) / sum(WEIGHTS[: len(own)])
        classes = self._classes[neighbours]
        rivals = {}
        for first in np.unique(classes, return_index=True)[1]:
            # A member that is not among the neighbours is at least as far as the last of them.
            members = [*distances[classes == classes[first]], *[distances[-1]] * len(weights)]
            rivals[int(neighbours[first])] = weights @ members[: len(weights)]
        nearest = min(rivals, key=rivals.__getitem__)
        return weights @ own[: len(weights)], rivals[nearest], nearest

    def _usual_among_peers(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each sequence, the median of its peers' values, and their spread. NaN stands for no value."""
        known = ~np.isnan(values)
        usual = np.full(len(values), np.nan)
        if known.sum() < MIN_PEERS:
            return usual, usual
        usual[:] = np.median(values[known])
        groups = [self._conditions == condition for condition in np.unique(self._conditions)]
        groups = [peers for peers in groups if (peers & known).sum() >= MIN_PEERS]
        for peers in groups:
            usual[peers] = np.median(values[peers & known])
        deviations = np.abs(values - usual)
        # A few peers may agree by chance, so their spread is never taken for less than the whole view's.
        spreads = np.full(len(values), np.median(deviations[known]) or deviations[known].mean() or np.nan)
        for peers in groups:
            spreads[peers] = spreads[peers].clip(np.median(deviations[peers & known]), None)
        return usual, DEVIATIONS_PER_MAD * spreads
