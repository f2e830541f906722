"""Reads sequences' barcodes by id. A store decodes a block of rows at a time, so the last block is kept."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpu_topsig.columns import Columns, take
from gpu_topsig.methods.base import NamedDiagrams
from gpu_topsig.recognition.sequences import SEQUENCE_NUMBER, SequenceSet
from gpu_topsig.store import files
from gpu_topsig.store.layout import OK, Configuration
from gpu_topsig.store.results import Results
from gpu_topsig.store.root import Store
from gpu_topsig.store.table import BLOCK, HEAVY_BLOCK

UNKNOWN_BLOCK = -1  # for ids that the store lacks. It has no rows


@dataclass(frozen=True)
class _Block:
    """The sequences of some neighbouring inputs that have results."""

    number: int
    state: list[bytes | None]  # as it was before they were read
    places: dict[str, int]  # by id, their rows in `columns`
    columns: Columns


class BarcodeReader:
    """For one configuration of a store. It notices when a sweep has rewritten the block that it keeps."""

    def __init__(self, store: Store, configuration: Configuration) -> None:
        self._store = store
        self._configuration = configuration
        self._names = configuration.method.barcode_arrays or tuple(configuration.shared_variables)
        is_heavy = any(configuration.shared_variables[name].heavy for name in self._names)
        self._block_size = HEAVY_BLOCK if is_heavy else BLOCK
        shared = configuration.shared_table(store.url)
        self._state_arrays = [shared.array("fingerprint"), configuration.table(store.url).array("status")]
        self._last: _Block | None = None

    def read(self, ids: Sequence[str]) -> list[NamedDiagrams]:
        """The barcodes of these sequences, in their order. Each block is read once."""
        by_block: defaultdict[int, list[int]] = defaultdict(list)
        for index, id in enumerate(ids):
            by_block[self._block_number(id)].append(index)
        found: dict[int, NamedDiagrams] = {}
        for number, indices in sorted(by_block.items()):
            diagrams = self._read_from_block(number, [ids[index] for index in indices])
            found.update(zip(indices, diagrams, strict=True))
        return [found[index] for index in range(len(ids))]

    @cached_property
    def _input_rows(self) -> dict[str, int]:
        return {id: row for row, id in enumerate(self._store.ids)}

    def _block_number(self, id: str) -> int:
        row = self._input_rows.get(id, self._input_rows.get(SEQUENCE_NUMBER.sub("", id)))
        return UNKNOWN_BLOCK if row is None else row // self._block_size

    def _read_from_block(self, number: int, ids: list[str]) -> list[NamedDiagrams]:
        block = None if number == UNKNOWN_BLOCK else self._block(number)
        if block and all(id in block.places for id in ids):
            columns = take(block.columns, np.array([block.places[id] for id in ids]))
        else:  # the collection says why there is no result, unless a sweep has just stored one
            collection = SequenceSet.from_results(Results(self._store, self._configuration))
            columns = collection.read(self._names, collection.rows_of(ids))
        return self._configuration.method.diagrams(columns, self._configuration.parameters)

    def _block(self, number: int) -> _Block:
        state = self._state_of(number)
        block = self._last
        if block is None or block.number != number or block.state != state:
            results = Results(self._store, self._configuration)
            rows = np.flatnonzero((results.input_rows // self._block_size == number) & (results.status == OK))
            places = {results.ids[row]: place for place, row in enumerate(rows.tolist())}
            block = self._last = _Block(number, state, places, results.read(self._names, rows))
        return block

    def _state_of(self, number: int) -> list[bytes | None]:
        """The files of a block's fingerprints and statuses, one of which changes whenever its results do."""
        first_row = number * self._block_size
        return [files.read(array.chunk_url(first_row // array.chunk_rows)) for array in self._state_arrays]
