"""Sequences saved by NumPy: a `.npy` file holds one, and a `.npz` file may hold many."""

import math
import zipfile
from collections.abc import Iterable
from typing import IO

import numpy as np
from numpy.lib import format as npy

from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers.archives import Zip
from gpu_topsig.readers.limits import MAX_HELD_BYTES, check_frames, require_at_most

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


def check_sequence(name: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Raise `InputError` unless such an array is a sequence, and is within the limits."""
    sizes = frames_shape(shape)
    if sizes is None or dtype.kind not in NUMBER_KINDS:
        hint = " For series or the positions of joints, use --method attractor." if len(shape) == 2 else ""
        raise InputError(f"{name} is {dtype} of shape {shape}; a sequence is numbers (frame, row, column).{hint}")
    check_frames(name, *sizes)
    require_at_most(name, math.prod(shape) * dtype.itemsize, MAX_HELD_BYTES, "bytes")


def as_frames(name: str, array: np.ndarray) -> np.ndarray:
    """A sequence as (frame, row, column). A pixel in colour takes its brightest channel."""
    check_sequence(name, array.shape, array.dtype)
    if array.ndim == 3:
        return array
    if array.shape[3] in CHANNEL_COUNTS:
        return array[..., :3].max(axis=3)
    return array[:, 0]


def npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and the type that a `.npy` file declares."""
    version = npy.read_magic(file)
    read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    return shape, dtype


def read_npy(name: str, file: IO[bytes]) -> np.ndarray:
    """A `.npy` file's sequence, as (frame, row, column). Its header is checked first."""
    try:
        check_sequence(name, *npy_header(file))
        file.seek(0)
        return as_frames(name, npy.read_array(file, allow_pickle=False))
    except InputError:
        raise
    except (ValueError, EOFError) as error:
        raise InputError(f"{name} is not a whole NumPy array: {error}.") from error


def no_sequence(name: str, axes: str) -> EmptySequenceError:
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
            raise no_sequence(self.name, "frame, row, column")
        return sequences

    def _header(self, member: zipfile.ZipInfo) -> tuple[tuple[int, ...], np.dtype]:
        with self._zip.open(member) as file:
            return npy_header(file)

    def _unpack(self, member: zipfile.ZipInfo) -> bytes:
        check_sequence(f"{member.filename} in {self.name}", *self._header(member))
        return super()._unpack(member)
