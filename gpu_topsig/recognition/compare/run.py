"""Evaluates every row of a comparison, on the sequences and the trials that all of them have."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import TYPE_CHECKING, TypeAlias, get_args

import numpy as np
import pandas as pd

from gpu_topsig.backend.devices import DeviceChoice
from gpu_topsig.errors import InputError, require_choice, suggestion
from gpu_topsig.methods.parameters import Parameters, describe
from gpu_topsig.recognition.compare.comparison import TRIAL_KEY, Comparison, title_of
from gpu_topsig.recognition.compare.fusion import Fused, FusedSequences
from gpu_topsig.recognition.compare.inputs import Aligned, InputFinder, StoreSequences, part_by_id
from gpu_topsig.recognition.compare.rows import Request, Row, common_settings, naming_row, titled
from gpu_topsig.recognition.evaluate.departures import departures_from_rules
from gpu_topsig.recognition.evaluate.result import Evaluation, with_departures
from gpu_topsig.recognition.evaluate.selection import Participants, sequences_needed
from gpu_topsig.recognition.scoring import ShortChoice, evaluate
from gpu_topsig.recognition.sequences import SequenceSet
from gpu_topsig.store.root import Store

if TYPE_CHECKING:
    from distributed import Client


# By a row's title, a boolean for each of the store's sequences.
Flags: TypeAlias = Mapping[str, np.ndarray]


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
    singles = [single for row in rows for single in row.singles]
    _require_options_taken(singles, request)
    by_title = titled(rows)
    matcher_names = {title: row.matcher.name for title, row in by_title.items()}
    reference = next(iter(by_title)) if reference is None else title_of(reference, matcher_names)

    own = [row.collection for row in singles if row.entry.collection is None]
    sequences = StoreSequences(own or request.collections(request.choice))
    participants = Participants(sequences, request.protocol, select=request.select, drop_short=request.short == "drop")
    needed = {title: sequences_needed(participants, row.matcher) for title, row in by_title.items()}
    collections = _collections(by_title, sequences, needed, request.store, inputs_url)
    lacking = {title: needed[title] & ~collection.ok for title, collection in collections.items()}
    shared = ~np.any(list(lacking.values()), axis=0)
    lacked = _ids_lacked(lacking, sequences.ids)

    evaluator = partial(evaluate, protocol=participants.protocol, select=request.select, device=device, client=client)
    changed_rules = departures_from_rules(participants, request.select)
    evaluations = {}
    for title, row in by_title.items():
        with naming_row(title, "".join(f" Left out, {reason}: {len(ids):,}." for reason, ids in lacked.items())):
            found = evaluator(collections[title], matcher=row.matcher, among=needed[title] & shared)
        evaluations[title] = with_departures(replace(found, notes=(*found.notes, *row.notes)), changed_rules)
    common = common_settings(rows)
    notes = (f"The store was swept with {describe(common)}.",) if common else ()
    evaluations = _on_shared_trials(evaluations, participants.ids_left_out() | lacked)
    return Comparison(_on_shared_strangers(evaluations), reference, notes)


def _require_options_taken(rows: Sequence[Row], request: Request) -> None:
    known = list(dict.fromkeys(name for row in rows for name in row.matcher.Options.names()))
    for name in request.options:
        if name not in known:
            raise InputError(f"None of these matchers has the option {name!r}.{suggestion(name, known)}")


def _collections(
    rows: Mapping[str, Row], sequences: SequenceSet, needed: Flags, store: Store, inputs_url: str | None
) -> dict[str, SequenceSet]:
    """What each row compares, under the store's ids and labels. Inputs are read once for all rows that need them."""
    wanted = np.any([needed[title] for title, row in rows.items() for one in row.singles if one.needs_inputs], axis=0)
    inputs: dict[Parameters, SequenceSet] = {}

    def collection_of(title: str, row: Row) -> SequenceSet:
        if isinstance(row.matcher, Fused):
            fused = FusedSequences(sequences, row.collection, [collection_of(title, one) for one in row.members])
            row.matcher.fitted_on = fused.fitted_on(row.matcher, needed[title])
            return fused
        if not row.needs_inputs:
            return _by_id(title, row, sequences, needed[title])
        if row.parameters not in inputs:
            finder = InputFinder(store, row.collection, row.matcher.method, row.parameters)
            parts = finder.in_sources(wanted) if inputs_url is None else finder.at(inputs_url, wanted)
            inputs[row.parameters] = Aligned(sequences, parts, row.collection.results)
        return inputs[row.parameters]

    return {title: collection_of(title, row) for title, row in rows.items()}


def _by_id(title: str, row: Row, sequences: SequenceSet, needed: np.ndarray) -> SequenceSet:
    stored = row.collection if row.entry.collection is None else sequences
    collection = Aligned(sequences, [part_by_id(sequences, row.collection)], stored.results)
    if not (collection.ok & needed).any():
        raise InputError(
            f"{title} has none of the sequences that this comparison needs. Its ids must be the store's, such as "
            f"{sequences.ids[needed][0]!r}, and they start with {row.collection.ids[:2].tolist()}."
        )
    return collection


def _ids_lacked(lacking: Flags, ids: np.ndarray) -> dict[str, list[str]]:
    """The ids that every row goes without because some lack them, by a reason that names those rows."""
    titles_by_ids: dict[tuple[str, ...], list[str]] = {}
    for title, lacks in lacking.items():
        if lacks.any():
            titles_by_ids.setdefault(tuple(ids[lacks]), []).append(title)
    return {f"with no result for {' or '.join(titles)}": list(lacked) for lacked, titles in titles_by_ids.items()}


def _on_shared_trials(evaluations: Mapping[str, Evaluation], left_out: dict[str, list[str]]) -> dict[str, Evaluation]:
    """Drop from every row the probes that some row may not score, as when its matcher was fitted on them.

    The galleries are the same already, since neither duplicates nor a matcher's training data change them.
    """
    keys = {title: _keys(one.trials) for title, one in evaluations.items()}
    shared = reduce(pd.MultiIndex.intersection, keys.values())
    if shared.empty:
        raise InputError("No probe can be scored by every row, since each is among some matcher's training data.")
    left_out = left_out | _left_out_by_any(evaluations)
    scored = [_keys(one.strangers) for one in evaluations.values() if one.exact_ranks is None]
    shared_strangers = reduce(pd.MultiIndex.intersection, scored) if scored else shared
    kept = {}
    for title, evaluation in evaluations.items():
        trials = evaluation.trials[keys[title].isin(shared)]
        impostors = evaluation.impostors[evaluation.impostors["trial"].isin(trials.index)]
        strangers = evaluation.strangers[_keys(evaluation.strangers).isin(shared_strangers)]
        kept[title] = replace(evaluation, trials=trials, strangers=strangers, impostors=impostors, left_out=left_out)
    return kept


def _on_shared_strangers(evaluations: dict[str, Evaluation]) -> dict[str, Evaluation]:
    """A probe that cannot play a stranger in one row plays none in the others. A row that has none does not count."""
    barred = []
    for evaluation in evaluations.values():
        tables = [evaluation.trials, evaluation.strangers]
        if any(table["stranger_margin"].notna().any() for table in tables):
            barred += [table.loc[table["stranger_margin"].isna(), TRIAL_KEY] for table in tables]
    if not any(map(len, barred)):
        return evaluations
    keys = _keys(pd.concat(barred))

    def without_barred(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(stranger_margin=table["stranger_margin"].mask(_keys(table).isin(keys)))

    return {
        title: replace(one, trials=without_barred(one.trials), strangers=without_barred(one.strangers))
        for title, one in evaluations.items()
    }


def _keys(trials: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(trials[TRIAL_KEY])


def _left_out_by_any(evaluations: Mapping[str, Evaluation]) -> dict[str, list[str]]:
    """A reason that only some rows have names those rows."""
    left_out = {}
    for reason in dict.fromkeys(reason for one in evaluations.values() for reason in one.left_out):
        by_title = {title: one.left_out[reason] for title, one in evaluations.items() if reason in one.left_out}
        whose = "" if len(by_title) == len(evaluations) else f" ({', '.join(by_title)})"
        left_out[reason + whose] = list(dict.fromkeys(id for ids in by_title.values() for id in ids))
    return left_out
