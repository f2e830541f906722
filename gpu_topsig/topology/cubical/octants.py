"""Fast engine, for any direction: what all the directions of one octant have in common.

Which corner of a cell is highest depends only on the signs of a direction. So one timed sweep (see `contacts`) finds
the basins and saddles for a whole octant. A complex needs two graphs: its own *land*, swept from the near corner, and
the *water* around it, swept from the far one. This module cuts them out of the sweeps, and `directions` pairs them.
"""

from __future__ import annotations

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


class Region(NamedTuple):
    """Which voxels make land or water, and how."""

    colours: tuple[int, ...]
    joins_at_pinches: bool  # and not only through faces
    reach: int  # from a voxel's centre toward the corner that the sweep starts from, in half steps


class ComplexKind(NamedTuple):
    """A way to make a complex of a stack. Its land or its water joins at pinches, but never both."""

    solid: bool  # as `find_cubes` takes it
    land: Region
    water: Region


POINTS = ComplexKind(True, land=Region((1,), False, 0), water=Region((0,), True, 2))
CUBES = ComplexKind(True, land=Region((1,), True, 1), water=Region((0,), False, 1))
SURFACE = ComplexKind(False, land=Region((0, 1), True, 1), water=Region((0, 1), False, 1))

VoxelKind: TypeAlias = Literal["points", "cubes"]
VOXEL_KINDS = {"points": POINTS, "cubes": CUBES}


class Graph(NamedTuple):
    """Basins and the edges between them, without the outside's own basin, which has the number 0 in `ends`."""

    basins: np.ndarray  # (basin,): the vertex at which each starts
    edges: np.ndarray  # (edge,): the vertex at which each lies
    ends: np.ndarray  # (edge, 2): the basins that each joins, from 1


@dataclass(frozen=True)
class Octant:
    """A complex, reduced to the vertices at which something happens for these directions."""

    vertices: np.ndarray  # (vertex, 3): frame, row and column, in whole or half steps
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
    """The eight timed sweeps of one stack."""

    def __init__(self, stacks: Stacks, index: int, kind: ComplexKind) -> None:
        check_timed_shape(tuple(stacks.shapes[index].tolist()))
        both_ways = stacks.both_ways(index)
        cubes = find_cubes(both_ways, kind.solid)
        self.found = bool(cubes.found[0])
        self.device = stacks.device
        self._kind = kind
        self._grid_shape = tuple(cubes.shapes[0].tolist())
        self._last_cube = int(both_ways.shapes[0, 0]) - 2 + kind.solid  # along time
        self._graphs = find_basins(cubes, timed=True)

    def __getitem__(self, signs: Signs) -> Octant:
        land = self._sweep(signs, self._kind.land)
        water = self._sweep(tuple(-sign for sign in signs), self._kind.water)

        # Many things happen at one vertex, whose height then need be found only once.
        places = np.concatenate([land.places, water.places])
        layers, rows, columns = self._grid_shape
        span = 2 * np.array([LAST_MOMENT * layers, rows, columns]) + 8
        margin = 4  # of half steps, so that no coordinate is negative
        keys, numbers = np.unique(np.ravel_multi_index((places + margin).T, span), return_inverse=True)
        vertices = (np.column_stack(np.unravel_index(keys, span)) - margin) / 2
        steps = np.bincount(numbers, np.concatenate([land.euler_steps, water.euler_steps])).astype(np.int32)
        of_land, of_water = np.split(numbers, [len(land.places)])
        return Octant(vertices, steps, land.graph(of_land), water.graph(of_water))

    def _sweep(self, signs: Signs, region: Region) -> _Sweep:
        """Read a region's share of one graph."""
        basins, saddles, pinches = self._records(OCTANTS.index(signs))
        is_kept = np.isin(basins >> COLOUR_SHIFT, region.colours)
        edges = np.concatenate([saddles, pinches]) if region.joins_at_pinches else saddles
        edges = edges[is_kept[edges[:, FIRST_END + BASIN]]]
        ends = edges[:, [FIRST_END + BASIN, SECOND_END + BASIN]]
        basins = basins & ((1 << COLOUR_SHIFT) - 1)
        is_kept[OUTSIDE] = False

        # The Euler characteristic steps at the minima and saddles of the region that joins only through faces. It
        # also steps at each minimum of the other region, unless a pinch joins that to something as soon as it starts.
        basin_steps = np.ones(len(basins), int)
        if region.joins_at_pinches:
            basin_steps[ends[basins[ends] == edges[:, [PLACE]]]] = 0
            is_needed = ends[:, 0] != ends[:, 1]
            edges, ends = edges[is_needed], ends[is_needed]
        edge_steps = np.full(len(edges), 0 if region.joins_at_pinches else -1)

        voxels = self._voxels(np.concatenate([basins[is_kept], edges[:, PLACE]]), is_backwards=signs[0] < 0)
        return _Sweep(
            places=2 * voxels - region.reach * np.array(signs),
            euler_steps=np.concatenate([basin_steps[is_kept], edge_steps]),
            ends=is_kept.cumsum()[ends],
        )

    def _records(self, number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A graph's basins, saddles and pinches, on the host."""
        record = self._graphs.records[int(self._graphs.starts[number]) :]
        header = to_host(record[:HEADER]).tolist()
        first_edge = HEADER + header[BASIN_ROOM]
        edges = record[first_edge : first_edge + EDGE_FIELDS * header[EDGE_ROOM]].reshape(-1, EDGE_FIELDS)
        basins = to_host(record[HEADER : HEADER + header[BASINS]])
        return basins, to_host(edges[: header[SADDLES]]), to_host(edges[len(edges) - header[PINCHES] :])

    def _voxels(self, places: np.ndarray, is_backwards: bool) -> np.ndarray:
        """The frame, row and column (place, 3) of the cube at each place. The grid has a margin of one."""
        layers, rows, columns = np.unravel_index(places >> CELL_SHIFT, self._grid_shape)
        frames = LAST_MOMENT * layers + (places & LAST_MOMENT) - 1
        return np.column_stack([self._last_cube - frames if is_backwards else frames, rows - 1, columns - 1])


class _Sweep(NamedTuple):
    """A region's basins and then its edges, before their vertices are numbered."""

    places: np.ndarray  # (basin or edge, 3), in half steps
    euler_steps: np.ndarray  # (basin or edge,)
    ends: np.ndarray  # (edge, 2)

    def graph(self, vertex_numbers: np.ndarray) -> Graph:
        basins, edges = np.split(vertex_numbers, [len(vertex_numbers) - len(self.ends)])
        is_needed = self.ends[:, 0] != self.ends[:, 1]
        return Graph(basins, edges[is_needed], self.ends[is_needed])
