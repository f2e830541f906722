"""Works out the labels of a run's inputs, by the rules that their sources remember and those that it names."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.readers.labels import (
    PATH_ORIGIN,
    UNKNOWN_ORIGIN,
    Labelling,
    LabelRule,
    Origins,
    named_rules,
    with_rules,
)
from gpu_topsig.readers.places import is_within
from gpu_topsig.store.root import Store
from gpu_topsig.store.sources import SourceFolder
from gpu_topsig.sweep.inputs import DataSet
from gpu_topsig.sweep.placing import Found, Placement


@dataclass(frozen=True)
class LabelOptions:
    """What a run says about labels, as `gpu_topsig.run` describes."""

    pattern: str | None = None
    table: str | None = None
    forget: bool = False


def label_rows(
    store: Store, data: DataSet, placement: Placement, positions: np.ndarray, options: LabelOptions
) -> list[Origins]:
    """The labels of each row, the new ones included, given its position in the data set or a negative number.

    The placement's sources gain the rules that the run names.
    """
    stored = store.label_origins()
    earlier = {} if options.forget else dict(zip(placement.stored_ids, stored, strict=True))
    vanished = store.vanished()
    of_inputs: list[Origins] = [{}] * len(data.ids)
    for found in placement.found:
        named_now = named_rules(options.pattern, options.table, found.placed.below)
        source = placement.sources[found.placed.source]
        source = replace(source, label_rules=with_rules(_remembered(source, found, data, options.forget), named_now))
        placement.sources[source.name] = source

        # A table is matched against the whole source, so that it means the same in a run over a sub-folder.
        others = [placement.stored_ids[row] for row in found.other_rows.tolist() if not vanished[row]]
        paths = found.placed.paths + (source.paths_of(others) if data.label_origins is None else [])
        of_paths = [earlier.get(id, {}) for id in source.ids_of(paths)]
        root = found.folder.source.url if found.is_only_a_copy else source.url
        labelling = Labelling(paths, root, source.label_rules, named_now, of_paths)
        brought = None if data.label_origins is None else [data.label_origins[at] for at in found.folder.positions]
        for position, origins in zip(found.folder.positions.tolist(), _work_out(labelling, brought), strict=False):
            of_inputs[position] = origins

        absent = found.rows[positions[found.rows] < 0].tolist()
        absent_paths = source.paths_of([placement.stored_ids[row] for row in absent])
        relabelled = _of_absent(labelling, brought, absent_paths, [stored[row] for row in absent])
        for row, origins in zip(absent, relabelled, strict=True):
            stored[row] = origins
    return [of_inputs[position] if position >= 0 else stored[row] for row, position in enumerate(positions.tolist())]


def shared_subjects(first: Sequence[dict[str, str]], second: Sequence[dict[str, str]]) -> int:
    """How many values of the label "subject" two sets of inputs have in common."""
    subjects = [{labels.get("subject", "") for labels in side} for side in (first, second)]
    return len(subjects[0] & subjects[1] - {""})


def _remembered(source: SourceFolder, found: Found, data: DataSet, forget: bool) -> list[LabelRule]:
    """The rules that stay. An ingested store's are those that it has now, whatever it had before."""
    brought = found.placed.label_rules

    def stays(rule: LabelRule) -> bool:
        if rule in brought or not is_within(rule.below, found.placed.below):
            return True
        return not forget and not (rule.ingested and data.label_origins is not None)

    return list(filter(stays, source.label_rules))


def _work_out(labelling: Labelling, brought: list[Origins] | None) -> list[Origins]:
    """`brought` are the labels that an ingested store has for the ids, if they come from one."""
    return labelling.from_files() if brought is None else labelling.over_ingested(brought)


def _of_absent(
    labelling: Labelling, brought: list[Origins] | None, paths: list[str], earlier: list[Origins]
) -> list[Origins]:
    """The labels of rows whose inputs have gone, as if they were there, so that a filter still finds them.

    A table that no longer lists one leaves it the labels that it gave.
    """
    listed = set(labelling.ids)
    paths_left = [path for path in paths if path not in listed]  # an erased input may have a row's path
    if not paths_left:
        return earlier
    of_path = dict(zip(paths, earlier, strict=True))
    left = [of_path[path] for path in paths_left]
    with_them = replace(labelling, ids=[*labelling.ids, *paths_left], earlier=[*labelling.earlier, *left])
    with suppress(InputError), warnings.catch_warnings(action="ignore"):  # the inputs that are there have warned
        found = _work_out(with_them, None if brought is None else brought + left)[len(labelling.ids) :]
        for path, old, new in zip(paths_left, left, found, strict=True):
            lasting = {origin: labels for origin, labels in old.items() if origin not in (*new, UNKNOWN_ORIGIN)}
            from_path = new.pop(PATH_ORIGIN) or old.get(PATH_ORIGIN, {})
            of_path[path] = {PATH_ORIGIN: from_path} | lasting | new
    return [of_path[path] for path in paths]
