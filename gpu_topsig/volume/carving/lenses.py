"""The cameras as a table for kernels, and the steps that take a point in the world to a pixel.

A point goes first to the *lens plane*, at a depth of 1 in front of the camera, and then through OpenCV's model
of distortion to the picture. A camera without distortion skips the second step: its lens plane is its picture.
"""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial.polynomial import polyval

from gpu_topsig.backend.kernels import step
from gpu_topsig.backend.primitives import Int, Pointer, tail
from gpu_topsig.geometry.cameras import Camera

# A row of the table starts with a 3x4 matrix to the lens plane. These are its rows' starts, and a row's entries.
ACROSS, DOWN, DEPTH = 0, 4, 8
X, Y, Z, OFFSET = range(4)
# Then come the first two rows of the camera matrix, the distortion, and the camera's limits.
COLUMN_PER_X, COLUMN_PER_Y, CENTRE_COLUMN, ROW_PER_X, ROW_PER_Y, CENTRE_ROW = range(12, 18)
K1, K2, P1, P2, K3, K4, K5, K6, S1, S2, S3, S4 = range(18, 30)
MAX_RADIUS, ROWS, COLUMNS, LENS_FIELDS = range(30, 34)


def lens_table(cameras: Sequence[Camera]) -> np.ndarray:
    """The table (camera, field). MAX_RADIUS is infinite for a camera without distortion."""
    table = np.empty((len(cameras), LENS_FIELDS))
    for lens, camera in zip(table, cameras, strict=True):
        distorted = camera.distortion.any()
        matrix = camera.pose if distorted else camera.projection
        lens[:COLUMN_PER_X] = matrix.ravel()
        lens[COLUMN_PER_X:K1] = camera.intrinsics[:2].ravel()
        lens[K1:MAX_RADIUS] = camera.distortion
        lens[MAX_RADIUS] = _max_radius(camera) if distorted else np.inf
        lens[[ROWS, COLUMNS]] = camera.shape
    return table


def _max_radius(camera: Camera) -> float:
    """How far from the axis, on the lens plane, the model of distortion holds. Past that, far points fold into view."""
    k1, k2, _, _, k3, k4, k5, k6 = camera.distortion[:8]
    radii = np.geomspace(0.01, 20, 2000)
    distorted = radii * polyval(radii**2, [1, k1, k2, k3]) / polyval(radii**2, [1, k4, k5, k6])
    rows, columns = camera.shape
    corners = np.linalg.solve(camera.intrinsics, [[0, columns, 0, columns], [0, 0, rows, rows], [1, 1, 1, 1]])
    folds_back = np.diff(distorted) <= 0
    well_outside_picture = distorted[:-1] > 1.25 * np.hypot(corners[0], corners[1]).max()
    too_far = folds_back | well_outside_picture
    return float(radii[too_far.argmax()] if too_far.any() else radii[-1])


@step
def to_lens_plane(lens: Pointer, x: float, y: float, z: float) -> tuple[float, float, float]:
    """How far across and down the lens plane a point of the world falls, and its depth."""
    depth = _times_row(tail(lens, DEPTH), x, y, z)
    across = _times_row(tail(lens, ACROSS), x, y, z)
    down = _times_row(tail(lens, DOWN), x, y, z)
    inverse = 1 / depth
    return across * inverse, down * inverse, depth


@step
def _times_row(row: Pointer, x: float, y: float, z: float) -> float:
    return row[X] * x + row[Y] * y + row[Z] * z + row[OFFSET]


@step
def to_pixel(lens: Pointer, x: float, y: float) -> tuple[float, float]:
    """The column and the row at which a point of the lens plane is seen."""
    r2 = x * x + y * y
    radial = 1 + r2 * (lens[K1] + r2 * (lens[K2] + r2 * lens[K3]))
    radial /= 1 + r2 * (lens[K4] + r2 * (lens[K5] + r2 * lens[K6]))
    bent_x = x * radial + 2 * lens[P1] * x * y + lens[P2] * (r2 + 2 * x * x) + r2 * (lens[S1] + r2 * lens[S2])
    bent_y = y * radial + 2 * lens[P2] * x * y + lens[P1] * (r2 + 2 * y * y) + r2 * (lens[S3] + r2 * lens[S4])
    column = lens[COLUMN_PER_X] * bent_x + lens[COLUMN_PER_Y] * bent_y + lens[CENTRE_COLUMN]
    row = lens[ROW_PER_X] * bent_x + lens[ROW_PER_Y] * bent_y + lens[CENTRE_ROW]
    return column, row


@step
def depth_change(lens: Pointer) -> float:
    """The most that depth changes for a unit step along all three axes."""
    depth = tail(lens, DEPTH)
    return abs(depth[X]) + abs(depth[Y]) + abs(depth[Z])


@step
def coordinate_change(lens: Pointer, coordinate: Int, value: float) -> float:
    """The most that ACROSS or DOWN moves from `value`, times depth, for a unit step along all three axes."""
    row = tail(lens, coordinate)
    depth = tail(lens, DEPTH)
    return abs(row[X] - value * depth[X]) + abs(row[Y] - value * depth[Y]) + abs(row[Z] - value * depth[Z])
