"""A union-find that lanes can share: the triplet merge tree (Smirnov and Morozov, "Triplet Merge Trees").

Each basin has a *link* to an elder one, with the rank at which they meet. The tree takes edges in any order. Once it
has them all, a basin's link holds the rank at which it dies by the elder rule.
"""

from typing import TypeAlias

from numpy import int32, uint64

from gpu_topsig.backend.kernels import step
from gpu_topsig.backend.primitives import Int, Pointer, Word, barrier, lane, lanes, latest, replace_if_unchanged
from gpu_topsig.topology.cubical.graphs import (
    BASIN,
    BASINS,
    FIRST_END,
    PLACE,
    SECOND_END,
    basin_places,
    edge_at,
    u_of,
    v_of,
)

NEVER_MERGED = (1 << 31) - 1  # the rank in the link of a basin that has no elder
RANK_SHIFT = uint64(32)  # a link has its rank in the upper half of a word, and its elder in the lower

# A graph, its basins' links, and what a step in u and a step in v each add to a rank.
Tree: TypeAlias = tuple[Pointer, Pointer, Int, Int]


@step
def start_tree(tree: Tree) -> None:
    """Make each basin a component of its own."""
    graph, links, _u_weight, _v_weight = tree
    for basin in range(lane(), graph[BASINS], lanes()):
        links[basin] = _link(NEVER_MERGED, basin)


@step
def merge_edges(tree: Tree, kind: Int) -> None:
    """Join the basins of all the graph's SADDLES or PINCHES."""
    graph, _links, _u_weight, _v_weight = tree
    barrier()
    for index in range(lane(), graph[kind], lanes()):
        edge = edge_at(graph, kind, index)
        _merge(tree, edge[FIRST_END + BASIN], edge[SECOND_END + BASIN], _rank_at(tree, edge[PLACE]))
    barrier()


@step
def birth_rank(tree: Tree, basin: Int) -> Int:
    graph, _links, _u_weight, _v_weight = tree
    return _rank_at(tree, basin_places(graph)[basin])


@step
def death_rank(tree: Tree, basin: Int) -> Int:
    """Where a basin joins an elder one, or NEVER_MERGED."""
    _graph, links, _u_weight, _v_weight = tree
    return _link_rank(latest(links, basin))


@step
def _merge(tree: Tree, first: Int, second: Int, rank: Int) -> None:
    """Join two basins at a rank. A link that this displaces is then joined anew, at its own rank."""
    _graph, links, _u_weight, _v_weight = tree
    while rank != NEVER_MERGED:
        # Climb to the eldest basin that each has joined by this rank.
        first_link = latest(links, first)
        second_link = latest(links, second)
        while _link_rank(first_link) <= rank:
            first = _link_elder(first_link)
            first_link = latest(links, first)
        while _link_rank(second_link) <= rank:
            second = _link_elder(second_link)
            second_link = latest(links, second)
        if first == second:
            return
        # The younger links to the elder. If another lane has changed its link meanwhile, try again.
        if _birth_order(tree, first) < _birth_order(tree, second):
            first, second = second, first
            first_link = second_link
        if replace_if_unchanged(links, first, first_link, _link(rank, second)):
            first = _link_elder(first_link)
            rank = _link_rank(first_link)


@step
def _rank_at(tree: Tree, place: Int) -> Int:
    _graph, _links, u_weight, v_weight = tree
    return int32(u_of(place) * u_weight + v_of(place) * v_weight)


@step
def _birth_order(tree: Tree, basin: Int) -> Word:
    """A number that is less for the elder of two basins. The basins' own numbers break ties."""
    return _link(birth_rank(tree, basin), basin)


@step
def _link(rank: Int, elder: Int) -> Word:
    return (uint64(rank) << RANK_SHIFT) | uint64(elder)


@step
def _link_rank(link: Word) -> Int:
    return int32(link >> RANK_SHIFT)


@step
def _link_elder(link: Word) -> Int:
    return int32(link)
