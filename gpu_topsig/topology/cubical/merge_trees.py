"""A union-find that lanes can share: the triplet merge tree (Smirnov and Morozov, "Triplet Merge Trees").

Each basin has a *link* to an elder one, with the level at which they meet. The tree takes edges in any order. Once it
has them all, a basin's link holds the level at which it dies by the elder rule.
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

NEVER_MERGED = (1 << 31) - 1  # the level in the link of a basin that has no elder
LEVEL_SHIFT = uint64(32)  # a link has its level in the upper half of a word, and its elder in the lower

# A graph, its basins' links, and the slant of the plane.
Tree: TypeAlias = tuple[Pointer, Pointer, Int]


@step
def start_tree(tree: Tree) -> None:
    """Make each basin a component of its own."""
    graph, links, _slant = tree
    for basin in range(lane(), graph[BASINS], lanes()):
        links[basin] = _link(NEVER_MERGED, basin)


@step
def merge_edges(tree: Tree, kind: Int) -> None:
    """Join the basins of all the graph's SADDLES or PINCHES."""
    graph, _links, _slant = tree
    barrier()
    for index in range(lane(), graph[kind], lanes()):
        edge = edge_at(graph, kind, index)
        _merge(tree, edge[FIRST_END + BASIN], edge[SECOND_END + BASIN], _level_at(tree, edge[PLACE]))
    barrier()


@step
def birth_level(tree: Tree, basin: Int) -> Int:
    graph, _links, _slant = tree
    return _level_at(tree, basin_places(graph)[basin])


@step
def death_level(tree: Tree, basin: Int) -> Int:
    """Where a basin joins an elder one, or NEVER_MERGED."""
    _graph, links, _slant = tree
    return _link_level(latest(links, basin))


@step
def _merge(tree: Tree, first: Int, second: Int, level: Int) -> None:
    """Join two basins at a level. A link that this displaces is then joined anew, at its own level."""
    _graph, links, _slant = tree
    while level != NEVER_MERGED:
        # Climb to the eldest basin that each has joined by this level.
        first_link = latest(links, first)
        second_link = latest(links, second)
        while _link_level(first_link) <= level:
            first = _link_elder(first_link)
            first_link = latest(links, first)
        while _link_level(second_link) <= level:
            second = _link_elder(second_link)
            second_link = latest(links, second)
        if first == second:
            return
        # The younger links to the elder. If another lane has changed its link meanwhile, try again.
        if _birth_order(tree, first) < _birth_order(tree, second):
            first, second = second, first
            first_link = second_link
        if replace_if_unchanged(links, first, first_link, _link(level, second)):
            first = _link_elder(first_link)
            level = _link_level(first_link)


@step
def _level_at(tree: Tree, place: Int) -> Int:
    _graph, _links, slant = tree
    return int32(u_of(place) + v_of(place) * slant)


@step
def _birth_order(tree: Tree, basin: Int) -> Word:
    """A number that is less for the elder of two basins. The basins' own numbers break ties."""
    return _link(birth_level(tree, basin), basin)


@step
def _link(level: Int, elder: Int) -> Word:
    return (uint64(level) << LEVEL_SHIFT) | uint64(elder)


@step
def _link_level(link: Word) -> Int:
    return int32(link >> LEVEL_SHIFT)


@step
def _link_elder(link: Word) -> Int:
    return int32(link)
