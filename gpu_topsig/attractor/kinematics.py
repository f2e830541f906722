"""Forward kinematics: from the angles of a skeleton's bones to the positions of its joints."""

from collections.abc import Sequence

import numpy as np

from gpu_topsig.attractor.motion import AXES, NO_PARENT
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array, fma
from gpu_topsig.columns import offsets_of


def rotation_matrix(axes: str, radians: np.ndarray) -> np.ndarray:
    """The product, from left to right, of turns about these axes by these angles."""
    turns = [_turn_matrix(AXES.index(axis), angle) for axis, angle in zip(axes, radians, strict=True)]
    product = turns[0]
    for turn in turns[1:]:
        product = product @ turn
    return product


def _turn_matrix(axis: int, radians: float) -> np.ndarray:
    first = (axis + 1) % 3
    second = (axis + 2) % 3
    turn = np.eye(3)
    turn[first, first] = turn[second, second] = np.cos(radians)
    turn[second, first] = np.sin(radians)
    turn[first, second] = -np.sin(radians)
    return turn


def joint_positions(parents: Sequence[int], offsets: Sequence[np.ndarray], frames: int) -> np.ndarray:
    """Positions (frame, joint, 3), from each joint's offset from its parent along the world's axes."""
    positions = np.empty((len(parents), frames, 3))
    for joint, parent in enumerate(parents):
        positions[joint] = offsets[joint] if parent == NO_PARENT else positions[parent] + offsets[joint]
    return np.ascontiguousarray(positions.transpose(1, 0, 2))


def world_rotations(
    parents: Sequence[int], axes: Sequence[str], radians: np.ndarray, bases: Sequence[np.ndarray]
) -> np.ndarray:
    """Each bone's rotation in the world, as (bone, frame, 3, 3). Parents come before their children.

    Within its parent, a bone makes the product of turns about these `axes` of its basis.
    `radians` is (turn, frame), with all the bones' turns in order.
    """
    turn_offsets = offsets_of([len(own_axes) for own_axes in axes])
    axis_numbers = np.array([AXES.index(axis) for axis in "".join(axes)], np.int64)
    return _pose(np.array(parents), turn_offsets, axis_numbers, np.cos(radians), np.sin(radians), np.array(bases))


# NumPy would call BLAS for every 3x3 product. Below, a matrix is a tuple of three rows, which needs no allocation.


@kernel
def _pose(parents: Array, turn_offsets: Array, axes: Array, cosines: Array, sines: Array, bases: Array) -> Array:
    frames = cosines.shape[1]
    world = np.empty((len(parents), frames, 3, 3))
    for bone, parent in enumerate(parents):
        basis = _as_rows(bases[bone])
        inverse = _as_rows(bases[bone].T)
        for frame in range(frames):
            rotation = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
            for turn in range(turn_offsets[bone], turn_offsets[bone + 1]):
                rotation = _product(rotation, _turn(axes[turn], cosines[turn, frame], sines[turn, frame]))
            rotation = _product(_product(basis, rotation), inverse)
            if parent >= 0:
                rotation = _product(_as_rows(world[parent, frame]), rotation)
            for row in range(3):
                for column in range(3):
                    world[bone, frame, row, column] = rotation[row][column]
    return world


@step
def _as_rows(matrix: Array) -> Array:
    return (
        (matrix[0, 0], matrix[0, 1], matrix[0, 2]),
        (matrix[1, 0], matrix[1, 1], matrix[1, 2]),
        (matrix[2, 0], matrix[2, 1], matrix[2, 2]),
    )


@step
def _turn(axis: int, cosine: float, sine: float) -> Array:
    if axis == 0:
        return (1.0, 0.0, 0.0), (0.0, cosine, -sine), (0.0, sine, cosine)
    if axis == 1:
        return (cosine, 0.0, sine), (0.0, 1.0, 0.0), (-sine, 0.0, cosine)
    return (cosine, -sine, 0.0), (sine, cosine, 0.0), (0.0, 0.0, 1.0)


@step
def _product(left: Array, right: Array) -> Array:
    return _row_times(left[0], right), _row_times(left[1], right), _row_times(left[2], right)


@step
def _row_times(row: Array, matrix: Array) -> Array:
    """A row times a matrix. The sums are fused, and so are rounded as BLAS rounds them."""
    x, y, z = row
    first, second, third = matrix
    return (
        fma(z, third[0], fma(y, second[0], x * first[0])),
        fma(z, third[1], fma(y, second[1], x * first[1])),
        fma(z, third[2], fma(y, second[2], x * first[2])),
    )
