"""Gives every row of a comparison the store's own sequences and labels, so that a protocol splits them all alike.

A matcher of an ingested store needs the inputs again. One counts only if its files have the contents that were swept.
"""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from gpu_topsig.columns import Columns, dense, gather, offsets_of
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import AnyMethod
from gpu_topsig.methods.parameters import Parameters, describe
from gpu_topsig.methods.sequences import MostlyOne, Sequences
from gpu_topsig.recognition.configurations import fullest, varied_among
from gpu_topsig.recognition.duplicates import FINGERPRINT, UNKNOWN
from gpu_topsig.recognition.sequences import SequenceSet
from gpu_topsig.store.layout import CONTENT_HASH, OK, PENDING, Configuration
from gpu_topsig.store.results import Results
from gpu_topsig.store.root import SourceFolder, Store, read_attributes
from gpu_topsig.sweep.inputs import IngestedInputs, Loaded, choose_ingested, find_inputs

ABSENT = -1  # the row of a sequence that a collection lacks
MIN_PART, MAX_PARTS = 500, 32  # for inputs that are read into memory
ELSEWHERE = "give masks= (--masks) a copy of the data set as it was, or a store that `topsig ingest` made of it"


@dataclass(frozen=True)
class Part:
    """A collection that holds some of the store's sequences."""

    collection: SequenceSet
    rows: np.ndarray  # for each of the store's sequences, its row in the collection, or ABSENT
    undirected: np.ndarray | None = None  # in place of the collection's own flags, if it has no facts to tell by

    def spread(self, flags: np.ndarray) -> np.ndarray:
        """The collection's `flags` for each of the store's sequences, with false for those that are absent."""
        return np.append(flags, False)[self.rows]


class StoreSequences(SequenceSet):
    """The store's sequences. Each has a result, or is short, if that is so in any of these configurations."""

    def __init__(self, configurations: Sequence[SequenceSet]) -> None:
        first = fullest(configurations)
        _require_same_cuts(first, configurations)
        self._parts = [part_by_id(first, collection) for collection in configurations]
        ok = np.any([part.spread(part.collection.ok) for part in self._parts], axis=0)
        table = first.table.assign(status=np.where(ok, OK, first.table["status"]))
        super().__init__(first.configuration, first.name, table, first.labels, first.read, first.arrays, first.results)

    @cached_property
    def short(self) -> np.ndarray:
        return np.any([part.spread(part.collection.short) for part in self._parts], axis=0)


class Aligned(SequenceSet):
    """The parts' arrays under the store's ids, labels and facts. A sequence that no part holds has no result.

    Frames are read as they were for the store's `results`.
    """

    def __init__(self, sequences: SequenceSet, parts: Sequence[Part], results: Results | None) -> None:
        self._sequences = sequences
        self._parts = parts
        holds = np.array([part.spread(part.collection.ok) for part in parts])
        table = sequences.table.assign(status=np.where(holds.any(axis=0), OK, PENDING))
        read = partial(_read, sequences, parts, holds.argmax(axis=0))
        first = parts[0].collection
        super().__init__(first.configuration, first.name, table, sequences.labels, read, first.arrays, results)

    @cached_property
    def inputs(self) -> np.ndarray:
        return self._sequences.inputs

    @cached_property
    def moved(self) -> np.ndarray:
        return self._sequences.moved

    @cached_property
    def undirected(self) -> np.ndarray:
        """Whether to try a mirror image is a matter of how the arrays were made, and not of the store's facts."""
        flags = [part.collection.undirected if part.undirected is None else part.undirected for part in self._parts]
        return np.any([part.spread(own) for part, own in zip(self._parts, flags, strict=True)], axis=0)


@dataclass(frozen=True)
class _Found:
    """What one place has of the store's sequences."""

    parts: list[Part]  # none if nothing there could be read
    missing: np.ndarray  # whether each sequence was looked for, and is not there
    changed: np.ndarray  # whether it is there with other contents


class InputFinder:
    """Finds the inputs behind a `stored` configuration, as the method `ingest` reads them under its `parameters`."""

    def __init__(self, store: Store, stored: SequenceSet, ingest: AnyMethod, parameters: Parameters) -> None:
        self._store = store
        self._ingest = ingest
        self._parameters = parameters
        self._ids = stored.inputs  # this and the next three have an item for each sequence
        self._numbers, self._counts = _places_in_inputs(stored.inputs)
        self._hashes = _content_hashes(stored)
        self._source_names = store.catalogue.read("source")[pd.Index(store.ids).get_indexer(self._ids)]

    def in_sources(self, needed: np.ndarray) -> list[Part]:
        """The `needed` sequences, from the places that the store was filled from. All must still be there."""
        if not self._store.sources:
            raise InputError(f"The comparison methods need masks, and this store records no source. So {ELSEWHERE}.")
        parts = []
        for source in self._store.sources:
            wanted = needed & (self._source_names == source.name)
            if wanted.any():
                parts += self._in_source(source, wanted)
        return parts

    def at(self, url: str, needed: np.ndarray) -> list[Part]:
        """The `needed` sequences, from a place that the user has named. It may lack some."""
        found = self._look_in(url, needed)
        self._require_none(found.changed, url, "have other contents")
        return _readable_parts(found, url)

    def _in_source(self, source: SourceFolder, wanted: np.ndarray) -> list[Part]:
        """A source's own files serve if the store that they were ingested into is gone."""
        url = source.url if read_attributes(source.input) is None else source.input
        try:
            found = self._look_in(url, wanted)
        except (InputError, OSError) as error:
            raise InputError(
                f"The comparison methods need masks, and cannot read them from this store's source. {error}\n"
                f"Put {source.input} back as it was, or {ELSEWHERE}."
            ) from error
        self._require_none(found.missing | found.changed, url, "have changed or gone")
        return _readable_parts(found, url)

    def _look_in(self, url: str, wanted: np.ndarray) -> _Found:
        if read_attributes(url) is None:
            return self._read_files(url, wanted)
        return self._open_store(Store(url), wanted)

    def _open_store(self, other: Store, wanted: np.ndarray) -> _Found:
        """An ingested store's inputs are known by content, whatever their ids. Unless cut, they stay where they are."""
        if other.method != self._ingest:
            raise InputError(f"{other.url} is a store of {other.method.name}, and not of {self._ingest.name}.")
        configuration, _ = choose_ingested(other, self._parameters.settings())
        results = Results(other, configuration)
        collection = SequenceSet.from_results(results)
        hashes = np.zeros(len(other), np.uint64)
        np.maximum.at(hashes, results.input_rows, _content_hashes(collection))
        by_name = self._positions_among(other.ids)
        row_of_hash = {value: row for row, value in enumerate(hashes.tolist()) if value != UNKNOWN}
        by_content = np.array([row_of_hash.get(value, ABSENT) for value in self._hashes.tolist()])
        rows = np.where(self._hashes == UNKNOWN, by_name, by_content)
        lacking = wanted & (rows == ABSENT)
        has_namesake = np.append(hashes != UNKNOWN, False)[by_name]
        rows = np.where(wanted, rows, ABSENT)
        parts = [Part(collection, self._sequence_rows(rows, np.bincount(results.input_rows)))]
        if configuration.parameters != self._parameters:
            present = np.unique(rows[rows != ABSENT])
            loaded = IngestedInputs(other.url, configuration, present).load(self._parameters)
            parts = self._in_memory(loaded, pd.Index(present).get_indexer(rows))
        return _Found(parts, missing=lacking & ~has_namesake, changed=lacking & has_namesake)

    def _read_files(self, url: str, wanted: np.ndarray) -> _Found:
        """Only the wanted inputs are read. They stay in several parts, since joining all would double the memory."""
        data = find_inputs(url, self._ingest, {})
        positions = np.where(wanted, self._positions_among(data.ids), ABSENT)
        present = np.unique(positions[positions != ABSENT])
        parts: list[Part] = []
        changed = np.zeros(len(wanted), bool)
        for some in np.array_split(present, min(MAX_PARTS, len(present) // MIN_PART + 1)):
            loaded = data.inputs.select(some).load(self._parameters)
            rows = pd.Index(some).get_indexer(positions)
            hashes = np.append(loaded.hashes[:, CONTENT_HASH], np.uint64(UNKNOWN))[rows]
            changed |= (rows != ABSENT) & (hashes != self._hashes) & (self._hashes != UNKNOWN)
            parts += self._in_memory(loaded, rows)
        return _Found(parts, wanted & (positions == ABSENT), changed)

    def _in_memory(self, loaded: Loaded, inputs: np.ndarray) -> list[Part]:
        """Loaded inputs, cut as the store's were. `inputs` says which of them each of the store's sequences is of."""
        was_read = loaded.status == OK
        if not was_read.any():
            return []
        columns = self._ingest.cut(loaded.columns, self._parameters)
        sequences = MostlyOne.of(columns)
        columns = sequences.expand(columns)
        counts = np.zeros(len(was_read), int)
        counts[was_read] = sequences.counts
        rows = self._sequence_rows(inputs, counts)
        rows[~np.append(sequences.usable, False)[rows]] = ABSENT
        configuration = Configuration(self._ingest, self._ingest.version, self._parameters)
        name = describe(self._parameters.settings()) or "defaults"
        collection = SequenceSet.in_memory(configuration, name, columns, pd.DataFrame(index=range(counts.sum())))
        return [Part(collection, rows, collection.undirected_among(columns))]

    def _sequence_rows(self, inputs: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The rows of the store's sequences, given each one's input among some that have `counts` sequences."""
        is_cut_alike = np.append(counts, 0)[inputs] == self._counts
        return np.where(is_cut_alike, offsets_of(counts)[inputs] + self._numbers, ABSENT)

    def _positions_among(self, ids: list[str]) -> np.ndarray:
        """Where each of the store's sequences is among these: under its id, or else under its path in its source."""
        index = pd.Index(ids)
        positions = index.get_indexer(self._ids)
        for source in self._store.sources:
            unplaced = (positions == ABSENT) & (self._source_names == source.name)
            positions[unplaced] = index.get_indexer(source.paths_of(self._ids[unplaced].tolist()))
        return positions

    def _require_none(self, faulty: np.ndarray, url: str, fault: str) -> None:
        if faulty.any():
            command = shlex.join(["topsig", "run", url, self._store.url])
            raise InputError(
                f"The comparison methods need the masks that this store was filled from, but in {url} "
                f"{faulty.sum():,} of them {fault}, such as {self._ids[faulty][0]}. Bring the store up to date with\n"
                f"  {command}\nand the settings of its sweep, or {ELSEWHERE}."
            )


def part_by_id(sequences: SequenceSet, collection: SequenceSet) -> Part:
    """Find the store's sequences in a collection by their ids."""
    rows = collection.table.index.get_indexer(sequences.ids)
    if _numbers_all(sequences.method) and _numbers_all(collection.method):
        # An input that was cut into another number of sequences has the same ids for other stretches of time.
        inputs = pd.Series(sequences.inputs)
        their_counts = pd.Series(collection.inputs).value_counts()
        rows[(inputs.map(their_counts) != inputs.map(inputs.value_counts())).to_numpy()] = ABSENT
    return Part(collection, rows)


def _numbers_all(method: AnyMethod) -> bool:
    return method.several and not method.mostly_one


def _require_same_cuts(first: SequenceSet, configurations: Sequence[SequenceSet]) -> None:
    """Passes or clips that were cut in different ways are different trials, even where their ids agree."""
    for other in configurations if first.method.mostly_one else []:
        cutting = varied_among([first, other], first.method.cutting_parameters)
        if cutting or not np.array_equal(first.ids, other.ids):
            raise InputError(
                f"{first.name} and {other.name} cut the recordings into different sequences, so they have no trials "
                "in common. Choose one, or see both in the grid of `evaluate`."
            )


def _places_in_inputs(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of a store's sequences, how many of its input's come before it, and how many its input has."""
    sequences = Sequences(counts=np.bincount(pd.factorize(inputs)[0]))
    return np.arange(len(inputs)) - sequences.offsets[sequences.inputs], sequences.counts[sequences.inputs]


def _readable_parts(found: _Found, url: str) -> list[Part]:
    if not any(part.spread(part.collection.ok).any() for part in found.parts):
        raise InputError(f"{url} has none of the sequences that this comparison needs.")
    return found.parts


def _content_hashes(collection: SequenceSet) -> np.ndarray:
    """The hash of each sequence's files, which is unknown where there is no result."""
    fingerprints = dense(collection.read([FINGERPRINT], np.arange(len(collection)))[FINGERPRINT])
    return np.where(collection.ok, fingerprints[:, CONTENT_HASH], np.uint64(UNKNOWN))


def _read(
    sequences: SequenceSet, parts: Sequence[Part], holders: np.ndarray, names: Iterable[str], rows: np.ndarray
) -> Columns:
    """Read each sequence from the part that holds it. Fingerprints are the store's, so that all know its duplicates."""
    names = list(names)
    if names == [FINGERPRINT] and _numbers_all(sequences.method) == _numbers_all(parts[0].collection.method):
        return sequences.read(names, rows)
    return gather(holders[rows], lambda one, held: parts[one].collection.read(names, parts[one].rows[rows[held]]))
