"""Works out the labels of a run's inputs, by the rules that their sources remember and those that it names."""

import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from gpu_topsig.errors import InputError, StoreError
from gpu_topsig.readers.labels import (
    PATH_ORIGIN,
    UNKNOWN_ORIGIN,
    Labelling,
    LabelRule,
    Origins,
    combined,
    named_rules,
    with_rules,
)
from gpu_topsig.readers.paths import is_within
from gpu_topsig.store.attributes import SourceFolder, sources_record
from gpu_topsig.store.erase import Erasures
from gpu_topsig.store.files import Lease
from gpu_topsig.store.layout import LISTING_HASH, origin_columns
from gpu_topsig.store.rewrite import Piece, rewrite
from gpu_topsig.store.root import Store
from gpu_topsig.store.sources import Contents, absolute_paths, root_of, stored_fingerprints
from gpu_topsig.sweep.inputs import DataSet
from gpu_topsig.sweep.inspection import Inspector
from gpu_topsig.sweep.placing import Found, Placement, place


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


NOT_FOUND = -1  # the position of a stored input that the data set does not have


@dataclass(frozen=True)
class EnrolmentOptions:
    """What a run says about its inputs, as `gpu_topsig.run` describes."""

    add: bool = False
    readmit: bool = False
    labels: LabelOptions = field(default_factory=LabelOptions)


class Enrolment:
    """What the catalogue is to become. Nothing is written before `write`, so a run may still be refused.

    Attributes
    ----------
    positions : ndarray of int
        For each row, the new ones included: its position in the data set, or `NOT_FOUND`.
    labels : list of dict
        Each row's labels.
    new_ids, erased_ids : list of str
        The inputs that the store gains, and those that stay out because they were erased.
    """

    def __init__(self, store: Store, data: DataSet, inspector: Inspector, options: EnrolmentOptions) -> None:
        self._store = store
        self._data = data
        self.options = options
        self.placement = place(store, data, inspector.contents, add=options.add)
        ids, sources = self.placement.of_inputs(len(data.ids))
        stored_positions, unknown = _match_ids(self.placement, ids, sources)

        erased, self._marks = exclude_erased(
            store, self.placement, inspector, stored_positions, readmit=options.readmit
        )
        stored_positions[np.isin(stored_positions, erased)] = NOT_FOUND
        new = np.setdiff1d(unknown, erased)
        self.positions = np.concatenate([stored_positions, new])
        self.new_ids: list[str] = ids[new].tolist()
        self.erased_ids: list[str] = ids[erased].tolist()
        self._sources = np.concatenate([self.placement.stored_sources, sources[new]])
        self._origins = label_rows(store, data, self.placement, self.positions, options.labels)
        self.labels = list(map(combined, self._origins))

    def write(self, lease: Lease) -> None:
        """Record the sources, add the new rows, and store the labels."""
        store = self._store
        attributes = sources_record(self._sources_as_read(), set(self._sources)) | {"erased": sorted(self._marks)}
        renamed = {"sequence": np.array(self.placement.stored_ids, object), "source": self.placement.stored_sources}
        if any((store.catalogue.read(name) != column).any() for name, column in renamed.items()):
            rewrite(store, lease, [Piece.whole(store)], store.catalogue.read_all() | renamed, attributes)
        store.add_inputs(self.new_ids, self._sources[len(store) :].tolist(), **attributes)
        store.update_catalogue(origin_columns(self._origins))

    def vanished(self, unreadable: np.ndarray) -> np.ndarray:
        """Whether each row's input is gone, once written. Only those at or below the data set's folders are judged."""
        vanished = self._store.vanished()
        if not self.options.add:
            for found in self.placement.found:
                vanished[found.rows] = True
        present = self.positions != NOT_FOUND
        vanished[present] = False if self._data.vanished is None else self._data.vanished[self.positions[present]]
        vanished[unreadable] = True
        return vanished

    def shared_subjects(self) -> int:
        """How many subjects the inputs of a source that is added or widened have in common with the old."""
        if self.placement.change not in ("added", "widened"):
            return 0
        old = len(self.placement.stored_ids)
        return shared_subjects(self.labels[:old], self.labels[old:])

    def _sources_as_read(self) -> list[SourceFolder]:
        """The sources, with this data set as the input of those that it holds whole."""
        whole = {
            found.placed.source for found in self.placement.found if not found.placed.below and not found.is_only_a_copy
        }
        sources = self.placement.sources.values()
        return [replace(source, input=self._data.url) if source.name in whole else source for source in sources]


def _match_ids(placement: Placement, ids: np.ndarray, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The position of each stored row's input, and the positions of the inputs that have no row."""
    unmatched = {id: position for position, id in enumerate(ids.tolist())}
    positions = np.array([unmatched.pop(id, NOT_FOUND) for id in placement.stored_ids], np.int64)
    present = np.flatnonzero(positions != NOT_FOUND)
    clashing = present[placement.stored_sources[present] != sources[positions[present]]]
    if len(clashing):
        raise StoreError(f"Inputs of two sources would both have the id {ids[positions[clashing[0]]]!r}. Rename one.")
    if len(set(placement.stored_ids)) < len(positions) or len(unmatched) + len(present) < len(ids):
        raise StoreError("Inputs of two sources would have the same id. Rename one of their folders.")
    return positions, np.array(list(unmatched.values()), np.int64)


def exclude_erased(
    store: Store, placement: Placement, inspector: Inspector, positions: np.ndarray, *, readmit: bool
) -> tuple[np.ndarray, set[str]]:
    """The positions of the inputs that stay out, and the store's marks after this run.

    `positions` has the position of the input that has each row's id, or a negative number.
    """
    brought = inspector.data.marks  # an ingested store has already applied its own
    erasures = Erasures(store).without(brought)
    if not erasures.marks:
        return np.zeros(0, np.int64), set(brought)
    stored = stored_fingerprints(store, even_if_pending=True)
    found, has_row = _contents(inspector, stored, positions)
    new = np.flatnonzero(~has_row)
    ids, contents = placement.of_inputs(len(has_row))[0][new], found[new]
    here, formerly = _places(placement, erasures, len(has_row))[:, new]

    erased = erasures.are_in_place(here, contents) | erasures.are_in_place(formerly, contents)
    elsewhere = ~erased & erasures.hold(contents)
    # A row that was kept may hold the same as an erased input. It is free to move, as any other is.
    missing = _newly_missing(store, placement, inspector.data, positions, has_row)
    for row in missing[Contents.of(stored[missing]).among(contents[elsewhere])].tolist():
        candidates = np.flatnonzero(elsewhere & contents.same_as(Contents.of(stored[row])))
        elsewhere[candidates[_most_alike(placement.stored_ids[row], ids[candidates])]] = False
    erased |= elsewhere

    is_newcomer = ~erased & (erasures.were_at(here) | erasures.were_at(formerly))
    for places in (here, formerly):
        erasures.give_up(places[is_newcomer])
        if readmit:
            erasures.readmit(places[erased], contents[erased])
        else:  # it may be under a new name, or have been marked by an earlier release
            erasures.add(places[erased & contents.telling], contents[erased & contents.telling])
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
    store: Store, placement: Placement, data: DataSet, positions: np.ndarray, has_row: np.ndarray
) -> np.ndarray:
    """The rows that this run speaks for, whose inputs were in their places until now."""
    is_in_place = has_row if data.vanished is None else has_row & ~data.vanished
    rows = np.concatenate([found.rows for found in placement.found])
    return rows[~store.vanished()[rows] & ~np.isin(positions[rows], np.flatnonzero(is_in_place))]


def _places(placement: Placement, erasures: Erasures, count: int) -> np.ndarray:
    """Two rows: each input's place, and the one that it has in the source of which its folder is a move or a copy."""
    here, formerly = np.empty((2, count), object)
    for found in placement.found:
        folder = found.folder
        here[folder.positions] = absolute_paths(folder.source, folder.paths)
        formerly[folder.positions] = absolute_paths(found.match.former if found.match else folder.source, folder.paths)
        if len(found.rows) + len(found.other_rows) == 0:  # the store may have lost this source with its last row
            erasures.sources_by_root.setdefault(
                root_of(folder.source, folder.paths), placement.sources[found.placed.source]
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
