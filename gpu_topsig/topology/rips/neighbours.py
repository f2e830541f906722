"""Sets held as rows of bits, and the groups into which an edge's common neighbours fall.

A graph is a set of neighbours for each point in turn. Every set of points has the same number of `words`.
"""

import numpy as np

from gpu_topsig.backend.bits import lowest_position, without_lowest
from gpu_topsig.backend.kernels import step
from gpu_topsig.backend.primitives import ONE, ZERO, Pointer, tail

NO_POINT = -1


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
