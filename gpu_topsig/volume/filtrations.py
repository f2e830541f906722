"""H0 of solid stacks, summarised in windows that hold equal numbers of cells."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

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
from gpu_topsig.columns import Ragged, offsets_of
from gpu_topsig.errors import InputError
from gpu_topsig.topology.bars import NEVER, require_intact
from gpu_topsig.topology.cubical.engines import find_barcodes
from gpu_topsig.topology.cubical.planes import directions
from gpu_topsig.topology.cubical.stacks import Stacks

MAX_CELLS = 2**31 - 1  # at one level


class Filtrations(NamedTuple):
    """A row for each filtration of a complex: its H0 bars, and how many cells enter at each level."""

    bars: Ragged
    cells: Ragged

    @classmethod
    def checked(cls, bars: np.ndarray, counts: np.ndarray, cells: np.ndarray, levels: np.ndarray) -> Filtrations:
        """From flat arrays and each filtration's share of them, which may come from any store."""
        counts, levels = counts.ravel(), levels.ravel()
        if cells.min(initial=0) < 0 or levels.min(initial=0) < 0 or levels.sum() != len(cells):
            raise InputError("These filtrations are damaged: their levels do not match their cells.")
        require_intact(bars, counts, np.maximum(levels - 1, 0))
        return cls(Ragged(bars, offsets_of(counts)), Ragged(cells, offsets_of(levels)))

    def vectors(self, windows: int) -> np.ndarray:
        """Counts (filtration, 2 * windows).

        With N cells, m of them below level v, that level is in window `m * windows // N`. Entry 2s counts the
        bars born before window s that die after it, and entry 2s + 1 those born in it.
        """
        below, rows = offsets_of(self.cells.values), np.arange(len(self.bars)).repeat(self.bars.lengths)
        starts, stops = self.cells.offsets[rows], self.cells.offsets[rows + 1]

        def window_of(levels: np.ndarray) -> np.ndarray:
            before = below[np.minimum(starts + levels, stops)] - below[starts]
            return np.where(levels == NEVER, windows, before * windows // (below[stops] - below[starts]))

        def tally(places: np.ndarray) -> np.ndarray:
            counts = np.bincount(rows * (windows + 1) + places, minlength=len(self.bars) * (windows + 1))
            return counts.reshape(-1, windows + 1)[:, :-1]

        born, dead = map(window_of, self.bars.values.T)
        alive = np.cumsum(tally(born + 1) - tally(np.maximum(dead, born + 1)), axis=1)
        return np.stack([alive, tally(born)], axis=2).reshape(-1, 2 * windows).astype(int32)


def check_planes(planes: Sequence[str]) -> None:
    for plane, (_, _, later) in zip(planes, directions(planes), strict=True):
        if later:
            raise InputError(f"Plane {plane!r} is not parallel to time. To filter along time, set subvolumes=true.")


def filter_solids(stacks: Stacks, planes: Sequence[str], engine: str = "fast") -> Filtrations:
    """By stack and then plane. Each stack must be cropped to its voxels, or have none."""
    check_planes(planes)
    barcodes = find_barcodes(stacks, planes, engine, solid=True)
    bars = Ragged(barcodes.on_host().bars, offsets_of(barcodes.counts[:, :, 0].ravel()))
    return Filtrations(bars, _cells_by_level(stacks, directions(planes)[:, :2], barcodes.found))


def _cells_by_level(stacks: Stacks, steps: np.ndarray, found: np.ndarray) -> Ragged:
    device = stacks.device
    offsets = offsets_of(((stacks.shapes[:, :0:-1] @ abs(steps).T + 1) * found[:, None]).ravel())
    if (2 * (2 * stacks.shapes[:, 0] + 1) * (2 * stacks.shapes[:, 1:].max(axis=1) + 1) > MAX_CELLS).any():
        raise InputError(f"A stack of shape {tuple(stacks.shapes.max(axis=0).tolist())} has too many cells.")
    table, plan = np.column_stack([stacks.offsets[:-1], stacks.shapes]), np.array([len(steps), *steps.flat], int32)
    cells = device.xp.zeros(int(offsets[-1]), int32)
    device.launch(count_cells, len(stacks), 128, *map(device.upload, (table, plan, offsets)), stacks.words, cells)
    counts = to_host(cells)
    # An oblique plane touches the bounding box, and the complex may stop short of the far corner.
    last = np.maximum.accumulate(np.concatenate([[0], np.where(counts > 0, np.arange(1, len(counts) + 1), 0)]))
    stops = np.maximum(last[offsets[1:]], offsets[:-1])
    return Ragged(counts[np.arange(len(counts)) < stops.repeat(np.diff(offsets))], offsets_of(stops - offsets[:-1]))


@step
def _cells_along_time(words: Pointer, frames: Int, rows: Int, columns: Int, down: Int, across: Int) -> Int:
    """The cells over one vertex, edge or square of the picture, whose coordinates are doubled.

    A run of n frames gives n cells that last a frame and n + 1 between frames.
    """
    count, carried = int32(0), uint64(0)
    for word in range((frames + 63) >> 6):
        present = uint64(0)
        for row in range(max(down - 1, int32(0)) >> 1, min((down >> 1) + 1, rows)):
            for column in range(max(across - 1, int32(0)) >> 1, min((across >> 1) + 1, columns)):
                present |= words[(int64(word) * rows + row) * columns + column]
        count += int32(2 * popcount(present) + popcount(present & ~((present << ONE) | carried)))
        carried = present >> uint64(63)
    return count


@step
def _highest(doubled: Int, side: Int, slope: Int) -> Int:
    """One axis's part in the level of a cell's highest vertex."""
    return slope * ((doubled + 1) >> 1) if slope > 0 else slope * ((doubled >> 1) - side)


@kernel
def count_cells(jobs: Int, table: Array, plan: Array, offsets: Array, words: Array, cells: Array) -> None:
    for job in range(block(), jobs, blocks()):
        entry = tail(table, 4 * job)
        frames, rows, columns = int32(entry[1]), int32(entry[2]), int32(entry[3])
        for down in range(lane(), 2 * rows + 1, lanes()):
            for across in range(2 * columns + 1):
                count = _cells_along_time(tail(words, entry[0]), frames, rows, columns, int32(down), int32(across))
                for plane in range(plan[0] * int32(count > 0)):
                    level = _highest(across, columns, plan[1 + 2 * plane]) + _highest(down, rows, -plan[2 + 2 * plane])
                    atomic_add(cells, offsets[job * plan[0] + plane] + level, count)
