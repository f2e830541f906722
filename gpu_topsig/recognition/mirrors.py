"""Sequences that show no travel may face either way, so both images are tried."""

from collections.abc import Callable

import numpy as np

from gpu_topsig.columns import Columns, take
from gpu_topsig.recognition.matchers.base import DistanceMatcher


def nearer_image(
    measure: Callable[[Columns], np.ndarray],
    probes: Columns,
    images: Columns | None,
    undirected_probes: np.ndarray,
    undirected_entries: np.ndarray,
) -> np.ndarray:
    """`measure(probes)`, or that of their mirror images where it is less and either direction is unknown."""
    found = measure(probes)
    tried = np.flatnonzero(undirected_probes | undirected_entries.any())
    if images is not None and len(tried):
        allowed = undirected_probes[tried, None] | undirected_entries
        found[tried] = np.minimum(found[tried], np.where(allowed, measure(take(images, tried)), np.inf))
    return found


def facing_away(
    matcher: DistanceMatcher, rows: Columns, images: Columns, classes: np.ndarray, undirected: np.ndarray
) -> np.ndarray:
    """Which rows to mirror before averaging, so that a template does not blur two directions.

    Each class follows its first member of known direction, or else its first.
    """
    away = np.zeros(len(classes), bool)
    order = np.lexsort([undirected, classes])
    for leader, *others in np.split(order, np.cumsum(np.bincount(classes))[:-1]):
        if unsure := [row for row in others if undirected[row]]:
            reference = matcher.encode(take(rows, [leader]))
            direct, turned = (matcher.distances(reference, matcher.encode(take(c, unsure))) for c in (rows, images))
            away[unsure] = turned[0] < direct[0]
    return away
