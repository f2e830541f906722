"""Fast engine, step 3: pair births with deaths by the elder rule, which gives the bars.

Saddles alone give the components of the space around the surface. By Alexander duality their bars,
reversed, are the finite H1 bars of the opposite plane. Adding the pinches gives this plane's H0 bars.
The H1 bars that never die are what is then left in the `tallies`.
"""

from typing import TypeAlias

import numpy as np
from numpy import int32, uint64

from gpu_topsig.backend.devices import Device, to_host
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array, Int, Pointer, atomic_add, block, blocks, lane, lanes, tail
from gpu_topsig.backend.tables import job_table
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.bar_keys import DIMENSIONS, H0, H1, bar_key
from gpu_topsig.topology.cubical.graphs import (
    BASINS,
    OUTSIDE,
    PINCHES,
    SADDLES,
    SLANTS,
    Graphs,
    basin_places,
    colour_of,
    opposite_of,
    plane_of,
)
from gpu_topsig.topology.cubical.merge_trees import (
    NEVER_MERGED,
    WAITING_FIELDS,
    Tree,
    birth_level,
    death_level,
    merge_edges,
    start_tree,
)

# The job table of both kernels, with a job for each graph and slant.
GRAPH_START, LINKS_START, LIST_START, LAST_LEVEL, TALLY_START, OPPOSITE_TALLY_START, SOLID, JOB_FIELDS = range(8)

# Where bars go: their keys, and how many there are so far.
Output: TypeAlias = tuple[Pointer, Pointer]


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
