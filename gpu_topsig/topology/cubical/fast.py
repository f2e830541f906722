"""The fast engine: exact barcodes by union-find, with no matrix reduction."""

from collections.abc import Sequence

import numpy as np

from gpu_topsig.backend.devices import to_host
from gpu_topsig.backend.primitives import Array
from gpu_topsig.errors import InputError
from gpu_topsig.topology.cubical.barcodes import Barcodes
from gpu_topsig.topology.cubical.basins import find_basins
from gpu_topsig.topology.cubical.cubes import Cubes, find_cubes
from gpu_topsig.topology.cubical.merge_trees import pair_basins
from gpu_topsig.topology.cubical.planes import PLANES, direction
from gpu_topsig.topology.cubical.stacks import Stacks

_PLANE_OF_DIRECTION = {direction(plane): index for index, plane in enumerate(PLANES)}


def plane_indices(planes: Sequence[str]) -> list[int]:
    for plane in planes:
        if direction(plane) not in _PLANE_OF_DIRECTION:
            raise InputError(f"The fast engine has the planes {', '.join(PLANES)}. For {plane!r} use engine 'gudhi'.")
    return [_PLANE_OF_DIRECTION[direction(plane)] for plane in planes]


def fast_barcodes(stacks: Stacks, planes: Sequence[str], solid: bool) -> Barcodes:
    chosen, device, xp = plane_indices(planes), stacks.device, stacks.device.xp
    cubes = find_cubes(stacks, solid)
    keys = pair_basins(find_basins(cubes), solid, device).view(np.int64)
    if chosen != list(range(8)):
        keys = _keep_planes(keys, chosen, xp)
    keys.sort()
    bounds = xp.searchsorted(keys, xp.arange(len(stacks) * len(chosen) * 2 + 1) << 32)
    counts = np.diff(to_host(bounds)).reshape(len(stacks), len(chosen), 2)
    bars = xp.empty((len(keys), 2), np.uint16)
    fields = keys.view(np.uint16)
    bars[:, 0], bars[:, 1] = fields[1::4], fields[0::4]
    return Barcodes(bars, counts, _greatest_levels(cubes)[:, chosen], device)


def _keep_planes(keys: Array, chosen: list[int], xp: Array) -> Array:
    """Drop the other planes' bars, and renumber the segments."""
    slots = xp.array([chosen.index(plane) if plane in chosen else -1 for plane in range(8)])[(keys >> 33) & 7]
    renumbered = (((keys >> 36) * len(chosen) + slots) << 33) | (keys & ((1 << 33) - 1))
    return renumbered[slots >= 0]


def _greatest_levels(cubes: Cubes) -> np.ndarray:
    left, top, least_sum, least_difference = cubes.lowest.T
    right, bottom, greatest_sum, greatest_difference = cubes.highest.T
    width, height = right - left + 1, bottom - top + 1
    obliques = [
        right + bottom - least_sum,
        greatest_sum - left - top,
        greatest_difference - left + bottom,
        right - top - least_difference,
    ]
    levels = np.stack([width, width, height, height, *(reach + 2 for reach in obliques)], axis=1)
    return levels * cubes.found[:, None]
