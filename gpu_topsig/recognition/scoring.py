"""Runs a protocol on one configuration."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from gpu_topsig.backend.devices import DeviceChoice
from gpu_topsig.errors import require_choice
from gpu_topsig.recognition import departures, filters
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.entries import entry_names
from gpu_topsig.recognition.evaluation import Evaluation, with_departures
from gpu_topsig.recognition.matchers import MatcherChoice, matcher_for
from gpu_topsig.recognition.matchers.base import Matcher
from gpu_topsig.recognition.protocols import Protocol, ProtocolChoice, load_protocol
from gpu_topsig.recognition.rates import OWN_COLUMNS, PROBE_VIEW
from gpu_topsig.recognition.replay import Replay, detached
from gpu_topsig.recognition.selection import Selection, knows_people, people_of
from gpu_topsig.recognition.splits import EXPERIMENT
from gpu_topsig.recognition.templates import labels_kept_apart, template_numbers
from gpu_topsig.recognition.training import Training
from gpu_topsig.recognition.trials import Trials
from gpu_topsig.recognition.unlike import naming_unlike
from gpu_topsig.store.names import label_columns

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
    with naming_unlike(collection):
        trials = _run_trials(selection, training, chosen, sampling)
    notes = _notes(selection, training, select, sampling)
    evaluation = replace(_evaluation(selection, chosen, trials, notes=notes, sampling=sampling), replay=replay)
    changed_parameters = departures.of_parameters(collection, selection.protocol, chosen.name)
    return with_departures(evaluation, [*departures.of_rules(selection, select), *changed_parameters])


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
    example = twins[selection.contents.are_twins(twins, of=twins[:1])]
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
