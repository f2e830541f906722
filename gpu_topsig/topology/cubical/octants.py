"""Fast engine, for any direction: what all the directions of one octant have in common.

Which corner of a cell is highest depends only on the signs of a direction. So one timed sweep (see `contacts`) finds
the basins and saddles for a whole octant. A complex needs two graphs: its own *land*, swept from the near corner, and
the *water* around it, swept from the far one. This module cuts them out of the sweeps, for `directions` and `euler`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy import uint32

from gpu_topsig.backend.devices import to_host
from gpu_topsig.backend.kernels import kernel
from gpu_topsig.backend.primitives import Array, either, tail
from gpu_topsig.errors import InputError
from gpu_topsig.topology.cubical.basins import find_basins
from gpu_topsig.topology.cubical.contacts import BACKGROUND, BOTH, FOREGROUND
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
    colour_of,
)
from gpu_topsig.topology.cubical.stacks import Stacks

Signs: TypeAlias = tuple[int, ...]  # 1 or -1, for the frames, the rows and the columns
OCTANTS: list[Signs] = [
    (later, int(down), int(right)) for later in (1, -1) for down, right in zip(ROW_STEPS, COLUMN_STEPS, strict=True)
]

PLACE_MASK = (1 << COLOUR_SHIFT) - 1


class Region(NamedTuple):
    """Which voxels make land or water, and how."""

    colours: int
    joins_at_pinches: bool  # and not only through faces
    reach: int  # from a voxel's centre toward the corner that the sweep starts from, in half steps


class ComplexKind(NamedTuple):
    """A way to make a complex of a stack. Its land or its water joins at pinches, but never both."""

    solid: bool  # as `find_cubes` takes it
    land: Region
    water: Region


POINTS = ComplexKind(True, land=Region(FOREGROUND, False, 0), water=Region(BACKGROUND, True, 2))
CUBES = ComplexKind(True, land=Region(FOREGROUND, True, 1), water=Region(BACKGROUND, False, 1))
SURFACE = ComplexKind(False, land=Region(BOTH, True, 1), water=Region(BOTH, False, 1))

VoxelKind: TypeAlias = Literal["points", "cubes"]
VOXEL_KINDS = {"points": POINTS, "cubes": CUBES}


class Graph(NamedTuple):
    """Land or water, reduced to the *items* that matter in one octant: its basins, and then its edges."""

    vertices: np.ndarray  # (3, item): where each lies along the frames, the rows and the columns
    ends: np.ndarray  # (edge, 2): the basins that each edge joins. They count from 1, since 0 is the OUTSIDE

    @property
    def basin_count(self) -> int:
        """Without the outside, which is no item."""
        return self.vertices.shape[1] - len(self.ends)


def check_timed_shape(shape: tuple[int, ...]) -> None:
    """Raise `InputError` if a timed graph cannot name every place of a stack of this shape."""
    frames, rows, columns = shape
    layers = frames // LAST_MOMENT + 1
    if layers * (rows + 2) * (columns + 2) > MAX_TIMED_CELLS:
        raise InputError(
            f"The shape {shape} is past the limit of about a billion voxels, in which the first axis counts as at "
            "least 63 long. Crop it, or put its longest axis first."
        )


class Octants:
    """The timed sweeps of one stack that some directions (direction, 3) need. Its voxels are `spacing` apart."""

    def __init__(
        self, stacks: Stacks, index: int, kind: ComplexKind, directions: np.ndarray, spacing: np.ndarray
    ) -> None:
        check_timed_shape(tuple(stacks.shapes[index].tolist()))
        cubes = find_cubes(stacks[index : index + 1], kind.solid, both_ways=True)
        self.found = bool(cubes.found[0])
        self.kind = kind
        self.directions = directions
        self.extents = spacing * stacks.shapes[index]  # no vertex lies farther from the origin
        self.device = stacks.device
        self._spacing = spacing
        self._grid_shape = tuple(cubes.shapes[0].tolist())
        self._last_cube = int(stacks.shapes[index, 0]) - 2 + kind.solid  # along time
        # A direction that lies between two octants may use either.
        numbers = (np.where(directions < 0, -1, 1) @ np.transpose(OCTANTS)).argmax(axis=1)
        self._used = [(np.flatnonzero(numbers == number), OCTANTS[number]) for number in sorted(set(numbers.tolist()))]
        saddle_colours, pinch_colours = np.zeros((2, len(OCTANTS)), int)
        for _, signs in self._used:
            for region, start in (kind.land, signs), (kind.water, opposite(signs)):
                saddle_colours[OCTANTS.index(start)] |= region.colours
                pinch_colours[OCTANTS.index(start)] |= region.colours * region.joins_at_pinches
        self._graphs = find_basins(cubes, True, saddle_colours, pinch_colours)

    def __iter__(self) -> Iterator[tuple[np.ndarray, Signs]]:
        """Each octant that has any of the directions, as their numbers and its signs."""
        return iter(self._used)

    def land(self, signs: Signs) -> Graph:
        """The complex itself, for the directions with these signs."""
        return self._graph(self.kind.land, signs)

    def water(self, signs: Signs) -> Graph:
        """The space around the complex, for the directions with these signs."""
        return self._graph(self.kind.water, opposite(signs))

    def _graph(self, region: Region, signs: Signs) -> Graph:
        basins, saddles, pinches = self._records(OCTANTS.index(signs))
        joins = region.joins_at_pinches
        places, ends = cut_out(basins, saddles, pinches if joins else pinches[:0], region.colours, joins)
        _layers, rows, columns = self._grid_shape
        # The grid has a margin of one on each axis, and time runs backwards in half of the sweeps.
        first_frame = -1 if signs[0] > 0 else self._last_cube + 1
        origin = tuple(
            first - sign * region.reach / 2 for first, sign in zip((first_frame, -1, -1), signs, strict=True)
        )
        return Graph(vertices_at(places, rows, columns, signs[0], origin, self._spacing), ends)

    def _records(self, number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A graph's basins, saddles and pinches, on the host."""
        record = self._graphs.records[int(self._graphs.starts[number]) :]
        header = to_host(record[:HEADER]).tolist()
        first_edge = HEADER + header[BASIN_ROOM]
        edges = record[first_edge : first_edge + EDGE_FIELDS * header[EDGE_ROOM]].reshape(-1, EDGE_FIELDS)
        basins = to_host(record[HEADER : HEADER + header[BASINS]])
        return basins, to_host(edges[: header[SADDLES]]), to_host(edges[len(edges) - header[PINCHES] :])


def opposite(signs: Signs) -> Signs:
    """The octant on the far side."""
    return tuple(-sign for sign in signs)


# These two kernels run on the CPU alone.


@kernel
def cut_out(basins: Array, saddles: Array, pinches: Array, colours: int, joins_at_pinches: bool) -> tuple[Array, Array]:
    """The part of a graph that has these colours: the places of its basins and then of its edges, and the edges' ends.

    Where pinches join, a basin that is joined to another as it starts is only a part of that one, and an edge that
    joins nothing is left out.
    """
    owners = np.arange(len(basins), dtype=uint32)
    for edge in pinches:
        first, second = uint32(edge[FIRST_END + BASIN]), uint32(edge[SECOND_END + BASIN])
        owners[first] = either(basins[first] & PLACE_MASK == edge[PLACE], second, owners[first])
        owners[second] = either(basins[second] & PLACE_MASK == edge[PLACE], first, owners[second])
    owners[OUTSIDE] = OUTSIDE

    numbers = np.zeros(len(basins), uint32)
    places = np.empty(len(basins) + len(saddles) + len(pinches), np.int32)
    count = 0
    for basin in range(OUTSIDE + 1, len(basins)):
        numbers[basin] = count + 1
        places[count] = basins[basin] & PLACE_MASK
        count += (colours >> colour_of(basins[basin])) & (owners[basin] == basin)
    for basin in range(len(basins)):
        owner = owners[owners[basin]]
        while owners[owner] != owner:
            owner = owners[owner]
        numbers[basin] = numbers[owner]

    ends = np.empty((len(saddles) + len(pinches), 2), uint32)
    kept = 0
    for edges in saddles, pinches:
        for index in range(len(edges)):
            edge, pair = tail(edges, EDGE_FIELDS * index), tail(ends, 2 * kept)
            first, second = uint32(edge[FIRST_END + BASIN]), uint32(edge[SECOND_END + BASIN])
            tail(places, count)[kept] = edge[PLACE]
            pair[0], pair[1] = numbers[first], numbers[second]
            is_needed = (pair[0] != pair[1]) | (not joins_at_pinches)
            kept += (colours >> colour_of(basins[first])) & is_needed
    return places[: count + kept], ends[:kept]


@kernel
def vertices_at(places: Array, rows: int, columns: int, pace: int, origin: tuple[float, ...], spacing: Array) -> Array:
    """The vertices (3, place) of a grid whose first place lies at `origin`, and whose moments go by `pace`."""
    vertices = np.empty((3, len(places)))
    for index in range(len(places)):
        cell = places[index] >> CELL_SHIFT
        line = np.floor((cell + 0.5) * (1 / columns))  # which, unlike dividing whole numbers, the CPU vectorises
        layer = np.floor((line + 0.5) * (1 / rows))
        vertices[0, index] = (origin[0] + pace * (LAST_MOMENT * layer + (places[index] & LAST_MOMENT))) * spacing[0]
        vertices[1, index] = (origin[1] + (line - layer * rows)) * spacing[1]
        vertices[2, index] = (origin[2] + (cell - line * columns)) * spacing[2]
    return vertices
