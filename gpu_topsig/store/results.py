"""Reads one configuration's results, with a row for each sequence."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from gpu_topsig.columns import Columns, dense, label_columns, ragged, take
from gpu_topsig.errors import StoreError, warn
from gpu_topsig.methods.base import FACTS
from gpu_topsig.methods.sequences import OWN_LABELS, PASS_NUMBER, REASONS, MostlyOne, Sequences
from gpu_topsig.readers.label_tables import Labels, split_by_pass
from gpu_topsig.store.layout import Configuration
from gpu_topsig.store.root import Store
from gpu_topsig.store.table import BLOCK, HEAVY_BLOCK, OK, PENDING, SKIPPED, Table

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

# Arrays that a dataset leaves out, or takes from `Results.table` in another form.
BOOKKEEPING = (FACTS, OWN_LABELS)


@dataclass(frozen=True)
class _Snapshot:
    """Reads inputs' results, and raises if a sweep or a repair has changed any since their statuses were read."""

    tables: Mapping[str, Table]  # where each array is
    first_row: int
    versions: np.ndarray  # for each input from there on, as `Table.versions` gave it, or zero if it had no result

    def part(self, start: int, stop: int) -> _Snapshot:
        """The snapshot of fewer inputs, which is small enough for a task."""
        return _Snapshot(self.tables, start, self.versions[start:stop])

    def read(self, names: Iterable[str], inputs: slice | np.ndarray) -> Columns:
        """Arrays with a row for each input."""
        columns = {name: self.tables[name].read_column(name, inputs) for name in names}
        rows = np.arange(*inputs.indices(len(self.versions))) if isinstance(inputs, slice) else inputs
        expected = self.versions[rows - self.first_row]
        derived = self.tables["status"]
        if expected.any() and (derived.versions(rows) != expected)[expected != 0].any():
            raise StoreError(f"A run has changed results in {derived.url} since they were listed. Ask for them again.")
        return columns

    def read_expanded(self, names: list[str], inputs: np.ndarray, sequences: Sequences | None) -> Columns:
        """Arrays with a row for each of the `sequences` of these inputs. Without those, each input is one."""
        if sequences is None:
            return self.read(names, inputs)
        variables = {name: table.variables[name] for name, table in self.tables.items()}
        expanded = sequences.expand(self.read(sequences.needed_for(names, variables), inputs), variables)
        return {name: expanded[name] for name in names}

    def read_block(self, name: str, inputs: np.ndarray, sequences: Sequences | None) -> np.ndarray:
        """The same for one array that is not ragged."""
        return dense(self.read_expanded([name], inputs, sequences)[name])


class Results:
    """One configuration of a store, as arrays, as a DataFrame or as a Dataset.

    Statuses are read first and once, and a row that they call `ok` gives the same result however late it is read, or
    an error.
    """

    def __init__(self, store: Store, configuration: Configuration) -> None:
        self.store = store
        self.configuration = configuration
        self.method = configuration.method
        self.parameters = configuration.parameters
        self.variables = configuration.variables

        self._shared = configuration.shared_table(store.url)
        self._derived = configuration.table(store.url)
        # Where each array is. Both tables have a status, and the derived one's is the later to be written.
        self._tables = dict.fromkeys(self._shared.variables, self._shared)
        self._tables |= dict.fromkeys(self._derived.variables, self._derived)

        input_status = self._derived.read_dense("status", store.rows).astype(object)
        self._has_result = input_status == OK
        versions = np.where(self._has_result, self._derived.versions(store.rows), np.uint64(0))
        self._snapshot = _Snapshot(self._tables, 0, versions)
        self._sequences = self._find_sequences(self._has_result)
        self.status = input_status[self._inputs]
        if isinstance(self._sequences, MostlyOne):
            self.status[~self._sequences.usable] = SKIPPED

    def _find_sequences(self, has_result: np.ndarray) -> Sequences | None:
        """It is None if each input is one sequence, under its own id."""
        if self.configuration.has_later_sequences:
            reasons = dense(self._snapshot.read([REASONS], self.store.rows)[REASONS])
            sequences = MostlyOne.of({REASONS: np.where(has_result, reasons, "")})
            return sequences if sequences.numbered.any() else None
        if self.method.several and not self.method.mostly_one:
            facts = ragged(self._snapshot.read([FACTS], self.store.rows)[FACTS])
            return Sequences(counts=np.where(has_result, facts.lengths, 0))
        return None

    @cached_property
    def ids(self) -> list[str]:
        return self._sequences.ids(self.store.ids) if self._sequences else self.store.ids

    def read(self, names: Iterable[str], rows: slice | np.ndarray) -> Columns:
        """Any of the method's arrays. Only rows whose status is `ok` hold results."""
        if not self._sequences:
            return self._snapshot.read(names, rows)
        inputs, order = self._sequences.select(rows)
        expanded = self._snapshot.read_expanded(list(names), inputs, self._sequences.of_inputs(inputs))
        return take(expanded, order)

    @cached_property
    def labels(self) -> pd.DataFrame:
        """Text by id, and empty where a sequence lacks a label."""
        import pandas as pd

        labels = [own for own, _ in self._input_labels]
        if self._sequences:
            labels = self._sequences.labels(self.store.ids, labels, self._own_labels())
        for row, input_row in enumerate(self.input_rows.tolist()):
            _, of_passes = self._input_labels[input_row]
            if of_passes and input_row in self.unplaced_labels:
                labels[row] = labels[row] | {name: "" for of_pass in of_passes.values() for name in of_pass}
            elif of_passes:
                labels[row] = labels[row] | of_passes.get(self._pass_numbers[row], {})
        index = pd.Index(self.ids, name="sequence", dtype=object)
        return pd.DataFrame(labels, index=index, dtype=object).fillna("")

    @cached_property
    def unplaced_labels(self) -> dict[int, list[Labels]]:
        """By input's row, its passes' labels, if they name a pass that it lacks. Any may then be meant for another."""
        labelled = {row: of_passes for row, (_, of_passes) in enumerate(self._input_labels) if of_passes}
        if not labelled:
            return {}
        counts = np.zeros(len(self.store), int)
        np.maximum.at(counts, self.input_rows, np.where(self._has_result[self._inputs], self._pass_numbers, 0))
        unplaced = [row for row, of_passes in labelled.items() if min(of_passes) < 1 or max(of_passes) > counts[row]]
        row = next((row for row in unplaced if counts[row]), None)
        if row is not None and self.configuration in self.store.matching({}):  # a superseded one cannot be put right
            warn(
                f"A table labels passes {min(labelled[row])} to {max(labelled[row])} of {self.store.ids[row]!r}, whose "
                f"last pass_number is {counts[row]}. Those labels are left empty in every such recording. "
                "`topsig preview` shows the passes. Correct the table or pass_gap, and run again."
            )
        return {row: list(labelled[row].values()) for row in unplaced}

    @cached_property
    def _input_labels(self) -> list[tuple[Labels, dict[int, Labels]]]:
        return list(map(split_by_pass, self.store.labels()))

    @cached_property
    def _pass_numbers(self) -> np.ndarray:
        """From 1. Without such a fact, each of an input's sequences is a pass."""
        if PASS_NUMBER in self.configuration.facts:
            return self._read_all(FACTS)[:, self.configuration.facts.index(PASS_NUMBER)]
        return 1 + np.arange(len(self.status)) - self.input_rows.searchsorted(self.input_rows)

    @cached_property
    def label_names(self) -> list[str]:
        """The labels' columns in `table`. One whose name is taken has the prefix "label_"."""
        taken = {"sequence", "vanished", *self.configuration.facts}
        for name, table in self._tables.items():
            taken.add(name)
            taken.update(table.variables[name].sizes)
        return list(label_columns(self.labels.columns, taken).values())

    @cached_property
    def table(self) -> pd.DataFrame:
        """By id: the labels, the status with its reason, whether the input has vanished, and the method's facts."""
        table = self.labels.rename(columns=dict(zip(self.labels.columns, self.label_names, strict=True)))
        table["status"] = self.status
        # A pending row may still hold the reason of an earlier result.
        table["reason"] = np.where(self.status == PENDING, "", self._read_all("reason").astype(object))
        if isinstance(self._sequences, MostlyOne):
            table["reason"] = np.where(self._sequences.usable, table["reason"], self._sequences.reasons)
        table["vanished"] = self.store.vanished()[self._inputs]
        if self.configuration.facts:
            for name, values in zip(self.configuration.facts, self._read_all(FACTS).T, strict=True):
                table[name] = values
        return table

    def dataset(self) -> xr.Dataset:
        """The arrays, lazily, with the columns of `table` beside them. Ragged ones are left out; `read` gives those."""
        import xarray as xr

        names = [name for name, variable in self.variables.items() if not variable.ragged and name not in BOOKKEEPING]
        dimensions = {*self._shared.coordinate_names, *self._derived.coordinate_names} - {"fact"}
        coordinates = {dimension: list(self._shared.coordinates[dimension]) for dimension in sorted(dimensions)}
        dataset = xr.Dataset({name: self._lazy_variable(name) for name in names}, coordinates)
        columns = {name: ("sequence", column.to_numpy()) for name, column in self.table.items()}
        labels = {name: columns.pop(name) for name in self.label_names}
        dataset = dataset.assign(columns)
        dataset.attrs = {"method": self.method.name, **self.parameters.settings()}
        return dataset.assign_coords({**labels, "sequence": np.array(self.ids, object)})

    @property
    def input_rows(self) -> np.ndarray:
        """The store's row for each sequence."""
        return np.arange(len(self.store))[self._inputs]

    @property
    def input_ids(self) -> np.ndarray:
        """The id of each sequence's input."""
        return np.array(self.store.ids, object)[self._inputs]

    @property
    def _inputs(self) -> slice | np.ndarray:
        return self._sequences.inputs if self._sequences else self.store.rows

    def _own_labels(self) -> list[str]:
        """For each input, the labels that the method gave its sequences, as JSON."""
        if OWN_LABELS not in self._shared.variables:
            return [""] * len(self.store)
        return dense(self._snapshot.read([OWN_LABELS], self.store.rows)[OWN_LABELS]).tolist()

    def _read_all(self, name: str) -> np.ndarray:
        return dense(self.read([name], slice(0, len(self.status)))[name])

    def _lazy_variable(self, name: str) -> xr.Variable:
        """One array with a row for each sequence, and a Dask chunk for each chunk of the store."""
        import dask
        import dask.array
        import xarray as xr

        variable = self.variables[name]
        size = HEAVY_BLOCK if variable.heavy else BLOCK
        dtype = object if variable.dtype is str else variable.dtype
        chunks = []
        for start in range(0, max(len(self.store), 1), size):
            inputs = np.arange(start, min(start + size, len(self.store)))
            sequences = self._sequences.of_inputs(inputs) if self._sequences else None
            rows = len(sequences.inputs if sequences else inputs)
            read = partial(self._snapshot.part(start, start + size).read_block, name, inputs, sequences)
            values = dask.delayed(read)()
            chunks.append(dask.array.from_delayed(values, (rows, *variable.shape), dtype))
        dimensions = ("sequence", *variable.sizes)
        return xr.Variable(dimensions, dask.array.concatenate(chunks), {"description": variable.description})
