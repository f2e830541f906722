"""Pinches: where runs of one colour meet only at an edge or a corner of their cubes.

`contacts` names the four pillars around a vertex, and explains the letters in the formulas. Two pillars *swap* where
each takes the other's colour. One's run then meets the other's next run, and the other way about.
"""

from gpu_topsig.backend.kernels import step
from gpu_topsig.backend.primitives import Int, Pointer, Word
from gpu_topsig.topology.cubical.contacts import Grid, colours_around
from gpu_topsig.topology.cubical.cubes import changes
from gpu_topsig.topology.cubical.graphs import PINCHES, add_edges


@step
def pinched_moments(a: Word, b: Word, c: Word, d: Word) -> Word:
    """The moments at which any pillars pinch."""
    sides = _at_edge(d, a, b, c) | _at_edge(a, d, c, b) | _at_edge(d, b, a, c) | _at_edge(b, d, c, a)
    corners = _at_corner(d, c, a, b) | _at_corner(c, d, a, b) | _at_corner(a, b, c, d) | _at_corner(b, a, c, d)
    return sides | corners | _chequered(a, b, c, d)


@step
def add_pinches(graph: Pointer, grid: Grid, own: Int, place: Int) -> None:
    """Add the pinches at the vertex of the cell `own`."""
    _cells, u_stride, v_stride, _layer_size = grid
    across = own - u_stride
    along = own - v_stride
    diagonal = across - v_stride
    a, b, c, d = colours_around(grid, own)
    add_edges(graph, PINCHES, _at_edge(d, a, b, c), own, across, 1, place)
    add_edges(graph, PINCHES, _at_edge(a, d, c, b), across, own, 1, place)
    add_edges(graph, PINCHES, _at_edge(d, b, a, c), own, along, 1, place)
    add_edges(graph, PINCHES, _at_edge(b, d, c, a), along, own, 1, place)
    add_edges(graph, PINCHES, _at_corner(d, c, a, b), own, diagonal, 1, place)
    add_edges(graph, PINCHES, _at_corner(c, d, a, b), diagonal, own, 1, place)
    add_edges(graph, PINCHES, _at_corner(a, b, c, d), across, along, 1, place)
    add_edges(graph, PINCHES, _at_corner(b, a, c, d), along, across, 1, place)
    add_edges(graph, PINCHES, _chequered(a, b, c, d), own, diagonal, 0, place)
    add_edges(graph, PINCHES, _chequered(a, b, c, d), across, along, 0, place)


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
    """The last moment of each stretch in which the four pillars make a chequerboard."""
    return (d ^ a) & (d ^ b) & ~(d ^ c) & (changes(a) | changes(b) | changes(c) | changes(d))
