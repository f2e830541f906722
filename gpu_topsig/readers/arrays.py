"""Sequences that were saved as arrays: by NumPy, in OpenGait's pickles, or by MATLAB.

A `.npy` file or a pickle holds one. A `.npz` or `.mat` file may hold many, and is seen as an archive of `.npy` files.
"""

import io
import math
import pickle
import pickletools
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.lib import format as npy

from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers import paths
from gpu_topsig.readers.archives import ENDS_TOO_SOON, Archive, Part, SizeCheck, Zip
from gpu_topsig.readers.limits import MAX_HELD_BYTES, MAX_MATLAB_BYTES, check_frames, require_at_most

NUMBER_KINDS = "biuf"  # NumPy's codes for booleans, signed and unsigned integers, and floats
CHANNEL_COUNTS = (1, 3, 4)  # grey, colour, and colour with transparency


def frames_shape(shape: tuple[int, ...]) -> tuple[int, int, int] | None:
    """(frames, rows, columns), if an array of this shape is a sequence. It may have an axis of channels."""
    match shape:
        case (frames, rows, columns):
            return frames, rows, columns
        case (frames, rows, columns, channels) if channels in CHANNEL_COUNTS:
            return frames, rows, columns
        case (frames, 1, rows, columns):
            return frames, rows, columns
    return None


def _check_sequence(name: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Raise `InputError` unless such an array is a sequence, and is within the limits."""
    sizes = frames_shape(shape)
    if sizes is None or dtype.kind not in NUMBER_KINDS:
        hint = " For series or the positions of joints, use --method attractor." if len(shape) == 2 else ""
        raise InputError(f"{name} is {dtype} of shape {shape}; a sequence is numbers (frame, row, column).{hint}")
    check_frames(name, *sizes)
    require_at_most(name, math.prod(shape) * dtype.itemsize, MAX_HELD_BYTES, "bytes")


def _as_frames(name: str, array: np.ndarray) -> np.ndarray:
    """A sequence as (frame, row, column). A pixel in colour takes its brightest channel."""
    _check_sequence(name, array.shape, array.dtype)
    if array.ndim == 3:
        return array
    if array.shape[3] in CHANNEL_COUNTS:
        return array[..., :3].max(axis=3)
    return array[:, 0]


def npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and the type that a `.npy` file declares."""
    shape, _, dtype = _whole_header(file)
    return shape, dtype


def _whole_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    version = npy.read_magic(file)
    return npy.read_array_header_1_0(file) if version == (1, 0) else npy.read_array_header_2_0(file)


def read_npy(name: str, file: IO[bytes]) -> np.ndarray:
    """A `.npy` file's sequence, as (frame, row, column). Its header is checked first."""
    with _as_numpy_array(name):
        _check_sequence(name, *npy_header(file))
        file.seek(0)
        return _as_frames(name, npy.read_array(file, allow_pickle=False))


@dataclass(frozen=True)
class NpyFrames:
    """A large `.npy` file's frames, read one at a time whenever they are gone through."""

    name: str
    open: Callable[[], IO[bytes]]

    def __iter__(self) -> Iterator[np.ndarray]:
        with self.open() as file, _as_numpy_array(self.name):
            shape, is_fortran, dtype = _whole_header(file)
            _check_sequence(self.name, shape, dtype)
            if is_fortran:  # each frame is spread through the whole file
                file.seek(0)
                yield from read_npy(self.name, file)
                return
            for _ in range(shape[0]):
                content = file.read(math.prod(shape[1:]) * dtype.itemsize)
                yield _as_frames(self.name, np.frombuffer(content, dtype).reshape(1, *shape[1:]))[0]


@contextmanager
def _as_numpy_array(name: str) -> Iterator[None]:
    """Turn NumPy's complaints about a file into ours."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, EOFError) as error:
        raise InputError(f"{name} is not a whole NumPy array: {error}.") from error


def _no_sequence(name: str, axes: str) -> EmptySequenceError:
    """The error for a file of arrays, none of which has these `axes`."""
    return EmptySequenceError(f"{name} holds no array of numbers ({axes}).")


class Npz(Zip):
    """A `.npz` file, seen as an archive of only those arrays that are sequences."""

    def _members(self) -> Iterable[tuple[str, int, zipfile.ZipInfo]]:
        sequences = []
        for path, size, member in super()._members():
            if path.endswith(".npy"):
                shape, _ = self._header(member)
                if frames_shape(shape) is not None:
                    sequences.append((path, size, member))
        if not sequences:
            raise _no_sequence(self.name, "frame, row, column")
        return sequences

    def _header(self, member: zipfile.ZipInfo) -> tuple[tuple[int, ...], np.dtype]:
        with self._zip.open(member) as file:
            return npy_header(file)

    def _unpack(self, member: zipfile.ZipInfo) -> bytes:
        _check_sequence(f"{member.filename} in {self.name}", *self._header(member))
        return super()._unpack(member)


# Pickles

_ByteOrder: TypeAlias = Literal["<", ">", "=", "|"]


def read_pickle(name: str, content: bytes) -> np.ndarray | list[np.ndarray]:
    """A pickle's sequence: an array (frame, row, column), or a list of frames. Nothing that it names is called."""
    try:
        sequence = _unpickle_arrays(content)
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(f"{name} is not a whole pickle of NumPy numbers alone: {error}.") from error
    if not isinstance(sequence, list):
        return _as_frames(name, sequence)
    if sequence:  # the limits are checked as if every frame were the largest
        largest = max(sequence, key=np.size)
        _as_frames(name, np.broadcast_to(largest, (len(sequence), *largest.shape)))
    return sequence


def _unpickle_arrays(content: bytes) -> np.ndarray | list[np.ndarray]:
    _check_declared_sizes(content)
    found = _Unpickler(io.BytesIO(content), encoding="latin-1").load()
    if isinstance(found, _Array):
        return found.build()
    if isinstance(found, list) and all(isinstance(item, _Array) for item in found):
        return [item.build() for item in found]
    raise pickle.UnpicklingError(f"it holds a {type(found).__name__} of something else")


def _check_declared_sizes(content: bytes) -> None:
    """Going through the opcodes checks each declared length. A PUT makes the memo as long as its argument."""
    for operation, argument, _ in pickletools.genops(content):
        if operation.name.endswith("PUT") and argument is not None and argument > len(content):
            raise pickle.UnpicklingError("it asks for more memory than it can fill")


class _Unpickler(pickle.Unpickler):
    """Even NumPy's own functions are unsafe with a pickle's arguments, so stand-ins take note of them instead.

    Their types are those of a sound pickle. With any others, building the array fails, and the pickle is refused.
    """

    def find_class(self, module: str, name: str) -> Callable[..., object]:
        # Each is a new function, so that a pickle cannot set attributes on a class of ours.
        package, _, _ = module.partition(".")
        if module == "_codecs" and name == "encode":
            return lambda text, _: text
        if package == "numpy" and name == "dtype":
            return lambda *arguments: _Dtype(*arguments)
        if package == "numpy" and name in ("_reconstruct", "ndarray", "_frombuffer"):
            return lambda *arguments: _Array(*arguments)
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")


class _Dtype:
    """Stands in for `np.dtype`."""

    def __init__(self, code: str, *_: object) -> None:
        self.code = code
        self.byte_order: _ByteOrder = "="

    def __setstate__(self, state: tuple[int, _ByteOrder, *tuple[object, ...]]) -> None:
        self.byte_order = state[1]

    def build(self) -> np.dtype:
        return np.dtype(self.code).newbyteorder(self.byte_order)


@dataclass
class _Array:
    """Stands in for `np.ndarray`. Protocol 5 gives the fields as arguments, and earlier ones give them as state."""

    content: bytes = b""
    dtype: _Dtype | None = None
    shape: tuple[int, ...] = ()
    order: Literal["C", "F"] = "C"
    axes: tuple[int, ...] | None = None

    def __setstate__(self, state: tuple[int, tuple[int, ...], _Dtype, bool, bytes | str]) -> None:
        _, self.shape, self.dtype, is_fortran, content = state
        self.content = content.encode("latin-1") if isinstance(content, str) else content  # from Python 2
        self.order = "F" if is_fortran else "C"

    def build(self) -> np.ndarray:
        if self.dtype is None:
            raise pickle.UnpicklingError("an array has no type")
        values = np.frombuffer(self.content, self.dtype.build())  # which refuses objects
        if self.axes is not None:
            return values.reshape(self.shape).transpose(self.axes)
        return values.reshape(self.shape, order=self.order)


# MATLAB

_INTEGER_CLASSES = {"int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"}
_NUMBER_CLASSES = {"logical", "single", "double", *_INTEGER_CLASSES}

# SciPy's numbers for the versions of MATLAB's format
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
    """A `.mat` file, whose structs and cells are folders. It holds (row, column, frame), and gives frames first."""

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
            raise _no_sequence(self.name, "row, column, frame")
        several_variables = len({location.variable for location in locations}) > 1
        for location in locations:
            path = paths.join(*(step.name for step in location.steps))
            if several_variables or not path:
                path = paths.join(location.variable, path)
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
