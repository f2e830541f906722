"""Runs an evaluation, from the steps in `evaluate`: a protocol on one configuration, or on a grid of them.

A grid's configurations are compared on the same inputs, and one is picked without looking at the people that it
reports. One that has too few inputs, such as a pilot, is set aside.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Literal, TypeAlias, TypeVar, get_args

import numpy as np
import pandas as pd

from gpu_topsig.backend.devices import DeviceChoice
from gpu_topsig.columns import label_columns
from gpu_topsig.errors import InputError, require_choice
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.configurations import reads_derived_arrays, varied_among
from gpu_topsig.recognition.evaluate.departures import departures_from_parameters, departures_from_rules
from gpu_topsig.recognition.evaluate.metrics import MEANS, PROBE_SET, PROBE_VIEW, enrolled_only, overall
from gpu_topsig.recognition.evaluate.partitions import Partition
from gpu_topsig.recognition.evaluate.protocols import EXPERIMENT, Protocol, ProtocolChoice, load_protocol
from gpu_topsig.recognition.evaluate.result import OWN_COLUMNS, Evaluation, ProtocolNote, with_departures
from gpu_topsig.recognition.evaluate.selection import (
    Selection,
    Training,
    knows_people,
    people_of,
    sequences_needed,
)
from gpu_topsig.recognition.evaluate.trials import Trials, entry_names
from gpu_topsig.recognition.explain.explanation import Replay, detached
from gpu_topsig.recognition.filters import labels_kept_apart, template_numbers
from gpu_topsig.recognition.matchers import MatcherChoice, matcher_for
from gpu_topsig.recognition.matchers.base import DistanceMatcher, Matcher
from gpu_topsig.recognition.sequences import SequenceSet, naming_incompatible

if TYPE_CHECKING:
    from distributed import Client


# What to do with the sequences that the method finds too short to trust.
ShortChoice: TypeAlias = Literal["keep", "drop"]
# `evaluate`, with everything given but the collection and `among`.
Evaluator: TypeAlias = Callable[..., Evaluation]
Result = TypeVar("Result")

NO_PEOPLE = "No sequence has a subject, so each input counts as another person. A protocol's `person` can name a label."
MAX_IMPOSTORS = 5_000_000  # past so many comparisons, only a sample of the distances to wrong classes is kept
MIN_SHARED = 0.9  # of the fullest configuration's inputs. No other may bring those compared below this share.
NOT_SHARED = "not usable in every configuration"


def evaluate(
    collection: SequenceSet,
    protocol: ProtocolChoice,
    *,
    matcher: MatcherChoice = None,
    options: Mapping[str, object] | None = None,
    select: filters.Filter = None,
    short: ShortChoice = "keep",
    device: DeviceChoice = "auto",
    client: Client | None = None,
    among: np.ndarray | bool = True,
) -> Evaluation:
    """Measure how well a matcher recognises a collection's sequences under a protocol.

    Parameters
    ----------
    collection : Collection
        The labelled sequences, as from `Collection.from_arrays`.
    protocol : str, path or dict
        A protocol's name, a TOML file, or a dictionary of the same keys.
    matcher : str, path, Matcher or subclass of Matcher, optional
        A matcher's name, a fitted matcher or its file, or a class of your own. By default it is the method's first.
    options : dict, optional
        The matcher's options.
    select : dict or list of dict, optional
        A filter that narrows the protocol's own `select`.
    short : {'keep', 'drop'}, default 'keep'
        What to do with the sequences that the method finds too short. They are counted either way.
    device : {'auto', 'cpu', 'gpu'}, default 'auto'
        Where to compute. 'auto' uses a GPU if there is one.
    client : distributed.Client, optional
        A Dask cluster to share costly distances with.
    among : ndarray of bool, shape (sequences,), optional
        Where it is false, the sequence is not enrolled, probed, learned from or counted as left out.

    Returns
    -------
    Evaluation
        The trials, with their rates and curves.

    Examples
    --------
    >>> import pandas as pd
    >>> ann, bob = np.random.default_rng(0).integers(0, 50, (2, 8, 2, 48))
    >>> labels = pd.DataFrame({"subject": ["ann", "ann", "bob", "bob"], "take": [1, 2, 1, 2]})
    >>> collection = ts.Collection.from_arrays({"signature": np.stack([ann, ann + 1, bob, bob + 1])}, labels)
    >>> evaluate(collection, {"gallery": {"take": 1}}, matcher="cosine").rank(1)
    100.0
    """
    require_choice("short", short, get_args(ShortChoice))
    chosen = matcher_for(collection, matcher, options, device, client)
    drop_short = short == "drop"
    selection = Selection(
        collection, load_protocol(protocol), chosen, select=select, drop_short=drop_short, among=among
    )
    training = Training(selection, chosen)
    rules = selection.protocol
    templates = template_numbers(collection, [rules.target, *labels_kept_apart(collection, rules.never_average)])
    sampling = min(1, MAX_IMPOSTORS / int(np.dot(selection.class_counts, selection.probe_counts)))
    replay = Replay(selection, training, detached(chosen), templates, collection.frame_reader())
    with naming_incompatible(collection):
        trials = _run_trials(selection, training, chosen, templates, sampling)
    numbered = trials.table()
    table, groups = _labelled_trials(selection, numbered)
    is_stranger = ~table["enrolled"]
    can_forget = isinstance(chosen, DistanceMatcher) and not training.on_each_gallery  # an enrolled class
    plays_stranger = (is_stranger | can_forget) & ~training.is_known()[numbered["row"]]
    table["stranger_margin"] = table["stranger_margin"].where(plays_stranger)
    evaluation = Evaluation(
        protocol=rules.name,
        description=rules.description,
        target=rules.target,
        matcher=chosen.name,
        configuration=collection.name,
        parameters=collection.parameters.settings(),
        groups=groups,
        trials=table if selection.strangers_miss and is_stranger.any() else table[~is_stranger].astype({"rank": int}),
        strangers=table[is_stranger],
        measures=rules.measures,
        stranger_share=rules.strangers,
        impostors=trials.impostors(),
        sampling=sampling,
        left_out=selection.ids_left_out(),
        short=collection.ids[selection.used & collection.short].tolist(),
        short_means=collection.method.short_means,
        classes=max(selection.class_counts),
        exact_ranks=chosen.exact_ranks,
        notes=tuple(_notes(selection, training, select, sampling)),
        replay=replay,
    )
    changed_parameters = departures_from_parameters(collection, rules, chosen.name)
    return with_departures(evaluation, [*departures_from_rules(selection, select), *changed_parameters])


def evaluate_grid(
    collections: Sequence[SequenceSet],
    protocol: Protocol,
    notes: Sequence[str],
    *,
    matcher: MatcherChoice = None,
    options: Mapping[str, object] | None = None,
    select: filters.Filter = None,
    short: ShortChoice = "keep",
    device: DeviceChoice = "auto",
    client: Client | None = None,
) -> Evaluation:
    """Evaluate each of the collections, and pick one. The `notes` say how they stand to the protocol."""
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
    added = [*map(ProtocolNote, notes), *_without_effect(collections, matcher)]
    if len(collections) == 1:
        picked = evaluator(collections[0])
    else:
        inputs, set_aside = comparable_inputs(collections, protocol, matcher, options, select, short)
        unshared = set.union(*inputs.values()) - set.intersection(*inputs.values())
        picked = _picked(list(inputs), protocol, partial(_evaluate_without, evaluator, unshared))
        added += set_aside
    return replace(picked, notes=(*picked.notes, *added))


def _run_trials(
    selection: Selection, training: Training, matcher: Matcher, templates: np.ndarray, sampling: float
) -> Trials:
    """Score every probe of every split, fitting the matcher where `training` says."""
    rows = np.flatnonzero(selection.used | selection.strangers | training.pool)
    trials = Trials(
        selection.collection,
        matcher,
        selection.protocol,
        rows=rows,
        truths=selection.truths,
        templates=templates,
        exclusions=selection.exclusions,
        sampling=sampling,
    )
    for fold in training.folds():
        if fold.training is not None:
            trials.fit(fold.training)
        for number, split in enumerate(selection.splits()):
            probes, strangers = (some[fold.probes[some]] for some in (split.probes, split.strangers))
            strangers = strangers[training.are_strangers(strangers)]
            if len(probes) + len(strangers) == 0:
                continue
            if training.on_each_gallery:
                trials.fit(split.gallery)
            trials.run(number, replace(split, probes=probes, strangers=strangers))
    return trials


def _notes(selection: Selection, training: Training, select: filters.Filter, sampling: float) -> list[str]:
    protocol = selection.protocol
    filters_used = [select, protocol.select, protocol.gallery, protocol.probe, *protocol.splitter.filters]
    notes = filters.notes_on_absent_values(selection.collection, filters_used)
    if isinstance(protocol.partition, Partition):
        notes.append(ProtocolNote(protocol.partition.note))
    vanished = (selection.used & selection.collection.vanished).sum()
    if vanished:
        notes.append(f"Vanished from the input, and used because a filter asks for them: {vanished:,}.")
    duplicates = np.flatnonzero(selection.duplicated)
    if len(duplicates):
        example = duplicates[selection.contents.are_duplicates(duplicates, of=duplicates[:1])]
        first, second = selection.collection.ids[example[:2]]
        notes.append(f"{len(duplicates):,} sequences are each identical to another, as {first!r} is to {second!r}.")
    notes += training.notes()
    if not knows_people(selection.collection, protocol):
        notes.append(NO_PEOPLE)
    if sampling < 1:
        notes.append(f"Curves use {sampling:.2%} of the impostors.")
    return notes


def _labelled_trials(selection: Selection, trials: pd.DataFrame) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """The table of `Trials`, with ids and labels in place of numbers, and the columns that divide its summary."""
    collection = selection.collection
    rows = trials["row"].to_numpy()
    columns = {
        "split": trials["split"],
        "sequence": collection.ids[rows],
        "person": people_of(collection, selection.protocol)[rows],
        "truth": selection.class_names[selection.truths[rows]],
        "predicted": selection.class_names[trials["predicted"].to_numpy()],
        "rank": trials["rank"],
        "distance": trials["distance"],
        **{name: trials[name] for name in MEANS.values()},
        "winner": entry_names(collection.ids, trials["winner_row"].to_numpy(), trials["winner_size"].to_numpy()),
        "winner_distance": trials["winner_distance"],
        "true_match": entry_names(collection.ids, trials["true_row"].to_numpy(), trials["true_size"].to_numpy()),
        "enrolled": np.isfinite(trials["rank"]),
        "margin": trials["margin"],
        "stranger_margin": trials["stranger_margin"],
    }
    for name in selection.tags[0]:
        by_split = np.array([tags[name] for tags in selection.tags])
        columns[name] = by_split[trials["split"]]
    if selection.protocol.across:
        columns[PROBE_VIEW] = collection.column(selection.protocol.across)[rows]
    experiments = [name for name in (EXPERIMENT, PROBE_SET) if name in columns]
    taken = {*columns, *OWN_COLUMNS, *(selection.protocol.measures or [])}
    taken -= {"sequence"} - set(collection.labels)  # unless it is a label, it is the id
    report_by = selection.protocol.report_by
    if report_by is None:
        report_by = ["condition"] if "condition" in collection.labels else []
    names = label_columns(list(dict.fromkeys(report_by)), taken)
    labels = {column: collection.column(name)[rows] for name, column in names.items()}
    return pd.DataFrame(columns | labels), (*experiments, *labels)


def comparable_inputs(
    collections: Sequence[SequenceSet],
    protocol: Protocol,
    matcher: MatcherChoice,
    options: Mapping[str, object] | None,
    select: filters.Filter,
    short: ShortChoice,
) -> tuple[dict[SequenceSet, set[str]], list[str]]:
    """The inputs in use of the configurations that share nearly all of theirs. Each of the rest gets a note."""

    def inputs_of(collection: SequenceSet) -> set[str]:
        chosen = matcher_for(collection, matcher, options, device="cpu")
        selection = Selection(collection, protocol, chosen, select=select, drop_short=short == "drop", among=True)
        return set(collection.inputs[sequences_needed(selection, chosen)])

    inputs, failures = _try_each(collections, inputs_of)
    fullest_first = sorted(inputs, key=lambda collection: len(inputs[collection]), reverse=True)
    shared = inputs[fullest_first[0]]
    least = MIN_SHARED * len(shared)
    set_aside = set()
    for collection in fullest_first:
        if len(shared & inputs[collection]) >= least:
            shared = shared & inputs[collection]
        else:
            set_aside.add(collection)
    notes = [
        f"{collection.name} is not compared, since it has only {len(shared & own):,} of the {len(shared):,} inputs "
        "in use. Sweep or label the rest, or choose it alone."
        for collection, own in inputs.items()
        if collection in set_aside
    ]
    return {collection: own for collection, own in inputs.items() if collection not in set_aside}, [*failures, *notes]


def _without_effect(collections: Sequence[SequenceSet], matcher: MatcherChoice) -> list[str]:
    """A note, if a grid varies derived parameters that the matcher never sees. Its equal rows could mislead."""
    first = collections[0]
    varied = varied_among(collections, first.method.derived_parameters)
    if not varied or reads_derived_arrays(chosen := matcher_for(first, matcher, device="cpu"), first):
        return []
    return [f"The matcher {chosen.name} does not use {' or '.join(varied)}, so its rates are the same for each value."]


def _try_each(
    collections: Sequence[SequenceSet], attempt: Callable[[SequenceSet], Result]
) -> tuple[dict[SequenceSet, Result], list[str]]:
    """Each collection's result, or else a note. It is an error only if all fail."""
    results = {}
    failures = []
    for collection in collections:
        try:
            results[collection] = attempt(collection)
        except InputError as error:  # as when a sweep has only begun this configuration
            failures.append(f"{collection.name} could not be evaluated. {error}")
            if len(failures) == len(collections):
                raise
    return results, failures


def _evaluate_without(
    evaluator: Evaluator, inputs: set[str], collection: SequenceSet, among: np.ndarray | bool = True
) -> Evaluation:
    """Evaluate without these inputs' sequences, and list them as left out."""
    excluded = pd.Index(collection.inputs).isin(inputs)
    evaluation = evaluator(collection, among=among & ~excluded)
    if not excluded.any():
        return evaluation
    return replace(evaluation, left_out=evaluation.left_out | {NOT_SHARED: collection.ids[excluded].tolist()})


def _picked(collections: Sequence[SequenceSet], protocol: Protocol, evaluator: Evaluator) -> Evaluation:
    """The results of the configuration that is picked. If only one can be evaluated, it keeps all of its people."""
    evaluations, failures = _try_each(collections, evaluator)
    picked = next(iter(evaluations.values()))
    if len(evaluations) == 1:
        return replace(picked, notes=(*picked.notes, *failures))
    try:
        picked, how_picked = _pick_fairly(evaluations, protocol, evaluator)
    except InputError:
        how_picked = "There are too few people to pick a configuration fairly, so the first stands for the grid."
    by_name = {collection.name: evaluation for collection, evaluation in evaluations.items()}
    return replace(picked, notes=(*picked.notes, *failures, how_picked), configurations=by_name)


def _pick_fairly(
    evaluations: Mapping[SequenceSet, Evaluation], protocol: Protocol, evaluator: Evaluator
) -> tuple[Evaluation, str]:
    """Find the configuration that does best on every second person, and give its results for the rest, with a note."""
    reported = sorted({person for one in evaluations.values() for person in one.trials["person"]})[::2]
    merits, people_tried = {}, {}
    for collection in evaluations:
        held_out = evaluator(collection, among=~pd.Index(people_of(collection, protocol)).isin(reported))
        merits[collection] = _merit(held_out)
        people_tried[collection] = held_out.trials["person"].nunique()
    best = max(merits, key=lambda collection: merits[collection])
    picked = evaluations[best].restrict(person=reported)
    note = (
        f"Of {len(evaluations)} configurations, {best.name} did best on {people_tried[best]:,} people alone. "
        f"Its rates are for the other {picked.trials['person'].nunique():,}; the grid's are for all."
    )
    return picked, note


def _merit(evaluation: Evaluation) -> tuple[float, float]:
    """Rank 1, with ties broken by the truth's mean rank, where that is known."""
    if evaluation.classes < 2:
        raise InputError("One class tells no configuration from another.")
    mean_rank = enrolled_only(overall(evaluation.trials))["rank"].mean() if evaluation.exact_ranks is None else 0.0
    return evaluation.rank(1), -mean_rank
