"""Exact search, a block of the gallery at a time. Bounds pass over most rows, and the rest are scored in full."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import psutil

from gpu_topsig.columns import Columns, bounded_spans, offsets_of, take
from gpu_topsig.errors import InputError
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.matchers.base import DistanceMatcher
from gpu_topsig.recognition.mirrors import facing_away, nearer_image

BLOCK_CELLS = 1 << 24  # bounds held at a time


@dataclass(frozen=True)
class Block:
    """Encoded entries. Each has a number: its row in the collection, or its class."""

    numbers: np.ndarray
    columns: Columns
    undirected: np.ndarray
    images: Columns | None = None  # their mirror images, for probes

    @classmethod
    def of_probes(
        cls, matcher: DistanceMatcher, stored: Columns, numbers: np.ndarray, undirected: np.ndarray, mirror: bool
    ) -> Block:
        prepared = matcher.prepare(stored)
        images = matcher.mirror(prepared) if mirror else None
        return cls(numbers, matcher.encode(prepared), undirected, images and matcher.encode(images))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice | np.ndarray) -> Block:
        images = self.images and take(self.images, rows)
        return Block(self.numbers[rows], take(self.columns, rows), self.undirected[rows], images)


@dataclass(frozen=True)
class Neighbours:
    """One probe's nearest entries so far, in order. Equal distances go by number."""

    numbers: np.ndarray
    shares: np.ndarray  # (entry, part)
    mirrored: np.ndarray

    @property
    def distances(self) -> np.ndarray:
        return self.shares.sum(axis=1)

    def merged(self, other: Neighbours, k: int) -> Neighbours:
        both = Neighbours(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))
        order = np.lexsort([both.numbers, both.distances])[:k]
        return Neighbours(*(values[order] for values in vars(both).values()))


def sequence_blocks(
    collection: Collection, matcher: DistanceMatcher, rows: np.ndarray, scale: int = 1
) -> Iterator[Block]:
    for some, stored in collection.blocks(matcher.arrays, rows, scale):
        yield Block(some, matcher.encode(matcher.prepare(stored)), collection.undirected[some])


def template_blocks(
    collection: Collection, matcher: DistanceMatcher, rows: np.ndarray, classes: np.ndarray
) -> Iterator[Block]:
    """`classes` numbers the rows' classes from 0. Whole classes are read at a time."""
    counts, rows = np.bincount(classes), rows[np.argsort(classes, kind="stable")]
    starts = offsets_of(counts)
    for span in bounded_spans(counts, collection.block_rows(matcher.arrays)):
        members, owners = (
            rows[starts[span.start] : starts[span.stop]],
            np.arange(len(counts[span])).repeat(counts[span]),
        )
        prepared, undirected = matcher.prepare(collection.read(matcher.arrays, members)), collection.undirected[members]
        if undirected.any() and (images := matcher.mirror(prepared)):
            away = facing_away(matcher, prepared, images, owners, undirected)
            for name, column in images.items():
                prepared[name][away] = column[away]
        templates = matcher.templates(prepared, owners)
        if templates is None:
            raise InputError(f"The matcher {matcher.name} cannot average sequences into templates.")
        yield Block(np.arange(span.start, span.stop), matcher.encode(templates), np.bincount(owners, undirected) > 0)


def nearest(
    matcher: DistanceMatcher, probes: Block, blocks: Iterable[Block], k: int, allowed: np.ndarray | None = None
) -> list[Neighbours]:
    """The k nearest entries to each probe, apart from any with its own number and those that are not `allowed`."""
    nothing = Neighbours(np.zeros(0, int), np.zeros((0, max(1, len(matcher.parts)))), np.zeros(0, bool))
    found = [nothing] * len(probes)
    for block in blocks:
        wanted = np.ones(len(block), bool) if allowed is None else allowed[block.numbers]
        step = max(1, BLOCK_CELLS // len(block))
        for start in range(0, len(probes) if wanted.any() else 0, step):
            some = probes[start : start + step]
            bounds = _between(partial(_bounds, matcher), some, block)
            for index, row in enumerate(bounds, start):
                open_rows = wanted & (block.numbers != probes.numbers[index])
                found[index] = _improve(matcher, probes[index : index + 1], block, row, open_rows, found[index], k)
    return found


def distance_matrix(
    matcher: DistanceMatcher, collection: Collection, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """Distances between some rows and some others, in float32."""
    needed, free = 4 * len(first) * len(second), psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"{len(first):,} x {len(second):,} distances take {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are "
            "free. Choose fewer sequences, or ask `query` for the nearest."
        )
    matrix, top = np.empty((len(first), len(second)), np.float32), 0
    mirror = collection.undirected[first].any() or collection.undirected[second].any()
    for rows, stored in collection.blocks(matcher.arrays, first):
        probes, left = Block.of_probes(matcher, stored, rows, collection.undirected[rows], mirror), 0
        for block in [probes] if np.array_equal(rows, second) else sequence_blocks(collection, matcher, second):
            step = max(1, BLOCK_CELLS // len(block))
            for start in range(0, len(probes), step):
                found = _between(matcher.distances, probes[start : start + step], block)
                matrix[top + start : top + start + len(found), left : left + len(block)] = found
            left += len(block)
        top += len(rows)
    return matrix


def _between(measure: Callable[[Columns, Columns], np.ndarray], probes: Block, block: Block) -> np.ndarray:
    return nearer_image(
        lambda some: measure(some, block.columns), probes.columns, probes.images, probes.undirected, block.undirected
    )


def _bounds(matcher: DistanceMatcher, first: Columns, second: Columns) -> np.ndarray:
    bounds = matcher.lower_bounds(first, second)
    return matcher.distances(first, second) if bounds is None else bounds


def _improve(
    matcher: DistanceMatcher,
    probe: Block,
    block: Block,
    bounds: np.ndarray,
    wanted: np.ndarray,
    best: Neighbours,
    k: int,
) -> Neighbours:
    """Score rows from the lowest bound up, in growing batches, until no bound is below the k-th distance."""
    rows, batch = np.flatnonzero(wanted), k
    while True:
        if len(best.numbers) == k:
            rows = rows[bounds[rows] <= best.distances[-1] * (1 + np.sign(best.distances[-1]) * 1e-6)]
        if len(rows) == 0:
            return best
        if len(rows) > batch:
            rows = rows[np.argpartition(bounds[rows], batch)]
        best = best.merged(_scored(matcher, probe, block[rows[:batch]]), k)
        rows, batch = rows[batch:], 2 * batch


def _scored(matcher: DistanceMatcher, probe: Block, entries: Block) -> Neighbours:
    def shares_of(image: Columns) -> np.ndarray:
        shares = matcher.shares(image, entries.columns)
        return matcher.distances(image, entries.columns).T if shares is None else shares

    shares, mirrored = shares_of(probe.columns), probe.undirected | entries.undirected
    if probe.images is None or not mirrored.any():
        return Neighbours(entries.numbers, shares, np.zeros(len(entries), bool))
    turned = shares_of(probe.images)
    mirrored &= turned.sum(axis=1) < shares.sum(axis=1)
    return Neighbours(entries.numbers, np.where(mirrored[:, None], turned, shares), mirrored)
