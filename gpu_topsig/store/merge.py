"""Joins rows of several stores into a new one, as if their sources had been added to it in turn."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, groupby
from operator import attrgetter

import numpy as np

from gpu_topsig.errors import StoreError
from gpu_topsig.readers import paths as places
from gpu_topsig.readers.labels import OWN_TABLE_ORIGIN, PATH_ORIGIN, UNKNOWN_ORIGIN, Origins, combined
from gpu_topsig.store import files
from gpu_topsig.store.attributes import SourceFolder, sources_record
from gpu_topsig.store.erase import Erasures, without_idle_rules
from gpu_topsig.store.files import Lease
from gpu_topsig.store.layout import origin_columns
from gpu_topsig.store.rewrite import Piece, rewrite
from gpu_topsig.store.root import Store
from gpu_topsig.store.sources import (
    Contents,
    Member,
    Placed,
    StoredSource,
    absolute_paths,
    are_related,
    join_sources,
    stored_absolute_paths,
    stored_contents,
)

_NO_SOURCE = Placed(source="", paths=[], below="", label_rules=())  # that of rows which a program has written


@dataclass
class _Row:
    """A row of one of the stores, with the id and the source that it has once they are joined."""

    store: Store
    number: int
    id: str
    placed: Placed
    vanished: bool
    origins: Origins
    contents: Contents


class Merge:
    """Some stores on their way into one. Its lists have an array for each store, with an entry for each row.

    Attributes
    ----------
    erased : list of ndarray
        Whether another of the stores has erased the row's input.
    doubtful : list of ndarray
        Whether another has erased an input at its place, but with other contents.
    """

    def __init__(self, stores: Sequence[Store], erasures: Sequence[Erasures]) -> None:
        self._stores = stores
        self._erasures = erasures
        self._contents = [stored_contents(store) for store in stores]
        self.erased = [self._erased_by_contents(index) for index in range(len(stores))]
        self.doubtful = [np.zeros(len(store), bool) for store in stores]
        self._homes = _homes_of_copies(self._sources([~erased for erased in self.erased]))
        for index in range(len(stores)):
            self._find_erased_by_place(index)

    def choose(self, passing: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The rows that pass a filter and are not erased. One whose labels are overruled is judged by the new ones."""
        chosen = [passes.copy() for passes in passing]
        prevailing: dict[str, tuple[str, bool]] = {}
        for are_vanished in (False, True) if not all(map(np.all, passing)) else ():
            for store, passes in zip(self._stores[::-1], chosen[::-1], strict=True):
                where, labels = self._places_once_merged(store), store.catalogue.read("labels")
                for row in np.flatnonzero(store.vanished() == are_vanished).tolist():
                    new_labels, new_ones_pass = prevailing.setdefault(where[row], (labels[row], passes[row]))
                    if new_labels != labels[row]:
                        passes[row] = new_ones_pass
        return [
            passes & ~erased & ~doubtful
            for passes, erased, doubtful in zip(chosen, self.erased, self.doubtful, strict=True)
        ]

    def write(self, target: Store, lease: Lease, chosen: Sequence[np.ndarray]) -> None:
        """Fill an empty store with the `chosen` rows. An input that several stores hold gets one row."""
        self._homes = _homes_of_copies(self._sources(chosen))  # a copy may be fuller only by rows that are left out
        self._refuse_near_copies(self._sources(chosen))
        sources, rows = self._join(chosen)
        merged: dict[str, _Row] = {}
        for row in rows:
            merged[row.id] = _in_turn(merged[row.id], row) if row.id in merged else row
        columns = {
            "sequence": np.array(list(merged), object),
            "source": np.array([row.placed.source for row in merged.values()], object),
            "vanished": np.array([row.vanished for row in merged.values()], bool),
            **origin_columns([row.origins for row in merged.values()]),
        }
        pieces = [_piece(store, list(of_store), merged) for store, of_store in groupby(rows, attrgetter("store"))]
        kept = [without_idle_rules(source, columns["sequence"]) for source in sources]
        marks = sorted(set().union(*(erasures.marks for erasures in self._erasures)))
        target.commit(erased=marks)  # so that even a merge that is killed lets nobody back in
        rewrite(target, lease, pieces, columns, sources_record(kept, set(columns["source"])))
        files.sync(places.split(target.url)[0])

    def _join(self, chosen: Sequence[np.ndarray]) -> tuple[list[SourceFolder], list[_Row]]:
        """The sources of the new store, and each store's chosen rows in turn."""
        stored = self._sources(chosen)
        members = [Member(self._at_home(one.source), one.paths, one.store is self._stores[0]) for one in stored]
        sources, placed = join_sources(members)
        renamed = {
            (one.store, number): (id, member)
            for one, member in zip(stored, placed, strict=True)
            for number, id in zip(one.rows.tolist(), sources[member.source].ids_of(member.paths), strict=True)
        }
        rows = []
        for store, of_store, contents in zip(self._stores, chosen, self._contents, strict=True):
            vanished, origins = store.vanished().tolist(), store.label_origins()
            for number in np.flatnonzero(of_store).tolist():
                id, member = renamed.get((store, number), (store.ids[number], _NO_SOURCE))
                rows.append(_Row(store, number, id, member, vanished[number], origins[number], contents[number]))
        return list(sources.values()), rows

    def _sources(self, chosen: Sequence[np.ndarray]) -> list[StoredSource]:
        return [one for pair in zip(self._stores, chosen, strict=True) for one in StoredSource.all_of(*pair)]

    def _erasers(self, index: int) -> Iterator[tuple[Store, Erasures]]:
        """The stores that have marks which this one lacks. Any row that it has despite its own, it has kept."""
        for other, erasures in zip(self._stores, self._erasures, strict=True):
            further = erasures.without(self._erasures[index].marks)
            if further.marks:
                yield other, further

    def _erased_by_contents(self, index: int) -> np.ndarray:
        store, contents = self._stores[index], self._contents[index]
        erased = np.zeros(len(store), bool)
        for other, erasures in self._erasers(index):
            erased |= erasures.hold(contents) & ~_are_kept_by(other, store)
        return erased

    def _find_erased_by_place(self, index: int) -> None:
        """An input of a copy also counts as lying in each of the other copies."""
        store = self._stores[index]
        for other, erasures in self._erasers(index):
            is_open = ~self.erased[index] & ~_are_kept_by(other, store)
            for one in StoredSource.all_of(store, is_open):
                home = self._at_home(one.source).url
                for url in {one.source.url, *(url for url, source in self._homes.items() if source.url == home)}:
                    where = absolute_paths(replace(one.source, url=url), one.paths)
                    self.erased[index][one.rows] |= erasures.are_in_place(where, one.contents)
                    self.doubtful[index][one.rows] |= erasures.were_at(where)
        self.doubtful[index] &= ~self.erased[index]

    def _at_home(self, source: SourceFolder) -> SourceFolder:
        home = self._homes.get(source.url, source)
        return source if home.url == source.url else replace(source, url=home.url, input=home.input)

    def _places_once_merged(self, store: Store) -> np.ndarray:
        where = np.array(store.ids, object)
        for one in StoredSource.all_of(store):
            where[one.rows] = absolute_paths(self._at_home(one.source), one.paths)
        return where

    def _refuse_near_copies(self, stored: Sequence[StoredSource]) -> None:
        """As two sources, they would give most inputs two rows. As one, nothing would say which is right."""
        for first, second in combinations(stored, 2):
            if first.store is second.store or are_related(*(self._at_home(one.source).url for one in (first, second))):
                continue
            same = int(first.contents.among(second.contents).sum())
            if 2 * same > min(len(first.rows), len(second.rows)):
                raise StoreError(
                    f"{first.store.url} and {second.store.url} seem to come from two copies of one data set, "
                    f"{first.source.url} and {second.source.url}, which have {same:,} inputs in common, but differ in "
                    "others or in their paths. Make the copies alike and update both stores, or leave one store out."
                )


def _in_turn(earlier: _Row, later: _Row) -> _Row:
    """What becomes of a row when a later store has its id too."""
    if earlier.placed.source != later.placed.source:
        raise StoreError(f"Inputs of two sources would both have the id {later.id!r}. Merge in another order.")
    if earlier.contents.known and later.contents.known and not later.contents.same_as(earlier.contents):
        raise StoreError(
            f"{earlier.store.url} and {later.store.url} hold {later.id!r} with different contents. "
            "Bring both up to date with a run, or leave it out with a filter."
        )
    if later.vanished and not earlier.vanished:
        return earlier if earlier.contents.known else replace(earlier, contents=later.contents)
    contents = later.contents if later.contents.known else earlier.contents
    return replace(later, origins=_labels_in_turn(earlier, later), contents=contents)


def _labels_in_turn(earlier: _Row, later: _Row) -> Origins:
    """The later row's labels, with what a run would still take from the patterns and tables that the earlier names."""
    origins = dict(later.origins)
    has_pattern = [any(rule.pattern for rule in row.placed.label_rules) for row in (earlier, later)]
    if has_pattern == [True, False] and PATH_ORIGIN in earlier.origins:
        origins[PATH_ORIGIN] = earlier.origins[PATH_ORIGIN]
    read_later = {PATH_ORIGIN, *origins, *(rule.table for rule in later.placed.label_rules)}
    if earlier.placed.below == later.placed.below:  # else the two found their own tables in different folders
        read_later.add(OWN_TABLE_ORIGIN)
    lasting = {origin: labels for origin, labels in earlier.origins.items() if origin not in read_later}
    order = {PATH_ORIGIN: 0, UNKNOWN_ORIGIN: 1, OWN_TABLE_ORIGIN: 2}  # and then the named tables, in turn
    return dict(sorted((lasting | origins).items(), key=lambda item: order.get(item[0], len(order))))


def _piece(store: Store, rows: Sequence[_Row], merged: Mapping[str, _Row]) -> Piece:
    """Those of a store's rows whose results stand. Where frames have been renamed, only the later ones do."""
    rows = [row for row in rows if row.contents.content in (0, merged[row.id].contents.content)]
    for name in filter(None, {configuration.label_used for configuration in store.configurations}):
        for row in rows:
            if combined(row.origins).get(name) != combined(merged[row.id].origins).get(name):
                raise StoreError(
                    f"The stores give {row.id!r} different values of the label {name!r}, on which results in "
                    f"{store.url} depend. Bring both up to date with a run, or leave it out with a filter."
                )
    number_of = {id: number for number, id in enumerate(merged)}
    old, new = [row.number for row in rows], [number_of[row.id] for row in rows]
    return Piece(store, np.array(old, np.int64), np.array(new, np.int64))


def _homes_of_copies(stored: Sequence[StoredSource]) -> dict[str, SourceFolder]:
    """For each source's URL, the source that stands for it and its copies: the fullest, or else the first."""
    homes: dict[str, StoredSource] = {}
    for one in stored:
        earlier = [home for home in homes.values() if home.store is not one.store]
        if any(are_related(url, one.source.url) for url in homes):
            homes.setdefault(one.source.url, one)
            continue
        homes[one.source.url] = one
        for home in earlier:
            overlap = home.overlap(one.paths, one.contents.__getitem__)
            if overlap.is_copy:
                fullest = one if overlap.only_other else home
                homes = {url: fullest if found is home or found is one else found for url, found in homes.items()}
                break
    return {url: home.source for url, home in homes.items()}


def _are_kept_by(other: Store, store: Store) -> np.ndarray:
    """Whether the `other` store has each row's input too, at the same place or under the same path."""
    kept = np.zeros(len(store), bool)
    theirs, ours = stored_contents(other), stored_contents(store)
    for names_in in (stored_absolute_paths, _paths_in):
        row_of = {name: row for row, name in enumerate(names_in(other).tolist())}
        rows = np.array([row_of.get(name, -1) for name in names_in(store).tolist()], np.int64)
        kept[rows >= 0] |= ours[rows >= 0].same_as(theirs[rows[rows >= 0]])
    return kept


def _paths_in(store: Store) -> np.ndarray:
    paths = np.array(store.ids, object)
    for one in StoredSource.all_of(store):
        paths[one.rows] = one.paths
    return paths
