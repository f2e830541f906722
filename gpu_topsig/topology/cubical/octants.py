"""Fast engine, for any direction: what all the directions of one octant have in common.

Which corner of a cell is highest depends only on the signs of a direction. So one timed sweep (see `contacts`) finds
the basins and saddles for a whole octant. A complex needs two graphs: its own *land*, swept from the near corner, and
the *water* around it, swept from the far one. This module cuts them out of the sweeps, and `directions` pairs them.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gpu_topsig.backend.devices import to_host
from gpu_topsig.errors import InputError
from gpu_topsig.topology.cubical.basins import find_basins
from gpu_topsig.topology.cubical.cubes import LAST_MOMENT, find_cubes
from gpu_topsig.topology.cubical.graphs import (
    BASIN,
    BASIN_ROOM,
    BASINS,
    CELL_SHIFT,
    COLOUR_SHIFT,
    COLUMN_STEPS,
    EDGE_FIELDS,
    EDGE_ROOM,
    FIRST_END,
    HEADER,
    MAX_TIMED_CELLS,
    OUTSIDE,
    PINCHES,
    PLACE,
    ROW_STEPS,
    SADDLES,
    SECOND_END,
)
from gpu_topsig.topology.cubical.stacks import Stacks

Signs: TypeAlias = tuple[int, ...]  # 1 or -1, for the frames, the rows and the columns
OCTANTS: list[Signs] = [
    (later, int(down), int(right)) for later in (1, -1) for down, right in zip(ROW_STEPS, COLUMN_STEPS, strict=True)
]

# A vertex's key has 20 bits for each axis, which count half steps from so many whole ones before the first voxel.
AXIS_SHIFTS = np.array([40, 20, 0])
AXIS_MASK = (1 << 20) - 1
KEY_MARGIN = 4


class Region(NamedTuple):
    """Which voxels make land or water, and how."""

    colour: int | None  # None for both
    joins_at_pinches: bool  # and not only through faces
    reach: int  # from a voxel's centre toward the corner that the sweep starts from, in half steps


class ComplexKind(NamedTuple):
    """A way to make a complex of a stack. Its land or its water joins at pinches, but never both."""

    solid: bool  # as `find_cubes` takes it
    land: Region
    water: Region


POINTS = ComplexKind(True, land=Region(1, False, 0), water=Region(0, True, 2))
CUBES = ComplexKind(True, land=Region(1, True, 1), water=Region(0, False, 1))
SURFACE = ComplexKind(False, land=Region(None, True, 1), water=Region(None, False, 1))

VoxelKind: TypeAlias = Literal["points", "cubes"]
VOXEL_KINDS = {"points": POINTS, "cubes": CUBES}


class Graph(NamedTuple):
    """Basins and the edges between them, without the outside's own basin, which has the number 0 in `ends`."""

    basins: np.ndarray  # (basin,): the vertex at which each starts
    edges: np.ndarray  # (edge,): the vertex at which each lies
    ends: np.ndarray  # (2, edge): the basins that each joins, from 1


@dataclass(frozen=True)
class Octant:
    """A complex, reduced to the vertices at which something happens for these directions."""

    vertices: np.ndarray  # (3, vertex): frame, row and column, in whole or half steps
    euler_steps: np.ndarray  # (vertex,): what each adds to the Euler characteristic
    land: Graph
    water: Graph


def check_timed_shape(shape: tuple[int, ...]) -> None:
    """Raise `InputError` if a timed graph cannot name every place of a stack of this shape."""
    frames, rows, columns = shape
    layers = 64 * ((frames + 63) // 64) // LAST_MOMENT + 1
    if layers * (rows + 2) * (columns + 2) > MAX_TIMED_CELLS:
        raise InputError(
            f"The shape {shape} is past the limit of about a billion voxels, in which the first axis counts as at "
            "least 128 long. Crop it, or put its longest axis first."
        )


class Octants:
    """The timed sweeps of one stack that some directions (direction, 3) need."""

    def __init__(self, stacks: Stacks, index: int, kind: ComplexKind, directions: np.ndarray) -> None:
        check_timed_shape(tuple(stacks.shapes[index].tolist()))
        both_ways = stacks.both_ways(index)
        cubes = find_cubes(both_ways, kind.solid)
        self.found = bool(cubes.found[0])
        self.directions = directions
        self.device = stacks.device
        self._kind = kind
        self._grid_shape = tuple(cubes.shapes[0].tolist())
        self._last_cube = int(both_ways.shapes[0, 0]) - 2 + kind.solid  # along time
        self._all_signs = np.where(directions < 0, -1, 1)  # a direction that lies between two octants may use either
        is_wanted = abs(np.array(OCTANTS) @ self._all_signs.T) == 3  # its own octant, or the opposite one
        self._graphs = find_basins(cubes, timed=True, wanted=is_wanted.any(axis=1))

    def __iter__(self) -> Iterator[tuple[np.ndarray, Signs]]:
        """Each octant that has any of the directions, as their numbers and its signs."""
        for signs in OCTANTS:
            chosen = np.flatnonzero(self._all_signs @ signs == 3)
            if len(chosen):
                yield chosen, signs

    def __getitem__(self, signs: Signs) -> Octant:
        land = self._sweep(signs, self._kind.land)
        water = self._sweep(tuple(-sign for sign in signs), self._kind.water)

        # Many things happen at one vertex, whose height then need be found only once.
        keys, numbers = np.unique(np.concatenate([land.keys, water.keys]), return_inverse=True)
        vertices = ((keys >> AXIS_SHIFTS[:, None]) & AXIS_MASK) / 2 - KEY_MARGIN
        steps = np.bincount(numbers, np.concatenate([land.euler_steps, water.euler_steps])).astype(np.int32)
        return Octant(vertices, steps, land.graph(numbers[: len(land.keys)]), water.graph(numbers[len(land.keys) :]))

    def _sweep(self, signs: Signs, region: Region) -> _Sweep:
        """Read a region's share of one graph."""
        basins, saddles, pinches = self._records(OCTANTS.index(signs))
        is_kept = basins >> COLOUR_SHIFT == region.colour if region.colour is not None else np.ones(len(basins), bool)
        edges = np.concatenate([saddles, pinches]) if region.joins_at_pinches else saddles
        edges = edges.compress(is_kept.take(edges[:, FIRST_END + BASIN]), axis=0)
        first, second, places = edges[:, FIRST_END + BASIN], edges[:, SECOND_END + BASIN], edges[:, PLACE]
        basins = basins & ((1 << COLOUR_SHIFT) - 1)
        is_kept[OUTSIDE] = False

        # The Euler characteristic steps at the minima and saddles of the region that joins only through faces. It
        # also steps at each minimum of the other region, unless a pinch joins that to something as soon as it starts.
        basin_steps = np.ones(len(basins))
        if region.joins_at_pinches:
            for end in first, second:
                basin_steps[end[basins.take(end) == places]] = 0
            is_needed = first != second
            first, second, places = first[is_needed], second[is_needed], places[is_needed]
        edge_steps = np.full(len(places), 0 if region.joins_at_pinches else -1)

        centres = self._keys(np.concatenate([basins[is_kept], places]), is_backwards=signs[0] < 0)
        return _Sweep(
            keys=centres - region.reach * (np.array(signs) << AXIS_SHIFTS).sum(),
            euler_steps=np.concatenate([basin_steps[is_kept], edge_steps]),
            ends=is_kept.cumsum().take([first, second]),
        )

    def _records(self, number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A graph's basins, saddles and pinches, on the host."""
        record = self._graphs.records[int(self._graphs.starts[number]) :]
        header = to_host(record[:HEADER]).tolist()
        first_edge = HEADER + header[BASIN_ROOM]
        edges = record[first_edge : first_edge + EDGE_FIELDS * header[EDGE_ROOM]].reshape(-1, EDGE_FIELDS)
        basins = to_host(record[HEADER : HEADER + header[BASINS]])
        return basins, to_host(edges[: header[SADDLES]]), to_host(edges[len(edges) - header[PINCHES] :])

    def _keys(self, places: np.ndarray, is_backwards: bool) -> np.ndarray:
        """The key of the centre of the cube at each place. The grid has a margin of one on each axis."""
        _layers, rows, columns = self._grid_shape
        cells = (places >> CELL_SHIFT).astype(np.int64)
        lines = cells // columns
        layers = lines // rows
        frames = LAST_MOMENT * layers + (places & LAST_MOMENT) - 1
        frames = self._last_cube - frames if is_backwards else frames
        voxels = np.array([frames, lines - layers * rows - 1, cells - lines * columns - 1])
        return (2 * (voxels + KEY_MARGIN) << AXIS_SHIFTS[:, None]).sum(axis=0)


class _Sweep(NamedTuple):
    """A region's basins and then its edges, before their vertices are numbered."""

    keys: np.ndarray  # (basin or edge,): of the vertex at which it lies
    euler_steps: np.ndarray  # (basin or edge,)
    ends: np.ndarray  # (2, edge)

    def graph(self, vertex_numbers: np.ndarray) -> Graph:
        first, second = self.ends
        basins = len(vertex_numbers) - len(first)
        is_needed = first != second
        return Graph(vertex_numbers[:basins], vertex_numbers[basins:][is_needed], self.ends.compress(is_needed, axis=1))
