"""The method of delays, which reconstructs an attractor from one scalar series."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpu_topsig.attractor.parameters import MIN_POINTS
from gpu_topsig.errors import EmptySequenceError


def embed(series: np.ndarray, dimension: int, delay: int) -> np.ndarray:
    """Points (..., point, dimension) from series (..., sample), as a view.

    The series 0, 1, 2, 3, 4, 5 with dimension 2 and delay 2 gives (0, 2), (1, 3), (2, 4), (3, 5).
    """
    samples = series.shape[-1]
    span = (dimension - 1) * delay + 1
    needed = span + MIN_POINTS - 1
    if samples < needed:
        raise EmptySequenceError(
            f"It has {samples} samples. Dimension {dimension} with a delay of {delay} samples needs at least {needed}."
        )
    return sliding_window_view(series, span, axis=-1)[..., ::delay]


def thin(points: np.ndarray, most: int) -> tuple[np.ndarray, int]:
    """Every k-th of the points (..., point, dimension), for the least k that leaves at most `most`; and k."""
    stride = math.ceil(points.shape[-2] / most)
    return points[..., ::stride, :], stride
