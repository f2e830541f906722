"""Voxel carving, 64 frames at a time and from large cubes down to voxels, so that empty space costs little.

A voxel stays if every camera that sees its centre sees foreground there, and enough cameras do see it.
A cube is dropped only when that rule would drop each of its voxels, in each frame.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy import int32, int64, uint8, uint64

from gpu_topsig.backend.devices import CPU, Device, to_host
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import ONE, ZERO, Array, Int, Pointer, Word, block, blocks, lane, lanes, tail
from gpu_topsig.errors import InputError
from gpu_topsig.geometry.cameras import Footage
from gpu_topsig.volume.carving.exposures import FINEST, FIRST, FRAMES, LAST, ORIGIN, expose
from gpu_topsig.volume.carving.footprints import (
    BOTTOM,
    CHILD_OFFSETS,
    CHILDREN,
    FIELDS,
    LEFT,
    RIGHT,
    SEEN,
    SIDE,
    TOP,
    UNSEEN,
    WHOLLY,
    footprints,
)

MAX_CUBES = 1 << 16  # in one launch, and so in one frame
MAX_REACH = 10_000  # voxels from the subject to a camera
SEARCH = 1.25  # the space searched reaches this many times as far as the farthest camera


class Hull(NamedTuple):
    """What is left in up to 64 frames, as cubes of 4 x 4 x 4 voxels."""

    frames: int
    corners: np.ndarray  # (cube, 3): its first voxel
    words: np.ndarray  # (cube, 64): for each voxel, a bit for each frame that has it
    support: np.ndarray  # (cube, 64): how many cameras see each voxel that any frame has


def carve_hulls(
    footage: Footage, place: np.ndarray, voxel: float, seen_by: int | None = None, device: Device = CPU
) -> Iterator[Hull]:
    """All that carving leaves around `place`, in order of time. Voxel (i, j, k) is centred on `voxel * (i, j, k)`.

    `seen_by` defaults, in each frame, to half of the cameras that show any foreground, and at least two.
    """
    roots, size = _search_space(footage, place, voxel)
    spans = [(start, min(start + FRAMES, len(footage))) for start in reversed(range(0, len(footage), FRAMES))]
    while spans:
        start, stop = spans.pop()
        if hull := _descend(footage[start:stop], roots, size, voxel, seen_by, device):
            yield hull
        elif stop - start > 1:
            spans += [((start + stop) // 2, stop), (start, (start + stop) // 2)]
        else:
            raise InputError(
                f"Frame {footage.numbers[start]} leaves more than {MAX_CUBES * CHILDREN:,} voxels of {voxel} m. "
                "The cameras must see the subject from different sides; check them, units and voxel."
            )


def _search_space(footage: Footage, place: np.ndarray, voxel: float) -> tuple[np.ndarray, int]:
    """The corners of some cubes that together hold every camera, and their size."""
    farthest = max(float(np.linalg.norm(camera.centre - place)) for camera in footage.cameras)
    if farthest > MAX_REACH * voxel or abs(place).max() > 1e9 * voxel:
        raise InputError(
            f"A camera is {farthest:,.0f} m from the subject, who is {abs(place).max():,.0f} m from the origin. "
            f"With voxels of {voxel} m the limits are {MAX_REACH * voxel:,.0f} and {1e9 * voxel:,.0f}. Check units."
        )
    reach, size = SEARCH * farthest / voxel, SIDE
    while size * SIDE < reach:
        size *= SIDE
    low, high = (((place / voxel + side * reach) // size).astype(int64) for side in (-1, 1))
    return (np.argwhere(np.ones(high - low + 1)) + low) * size, size


def _descend(
    footage: Footage, corners: np.ndarray, size: int, voxel: float, seen_by: int | None, device: Device
) -> Hull | None:
    """None if there are too many cubes."""
    exposures = expose(footage)
    needed = np.maximum(2, (footage.witnesses + 1) // 2) if seen_by is None else seen_by
    bits = ONE << np.arange(len(footage), dtype=uint64)
    enough = (bits * (np.arange(len(footage.cameras) + 1)[:, None] >= needed)).sum(axis=1)
    sizes = np.array([*exposures.lines.shape[:2], exposures.levels.shape[1]], int32)
    pictures = [device.upload(array) for array in (sizes, *exposures, enough)]
    present = np.full(len(corners), bits.sum())
    while len(corners) <= MAX_CUBES:
        size //= SIDE
        given = map(device.upload, (present, footprints(footage.cameras, corners, size, voxel)))
        found = [device.xp.empty((len(corners), CHILDREN), dtype) for dtype in (uint64, uint8)]
        device.launch(carve_cubes, len(corners), CHILDREN, *given, *pictures, *found)
        words, support = map(to_host, found)
        if size == 1:
            kept = words.any(axis=1)
            return Hull(len(footage), corners[kept], words[kept], support[kept])
        cube, child = np.nonzero(words)
        corners, present = corners[cube] + size * CHILD_OFFSETS[child], words[cube, child]
    return None


@step
def _pixel(footprint: Pointer, lines: Pointer, pixels: Array) -> Word:
    """The frames that have foreground at one pixel."""
    line, column = tail(lines, 3 * footprint[TOP]), footprint[LEFT]
    return pixels[line[ORIGIN] + column] if (column >= line[FIRST]) & (column < line[LAST]) else ZERO


@step
def _region(footprint: Pointer, levels: Pointer, tiles: Array) -> Word:
    """The frames that have foreground in or near a rectangle, from at most 5 x 5 tiles."""
    left, right, top, bottom = footprint[LEFT], footprint[RIGHT], footprint[TOP], footprint[BOTTOM]
    shift, word = int32(FINEST), uint64(0)
    while max(right - left, bottom - top) >> shift > 3:
        shift += int32(1)
    level = tail(levels, 2 * (shift - FINEST))
    for row in range(int32(top >> shift), int32(bottom >> shift) + 1):
        line = tail(tiles, level[0] + row * level[1])
        for column in range(int32(left >> shift), int32(right >> shift) + 1):
            word |= line[column]
    return word


@kernel
def carve_cubes(
    jobs: Int,
    present: Array,
    table: Array,
    sizes: Array,
    lines: Array,
    pixels: Array,
    levels: Array,
    tiles: Array,
    enough: Array,
    words: Array,
    support: Array,
) -> None:
    """A job is a cube, and a lane takes one of its children. `enough[n]` has the frames where n cameras will do."""
    cameras, rows, depth = sizes[0], sizes[1], sizes[2]
    for job in range(block(), jobs, blocks()):
        frames, votes = tail(words, job * CHILDREN), tail(support, job * CHILDREN)
        for child in range(lane(), CHILDREN, lanes()):
            frames[child], votes[child] = present[job], uint8(0)
        for camera in range(cameras):
            own_lines, own_levels = tail(lines, 3 * camera * rows), tail(levels, 2 * camera * depth)
            for child in range(lane(), CHILDREN, lanes()):
                footprint = tail(table, FIELDS * ((int64(job) * cameras + camera) * CHILDREN + child))
                if (footprint[SEEN] != UNSEEN) & (frames[child] != ZERO):
                    if (footprint[LEFT] == footprint[RIGHT]) & (footprint[TOP] == footprint[BOTTOM]):
                        shown = frames[child] & _pixel(footprint, own_lines, pixels)
                    else:
                        shown = frames[child] & _region(footprint, own_levels, tiles)
                    frames[child] = shown if footprint[SEEN] == WHOLLY else frames[child]
                    votes[child] += uint8(shown != ZERO)
        for child in range(lane(), CHILDREN, lanes()):
            frames[child] &= enough[votes[child]]
