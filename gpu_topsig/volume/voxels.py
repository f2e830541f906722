"""A figure's voxels in each frame, and the paper's steps 1 and 2, which project them and stack the projections."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpu_topsig.columns import Ragged
from gpu_topsig.errors import InputError

MAX_COORDINATE = 1e9  # voxels from the origin, which keeps a coordinate within 32 bits
MAX_STACK = 1 << 30  # voxels
FRACTION_BITS = 20  # the figure is turned in fixed point, so that every machine rounds it alike


@dataclass(frozen=True)
class Voxels:
    """A figure's voxels in each frame, as `gpu_topsig.carve` and `gpu_topsig.movements` give them.

    `len` is the number of frames. Indexing by a slice or an array selects frames.

    Parameters
    ----------
    cells : Ragged
        For each frame, the whole-number coordinates (voxel, 3) of its voxels: x, y and z, with z up.
    numbers : ndarray of int, shape (frame,)
        The frames' own numbers in the recording, ascending.
    size : float
        The side of a voxel, in metres. A voxel's centre is `size` times its coordinates.

    Examples
    --------
    >>> np.save("post.npy", np.ones((5, 2, 4, 40), bool))
    >>> figure = ts.carve("post.npy")
    >>> figure[1:3]
    <Voxels: 2 frames (1 to 2), about 320 voxels of 0.04 m in each>
    """

    cells: Ragged
    numbers: np.ndarray
    size: float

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
        """The frame that each voxel belongs to.

        Returns
        -------
        ndarray of int, shape (voxel,)
            For each row of `cells.values`, its frame's position, counting from 0.

        Examples
        --------
        >>> np.save("post.npy", np.ones((2, 1, 1, 4), bool))
        >>> ts.carve("post.npy").frames.tolist()
        [0, 0, 0, 0, 1, 1, 1, 1]
        """
        return np.arange(len(self)).repeat(self.cells.lengths)

    def points(self, frame: int) -> np.ndarray:
        """The centres of one frame's voxels.

        Parameters
        ----------
        frame : int
            The frame's position, counting from 0. It need not be the frame's own number.

        Returns
        -------
        ndarray of float, shape (voxel, 3)
            x, y and z in metres, with z up.

        Examples
        --------
        >>> np.save("post.npy", np.ones((5, 2, 4, 40), bool))
        >>> ts.carve("post.npy").points(0)[:2].tolist()
        [[0.0, 0.0, 0.0], [0.0, 0.0, 0.04]]
        """
        return self.cells[frame] * self.size

    def centres_of_mass(self) -> np.ndarray:
        """The mean of each frame's voxel centres. No frame may be empty.

        Returns
        -------
        ndarray of float, shape (frame, 3)
            x, y and z in metres.

        Examples
        --------
        >>> np.save("post.npy", np.ones((5, 2, 4, 40), bool))
        >>> ts.carve("post.npy").centres_of_mass()[0].round(2).tolist()
        [0.02, 0.06, 0.78]
        """
        sums = np.add.reduceat(self.cells.values, self.cells.offsets[:-1], dtype=np.int64)
        return self.size * sums / self.cells.lengths[:, None]

    def stack(self, view: float = 0) -> np.ndarray:
        """Project each frame on a vertical plane, and stack the projections with their centres of mass in line.

        This is the solid whose barcodes the volume method finds. No frame may be empty.

        Parameters
        ----------
        view : float, default 0
            Where the viewer stands, in degrees round from the x axis towards the y axis.

        Returns
        -------
        ndarray of bool, shape (frame, row, column)
            Cropped to the figure, with the top row first. A pixel is as wide as a voxel.

        Examples
        --------
        >>> np.save("post.npy", np.ones((5, 2, 4, 40), bool))
        >>> figure = ts.carve("post.npy")
        >>> figure.stack().shape, figure.stack(view=90).shape
        ((5, 40, 4), (5, 40, 2))
        """
        return _stack_centred(_project(self.cells, self.frames, view))


def _project(cells: Ragged, frames: np.ndarray, view: float) -> np.ndarray:
    """Booleans (frame, row, column): what a viewer sees, with each frame's figure moved into the top left corner.

    `frames` gives each voxel's frame. The viewer stands `view` degrees round from the x axis towards the y axis.
    """
    cosine = round(np.cos(np.radians(view)) * (1 << FRACTION_BITS))
    sine = round(np.sin(np.radians(view)) * (1 << FRACTION_BITS))
    one_half = 1 << (FRACTION_BITS - 1)
    x, y, z = cells.values.T.astype(np.int64, order="C")
    rows = -z
    columns = (y * cosine - x * sine + one_half) >> FRACTION_BITS

    top_rows = np.minimum.reduceat(rows, cells.offsets[:-1])
    left_columns = np.minimum.reduceat(columns, cells.offsets[:-1])
    return rasterise(frames, rows - top_rows[frames], columns - left_columns[frames])


def rasterise(frames: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The smallest boolean array (frame, row, column) that holds these places, once they are moved to its corner."""
    places = tuple(axis - axis.min() for axis in (frames, rows, columns))
    shape = tuple(int(axis.max()) + 1 for axis in places)
    if np.prod(shape, dtype=float) > MAX_STACK:
        raise InputError(f"A movement's stack of shape {shape} is past the limit of {MAX_STACK:,} voxels.")
    drawn = np.zeros(shape, bool)
    drawn[places] = True
    return drawn


def _stack_centred(projections: np.ndarray) -> np.ndarray:
    """Shift each frame of booleans (frame, row, column) by whole pixels, so that their centres of mass agree."""
    frames, rows, columns = np.nonzero(projections)
    areas = np.bincount(frames)

    def from_centre(places: np.ndarray) -> np.ndarray:
        sums = np.bincount(frames, places).astype(np.int64)
        rounded_means = (2 * sums + areas) // (2 * areas)
        return places - rounded_means[frames]

    return rasterise(frames, from_centre(rows), from_centre(columns))
