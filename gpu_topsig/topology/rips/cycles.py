"""H0 and H1 of a Vietoris-Rips filtration over Z/2, with almost no triangle ever looked at.

Edges arrive by length into a graph held as rows of bits, so an edge's common neighbours are one AND.

- With none, the edge joins two components or gives birth to a loop.
- Otherwise the first is its apex: the edge is as good as the two earlier edges by way of that point.
- Neighbours that are connected to the apex, among themselves, only add triangles that bound tetrahedra.
  So a loop can die only where the common neighbours fall into several groups, which is about as rare as a bar.
  Each further group gives a cycle of four edges, and only those cycles are reduced.

Edges are numbered in order of arrival. The graph is a set of neighbours for each point in turn, and every set of points
has the same number of `words`.
"""

from typing import NamedTuple

import numpy as np

from gpu_topsig.backend.bits import highest_position, lowest_position, without_lowest
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import ONE, ZERO, Array, Pointer, tail
from gpu_topsig.topology.bars import BIRTH, DEATH
from gpu_topsig.topology.forests import root
from gpu_topsig.topology.rips.edges import cone_key, ends_of, measure, sort_edges

OUT_OF_ROOM = -1  # in place of a count of bars
NO_POINT = -1
NO_EDGE = -1

# An edge's role is its apex if it has one, and otherwise one of these.
TREE = -1  # it joined two components
ALIVE = -2  # it gave birth to a loop that still lives
KILLED = -3  # `KILLED - start` is for a dead loop, whose cycle is kept at `room[start]`


class Reduction(NamedTuple):
    """What is needed to reduce a cycle."""

    ends: Array  # each edge's two points
    edge_between: Array  # (point, point)
    roles: Array  # each edge's role
    cycle: Array  # the cycle being reduced, as a bit for each edge
    room: Array  # the cycles that killed loops, each as a count and then its edges


@kernel
def cycle_bars(clouds: Array, links: bool, room: Array) -> tuple[Array, Array]:
    """For clouds (cloud, coordinate, point), find their bars end to end, and the counts (cloud, dimension).

    `room` holds the reduced cycles. Only as much of it is touched as is needed.
    """
    points = clouds.shape[2]
    pairs = points * (points - 1) // 2
    keys = np.empty(pairs, np.int64)
    farthest = np.empty(points, np.int64)
    buckets = np.empty(pairs + 3, np.uint32)
    squares = np.empty(pairs)
    reduction = Reduction(
        ends=np.empty(pairs, np.uint32),
        edge_between=np.empty((points, points), np.int32),
        roles=np.empty(pairs, np.int32),
        cycle=np.zeros(pairs // 64 + 1, np.uint64),
        room=room,
    )
    point_sets = np.empty((points + 2, (points + 63) // 64), np.uint64)  # the graph, and two more sets
    parents = np.empty(points, np.int64)
    h0_bars = np.empty((points, 2))
    h1_bars = np.empty((pairs, 2))

    bars = np.empty((16 * len(clouds), 2))
    counts = np.empty((len(clouds), 2), np.int32)
    used = 0
    for cloud in range(len(clouds)):
        measure(clouds[cloud], links, keys.view(np.float64))
        top = cone_key(keys, farthest)
        edges = sort_edges(keys, top, points, buckets, squares.view(np.int64), reduction.ends)
        h0_count, h1_count = _add_edges(squares[:edges], point_sets, parents, reduction, h0_bars, h1_bars)
        counts[cloud, 0] = h0_count
        counts[cloud, 1] = h1_count
        if h1_count == OUT_OF_ROOM:
            break
        needed = used + h0_count + h1_count
        if needed > len(bars):
            larger = np.empty((2 * needed, 2))
            _copy_bars(bars, used, larger, 0)
            bars = larger
        _copy_bars(h0_bars, h0_count, bars, used)
        _copy_bars(h1_bars, h1_count, bars, used + h0_count)
        used = needed
    return bars[:used], counts


@step
def _add_edges(
    squares: Array, point_sets: Array, parents: Array, reduction: Reduction, h0_bars: Array, h1_bars: Array
) -> tuple[int, int]:
    """Add the edges with these squared lengths in turn, and write the bars. Returns how many are in each dimension."""
    ends, edge_between, roles, cycle, room = reduction
    points = len(parents)
    words = point_sets.shape[1]
    graph = tail(point_sets, 0)
    unvisited = tail(point_sets, points * words)
    group = tail(point_sets, (points + 1) * words)
    for index in range(points * words):
        graph[index] = ZERO
    for point in range(points):
        parents[point] = point

    h0_count = 0
    h1_count = 0
    living_loops = 0
    room_used = 0
    for edge in range(len(squares)):
        u, v = ends_of(ends, edge)
        for word in range(words):
            unvisited[word] = graph[u * words + word] & graph[v * words + word]
        apex = first_point(unvisited, words)
        roles[edge] = apex
        if apex < 0:
            if _join(parents, u, v):
                roles[edge] = TREE
                h0_count = _record(h0_bars, h0_count, 0.0, squares[edge])
            else:
                roles[edge] = ALIVE
                living_loops += 1

        other = apex  # a point of each group of common neighbours in turn
        while living_loops and other >= 0:
            other = next_group(graph, other, unvisited, group, words)
            if other < 0:
                break
            for side in (edge_between[u, apex], edge_between[v, apex], edge_between[u, other], edge_between[v, other]):
                flip(cycle, side)
            birth_edge = _reduce(reduction, edge)
            if birth_edge >= 0:
                if room_used + birth_edge + 1 > len(room):
                    return 0, OUT_OF_ROOM
                roles[birth_edge] = KILLED - room_used
                room_used = _keep_cycle(cycle, birth_edge, room, room_used)
                h1_count = _record(h1_bars, h1_count, squares[birth_edge], squares[edge])
                living_loops -= 1

        edge_between[u, v] = edge
        edge_between[v, u] = edge
        flip(tail(graph, u * words), v)
        flip(tail(graph, v * words), u)
    h0_count = _record(h0_bars, h0_count, 0.0, np.inf)
    return h0_count, h1_count


@step
def _reduce(reduction: Reduction, newest: int) -> int:
    """Trade the cycle's youngest edge for older ones until it is a living loop's. Returns that edge, or NO_EDGE."""
    ends, edge_between, roles, cycle, room = reduction
    for word in range(newest >> 6, -1, -1):
        while cycle[word]:
            edge = 64 * word + highest_position(cycle[word])
            role = roles[edge]
            flip(cycle, edge)
            if role == ALIVE:
                return edge
            if role >= 0:
                apex = role
                u, v = ends_of(ends, edge)
                flip(cycle, edge_between[u, apex])
                flip(cycle, edge_between[v, apex])
            elif role != TREE:
                start = KILLED - role
                for index in range(start + 1, start + 1 + room[start]):
                    flip(cycle, room[index])
    return NO_EDGE


@step
def _keep_cycle(cycle: Array, birth_edge: int, room: Array, start: int) -> int:
    """Move what is left of the cycle to `room[start]`, as a count and then edges. Returns where it ends."""
    end = start + 1
    for word in range((birth_edge >> 6) + 1):
        while cycle[word]:
            room[end] = 64 * word + lowest_position(cycle[word])
            end += 1
            cycle[word] = without_lowest(cycle[word])
    room[start] = end - start - 1
    return end


@step
def _join(parents: Array, u: int, v: int) -> bool:
    """Put two points in one component. Returns whether they were in different ones."""
    u_root = root(parents, u)
    v_root = root(parents, v)
    parents[max(u_root, v_root)] = min(u_root, v_root)
    return u_root != v_root


@step
def _record(bars: Array, count: int, birth_square: float, death_square: float) -> int:
    """Keep a bar if it has a length, and return the new count. Deaths come in order; equal ones are sorted by birth."""
    birth = np.sqrt(birth_square)
    death = np.sqrt(death_square)
    if birth == death:
        return count
    position = count
    while position and bars[position - 1, DEATH] == death and bars[position - 1, BIRTH] > birth:
        bars[position, BIRTH] = bars[position - 1, BIRTH]
        position -= 1
    bars[position, BIRTH] = birth
    bars[count, DEATH] = death
    return count + 1


@step
def _copy_bars(source: Array, count: int, target: Array, start: int) -> None:
    for index in range(count):
        target[start + index, BIRTH] = source[index, BIRTH]
        target[start + index, DEATH] = source[index, DEATH]


@step
def flip(members: Pointer, index: int) -> None:
    """Add a member to a set, or remove it if it is there."""
    members[index >> 6] ^= ONE << np.uint64(index & 63)


@step
def first_point(points: Pointer, words: int) -> int:
    """The lowest point of a set, or NO_POINT."""
    for word in range(words):
        if points[word]:
            return 64 * word + lowest_position(points[word])
    return NO_POINT


@step
def next_group(graph: Pointer, start: int, unvisited: Pointer, group: Pointer, words: int) -> int:
    """Move to `group` all of `unvisited` that is connected to `start` within it. Returns a point that is left, if any.

    A point that touches the group brings its neighbours with it, so a few points usually account for all.
    """
    for word in range(words):
        group[word] = ZERO
    may_grow = _absorb(graph, start, unvisited, group, words)
    while may_grow:
        may_grow = False
        for word in range(words):
            untried = unvisited[word]
            while untried:
                point = 64 * word + lowest_position(untried)
                if _intersect(tail(graph, point * words), group, words):
                    may_grow = _absorb(graph, point, unvisited, group, words)
                untried = without_lowest(untried) & unvisited[word]
    return first_point(unvisited, words)


@step
def _intersect(first: Pointer, second: Pointer, words: int) -> bool:
    shared = ZERO
    for word in range(words):
        shared |= first[word] & second[word]
    return shared != ZERO


@step
def _absorb(graph: Pointer, point: int, unvisited: Pointer, group: Pointer, words: int) -> bool:
    """Move a point and its neighbours into the group. Returns whether any point is left."""
    flip(unvisited, point)
    flip(group, point)
    left = ZERO
    for word in range(words):
        taken = unvisited[word] & graph[point * words + word]
        group[word] |= taken
        unvisited[word] ^= taken
        left |= unvisited[word]
    return left != ZERO
