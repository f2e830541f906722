"""Fast engine, for any direction: the bars, from what its octant shares.

A direction gives each item of the octant's two graphs a height. Basins and edges are sorted by it, and a plain
union-find takes the edges in order. The land gives H0, and a loop starts at each saddle that joins no land. The water
is turned upside down, so that it is swept from the top. It ends the loops at whose saddles it joins, and gives H2.
"""

from collections.abc import Iterable
from itertools import accumulate
from typing import TypeAlias

import numpy as np
from numpy import float64, int32, int64, uint32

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
from gpu_topsig.topology.cubical.octants import Octants, Signs, opposite

DIMENSIONS = 3
BYTES_AN_ITEM = 80  # of working memory, for each direction
NUMBERS_AN_ITEM = 5  # of a job's scratch: a height, and a place in two lists of heights and in one of pairs
SPARE_ITEMS = 2  # in every list of a job's scratch, for the outside and for writes that are thrown away
MAX_SHORT_LIST = 1 << 15  # a longer list has keys of two words, since one would leave too few bits for the heights
KEY_REACH = 2e9  # the greatest rounded height, which fits a word of 32 bits
MAX_MOVES = 16  # of one pair, in a list that counts as nearly sorted
_NO_EDGE = np.zeros((1, 2), uint32)  # a kernel cannot be given an empty array

# The items are in four lists, each of which is sorted by itself.
LAND_BASINS, LAND_EDGES, WATER_BASINS, WATER_EDGES, LISTS = range(5)

# The job table of `make_keys` and `pair_by_height`, with a job for each direction. It opens with the lists' starts.
(
    ITEMS,
    LAND_BASIN_KEYS_START,
    LAND_EDGE_KEYS_START,
    WATER_BASIN_KEYS_START,
    WATER_EDGE_KEYS_START,
    KEY_WORDS,
    INDEX_MASK,
    LAND_HAS_PINCHES,
    SCRATCH_START,
    FOREST_START,
    BARS_START,
    JOB_FIELDS,
) = range(LISTS, LISTS + 12)

# One of the lists: its keys in order of height, its heights by index, its length, and the mask of a key's index.
Ranked: TypeAlias = tuple[Pointer, Pointer, Int, Int]
# Basins go by their rank, so that the elder of two is the lesser, and the outside is 0. This has, for each basin's
# number, the rank of some basin in its component; and for each rank, its parent's.
Forest: TypeAlias = tuple[Pointer, Pointer]
# Heights, or pairs of them, and how many there are.
Listed: TypeAlias = tuple[Pointer, Int]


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
        bars.update(zip(chosen.tolist(), _octant_bars(octants, signs, chosen), strict=True))
    return [bars[index] for index in range(len(bars))]


def plane_bars(octants: Octants) -> list[tuple[list[np.ndarray], float]]:
    """The same for planes, whose levels count from where they touch the bounding box. Each has its greatest level."""
    bars = direction_bars(octants)
    origins, tops = np.empty((2, len(bars)))
    for chosen, signs in octants:
        # Whatever lies farthest toward a side starts something, for every octant on that side.
        near, far = (land.vertices[:, : land.basin_count] for land in map(octants.land, [signs, opposite(signs)]))
        corner = np.where(np.array(signs) > 0, near.min(axis=1), near.max(axis=1))
        origins[chosen] = octants.directions[chosen] @ corner
        tops[chosen] = (octants.directions[chosen] @ far).max(axis=1)
    planes = zip(bars, origins, tops, strict=True)
    return [([diagram - origin for diagram in diagrams], top - origin) for diagrams, origin, top in planes]


def _octant_bars(octants: Octants, signs: Signs, chosen: np.ndarray) -> list[list[np.ndarray]]:
    device, xp = octants.device, octants.device.xp
    land, water = octants.land(signs), octants.water(signs)
    vertices = device.upload(np.concatenate([land.vertices, -water.vertices], axis=1))
    ends = device.upload(np.concatenate([land.ends, water.ends, _NO_EDGE]))
    lengths = land.basin_count, len(land.ends), water.basin_count, len(water.ends)
    *first_items, items = accumulate(lengths, initial=0)
    # A GPU always has two, so that its self-check, which is small, goes the same way as any shape.
    key_words = 1 if device.kind == "cpu" and max(lengths) < MAX_SHORT_LIST else 2

    def pair_batch(batch: slice) -> list[list[np.ndarray]]:
        directions = octants.directions[chosen[batch]]
        count = len(directions)
        jobs = np.arange(count)
        room = np.full(count, items + SPARE_ITEMS)
        scratch, scratch_starts = device.scratch(NUMBERS_AN_ITEM * room, float64)
        forests, forest_starts = device.scratch(2 * room, uint32)
        key_starts = key_words * (count * np.array(first_items)[:, None] + np.multiply.outer(lengths, jobs))
        fields: dict[int, int | np.ndarray] = {
            **dict(enumerate(first_items)),
            ITEMS: items,
            **dict(enumerate(key_starts, LAND_BASIN_KEYS_START)),
            KEY_WORDS: key_words,
            INDEX_MASK: (1 << max(lengths).bit_length()) - 1,
            LAND_HAS_PINCHES: octants.kind.land.joins_at_pinches,
            SCRATCH_START: scratch_starts,
            FOREST_START: forest_starts,
            BARS_START: 2 * items * jobs,
        }
        inputs = device.upload(job_table(fields)), vertices, device.upload(directions)
        keys = xp.empty(count * items, int32 if key_words == 1 else int64)
        words = keys.view(int32)
        device.launch(make_keys, count, 128, *inputs, device.upload(abs(directions) @ octants.extents), words)
        for first, length in zip(first_items, lengths, strict=True):
            if length:
                keys[count * first : count * (first + length)].reshape(count, length).sort(axis=1)
        bars, stops = xp.empty((count, items, 2)), xp.empty((count, DIMENSIONS), int32)
        device.launch(pair_by_height, count, 32, *inputs, ends, words, scratch, forests, bars, stops)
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
    """Write whole numbers that sort each list by a rounded height, and have an item's index in their lowest bits.

    Sorting those takes a fraction of the time that finding the order of the heights would. No height passes `reaches`.
    """
    for job in range(block(), jobs, blocks()):
        entry = tail(table, JOB_FIELDS * job)
        direction = direction_at(tail(directions, 0), job)
        scale = KEY_REACH / reaches[job]
        items, is_short, height_mask = entry[ITEMS], entry[KEY_WORDS] == 1, int32(~entry[INDEX_MASK])
        for number in range(LISTS):
            points = tail(vertices, entry[number])
            keys = tail(all_keys, entry[LAND_BASIN_KEYS_START + number])
            for index in range(int64(lane()), entry[number + 1] - entry[number], int64(lanes())):
                rounded = int32(height_of(points, items, index, direction) * scale)
                if is_short:
                    keys[index] = int32((rounded & height_mask) | index)
                else:
                    keys[2 * index] = int32(index)
                    keys[2 * index + 1] = rounded


@kernel
def pair_by_height(
    jobs: Int,
    table: Array,
    vertices: Array,
    directions: Array,
    ends: Array,
    keys: Array,
    scratch: Array,
    forests: Array,
    all_bars: Array,
    stops: Array,
) -> None:
    """Write each direction's bars in order, and where those of each dimension stop. One lane does the pairing."""
    for job in range(block(), jobs, blocks()):
        entry = tail(table, JOB_FIELDS * job)
        direction = direction_at(tail(directions, 0), job)
        items = entry[ITEMS]
        item_heights = tail(scratch, entry[SCRATCH_START])
        for item in range(int64(lane()), items, int64(lanes())):
            item_heights[item] = height_of(tail(vertices, 0), items, item, direction)
        barrier()
        if lane() == 0:
            labels = tail(forests, entry[FOREST_START])
            forest = labels, tail(labels, items + SPARE_ITEMS)
            bars, job_stops = tail(all_bars, entry[BARS_START]), tail(stops, DIMENSIONS * job)
            _find_bars(entry, tail(keys, 0), item_heights, tail(ends, 0), forest, bars, job_stops)


@step
def _find_bars(
    entry: Pointer, keys: Pointer, item_heights: Pointer, ends: Pointer, forest: Forest, bars: Pointer, stops: Pointer
) -> None:
    room = entry[ITEMS] + SPARE_ITEMS
    loop_births, land_joins, spare = (
        tail(item_heights, room),
        tail(item_heights, 2 * room),
        tail(item_heights, 3 * room),
    )
    land_basins = _ranked(entry, LAND_BASINS, keys, item_heights, spare)
    land_edges = _ranked(entry, LAND_EDGES, keys, item_heights, spare)
    # Where the land joins at pinches, it is the water that has each saddle once and nothing else.
    has_pinches = entry[LAND_HAS_PINCHES] != 0
    listed = tail(loop_births, room * entry[LAND_HAS_PINCHES])
    loop_count = _join_land(forest, land_basins, land_edges, ends, spare, listed, has_pinches)
    components = _write_components(land_basins, spare, bars)

    water_basins = _ranked(entry, WATER_BASINS, keys, item_heights, spare)
    water_edges = _ranked(entry, WATER_EDGES, keys, item_heights, spare)
    if has_pinches:
        loop_count = _list_others(water_edges, (land_joins, loop_count), loop_births)
    water_ends = tail(ends, 2 * (entry[WATER_BASINS] - entry[LAND_EDGES]))
    water_joins = _join_water(forest, water_basins, water_edges, water_ends, spare)
    loops = _write_loops((loop_births, loop_count), water_joins, bars, components)
    stops[0] = components
    stops[1] = loops
    stops[2] = _write_cavities(forest, water_basins, bars, loops)
    sort_pairs(bars, 0, components)  # only equal births can be out of order
    sort_pairs(bars, components, loops)


@step
def _ranked(entry: Pointer, number: Int, all_keys: Pointer, item_heights: Pointer, spare: Pointer) -> Ranked:
    """One of the lists, once the few items that rounding left out of order are put right."""
    keys = tail(all_keys, entry[LAND_BASIN_KEYS_START + number])
    count, index_mask = entry[number + 1] - entry[number], entry[INDEX_MASK]
    if entry[KEY_WORDS] == 2:
        for rank in range(count):
            keys[rank] = int32((keys[2 * rank + 1] & ~index_mask) | keys[2 * rank])
    ranked = keys, tail(item_heights, entry[number]), count, index_mask
    previous = -infinity()
    for rank in range(count):
        height = _height_at(ranked, rank)
        if height < previous:
            _sort_alike(ranked, rank, spare)
            height = _height_at(ranked, rank)
        previous = height
    return ranked


@step
def _sort_alike(ranked: Ranked, rank: Int, pairs: Pointer) -> None:
    """Sort by their true heights all the items that have the same rounded height as this one."""
    keys, _heights, count, index_mask = ranked
    rounded = keys[rank] & ~index_mask
    start = rank
    while start > 0 and keys[start - 1] & ~index_mask == rounded:
        start -= 1
    length = int64(0)
    while start + length < count and keys[start + length] & ~index_mask == rounded:
        _write_pair(pairs, length, _height_at(ranked, start + length), float64(_index_at(ranked, start + length)))
        length += 1
    sort_pairs(pairs, 0, length)
    for place in range(length):
        keys[start + place] = int32(rounded | int64(pairs[2 * place + 1]))


@step
def _index_at(ranked: Ranked, rank: Int) -> Int:
    keys, _heights, _count, index_mask = ranked
    return keys[rank] & index_mask


@step
def _height_at(ranked: Ranked, rank: Int) -> float:
    _keys, list_heights, _count, _index_mask = ranked
    return list_heights[_index_at(ranked, rank)]


@step
def _length(ranked: Ranked) -> Int:
    _keys, _heights, count, _index_mask = ranked
    return count


@step
def _join_land(
    forest: Forest, basins: Ranked, edges: Ranked, ends: Pointer, deaths: Pointer, listed: Pointer, joining: bool
) -> Int:
    """Write each rank's death. List the heights of the edges that join nothing or, if `joining`, of the others.

    There is no branch on whether an edge joins, which a CPU could not guess. It is written, and the list may grow.
    """
    nobody = _plant(forest, basins)
    for basin in range(nobody):
        deaths[basin] = infinity()
    count = int64(0)
    for rank in range(_length(edges)):
        height = _height_at(edges, rank)
        younger = _join(forest, tail(ends, 2 * _index_at(edges, rank)), nobody)
        deaths[younger] = height
        listed[count] = height
        count += int64((younger != nobody) == joining)
    return count


@step
def _join_water(forest: Forest, basins: Ranked, edges: Ranked, ends: Pointer, joins: Pointer) -> Listed:
    """List the depths of each edge that joins, and of the younger basin."""
    nobody = _plant(forest, basins)
    count = int64(0)
    for rank in range(_length(edges)):
        younger = _join(forest, tail(ends, 2 * _index_at(edges, rank)), nobody)
        _write_pair(joins, count, _height_at(edges, rank), float64(younger))
        count += int64(younger != nobody)
    for join in range(count):
        joins[2 * join + 1] = _height_at(basins, int64(joins[2 * join + 1]) - 1)
    return joins, count


@step
def _plant(forest: Forest, basins: Ranked) -> Int:
    """Make each basin a component of its own, and return the first rank that none has."""
    labels, parents = forest
    nobody = _length(basins) + 1
    labels[OUTSIDE] = uint32(0)
    for rank in range(nobody - 1):
        labels[_index_at(basins, rank) + 1] = uint32(rank + 1)
    for rank in range(nobody):
        parents[rank] = uint32(rank)
    return nobody


@step
def _join(forest: Forest, ends: Pointer, nobody: Int) -> Int:
    """Join two basins' components under the elder rule. Returns the younger's rank, or `nobody` if they were one.

    Nothing is ever written to a root. Most edges read the same few, and a CPU would make each wait for the last.
    """
    labels, parents = forest
    first_end, second_end = ends[0], ends[1]
    first = _root(parents, labels[first_end])
    second = _root(parents, labels[second_end])
    elder = min(first, second)
    younger = int64(either(first != second, max(first, second), nobody))
    labels[first_end] = elder
    labels[second_end] = elder
    parents[younger] = elder
    return younger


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
def _list_others(water_edges: Ranked, land_joins: Listed, others: Pointer) -> Int:
    """List the rising heights of the water's edges, less one for each join of the land."""
    joins, join_count = land_joins
    joins[join_count] = infinity()
    count = int64(0)
    for index in range(_length(water_edges)):
        height = 0.0 - _height_at(water_edges, _length(water_edges) - 1 - index)
        others[count] = height
        count += int64(height != joins[index - count])
    return count


@step
def _write_components(basins: Ranked, deaths: Pointer, bars: Pointer) -> Int:
    count = int64(0)
    for rank in range(_length(basins)):
        count = _add_bar(bars, count, _height_at(basins, rank), deaths[rank + 1])
    return count


@step
def _write_loops(births: Listed, water_joins: Listed, bars: Pointer, count: Int) -> Int:
    """A loop lasts, unless the water joins where it starts. The water's list runs the other way."""
    birth_heights, birth_count = births
    joins, left = water_joins
    for index in range(birth_count):
        birth, death = birth_heights[index], infinity()
        if left > 0 and joins[2 * left - 2] == -birth:
            left -= 1
            death = 0.0 - joins[2 * left + 1]
        count = _add_bar(bars, count, birth, death)
    return count


@step
def _write_cavities(forest: Forest, water_basins: Ranked, bars: Pointer, count: Int) -> Int:
    """A cavity closes at the top of a piece of water that never joins the outside."""
    _labels, parents = forest
    for index in range(_length(water_basins)):
        rank = _length(water_basins) - index
        if parents[rank] == rank:
            count = _add_bar(bars, count, 0.0 - _height_at(water_basins, rank - 1), infinity())
    return count


@step
def _add_bar(bars: Pointer, count: Int, birth: float, death: float) -> Int:
    """Add a bar, unless it has no length, and return the new count."""
    _write_pair(bars, count, birth, death)
    return count + int64(birth < death)


@step
def _write_pair(pairs: Pointer, place: Int, first: float, second: float) -> None:
    pairs[2 * place] = first
    pairs[2 * place + 1] = second


@step
def sort_pairs(all_pairs: Pointer, start: Int, stop: Int) -> None:
    """Sort some pairs that are usually all but sorted. If they are not, as after many ties, it is Shell's sort."""
    pairs = tail(all_pairs, 2 * int64(start))
    count = int64(stop - start)
    gap = int64(1)
    max_moves = int64(MAX_MOVES)
    while gap > 0:
        if _insert_each(pairs, count, gap, max_moves):
            gap = int64(0 if gap == 1 else max(int64(1), gap * 4 // 9))
        else:
            gap = count >> 1
            max_moves = count


@step
def _insert_each(pairs: Pointer, count: Int, gap: Int, max_moves: Int) -> bool:
    """Sort the pairs that lie `gap` apart by insertion. It gives up, and says so, once one has moved too far."""
    for index in range(gap, count):
        first = pairs[2 * index]
        if first <= pairs[2 * (index - gap)]:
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
