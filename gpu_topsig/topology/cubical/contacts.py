"""What happens at one vertex of the grid, for a whole cell at once: where basins start, and where they meet.

Four pillars meet at a vertex. All but `own` lie nearer to the quadrant's corner:

        diagonal | along               c | b
        ---------+------> u           ---+---
          across | own                 a | d
                 v

In the formulas, `a`, `b`, `c` and `d` are those pillars' cells. So `d ^ a` is where `own` and `across` differ. A
*contact* is a stretch in which a run of `own` lies beside a run of its colour in `across` or `along`. A run that holds
its cell's first moment is also in contact with the cell before, or with the outside.

A run belongs to the basin of its first contact. One with no contact is a *minimum*, and starts a basin. Each further
contact makes a saddle, unless `diagonal` has joined it to an earlier one already.

Runs of one colour *pinch* where their cubes meet only at an edge or a corner. Two pillars *swap* where each takes the
other's colour. One's run then meets the other's next run, and the other way about.

That is enough if a whole run has one level. If the level grows with time too, the sweep is *timed*, and what comes
later in a run is no help. A run is then a minimum unless it has a contact as it starts, and `diagonal` joins an overlap
only as that starts. The word `timed` has all its bits set for such a sweep, and none otherwise.

A cell is *critical* if it starts a basin, joins two, or changes the Euler characteristic.
"""

from typing import TypeAlias

from numpy import int32

from gpu_topsig.backend.bits import TOP_BIT
from gpu_topsig.backend.kernels import step
from gpu_topsig.backend.primitives import ONE, ZERO, Int, Pointer, Word, lane, lanes, popcount, tail
from gpu_topsig.topology.cubical.cubes import changes, run_starts
from gpu_topsig.topology.cubical.graphs import PINCHES, Place, add_edges

# A stack's cells, and the strides between them along u, along v, and from layer to layer.
Grid: TypeAlias = tuple[Pointer, Int, Int, Int]

BACKGROUND, FOREGROUND, BOTH = 1, 2, 3  # sets of colours, with a bit for each

# A cell's features are these bits, with its change in the Euler characteristic above them.
HAS_MINIMA = 1
HAS_SADDLES = 2
HAS_PINCHES = 4
EULER_SHIFT = 3
EULER_UNIT = 1 << EULER_SHIFT


@step
def find_features(grid: Grid, first_cell: Int, cell_count: Int, timed: Word, features: Pointer) -> None:
    """Write the features of a stretch of cells. The loop has no branch, so that the CPU can vectorise it."""
    for index in range(lane(), cell_count, lanes()):
        a, b, c, d = colours_around(grid, first_cell + index)
        with_across, with_along, between = saddles(a, b, c, d, timed)
        features[index] = (
            HAS_MINIMA * int32(minima(a, b, d, timed) != ZERO)
            | HAS_SADDLES * int32((with_across | with_along | between) != ZERO)
            | HAS_PINCHES * int32(pinched_moments(a, b, c, d) != ZERO)
            | EULER_UNIT * euler_change(a, b, c, d)
        )


@step
def list_critical(features: Pointer, cell_count: Int, critical: Pointer) -> Int:
    """List which of this lane's cells have any feature at `critical[lane() : stop : lanes()]`, and return `stop`."""
    stop = lane()
    for index in range(lane(), cell_count, lanes()):
        critical[stop] = index
        stop += int32(features[index] != 0) * lanes()
    return stop


@step
def colours_around(grid: Grid, cell: Int) -> tuple[Word, Word, Word, Word]:
    """The cells `a`, `b`, `c` and `d` at the vertex where `cell` is `own`."""
    cells, u_stride, v_stride, _layer_size = grid
    own = tail(cells, cell)
    return own[-u_stride], own[-v_stride], own[-u_stride - v_stride], own[0]


@step
def coloured(cell: Word, colours: Int) -> Word:
    """The moments at which a cell has one of a set of colours."""
    return (~cell if colours & BACKGROUND else ZERO) | (cell if colours & FOREGROUND else ZERO)


@step
def minima(a: Word, b: Word, d: Word, timed: Word) -> Word:
    """A moment of each run that starts a basin: its last or, if `timed`, its first."""
    touching = touching_moments(a, b, d)
    return _first_or_end(touching, d, timed) & ~touching


@step
def saddles(a: Word, b: Word, c: Word, d: Word, timed: Word) -> tuple[Word, Word, Word]:
    """A moment of each saddle: between `own` and `across`, `own` and `along`, and `across` and `along`.

    The first two are contacts that overlap no earlier one. The third are overlaps that `diagonal` does not join.
    """
    like_across = ~(d ^ a)
    like_along = ~(d ^ b)
    continued = ((like_across & (like_across << ONE)) | (like_along & (like_along << ONE))) & ~run_starts(d)
    touching = touching_moments(a, b, d)
    further = touching & ~continued & ~_first_or_end(touching, d, timed)

    overlaps = like_across & like_along
    begun = ((overlaps << ONE) & ~run_starts(d)) | ONE  # the first moment is the last of the cell before
    unjoined = _ends_of_unmarked(overlaps, _run_ends(d) | _run_ends(overlaps) | timed, ~(d ^ c) | (begun & timed))
    return further & like_across, further & ~like_across, unjoined


@step
def touching_moments(a: Word, b: Word, d: Word) -> Word:
    """The moments at which `own` has a contact."""
    return ~(d ^ a) | ~(d ^ b) | ONE


@step
def _first_or_end(moments: Word, d: Word, timed: Word) -> Word:
    """The first of these moments in each run, or its end if it has none. Adding its start sends a carry there.

    If `timed`, the carry goes nowhere, which leaves the run's start.
    """
    passed = ~moments & ~(_run_ends(d) | timed)
    return (passed + run_starts(d)) & ~passed


@step
def _run_ends(cell: Word) -> Word:
    return changes(cell) | (ONE << TOP_BIT)


@step
def _ends_of_unmarked(stretches: Word, ends: Word, marks: Word) -> Word:
    """The ends of those stretches that hold no mark. Adding a mark sends a carry from it to the stretch's end."""
    inner = stretches & ~ends
    carried = inner + (marks & inner)
    return ~(carried | marks) & stretches & ends


@step
def euler_change(a: Word, b: Word, c: Word, d: Word) -> Int:
    """Vertices - edges + squares, over the cells of the surface whose highest corner is at this vertex."""
    ea, eb, ec, ed = changes(a), changes(b), changes(c), changes(d)
    all_alike = ~((c ^ a) | (c ^ b) | (c ^ d))
    vertices_less_edges_in_time = popcount((ea | eb | ec | ed) & all_alike)
    squares_across_time = popcount(ec)
    edges_less_squares_by_across = popcount((ec | ea) & ~(c ^ a))
    edges_less_squares_by_along = popcount((ec | eb) & ~(c ^ b))
    gained = vertices_less_edges_in_time + squares_across_time
    return gained - edges_less_squares_by_across - edges_less_squares_by_along


@step
def pinched_moments(a: Word, b: Word, c: Word, d: Word) -> Word:
    """The moments at which any pillars pinch."""
    sides = _at_edge(d, a, b, c) | _at_edge(a, d, c, b) | _at_edge(d, b, a, c) | _at_edge(b, d, c, a)
    corners = _at_corner(d, c, a, b) | _at_corner(c, d, a, b) | _at_corner(a, b, c, d) | _at_corner(b, a, c, d)
    return sides | corners | _chequered(a, b, c, d)


@step
def add_pinches(graph: Pointer, grid: Grid, own: Int, place: Place, colours: Int) -> None:
    """Add the pinches of these colours at the vertex of the cell `own`."""
    _cells, u_stride, v_stride, _layer_size = grid
    across = own - u_stride
    along = own - v_stride
    diagonal = across - v_stride
    a, b, c, d = colours_around(grid, own)
    in_a, in_b = coloured(a, colours), coloured(b, colours)
    in_c, in_d = coloured(c, colours), coloured(d, colours)
    add_edges(graph, PINCHES, in_d & _at_edge(d, a, b, c), own, across, 1, place)
    add_edges(graph, PINCHES, in_a & _at_edge(a, d, c, b), across, own, 1, place)
    add_edges(graph, PINCHES, in_d & _at_edge(d, b, a, c), own, along, 1, place)
    add_edges(graph, PINCHES, in_b & _at_edge(b, d, c, a), along, own, 1, place)
    add_edges(graph, PINCHES, in_d & _at_corner(d, c, a, b), own, diagonal, 1, place)
    add_edges(graph, PINCHES, in_c & _at_corner(c, d, a, b), diagonal, own, 1, place)
    add_edges(graph, PINCHES, in_a & _at_corner(a, b, c, d), across, along, 1, place)
    add_edges(graph, PINCHES, in_b & _at_corner(b, a, c, d), along, across, 1, place)
    add_edges(graph, PINCHES, in_d & _chequered(a, b, c, d), own, diagonal, 0, place)
    add_edges(graph, PINCHES, in_a & _chequered(a, b, c, d), across, along, 0, place)


@step
def _at_edge(first: Word, second: Word, behind_first: Word, behind_second: Word) -> Word:
    """Where pillars side by side swap, unless the two behind them have joined those runs at an earlier vertex."""
    joined = ~(first ^ behind_first) & ~(first ^ behind_second ^ changes(behind_second))
    return _swaps(first, second) & ~joined


@step
def _at_corner(first: Word, second: Word, side: Word, other_side: Word) -> Word:
    """Where opposite pillars swap, and neither of the pillars between them has the first one's colour."""
    parted = (first ^ side) & (first ^ other_side) & ~(changes(side) | changes(other_side))
    return _swaps(first, second) & parted


@step
def _swaps(first: Word, second: Word) -> Word:
    return (first ^ second) & changes(first) & changes(second)


@step
def _chequered(a: Word, b: Word, c: Word, d: Word) -> Word:
    """The first moment of each stretch in which the four pillars make a chequerboard."""
    return (d ^ a) & (d ^ b) & ~(d ^ c) & ((changes(a) | changes(b) | changes(c) | changes(d)) << ONE)
