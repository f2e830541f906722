"""Each bone's rotation in the world, for a whole clip in one kernel. NumPy would call BLAS for every 3x3 product."""

from collections.abc import Sequence

import numpy as np

from gpu_topsig.attractor.motion import AXES
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array, fma
from gpu_topsig.columns import offsets_of


def world_rotations(
    parents: Sequence[int], axes: Sequence[str], radians: np.ndarray, bases: Sequence[np.ndarray]
) -> np.ndarray:
    """(bone, frame, 3, 3). Within its parent, a bone makes the product of turns about these axes of its basis.

    `radians` is (turn, frame), with all the bones' turns in order. Parents come before their children.
    """
    numbers, offsets = np.array([*map(AXES.index, "".join(axes))], np.int64), offsets_of(np.array([*map(len, axes)]))
    return _pose(np.array(parents), offsets, numbers, np.cos(radians), np.sin(radians), np.array(bases))


@kernel
def _pose(parents: Array, offsets: Array, axes: Array, cosines: Array, sines: Array, bases: Array) -> Array:
    world = np.empty((len(parents), cosines.shape[1], 3, 3))
    for bone, parent in enumerate(parents):
        basis, inverse = _rows(bases[bone]), _rows(bases[bone].T)
        for frame in range(world.shape[1]):
            own = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
            for turn in range(offsets[bone], offsets[bone + 1]):
                own = _product(own, _turn(axes[turn], cosines[turn, frame], sines[turn, frame]))
            own = _product(_product(basis, own), inverse)
            if parent >= 0:
                own = _product(_rows(world[parent, frame]), own)
            for place in range(9):
                world[bone, frame, place // 3, place % 3] = own[place // 3][place % 3]
    return world


@step
def _rows(m: Array) -> Array:
    return (m[0, 0], m[0, 1], m[0, 2]), (m[1, 0], m[1, 1], m[1, 2]), (m[2, 0], m[2, 1], m[2, 2])


@step
def _turn(axis: int, cosine: float, sine: float) -> Array:
    if axis == 0:
        return (1.0, 0.0, 0.0), (0.0, cosine, -sine), (0.0, sine, cosine)
    if axis == 1:
        return (cosine, 0.0, sine), (0.0, 1.0, 0.0), (-sine, 0.0, cosine)
    return (cosine, -sine, 0.0), (sine, cosine, 0.0), (0.0, 0.0, 1.0)


@step
def _product(left: Array, right: Array) -> Array:
    return _times(left[0], right), _times(left[1], right), _times(left[2], right)


@step
def _times(row: Array, matrix: Array) -> Array:
    """Fused, and so rounded as BLAS rounds."""
    (x, y, z), (first, second, third) = row, matrix
    return (
        fma(z, third[0], fma(y, second[0], x * first[0])),
        fma(z, third[1], fma(y, second[1], x * first[1])),
        fma(z, third[2], fma(y, second[2], x * first[2])),
    )
