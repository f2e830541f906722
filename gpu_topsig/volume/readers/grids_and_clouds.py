"""Figures that are already in three dimensions: grids of voxels, and point clouds."""

import io
import math
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import numpy as np

from gpu_topsig.columns import Ragged
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers import paths
from gpu_topsig.readers.arrays import npy_header
from gpu_topsig.readers.files import Files
from gpu_topsig.readers.limits import MAX_FRAMES, MAX_HELD_BYTES, require_at_most
from gpu_topsig.volume.parameters import VolumeParameters
from gpu_topsig.volume.readers.cameras import numbered_frames
from gpu_topsig.volume.units_and_axes import upright_matrix
from gpu_topsig.volume.voxels import MAX_COORDINATE, Voxels

CLOUD_SUFFIXES = (".ply", ".xyz")
ARRAY_SUFFIXES = (".npy", ".npz")
SHAPES = "voxels (frame, x, y, z) or points (frame, point, 3), or in a folder of numbered files, one frame of either"
MAX_EXTENT = 2_000  # voxels across one figure
SAMPLE_FRAMES = 32  # at most this many decide the units and the up axis


def is_array(name: str) -> bool:
    """Whether a file is one of NumPy's, by its name."""
    return name.lower().endswith(ARRAY_SUFFIXES)


def is_cloud(name: str) -> bool:
    """Whether a file is a point cloud, by its name."""
    return name.lower().endswith(CLOUD_SUFFIXES)


def holds_one_frame(folder: str, name: str) -> bool:
    """Whether an array is one frame, from its header alone. A damaged one is not, and so later fails by itself."""
    try:
        with paths.open_file(f"{folder}/{name}") as file, _open_array(name, file) as array_file:
            shape, _ = npy_header(array_file)
    except (InputError, OSError):
        return False
    return _is_frame(shape)


def read_voxels(files: Files, names: list[str], parameters: VolumeParameters) -> Voxels:
    """Read one array of all the frames, which count from 0, or a numbered file for each frame."""
    frames, numbers = _frames_and_numbers(files, names)
    clouds = []
    grid_count = 0
    for number, frame in zip(numbers, frames, strict=True):
        if _is_grid(frame.shape):
            clouds.append(np.argwhere(frame > frame.max(initial=0) / 2))
            grid_count += 1
        elif _is_points(frame.shape):
            clouds.append(_without_missing(frame))
        else:
            raise InputError(f"Frame {number} has shape {frame.shape}. Give {SHAPES}.")
    if 0 < grid_count < len(clouds):
        raise InputError("Some frames are grids of voxels and others are point clouds. Give each its own folder.")
    units = repr(parameters.voxel) if grid_count else parameters.units  # a grid's unit is one voxel
    cells = _voxelise(clouds, voxel=parameters.voxel, units=units, up=parameters.up)
    return Voxels(cells, numbers, parameters.voxel)


def _frames_and_numbers(files: Files, names: list[str]) -> tuple[Iterable[np.ndarray], np.ndarray]:
    """Frames that have a file each are read only as they are needed."""
    frames: Iterable[np.ndarray]
    first = _read_file(files, names[0])
    if len(names) == 1 and not _is_frame(first.shape):
        frames = first
        numbers = np.arange(len(first))
    else:
        names, numbers = numbered_frames("the folder", names)
        frames = (_read_file(files, name) for name in names)
    require_at_most(names[0], len(numbers), MAX_FRAMES, "frames")
    return frames, numbers


def _is_points(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and shape[1] == 3


def _is_grid(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] != 3  # with 3 it would be several frames of points


def _is_frame(shape: tuple[int, ...]) -> bool:
    return _is_points(shape) or _is_grid(shape)


def _without_missing(points: np.ndarray) -> np.ndarray:
    """Depth cameras, and arrays that pad their frames, mark a missing point with NaN or zeros."""
    return points[np.isfinite(points).all(axis=1) & points.any(axis=1)]


def _voxelise(clouds: Sequence[np.ndarray], *, voxel: float, units: str, up: str) -> Ragged:
    """For each frame, the voxels that hold a point, with z up."""
    with_points = [cloud for cloud in clouds if len(cloud)]
    if not with_points:
        raise EmptySequenceError(f"All {len(clouds)} frames are empty.")
    stride = 1 + len(with_points) // SAMPLE_FRAMES
    to_voxels = upright_matrix(with_points[::stride], units, up) / voxel
    return Ragged.from_rows([_occupied_cells(cloud @ to_voxels.T, voxel) for cloud in clouds])


def _occupied_cells(points: np.ndarray, voxel: float) -> np.ndarray:
    """The distinct voxels nearest to these points, which are in units of one voxel."""
    if len(points) == 0:
        return np.zeros((0, 3), np.int32)
    cells = np.floor(points + 0.5)
    corner = cells.min(axis=0)
    extent = np.ptp(cells, axis=0)
    if extent.max() >= MAX_EXTENT or abs(corner).max() > MAX_COORDINATE:
        raise InputError(
            f"A frame spans {extent.max() * voxel:,.1f} m, {abs(corner).max() * voxel:,.0f} m from the origin. "
            f"With voxels of {voxel} m the limits are {MAX_EXTENT * voxel:,.0f} and {MAX_COORDINATE * voxel:,.0f}. "
            "Check units."
        )
    # Flat indices are far quicker to make distinct than rows are.
    shape = (extent + 1).astype(int)
    indices = np.ravel_multi_index(tuple((cells - corner).astype(int).T), shape)
    distinct = np.column_stack(np.unravel_index(np.unique(indices), shape))
    return (distinct + corner).astype(np.int32)


def _read_file(files: Files, name: str) -> np.ndarray:
    if is_array(name):
        return _read_array(files, name)
    if name.lower().endswith(".ply"):
        return _read_ply(name, files.read(name))
    return _read_xyz(name, files.read(name))


def _read_array(files: Files, name: str) -> np.ndarray:
    with files.open(name) as file, _open_array(name, file) as array_file:
        shape, dtype = npy_header(array_file)
        if dtype.kind not in "biuf" or not (_is_frame(shape) or _is_frame(shape[1:])):
            raise InputError(f"{name} is {dtype} of shape {shape}. Give {SHAPES}.")
        require_at_most(name, math.prod(shape) * dtype.itemsize, MAX_HELD_BYTES, "bytes")
        array_file.seek(0)
        return np.lib.format.read_array(array_file, allow_pickle=False)


@contextmanager
def _open_array(name: str, file: IO[bytes]) -> Iterator[IO[bytes]]:
    """A .npy file itself, or the one array in a .npz file. Damage met while reading it becomes `InputError`."""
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
    except InputError:  # which is a ValueError too
        raise
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{name} is not a whole NumPy array: {error}.") from error


def _read_ply(name: str, content: bytes) -> np.ndarray:
    from trimesh.exchange.ply import load_ply  # late, as only this format needs it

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
        delimiter = None if _is_parted_by_spaces(text[:4096]) else ","
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # an empty frame is no fault
            return np.loadtxt(text.splitlines(), delimiter=delimiter, usecols=range(3), ndmin=2)
    except ValueError as error:
        raise InputError(f"{name} must have x, y and z on each line, parted by spaces or commas: {error}") from error


def _is_parted_by_spaces(text: str) -> bool:
    """Whether any line has a space between two values, other than one after a comma."""
    for line in text.splitlines():
        values, _, _ = line.partition("#")
        if len(values.replace(", ", ",").split()) > 1:
            return True
    return False
