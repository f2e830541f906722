"""Knows sequences by their content, whatever their ids. Duplicates are sequences with the same content.

A sequence has two hashes, and duplicates agree in either. One is of its input's files, and holds under any parameters.
The other is of the arrays that are compared, and holds when a copy is saved in another format or has no files.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import xxhash

from gpu_topsig.columns import Columns, dense, take
from gpu_topsig.errors import InputError
from gpu_topsig.recognition.matchers.base import Matcher
from gpu_topsig.recognition.sequences import SequenceSet
from gpu_topsig.store.layout import CONTENT_HASH

FINGERPRINT = "fingerprint"
UNKNOWN = 0  # a hash that agrees with no other
MIN_CHANGES = 32  # from one number to the next. Plainer arrays may be equal by chance, or because both are blank.


class ContentHashes:
    """The hashes of a collection's sequences, for a matcher that compares these `arrays`. Each is read once."""

    def __init__(self, collection: SequenceSet, arrays: Sequence[str]) -> None:
        self._collection = collection
        self._arrays = arrays
        self._inputs, _ = pd.factorize(collection.inputs)
        self._hashes = np.zeros((len(collection), 2), np.uint64)
        self._is_read = np.zeros(len(collection), bool)
        self._file_hashes = np.zeros(len(collection), np.uint64)  # which the sequences of one input share

    def hashes(self, rows: np.ndarray) -> np.ndarray:
        """Both hashes of each of these rows, which must have results."""
        unread = np.unique(rows[~self._is_read[rows]])
        fingerprints: Columns = {}
        with suppress(InputError):  # arrays from elsewhere have none
            fingerprints = self._collection.read([FINGERPRINT], unread) if len(unread) else {}
        for block, stored in self._collection.blocks(self._arrays, unread):
            stored = stored | take(fingerprints, unread.searchsorted(block))
            numbers = sequence_numbers(self._collection, self._collection.ids[block])
            self._hashes[block] = hashes_of(stored, self._arrays, numbers)
            self._file_hashes[block] = _without_numbers(self._hashes[block, 0], numbers)
            self._is_read[block] = True
        return self._hashes[rows]

    def are_duplicates(self, rows: np.ndarray, of: np.ndarray) -> np.ndarray:
        """Whether each of the `rows` is among the others, or is a duplicate of one."""
        return np.isin(rows, of) | _any_among(self.hashes(rows), self.hashes(of))

    def share_a_recording(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Whether each of the `rows` was cut from the same input as one of the `others`, or from a copy of it."""
        self.hashes(np.concatenate([rows, others]))
        same_files = _any_among(self._file_hashes[rows, None], self._file_hashes[others])
        return same_files | np.isin(self._inputs[rows], self._inputs[others])

    def were_fitted_on(self, rows: np.ndarray, matcher: Matcher) -> np.ndarray:
        """Whether each of the `rows`, or another part of its recording, is among the matcher's training data."""
        fitted = was_fitted_on(matcher, self._collection.ids[rows], self.hashes(rows))
        hashes = np.array([pair[0] for pair in matcher.fitted_hashes.values()], np.uint64)
        of_files = _without_numbers(hashes, sequence_numbers(self._collection, list(matcher.fitted_hashes)))
        return _any_among(self._file_hashes[rows, None], of_files) | self.share_a_recording(rows, rows[fitted])

    def with_duplicates(self, rows: np.ndarray) -> np.ndarray:
        """Those of the `rows` that have a duplicate among them."""
        repeated = np.zeros(len(rows), bool)
        for hashes in self.hashes(rows).T:
            _, which, counts = np.unique(hashes, return_inverse=True, return_counts=True)
            repeated |= (counts[which] > 1) & (hashes != UNKNOWN)
        return rows[repeated]


def hashes_of(columns: Columns, arrays: Sequence[str], numbers: Sequence[int]) -> np.ndarray:
    """Both hashes (sequence, 2), from the `arrays` and any fingerprints, and each sequence's number in its input."""
    hashes = np.zeros((len(numbers), 2), np.uint64)
    if FINGERPRINT in columns:
        of_inputs = dense(columns[FINGERPRINT])[:, CONTENT_HASH]
        hashes[:, 0] = np.where(of_inputs == UNKNOWN, of_inputs, of_inputs + np.array(numbers, np.uint64))
    hashes[:, 1] = [_hash_of_arrays(row) for row in zip(*(columns[name] for name in arrays), strict=True)]
    return hashes


def sequence_numbers(collection: SequenceSet, ids: Sequence[str] | np.ndarray) -> list[int]:
    """What tells apart the sequences of one input, which share its files: the number that ends each id."""
    if not collection.method.several:
        return [0] * len(ids)
    endings = [id.rpartition("#")[2] for id in ids]
    return [int(ending) if ending.isdecimal() else 0 for ending in endings]


def was_fitted_on(matcher: Matcher, ids: Iterable[str], hashes: np.ndarray) -> np.ndarray:
    """Whether each sequence is among a matcher's training data. Ids count only where it has no hash to go by."""
    known = {id: pair for id, pair in matcher.fitted_hashes.items() if any(pair)}
    known_by_id = set(matcher.fitted_on).difference(known)
    training_hashes = np.array(list(known.values()), np.uint64).reshape(-1, 2)
    return np.array([id in known_by_id for id in ids], bool) | _any_among(hashes, training_hashes)


def _without_numbers(hashes: np.ndarray, numbers: Sequence[int]) -> np.ndarray:
    """The hashes of inputs' files, from the first hashes of sequences that have these numbers in their inputs."""
    return np.where(hashes == UNKNOWN, hashes, hashes - np.array(numbers, np.uint64))


def _any_among(hashes: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (np.isin(hashes, others) & (hashes != UNKNOWN)).any(axis=1)


def _hash_of_arrays(row: Iterable[np.ndarray]) -> int:
    hasher = xxhash.xxh3_64()
    changes = 0
    for array in row:
        values = np.ravel(array)
        if values.dtype.kind in "biuf":  # the bytes of text may be addresses
            hasher.update(values.view(np.uint8).data)
            changes += int(np.count_nonzero(values[1:] != values[:-1]))
    return hasher.intdigest() if changes >= MIN_CHANGES else UNKNOWN
