"""The edges of a Rips filtration, in order.

An edge's *key* is the bits of its squared length, read as an integer: numbers that are not negative sort as their
bits do. Before sorting, the edges lie in a triangle, in which row `u` has those from `u` to each point before it.
"""

import numpy as np

from gpu_topsig.backend.kernels import step
from gpu_topsig.backend.primitives import Array, Int, Pointer, tail

SMALLEST_GAP = 4  # of Shell's passes within a bucket
KEY_RANGE = 32 << 52  # buckets cover the 32 octaves below the greatest key

# A sorted edge has its two ends in one number, the later point above the earlier.
END_BITS = 16
END_MASK = (1 << END_BITS) - 1


@step
def ends_of(ends: Array, edge: int) -> tuple[Int, Int]:
    """The two points of a sorted edge."""
    return np.int64(ends[edge] >> END_BITS), np.int64(ends[edge] & END_MASK)


@step
def measure(cloud: Array, links: bool, squares: Array) -> None:
    """Fill in the triangle of squared lengths, for a cloud (coordinate, point)."""
    points = cloud.shape[1]
    for u in range(1, points):
        row = _triangle_row(squares, u)
        for v in range(u):
            row[v] = 0.0
        for coordinate in range(cloud.shape[0]):
            values = tail(cloud, coordinate * points)
            here = values[u]
            for v in range(u):
                row[v] += (here - values[v]) * (here - values[v])
        if links:
            row[u - 1] = 0.0


@step
def cone_key(keys: Array, farthest: Array) -> int:
    """The key at which one point first reaches all the others. From there on the complex is a cone, with no loop."""
    for u in range(len(farthest)):
        row = _triangle_row(keys, u)
        longest = 0
        for v in range(u):
            key = row[v]
            longest = max(longest, key)
            farthest[v] = max(farthest[v], key)
        farthest[u] = longest
    least = farthest[0]
    for key in farthest:
        least = min(least, key)
    return least


@step
def sort_edges(keys: Array, top: int, points: int, buckets: Array, sorted_keys: Array, ends: Array) -> int:
    """Sort the edges whose keys are at most `top` into `sorted_keys` and `ends`, and return how many there are.

    They go into buckets by their leading bits, which leaves little for an insertion sort to do.
    """
    shift = 0
    while KEY_RANGE >> shift > len(keys):
        shift += 1
    bottom = top - KEY_RANGE
    bucket_count = (KEY_RANGE >> shift) + 1

    # Find where each bucket starts.
    for bucket in range(bucket_count + 1):
        buckets[bucket] = 0
    for key in keys:
        if key <= top:
            buckets[_bucket_of(key, bottom, shift) + 1] += 1
    for bucket in range(bucket_count):
        buckets[bucket + 1] += buckets[bucket]

    # Deal out the edges. This leaves `buckets` saying where each one stops.
    for u in range(1, points):
        row = _triangle_row(keys, u)
        for v in range(u):
            key = row[v]
            if key <= top:
                bucket = _bucket_of(key, bottom, shift)
                position = buckets[bucket]
                sorted_keys[position] = key
                ends[position] = (u << END_BITS) | v
                buckets[bucket] = position + 1
    return _sort_buckets(buckets, bucket_count, sorted_keys, ends)


@step
def _triangle_row(triangle: Array, u: int) -> Pointer:
    return tail(triangle, u * (u - 1) // 2)


@step
def _bucket_of(key: int, bottom: int, shift: int) -> int:
    return max(0, key - bottom) >> shift


@step
def _sort_buckets(stops: Array, bucket_count: int, keys: Array, ends: Array) -> int:
    """Put the edges of every bucket in order, and return how many there are in all."""
    start: Int = 0
    for bucket in range(bucket_count):
        gap = (stops[bucket] - start) // 4
        while gap >= SMALLEST_GAP:  # Shell's passes keep a crowded bucket from taking quadratic time
            _insertion_sort(keys, ends, start, stops[bucket], gap)
            gap = gap * 4 // 9
        start = np.int64(stops[bucket])
    _insertion_sort(keys, ends, 0, start, 1)
    return start


@step
def _insertion_sort(key_array: Array, end_array: Array, start: int, stop: int, gap: int) -> None:
    """Sort the edges from `start` up to `stop` that lie `gap` apart."""
    keys = tail(key_array, 0)  # a pointer is not checked for negative indices
    ends = tail(end_array, 0)
    for index in range(start + gap, stop):
        key = keys[index]
        its_ends = ends[index]
        position = index
        while position >= start + gap and keys[position - gap] > key:
            earlier = position - gap
            keys[position], ends[position] = keys[earlier], ends[earlier]
            position = earlier
        keys[position] = key
        ends[position] = its_ends
