"""The usual estimates for a delay embedding: its delay by mutual information, and its dimension by false neighbours."""

import numpy as np

from gpu_topsig.attractor.embedding import embed
from gpu_topsig.attractor.parameters import MIN_POINTS
from gpu_topsig.errors import InputError

MIN_SAMPLES = 8
BIN_SHIFTS = 8
RIPPLE_REACH = 2  # a minimum must be the lowest within this many delays on either side

# A neighbour is false if one more coordinate pulls it to this many times its distance, or the series' deviation.
MAX_DISTANCE_RATIO = 15
MAX_DEVIATIONS = 2


def best_delay(series: np.ndarray, longest: int, bins: int) -> int:
    """The first minimum of the mutual information, within `longest` samples and a quarter of the series."""
    if len(series) < MIN_SAMPLES:
        raise InputError(f"The series has {len(series)} samples, and an estimate needs at least {MIN_SAMPLES}.")
    information = mutual_information(series, min(longest, len(series) // 4), bins)
    for delay in range(1, len(information)):
        nearby = information[max(0, delay - RIPPLE_REACH) : delay + RIPPLE_REACH + 1]
        if information[delay] <= nearby.min():
            return delay
    return 1


def mutual_information(series: np.ndarray, longest: int, bins: int) -> np.ndarray:
    """The bits that a series shares with itself delayed by 0 to `longest` samples, over bins of equal width.

    It is the mean over several shifts of the bins, since where their edges fall makes ripples that pass for minima.
    """
    scaled = (series - series.min()) * (bins / (np.ptp(series) or 1))
    curves = []
    for shift in range(BIN_SHIFTS):
        binned = (scaled + shift / BIN_SHIFTS).astype(int)
        curves.append([_information_at(binned, delay, bins + 1) for delay in range(longest + 1)])
    return np.mean(curves, axis=0)


def _information_at(binned: np.ndarray, delay: int, bins: int) -> float:
    earlier = binned[: len(binned) - delay]
    later = binned[delay:]
    pair_counts = np.bincount(earlier * bins + later, minlength=bins * bins).reshape(bins, bins)
    joint = pair_counts / len(earlier)
    independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    seen = joint > 0
    return joint[seen] @ np.log2(joint[seen] / independent[seen])


def best_dimension(series: np.ndarray, delay: int, tolerance: float, highest: int) -> int:
    """The least dimension with a share of false neighbours within `tolerance`, or else the one with fewest."""
    highest_that_fits = (len(series) - MIN_POINTS) // delay
    last = max(1, min(highest, highest_that_fits))
    shares = []
    for dimension in range(1, last + 1):
        shares.append(false_neighbours(series, dimension, delay))
        if shares[-1] <= tolerance:
            break
    return 1 + int(np.argmin(shares))


def false_neighbours(series: np.ndarray, dimension: int, delay: int) -> float:
    """The share of nearest neighbours that one more coordinate pulls apart (Kennel, Brown and Abarbanel, 1992)."""
    from scipy.spatial import KDTree

    extended = embed(series, dimension + 1, delay)
    points = extended[:, :-1]
    added = extended[:, -1]
    two_distances, two_nearest = KDTree(points).query(points, k=2)  # the nearest of all is the point itself
    distances = two_distances[:, 1]
    pulled = np.abs(added - added[two_nearest[:, 1]])

    deviation = series.std()
    rounding_error = 1e-9 * deviation  # a periodic series returns to where it was, to within this
    grown = pulled > MAX_DISTANCE_RATIO * distances + rounding_error
    far = np.hypot(distances, pulled) > MAX_DEVIATIONS * deviation
    return float((grown | far).mean())
