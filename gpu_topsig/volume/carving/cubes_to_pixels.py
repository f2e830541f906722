"""The box of pixels that a cube of voxels covers in each picture.

All of carving's floating point is done here, on the CPU, once for all the frames that visit a cube. Devices get
whole pixels, and so agree to the bit. The steps avoid branches, so that the compiler vectorises them.
"""

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array, Int, Pointer, tail
from gpu_topsig.volume.carving.lenses import (
    ACROSS,
    COLUMNS,
    DOWN,
    LENS_FIELDS,
    MAX_RADIUS,
    ROWS,
    coordinate_change,
    depth_change,
    to_lens_plane,
    to_pixel,
)

SIDE = 4  # a cube splits into this many children along each axis
CHILDREN = SIDE**3
CHILD_OFFSETS = np.indices((SIDE, SIDE, SIDE)).reshape(3, -1)[::-1].T  # (child, 3); x changes fastest
VISIBILITY, LEFT, RIGHT, TOP, BOTTOM, BOX_FIELDS = range(6)  # a box; the bounds are inclusive
UNSEEN, PARTLY_SEEN, WHOLLY_SEEN = range(3)  # how much of a box is in the picture
ROUNDING_MARGIN = 1.000001
DISTORTION_MARGIN = 0.02  # of a box's width plus its height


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
    across, down, depth = to_lens_plane(lens, x, y, z)
    column, row = to_pixel(lens, across, down) if distorted else (across, down)
    in_view = (depth > 0) & (across * across + down * down <= lens[MAX_RADIUS] ** 2)
    _write_box(box, lens, in_view, column, column, row, row)


@step
def _box_cube(box: Pointer, lens: Pointer, x: float, y: float, z: float, half_side: float, distorted: bool) -> None:
    """Bound the cube on the lens plane, from where its middle falls and how far its corners can stray from that."""
    across, down, depth = to_lens_plane(lens, x + half_side, y + half_side, z + half_side)
    half_depth = half_side * depth_change(lens)
    scale = ROUNDING_MARGIN * half_side / (depth - half_depth)
    half_width = scale * coordinate_change(lens, ACROSS, across)
    half_height = scale * coordinate_change(lens, DOWN, down)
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
        column, row = to_pixel(lens, acrosses[sample % 3], downs[sample // 3])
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
