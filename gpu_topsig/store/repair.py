"""Checks every file of a store against its checksum, and every row against its hashes."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpu_topsig.store import files
from gpu_topsig.store.attributes import ROOT_FILES, SHARED_FOLDER, read_copy, write_attributes, write_shared_folder
from gpu_topsig.store.files import METADATA_FILE, DamageError, damage_error
from gpu_topsig.store.layout import COLUMNS, PROVENANCE, SharedGroup, shared_groups
from gpu_topsig.store.root import Store
from gpu_topsig.store.table import OK, PENDING, ROW_HASHES, Table, blank, split_into_blocks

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
            raise damage_error(f"{store.url}/{path}", "it is lost, altered or stale")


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
    document = files.parse_document(files.read(url))
    return document is not None and (not has_checksum or files.is_whole_document(document))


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


def mend_stale_rows(group: SharedGroup, url: str, rows: np.ndarray) -> list[tuple[Table, np.ndarray]]:
    """Keep the results among these rows that are known to be right. Returns the rows that lose theirs, by table."""
    shared = group.table(url)
    derived = group.derived_tables(url)
    results = [*shared.result_names, "status"]
    doubted = [_stale(shared, results, rows), *(_stale(table, ["status"], rows) for table in derived)]
    _restore_vouched_for(shared, derived, np.unique(np.concatenate(doubted)))

    emptied = [(shared, _stale(shared, results, rows))]
    group.mark_pending(url, emptied[0][1])
    _forget_provenance(shared, _stale(shared, PROVENANCE, rows))
    for table in derived:
        emptied.append((table, _stale(table, table.variables, rows)))
        table.mark_pending(emptied[-1][1])
    return emptied


def _stale(table: Table, names: Iterable[str], rows: np.ndarray) -> np.ndarray:
    return rows[np.any([table.are_stale(name, rows) for name in names], axis=0)]


def _restore_vouched_for(shared: Table, derived: Sequence[Table], rows: np.ndarray) -> None:
    """A derived table's hashes can show that shared results are right, and that their hashes or statuses are not."""
    results = {name: shared.read_unchecked(name, rows) for name in shared.result_names}
    results_hash = sum(shared.hashes_of(name, values) for name, values in results.items())
    status = np.full(len(rows), PENDING, object)
    for table in derived:
        claimed = table.read_unchecked("status", rows).astype(object)
        expected = table.hashes_of("status", claimed) + results_hash
        status = np.where(expected == table.recorded_hashes(["status"], rows), claimed, status)
    vouched = status != PENDING
    _forget_provenance(shared, rows[vouched])
    shared.write(rows[vouched], {name: values[vouched] for name, values in (results | {"status": status}).items()})


def _forget_provenance(shared: Table, rows: np.ndarray) -> None:
    """The results then match no input, so a run computes them again if it can."""
    shared.write(rows, {name: blank(shared.variables[name], len(rows)) for name in PROVENANCE})
