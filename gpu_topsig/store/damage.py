"""Checks every file of a store against its checksum. Nothing is decompressed, so it is as quick as the disk."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from gpu_topsig.store import checksums, files
from gpu_topsig.store.attributes import ROOT_FILES, SHARED_FOLDER, read_copy
from gpu_topsig.store.checksums import METADATA_FILE, DamageError
from gpu_topsig.store.root import Store
from gpu_topsig.store.table import Table

SHARED_METADATA = f"{SHARED_FOLDER}/{METADATA_FILE}"


@dataclass(frozen=True)
class Damage:
    """A file of a table that is lost or altered."""

    path: str  # below the store's root
    array: str = ""  # empty for the group's own metadata
    chunk: int | None = None  # None for metadata


def damaged_files(store: Store) -> list[str]:
    """The path below the store's root of each file that is lost or altered."""
    paths = damaged_root_files(store)
    for table in (*(store.catalogue.tables if len(store) else []), *store.result_tables()):
        names = [*table.array_names, *table.coordinate_names]
        if store.is_of_format_1:
            names = [name for name in names if name not in ("source", "label_origins") or "status" in table.variables]
        paths += [found.path for found in damaged_metadata(table, names, has_checksum=not store.is_of_format_1)]
        paths += [found.path for name in names for found in damaged_chunks(table, name, len(store))]
    return paths


def damaged_root_files(store: Store) -> list[str]:
    """Those of the files outside every table that are lost or altered."""
    if store.is_of_format_1:
        return []
    paths = [name for name in ROOT_FILES if read_copy(store.url, name) is None]
    if store.configurations and not _is_whole_group(f"{store.url}/{SHARED_METADATA}", has_checksum=True):
        paths.append(SHARED_METADATA)
    return paths


def damaged_metadata(table: Table, names: list[str], has_checksum: bool = True) -> Iterator[Damage]:
    """The damage to the metadata of these arrays, and then to that of their group."""
    for name in names:
        try:
            table.array(name)
        except DamageError:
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
    return [
        Damage(array.chunk_url(chunk).removeprefix(f"{table.url}/"), name, chunk)
        for chunk, is_whole in zip(chunks, are_whole, strict=True)
        if not is_whole
    ]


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
