"""Fast engine, step 3: pair births with deaths by the elder rule.

The union-find is a triplet merge tree (Smirnov and Morozov, "Triplet Merge Trees"). Each basin links to an
elder one at the level where they meet. It takes edges in any order, so lanes share one tree.

Saddles alone give the components of the space around the surface. By Alexander duality their bars,
reversed, are the finite H1 bars of the opposite plane. Adding the pinches gives this plane's H0 bars.
"""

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
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.basins import BASINS, HEADER, PINCHES, SADDLES, Graphs, edge_at

HALF = uint64(32)


def pair_basins(graphs: Graphs, solid: bool, device: Device) -> Array:
    """Every bar of the eight planes, in no order, as `segment << 32 | birth << 16 | death`.

    Segments count through (stack, plane, dimension).
    """
    xp, tally = device.xp, graphs.tally
    links, link_starts = device.scratch(graphs.basins.repeat(2), uint64)
    options = np.broadcast_to([tally.shape[2], solid], (len(link_starts), 2))
    table = np.column_stack([graphs.starts.repeat(2), graphs.extents.repeat(2, axis=0), link_starts, options])
    bars, count = xp.empty(4 * int(graphs.basins.sum()), uint64), xp.zeros(1, int32)
    device.launch(pair, len(table), 128, device.upload(table), graphs.records, links, tally, bars, count)
    # What the Euler characteristic has left unexplained are the H1 classes that never die.
    loops = xp.empty(0 if solid else int(tally.sum()), uint64)
    if len(loops):
        levels = device.upload(np.array([tally.shape[2]]))
        device.launch(list_loops, 8 * len(tally), 64, levels, tally, loops, xp.zeros(1, int32))
    return xp.concatenate([bars[: int(to_host(count)[0])], loops])


@step
def _level(place: Int, slant: Int) -> Int:
    return int32((place & 32767) + slant * ((place >> 15) & 32767))


@step
def _link(level: Int, elder: Int) -> Word:
    return (uint64(level) << HALF) | uint64(elder)


@step
def _merge(links: Pointer, places: Pointer, slant: Int, first: Int, second: Int, level: Int) -> None:
    """Join two basins at a level. A link that this displaces is then joined anew, at its own level."""
    while level != NEVER:
        link, other = latest(links, first), latest(links, second)
        while int32(link >> HALF) <= level:
            first = int32(link)
            link = latest(links, first)
        while int32(other >> HALF) <= level:
            second = int32(other)
            other = latest(links, second)
        if first == second:
            return
        if _link(_level(places[first], slant), first) < _link(_level(places[second], slant), second):
            first, second, link = second, first, other
        if replace_if_unchanged(links, first, link, _link(level, second)):
            first, level = int32(link), int32(link >> HALF)


@step
def _merge_edges(links: Pointer, graph: Pointer, kind: Int, slant: Int) -> None:
    barrier()
    for index in range(lane(), graph[kind], lanes()):
        edge = edge_at(graph, kind, index)
        _merge(links, tail(graph, HEADER), slant, edge[0], edge[1], _level(edge[2], slant))
    barrier()


@step
def _add_bar(bars: Array, count: Array, segment: Int, birth: Int, death: Int) -> None:
    bars[atomic_add(count, 0, 1)] = (uint64(segment) << HALF) | (uint64(birth) << uint64(16)) | uint64(death)


@kernel
def pair(jobs: Int, table: Array, records: Array, scratch: Array, tally: Array, bars: Array, count: Array) -> None:
    for job in range(block(), jobs, blocks()):
        entry, slant, quadrant = tail(table, 6 * job), job & 1, (job >> 1) & 3
        graph, links, levels, solid = tail(records, entry[0]), tail(scratch, entry[3]), entry[4], entry[5]
        farthest = int32(entry[1] + slant * entry[2])
        plane = (job & ~7) + (4 + (quadrant ^ 2) if slant else quadrant)
        loops, opposite_loops = tail(tally, plane * levels), tail(tally, (plane ^ 1) * levels)
        for basin in range(lane(), graph[BASINS], lanes()):
            links[basin] = _link(NEVER, basin)
        _merge_edges(links, graph, SADDLES, slant)
        for basin in range(1 + lane(), graph[BASINS], lanes()):
            birth, death = _level(graph[HEADER + basin], slant), int32(latest(links, basin) >> HALF)
            if death > birth and not solid:
                atomic_add(opposite_loops, farthest - birth, 1)  # a loop dies there, or a cavity closes
                if death != NEVER:
                    atomic_add(opposite_loops, farthest - death, -1)
                    _add_bar(bars, count, 2 * (plane ^ 1) + 1, farthest - death, farthest - birth)
        _merge_edges(links, graph, PINCHES, slant)
        for basin in range(1 + lane(), graph[BASINS], lanes()):
            birth, death = _level(graph[HEADER + basin], slant), int32(latest(links, basin) >> HALF)
            if death > birth and graph[HEADER + basin] >> 30 >= solid:
                _add_bar(bars, count, 2 * plane, birth, death)
                atomic_add(loops, birth, 1)
                if death != NEVER:
                    atomic_add(loops, death, -1)


@kernel
def list_loops(jobs: Int, levels: Array, tally: Array, bars: Array, count: Array) -> None:
    for plane in range(block(), jobs, blocks()):
        for birth in range(lane(), int32(levels[0]), lanes()):
            for _ in range(tally[int64(plane) * levels[0] + birth]):
                _add_bar(bars, count, 2 * plane + 1, birth, NEVER)
