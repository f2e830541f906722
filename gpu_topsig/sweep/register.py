"""Gives each input of a data set its row in the store, and its labels.

That takes three steps, each of which has a section below: matching the data set with the store's sources, keeping out
the inputs that were erased, and labelling.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal, TypeAlias

import numpy as np

from gpu_topsig.errors import InputError, StoreError, TopsigError
from gpu_topsig.readers.labels import (
    PATH_ORIGIN,
    UNKNOWN_ORIGIN,
    Labelling,
    LabelRule,
    Origins,
    combined,
    named_rules,
    subjects_among,
    with_rules,
)
from gpu_topsig.readers.paths import is_file, is_folder, is_within, list_names
from gpu_topsig.store.erase import Erasures
from gpu_topsig.store.files import Lease
from gpu_topsig.store.layout import LISTING_HASH, Configuration, origin_columns
from gpu_topsig.store.rewrite import Piece, rewrite
from gpu_topsig.store.root import SourceFolder, Store, read_attributes, sources_record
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
    root_of,
    stored_fingerprints,
)
from gpu_topsig.sweep.inputs import DataSet, Folder
from gpu_topsig.sweep.plan import NOT_FOUND, Inspector, refuse_replaced_data_set, refuse_to_replace

SourceChange: TypeAlias = Literal["none", "first", "added", "moved", "copy", "widened"]


@dataclass(frozen=True)
class RegistrationOptions:
    """What a run says about its inputs and their labels, as `gpu_topsig.run` describes."""

    recheck: bool = False
    add: bool = False
    readmit: bool = False
    pattern: str | None = None
    label_table: str | None = None
    forget_labels: bool = False


class Registration:
    """What the store's catalogue is to become. Nothing is written before `write`, so a run may still be refused."""

    def __init__(self, store: Store, inspector: Inspector, options: RegistrationOptions) -> None:
        self._store = store
        self._data = data = inspector.data
        self._add = options.add
        self.matching = matching = _match_sources(store, inspector, options.add)
        ids, sources = matching.of_inputs(len(data.ids))
        stored_positions, unknown = _match_ids(matching, ids, sources)

        erased, self._marks = _exclude_erased(store, matching, inspector, stored_positions, options.readmit)
        stored_positions[np.isin(stored_positions, erased)] = NOT_FOUND
        new = np.setdiff1d(unknown, erased)
        self.positions = np.concatenate([stored_positions, new])  # of each row, the new ones included
        self.new_ids: list[str] = ids[new].tolist()
        self.erased = len(erased)
        self._sources = np.concatenate([matching.stored_sources, sources[new]])
        self._origins = _label_rows(store, data, matching, self.positions, options)
        self.labels = list(map(combined, self._origins))

        if store.configurations and not options.recheck:
            refuse_replaced_data_set(store, inspector, self.positions, moved=matching.change == "moved")
            if options.add:
                refuse_to_replace(store, inspector, self.positions)

    def write(self, lease: Lease, configurations: Sequence[Configuration]) -> None:
        """Record the sources, the new rows, the labels and any new configurations."""
        for name in (configuration.label_used for configuration in configurations):
            if name and not any(name in of_input for of_input in self.labels):
                known = ", ".join(dict.fromkeys(chain.from_iterable(self.labels))) or "none"
                raise InputError(f"The parameters name a label {name!r}, which no sequence has. Their labels: {known}.")
        store = self._store
        attributes = sources_record(self._sources_as_read(), set(self._sources)) | {"erased": sorted(self._marks)}
        renamed = {"sequence": np.array(self.matching.stored_ids, object), "source": self.matching.stored_sources}
        if any((store.catalogue.read(name) != column).any() for name, column in renamed.items()):
            rewrite(store, lease, [Piece.whole(store)], store.catalogue.read_all() | renamed, attributes)
        store.add_inputs(self.new_ids, self._sources[len(store) :].tolist(), **attributes)
        store.update_catalogue(origin_columns(self._origins))
        store.add_configurations(configurations)

    def mark_vanished(self, unreadable: list[int]) -> None:
        """Record which rows' inputs are gone. Only those at or below the data set's folders are judged."""
        vanished = self._store.vanished()
        if not self._add:
            for found in self.matching.found:
                vanished[found.rows] = True
        present = self.positions != NOT_FOUND
        vanished[present] = False if self._data.vanished is None else self._data.vanished[self.positions[present]]
        vanished[unreadable] = True
        self._store.update_catalogue({"vanished": vanished})

    def shared_subjects(self) -> int:
        """How many subjects the inputs of a source that is added or widened have in common with the old."""
        if self.matching.change not in ("added", "widened"):
            return 0
        old = len(self.matching.stored_ids)
        return len(subjects_among(self.labels[:old]) & subjects_among(self.labels[old:]))

    def _sources_as_read(self) -> list[SourceFolder]:
        """The sources, with this data set as the input of those that it holds whole."""
        whole = {one.placed.source for one in self.matching.found if not one.placed.below and not one.is_only_a_copy}
        sources = self.matching.sources.values()
        return [replace(source, input=self._data.url) if source.name in whole else source for source in sources]


def _match_ids(matching: SourceMatching, ids: np.ndarray, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The position of each stored row's input, and the positions of the inputs that have no row."""
    unmatched = {id: position for position, id in enumerate(ids.tolist())}
    positions = np.array([unmatched.pop(id, NOT_FOUND) for id in matching.stored_ids], np.int64)
    present = np.flatnonzero(positions != NOT_FOUND)
    clashing = present[matching.stored_sources[present] != sources[positions[present]]]
    if len(clashing):
        raise StoreError(f"Inputs of two sources would both have the id {ids[positions[clashing[0]]]!r}. Rename one.")
    if len(set(matching.stored_ids)) < len(positions) or len(unmatched) + len(present) < len(ids):
        raise StoreError("Inputs of two sources would have the same id. Rename one of their folders.")
    return positions, np.array(list(unmatched.values()), np.int64)


# Source matching: which of the store's sources the data set is, and so which rows a run speaks for


@dataclass
class SourceMatch:
    """The source that a folder is, though the store has it at another place."""

    stored: StoredSource
    former: SourceFolder  # as the store recorded it
    kind: Literal["moved", "copy"]
    takes_its_place: bool  # as a fuller copy does too, if it is added


@dataclass
class FoundFolder:
    """One folder of the data set, in terms of the store's source that holds it."""

    folder: Folder
    placed: Placed
    rows: np.ndarray  # the stored rows at or below it
    other_rows: np.ndarray  # that source's other rows
    match: SourceMatch | None

    @property
    def is_only_a_copy(self) -> bool:
        """Whether the source stays at another place."""
        return self.match is not None and not self.match.takes_its_place


@dataclass
class SourceMatching:
    """A store's sources and ids, as they are once the data set is part of it."""

    sources: dict[str, SourceFolder]
    stored_ids: list[str]  # they differ from the store's where a source has been widened
    stored_sources: np.ndarray  # the name of each row's source
    found: list[FoundFolder]
    change: SourceChange

    def of_inputs(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """For each of the data set's inputs: its id in the store, and the name of its source."""
        ids = np.empty(count, object)
        names = np.empty(count, object)
        for found in self.found:
            ids[found.folder.positions] = self.sources[found.placed.source].ids_of(found.placed.paths)
            names[found.folder.positions] = found.placed.source
        return ids, names


def _match_sources(store: Store, inspector: Inspector, add: bool) -> SourceMatching:
    """Find the data set among the store's sources. Raises if it is none of them, unless it is to be added."""
    data = inspector.data
    stored = StoredSource.all_of(store)
    matches = _moves_and_copies(stored, inspector, add)
    incoming = [
        replace(folder.source, url=match.stored.source.url) if match else folder.source
        for folder, match in zip(data.folders, matches, strict=True)
    ]
    is_known = any(are_related(one.source.url, source.url) for one in stored for source in incoming)
    if stored and not is_known and not add:
        filled_from = " and ".join(source.url for source in store.sources)
        raise StoreError(
            f"{data.url} seems to be another data set than the one in {store.url}, which came from {filled_from}. "
            "To enrol it there as well, use --add. If the data set has moved here, its old place must be gone first. "
            "Else name a new store."
        )

    members = [Member(one.source, one.paths, is_settled=True) for one in stored]
    members += [Member(source, one.paths, not stored) for source, one in zip(incoming, data.folders, strict=True)]
    sources, placed = join_sources(members)
    ids = np.array(store.ids, object)
    names, paths = np.full((2, len(store)), "", object)
    for one, member in zip(stored, placed, strict=False):
        ids[one.rows] = sources[member.source].ids_of(member.paths)
        names[one.rows] = member.source
        paths[one.rows] = member.paths

    found = []
    for folder, member, match in zip(data.folders, placed[len(stored) :], matches, strict=True):
        of_source = np.flatnonzero(names == member.source)
        is_below = np.array([is_within(path, member.below) for path in paths[of_source]], bool)
        found.append(FoundFolder(folder, member, of_source[is_below], of_source[~is_below], match))
    return SourceMatching(sources, ids.tolist(), names, found, _change(stored, sources, found))


def _moves_and_copies(stored: Sequence[StoredSource], inspector: Inspector, add: bool) -> list[SourceMatch | None]:
    """For each folder, the source that it is a copy or a move of. That source is given any new place."""
    folders = inspector.data.folders
    unclaimed = [one for one in stored if not any(_are_same(one.source.url, f.source.url) for f in folders)]
    matches: list[SourceMatch | None] = []
    for folder in folders:
        is_source = any(_are_same(one.source.url, folder.source.url) for one in stored)
        candidates = [] if is_source else unclaimed
        match = None if add else _as_move(candidates, folder, inspector)
        if match is None and not any(are_related(one.source.url, folder.source.url) for one in stored):
            match = _as_copy(candidates, folder, inspector, add)
        if match:
            unclaimed = [one for one in unclaimed if one is not match.stored]
        if match and match.takes_its_place:
            url = folder.source.url
            source = match.former.moved_to(url) if match.kind == "moved" else match.former
            match.stored.source = replace(source, url=url, input=folder.source.input)
        matches.append(match)
    return matches


def _as_move(candidates: Sequence[StoredSource], folder: Folder, inspector: Inspector) -> SourceMatch | None:
    """A run replaces the results that differ in a moved source, so one that is still at its place has not moved."""
    for one in candidates:
        if _is_gone(one.source.url) and _overlap(one, folder, inspector, sample=True).is_mostly_same:
            return SourceMatch(one, one.source, "moved", takes_its_place=True)
    return None


def _as_copy(candidates: Sequence[StoredSource], folder: Folder, inspector: Inspector, add: bool) -> SourceMatch | None:
    """A copy changes no result. Unless it is added, it may lack none of the source's inputs, which would vanish."""
    for one in candidates:
        sampled = _overlap(one, folder, inspector, sample=True)
        if sampled.different or not sampled.same:
            continue
        overlap = _overlap(one, _without_erased(one, folder, inspector), inspector)
        if overlap.is_copy and (add or not overlap.only_stored):
            return SourceMatch(one, one.source, "copy", takes_its_place=add and overlap.only_other > 0)
    return None


def _overlap(stored: StoredSource, folder: Folder, inspector: Inspector, sample: bool = False) -> Overlap:
    return stored.overlap(folder.paths, lambda indices: inspector.contents(folder.positions[indices]), sample=sample)


def _without_erased(stored: StoredSource, folder: Folder, inspector: Inspector) -> Folder:
    """A copy still has the inputs that were erased from the store."""
    erasures = Erasures(stored.store)
    if not erasures.marks:
        return folder
    further = np.setdiff1d(np.arange(len(folder.paths)), stored.indices_in(folder.paths))
    contents = inspector.contents(folder.positions[further])
    in_source = np.array(absolute_paths(stored.source, folder.paths), object)[further]
    erased = further[erasures.hold(contents) | erasures.are_in_place(in_source, contents)]
    paths = np.delete(np.array(folder.paths, object), erased).tolist()
    return Folder(folder.source, paths, np.delete(folder.positions, erased))


def _is_gone(url: str) -> bool:
    """Format 1 recorded a mask store in place of the folder behind it, so a store counts as gone too."""
    try:
        if not is_folder(url):
            return not is_file(url)
        return not any(list_names(url)) or read_attributes(url) is not None
    except (OSError, TopsigError):  # it is out of reach, and may well be there
        return False


def _change(
    stored: Sequence[StoredSource], sources: dict[str, SourceFolder], found: Sequence[FoundFolder]
) -> SourceChange:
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


# Erased inputs


def _exclude_erased(
    store: Store, matching: SourceMatching, inspector: Inspector, positions: np.ndarray, readmit: bool
) -> tuple[np.ndarray, set[str]]:
    """The positions of the inputs that stay out, and the store's marks after this run.

    `positions` has the position of the input that has each row's id, or NOT_FOUND.
    """
    brought = inspector.data.marks  # an ingested store has already applied its own
    erasures = Erasures(store).without(brought)
    if not erasures.marks:
        return np.zeros(0, np.int64), set(brought)
    stored = stored_fingerprints(store, even_if_pending=True)
    found, has_row = _contents(inspector, stored, positions)
    new = np.flatnonzero(~has_row)
    ids, contents = matching.of_inputs(len(has_row))[0][new], found[new]
    here, formerly = _absolute_paths(matching, erasures, len(has_row))[:, new]

    erased = erasures.are_in_place(here, contents) | erasures.are_in_place(formerly, contents)
    elsewhere = ~erased & erasures.hold(contents)
    # A row that was kept may hold the same as an erased input. It is free to move, as any other is.
    missing = _newly_missing(store, matching, inspector.data, positions, has_row)
    for row in missing[Contents.of(stored[missing]).among(contents[elsewhere])].tolist():
        candidates = np.flatnonzero(elsewhere & contents.same_as(Contents.of(stored[row])))
        elsewhere[candidates[_most_alike(matching.stored_ids[row], ids[candidates])]] = False
    erased |= elsewhere

    is_newcomer = ~erased & (erasures.were_at(here) | erasures.were_at(formerly))
    for paths in (here, formerly):
        erasures.give_up(paths[is_newcomer])
        if readmit:
            erasures.readmit(paths[erased], contents[erased])
        else:  # it may be under a new name, or have been marked by an earlier release
            erasures.add(paths[erased & contents.telling], contents[erased & contents.telling])
    if readmit:
        return new[:0], erasures.marks | brought
    if is_newcomer.any():
        warnings.warn(
            f"{is_newcomer.sum():,} inputs, such as {ids[is_newcomer][0]!r}, lie where erased ones did, but have other "
            "contents, and so are taken as new. If they are of the person who was erased, remove them too.",
            stacklevel=2,
        )
    return new[erased], erasures.marks | brought


def _newly_missing(
    store: Store, matching: SourceMatching, data: DataSet, positions: np.ndarray, has_row: np.ndarray
) -> np.ndarray:
    """The rows that this run speaks for, whose inputs were in their places until now."""
    is_in_place = has_row if data.vanished is None else has_row & ~data.vanished
    rows = np.concatenate([found.rows for found in matching.found])
    return rows[~store.vanished()[rows] & ~np.isin(positions[rows], np.flatnonzero(is_in_place))]


def _absolute_paths(matching: SourceMatching, erasures: Erasures, count: int) -> np.ndarray:
    """Two rows: each input's absolute path, and the one that it has in the source that was moved or copied."""
    here, formerly = np.empty((2, count), object)
    for found in matching.found:
        folder = found.folder
        here[folder.positions] = absolute_paths(folder.source, folder.paths)
        formerly[folder.positions] = absolute_paths(found.match.former if found.match else folder.source, folder.paths)
        if len(found.rows) + len(found.other_rows) == 0:  # the store may have lost this source with its last row
            erasures.sources_by_root.setdefault(
                root_of(folder.source, folder.paths), matching.sources[found.placed.source]
            )
    return np.stack([here, formerly])


def _contents(inspector: Inspector, stored: np.ndarray, positions: np.ndarray) -> tuple[Contents, np.ndarray]:
    """What each input holds, and whether the row with its id holds the same. Those that look unchanged are not read."""
    count = len(inspector.data.ids)
    of_rows = np.zeros((count, stored.shape[1]), np.uint64)
    of_rows[positions[positions >= 0]] = stored[positions >= 0]
    found = inspector.check(np.arange(count), of_rows[None, :, LISTING_HASH])
    looks_unchanged = (found[:, LISTING_HASH] != 0) & (found[:, LISTING_HASH] == of_rows[:, LISTING_HASH])
    contents = Contents.of(found)
    return contents, looks_unchanged | contents.same_as(Contents.of(of_rows))


def _most_alike(id: str, candidates: Iterable[str]) -> list[int]:
    """The index of the one candidate that has most of an id's names in its path. There is none if two have as many."""
    shared = [len(set(id.split("/")) & set(candidate.split("/"))) for candidate in candidates]
    best = [index for index, count in enumerate(shared) if count == max(shared)]
    return best if len(best) == 1 else []


# Labels, by the rules that the sources remember and those that the run names


def _label_rows(
    store: Store, data: DataSet, matching: SourceMatching, positions: np.ndarray, options: RegistrationOptions
) -> list[Origins]:
    """The labels of each row, the new ones included, given its position in the data set or NOT_FOUND.

    The matching's sources gain the rules that the run names.
    """
    stored = store.label_origins()
    earlier = {} if options.forget_labels else dict(zip(matching.stored_ids, stored, strict=True))
    vanished = store.vanished()
    of_inputs: list[Origins] = [{}] * len(data.ids)
    for found in matching.found:
        named_now = named_rules(options.pattern, options.label_table, found.placed.below)
        source = matching.sources[found.placed.source]
        rules = with_rules(_remembered(source, found, data, options.forget_labels), named_now)
        source = replace(source, label_rules=rules)
        matching.sources[source.name] = source

        # A table is matched against the whole source, so that it means the same in a run over a sub-folder.
        others = [matching.stored_ids[row] for row in found.other_rows.tolist() if not vanished[row]]
        paths = found.placed.paths + (source.paths_of(others) if data.label_origins is None else [])
        of_paths = [earlier.get(id, {}) for id in source.ids_of(paths)]
        root = found.folder.source.url if found.is_only_a_copy else source.url
        labelling = Labelling(paths, root, source.label_rules, named_now, of_paths)
        brought = None if data.label_origins is None else [data.label_origins[at] for at in found.folder.positions]
        for position, origins in zip(found.folder.positions.tolist(), _work_out(labelling, brought), strict=False):
            of_inputs[position] = origins

        absent = found.rows[positions[found.rows] < 0].tolist()
        absent_paths = source.paths_of([matching.stored_ids[row] for row in absent])
        relabelled = _of_absent(labelling, brought, absent_paths, [stored[row] for row in absent])
        for row, origins in zip(absent, relabelled, strict=True):
            stored[row] = origins
    return [of_inputs[position] if position >= 0 else stored[row] for row, position in enumerate(positions.tolist())]


def _remembered(source: SourceFolder, found: FoundFolder, data: DataSet, forget: bool) -> list[LabelRule]:
    """The rules that stay. An ingested store's are those that it has now, whatever it had before."""
    return [
        rule
        for rule in source.label_rules
        if rule in found.placed.label_rules
        or not is_within(rule.below, found.placed.below)
        or not (forget or (rule.ingested and data.label_origins is not None))
    ]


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
