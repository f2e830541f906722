"""Says which gallery sequences a trial's distances were measured to."""

import numpy as np
import pandas as pd

from gpu_topsig.columns import Columns, row_count, take
from gpu_topsig.recognition.matchers.base import NEIGHBOUR
from gpu_topsig.recognition.matchers.pairwise import PairwiseMatcher
from gpu_topsig.recognition.search import ROUNDING

NO_ROW = -1  # for an entry that is no sequence and no mean of sequences, as a classifier's class is


def nearest_entries(distances: np.ndarray, entry_classes: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """From distances (probe, entry): for each probe, the nearest entry of the class that `classes` gives it."""
    sizes = np.bincount(entry_classes)
    by_class = np.argsort(entry_classes, kind="stable")
    starts = sizes.cumsum() - sizes
    # Only each class's own entries are looked at. A small class repeats its last one.
    places = np.minimum(np.arange(sizes[classes].max()), sizes[classes, None] - 1)
    entries = by_class[starts[classes, None] + places]
    nearest = np.take_along_axis(distances, entries, axis=1).argmin(axis=1)
    return entries[np.arange(len(classes)), nearest]


def distances_to_nearest(matcher: PairwiseMatcher, members: Columns, probes: Columns) -> np.ndarray:
    """The distances (probe, member) within one class, or infinity for a member that cannot be the nearest.

    A matcher that has scored these probes against the class remembers every costly distance that this needs.
    """
    one_class = np.zeros(row_count(members), int)
    scores = matcher.score(matcher.enrol(members, one_class, NEIGHBOUR), probes)
    probes, members = matcher.encode(probes), matcher.encode(members)
    bounds = matcher.lower_bounds(probes, members)
    distances = np.full((len(scores), len(one_class)), np.inf)
    for probe, score in enumerate(scores):
        candidates = (
            np.arange(len(one_class)) if bounds is None else np.flatnonzero(bounds[probe] <= score * (1 + ROUNDING))
        )
        if len(candidates) == 1:
            distances[probe, candidates] = score
        elif len(candidates):
            distances[probe, candidates] = matcher.distances(take(probes, [probe]), take(members, candidates))[0]
    return distances


def entry_names(ids: np.ndarray, rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Text for entries that are each the mean of `sizes` sequences, the first of which is in `rows`."""
    numbers, distinct = pd.factorize(sizes * (len(ids) + 1) + rows - NO_ROW)
    distinct_sizes, distinct_rows = np.divmod(distinct, len(ids) + 1)
    names = [_name(ids, row + NO_ROW, size) for row, size in zip(distinct_rows, distinct_sizes, strict=True)]
    return np.array(names, object)[numbers]


def _name(ids: np.ndarray, row: int, size: int) -> str:
    if row == NO_ROW:
        return ""
    return ids[row] if size == 1 else f"mean of {ids[row]} and {size - 1:,} more"
