"""Fast engine, step 2: shrink each grid of cubes to a small graph of basins and saddles.

A run of cubes of one colour along time has a single level. One sweep for each quadrant of directions
visits the grid's vertices in order of `u + v`, where `u` and `v` count steps from the quadrant's corner.
Four columns of cubes meet at a vertex:

        diagonal | along        A run of `own` that touches a run of `across` or `along` joins its basin.
        ---------+------> u     One that touches none starts a basin; one that touches two is a saddle.
          across | own          Runs that meet only at an edge or a corner of their cubes make a pinch.
                 v              Basin 0 is the outside, which holds each column's first and last run.

The vertices of one diagonal do not depend on each other, so lanes share them.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy import int32, int64

from gpu_topsig.backend.devices import to_host
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import (
    ONE,
    ZERO,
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
    popcount,
    tail,
)
from gpu_topsig.columns import offsets_of
from gpu_topsig.topology.cubical.cubes import Cubes

# Quadrant q serves planes q and 4 + (q ^ 2). Its steps in columns and rows, and whether u runs down rows:
COLUMN_STEPS, ROW_STEPS, U_IS_ROW = np.array([[1, -1, -1, 1], [-1, 1, -1, 1], [0, 0, 1, 1]])
SHEARS = (COLUMN_STEPS != ROW_STEPS).astype(int)

# A graph is a header, a place for each basin, then (basin, basin, place) for each edge: saddles from
# the front and pinches from the back. A place is u | v << 15, and for a basin also its colour << 30.
BASINS, SADDLES, PINCHES, BASIN_ROOM, EDGE_ROOM, HEADER = range(6)

Grid: TypeAlias = tuple[Int, Int, Int, Int]  # strides along u and v, the number of words, and their stride
Ring: TypeAlias = tuple[Int, Int, Int, Int]  # labels: where across's, along's and diagonal's start; their spacing


@dataclass(frozen=True)
class Graphs:
    """Four graphs for each stack, and a tally (stack, plane, level) that starts as minus the Euler change."""

    records: Array
    starts: np.ndarray
    basins: np.ndarray
    extents: np.ndarray  # (graph, 2): the greatest u and v
    tally: Array


def find_basins(cubes: Cubes) -> Graphs:
    """Guess how much room the graphs need, and sweep again with the true figures if that was too little."""
    device, xp = cubes.device, cubes.device.xp
    geometry = _geometry(cubes)
    extents, words = geometry[:, 3:5], geometry[:, 5]
    labels, label_starts = device.scratch(3 * (extents[:, 0] + 2) * (64 * words + 1), int32)
    levels = int(extents.sum(axis=1).max()) + 1
    room = np.outer(extents.prod(axis=1) * words + 256, [1, 2]) // 4
    while True:
        starts = offsets_of(HEADER + room @ [1, 3])
        records, tally = xp.empty(int(starts[-1]), int32), xp.zeros((len(cubes.found), 8, levels), int32)
        table = np.column_stack([geometry, label_starts, starts[:-1], room, np.full_like(words, levels)])
        device.launch(sweep, len(table), 64, device.upload(table), cubes.cells, labels, records, tally)
        counts = to_host(records[device.upload(starts[:-1, None] + [BASINS, SADDLES, PINCHES])])
        needed = counts @ np.array([[1, 0], [0, 1], [0, 1]])
        if (needed <= room).all():
            return Graphs(records, starts[:-1], needed[:, 0], extents, tally)
        room = needed


def _geometry(cubes: Cubes) -> np.ndarray:
    """For each sweep: its first column, its strides along u and v, the greatest u and v, its words and their stride."""
    found = cubes.found[:, None]
    lowest, highest = np.where(found, cubes.lowest[:, :2], 1), np.where(found, cubes.highest[:, :2], 0)
    column_strides, row_strides = cubes.column_strides[:, None], cubes.row_strides[:, SHEARS]
    column = np.where(COLUMN_STEPS > 0, lowest[:, :1], highest[:, :1])
    row = np.where(ROW_STEPS > 0, lowest[:, 1:], highest[:, 1:])
    first = cubes.origins[:, SHEARS] + column * column_strides + row * row_strides
    strides = np.stack([column_strides * COLUMN_STEPS, row_strides * ROW_STEPS])
    extents = (highest - lowest + 1).T[:, :, None]
    steps, limits = (np.where(U_IS_ROW, pair[::-1], pair) for pair in (strides, extents))
    fields = first, *steps, *limits, cubes.words[:, None] * found, cubes.word_strides[:, None]
    return np.stack(np.broadcast_arrays(*fields), axis=2).reshape(-1, len(fields))


@step
def edge_at(graph: Pointer, kind: Int, index: Int) -> Pointer:
    slot = int64(index if kind == SADDLES else graph[EDGE_ROOM] - 1 - index)
    return tail(graph, HEADER + graph[BASIN_ROOM] + 3 * slot)


@step
def _add_edge(graph: Pointer, kind: Int, first: Int, second: Int, place: Int) -> None:
    if first != second:
        index = atomic_add(graph, kind, 1)
        if index < graph[EDGE_ROOM]:
            edge = edge_at(graph, kind, index)
            edge[0], edge[1], edge[2] = first, second, place


@step
def _add_basins(graph: Pointer, labels: Pointer, spacing: Int, start: Int, stop: Int, place: Int) -> None:
    run = start
    while run < stop:  # rarely more than one, and a `for` would be unrolled
        basin = atomic_add(graph, BASINS, 1)
        labels[run * spacing] = basin
        if basin < graph[BASIN_ROOM]:
            graph[HEADER + basin] = place | ((run & 1) << 30)
        run += 1


@step
def _bridged(both: Word, ends: Word, square: Word) -> Word:
    """The ends of those stretches of `both` that hold a bit of `square`: a carry runs from it to the end."""
    inner = both & ~ends
    return ((inner + (square & inner)) | square) & both & ends


@step
def _euler_change(a: Word, b: Word, c: Word, d: Word, ea: Word, eb: Word, ec: Word, ed: Word) -> Int:
    """Vertices - edges + squares, over the surface cells whose highest corner is at this vertex."""
    uniform = ~((c ^ a) | (c ^ b) | (c ^ d))
    gained = popcount((ea | eb | ec | ed) & uniform) + popcount(ec)
    return gained - popcount((ec | ea) & ~(c ^ a)) - popcount((ec | eb) & ~(c ^ b))


@step
def _pinched_pairs(a: Word, b: Word, c: Word, d: Word, ea: Word, eb: Word, ec: Word, ed: Word) -> Int:
    """A bit for each of (d, a), (d, b), (d, c) and (a, b) whose cubes meet at an edge or a corner alone.

    An edge that a nearer vertex has seen too is left out.
    """
    across = (d ^ a) & ed & ea & ((d ^ b) | (a ^ c) | ~(eb & ec))
    along = (d ^ b) & ed & eb & ((d ^ a) | (b ^ c) | ~(ea & ec))
    chequered = (d ^ a) & (d ^ b) & ~(d ^ c)
    falling = chequered | ((d ^ c) & ed & ec & ~(ea | eb | (a ^ b)))
    rising = chequered | ((a ^ b) & ea & eb & ~(ec | ed | (c ^ d)))
    return int32(across != ZERO) | int32(along != ZERO) << 1 | int32(falling != ZERO) << 2 | int32(rising != ZERO) << 3


@step
def _label_runs(graph: Pointer, own: Pointer, grid: Grid, labels: Pointer, ring: Ring, place: Int) -> Int:
    """Give each run of `own` a basin. Returns 16 times the Euler change here, plus the pinched pairs."""
    u_stride, v_stride, words, word_stride = grid
    across, along, _, spacing = ring
    run, label, runs_before, euler, pinched = int32(0), int32(0), int32(0), int32(0), int32(0)
    for word in range(words):
        cell = tail(own, word * word_stride)
        ed, ea, eb, ec = cell[1], cell[1 - u_stride], cell[1 - v_stride], cell[1 - u_stride - v_stride]
        if (ed | ea | eb | ec) == ZERO:
            continue
        d, a, b, c = cell[0], cell[-u_stride], cell[-v_stride], cell[-u_stride - v_stride]
        euler += _euler_change(a, b, c, d, ea, eb, ec, ed)
        pinched |= _pinched_pairs(a, b, c, d, ea, eb, ec, ed)
        # A contact is known by where it ends. Of two that `diagonal` has already joined, keep the later.
        same_a, same_b = ~(d ^ a), ~(d ^ b)
        bridged = _bridged(same_a & same_b, ed | ea | eb, ~(d ^ c))
        contacts_a = same_a & (ed | ea)
        contacts_b = same_b & (ed | eb) & ~(bridged & ~contacts_a)
        contacts_a &= ~bridged
        while (contacts_a | contacts_b) != ZERO:
            contacts = contacts_a | contacts_b
            earlier = ~contacts & (contacts - ONE)
            from_a = contacts_a & (earlier + ONE)
            contacts_a ^= from_a
            contacts_b ^= (earlier + ONE) ^ from_a
            ends, start = ea if from_a != ZERO else eb, across if from_a != ZERO else along
            basin = labels[start + popcount(ends & earlier) * spacing]
            touched = runs_before + popcount(ed & earlier)
            if touched != run + 1:
                if touched == run:
                    _add_edge(graph, SADDLES, label, basin, place)
                    continue
                _add_basins(graph, labels, spacing, run + 1, touched, place)
            run, label = touched, basin
            labels[run * spacing] = label
        runs_before += popcount(ed)
        across += popcount(ea) * spacing
        along += popcount(eb) * spacing
    if run == runs_before:
        _add_edge(graph, SADDLES, label, 0, place)
    else:
        _add_basins(graph, labels, spacing, run + 1, runs_before, place)
    labels[runs_before * spacing] = 0
    return 16 * euler + pinched


@step
def _add_pinches(
    graph: Pointer, columns: tuple[Pointer, ...], grid: Grid, first_labels: Pointer, second_labels: Pointer,
    spacing: Int, place: Int,
) -> None:  # fmt: skip
    """Join runs of the first two columns that share an edge or a corner. The other two lie between them."""
    first, second, side, other_side = columns
    for word in range(grid[2]):
        at = word * grid[3]
        p, q, ends_p, ends_q = first[at], second[at], first[at + 1], second[at + 1]
        crossing = (p ^ q) & ends_p & ends_q
        chequered = ~(p ^ q) & (p ^ side[at]) & (p ^ other_side[at])
        events = crossing | (chequered & (ends_p | ends_q | side[at + 1] | other_side[at + 1]))
        while events != ZERO:
            earlier = ~events & (events - ONE)
            events &= events - ONE
            run_p, run_q = popcount(ends_p & earlier), popcount(ends_q & earlier)
            crosses = int32((crossing & (earlier + ONE)) != ZERO)
            for turn in range(1 + crosses):
                basin = first_labels[(run_p + turn) * spacing]
                _add_edge(graph, PINCHES, basin, second_labels[(run_q + crosses - turn) * spacing], place)
        first_labels = tail(first_labels, popcount(ends_p) * spacing)
        second_labels = tail(second_labels, popcount(ends_q) * spacing)


@step
def _pinch_block(graph: Pointer, own: Pointer, grid: Grid, labels: Pointer, ring: Ring, place: Int, pairs: Int) -> None:
    """One loop serves all pairs, so that lanes with different ones still run together."""
    a, b, c = -grid[0], -grid[1], -grid[0] - grid[1]
    while pairs != 0:
        pair = pairs & -pairs
        pairs ^= pair
        first, second = tail(own, a if pair == 8 else 0), tail(own, a if pair == 1 else c if pair == 4 else b)
        side, other_side = tail(own, a if pair == 4 else 0), tail(own, b if pair == 4 else c if pair == 8 else 0)
        first_labels = tail(labels, ring[0] if pair == 8 else 0)
        second_labels = tail(labels, ring[0] if pair == 1 else ring[2] if pair == 4 else ring[1])
        _add_pinches(graph, (first, second, side, other_side), grid, first_labels, second_labels, ring[3], place)


@kernel
def sweep(jobs: Int, table: Array, cells: Array, scratch: Array, records: Array, tally: Array) -> None:
    for job in range(block(), jobs, blocks()):
        entry = tail(table, 12 * job)
        corner, last_u, last_v = tail(cells, entry[0]), int32(entry[3]), int32(entry[4])
        grid = int32(entry[1]), int32(entry[2]), int32(entry[5]), int32(entry[6])
        rings, graph, levels = tail(scratch, entry[7]), tail(records, entry[8]), entry[11]
        upright = tail(tally, (2 * (job & ~3) + (job & 3)) * levels)
        oblique = tail(tally, (2 * (job & ~3) + 4 + ((job & 3) ^ 2)) * levels)
        # Labels are kept for the last three diagonals alone. One lane is best served by a column's runs
        # lying together, and many lanes by their columns lying together.
        runs, width = 64 * grid[2] + 1, last_u + 2
        pitch, spacing = runs if lanes() == 1 else 1, 1 if lanes() == 1 else width
        now, before, earliest = int32(0), runs * width, 2 * runs * width
        for u in range(lane(), width, lanes()):
            rings[now + u * pitch], rings[before + u * pitch], rings[earliest + u * pitch] = 0, 0, 0
        if lane() == 0:
            graph[BASINS], graph[SADDLES], graph[PINCHES], graph[HEADER] = 1, 0, 0, 0
            graph[BASIN_ROOM], graph[EDGE_ROOM] = entry[9], entry[10]
        for level in range(last_u + last_v + 1):
            barrier()
            ring = before - now - pitch, before - now, earliest - now - pitch, spacing
            first_u = level - last_v if level > last_v else int32(0)
            length = (level if level < last_u else last_u) + 1 - first_u
            for u in range(first_u + lane(), first_u + length, lanes()):
                own, place = tail(corner, u * grid[0] + (level - u) * grid[1]), u | ((level - u) << 15)
                labels = tail(rings, now + (u + 1) * pitch)
                outcome = _label_runs(graph, own, grid, labels, ring, place)
                if outcome & 15:
                    _pinch_block(graph, own, grid, labels, ring, place, outcome & 15)
                if outcome >> 4:
                    atomic_add(upright, u, -(outcome >> 4))
                    atomic_add(oblique, level, -(outcome >> 4))
            now, before, earliest = earliest, now, before
