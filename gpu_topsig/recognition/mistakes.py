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
from gpu_topsig.recognition.all_pairs import distance_strips, require_few_enough
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.index import require_distance
from gpu_topsig.recognition.matchers.base import DistanceMatcher, Matcher
from gpu_topsig.recognition.protocols import Protocol
from gpu_topsig.recognition.suspects import Neighbourhood
from gpu_topsig.recognition.templates import ACTION, labels_kept_apart, template_numbers, usual_target
from gpu_topsig.recognition.twins import UNKNOWN, Contents, was_fitted_on
from gpu_topsig.recognition.unlike import naming_unlike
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
    collection: Collection, matcher: Matcher, target: str | None, where: filters.Filter = None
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

    hashes = Contents(collection, matcher.arrays).hashes(rows)
    if was_fitted_on(matcher, collection.ids[rows], hashes).any():
        warnings.warn("The matcher was fitted on some of these sequences, so it may hide wrong labels.", stacklevel=3)
    originals = _originals(len(collection), rows, hashes)
    with naming_unlike(collection):
        misplaced = _misplaced(collection, distance, views, target, originals) if views else []
    return _table(collection, [*_twins(collection, originals, target, labels), *poor, *misplaced], labels)


def _usual_target(collection: Collection) -> str:
    """The label to check when none is named, with a warning if there is none."""
    target = usual_target(collection)
    if not target:
        warnings.warn(NO_TARGET, stacklevel=4)
    return target


def _without_results(collection: Collection, where: filters.Filter) -> Iterator[Mistake]:
    tried = (collection.table["status"] != PENDING).to_numpy() & ~collection.vanished
    for row in np.flatnonzero(tried & ~collection.ok & filters.matching(collection, where)).tolist():
        yield Mistake(row, "poor quality", f"It has no result. {collection.column('reason')[row]}")


def _poor_inputs(collection: Collection, rows: np.ndarray) -> Iterator[Mistake]:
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


def _twins(collection: Collection, originals: np.ndarray, target: str, labels: np.ndarray) -> Iterator[Mistake]:
    for row in np.flatnonzero(originals != np.arange(len(collection))).tolist():
        original = originals[row]
        other_label = "" if labels[original] == labels[row] else f", which has another {target}"
        twin = collection.ids[original]
        yield Mistake(row, "twin", f"It is identical to {twin}{other_label}.", like=twin)


def _by_view(collection: Collection, rows: np.ndarray, target: str) -> list[np.ndarray]:
    """The rows in groups that can be compared."""
    views = _groups(collection, labels_kept_apart(collection), target)[rows]
    return [rows[views == view] for view in np.unique(views)]


def _groups(collection: Collection, labels: Sequence[str], target: str) -> np.ndarray:
    """A number that sequences share if they agree in those of these labels that there are, apart from the target."""
    used = [name for name in labels if name in collection.labels and name != target]
    return template_numbers(collection, used) if used else np.zeros(len(collection), int)


def _misplaced(
    collection: Collection, matcher: DistanceMatcher, views: list[np.ndarray], target: str, originals: np.ndarray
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


def _sources(collection: Collection, target: str) -> np.ndarray:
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
    collection: Collection, found: Neighbourhood, rows: np.ndarray, target: str, by_chance: float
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


def _table(collection: Collection, mistakes: list[Mistake], labels: np.ndarray) -> pd.DataFrame:
    """Each sequence is listed under its first kind. A twin may be listed again, since it may have the wrong label."""
    ordered = sorted(mistakes, key=lambda mistake: (KINDS.index(mistake.kind), -np.nan_to_num(mistake.score)))
    table = pd.DataFrame(ordered, columns=[field.name for field in fields(Mistake)]).astype(
        {"row": int, "score": float}
    )
    table = table[~table.assign(is_twin=table["kind"] == "twin").duplicated(["row", "is_twin"])]
    rows = table["row"].to_numpy()
    table = table.assign(rank=np.arange(1, len(rows) + 1), sequence=collection.ids[rows], label=labels[rows])
    return table[["rank", "sequence", "kind", "label", "suggested", "like", "score", "reason"]].reset_index(drop=True)
