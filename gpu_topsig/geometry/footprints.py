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
    """(cube, child, camera, field), for the cubes that start at these voxels and whose children have this size.

    A voxel's footprint is the pixel nearest to its centre. A larger child's holds those of all its voxels.
    """
    lenses = [[*c.pose.flat, *c.intrinsics[:2].flat, *c.distortion, c.reach, *c.shape] for c in cameras]
    table = np.empty((len(corners), CHILDREN, len(cameras), FIELDS), np.int16)
    fill_footprints(np.array(lenses), np.ascontiguousarray(corners, np.int64), size, voxel, table)
    return table


@step
def _to_lens(lens: Pointer, x: float, y: float, z: float) -> tuple[float, float, float]:
    depth = lens[8] * x + lens[9] * y + lens[10] * z + lens[11]
    across = lens[0] * x + lens[1] * y + lens[2] * z + lens[3]
    down = lens[4] * x + lens[5] * y + lens[6] * z + lens[7]
    return across / depth, down / depth, depth


@step
def _to_pixel(lens: Pointer, x: float, y: float) -> tuple[float, float]:
    if lens[REACH] < np.inf:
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
def _record(footprint: Pointer, lens: Pointer, left: float, right: float, top: float, bottom: float) -> None:
    """Round to pixels, and keep the part that is in the picture."""
    left, right, top, bottom = left + 0.5, right + 0.5, top + 0.5, bottom + 0.5
    rows, columns = lens[ROWS], lens[COLUMNS]
    if right >= 0 and left < columns and bottom >= 0 and top < rows:
        footprint[SEEN] = WHOLLY if left >= 0 and right < columns and top >= 0 and bottom < rows else PARTLY
        footprint[LEFT], footprint[RIGHT] = int(max(left, 0)), int(min(right, columns - 1))
        footprint[TOP], footprint[BOTTOM] = int(max(top, 0)), int(min(bottom, rows - 1))


@step
def _place_voxel(footprint: Pointer, lens: Pointer, x: float, y: float, z: float) -> None:
    across, down, depth = _to_lens(lens, x, y, z)
    if depth > 0 and across * across + down * down <= lens[REACH] ** 2:
        column, row = _to_pixel(lens, across, down)
        _record(footprint, lens, column, column, row, row)


@step
def _place_cube(footprint: Pointer, lens: Pointer, x: float, y: float, z: float, span: float) -> None:
    left, right, top, bottom, in_front = np.inf, -np.inf, np.inf, -np.inf, 0
    for corner in range(8):
        across, down, depth = _to_lens(
            lens, x + span * (corner & 1), y + span * (corner >> 1 & 1), z + span * (corner >> 2)
        )
        left, right, top, bottom = min(left, across), max(right, across), min(top, down), max(bottom, down)
        in_front += depth > 0
    nearest = min(max(0.0, left), right), min(max(0.0, top), bottom)
    reach = lens[REACH] ** 2
    if in_front == 0 or (in_front == 8 and nearest[0] ** 2 + nearest[1] ** 2 > reach):
        return
    if in_front < 8 or max(-left, right) ** 2 + max(-top, bottom) ** 2 > reach:
        _record(footprint, lens, -np.inf, np.inf, -np.inf, np.inf)
    else:
        _place_box(footprint, lens, (left, nearest[0], right), (top, nearest[1], bottom))


@step
def _place_box(footprint: Pointer, lens: Pointer, acrosses: Array, downs: Array) -> None:
    """A lens bends a box's sides most at their ends and where they pass its axis. A margin covers the rest."""
    left, right, top, bottom, bent = np.inf, -np.inf, np.inf, -np.inf, lens[REACH] < np.inf
    for across in range(0, 3, 1 if bent else 2):
        for down in range(0, 3, 1 if bent else 2):
            column, row = _to_pixel(lens, acrosses[across], downs[down])
            left, right, top, bottom = min(left, column), max(right, column), min(top, row), max(bottom, row)
    margin = 0.001 + 0.02 * bent * (right - left + bottom - top)
    _record(footprint, lens, left - margin, right + margin, top - margin, bottom + margin)


@kernel
def fill_footprints(lenses: Array, corners: Array, size: Int, voxel: float, table: Array) -> None:
    entry = 0
    for cube in range(len(corners)):
        for child in range(CHILDREN):
            x = (corners[cube, 0] + size * (child % SIDE)) * voxel
            y = (corners[cube, 1] + size * (child // SIDE % SIDE)) * voxel
            z = (corners[cube, 2] + size * (child // SIDE**2)) * voxel
            for camera in range(len(lenses)):
                footprint, lens = tail(table, FIELDS * entry), tail(lenses, LENS_FIELDS * camera)
                footprint[SEEN], entry = UNSEEN, entry + 1
                if size == 1:
                    _place_voxel(footprint, lens, x, y, z)
                else:
                    _place_cube(footprint, lens, x, y, z, (size - 1) * voxel)
