"""What a sweep does at one vertex of the grid: it gives each run of the newest pillar a basin.

Four pillars meet at a vertex. The sweep has already visited all but `own`:

        diagonal | along               c | b
        ---------+------> u           ---+---
          across | own                 a | d
                 v

In the formulas, here and in `pinches`, `a`, `b`, `c` and `d` are those pillars' colours for 64 moments, and `ea`,
`eb`, `ec` and `ed` are the ends of their runs. So `d ^ a` is where `own` and `across` differ, and the number of
bits of `ed` below a moment is the number of the run that holds it.

A run of `own` that touches a run of its colour in `across` or `along` joins that run's basin. One that touches none
starts a basin, and one that touches several makes saddles. The first and last run of a pillar belong to the outside.
A run's *label* is the number of its basin.
"""

from numpy import int32

from gpu_topsig.backend.bits import below_lowest
from gpu_topsig.backend.kernels import step
from gpu_topsig.backend.primitives import ONE, ZERO, Int, Pointer, Word, popcount, tail
from gpu_topsig.topology.cubical.cubes import COLOURS, ENDS
from gpu_topsig.topology.cubical.graphs import OUTSIDE, SADDLES, add_basin, add_edge
from gpu_topsig.topology.cubical.pinches import Grid, LabelOffsets, pinched_pairs


@step
def label_runs(
    graph: Pointer, own: Pointer, grid: Grid, labels: Pointer, offsets: LabelOffsets, place: Int
) -> tuple[Int, Int]:
    """Write the labels of `own`. Returns the change in the Euler characteristic here, and the pinched pairs."""
    u_stride, v_stride, pillar_cells, cell_stride = grid
    across_labels, along_labels, _diagonal_labels, spacing = offsets
    run = int32(0)  # the latest run to be labelled
    label = int32(OUTSIDE)  # its label
    runs_before = int32(0)  # how many ended in earlier cells
    euler_change = int32(0)
    pinched = int32(0)
    for index in range(pillar_cells):
        cell = tail(own, index * cell_stride)
        ed = cell[ENDS]
        ea = cell[ENDS - u_stride]
        eb = cell[ENDS - v_stride]
        ec = cell[ENDS - u_stride - v_stride]
        if (ed | ea | eb | ec) == ZERO:
            continue
        d = cell[COLOURS]
        a = cell[COLOURS - u_stride]
        b = cell[COLOURS - v_stride]
        c = cell[COLOURS - u_stride - v_stride]
        euler_change += _euler_change(a, b, c, d, ea, eb, ec, ed)
        pinched |= pinched_pairs(a, b, c, d, ea, eb, ec, ed)
        across_contacts, along_contacts = _contacts(a, b, c, d, ea, eb, ed)
        while (across_contacts | along_contacts) != ZERO:
            # Take the earliest contact. Of two that end together, the one with `across` goes first.
            earlier = below_lowest(across_contacts | along_contacts)
            moment = earlier + ONE
            with_across = across_contacts & moment
            across_contacts ^= with_across
            along_contacts ^= moment ^ with_across
            neighbour_ends = ea if with_across != ZERO else eb
            neighbour_labels = across_labels if with_across != ZERO else along_labels
            basin = labels[neighbour_labels + popcount(neighbour_ends & earlier) * spacing]
            touched = runs_before + popcount(ed & earlier)
            if touched != run + 1:
                if touched == run:
                    add_edge(graph, SADDLES, label, basin, place)
                    continue
                _start_basins(graph, labels, spacing, run + 1, touched, place)
            run = touched
            label = basin
            labels[run * spacing] = label
        runs_before += popcount(ed)
        across_labels += popcount(ea) * spacing
        along_labels += popcount(eb) * spacing
    last_run = runs_before
    if run == last_run:
        add_edge(graph, SADDLES, label, OUTSIDE, place)
    else:
        _start_basins(graph, labels, spacing, run + 1, last_run, place)
    labels[last_run * spacing] = OUTSIDE
    return euler_change, pinched


@step
def _start_basins(graph: Pointer, labels: Pointer, spacing: Int, start: Int, stop: Int, place: Int) -> None:
    """Give a new basin to each run from `start` up to `stop`, since they have touched nothing."""
    run = start
    while run < stop:  # there is rarely more than one, and a `for` would be unrolled
        colour = run & 1
        labels[run * spacing] = add_basin(graph, place, colour)
        run += 1


@step
def _contacts(a: Word, b: Word, c: Word, d: Word, ea: Word, eb: Word, ed: Word) -> tuple[Word, Word]:
    """The last moment of each contact of `own` with `across`, and with `along`.

    A contact is a stretch in which two runs of one colour lie side by side. Where `diagonal` has that colour too,
    it has joined the two neighbours already, so only the contact that ends later is kept.
    """
    like_across = ~(d ^ a)
    like_along = ~(d ^ b)
    like_diagonal = ~(d ^ c)
    joined = _ends_of_marked(like_across & like_along, ed | ea | eb, like_diagonal)
    across_contacts = like_across & (ed | ea)
    along_contacts = like_along & (ed | eb)
    along_ends_first = joined & ~across_contacts
    return across_contacts & ~joined, along_contacts & ~along_ends_first


@step
def _ends_of_marked(stretches: Word, ends: Word, marks: Word) -> Word:
    """The ends of those stretches that hold a mark. Adding a mark sends a carry from it to the stretch's end."""
    inner = stretches & ~ends
    carried = inner + (marks & inner)
    return (carried | marks) & stretches & ends


@step
def _euler_change(a: Word, b: Word, c: Word, d: Word, ea: Word, eb: Word, ec: Word, ed: Word) -> Int:
    """Vertices - edges + squares, over the cells of the surface whose highest corner is at this vertex."""
    all_alike = ~((c ^ a) | (c ^ b) | (c ^ d))
    vertices_less_edges_in_time = popcount((ea | eb | ec | ed) & all_alike)
    squares_across_time = popcount(ec)
    edges_less_squares_by_across = popcount((ec | ea) & ~(c ^ a))
    edges_less_squares_by_along = popcount((ec | eb) & ~(c ^ b))
    gained = vertices_less_edges_in_time + squares_across_time
    return gained - edges_less_squares_by_across - edges_less_squares_by_along
