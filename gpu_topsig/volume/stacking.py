"""The paper's step 2: the projections, stacked along time with their centres of mass in line."""

import numpy as np

from gpu_topsig.volume.projection import rasterise


def stack_centred(projections: np.ndarray) -> np.ndarray:
    """Shift each frame of booleans (frame, row, column) by whole pixels, so that their centres of mass agree."""
    frames, rows, columns = np.nonzero(projections)
    areas = np.bincount(frames)

    def from_centre(places: np.ndarray) -> np.ndarray:
        sums = np.bincount(frames, places).astype(np.int64)
        rounded_means = (2 * sums + areas) // (2 * areas)
        return places - rounded_means[frames]

    return rasterise(frames, from_centre(rows), from_centre(columns))
