"""Evaluates every row of a comparison, on the sequences and the trials that all of them have."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, get_args

import numpy as np
import pandas as pd

from gpu_topsig.backend.devices import DeviceChoice
from gpu_topsig.errors import InputError, require_choice, suggestion
from gpu_topsig.methods.parameters import Parameters
from gpu_topsig.methods.settings import describe
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.comparison.aligning import aligned, part_by_id, store_sequences
from gpu_topsig.recognition.comparison.ingested import InputFinder
from gpu_topsig.recognition.comparison.result import TRIAL_KEY, Comparison, title_of
from gpu_topsig.recognition.comparison.rows import Request, Row, stored_collections
from gpu_topsig.recognition.comparison.titles import common_settings, titled
from gpu_topsig.recognition.evaluation import Evaluation
from gpu_topsig.recognition.scoring import ShortChoice, evaluate
from gpu_topsig.recognition.selection import Participants
from gpu_topsig.recognition.training import sequences_needed

if TYPE_CHECKING:
    from distributed import Client


def compare(
    rows: Sequence[Row],
    request: Request,
    *,
    reference: str | None = None,
    inputs_url: str | None = None,
    device: DeviceChoice = "auto",
    client: Client | None = None,
) -> Comparison:
    """Evaluate the rows. Those that need the store's inputs find them at `inputs_url`, or else in its sources."""
    require_choice("short", request.short, get_args(ShortChoice))
    _require_options_taken(rows, request)
    by_title = titled(rows)
    matcher_names = {title: row.matcher.name for title, row in by_title.items()}
    reference = next(iter(by_title)) if reference is None else title_of(reference, matcher_names)

    own = [row.collection for row in rows if row.entry.collection is None]
    sequences = store_sequences(own or stored_collections(request.store, request.choice))
    participants = Participants(sequences, request.protocol, select=request.select, drop_short=request.short == "drop")
    needed = np.any([sequences_needed(participants, row.matcher) for row in rows], axis=0)
    collections = _collections(by_title, sequences, needed, request, inputs_url)
    among = needed & np.all([collection.ok for collection in collections.values()], axis=0)
    lacking = _lacking(collections, needed)

    evaluations = {}
    for title, row in by_title.items():
        with _naming(title, lacking):
            found = evaluate(
                collections[title],
                request.protocol,
                matcher=row.matcher,
                select=request.select,
                device=device,
                client=client,
                among=among,
            )
        evaluations[title] = replace(found, notes=(*found.notes, *row.notes))
    evaluations = _on_shared_trials(evaluations, participants.ids_left_out() | lacking)
    common = common_settings(rows)
    notes = (f"The store was swept with {describe(common)}.",) if common else ()
    return Comparison(evaluations, reference, notes)


def _require_options_taken(rows: Sequence[Row], request: Request) -> None:
    known = list(dict.fromkeys(name for row in rows for name in row.matcher.Options.names()))
    for name in request.options:
        if name not in known:
            raise InputError(f"None of these matchers has the option {name!r}.{suggestion(name, known)}")


def _collections(
    rows: Mapping[str, Row], sequences: Collection, needed: np.ndarray, request: Request, inputs_url: str | None
) -> dict[str, Collection]:
    """What each row compares, under the store's ids and labels. Inputs are read once for all rows that need them."""
    inputs: dict[Parameters, Collection] = {}
    collections = {}
    for title, row in rows.items():
        parameters = row.parameters
        if row.needs_inputs and parameters not in inputs:
            finder = InputFinder(request.store, row.collection, row.matcher.method, parameters)
            parts = finder.in_sources(needed) if inputs_url is None else finder.at(inputs_url, needed)
            inputs[parameters] = aligned(sequences, parts)
        collections[title] = inputs[parameters] if row.needs_inputs else _by_id(title, row, sequences, needed)
    return collections


def _by_id(title: str, row: Row, sequences: Collection, needed: np.ndarray) -> Collection:
    collection = aligned(sequences, [part_by_id(sequences, row.collection)])
    if not (collection.ok & needed).any():
        raise InputError(
            f"{title} has none of the sequences that this comparison needs. Its ids must be the store's, such as "
            f"{sequences.ids[needed][0]!r}, and they start with {row.collection.ids[:2].tolist()}."
        )
    return collection


def _lacking(collections: Mapping[str, Collection], needed: np.ndarray) -> dict[str, list[str]]:
    """The ids that every row goes without because some lack them, by a reason that names those rows."""
    titles_by_ids: dict[tuple[str, ...], list[str]] = {}
    for title, collection in collections.items():
        titles_by_ids.setdefault(tuple(collection.ids[needed & ~collection.ok]), []).append(title)
    return {f"with no result for {' or '.join(titles)}": list(ids) for ids, titles in titles_by_ids.items() if ids}


@contextmanager
def _naming(title: str, lacking: Mapping[str, list[str]]) -> Iterator[None]:
    """Say in an error which row it is about, and what that row had to go without."""
    try:
        yield
    except InputError as error:
        reasons = "".join(f" Left out, {reason}: {len(ids):,}." for reason, ids in lacking.items())
        raise InputError(f"{title}: {error}{reasons}") from error


def _on_shared_trials(evaluations: Mapping[str, Evaluation], left_out: dict[str, list[str]]) -> dict[str, Evaluation]:
    """Drop from every row the probes that some row may not score, as when its matcher was fitted on them.

    The galleries are the same already, since neither twins nor a matcher's training data change them.
    """
    keys = {title: pd.MultiIndex.from_frame(one.trials[TRIAL_KEY]) for title, one in evaluations.items()}
    shared = reduce(pd.MultiIndex.intersection, keys.values())
    if shared.empty:
        raise InputError("No probe can be scored by every row, since each is among some matcher's training data.")
    left_out = left_out | _left_out_by_any(evaluations)
    kept = {}
    for title, evaluation in evaluations.items():
        trials = evaluation.trials[keys[title].isin(shared)]
        impostors = evaluation.impostors[evaluation.impostors["trial"].isin(trials.index)]
        kept[title] = replace(evaluation, trials=trials, impostors=impostors, left_out=left_out)
    return kept


def _left_out_by_any(evaluations: Mapping[str, Evaluation]) -> dict[str, list[str]]:
    """A reason that only some rows have names those rows."""
    left_out = {}
    for reason in dict.fromkeys(reason for one in evaluations.values() for reason in one.left_out):
        by_title = {title: one.left_out[reason] for title, one in evaluations.items() if reason in one.left_out}
        whose = "" if len(by_title) == len(evaluations) else f" ({', '.join(by_title)})"
        left_out[reason + whose] = list(dict.fromkeys(id for ids in by_title.values() for id in ids))
    return left_out
