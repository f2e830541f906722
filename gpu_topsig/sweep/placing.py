"""Decides which of a store's sources a data set is, and so which rows a run speaks for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from gpu_topsig.errors import StoreError, TopsigError
from gpu_topsig.readers import paths as places
from gpu_topsig.store.attributes import SourceFolder, read_attributes
from gpu_topsig.store.erase import Erasures
from gpu_topsig.store.root import Store
from gpu_topsig.store.sources import (
    Contents,
    Member,
    Overlap,
    Placed,
    StoredSource,
    absolute_paths,
    are_related,
    holds,
    join_sources,
)
from gpu_topsig.sweep.inputs import DataSet, Folder

SourceChange: TypeAlias = Literal["none", "first", "added", "moved", "copy", "widened"]

# The contents of the inputs at some positions of the data set.
HashContents: TypeAlias = Callable[[np.ndarray], Contents]


@dataclass
class Match:
    """The source that a folder is, though the store has it at another place."""

    stored: StoredSource
    former: SourceFolder  # as the store recorded it
    kind: Literal["moved", "copy"]
    takes_its_place: bool  # as a fuller copy does too, if it is added


@dataclass
class Found:
    """One folder of the data set, in terms of the store's source that holds it."""

    folder: Folder
    placed: Placed
    rows: np.ndarray  # the stored rows at or below it
    other_rows: np.ndarray  # that source's other rows
    match: Match | None

    @property
    def is_only_a_copy(self) -> bool:
        """Whether the source stays at another place."""
        return self.match is not None and not self.match.takes_its_place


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


def place(store: Store, data: DataSet, hash_contents: HashContents, *, add: bool) -> Placement:
    """Find the data set among the store's sources. Raises if it is none of them, unless it is to be added."""
    stored = StoredSource.all_of(store)
    matches = _match_sources(stored, data.folders, hash_contents, add)
    incoming = [
        replace(folder.source, url=match.stored.source.url) if match else folder.source
        for folder, match in zip(data.folders, matches, strict=True)
    ]
    is_known = any(are_related(one.source.url, source.url) for one in stored for source in incoming)
    if stored and not is_known and not add:
        raise _another_data_set(store, data)

    members = [Member(one.source, one.paths, is_settled=True) for one in stored]
    members += [Member(source, one.paths, not stored) for source, one in zip(incoming, data.folders, strict=True)]
    sources, placed = join_sources(members)
    ids = np.array(store.ids, object)
    names = np.full(len(store), "", object)
    paths = np.full(len(store), "", object)
    for one, member in zip(stored, placed, strict=False):
        ids[one.rows] = sources[member.source].ids_of(member.paths)
        names[one.rows] = member.source
        paths[one.rows] = member.paths

    found = [_found(*one, names, paths) for one in zip(data.folders, placed[len(stored) :], matches, strict=True)]
    return Placement(sources, ids.tolist(), names, found, _change(stored, sources, found))


def _match_sources(
    stored: Sequence[StoredSource], folders: Sequence[Folder], hash_contents: HashContents, add: bool
) -> list[Match | None]:
    """For each folder, the source that it is a copy or a move of. That source is given any new place."""
    unclaimed = [one for one in stored if not any(_are_same(one.source.url, f.source.url) for f in folders)]
    matches: list[Match | None] = []
    for folder in folders:
        is_source = any(_are_same(one.source.url, folder.source.url) for one in stored)
        candidates = [] if is_source else unclaimed
        match = None if add else _as_move(candidates, folder, hash_contents)
        if match is None and not any(are_related(one.source.url, folder.source.url) for one in stored):
            match = _as_copy(candidates, folder, hash_contents, add)
        if match:
            unclaimed = [one for one in unclaimed if one is not match.stored]
        if match and match.takes_its_place:
            url = folder.source.url
            source = match.former.moved_to(url) if match.kind == "moved" else match.former
            match.stored.source = replace(source, url=url, input=folder.source.input)
        matches.append(match)
    return matches


def _as_move(candidates: Sequence[StoredSource], folder: Folder, hash_contents: HashContents) -> Match | None:
    """A run replaces the results that differ in a moved source, so one that is still at its place has not moved."""
    for one in candidates:
        if _is_gone(one.source.url) and _overlap(one, folder, hash_contents, sample=True).is_mostly_same:
            return Match(one, one.source, "moved", takes_its_place=True)
    return None


def _as_copy(
    candidates: Sequence[StoredSource], folder: Folder, hash_contents: HashContents, add: bool
) -> Match | None:
    """A copy changes no result. Unless it is added, it may lack none of the source's inputs, which would vanish."""
    for one in candidates:
        sampled = _overlap(one, folder, hash_contents, sample=True)
        if sampled.different or not sampled.same:
            continue
        overlap = _overlap(one, _without_erased(one, folder, hash_contents), hash_contents)
        if overlap.is_copy and (add or not overlap.only_stored):
            return Match(one, one.source, "copy", takes_its_place=add and overlap.only_other > 0)
    return None


def _overlap(stored: StoredSource, folder: Folder, hash_contents: HashContents, sample: bool = False) -> Overlap:
    return stored.overlap(folder.paths, lambda indices: hash_contents(folder.positions[indices]), sample=sample)


def _without_erased(stored: StoredSource, folder: Folder, hash_contents: HashContents) -> Folder:
    """A copy still has the inputs that were erased from the store."""
    erasures = Erasures(stored.store)
    if not erasures.marks:
        return folder
    further = np.setdiff1d(np.arange(len(folder.paths)), stored.indices_in(folder.paths))
    contents = hash_contents(folder.positions[further])
    in_source = np.array(absolute_paths(stored.source, folder.paths), object)[further]
    erased = further[erasures.hold(contents) | erasures.are_in_place(in_source, contents)]
    return Folder(
        folder.source, np.delete(np.array(folder.paths, object), erased).tolist(), np.delete(folder.positions, erased)
    )


def _is_gone(url: str) -> bool:
    """Format 1 recorded a mask store in place of the folder behind it, so a store counts as gone too."""
    try:
        if not places.is_folder(url):
            return not places.is_file(url)
        return not any(places.list_names(url)) or read_attributes(url) is not None
    except (OSError, TopsigError):  # it is out of reach, and may well be there
        return False


def _found(folder: Folder, placed: Placed, match: Match | None, names: np.ndarray, paths: np.ndarray) -> Found:
    of_source = np.flatnonzero(names == placed.source)
    is_below = np.array([places.is_within(path, placed.below) for path in paths[of_source]], bool)
    return Found(folder, placed, rows=of_source[is_below], other_rows=of_source[~is_below], match=match)


def _change(stored: Sequence[StoredSource], sources: dict[str, SourceFolder], found: Sequence[Found]) -> SourceChange:
    urls = {source.url for source in sources.values()}
    if not stored:
        return "first"
    if any(one.source.url not in urls for one in stored):
        return "widened"
    if len(sources) > len(stored):
        return "added"
    # A move that a mask store has followed is no news to a store that reads it.
    kinds = (one.match.kind for one in found if one.match and one.match.former.input != one.folder.source.input)
    return next(kinds, "none")


def _are_same(first: str, second: str) -> bool:
    return holds(first, second) and holds(second, first)


def _another_data_set(store: Store, data: DataSet) -> StoreError:
    filled_from = " and ".join(source.url for source in store.sources)
    return StoreError(
        f"{data.url} seems to be another data set than the one in {store.url}, which came from {filled_from}. "
        "To enrol it there as well, use --add. If the data set has moved here, its old place must be gone first. "
        "Else name a new store."
    )
