"""A matcher's features of each sequence, as one labelled array."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from gpu_topsig.columns import Columns, join, label_columns, take
from gpu_topsig.errors import InputError
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.matchers import matchers_for, needs_fitting, require_distance
from gpu_topsig.recognition.matchers.base import DistanceMatcher, Matcher
from gpu_topsig.recognition.matchers.pairwise import PairwiseMatcher
from gpu_topsig.recognition.sequences import SequenceSet, naming_incompatible

if TYPE_CHECKING:
    import xarray as xr


BATCH = 128  # rows that are prepared at a time, since a matcher makes several copies of them
MAX_REFERENCES = 128  # sequences of known direction, and of unknown, that show which way to face


def feature_array(collection: SequenceSet, matcher: Matcher, where: filters.Filter = None) -> xr.DataArray:
    """The vectors (sequence, feature) of the sequences that pass a filter, with their ids and labels."""
    import xarray as xr

    if isinstance(matcher, DistanceMatcher):
        require_distance(matcher)
    elif needs_fitting(matcher):
        raise InputError(f"{matcher.name} has no features until it is fitted. Give the result of `fit` as the matcher.")
    rows = filters.comparable_rows(collection, where, "these features")
    with naming_incompatible(collection):
        values = _vectors_facing_one_way(collection, matcher, rows)
    names = label_columns(collection.labels, ["sequence", "feature"])
    labels = {coordinate: ("sequence", collection.column(name)[rows]) for name, coordinate in names.items()}
    attributes = {"method": collection.method.name, "matcher": matcher.name, "configuration": collection.name}
    coordinates = {"sequence": collection.ids[rows], **labels}
    return xr.DataArray(values, coordinates, dims=("sequence", "feature"), name="features", attrs=attributes)


def _vectors_facing_one_way(collection: SequenceSet, matcher: Matcher, rows: np.ndarray) -> np.ndarray:
    """Fill one array, a batch at a time. Each undirected row is mirrored if that brings it nearer to a reference."""
    example = collection.read(matcher.arrays, rows[:1])
    prepared = matcher.prepare(example)
    values = np.empty((len(rows), _vectors(matcher, prepared).shape[1]), np.float32)
    may_turn = collection.undirected[rows] & (matcher.mirror(prepared) is not None)
    references = _references(collection, matcher, rows) if may_turn.any() else None
    top = 0
    for stored in _batches(collection, matcher, rows):
        # With the same example in every batch, a matcher sees if one batch is incompatible with another.
        prepared = matcher.prepare(join([example, stored]))
        vectors = _vectors(matcher, prepared)[1:]
        batch = slice(top, top + len(vectors))
        values[batch] = vectors
        if references is not None and may_turn[batch].any():
            images = _vectors(matcher, prepared, mirrored=True)[1:]
            turned = may_turn[batch] & (_gaps(images, references).min(axis=1) < _gaps(vectors, references).min(axis=1))
            values[batch][turned] = images[turned]
        top = batch.stop
    return values


def _batches(collection: SequenceSet, matcher: Matcher, rows: np.ndarray) -> Iterator[Columns]:
    for block, stored in collection.blocks(matcher.arrays, rows):
        for start in range(0, len(block), BATCH):
            yield take(stored, slice(start, start + BATCH))


def _vectors(matcher: Matcher, prepared: Columns, mirrored: bool = False) -> np.ndarray:
    vectors = matcher.vectors((matcher.mirror(prepared) or prepared) if mirrored else prepared)
    if vectors is not None:
        return vectors
    problem = f"The matcher {matcher.name} has no vector for a sequence."
    if not isinstance(matcher, DistanceMatcher):
        raise InputError(f"{problem} `evaluate` can use it.")
    kinds = matchers_for(matcher.method)
    others = [name for name, kind in kinds.items() if name != matcher.name and not issubclass(kind, PairwiseMatcher)]
    choice = f" For features, choose another, such as matcher={others[0]!r}." if others else ""
    raise InputError(f"{problem} `distances` gives its distance between each pair.{choice}")


def _references(collection: SequenceSet, matcher: Matcher, rows: np.ndarray) -> np.ndarray:
    """The vectors of a sample that faces one way. It is of the whole collection, so that no filter changes a row."""
    pool = np.flatnonzero(collection.current) if collection.current.any() else rows
    kinds = [pool[collection.undirected[pool]], pool[~collection.undirected[pool]]]
    sample = np.sort(np.concatenate([kind[:: len(kind) // MAX_REFERENCES + 1] for kind in kinds]))
    prepared = join([matcher.prepare(stored) for stored in _batches(collection, matcher, sample)])
    vectors = _vectors(matcher, prepared)
    images = _vectors(matcher, prepared, mirrored=True)
    undirected = collection.undirected[sample]
    turned = _turns(vectors, images, settled=~undirected)
    if undirected.all() and turned.mean() > 0.5:  # nothing says which way is forward, so the majority does
        turned = ~turned
    return np.where(turned[:, None], images, vectors)


def _turns(vectors: np.ndarray, images: np.ndarray, settled: np.ndarray) -> np.ndarray:
    """Whether to mirror each row. The `settled` rows stay, and the others follow them, the clearest case first."""
    as_they_are = _gaps(vectors, vectors)
    mirrored = _gaps(images, vectors)
    settled = settled.copy()
    settled[0] |= not settled.any()
    turned = np.zeros(len(vectors), bool)
    while not settled.all():
        if_kept = np.where(turned, mirrored, as_they_are)[:, settled].min(axis=1)
        if_turned = np.where(turned, as_they_are, mirrored)[:, settled].min(axis=1)
        row = np.where(settled, -1, np.abs(if_kept - if_turned)).argmax()
        turned[row] = if_turned[row] < if_kept[row]
        settled[row] = True
    return turned


def _gaps(vectors: np.ndarray, others: np.ndarray) -> np.ndarray:
    from sklearn.metrics import euclidean_distances

    return euclidean_distances(vectors, others)
