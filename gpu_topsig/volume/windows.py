"""The paper's step 4: a vector for each barcode, from windows that hold equal numbers of cells."""

import numpy as np

from gpu_topsig.columns import offsets_of
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.volume.filtrations import Filtrations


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
