"""Writes a store's rows afresh, from itself or from others. Erasing, merging, renaming and migrating all do so.

The rows are copied into groups with new names. Once those are on the disk, one commit turns the store over to them,
and the old groups are deleted. A kill or a power cut leaves the store as it was before or after, and the next writer
clears up.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpu_topsig.errors import StoreError
from gpu_topsig.readers.paths import is_url
from gpu_topsig.store import files
from gpu_topsig.store.files import DamageError, Lease
from gpu_topsig.store.layout import Catalogue, SharedGroup, column_hashes, shared_groups
from gpu_topsig.store.migrate import salvaged_status
from gpu_topsig.store.repair import damaged_tables
from gpu_topsig.store.root import FORMAT_VERSION, ROOT_FILES, SHARED_METADATA, Store, write_shared_folder
from gpu_topsig.store.table import OK, PENDING, Table, by_chunk


@dataclass(frozen=True)
class Piece:
    """Rows of a store, and the rows that they become."""

    store: Store
    rows: np.ndarray
    new_rows: np.ndarray

    @classmethod
    def whole(cls, store: Store) -> "Piece":
        """Every row, where it is."""
        return cls(store, np.arange(len(store)), np.arange(len(store)))


def rewrite(
    store: Store,
    lease: Lease,
    pieces: Sequence[Piece],
    columns: Mapping[str, np.ndarray],
    attributes: Mapping[str, object],
    *,
    keep_damage: bool = False,
) -> None:
    """Make a store hold these pieces alone, with these `columns` as its catalogue, and these root `attributes`.

    With `keep_damage`, a chunk that cannot be read is left out instead of raising, so that `repair` finds it.
    """
    is_empty = len(store) == 0 and not store.configurations and not store.needs_migration
    generation = store.attributes["generation"] + (0 if is_empty else 1)
    stored = dict.fromkeys(configuration for piece in pieces for configuration in piece.store.configurations)
    renamed = {configuration: configuration.in_generation(generation) for configuration in stored}
    ids = columns["sequence"].tolist()

    catalogue = Catalogue.in_generation(store.url, generation, length=0, hashes={})
    catalogue.append(ids, columns["source"].tolist())
    replace(catalogue, length=len(ids)).update(columns)
    write_shared_folder(store.url)
    for group in shared_groups(renamed.values()):
        for table in group.tables(store.url):
            table.create(ids)
    for piece in pieces:
        for group in shared_groups(piece.store.configurations):
            new_group = SharedGroup([renamed[configuration] for configuration in group.configurations])
            _copy_group(piece, group.tables(piece.store.url), new_group.tables(store.url), lease, keep_damage)

    changes = {
        "format_version": FORMAT_VERSION,
        "generation": generation,
        "editions": [store.next_edition(ids)],
        "inputs": len(ids),
        "configurations": [configuration.record() for configuration in renamed.values()],
        "catalogue_hashes": column_hashes(columns),
        **attributes,
    }
    _require_kept(store.as_if_committed(**changes), keep_damage)
    lease.check()
    store.commit(**changes)
    remove_leftovers(store)


def remove_leftovers(store: Store) -> None:
    """Delete what the root does not name, once the root is on the disk. Users' own files stay."""
    leftovers = store.leftovers()
    if not leftovers:
        return
    files.sync(store.url, ROOT_FILES)
    for path in leftovers:
        files.delete(f"{store.url}/{path}")
    files.sync(store.url, [SHARED_METADATA] if store.configurations else [])


def _require_kept(new: Store, keep_damage: bool) -> None:
    """Wait until the new groups are on the disk. A server may forget what it has accepted, so they are read back."""
    files.sync(new.url, [SHARED_METADATA, *(table.path for table in (*new.catalogue.tables, *new.result_tables()))])
    if is_url(new.url) and not keep_damage and damaged_tables(new):
        raise StoreError(f"The server of {new.url} has lost some of what was written to it. Run the command again.")


def _copy_group(piece: Piece, tables: list[Table], new_tables: list[Table], lease: Lease, keep_damage: bool) -> None:
    """Copy a piece's finished rows from a shared table and its derived ones."""
    for table, new_table in zip(tables, new_tables, strict=True):
        if keep_damage:
            status = salvaged_status(tables if table is tables[0] else [table], piece.rows)
        else:
            status = table.read_dense("status", piece.rows).astype(object)
        has_result = new_table.read_unchecked("status", piece.new_rows) == OK  # from an earlier piece
        finished = np.flatnonzero((status != PENDING) & ~has_result)
        finished = finished[np.argsort(piece.new_rows[finished])]
        new_rows = piece.new_rows[finished]
        for name in table.variables:
            if name != "status":
                _copy_array(name, table, piece.rows[finished], new_table, new_rows, keep_damage)
        new_table.write(new_rows, {"status": status[finished]}, lease)


def _copy_array(
    name: str, table: Table, rows: np.ndarray, new_table: Table, new_rows: np.ndarray, keep_damage: bool
) -> None:
    """Copy one array a chunk at a time. Damaged metadata always raises, since the chunks behind it may be whole."""
    table.array(name)
    for _, part in by_chunk(new_rows, new_table.array(name).chunk_rows):
        try:
            column = table.read_column(name, rows[part])
        except DamageError:
            if keep_damage:
                continue
            raise
        new_table.write(new_rows[part], {name: column})
