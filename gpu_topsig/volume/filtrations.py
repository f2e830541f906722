"""The paper's steps 3 and 4: the H0 bars of a solid stack, filtered by distance from each plane, and their counts.

Bars are counted in windows that hold equal numbers of the cells of the stack's cubical complex. A cell enters with
its highest vertex. Cells have doubled coordinates: even at a vertex, and odd between two.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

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
from gpu_topsig.columns import Ragged, join_ragged, offsets_of
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Context
from gpu_topsig.topology.bars import NEVER, require_intact
from gpu_topsig.topology.cubical.engines import find_barcodes
from gpu_topsig.topology.cubical.planes import directions
from gpu_topsig.topology.cubical.stacks import Stacks, pack, shapes_of, working_bytes
from gpu_topsig.topology.engines import Engine
from gpu_topsig.volume.parameters import check_planes
from gpu_topsig.volume.voxels import rasterise

MAX_CELLS = 2**31 - 1  # at one level
LANES = 128
FIRST_WORD, FRAMES, ROWS, COLUMNS, PLANE_COUNT, JOB_FIELDS = range(6)  # a job is a stack
RIGHTWARD, UPWARD, SLOPE_FIELDS = range(3)  # how a plane's level grows with each step in the picture


@dataclass(frozen=True)
class Filtrations:
    """What the signature needs of some filtrations, with a row for each."""

    bars: Ragged  # the birth and death levels of H0
    cells: Ragged  # how many cells enter at each level

    @classmethod
    def checked(
        cls, *, bars: np.ndarray, bar_counts: np.ndarray, cells: np.ndarray, level_counts: np.ndarray
    ) -> Filtrations:
        """Rebuild them from a store's flat arrays and each filtration's share of those, refusing any damage."""
        bar_counts = bar_counts.ravel()
        level_counts = level_counts.ravel()
        if cells.min(initial=0) < 0 or level_counts.min(initial=0) < 0 or level_counts.sum() != len(cells):
            raise InputError("These filtrations are damaged: their levels do not match their cells.")
        require_intact(bars, bar_counts, np.maximum(level_counts - 1, 0))
        return cls(Ragged(bars, offsets_of(bar_counts)), Ragged(cells, offsets_of(level_counts)))

    @classmethod
    def joined(cls, parts: Sequence[Filtrations]) -> Filtrations:
        """The rows of each part in turn."""
        return cls(join_ragged([part.bars for part in parts]), join_ragged([part.cells for part in parts]))

    def __len__(self) -> int:
        return len(self.bars)

    def __getitem__(self, rows: np.ndarray) -> Filtrations:
        return Filtrations(self.bars[rows], self.cells[rows])


def filter_solids(stacks: Stacks, planes: Sequence[str], engine: Engine = "fast") -> Filtrations:
    """A filtration for each stack, and within it for each plane. A stack is cropped to its voxels, or has none."""
    check_planes(planes)
    barcodes = find_barcodes(stacks, planes, engine, solid=True)
    h0_counts = barcodes.counts[:, :, 0]
    bars = Ragged(barcodes.on_host().bars, offsets_of(h0_counts.ravel()))
    return Filtrations(bars, cells_by_level(stacks, planes, barcodes.found))


def filter_in_batches(stacks: Sequence[np.ndarray], planes: Sequence[str], context: Context) -> Filtrations:
    """As `filter_solids`, for boolean arrays, as many at a time as suit the device."""

    def filter_batch(span: slice) -> Filtrations:
        return filter_solids(pack(stacks[span], context.device), planes, context.engine)

    return Filtrations.joined(context.device.map_batches(filter_batch, working_bytes(shapes_of(stacks))))


def filter_subvolumes(stacks: Sequence[np.ndarray], context: Context) -> Filtrations:
    """A filtration for each stack, and within it for each of the nine sub-volumes."""
    # The fast engine has no plane across time. With time along the columns, "left" is that plane.
    turned = [part.transpose() for stack in stacks for part in subvolumes_of(stack)]
    return filter_in_batches(turned, ["left"], context)


def subvolumes_of(stack: np.ndarray) -> list[np.ndarray]:
    """The nine sub-volumes of a stack, from the top left in reading order, each cropped to what it holds."""
    _, height, width = stack.shape
    parts = [stack[:, rows, columns] for rows in _thirds(height) for columns in _thirds(width)]
    return [rasterise(*np.nonzero(part)) if part.any() else np.zeros((1, 1, 1), bool) for part in parts]


def _thirds(length: int) -> list[slice]:
    """Three spans that share out a length. The first is as long as the last."""
    bounds = [(third * length + 1) // 3 for third in range(4)]
    return [slice(start, stop) for start, stop in pairwise(bounds)]


def count_in_windows(filtrations: Filtrations, windows: int) -> np.ndarray:
    """The counts of bars, as (filtration, 2 * windows).

    With N cells, m of them below a level, that level is in window `m * windows // N`. Entry 2s counts the
    bars born before window s that die after it, and entry 2s + 1 those born in it.
    """
    filtration_of_bar = np.arange(len(filtrations)).repeat(filtrations.bars.lengths)
    # Places in the cell counts of all the filtrations, which lie end to end.
    starts = filtrations.cells.offsets[filtration_of_bar]
    stops = filtrations.cells.offsets[filtration_of_bar + 1]
    cells_before = offsets_of(filtrations.cells.values)
    all_cells = cells_before[stops] - cells_before[starts]

    def window_of(levels: np.ndarray) -> np.ndarray:
        cells_below = cells_before[np.minimum(starts + levels, stops)] - cells_before[starts]
        return np.where(levels == NEVER, windows, cells_below * windows // all_cells)

    def histogram(window_of_bar: np.ndarray) -> np.ndarray:
        bins = windows + 1  # the last is for whatever comes after every window
        counts = np.bincount(filtration_of_bar * bins + window_of_bar, minlength=len(filtrations) * bins)
        return counts.reshape(-1, bins)[:, :-1]

    births, deaths = filtrations.bars.values.T
    born_in = window_of(births)
    alive_from = born_in + 1
    alive_until = np.maximum(window_of(deaths), alive_from)
    alive = np.cumsum(histogram(alive_from) - histogram(alive_until), axis=1)
    return np.stack([alive, histogram(born_in)], axis=2).reshape(-1, 2 * windows).astype(np.int32)


# How many cells enter at each level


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
