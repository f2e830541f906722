"""Array steps that many matchers share: from many rows to one for each class, and from many columns to one."""

import numpy as np

from gpu_topsig.backend.devices import to_host
from gpu_topsig.columns import Columns, Ragged, offsets_of


def class_means(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Average the rows of each class.

    Parameters
    ----------
    values : ndarray, shape (rows, ...)
        The rows to average.
    classes : ndarray of int, shape (rows,)
        Each row's class, from 0 with none unused.

    Returns
    -------
    ndarray of float, shape (classes, ...)

    Examples
    --------
    >>> class_means(np.array([1, 10, 3]), np.array([0, 1, 0])).tolist()
    [2.0, 10.0]
    """
    from scipy.sparse import csr_array

    rows = np.arange(len(classes))
    members = csr_array((np.ones(len(classes)), (classes, rows)))
    sums = members @ values.reshape(len(classes), -1)  # several times quicker than np.add.reduceat on long rows
    sums /= np.bincount(classes)[:, None]
    return sums.reshape(-1, *values.shape[1:])


def class_minima(distances: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Find each probe's least distance to each class.

    Parameters
    ----------
    distances : ndarray, shape (probes, entries)
        From each probe to each entry of a gallery.
    classes : ndarray of int, shape (entries,)
        Each entry's class, from 0 with none unused.

    Returns
    -------
    ndarray, shape (probes, classes)

    Examples
    --------
    >>> class_minima(np.array([[4, 9, 2]]), np.array([0, 1, 0])).tolist()
    [[2, 9]]
    """
    order, starts = _sort_by_class(classes)
    return np.minimum.reduceat(distances[:, order], starts, axis=1)


def side_by_side(columns: Columns) -> np.ndarray | None:
    """All the numbers of each row as one vector, if every column is an array of numbers."""
    if any(isinstance(column, Ragged) or column.dtype.kind not in "biuf" for column in columns.values()):
        return None
    return np.hstack([to_host(column).reshape(len(column), -1) for column in columns.values()])


def _sort_by_class(classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order that brings each class's rows together, and where each class then starts."""
    return np.argsort(classes, kind="stable"), offsets_of(np.bincount(classes))[:-1]
