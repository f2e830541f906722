"""Delay embeddings of scalar series, and the usual estimates of their delay and dimension."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpu_topsig.errors import EmptySequenceError

MIN_POINTS = 4  # the fewest that can make a loop
SHIFTS = 8


def embed(series: np.ndarray, dimension: int, delay: int) -> np.ndarray:
    """Points (..., point, dimension) from series (..., sample), as a view.

    The series 0, 1, 2, 3, 4, 5 with dimension 2 and delay 2 gives (0, 2), (1, 3), (2, 4), (3, 5).
    """
    span = (dimension - 1) * delay + 1
    if series.shape[-1] < span + MIN_POINTS - 1:
        raise EmptySequenceError(
            f"It has {series.shape[-1]} samples. Dimension {dimension} with a delay of {delay} samples "
            f"needs at least {span + MIN_POINTS - 1}."
        )
    return sliding_window_view(series, span, axis=-1)[..., ::delay]


def thin(points: np.ndarray, most: int) -> tuple[np.ndarray, int]:
    """Every k-th of the points (..., point, dimension), for the least k that leaves at most `most`; and k."""
    stride = -(-points.shape[-2] // most)
    return points[..., ::stride, :], stride


def mutual_information(series: np.ndarray, longest: int, bins: int) -> np.ndarray:
    """In bits, between the series and itself delayed by 0 to `longest` samples, over bins of equal width.

    It is the mean over several shifts of the bins, since where their edges fall makes ripples that pass for minima.
    """
    scaled = (series - series.min()) * (bins / (np.ptp(series) or 1))
    grids = [(scaled + shift / SHIFTS).astype(int) for shift in range(SHIFTS)]
    return np.mean(
        [[_information(c[: len(c) - d], c[d:], bins + 1) for d in range(longest + 1)] for c in grids], axis=0
    )


def _information(first: np.ndarray, second: np.ndarray, bins: int) -> float:
    joint = np.bincount(first * bins + second, minlength=bins * bins).reshape(bins, bins) / len(first)
    independent, seen = np.outer(joint.sum(axis=1), joint.sum(axis=0)), joint > 0
    return joint[seen] @ np.log2(joint[seen] / independent[seen])


def first_minimum(values: np.ndarray, reach: int = 2) -> int:
    """The first place after 0 that is lowest within `reach` places either side, which passes over small ripples."""
    for place in range(1, len(values)):
        if values[place] <= values[max(0, place - reach) : place + reach + 1].min():
            return place
    return 1


def false_neighbours(series: np.ndarray, dimension: int, delay: int) -> float:
    """The share of nearest neighbours that one more coordinate pulls apart (Kennel, Brown and Abarbanel, 1992).

    That is, to more than 15 times their distance, or to more than twice the series' standard deviation.
    """
    from scipy.spatial import KDTree

    points, spread = embed(series, dimension + 1, delay), series.std()
    distances, neighbours = (found[:, 1] for found in KDTree(points[:, :-1]).query(points[:, :-1], k=2))
    pulled = np.abs(points[:, -1] - points[neighbours, -1])
    exact_returns = 1e-9 * spread  # a periodic series returns to within rounding error
    return float(((pulled > 15 * distances + exact_returns) | (np.hypot(distances, pulled) > 2 * spread)).mean())
