"""Binary volumes that are hard on a topology engine, and a plain way to compare barcodes."""

import numpy as np

FRAME_COUNTS = [2, 3, 7, 63, 64, 65, 128, 200]


def from_cubes(cubes):
    """A stack whose cubes are exactly these, three times as large, so that they can touch at an edge alone."""
    large = np.asarray(cubes, bool).repeat(3, 0).repeat(3, 1).repeat(3, 2)
    stack = np.zeros(np.add(large.shape, 1), bool)
    for corner in np.ndindex(2, 2, 2):
        shifted = tuple(slice(start, start + size) for start, size in zip(corner, large.shape, strict=True))
        stack[shifted] |= large
    return stack


def nested_shells(depth):
    """Hollow boxes, one inside another."""
    distance = np.abs(np.indices((4 * depth - 1,) * 3) - (2 * depth - 1)).max(axis=0)
    return from_cubes(distance % 2 == 1)


def random_volume(rng, frames):
    """Riddled with holes, or made of blocks that meet at edges and corners, or a few blobs far apart."""
    shape = (frames, *rng.integers(3, 9, 2))
    kind = rng.integers(3)
    if kind == 0:
        stack = rng.random(shape) < rng.uniform(0.85, 0.99)
    elif kind == 1:
        block_shape = (frames // 3 + 1, *rng.integers(2, 5, 2))
        blocks = rng.random(block_shape) < rng.uniform(0.3, 0.8)
        stack = from_cubes(blocks)[:frames]
    else:
        stack = (rng.random(shape) < 0.25).repeat(2, 0).repeat(2, 1).repeat(2, 2)[:frames]
    stack[:2, :2, :2] = True  # so that there is always a cube
    return stack


def random_volumes(seed, count):
    rng = np.random.default_rng(seed)
    return [random_volume(rng, FRAME_COUNTS[index % len(FRAME_COUNTS)]) for index in range(count)]


def assert_same_barcodes(first, second):
    np.testing.assert_array_equal(first.top, second.top)
    np.testing.assert_array_equal(first.counts, second.counts)
    np.testing.assert_array_equal(first.on_host().bars, second.on_host().bars)
