"""Exact comparisons of signatures."""

import numpy as np


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Find the cosines between the corresponding vectors of every pair of signatures.

    Two zero vectors count as parallel, and one zero vector as at a right angle to any other.

    Parameters
    ----------
    first : ndarray of shape (n, ..., entry)
        Signatures, such as those of `signatures`. The last axis holds a vector, and the axes between count them.
    second : ndarray of shape (m, ..., entry)
        More signatures of the same shape.

    Returns
    -------
    ndarray of float, shape (n, m, vector)
        The cosines, from -1 to 1.

    Examples
    --------
    >>> first = np.array([[[3, 4], [0, 0]]])  # one signature of two vectors
    >>> second = np.array([[[1, 0], [0, 0]]])
    >>> cosines(first, second).tolist()
    [[[0.6, 1.0]]]
    """
    left = _by_vector(first)
    right = _by_vector(second)
    left_squares = (left**2).sum(axis=2)[:, :, None]
    right_squares = (right**2).sum(axis=2)[:, None, :]
    # One square root of the product keeps a vector of counts at exactly 1 from itself.
    lengths = np.sqrt(left_squares * right_squares)
    # Where a length is zero, this stays: 1 if both vectors are zero, and 0 if only one is.
    found = (left_squares == right_squares).astype(float)
    np.divide(left @ right.swapaxes(1, 2), lengths, out=found, where=lengths > 0)
    return np.moveaxis(found.clip(-1, 1), 0, 2)


def angle_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Find the papers' distance between every pair of signatures: the sum of the angles between their vectors.

    Two zero vectors are 0 degrees apart, and one zero vector is 90 from any other.

    Parameters
    ----------
    first : ndarray of shape (n, ..., entry)
        Signatures, such as those of `signatures`. The last axis holds a vector, and the axes between count them.
    second : ndarray of shape (m, ..., entry)
        More signatures of the same shape.

    Returns
    -------
    ndarray of float, shape (n, m)
        The distances in degrees. For the usual 16 vectors of counts they run from 0 to 1,440.

    Examples
    --------
    >>> signatures = np.array([[[1, 0], [1, 0]], [[0, 1], [1, 1]]])  # two signatures of two vectors
    >>> angle_distances(signatures, signatures).round().tolist()
    [[0.0, 135.0], [135.0, 0.0]]
    """
    return np.degrees(np.arccos(cosines(first, second))).sum(axis=2)


def _by_vector(signatures: np.ndarray) -> np.ndarray:
    """The signatures as floats (vector, signature, entry)."""
    vectors = np.asarray(signatures, float).reshape(len(signatures), -1, signatures.shape[-1])
    return vectors.swapaxes(0, 1)
