"""From a clip's series to its diagrams, for the sweep and the array functions alike, and how a store keeps them.

Each clip has a row of three ragged columns: "series_names", then "bar_counts" with an (H0, H1) pair for each
series, and "bars" with the bars of all those diagrams in turn. Clips in one store may have different series.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gpu_topsig.attractor.chaos import INVARIANTS, chaotic_invariants
from gpu_topsig.attractor.parameters import MIN_POINTS, AttractorParameters
from gpu_topsig.columns import Columns, Ragged
from gpu_topsig.errors import EmptySequenceError
from gpu_topsig.methods.base import NamedDiagrams
from gpu_topsig.topology.engines import Engine
from gpu_topsig.topology.rips.diagrams import rips_diagrams
from gpu_topsig.topology.wasserstein import Diagrams


@dataclass(frozen=True)
class Attractors:
    """The delay embeddings of a clip's series."""

    clouds: np.ndarray  # (series, point, coordinate)
    stride: int  # how many samples apart the points are


def series_to_attractors(values: np.ndarray, parameters: AttractorParameters) -> Attractors:
    """Embed each row of `values` (series, sample). A long clip keeps every k-th point, for the least k that fits."""
    points = delay_embedding(values, parameters.dimension, parameters.delay_samples)
    stride = math.ceil(points.shape[1] / parameters.max_points)
    return Attractors(points[:, ::stride], stride)


def delay_embedding(series: np.ndarray, dimension: int, delay: int) -> np.ndarray:
    """Points (..., point, dimension) from series (..., sample), as a view."""
    samples = series.shape[-1]
    span = (dimension - 1) * delay + 1
    needed = span + MIN_POINTS - 1
    if samples < needed:
        raise EmptySequenceError(
            f"It has {samples} samples. Dimension {dimension} with a delay of {delay} samples needs at least {needed}."
        )
    return sliding_window_view(series, span, axis=-1)[..., ::delay]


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


def by_name(names: Sequence[str], diagrams: Diagrams) -> NamedDiagrams:
    """One clip's diagrams by the name of their series, from a row of diagrams for each."""
    return dict(zip(names, diagrams.rows(), strict=True))


# As a store keeps them


def diagrams_to_columns(diagrams: Diagrams) -> Columns:
    """One clip's row of "bars" and "bar_counts", from a row of diagrams for each of its series."""
    return {
        "bars": Ragged.from_rows([diagrams.bars]),
        "bar_counts": Ragged.from_rows([diagrams.counts.astype(np.int32)]),
    }


def pack_names(names: Sequence[str]) -> Ragged:
    """One clip's row of "series_names"."""
    return Ragged.from_rows([np.frombuffer("\n".join(names).encode(), np.uint8)])


def unpack_names(packed: np.ndarray) -> list[str]:
    """The names in one row of "series_names"."""
    return packed.tobytes().decode().split("\n")
