"""The small graphs that `basins` builds and `pairing` reads, and how they lie in memory.

A stack has a graph for each *quadrant*: a corner of its bounding box, from which `u` and `v` count steps along the
two sides. One graph serves two planes. A place's level is `u` for the upright plane, and `u + v` for the oblique one:

    quadrant   corner         u counts   upright plane   oblique plane
    0          bottom left    columns    0 left          6 bottom-left
    1          top right      columns    1 right         7 top-right
    2          bottom right   rows       2 bottom        4 bottom-right
    3          top left       rows       3 top           5 top-left

The nodes are *basins*: regions of one colour, each of which grows from a local minimum of the level. An edge says
where two basins meet. It is a *saddle* if they share a face there, and a *pinch* if only an edge or a corner.
Both ends of an edge may turn out to lie in one basin.

A *timed* graph serves every direction that points away from its corner and forward in time (see `octants`).

A graph is one stretch of 32-bit integers:

    header | a place for each basin ... | saddles, from the front ...  ... pinches, from the back
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy import int32, int64

from gpu_topsig.backend.bits import lowest_position, without_lowest
from gpu_topsig.backend.devices import Device
from gpu_topsig.backend.kernels import step
from gpu_topsig.backend.primitives import ZERO, Array, Int, Pointer, Word, atomic_add, tail
from gpu_topsig.columns import offsets_of

QUADRANTS = 4
PLANE_COUNT = 8
UPRIGHT, OBLIQUE, SLANTS = range(3)  # a plane's slant is the weight of v in its levels

# For each quadrant: which way its steps go through columns and rows.
COLUMN_STEPS = np.array([1, -1, -1, 1])
ROW_STEPS = np.array([-1, 1, -1, 1])
U_COUNTS_ROWS = np.array([False, False, True, True])

# The header: how many of each thing the graph has, and how many it has room for. HEADER is its length.
BASINS, SADDLES, PINCHES, BASIN_ROOM, EDGE_ROOM, HEADER = range(6)

# An end of an edge is first written as a moment of a cell. Tracing then puts a basin in the cell's stead.
CELL, MOMENT, END_FIELDS = range(3)
BASIN = CELL

# An edge is two ends and a place.
FIRST_END = 0
SECOND_END = END_FIELDS
PLACE = 2 * END_FIELDS
EDGE_FIELDS = PLACE + 1

# A place has u in its lowest 15 bits, and v in the next 15. A basin's place has its colour above them.
V_SHIFT = 15
COLOUR_SHIFT = 30
COORDINATE_MASK = (1 << V_SHIFT) - 1

# In a timed graph, a place has a moment in its lowest 6 bits, and a cell in the next 24.
CELL_SHIFT = 6
MAX_TIMED_CELLS = 1 << (COLOUR_SHIFT - CELL_SHIFT)

# The place of a cell's first moment, and what each later moment adds to it.
Place: TypeAlias = tuple[Int, Int]

OUTSIDE = 0  # the basin of the space around the stack


@dataclass(frozen=True)
class Graphs:
    """The graphs of a batch, in order of stack and then quadrant."""

    records: Array  # every graph, end to end
    starts: np.ndarray  # (graph,): where it starts in `records`
    basins: np.ndarray  # (graph,): how many it has
    edges: np.ndarray  # (graph,): how many it has
    tallies: Tallies  # so far, minus the changes in the surface's Euler characteristic


@dataclass(frozen=True)
class Tallies:
    """A tally for each graph and slant, with a slot for each level, from which the H1 bars that never die are read.

    At each level, the number of loops changes by the change in components and cavities, less that in the Euler
    characteristic. Taking away the finite H1 bars leaves the loops that last. `basins` enters the Euler characteristic,
    and `pairing` the rest.
    """

    slots: Array  # every tally, end to end
    starts: np.ndarray  # (graph, slant): where it starts in `slots`
    last_levels: np.ndarray  # (graph, slant)

    @classmethod
    def blank(cls, last_u: np.ndarray, last_v: np.ndarray, device: Device) -> Tallies:
        """For graphs whose places go up to `last_u` and `last_v`."""
        last_levels = np.column_stack([last_u, last_u + last_v])
        offsets = offsets_of(last_levels.ravel() + 1)
        slots = device.xp.zeros(int(offsets[-1]), int32)
        return cls(slots, offsets[:-1].reshape(last_levels.shape), last_levels)


def graph_sizes(basin_room: np.ndarray, edge_room: np.ndarray) -> np.ndarray:
    """How many integers each graph takes."""
    return HEADER + basin_room + EDGE_FIELDS * edge_room


@step
def plane_of(graph_number: Int, slant: Int) -> Int:
    """The number of a graph's upright or oblique plane, counting through (stack, plane). See the table above."""
    stack = graph_number >> 2
    quadrant = graph_number & (QUADRANTS - 1)
    oblique_plane = QUADRANTS + (quadrant ^ 2)
    return PLANE_COUNT * stack + (oblique_plane if slant else quadrant)


@step
def opposite_of(plane: Int) -> Int:
    """The plane on the far side of the stack. Planes are numbered in opposite pairs."""
    return plane ^ 1


@step
def place_at(u: Int, v: Int) -> Int:
    return u | (v << V_SHIFT)


@step
def u_of(place: Int) -> Int:
    return place & COORDINATE_MASK


@step
def v_of(place: Int) -> Int:
    return (place >> V_SHIFT) & COORDINATE_MASK


@step
def colour_of(place: Int) -> Int:
    return place >> COLOUR_SHIFT


@step
def basin_places(graph: Pointer) -> Pointer:
    """Where each basin starts."""
    return tail(graph, HEADER)


@step
def edges_of(graph: Pointer) -> Pointer:
    """The slots for edges."""
    return tail(graph, HEADER + graph[BASIN_ROOM])


@step
def edge_at(graph: Pointer, kind: Int, index: Int) -> Pointer:
    """The fields of one of the graph's SADDLES or PINCHES."""
    slot = int64(index if kind == SADDLES else graph[EDGE_ROOM] - 1 - index)
    return tail(edges_of(graph), EDGE_FIELDS * slot)


@step
def end_at(edges: Pointer, number: Int) -> Pointer:
    """The fields of an end. Those of the edge in slot n have the numbers 2n and 2n + 1."""
    return tail(edges, (EDGE_FIELDS * int64(number)) >> 1)  # half an edge, rounded down, is one end


@step
def start_graph(graph: Pointer, basin_room: Int, edge_room: Int) -> None:
    """Write a graph that has the outside and nothing else."""
    graph[BASINS] = 1
    graph[SADDLES] = 0
    graph[PINCHES] = 0
    graph[BASIN_ROOM] = basin_room
    graph[EDGE_ROOM] = edge_room
    graph[HEADER + OUTSIDE] = 0


@step
def add_basin(graph: Pointer, place: Place, moment: Int, colour: Int) -> Int:
    """Add a basin and return its number. One for which there is no room is only counted."""
    start, pace = place
    basin = atomic_add(graph, BASINS, 1)
    if basin < graph[BASIN_ROOM]:
        graph[HEADER + basin] = (start + pace * moment) | (colour << COLOUR_SHIFT)
    return basin


@step
def add_edges(graph: Pointer, kind: Int, moments: Word, first: Int, second: Int, delay: Int, place: Place) -> None:
    """Join the `first` cell at each of these moments to the `second`, `delay` moments later.

    `kind` is SADDLES or PINCHES. An edge for which there is no room is only counted.
    """
    start, pace = place
    while moments != ZERO:
        moment = lowest_position(moments)
        moments = without_lowest(moments)
        index = atomic_add(graph, kind, 1)
        if index < graph[EDGE_ROOM]:
            edge = edge_at(graph, kind, index)
            edge[FIRST_END + CELL] = first
            edge[FIRST_END + MOMENT] = moment
            edge[SECOND_END + CELL] = second
            edge[SECOND_END + MOMENT] = moment + delay
            edge[PLACE] = start + pace * (moment + delay)
