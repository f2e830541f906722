"""Runs a protocol on several configurations, and picks one without looking at the people that it reports."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from gpu_topsig.errors import InputError
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.evaluation import Evaluation
from gpu_topsig.recognition.protocols import Protocol
from gpu_topsig.recognition.scoring import evaluate, people_of


def evaluate_grid(collections: Sequence[Collection], protocol: Protocol, notes: list[str], **how: Any) -> Evaluation:
    """Every other person is set aside. The protocol run on them alone picks, and the rest are reported."""
    if len(collections) == 1:
        only = evaluate(collections[0], protocol, **how)
        return replace(only, notes=(*only.notes, *notes))
    found, notes = {}, list(notes)
    for collection in collections:
        try:
            found[collection.name] = evaluate(collection, protocol, **how)
        except InputError as error:  # as when a sweep has only begun one of them
            if not found and collection is collections[-1]:
                raise
            notes.append(f"{collection.name} could not be evaluated. {error}")
    people = sorted({person for evaluation in found.values() for person in evaluation.trials["person"]})
    pickers, reported = people[1::2], people[::2]
    try:
        merits = {c.name: _merit(c, protocol, reported, how) for c in collections if c.name in found}
        picked = found[max(merits, key=merits.__getitem__)].restrict(person=reported)
        notes.append(
            f"Of {len(found)} configurations, {picked.configuration} did best on {len(pickers):,} people alone. "
            f"Its rates are for the other {len(reported):,}; the grid's are for all."
        )
    except InputError:
        picked = next(iter(found.values()))
        notes.append("There are too few people to pick a configuration fairly, so the first stands for the grid.")
    return replace(picked, notes=(*picked.notes, *notes), configurations=found)


def _merit(collection: Collection, protocol: Protocol, reported: list[str], how: dict[str, Any]) -> tuple[float, float]:
    """Rank 1, with ties broken by how far down the misses are."""
    among = ~pd.Index(people_of(collection, protocol)).isin(reported)
    evaluation = evaluate(collection, protocol, among=among, **how)
    if evaluation.classes < 2:
        raise InputError("One class tells no configuration from another.")
    return evaluation.rank(1), -evaluation.trials["rank"].mean() if evaluation.exact_ranks is None else 0.0
