"""Queries and distance matrices, from the probes that a user names to a table with ids and labels."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from pathlib import PurePath
from typing import Self, TypeAlias, cast

import numpy as np
import pandas as pd

from gpu_topsig.backend.devices import DeviceChoice
from gpu_topsig.backend.interchange import as_host_array, is_array
from gpu_topsig.columns import Columns, join, label_columns, take
from gpu_topsig.errors import InputError, warn
from gpu_topsig.readers.paths import as_url
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.duplicates import ContentHashes, hashes_of, sequence_numbers, was_fitted_on
from gpu_topsig.recognition.embeddings import Embeddings, embeddings_as_probes
from gpu_topsig.recognition.matchers import require_distance
from gpu_topsig.recognition.matchers.base import Matcher
from gpu_topsig.recognition.search.neighbours import (
    Block,
    Neighbours,
    distance_matrix,
    nearest_neighbours,
    sequence_blocks,
    template_blocks,
)
from gpu_topsig.recognition.sequences import SequenceSet, naming_incompatible, overlapping

IdOrPath: TypeAlias = str | os.PathLike[str]
Probe: TypeAlias = IdOrPath | np.ndarray | Sequence[IdOrPath | np.ndarray] | pd.Index

NOT_STORED = -1  # the row of a probe that is not in the store
TEXT_KINDS = "OUT"  # NumPy's codes for the types of array that hold ids or paths

LOADED_SCALE = 8  # loaded blocks are larger than streamed ones, so that each keeps many cores or a GPU busy


class Index:
    """The sequences that a query searches, as a store's `load` returns them.

    They are read again for each query, until they are loaded.

    Parameters
    ----------
    collection : Collection
        The sequences.
    matcher : DistanceMatcher
        What compares them. If it learns, it must have been fitted.
    where : dict or list of dict, optional
        A filter. Only the sequences that pass it are searched.

    Examples
    --------
    >>> ts.open_store("topsig-demo/walks.zarr").load(where={"take": "01"}, device="cpu")
    <Index of 4 sequences (defaults), by located on CPU>
    """

    def __init__(self, collection: SequenceSet, matcher: Matcher, where: filters.Filter = None) -> None:
        self.collection = collection
        self.matcher = require_distance(matcher)
        self._searched = filters.choose(collection, where, filters.eligible(collection, where), "the gallery")
        self._any_undirected = bool((collection.undirected & self._searched).any())
        self._blocks: list[Block] | None = None

    def __len__(self) -> int:
        return int(self._searched.sum())

    def __repr__(self) -> str:
        device = self.matcher.device.name
        return f"<Index of {len(self):,} sequences ({self.collection.name}), by {self.matcher.name} on {device}>"

    def load(self) -> Self:
        """Read the sequences into the device's memory, and keep them there.

        Returns
        -------
        Index
            This index.

        Examples
        --------
        >>> everyone = ts.open_store("topsig-demo/walks.zarr").load()
        >>> len(Index(everyone.collection, everyone.matcher, where={"subject": "001"}).load())
        4
        """
        rows = np.flatnonzero(self._searched)
        self._blocks = list(sequence_blocks(self.collection, self.matcher, rows, LOADED_SCALE))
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
        """Find the `k` nearest sequences to each probe, exactly.

        Parameters
        ----------
        probe : str, path, ndarray, or a list of those
            A stored id, which is left out of its own result with any clips that overlap it. A path or an array of
            frames is computed with the store's parameters.
        k : int, default 5
            How many neighbours each probe gets.
        where : dict or list of dict, optional
            A filter that narrows this search further.
        threshold : float, optional
            Adds the column "accepted", which is false beyond this distance. To turn strangers away, use `identify`.
        templates : str, optional
            A label, such as "subject". Its values are ranked by their sequences' means, in place of sequences.
            Each view has a mean of its own, and the nearest counts.

        Returns
        -------
        DataFrame
            Up to `k` rows for each probe. The columns are probe, rank, sequence, distance, the neighbour's labels,
            and the shares that add up to the distance. Where mirror images were tried, "mirrored" says which won.

        Examples
        --------
        >>> index = ts.open_store("topsig-demo/walks.zarr").load()
        >>> index.query("001/nm-01/090", k=1)[["probe", "rank", "subject"]]
                   probe  rank subject
        0  001/nm-01/090     1     001
        """
        if not isinstance(k, Integral) or k < 1:
            raise InputError(f"k must be a whole number from 1, not {k!r}.")
        if threshold is not None and (not isinstance(threshold, Real) or np.isnan(threshold)):
            raise InputError(f"The threshold must be a distance, not {threshold!r}.")
        probes = find_probes(self.collection, self.matcher, probe)
        allowed = filters.choose(self.collection, where, self._searched, "the gallery") if where else self._searched
        # A search skips the entry that has the probe's own number, and a template's number is no row.
        numbers = np.full(len(probes.rows), NOT_STORED) if templates else probes.rows
        mirror = self._any_undirected or bool(probes.undirected.any())
        encoded = Block.encode(self.matcher, probes.stored, numbers, probes.undirected, mirror=mirror)
        own = [np.array([row]) if row == NOT_STORED else overlapping(self.collection, row) for row in probes.rows]
        if templates:
            neighbours, entries = self._nearest_templates(encoded, k, allowed, templates, without=np.concatenate(own))
        else:
            neighbours, entries = self._nearest_sequences(encoded, k, allowed, without=own)
        return self._table(probes.ids, neighbours, entries, threshold, show_mirrored=encoded.images is not None)

    def _nearest_sequences(
        self, probes: Block, k: int, allowed: np.ndarray, without: list[np.ndarray]
    ) -> tuple[list[Neighbours], pd.DataFrame]:
        """Each probe's neighbours, less the rows that it is `without`, and the id and labels of each in turn."""
        blocks = self._blocks or sequence_blocks(self.collection, self.matcher, np.flatnonzero(allowed))
        with naming_incompatible(self.collection):
            enough = k + max(map(len, without)) - 1
            neighbours = nearest_neighbours(self.matcher, probes, blocks, enough, allowed)
        if enough > k:
            pairs = zip(neighbours, without, strict=True)
            neighbours = [found[np.flatnonzero(~np.isin(found.numbers, own))[:k]] for found, own in pairs]
        rows = np.concatenate([found.numbers for found in neighbours])
        labels = self.collection.table.iloc[rows][self.collection.labels]
        return neighbours, labels.rename(columns=label_columns(labels, ["sequence"])).reset_index(names="sequence")

    def _nearest_templates(
        self, probes: Block, k: int, allowed: np.ndarray, label: str, without: np.ndarray
    ) -> tuple[list[Neighbours], pd.DataFrame]:
        """Each probe's nearest values of a label, and a row for each of them that describes its nearest template."""
        values = self.collection.column(label)
        rows = np.setdiff1d(np.flatnonzero(allowed & (values != "")), without)
        if len(rows) == 0:
            raise InputError(f"No sequence but the probes has a {label} to make templates from.")
        apart = [name for name in filters.labels_kept_apart(self.collection) if name != label]
        numbers = filters.template_numbers(self.collection, [label, *apart])[rows]
        _, first_members, templates = np.unique(numbers, return_index=True, return_inverse=True)
        names = label_columns([label, *apart], ["sequences"])
        entries = pd.DataFrame(
            {column: self.collection.column(name)[rows[first_members]] for name, column in names.items()}
        )
        entries["sequences"] = np.bincount(templates)

        classes, _ = pd.factorize(entries[names[label]])
        enough = k * int(np.bincount(classes).max())  # so many templates hold at least k classes
        blocks = template_blocks(self.collection, self.matcher, rows, templates)
        neighbours = []
        for found in nearest_neighbours(self.matcher, probes, blocks, enough):
            _, first_of_each_class = np.unique(classes[found.numbers], return_index=True)
            neighbours.append(found[np.sort(first_of_each_class)[:k]])
        return neighbours, entries.iloc[np.concatenate([found.numbers for found in neighbours])]

    def _table(
        self,
        probe_ids: Sequence[str],
        neighbours: list[Neighbours],
        entries: pd.DataFrame,
        threshold: float | None,
        show_mirrored: bool,
    ) -> pd.DataFrame:
        counts = [len(found) for found in neighbours]
        everyone = Neighbours.concatenate(neighbours)
        columns = {
            "probe": np.repeat(np.array(probe_ids, object), counts),
            "rank": np.concatenate([np.arange(1, count + 1) for count in counts]),
            "distance": everyone.distances,
        }
        if threshold is not None:
            columns["accepted"] = everyone.distances <= threshold
        if show_mirrored:
            columns["mirrored"] = everyone.mirrored
        by_part = zip(self.matcher.parts, everyone.shares.T, strict=False)  # a matcher may have no parts
        shares = {f"share_{part}": values for part, values in by_part}
        names = label_columns(entries, [*columns, *shares])
        table = pd.DataFrame(columns | {names[name]: values.to_numpy() for name, values in entries.items()} | shares)
        who = names[entries.columns[0]]  # the id, or the template's label, which goes beside the rank
        table.insert(2, who, table.pop(who))
        return table


def distance_table(
    collection: SequenceSet,
    matcher: Matcher,
    first: Sequence[str] | filters.Filter,
    second: Sequence[str] | filters.Filter,
) -> pd.DataFrame:
    """The distances between some sequences and some others, by id. If `second` is None, it is the same as `first`."""
    rows = _rows_chosen(collection, first)
    columns = rows if second is None else _rows_chosen(collection, second)
    with naming_incompatible(collection):
        matrix = distance_matrix(require_distance(matcher), collection, rows, columns)
    ids = collection.table.index
    return pd.DataFrame(matrix, index=ids[rows], columns=ids[columns], copy=False)


def _rows_chosen(collection: SequenceSet, chosen: Sequence[str] | filters.Filter) -> np.ndarray:
    """The rows of an id, of some ids, or of the sequences that pass a filter."""
    if isinstance(chosen, str):
        return collection.rows_of([chosen])
    if isinstance(chosen, Iterable) and not isinstance(chosen, Mapping):
        items = list(chosen)
        if all(isinstance(item, str) for item in items):
            return collection.rows_of(cast(list[str], items))
    return filters.comparable_rows(collection, cast(filters.Filter, chosen), "these distances")


# Finding probes, in the store or in new input


@dataclass(frozen=True)
class Probes:
    """Some probes, with an item or a row for each."""

    ids: Sequence[str]
    rows: np.ndarray  # in the collection, or NOT_STORED
    stored: Columns  # the arrays that the matcher compares
    undirected: np.ndarray  # whether it may face either way
    facts: Columns  # by name

    @classmethod
    def concatenate(cls, parts: Sequence[Probes]) -> Probes:
        """The probes of each part in turn."""
        return cls(
            ids=[id for part in parts for id in part.ids],
            rows=np.concatenate([part.rows for part in parts]),
            stored=join([part.stored for part in parts]),
            undirected=np.concatenate([part.undirected for part in parts]),
            facts=join([part.facts for part in parts]),
        )


def find_probes(collection: SequenceSet, matcher: Matcher, probe: Probe) -> Probes:
    """Read the probes that are stored, and compute the others."""
    if is_array(probe):
        probe = as_host_array(probe)
    if isinstance(probe, np.ndarray) and probe.dtype.kind not in TEXT_KINDS:
        return _compute(collection, matcher, probe)
    items = _listed(probe)
    stored_rows = [_stored_rows(collection, item) for item in items]
    if all(len(rows) for rows in stored_rows):
        return _read(collection, matcher, np.concatenate(stored_rows))
    parts = []
    for place, (item, rows) in enumerate(zip(items, stored_rows, strict=True)):
        if len(rows):
            parts.append(_read(collection, matcher, rows))
        elif isinstance(item, np.ndarray):
            parts.append(_compute_listed_array(collection, matcher, item, name=f"array {place}"))
        else:
            parts.append(_compute(collection, matcher, item))
    return Probes.concatenate(parts)


def stored_probes(collection: SequenceSet, matcher: Matcher, rows: np.ndarray) -> Probes:
    """Read these rows of the collection."""
    return Probes(
        ids=collection.ids[rows].tolist(),
        rows=rows,
        stored=collection.read(matcher.arrays, rows),
        undirected=collection.undirected[rows],
        facts=take(collection.facts, rows),
    )


def _listed(probe: Probe) -> list[IdOrPath | np.ndarray]:
    if isinstance(probe, str | os.PathLike):
        return [probe]
    given = probe if isinstance(probe, Iterable) else []
    items = [as_host_array(item) if is_array(item) and not isinstance(item, str) else item for item in given]
    if not items or not all(isinstance(item, str | os.PathLike | np.ndarray) for item in items):
        raise InputError("A probe is a stored id, a path or an array of frames, or a list of those.")
    return items


def _stored_rows(collection: SequenceSet, probe: IdOrPath | np.ndarray) -> np.ndarray:
    """The row of the sequence with this id, or those of the input that has it. There are none for new input."""
    no_rows = np.zeros(0, int)
    if not isinstance(probe, str):
        return no_rows
    as_posix = probe.replace("\\", "/").rstrip("/")
    for id in (probe, as_posix):
        if id in collection.table.index:
            return collection.rows_of([id])
        if collection.method.several:
            of_input = collection.inputs == id
            if of_input.any():
                return _usable_rows(collection, np.flatnonzero(of_input))
    if not _is_place(probe, collection):
        raise InputError(f"{probe!r} is neither a stored id nor a path. Ids look like {collection.ids[0]!r}.")
    return no_rows


def _usable_rows(collection: SequenceSet, rows: np.ndarray) -> np.ndarray:
    """As for a path, one refused pass of a recording does not stop the others."""
    usable, refused = rows[collection.ok[rows]], rows[~collection.ok[rows]]
    if len(usable) == 0:
        return collection.rows_of(collection.ids[rows].tolist())  # which raises, and says why
    if len(refused):
        first = collection.table.iloc[refused[0]]
        warn(f"Skipped {len(refused):,} of the probes, such as {first.name}. {first['reason']}")
    return usable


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
        facts={name: values for name, values in collection.facts_among(columns).items() if name in collection.facts},
    )


def _compute_listed_array(collection: SequenceSet, matcher: Matcher, array: np.ndarray, name: str) -> Probes:
    """An array has no name of its own, so its sequences and any error take this one."""
    try:
        probes = _compute(collection, matcher, array)
    except InputError as error:
        raise InputError(f"In the list of probes, {name} cannot be used. {error}") from error
    if collection.method.several:  # its sequences keep their numbers, though one of them be skipped
        return replace(probes, ids=[name + "".join(id.partition("#")[1:]) for id in probes.ids])
    count = len(probes.ids)
    return replace(probes, ids=[name] if count == 1 else [f"{name}#{number}" for number in range(1, count + 1)])


def _warn_if_fitted_on(matcher: Matcher, ids: Sequence[str], hashes: np.ndarray) -> None:
    fitted_on = was_fitted_on(matcher, ids, hashes)
    if fitted_on.any():
        first = ids[int(fitted_on.argmax())]
        warn(f"The matcher was fitted on {first!r}, so its matches look too good.")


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
