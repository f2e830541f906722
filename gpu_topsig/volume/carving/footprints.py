"""Where cubes of voxels fall in each picture.

All of carving's floating point is here, on the CPU, once for all the frames that visit a cube. Devices get
whole pixels, and so agree to the bit.
"""

from collections.abc import Sequence

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array, Int, Pointer, tail
from gpu_topsig.geometry.cameras import Camera

SIDE, CHILDREN = 4, 64  # a cube splits in four along each axis
CHILD_OFFSETS = np.indices((SIDE,) * 3).reshape(3, -1)[::-1].T  # x changes fastest
FIELDS = 5
SEEN, LEFT, RIGHT, TOP, BOTTOM = range(FIELDS)  # a footprint; the bounds are inclusive
UNSEEN, PARTLY, WHOLLY = range(3)
INTRINSICS, DISTORTION, REACH, ROWS, COLUMNS, LENS_FIELDS = 12, 18, 30, 31, 32, 33  # a lens; the pose is first


def footprints(cameras: Sequence[Camera], corners: np.ndarray, size: int, voxel: float) -> np.ndarray:
    """(cube, camera, child, field), for the cubes that start at these voxels and whose children have this size.

    A voxel's footprint is the pixel nearest to its centre. A larger child's holds those of all its voxels.
    """
    # With no distortion, the projection matrix goes straight to pixels.
    poses = [camera.projection if camera.reach == np.inf else camera.pose for camera in cameras]
    parts = zip(poses, cameras, strict=True)
    lenses = [np.concatenate([pose, c.intrinsics[:2], c.distortion, c.reach, c.shape], axis=None) for pose, c in parts]
    table = np.empty((len(corners), len(cameras), CHILDREN, FIELDS), np.int16)
    fill_footprints(np.array(lenses), np.ascontiguousarray(corners, np.int64), size, voxel, table)
    return table


@step
def _to_lens(lens: Pointer, x: float, y: float, z: float) -> tuple[float, float, float]:
    depth = lens[8] * x + lens[9] * y + lens[10] * z + lens[11]
    across = lens[0] * x + lens[1] * y + lens[2] * z + lens[3]
    down = lens[4] * x + lens[5] * y + lens[6] * z + lens[7]
    inverse = 1 / depth
    return across * inverse, down * inverse, depth


@step
def _to_pixel(lens: Pointer, x: float, y: float) -> tuple[float, float]:
    k, square = tail(lens, DISTORTION), x * x + y * y
    radial = 1 + square * (k[0] + square * (k[1] + square * k[4]))
    radial /= 1 + square * (k[5] + square * (k[6] + square * k[7]))
    x, y = (
        x * radial + 2 * k[2] * x * y + k[3] * (square + 2 * x * x) + square * (k[8] + square * k[9]),
        y * radial + 2 * k[3] * x * y + k[2] * (square + 2 * y * y) + square * (k[10] + square * k[11]),
    )
    matrix = tail(lens, INTRINSICS)
    return matrix[0] * x + matrix[1] * y + matrix[2], matrix[3] * x + matrix[4] * y + matrix[5]


@step
def _record(
    footprint: Pointer, lens: Pointer, shows: bool, left: float, right: float, top: float, bottom: float
) -> None:
    """Round to pixels, and keep the part that is in the picture. With no branch, several children go at once."""
    left, right, top, bottom = left + 0.5, right + 0.5, top + 0.5, bottom + 0.5
    rows, columns = lens[ROWS], lens[COLUMNS]
    seen = shows & (right >= 0) & (left < columns) & (bottom >= 0) & (top < rows)
    wholly = (left >= 0) & (right < columns) & (top >= 0) & (bottom < rows)
    footprint[SEEN] = (WHOLLY if wholly else PARTLY) if seen else UNSEEN
    footprint[LEFT], footprint[RIGHT] = _within(left, columns - 1), _within(right, columns - 1)
    footprint[TOP], footprint[BOTTOM] = _within(top, rows - 1), _within(bottom, rows - 1)


@step
def _within(place: float, last: float) -> Int:
    return np.int32(min(last, max(0.0, place)))


@step
def _place_voxel(footprint: Pointer, lens: Pointer, x: float, y: float, z: float, distorted: bool) -> None:
    across, down, depth = _to_lens(lens, x, y, z)
    column, row = _to_pixel(lens, across, down) if distorted else (across, down)
    _record(
        footprint, lens, (depth > 0) & (across * across + down * down <= lens[REACH] ** 2), column, column, row, row
    )


@step
def _slope(lens: Pointer, row: Int, value: float) -> float:
    """The most that a coordinate on the lens, times depth, changes for a unit step along all three axes."""
    terms = tail(lens, 4 * row)
    return abs(terms[0] - value * lens[8]) + abs(terms[1] - value * lens[9]) + abs(terms[2] - value * lens[10])


@step
def _place_cube(footprint: Pointer, lens: Pointer, x: float, y: float, z: float, half: float, distorted: bool) -> None:
    across, down, depth = _to_lens(lens, x + half, y + half, z + half)
    thickness = half * (abs(lens[8]) + abs(lens[9]) + abs(lens[10]))
    scale = 1.000001 * half / (depth - thickness)
    wide, tall = scale * _slope(lens, 0, across), scale * _slope(lens, 1, down)
    # A cube that reaches behind the lens may be anywhere in the picture. An `if` here would stop vectorising.
    bound = -np.inf if depth > thickness else np.inf
    left, right = min(-bound, across - wide), max(bound, across + wide)
    top, bottom = min(-bound, down - tall), max(bound, down + tall)
    if distorted and depth > thickness:
        _place_box(footprint, lens, left, right, top, bottom)
    else:
        _record(footprint, lens, depth > -thickness, left, right, top, bottom)


@step
def _place_box(footprint: Pointer, lens: Pointer, left: float, right: float, top: float, bottom: float) -> None:
    """A lens bends a box's sides most at their ends and where they pass its axis. A margin covers the rest."""
    acrosses, downs = (left, min(max(0.0, left), right), right), (top, min(max(0.0, top), bottom), bottom)
    if max(-left, right) ** 2 + max(-top, bottom) ** 2 > lens[REACH] ** 2:
        _record(footprint, lens, acrosses[1] ** 2 + downs[1] ** 2 <= lens[REACH] ** 2, -np.inf, np.inf, -np.inf, np.inf)
        return
    left, right, top, bottom = np.inf, -np.inf, np.inf, -np.inf
    for sample in range(9):
        column, row = _to_pixel(lens, acrosses[sample % 3], downs[sample // 3])
        left, right, top, bottom = min(left, column), max(right, column), min(top, row), max(bottom, row)
    margin = 0.02 * (right - left + bottom - top)
    _record(footprint, lens, True, left - margin, right + margin, top - margin, bottom + margin)


@kernel
def fill_footprints(lenses: Array, corners: Array, size: Int, voxel: float, table: Array) -> None:
    firsts = np.empty((3, CHILDREN))
    for cube in range(len(corners)):
        for axis in range(3):
            for child in range(CHILDREN):
                firsts[axis, child] = (corners[cube, axis] + size * ((child >> 2 * axis) % SIDE)) * voxel
        for camera in range(len(lenses)):
            lens, own = (
                tail(lenses, LENS_FIELDS * camera),
                tail(table, FIELDS * CHILDREN * (cube * len(lenses) + camera)),
            )
            if lens[REACH] == np.inf:  # a constant, so that each case gets its own loop
                _place_children(own, lens, firsts, size, voxel, False)
            else:
                _place_children(own, lens, firsts, size, voxel, True)


@step
def _place_children(own: Pointer, lens: Pointer, firsts: Array, size: Int, voxel: float, distorted: bool) -> None:
    x, y, z = tail(firsts, 0), tail(firsts, CHILDREN), tail(firsts, 2 * CHILDREN)
    if size == 1:
        for child in range(CHILDREN):
            _place_voxel(tail(own, FIELDS * child), lens, x[child], y[child], z[child], distorted)
    else:
        half = (size - 1) * voxel / 2
        for child in range(CHILDREN):
            _place_cube(tail(own, FIELDS * child), lens, x[child], y[child], z[child], half, distorted)
