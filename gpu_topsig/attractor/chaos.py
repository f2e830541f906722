"""The chaotic invariants of an attractor, which are the paper's baseline."""

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array, tail

RADII = 8
INVARIANTS = ("lyapunov", "correlation_dimension", *(f"correlation_sum_{index}" for index in range(RADII)))
SCALES = 2.0 ** (np.arange(RADII) / 2 - 2.5)  # radii, from 0.18 to 2 standard deviations of the series


def chaotic_invariants(clouds: np.ndarray, window: int) -> np.ndarray:
    """The ten `INVARIANTS` of each of the clouds (cloud, point, coordinate). A cloud that never moves has zeros.

    Points less than `window` steps apart in time are not counted as neighbours. The largest Lyapunov exponent,
    per step, is Rosenstein's: how fast the logarithm of nearest neighbours' distance grows over `window` steps.
    The correlation dimension is Grassberger and Procaccia's: the slope of the sums' logarithms.
    """
    window = max(1, min(window, clouds.shape[1] // 4))
    coordinates = np.array(clouds.transpose(0, 2, 1), np.float64, order="C")
    spreads = coordinates[:, 0].std(axis=1)
    sums, growth = np.zeros((len(clouds), RADII)), np.zeros((len(clouds), window + 1))
    _measure(coordinates, np.outer(spreads, SCALES) ** 2, window, sums, growth)
    exponents = _slopes(np.arange(window + 1), growth)
    return np.column_stack([exponents, _slopes(np.log(SCALES), sums), sums]) * (spreads > 0)[:, None]


def _slopes(x: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, the least-squares slope of the logarithms of its positive values."""
    used = values > 0
    centred = (x - (used * x).sum(axis=1, keepdims=True) / used.sum(axis=1, keepdims=True).clip(1)) * used
    return (centred * np.log(np.where(used, values, 1))).sum(axis=1) / (centred**2).sum(axis=1).clip(1e-9)


@kernel
def _measure(clouds: Array, radius_squares: Array, window: int, sums: Array, growth: Array) -> None:
    """Fill in the correlation sums, and the geometric mean of neighbours' distances after each step."""
    points = clouds.shape[2]
    squares, nearest, neighbours = np.empty(points), np.empty(points), np.empty(points, np.int64)
    for index in range(len(clouds)):
        for u in range(points):
            nearest[u], neighbours[u] = np.inf, -1
        for u in range(window, points):
            _square_distances(clouds[index], u, u - window + 1, squares)
            for radius in range(RADII):
                sums[index, radius] += _count_below(squares, u - window + 1, radius_squares[index, radius])
            if u + window < points:
                _note_neighbours(squares, u, u - window + 1, nearest, neighbours)
        for radius in range(RADII):
            sums[index, radius] /= max(1, (points - window) * (points - window + 1) // 2)
        for ahead in range(window + 1):
            growth[index, ahead] = _mean_separation(clouds[index], neighbours, ahead)


@step
def _square_distances(cloud: Array, u: int, count: int, squares: Array) -> None:
    for v in range(count):
        squares[v] = 0.0
    for coordinate in range(len(cloud)):
        values = tail(cloud, coordinate * cloud.shape[1])
        here = values[u]
        for v in range(count):
            squares[v] += (here - values[v]) * (here - values[v])


@step
def _count_below(values: Array, count: int, limit: float) -> int:
    below = 0
    for index in range(count):
        below += values[index] < limit
    return below


@step
def _note_neighbours(squares: Array, u: int, count: int, nearest: Array, neighbours: Array) -> None:
    least, closest = np.inf, -1
    for v in range(count):
        if squares[v] < nearest[v]:
            nearest[v], neighbours[v] = squares[v], u
        if squares[v] < least:
            least, closest = squares[v], v
    nearest[u], neighbours[u] = least, closest


@step
def _mean_separation(cloud: Array, neighbours: Array, ahead: int) -> float:
    total, count = 0.0, 0
    for u in range(len(neighbours)):
        if neighbours[u] >= 0:
            square = 0.0
            for coordinate in range(len(cloud)):
                square += (cloud[coordinate, u + ahead] - cloud[coordinate, neighbours[u] + ahead]) ** 2
            if square > 0:
                total, count = total + np.log(square), count + 1
    return np.exp(total / (2 * count)) if count else 0.0
