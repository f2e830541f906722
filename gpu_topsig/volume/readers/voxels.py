"""Figures that are already in three dimensions: grids of voxels, and point clouds."""

import io
import math
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.readers.arrays import npy_header
from gpu_topsig.readers.files import Files
from gpu_topsig.readers.limits import MAX_FRAMES, MAX_HELD_BYTES, require_at_most
from gpu_topsig.volume.readers.cameras import frame_numbers
from gpu_topsig.volume.voxels import Voxels

CLOUD_SUFFIXES, ARRAY_SUFFIXES = (".ply", ".xyz"), (".npy", ".npz")
SHAPES = "voxels (frame, x, y, z) or points (frame, point, 3), or in a folder of numbered files, one frame of either"


def holds_one_frame(name: str, file: IO[bytes]) -> bool:
    """From an array's header alone. One that is damaged does not, and fails by itself."""
    try:
        with _array_in(name, file) as member:
            return _is_frame(npy_header(member)[0])
    except InputError:
        return False


def read_voxels(files: Files, names: list[str], size: float, units: str, up: str) -> Voxels:
    """One array of all the frames, which count from 0, or a numbered file for each."""
    first = _read(files, names[0])
    if len(names) == 1 and not _is_frame(first.shape):
        frames, numbers = iter(first), np.arange(len(first))
    else:
        names, numbers = frame_numbers("the folder", names)
        frames = (_read(files, name) for name in names)
    require_at_most(names[0], len(numbers), MAX_FRAMES, "frames")
    kinds, clouds = set(), []
    for number, frame in zip(numbers, frames, strict=True):
        if not _is_frame(frame.shape):
            raise InputError(f"Frame {number} has shape {frame.shape}. Give {SHAPES}.")
        kinds.add(frame.ndim)
        clouds.append(np.argwhere(frame > frame.max(initial=0) / 2) if frame.ndim == 3 else _present(frame))
    if len(kinds) > 1:
        raise InputError("Some frames are grids of voxels and others are point clouds. Give each its own folder.")
    return Voxels.of_points(clouds, numbers, size, repr(size) if kinds == {3} else units, up)


def _is_frame(shape: tuple[int, ...]) -> bool:
    return (len(shape) == 2 and shape[1] == 3) or (len(shape) == 3 and shape[2] != 3)


def _present(points: np.ndarray) -> np.ndarray:
    """Depth cameras, and arrays that pad their frames, mark a missing point with NaN or zeros."""
    return points[np.isfinite(points).all(axis=1) & points.any(axis=1)]


def _read(files: Files, name: str) -> np.ndarray:
    if name.lower().endswith(CLOUD_SUFFIXES):
        return (_read_ply if name.lower().endswith(".ply") else _read_xyz)(name, files.read(name))
    with files.open(name) as file, _array_in(name, file) as member:
        shape, dtype = npy_header(member)
        if dtype.kind not in "biuf" or not (_is_frame(shape) or _is_frame(shape[1:])):
            raise InputError(f"{name} is {dtype} of shape {shape}. Give {SHAPES}.")
        require_at_most(name, math.prod(shape) * dtype.itemsize, MAX_HELD_BYTES, "bytes")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


@contextmanager
def _array_in(name: str, file: IO[bytes]) -> Iterator[IO[bytes]]:
    try:
        if name.lower().endswith(".npy"):
            yield file
            return
        with zipfile.ZipFile(file) as archive:
            members = archive.namelist()
            if len(members) != 1:
                raise InputError(f"{name} must hold one array, not {len(members)}: {', '.join(members[:8])}.")
            with archive.open(members[0]) as member:
                yield member
    except InputError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{name} is not a whole NumPy array: {error}.") from error


def _read_ply(name: str, content: bytes) -> np.ndarray:
    from trimesh.exchange.ply import load_ply

    try:
        loaded = load_ply(io.BytesIO(content), fix_texture=False, skip_materials=True)
        points = np.asarray(loaded.get("vertices", np.zeros((0, 3))), float)
        declared = loaded["metadata"]["_ply_raw"]["vertex"]["length"]
    except (ValueError, KeyError, IndexError, TypeError) as error:
        raise InputError(f"{name} is not a whole PLY file: {error}") from error
    if len(points) != declared:
        raise InputError(f"{name} is not a whole PLY file: it has {len(points):,} of its {declared:,} points.")
    return points


def _read_xyz(name: str, content: bytes) -> np.ndarray:
    """The first three numbers of each line. Colours or normals may follow."""
    try:
        text = content.decode("utf-8-sig").replace("//", "#")
        commas = not any(len(line.split("#")[0].replace(", ", ",").split()) > 1 for line in text[:4096].splitlines())
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # an empty frame is no fault
            return np.loadtxt(text.splitlines(), delimiter="," if commas else None, usecols=range(3), ndmin=2)
    except ValueError as error:
        raise InputError(f"{name} must have x, y and z on each line, parted by spaces or commas: {error}") from error
