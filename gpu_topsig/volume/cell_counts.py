"""How many cells of a solid stack's cubical complex enter at each level of each filtration.

A cell enters with its highest vertex. Cells have doubled coordinates: even at a vertex, and odd between two.
"""

from collections.abc import Sequence

import numpy as np
from numpy import int32, int64, uint64

from gpu_topsig.backend.devices import to_host
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import (
    ONE,
    Array,
    Int,
    Pointer,
    atomic_add,
    block,
    blocks,
    lane,
    lanes,
    popcount,
    tail,
)
from gpu_topsig.backend.tables import job_table
from gpu_topsig.columns import Ragged, offsets_of
from gpu_topsig.errors import InputError
from gpu_topsig.topology.cubical.planes import directions
from gpu_topsig.topology.cubical.stacks import Stacks

MAX_CELLS = 2**31 - 1  # at one level
LANES = 128
FIRST_WORD, FRAMES, ROWS, COLUMNS, PLANE_COUNT, JOB_FIELDS = range(6)  # a job is a stack
RIGHTWARD, UPWARD, SLOPE_FIELDS = range(3)  # how a plane's level grows with each step in the picture


def cells_by_level(stacks: Stacks, planes: Sequence[str], has_voxels: np.ndarray) -> Ragged:
    """A row of counts for each stack, and within it for each plane. A stack without voxels has no levels."""
    frames, rows, columns = stacks.shapes.T
    most_at_one_level = 2 * (2 * frames + 1) * (2 * np.maximum(rows, columns) + 1)
    if (most_at_one_level > MAX_CELLS).any():
        raise InputError(f"A stack of shape {tuple(stacks.shapes.max(axis=0).tolist())} has too many cells.")

    slopes = directions(planes)[:, :SLOPE_FIELDS].astype(int32)
    top_levels = np.column_stack([columns, rows]) @ abs(slopes).T
    level_counts = (top_levels + 1) * has_voxels[:, None]
    offsets = offsets_of(level_counts.ravel())
    table = job_table(
        {FIRST_WORD: stacks.offsets[:-1], FRAMES: frames, ROWS: rows, COLUMNS: columns, PLANE_COUNT: len(planes)}
    )

    device = stacks.device
    inputs = [device.upload(array) for array in (table, slopes, offsets)]
    cells = device.xp.zeros(int(offsets[-1]), int32)
    device.launch(count_cells, len(stacks), LANES, *inputs, stacks.words, cells)
    # An oblique plane touches the bounding box, and the complex may stop short of the far corner.
    return _without_trailing_zeros(Ragged(to_host(cells), offsets))


def _without_trailing_zeros(counts: Ragged) -> Ragged:
    places = np.arange(len(counts.values))
    starts = counts.offsets[:-1]
    # For each offset, the place just after the last count before it that is not zero.
    after_nonzero = np.where(counts.values > 0, places + 1, 0)
    after_last_nonzero = np.maximum.accumulate(np.concatenate([[0], after_nonzero]))
    stops = np.maximum(after_last_nonzero[counts.offsets[1:]], starts)
    kept = places < stops.repeat(counts.lengths)
    return Ragged(counts.values[kept], offsets_of(stops - starts))


@kernel
def count_cells(jobs: Int, table: Array, slopes: Array, offsets: Array, words: Array, cells: Array) -> None:
    """Add each cell to `cells` at its level for each plane. A lane takes one doubled row of the picture at a time."""
    for job in range(block(), jobs, blocks()):
        entry = tail(table, JOB_FIELDS * job)
        stack = tail(words, entry[FIRST_WORD])
        frames = int32(entry[FRAMES])
        rows = int32(entry[ROWS])
        columns = int32(entry[COLUMNS])
        planes = int32(entry[PLANE_COUNT])
        for down in range(lane(), 2 * rows + 1, lanes()):
            for across in range(2 * columns + 1):
                count = _cells_along_time(stack, frames, rows, columns, int32(down), int32(across))
                if count > 0:
                    for plane in range(planes):
                        slope = tail(slopes, SLOPE_FIELDS * plane)
                        level = _highest(across, columns, slope[RIGHTWARD]) + _highest(down, rows, -slope[UPWARD])
                        atomic_add(cells, offsets[job * planes + plane] + level, count)


@step
def _cells_along_time(words: Pointer, frames: Int, rows: Int, columns: Int, down: Int, across: Int) -> Int:
    """Count the cells over one vertex, edge or square of the picture.

    A run of n frames gives n cells that last a frame, and n + 1 that lie between frames.
    """
    count = int32(0)
    last_frame_present = uint64(0)
    for word in range((frames + 63) >> 6):
        present = uint64(0)  # a bit for each frame in which a voxel touches this place
        for row in range(max(down - 1, int32(0)) >> 1, min((down >> 1) + 1, rows)):
            for column in range(max(across - 1, int32(0)) >> 1, min((across >> 1) + 1, columns)):
                present |= words[(int64(word) * rows + row) * columns + column]
        run_starts = present & ~((present << ONE) | last_frame_present)
        count += int32(2 * popcount(present) + popcount(run_starts))
        last_frame_present = present >> uint64(63)
    return count


@step
def _highest(doubled: Int, side: Int, slope: Int) -> Int:
    """One axis's part in the level of a cell's highest vertex. `side` is the picture's length along that axis."""
    return slope * ((doubled + 1) >> 1) if slope > 0 else slope * ((doubled >> 1) - side)
