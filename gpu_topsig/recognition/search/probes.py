"""Finds the probes that a user names, in the store or in new input, and gets the arrays to compare."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import TypeAlias

import numpy as np
import pandas as pd

from gpu_topsig.backend.devices import DeviceChoice
from gpu_topsig.backend.interchange import as_host_array, is_array
from gpu_topsig.columns import Columns, join
from gpu_topsig.errors import InputError
from gpu_topsig.readers.paths import as_url
from gpu_topsig.recognition.duplicates import ContentHashes, hashes_of, sequence_numbers, was_fitted_on
from gpu_topsig.recognition.embeddings import Embeddings, embeddings_as_probes
from gpu_topsig.recognition.matchers.base import Matcher
from gpu_topsig.recognition.sequences import SequenceSet

IdOrPath: TypeAlias = str | os.PathLike[str]
Probe: TypeAlias = IdOrPath | np.ndarray | Sequence[IdOrPath] | pd.Index

NOT_STORED = -1  # the row of a probe that is not in the store
TEXT_KINDS = "OUT"  # NumPy's codes for the types of array that hold ids or paths


@dataclass(frozen=True)
class Probes:
    """Some probes, with an item or a row for each."""

    ids: Sequence[str]
    rows: np.ndarray  # in the collection, or NOT_STORED
    stored: Columns  # the arrays that the matcher compares
    undirected: np.ndarray  # whether it may face either way

    @classmethod
    def concatenate(cls, parts: Sequence[Probes]) -> Probes:
        """The probes of each part in turn."""
        return cls(
            ids=[id for part in parts for id in part.ids],
            rows=np.concatenate([part.rows for part in parts]),
            stored=join([part.stored for part in parts]),
            undirected=np.concatenate([part.undirected for part in parts]),
        )


def find_probes(collection: SequenceSet, matcher: Matcher, probe: Probe) -> Probes:
    """Read the probes that are stored, and compute the others."""
    if is_array(probe):
        probe = as_host_array(probe)
    if isinstance(probe, np.ndarray) and probe.dtype.kind not in TEXT_KINDS:
        return _compute(collection, matcher, probe)
    items = _ids_and_paths(probe)
    stored_rows = [_stored_rows(collection, item) for item in items]
    if all(len(rows) for rows in stored_rows):
        return _read(collection, matcher, np.concatenate(stored_rows))
    parts = [
        _read(collection, matcher, rows) if len(rows) else _compute(collection, matcher, item)
        for item, rows in zip(items, stored_rows, strict=True)
    ]
    return Probes.concatenate(parts)


def stored_probes(collection: SequenceSet, matcher: Matcher, rows: np.ndarray) -> Probes:
    """Read these rows of the collection."""
    return Probes(
        ids=collection.ids[rows].tolist(),
        rows=rows,
        stored=collection.read(matcher.arrays, rows),
        undirected=collection.undirected[rows],
    )


def _ids_and_paths(probe: Probe) -> list[IdOrPath]:
    if isinstance(probe, str | os.PathLike):
        return [probe]
    items = list(probe) if isinstance(probe, Iterable) else []
    if not items or not all(isinstance(item, str | os.PathLike) for item in items):
        raise InputError("A probe is a stored id, a path, a list of those, or an array of frames.")
    return items


def _stored_rows(collection: SequenceSet, probe: IdOrPath) -> np.ndarray:
    """The row of the sequence with this id, or those of the input that has it. There are none for a path."""
    no_rows = np.zeros(0, int)
    if not isinstance(probe, str):
        return no_rows
    as_posix = probe.replace("\\", "/").rstrip("/")
    for id in (probe, as_posix):
        if id in collection.table.index:
            return collection.rows_of([id])
        if collection.method.several:
            of_input = collection.ids[collection.inputs == id].tolist()
            if of_input:
                return collection.rows_of(of_input)
    if not _is_place(probe, collection):
        raise InputError(f"{probe!r} is neither a stored id nor a path. Ids look like {collection.ids[0]!r}.")
    return no_rows


def _is_place(probe: str, collection: SequenceSet) -> bool:
    """Whether it is a URL or a path, which may lead into an archive or a file of many arrays."""
    if "://" in probe or os.path.exists(os.path.expanduser(probe)):
        return True
    try:
        return bool(collection.method.reader.find(as_url(probe)))
    except InputError:
        return False


def _read(collection: SequenceSet, matcher: Matcher, rows: np.ndarray) -> Probes:
    probes = stored_probes(collection, matcher, rows)
    if matcher.fitted_on:
        _warn_if_fitted_on(matcher, probes.ids, ContentHashes(collection, matcher.arrays).hashes(rows))
    return probes


def _compute(collection: SequenceSet, matcher: Matcher, source: IdOrPath | np.ndarray) -> Probes:
    from gpu_topsig.sweep.probes import compute_probes

    device: DeviceChoice = "auto" if matcher.device.kind == "gpu" else "cpu"
    if isinstance(collection.method, Embeddings):
        ids, columns = embeddings_as_probes(source, collection.variables)
    else:
        ids, columns = compute_probes(source, collection.configuration, device)
    if not isinstance(source, np.ndarray):
        ids = [_full_name(source, id) for id in ids]
    if matcher.fitted_on:
        _warn_if_fitted_on(matcher, ids, hashes_of(columns, matcher.arrays, sequence_numbers(collection, ids)))
    return Probes(
        ids=ids,
        rows=np.full(len(ids), NOT_STORED),
        stored={name: columns[name] for name in matcher.arrays},
        undirected=collection.undirected_among(columns),
    )


def _warn_if_fitted_on(matcher: Matcher, ids: Sequence[str], hashes: np.ndarray) -> None:
    fitted_on = was_fitted_on(matcher, ids, hashes)
    if fitted_on.any():
        first = ids[int(fitted_on.argmax())]
        warnings.warn(f"The matcher was fitted on {first!r}, so its matches look too good.", stacklevel=2)


def _full_name(path: IdOrPath, id: str) -> str:
    """The path as it was given, and then the id of a sequence there.

    If the path is itself an input, or leads into one, the id starts with the path's last names. Those are not repeated.
    """
    given = os.fspath(path).rstrip("/")
    given_names = PurePath(given).parts
    id_names = id.partition("#")[0].split("/")
    for count in range(min(len(given_names), len(id_names)), 0, -1):
        file, *inside = given_names[-count:]
        is_same_file = file == id_names[0] or file.startswith(f"{id_names[0]}.")
        if is_same_file and inside == id_names[1:count]:
            return given + id.removeprefix("/".join(id_names[:count]))
    return f"{given}/{id}"
