"""What every container of bars shares: the mark of a bar that never dies, and the check for damage."""

import numpy as np

from gpu_topsig.columns import Ragged
from gpu_topsig.errors import InputError

BIRTH, DEATH = range(2)  # the fields of a bar
NEVER = 65535  # among whole levels, the death of a bar that has none


def require_intact(bars: np.ndarray | Ragged, counts: np.ndarray, greatest_levels: np.ndarray | None = None) -> None:
    """Refuse bars that do not match their counts. Kernels trust their input, and a store may come from anywhere.

    Bars in whole levels may not pass their barcode's `greatest_levels`, which has the shape of `counts`.
    """
    intact = bool(counts.min(initial=0) >= 0)
    if isinstance(bars, Ragged):
        intact &= np.array_equal(counts.sum(axis=tuple(range(1, counts.ndim))), bars.lengths)
        bars = bars.values
    intact &= bool(counts.sum() == len(bars))
    if intact and greatest_levels is not None:
        intact = greatest_levels.shape == counts.shape and _within_levels(bars, counts, greatest_levels)
    if not intact:
        raise InputError("These barcodes are damaged: their counts and levels do not match their bars.")


def _within_levels(bars: np.ndarray, counts: np.ndarray, greatest_levels: np.ndarray) -> bool:
    """Whether every greatest level is possible, and no birth or finite death passes it."""
    births, deaths = bars.T
    last_events = np.where(deaths == NEVER, births, np.maximum(births, deaths))
    limits = greatest_levels.ravel().repeat(counts.ravel())
    possible = (greatest_levels >= 0) & (greatest_levels < NEVER)
    return bool((last_events <= limits).all() and possible.all())
