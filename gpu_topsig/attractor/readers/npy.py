"""Clips as NumPy arrays, in memory or in `.npy` files."""

import io

import numpy as np
from numpy.typing import ArrayLike

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.readers.markers import marker_motion
from gpu_topsig.errors import EmptySequenceError, InputError


def parse_npy(content: bytes) -> Motion:
    """The clip in a `.npy` file."""
    return from_array(np.lib.format.read_array(io.BytesIO(content), allow_pickle=False))


def from_array(values: ArrayLike) -> Motion:
    """The clip in an array. (frame, joint, 3) holds positions; in other shapes, each value of a frame is a series."""
    array = np.asarray(values)
    if array.dtype.kind not in "fiu" or not 1 <= array.ndim <= 3:
        raise InputError(f"A clip is numbers (frame, joint, 3) or (frame, series), not {array.dtype} {array.shape}.")
    if array.size == 0:
        raise EmptySequenceError(f"It has no values: its shape is {array.shape}.")
    if array.shape[2:] != (3,):
        array = array.reshape(len(array), -1, 1)
    positions = np.array(array, np.float64, order="C")
    return marker_motion(positions, names=[str(number) for number in range(positions.shape[1])])
