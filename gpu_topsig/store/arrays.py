"""One Zarr array, cut into chunks along its rows.

Zarr encodes and decodes chunks in memory, and the files are read and written here. Left to itself, Zarr would
read a lost chunk as zeros.
"""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import zarr
from zarr.buffer.cpu import Buffer
from zarr.codecs import BloscCodec, Crc32cCodec, ZstdCodec
from zarr.core.dtype import VariableLengthBytes
from zarr.storage import MemoryStore, StorePath

from gpu_topsig.methods.base import Variable
from gpu_topsig.store import checksums, files
from gpu_topsig.store.checksums import ALTERED, CHECKSUM, METADATA_FILE, MISSING, Document, damage

# It is one of Zarr's own extensions, and docs/reference/store-format.md says how we use it.
warnings.filterwarnings("ignore", r"The data type \(VariableLengthBytes")

# Whether the chunk with these rows must have a file.
IsWritten: TypeAlias = Callable[[slice], bool]


@dataclass
class Array:
    """The array at `url`, as its metadata describes it."""

    url: str
    document: Document

    @classmethod
    def open(cls, url: str) -> Array:
        """Read and check its metadata."""
        file = f"{url}/{METADATA_FILE}"
        content = files.read(file)
        document = checksums.parse_document(content)
        if content is None or document is None:
            raise damage(file, MISSING if content is None else "it is not Zarr's metadata")
        is_of_format_1 = CHECKSUM not in document["attributes"] and b'"crc32c"' not in content
        if not is_of_format_1 and not checksums.is_whole_document(document):
            raise damage(file, ALTERED)
        return cls(url, document)

    @classmethod
    def of_rows(cls, url: str, variable: Variable, chunk_rows: int, fill: str | None = None) -> Array:
        """An array with no rows and no files yet. A ragged one holds each row as a string of bytes."""
        attributes: dict[str, Any] = {"description": variable.description}
        dtype: Any = variable.dtype
        sizes = variable.sizes
        if variable.ragged:
            attributes |= {"item_dtype": np.dtype(variable.dtype).str, "item_shape": variable.shape}
            dtype = VariableLengthBytes()
            sizes = {}
        document = _describe(
            shape=(0, *sizes.values()),
            chunks=(chunk_rows, *sizes.values()),
            dtype=dtype,
            compressors=[_compressor(variable), Crc32cCodec()],
            dimension_names=("sequence", *sizes),
            attributes=attributes,
            **({"fill_value": fill} if fill else {}),
        )
        return cls(url, document)

    @classmethod
    def of_coordinate(cls, url: str, dimension: str, values: np.ndarray) -> Array:
        """An array, with no files yet, for the names of the positions along a dimension."""
        dtype = str if values.dtype.kind == "U" else values.dtype
        shape = values.shape
        document = _describe(
            shape=shape, chunks=shape, dtype=dtype, compressors=[Crc32cCodec()], dimension_names=[dimension]
        )
        return cls(url, document)

    def __len__(self) -> int:
        return self.document["shape"][0]

    @property
    def has_checksums(self) -> bool:
        """Those of format 1 have none."""
        return CHECKSUM in self.document["attributes"]

    @property
    def chunk_rows(self) -> int:
        """How many rows a chunk holds."""
        return self._metadata.chunks[0]

    def resized(self, rows: int) -> Array:
        """The same array with this many rows. Nothing is written."""
        shape = [rows, *self.document["shape"][1:]]
        return Array(self.url, checksums.with_checksum(self.document | {"shape": shape}))

    def write_metadata(self) -> None:
        """Make or replace its `zarr.json`."""
        files.write(f"{self.url}/{METADATA_FILE}", checksums.as_json(self.document))

    def chunks_of(self, span: slice) -> range:
        """The numbers of the chunks that hold these rows."""
        start, stop, _ = span.indices(len(self))
        return range(start // self.chunk_rows, (stop - 1) // self.chunk_rows + 1) if stop > start else range(0)

    def rows_of(self, chunk: int) -> slice:
        """The rows that a chunk holds."""
        return slice(chunk * self.chunk_rows, min((chunk + 1) * self.chunk_rows, len(self)))

    def chunk_url(self, chunk: int) -> str:
        """Where a chunk's file is."""
        return f"{self.url}/{self._key(chunk)}"

    def fetch(self, chunk: int, is_written: IsWritten) -> bytes | None:
        """A chunk's file, once checked, or None if it was never written."""
        url = self.chunk_url(chunk)
        content = files.read(url)
        if content is None and is_written(self.rows_of(chunk)):
            content = files.read(url)  # a sweep may have written it meanwhile
            if content is None:
                raise damage(url, MISSING)
        if content is not None and self.has_checksums and not checksums.is_whole_chunk(content):
            raise damage(url, ALTERED)
        return content

    def read(self, span: slice, is_written: IsWritten) -> np.ndarray:
        """Consecutive rows. Those of a chunk that was never written are blank."""
        chunks = self.chunks_of(span)
        contents = files.for_each(lambda chunk: self.fetch(chunk, is_written), chunks)
        array, _ = self._in_memory(dict(zip(chunks, contents, strict=True)))
        try:
            return np.asarray(array[span])
        except (RuntimeError, ValueError) as error:  # format 1 shows damage in no other way
            raise damage(self.url, str(error)) from error

    def encode(self, chunk: int, rows: np.ndarray, values: np.ndarray, is_written: IsWritten) -> bytes:
        """The contents of a chunk, once these ascending rows of it have these values."""
        held = self.rows_of(chunk)
        is_replaced = len(rows) == held.stop - held.start
        array, stored = self._in_memory({chunk: None if is_replaced else self.fetch(chunk, is_written)})
        span = slice(int(rows[0]), int(rows[-1]) + 1)
        if len(rows) != span.stop - span.start:  # the rows between them stay as they are
            merged = np.array(array[span])
            merged[rows - span.start] = values
            values = merged
        array[span] = values
        return stored[self._key(chunk)].to_bytes()

    def encode_afresh(self, chunk: int, values: np.ndarray) -> bytes:
        """The contents of a chunk that starts with these values, whatever it held before."""
        array, stored = self._in_memory({})
        start = self.rows_of(chunk).start
        array[start : start + len(values)] = values
        return stored[self._key(chunk)].to_bytes()

    @cached_property
    def _metadata(self) -> Any:
        try:
            return zarr.Array.from_dict(StorePath(MemoryStore()), dict(self.document)).metadata
        except (KeyError, TypeError, ValueError) as error:
            raise damage(f"{self.url}/{METADATA_FILE}", str(error)) from error

    def _key(self, chunk: int) -> str:
        return f"c/{chunk}" + "/0" * (len(self.document["shape"]) - 1)

    def _in_memory(self, contents: Mapping[int, bytes | None]) -> tuple[zarr.Array, dict[str, Any]]:
        """A Zarr array that has only these chunks, and the dictionary in which it keeps them."""
        stored: dict[str, Any] = {
            self._key(chunk): Buffer.from_bytes(content) for chunk, content in contents.items() if content is not None
        }
        place = StorePath(MemoryStore(stored))
        return zarr.Array(zarr.AsyncArray(self._metadata, place, config={"write_empty_chunks": True})), stored


def _describe(**arguments: Any) -> Document:
    """The metadata that Zarr gives an array that is made with these arguments."""
    stored: dict[str, Any] = {}
    zarr.create_array(MemoryStore(stored), zarr_format=3, **arguments)
    return checksums.with_checksum(json.loads(stored[METADATA_FILE].to_bytes()))


def _compressor(variable: Variable) -> ZstdCodec | BloscCodec:
    if variable.dtype is str and not variable.ragged:
        return ZstdCodec(level=1)
    item_bytes = np.dtype(variable.dtype).itemsize
    return BloscCodec(typesize=max(4, item_bytes), cname="lz4", shuffle="shuffle")
