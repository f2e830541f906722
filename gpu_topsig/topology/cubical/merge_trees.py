"""A union-find that lanes can share: the triplet merge tree (Smirnov and Morozov, "Triplet Merge Trees").

Each basin has a *link* to an elder one, with the level at which they meet. The tree takes edges in any order. Once it
has them all, a basin's link holds the level at which it dies by the elder rule.

Edges go in by rounds, as traces do in `tracing`: each lane takes one step, which has no branch, for every edge on its
list. Nine in ten need no second step.
"""

from typing import TypeAlias

from numpy import int32, int64, uint64

from gpu_topsig.backend.kernels import step
from gpu_topsig.backend.primitives import Int, Pointer, Word, atomic_min, barrier, either, lane, lanes, latest, tail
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

EDGES_AT_ONCE = 512  # for each lane: few enough that their basins' links stay in the cache

# An edge that is waiting to be put in the tree.
FIRST, SECOND, LEVEL, WAITING_FIELDS = range(4)

# A graph, its basins' links, and the slant of the plane.
Tree: TypeAlias = tuple[Pointer, Pointer, Int]


@step
def start_tree(tree: Tree) -> None:
    """Make each basin a component of its own."""
    graph, links, _slant = tree
    for basin in range(lane(), graph[BASINS], lanes()):
        links[basin] = _link(NEVER_MERGED, basin)


@step
def merge_edges(tree: Tree, kind: Int, waiting: Pointer) -> None:
    """Join the basins of all the graph's SADDLES or PINCHES. `waiting` must have room for them."""
    graph, _links, _slant = tree
    barrier()
    for start in range(0, graph[kind], EDGES_AT_ONCE * lanes()):
        stop = lane()
        for index in range(start + lane(), min(start + EDGES_AT_ONCE * lanes(), graph[kind]), lanes()):
            edge = edge_at(graph, kind, index)
            level = _level_at(tree, edge[PLACE])
            stop = _add_waiting(waiting, stop, edge[FIRST_END + BASIN], edge[SECOND_END + BASIN], level)
        while stop > lane():
            stop = _link_waiting(tree, waiting, stop)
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
def _add_waiting(waiting: Pointer, stop: Int, first: Int, second: Int, level: Int) -> Int:
    """Add an edge to this lane's list, unless it joins nothing, and return the list's new `stop`."""
    edge = tail(waiting, WAITING_FIELDS * int64(stop))
    edge[FIRST] = first
    edge[SECOND] = second
    edge[LEVEL] = level
    return stop + int32((first != second) & (level != NEVER_MERGED)) * lanes()


@step
def _link_waiting(tree: Tree, waiting: Pointer, stop: Int) -> Int:
    """Put each listed edge in the tree, and list what that displaces in its stead. Returns the new `stop`.

    The younger basin keeps the lower of two links: its own, and one across the edge. The higher of the two
    becomes an edge between their elders.
    """
    _graph, links, _slant = tree
    kept = lane()
    for index in range(lane(), stop, lanes()):
        edge = tail(waiting, WAITING_FIELDS * int64(index))
        level = edge[LEVEL]
        first = _step_up(tree, edge[FIRST], level)
        second = _step_up(tree, edge[SECOND], level)
        first_is_elder = _birth_order(tree, first) < _birth_order(tree, second)
        elder = int32(either(first_is_elder, first, second))
        younger = int32(either(first_is_elder, second, first))
        level = int32(either(first == second, NEVER_MERGED, level))  # so that no basin links to itself
        old_link = atomic_min(links, younger, _link(level, elder))
        kept = _add_waiting(waiting, kept, _link_elder(old_link), elder, max(level, _link_level(old_link)))
    return kept


@step
def _step_up(tree: Tree, basin: Int, level: Int) -> Int:
    """The elder that a basin has joined by this level, or else the basin itself. This keeps the tree shallow."""
    _graph, links, _slant = tree
    link = latest(links, basin)
    return int32(either(_link_level(link) <= level, _link_elder(link), basin))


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
