"""Pinches: where runs of one colour meet only at an edge or a corner of their cubes.

`runs` names the four pillars around a vertex, and explains the letters in the formulas.
"""

from typing import TypeAlias

from numpy import int32

from gpu_topsig.backend.bits import below_lowest, without_lowest
from gpu_topsig.backend.kernels import step
from gpu_topsig.backend.primitives import ONE, ZERO, Int, Pointer, Word, popcount, tail
from gpu_topsig.topology.cubical.cubes import COLOURS, ENDS
from gpu_topsig.topology.cubical.graphs import PINCHES, add_edge

# How a sweep walks the cells: the strides along u and v, the cells in a pillar, and the stride between those.
Grid: TypeAlias = tuple[Int, Int, Int, Int]
# How far the labels of across, along and diagonal lie from those of own, and the spacing of one pillar's labels.
LabelOffsets: TypeAlias = tuple[Int, Int, Int, Int]
# Two pillars that may pinch, and the two that lie between them.
Pillars: TypeAlias = tuple[Pointer, Pointer, Pointer, Pointer]

# A set of pairs of pillars has a bit for each.
OWN_AND_ACROSS = 1
OWN_AND_ALONG = 2
OWN_AND_DIAGONAL = 4
ACROSS_AND_ALONG = 8


@step
def pinched_pairs(a: Word, b: Word, c: Word, d: Word, ea: Word, eb: Word, ec: Word, ed: Word) -> Int:
    """The set of pairs that pinch in these 64 moments. An edge that an earlier vertex has seen too is left out."""
    # Pillars side by side pinch where they swap colours.
    own_across = (d ^ a) & ed & ea & ((d ^ b) | (a ^ c) | ~(eb & ec))
    own_along = (d ^ b) & ed & eb & ((d ^ a) | (b ^ c) | ~(ea & ec))
    # Opposite pillars pinch along an edge of a chequerboard, or at a corner where only they swap colours.
    chequered = (d ^ a) & (d ^ b) & ~(d ^ c)
    own_diagonal = chequered | ((d ^ c) & ed & ec & ~(ea | eb | (a ^ b)))
    across_along = chequered | ((a ^ b) & ea & eb & ~(ec | ed | (c ^ d)))
    return (
        OWN_AND_ACROSS * int32(own_across != ZERO)
        | OWN_AND_ALONG * int32(own_along != ZERO)
        | OWN_AND_DIAGONAL * int32(own_diagonal != ZERO)
        | ACROSS_AND_ALONG * int32(across_along != ZERO)
    )


@step
def add_pinches(
    graph: Pointer, own: Pointer, grid: Grid, labels: Pointer, offsets: LabelOffsets, place: Int, pairs: Int
) -> None:
    """Add the pinches of a set of pairs. One loop serves them all, so that lanes with different ones run together."""
    u_stride, v_stride, _pillar_cells, _cell_stride = grid
    across = -u_stride
    along = -v_stride
    diagonal = across + along
    across_labels, along_labels, diagonal_labels, spacing = offsets
    while pairs != 0:
        pair = pairs & -pairs  # the lowest bit
        pairs ^= pair
        # These are offsets from `own`. Where nothing lies between a pair, `own` stands in and makes no chequerboard.
        first = tail(own, _for_pair(pair, 0, 0, 0, across))
        second = tail(own, _for_pair(pair, across, along, diagonal, along))
        side = tail(own, _for_pair(pair, 0, 0, across, 0))
        other_side = tail(own, _for_pair(pair, 0, 0, along, diagonal))
        first_labels = tail(labels, _for_pair(pair, 0, 0, 0, across_labels))
        second_labels = tail(labels, _for_pair(pair, across_labels, along_labels, diagonal_labels, along_labels))
        _pinch_pair(graph, (first, second, side, other_side), grid, first_labels, second_labels, spacing, place)


@step
def _for_pair(pair: Int, own_and_across: Int, own_and_along: Int, own_and_diagonal: Int, across_and_along: Int) -> Int:
    """Choose one of four values."""
    if pair == OWN_AND_ACROSS:
        return own_and_across
    if pair == OWN_AND_DIAGONAL:
        return own_and_diagonal
    if pair == ACROSS_AND_ALONG:
        return across_and_along
    return own_and_along


@step
def _pinch_pair(
    graph: Pointer,
    pillars: Pillars,
    grid: Grid,
    first_labels: Pointer,
    second_labels: Pointer,
    spacing: Int,
    place: Int,
) -> None:
    """Join the runs of two pillars that share an edge or a corner."""
    first, second, side, other_side = pillars
    _u_stride, _v_stride, pillar_cells, cell_stride = grid
    for index in range(pillar_cells):
        colours = index * cell_stride + COLOURS
        ends = index * cell_stride + ENDS
        first_ends = first[ends]
        second_ends = second[ends]
        unlike = first[colours] ^ second[colours]
        swaps = unlike & first_ends & second_ends
        chequered = ~unlike & (first[colours] ^ side[colours]) & (first[colours] ^ other_side[colours])
        events = swaps | (chequered & (first_ends | second_ends | side[ends] | other_side[ends]))
        while events != ZERO:
            earlier = below_lowest(events)
            events = without_lowest(events)
            first_run = popcount(first_ends & earlier)
            second_run = popcount(second_ends & earlier)
            # At a swap, each run meets the other pillar's next. In a chequerboard, the two present runs meet.
            swapped = int32((swaps & (earlier + ONE)) != ZERO)
            for turn in range(1 + swapped):
                first_basin = first_labels[(first_run + turn) * spacing]
                second_basin = second_labels[(second_run + swapped - turn) * spacing]
                add_edge(graph, PINCHES, first_basin, second_basin, place)
        first_labels = tail(first_labels, popcount(first_ends) * spacing)
        second_labels = tail(second_labels, popcount(second_ends) * spacing)
