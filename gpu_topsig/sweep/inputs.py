"""What a sweep reads: files, or a store that `ingest` has filled."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import numpy as np

from gpu_topsig.columns import Columns, join, take, total_bytes
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.methods.base import Method
from gpu_topsig.methods.parameters import Parameters
from gpu_topsig.readers.files import Files, Source, natural_key
from gpu_topsig.readers.labels import Labels
from gpu_topsig.readers.places import as_url
from gpu_topsig.store.layout import CONTENT_HASH, FAILED, OK, PENDING, SKIPPED, Configuration
from gpu_topsig.store.root import Store, read_attributes
from gpu_topsig.store.table import BLOCK, HEAVY_BLOCK


@dataclass
class Loaded:
    """A batch of inputs. `columns` has a row for each whose status is `ok`."""

    status: np.ndarray
    reason: np.ndarray
    fingerprints: np.ndarray  # (input, 2): stamp and digest
    columns: Columns

    def __sizeof__(self) -> int:
        """From which Dask learns that it is better to compute a batch where it was read."""
        return total_bytes(self.columns)


class Inputs(Protocol):
    """Some inputs in order. A selection is small, and travels to a worker."""

    @property
    def grain(self) -> int:
        """Batches that start and stop at multiples of this are the cheapest to read."""

    def most_rows(self, batch_bytes: int) -> int:
        """How many fit in a batch of about this size."""

    def select(self, positions: np.ndarray) -> Inputs: ...

    def stamps(self) -> np.ndarray:
        """Quick hashes that change when an input may have. Zero for one that cannot be read."""

    def digests(self) -> np.ndarray:
        """Hashes of contents. Zero for an input that cannot be read."""

    def load(self, parameters: Parameters) -> Loaded: ...


@dataclass
class DataSet:
    """Everything found at one place."""

    url: str
    ids: list[str]
    inputs: Inputs
    labels: list[Labels] | None = None  # those that an ingested store brings
    settings: dict[str, Any] = field(default_factory=dict)  # the parameters that it has already fixed
    vanished: np.ndarray | None = None  # whether an ingested store has outlived each one's files


def outcome_of(error: Exception) -> tuple[str, str]:
    """The status and reason that an error earns one input."""
    reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return SKIPPED if isinstance(error, EmptySequenceError) else FAILED, reason.encode(errors="replace").decode()


@dataclass
class FileInputs:
    method: Method
    sources: Sequence[Source]
    grain = 1

    def most_rows(self, batch_bytes: int) -> int:
        return BLOCK  # decoding is so slow that the time allowed for a batch bounds its size

    def select(self, positions: np.ndarray) -> FileInputs:
        return FileInputs(self.method, [self.sources[position] for position in positions.tolist()])

    def stamps(self) -> np.ndarray:
        return self._hashes("listing_hash")

    def digests(self) -> np.ndarray:
        return self._hashes("content_hash")

    def _hashes(self, kind: str) -> np.ndarray:
        hashes = np.zeros(len(self.sources), np.uint64)
        for index, source in enumerate(self.sources):
            try:
                hashes[index] = getattr(self.method.reader.list_files(source), kind)()
            except (OSError, InputError):
                continue  # it then counts as changed, and loading it gives the reason
        return hashes

    def load(self, parameters: Parameters) -> Loaded:
        listers = [partial(self.method.reader.list_files, source) for source in self.sources]
        return load_inputs(self.method, listers, parameters)


def load_inputs(method: Method, listers: Sequence[Callable[[], Files]], parameters: Parameters) -> Loaded:
    """Load inputs, each of which is given as a function that lists its files."""
    count, rows = len(listers), []
    status, reason = np.full(count, OK, object), np.full(count, "", object)
    fingerprints = np.zeros((count, 2), np.uint64)
    for index, list_files in enumerate(listers):
        try:
            files = list_files()
            fingerprints[index] = files.listing_hash(), files.content_hash()
            rows.append(method.load(files, parameters))
        except Exception as error:  # no one input may stop a sweep
            status[index], reason[index] = outcome_of(error)
    return Loaded(status, reason, fingerprints, join(rows) if rows else {})


@dataclass
class IngestedInputs:
    """Rows of an ingested store. They keep the digests of the files that they came from."""

    url: str
    configuration: Configuration
    rows: np.ndarray
    grain = HEAVY_BLOCK

    def most_rows(self, batch_bytes: int) -> int:
        table = self.configuration.shared_table(self.url)
        chunk_bytes = total_bytes(table.read(table.variables, self.rows[:HEAVY_BLOCK]))
        return HEAVY_BLOCK * max(1, batch_bytes // max(1, chunk_bytes))

    def select(self, positions: np.ndarray) -> IngestedInputs:
        return IngestedInputs(self.url, self.configuration, self.rows[positions])

    def stamps(self) -> np.ndarray:
        return self.digests()

    def digests(self) -> np.ndarray:
        return self.configuration.shared_table(self.url).read_column("fingerprint", self.rows)[:, CONTENT_HASH]

    def load(self, parameters: Parameters) -> Loaded:
        table = self.configuration.shared_table(self.url)
        columns = table.read(reversed(list(table.variables)), self.rows)  # the status first
        status, reason = columns.pop("status").astype(object), columns.pop("reason").astype(object)
        fingerprints = columns.pop("fingerprint")[:, [CONTENT_HASH, CONTENT_HASH]]
        reason[status == PENDING] = f"It is not in {self.url} yet. Finish the ingest, and run again."
        status[status == PENDING] = FAILED
        return Loaded(status, reason, fingerprints, take(columns, status == OK))


def find_inputs(location: str | os.PathLike[str], method: Method, settings: dict[str, Any]) -> DataSet:
    url = as_url(location)
    if read_attributes(url) is None:
        sources = sorted(method.reader.find(url), key=lambda source: natural_key(source.id))
        return DataSet(url, [source.id for source in sources], FileInputs(method, sources))
    store = Store(url)
    if store.method.name != method.ingested_by:
        raise InputError(f"{url} is a store of {store.method.name}, which is not an input for {method.name}.")
    configuration = store.choose({name: settings[name] for name in method.reading_parameters if name in settings})
    inputs = IngestedInputs(url, configuration, np.arange(len(store)))
    return DataSet(url, store.ids, inputs, store.labels(), configuration.parameters.settings(), store.vanished())
