"""Voxel carving, from large cubes down to voxels, so that empty space costs almost nothing.

A voxel stays if every camera that sees its centre sees foreground there, and enough cameras do see it.
A cube is dropped only when that rule would drop each of its voxels.
"""

from typing import NamedTuple

import numpy as np
from numpy import int32, int64, uint64

from gpu_topsig.backend.devices import CPU, Device, to_host
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import ONE, ZERO, Array, Int, Pointer, Word, block, blocks, lane, lanes, tail
from gpu_topsig.columns import Ragged, offsets_of
from gpu_topsig.errors import InputError
from gpu_topsig.geometry.cameras import ROW, START, STOP, Footage
from gpu_topsig.geometry.footprints import (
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
LONGEST_SCAN = 96  # runs; splitting a cube that spans more is quicker than looking through them
BATCH_FRAMES = 256


class Hull(NamedTuple):
    """Cubes of 4 x 4 x 4 voxels, in order of frame."""

    frames: np.ndarray
    corners: np.ndarray  # (cube, 3): its first voxel
    support: np.ndarray  # (cube, 64): how many cameras see each voxel, or zero where it is carved away


def carve_hull(
    footage: Footage, place: np.ndarray, voxel: float, seen_by: int | None = None, device: Device = CPU
) -> Hull:
    """All that carving leaves around `place`. Voxel (i, j, k) is centred on `voxel * (i, j, k)`.

    `seen_by` defaults, in each frame, to half of the cameras that show any foreground, and at least two.
    """
    farthest = max(float(np.linalg.norm(camera.centre - place)) for camera in footage.cameras)
    if farthest > MAX_REACH * voxel or abs(place).max() > 1e9 * voxel:
        raise InputError(
            f"A camera is {farthest:,.0f} m from the subject, who is {abs(place).max():,.0f} m from the origin. "
            f"With voxels of {voxel} m the limits are {MAX_REACH * voxel:,.0f} and {1e9 * voxel:,.0f}. Check units."
        )
    reach, size = SEARCH * farthest / voxel, SIDE
    while size < reach:
        size *= SIDE
    low, high = ((place / voxel + side * reach) // size for side in (-1, 1))
    roots = (np.argwhere(np.ones((high - low + 1).astype(int))) + low.astype(int64)) * size
    needed = np.maximum(2, (footage.witnesses + 1) // 2) if seen_by is None else np.full(len(footage), seen_by)

    def carve_span(start: int, stop: int) -> list[Hull]:
        hull = _descend(footage[start:stop], needed[start:stop], roots, size, voxel, device)
        if hull:
            return [hull._replace(frames=hull.frames + start)]
        if stop - start == 1:
            raise InputError(
                f"Frame {footage.numbers[start]} leaves more than {MAX_CUBES * CHILDREN:,} voxels of {voxel} m. "
                "The cameras must see the subject from different sides; check them, units and voxel."
            )
        return carve_span(start, middle := (start + stop) // 2) + carve_span(middle, stop)

    starts = range(0, len(footage), BATCH_FRAMES)
    hulls = [hull for start in starts for hull in carve_span(start, min(start + BATCH_FRAMES, len(footage)))]
    return Hull(*map(np.concatenate, zip(*hulls, strict=True)))


def _descend(
    footage: Footage, needed: np.ndarray, roots: np.ndarray, size: int, voxel: float, device: Device
) -> Hull | None:
    """None if there are too many cubes. Frames that visit one cube share its row of `corners`."""
    masks = [device.upload(array) for array in (*_index(footage), needed.astype(int32))]
    frames, cubes = np.divmod(np.arange(len(footage) * len(roots)), len(roots))
    corners = roots
    while len(frames) <= MAX_CUBES:
        size //= SIDE
        table, jobs = footprints(footage.cameras, corners, size, voxel), np.column_stack([frames, cubes])
        support = device.xp.empty((len(jobs), CHILDREN), np.uint8)
        device.launch(carve_cubes, len(jobs), CHILDREN, device.upload(jobs), device.upload(table), *masks, support)
        if size == 1:
            kept = to_host(support.any(axis=1))
            return Hull(frames[kept], corners[cubes[kept]], to_host(support)[kept])
        job, child = np.divmod(to_host(device.xp.flatnonzero(support != 0)), CHILDREN)
        distinct, next_cubes = np.unique(cubes[job] * CHILDREN + child, return_inverse=True)
        corners = corners[distinct // CHILDREN] + size * CHILD_OFFSETS[distinct % CHILDREN]
        frames, cubes = frames[job], next_cubes
    return None


def _index(footage: Footage) -> tuple[np.ndarray, ...]:
    """The sizes, and all runs with two ways into them: where each row's start, and the bands of columns in use."""
    rows, columns = np.max([camera.shape for camera in footage.cameras], axis=0).tolist()
    sizes = np.array([len(footage.cameras), len(footage), rows, max(0, (columns - 1).bit_length() - 6)], int32)
    lengths = np.concatenate([runs.lengths for runs in footage.runs])
    masks = Ragged(np.concatenate([runs.values for runs in footage.runs]), offsets_of(lengths))
    row_starts, bands = np.empty(len(masks) * rows + 1, int32), np.empty(len(masks), uint64)
    index_runs(masks.values, masks.offsets, rows, sizes[3], row_starts, bands)
    return sizes, masks.values, row_starts, bands


@step
def _bands_of(left: Int, right: Int, shift: Int) -> Word:
    """A picture has at most 64 bands of columns. These are the bits of those from `left` to `right`."""
    return (~ZERO << uint64(left >> shift)) & ~(~ONE << uint64(right >> shift))


@kernel
def index_runs(runs: Array, offsets: Array, rows: Int, shift: Int, row_starts: Array, bands: Array) -> None:
    for mask in range(len(bands)):
        starts, row, used = tail(row_starts, mask * rows), 0, ZERO
        for run in range(offsets[mask], offsets[mask + 1]):
            used |= _bands_of(runs[run, START], runs[run, STOP] - 1, shift)
            while row <= runs[run, ROW]:
                starts[row], row = run, row + 1
        for later in range(row, rows + 1):
            starts[later] = offsets[mask + 1]
        bands[mask] = used


@step
def _meets_foreground(footprint: Pointer, runs: Array, row_starts: Pointer, bands: Word, shift: Int) -> bool:
    """Exact for one row of pixels. For more, it may say yes without looking."""
    left, right = footprint[LEFT], footprint[RIGHT]
    first, last = row_starts[footprint[TOP]], row_starts[footprint[BOTTOM] + 1]
    if footprint[TOP] != footprint[BOTTOM]:
        if (bands & _bands_of(left, right, shift)) == ZERO:
            return False
        if last - first > LONGEST_SCAN:
            return True
    while first < last:
        run = tail(runs, 3 * int64(first))
        if (run[START] <= right) & (run[STOP] > left):
            return True
        first += int32(1)
    return False


@kernel
def carve_cubes(
    jobs: Int,
    plan: Array,
    table: Array,
    sizes: Array,
    runs: Array,
    row_starts: Array,
    bands: Array,
    needed: Array,
    support: Array,
) -> None:
    """A job is one cube in one frame, and a lane takes one of its children."""
    cameras, frames, rows, shift = sizes[0], sizes[1], sizes[2], sizes[3]
    for job in range(block(), jobs, blocks()):
        frame, cube = plan[2 * job], plan[2 * job + 1]
        for child in range(lane(), CHILDREN, lanes()):
            votes = int32(0)
            for camera in range(cameras):
                footprint = tail(table, FIELDS * ((cube * CHILDREN + child) * cameras + camera))
                mask = camera * frames + frame
                if footprint[SEEN] != UNSEEN:
                    if _meets_foreground(footprint, runs, tail(row_starts, mask * rows), bands[mask], shift):
                        votes += int32(1)
                    elif footprint[SEEN] == WHOLLY:
                        votes = int32(0)
                        break
            support[job * CHILDREN + child] = votes * int32(votes >= needed[frame])
