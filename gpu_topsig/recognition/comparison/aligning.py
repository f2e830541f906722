"""Gives every row of a comparison the store's own sequences and labels, so that a protocol splits them all alike."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from gpu_topsig.columns import Columns, join, take
from gpu_topsig.recognition.choices import fullest
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.twins import FINGERPRINT
from gpu_topsig.store.layout import OK, PENDING

ABSENT = -1


@dataclass(frozen=True)
class Part:
    """A collection that holds some of the store's sequences."""

    collection: Collection
    rows: np.ndarray  # for each of the store's sequences, its row in the collection, or ABSENT

    def spread(self, flags: np.ndarray) -> np.ndarray:
        """The collection's `flags` for each of the store's sequences, with false for those that are absent."""
        return np.append(flags, False)[self.rows]


def store_sequences(configurations: Sequence[Collection]) -> Collection:
    """The store's sequences. Each has a result, or is short, if that is so in any of these configurations."""
    first = fullest(configurations)
    parts = [part_by_id(first, collection) for collection in configurations]
    ok = np.any([part.spread(part.collection.ok) for part in parts], axis=0)
    sequences = replace(first, table=first.table.assign(status=np.where(ok, OK, first.table["status"])))
    sequences.short = np.any([part.spread(part.collection.short) for part in parts], axis=0)
    return sequences


def part_by_id(sequences: Collection, collection: Collection) -> Part:
    """Find the store's sequences in a collection by their ids."""
    rows = collection.table.index.get_indexer(sequences.ids)
    if sequences.method.several and collection.method.several:
        # An input that was cut into another number of sequences has the same ids for other stretches of time.
        inputs = pd.Series(sequences.inputs)
        their_counts = pd.Series(collection.inputs).value_counts()
        rows[(inputs.map(their_counts) != inputs.map(inputs.value_counts())).to_numpy()] = ABSENT
    return Part(collection, rows)


def aligned(sequences: Collection, parts: Sequence[Part]) -> Collection:
    """The parts' arrays under the store's ids, labels and facts. A sequence that no part holds has no result."""
    holds = np.array([part.spread(part.collection.ok) for part in parts])
    table = sequences.table.assign(status=np.where(holds.any(axis=0), OK, PENDING))
    read = partial(_read, sequences, parts, holds.argmax(axis=0))
    collection = replace(parts[0].collection, table=table, labels=sequences.labels, read=read)
    collection.inputs = sequences.inputs
    collection.moved = sequences.moved
    # Whether to try a mirror image is a matter of how the arrays were made, and not of the store's facts.
    collection.undirected = np.any([part.spread(part.collection.undirected) for part in parts], axis=0)
    return collection


def _read(
    sequences: Collection, parts: Sequence[Part], holders: np.ndarray, names: Iterable[str], rows: np.ndarray
) -> Columns:
    """Read each sequence from the part that holds it. Fingerprints are the store's, so that all know its twins."""
    names = list(names)
    if names == [FINGERPRINT] and sequences.method.several == parts[0].collection.method.several:
        return sequences.read(names, rows)
    if len(parts) == 1:
        return parts[0].collection.read(names, parts[0].rows[rows])
    pieces = [
        parts[number].collection.read(names, parts[number].rows[rows[holders[rows] == number]])
        for number in np.unique(holders[rows])
    ]
    return take(join(pieces), holders[rows].argsort(kind="stable").argsort())
