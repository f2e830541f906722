"""Fast engine, for any direction: the bars and the Euler curve, from what its octant shares.

A direction gives each of the octant's vertices a height. Their ranks are whole levels, by which `pairing` works as it
does for the eight planes: the land gives H0, the water gives the finite H1 bars and H2, and the Euler characteristic
gives the loops that last.
"""

from collections.abc import Iterable

import numpy as np
from numpy import int32, int64, uint64

from gpu_topsig.backend.devices import Device, to_host
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array, Int, Pointer, atomic_add, barrier, block, blocks, lane, lanes, tail
from gpu_topsig.backend.tables import job_table
from gpu_topsig.topology.bars import BIRTH, DEATH
from gpu_topsig.topology.cubical.graphs import BASIN, EDGE_FIELDS, FIRST_END, PLACE, SADDLES, SECOND_END
from gpu_topsig.topology.cubical.octants import Graph, Octant, Octants
from gpu_topsig.topology.cubical.pairing import (
    H1,
    H2,
    LOOKED_UP,
    NEVER_MERGED,
    WAITING_FIELDS,
    Tree,
    add_components,
    add_lasting_loops,
    add_reversed_bars,
    merge_edges,
    start_tree,
)

RANK_BITS = 31  # a key has a dimension, and then two ranks
FIRST_KEYS = np.array([H1, H2], uint64) << uint64(2 * RANK_BITS)
BYTES_A_VERTEX = 256  # of working memory for each direction, and more, so that a CPU's batch stays in its cache

# The job table of `pair_by_height`, with a job for each direction.
VERTICES, ROW_START, LEVELS_START, LINKS_START, LIST_START, KEYS_START, JOB_FIELDS = range(7)


def heights(coordinates: Iterable[Array], directions: Array) -> Array:
    """The dot products (direction, ...), added up one axis at a time, so that every engine and device rounds alike."""
    terms = (directions[:, axis].reshape(-1, *[1] * values.ndim) * values for axis, values in enumerate(coordinates))
    total = next(terms)
    for term in terms:
        total = total + term
    return total


def direction_bars(octants: Octants, spacing: np.ndarray) -> list[list[np.ndarray]]:
    """For each direction, the bars (bar, 2) of H0, H1 and H2, in order of birth and then death."""
    bars: dict[int, list[np.ndarray]] = {}
    for chosen, signs in octants:
        found = _octant_bars(octants[signs], octants.directions[chosen], spacing, octants.device)
        bars.update(zip(chosen.tolist(), found, strict=True))
    return [bars[index] for index in range(len(bars))]


def plane_bars(octants: Octants) -> list[tuple[list[np.ndarray], float]]:
    """The same for planes, whose levels count from where they touch the bounding box. Each has its greatest level."""
    bars = direction_bars(octants, np.ones(3))
    origins, tops = np.empty((2, len(bars)))
    for chosen, signs in octants:
        # Whatever lies farthest toward a side starts something, for every octant on that side.
        near, far = octants[signs].vertices, octants[tuple(-sign for sign in signs)].vertices
        corner = np.where(np.array(signs) > 0, near.min(axis=1), near.max(axis=1))
        origins[chosen] = octants.directions[chosen] @ corner
        tops[chosen] = (octants.directions[chosen] @ far).max(axis=1)
    planes = zip(bars, origins, tops, strict=True)
    return [([diagram - origin for diagram in diagrams], top - origin) for diagrams, origin, top in planes]


def euler_curves(octants: Octants, spacing: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The Euler characteristic (direction, level) of all that is no higher than each level. The levels must rise."""
    curves = np.empty((len(octants.directions), len(levels)), np.int64)
    for chosen, signs in octants:
        octant = octants[signs]
        coordinates, steps = octant.vertices * spacing[:, None], octant.euler_steps.astype(float)
        for index in chosen:
            first_levels = np.searchsorted(levels, heights(coordinates, octants.directions[[index]])[0])
            curves[index] = np.bincount(first_levels, steps, len(levels) + 1)[:-1].cumsum()
    return curves


def _octant_bars(octant: Octant, directions: np.ndarray, spacing: np.ndarray, device: Device) -> list[list[np.ndarray]]:
    xp = device.xp
    vertices = len(octant.euler_steps)
    coordinates = list(device.upload(octant.vertices * spacing[:, None]))
    # The table of levels has the outside's, then each vertex's from the near side, and then from the far side.
    shared = [_record(octant.land, first_place=1), _record(octant.water, first_place=1 + vertices), octant.euler_steps]
    land, water, euler_steps = map(device.upload, shared)
    basins = len(octant.land.basins) + len(octant.water.basins)
    edges = len(octant.land.edges) + len(octant.water.edges)
    max_bars = 2 * basins - int(octant.euler_steps.sum())  # lasting loops are pieces + cavities - Euler characteristic

    def pair_batch(batch: slice) -> list[list[np.ndarray]]:
        all_heights = heights(coordinates, device.upload(directions[batch]))
        jobs = np.arange(len(all_heights))
        levels, level_starts = device.scratch(np.full_like(jobs, 3 * vertices + 1), int32)
        links, link_starts = device.scratch(np.full_like(jobs, basins + 2), uint64)
        lists, list_starts = device.scratch(np.full_like(jobs, WAITING_FIELDS * edges + 1), int32)
        fields: dict[int, int | np.ndarray] = {
            VERTICES: vertices,
            ROW_START: jobs * vertices,
            LEVELS_START: level_starts,
            LINKS_START: link_starts,
            LIST_START: list_starts,
            KEYS_START: jobs * max_bars,
        }
        order = all_heights.argsort(axis=1)
        ranked = xp.empty(all_heights.shape)
        keys, counts = xp.empty((len(jobs), max_bars), uint64), xp.zeros(len(jobs), int32)
        inputs = device.upload(job_table(fields)), land, water, euler_steps, all_heights, order
        device.launch(pair_by_height, len(jobs), 128, *inputs, levels, links, lists, ranked, keys, counts)
        found = zip(to_host(keys), to_host(counts), to_host(ranked), strict=True)
        return [_unpacked(row[:count], heights_by_rank) for row, count, heights_by_rank in found]

    batches = device.map_batches(pair_batch, np.full(len(directions), BYTES_A_VERTEX * vertices))
    return [bars for batch in batches for bars in batch]


def _record(graph: Graph, first_place: int) -> np.ndarray:
    """A graph as `graphs` lays it out. Its edges all count as saddles, and its places are in the table of levels."""
    edges = np.zeros((len(graph.edges), EDGE_FIELDS), int32)
    edges[:, FIRST_END + BASIN], edges[:, SECOND_END + BASIN] = graph.ends
    edges[:, PLACE] = first_place + graph.edges
    basins = np.append(0, first_place + graph.basins)
    header = [len(basins), len(edges), 0, len(basins), len(edges)]
    return np.concatenate([header, basins, edges.ravel()], dtype=int32)


def _unpacked(keys: np.ndarray, heights_by_rank: np.ndarray) -> list[np.ndarray]:
    """The bars of each dimension that one direction's keys stand for."""
    keys.sort()
    bars = np.empty((len(keys), 2))
    write_bars(keys, heights_by_rank, bars)
    loops, cavities = keys.searchsorted(FIRST_KEYS).tolist()
    return [bars[:loops], bars[loops:cavities], bars[cavities:]]


@kernel
def write_bars(keys: Array, heights_by_rank: Array, bars: Array) -> None:
    """This one runs on the CPU alone."""
    for index in range(len(keys)):
        key = int64(keys[index])
        death = key & NEVER_MERGED
        bars[index, BIRTH] = heights_by_rank[(key >> RANK_BITS) & NEVER_MERGED]
        bars[index, DEATH] = np.inf if death == NEVER_MERGED else heights_by_rank[death]


@kernel
def pair_by_height(
    jobs: Int,
    table: Array,
    land: Array,
    water: Array,
    euler_steps: Array,
    all_heights: Array,
    orders: Array,
    scratch: Array,
    links: Array,
    lists: Array,
    all_ranked: Array,
    keys: Array,
    counts: Array,
) -> None:
    """Write each direction's heights in rising order to `all_ranked`, and its bars, by those ranks, to `keys`."""
    for job in range(block(), jobs, blocks()):
        entry = tail(table, JOB_FIELDS * job)
        vertices = int32(entry[VERTICES])
        order = tail(orders, entry[ROW_START])
        ranked = tail(all_ranked, entry[ROW_START])
        levels = tail(scratch, entry[LEVELS_START])
        tally = tail(levels, 2 * vertices + 1)
        last_level = int32(vertices - 1)

        levels[0] = 0  # the outside's
        for rank in range(lane(), vertices, lanes()):
            ranked[rank] = all_heights[entry[ROW_START] + order[rank]]
            tally[rank] = 0
        barrier()
        for rank in range(lane(), vertices, lanes()):
            level = _first_of_equals(ranked, rank)
            levels[1 + order[rank]] = level
            levels[1 + vertices + order[rank]] = last_level - level
            atomic_add(tally, level, -euler_steps[order[rank]])

        waiting = tail(lists, entry[LIST_START])
        output = tail(keys, entry[KEYS_START]), tail(counts, job), int32(RANK_BITS)
        tree_links = tail(links, entry[LINKS_START])
        add_components(_merged(tail(land, 0), tree_links, levels, waiting), 0, 0, tally, output)
        barrier()
        add_reversed_bars(_merged(tail(water, 0), tree_links, levels, waiting), 0, H2, last_level, tally, output)
        barrier()
        add_lasting_loops(0, last_level, tally, output)


@step
def _merged(graph: Pointer, links: Pointer, levels: Pointer, waiting: Pointer) -> Tree:
    tree = graph, links, int32(LOOKED_UP), levels
    start_tree(tree)
    merge_edges(tree, SADDLES, waiting)
    return tree


@step
def _first_of_equals(ranked: Pointer, rank: Int) -> Int:
    """The least rank that has the same height."""
    low = int32(0)
    high = int32(rank)
    if rank > 0 and ranked[rank - 1] < ranked[rank]:
        low = high
    while low < high:
        middle = int32((low + high) >> 1)
        if ranked[middle] < ranked[rank]:
            low = int32(middle + 1)
        else:
            high = middle
    return low
