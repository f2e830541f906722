"""A figure's voxels in each frame, and the stacks of their projections."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpu_topsig.columns import Ragged
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.volume.carving.world import AUTO, upright_matrix

MAX_EXTENT = 2_000  # voxels across one figure
MAX_STACK = 1 << 30
FRACTION_BITS = 20


@dataclass(frozen=True)
class Voxels:
    """`cells` has a row of (x, y, z) for each frame, with z up. A voxel's centre is `size` metres times those."""

    cells: Ragged
    numbers: np.ndarray  # the frames' own numbers, ascending
    size: float

    @classmethod
    def of_points(
        cls, clouds: Sequence[np.ndarray], numbers: np.ndarray, size: float, units: str = AUTO, up: str = AUTO
    ) -> Voxels:
        """The voxels that hold a point, from each frame's (point, 3)."""
        filled = [cloud for cloud in clouds if len(cloud)]
        if not filled:
            raise EmptySequenceError(f"All {len(clouds)} frames are empty.")
        matrix = upright_matrix(filled[:: 1 + len(filled) // 32], units, up) / size
        return cls(Ragged.from_rows([_occupied(cloud @ matrix.T, size) for cloud in clouds]), numbers, size)

    def __repr__(self) -> str:
        span = f" ({self.numbers[0]} to {self.numbers[-1]})" if len(self) else ""
        typical = len(self.cells.values) // max(1, len(self))
        return f"<Voxels: {len(self):,} frames{span}, about {typical:,} voxels of {self.size} m in each>"

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, frames: slice | np.ndarray) -> Voxels:
        return Voxels(self.cells[frames], self.numbers[frames], self.size)

    @cached_property
    def frames(self) -> np.ndarray:
        """Each voxel's frame."""
        return np.arange(len(self)).repeat(self.cells.lengths)

    def points(self, frame: int) -> np.ndarray:
        """One frame's voxel centres (voxel, 3), in metres."""
        return self.cells[frame] * self.size

    def centres_of_mass(self) -> np.ndarray:
        """(frame, 3), in metres. No frame may be empty."""
        sums = np.add.reduceat(self.cells.values, self.cells.offsets[:-1], dtype=np.int64)
        return self.size * sums / self.cells.lengths[:, None]

    def stack(self, view: float = 0) -> np.ndarray:
        """Booleans (frame, row, column): the projections on a vertical plane, with their centres of mass in line.

        The viewer stands `view` degrees round from the x axis towards the y axis. No frame may be empty.
        """
        cosine, sine = (round(turn(np.radians(view)) * (1 << FRACTION_BITS)) for turn in (np.cos, np.sin))
        x, y, z = self.cells.values.T.astype(np.int64, order="C")
        columns = (y * cosine - x * sine + (1 << (FRACTION_BITS - 1))) >> FRACTION_BITS
        places = [axis - np.minimum.reduceat(axis, self.cells.offsets[:-1])[self.frames] for axis in (-z, columns)]
        frames, *places = np.nonzero(_drawn(self.frames, *places))  # a projection counts each pixel once
        areas = np.bincount(frames)
        centres = [(2 * np.bincount(frames, axis).astype(np.int64) + areas) // (2 * areas) for axis in places]
        return _drawn(frames, *(axis - centre[frames] for axis, centre in zip(places, centres, strict=True)))


def thirds(stack: np.ndarray) -> list[np.ndarray]:
    """The 3 x 3 sub-volumes of a stack, from the top left in reading order, each cropped to what it holds."""
    rows, columns = ((np.arange(4) * side + 1) // 3 for side in stack.shape[1:])
    parts = [stack[:, rows[i] : rows[i + 1], columns[j] : columns[j + 1]] for i in range(3) for j in range(3)]
    return [_drawn(*np.nonzero(part)) if part.any() else np.zeros((1, 1, 1), bool) for part in parts]


def _drawn(*coordinates: np.ndarray) -> np.ndarray:
    """The smallest boolean array that has these places set."""
    places = tuple(axis - axis.min() for axis in coordinates)
    shape = [int(axis.max()) + 1 for axis in places]
    if np.prod(shape, dtype=float) > MAX_STACK:
        raise InputError(f"A movement's stack of shape {tuple(shape)} is past the limit of {MAX_STACK:,} voxels.")
    drawn = np.zeros(shape, bool)
    drawn[places] = True
    return drawn


def _occupied(points: np.ndarray, size: float) -> np.ndarray:
    if len(points) == 0:
        return np.zeros((0, 3), np.int32)
    cells = np.floor(points + 0.5)
    low, extent = cells.min(axis=0), np.ptp(cells, axis=0)
    if extent.max() >= MAX_EXTENT or abs(low).max() > 1e9:
        raise InputError(
            f"A frame spans {extent.max() * size:,.1f} m, {abs(low).max() * size:,.0f} m from the origin. With voxels "
            f"of {size} m the limits are {MAX_EXTENT * size:,.0f} and {1e9 * size:,.0f}. Check units."
        )
    shape = (extent + 1).astype(int)
    distinct = np.unique(np.ravel_multi_index(tuple((cells - low).astype(int).T), shape))
    return (np.column_stack(np.unravel_index(distinct, shape)) + low).astype(np.int32)
