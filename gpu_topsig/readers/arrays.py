"""Sequences saved as arrays: `.npy`, and the `.npz` and `.mat` files that may hold many."""

import io
import math
import struct
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers import places
from gpu_topsig.readers.archives import Archive, Check, Part, Zip
from gpu_topsig.readers.limits import MAX_HELD_BYTES, check_frames, require_at_most

_MATLAB_NUMBERS = {"logical", "single", "double", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))}
_COMPRESSED = 15


def frames_shape(shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """(frames, rows, columns), if an array of this shape is a sequence. It may have an axis of channels."""
    if len(shape) == 3 or (len(shape) == 4 and shape[3] in (1, 3, 4)):
        return shape[:3]
    return (shape[0], *shape[2:]) if len(shape) == 4 and shape[1] == 1 else None


def check_sequence(name: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
    sizes = frames_shape(shape)
    if sizes is None or dtype.kind not in "biuf":
        raise InputError(f"{name} is {dtype} of shape {shape}; a sequence is numbers (frame, row, column).")
    check_frames(name, *sizes)
    require_at_most(name, math.prod(shape) * dtype.itemsize, MAX_HELD_BYTES, "bytes")


def as_frames(name: str, array: np.ndarray) -> np.ndarray:
    check_sequence(name, array.shape, array.dtype)
    if array.ndim == 3:
        return array
    return array[..., :3].max(axis=3) if array.shape[3] in (1, 3, 4) else array[:, 0]


def npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    first_version = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(file)
    return shape, dtype


def read_npy(name: str, file: IO[bytes]) -> np.ndarray:
    try:
        check_sequence(name, *npy_header(file))
        file.seek(0)
        return as_frames(name, npy.read_array(file, allow_pickle=False))
    except InputError:
        raise
    except (ValueError, EOFError) as error:
        raise InputError(f"{name} is not a whole NumPy array: {error}.") from error


def _no_sequence(name: str, axes: str) -> EmptySequenceError:
    return EmptySequenceError(f"{name} holds no array of numbers ({axes}).")


class Npz(Zip):
    """Shows only the arrays that are sequences."""

    def _members(self) -> list[tuple[str, int, Any]]:  # type: ignore[override]
        arrays = [member for member in super()._members() if member[0].endswith(".npy")]
        if sequences := [member for member in arrays if frames_shape(self._header(member[2])[0])]:
            return sequences
        raise _no_sequence(self.name, "frame, row, column")

    def _header(self, info: Any) -> tuple[tuple[int, ...], np.dtype]:
        with self._zip.open(info) as file:
            return npy_header(file)

    def _unpack(self, info: Any) -> bytes:
        check_sequence(f"{info.filename} in {self.name}", *self._header(info))
        return super()._unpack(info)


class Mat(Archive):
    """Shows each array (row, column, frame) as a `.npy` file, and structs and cells as folders."""

    @cached_property
    def _variables(self) -> dict[str, tuple[tuple[int, ...], str]]:
        from scipy.io.matlab import matfile_version, whosmat

        version = matfile_version(self.file)[0]
        if version == 2:
            raise InputError(f"{self.name} has MATLAB's format 7.3, which is not read. Save it with -v7.")
        for size in self._unpacked_sizes() if version == 1 else ():
            require_at_most(f"A variable in {self.name}", size, MAX_HELD_BYTES // 2, "bytes")  # as MATLAB's own limit
        variables = {name: (shape, kind) for name, shape, kind in whosmat(self.file)}
        if "original_masks" in variables:  # Weizmann's holds every sequence twice
            variables.pop("aligned_masks", None)
        return variables

    def _unpacked_sizes(self) -> Iterator[int]:
        """From each variable's tag, as SciPy tells a struct's size only by loading it."""
        self.file.seek(126)
        tag = struct.Struct("<II" if self.file.read(2) == b"IM" else ">II")
        position, end = 128, self.file.seek(0, io.SEEK_END)
        while position < end:
            self.file.seek(position)
            kind, size = tag.unpack(self.file.read(8))
            position += 8 + size
            if position > end:
                raise EOFError("it ends too soon")
            if kind == _COMPRESSED:
                size = tag.unpack(zlib.decompressobj().decompress(self.file.read(1024), 8))[1]
            yield size

    def _load(self, variable: str) -> np.ndarray:
        from scipy.io import loadmat

        if getattr(self, "_loaded", ("",))[0] != variable:
            self._loaded = variable, loadmat(self.file, variable_names=[variable])[variable]
        return self._loaded[1]

    def _members(self) -> list[tuple[str, int, Any]]:
        found: list[tuple[str, tuple[Any, ...]]] = []
        for name, (shape, kind) in self._variables.items():
            if kind in ("struct", "cell"):
                found += [(name, route) for route in _routes(self._load(name))]
            elif kind in _MATLAB_NUMBERS and _is_sequence(shape):
                found.append((name, ()))
        if not found:
            raise _no_sequence(self.name, "row, column, frame")
        several = len({name for name, _ in found}) > 1
        paths = [places.join(name * several, *(shown for shown, _ in route)) or name for name, route in found]
        return [(f"{path}.npy", 0, locator) for path, locator in zip(paths, found, strict=True)]

    def read(self, part: Part, wanted: Callable[[str], bool], check: Check) -> dict[str, bytes]:
        (name,) = part.names
        variable, route = self._folder_of(part)[name]
        with self.in_use():
            if not route:
                shape = self._variables[variable][0]
                check_frames(f"{variable} in {self.name}", shape[-1], *shape[:2])
            array = self._load(variable)
        for _, index in route:
            array = array[index]
        content = io.BytesIO()
        np.save(content, np.ascontiguousarray(np.moveaxis(array, -1, 0)))
        return {name: content.getvalue()}


def _is_sequence(matlab_shape: tuple[int, ...]) -> bool:
    return frames_shape(matlab_shape[-1:] + matlab_shape[:-1]) is not None


def _routes(value: Any) -> Iterator[tuple[tuple[str, Any], ...]]:
    """The way to each sequence in a struct or cell, as steps of (name, index). Items are numbered as in MATLAB."""
    if not isinstance(value, np.ndarray | np.void):
        return
    if isinstance(value, np.void):
        steps: list[tuple[str, Any]] = [(field, field) for field in value.dtype.names or ()]
    elif value.dtype.hasobject:
        indices = (index[::-1] for index in np.ndindex(value.shape[::-1]))
        steps = [(str(number) * (value.size > 1), index) for number, index in enumerate(indices, 1)]
    else:
        yield from [()] * (value.dtype.kind in "biuf" and _is_sequence(value.shape))
        return
    for step in steps:
        yield from ((step, *route) for route in _routes(value[step[1]]))
