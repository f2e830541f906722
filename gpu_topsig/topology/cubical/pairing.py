"""Fast engine, step 3: pair births with deaths by the elder rule, and sort the bars.

Saddles alone give the components of the space around the surface. By Alexander duality their bars,
reversed, are the finite H1 bars of the opposite plane. Adding the pinches gives this plane's H0 bars.
The H1 bars that never die are what is then left in the `tallies`.

The union-find is one that lanes can share (Smirnov and Morozov, "Triplet Merge Trees"). Each basin has a *link* to an
elder one, with the level at which they meet. The tree takes edges in any order. Once it has them all, a basin's link
holds the level at which it dies. Edges go in by rounds, as traces do in `tracing`: each lane takes one step, which has
no branch, for every edge on its list. Nine in ten need no second step.

Each bar is packed into a 64-bit *key*, so that one sort orders a whole batch:

    bits   63 ... 33   32          31 ... 16   15 ... 0
           plane       dimension   birth       death

Planes are counted through (stack, plane). So the upper half of a key is the number of its barcode.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy import int32, int64, uint64

from gpu_topsig.backend.devices import Device, to_host
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import (
    Array,
    Int,
    Pointer,
    Word,
    atomic_add,
    atomic_min,
    barrier,
    block,
    blocks,
    either,
    lane,
    lanes,
    latest,
    tail,
)
from gpu_topsig.backend.tables import job_table
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.graphs import (
    BASIN,
    BASINS,
    FIRST_END,
    OUTSIDE,
    PINCHES,
    PLACE,
    PLANE_COUNT,
    SADDLES,
    SECOND_END,
    SLANTS,
    Graphs,
    basin_places,
    colour_of,
    edge_at,
    opposite_of,
    plane_of,
    u_of,
    v_of,
)

# The job table of both kernels, with a job for each graph and slant.
GRAPH_START, LINKS_START, LIST_START, LAST_LEVEL, TALLY_START, OPPOSITE_TALLY_START, SOLID, JOB_FIELDS = range(8)

# Where bars go: their keys, and how many there are so far.
Output: TypeAlias = tuple[Pointer, Pointer]


NEVER_MERGED = (1 << 31) - 1  # the level in the link of a basin that has no elder
LEVEL_SHIFT = uint64(32)  # a link has its level in the upper half of a word, and its elder in the lower

EDGES_AT_ONCE = 512  # for each lane: few enough that their basins' links stay in the cache

# An edge that is waiting to be put in the tree.
FIRST, SECOND, LEVEL, WAITING_FIELDS = range(4)

# A graph, its basins' links, and the slant of the plane.
Tree: TypeAlias = tuple[Pointer, Pointer, Int]

H0, H1, DIMENSIONS = range(3)

BIRTH_SHIFT = 16
BARCODE_SHIFT = 32
PLANE_SHIFT = 33

# A key read as four 16-bit numbers, on a little-endian machine.
DEATH_QUARTER = 0
BIRTH_QUARTER = 1


def pair_basins(graphs: Graphs, device: Device, *, solid: bool) -> Array:
    """The keys of every bar of the eight planes, on the device and in no order."""
    links, link_starts = device.scratch(graphs.basins.repeat(SLANTS), uint64)
    lists, list_starts = device.scratch(WAITING_FIELDS * graphs.edges.repeat(SLANTS) + 1, int32)
    tallies = graphs.tallies
    numbers = np.arange(len(graphs.starts))
    fields = {
        GRAPH_START: graphs.starts[:, None],
        LINKS_START: link_starts.reshape(-1, SLANTS),
        LIST_START: list_starts.reshape(-1, SLANTS),
        LAST_LEVEL: tallies.last_levels,
        TALLY_START: tallies.starts,
        OPPOSITE_TALLY_START: tallies.starts[numbers ^ 1],  # quadrants are numbered in opposite pairs
        SOLID: solid,
    }
    table = device.upload(job_table(fields))

    paired = _Room(SLANTS * DIMENSIONS * int(graphs.basins.sum()), device)
    device.launch(pair, len(table), 128, table, graphs.records, links, lists, tallies.slots, paired.keys, paired.count)
    if solid:
        return paired.filled()
    lasting = _Room(int(tallies.slots.sum()), device)
    device.launch(list_lasting_loops, len(table), 128, table, tallies.slots, lasting.keys, lasting.count)
    return device.xp.concatenate([paired.filled(), lasting.filled()])


def sort_bars(keys: Array, stacks: int, planes: list[int], device: Device) -> tuple[Array, np.ndarray]:
    """The bars (bar, 2) of these planes in order, on the device, and their counts (stack, plane, dimension)."""
    xp = device.xp
    keys = keys.view(np.int64)
    if planes != list(range(PLANE_COUNT)):
        keys = _keep_planes(keys, planes, device)
    keys.sort()

    least_keys = xp.arange(stacks * len(planes) * DIMENSIONS + 1) << BARCODE_SHIFT
    offsets = to_host(xp.searchsorted(keys, least_keys))
    counts = np.diff(offsets).reshape(stacks, len(planes), DIMENSIONS)

    quarters = keys.view(np.uint16)
    bars = xp.empty((len(keys), 2), np.uint16)
    bars[:, 0] = quarters[BIRTH_QUARTER::4]
    bars[:, 1] = quarters[DEATH_QUARTER::4]
    return bars, counts


def _keep_planes(keys: Array, planes: list[int], device: Device) -> Array:
    """Drop the other planes' bars, and number the planes that are left by their order in `planes`."""
    position_of_plane = np.full(PLANE_COUNT, -1)
    position_of_plane[planes] = range(len(planes))
    old_planes = keys >> PLANE_SHIFT
    stacks = old_planes // PLANE_COUNT
    positions = device.upload(position_of_plane)[old_planes & (PLANE_COUNT - 1)]
    new_planes = stacks * len(planes) + positions
    lower_bits = keys & ((1 << PLANE_SHIFT) - 1)
    renumbered = (new_planes << PLANE_SHIFT) | lower_bits
    return renumbered[positions >= 0]


class _Room:
    """Memory for up to so many keys, which a kernel appends to."""

    def __init__(self, size: int, device: Device) -> None:
        self.keys = device.xp.empty(size + 1, uint64)  # never empty, since a kernel takes the address of the first
        self.count = device.xp.zeros(1, int32)

    def filled(self) -> Array:
        return self.keys[: to_host(self.count)[0]]


@kernel
def pair(
    jobs: Int, table: Array, records: Array, links: Array, lists: Array, tallies: Array, keys: Array, count: Array
) -> None:
    """List each plane's H0 bars and its opposite's finite H1 bars, and enter them in the `tallies`."""
    for job in range(block(), jobs, blocks()):
        entry = tail(table, JOB_FIELDS * job)
        slant = int32(job & 1)
        plane = plane_of(job >> 1, slant)
        tree = tail(records, entry[GRAPH_START]), tail(links, entry[LINKS_START]), slant
        waiting = tail(lists, entry[LIST_START])
        output = tail(keys, 0), tail(count, 0)

        start_tree(tree)
        merge_edges(tree, SADDLES, waiting)
        if not entry[SOLID]:
            opposite_tally = tail(tallies, entry[OPPOSITE_TALLY_START])
            _add_finite_loops(tree, opposite_of(plane), int32(entry[LAST_LEVEL]), opposite_tally, output)
        merge_edges(tree, PINCHES, waiting)
        _add_components(tree, plane, int32(entry[SOLID]), tail(tallies, entry[TALLY_START]), output)


@kernel
def list_lasting_loops(jobs: Int, table: Array, tallies: Array, keys: Array, count: Array) -> None:
    """List as many H1 bars that never die as the finished `tallies` have at each level."""
    for job in range(block(), jobs, blocks()):
        entry = tail(table, JOB_FIELDS * job)
        plane = plane_of(job >> 1, job & 1)
        output = tail(keys, 0), tail(count, 0)
        for level in range(lane(), int32(entry[LAST_LEVEL] + 1), lanes()):
            for _ in range(tallies[entry[TALLY_START] + level]):
                _add_bar(output, plane, H1, level, NEVER)


@step
def _add_finite_loops(tree: Tree, plane: Int, last_level: Int, tally: Pointer, output: Output) -> None:
    """Reverse each basin's bar into a loop of the opposite `plane`. A basin that never dies is a cavity."""
    graph, _links, _slant = tree
    for basin in range(OUTSIDE + 1 + lane(), graph[BASINS], lanes()):
        birth = birth_level(tree, basin)
        death = death_level(tree, basin)
        if death > birth:
            loop_death = last_level - birth  # or where a cavity closes
            atomic_add(tally, loop_death, 1)
            if death != NEVER_MERGED:
                loop_birth = last_level - death
                atomic_add(tally, loop_birth, -1)
                _add_bar(output, plane, H1, loop_birth, loop_death)


@step
def _add_components(tree: Tree, plane: Int, solid: Int, tally: Pointer, output: Output) -> None:
    """Add each basin's bar to H0. Both colours make components of a surface, but only cubes make those of a solid."""
    graph, _links, _slant = tree
    places = basin_places(graph)
    for basin in range(OUTSIDE + 1 + lane(), graph[BASINS], lanes()):
        birth = birth_level(tree, basin)
        death = death_level(tree, basin)
        if death > birth and colour_of(places[basin]) >= solid:
            atomic_add(tally, birth, 1)
            if death != NEVER_MERGED:
                atomic_add(tally, death, -1)
            _add_bar(output, plane, H0, birth, min(death, int32(NEVER)))


@step
def _add_bar(output: Output, plane: Int, dimension: Int, birth: Int, death: Int) -> None:
    keys, count = output
    keys[atomic_add(count, 0, 1)] = bar_key(plane, dimension, birth, death)


@step
def bar_key(plane: Int, dimension: Int, birth: Int, death: Int) -> Word:
    barcode = DIMENSIONS * plane + dimension
    return (uint64(barcode) << uint64(BARCODE_SHIFT)) | (uint64(birth) << uint64(BIRTH_SHIFT)) | uint64(death)


@step
def start_tree(tree: Tree) -> None:
    """Make each basin a component of its own."""
    graph, links, _slant = tree
    for basin in range(lane(), graph[BASINS], lanes()):
        links[basin] = _link(NEVER_MERGED, basin)


@step
def merge_edges(tree: Tree, kind: Int, waiting: Pointer) -> None:
    """Join the basins of all the graph's SADDLES or PINCHES. `waiting` must have room for them."""
    graph, _links, _slant = tree
    barrier()
    for start in range(0, graph[kind], EDGES_AT_ONCE * lanes()):
        stop = lane()
        for index in range(start + lane(), min(start + EDGES_AT_ONCE * lanes(), graph[kind]), lanes()):
            edge = edge_at(graph, kind, index)
            level = _level_at(tree, edge[PLACE])
            stop = _add_waiting(waiting, stop, edge[FIRST_END + BASIN], edge[SECOND_END + BASIN], level)
        while stop > lane():
            stop = _link_waiting(tree, waiting, stop)
    barrier()


@step
def birth_level(tree: Tree, basin: Int) -> Int:
    graph, _links, _slant = tree
    return _level_at(tree, basin_places(graph)[basin])


@step
def death_level(tree: Tree, basin: Int) -> Int:
    """Where a basin joins an elder one, or NEVER_MERGED."""
    _graph, links, _slant = tree
    return _link_level(latest(links, basin))


@step
def _add_waiting(waiting: Pointer, stop: Int, first: Int, second: Int, level: Int) -> Int:
    """Add an edge to this lane's list, unless it joins nothing, and return the list's new `stop`."""
    edge = tail(waiting, WAITING_FIELDS * int64(stop))
    edge[FIRST] = first
    edge[SECOND] = second
    edge[LEVEL] = level
    return stop + int32((first != second) & (level != NEVER_MERGED)) * lanes()


@step
def _link_waiting(tree: Tree, waiting: Pointer, stop: Int) -> Int:
    """Put each listed edge in the tree, and list what that displaces in its stead. Returns the new `stop`.

    The younger basin keeps the lower of two links: its own, and one across the edge. The higher of the two
    becomes an edge between their elders.
    """
    _graph, links, _slant = tree
    kept = lane()
    for index in range(lane(), stop, lanes()):
        edge = tail(waiting, WAITING_FIELDS * int64(index))
        level = edge[LEVEL]
        first = _step_up(tree, edge[FIRST], level)
        second = _step_up(tree, edge[SECOND], level)
        first_is_elder = _birth_order(tree, first) < _birth_order(tree, second)
        elder = int32(either(first_is_elder, first, second))
        younger = int32(either(first_is_elder, second, first))
        level = int32(either(first == second, NEVER_MERGED, level))  # so that no basin links to itself
        old_link = atomic_min(links, younger, _link(level, elder))
        kept = _add_waiting(waiting, kept, _link_elder(old_link), elder, max(level, _link_level(old_link)))
    return kept


@step
def _step_up(tree: Tree, basin: Int, level: Int) -> Int:
    """The elder that a basin has joined by this level, or else the basin itself. This keeps the tree shallow."""
    _graph, links, _slant = tree
    link = latest(links, basin)
    return int32(either(_link_level(link) <= level, _link_elder(link), basin))


@step
def _level_at(tree: Tree, place: Int) -> Int:
    _graph, _links, slant = tree
    return int32(u_of(place) + v_of(place) * slant)


@step
def _birth_order(tree: Tree, basin: Int) -> Word:
    """A number that is less for the elder of two basins. The basins' own numbers break ties."""
    return _link(birth_level(tree, basin), basin)


@step
def _link(level: Int, elder: Int) -> Word:
    return (uint64(level) << LEVEL_SHIFT) | uint64(elder)


@step
def _link_level(link: Word) -> Int:
    return int32(link >> LEVEL_SHIFT)


@step
def _link_elder(link: Word) -> Int:
    return int32(link)
