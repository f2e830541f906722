"""H0 and H1 of a Vietoris-Rips filtration over Z/2, with almost no triangle ever looked at.

Edges arrive by length into a graph held as rows of bits, so an edge's common neighbours are one AND.

- With none, the edge joins two components or gives birth to a loop.
- Otherwise the first is its apex: the edge is as good as the two earlier edges by way of that point.
- Neighbours that are connected to the apex, among themselves, only add triangles that bound tetrahedra.
  So a loop can die only where the common neighbours fall into several groups, which is about as rare as a bar.
  Each further group gives a cycle of four edges, and only those cycles are reduced.
"""

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import ONE, ZERO, Array, Int, Pointer, Word, popcount, tail
from gpu_topsig.topology.forests import root
from gpu_topsig.topology.rips.edges import cone_key, measure, sort_edges

OUT_OF_ROOM = -1  # in place of a count of bars

# An edge's role is its apex, one of these, or `KILLED - start` for a dead loop whose cycle is at `room[start]`.
TREE, ALIVE, KILLED = -1, -2, -3


@kernel
def cycle_bars(clouds: Array, links: bool, room: Array) -> tuple[Array, Array]:
    """For clouds (cloud, coordinate, point): their bars end to end, and the counts (cloud, dimension).

    `room` holds the reduced cycles. Only as much of it is touched as is needed.
    """
    points = clouds.shape[2]
    words, pairs = (points + 63) // 64, points * (points - 1) // 2
    keys, farthest, buckets = np.empty(pairs, np.int64), np.empty(points, np.int64), np.empty(pairs + 3, np.uint32)
    squares, ends = np.empty(pairs), np.empty(pairs, np.uint32)
    ranks, roles = np.empty((points, points), np.int32), np.empty(pairs, np.int32)
    cycle, graph = np.zeros(pairs // 64 + 1, np.uint64), np.empty((points + 2, words), np.uint64)
    roots, merges, loops = np.empty(points, np.int64), np.empty((points, 2)), np.empty((pairs, 2))
    bars, counts, used = np.empty((16 * len(clouds), 2)), np.empty((len(clouds), 2), np.int32), 0
    for cloud in range(len(clouds)):
        measure(clouds[cloud], links, keys.view(np.float64))
        edges = sort_edges(keys, cone_key(keys, farthest), points, buckets, squares.view(np.int64), ends)
        merged, died = _filter(squares[:edges], graph, roots, (ends, ranks, roles, cycle, room), merges, loops)
        counts[cloud, 0], counts[cloud, 1] = merged, died
        if died == OUT_OF_ROOM:
            break
        if used + merged + died > len(bars):
            larger = np.empty((2 * (used + merged + died), 2))
            _copy(bars, used, larger, 0)
            bars = larger
        used = _copy(loops, died, bars, _copy(merges, merged, bars, used))
    return bars[:used], counts


@step
def _copy(source: Array, count: int, target: Array, start: int) -> int:
    for index in range(count):
        target[start + index, 0], target[start + index, 1] = source[index, 0], source[index, 1]
    return start + count


@step
def _filter(squares: Array, bits: Array, roots: Array, state: Array, merges: Array, loops: Array) -> tuple[int, int]:
    """Add the edges in turn. Returns how many bars there are in each dimension."""
    ends, ranks, roles, cycle, room = state
    points, words, graph = len(roots), bits.shape[1], tail(bits, 0)
    unvisited, group = tail(bits, points * words), tail(bits, (points + 1) * words)
    for index in range(points * words):
        graph[index] = ZERO
    for point in range(points):
        roots[point] = point
    merged = died = alive = filled = 0
    for edge in range(len(squares)):
        u, v = _ends_of(ends, edge)
        for word in range(words):
            unvisited[word] = graph[u * words + word] & graph[v * words + word]
        roles[edge] = apex = other = _first(unvisited, words)
        if apex < 0 and _join(roots, u, v):
            roles[edge], merged = TREE, _record(merges, merged, 0.0, squares[edge])
        elif apex < 0:
            roles[edge], alive = ALIVE, alive + 1
        while alive and other >= 0:
            other = _next_group(graph, other, unvisited, group, words)
            if other < 0:
                break
            for side in (ranks[u, apex], ranks[v, apex], ranks[u, other], ranks[v, other]):
                _flip(cycle, side)
            born = _reduce(state, edge)
            if born >= 0:
                if filled + born + 1 > len(room):
                    return 0, OUT_OF_ROOM
                roles[born], filled = KILLED - filled, _keep(cycle, born, room, filled)
                died, alive = _record(loops, died, squares[born], squares[edge]), alive - 1
        ranks[u, v] = ranks[v, u] = edge
        _flip(tail(graph, u * words), v)
        _flip(tail(graph, v * words), u)
    return _record(merges, merged, 0.0, np.inf), died


@step
def _ends_of(ends: Array, edge: int) -> tuple[Int, Int]:
    return np.int64(ends[edge] >> 16), np.int64(ends[edge] & 0xFFFF)


@step
def _flip(bits: Pointer, index: int) -> None:
    bits[index >> 6] ^= ONE << np.uint64(index & 63)


@step
def _lowest(bits: Word) -> int:
    return popcount(~bits & (bits - ONE))


@step
def _highest(bits: Word) -> int:
    for shift in (1, 2, 4, 8, 16, 32):
        bits |= bits >> np.uint64(shift)
    return popcount(bits) - 1


@step
def _first(bits: Pointer, words: int) -> int:
    for word in range(words):
        if bits[word]:
            return 64 * word + _lowest(bits[word])
    return -1


@step
def _next_group(graph: Pointer, start: int, unvisited: Pointer, group: Pointer, words: int) -> int:
    """Take from `unvisited` all that is connected to `start` within it. Returns a point that is left, or -1.

    A point that touches the group brings its neighbours with it, so a few points usually account for all.
    """
    for word in range(words):
        group[word] = ZERO
    grew = _absorb(graph, start, unvisited, group, words)
    while grew:
        grew = False
        for word in range(words):
            untried = unvisited[word]
            while untried:
                point = 64 * word + _lowest(untried)
                if _meets(tail(graph, point * words), group, words):
                    grew = _absorb(graph, point, unvisited, group, words)
                untried &= (untried - ONE) & unvisited[word]
    return _first(unvisited, words)


@step
def _meets(first: Pointer, second: Pointer, words: int) -> bool:
    shared = ZERO
    for word in range(words):
        shared |= first[word] & second[word]
    return shared != ZERO


@step
def _absorb(graph: Pointer, point: int, unvisited: Pointer, group: Pointer, words: int) -> bool:
    """Move a point and its neighbours into the group. Returns whether any point is left."""
    _flip(unvisited, point)
    _flip(group, point)
    left = ZERO
    for word in range(words):
        taken = unvisited[word] & graph[point * words + word]
        group[word] |= taken
        unvisited[word] ^= taken
        left |= unvisited[word]
    return left != ZERO


@step
def _reduce(state: Array, newest: int) -> int:
    """Trade the cycle's youngest edge for older ones until it is a living loop's, and return that; or -1."""
    ends, ranks, roles, cycle, room = state
    for word in range(newest >> 6, -1, -1):
        while cycle[word]:
            edge = 64 * word + _highest(cycle[word])
            role = roles[edge]
            _flip(cycle, edge)
            if role == ALIVE:
                return edge
            if role >= 0:
                u, v = _ends_of(ends, edge)
                _flip(cycle, ranks[u, role])
                _flip(cycle, ranks[v, role])
            elif role != TREE:
                start = KILLED - role
                for index in range(start + 1, start + 1 + room[start]):
                    _flip(cycle, room[index])
    return -1


@step
def _keep(cycle: Array, born: int, room: Array, start: int) -> int:
    """Move what is left of the cycle to `room[start]`, as a count and then edges. Returns where it ends."""
    end = start + 1
    for word in range((born >> 6) + 1):
        while cycle[word]:
            room[end], end = 64 * word + _lowest(cycle[word]), end + 1
            cycle[word] &= cycle[word] - ONE
    room[start] = end - start - 1
    return end


@step
def _join(roots: Array, u: int, v: int) -> bool:
    """Whether the points were in different components."""
    u, v = root(roots, u), root(roots, v)
    roots[max(u, v)] = min(u, v)
    return u != v


@step
def _record(bars: Array, count: int, birth_square: float, death_square: float) -> int:
    """Keep a bar if it has a length. Deaths come in order, and equal ones are put in order of birth."""
    birth, death, place = np.sqrt(birth_square), np.sqrt(death_square), count
    if birth == death:
        return count
    while place and bars[place - 1, 1] == death and bars[place - 1, 0] > birth:
        bars[place, 0] = bars[place - 1, 0]
        place -= 1
    bars[place, 0], bars[count, 1] = birth, death
    return count + 1
