"""A Zarr group whose arrays all have a row for each input."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, ZstdCodec
from zarr.core.dtype import VariableLengthBytes

from gpu_topsig.columns import Column, Columns, Ragged, offsets_of
from gpu_topsig.errors import StoreError
from gpu_topsig.methods.base import Variable
from gpu_topsig.store.lease import Lease

BLOCK = 1024  # rows in a chunk, and so the rows that have one writer at a time
HEAVY_BLOCK = 128
CATALOGUE_BLOCK = 1 << 16  # for arrays that the client alone writes

# Both are Zarr's own extensions, and docs/store.md says how we use them.
warnings.filterwarnings("ignore", r"The data type \(VariableLengthBytes")
warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")


@dataclass
class Table:
    """A handle that can be sent to a worker. It keeps the arrays' shapes as it first saw them."""

    url: str
    path: str
    variables: dict[str, Variable]
    _arrays: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.url, self.path, self.variables)

    def create(
        self, attributes: Mapping[str, Any], coordinates: Mapping[str, Sequence[Any]], block: int = BLOCK
    ) -> None:
        """Start with no rows, in place of whatever an interrupted attempt left."""
        group = zarr.create_group(self.url, path=self.path, attributes=dict(attributes), overwrite=True)
        for name, variable in self.variables.items():
            _create_array(group, name, variable, block)
        _create_array(group, "sequence", Variable(str, "The input's path below the data set's root."), CATALOGUE_BLOCK)
        used = {dimension for variable in self.variables.values() for dimension in variable.sizes}
        for name in used & coordinates.keys():
            values = np.array(coordinates[name])
            dtype: Any = str if values.dtype.kind == "U" else values.dtype
            group.create_array(name, shape=values.shape, dtype=dtype, dimension_names=[name])[:] = values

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
        return {name: self.read_column(name, rows) for name in names}

    def read_column(self, name: str, rows: slice | np.ndarray) -> Column:
        """Rows in any order. Each chunk is read once."""
        array, variable = self._array(name), self.variables.get(name)
        try:
            values = array[rows] if isinstance(rows, slice) else _gather(array, rows)
            return _from_blobs(values, variable) if variable and variable.ragged else values
        except (RuntimeError, ValueError) as error:
            raise StoreError(f"{self.url}/{self.path}/{name} is damaged: {error}") from error

    def write(self, rows: np.ndarray, columns: Columns, lease: Lease | None = None) -> None:
        """Write ascending rows, array by array in the order given, leaving the others as they are."""
        for name, column in columns.items():
            array = self._array(name, writable=True)
            values = _to_blobs(column, self.variables[name]) if isinstance(column, Ragged) else column
            for span, part in _by_chunk(rows, array.chunks[0]):
                merged = values[part]
                if span.stop - span.start != len(merged):
                    merged = array[span]
                    merged[rows[part] - span.start] = values[part]
                if lease:
                    lease.check()
                array[span] = merged

    def _array(self, name: str, writable: bool = False) -> Any:
        if name not in self._arrays or (writable and self._arrays[name].read_only):
            path = f"{self.path}/{name}"
            self._arrays[name] = zarr.open_array(self.url, path=path, mode="r+" if writable else "r", zarr_format=3)
        return self._arrays[name]


def blank(variable: Variable, rows: int) -> Column:
    """What stands in the rows of sequences that have no result."""
    if variable.ragged:
        return Ragged(np.zeros((0, *variable.shape), variable.dtype), np.zeros(rows + 1, np.int64))
    return np.zeros((rows, *variable.shape), variable.dtype)


def _create_array(group: zarr.Group, name: str, variable: Variable, block: int) -> None:
    attributes: dict[str, Any] = {"description": variable.description}
    sizes, dtype = variable.sizes, variable.dtype
    if variable.ragged:
        attributes |= {"item_dtype": np.dtype(dtype).str, "item_shape": variable.shape}
        sizes, dtype = {}, VariableLengthBytes()
    shuffled = BloscCodec(typesize=max(4, np.dtype(variable.dtype).itemsize), cname="lz4", shuffle="shuffle")
    group.create_array(
        name,
        shape=(0, *sizes.values()),
        chunks=(HEAVY_BLOCK if variable.heavy else block, *sizes.values()),
        dtype=dtype,
        compressors=ZstdCodec(level=1) if dtype is str else shuffled,
        dimension_names=("sequence", *sizes),
        attributes=attributes,
        **({"fill_value": "pending"} if name == "status" else {}),  # type: ignore[arg-type]
    )


def _by_chunk(rows: np.ndarray, size: int) -> list[tuple[slice, slice]]:
    """For each chunk that ascending rows touch: the span that covers its rows, and their place in `rows`."""
    bounds = [*np.flatnonzero(np.diff(rows // size, prepend=-1)).tolist(), len(rows)]
    return [(slice(int(rows[a]), int(rows[b - 1]) + 1), slice(a, b)) for a, b in pairwise(bounds)]


def _gather(array: Any, rows: np.ndarray) -> np.ndarray:
    if len(rows) == 0:
        return array[:0]
    if (np.diff(rows) == 1).all():
        return array[int(rows[0]) : int(rows[-1]) + 1]
    ascending, places = np.unique(rows, return_inverse=True)
    pieces = [array[span][ascending[part] - span.start] for span, part in _by_chunk(ascending, array.chunks[0])]
    return np.concatenate(pieces)[places]


def _to_blobs(column: Ragged, variable: Variable) -> np.ndarray:
    blobs = np.empty(len(column), object)
    blobs[:] = [row.tobytes() for row in Ragged(column.values.astype(variable.dtype, copy=False), column.offsets)]
    return blobs


def _from_blobs(blobs: np.ndarray, variable: Variable) -> Ragged:
    item_bytes = np.dtype(variable.dtype).itemsize * int(np.prod(variable.shape))
    values = np.frombuffer(bytearray().join(blobs), variable.dtype).reshape(-1, *variable.shape)
    return Ragged(values, offsets_of([len(blob) // item_bytes for blob in blobs]))
