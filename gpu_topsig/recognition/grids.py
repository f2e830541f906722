"""Runs a protocol on several configurations, and picks one without looking at the people that it reports."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd

from gpu_topsig.backend.devices import DeviceChoice
from gpu_topsig.errors import InputError
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.evaluation import Evaluation
from gpu_topsig.recognition.filters import Filter
from gpu_topsig.recognition.matchers import MatcherChoice
from gpu_topsig.recognition.protocols import Protocol
from gpu_topsig.recognition.scoring import ShortChoice, evaluate
from gpu_topsig.recognition.selection import people_of

if TYPE_CHECKING:
    from distributed import Client

# `scoring.evaluate`, with everything given but the collection and `among`.
Evaluator: TypeAlias = Callable[..., Evaluation]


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
    evaluations, failures = _evaluate_each(collections, evaluator)
    evaluated = [collection for collection in collections if collection.name in evaluations]
    try:
        picked, how_picked = _pick(evaluated, evaluations, protocol, evaluator)
    except InputError:
        picked = evaluations[evaluated[0].name]
        how_picked = "There are too few people to pick a configuration fairly, so the first stands for the grid."
    return replace(picked, notes=(*picked.notes, *notes, *failures, how_picked), configurations=evaluations)


def _evaluate_each(collections: Sequence[Collection], evaluator: Evaluator) -> tuple[dict[str, Evaluation], list[str]]:
    """The evaluations by name, and a note for each collection that failed. It is an error only if all fail."""
    evaluations: dict[str, Evaluation] = {}
    failures = []
    for collection in collections:
        try:
            evaluations[collection.name] = evaluator(collection)
        except InputError as error:  # as when a sweep has only begun this configuration
            failures.append(f"{collection.name} could not be evaluated. {error}")
            if len(failures) == len(collections):
                raise
    return evaluations, failures


def _pick(
    collections: Sequence[Collection], evaluations: Mapping[str, Evaluation], protocol: Protocol, evaluator: Evaluator
) -> tuple[Evaluation, str]:
    """Find the configuration that does best on every second person, and give its results for the rest, with a note."""
    everyone: set[str] = set()
    for evaluation in evaluations.values():
        everyone.update(evaluation.trials["person"])
    reported = sorted(everyone)[::2]
    merits = {}
    for collection in collections:
        held_out = ~pd.Index(people_of(collection, protocol)).isin(reported)
        merits[collection.name] = _merit(evaluator(collection, among=held_out))
    best = max(merits, key=lambda name: merits[name])
    note = (
        f"Of {len(evaluations)} configurations, {best} did best on {len(everyone) - len(reported):,} people alone. "
        f"Its rates are for the other {len(reported):,}; the grid's are for all."
    )
    return evaluations[best].restrict(person=reported), note


def _merit(evaluation: Evaluation) -> tuple[float, float]:
    """Rank 1, with ties broken by the truth's mean rank, where that is known."""
    if evaluation.classes < 2:
        raise InputError("One class tells no configuration from another.")
    mean_rank = evaluation.trials["rank"].mean() if evaluation.exact_ranks is None else 0.0
    return evaluation.rank(1), -mean_rank
