"""Fast engine, for any direction: the bars, from what its octant shares.

A direction gives each of the octant's items a height. The bars have to be sorted by those anyway, so the edges are too,
and a plain union-find takes them in order. The land, from the bottom up, gives H0. The water, from the top down, gives
the finite H1 bars and H2. The loops that last start at the saddles at which neither land nor water is joined.
"""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from numpy import float64, int32, int64

from gpu_topsig.backend.devices import to_host
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import (
    Array,
    Int,
    Pointer,
    barrier,
    block,
    blocks,
    either,
    infinity,
    lane,
    lanes,
    product,
    tail,
)
from gpu_topsig.backend.tables import job_table
from gpu_topsig.topology.cubical.graphs import OUTSIDE
from gpu_topsig.topology.cubical.octants import Octant, Octants, opposite

DIMENSIONS = 3
BYTES_AN_ITEM = 80  # of working memory, for each direction
NUMBERS_AN_ITEM = 5  # of a job's scratch: a height, a death, a pair and an edge that joins nothing
KEY_BITS = 58  # for a rounded height and then an item. The bits above them keep the three sorted lists apart
UP, DOWN = 1, -1
MAX_MOVES = 16  # of one pair, in a list that counts as nearly sorted

# The job table of `make_keys` and `pair_by_height`, with a job for each direction.
(
    FIRST_LAND_BASIN,
    FIRST_LAND_EDGE,
    FIRST_WATER_EDGE,
    ITEMS,
    ITEM_BITS,
    LAND_HAS_PINCHES,
    KEYS_START,
    SCRATCH_START,
    PARENTS_START,
    BARS_START,
    JOB_FIELDS,
) = range(11)

# Each edge's two basins, by its item; and each basin's parent, its height, and the height at which it last met another.
Forest: TypeAlias = tuple[Pointer, Pointer, Pointer, Pointer]
# Numbers, or pairs of them, in rising order, and how many there are.
Rising: TypeAlias = tuple[Pointer, Int]


def heights(coordinates: Iterable[Array], directions: Array) -> Array:
    """The dot products (direction, ...), added up one axis at a time, so that every engine and device rounds alike."""
    terms = (directions[:, axis].reshape(-1, *[1] * values.ndim) * values for axis, values in enumerate(coordinates))
    total = next(terms)
    for term in terms:
        total = total + term
    return total


def direction_bars(octants: Octants) -> list[list[np.ndarray]]:
    """For each direction, the bars (bar, 2) of H0, H1 and H2, in order of birth and then death."""
    bars: dict[int, list[np.ndarray]] = {}
    for chosen, signs in octants:
        bars.update(zip(chosen.tolist(), _octant_bars(octants, octants[signs], chosen), strict=True))
    return [bars[index] for index in range(len(bars))]


def plane_bars(octants: Octants) -> list[tuple[list[np.ndarray], float]]:
    """The same for planes, whose levels count from where they touch the bounding box. Each has its greatest level."""
    bars = direction_bars(octants)
    origins, tops = np.empty((2, len(bars)))
    for chosen, signs in octants:
        # Whatever lies farthest toward a side starts something, for every octant on that side.
        near, far = octants[signs].land_basins, octants[opposite(signs)].land_basins
        corner = np.where(np.array(signs) > 0, near.min(axis=1), near.max(axis=1))
        origins[chosen] = octants.directions[chosen] @ corner
        tops[chosen] = (octants.directions[chosen] @ far).max(axis=1)
    planes = zip(bars, origins, tops, strict=True)
    return [([diagram - origin for diagram in diagrams], top - origin) for diagrams, origin, top in planes]


def _octant_bars(octants: Octants, octant: Octant, chosen: np.ndarray) -> list[list[np.ndarray]]:
    device, xp = octants.device, octants.device.xp
    vertices, ends = device.upload(octant.vertices), device.upload(octant.ends if len(octant.ends) else [np.int32(0)])
    items = vertices.shape[1]
    sorted_items = items - octant.first_land_basin

    def pair_batch(batch: slice) -> list[list[np.ndarray]]:
        directions = octants.directions[chosen[batch]]
        jobs = np.arange(len(directions))
        scratch, scratch_starts = device.scratch(np.full(len(jobs), NUMBERS_AN_ITEM * items), float64)
        parents, parent_starts = device.scratch(np.full(len(jobs), octant.first_land_edge), int32)
        fields: dict[int, int | np.ndarray] = {
            FIRST_LAND_BASIN: octant.first_land_basin,
            FIRST_LAND_EDGE: octant.first_land_edge,
            FIRST_WATER_EDGE: octant.first_water_edge,
            ITEMS: items,
            ITEM_BITS: items.bit_length(),
            LAND_HAS_PINCHES: octants.kind.land.joins_at_pinches,
            KEYS_START: jobs * sorted_items,
            SCRATCH_START: scratch_starts,
            PARENTS_START: parent_starts,
            BARS_START: jobs * 2 * items,
        }
        inputs = device.upload(job_table(fields)), vertices, device.upload(directions)
        keys = xp.empty((len(jobs), sorted_items), int64)
        device.launch(make_keys, len(jobs), 128, *inputs, device.upload(abs(directions) @ octants.extents), keys)
        keys.sort(axis=1)
        bars, stops = xp.empty((len(jobs), items, 2)), xp.empty((len(jobs), DIMENSIONS), int32)
        device.launch(pair_by_height, len(jobs), 32, *inputs, ends, keys, scratch, parents, bars, stops)
        found = zip(to_host(bars), to_host(stops).tolist(), strict=True)
        return [[row[:h0].copy(), row[h0:h1].copy(), row[h1:h2].copy()] for row, (h0, h1, h2) in found]

    batches = device.map_batches(pair_batch, np.full(len(chosen), BYTES_AN_ITEM * items))
    return [bars for batch in batches for bars in batch]


@step
def height_of(vertices: Pointer, items: Int, item: Int, direction: tuple[float, float, float]) -> float:
    """As `heights` rounds it, and never minus zero."""
    later, down, right = direction
    first_two = product(later, vertices[item]) + product(down, vertices[items + item])
    return first_two + product(right, vertices[2 * items + item]) + 0.0


@step
def direction_at(directions: Pointer, number: Int) -> tuple[float, float, float]:
    return directions[3 * number], directions[3 * number + 1], directions[3 * number + 2]


@kernel
def make_keys(jobs: Int, table: Array, vertices: Array, directions: Array, reaches: Array, all_keys: Array) -> None:
    """Write numbers that sort the land's basins, its edges and the water's edges, each by a rounded height.

    Sorting those takes a third of the time that finding the order of the heights would. No height passes `reaches`.
    """
    for job in range(block(), jobs, blocks()):
        entry = tail(table, JOB_FIELDS * job)
        direction = direction_at(tail(directions, 0), job)
        items, bits = entry[ITEMS], entry[ITEM_BITS]
        span = float64(int64(1) << (KEY_BITS - bits))
        scale = span / reaches[job]
        for kind in range(3):
            first = entry[FIRST_LAND_BASIN + kind]
            points = tail(vertices, first)
            keys = tail(all_keys, entry[KEYS_START] + first - entry[FIRST_LAND_BASIN])
            middle = span * (4 * kind + 2)
            for index in range(int64(lane()), entry[FIRST_LAND_BASIN + kind + 1] - first, int64(lanes())):
                rounded = int64(height_of(points, items, index, direction) * scale + middle)
                keys[index] = (rounded << bits) | (first + index)


@kernel
def pair_by_height(
    jobs: Int,
    table: Array,
    vertices: Array,
    directions: Array,
    ends: Array,
    all_keys: Array,
    scratch: Array,
    all_parents: Array,
    all_bars: Array,
    stops: Array,
) -> None:
    """Write each direction's bars in order, and where those of each dimension stop. One lane does the pairing."""
    for job in range(block(), jobs, blocks()):
        entry = tail(table, JOB_FIELDS * job)
        direction = direction_at(tail(directions, 0), job)
        items = entry[ITEMS]
        item_heights = tail(scratch, entry[SCRATCH_START])
        parents = tail(all_parents, entry[PARENTS_START])
        for item in range(int64(lane()), items, int64(lanes())):
            item_heights[item] = height_of(tail(vertices, 0), items, item, direction)
        for basin in range(lane(), int32(entry[FIRST_LAND_EDGE]), lanes()):
            parents[basin] = basin
        barrier()

        # From the land's first basin on, each place gets a pair: the height and the item that the keys put there.
        pairs = tail(item_heights, 2 * items)
        keys = tail(all_keys, entry[KEYS_START] - entry[FIRST_LAND_BASIN])
        item_mask = (int64(1) << entry[ITEM_BITS]) - 1
        for place in range(entry[FIRST_LAND_BASIN] + lane(), items, int64(lanes())):
            ranked = keys[place] & item_mask
            _write_pair(pairs, place, item_heights[ranked], float64(ranked))
        barrier()

        if lane() == 0:
            forest = tail(ends, -2 * entry[FIRST_LAND_EDGE]), parents, item_heights, tail(item_heights, items)
            bars = tail(all_bars, entry[BARS_START])
            _find_bars(entry, forest, pairs, tail(pairs, 2 * items), bars, tail(stops, DIMENSIONS * job))


@step
def _find_bars(entry: Pointer, forest: Forest, pairs: Pointer, spare: Pointer, bars: Pointer, stops: Pointer) -> None:
    land_basins = sorted_pairs(pairs, entry[FIRST_LAND_BASIN], entry[FIRST_LAND_EDGE])
    land_edges = sorted_pairs(pairs, entry[FIRST_LAND_EDGE], entry[FIRST_WATER_EDGE])
    water_edges = sorted_pairs(pairs, entry[FIRST_WATER_EDGE], entry[ITEMS])
    land_joins, land_cycles = _join(forest, land_edges, UP, tail(spare, entry[FIRST_LAND_EDGE]))
    water_joins, water_cycles = _join(forest, water_edges, DOWN, tail(spare, entry[FIRST_WATER_EDGE]))
    cycles, joins = land_cycles, water_joins
    if entry[LAND_HAS_PINCHES]:  # then it is the water that has each saddle once, and nothing else
        cycles, joins = water_cycles, land_joins
    lasting = _without(cycles, joins)

    components = _write_components(forest, land_basins, bars)
    loops = components + _write_loops(water_joins, lasting, tail(bars, 2 * int64(components)))
    cavities = loops + _write_cavities(forest, entry[FIRST_LAND_BASIN], tail(bars, 2 * int64(loops)))
    sorted_pairs(bars, 0, components)
    sorted_pairs(bars, components, loops)
    sorted_pairs(bars, loops, cavities)
    stops[0] = components
    stops[1] = loops
    stops[2] = cavities


@step
def _join(forest: Forest, edges: Rising, way: Int, cycles: Pointer) -> tuple[Rising, Rising]:
    """Take the edges, going UP or DOWN, under the elder rule. Returns the joins, and the heights of the other edges.

    A join is the pair of its height and the younger basin's, and overwrites the edges. There is no branch on whether an
    edge joins, which a CPU could not guess: it is written to both lists, and only one of them grows.
    """
    ends, parents, item_heights, deaths = forest
    pairs, count = edges
    item_heights[OUTSIDE] = -way * infinity()
    start = int64(0 if way == UP else count - 1)
    next_join = start
    next_cycle = start
    for rank in range(int64(count)):
        place = start + way * rank
        height = pairs[2 * place]
        edge = int64(pairs[2 * place + 1])
        first_end, second_end = ends[2 * edge], ends[2 * edge + 1]
        first = _root(parents, first_end)
        second = _root(parents, second_end)
        first_is_elder = way * item_heights[first] <= way * item_heights[second]
        younger = either(first_is_elder, second, first)
        elder = either(first_is_elder, first, second)
        parents[first_end] = elder
        parents[second_end] = elder
        parents[younger] = elder
        deaths[younger] = height
        _write_pair(pairs, next_join, height, item_heights[younger])
        cycles[next_cycle] = height
        next_join += way * int32(first != second)
        next_cycle += way * int32(first == second)
    joins = int32(way * (next_join - start))
    others = int32(count - joins)
    if way == UP:
        return (pairs, joins), (cycles, others)
    return (tail(pairs, 2 * int64(others)), joins), (tail(cycles, joins), others)


@step
def _root(parents: Pointer, basin: Int) -> Int:
    """The eldest basin of its component. The way there is halved."""
    root = parents[basin]
    while parents[root] != root:
        above = parents[parents[root]]
        parents[root] = above
        root = above
    return root


@step
def _without(cycles: Rising, joins: Rising) -> Rising:
    """The heights of the cycles, less one for each join of the other region. They overwrite the cycles."""
    cycle_heights, cycle_count = cycles
    join_pairs, join_count = joins
    kept = int32(0)
    for index in range(cycle_count):
        joined = int64(index - kept)
        if joined == join_count or cycle_heights[index] != join_pairs[2 * joined]:
            cycle_heights[kept] = cycle_heights[index]
            kept += 1
    return cycle_heights, kept


@step
def _write_components(forest: Forest, basins: Rising, bars: Pointer) -> Int:
    _ends, parents, _item_heights, deaths = forest
    pairs, basin_count = basins
    count = int32(0)
    for place in range(int64(basin_count)):
        basin = int32(pairs[2 * place + 1])
        count = _add_bar(bars, count, pairs[2 * place], infinity() if parents[basin] == basin else deaths[basin])
    return count


@step
def _write_loops(water_joins: Rising, lasting: Rising, bars: Pointer) -> Int:
    """Merge the two lists, by birth."""
    finite, finite_count = water_joins
    births, lasting_count = lasting
    count = int32(0)
    taken = int64(0)
    for index in range(lasting_count + 1):
        birth = births[index] if index < lasting_count else infinity()
        while taken < finite_count and finite[2 * taken] <= birth:
            count = _add_bar(bars, count, finite[2 * taken], finite[2 * taken + 1])
            taken += 1
        count = _add_bar(bars, count, birth, infinity())
    return count


@step
def _write_cavities(forest: Forest, first_land_basin: Int, bars: Pointer) -> Int:
    """A cavity closes at the top of a piece of water that never joins the outside."""
    _ends, parents, item_heights, _deaths = forest
    count = int32(0)
    for basin in range(OUTSIDE + 1, int32(first_land_basin)):
        if parents[basin] == basin:
            count = _add_bar(bars, count, item_heights[basin], infinity())
    return count


@step
def _add_bar(bars: Pointer, count: Int, birth: float, death: float) -> Int:
    """Add a bar, unless it has no length, and return the new count."""
    _write_pair(bars, count, birth, death)
    return int32(count + int32(birth < death))


@step
def _write_pair(pairs: Pointer, place: Int, first: float, second: float) -> None:
    pairs[2 * int64(place)] = first
    pairs[2 * int64(place) + 1] = second


@step
def sorted_pairs(all_pairs: Pointer, start: Int, stop: Int) -> Rising:
    """Sort some pairs that are usually all but sorted. If they are not, as after many ties, it is Shell's sort."""
    pairs = tail(all_pairs, 2 * int64(start))
    count = int32(stop - start)
    gap = int32(1)
    max_moves = int32(MAX_MOVES)
    while gap > 0:
        if _insert_each(pairs, count, gap, max_moves):
            gap = int32(0 if gap == 1 else max(int64(1), int64(gap) * 4 // 9))
        else:
            gap = int32(count >> 1)
            max_moves = count
    return pairs, count


@step
def _insert_each(pairs: Pointer, count: Int, gap: Int, max_moves: Int) -> bool:
    """Sort the pairs that lie `gap` apart by insertion. It gives up, and says so, once one has moved too far."""
    for index in range(int64(gap), int64(count)):
        first = pairs[2 * index]
        second = pairs[2 * index + 1]
        place = index
        while place >= gap and _comes_before(first, second, tail(pairs, 2 * (place - gap))):
            _write_pair(pairs, place, pairs[2 * (place - gap)], pairs[2 * (place - gap) + 1])
            place -= gap
            _write_pair(pairs, place, first, second)
        if index - place > max_moves:
            return False
    return True


@step
def _comes_before(first: float, second: float, other: Pointer) -> bool:
    return (first < other[0]) | ((first == other[0]) & (second < other[1]))
