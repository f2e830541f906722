"""Fast engine, step 2: shrink each grid of cubes to four small graphs of basins, saddles and pinches.

Seen from the corner of one quadrant (see `graphs`), nearly every run of cubes just continues a basin that lies nearer
to the corner. A sweep spends no time on those:

1. Word operations pick out the few cells in which something else happens (`contacts`).
2. Each of those adds its basins and edges to the graph.
3. The ends of the edges are traced down to their basins (`tracing`).

Within each of these stages nothing has to wait for anything else, so lanes share them freely. A trace never
enters a later layer, so a sweep finishes one layer at a time, while it is in the cache.
"""

import numpy as np
from numpy import int32, int64, uint32, uint64

from gpu_topsig.backend.bits import bit_at, lowest_position, without_lowest
from gpu_topsig.backend.devices import to_host
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import (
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
    tail,
)
from gpu_topsig.backend.tables import job_table
from gpu_topsig.columns import offsets_of
from gpu_topsig.topology.cubical.contacts import (
    BOTH,
    EULER_SHIFT,
    HAS_MINIMA,
    HAS_PINCHES,
    HAS_SADDLES,
    Grid,
    add_pinches,
    coloured,
    colours_around,
    find_features,
    list_critical,
    minima,
    saddles,
)
from gpu_topsig.topology.cubical.cubes import COLUMN, ROW, Cubes
from gpu_topsig.topology.cubical.graphs import (
    BASINS,
    CELL_SHIFT,
    COLUMN_STEPS,
    OBLIQUE,
    PINCHES,
    ROW_STEPS,
    SADDLES,
    U_COUNTS_ROWS,
    UPRIGHT,
    Graphs,
    Place,
    Tallies,
    add_basin,
    add_edges,
    graph_sizes,
    place_at,
    start_graph,
)
from gpu_topsig.topology.cubical.tracing import UNKNOWN, Labels, run_at, trace_edges

# The job table of `sweep`, with a job for each graph.
(
    CELLS_START,
    GRID_COLUMNS,
    LAYERS,
    LAYER_SIZE,
    FIRST_PILLAR,  # of the stretch of each layer that holds the box
    PILLARS,
    FIRST_ROW,  # the pillar at which u and v are zero
    FIRST_COLUMN,
    ROW_STEP,
    COLUMN_STEP,
    ROWS_ARE_U,
    U_STRIDE,
    V_STRIDE,
    RUNS,
    LABELS_START,
    GRAPH_START,
    ROOM_FOR_BASINS,
    ROOM_FOR_EDGES,
    UPRIGHT_TALLY_START,
    OBLIQUE_TALLY_START,
    TIMED,
    SADDLE_COLOURS,
    PINCH_COLOURS,
    JOB_FIELDS,
) = range(24)


def find_basins(
    cubes: Cubes, timed: bool = False, saddle_colours: np.ndarray | int = BOTH, pinch_colours: np.ndarray | int = BOTH
) -> Graphs:
    """Guess how much room the graphs need, and sweep again with the true figures if that was too little.

    Each graph gets the edges of its own sets of colours. One that is to have no saddles is left empty.
    """
    device = cubes.device
    box = _Box(cubes)
    routes = _routes(cubes, box)
    routes[LAYERS] = routes[LAYERS] * (saddle_colours != 0)
    last_u = np.where(U_COUNTS_ROWS, box.height, box.width).ravel()
    last_v = np.where(U_COUNTS_ROWS, box.width, box.height).ravel()
    cells_in_box = last_u * last_v * routes[LAYERS]
    colour_changes = routes[RUNS] - routes[LAYERS] * routes[LAYER_SIZE]
    edge_room = np.minimum(cells_in_box if timed else cells_in_box // 2, colour_changes) + 128
    basin_room = edge_room // 2
    while True:
        offsets = offsets_of(graph_sizes(basin_room, edge_room))
        starts = offsets[:-1]
        list_room = 2 * np.maximum(routes[PILLARS], edge_room)  # for two lists of cells, and then one of ends
        labels, label_starts = device.scratch(routes[RUNS] + list_room, int32)
        tallies = Tallies.blank(last_u, last_v, device)
        memory = {
            LABELS_START: label_starts,
            GRAPH_START: starts,
            ROOM_FOR_BASINS: basin_room,
            ROOM_FOR_EDGES: edge_room,
            UPRIGHT_TALLY_START: tallies.starts[:, UPRIGHT],
            OBLIQUE_TALLY_START: tallies.starts[:, OBLIQUE],
            TIMED: timed,
            SADDLE_COLOURS: saddle_colours,
            PINCH_COLOURS: pinch_colours,
        }
        table = device.upload(job_table({**routes, **memory}))
        records = device.xp.empty(int(offsets[-1]), int32)
        arrays = cubes.cells, cubes.first_runs, labels, records, tallies.slots
        device.launch(sweep, len(table), 128, table, *arrays)

        counters = device.upload(starts[:, None] + [BASINS, SADDLES, PINCHES])
        basins, saddle_counts, pinch_counts = to_host(records[counters]).astype(np.int64).T
        edges = saddle_counts + pinch_counts
        if (basins <= basin_room).all() and (edges <= edge_room).all():
            return Graphs(records, starts=starts, basins=basins, edges=edges, tallies=tallies)
        basin_room = basins
        edge_room = edges


class _Box:
    """The bounding box of each stack's cubes. Its arrays broadcast to (stack, quadrant). With no cube it is empty."""

    def __init__(self, cubes: Cubes) -> None:
        found = cubes.found[:, None]
        lowest = np.where(found, cubes.lowest, 1)
        highest = np.where(found, cubes.highest, 0)
        self.left, right = lowest[:, COLUMN, None], highest[:, COLUMN, None]
        self.top, bottom = lowest[:, ROW, None], highest[:, ROW, None]
        self.width = right - self.left + 1
        self.height = bottom - self.top + 1
        # The cube from which each quadrant starts.
        self.first_columns = np.where(COLUMN_STEPS > 0, self.left, right)
        self.first_rows = np.where(ROW_STEPS > 0, self.top, bottom)


def _routes(cubes: Cubes, box: _Box) -> dict[int, np.ndarray]:
    """The fields of the job table that lead each sweep over its box, and one pillar past its far sides."""
    layers, rows, columns = cubes.shapes.T[:, :, None]
    to_next_row = columns * ROW_STEPS
    top_row = box.top - (ROW_STEPS < 0)
    left_column = box.left - (COLUMN_STEPS < 0)
    fields = {
        CELLS_START: cubes.starts[:, None],
        GRID_COLUMNS: columns,
        LAYERS: np.where(cubes.found[:, None], layers, 0),
        LAYER_SIZE: rows * columns,
        FIRST_PILLAR: top_row * columns + left_column,
        PILLARS: box.height * columns + box.width + 1,
        FIRST_ROW: box.first_rows,
        FIRST_COLUMN: box.first_columns,
        ROW_STEP: ROW_STEPS,
        COLUMN_STEP: COLUMN_STEPS,
        ROWS_ARE_U: U_COUNTS_ROWS,
        U_STRIDE: np.where(U_COUNTS_ROWS, to_next_row, COLUMN_STEPS),
        V_STRIDE: np.where(U_COUNTS_ROWS, COLUMN_STEPS, to_next_row),
        RUNS: cubes.runs[:, None],
    }
    return dict(enumerate(job_table(fields).T))  # each with a value for every graph


@kernel
def sweep(
    jobs: Int, table: Array, cells: Array, first_runs: Array, scratch: Array, records: Array, tallies: Array
) -> None:
    """Write each graph to `records`, and subtract the changes in the Euler characteristic from `tallies`."""
    for job in range(block(), jobs, blocks()):
        entry = tail(table, JOB_FIELDS * job)
        grid = tail(cells, entry[CELLS_START]), int32(entry[U_STRIDE]), int32(entry[V_STRIDE]), int32(entry[LAYER_SIZE])
        label_of_run = tail(scratch, entry[LABELS_START])
        labels = tail(first_runs, entry[CELLS_START]), label_of_run
        lists = tail(label_of_run, entry[RUNS])
        graph = tail(records, entry[GRAPH_START])

        if lane() == 0:
            start_graph(graph, entry[ROOM_FOR_BASINS], entry[ROOM_FOR_EDGES])
        barrier()
        traced = graph[SADDLES], graph[PINCHES]
        for layer in range(int32(entry[LAYERS])):
            layer_start = int32(layer * entry[LAYER_SIZE])
            _forget_layer(entry, labels, layer)
            barrier()
            _add_critical_cells(entry, graph, tail(tallies, 0), grid, labels, layer_start, lists)
            barrier()
            if graph[SADDLES] <= entry[ROOM_FOR_EDGES] - graph[PINCHES]:
                trace_edges(graph, traced, grid, labels, lists)
                traced = graph[SADDLES], graph[PINCHES]


@step
def _forget_layer(entry: Pointer, labels: Labels, layer: Int) -> None:
    """Clear the labels of one layer's runs, which another sweep may have left."""
    first_runs, label_of_run = labels
    start = int64(first_runs[layer * entry[LAYER_SIZE]])
    stop = int64(first_runs[(layer + 1) * entry[LAYER_SIZE]]) if layer + 1 < entry[LAYERS] else entry[RUNS]
    for run in range(start + lane(), stop, int64(lanes())):
        label_of_run[run] = UNKNOWN


@step
def _add_critical_cells(
    entry: Pointer, graph: Pointer, tallies: Pointer, grid: Grid, labels: Labels, layer_start: Int, lists: Pointer
) -> None:
    """Find the cells of a layer that have any feature, and enter each feature in the graph or the tallies."""
    first_pillar = int32(entry[FIRST_PILLAR])
    cell_count = int32(entry[PILLARS])
    features = lists
    critical = tail(lists, cell_count)
    pace = int32(entry[TIMED])
    timed = ZERO - uint64(pace)
    find_features(grid, layer_start + first_pillar, cell_count, timed, features)
    stop = list_critical(features, cell_count, critical)
    for index in range(lane(), stop, lanes()):
        found = features[critical[index]]
        pillar = first_pillar + critical[index]
        cell = layer_start + pillar
        start = int32(cell << CELL_SHIFT if pace else _tally_cell(entry, tallies, pillar, found >> EULER_SHIFT))
        place = start, pace
        if found & HAS_MINIMA:
            _add_basins(graph, grid, labels, cell, place, timed)
        if found & HAS_SADDLES:
            _add_saddles(graph, grid, cell, place, timed, entry[SADDLE_COLOURS])
        if found & HAS_PINCHES:
            add_pinches(graph, grid, cell, place, entry[PINCH_COLOURS])


@step
def _tally_cell(entry: Pointer, tallies: Pointer, pillar: Int, change: Int) -> Int:
    """Subtract a cell's change in the Euler characteristic from both tallies, and return its place."""
    row = int32(uint32(pillar) // uint32(entry[GRID_COLUMNS]))  # unsigned numbers divide faster
    column = pillar - row * entry[GRID_COLUMNS]
    rows = int32((row - entry[FIRST_ROW]) * entry[ROW_STEP])
    columns = int32((column - entry[FIRST_COLUMN]) * entry[COLUMN_STEP])
    u = rows if entry[ROWS_ARE_U] else columns
    atomic_add(tallies, entry[UPRIGHT_TALLY_START] + u, -change)
    atomic_add(tallies, entry[OBLIQUE_TALLY_START] + rows + columns, -change)
    return place_at(u, rows + columns - u)


@step
def _add_basins(graph: Pointer, grid: Grid, labels: Labels, cell: Int, place: Place, timed: Word) -> None:
    """Start a basin at each of a cell's minima, and label that run with it."""
    first_runs, label_of_run = labels
    a, b, _c, d = colours_around(grid, cell)
    moments = minima(a, b, d, timed)
    while moments != ZERO:
        moment = lowest_position(moments)
        moments = without_lowest(moments)
        label_of_run[run_at(first_runs[cell], d, moment)] = add_basin(graph, place, moment, bit_at(d, moment))


@step
def _add_saddles(graph: Pointer, grid: Grid, own: Int, place: Place, timed: Word, colours: Int) -> None:
    _cells, u_stride, v_stride, _layer_size = grid
    across = own - u_stride
    along = own - v_stride
    a, b, c, d = colours_around(grid, own)
    with_across, with_along, between = saddles(a, b, c, d, timed)
    wanted = coloured(d, colours)
    add_edges(graph, SADDLES, wanted & with_across, own, across, 0, place)
    add_edges(graph, SADDLES, wanted & with_along, own, along, 0, place)
    add_edges(graph, SADDLES, wanted & between, across, along, 0, place)
