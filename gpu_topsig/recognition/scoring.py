"""Runs a protocol on one configuration."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import TYPE_CHECKING, Literal, TypeAlias, TypeVar, get_args

import numpy as np
import pandas as pd

from gpu_topsig.backend.devices import DeviceChoice
from gpu_topsig.columns import label_columns
from gpu_topsig.errors import InputError, require_choice
from gpu_topsig.methods.parameters import describe
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.collection import Collection, naming_incompatible
from gpu_topsig.recognition.evaluate.evaluation import Evaluation, in_words, with_departures
from gpu_topsig.recognition.evaluate.metrics import PROBE_VIEW
from gpu_topsig.recognition.evaluate.protocols import EXPERIMENT, Protocol, ProtocolChoice, load_protocol
from gpu_topsig.recognition.evaluate.rates import OWN_COLUMNS
from gpu_topsig.recognition.evaluate.selection import (
    Participants,
    Selection,
    Training,
    knows_people,
    people_of,
    sequences_needed,
)
from gpu_topsig.recognition.evaluate.trials import Trials, entry_names
from gpu_topsig.recognition.explain.explanation import Replay, detached
from gpu_topsig.recognition.filters import Filter, labels_kept_apart, template_numbers
from gpu_topsig.recognition.matchers import MatcherChoice, matcher_for
from gpu_topsig.recognition.matchers.base import Matcher

if TYPE_CHECKING:
    from distributed import Client


# What to do with the sequences that the method finds too short to trust.
ShortChoice: TypeAlias = Literal["keep", "drop"]

NO_PEOPLE = "No sequence has a subject, so each input counts as another person. A protocol's `person` can name a label."
MAX_IMPOSTORS = 5_000_000  # past so many comparisons, only a sample of the distances to wrong classes is kept


def evaluate(
    collection: Collection,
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
    >>> collection = Collection.from_arrays({"signature": np.stack([ann, ann + 1, bob, bob + 1])}, labels)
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
    comparisons = int(np.dot(selection.class_counts, selection.probe_counts))
    sampling = min(1, MAX_IMPOSTORS / comparisons)
    replay = Replay(selection, training, detached(chosen), _templates(selection))
    with naming_incompatible(collection):
        trials = _run_trials(selection, training, chosen, sampling)
    notes = _notes(selection, training, select, sampling)
    evaluation = replace(_evaluation(selection, chosen, trials, notes=notes, sampling=sampling), replay=replay)
    changed_parameters = departures_from_parameters(collection, selection.protocol, chosen.name)
    return with_departures(evaluation, [*departures_from_rules(selection, select), *changed_parameters])


def _templates(selection: Selection) -> np.ndarray:
    """The template that each sequence would be averaged into."""
    collection = selection.collection
    protocol = selection.protocol
    return template_numbers(collection, [protocol.target, *labels_kept_apart(collection, protocol.never_average)])


def _run_trials(selection: Selection, training: Training, matcher: Matcher, sampling: float) -> Trials:
    """Score every probe of every split, fitting the matcher where `training` says."""
    rows = np.flatnonzero(selection.used | training.pool)
    collection = selection.collection
    protocol = selection.protocol
    templates = _templates(selection)
    trials = Trials(collection, matcher, rows=rows, truths=selection.truths, templates=templates, sampling=sampling)
    for fold in training.folds():
        if fold.training is not None:
            trials.fit(fold.training)
        for number, split in enumerate(selection.splits()):
            probes = split.probes[fold.probes[split.probes]]
            if len(probes) == 0:
                continue
            if training.on_each_gallery:
                trials.fit(split.gallery)
            trials.run(number, replace(split, probes=probes), protocol.nearest)
    return trials


def _notes(selection: Selection, training: Training, select: filters.Filter, sampling: float) -> list[str]:
    protocol = selection.protocol
    filters_used = [select, protocol.select, protocol.gallery, protocol.probe]
    notes = filters.notes_on_absent_values(selection.collection, filters_used)
    vanished = (selection.used & selection.collection.vanished).sum()
    if vanished:
        notes.append(f"Vanished from the input, and used because a filter asks for them: {vanished:,}.")
    notes += _notes_on_twins(selection)
    notes += training.notes()
    if not knows_people(selection.collection, protocol):
        notes.append(NO_PEOPLE)
    if sampling < 1:
        notes.append(f"Curves use {sampling:.2%} of the impostors.")
    return notes


def _notes_on_twins(selection: Selection) -> list[str]:
    twins = np.flatnonzero(selection.twins)
    if len(twins) == 0:
        return []
    example = twins[selection.contents.are_duplicates(twins, of=twins[:1])]
    first, second = selection.collection.ids[example[:2]]
    return [f"{len(twins):,} sequences are each identical to another, as {first!r} is to {second!r}."]


def _evaluation(
    selection: Selection, matcher: Matcher, trials: Trials, *, notes: list[str], sampling: float
) -> Evaluation:
    collection = selection.collection
    protocol = selection.protocol
    table, groups = _labelled_trials(selection, trials.table())
    return Evaluation(
        protocol=protocol.name,
        description=protocol.description,
        target=protocol.target,
        matcher=matcher.name,
        configuration=collection.name,
        parameters=collection.parameters.settings(),
        groups=groups,
        trials=table,
        impostors=trials.impostors(),
        sampling=sampling,
        left_out=selection.ids_left_out(),
        short=collection.ids[selection.used & collection.short].tolist(),
        short_means=collection.method.short_means,
        classes=max(selection.class_counts),
        exact_ranks=matcher.exact_ranks,
        notes=tuple(notes),
    )


def _labels_to_report_by(collection: Collection, protocol: Protocol) -> list[str]:
    if protocol.report_by is not None:
        return list(dict.fromkeys(protocol.report_by))
    return ["condition"] if "condition" in collection.labels else []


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
        "average_precision": trials["average_precision"],
        "winner": entry_names(collection.ids, trials["winner_row"].to_numpy(), trials["winner_size"].to_numpy()),
        "winner_distance": trials["winner_distance"],
        "true_match": entry_names(collection.ids, trials["true_row"].to_numpy(), trials["true_size"].to_numpy()),
    }
    for name in selection.tags[0]:
        by_split = np.array([tags[name] for tags in selection.tags])
        columns[name] = by_split[trials["split"]]
    if selection.protocol.across:
        columns[PROBE_VIEW] = collection.column(selection.protocol.across)[rows]
    experiments = [EXPERIMENT] if EXPERIMENT in columns else []
    taken = {*columns, *OWN_COLUMNS} - ({"sequence"} - set(collection.labels))  # unless it is a label, it is the id
    report_by = label_columns(_labels_to_report_by(collection, selection.protocol), taken)
    labels = {column: collection.column(name)[rows] for name, column in report_by.items()}
    return pd.DataFrame(columns | labels), (*experiments, *labels)


FILTER_KEYS = ("select", "gallery", "probe")
NOT_RULES = ("name", "description", "original")


def departures_from_rules(participants: Participants, select: filters.Filter) -> list[str]:
    """Each option that has changed the protocol's rules or its sequences. One that made no difference is left out."""
    collection, protocol = participants.collection, participants.protocol
    original = protocol.as_named().for_collection(collection)
    keys = [key.name for key in fields(Protocol) if key.name not in NOT_RULES]
    changes = [(key, getattr(protocol, key)) for key in keys if _differs(collection, key, protocol, original)]
    called_for = collection.ok & filters.matching(collection, protocol.select)
    narrowed = filters.matching(collection, select) & filters.eligible(collection, select)
    if select is not None and (narrowed != collection.current)[called_for].any():
        changes.append(("select", select))
    if np.any(participants.left_out.get(collection.method.short_means, False)):
        changes.append(("short", "drop"))
    return [f"{key} {in_words(value)}" for key, value in changes]


def departures_from_parameters(collection: Collection, protocol: Protocol, matcher_name: str) -> list[str]:
    """The collection's parameters that are not those that the protocol asks for."""
    applies = protocol.method in (None, collection.method.name)
    if not applies or (protocol.parameters_for is not None and matcher_name not in protocol.parameters_for):
        return []
    own = collection.parameters.settings()
    asked = collection.method.parameters.coerce(
        {name: protocol.parameters[name] for name in protocol.parameters if name in own}
    )
    return [describe({name: own[name]}) for name, value in asked.items() if own[name] != value]


def _differs(collection: Collection, key: str, protocol: Protocol, original: Protocol) -> bool:
    """Filters are the same if they pass the same sequences, however they are written."""
    if getattr(protocol, key) is getattr(original, key):
        return False
    ours, theirs = (one.training if key == "train" else getattr(one, key) for one in (protocol, original))
    if key in (*FILTER_KEYS, "train") and not isinstance(ours, str) and not isinstance(theirs, str):
        try:
            disputed = filters.matching(collection, ours) != filters.matching(collection, theirs)
        except InputError:  # the protocol's own filter names a label that these sequences lack
            return True
        return bool(disputed[collection.ok].any())
    return bool(ours != theirs)


# `scoring.evaluate`, with everything given but the collection and `among`.
Evaluator: TypeAlias = Callable[..., Evaluation]

Result = TypeVar("Result")

MIN_SHARED = 0.9  # of the fullest configuration's inputs. No other may bring those compared below this share.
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
    least = MIN_SHARED * len(shared)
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
