"""The fast engine: exact barcodes by union-find, with no matrix reduction."""

from collections.abc import Sequence

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.topology.cubical.bar_keys import sort_bars
from gpu_topsig.topology.cubical.barcodes import Barcodes
from gpu_topsig.topology.cubical.basins import find_basins
from gpu_topsig.topology.cubical.cubes import Cubes, find_cubes
from gpu_topsig.topology.cubical.pairing import pair_basins
from gpu_topsig.topology.cubical.planes import PLANES, direction
from gpu_topsig.topology.cubical.stacks import Stacks

_PLANE_OF_DIRECTION = {direction(plane): index for index, plane in enumerate(PLANES)}


def fast_barcodes(stacks: Stacks, planes: Sequence[str], *, solid: bool) -> Barcodes:
    """Find the bars of all eight planes, and keep those of the chosen ones."""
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
