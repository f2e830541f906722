"""Some sequences may face either way, and are called undirected here. Their mirror images are tried too."""

from collections.abc import Callable

import numpy as np

from gpu_topsig.columns import Columns, join, offsets_of, take
from gpu_topsig.recognition.matchers.base import DistanceMatcher


def nearer_image(
    measure: Callable[[Columns], np.ndarray],
    probes: Columns,
    images: Columns | None,
    *,
    undirected_probes: np.ndarray,
    undirected_entries: np.ndarray,
) -> np.ndarray:
    """Measure distances (probe, entry). Where either is undirected, the probe's mirror image counts if it is nearer."""
    distances = measure(probes)
    tried = np.flatnonzero(undirected_probes | undirected_entries.any())
    if images is None or len(tried) == 0:
        return distances
    may_mirror = undirected_probes[tried, None] | undirected_entries
    image_distances = np.where(may_mirror, measure(take(images, tried)), np.inf)
    distances[tried] = np.minimum(distances[tried], image_distances)
    return distances


def facing_away(
    matcher: DistanceMatcher, prepared: Columns, images: Columns, classes: np.ndarray, undirected: np.ndarray
) -> np.ndarray:
    """Whether to mirror each row before averaging, so that a template does not blur two ways of facing.

    Each class follows its first member that is not undirected, or else its first.
    """
    away = np.zeros(len(classes), bool)
    order = np.lexsort([undirected, classes])
    class_starts = offsets_of(np.bincount(classes))[1:-1]
    # Encoding many rows at once is far quicker than a few for each class.
    encoded = matcher.encode(prepared)
    encoded_images = matcher.encode(images)
    for leader, *followers in np.split(order, class_starts):
        unsure = [row for row in followers if undirected[row]]
        if not unsure:
            continue
        reference = take(encoded, [leader])
        [as_they_are] = matcher.distances(reference, take(encoded, unsure))
        [mirrored] = matcher.distances(reference, take(encoded_images, unsure))
        away[unsure] = mirrored < as_they_are
    return away


def with_images(prepared: Columns, images: Columns, mirrored: np.ndarray) -> Columns:
    """The rows, with their images in place of those that are `mirrored`."""
    own = np.arange(len(mirrored))
    return take(join([prepared, images]), np.where(mirrored, own + len(own), own))


def any_in_class(undirected: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Whether each class has an undirected member, which makes its template undirected too."""
    return np.bincount(classes, weights=undirected) > 0
