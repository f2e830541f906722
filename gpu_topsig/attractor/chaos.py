"""The chaotic invariants of an attractor, which are the paper's baseline."""

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array, tail

RADII = 8
INVARIANTS = ("lyapunov", "correlation_dimension", *(f"correlation_sum_{index}" for index in range(RADII)))
SCALES = 2.0 ** (np.arange(RADII) / 2 - 2.5)  # radii, from 0.18 to 2 standard deviations of the series
NO_NEIGHBOUR = -1


def chaotic_invariants(clouds: np.ndarray, window: int) -> np.ndarray:
    """The ten `INVARIANTS` of each of the clouds (cloud, point, coordinate). A cloud that never moves has zeros.

    Points less than `window` steps apart in time are not counted as neighbours. The largest Lyapunov exponent,
    per step, is Rosenstein's: how fast the logarithm of nearest neighbours' distance grows over `window` steps.
    The correlation dimension is Grassberger and Procaccia's: the slope of the sums' logarithms.
    """
    window = max(1, min(window, clouds.shape[1] // 4))
    coordinates = np.array(clouds.transpose(0, 2, 1), np.float64, order="C")
    deviations = coordinates[:, 0].std(axis=1)
    squared_radii = np.outer(deviations, SCALES) ** 2

    correlation_sums = np.zeros((len(clouds), RADII))
    separations = np.zeros((len(clouds), window + 1))
    measure_chaos(coordinates, squared_radii, window, correlation_sums, separations)

    exponents = _log_slopes(np.arange(window + 1), separations)
    dimensions = _log_slopes(np.log(SCALES), correlation_sums)
    moves = deviations > 0
    return np.column_stack([exponents, dimensions, correlation_sums]) * moves[:, None]


def _log_slopes(x: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, the least-squares slope against `x` of the logarithms of its positive values."""
    used = values > 0
    mean_x = (used * x).sum(axis=1, keepdims=True) / used.sum(axis=1, keepdims=True).clip(1)
    centred = (x - mean_x) * used
    logarithms = np.log(np.where(used, values, 1))
    return (centred * logarithms).sum(axis=1) / (centred**2).sum(axis=1).clip(1e-9)


@kernel
def measure_chaos(
    clouds: Array, squared_radii: Array, window: int, correlation_sums: Array, separations: Array
) -> None:
    """For clouds (cloud, coordinate, point), fill in the correlation sums, and the separations after each step."""
    points = clouds.shape[2]
    pairs = max(1, (points - window) * (points - window + 1) // 2)
    squares = np.empty(points)  # from one point to each earlier one
    nearest_squares = np.empty(points)
    neighbours = np.empty(points, np.int64)
    for index in range(len(clouds)):
        for point in range(points):
            nearest_squares[point] = np.inf
            neighbours[point] = NO_NEIGHBOUR
        for point in range(window, points):
            earlier = point - window + 1  # how many points are at least a window before it
            _square_distances(clouds[index], point, earlier, squares)
            for radius in range(RADII):
                correlation_sums[index, radius] += _count_below(squares, earlier, squared_radii[index, radius])
            if point + window < points:  # it can be followed for a whole window
                _update_neighbours(squares, point, earlier, nearest_squares, neighbours)
        for radius in range(RADII):
            correlation_sums[index, radius] /= pairs
        for ahead in range(window + 1):
            separations[index, ahead] = _mean_separation(clouds[index], neighbours, ahead)


@step
def _square_distances(cloud: Array, point: int, count: int, squares: Array) -> None:
    """Fill in the squares of the distances from a point to the first `count` points."""
    for other in range(count):
        squares[other] = 0.0
    for coordinate in range(len(cloud)):
        values = tail(cloud, coordinate * cloud.shape[1])
        here = values[point]
        for other in range(count):
            difference = here - values[other]
            squares[other] += difference * difference


@step
def _count_below(values: Array, count: int, limit: float) -> int:
    below = 0
    for index in range(count):
        below += values[index] < limit
    return below


@step
def _update_neighbours(squares: Array, point: int, count: int, nearest_squares: Array, neighbours: Array) -> None:
    """Give a point its nearest among the first `count`, and make it theirs wherever it is the nearest yet."""
    least = np.inf
    closest = NO_NEIGHBOUR
    for other in range(count):
        if squares[other] < nearest_squares[other]:
            nearest_squares[other] = squares[other]
            neighbours[other] = point
        if squares[other] < least:
            least = squares[other]
            closest = other
    nearest_squares[point] = least
    neighbours[point] = closest


@step
def _mean_separation(cloud: Array, neighbours: Array, ahead: int) -> float:
    """The geometric mean of the distances between points and their neighbours, once both have moved `ahead`."""
    log_total = 0.0
    count = 0
    for point in range(len(neighbours)):
        neighbour = neighbours[point]
        if neighbour >= 0:
            square = 0.0
            for coordinate in range(len(cloud)):
                square += (cloud[coordinate, point + ahead] - cloud[coordinate, neighbour + ahead]) ** 2
            if square > 0:
                log_total += np.log(square)
                count += 1
    return np.exp(log_total / (2 * count)) if count else 0.0
