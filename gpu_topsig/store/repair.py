"""Mends a store in place, and gives up as little as it can.

Metadata, ids and the catalogue are made again from what is whole. Rows whose results are damaged become pending,
before anything else is done to them, so that an interrupted repair loses nothing more.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from gpu_topsig.store import files
from gpu_topsig.store.attributes import ROOT_FILES, read_copy, write_attributes, write_shared_folder
from gpu_topsig.store.checksums import DamageError
from gpu_topsig.store.damage import (
    SHARED_METADATA,
    Damage,
    catalogue_copies,
    damaged_chunks,
    damaged_metadata,
    damaged_root_files,
    stale_copies,
    unreadable_chunks,
)
from gpu_topsig.store.layout import PROVENANCE, SharedGroup, shared_groups
from gpu_topsig.store.root import Store
from gpu_topsig.store.row_hashes import ROW_HASHES
from gpu_topsig.store.stale_rows import mend_stale_rows
from gpu_topsig.store.table import OK, PENDING, Table, blank, split_into_blocks


@dataclass
class Repairs:
    """What a repair did."""

    store: Store
    files: list[str]  # the damaged ones, by their paths below the store's root
    emptied: np.ndarray  # (configuration, row): whether it lost its result. Tables may be renamed, so none is kept

    def note_emptied(self, table: Table, rows: np.ndarray) -> None:
        """Record that these rows of a shared or a derived table have lost their results."""
        for index, configuration in enumerate(self.store.configurations):
            if table.path in (configuration.name, configuration.shared_name):
                self.emptied[index, rows] = True

    def rows_still_pending(self) -> int:
        """How many of the inputs that lost a result have not had it back."""
        rows: set[int] = set()
        for configuration, emptied in zip(self.store.configurations, map(np.flatnonzero, self.emptied), strict=False):
            if len(emptied):
                status = configuration.table(self.store.url).read_dense("status", emptied)
                rows.update(emptied[status == PENDING].tolist())
        return len(rows)


def repair(store: Store) -> Repairs:
    """Find and mend all damage."""
    repairs = Repairs(store, damaged_root_files(store), np.zeros((len(store.configurations), len(store)), bool))
    if any(read_copy(store.url, name) != store.attributes for name in ROOT_FILES):
        write_attributes(store.url, store.attributes)
    if SHARED_METADATA in repairs.files:
        write_shared_folder(store.url)
    for table in (*(store.catalogue.tables if len(store) else []), *store.result_tables()):
        repairs.files += _mend_metadata(table, len(store))
    for table, name in catalogue_copies(store):
        repairs.files += _restore_from_catalogue(store, table, name)
    for group in shared_groups(store.configurations):
        _mend_results(store, group, repairs)
    return repairs


def best_known_status(tables: Sequence[Table], rows: np.ndarray) -> np.ndarray:
    """The statuses of a group's shared table, which comes first. Its derived tables, written later, vouch for it."""
    status = np.full(len(rows), PENDING, object)
    for table in tables:
        with suppress(DamageError):
            status = np.where(status == PENDING, table.read_unchecked("status", rows).astype(object), status)
    return status


def _mend_metadata(table: Table, length: int) -> list[str]:
    """Write again whatever the method's declarations give: the metadata and the coordinates."""
    found = list(damaged_metadata(table, [*table.array_names, *table.coordinate_names], length))
    found += [damage for name in table.coordinate_names for damage in damaged_chunks(table, name, length)]
    for damage in found:
        if damage.array in table.array_names:
            table.write_array_metadata(damage.array, length)
        elif damage.array:
            table.write_coordinate(damage.array)
    if found:
        table.write_metadata()
    return [damage.path for damage in found]


def _restore_from_catalogue(store: Store, table: Table, name: str) -> list[str]:
    found = damaged_chunks(table, name, len(store)) or stale_copies(store, table, name)
    for damage in found:
        rows = _rows_of(table, damage, len(store))
        _replace_chunk(table, damage, store.catalogue.read(name)[rows])
    return [damage.path for damage in found]


def _mend_results(store: Store, group: SharedGroup, repairs: Repairs) -> None:
    tables = [group.table(store.url), *group.derived_tables(store.url)]
    unreadable = [damage.path for table in tables for damage in unreadable_chunks(table, len(store))]
    if not unreadable:
        return
    mended_before = len(repairs.files)
    _mend_files(store, group, repairs)
    if len(repairs.files) == mended_before:
        repairs.files += unreadable
    for rows in split_into_blocks(np.arange(len(store))):
        for emptied in mend_stale_rows(group, store.url, rows):
            repairs.note_emptied(*emptied)


def _mend_files(store: Store, group: SharedGroup, repairs: Repairs) -> None:
    """Statuses come first, since they say which other chunks should be there."""
    shared = group.table(store.url)
    derived = group.derived_tables(store.url)
    for table in (shared, *derived):
        for damage in damaged_chunks(table, "status", len(store)):
            rows = _rows_of(table, damage, len(store))
            vouching = derived if table is shared else []  # a derived table is quickly filled again
            _replace_chunk(table, damage, best_known_status(vouching, rows))
            repairs.files.append(damage.path)
        for damage in damaged_chunks(table, ROW_HASHES, len(store)):
            rows = _rows_of(table, damage, len(store))
            _replace_chunk(table, damage, np.zeros((len(rows), len(table.variables)), np.uint64))
            repairs.files.append(damage.path)
    for table in (shared, *derived):
        for name in table.variables:
            for damage in damaged_chunks(table, name, len(store)):
                repairs.note_emptied(table, _give_up_chunk(store, group, table, damage))
                repairs.files.append(damage.path)


def _give_up_chunk(store: Store, group: SharedGroup, table: Table, damage: Damage) -> np.ndarray:
    """Blank a chunk of results, and return the rows that lose theirs.

    Results outlive their reasons and fingerprints. A run computes them again if it can, since they match no input.
    """
    rows = _rows_of(table, damage, len(store))
    status = table.read_unchecked("status", rows)
    outlives = (status == OK) & (damage.array in PROVENANCE)
    emptied = rows[(status != PENDING) & ~outlives]
    if table.path == group.name:
        group.mark_pending(store.url, emptied)
    else:
        table.mark_pending(emptied)
    if outlives.any():
        _replace_chunk(table, damage, np.asarray(blank(table.variables[damage.array], len(rows))))
    else:
        files.delete(f"{table.url}/{damage.path}")
    return emptied


def _rows_of(table: Table, damage: Damage, length: int) -> np.ndarray:
    """The committed rows of a damaged chunk."""
    held = table.array(damage.array).rows_of(damage.chunk or 0)
    return np.arange(held.start, min(held.stop, length))


def _replace_chunk(table: Table, damage: Damage, values: np.ndarray) -> None:
    """Write a chunk that starts with these values, without reading what was there."""
    array = table.array(damage.array)
    chunk = damage.chunk or 0
    files.write(array.chunk_url(chunk), array.encode_afresh(chunk, values))
