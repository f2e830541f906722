"""A Zarr group whose arrays all have a row for each input.

A chunk has a file once any of its rows is no longer pending. Ids and statuses always have theirs, as do all the
arrays of a table without statuses. So a chunk that is lost can be told from one that was never written.

A table with statuses also keeps a hash of each row of each array, so an older copy of a chunk is never read as a
result. In a derived table, the hash of a status also covers the shared row that it was derived from.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from gpu_topsig.columns import Column, Columns, Ragged, dense, offsets_of
from gpu_topsig.methods.base import FACTS, Variable
from gpu_topsig.store import checksums, files
from gpu_topsig.store.arrays import Array
from gpu_topsig.store.checksums import METADATA_FILE, STALE, damage
from gpu_topsig.store.edition import Edition
from gpu_topsig.store.lease import Lease
from gpu_topsig.store.row_hashes import ROW_HASHES, hash_rows, row_hashes_variable

BLOCK = 1024  # rows in a chunk, and so the rows that have one writer at a time
HEAVY_BLOCK = 128
CATALOGUE_BLOCK = 4096  # for arrays that the client alone writes

OK = "ok"
SKIPPED = "skipped"
FAILED = "failed"
PENDING = "pending"

NOT_RESULTS = ("status", "reason", "fingerprint")

_IDS = Variable(str, "The input's path below the data set's root.")


@dataclass
class Table:
    """A handle that can be sent to a worker. It keeps the arrays' shapes as it first saw them."""

    url: str
    path: str
    variables: dict[str, Variable]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    coordinates: Mapping[str, Sequence[str | int]] = field(default_factory=dict)
    block: int = BLOCK
    derived_from: Table | None = None
    edition: Edition | None = None  # a writer has none, since its lease keeps the store as it is
    _arrays: dict[str, Array] = field(default_factory=dict, compare=False, repr=False)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A copy opens the arrays afresh."""
        description = self.variables, self.attributes, self.coordinates, self.block, self.derived_from, self.edition
        return Table, (self.url, self.path, *description)

    @property
    def group_url(self) -> str:
        """Where its files are."""
        return f"{self.url}/{self.path}"

    @property
    def array_names(self) -> list[str]:
        """Its arrays with a row for each input."""
        return ["sequence", *self.variables, *([ROW_HASHES] if "status" in self.variables else [])]

    @property
    def result_names(self) -> list[str]:
        """Those that a method has computed."""
        return [name for name in self.variables if name not in NOT_RESULTS]

    @property
    def coordinate_names(self) -> list[str]:
        """The dimensions of its arrays whose positions have names."""
        used = {dimension for variable in self.variables.values() for dimension in variable.sizes}
        return [dimension for dimension in self.coordinates if dimension in used]

    # Reading

    def read(self, names: Iterable[str], rows: slice | np.ndarray) -> Columns:
        """The same rows of several arrays, which are read in the order given."""
        return {name: self.read_column(name, rows) for name in names}

    def read_column(self, name: str, rows: slice | np.ndarray) -> Column:
        """Rows of one array, in any order. Each chunk is read once."""
        with self._same_store():
            values = self._read_checked(name, rows)
        variable = self._variable(name)
        if name == "fingerprint" and values.shape[1] == 3:
            return _from_former_fingerprints(values)
        try:
            return _from_bytes(values, variable) if variable.ragged else values
        except ValueError as error:
            raise damage(self.array(name).url, str(error)) from error

    def read_dense(self, name: str, rows: slice | np.ndarray) -> np.ndarray:
        """As `read_column`, for an array that is not ragged."""
        return dense(self.read_column(name, rows))

    def read_unchecked(self, name: str, rows: slice | np.ndarray) -> np.ndarray:
        """Rows as Zarr holds them, from chunks that are whole but may be stale."""
        array = self.array(name)
        end = rows.stop if isinstance(rows, slice) else rows.max(initial=-1) + 1
        if (end or 0) > len(array):
            raise damage(f"{array.url}/{METADATA_FILE}", STALE)
        return self._read_rows(name, rows)

    def array(self, name: str) -> Array:
        """One of its arrays, or of its coordinates."""
        if name not in self._arrays:
            self._arrays[name] = Array.open(f"{self.group_url}/{name}")
        return self._arrays[name]

    def is_written(self, name: str, rows: slice) -> bool:
        """Whether the chunk of an array that holds these rows must have a file."""
        if not self.array(name).has_checksums:
            return self._is_written_in_format_1(name, rows)
        if name in self._always_written or name not in self.array_names:
            return True
        return bool((self._read_rows("status", rows) != PENDING).any())

    # Hashes of rows

    def hashes_of(self, name: str, values: np.ndarray) -> np.ndarray:
        """The hash of each of these rows of an array."""
        if name == "fingerprint":  # of the contents and the label. The others are renewed while a result stands
            return values[:, 1] + values[:, -1]
        return hash_rows(values, self.variables[name])

    def recorded_hashes(self, names: Iterable[str], rows: slice | np.ndarray) -> np.ndarray:
        """For each row, the sum of the hashes that were recorded when these arrays were written."""
        return self.read_unchecked(ROW_HASHES, rows)[:, self._hash_columns(names)].sum(axis=1)

    def versions(self, rows: slice | np.ndarray) -> np.ndarray:
        """For each row of a derived table, a number that changes when its results do. Format 1 has only zeros."""
        with self._same_store():
            if self.array("status").has_checksums:
                return self.recorded_hashes(["status"], rows)
            return np.zeros(len(self.read_unchecked("status", rows)), np.uint64)

    def are_stale(self, name: str, rows: slice | np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """Whether each row of an array differs from what was written. Pending and failed rows are free to."""
        values = self.read_unchecked(name, rows) if values is None else values
        differs = self._hashes_to_record(name, rows, values) != self.recorded_hashes([name], rows)
        if name == "status" and self.derived_from:
            differs |= self.derived_from.read_unchecked(name, rows) != values
        if not differs.any():
            return differs
        status = values if name == "status" else self.read_unchecked("status", rows)
        return differs & ((status == OK) | (status == SKIPPED))

    def _same_store(self) -> AbstractContextManager[None]:
        return self.edition.reading() if self.edition else nullcontext()

    def _read_checked(self, name: str, rows: slice | np.ndarray) -> np.ndarray:
        array = self.array(name)
        if name not in self.variables or "status" not in self.variables or not array.has_checksums:
            return self.read_unchecked(name, rows)
        for _ in range(2):  # a sweep may have finished a row meanwhile
            values = self.read_unchecked(name, rows)
            stale = self.are_stale(name, rows, values)
            if not stale.any():
                return values
        row = np.arange(len(array))[rows][stale][0]
        raise damage(array.chunk_url(row // array.chunk_rows), STALE)

    def _hashes_to_record(self, name: str, rows: slice | np.ndarray, values: np.ndarray) -> np.ndarray:
        hashes = self.hashes_of(name, values)
        shared = self.derived_from
        if name == "status" and shared:
            hashes += shared.recorded_hashes(shared.result_names, rows)
        return hashes

    def _record_hashes(self, rows: np.ndarray, hashes: Mapping[str, np.ndarray], lease: Lease | None) -> None:
        if len(hashes) == len(self.variables):
            recorded = np.zeros((len(rows), len(hashes)), np.uint64)
        else:
            recorded = self.read_unchecked(ROW_HASHES, rows)
        recorded[:, self._hash_columns(hashes)] = np.column_stack(list(hashes.values()))
        self._write_arrays(rows, {ROW_HASHES: recorded}, lease)

    def _hash_columns(self, names: Iterable[str]) -> list[int]:
        return [sorted(self.variables).index(name) for name in names]

    # Writing

    def create(self, ids: Sequence[str]) -> None:
        """Start with a pending row for each id, in place of whatever an interrupted attempt left."""
        files.delete(self.group_url)
        self._arrays = {name: self._new_array(name) for name in self.array_names}
        for dimension in self.coordinate_names:
            self.write_coordinate(dimension)
        self.grow(ids, start=0)

    def grow(self, ids: Sequence[str], start: int) -> None:
        """Add rows for these ids after the first `start`. Repeating it does no harm."""
        for name in self.array_names:
            self._arrays[name] = self.array(name).resized(start + len(ids))
        columns = {name: blank(self._variable(name), len(ids)) for name in self._always_written}
        columns["sequence"] = np.array(ids, object)
        if "status" in columns:
            columns["status"] = np.full(len(ids), PENDING, object)
        self._write_arrays(np.arange(start, start + len(ids)), self._as_stored(columns))
        for name in self.array_names:
            self.array(name).write_metadata()
        self.write_metadata()

    def write(self, rows: np.ndarray, columns: Mapping[str, Column], lease: Lease | None = None) -> None:
        """Write ascending rows: their values, then their hashes, and their statuses last."""
        stored = self._as_stored(columns)
        if "status" not in self.variables or len(rows) == 0:
            self._write_arrays(rows, stored, lease)
            return
        hashes = {name: self._hashes_to_record(name, rows, stored[name]) for name in stored if name != "sequence"}
        status = {"status": stored.pop("status")} if "status" in stored else {}
        self._write_arrays(rows, stored, lease)
        if hashes:
            self._record_hashes(rows, hashes, lease)
        self._write_arrays(rows, status, lease)

    def mark_pending(self, rows: np.ndarray) -> None:
        """Withdraw the results of ascending rows. An older copy of their statuses cannot bring them back."""
        if len(rows):
            self._write_arrays(rows, {"status": np.full(len(rows), PENDING, object)})
            self._record_hashes(rows, {"status": np.zeros(len(rows), np.uint64)}, lease=None)

    def write_metadata(self) -> None:
        """Write the group's own metadata. It repeats its arrays', which xarray expects to find there."""
        arrays = {name: self.array(name).document for name in (*self.array_names, *self.coordinate_names)}
        document = checksums.group_document(dict(self.attributes))
        document["consolidated_metadata"] = {"kind": "inline", "must_understand": False, "metadata": arrays}
        files.write(f"{self.group_url}/{METADATA_FILE}", checksums.as_json(checksums.with_checksum(document)))

    def write_array_metadata(self, name: str, rows: int) -> None:
        """Write the metadata of an array with this many rows afresh, and leave its chunks as they are."""
        self._arrays[name] = self._new_array(name).resized(rows)
        self._arrays[name].write_metadata()

    def write_coordinate(self, dimension: str) -> None:
        """Write the names of the positions along a dimension."""
        values = np.array(self.coordinates[dimension])
        array = Array.of_coordinate(f"{self.group_url}/{dimension}", dimension, values)
        files.write(array.chunk_url(0), array.encode_afresh(0, values))
        array.write_metadata()
        self._arrays[dimension] = array

    def _as_stored(self, columns: Mapping[str, Column]) -> dict[str, np.ndarray]:
        return {
            name: _to_bytes(column, self.variables[name]) if isinstance(column, Ragged) else column
            for name, column in columns.items()
        }

    def _write_arrays(self, rows: np.ndarray, stored: Mapping[str, np.ndarray], lease: Lease | None = None) -> None:
        """Each chunk is replaced in one step."""
        for name, values in stored.items():
            array = self.array(name)
            for chunk, part in _by_chunk(rows, array.chunk_rows):
                content = array.encode(chunk, rows[part], values[part], partial(self.is_written, name))
                if lease:
                    lease.check()
                files.write(array.chunk_url(chunk), content)

    @property
    def _always_written(self) -> list[str]:
        return ["sequence", "status"] if "status" in self.variables else self.array_names

    def _variable(self, name: str) -> Variable:
        if name == ROW_HASHES:
            return row_hashes_variable(len(self.variables))
        return _IDS if name == "sequence" else self.variables[name]

    def _new_array(self, name: str) -> Array:
        variable = self._variable(name)
        chunk_rows = HEAVY_BLOCK if variable.heavy else self.block
        if name == "sequence":
            chunk_rows = CATALOGUE_BLOCK
        fill = PENDING if name == "status" else None
        return Array.of_rows(f"{self.group_url}/{name}", variable, chunk_rows, fill)

    def _is_written_in_format_1(self, name: str, rows: slice) -> bool:
        """That format wrote no chunk that was all blank, so only arrays whose results never are can be missed."""
        if name in ("sequence", "labels"):
            return True
        if name not in self.variables:
            return False
        variable = self.variables[name]
        is_never_blank = variable.never_blank or variable.ragged or name in (FACTS, "fingerprint")
        return is_never_blank and bool((self._read_rows("status", rows) == OK).any())

    def _read_rows(self, name: str, rows: slice | np.ndarray) -> np.ndarray:
        array = self.array(name)
        read_span = partial(array.read, is_written=partial(self.is_written, name))
        if isinstance(rows, slice):
            return read_span(rows)
        if len(rows) == 0:
            return read_span(slice(0, 0))
        if (np.diff(rows) == 1).all():
            return read_span(slice(int(rows[0]), int(rows[-1]) + 1))
        ascending, places = np.unique(rows, return_inverse=True)
        pieces = []
        for in_chunk in split_into_blocks(ascending, array.chunk_rows):
            span = slice(int(in_chunk[0]), int(in_chunk[-1]) + 1)
            pieces.append(read_span(span)[in_chunk - span.start])
        return np.concatenate(pieces)[places]


def blank(variable: Variable, rows: int) -> Column:
    """What stands in the rows of sequences that have no result."""
    if variable.ragged:
        return Ragged(np.zeros((0, *variable.shape), variable.dtype), np.zeros(rows + 1, np.int64))
    return np.zeros((rows, *variable.shape), variable.dtype)


def split_into_blocks(rows: np.ndarray, size: int = BLOCK) -> list[np.ndarray]:
    """Ascending rows, cut wherever a new block starts."""
    return [rows[part] for _, part in _by_chunk(rows, size)]


def _by_chunk(rows: np.ndarray, chunk_rows: int) -> list[tuple[int, slice]]:
    """For each chunk that ascending rows touch: its number, and its part of `rows`."""
    chunk_of_row = rows // chunk_rows
    starts = np.flatnonzero(np.diff(chunk_of_row, prepend=-1)).tolist()
    return [(int(chunk_of_row[start]), slice(start, stop)) for start, stop in pairwise([*starts, len(rows)])]


def _from_former_fingerprints(former: np.ndarray) -> np.ndarray:
    """Formats 1 and 2 have no hash of the identity. Without that of the listing too, a run will work out both."""
    _, content, label = former.T
    unknown = np.zeros_like(content)
    return np.column_stack([unknown, content, unknown, label])


def _to_bytes(column: Ragged, variable: Variable) -> np.ndarray:
    """An array of objects, with the bytes of each row."""
    as_stored = Ragged(column.values.astype(variable.dtype, copy=False), column.offsets)
    rows = np.empty(len(column), object)
    rows[:] = [row.tobytes() for row in as_stored]
    return rows


def _from_bytes(rows: np.ndarray, variable: Variable) -> Ragged:
    item_bytes = np.dtype(variable.dtype).itemsize * math.prod(variable.shape)
    joined = bytearray().join(rows)  # not bytes, which would make the values read-only
    values = np.frombuffer(joined, variable.dtype).reshape(-1, *variable.shape)
    return Ragged(values, offsets_of([len(row) // item_bytes for row in rows]))
