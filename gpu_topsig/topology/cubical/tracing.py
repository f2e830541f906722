"""Finds the basin at each end of each edge, by following first contacts (see `contacts`) downhill.

A trace *labels* each run that it passes with its own number, and stops at the first run that has a label already:
a minimum, the outside, or another trace's. So no lane leaves a run twice, and most runs are never visited.
A trace that met another then inherits its basin.

Both stages go in rounds, in which each of a lane's unfinished traces takes one step. A step has no branch and does
not wait for the one before it, so a CPU overlaps many of them, and a GPU's lanes stay together.
"""

from typing import TypeAlias

from numpy import int32, int64, uint64

from gpu_topsig.backend.bits import TOP_BIT, bit_at, highest_position, lowest_position
from gpu_topsig.backend.kernels import step
from gpu_topsig.backend.primitives import Int, Pointer, Word, barrier, either, lane, lanes, popcount, tail
from gpu_topsig.topology.cubical.contacts import Grid, colours_around, touching_moments
from gpu_topsig.topology.cubical.cubes import LAST_MOMENT, run_starts
from gpu_topsig.topology.cubical.graphs import (
    BASIN,
    CELL,
    EDGE_ROOM,
    MOMENT,
    OUTSIDE,
    PINCHES,
    SADDLES,
    edges_of,
    end_at,
)

# A label is a basin, or UNKNOWN, or `FIRST_TRACE - n` for the trace from end number n.
UNKNOWN = -1
FIRST_TRACE = -2

TRACES_AT_ONCE = 256  # for each lane: enough to overlap, and few enough that their cells stay in the cache

# The number of each cell's first run, and each run's label.
Labels: TypeAlias = tuple[Pointer, Pointer]
# So many saddles, and so many pinches.
EdgeCounts: TypeAlias = tuple[Int, Int]


@step
def run_at(first_run: Int, colours: Word, moment: Int) -> Int:
    """The number of the run that holds one moment of a cell."""
    return int64(first_run) + popcount(_starts_up_to(colours, moment)) - 1


@step
def trace_edges(graph: Pointer, traced: EdgeCounts, grid: Grid, labels: Labels, unfinished: Pointer) -> None:
    """Give each end its basin, for the edges after those already `traced`.

    The minima must have their labels, and `unfinished` must have room for every end.
    """
    edges = edges_of(graph)
    count = _list_ends(graph, traced, unfinished)
    for start in range(0, count, TRACES_AT_ONCE * lanes()):
        stop = min(count - start, TRACES_AT_ONCE * lanes())
        while stop > lane():
            stop = _step_down(edges, grid, labels, tail(unfinished, start), stop)
    barrier()
    stop = _list_ends(graph, traced, unfinished)
    while stop > lane():
        stop = _inherit(edges, unfinished, stop)


@step
def _list_ends(graph: Pointer, traced: EdgeCounts, ends: Pointer) -> Int:
    """List this lane's share of the new ends at `ends[lane() : stop : lanes()]`, and return that `stop`."""
    traced_saddles, traced_pinches = traced
    saddle_ends = 2 * (graph[SADDLES] - traced_saddles)
    count = saddle_ends + 2 * (graph[PINCHES] - traced_pinches)
    first_of_saddles = 2 * traced_saddles
    first_of_pinches = 2 * (graph[EDGE_ROOM] - graph[PINCHES])
    for index in range(lane(), count, lanes()):
        ends[index] = first_of_saddles + index if index < saddle_ends else first_of_pinches + index - saddle_ends
    return count


@step
def _step_down(edges: Pointer, grid: Grid, labels: Labels, unfinished: Pointer, stop: Int) -> Int:
    """Move each listed trace on to the next run, or finish it. Returns the `stop` of those that are left."""
    cells, _u_stride, _v_stride, _layer_size = grid
    first_runs, label_of_run = labels
    kept = lane()
    for index in range(lane(), stop, lanes()):
        number = unfinished[index]
        end = end_at(edges, number)
        cell = end[CELL]
        moment = end[MOMENT]
        run = run_at(first_runs[cell], cells[cell], moment)
        cell, moment = _first_contact(grid, cell, moment)
        label = either(cell < 0, OUTSIDE, label_of_run[run])  # what lies before the first layer
        is_new = label == UNKNOWN
        label_of_run[run] = either(is_new, FIRST_TRACE - number, label)
        end[CELL] = either(is_new, cell, label)
        end[MOMENT] = moment
        unfinished[kept] = number
        kept += int32(is_new) * lanes()
    return kept


@step
def _inherit(edges: Pointer, unfinished: Pointer, stop: Int) -> Int:
    """Give each listed trace the label at which the one that it met stopped. That halves every chain of them."""
    kept = lane()
    for index in range(lane(), stop, lanes()):
        number = unfinished[index]
        end = end_at(edges, number)
        met = either(end[BASIN] < 0, FIRST_TRACE - end[BASIN], number)
        label = end_at(edges, met)[BASIN]
        end[BASIN] = label
        unfinished[kept] = number
        kept += int32(label < 0) * lanes()
    return kept


@step
def _first_contact(grid: Grid, cell: Int, moment: Int) -> tuple[Int, Int]:
    """The cell that a run touches first, and a moment at which it does. It means nothing for a minimum."""
    _cells, u_stride, v_stride, layer_size = grid
    a, b, _c, d = colours_around(grid, cell)
    start = moment - LAST_MOMENT + highest_position(_starts_up_to(d, moment))
    contact = (start + lowest_position(touching_moments(a, b, d) >> uint64(start))) & LAST_MOMENT
    stride = either(bit_at(d ^ a, contact) == 0, u_stride, v_stride)
    return cell - either(start == 0, layer_size, stride), either(start == 0, LAST_MOMENT, contact)


@step
def _starts_up_to(colours: Word, moment: Int) -> Word:
    """The starts of a cell's runs, shifted so that those after this moment drop out."""
    return run_starts(colours) << (TOP_BIT - uint64(moment))
