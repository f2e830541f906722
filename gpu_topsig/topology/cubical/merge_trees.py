"""Fast engine, step 3: pair births with deaths by the elder rule.

The union-find is a triplet merge tree (Smirnov and Morozov, "Triplet Merge Trees"). Each basin has a *link* to an
elder one, with the level at which they meet. It takes edges in any order, so lanes share one tree.

Saddles alone give the components of the space around the surface. By Alexander duality their bars,
reversed, are the finite H1 bars of the opposite plane. Adding the pinches gives this plane's H0 bars.

The H1 bars that never die are counted in the graphs' tally. At each level, the number of loops changes by the change
in components and cavities, less that in the Euler characteristic. Taking away the finite H1 bars leaves the rest.
"""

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
    barrier,
    block,
    blocks,
    lane,
    lanes,
    latest,
    replace_if_unchanged,
    tail,
)
from gpu_topsig.backend.tables import job_table
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.bar_keys import DIMENSIONS, H0, H1, bar_key
from gpu_topsig.topology.cubical.graphs import (
    BASINS,
    FIRST_BASIN,
    OUTSIDE,
    PINCHES,
    PLACE,
    PLANE_COUNT,
    SADDLES,
    SECOND_BASIN,
    SLANTS,
    Graphs,
    basin_places,
    colour_of,
    edge_at,
    level_of,
    opposite_of,
    plane_of,
)

# The job table of `pair`, with a job for each graph and slant.
GRAPH_START, LAST_U, LAST_V, LINKS_START, LEVELS, SOLID, JOB_FIELDS = range(7)

LEVEL_SHIFT = uint64(32)  # a link has its level in the upper half of a word, and its elder in the lower

Tree: TypeAlias = tuple[Pointer, Pointer, Int]  # a graph, its basins' links, and the slant that gives their levels


def pair_basins(graphs: Graphs, solid: bool, device: Device) -> Array:
    """The key of every bar of the eight planes, in no order."""
    xp = device.xp
    links, link_starts = device.scratch(graphs.basins.repeat(SLANTS), uint64)
    table = job_table(
        {
            GRAPH_START: graphs.starts[:, None],
            LAST_U: graphs.last_u[:, None],
            LAST_V: graphs.last_v[:, None],
            LINKS_START: link_starts.reshape(-1, SLANTS),
            LEVELS: graphs.tally.shape[2],
            SOLID: solid,
        }
    )
    keys = xp.empty(SLANTS * DIMENSIONS * int(graphs.basins.sum()), uint64)
    count = xp.zeros(1, int32)
    device.launch(pair, len(table), 128, device.upload(table), graphs.records, links, graphs.tally, keys, count)
    lasting_loops = xp.empty(0, uint64) if solid else _lasting_loops(graphs.tally, device)
    used = int(to_host(count)[0])
    return xp.concatenate([keys[:used], lasting_loops])


def _lasting_loops(tally: Array, device: Device) -> Array:
    """The keys of the H1 bars that never die, from the tally that `pair` has finished."""
    keys = device.xp.empty(int(tally.sum()), uint64)
    if len(keys):
        levels = device.upload(np.array([tally.shape[2]]))
        count = device.xp.zeros(1, int32)
        device.launch(list_loops, PLANE_COUNT * len(tally), 64, levels, tally, keys, count)
    return keys


@kernel
def pair(jobs: Int, table: Array, records: Array, scratch: Array, tally: Array, keys: Array, count: Array) -> None:
    """Append to `keys` each plane's H0 bars and its opposite's finite H1 bars, and enter them in `tally`."""
    for job in range(block(), jobs, blocks()):
        entry = tail(table, JOB_FIELDS * job)
        graph_number = job >> 1
        slant = job & 1
        graph = tail(records, entry[GRAPH_START])
        links = tail(scratch, entry[LINKS_START])
        tree = graph, links, slant
        solid = entry[SOLID]
        farthest = int32(entry[LAST_U] + slant * entry[LAST_V])
        plane = plane_of(graph_number, slant)
        opposite = opposite_of(plane)
        own_tally = tail(tally, plane * entry[LEVELS])
        opposite_tally = tail(tally, opposite * entry[LEVELS])

        for basin in range(lane(), graph[BASINS], lanes()):
            links[basin] = _link(NEVER, basin)
        _merge_edges(tree, SADDLES)
        if not solid:
            _add_loops(tree, farthest, opposite, opposite_tally, keys, count)
        _merge_edges(tree, PINCHES)
        _add_components(tree, solid, plane, own_tally, keys, count)


@kernel
def list_loops(jobs: Int, levels: Array, tally: Array, keys: Array, count: Array) -> None:
    """Append to `keys` as many H1 bars that never die as `tally` has at each plane and level."""
    for plane in range(block(), jobs, blocks()):
        for birth in range(lane(), int32(levels[0]), lanes()):
            for _ in range(tally[int64(plane) * levels[0] + birth]):
                _append(keys, count, bar_key(plane, H1, birth, NEVER))


@step
def _add_loops(tree: Tree, farthest: Int, opposite: Int, tally: Pointer, keys: Array, count: Array) -> None:
    """Reverse each basin's bar into a loop of the opposite plane. A basin that never dies is a cavity."""
    graph, links, slant = tree
    places = basin_places(graph)
    for basin in range(OUTSIDE + 1 + lane(), graph[BASINS], lanes()):
        birth = level_of(places[basin], slant)
        death = _link_level(latest(links, basin))
        if death > birth:
            atomic_add(tally, farthest - birth, 1)  # a loop dies there, or a cavity closes
            if death != NEVER:
                atomic_add(tally, farthest - death, -1)
                _append(keys, count, bar_key(opposite, H1, farthest - death, farthest - birth))


@step
def _add_components(tree: Tree, solid: Int, plane: Int, tally: Pointer, keys: Array, count: Array) -> None:
    """Add each basin's bar to H0. Both colours make components of a surface, but only cubes make those of a solid."""
    graph, links, slant = tree
    places = basin_places(graph)
    for basin in range(OUTSIDE + 1 + lane(), graph[BASINS], lanes()):
        birth = level_of(places[basin], slant)
        death = _link_level(latest(links, basin))
        if death > birth and colour_of(places[basin]) >= solid:
            _append(keys, count, bar_key(plane, H0, birth, death))
            atomic_add(tally, birth, 1)
            if death != NEVER:
                atomic_add(tally, death, -1)


@step
def _append(keys: Array, count: Array, key: Word) -> None:
    keys[atomic_add(count, 0, 1)] = key


@step
def _merge_edges(tree: Tree, kind: Int) -> None:
    """Join the basins of all the graph's SADDLES or PINCHES."""
    graph, links, slant = tree
    barrier()
    for index in range(lane(), graph[kind], lanes()):
        edge = edge_at(graph, kind, index)
        level = level_of(edge[PLACE], slant)
        _merge(links, basin_places(graph), slant, edge[FIRST_BASIN], edge[SECOND_BASIN], level)
    barrier()


@step
def _merge(links: Pointer, places: Pointer, slant: Int, first: Int, second: Int, level: Int) -> None:
    """Join two basins at a level. A link that this displaces is then joined anew, at its own level."""
    while level != NEVER:
        # Climb to the eldest basin that each has joined by this level.
        first_link = latest(links, first)
        second_link = latest(links, second)
        while _link_level(first_link) <= level:
            first = _link_elder(first_link)
            first_link = latest(links, first)
        while _link_level(second_link) <= level:
            second = _link_elder(second_link)
            second_link = latest(links, second)
        if first == second:
            return
        # The younger links to the elder. If another lane has changed its link meanwhile, try again.
        if _birth_order(places, slant, first) < _birth_order(places, slant, second):
            first, second = second, first
            first_link = second_link
        if replace_if_unchanged(links, first, first_link, _link(level, second)):
            first = _link_elder(first_link)
            level = _link_level(first_link)


@step
def _birth_order(places: Pointer, slant: Int, basin: Int) -> Word:
    """A number that is less for the elder of two basins. The basins' own numbers break ties."""
    return _link(level_of(places[basin], slant), basin)


@step
def _link(level: Int, elder: Int) -> Word:
    return (uint64(level) << LEVEL_SHIFT) | uint64(elder)


@step
def _link_level(link: Word) -> Int:
    return int32(link >> LEVEL_SHIFT)


@step
def _link_elder(link: Word) -> Int:
    return int32(link)
