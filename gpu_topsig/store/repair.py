"""Finds the files of a store that are lost, altered or stale, and mends it in place, giving up as little as it can.

Metadata, ids and the catalogue are made again from what is whole. Rows whose results are damaged become pending,
before anything else is done to them, so that an interrupted repair loses nothing more.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpu_topsig.columns import dense
from gpu_topsig.store import files
from gpu_topsig.store.files import METADATA_FILE, DamageError, damage_error
from gpu_topsig.store.layout import CATALOGUE_COLUMNS, PROVENANCE, STATUSES, SharedGroup, shared_groups
from gpu_topsig.store.root import ROOT_FILES, SHARED_METADATA, Store, read_copy, write_attributes, write_shared_folder
from gpu_topsig.store.table import OK, PENDING, ROW_HASHES, Table, blank, split_into_blocks


@dataclass(frozen=True)
class _Chunk:
    """A chunk of one of a table's arrays, in a store of so many rows."""

    table: Table
    name: str
    number: int
    length: int

    @property
    def path(self) -> str:
        """Of its file, below the store's root."""
        return self.table.array(self.name).chunk_url(self.number).removeprefix(f"{self.table.url}/")

    @property
    def rows(self) -> np.ndarray:
        """Those that are committed."""
        held = self.table.array(self.name).rows_of(self.number)
        return np.arange(held.start, min(held.stop, self.length))

    def replace(self, values: np.ndarray) -> None:
        self.table.array(self.name).replace_chunk(self.number, values)


# Finding damage


def damaged_files(store: Store) -> list[str]:
    """The path below the store's root of each file that is lost or altered or, if none is, stale."""
    return _damaged_root_files(store) + damaged_tables(store)


def damaged_tables(store: Store) -> list[str]:
    """Those of them that belong to the catalogue or to a table of results."""
    paths: list[str] = []
    for table in store.tables():
        paths += _damaged_metadata(table, len(store)).values()
        for name in (*table.array_names, *table.coordinate_names):
            paths += [chunk.path for chunk in _damaged_chunks(table, name, len(store))]
    if paths or store.is_of_format_1:
        return paths
    stale = [chunk for table, name in _catalogue_copies(store) for chunk in _stale_copies(store, table, name)]
    stale += [chunk for table in store.result_tables() for chunk in _unreadable_chunks(table, len(store))]
    return [chunk.path for chunk in stale]


def require_whole_results(store: Store) -> None:
    """Raise if a chunk of any table of results is damaged."""
    tables = tuple(f"{table.path}/" for table in store.result_tables())
    for path in damaged_files(store):
        if path.startswith(tables) and not path.endswith(METADATA_FILE):
            raise damage_error(f"{store.url}/{path}", "it is lost, altered or stale")


def _damaged_root_files(store: Store) -> list[str]:
    if store.is_of_format_1:
        return []
    paths = [name for name in ROOT_FILES if read_copy(store.url, name) is None]
    if store.configurations and not _is_whole_group(f"{store.url}/{SHARED_METADATA}", has_checksum=True):
        paths.append(SHARED_METADATA)
    return paths


def _damaged_metadata(table: Table, length: int) -> dict[str, str]:
    """The paths of a table's damaged metadata by the names of their arrays, and then its own under no name."""
    paths = {}
    for name in (*table.array_names, *table.coordinate_names):
        if _fails(table.array, name) or (name in table.array_names and len(table.array(name)) < length):
            paths[name] = f"{table.path}/{name}/{METADATA_FILE}"
    if not _is_whole_group(f"{table.group_url}/{METADATA_FILE}", table.has_checksums):
        paths[""] = f"{table.path}/{METADATA_FILE}"
    return paths


def _damaged_chunks(table: Table, name: str, length: int) -> list[_Chunk]:
    """The chunks of an array that are lost or altered. None shows if its metadata is damaged."""
    if _fails(table.array, name):
        return []
    array = table.array(name)

    def is_written(rows: slice) -> bool:
        try:
            return table.is_written(name, rows)
        except DamageError:  # a chunk is not blamed for damage to the statuses
            return False

    def check(chunk: _Chunk) -> None:
        if table.has_checksums:
            array.fetch(chunk.number, is_written)
        else:  # all that can be done is to see whether it decodes
            array.read(array.rows_of(chunk.number), is_written)

    return _failing(check, _chunks(table, name, length))


def _unreadable_chunks(table: Table, length: int) -> list[_Chunk]:
    """The chunks of a table of results that a reader would refuse, through their own fault or another file's."""
    chunks = [chunk for name in table.variables for chunk in _chunks(table, name, length)]
    return _failing(lambda chunk: table.read_column(chunk.name, chunk.rows), chunks)


def _catalogue_copies(store: Store) -> Iterator[tuple[Table, str]]:
    """Each array, by its table and name, that should hold a column of the catalogue."""
    if len(store):
        yield from ((table, name) for table in store.catalogue.tables for name in CATALOGUE_COLUMNS)
        yield from ((table, "sequence") for table in store.result_tables())


def _stale_copies(store: Store, table: Table, name: str) -> list[_Chunk]:
    """The chunks of one such array that hold something else. All do, if nothing says what is right."""
    try:
        right = np.array(store.ids, object) if name == "sequence" else store.catalogue.read(name)
        rows = np.flatnonzero(table.read_dense(name, store.rows) != right)
    except DamageError:
        rows = np.arange(len(store))
    numbers = np.unique(rows // table.array(name).chunk_rows).tolist()
    return [_Chunk(table, name, number, len(store)) for number in numbers]


def _chunks(table: Table, name: str, length: int) -> list[_Chunk]:
    rows = slice(0, length if name in table.array_names else None)
    return [_Chunk(table, name, number, length) for number in table.array(name).chunks_of(rows)]


def _failing(check: Callable[[_Chunk], object], chunks: list[_Chunk]) -> list[_Chunk]:
    return [chunk for chunk, fails in zip(chunks, files.for_each(partial(_fails, check), chunks), strict=True) if fails]


def _fails(read: Callable[[files.Item], object], what: files.Item) -> bool:
    try:
        read(what)
    except DamageError:
        return True
    return False


def _is_whole_group(url: str, has_checksum: bool) -> bool:
    document = files.parse_document(files.read(url))
    return document is not None and (not has_checksum or files.is_whole_document(document))


# Mending it


@dataclass
class Repairs:
    """What a repair did."""

    store: Store
    files: list[str]  # the damaged ones, by their paths below the store's root
    emptied: np.ndarray  # (configuration, row): whether it lost its result. Tables may be renamed, so none is kept

    def give_up(self, group: SharedGroup, table: Table, rows: np.ndarray) -> None:
        """Make these rows pending in a derived table or, if it is the shared one, in the whole group."""
        if table.path == group.name:
            group.mark_pending(table.url, rows)
        else:
            table.mark_pending(rows)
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
    repairs = Repairs(store, _damaged_root_files(store), np.zeros((len(store.configurations), len(store)), bool))
    if any(read_copy(store.url, name) != store.attributes for name in ROOT_FILES):
        write_attributes(store.url, store.attributes)
    if SHARED_METADATA in repairs.files:
        write_shared_folder(store.url)
    for table in store.tables():
        repairs.files += _mend_metadata(table, len(store))
    for table, name in _catalogue_copies(store):
        for chunk in _damaged_chunks(table, name, len(store)) or _stale_copies(store, table, name):
            chunk.replace(store.catalogue.read(name)[chunk.rows])
            repairs.files.append(chunk.path)
    for group in shared_groups(store.configurations):
        tables = group.tables(store.url)
        unreadable = [chunk.path for table in tables for chunk in _unreadable_chunks(table, len(store))]
        if unreadable:
            repairs.files += _mend_chunks(group, repairs) or unreadable
            for rows in split_into_blocks(np.arange(len(store))):
                _mend_stale_rows(group, rows, repairs)
    return repairs


def _mend_metadata(table: Table, length: int) -> list[str]:
    """Write again whatever the method's declarations give: the metadata and the coordinates."""
    found = list(_damaged_metadata(table, length).items())
    found += [(name, chunk.path) for name in table.coordinate_names for chunk in _damaged_chunks(table, name, length)]
    for name, _ in found:
        if name in table.array_names:
            table.write_array_metadata(name, length)
        elif name:
            table.write_coordinate(name)
    if found:
        table.write_metadata()
    return [path for _, path in found]


def _mend_chunks(group: SharedGroup, repairs: Repairs) -> list[str]:
    """Replace the lost or altered chunks. Statuses come first, since they say which others should be there."""
    tables, length = group.tables(repairs.store.url), len(repairs.store)
    paths = []
    for table in tables:
        for chunk in _damaged_chunks(table, "status", length):
            chunk.replace(_status_by_hash(table, chunk.rows))
            paths.append(chunk.path)
        for chunk in _damaged_chunks(table, ROW_HASHES, length):
            chunk.replace(np.zeros((len(chunk.rows), len(table.variables)), np.uint64))
            paths.append(chunk.path)
    for table in tables:
        for name in table.variables:
            for chunk in _damaged_chunks(table, name, length):
                _give_up_chunk(group, chunk, repairs)
                paths.append(chunk.path)
    return paths


def _status_by_hash(table: Table, rows: np.ndarray) -> np.ndarray:
    """The statuses whose hashes were recorded. A derived table's are all pending, but it is quickly filled again."""
    status = np.full(len(rows), PENDING, object)
    with suppress(DamageError):
        recorded = table.recorded_hashes(["status"], rows)
        for name, hash in zip(STATUSES, table.hashes_of("status", np.array(STATUSES)), strict=True):
            status[recorded == hash] = name
    return status


def _give_up_chunk(group: SharedGroup, chunk: _Chunk, repairs: Repairs) -> None:
    """Blank a chunk. Results outlive their reasons and fingerprints: see `_forget_inputs`."""
    table, rows = chunk.table, chunk.rows
    status = table.read_unchecked("status", rows)
    outlives = (status == OK) & (chunk.name in PROVENANCE)
    repairs.give_up(group, table, rows[(status != PENDING) & ~outlives])
    if outlives.any():
        chunk.replace(dense(blank(table.variables[chunk.name], len(rows))))
    else:
        files.delete(f"{table.url}/{chunk.path}")


def _mend_stale_rows(group: SharedGroup, rows: np.ndarray, repairs: Repairs) -> None:
    """Mend rows whose files are each whole, but were written at different times."""
    shared, *derived = group.tables(repairs.store.url)
    results = [*shared.result_names, "status"]
    doubted = [_stale(shared, results, rows), *(_stale(table, ["status"], rows) for table in derived)]
    _keep_sound_results(shared, derived, np.unique(np.concatenate(doubted)))

    repairs.give_up(group, shared, _stale(shared, results, rows))
    _forget_inputs(shared, _stale(shared, PROVENANCE, rows))
    for table in derived:
        repairs.give_up(group, table, _stale(table, table.variables, rows))


def _stale(table: Table, names: Iterable[str], rows: np.ndarray) -> np.ndarray:
    return rows[np.any([table.are_stale(name, rows) for name in names], axis=0)]


def _keep_sound_results(shared: Table, derived: list[Table], rows: np.ndarray) -> None:
    """Keep the shared results that a derived row was made from, even without their own hashes. Inputs may be gone."""
    results = {name: shared.read_unchecked(name, rows) for name in shared.result_names}
    results_hash = sum(shared.hashes_of(name, values) for name, values in results.items())
    status = np.full(len(rows), PENDING, object)
    for table in derived:
        claimed = table.read_unchecked("status", rows).astype(object)
        expected = table.hashes_of("status", claimed) + results_hash
        status = np.where(expected == table.recorded_hashes(["status"], rows), claimed, status)
    kept = status != PENDING
    _forget_inputs(shared, rows[kept])
    shared.write(rows[kept], {name: values[kept] for name, values in (results | {"status": status}).items()})


def _forget_inputs(shared: Table, rows: np.ndarray) -> None:
    """The results then match no input, so a run computes them again, unless their inputs are gone."""
    shared.write(rows, {name: blank(shared.variables[name], len(rows)) for name in PROVENANCE})
