"""A Zarr group whose arrays all have a row for each input."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, ZstdCodec
from zarr.core.dtype import VariableLengthBytes

from gpu_topsig.columns import Column, Columns, Ragged, dense, offsets_of
from gpu_topsig.errors import StoreError
from gpu_topsig.methods.base import Variable
from gpu_topsig.store.lease import Lease

BLOCK = 1024  # rows in a chunk, and so the rows that have one writer at a time
HEAVY_BLOCK = 128
CATALOGUE_BLOCK = 1 << 16  # for arrays that the client alone writes

_IDS = Variable(str, "The input's path below the data set's root.")

# Both are Zarr's own extensions, and docs/store.md says how we use them.
warnings.filterwarnings("ignore", r"The data type \(VariableLengthBytes")
warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")


@dataclass
class Table:
    """A handle that can be sent to a worker. It keeps the arrays' shapes as it first saw them."""

    url: str
    path: str
    variables: dict[str, Variable]
    _arrays: dict[str, zarr.Array] = field(default_factory=dict, compare=False, repr=False)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """A copy opens the arrays afresh."""
        return Table, (self.url, self.path, self.variables)

    def create(
        self, attributes: Mapping[str, Any], coordinates: Mapping[str, Sequence[str | int]], block: int = BLOCK
    ) -> None:
        """Start with no rows, in place of whatever an interrupted attempt left."""
        group = zarr.create_group(self.url, path=self.path, attributes=dict(attributes), overwrite=True)
        dimensions: set[str] = set()
        for name, variable in self.variables.items():
            _create_array(group, name, variable, block)
            dimensions.update(variable.sizes)
        _create_array(group, "sequence", _IDS, CATALOGUE_BLOCK)
        for dimension in dimensions & coordinates.keys():
            _create_coordinate(group, dimension, np.array(coordinates[dimension]))

    def grow(self, ids: Sequence[str], start: int) -> None:
        """Add rows for these ids after the first `start`. Repeating it does no harm."""
        self._arrays.clear()
        for name in ("sequence", *self.variables):
            array = self._array(name, writable=True)
            array.resize((start + len(ids), *array.shape[1:]))
        self._array("sequence")[start:] = np.array(ids, object)
        zarr.consolidate_metadata(self.url, path=self.path)
        self._arrays.clear()

    def read(self, names: Iterable[str], rows: slice | np.ndarray) -> Columns:
        """The same rows of several arrays, which are read in the order given."""
        return {name: self.read_column(name, rows) for name in names}

    def read_column(self, name: str, rows: slice | np.ndarray) -> Column:
        """Rows of one array, in any order. Each chunk is read once."""
        array = self._array(name)
        variable = _IDS if name == "sequence" else self.variables[name]
        try:
            values = _read_rows(array, rows)
            return _from_bytes(values, variable) if variable.ragged else values
        except (RuntimeError, ValueError) as error:
            raise StoreError(f"{self.url}/{self.path}/{name} is damaged: {error}") from error

    def read_dense(self, name: str, rows: slice | np.ndarray) -> np.ndarray:
        """As `read_column`, for an array that is not ragged."""
        return dense(self.read_column(name, rows))

    def write(self, rows: np.ndarray, columns: Mapping[str, Column], lease: Lease | None = None) -> None:
        """Write ascending rows, array by array in the order given, and leave the other rows as they are."""
        for name, column in columns.items():
            values = _to_bytes(column, self.variables[name]) if isinstance(column, Ragged) else column
            _write_rows(self._array(name, writable=True), rows, values, lease)

    def _array(self, name: str, writable: bool = False) -> zarr.Array:
        array = self._arrays.get(name)
        if array is None or (writable and array.read_only):
            array = zarr.open_array(self.url, path=f"{self.path}/{name}", mode="r+" if writable else "r", zarr_format=3)
            self._arrays[name] = array
        return array


def blank(variable: Variable, rows: int) -> Column:
    """What stands in the rows of sequences that have no result."""
    if variable.ragged:
        return Ragged(np.zeros((0, *variable.shape), variable.dtype), np.zeros(rows + 1, np.int64))
    return np.zeros((rows, *variable.shape), variable.dtype)


def split_into_blocks(rows: np.ndarray) -> list[np.ndarray]:
    """Ascending rows, cut wherever a new block starts."""
    return [rows[part] for _, part in _by_chunk(rows, BLOCK)]


def _create_array(group: zarr.Group, name: str, variable: Variable, block: int) -> None:
    """An array with no rows yet. A ragged one holds each row as a string of bytes."""
    attributes: dict[str, Any] = {"description": variable.description}
    dtype: Any = variable.dtype
    sizes = variable.sizes
    if variable.ragged:
        attributes["item_dtype"] = np.dtype(variable.dtype).str
        attributes["item_shape"] = variable.shape
        dtype = VariableLengthBytes()
        sizes = {}
    # Zarr reads a chunk that was never written as the fill value.
    fill: dict[str, Any] = {"fill_value": "pending"} if name == "status" else {}
    chunk_rows = HEAVY_BLOCK if variable.heavy else block
    group.create_array(
        name,
        shape=(0, *sizes.values()),
        chunks=(chunk_rows, *sizes.values()),
        dtype=dtype,
        compressors=_compressor(variable),
        dimension_names=("sequence", *sizes),
        attributes=attributes,
        **fill,
    )


def _compressor(variable: Variable) -> ZstdCodec | BloscCodec:
    if variable.dtype is str and not variable.ragged:
        return ZstdCodec(level=1)
    item_bytes = np.dtype(variable.dtype).itemsize
    return BloscCodec(typesize=max(4, item_bytes), cname="lz4", shuffle="shuffle")


def _create_coordinate(group: zarr.Group, dimension: str, values: np.ndarray) -> None:
    dtype: Any = str if values.dtype.kind == "U" else values.dtype
    array = group.create_array(dimension, shape=values.shape, dtype=dtype, dimension_names=[dimension])
    array[:] = values


def _by_chunk(rows: np.ndarray, chunk_rows: int) -> list[tuple[slice, slice]]:
    """For each chunk that ascending rows touch: the span of the array that covers them, and their part of `rows`."""
    chunk_of_row = rows // chunk_rows
    starts = np.flatnonzero(np.diff(chunk_of_row, prepend=-1)).tolist()
    chunks = []
    for start, stop in pairwise([*starts, len(rows)]):
        span = slice(int(rows[start]), int(rows[stop - 1]) + 1)
        chunks.append((span, slice(start, stop)))
    return chunks


def _read_span(array: zarr.Array, span: slice) -> np.ndarray:
    return np.asarray(array[span])


def _read_rows(array: zarr.Array, rows: slice | np.ndarray) -> np.ndarray:
    if isinstance(rows, slice):
        return _read_span(array, rows)
    if len(rows) == 0:
        return _read_span(array, slice(0, 0))
    if (np.diff(rows) == 1).all():
        return _read_span(array, slice(int(rows[0]), int(rows[-1]) + 1))
    ascending, places = np.unique(rows, return_inverse=True)
    pieces = []
    for span, part in _by_chunk(ascending, array.chunks[0]):
        pieces.append(_read_span(array, span)[ascending[part] - span.start])
    return np.concatenate(pieces)[places]


def _write_rows(array: zarr.Array, rows: np.ndarray, values: np.ndarray, lease: Lease | None) -> None:
    """Each chunk is replaced in one step. Rows that lie between the given ones are read and written back."""
    for span, part in _by_chunk(rows, array.chunks[0]):
        merged = values[part]
        has_gaps = len(merged) != span.stop - span.start
        if has_gaps:
            merged = _read_span(array, span)
            merged[rows[part] - span.start] = values[part]
        if lease:
            lease.check()
        array[span] = merged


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
