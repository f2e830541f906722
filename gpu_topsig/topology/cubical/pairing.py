"""Fast engine, step 3: pair births with deaths by the elder rule, which gives the bars and the located events.

Saddles alone give the components of the space around the surface. By Alexander duality their bars,
reversed, are the finite H1 bars of the opposite plane. Adding the pinches gives this plane's H0 bars.
The H1 bars that never die are what is then left in the `tallies`.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy import int32, int64, uint64

from gpu_topsig.backend.devices import Device, to_host
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array, Int, Pointer, atomic_add, block, blocks, lane, lanes, tail
from gpu_topsig.backend.tables import job_table
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.bar_keys import DIMENSIONS, H0, H1, bar_key
from gpu_topsig.topology.cubical.events import (
    COMPONENT_BORN,
    COMPONENT_DIES,
    CORNER,
    EVENT_COLUMN,
    EVENT_FIELDS,
    EVENT_ROW,
    KIND,
    LASTING_LOOP_BORN,
    ONE_LEVEL,
    STACK,
    level_of,
    tie_of,
)
from gpu_topsig.topology.cubical.graphs import (
    BASINS,
    COLUMN_STEPS,
    OBLIQUE,
    OUTSIDE,
    PINCHES,
    PLANE_COUNT,
    QUADRANTS,
    ROW_STEPS,
    SADDLES,
    SLANTS,
    U_COUNTS_ROWS,
    Graphs,
    basin_places,
    colour_of,
    opposite_of,
    plane_of,
)
from gpu_topsig.topology.cubical.merge_trees import NEVER_MERGED, Tree, birth_rank, death_rank, merge_edges, start_tree
from gpu_topsig.topology.cubical.tallies import slot_of

# The job table of both kernels, with a job for each graph and slant.
(
    GRAPH_START,
    LINKS_START,
    U_WEIGHT,  # what a step in u adds to a rank
    V_WEIGHT,
    FARTHEST_RANK,
    TALLY_START,
    OPPOSITE_TALLY_START,
    TALLY_LINES,
    LINE_LENGTH,
    SOLID,
    LOCATED,  # whether to list its events
    CORNER_ROW,  # the pixel at which its quadrant starts
    CORNER_COLUMN,
    ROW_STEP,
    COLUMN_STEP,
    JOB_FIELDS,
) = range(16)

KEY_COUNT, EVENT_COUNT, COUNTERS = range(3)

# A job's row of the table, its plane, and where its results go: the keys, the events and their counters.
Output: TypeAlias = tuple[Pointer, Int, Pointer, Pointer, Pointer]


class Pairs(NamedTuple):
    """What pairing gives, on the device and in no order."""

    keys: Array  # of every bar of the eight planes
    events: Array  # (event, field)


def pair_basins(graphs: Graphs, device: Device, *, solid: bool, locate: bool) -> Pairs:
    """Find the bars and, if `locate` is true, the corner planes' events."""
    links, link_starts = device.scratch(graphs.basins.repeat(SLANTS), uint64)
    table = _job_table(graphs, link_starts, solid=solid, locate=locate)
    jobs = len(table)
    table = device.upload(table)
    tallies = graphs.tallies.slots

    basins = int(graphs.basins.sum())
    paired = _Room(device, keys=SLANTS * DIMENSIONS * basins, events=2 * basins if locate else 0)
    device.launch(pair, jobs, 128, table, graphs.records, links, tallies, *paired.arrays)
    loops = 0 if solid else int(tallies.sum(dtype=int32))
    lasting = _Room(device, keys=loops, events=loops if locate else 0)
    if loops:
        device.launch(list_lasting_loops, jobs, 128, table, tallies, *lasting.arrays)
    return Pairs(*(device.xp.concatenate(both) for both in zip(paired.filled(), lasting.filled(), strict=True)))


class _Room:
    """Memory for up to so many keys and events, which a kernel appends to."""

    def __init__(self, device: Device, keys: int, events: int) -> None:
        # One spare entry, since a kernel takes the address of each array's first.
        self.keys = device.xp.empty(keys + 1, uint64)
        self.events = device.xp.empty((events + 1, EVENT_FIELDS), int32)
        self.counters = device.xp.zeros(COUNTERS, int32)
        self.arrays = self.keys, self.events, self.counters

    def filled(self) -> Pairs:
        counts = to_host(self.counters).tolist()
        return Pairs(self.keys[: counts[KEY_COUNT]], self.events[: counts[EVENT_COUNT]])


def _job_table(graphs: Graphs, link_starts: np.ndarray, *, solid: bool, locate: bool) -> np.ndarray:
    # These arrays broadcast to (graph, slant).
    numbers = np.arange(len(graphs.starts))
    quadrants = numbers[:, None] % QUADRANTS
    oblique = np.arange(SLANTS) == OBLIQUE
    # A step along either side of an oblique plane's box is one level, and a step in rows also breaks the tie.
    u_weights = ONE_LEVEL + (oblique & U_COUNTS_ROWS[quadrants])
    v_weights = np.where(oblique, ONE_LEVEL + ~U_COUNTS_ROWS[quadrants], 0)
    tallies = graphs.tallies
    return job_table(
        {
            GRAPH_START: graphs.starts[:, None],
            LINKS_START: link_starts.reshape(-1, SLANTS),
            U_WEIGHT: u_weights,
            V_WEIGHT: v_weights,
            FARTHEST_RANK: graphs.last_u[:, None] * u_weights + graphs.last_v[:, None] * v_weights,
            TALLY_START: tallies.starts,
            OPPOSITE_TALLY_START: tallies.starts[numbers ^ 1],  # quadrants are numbered in opposite pairs
            TALLY_LINES: tallies.lines,
            LINE_LENGTH: tallies.line_lengths,
            SOLID: solid,
            LOCATED: oblique & locate,
            CORNER_ROW: graphs.corner_rows[:, None],
            CORNER_COLUMN: graphs.corner_columns[:, None],
            ROW_STEP: ROW_STEPS[quadrants],
            COLUMN_STEP: COLUMN_STEPS[quadrants],
        }
    )


@kernel
def pair(
    jobs: Int, table: Array, records: Array, scratch: Array, tallies: Array, keys: Array, events: Array, counters: Array
) -> None:
    """List each plane's H0 bars and its opposite's finite H1 bars, and enter them in the `tallies`."""
    for job in range(block(), jobs, blocks()):
        entry = tail(table, JOB_FIELDS * job)
        graph = tail(records, entry[GRAPH_START])
        tree = graph, tail(scratch, entry[LINKS_START]), int32(entry[U_WEIGHT]), int32(entry[V_WEIGHT])
        output = entry, plane_of(job >> 1, job & 1), tail(keys, 0), tail(events, 0), tail(counters, 0)

        start_tree(tree)
        merge_edges(tree, SADDLES)
        if not entry[SOLID]:
            _add_finite_loops(tree, tail(tallies, entry[OPPOSITE_TALLY_START]), output)
        merge_edges(tree, PINCHES)
        _add_components(tree, tail(tallies, entry[TALLY_START]), output)


@kernel
def list_lasting_loops(jobs: Int, table: Array, tallies: Array, keys: Array, events: Array, counters: Array) -> None:
    """List as many H1 bars that never die as the finished `tallies` have at each rank."""
    for job in range(block(), jobs, blocks()):
        entry = tail(table, JOB_FIELDS * job)
        plane = plane_of(job >> 1, job & 1)
        output = entry, plane, tail(keys, 0), tail(events, 0), tail(counters, 0)
        line_length = int32(entry[LINE_LENGTH])
        for line in range(int32(entry[TALLY_LINES])):
            slots = tail(tallies, entry[TALLY_START] + int64(line) * line_length)
            for slot in range(lane(), line_length, lanes()):
                if slots[slot]:
                    level = line + slot
                    for _ in range(slots[slot]):
                        _add_bar(output, plane, H1, level, NEVER)
                        _add_event(output, LASTING_LOOP_BORN, level * ONE_LEVEL + line)


@step
def _add_finite_loops(tree: Tree, tally: Pointer, output: Output) -> None:
    """Reverse each basin's bar into a loop of the opposite plane. A basin that never dies is a cavity."""
    graph, _links, _u_weight, _v_weight = tree
    entry, plane, _keys, _events, _counters = output
    farthest = int32(entry[FARTHEST_RANK])
    for basin in range(OUTSIDE + 1 + lane(), graph[BASINS], lanes()):
        birth = birth_rank(tree, basin)
        death = death_rank(tree, basin)
        if death > birth:
            loop_death = farthest - birth  # or where a cavity closes
            atomic_add(tally, slot_of(loop_death, entry[LINE_LENGTH]), 1)
            if death != NEVER_MERGED:
                loop_birth = farthest - death
                atomic_add(tally, slot_of(loop_birth, entry[LINE_LENGTH]), -1)
                _add_bar(output, opposite_of(plane), H1, level_of(loop_birth), level_of(loop_death))


@step
def _add_components(tree: Tree, tally: Pointer, output: Output) -> None:
    """Add each basin's bar to H0. Both colours make components of a surface, but only cubes make those of a solid."""
    graph, _links, _u_weight, _v_weight = tree
    entry, plane, _keys, _events, _counters = output
    places = basin_places(graph)
    for basin in range(OUTSIDE + 1 + lane(), graph[BASINS], lanes()):
        birth = birth_rank(tree, basin)
        death = death_rank(tree, basin)
        if death > birth and colour_of(places[basin]) >= entry[SOLID]:
            atomic_add(tally, slot_of(birth, entry[LINE_LENGTH]), 1)
            _add_event(output, COMPONENT_BORN, birth)
            death_level = int32(NEVER)
            if death != NEVER_MERGED:
                atomic_add(tally, slot_of(death, entry[LINE_LENGTH]), -1)
                _add_event(output, COMPONENT_DIES, death)
                death_level = level_of(death)
            _add_bar(output, plane, H0, level_of(birth), death_level)


@step
def _add_bar(output: Output, plane: Int, dimension: Int, birth: Int, death: Int) -> None:
    """Append a bar between two levels. One that begins and ends within a level has events, but is no bar."""
    _entry, _plane, keys, _events, counters = output
    if death > birth:
        keys[atomic_add(counters, KEY_COUNT, 1)] = bar_key(plane, dimension, birth, death)


@step
def _add_event(output: Output, kind: Int, rank: Int) -> None:
    """Append an event at the pixel that has this rank, if the job's events are wanted."""
    entry, plane, _keys, events, counters = output
    if entry[LOCATED]:
        rows = tie_of(rank)
        columns = level_of(rank) - rows
        event = tail(events, EVENT_FIELDS * int64(atomic_add(counters, EVENT_COUNT, 1)))
        event[STACK] = int32(plane >> 3)
        event[CORNER] = int32((plane & (PLANE_COUNT - 1)) - QUADRANTS)
        event[KIND] = int32(kind)
        event[EVENT_ROW] = int32(entry[CORNER_ROW] + rows * entry[ROW_STEP])
        event[EVENT_COLUMN] = int32(entry[CORNER_COLUMN] + columns * entry[COLUMN_STEP])
