"""Exact comparisons of signatures."""

import numpy as np


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The cosine (first, second, vector) between like vectors of each pair of signatures.

    Two zero vectors count as parallel, and one zero vector as at a right angle to any other.
    """
    left, right = (np.asarray(s, float).reshape(len(s), -1, s.shape[-1]).swapaxes(0, 1) for s in (first, second))
    left_squares, right_squares = (left**2).sum(axis=2)[:, :, None], (right**2).sum(axis=2)[:, None]
    # One square root of the product keeps a vector of counts at exactly 1 from itself.
    lengths = np.sqrt(left_squares * right_squares)
    of_zeros = (left_squares == right_squares).astype(float)
    found = np.divide(left @ right.swapaxes(1, 2), lengths, out=of_zeros, where=lengths > 0)
    return np.moveaxis(found.clip(-1, 1), 0, 2)


def angle_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The sum of the angles between like vectors, in degrees, for each pair of signatures."""
    return np.degrees(np.arccos(cosines(first, second))).sum(axis=2)
