"""The way in to both engines, which give the same bars and events."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpu_topsig.backend.devices import CPU, Device, to_host
from gpu_topsig.backend.primitives import Array
from gpu_topsig.errors import InputError
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.barcodes import Barcodes
from gpu_topsig.topology.cubical.basins import find_basins
from gpu_topsig.topology.cubical.cubes import Cubes, find_cubes
from gpu_topsig.topology.cubical.directions import direction_bars, plane_bars
from gpu_topsig.topology.cubical.euler import euler_curves
from gpu_topsig.topology.cubical.events import Bins, fast_events
from gpu_topsig.topology.cubical.octants import CUBES, SURFACE, VOXEL_KINDS, Octants, VoxelKind, check_timed_shape
from gpu_topsig.topology.cubical.pairing import pair_basins, sort_bars
from gpu_topsig.topology.cubical.planes import PLANES, direction, directions, require_few_levels
from gpu_topsig.topology.cubical.stacks import MAX_SIDE, Stacks, pack
from gpu_topsig.topology.engines import Engine, require_engine

_PLANE_OF_DIRECTION = {direction(plane): index for index, plane in enumerate(PLANES)}


def check_engine(engine: Engine, planes: Sequence[str] = PLANES) -> None:
    """Raise `InputError` unless the engine and the planes exist."""
    require_engine(engine)
    directions(planes)


def find_barcodes(
    stacks: Stacks, planes: Sequence[str] = PLANES, engine: Engine = "fast", solid: bool = False
) -> Barcodes:
    """Find H0 and H1 of each stack's surface or, if `solid`, H0 alone of its voxels taken as closed cubes."""
    check_engine(engine, planes)
    if engine == "fast":
        are_usual = _PLANE_OF_DIRECTION.keys() >= set(map(direction, planes))
        return _usual_barcodes(stacks, planes, solid) if are_usual else _any_barcodes(stacks, planes, solid)
    from gpu_topsig.topology.cubical.gudhi_engine import gudhi_barcodes  # GUDHI is slow to import

    return gudhi_barcodes(stacks, planes, solid=solid)


def count_events(stacks: Stacks, bins: Bins, engine: Engine = "fast") -> np.ndarray:
    """Count each stack's located `events` in these bins, as (stack, row, column, corner, kind)."""
    require_engine(engine)
    if engine == "fast":
        return fast_events(stacks, bins)
    from gpu_topsig.topology.cubical.gudhi_engine import gudhi_events

    return gudhi_events(stacks, bins)


@dataclass(frozen=True)
class Transform:
    """A mask of booleans, with two or three axes and some foreground, and how to sweep it."""

    mask: Array
    directions: np.ndarray  # (direction, axis)
    spacing: np.ndarray  # (axis,)
    voxels: VoxelKind = "points"
    engine: Engine = "fast"
    device: Device = CPU

    def bars(self) -> list[list[np.ndarray]]:
        """For each direction and dimension, floats (bar, 2) in order of birth and then death."""
        if self.engine == "fast":
            return [bars[: self.mask.ndim] for bars in direction_bars(self._octants())]
        from gpu_topsig.topology.cubical.gudhi_engine import gudhi_transform

        return gudhi_transform(to_host(self.mask), self.directions, self.spacing, self.voxels)

    def euler_curves(self, levels: np.ndarray) -> np.ndarray:
        """The Euler characteristic (direction, level) at levels that rise."""
        if self.engine == "fast":
            return euler_curves(self._octants(), levels)
        return np.array([euler_curve_of(bars, levels) for bars in self.bars()])

    def _octants(self) -> Octants:
        """A picture is a stack that is one column wide."""
        missing = 3 - self.mask.ndim
        stacks = pack([self.mask.reshape(*self.mask.shape, *[1] * missing)], self.device)
        directions = np.zeros((len(self.directions), 3))
        directions[:, : self.mask.ndim] = self.directions
        return Octants(stacks, 0, VOXEL_KINDS[self.voxels], directions, np.append(self.spacing, [1.0] * missing))


def check_mask_shape(shape: tuple[int, ...]) -> None:
    """Raise `InputError` if a mask of two or three axes is too large for a `Transform`."""
    if max(shape) > MAX_SIDE:
        raise InputError(f"The shape {shape} is past the limit of {MAX_SIDE:,} voxels a side.")
    check_timed_shape((*shape, 1)[:3])


def euler_curve_of(bars: Sequence[np.ndarray], levels: np.ndarray) -> np.ndarray:
    """The Euler characteristic at each level, from the bars of each dimension."""
    curve = np.zeros(len(levels), np.int64)
    for dimension, diagram in enumerate(bars):
        births, deaths = diagram.T
        born, dead = (np.sort(ends[ends < np.inf]).searchsorted(levels, "right") for ends in (births, deaths))
        curve += (-1) ** dimension * (born - dead)
    return curve


def _any_barcodes(stacks: Stacks, planes: Sequence[str], solid: bool) -> Barcodes:
    """Take one stack at a time, as a shape whose directions are whole. A stack with no cube has no bars."""
    rightward, upward, later = directions(planes).T
    along_axes = np.column_stack([later, -upward, rightward]).astype(float)
    counts = np.zeros((len(stacks), len(planes), 2), np.int64)
    top = np.zeros((len(stacks), len(planes)), np.int64)
    bars = [np.empty((0, 2))]
    for index in range(len(stacks)):
        octants = Octants(stacks, index, CUBES if solid else SURFACE, along_axes, np.ones(3))
        for position, (diagrams, greatest) in enumerate(plane_bars(octants) if octants.found else []):
            require_few_levels(planes[position], int(greatest))
            kept = diagrams[: 1 if solid else 2]
            top[index, position] = greatest
            counts[index, position, : len(kept)] = [len(diagram) for diagram in kept]
            bars += kept
    levels = np.minimum(np.concatenate(bars), NEVER).astype(np.uint16)
    return Barcodes(stacks.device.upload(levels), counts, top, stacks.device)


def _usual_barcodes(stacks: Stacks, planes: Sequence[str], solid: bool) -> Barcodes:
    """Find the bars of all the papers' eight planes at once, and keep those of the chosen ones."""
    chosen = [_PLANE_OF_DIRECTION[direction(plane)] for plane in planes]
    device = stacks.device
    cubes = find_cubes(stacks, solid)
    top = _greatest_levels(cubes)[:, chosen]
    graphs = find_basins(cubes)
    del cubes  # each step takes over the memory of the last but one, which spares page faults
    keys = pair_basins(graphs, device, solid=solid)
    del graphs
    bars, counts = sort_bars(keys, len(stacks), chosen, device)
    return Barcodes(bars, counts, top=top, device=device)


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
