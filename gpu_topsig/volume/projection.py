"""The paper's step 1: each frame's voxels, projected on a vertical plane."""

import numpy as np

from gpu_topsig.columns import Ragged
from gpu_topsig.errors import InputError

MAX_STACK = 1 << 30  # voxels
FRACTION_BITS = 20  # the figure is turned in fixed point, so that every machine rounds it alike


def project(cells: Ragged, frames: np.ndarray, view: float) -> np.ndarray:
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
