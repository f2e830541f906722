"""Exact search and distances, a block of sequences at a time.

In a search, lower bounds rule out most rows, and the rest are scored in full. A sequence that may face either way is
called undirected, and its mirror image is tried too.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, product
from typing import TypeAlias

import numpy as np
import psutil

from gpu_topsig.backend.threads import map_in_threads
from gpu_topsig.columns import Columns, bounded_spans, join, offsets_of, take
from gpu_topsig.errors import InputError
from gpu_topsig.recognition.matchers.base import DistanceMatcher
from gpu_topsig.recognition.matchers.pairwise import PairwiseMatcher
from gpu_topsig.recognition.sequences import SequenceSet

Measure: TypeAlias = Callable[[Columns, Columns], np.ndarray]  # distances or bounds, between encoded rows

BLOCK_CELLS = 1 << 24  # how many bounds or distances are computed at a time
STRIP_CELLS = 1 << 22  # the same, where every pair is compared
MAX_PAIRWISE = 2_000  # sequences that are compared with one another by a matcher that is slow for each pair
MAX_KEPT_BYTES = 256 << 20  # of a matrix's encoded columns. Any beyond it are read and encoded for each block of rows
ROUNDING = 1e-6  # the share by which rounding may put a bound above its distance


class BothWaysMatcher(DistanceMatcher):
    """A finite and symmetric distance that finds a mirror image's at no further cost. Searches make use of both."""

    @abstractmethod
    def distances_both_ways(self, first: Columns, second: Columns) -> np.ndarray:
        """The `distances` (2, first, second) from some encoded rows, and then from their mirror images."""


@dataclass(frozen=True)
class Block:
    """Some probes or gallery entries, encoded by a matcher."""

    numbers: np.ndarray  # each one's row in the collection, or a template's class
    columns: Columns
    undirected: np.ndarray  # whether each may face either way
    images: Columns | None = None  # their mirror images, if they are probes

    @classmethod
    def encode(
        cls, matcher: DistanceMatcher, stored: Columns, numbers: np.ndarray, undirected: np.ndarray, *, mirror: bool
    ) -> Block:
        """Encode stored arrays and, if `mirror` is true and the matcher has them, their mirror images."""
        prepared = matcher.prepare(stored)
        images = matcher.mirror(prepared) if mirror else None
        encoded_images = None if images is None else matcher.encode(images)
        return cls(numbers, matcher.encode(prepared), undirected, encoded_images)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice | np.ndarray) -> Block:
        images = None if self.images is None else take(self.images, rows)
        return Block(self.numbers[rows], take(self.columns, rows), self.undirected[rows], images)


@dataclass(frozen=True)
class Neighbours:
    """Gallery entries that have been scored against one probe."""

    numbers: np.ndarray  # as in `Block`
    shares: np.ndarray  # (entry, part)
    mirrored: np.ndarray  # whether the probe's mirror image was the nearer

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


def nearest_neighbours(
    matcher: DistanceMatcher, probes: Block, blocks: Iterable[Block], k: int, allowed: np.ndarray | None = None
) -> list[Neighbours]:
    """The `k` nearest entries to each probe, apart from any with its own number and those that are not `allowed`."""
    nobody = Neighbours(np.zeros(0, int), np.zeros((0, len(matcher.parts) or 1)), np.zeros(0, bool))
    found = [nobody] * len(probes)
    for block in blocks:
        searched = np.ones(len(block), bool) if allowed is None else allowed[block.numbers]
        if not searched.any():
            continue
        for start, bounds in _in_batches(partial(_bounds_between, matcher), probes, block):
            for index, probe_bounds in enumerate(bounds, start):
                probe = probes[index : index + 1]
                candidates = np.flatnonzero(searched & (block.numbers != probe.numbers[0]))
                found[index] = _search_block(matcher, probe, block, candidates, probe_bounds, found[index], k)
    return found


def _search_block(
    matcher: DistanceMatcher,
    probe: Block,
    block: Block,
    candidates: np.ndarray,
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


def _bounds(matcher: DistanceMatcher, first: Columns, second: Columns) -> np.ndarray:
    bounds = matcher.lower_bounds(first, second)
    return matcher.distances(first, second) if bounds is None else bounds


def _in_batches(
    measure: Callable[[Block, Block], np.ndarray], probes: Block, block: Block
) -> Iterator[tuple[int, np.ndarray]]:
    """Measure from a batch of probes at a time to a block. It gives each batch's start, and its matrix."""
    size = max(1, BLOCK_CELLS // len(block))
    for start in range(0, len(probes), size):
        yield start, measure(probes[start : start + size], block)


def _bounds_between(matcher: DistanceMatcher, probes: Block, block: Block) -> np.ndarray:
    return _between(partial(_bounds, matcher), probes, block)


def _distances_between(matcher: DistanceMatcher, probes: Block, block: Block) -> np.ndarray:
    if not (isinstance(matcher, BothWaysMatcher) and (probes.undirected.any() or block.undirected.any())):
        return _between(matcher.distances, probes, block)
    return nearer_way(matcher.distances_both_ways(probes.columns, block.columns), probes.undirected, block.undirected)


def _between(measure: Measure, probes: Block, block: Block) -> np.ndarray:
    return nearer_image(
        lambda columns: measure(columns, block.columns),
        probes.columns,
        probes.images,
        undirected_probes=probes.undirected,
        undirected_entries=block.undirected,
    )


def distance_matrix(
    matcher: DistanceMatcher, collection: SequenceSet, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    """The distances between some rows of a collection and some others, in float32."""
    needed = len(first) * len(second) * np.dtype(np.float32).itemsize
    free = psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"{len(first):,} x {len(second):,} distances take {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are "
            "free. Choose fewer sequences, or ask `query` for the nearest."
        )
    matrix = np.empty((len(first), len(second)), np.float32)
    mirror = bool(collection.undirected[first].any() or collection.undirected[second].any())
    kept: list[Block] = []  # the first of the columns' blocks
    room = MAX_KEPT_BYTES
    top = 0
    for probes in sequence_blocks(collection, matcher, first, mirror=mirror):
        if np.array_equal(probes.numbers, second):
            kept = [probes]
        is_needed_again = top == 0 and len(probes) < len(first)
        left = 0
        rest = second[sum(map(len, kept)) :]
        for block in chain(kept.copy(), sequence_blocks(collection, matcher, rest) if len(rest) else []):
            room -= sum(column.nbytes for column in block.columns.values())
            if is_needed_again and room > 0 and block is not probes:
                kept.append(block)
            for row, distances in _in_batches(partial(_distances_between, matcher), probes, block):
                matrix[top + row : top + row + len(distances), left : left + len(block)] = distances
            left += len(block)
        top += len(probes)
    return matrix


def distance_strips(
    collection: SequenceSet, matcher: DistanceMatcher, rows: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some positions in `rows` at a time, with their distances to all the rows."""
    blocks = list(sequence_blocks(collection, matcher, rows, mirror=bool(collection.undirected[rows].any())))
    top = 0
    for block in blocks:
        for _, strip in strips_between(matcher, block, blocks):
            yield np.arange(top, top + len(strip)), strip
            top += len(strip)


def strips_between(
    matcher: DistanceMatcher, probes: Block, blocks: Sequence[Block]
) -> Iterator[tuple[slice, np.ndarray]]:
    """Some of the probes at a time, with their distances to every entry. One that is NaN becomes infinite."""
    height = max(1, STRIP_CELLS // sum(map(len, blocks)))
    for start in range(0, len(probes), height):
        span = slice(start, start + height)
        strip = np.hstack([_distances_between(matcher, probes[span], block) for block in blocks], dtype=float)
        strip[np.isnan(strip)] = np.inf
        yield span, strip


def nearest_among(
    collection: SequenceSet, matcher: DistanceMatcher, rows: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each of the rows, the positions of its `count` nearest and their distances. It comes first, at -infinity."""
    is_symmetric = isinstance(matcher, BothWaysMatcher)
    needs_images = not is_symmetric and bool(collection.undirected[rows].any())
    blocks = list(sequence_blocks(collection, matcher, rows, mirror=needs_images))
    starts = offsets_of([len(block) for block in blocks])
    found = [(np.zeros((len(block), 0), int), np.zeros((len(block), 0), np.float32)) for block in blocks]

    def offer(own: int, other: int, distances: np.ndarray) -> None:
        positions, known = found[own]
        offered = np.hstack([known, distances])
        kept = np.argpartition(offered, min(count, offered.shape[1]) - 1, axis=1)[:, :count]
        is_new = kept >= known.shape[1]
        earlier = np.take_along_axis(positions, kept * ~is_new, axis=1) if positions.size else 0
        positions = np.where(is_new, starts[other] + kept - known.shape[1], earlier)
        found[own] = positions, np.take_along_axis(offered, kept, axis=1)

    for own, other in product(range(len(blocks)), repeat=2):
        if is_symmetric and other < own:
            continue
        distances = np.fmin(_distances_between(matcher, blocks[own], blocks[other]), np.float32(np.inf))
        if own == other:
            np.fill_diagonal(distances, -np.inf)
        offers = [(own, other, distances), (other, own, distances.T)]
        map_in_threads(lambda arguments: offer(*arguments), offers[: 1 + (is_symmetric and own != other)])
    positions, distances = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort([positions, distances])
    return np.take_along_axis(positions, order, axis=1), np.take_along_axis(distances, order, axis=1)


def least_in_rows(distances: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns of each row's `count` least distances, nearest first, and those distances."""
    count = min(count, distances.shape[1])
    columns = np.sort(np.argpartition(distances, count - 1, axis=1)[:, :count], axis=1)
    least = np.take_along_axis(distances, columns, axis=1)
    order = least.argsort(axis=1, kind="stable")
    return np.take_along_axis(columns, order, axis=1), np.take_along_axis(least, order, axis=1)


def require_few_enough(matcher: DistanceMatcher, count: int, limit: int, what: str) -> None:
    """Refuse to compare every pair of so many sequences, if there are more than `what` can take."""
    is_costly = isinstance(matcher, PairwiseMatcher)
    limit = MAX_PAIRWISE if is_costly else limit
    if count > limit:
        how = f" by {matcher.name}, which is slow for each pair" if is_costly else ""
        raise InputError(
            f"{what} compares up to {limit:,} sequences with one another{how}, and there are {count:,}. "
            "Choose fewer with a filter."
        )


def sequence_blocks(
    collection: SequenceSet, matcher: DistanceMatcher, rows: np.ndarray, scale: int = 1, mirror: bool = False
) -> Iterator[Block]:
    """These rows of a collection, in blocks of `scale` times the usual size."""
    for numbers, stored in collection.blocks(matcher.arrays, rows, scale):
        yield Block.encode(matcher, stored, numbers, collection.undirected[numbers], mirror=mirror)


def template_blocks(
    collection: SequenceSet, matcher: DistanceMatcher, rows: np.ndarray, classes: np.ndarray
) -> Iterator[Block]:
    """A template for each of the rows' `classes`, which count from 0. Whole classes are read at a time."""
    counts = np.bincount(classes)
    starts = offsets_of(counts)
    order = np.argsort(classes, kind="stable")
    for span in bounded_spans(counts, collection.block_rows(matcher.arrays)):
        members = order[starts[span.start] : starts[span.stop]]
        in_block = classes[members] - span.start
        undirected = collection.undirected[rows[members]]
        templates, _ = averaged(matcher, collection.read(matcher.arrays, rows[members]), in_block, undirected)
        yield Block(np.arange(span.start, span.stop), matcher.encode(templates), any_in_class(undirected, in_block))


def averaged(
    matcher: DistanceMatcher, stored: Columns, classes: np.ndarray, undirected: np.ndarray
) -> tuple[Columns, np.ndarray]:
    """Each class's template, and whether each row was mirrored first because it faces away from the rest."""
    prepared = matcher.prepare(stored)
    images = matcher.mirror(prepared) if undirected.any() else None
    away = np.zeros(len(classes), bool)
    if images is not None:
        away = facing_away(matcher, prepared, images, classes, undirected)
        prepared = take(join([prepared, images]), np.arange(len(away)) + away * len(away))
    templates = matcher.templates(prepared, classes)
    if templates is None:
        raise InputError(f"The matcher {matcher.name} cannot average sequences into templates.")
    return templates, away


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


def any_in_class(undirected: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Whether each class has an undirected member, which makes its template undirected too."""
    return np.bincount(classes, weights=undirected) > 0


def nearer_way(both: np.ndarray, undirected_probes: np.ndarray, undirected_entries: np.ndarray) -> np.ndarray:
    """The same as `nearer_image`, from a matcher's `distances_both_ways`."""
    as_they_are, mirrored = both
    if not undirected_probes.all():
        mirrored = np.where(undirected_probes[:, None] | undirected_entries, mirrored, np.inf)
    return np.minimum(as_they_are, mirrored)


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
