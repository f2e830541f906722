"""Queries: from a probe as users name it to a table of its neighbours."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from gpu_topsig.columns import Columns, join
from gpu_topsig.errors import InputError
from gpu_topsig.recognition import filters, search
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.matchers.base import DistanceMatcher, Matcher

Probe: TypeAlias = str | os.PathLike[str] | np.ndarray | Sequence["str | os.PathLike[str]"] | pd.Index
NEW = -1  # the row of a probe that is not in the store
LOADED_SCALE = 8  # loaded blocks are larger than streamed ones, so that each keeps many cores or a GPU busy


@dataclass
class _Probes:
    ids: Sequence[str]
    rows: np.ndarray
    stored: Columns
    undirected: np.ndarray


class Index:
    """The sequences that a query searches. They stream from the store each time, until they are loaded."""

    def __init__(self, collection: Collection, matcher: Matcher, where: filters.Filter = None) -> None:
        self.collection, self.matcher = collection, as_distance(matcher)
        self._searched = filters.choose(collection, where, collection.current, "the gallery")
        self._any_undirected = bool((collection.undirected & self._searched).any())
        self._blocks: list[search.Block] | None = None

    def __len__(self) -> int:
        return int(self._searched.sum())

    def __repr__(self) -> str:
        place = self.matcher.device.name
        return f"<Index of {len(self):,} sequences ({self.collection.name}), by {self.matcher.name} on {place}>"

    def load(self) -> Self:
        """Keep them in the device's memory."""
        rows = np.flatnonzero(self._searched)
        self._blocks = list(search.sequence_blocks(self.collection, self.matcher, rows, LOADED_SCALE))
        return self

    def query(
        self,
        probe: Probe,
        k: int = 5,
        *,
        where: filters.Filter = None,
        threshold: float | None = None,
        templates: str | None = None,
    ) -> pd.DataFrame:
        """As `SignatureStore.query`."""
        if not isinstance(k, Integral) or k < 1:
            raise InputError(f"k must be a whole number from 1, not {k!r}.")
        if threshold is not None and (not isinstance(threshold, Real) or np.isnan(threshold)):
            raise InputError(f"The threshold must be a distance, not {threshold!r}.")
        probes = self._probes(probe)
        allowed = filters.choose(self.collection, where, self._searched, "the gallery") if where else self._searched
        mirror = self._any_undirected or probes.undirected.any()
        numbers = np.full(len(probes.rows), NEW) if templates else probes.rows
        encoded = search.Block.of_probes(self.matcher, probes.stored, numbers, probes.undirected, mirror)
        if templates:
            entries, blocks = self._templates(templates, allowed, probes.rows)
            found = search.nearest(self.matcher, encoded, blocks, k)
            described = entries.iloc[np.concatenate([one.numbers for one in found])]
        else:
            blocks = self._blocks or search.sequence_blocks(self.collection, self.matcher, np.flatnonzero(allowed))
            found = search.nearest(self.matcher, encoded, blocks, k, allowed)
            rows = np.concatenate([one.numbers for one in found])
            described = self.collection.table.iloc[rows][self.collection.labels]
        return self._table(probes.ids, found, described, threshold, encoded.images is not None)

    def _templates(
        self, label: str, allowed: np.ndarray, probes: np.ndarray
    ) -> tuple[pd.DataFrame, Iterable[search.Block]]:
        values = self.collection.column(label)
        rows = np.setdiff1d(np.flatnonzero(allowed & (values != "")), probes)
        if len(rows) == 0:
            raise InputError(f"No sequence but the probes has a {label} to make templates from.")
        classes, names = pd.factorize(values[rows], sort=True)
        entries = pd.DataFrame({"sequences": np.bincount(classes)}, pd.Index(names, name=label))
        return entries, search.template_blocks(self.collection, self.matcher, rows, classes)

    def _table(
        self,
        ids: Sequence[str],
        found: list[search.Neighbours],
        entries: pd.DataFrame,
        threshold: float | None,
        mirror: bool,
    ) -> pd.DataFrame:
        counts, shares = [len(one.numbers) for one in found], np.concatenate([one.shares for one in found])
        distances = shares.sum(axis=1)
        columns = {
            "probe": np.repeat(np.array(ids, object), counts),
            "rank": np.concatenate([np.arange(1, count + 1) for count in counts]),
            entries.index.name: entries.index.to_numpy(),
            "distance": distances,
        }
        if threshold is not None:
            columns["accepted"] = distances <= threshold
        if mirror:
            columns["mirrored"] = np.concatenate([one.mirrored for one in found])
        parts = {f"share_{part}": values for part, values in zip(self.matcher.parts, shares.T, strict=False)}
        taken = {*columns, *parts}
        labels = {f"label_{name}" if name in taken else name: values.to_numpy() for name, values in entries.items()}
        return pd.DataFrame(columns | labels | parts)

    def _probes(self, probe: Probe) -> _Probes:
        if isinstance(probe, np.ndarray) and probe.dtype.kind not in "OUT":
            return self._computed(probe)
        listed = [probe] if isinstance(probe, str | os.PathLike) or not isinstance(probe, Iterable) else list(probe)
        if not listed or not all(isinstance(item, str | os.PathLike) for item in listed):
            raise InputError("A probe is a stored id, a path, a list of those, or an array of frames.")
        located = [self._stored_rows(item) for item in listed]
        if all(len(rows) for rows in located):
            return self._stored(np.concatenate(located))
        parts = [self._stored(r) if len(r) else self._computed(item) for item, r in zip(listed, located, strict=True)]
        rows, undirected = np.concatenate([p.rows for p in parts]), np.concatenate([p.undirected for p in parts])
        return _Probes([id for part in parts for id in part.ids], rows, join([p.stored for p in parts]), undirected)

    def _stored_rows(self, probe: str | os.PathLike[str]) -> np.ndarray:
        """The sequence with this id, or those of the input that has it. Empty for a place to read from."""
        collection = self.collection
        if not isinstance(probe, str):
            return np.zeros(0, int)
        for id in (probe, probe.replace("\\", "/").rstrip("/")):
            if id in collection.table.index:
                return collection.rows_of([id])
            if collection.method.several and len(rows := np.flatnonzero(collection.column("input") == id)):
                return collection.rows_of(collection.ids[rows].tolist())
        if "://" not in probe and not os.path.exists(os.path.expanduser(probe)):
            raise InputError(f"{probe!r} is neither a stored id nor a path. Ids look like {collection.ids[0]!r}.")
        return np.zeros(0, int)

    def _stored(self, rows: np.ndarray) -> _Probes:
        ids = self.collection.ids[rows].tolist()
        if seen := set(ids).intersection(self.matcher.fitted_on):
            warnings.warn(f"The matcher was fitted on {min(seen)!r}, so its matches look too good.", stacklevel=2)
        return _Probes(ids, rows, self.collection.read(self.matcher.arrays, rows), self.collection.undirected[rows])

    def _computed(self, location: str | os.PathLike[str] | np.ndarray) -> _Probes:
        from gpu_topsig.sweep.probes import compute_probes

        ids, columns = compute_probes(location, self.collection.configuration, self.matcher.device.kind)
        undirected = self.collection.undirected_among(columns)
        stored = {name: columns[name] for name in self.matcher.arrays}
        names = ids if isinstance(location, np.ndarray) else [_named(location, id) for id in ids]
        return _Probes(names, np.full(len(ids), NEW), stored, undirected)


def _named(location: str | os.PathLike[str], id: str) -> str:
    """The path as it was given, then the id, less the name that it starts with if the path is itself an input."""
    given, first = os.fspath(location).rstrip("/"), re.split("[/#]", id)[0]
    name = os.path.basename(given)
    return given + id.removeprefix(first) if name == first or name.startswith(f"{first}.") else f"{given}/{id}"


def distance_table(
    collection: Collection,
    matcher: Matcher,
    first: Sequence[str] | filters.Filter,
    second: Sequence[str] | filters.Filter,
) -> pd.DataFrame:
    rows = _rows(collection, first)
    columns = rows if second is None else _rows(collection, second)
    matrix = search.distance_matrix(as_distance(matcher), collection, rows, columns)
    return pd.DataFrame(matrix, collection.table.index[rows], collection.table.index[columns], copy=False)


def _rows(collection: Collection, chosen: Any) -> np.ndarray:
    """From an id, some ids, or a filter."""
    if isinstance(chosen, str):
        return collection.rows_of([chosen])
    if isinstance(chosen, Iterable) and not isinstance(chosen, Mapping) and all(isinstance(id, str) for id in chosen):
        return collection.rows_of(list(chosen))
    return np.flatnonzero(filters.choose(collection, chosen, collection.current, "these distances"))


def as_distance(matcher: Matcher) -> DistanceMatcher:
    if not isinstance(matcher, DistanceMatcher):
        raise InputError(f"{matcher.name} is a classifier, with no distance between sequences. `evaluate` can use it.")
    if matcher.learns and not matcher.state:
        raise InputError(
            f"{matcher.name} must be fitted first. Use `fit`, and give its result or its file as the matcher."
        )
    return matcher
