"""Decides which of a run's inputs stay out because they were erased, and keeps the store's marks up to date."""

import warnings
from collections.abc import Iterable

import numpy as np

from gpu_topsig.store.erasing import Erasures
from gpu_topsig.store.identity import Contents, stored_fingerprints
from gpu_topsig.store.layout import LISTING_HASH
from gpu_topsig.store.root import Store
from gpu_topsig.store.sources import places_of, root_of
from gpu_topsig.sweep.inputs import DataSet
from gpu_topsig.sweep.inspection import Inspector
from gpu_topsig.sweep.placing import Placement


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
        here[folder.positions] = places_of(folder.source, folder.paths)
        formerly[folder.positions] = places_of(found.match.former if found.match else folder.source, folder.paths)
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
