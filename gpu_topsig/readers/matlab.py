"""MATLAB's `.mat` files, seen as archives: each sequence is a `.npy` file, and structs and cells are folders."""

import io
import struct
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import IO, NamedTuple

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.readers import places
from gpu_topsig.readers.archives import ENDS_TOO_SOON, Archive, Part, SizeCheck
from gpu_topsig.readers.arrays import NUMBER_KINDS, frames_shape, no_sequence
from gpu_topsig.readers.limits import MAX_MATLAB_BYTES, check_frames, require_at_most

_INTEGER_CLASSES = {"int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"}
_NUMBER_CLASSES = {"logical", "single", "double", *_INTEGER_CLASSES}

# SciPy's numbers for the versions of the format
_FORMAT_5_TO_7 = 1
_FORMAT_7_3 = 2

# Formats 5 to 7 have a header that ends with a mark of the byte order. Then each variable has a tag: type and size.
_HEADER_BYTES = 128
_LITTLE_ENDIAN_MARK = b"IM"
_COMPRESSED_TYPE = 15
_BYTES_THAT_HOLD_A_TAG = 1024  # of compressed data


class _Variable(NamedTuple):
    shape: tuple[int, ...]
    matlab_class: str


class _Step(NamedTuple):
    """One step into a struct or a cell."""

    name: str  # as a path shows it; empty for the only item of an array
    key: str | tuple[int, ...]  # a field's name, or an item's index


class _Location(NamedTuple):
    variable: str
    steps: tuple[_Step, ...] = ()


class Mat(Archive[_Location]):
    """A `.mat` file. Its sequences are (row, column, frame), and are handed on as (frame, row, column)."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        super().__init__(name, file)
        self._last_loaded: dict[str, np.ndarray] = {}

    def read(self, part: Part, wanted: Callable[[str], bool], check: SizeCheck) -> dict[str, bytes]:
        (name,) = part.names
        variable, steps = self._files_of(part)[name]
        with self._in_use():
            if not steps:
                shape = self._variables[variable].shape
                check_frames(f"{variable} in {self.name}", frames=shape[-1], rows=shape[0], columns=shape[1])
            array = self._load(variable)
        for step in steps:
            array = array[step.key]
        content = io.BytesIO()
        np.save(content, np.ascontiguousarray(np.moveaxis(array, -1, 0)))
        return {name: content.getvalue()}

    def _members(self) -> Iterator[tuple[str, int, _Location]]:
        locations = list(self._locations())
        if not locations:
            raise no_sequence(self.name, "row, column, frame")
        several_variables = len({location.variable for location in locations}) > 1
        for location in locations:
            path = places.join(*(step.name for step in location.steps))
            if several_variables or not path:
                path = places.join(location.variable, path)
            yield f"{path}.npy", 0, location

    def _locations(self) -> Iterator[_Location]:
        """Where the sequences are. Only structs and cells must be loaded to tell."""
        for name, variable in self._variables.items():
            if variable.matlab_class in ("struct", "cell"):
                for steps in _steps_to_sequences(self._load(name)):
                    yield _Location(name, steps)
            elif variable.matlab_class in _NUMBER_CLASSES and _is_sequence(variable.shape):
                yield _Location(name)

    @cached_property
    def _variables(self) -> dict[str, _Variable]:
        from scipy.io.matlab import matfile_version, whosmat

        version, _ = matfile_version(self.file)
        if version == _FORMAT_7_3:
            raise InputError(f"{self.name} has MATLAB's format 7.3, which is not read. Save it with -v7.")
        if version == _FORMAT_5_TO_7:
            for size in _variable_sizes(self.file):
                require_at_most(f"A variable in {self.name}", size, MAX_MATLAB_BYTES, "bytes")
        variables = {name: _Variable(shape, matlab_class) for name, shape, matlab_class in whosmat(self.file)}
        if "original_masks" in variables:  # Weizmann's holds every sequence twice
            variables.pop("aligned_masks", None)
        return variables

    def _load(self, variable: str) -> np.ndarray:
        """A whole variable. The last one is kept, since a struct's sequences are read one after another."""
        from scipy.io import loadmat

        if variable not in self._last_loaded:
            loaded = loadmat(self.file, variable_names=[variable])
            self._last_loaded = {variable: loaded[variable]}
        return self._last_loaded[variable]


def _variable_sizes(file: IO[bytes]) -> Iterator[int]:
    """Each variable's size in bytes when uncompressed, from its tag.

    SciPy cannot keep our limit: `loadmat` takes none, and `whosmat` gives a struct's or a cell's outer shape,
    but not the size of what it holds.
    """
    file.seek(_HEADER_BYTES - len(_LITTLE_ENDIAN_MARK))
    little_endian = file.read(len(_LITTLE_ENDIAN_MARK)) == _LITTLE_ENDIAN_MARK
    tag = struct.Struct("<II" if little_endian else ">II")
    end = file.seek(0, io.SEEK_END)
    position = _HEADER_BYTES
    while position < end:
        file.seek(position)
        data_type, size = tag.unpack(file.read(tag.size))
        position += tag.size + size
        if position > end:
            raise EOFError(ENDS_TOO_SOON)
        if data_type == _COMPRESSED_TYPE:  # the variable's own tag is then the start of the compressed data
            inner_tag = zlib.decompressobj().decompress(file.read(_BYTES_THAT_HOLD_A_TAG), tag.size)
            _, size = tag.unpack(inner_tag)
        yield size


def _is_sequence(matlab_shape: tuple[int, ...]) -> bool:
    time_first = matlab_shape[-1:] + matlab_shape[:-1]
    return frames_shape(time_first) is not None


def _steps_to_sequences(value: object) -> Iterator[tuple[_Step, ...]]:
    """For each sequence within a value, the steps that lead to it."""
    if not isinstance(value, np.ndarray | np.void):
        return
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        if value.dtype.kind in NUMBER_KINDS and _is_sequence(value.shape):
            yield ()
        return
    for step, child in _children(value):
        for later_steps in _steps_to_sequences(child):
            yield step, *later_steps


def _children(value: np.ndarray | np.void) -> Iterator[tuple[_Step, object]]:
    """A struct's fields, or an array's items, which are numbered as in MATLAB: from 1, down each column."""
    if isinstance(value, np.void):
        for field in value.dtype.names or ():
            yield _Step(field, field), value[field]
        return
    for number, reversed_index in enumerate(np.ndindex(value.shape[::-1]), 1):
        index = reversed_index[::-1]
        name = str(number) if value.size > 1 else ""
        yield _Step(name, index), value[index]
