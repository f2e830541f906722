"""The edges of a Rips filtration, in order.

A key is the bits of an edge's squared length: numbers that are not negative sort as their bits do.
"""

import numpy as np

from gpu_topsig.backend.kernels import step
from gpu_topsig.backend.primitives import Array, Int, tail

SHORT_BUCKET = 16
KEY_RANGE = 32 << 52  # buckets cover the 32 octaves below the greatest key


@step
def measure(cloud: Array, links: bool, squares: Array) -> None:
    """Fill in the squared lengths from each point to those before it."""
    points = cloud.shape[1]
    for u in range(1, points):
        row = tail(squares, u * (u - 1) // 2)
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
    """The level at which one point reaches all the others. From there on the complex is a cone, and has no loop."""
    for u in range(len(farthest)):
        row, longest = tail(keys, u * (u - 1) // 2), 0
        for v in range(u):
            farthest[v], longest = max(farthest[v], row[v]), max(longest, row[v])
        farthest[u] = longest
    least = farthest[0]
    for key in farthest:
        least = min(least, key)
    return least


@step
def sort_edges(keys: Array, top: int, points: int, buckets: Array, lengths: Array, ends: Array) -> int:
    """Sort the edges whose keys are at most `top`: into buckets by their leading bits, and then by insertion."""
    shift = 0
    while KEY_RANGE >> shift > len(keys):
        shift += 1
    bottom, count = top - KEY_RANGE, (KEY_RANGE >> shift) + 1
    for bucket in range(count + 1):
        buckets[bucket] = 0
    for key in keys:
        if key <= top:
            buckets[(max(0, key - bottom) >> shift) + 1] += 1
    for bucket in range(count):
        buckets[bucket + 1] += buckets[bucket]
    for u in range(1, points):
        row = tail(keys, u * (u - 1) // 2)
        for v in range(u):
            if row[v] <= top:
                bucket = max(0, row[v] - bottom) >> shift
                place = buckets[bucket]
                lengths[place], ends[place], buckets[bucket] = row[v], u << 16 | v, place + 1
    start: Int = 0
    for bucket in range(count):
        gap = (buckets[bucket] - start) // 4
        while gap >= SHORT_BUCKET // 4:  # Shell's passes keep a crowded bucket from taking quadratic time
            _insert(lengths, ends, start, buckets[bucket], gap)
            gap = gap * 4 // 9
        start = np.int64(buckets[bucket])
    _insert(lengths, ends, 0, start, 1)
    return start


@step
def _insert(keys: Array, payload: Array, start: int, stop: int, gap: int) -> None:
    lengths, ends = tail(keys, 0), tail(payload, 0)
    for index in range(start + gap, stop):
        length, pair, place = lengths[index], ends[index], index
        while place >= start + gap and lengths[place - gap] > length:
            lengths[place], ends[place] = lengths[place - gap], ends[place - gap]
            place -= gap
        lengths[place], ends[place] = length, pair
