"""Reads sequences or their templates a block at a time, in the form that a matcher compares."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpu_topsig.columns import Columns, bounded_spans, offsets_of, take
from gpu_topsig.errors import InputError
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.matchers.base import DistanceMatcher
from gpu_topsig.recognition.mirrors import any_in_class, facing_away, with_images


@dataclass(frozen=True)
class Block:
    """Some probes or gallery entries, encoded by a matcher."""

    numbers: np.ndarray  # each one's row in the collection, or a template's class
    columns: Columns
    undirected: np.ndarray  # whether each may face either way
    images: Columns | None = None  # their mirror images, if they are probes

    @classmethod
    def of_probes(
        cls, matcher: DistanceMatcher, stored: Columns, *, numbers: np.ndarray, undirected: np.ndarray, mirror: bool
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


def sequence_blocks(
    collection: Collection, matcher: DistanceMatcher, rows: np.ndarray, scale: int = 1
) -> Iterator[Block]:
    """These rows of a collection, in blocks of `scale` times the usual size."""
    for block_rows, stored in collection.blocks(matcher.arrays, rows, scale):
        encoded = matcher.encode(matcher.prepare(stored))
        yield Block(block_rows, encoded, collection.undirected[block_rows])


def template_blocks(
    collection: Collection, matcher: DistanceMatcher, rows: np.ndarray, classes: np.ndarray
) -> Iterator[Block]:
    """A template for each of the rows' `classes`, which count from 0. Whole classes are read at a time."""
    counts = np.bincount(classes)
    starts = offsets_of(counts)
    order = np.argsort(classes, kind="stable")
    for span in bounded_spans(counts, collection.block_rows(matcher.arrays)):
        members = order[starts[span.start] : starts[span.stop]]
        classes_in_block = classes[members] - span.start
        templates = _templates(collection, matcher, rows[members], classes_in_block)
        undirected = any_in_class(collection.undirected[rows[members]], classes_in_block)
        yield Block(np.arange(span.start, span.stop), matcher.encode(templates), undirected)


def _templates(collection: Collection, matcher: DistanceMatcher, rows: np.ndarray, classes: np.ndarray) -> Columns:
    """Average each class's rows, after mirroring those that face away from the rest."""
    prepared = matcher.prepare(collection.read(matcher.arrays, rows))
    undirected = collection.undirected[rows]
    images = matcher.mirror(prepared) if undirected.any() else None
    if images is not None:
        away = facing_away(matcher, prepared, images, classes, undirected)
        prepared = with_images(prepared, images, away)
    templates = matcher.templates(prepared, classes)
    if templates is None:
        raise InputError(f"The matcher {matcher.name} cannot average sequences into templates.")
    return templates
