"""The cameras as a table for kernels, and the box of pixels that a cube of voxels covers in each picture.

A point goes first to the *lens plane*, at a depth of 1 in front of the camera, and then through OpenCV's model
of distortion to the picture. A camera without distortion skips the second step: its lens plane is its picture.

All of carving's floating point is done here, on the CPU, once for all the frames that visit a cube. Devices get
whole pixels, and so agree to the bit. The steps avoid branches, so that the compiler vectorises them.
"""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial.polynomial import polyval

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array, Int, Pointer, tail
from gpu_topsig.geometry.cameras import Camera

# A row of the table starts with a 3x4 matrix to the lens plane. These are its rows' starts, and a row's entries.
ACROSS, DOWN, DEPTH = 0, 4, 8
X, Y, Z, OFFSET = range(4)
# Then come the first two rows of the camera matrix, the distortion, and the camera's limits.
COLUMN_PER_X, COLUMN_PER_Y, CENTRE_COLUMN, ROW_PER_X, ROW_PER_Y, CENTRE_ROW = range(12, 18)
K1, K2, P1, P2, K3, K4, K5, K6, S1, S2, S3, S4 = range(18, 30)
MAX_RADIUS, ROWS, COLUMNS, LENS_FIELDS = range(30, 34)

SIDE = 4  # a cube splits into this many children along each axis
CHILDREN = SIDE**3
CHILD_OFFSETS = np.indices((SIDE, SIDE, SIDE)).reshape(3, -1)[::-1].T  # (child, 3); x changes fastest
VISIBILITY, LEFT, RIGHT, TOP, BOTTOM, BOX_FIELDS = range(6)  # a box; the bounds are inclusive
UNSEEN, PARTLY_SEEN, WHOLLY_SEEN = range(3)  # how much of a box is in the picture
ROUNDING_MARGIN = 1.000001
DISTORTION_MARGIN = 0.02  # of a box's width plus its height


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


def pixel_boxes(lenses: np.ndarray, corners: np.ndarray, child_size: int, voxel: float) -> np.ndarray:
    """The table (cube, camera, child, field), for cubes that start at the voxels `corners`.

    A voxel's box is the pixel nearest to its centre. A larger child's box holds those of all its voxels.
    """
    boxes = np.empty((len(corners), len(lenses), CHILDREN, BOX_FIELDS), np.int16)
    _fill_boxes(lenses, np.ascontiguousarray(corners, np.int64), child_size, voxel, boxes)
    return boxes


@kernel
def _fill_boxes(lenses: Array, corners: Array, child_size: Int, voxel: float, boxes: Array) -> None:
    starts = np.empty((3, CHILDREN))  # in metres, the centre of each child's first voxel
    for cube in range(len(corners)):
        for axis in range(3):
            for child in range(CHILDREN):
                offset = (child >> 2 * axis) % SIDE  # as in CHILD_OFFSETS
                starts[axis, child] = (corners[cube, axis] + child_size * offset) * voxel
        for camera in range(len(lenses)):
            lens = tail(lenses, LENS_FIELDS * camera)
            own_boxes = tail(boxes, BOX_FIELDS * CHILDREN * (cube * len(lenses) + camera))
            # `distorted` is passed as a constant, so that each case is compiled to its own loop.
            if lens[MAX_RADIUS] == np.inf:
                _box_children(own_boxes, lens, starts, child_size, voxel, False)
            else:
                _box_children(own_boxes, lens, starts, child_size, voxel, True)


@step
def _box_children(boxes: Pointer, lens: Pointer, starts: Array, child_size: Int, voxel: float, distorted: bool) -> None:
    x = tail(starts, 0)
    y = tail(starts, CHILDREN)
    z = tail(starts, 2 * CHILDREN)
    if child_size == 1:
        for child in range(CHILDREN):
            _box_voxel(tail(boxes, BOX_FIELDS * child), lens, x[child], y[child], z[child], distorted)
    else:
        half_side = (child_size - 1) * voxel / 2
        for child in range(CHILDREN):
            _box_cube(tail(boxes, BOX_FIELDS * child), lens, x[child], y[child], z[child], half_side, distorted)


@step
def _box_voxel(box: Pointer, lens: Pointer, x: float, y: float, z: float, distorted: bool) -> None:
    across, down, depth = _to_lens_plane(lens, x, y, z)
    column, row = _to_pixel(lens, across, down) if distorted else (across, down)
    in_view = (depth > 0) & (across * across + down * down <= lens[MAX_RADIUS] ** 2)
    _write_box(box, lens, in_view, column, column, row, row)


@step
def _box_cube(box: Pointer, lens: Pointer, x: float, y: float, z: float, half_side: float, distorted: bool) -> None:
    """Bound the cube on the lens plane, from where its middle falls and how far its corners can stray from that."""
    across, down, depth = _to_lens_plane(lens, x + half_side, y + half_side, z + half_side)
    half_depth = half_side * _depth_change(lens)
    scale = ROUNDING_MARGIN * half_side / (depth - half_depth)
    half_width = scale * _coordinate_change(lens, ACROSS, across)
    half_height = scale * _coordinate_change(lens, DOWN, down)
    # A cube that reaches behind the lens may be anywhere in the picture. An `if` here would stop vectorising.
    least_reach = -np.inf if depth > half_depth else np.inf
    left = min(-least_reach, across - half_width)
    right = max(least_reach, across + half_width)
    top = min(-least_reach, down - half_height)
    bottom = max(least_reach, down + half_height)
    if distorted and depth > half_depth:
        _write_distorted_box(box, lens, left, right, top, bottom)
    else:
        _write_box(box, lens, depth > -half_depth, left, right, top, bottom)


@step
def _write_distorted_box(box: Pointer, lens: Pointer, left: float, right: float, top: float, bottom: float) -> None:
    """A lens bends a rectangle's sides most at their ends and where they pass its axis. A margin covers the rest."""
    nearest_across = min(max(0.0, left), right)
    nearest_down = min(max(0.0, top), bottom)
    if max(-left, right) ** 2 + max(-top, bottom) ** 2 > lens[MAX_RADIUS] ** 2:
        # The model fails for part of the rectangle, so the rest may be anywhere in the picture.
        in_view = nearest_across**2 + nearest_down**2 <= lens[MAX_RADIUS] ** 2
        _write_box(box, lens, in_view, -np.inf, np.inf, -np.inf, np.inf)
        return
    acrosses = (left, nearest_across, right)
    downs = (top, nearest_down, bottom)
    left = top = np.inf
    right = bottom = -np.inf
    for sample in range(9):
        column, row = _to_pixel(lens, acrosses[sample % 3], downs[sample // 3])
        left = min(left, column)
        right = max(right, column)
        top = min(top, row)
        bottom = max(bottom, row)
    margin = DISTORTION_MARGIN * (right - left + bottom - top)
    _write_box(box, lens, True, left - margin, right + margin, top - margin, bottom + margin)


@step
def _write_box(
    box: Pointer, lens: Pointer, in_view: bool, left: float, right: float, top: float, bottom: float
) -> None:
    """Round to whole pixels, and keep the part that is in the picture."""
    rows = lens[ROWS]
    columns = lens[COLUMNS]
    # With half a pixel added, rounding down gives the nearest.
    left += 0.5
    right += 0.5
    top += 0.5
    bottom += 0.5
    overlaps = in_view & (right >= 0) & (left < columns) & (bottom >= 0) & (top < rows)
    inside = (left >= 0) & (right < columns) & (top >= 0) & (bottom < rows)
    if_seen = WHOLLY_SEEN if inside else PARTLY_SEEN
    box[VISIBILITY] = if_seen if overlaps else UNSEEN
    box[LEFT] = _clipped(left, columns - 1)
    box[RIGHT] = _clipped(right, columns - 1)
    box[TOP] = _clipped(top, rows - 1)
    box[BOTTOM] = _clipped(bottom, rows - 1)


@step
def _clipped(place: float, last: float) -> Int:
    return np.int32(min(last, max(0.0, place)))


# From a point in the world to a pixel


@step
def _to_lens_plane(lens: Pointer, x: float, y: float, z: float) -> tuple[float, float, float]:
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
def _to_pixel(lens: Pointer, x: float, y: float) -> tuple[float, float]:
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
def _depth_change(lens: Pointer) -> float:
    """The most that depth changes for a unit step along all three axes."""
    depth = tail(lens, DEPTH)
    return abs(depth[X]) + abs(depth[Y]) + abs(depth[Z])


@step
def _coordinate_change(lens: Pointer, coordinate: Int, value: float) -> float:
    """The most that ACROSS or DOWN moves from `value`, times depth, for a unit step along all three axes."""
    row = tail(lens, coordinate)
    depth = tail(lens, DEPTH)
    return abs(row[X] - value * depth[X]) + abs(row[Y] - value * depth[Y]) + abs(row[Z] - value * depth[Z])
