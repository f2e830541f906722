"""The way in to both engines, which give the same bars and events."""

from collections.abc import Sequence

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.topology.cubical.barcodes import Barcodes
from gpu_topsig.topology.cubical.basins import find_basins
from gpu_topsig.topology.cubical.cubes import Cubes, find_cubes
from gpu_topsig.topology.cubical.events import Bins, fast_events
from gpu_topsig.topology.cubical.pairing import pair_basins, sort_bars
from gpu_topsig.topology.cubical.planes import PLANES, direction, directions
from gpu_topsig.topology.cubical.stacks import Stacks
from gpu_topsig.topology.engines import Engine, require_engine

_PLANE_OF_DIRECTION = {direction(plane): index for index, plane in enumerate(PLANES)}


def check_engine(engine: Engine, planes: Sequence[str] = PLANES) -> None:
    """Raise `InputError` unless the engine exists and can filter by these planes."""
    require_engine(engine)
    directions(planes)
    if engine == "fast":
        plane_indices(planes)


def find_barcodes(
    stacks: Stacks, planes: Sequence[str] = PLANES, engine: Engine = "fast", solid: bool = False
) -> Barcodes:
    """Find H0 and H1 of each stack's surface or, if `solid`, H0 alone of its voxels taken as closed cubes."""
    check_engine(engine, planes)
    if engine == "fast":
        return fast_barcodes(stacks, planes, solid=solid)
    from gpu_topsig.topology.cubical.gudhi_engine import gudhi_barcodes  # GUDHI is slow to import

    return gudhi_barcodes(stacks, planes, solid=solid)


def count_events(stacks: Stacks, bins: Bins, engine: Engine = "fast") -> np.ndarray:
    """Count each stack's located `events` in these bins, as (stack, row, column, corner, kind)."""
    require_engine(engine)
    if engine == "fast":
        return fast_events(stacks, bins)
    from gpu_topsig.topology.cubical.gudhi_engine import gudhi_events

    return gudhi_events(stacks, bins)


def fast_barcodes(stacks: Stacks, planes: Sequence[str], *, solid: bool) -> Barcodes:
    """Find the bars of all eight planes by union-find, and keep those of the chosen ones."""
    chosen = plane_indices(planes)
    device = stacks.device
    cubes = find_cubes(stacks, solid)
    top = _greatest_levels(cubes)[:, chosen]
    graphs = find_basins(cubes)
    del cubes  # each step takes over the memory of the last but one, which spares page faults
    keys = pair_basins(graphs, device, solid=solid)
    del graphs
    bars, counts = sort_bars(keys, len(stacks), chosen, device)
    return Barcodes(bars, counts, top=top, device=device)


def plane_indices(planes: Sequence[str]) -> list[int]:
    """Each plane's position in `PLANES`. Raises `InputError` for one that this engine lacks."""
    indices = []
    for plane in planes:
        index = _PLANE_OF_DIRECTION.get(direction(plane))
        if index is None:
            raise InputError(f"The fast engine has the planes {', '.join(PLANES)}. For {plane!r} use engine 'gudhi'.")
        indices.append(index)
    return indices


def _greatest_levels(cubes: Cubes) -> np.ndarray:
    """The level (stack, plane) of the vertex that is farthest from each plane, or 0 if there is no cube."""
    left, top, least_sum, least_difference = cubes.lowest.T
    right, bottom, greatest_sum, greatest_difference = cubes.highest.T
    # A cube's far corner is one step beyond its near one for an upright plane, and two for an oblique one.
    width = right - left + 1
    height = bottom - top + 1
    levels = {
        "left": width,
        "right": width,
        "bottom": height,
        "top": height,
        "bottom-right": right + bottom - least_sum + 2,
        "top-left": greatest_sum - left - top + 2,
        "bottom-left": greatest_difference - left + bottom + 2,
        "top-right": right - top - least_difference + 2,
    }
    return np.stack([levels[plane] for plane in PLANES], axis=1) * cubes.found[:, None]
