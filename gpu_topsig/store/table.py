"""A Zarr group whose arrays all have a row for each input, and are cut into chunks along their rows.

A chunk has a file once any of its rows is no longer pending. Ids and statuses always have theirs, as do all the
arrays of a table without statuses. So a chunk that is lost can be told from one that was never written. An
optional array has no file for a chunk that has always been blank, and only its hashes show a loss.

A table with statuses also keeps a hash of each row of each array, so an older copy of a chunk is never read as a
result. In a derived table, the hash of a status also covers the shared row that it was derived from.
"""

from __future__ import annotations

import json
import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from typing import Any, ClassVar, TypeAlias

import numpy as np
import xxhash
import zarr
from zarr.buffer.cpu import Buffer
from zarr.codecs import BloscCodec, Crc32cCodec, ZstdCodec
from zarr.core.dtype import VariableLengthBytes
from zarr.storage import MemoryStore, StorePath

from gpu_topsig.columns import Column, Columns, Ragged, dense, offsets_of
from gpu_topsig.methods.base import Variable
from gpu_topsig.store import files
from gpu_topsig.store.files import ALTERED, CHECKSUM, METADATA_FILE, MISSING, STALE, Document, Lease, damage_error

# It is one of Zarr's own extensions, and docs/reference/store-format.md says how we use it.
warnings.filterwarnings("ignore", r"The data type \(VariableLengthBytes")

BLOCK = 1024  # rows in a chunk, and so the rows that have one writer at a time
HEAVY_BLOCK = 128
CATALOGUE_BLOCK = 4096  # for arrays that the client alone writes

OK = "ok"
SKIPPED = "skipped"
FAILED = "failed"
PENDING = "pending"

NOT_RESULTS = ("status", "reason", "fingerprint")
ROW_HASHES = "row_hashes"

_IDS = Variable(str, "The input's path below the data set's root.")

IsWritten: TypeAlias = Callable[[slice], bool]  # whether the chunk with these rows must have a file


@dataclass
class Table:
    """A handle that can be sent to a worker. It keeps the arrays' shapes as it first saw them."""

    has_checksums: ClassVar[bool] = True

    url: str
    path: str
    variables: dict[str, Variable]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    coordinates: Mapping[str, Sequence[str | int]] = field(default_factory=dict)
    block: int = BLOCK
    derived_from: Table | None = None
    reading: Callable[[], AbstractContextManager[None]] = nullcontext  # its store's, which is entered for each read
    _arrays: dict[str, Array] = field(default_factory=dict, compare=False, repr=False)

    def __getstate__(self) -> dict[str, object]:
        """A copy opens the arrays afresh."""
        return vars(self) | {"_arrays": {}}

    @property
    def group_url(self) -> str:
        return f"{self.url}/{self.path}"

    @property
    def array_names(self) -> list[str]:
        """Its arrays with a row for each input."""
        return ["sequence", *self.variables, *([ROW_HASHES] if self._has_row_hashes else [])]

    @property
    def result_names(self) -> list[str]:
        """Those that a method has computed."""
        return [name for name in self.variables if name not in NOT_RESULTS]

    @property
    def coordinate_names(self) -> list[str]:
        """The dimensions of its arrays whose positions have names."""
        used = {dimension for variable in self.variables.values() for dimension in variable.sizes}
        return [dimension for dimension in self.coordinates if dimension in used]

    @property
    def _has_row_hashes(self) -> bool:
        return self.has_checksums and "status" in self.variables

    @property
    def _always_written(self) -> list[str]:
        return ["sequence", "status"] if "status" in self.variables else self.array_names

    def array(self, name: str) -> Array:
        """One of its arrays, or of its coordinates."""
        if name not in self._arrays:
            self._arrays[name] = Array.open(f"{self.group_url}/{name}", self.has_checksums)
        return self._arrays[name]

    def _variable(self, name: str) -> Variable:
        if name == ROW_HASHES:
            description = "A hash of this row of each array, in the order of their names."
            return Variable(np.uint64, description, {"hashed": len(self.variables)})
        return _IDS if name == "sequence" else self.variables[name]

    # Reading

    def read(self, names: Iterable[str], rows: slice | np.ndarray) -> Columns:
        """The same rows of several arrays, which are read in the order given."""
        return {name: self.read_column(name, rows) for name in names}

    def read_column(self, name: str, rows: slice | np.ndarray) -> Column:
        """Rows of one array, in any order. Each chunk is read once."""
        with self.reading():
            values = self._read_checked(name, rows)
        variable = self._variable(name)
        try:
            return _from_bytes(values, variable) if variable.ragged else values
        except ValueError as error:
            raise damage_error(self.array(name).url, str(error)) from error

    def read_dense(self, name: str, rows: slice | np.ndarray) -> np.ndarray:
        """As `read_column`, for an array that is not ragged."""
        return dense(self.read_column(name, rows))

    def read_unchecked(self, name: str, rows: slice | np.ndarray) -> np.ndarray:
        """Rows as Zarr holds them, from chunks that are whole but may be stale."""
        array = self.array(name)
        end = rows.stop if isinstance(rows, slice) else rows.max(initial=-1) + 1
        if (end or 0) > len(array):
            raise damage_error(f"{array.url}/{METADATA_FILE}", STALE)
        return array.read(rows, partial(self.is_written, name))

    def is_written(self, name: str, rows: slice) -> bool:
        """Whether the chunk of an array that holds these rows must have a file."""
        if name in self._always_written or name not in self.array_names:
            return True
        return not self._variable(name).optional and bool((self._statuses(rows) != PENDING).any())

    def _statuses(self, rows: slice) -> np.ndarray:
        return self.array("status").read(rows, partial(self.is_written, "status"))

    def _read_checked(self, name: str, rows: slice | np.ndarray) -> np.ndarray:
        for _ in range(2):  # a sweep may have finished a row meanwhile
            values = self.read_unchecked(name, rows)
            if name not in self.variables or not self._has_row_hashes:
                return values
            stale = self.are_stale(name, rows, values)
            if not stale.any():
                return values
        array = self.array(name)
        row = np.arange(len(array))[rows][stale][0]
        raise damage_error(array.chunk_url(row // array.chunk_rows), STALE)

    # Hashes of rows

    def hashes_of(self, name: str, values: np.ndarray) -> np.ndarray:
        """The hash of each of these rows of an array."""
        if name == "fingerprint":  # of the contents and the label. The others are renewed while a result stands
            return values[:, 1] + values[:, -1]
        return _hash_rows(values, self.variables[name])

    def recorded_hashes(self, names: Iterable[str], rows: slice | np.ndarray) -> np.ndarray:
        """For each row, the sum of the hashes that were recorded when these arrays were written."""
        return self.read_unchecked(ROW_HASHES, rows)[:, self._hash_columns(names)].sum(axis=1)

    def versions(self, rows: slice | np.ndarray) -> np.ndarray:
        """For each row of a derived table, a number that changes when its results do."""
        with self.reading():
            return self.recorded_hashes(["status"], rows)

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
        if not self._has_row_hashes or len(rows) == 0:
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
        document = files.group_document(dict(self.attributes))
        document["consolidated_metadata"] = {"kind": "inline", "must_understand": False, "metadata": arrays}
        files.write_document(f"{self.group_url}/{METADATA_FILE}", document)

    def write_array_metadata(self, name: str, rows: int) -> None:
        """Write the metadata of an array with this many rows afresh, and leave its chunks as they are."""
        self._arrays[name] = self._new_array(name).resized(rows)
        self._arrays[name].write_metadata()

    def write_coordinate(self, dimension: str) -> None:
        """Write the names of the positions along a dimension."""
        values = np.array(self.coordinates[dimension])
        array = self._arrays[dimension] = Array.new(
            f"{self.group_url}/{dimension}",
            shape=values.shape,
            chunks=values.shape,
            dtype=str if values.dtype.kind == "U" else values.dtype,
            compressors=[Crc32cCodec()],
            dimension_names=[dimension],
        )
        array.replace_chunk(0, values)
        array.write_metadata()

    def _as_stored(self, columns: Mapping[str, Column]) -> dict[str, np.ndarray]:
        return {
            name: _to_bytes(column, self.variables[name]) if isinstance(column, Ragged) else column
            for name, column in columns.items()
        }

    def _write_arrays(self, rows: np.ndarray, stored: Mapping[str, np.ndarray], lease: Lease | None = None) -> None:
        """Each chunk is replaced in one step."""
        for name, values in stored.items():
            array = self.array(name)
            for chunk, part in by_chunk(rows, array.chunk_rows):
                is_needless = self._variable(name).optional and not any(values[part])
                if is_needless and files.read(array.chunk_url(chunk)) is None:
                    continue
                content = array.encode(chunk, rows[part], values[part], partial(self.is_written, name))
                if lease:
                    lease.check()
                files.write(array.chunk_url(chunk), content)

    def _new_array(self, name: str) -> Array:
        """An array with no rows and no files yet. A ragged one holds each row as a string of bytes."""
        variable = self._variable(name)
        chunk_rows = CATALOGUE_BLOCK if name == "sequence" else HEAVY_BLOCK if variable.heavy else self.block
        sizes = {} if variable.ragged else variable.sizes
        attributes: dict[str, Any] = {"description": variable.description}
        if variable.ragged:
            attributes |= {"item_dtype": np.dtype(variable.dtype).str, "item_shape": variable.shape}
        return Array.new(
            f"{self.group_url}/{name}",
            shape=(0, *sizes.values()),
            chunks=(chunk_rows, *sizes.values()),
            dtype=VariableLengthBytes() if variable.ragged else variable.dtype,
            compressors=[_compressor(variable), Crc32cCodec()],
            dimension_names=("sequence", *sizes),
            attributes=attributes,
            **({"fill_value": PENDING} if name == "status" else {}),
        )


@dataclass
class Array:
    """The Zarr array at `url`, as its metadata describes it.

    Zarr only encodes and decodes its chunks, in memory. Left to read the files, it would take a lost one for zeros.
    """

    url: str
    document: Document

    @classmethod
    def open(cls, url: str, has_checksums: bool) -> Array:
        file = f"{url}/{METADATA_FILE}"
        content = files.read(file)
        document = files.parse_document(content)
        if document is None:
            raise damage_error(file, MISSING if content is None else "it is not Zarr's metadata")
        if has_checksums and not files.is_whole_document(document):
            raise damage_error(file, ALTERED)
        return cls(url, document)

    @classmethod
    def new(cls, url: str, **arguments: Any) -> Array:
        """The array that Zarr would make with these arguments. Nothing is written."""
        stored: dict[str, Any] = {}
        zarr.create_array(MemoryStore(stored), zarr_format=3, **arguments)
        return cls(url, files.with_checksum(json.loads(stored[METADATA_FILE].to_bytes())))

    def __len__(self) -> int:
        return self.document["shape"][0]

    @property
    def chunk_rows(self) -> int:
        return self._metadata.chunks[0]

    def resized(self, rows: int) -> Array:
        """The same array with this many rows. Nothing is written."""
        shape = [rows, *self.document["shape"][1:]]
        return Array(self.url, files.with_checksum(self.document | {"shape": shape}))

    def chunks_of(self, span: slice) -> range:
        """The numbers of the chunks that hold these rows."""
        start, stop, _ = span.indices(len(self))
        return range(start // self.chunk_rows, (stop - 1) // self.chunk_rows + 1) if stop > start else range(0)

    def rows_of(self, chunk: int) -> slice:
        return slice(chunk * self.chunk_rows, min((chunk + 1) * self.chunk_rows, len(self)))

    def chunk_url(self, chunk: int) -> str:
        return f"{self.url}/{self._key(chunk)}"

    def fetch(self, chunk: int, is_written: IsWritten) -> bytes | None:
        """A chunk's file, once checked, or None if it was never written."""
        url = self.chunk_url(chunk)
        content = files.read(url)
        if content is None and is_written(self.rows_of(chunk)):
            content = files.read(url)  # a sweep may have written it meanwhile
            if content is None:
                raise damage_error(url, MISSING)
        if content is not None and CHECKSUM in self.document["attributes"] and not files.is_whole_chunk(content):
            raise damage_error(url, ALTERED)
        return content

    def read(self, rows: slice | np.ndarray, is_written: IsWritten) -> np.ndarray:
        """Rows in any order. Those of a chunk that was never written are blank."""
        if isinstance(rows, slice):
            return self._read_span(rows, is_written)
        if (np.diff(rows) == 1).all():
            return self._read_span(_span_of(rows), is_written)
        ascending, order = np.unique(rows, return_inverse=True)
        blocks = split_into_blocks(ascending, self.chunk_rows)
        pieces = [self._read_span(_span_of(block), is_written)[block - block[0]] for block in blocks]
        return np.concatenate(pieces)[order]

    def encode(self, chunk: int, rows: np.ndarray, values: np.ndarray, is_written: IsWritten) -> bytes:
        """The contents of a chunk, once these ascending rows of it have these values."""
        held, span = self.rows_of(chunk), _span_of(rows)
        is_replaced = len(rows) == held.stop - held.start
        array, stored = self._in_memory({chunk: None if is_replaced else self.fetch(chunk, is_written)})
        if len(rows) != span.stop - span.start:  # the rows between them stay as they are
            merged = np.array(array[span])
            merged[rows - span.start] = values
            values = merged
        array[span] = values
        return stored[self._key(chunk)].to_bytes()

    def replace_chunk(self, chunk: int, values: np.ndarray) -> None:
        """Write a chunk that starts with these values, without reading what was there."""
        array, stored = self._in_memory({})
        start = self.rows_of(chunk).start
        array[start : start + len(values)] = values
        files.write(self.chunk_url(chunk), stored[self._key(chunk)].to_bytes())

    def write_metadata(self) -> None:
        files.write_document(f"{self.url}/{METADATA_FILE}", self.document)

    def _read_span(self, span: slice, is_written: IsWritten) -> np.ndarray:
        chunks = self.chunks_of(span)
        contents = files.for_each(lambda chunk: self.fetch(chunk, is_written), chunks)
        array, _ = self._in_memory(dict(zip(chunks, contents, strict=True)))
        try:
            return np.asarray(array[span])
        except (RuntimeError, ValueError) as error:  # without a checksum, damage shows in no other way
            raise damage_error(self.url, str(error)) from error

    @cached_property
    def _metadata(self) -> Any:
        try:
            return _parse_metadata(json.dumps(self.document))
        except (KeyError, TypeError, ValueError) as error:
            raise damage_error(f"{self.url}/{METADATA_FILE}", str(error)) from error

    def _key(self, chunk: int) -> str:
        return f"c/{chunk}" + "/0" * (len(self.document["shape"]) - 1)

    def _in_memory(self, contents: Mapping[int, bytes | None]) -> tuple[zarr.Array, dict[str, Any]]:
        """A Zarr array that has only these chunks, and the dictionary in which it keeps them."""
        stored: dict[str, Any] = {
            self._key(chunk): Buffer.from_bytes(content) for chunk, content in contents.items() if content is not None
        }
        path = StorePath(MemoryStore(stored))
        return zarr.Array(zarr.AsyncArray(self._metadata, path, config={"write_empty_chunks": True})), stored


def blank(variable: Variable, rows: int) -> Column:
    """What stands in the rows of sequences that have no result."""
    if variable.ragged:
        return Ragged(np.zeros((0, *variable.shape), variable.dtype), np.zeros(rows + 1, np.int64))
    return np.zeros((rows, *variable.shape), variable.dtype)


def split_into_blocks(rows: np.ndarray, size: int = BLOCK) -> list[np.ndarray]:
    """Ascending rows, cut wherever a new block starts."""
    return [rows[part] for _, part in by_chunk(rows, size)]


def by_chunk(rows: np.ndarray, chunk_rows: int) -> list[tuple[int, slice]]:
    """For each chunk that ascending rows touch: its number, and its part of `rows`."""
    chunk_of_row = rows // chunk_rows
    starts = np.flatnonzero(np.diff(chunk_of_row, prepend=-1)).tolist()
    return [(int(chunk_of_row[start]), slice(start, stop)) for start, stop in pairwise([*starts, len(rows)])]


@lru_cache
def _parse_metadata(text: str) -> Any:
    """Zarr is slow at this, and each command opens the same arrays many times."""
    return zarr.Array.from_dict(StorePath(MemoryStore()), json.loads(text)).metadata


def _span_of(ascending: np.ndarray) -> slice:
    return slice(int(ascending[0]), int(ascending[-1]) + 1) if len(ascending) else slice(0, 0)


def _compressor(variable: Variable) -> ZstdCodec | BloscCodec:
    if variable.dtype is str and not variable.ragged:
        return ZstdCodec(level=1)
    item_bytes = np.dtype(variable.dtype).itemsize
    return BloscCodec(typesize=max(4, item_bytes), cname="lz4", shuffle="shuffle")


def _hash_rows(values: np.ndarray, variable: Variable) -> np.ndarray:
    """A hash of each row, as Zarr holds it."""
    if variable.ragged:
        return np.fromiter(map(xxhash.xxh3_64_intdigest, values), np.uint64, len(values))
    if variable.dtype is str:
        texts = values.ravel().tolist()
        hashes = {text: xxhash.xxh3_64_intdigest(text.encode()) for text in set(texts)}
        of_texts = np.fromiter(map(hashes.get, texts), np.uint64, len(texts))
        return of_texts.reshape(len(values), math.prod(variable.shape)).sum(axis=1)
    rows: Any = np.ascontiguousarray(values, variable.dtype).reshape(len(values), math.prod(variable.shape))
    return np.fromiter(map(xxhash.xxh3_64_intdigest, rows), np.uint64, len(values))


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
