"""Finds and loads what a sweep reads: files, or a store that `ingest` has filled."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

import numpy as np

from gpu_topsig.columns import Columns, dense, take, total_bytes
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.methods.base import AnyMethod
from gpu_topsig.methods.parameters import Parameters, Settings
from gpu_topsig.methods.sequences import join_inputs
from gpu_topsig.readers.files import Files, Source, natural_key
from gpu_topsig.readers.labels import Origins
from gpu_topsig.readers.paths import as_url, read_ahead, require_bucket
from gpu_topsig.store.layout import CONTENT_HASH, FAILED, IDENTITY_HASH, OK, PENDING, SKIPPED, Configuration
from gpu_topsig.store.root import SourceFolder, Store, read_attributes
from gpu_topsig.store.sources import Contents
from gpu_topsig.store.table import BLOCK, HEAVY_BLOCK

INPUTS_AHEAD = 4  # how far the disk works ahead of the decoder


@dataclass
class Loaded:
    """A batch of inputs, once read. `columns` has a row only for those whose status is `ok`."""

    status: np.ndarray
    reason: np.ndarray
    hashes: np.ndarray  # for each input, its hashes of the listing, the contents and the identity
    columns: Columns
    outdated: bool = False  # as for `DataSet`

    @classmethod
    def one_failure(cls, reason: str) -> Loaded:
        """A batch of one input that could not be read."""
        return cls(np.array([FAILED], object), np.array([reason], object), unknown_hashes(1), columns={})

    def __sizeof__(self) -> int:
        """Dask learns from this that it is better to compute a batch where it was read."""
        return total_bytes(self.columns)


class Inputs(Protocol):
    """Some inputs in order. A selection is small, and travels to a worker."""

    @property
    def chunk_size(self) -> int:
        """How many are stored together. Batches that start and stop at multiples of it are the cheapest to read."""

    def __len__(self) -> int: ...

    def max_batch_size(self, batch_bytes: int) -> int:
        """How many fit in a batch of about this many bytes."""

    def select(self, positions: np.ndarray) -> Inputs:
        """Those at these positions."""

    def listing_hashes(self) -> np.ndarray:
        """Quick hashes that change when an input may have. Zero for one that cannot be read."""

    def content_hashes(self) -> np.ndarray:
        """Each one's content hash and identity hash, as two columns. Zeros for an input that cannot be read."""

    def load(self, parameters: Parameters) -> Loaded:
        """Read them all, as `Method.compute` takes them."""


@dataclass
class Folder:
    """The inputs that came from one place. An ingested store has one for each of its sources."""

    source: SourceFolder
    paths: list[str]
    positions: np.ndarray  # among the data set's inputs


@dataclass
class DataSet:
    """Everything found at one place. The last five fields are what an ingested store brings with it."""

    url: str
    ids: list[str]
    inputs: Inputs
    folders: list[Folder]
    label_origins: list[Origins] | None = None
    settings: Settings = field(default_factory=dict)  # the parameters that it has already fixed
    vanished: np.ndarray | None = None  # whether it has outlived each input's files
    marks: frozenset[str] = frozenset()  # of the inputs that were erased from it
    outdated: bool = False  # whether an earlier version of its method made it, and so read the files another way

    def contents(self, positions: np.ndarray) -> Contents:
        """What the inputs at these positions hold, as read in this process."""
        return Contents(*self.inputs.select(positions).content_hashes().T)


@dataclass
class FileInputs:
    """Inputs that the method's reader has found."""

    method: AnyMethod
    sources: Sequence[Source]
    chunk_size = 1

    def __len__(self) -> int:
        return len(self.sources)

    def max_batch_size(self, batch_bytes: int) -> int:
        return BLOCK  # decoding is so slow that the time allowed for a batch bounds its size

    def select(self, positions: np.ndarray) -> FileInputs:
        return FileInputs(self.method, [self.sources[position] for position in positions.tolist()])

    def listing_hashes(self) -> np.ndarray:
        return self._hashes(np.zeros(len(self.sources), np.uint64), lambda files: files.listing_hash())

    def content_hashes(self) -> np.ndarray:
        unknown = np.zeros((len(self.sources), 2), np.uint64)
        return self._hashes(unknown, lambda files: (files.content_hash(), files.identity_hash()))

    def load(self, parameters: Parameters) -> Loaded:
        listers = [partial(self._list_to_read, position) for position in range(len(self.sources))]
        return load_inputs(self.method, listers, parameters)

    def _list_to_read(self, position: int) -> Files:
        if position + INPUTS_AHEAD < len(self.sources):
            read_ahead(self.sources[position + INPUTS_AHEAD].place)
        return self.method.reader.list_files(self.sources[position])

    def _hashes(self, hashes: np.ndarray, hash_of: Callable[[Files], int | tuple[int, int]]) -> np.ndarray:
        for index, source in enumerate(self.sources):
            with suppress(OSError, InputError):  # it then counts as changed, and loading it gives the reason
                hashes[index] = hash_of(self.method.reader.list_files(source))
        return hashes


@dataclass
class IngestedInputs:
    """Rows of an ingested store. Each has the hashes of the files that it came from, whose sum is its listing hash."""

    url: str
    configuration: Configuration
    rows: np.ndarray
    chunk_size = HEAVY_BLOCK

    def __len__(self) -> int:
        return len(self.rows)

    def max_batch_size(self, batch_bytes: int) -> int:
        table = self.configuration.shared_table(self.url)
        first_chunk = table.read(table.variables, self.rows[: self.chunk_size])
        chunks_that_fit = batch_bytes // max(1, total_bytes(first_chunk))
        return self.chunk_size * max(1, chunks_that_fit)

    def select(self, positions: np.ndarray) -> IngestedInputs:
        return IngestedInputs(self.url, self.configuration, self.rows[positions])

    def listing_hashes(self) -> np.ndarray:
        return self.content_hashes().sum(axis=1)

    def content_hashes(self) -> np.ndarray:
        table = self.configuration.shared_table(self.url)
        return table.read_dense("fingerprint", self.rows)[:, [CONTENT_HASH, IDENTITY_HASH]]

    def load(self, parameters: Parameters) -> Loaded:
        table = self.configuration.shared_table(self.url)
        # The status comes first, so that a row it calls `ok` is whole even while an ingest is writing.
        status = table.read_dense("status", self.rows).astype(object)
        columns = table.read(["fingerprint", "reason", *self.configuration.shared_variables], self.rows)
        contents = dense(columns.pop("fingerprint"))[:, [CONTENT_HASH, IDENTITY_HASH]]
        hashes = np.column_stack([contents.sum(axis=1), contents])
        reason = dense(columns.pop("reason")).astype(object)

        pending = status == PENDING
        status[pending] = FAILED
        reason[pending] = f"It is not in {self.url} yet. Finish the ingest, and run again."
        return Loaded(status, reason, hashes, take(columns, status == OK), self.configuration.is_outdated)


def find_inputs(location: str | os.PathLike[str], method: AnyMethod, settings: Settings) -> DataSet:
    """The method's inputs at a place. If that is an ingested store, `settings` choose among its configurations."""
    url = as_url(location)
    if read_attributes(url) is not None:
        return _ingested_data_set(Store(url), method, settings)
    require_bucket(url)
    sources = sorted(method.reader.find(url), key=lambda source: natural_key(source.id))
    ids = [source.id for source in sources]
    return DataSet(url, ids, FileInputs(method, sources), [Folder(SourceFolder.at(url), ids, np.arange(len(ids)))])


def load_inputs(method: AnyMethod, listers: Sequence[Callable[[], Files]], parameters: Parameters) -> Loaded:
    """Load inputs, each of which is given as a function that lists its files."""
    status = np.full(len(listers), OK, object)
    reason = np.full(len(listers), "", object)
    hashes = unknown_hashes(len(listers))
    rows = []
    for index, list_files in enumerate(listers):
        try:
            files = list_files()
            hashes[index] = files.listing_hash(), files.content_hash(), files.identity_hash()
            rows.append(method.load(files, parameters))
        except Exception as error:  # no one input may stop a sweep
            status[index], reason[index] = status_and_reason(error)
    try:
        return Loaded(status, reason, hashes, columns=join_inputs(rows) if rows else {})
    except ValueError as error:
        raise InputError(
            f"The method {method.name} loads rows of different shapes. Give such a column as a Ragged."
        ) from error


def unknown_hashes(count: int) -> np.ndarray:
    """The first three columns of a fingerprint, as zeros, for each of `count` inputs."""
    return np.zeros((count, 3), np.uint64)


def status_and_reason(error: Exception) -> tuple[str, str]:
    """What to store for an input that raised this error."""
    status = SKIPPED if isinstance(error, EmptySequenceError) else FAILED
    reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return status, reason.encode(errors="replace").decode()  # it may quote a file's name that is not UTF-8


def choose_ingested(store: Store, reading: Settings) -> tuple[Configuration, Settings]:
    """The configuration of an ingested store that serves these settings, and the settings that it fixes.

    One that is uncut serves whatever the cutting parameters are.
    """
    cutting = store.method.cutting_parameters
    uncut = reading | {name: getattr(store.method.parameters(), name) for name in cutting}
    if store.matching(uncut):
        configuration = store.choose(uncut)
        return configuration, configuration.parameters.settings(without=cutting)
    configuration = store.choose(reading)
    return configuration, configuration.parameters.settings()


def _ingested_data_set(store: Store, method: AnyMethod, settings: Settings) -> DataSet:
    if store.method.name != method.ingested_by:
        raise InputError(f"{store.url} is a store of {store.method.name}, which is not an input for {method.name}.")
    store.require_no_unfinished_erasure()
    reading_settings = {name: settings[name] for name in method.reading_parameters if name in settings}
    configuration, fixed = choose_ingested(store, reading_settings)
    return DataSet(
        url=store.url,
        ids=store.ids,
        inputs=IngestedInputs(store.url, configuration, rows=np.arange(len(store))),
        folders=_ingested_folders(store),
        label_origins=store.label_origins(),
        settings=fixed,
        vanished=store.vanished(),
        marks=frozenset(store.attributes["erased"]),
        outdated=configuration.is_outdated,
    )


def _ingested_folders(store: Store) -> list[Folder]:
    """An ingested store stands for the folders that it was filled from, and brings their rules for labels."""
    names = store.catalogue.read("source")
    folders = []
    for source in store.sources:
        positions = np.flatnonzero(names == source.name)
        paths = source.paths_of([store.ids[position] for position in positions.tolist()])
        rules = tuple(replace(rule, ingested=True) for rule in source.label_rules)
        folders.append(Folder(replace(source, input=store.url, label_rules=rules), paths, positions))
    if not folders:  # the rows were written by a program, and came from no folder
        return [Folder(SourceFolder.at(store.url), store.ids, np.arange(len(store)))]
    return folders
