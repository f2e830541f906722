"""The papers' bounds on how far a small change in the input moves a signature.

If no vertex's level moves by more than `shift`, no end of a bar does either. A vector can then change only if
an end lies within `shift` of a window's edge. The papers take the ends to be spread evenly and independently
over the levels from 0 to `top`, which gives these chances. `shift` and `top` are in the same unit.
"""

import numpy as np
from numpy.typing import ArrayLike

from gpu_topsig.errors import InputError


def chance_unchanged(shift: ArrayLike, *, bars: ArrayLike, top: ArrayLike, windows: ArrayLike = 24) -> np.ndarray:
    """Give a lower bound on the chance that one vector of a signature stays exactly the same.

    It is `(1 - 2 * (windows - 1) * shift / top) ** bars`: Theorem 2 of the paper on periodic motion.

    Parameters
    ----------
    shift : array-like of float
        The most that any vertex's level moves.
    bars : array-like of int
        The number of bars in the barcode before the change and the one after it, together.
    top : array-like of float
        The greatest level, in the unit of the shift.
    windows : array-like of int, default 24
        The number of windows.

    Returns
    -------
    ndarray of float
        The chance, in the shape to which the arguments broadcast.

    Examples
    --------
    >>> print(f"{chance_unchanged(0.0001, bars=20 + 20, top=0.9):.4f}")
    0.8147
    """
    inner_edges = _counts("windows", windows, least=1) - 1
    chance_for_one_bar = 1 - _share_near(inner_edges, shift, top)
    return chance_for_one_bar ** _counts("bars", bars)


def chance_of_few_changes(
    shift: ArrayLike, *, changes: ArrayLike, bars: ArrayLike, top: ArrayLike, windows: ArrayLike = 24
) -> np.ndarray:
    """Give a lower bound on the chance that only a few of one barcode's bars are counted differently.

    It is the binomial distribution at `2 * windows * shift / top`, which gives the worked figures of the paper
    on gait recognition. That paper's text has `windows - 1`, for a slightly higher chance.

    Parameters
    ----------
    shift : array-like of float
        The most that any vertex's level moves.
    changes : array-like of int
        The most bars that may be counted differently.
    bars : array-like of int
        The number of bars in the barcode.
    top : array-like of float
        The greatest level, in the unit of the shift.
    windows : array-like of int, default 24
        The number of windows.

    Returns
    -------
    ndarray of float
        The chance, in the shape to which the arguments broadcast.

    Examples
    --------
    >>> print(f"{chance_of_few_changes(0.001, changes=3, bars=50, top=0.9):.4f}")
    0.7235
    """
    from scipy.stats import binom  # slow to import

    share = _share_near(_counts("windows", windows, least=1), shift, top)
    return binom.cdf(_counts("changes", changes), _counts("bars", bars), share)


def largest_shift(chance: ArrayLike, *, bars: ArrayLike, top: ArrayLike, windows: ArrayLike = 24) -> np.ndarray:
    """Find the shift at which `chance_unchanged` falls to a given chance.

    Parameters
    ----------
    chance : array-like of float
        The chance, from 0 to 1. With 0, the result is the shift past which the bound promises nothing.
    bars : array-like of int
        The number of bars in the barcode before the change and the one after it, together.
    top : array-like of float
        The greatest level, in the unit of the shift.
    windows : array-like of int, default 24
        The number of windows, 2 or more.

    Returns
    -------
    ndarray of float
        The shift, in the shape to which the arguments broadcast.

    Examples
    --------
    >>> print(f"{largest_shift(0.8147, bars=20 + 20, top=0.9):.4f}")
    0.0001
    """
    chances = np.asarray(chance, float)
    if not ((chances >= 0) & (chances <= 1)).all():
        raise InputError(f"chance must be from 0 to 1, not {chance!r}.")
    share = 1 - chances ** (1 / _counts("bars", bars, least=1))
    greatest_level = _greatest_level(top)
    inner_edges = _counts("windows", windows, least=2) - 1
    return share * greatest_level / (2 * inner_edges)


def _share_near(edges: np.ndarray, shift: ArrayLike, top: ArrayLike) -> np.ndarray:
    """The share of all levels that lie within `shift` of one of so many edges."""
    shifts = np.asarray(shift, float)
    if not (np.isfinite(shifts) & (shifts >= 0)).all():
        raise InputError(f"shift must be a finite distance, 0 or more, not {shift!r}.")
    return np.minimum(2 * edges * shifts / _greatest_level(top), 1)


def _greatest_level(top: ArrayLike) -> np.ndarray:
    tops = np.asarray(top, float)
    if not (np.isfinite(tops) & (tops > 0)).all():
        raise InputError(f"top must be a finite level above 0, not {top!r}.")
    return tops


def _counts(name: str, value: ArrayLike, least: int = 0) -> np.ndarray:
    """The argument called `name` as an array, if it holds only whole numbers from `least` up."""
    counts = np.asarray(value, float)
    if not (np.isfinite(counts) & (counts >= least) & (counts == counts.round())).all():
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return counts
