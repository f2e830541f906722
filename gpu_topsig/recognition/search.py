"""Exact search, a block of the gallery at a time. Lower bounds rule out most rows, and the rest are scored in full."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import psutil

from gpu_topsig.columns import Columns
from gpu_topsig.errors import InputError
from gpu_topsig.recognition.blocks import Block, sequence_blocks
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.matchers.base import DistanceMatcher
from gpu_topsig.recognition.mirrors import nearer_image

BLOCK_CELLS = 1 << 24  # how many bounds or distances are computed at a time
ROUNDING = 1e-6  # the share by which rounding may put a bound above its distance


@dataclass(frozen=True)
class Neighbours:
    """Gallery entries that have been scored against one probe."""

    numbers: np.ndarray  # as in `Block`
    shares: np.ndarray  # (entry, part)
    mirrored: np.ndarray  # whether the probe's mirror image was the nearer

    @classmethod
    def none(cls, part_count: int) -> Neighbours:
        """No entries, for a distance with so many parts."""
        return cls(np.zeros(0, int), np.zeros((0, part_count)), np.zeros(0, bool))

    @classmethod
    def concatenate(cls, parts: Sequence[Neighbours]) -> Neighbours:
        """The entries of each part in turn."""
        return cls(
            numbers=np.concatenate([part.numbers for part in parts]),
            shares=np.concatenate([part.shares for part in parts]),
            mirrored=np.concatenate([part.mirrored for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, entries: np.ndarray) -> Neighbours:
        return Neighbours(self.numbers[entries], self.shares[entries], self.mirrored[entries])

    @property
    def distances(self) -> np.ndarray:
        """Each entry's distance from the probe."""
        return self.shares.sum(axis=1)

    def nearest(self, k: int) -> Neighbours:
        """The `k` nearest entries, in order. Equal distances go by number."""
        return self[np.lexsort([self.numbers, self.distances])[:k]]


def nearest(
    matcher: DistanceMatcher, probes: Block, blocks: Iterable[Block], k: int, allowed: np.ndarray | None = None
) -> list[Neighbours]:
    """The `k` nearest entries to each probe, apart from any with its own number and those that are not `allowed`."""
    part_count = max(1, len(matcher.parts))
    found = [Neighbours.none(part_count)] * len(probes)
    for block in blocks:
        searched = np.ones(len(block), bool) if allowed is None else allowed[block.numbers]
        if not searched.any():
            continue
        for start, bounds in _in_batches(partial(_bounds, matcher), probes, block):
            for index, probe_bounds in enumerate(bounds, start):
                probe = probes[index : index + 1]
                candidates = np.flatnonzero(searched & (block.numbers != probe.numbers[0]))
                found[index] = _search_block(
                    matcher, probe, block, candidates, bounds=probe_bounds, best=found[index], k=k
                )
    return found


def distance_matrix(
    matcher: DistanceMatcher, collection: Collection, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """The distances between some rows of a collection and some others, in float32."""
    matrix = _empty_matrix(len(first), len(second))
    undirected = collection.undirected
    mirror = bool(undirected[first].any() or undirected[second].any())
    top = 0
    for rows, stored in collection.blocks(matcher.arrays, first):
        probes = Block.of_probes(matcher, stored, numbers=rows, undirected=undirected[rows], mirror=mirror)
        already_read = np.array_equal(rows, second)
        blocks = [probes] if already_read else sequence_blocks(collection, matcher, second)
        _fill_rows(matrix[top : top + len(rows)], matcher, probes, blocks)
        top += len(rows)
    return matrix


def _empty_matrix(height: int, width: int) -> np.ndarray:
    needed = height * width * np.dtype(np.float32).itemsize
    free = psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"{height:,} x {width:,} distances take {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are "
            "free. Choose fewer sequences, or ask `query` for the nearest."
        )
    return np.empty((height, width), np.float32)


def _fill_rows(matrix: np.ndarray, matcher: DistanceMatcher, probes: Block, blocks: Iterable[Block]) -> None:
    """Write the distances from the probes to each block in turn, from left to right."""
    left = 0
    for block in blocks:
        for top, distances in _in_batches(matcher.distances, probes, block):
            matrix[top : top + len(distances), left : left + len(block)] = distances
        left += len(block)


def _in_batches(
    measure: Callable[[Columns, Columns], np.ndarray], probes: Block, block: Block
) -> Iterator[tuple[int, np.ndarray]]:
    """Measure from a batch of probes at a time to a block. It gives each batch's start, and its matrix."""
    size = max(1, BLOCK_CELLS // len(block))
    for start in range(0, len(probes), size):
        batch = probes[start : start + size]
        matrix = nearer_image(
            lambda columns: measure(columns, block.columns),
            batch.columns,
            batch.images,
            undirected_probes=batch.undirected,
            undirected_entries=block.undirected,
        )
        yield start, matrix


def _bounds(matcher: DistanceMatcher, first: Columns, second: Columns) -> np.ndarray:
    bounds = matcher.lower_bounds(first, second)
    return matcher.distances(first, second) if bounds is None else bounds


def _search_block(
    matcher: DistanceMatcher,
    probe: Block,
    block: Block,
    candidates: np.ndarray,
    *,
    bounds: np.ndarray,
    best: Neighbours,
    k: int,
) -> Neighbours:
    """Improve on one probe's `best` neighbours so far, from the `candidates` among a block's rows.

    Rows are scored from the lowest bound up, in growing batches, until no bound is below the k-th distance.
    """
    batch_size = k
    while True:
        if len(best) == k:
            kth_distance = best.distances[-1]
            limit = kth_distance * (1 + np.sign(kth_distance) * ROUNDING)
            candidates = candidates[bounds[candidates] <= limit]
        if len(candidates) == 0:
            return best
        if len(candidates) > batch_size:
            candidates = candidates[np.argpartition(bounds[candidates], batch_size)]
        scored = _score(matcher, probe, block[candidates[:batch_size]])
        best = Neighbours.concatenate([best, scored]).nearest(k)
        candidates = candidates[batch_size:]
        batch_size *= 2


def _score(matcher: DistanceMatcher, probe: Block, entries: Block) -> Neighbours:
    """Score entries exactly against one probe, or against its mirror image where that is allowed and nearer."""
    shares = _shares(matcher, probe.columns, entries.columns)
    may_mirror = probe.undirected | entries.undirected
    if probe.images is None or not may_mirror.any():
        return Neighbours(entries.numbers, shares, mirrored=np.zeros(len(entries), bool))
    image_shares = _shares(matcher, probe.images, entries.columns)
    mirrored = may_mirror & (image_shares.sum(axis=1) < shares.sum(axis=1))
    return Neighbours(entries.numbers, np.where(mirrored[:, None], image_shares, shares), mirrored)


def _shares(matcher: DistanceMatcher, probe: Columns, entries: Columns) -> np.ndarray:
    """The terms (entry, part). If the matcher has no shares, the whole distance is the one term."""
    shares = matcher.shares(probe, entries)
    return matcher.distances(probe, entries).T if shares is None else shares
