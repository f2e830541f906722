"""Vietoris-Rips diagrams of paths through space, by either engine. Both give the same bars to the bit."""

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.topology.engines import Engine
from gpu_topsig.topology.rips.cycles import OUT_OF_ROOM, cycle_bars
from gpu_topsig.topology.wasserstein import Diagrams

MAX_POINTS = 4000
MAX_COORDINATE = 1e100  # so that squares are finite


def rips_diagrams(clouds: np.ndarray, links: bool = True, engine: Engine = "fast") -> Diagrams:
    """Find H0 and H1 over Z/2 for each of the clouds (cloud, point, coordinate). An edge enters at its length.

    With `links`, the edge from each point to the next enters at 0 instead.
    """
    points = clouds.shape[1]
    if not 1 <= points <= MAX_POINTS:
        raise InputError(f"A cloud must have from 1 to {MAX_POINTS:,} points, not {points:,}.")
    if not (np.abs(clouds) < MAX_COORDINATE).all():
        raise InputError(f"A cloud's coordinates must be numbers within {MAX_COORDINATE:g} of zero.")
    if engine == "gudhi":
        return Diagrams.of([_gudhi_diagrams(edge_levels(cloud, links)) for cloud in clouds])
    return _fast_diagrams(clouds, links)


def _fast_diagrams(clouds: np.ndarray, links: bool) -> Diagrams:
    """Guess how much room the reduced cycles need, and start again with more if that was too little."""
    coordinates = np.array(clouds.transpose(0, 2, 1), np.float64, order="C")
    room = clouds.shape[1] ** 2
    while True:
        bars, counts = cycle_bars(coordinates, bool(links), np.empty(room, np.int32))
        if (counts != OUT_OF_ROOM).all():
            return Diagrams(bars, counts)
        room *= 4


def edge_levels(cloud: np.ndarray, links: bool) -> np.ndarray:
    """The level of each edge, as a symmetric matrix."""
    # Adding one coordinate at a time rounds just as the fast engine does.
    squares = sum(np.subtract.outer(values, values) ** 2 for values in cloud.T.astype(np.float64))
    levels = np.sqrt(squares)
    if links:
        earlier = np.arange(len(cloud) - 1)
        levels[earlier, earlier + 1] = 0
        levels[earlier + 1, earlier] = 0
    return levels


def _gudhi_diagrams(levels: np.ndarray) -> list[np.ndarray]:
    from gudhi.sklearn.rips_persistence import RipsPersistence  # slow to import

    # Collapsing edges changes no bar, and spares Ripser minutes on a long path with links.
    rips = RipsPersistence([0, 1], input_type="full distance matrix", homology_coeff_field=2, num_collapses=1)
    return rips.fit_transform([levels])[0]
