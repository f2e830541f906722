"""Decides which of a store's sources a data set is, and so which rows a run speaks for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from gpu_topsig.errors import StoreError
from gpu_topsig.readers.places import is_within
from gpu_topsig.store.erasing import stored_hashes
from gpu_topsig.store.layout import CONTENT_HASH
from gpu_topsig.store.root import Store
from gpu_topsig.store.sources import Member, Placed, SourceFolder, holds, join_sources
from gpu_topsig.sweep.changes import sample_of
from gpu_topsig.sweep.inputs import DataSet, Folder

SourceChange: TypeAlias = Literal["none", "first", "added", "moved", "widened"]

# The content hashes of the inputs at some positions of the data set.
HashContents: TypeAlias = Callable[[np.ndarray], np.ndarray]


@dataclass
class Found:
    """One folder of the data set, in terms of the store's source that holds it."""

    folder: Folder
    placed: Placed
    rows: np.ndarray  # the stored rows at or below it
    other_rows: np.ndarray  # that source's other rows


@dataclass
class Placement:
    """A store's sources and ids, as they are once the data set is part of it."""

    sources: dict[str, SourceFolder]
    stored_ids: list[str]  # they differ from the store's where a source has been widened
    stored_sources: np.ndarray  # the name of each row's source
    found: list[Found]
    change: SourceChange

    def of_inputs(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """For each of the data set's inputs: its id in the store, and the name of its source."""
        ids = np.empty(count, object)
        names = np.empty(count, object)
        for found in self.found:
            ids[found.folder.positions] = self.sources[found.placed.source].ids_of(found.placed.paths)
            names[found.folder.positions] = found.placed.source
        return ids, names


@dataclass
class StoredSource:
    """A source of the store, with its rows and their paths."""

    source: SourceFolder
    rows: np.ndarray
    paths: list[str]

    @classmethod
    def all_of(cls, store: Store) -> list[StoredSource]:
        """Those that have any rows."""
        names = store.catalogue.read("source")
        stored = []
        for source in store.sources:
            rows = np.flatnonzero(names == source.name)
            if len(rows):
                stored.append(cls(source, rows, source.paths_of([store.ids[row] for row in rows.tolist()])))
        return stored

    def in_common(self, folder: Folder) -> tuple[np.ndarray, np.ndarray]:
        """The rows whose paths the folder has too, and their positions in the data set."""
        position_of = dict(zip(folder.paths, folder.positions.tolist(), strict=True))
        positions = np.array([position_of.get(path, -1) for path in self.paths])
        return self.rows[positions >= 0], positions[positions >= 0]


def place(store: Store, data: DataSet, hash_contents: HashContents, *, add: bool) -> Placement:
    """Find the data set among the store's sources. Raises if it is none of them, unless it is to be added."""
    stored = StoredSource.all_of(store)
    has_moved = _follow_moves(store, stored, data.folders, hash_contents)
    is_known = any(_are_related(one.source.url, folder.source.url) for one in stored for folder in data.folders)
    if stored and not is_known and not add:
        raise _another_data_set(store, data)

    members = [Member(one.source, one.paths, is_settled=True) for one in stored]
    members += [Member(folder.source, folder.paths, is_settled=not stored) for folder in data.folders]
    sources, placed = join_sources(members)
    ids = np.array(store.ids, object)
    names = np.full(len(store), "", object)
    paths = np.full(len(store), "", object)
    for one, member in zip(stored, placed, strict=False):
        ids[one.rows] = sources[member.source].ids_of(member.paths)
        names[one.rows] = member.source
        paths[one.rows] = member.paths

    found = [_found(*pair, names, paths) for pair in zip(data.folders, placed[len(stored) :], strict=True)]
    change = _change(stored, sources, has_moved)
    return Placement(sources, ids.tolist(), names, found, change)


def agreement(store: Store, folder: Folder, hash_contents: HashContents, stored: StoredSource) -> float:
    """The share of a sample of the paths in both whose contents are the same. It is 1 if none has a result."""
    rows, positions = stored.in_common(folder)
    if len(rows) == 0:
        return 0.0
    contents = stored_hashes(store, CONTENT_HASH)[rows]
    known = np.flatnonzero(contents)
    sample = known[sample_of(len(known))]
    return float(np.mean(hash_contents(positions[sample]) == contents[sample])) if len(sample) else 1.0


def _follow_moves(
    store: Store, stored: Sequence[StoredSource], folders: Sequence[Folder], hash_contents: HashContents
) -> bool:
    """Give each source that has moved its new place, and say whether any has."""
    unclaimed = [one for one in stored if not any(_are_same(one.source.url, f.source.url) for f in folders)]
    has_moved = False
    for folder in folders:
        if any(_are_same(one.source.url, folder.source.url) for one in stored):
            continue
        moved = next((one for one in unclaimed if _is_moved(store, one, folder, hash_contents)), None)
        if moved is not None:
            unclaimed = [one for one in unclaimed if one is not moved]
            has_moved |= moved.source.input != folder.source.input
            moved.source = replace(moved.source.moved_to(folder.source.url), input=folder.source.input)
    return has_moved


def _is_moved(store: Store, stored: StoredSource, folder: Folder, hash_contents: HashContents) -> bool:
    """Whether a folder has at least half of a source's present inputs, under their paths and with their contents."""
    rows, _ = stored.in_common(folder)
    present = int(np.count_nonzero(~store.vanished()[stored.rows]))
    return 2 * len(rows) >= present and agreement(store, folder, hash_contents, stored) >= 0.5


def _found(folder: Folder, placed: Placed, names: np.ndarray, paths: np.ndarray) -> Found:
    of_source = np.flatnonzero(names == placed.source)
    is_below = np.array([is_within(path, placed.below) for path in paths[of_source]], bool)
    return Found(folder, placed, rows=of_source[is_below], other_rows=of_source[~is_below])


def _change(stored: Sequence[StoredSource], sources: dict[str, SourceFolder], has_moved: bool) -> SourceChange:
    urls = {source.url for source in sources.values()}
    if not stored:
        return "first"
    if any(one.source.url not in urls for one in stored):
        return "widened"
    if len(sources) > len(stored):
        return "added"
    return "moved" if has_moved else "none"


def _are_same(first: str, second: str) -> bool:
    return holds(first, second) and holds(second, first)


def _are_related(first: str, second: str) -> bool:
    return holds(first, second) or holds(second, first)


def _another_data_set(store: Store, data: DataSet) -> StoreError:
    filled_from = " and ".join(source.url for source in store.sources)
    return StoreError(
        f"{data.url} seems to be another data set than the one in {store.url}, which came from {filled_from}. "
        "To enrol it there as well, use --add. Else name a new store."
    )
