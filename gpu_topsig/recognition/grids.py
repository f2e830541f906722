"""Runs a protocol on several configurations, and picks one without looking at the people that it reports.

Configurations are compared on the same inputs. One that has too few of them, such as a pilot, is set aside.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from gpu_topsig.backend.devices import DeviceChoice
from gpu_topsig.errors import InputError
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.evaluation import Evaluation
from gpu_topsig.recognition.filters import Filter
from gpu_topsig.recognition.matchers import MatcherChoice, matcher_for
from gpu_topsig.recognition.protocols import Protocol
from gpu_topsig.recognition.scoring import ShortChoice, evaluate
from gpu_topsig.recognition.selection import Selection, people_of
from gpu_topsig.recognition.training import sequences_needed

if TYPE_CHECKING:
    from distributed import Client

# `scoring.evaluate`, with everything given but the collection and `among`.
Evaluator: TypeAlias = Callable[..., Evaluation]

Result = TypeVar("Result")

LEAST_SHARED = 0.9  # of the fullest configuration's inputs. No other may bring those compared below this share.
NOT_SHARED = "not usable in every configuration"


def evaluate_grid(
    collections: Sequence[Collection],
    protocol: Protocol,
    notes: list[str],
    *,
    matcher: MatcherChoice = None,
    options: Mapping[str, object] | None = None,
    select: Filter = None,
    short: ShortChoice = "keep",
    device: DeviceChoice = "auto",
    client: Client | None = None,
) -> Evaluation:
    """Evaluate each collection as `scoring.evaluate` does, and pick one. The `notes` are added to its own."""
    evaluator = partial(
        evaluate,
        protocol=protocol,
        matcher=matcher,
        options=options,
        select=select,
        short=short,
        device=device,
        client=client,
    )
    if len(collections) == 1:
        only = evaluator(collections[0])
        return replace(only, notes=(*only.notes, *notes))

    comparable, set_aside = comparable_inputs(
        collections, protocol, matcher=matcher, options=options, select=select, short=short
    )
    compared = [collection for collection in collections if collection.name in comparable]
    unshared = set.union(*comparable.values()) - set.intersection(*comparable.values())
    picked = _compare(compared, protocol, partial(_evaluate_without, evaluator, unshared))
    return replace(picked, notes=(*picked.notes, *notes, *set_aside))


def comparable_inputs(
    collections: Sequence[Collection],
    protocol: Protocol,
    *,
    matcher: MatcherChoice,
    options: Mapping[str, object] | None = None,
    select: Filter,
    short: ShortChoice,
) -> tuple[dict[str, set[str]], list[str]]:
    """By name, the inputs in use of the configurations that can be compared. Each of the rest gets a note."""

    def inputs_of(collection: Collection) -> set[str]:
        chosen = matcher_for(collection, matcher, options, device="cpu")
        selection = Selection(collection, protocol, chosen, select=select, drop_short=short == "drop", among=True)
        return set(collection.inputs[sequences_needed(selection, chosen)])

    inputs, unusable = _try_each(collections, inputs_of)
    comparable, set_aside = _comparable(inputs)
    return comparable, [*unusable, *set_aside]


def _try_each(
    collections: Sequence[Collection], attempt: Callable[[Collection], Result]
) -> tuple[dict[str, Result], list[str]]:
    """The results by name, and a note for each collection that failed. It is an error only if all fail."""
    results: dict[str, Result] = {}
    failures = []
    for collection in collections:
        try:
            results[collection.name] = attempt(collection)
        except InputError as error:  # as when a sweep has only begun this configuration
            failures.append(f"{collection.name} could not be evaluated. {error}")
            if len(failures) == len(collections):
                raise
    return results, failures


def _comparable(inputs: Mapping[str, set[str]]) -> tuple[dict[str, set[str]], list[str]]:
    """Of each configuration's inputs, those of the ones that share nearly all. Each of the rest gets a note."""
    fullest_first = sorted(inputs, key=lambda name: len(inputs[name]), reverse=True)
    shared = inputs[fullest_first[0]]
    least = LEAST_SHARED * len(shared)
    comparable = {}
    for name in fullest_first:
        if len(shared & inputs[name]) >= least:
            shared = shared & inputs[name]
            comparable[name] = inputs[name]
    notes = [
        f"{name} is not compared, since it has only {len(shared & own):,} of the {len(shared):,} inputs in use. "
        "Sweep the rest into it, or choose it alone."
        for name, own in inputs.items()
        if name not in comparable
    ]
    return comparable, notes


def _evaluate_without(
    evaluator: Evaluator, inputs: set[str], collection: Collection, among: np.ndarray | bool = True
) -> Evaluation:
    """Evaluate without these inputs' sequences, and list them as left out."""
    excluded = pd.Index(collection.inputs).isin(inputs)
    evaluation = evaluator(collection, among=among & ~excluded)
    if not excluded.any():
        return evaluation
    return replace(evaluation, left_out=evaluation.left_out | {NOT_SHARED: collection.ids[excluded].tolist()})


def _compare(collections: Sequence[Collection], protocol: Protocol, evaluator: Evaluator) -> Evaluation:
    """The results of the configuration that is picked. If only one can be evaluated, it keeps all of its people."""
    evaluations, failures = _try_each(collections, evaluator)
    evaluated = [collection for collection in collections if collection.name in evaluations]
    picked = evaluations[evaluated[0].name]
    if len(evaluated) == 1:
        return replace(picked, notes=(*picked.notes, *failures))
    try:
        picked, how_picked = _pick(evaluated, evaluations, protocol, evaluator)
    except InputError:
        how_picked = "There are too few people to pick a configuration fairly, so the first stands for the grid."
    return replace(picked, notes=(*picked.notes, *failures, how_picked), configurations=evaluations)


def _pick(
    collections: Sequence[Collection], evaluations: Mapping[str, Evaluation], protocol: Protocol, evaluator: Evaluator
) -> tuple[Evaluation, str]:
    """Find the configuration that does best on every second person, and give its results for the rest, with a note."""
    everyone: set[str] = set()
    for evaluation in evaluations.values():
        everyone.update(evaluation.trials["person"])
    reported = sorted(everyone)[::2]
    merits = {}
    people_tried = {}
    for collection in collections:
        held_out = evaluator(collection, among=~pd.Index(people_of(collection, protocol)).isin(reported))
        merits[collection.name] = _merit(held_out)
        people_tried[collection.name] = held_out.trials["person"].nunique()
    best = max(merits, key=lambda name: merits[name])
    picked = evaluations[best].restrict(person=reported)
    note = (
        f"Of {len(evaluations)} configurations, {best} did best on {people_tried[best]:,} people alone. "
        f"Its rates are for the other {picked.trials['person'].nunique():,}; the grid's are for all."
    )
    return picked, note


def _merit(evaluation: Evaluation) -> tuple[float, float]:
    """Rank 1, with ties broken by the truth's mean rank, where that is known."""
    if evaluation.classes < 2:
        raise InputError("One class tells no configuration from another.")
    mean_rank = evaluation.trials["rank"].mean() if evaluation.exact_ranks is None else 0.0
    return evaluation.rank(1), -mean_rank
