"""From a clip or a series to its attractors and their diagrams in memory, with no cluster and no store."""

from __future__ import annotations

import os
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gpu_topsig.attractor import embedding
from gpu_topsig.attractor.method import AttractorParameters, by_name, clouds_of, series_of
from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.readers.clips import read_motion
from gpu_topsig.attractor.readers.markers import from_array
from gpu_topsig.attractor.series import Series
from gpu_topsig.errors import InputError
from gpu_topsig.topology.cubical.engines import check_engine
from gpu_topsig.topology.rips.diagrams import rips_diagrams
from gpu_topsig.topology.wasserstein import wasserstein

if TYPE_CHECKING:
    import pandas as pd

__all__ = [
    "Motion",
    "attractor_diagrams",
    "clip_series",
    "embed",
    "estimate_delay",
    "estimate_dimension",
    "read_motion",
    "rips",
    "wasserstein",
]

Clip: TypeAlias = str | os.PathLike[str] | Motion | ArrayLike


def attractor_diagrams(clip: Clip, *, engine: str = "fast", **parameters: Any) -> dict[str, list[np.ndarray]]:
    """For each series of a clip, the H0 and H1 bars that a sweep with these parameters would store.

    A clip is a file, a `Motion`, or an array (frame, joint, 3), (frame, series) or (frame,).
    """
    check_engine(engine)
    chosen = AttractorParameters.of(parameters)
    series = _series_of(clip, chosen)
    return by_name(series.names, rips_diagrams(clouds_of(series.values, chosen)[0], chosen.temporal_links, engine))


def clip_series(clip: Clip, **parameters: Any) -> pd.DataFrame:
    """The series that `attractor_diagrams` embeds: a column for each, by time in seconds."""
    import pandas as pd

    chosen = AttractorParameters.of(parameters)
    series = _series_of(clip, chosen)
    times = pd.Index(np.arange(series.values.shape[1]) / chosen.rate, name="time")
    return pd.DataFrame(series.values.T, times, series.names)


def embed(series: ArrayLike, dimension: int = 3, delay: int = 3) -> np.ndarray:
    """The points (point, dimension) of one series' delay embedding. `delay` is in samples.

    >>> embed([0, 1, 2, 3, 4, 5], dimension=2, delay=2).tolist()
    [[0.0, 2.0], [1.0, 3.0], [2.0, 4.0], [3.0, 5.0]]
    """
    _require_counts(dimension=dimension, delay=delay)
    return embedding.embed(_numbers(series, "A series", "sample"), dimension, delay).copy()


def rips(points: ArrayLike, *, temporal_links: bool = True, engine: str = "fast") -> list[np.ndarray]:
    """The H0 and H1 bars, over Z/2, of the Vietoris-Rips filtration of points (point, coordinate).

    An edge enters at its length or, with `temporal_links` and if it joins a point to the next, at 0.
    """
    check_engine(engine)
    return rips_diagrams(_numbers(points, "A cloud", "point", "coordinate")[None], temporal_links, engine).rows()[0]


def estimate_delay(series: ArrayLike, *, longest: int = 200, bins: int = 16) -> int:
    """In samples: the first minimum of the mutual information between a series and its delayed self.

    It looks as far as `longest` samples, or a quarter of the series.
    """
    _require_counts(longest=longest, bins=bins)
    values = _numbers(series, "A series", "sample")
    if len(values) < 8:
        raise InputError(f"The series has {len(values)} samples, and an estimate needs at least 8.")
    return embedding.first_minimum(embedding.mutual_information(values, min(longest, len(values) // 4), bins))


def estimate_dimension(series: ArrayLike, delay: int, *, tolerance: float = 0.01, highest: int = 10) -> int:
    """The least dimension in which at most `tolerance` of nearest neighbours are false, or else that with fewest."""
    _require_counts(delay=delay, highest=highest)
    values = _numbers(series, "A series", "sample")
    shares = []
    for dimension in range(1, 1 + max(1, min(highest, (len(values) - embedding.MIN_POINTS) // delay))):
        shares.append(embedding.false_neighbours(values, dimension, delay))
        if shares[-1] <= tolerance:
            break
    return 1 + int(np.argmin(shares))


def _series_of(clip: Clip, parameters: AttractorParameters) -> Series:
    if isinstance(clip, str | os.PathLike):
        return series_of(read_motion(clip, rate=parameters.input_rate), parameters)
    motion = clip if isinstance(clip, Motion) else from_array(clip)
    return series_of(replace(motion, rate=motion.rate or parameters.input_rate), parameters)


def _numbers(values: ArrayLike, what: str, *axes: str) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind not in "fiu" or array.ndim != len(axes) or array.size == 0:
        raise InputError(f"{what} is numbers ({', '.join(axes)}), not {array.dtype} {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"{what} must be finite, but {np.count_nonzero(~np.isfinite(array)):,} values are not.")
    return array.astype(np.float64)


def _require_counts(**counts: int) -> None:
    for name, count in counts.items():
        if not isinstance(count, Integral) or count < 1:
            raise InputError(f"{name} must be a whole number from 1, not {count!r}.")
