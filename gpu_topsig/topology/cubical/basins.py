"""Fast engine, step 2: shrink each grid of cubes to four small graphs of basins, saddles and pinches.

No plane depends on time, so a whole run of cubes has a single level. A sweep starts from the corner of one quadrant
(see `graphs`), and visits the grid's vertices in order of `u + v`, handing each basin's label on from run to run.
The vertices of one diagonal do not depend on each other, so lanes share them.
"""

import numpy as np
from numpy import int32

from gpu_topsig.backend.devices import to_host
from gpu_topsig.backend.kernels import kernel
from gpu_topsig.backend.primitives import Array, Int, atomic_add, barrier, block, blocks, lane, lanes, tail
from gpu_topsig.backend.tables import job_table
from gpu_topsig.columns import offsets_of
from gpu_topsig.topology.cubical.cubes import COLUMN, FALLING, RISING, ROW, Cubes
from gpu_topsig.topology.cubical.graphs import (
    BASINS,
    COLUMN_STEPS,
    OBLIQUE,
    OUTSIDE,
    PINCHES,
    QUADRANTS,
    ROW_STEPS,
    SADDLES,
    U_COUNTS_ROWS,
    UPRIGHT,
    Graphs,
    graph_sizes,
    place_at,
    start_graph,
)
from gpu_topsig.topology.cubical.pinches import add_pinches
from gpu_topsig.topology.cubical.runs import label_runs
from gpu_topsig.topology.cubical.tallies import Tallies

# For each quadrant: which copy of the grid its sweep reads.
GRID_COPIES = np.array([FALLING, FALLING, RISING, RISING])

KEPT_DIAGONALS = 3  # a vertex needs the labels of its own diagonal and of the two before it

# The job table of `sweep`, with a job for each graph.
(
    CORNER,
    U_STRIDE,
    V_STRIDE,
    LAST_U,
    LAST_V,
    PILLAR_CELLS,
    CELL_STRIDE,
    LABELS_START,
    GRAPH_START,
    ROOM_FOR_BASINS,
    ROOM_FOR_EDGES,
    UPRIGHT_TALLY_START,
    OBLIQUE_TALLY_START,
    U_SLOTS,  # how far a step in u moves in the oblique tally
    V_SLOTS,
    JOB_FIELDS,
) = range(16)


def find_basins(cubes: Cubes) -> Graphs:
    """Guess how much room the graphs need, and sweep again with the true figures if that was too little."""
    device = cubes.device
    box = _Box(cubes)
    routes = _routes(cubes, box)
    last_u = routes[LAST_U]
    last_v = routes[LAST_V]
    most_runs = 64 * routes[PILLAR_CELLS] + 1
    labels, label_starts = device.scratch(KEPT_DIAGONALS * (last_u + 2) * most_runs, int32)
    padded_cell_count = last_u * last_v * routes[PILLAR_CELLS] + 256
    basin_room = padded_cell_count // 4
    edge_room = padded_cell_count // 2
    while True:
        offsets = offsets_of(graph_sizes(basin_room, edge_room))
        starts = offsets[:-1]
        tallies = Tallies.blank(last_u, box.width.repeat(QUADRANTS), box.height.repeat(QUADRANTS), device)
        memory = {
            LABELS_START: label_starts,
            GRAPH_START: starts,
            ROOM_FOR_BASINS: basin_room,
            ROOM_FOR_EDGES: edge_room,
            UPRIGHT_TALLY_START: tallies.starts[:, UPRIGHT],
            OBLIQUE_TALLY_START: tallies.starts[:, OBLIQUE],
        }
        table = job_table({**routes, **memory})
        records = device.xp.empty(int(offsets[-1]), int32)
        device.launch(sweep, len(table), 64, device.upload(table), cubes.cells, labels, records, tallies.slots)

        counters = device.upload(starts[:, None] + [BASINS, SADDLES, PINCHES])
        basins, saddles, pinches = to_host(records[counters]).astype(np.int64).T
        edges = saddles + pinches
        if (basins <= basin_room).all() and (edges <= edge_room).all():
            return Graphs(
                records,
                starts=starts,
                basins=basins,
                last_u=last_u,
                last_v=last_v,
                corner_rows=box.corner_rows.ravel(),
                corner_columns=box.corner_columns.ravel(),
                tallies=tallies,
            )
        basin_room = basins
        edge_room = edges


class _Box:
    """The bounding box of each stack's cubes. Its arrays broadcast to (stack, quadrant). With no cube it is empty."""

    def __init__(self, cubes: Cubes) -> None:
        found = cubes.found[:, None]
        lowest = np.where(found, cubes.lowest, 1)
        highest = np.where(found, cubes.highest, 0)
        left, right = lowest[:, COLUMN, None], highest[:, COLUMN, None]
        top, bottom = lowest[:, ROW, None], highest[:, ROW, None]
        self.width = right - left + 1
        self.height = bottom - top + 1
        # The cube from which each quadrant starts.
        self.first_columns = np.where(COLUMN_STEPS > 0, left, right)
        self.first_rows = np.where(ROW_STEPS > 0, top, bottom)
        # The pixel at that cube's outer corner. Cube n lies between pixels n - 1 and n.
        self.corner_columns = self.first_columns - (COLUMN_STEPS > 0)
        self.corner_rows = self.first_rows - (ROW_STEPS > 0)


def _routes(cubes: Cubes, box: _Box) -> dict[int, np.ndarray]:
    """The fields of the job table that lead each sweep over its box."""
    layout = cubes.layout
    column_strides = layout.column_strides[:, None]
    row_strides = layout.row_strides[:, GRID_COPIES]
    corner = layout.origins[:, GRID_COPIES] + box.first_columns * column_strides + box.first_rows * row_strides
    to_next_column = column_strides * COLUMN_STEPS
    to_next_row = row_strides * ROW_STEPS
    return {
        CORNER: corner.ravel(),
        U_STRIDE: np.where(U_COUNTS_ROWS, to_next_row, to_next_column).ravel(),
        V_STRIDE: np.where(U_COUNTS_ROWS, to_next_column, to_next_row).ravel(),
        LAST_U: np.where(U_COUNTS_ROWS, box.height, box.width).ravel(),
        LAST_V: np.where(U_COUNTS_ROWS, box.width, box.height).ravel(),
        U_SLOTS: np.where(U_COUNTS_ROWS, box.width + 1, 1).ravel(),
        V_SLOTS: np.where(U_COUNTS_ROWS, 1, box.width + 1).ravel(),
        PILLAR_CELLS: np.where(cubes.found, cubes.pillar_cells, 0).repeat(QUADRANTS),
        CELL_STRIDE: layout.cell_strides.repeat(QUADRANTS),
    }


@kernel
def sweep(jobs: Int, table: Array, cells: Array, scratch: Array, records: Array, tallies: Array) -> None:
    """Write each graph to `records`, and subtract the changes in the Euler characteristic from `tallies`."""
    for job in range(block(), jobs, blocks()):
        entry = tail(table, JOB_FIELDS * job)
        corner = tail(cells, entry[CORNER])
        last_u = int32(entry[LAST_U])
        last_v = int32(entry[LAST_V])
        u_stride = int32(entry[U_STRIDE])
        v_stride = int32(entry[V_STRIDE])
        pillar_cells = int32(entry[PILLAR_CELLS])
        grid = u_stride, v_stride, pillar_cells, int32(entry[CELL_STRIDE])
        kept_labels = tail(scratch, entry[LABELS_START])
        graph = tail(records, entry[GRAPH_START])
        upright_tally = tail(tallies, entry[UPRIGHT_TALLY_START])
        oblique_tally = tail(tallies, entry[OBLIQUE_TALLY_START])

        # Labels are kept for the last three diagonals alone, which take turns. One lane is best served by a
        # pillar's labels lying together, and many lanes by their pillars lying together.
        most_runs = 64 * pillar_cells + 1
        width = last_u + 2  # the pillars of a diagonal, from the margin at u = -1
        pitch = most_runs if lanes() == 1 else 1  # from pillar to pillar
        spacing = 1 if lanes() == 1 else width  # from run to run
        current = int32(0)
        previous = most_runs * width
        oldest = 2 * most_runs * width
        for pillar in range(lane(), width, lanes()):  # label every first run
            kept_labels[current + pillar * pitch] = OUTSIDE
            kept_labels[previous + pillar * pitch] = OUTSIDE
            kept_labels[oldest + pillar * pitch] = OUTSIDE
        if lane() == 0:
            start_graph(graph, entry[ROOM_FOR_BASINS], entry[ROOM_FOR_EDGES])

        for level in range(last_u + last_v + 1):
            barrier()
            across_labels = previous - current - pitch
            along_labels = previous - current
            diagonal_labels = oldest - current - pitch
            offsets = across_labels, along_labels, diagonal_labels, spacing
            start_u = level - last_v if level > last_v else int32(0)
            stop_u = (level if level < last_u else last_u) + 1
            for u in range(start_u + lane(), stop_u, lanes()):
                v = level - u
                own = tail(corner, u * u_stride + v * v_stride)
                place = place_at(u, v)
                labels = tail(kept_labels, current + (u + 1) * pitch)
                euler_change, pinched = label_runs(graph, own, grid, labels, offsets, place)
                if pinched:
                    add_pinches(graph, own, grid, labels, offsets, place, pinched)
                if euler_change:
                    atomic_add(upright_tally, u, -euler_change)
                    oblique_tally[u * entry[U_SLOTS] + v * entry[V_SLOTS]] = -euler_change
            current, previous, oldest = oldest, current, previous
