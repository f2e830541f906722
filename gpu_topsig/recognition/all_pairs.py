"""Compares each of many sequences with every other, without ever holding the whole matrix of distances."""

from collections.abc import Iterator

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.recognition.blocks import Block
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.matchers.base import DistanceMatcher
from gpu_topsig.recognition.matchers.pairwise import PairwiseMatcher
from gpu_topsig.recognition.mirrors import nearer_image

STRIP_CELLS = 1 << 22  # how many distances are held at a time
MOST_COSTLY = 2_000  # sequences, for a matcher that works on one pair at a time


def require_few_enough(matcher: DistanceMatcher, count: int, most: int, what: str) -> None:
    """Refuse to compare every pair of so many sequences, if there are more than `what` can take."""
    is_costly = isinstance(matcher, PairwiseMatcher)
    limit = MOST_COSTLY if is_costly else most
    if count > limit:
        how = f" by {matcher.name}, which is slow for each pair" if is_costly else ""
        raise InputError(
            f"{what} compares up to {limit:,} sequences with one another{how}, and there are {count:,}. "
            "Choose fewer with a filter."
        )


def distance_strips(
    collection: Collection, matcher: DistanceMatcher, rows: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some positions in `rows` at a time, with their distances to all the rows. One that is NaN becomes infinite."""
    undirected = collection.undirected
    mirror = bool(undirected[rows].any())
    blocks = [
        Block.of_probes(matcher, stored, numbers=block, undirected=undirected[block], mirror=mirror)
        for block, stored in collection.blocks(matcher.arrays, rows)
    ]
    height = max(1, STRIP_CELLS // len(rows))
    top = 0
    for block in blocks:
        for start in range(0, len(block), height):
            probes = block[start : start + height]
            strip = np.hstack([_distances(matcher, probes, others) for others in blocks], dtype=float)
            strip[np.isnan(strip)] = np.inf
            yield np.arange(top, top + len(probes)), strip
            top += len(probes)


def least_in_rows(distances: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns of each row's `count` least distances, nearest first, and those distances."""
    count = min(count, distances.shape[1])
    columns = np.sort(np.argpartition(distances, count - 1, axis=1)[:, :count], axis=1)
    least = np.take_along_axis(distances, columns, axis=1)
    order = least.argsort(axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1), np.take_along_axis(least, order, axis=1)


def _distances(matcher: DistanceMatcher, probes: Block, others: Block) -> np.ndarray:
    return nearer_image(
        lambda columns: matcher.distances(columns, others.columns),
        probes.columns,
        probes.images,
        undirected_probes=probes.undirected,
        undirected_entries=others.undirected,
    )
