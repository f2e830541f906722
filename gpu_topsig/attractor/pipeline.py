"""From a clip to its diagrams. The sweep and the array functions both come through here."""

from dataclasses import dataclass

import numpy as np

from gpu_topsig.attractor.chaos import INVARIANTS, chaotic_invariants
from gpu_topsig.attractor.embedding import embed, thin
from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.attractor.series import Series, scalar_series
from gpu_topsig.errors import InputError
from gpu_topsig.topology.engines import Engine
from gpu_topsig.topology.rips.diagrams import rips_diagrams
from gpu_topsig.topology.wasserstein import Diagrams

MAX_SERIES = 3000


@dataclass(frozen=True)
class Attractors:
    """The delay embeddings of a clip's series."""

    clouds: np.ndarray  # (series, point, coordinate)
    stride: int  # how many samples apart the points are


def motion_to_series(motion: Motion, parameters: AttractorParameters) -> Series:
    """The scalar series of a clip's chosen joints."""
    series = scalar_series(motion, parameters)
    count = len(series.names)
    if count > MAX_SERIES:
        raise InputError(f"It has {count:,} series; a clip may have {MAX_SERIES:,}. Time is its first axis.")
    return series


def series_to_attractors(values: np.ndarray, parameters: AttractorParameters) -> Attractors:
    """Embed each row of `values` (series, sample), and thin the points of a long clip."""
    points = embed(values, parameters.dimension, parameters.delay_samples)
    clouds, stride = thin(points, parameters.max_points)
    return Attractors(clouds, stride)


def attractors_to_diagrams(attractors: Attractors, parameters: AttractorParameters, engine: Engine) -> Diagrams:
    """A row of an H0 and an H1 diagram for each attractor."""
    return rips_diagrams(attractors.clouds, parameters.temporal_links, engine)


def attractors_to_invariants(attractors: Attractors, parameters: AttractorParameters) -> np.ndarray:
    """The baseline's chaotic invariants (series, invariant), with the Lyapunov exponent per second."""
    window = parameters.dimension * parameters.delay_samples // attractors.stride
    invariants = chaotic_invariants(attractors.clouds, window)
    points_per_second = parameters.rate / attractors.stride
    invariants[:, INVARIANTS.index("lyapunov")] *= points_per_second
    return invariants
