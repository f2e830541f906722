"""From a clip or a series to its attractors and their diagrams in memory, with no cluster and no store."""

from __future__ import annotations

import os
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gpu_topsig.attractor import pipeline
from gpu_topsig.attractor.motion import Motion, with_skeleton
from gpu_topsig.attractor.parameters import MIN_POINTS, SERIES_PARAMETERS, AttractorParameters
from gpu_topsig.attractor.readers.arrays import from_array
from gpu_topsig.attractor.readers.clips import read_clip
from gpu_topsig.attractor.series import motion_to_series
from gpu_topsig.backend.interchange import as_host_array
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import NamedDiagrams
from gpu_topsig.methods.parameters import documents
from gpu_topsig.topology.engines import Engine, require_engine
from gpu_topsig.topology.rips.diagrams import rips_diagrams

if TYPE_CHECKING:
    import pandas as pd


Clip: TypeAlias = str | os.PathLike[str] | Motion | ArrayLike

MIN_SAMPLES = 8
BIN_SHIFTS = 8
RIPPLE_REACH = 2  # a minimum must be the lowest within this many delays on either side

# A neighbour is false if one more coordinate pulls it to this many times its distance, or the series' deviation.
MAX_DISTANCE_RATIO = 15
MAX_DEVIATIONS = 2


@documents(AttractorParameters)
def attractor_diagrams(clip: Clip, *, engine: Engine = "fast", **parameters: object) -> NamedDiagrams:
    """Find the diagrams of each series of a clip, as a sweep with the same parameters would store them.

    Parameters
    ----------
    clip : path, Motion or array_like
        A file that `read_motion` takes, its result, or an array (frame, joint, 3), (frame, series) or (frame,).
    engine : {'fast', 'gudhi'}, default 'fast'
        What finds the diagrams. Both give the same bars.
    {parameters}

    Returns
    -------
    dict of str to list of ndarray
        For each series by name, its H0 and H1 diagrams. Each has the shape (bar, 2), of births and deaths.

    Examples
    --------
    A cycle makes one loop, and temporal links leave one component.

    >>> cycle = np.sin(np.arange(18) * np.pi / 6)
    >>> h0, h1 = ts.attractor_diagrams(cycle, temporal_links=True)["0"]
    >>> h0.tolist(), len(h1)
    ([[0.0, inf]], 1)
    """
    require_engine(engine)
    chosen = AttractorParameters.of(parameters)
    series = motion_to_series(_as_motion(clip, chosen), chosen)
    attractors = pipeline.series_to_attractors(series.values, chosen)
    return pipeline.by_name(series.names, pipeline.attractors_to_diagrams(attractors, chosen, engine))


@documents(AttractorParameters, only=SERIES_PARAMETERS)
def clip_series(clip: Clip, **parameters: object) -> pd.DataFrame:
    """Make the scalar series that `attractor_diagrams` embeds.

    The other parameters of `attractor_diagrams` may be given too, and change nothing here.

    Parameters
    ----------
    clip : path, Motion or array_like
        A file that `read_motion` takes, its result, or an array (frame, joint, 3), (frame, series) or (frame,).
    {parameters}

    Returns
    -------
    pandas.DataFrame, shape (sample, series)
        A column for each series, such as `left_knee.x`. The index is the time in seconds.

    Examples
    --------
    >>> series = ts.clip_series([0, 10, 20, 30, 40], input_rate=20, rate=10)
    >>> series["0"].to_dict()
    {0.0: 0.0, 0.1: 20.0, 0.2: 40.0}
    """
    import pandas as pd

    chosen = AttractorParameters.of(parameters)
    series = motion_to_series(_as_motion(clip, chosen), chosen)
    times = pd.Index(np.arange(series.values.shape[1]) / chosen.rate, name="time")
    return pd.DataFrame(series.values.T, index=times, columns=series.names)


def embed(series: ArrayLike, dimension: int = 3, delay: int = 3) -> np.ndarray:
    """Reconstruct the attractor of one series by the method of delays.

    Parameters
    ----------
    series : array_like, shape (sample,)
        Finite numbers, evenly spaced in time. There must be enough for four points.
    dimension : int, default 3
        How many coordinates a point has.
    delay : int, default 3
        How many samples apart a point's coordinates are.

    Returns
    -------
    ndarray, shape (point, dimension)
        Point `n` is `(series[n], series[n + delay], ...)`.

    Examples
    --------
    >>> ts.embed([0, 1, 2, 3, 4, 5], dimension=2, delay=2).tolist()
    [[0.0, 2.0], [1.0, 3.0], [2.0, 4.0], [3.0, 5.0]]
    """
    _require_counts(dimension=dimension, delay=delay)
    return pipeline.delay_embedding(_as_finite_array(series), dimension, delay).copy()


def rips(points: ArrayLike, *, temporal_links: bool = False, engine: Engine = "fast") -> list[np.ndarray]:
    """Find the H0 and H1 diagrams, over Z/2, of the Vietoris-Rips filtration of some points.

    Parameters
    ----------
    points : array_like, shape (point, coordinate)
        At most 4,000 points, which for links are in order of time. An edge enters at its Euclidean length.
    temporal_links : bool, default False
        Whether the edge from each point to the next enters at 0 instead, as in the paper.
    engine : {'fast', 'gudhi'}, default 'fast'
        What finds the diagrams. Both give the same bars.

    Returns
    -------
    list of ndarray, each of shape (bar, 2)
        The births and deaths in H0, and then in H1.

    Examples
    --------
    A rectangle's loop is born with its longer sides, and dies with its diagonals.

    >>> h0, h1 = ts.rips([[0, 0], [3, 0], [3, 4], [0, 4]])
    >>> h1.tolist()
    [[4.0, 5.0]]
    """
    require_engine(engine)
    cloud = _as_finite_array(points, "A cloud", axes=("point", "coordinate"))
    return rips_diagrams(cloud[None], temporal_links, engine).rows()[0]


def estimate_delay(series: ArrayLike, *, longest: int = 200, bins: int = 16) -> int:
    """Estimate a delay for `embed`: the first minimum of the mutual information between a series and its delayed self.

    Parameters
    ----------
    series : array_like, shape (sample,)
        At least 8 finite numbers, evenly spaced in time.
    longest : int, default 200
        The longest delay to try, in samples. None longer than a quarter of the series is tried.
    bins : int, default 16
        How many bins of equal width the values are counted in.

    Returns
    -------
    int
        The delay, in samples.

    Examples
    --------
    For a noisy cycle it is about a quarter of the period, which here is 40 samples.

    >>> noise = np.random.default_rng(0).normal(0, 0.2, 4000)
    >>> ts.estimate_delay(np.sin(np.arange(4000) * np.pi / 20) + noise)
    10
    """
    _require_counts(longest=longest, bins=bins)
    values = _as_finite_array(series)
    if len(values) < MIN_SAMPLES:
        raise InputError(f"The series has {len(values)} samples, and an estimate needs at least {MIN_SAMPLES}.")
    information = _mutual_information(values, min(longest, len(values) // 4), bins)
    for delay in range(1, len(information)):
        if information[delay] <= information[max(0, delay - RIPPLE_REACH) : delay + RIPPLE_REACH + 1].min():
            return delay
    return 1


def estimate_dimension(series: ArrayLike, delay: int, *, tolerance: float = 0.01, highest: int = 10) -> int:
    """Estimate a dimension for `embed`, by false nearest neighbours: those that one more coordinate pulls apart.

    Parameters
    ----------
    series : array_like, shape (sample,)
        Finite numbers, evenly spaced in time.
    delay : int
        The embedding's delay, in samples.
    tolerance : float, default 0.01
        The share of nearest neighbours that may be false.
    highest : int, default 10
        The highest dimension to try.

    Returns
    -------
    int
        The least dimension that is within the tolerance or, if none is, the one with fewest false neighbours.

    Examples
    --------
    >>> ts.estimate_dimension(np.sin(np.arange(1000) / 5), delay=8)
    2
    """
    _require_counts(delay=delay, highest=highest)
    values = _as_finite_array(series)
    highest_that_fits = max(1, (len(values) - MIN_POINTS) // delay)
    shares = []
    for dimension in range(1, min(highest, highest_that_fits) + 1):
        shares.append(_false_neighbours(values, dimension, delay))
        if shares[-1] <= tolerance:
            break
    return 1 + int(np.argmin(shares))


def _as_motion(clip: Clip, parameters: AttractorParameters) -> Motion:
    if isinstance(clip, str | os.PathLike):
        return read_clip(clip, parameters)
    motion = clip if isinstance(clip, Motion) else from_array(clip, parameters)
    return replace(with_skeleton(motion, parameters.skeleton), rate=motion.rate or parameters.input_rate)


def _as_finite_array(values: ArrayLike, what: str = "A series", axes: tuple[str, ...] = ("sample",)) -> np.ndarray:
    array = as_host_array(values)
    if array.dtype.kind not in "fiu" or array.ndim != len(axes) or array.size == 0:
        raise InputError(f"{what} is numbers ({', '.join(axes)}), not {array.dtype} {array.shape}.")
    not_finite = np.count_nonzero(~np.isfinite(array))
    if not_finite:
        raise InputError(f"{what} must be finite, but {not_finite:,} values are not.")
    return array.astype(np.float64)


def _require_counts(**counts: int) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or count < 1:
            raise InputError(f"{name} must be a whole number from 1, not {count!r}.")


def _mutual_information(series: np.ndarray, longest: int, bins: int) -> np.ndarray:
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


def _false_neighbours(series: np.ndarray, dimension: int, delay: int) -> float:
    """The share of nearest neighbours that one more coordinate pulls apart (Kennel, Brown and Abarbanel, 1992)."""
    from scipy.spatial import KDTree

    extended = pipeline.delay_embedding(series, dimension + 1, delay)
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
