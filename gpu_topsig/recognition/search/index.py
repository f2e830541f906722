"""Queries and distance matrices, as tables with ids and labels."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Self, cast

import numpy as np
import pandas as pd

from gpu_topsig.columns import label_columns
from gpu_topsig.errors import InputError
from gpu_topsig.recognition import filters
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
from gpu_topsig.recognition.search.probes import NOT_STORED, Probe, find_probes
from gpu_topsig.recognition.sequences import SequenceSet, naming_incompatible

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
        probe : str, path, ndarray, or list of str and path
            A stored id, which is left out of its own result. A path or an array of frames is computed with the
            store's parameters.
        k : int, default 5
            How many neighbours each probe gets.
        where : dict or list of dict, optional
            A filter that narrows this search further.
        threshold : float, optional
            Adds the column "accepted", which is false beyond this distance.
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
        if templates:
            neighbours, entries = self._nearest_templates(encoded, k, allowed, label=templates, without=probes.rows)
        else:
            neighbours, entries = self._nearest_sequences(encoded, k, allowed)
        return self._table(probes.ids, neighbours, entries, threshold, show_mirrored=encoded.images is not None)

    def _nearest_sequences(self, probes: Block, k: int, allowed: np.ndarray) -> tuple[list[Neighbours], pd.DataFrame]:
        """Each probe's neighbours, and the id and labels of each of them in turn."""
        blocks = self._blocks or sequence_blocks(self.collection, self.matcher, np.flatnonzero(allowed))
        with naming_incompatible(self.collection):
            neighbours = nearest_neighbours(self.matcher, probes, blocks, k, allowed)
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
