"""Joins rows of several stores into a new one, as if their sources had been added to it in turn.

`choose_rows` leaves out what any of the stores has erased, and `write_merged` gives each remaining input one row.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, groupby
from operator import attrgetter

import numpy as np

from gpu_topsig.errors import StoreError
from gpu_topsig.readers.labels import OWN_TABLE_ORIGIN, PATH_ORIGIN, UNKNOWN_ORIGIN, Origins, combined
from gpu_topsig.readers.paths import split
from gpu_topsig.store import files
from gpu_topsig.store.erase import Erasures, without_idle_rules
from gpu_topsig.store.files import Lease
from gpu_topsig.store.layout import origin_columns
from gpu_topsig.store.rewrite import Piece, rewrite
from gpu_topsig.store.root import SourceFolder, Store, sources_record
from gpu_topsig.store.sources import (
    Contents,
    Member,
    Placed,
    StoredSource,
    absolute_paths,
    are_related,
    join_sources,
    paths_by_row,
    stored_absolute_paths,
    stored_contents,
)

_NO_SOURCE = Placed(source="", paths=[], below="", label_rules=())  # that of rows which a program has written
_ORIGINS_IN_TURN = {PATH_ORIGIN: 0, UNKNOWN_ORIGIN: 1, OWN_TABLE_ORIGIN: 2}  # and then the named tables


class Donor:
    """One of the stores that are merged. Each array has an entry for each of its rows."""

    def __init__(self, store: Store, erasures: Erasures, passing: np.ndarray) -> None:
        self.store = store
        self.erasures = erasures
        self.contents = stored_contents(store)
        self.passing = passing  # it passes the user's filter
        self.erased = np.zeros(len(store), bool)  # another store has erased its input
        self.doubtful = np.zeros(len(store), bool)  # another has erased an input at its path, but with other contents
        self.chosen = passing.copy()  # it goes into the new store


class _Copies:
    """Which sources of different stores are copies of one data set. The fullest, or else the first, is their *home*."""

    def __init__(self, stored: Sequence[StoredSource]) -> None:
        self._homes: dict[str, StoredSource] = {}  # by each source's URL
        for one in stored:
            self._add(one)

    def at_home(self, source: SourceFolder) -> SourceFolder:
        """The source, as if it lay at its home."""
        home = self._homes[source.url].source if source.url in self._homes else source
        return source if home.url == source.url else replace(source, url=home.url, input=home.input)

    def urls_of(self, source: SourceFolder) -> set[str]:
        """Where a source and its copies lie."""
        home_url = self.at_home(source).url
        return {source.url, *(url for url, home in self._homes.items() if home.source.url == home_url)}

    def _add(self, one: StoredSource) -> None:
        earlier = [home for home in self._homes.values() if home.store is not one.store]
        is_nested = any(are_related(url, one.source.url) for url in self._homes)
        self._homes.setdefault(one.source.url, one)
        for home in [] if is_nested else earlier:
            overlap = home.overlap(one.paths, one.contents.__getitem__)
            if overlap.is_copy:
                fullest = one if overlap.only_other else home
                self._homes |= {url: fullest for url, found in self._homes.items() if found is home or found is one}
                return


# Choosing the rows


def choose_rows(donors: Sequence[Donor]) -> None:
    """Work out which rows of each store are `erased` or `doubtful`, and so which are `chosen`."""
    for donor in donors:
        for eraser, erasures in _erasers(donor, donors):
            donor.erased |= erasures.hold(donor.contents) & ~_is_kept_by(eraser, donor)
    copies = _Copies([one for donor in donors for one in StoredSource.all_of(donor.store, ~donor.erased)])
    if not all(donor.passing.all() for donor in donors):
        _filter_by_prevailing_labels(donors, copies)
    for donor in donors:
        _find_erased_by_path(donor, donors, copies)
        donor.chosen &= ~donor.erased & ~donor.doubtful


def _erasers(donor: Donor, donors: Sequence[Donor]) -> Iterator[tuple[Donor, Erasures]]:
    """The stores that have marks which this one lacks, with those. Any row that it has despite its own, it has kept."""
    for other in donors:
        further = other.erasures.without(donor.erasures.marks)
        if further.marks:
            yield other, further


def _is_kept_by(eraser: Donor, donor: Donor) -> np.ndarray:
    """Whether the eraser has each of the donor's inputs too, at the same absolute path or the same below a source."""
    kept = np.zeros(len(donor.store), bool)
    for paths_in in (stored_absolute_paths, lambda store: paths_by_row(store, attrgetter("paths"))):
        row_of = {path: row for row, path in enumerate(paths_in(eraser.store).tolist())}
        their_rows = np.array([row_of.get(path, -1) for path in paths_in(donor.store).tolist()], np.int64)
        in_both = their_rows >= 0
        kept[in_both] |= donor.contents[in_both].same_as(eraser.contents[their_rows[in_both]])
    return kept


def _find_erased_by_path(donor: Donor, donors: Sequence[Donor], copies: _Copies) -> None:
    """An input of a copy also counts as lying in each of the other copies."""
    for eraser, erasures in _erasers(donor, donors):
        undecided = ~donor.erased & ~_is_kept_by(eraser, donor)
        for one in StoredSource.all_of(donor.store, undecided):
            for url in copies.urls_of(one.source):
                paths = absolute_paths(replace(one.source, url=url), one.paths)
                donor.erased[one.rows] |= erasures.are_in_place(paths, one.contents)
                donor.doubtful[one.rows] |= erasures.were_at(paths)
    donor.doubtful &= ~donor.erased


def _filter_by_prevailing_labels(donors: Sequence[Donor], copies: _Copies) -> None:
    """Judge a row whose labels are overruled by the new ones. Present rows overrule vanished, and later earlier."""
    prevailing: dict[str, tuple[str, bool]] = {}  # by an input's absolute path: its labels, and whether they pass
    for vanished in (False, True):
        for donor in reversed(donors):
            paths = paths_by_row(donor.store, lambda one: absolute_paths(copies.at_home(one.source), one.paths))
            labels = donor.store.catalogue.read("labels")
            for row in np.flatnonzero(donor.store.vanished() == vanished).tolist():
                new_labels, new_ones_pass = prevailing.setdefault(paths[row], (labels[row], donor.passing[row]))
                if new_labels != labels[row]:
                    donor.chosen[row] = new_ones_pass


# Writing them


@dataclass
class _Row:
    """A chosen row, with the id and the source that it has once the stores are joined."""

    store: Store
    number: int
    id: str
    placed: Placed
    vanished: bool
    origins: Origins
    contents: Contents


def write_merged(donors: Sequence[Donor], target: Store, lease: Lease) -> None:
    """Fill an empty store with the chosen rows. An input that several stores hold gets one row."""
    sources, rows = _join(donors)
    merged: dict[str, _Row] = {}
    for row in rows:
        merged[row.id] = _overlay(merged[row.id], row) if row.id in merged else row
    columns = {
        "sequence": np.array(list(merged), object),
        "source": np.array([row.placed.source for row in merged.values()], object),
        "vanished": np.array([row.vanished for row in merged.values()], bool),
        **origin_columns([row.origins for row in merged.values()]),
    }
    pieces = [_piece(store, list(of_store), merged) for store, of_store in groupby(rows, attrgetter("store"))]
    sources = [without_idle_rules(source, columns["sequence"]) for source in sources]
    marks = {mark for donor in donors for mark in donor.erasures.marks}
    target.commit(erased=sorted(marks))  # so that even a merge that is killed lets nobody back in
    rewrite(target, lease, pieces, columns, sources_record(sources, set(columns["source"])))
    parent, _ = split(target.url)
    files.sync(parent)


def _join(donors: Sequence[Donor]) -> tuple[list[SourceFolder], list[_Row]]:
    """The sources of the new store, and each store's chosen rows in turn."""
    stored = [one for donor in donors for one in StoredSource.all_of(donor.store, donor.chosen)]
    copies = _Copies(stored)  # afresh, since a copy may be fuller only by rows that are left out
    _refuse_near_copies(stored, copies)
    members = [Member(copies.at_home(one.source), one.paths, is_settled=one.store is donors[0].store) for one in stored]
    sources, placed = join_sources(members)

    renamed = {}
    for one, member in zip(stored, placed, strict=True):
        for number, id in zip(one.rows.tolist(), sources[member.source].ids_of(member.paths), strict=True):
            renamed[one.store, number] = id, member
    rows = []
    for donor in donors:
        store = donor.store
        vanished, origins = store.vanished().tolist(), store.label_origins()
        for number in np.flatnonzero(donor.chosen).tolist():
            id, member = renamed.get((store, number), (store.ids[number], _NO_SOURCE))
            rows.append(_Row(store, number, id, member, vanished[number], origins[number], donor.contents[number]))
    return list(sources.values()), rows


def _refuse_near_copies(stored: Sequence[StoredSource], copies: _Copies) -> None:
    """As two sources, they would give most inputs two rows. As one, nothing would say which is right."""
    for first, second in combinations(stored, 2):
        are_one_source = are_related(copies.at_home(first.source).url, copies.at_home(second.source).url)
        if first.store is second.store or are_one_source:
            continue
        same = int(first.contents.among(second.contents).sum())
        if 2 * same > min(len(first.rows), len(second.rows)):
            raise StoreError(
                f"{first.store.url} and {second.store.url} seem to come from two copies of one data set, "
                f"{first.source.url} and {second.source.url}, which have {same:,} inputs in common, but differ in "
                "others or in their paths. Make the copies alike and update both stores, or leave one store out."
            )


def _overlay(earlier: _Row, later: _Row) -> _Row:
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
    return replace(later, origins=_overlay_labels(earlier, later), contents=contents)


def _overlay_labels(earlier: _Row, later: _Row) -> Origins:
    """The later row's labels, with what a run would still take from the patterns and tables that the earlier names."""
    origins = dict(later.origins)
    if _has_pattern(earlier) and not _has_pattern(later) and PATH_ORIGIN in earlier.origins:
        origins[PATH_ORIGIN] = earlier.origins[PATH_ORIGIN]
    read_later = {PATH_ORIGIN, *origins, *(rule.table for rule in later.placed.label_rules)}
    if earlier.placed.below == later.placed.below:  # else the two found their own tables in different folders
        read_later.add(OWN_TABLE_ORIGIN)
    origins = {origin: labels for origin, labels in earlier.origins.items() if origin not in read_later} | origins
    in_turn = sorted(origins, key=lambda origin: _ORIGINS_IN_TURN.get(origin, len(_ORIGINS_IN_TURN)))
    return {origin: origins[origin] for origin in in_turn}


def _has_pattern(row: _Row) -> bool:
    return any(rule.pattern for rule in row.placed.label_rules)


def _piece(store: Store, rows: Sequence[_Row], merged: Mapping[str, _Row]) -> Piece:
    """Those of a store's rows whose results stand. Where frames have been renamed, only the later ones do."""
    rows = [row for row in rows if not row.contents.known or row.contents.unchanged_from(merged[row.id].contents)]
    for name in filter(None, {configuration.label_used for configuration in store.configurations}):
        for row in rows:
            if combined(row.origins).get(name) != combined(merged[row.id].origins).get(name):
                raise StoreError(
                    f"The stores give {row.id!r} different values of the label {name!r}, on which results in "
                    f"{store.url} depend. Bring both up to date with a run, or leave it out with a filter."
                )
    new_number = {id: number for number, id in enumerate(merged)}
    old, new = [row.number for row in rows], [new_number[row.id] for row in rows]
    return Piece(store, np.array(old, np.int64), np.array(new, np.int64))
