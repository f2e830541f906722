"""Checks every file of a store against its checksum, and every row against its hashes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpu_topsig.store import checksums, files
from gpu_topsig.store.attributes import ROOT_FILES, SHARED_FOLDER, read_copy
from gpu_topsig.store.catalogue import COLUMNS
from gpu_topsig.store.checksums import METADATA_FILE, DamageError, damage
from gpu_topsig.store.root import Store
from gpu_topsig.store.row_hashes import ROW_HASHES
from gpu_topsig.store.table import Table

SHARED_METADATA = f"{SHARED_FOLDER}/{METADATA_FILE}"


@dataclass(frozen=True)
class Damage:
    """A file of a table that is lost or altered."""

    path: str  # below the store's root
    array: str = ""  # empty for the group's own metadata
    chunk: int | None = None  # None for metadata


def damaged_files(store: Store) -> list[str]:
    """The path below the store's root of each file that is lost or altered or, if none is, stale."""
    return damaged_root_files(store) + damaged_tables(store)


def damaged_tables(store: Store) -> list[str]:
    """Those of them that belong to the catalogue or to a table of results."""
    paths = []
    for table in (*(store.catalogue.tables if len(store) else []), *store.result_tables()):
        names = [*table.array_names, *table.coordinate_names]
        if store.is_of_format_1:
            absent = [ROW_HASHES] if "status" in table.variables else ["source", "label_origins"]
            names = [name for name in names if name not in absent]
        paths += [found.path for found in damaged_metadata(table, names, len(store), not store.is_of_format_1)]
        paths += [found.path for name in names for found in damaged_chunks(table, name, len(store))]
    if paths or store.is_of_format_1:
        return paths
    stale = [found for copy in catalogue_copies(store) for found in stale_copies(store, *copy)]
    stale += [found for table in store.result_tables() for found in unreadable_chunks(table, len(store))]
    return [found.path for found in stale]


def require_whole_results(store: Store) -> None:
    """Raise if a chunk of any table of results is damaged."""
    tables = tuple(f"{table.path}/" for table in store.result_tables())
    for path in damaged_files(store):
        if path.startswith(tables) and not path.endswith(METADATA_FILE):
            raise damage(f"{store.url}/{path}", "it is lost, altered or stale")


def damaged_root_files(store: Store) -> list[str]:
    """Those of the files outside every table that are lost or altered."""
    if store.is_of_format_1:
        return []
    paths = [name for name in ROOT_FILES if read_copy(store.url, name) is None]
    if store.configurations and not _is_whole_group(f"{store.url}/{SHARED_METADATA}", has_checksum=True):
        paths.append(SHARED_METADATA)
    return paths


def damaged_metadata(table: Table, names: list[str], length: int, has_checksum: bool = True) -> Iterator[Damage]:
    """The damage to the metadata of these arrays, and then to that of their group."""
    for name in names:
        try:
            is_whole = len(table.array(name)) >= length or name not in table.array_names
        except DamageError:
            is_whole = False
        if not is_whole:
            yield Damage(f"{table.path}/{name}/{METADATA_FILE}", name)
    if not _is_whole_group(f"{table.group_url}/{METADATA_FILE}", has_checksum):
        yield Damage(f"{table.path}/{METADATA_FILE}")


def damaged_chunks(table: Table, name: str, length: int) -> list[Damage]:
    """The damage to the chunks that hold an array's first `length` rows. None shows if its metadata is damaged."""
    try:
        array = table.array(name)
    except DamageError:
        return []
    chunks = array.chunks_of(slice(0, length if name in table.array_names else None))
    are_whole = files.for_each(partial(_is_whole_chunk, table, name), chunks)
    return [_of_chunk(table, name, chunk) for chunk, is_whole in zip(chunks, are_whole, strict=True) if not is_whole]


def unreadable_chunks(table: Table, length: int) -> list[Damage]:
    """The chunks of a table of results that a reader would refuse, through their own fault or another file's."""
    chunks = [(name, chunk) for name in table.variables for chunk in table.array(name).chunks_of(slice(0, length))]
    are_readable = files.for_each(lambda found: _is_readable(table, *found, length), chunks)
    return [
        _of_chunk(table, *found) for found, is_readable in zip(chunks, are_readable, strict=True) if not is_readable
    ]


def catalogue_copies(store: Store) -> list[tuple[Table, str]]:
    """Each array, by its table and name, that should hold a column of the catalogue."""
    copies = [(table, name) for table in store.catalogue.tables for name in COLUMNS]
    return copies + [(table, "sequence") for table in store.result_tables()] if len(store) else []


def stale_copies(store: Store, table: Table, name: str) -> list[Damage]:
    """The chunks of one such array that hold something else. All do, if nothing says what is right."""
    try:
        right = np.array(store.ids, object) if name == "sequence" else store.catalogue.read(name)
        rows = np.flatnonzero(table.read_dense(name, store.rows) != right)
    except DamageError:
        rows = np.arange(len(store))
    return [_of_chunk(table, name, chunk) for chunk in np.unique(rows // table.array(name).chunk_rows).tolist()]


def _of_chunk(table: Table, name: str, chunk: int) -> Damage:
    return Damage(table.array(name).chunk_url(chunk).removeprefix(f"{table.url}/"), name, chunk)


def _is_readable(table: Table, name: str, chunk: int, length: int) -> bool:
    rows = table.array(name).rows_of(chunk)
    try:
        table.read_column(name, slice(rows.start, min(rows.stop, length)))
    except DamageError:
        return False
    return True


def _is_whole_chunk(table: Table, name: str, chunk: int) -> bool:
    array = table.array(name)
    is_written = partial(_is_known_to_be_written, table, name)
    try:
        if array.has_checksums:
            array.fetch(chunk, is_written)
        else:  # all that can be done is to see whether it decodes
            array.read(array.rows_of(chunk), is_written)
    except DamageError:
        return False
    return True


def _is_known_to_be_written(table: Table, name: str, rows: slice) -> bool:
    """A chunk is not blamed for damage to the statuses."""
    try:
        return table.is_written(name, rows)
    except DamageError:
        return False


def _is_whole_group(url: str, has_checksum: bool) -> bool:
    document = checksums.parse_document(files.read(url))
    return document is not None and (not has_checksum or checksums.is_whole_document(document))
