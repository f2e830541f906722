"""What happens at one vertex of the grid, for a whole cell at once: where basins start, and where they meet.

Four pillars meet at a vertex. All but `own` lie nearer to the quadrant's corner:

        diagonal | along               c | b
        ---------+------> u           ---+---
          across | own                 a | d
                 v

In the formulas, here and in `pinches`, `a`, `b`, `c` and `d` are those pillars' cells. So `d ^ a` is where `own` and
`across` differ. A *contact* is a stretch in which a run of `own` lies beside a run of its colour in `across` or
`along`. A run that holds its cell's first moment is also in contact with the cell before, or with the outside.

A run belongs to the basin of its first contact. One with no contact is a *minimum*, and starts a basin. Each further
contact makes a saddle, unless `diagonal` has joined it to an earlier one already.
"""

from typing import TypeAlias

from gpu_topsig.backend.bits import TOP_BIT
from gpu_topsig.backend.kernels import step
from gpu_topsig.backend.primitives import ONE, Int, Pointer, Word, popcount, tail
from gpu_topsig.topology.cubical.cubes import changes, run_starts

# A stack's cells, and the strides between them along u, along v, and from layer to layer.
Grid: TypeAlias = tuple[Pointer, Int, Int, Int]


@step
def colours_around(grid: Grid, cell: Int) -> tuple[Word, Word, Word, Word]:
    """The cells `a`, `b`, `c` and `d` at the vertex where `cell` is `own`."""
    cells, u_stride, v_stride, _layer_size = grid
    own = tail(cells, cell)
    return own[-u_stride], own[-v_stride], own[-u_stride - v_stride], own[0]


@step
def minima(a: Word, b: Word, d: Word) -> Word:
    """The last moment of each run that has no contact."""
    touching = touching_moments(a, b, d)
    return _first_or_end(touching, d) & ~touching


@step
def saddles(a: Word, b: Word, c: Word, d: Word) -> tuple[Word, Word, Word]:
    """A moment of each saddle: between `own` and `across`, `own` and `along`, and `across` and `along`.

    The first two are contacts that overlap no earlier one. The third are overlaps that `diagonal` does not join.
    """
    like_across = ~(d ^ a)
    like_along = ~(d ^ b)
    continued = ((like_across & (like_across << ONE)) | (like_along & (like_along << ONE))) & ~run_starts(d)
    touching = touching_moments(a, b, d)
    further = touching & ~continued & ~_first_or_end(touching, d)

    overlaps = like_across & like_along
    unjoined = _ends_of_unmarked(overlaps, _run_ends(d) | _run_ends(overlaps), ~(d ^ c))
    return further & like_across, further & ~like_across, unjoined


@step
def touching_moments(a: Word, b: Word, d: Word) -> Word:
    """The moments at which `own` has a contact."""
    return ~(d ^ a) | ~(d ^ b) | ONE


@step
def _first_or_end(moments: Word, d: Word) -> Word:
    """The first of these moments in each run, or its end if it has none. Adding its start sends a carry there."""
    passed = ~moments & ~_run_ends(d)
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
