"""Reading one configuration's results, with a row for each sequence."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gpu_topsig.columns import Column, Columns, take
from gpu_topsig.errors import StoreError
from gpu_topsig.methods.sequences import OWN_LABELS, Sequences, for_one_sequence
from gpu_topsig.store.layout import OK, PENDING, Configuration
from gpu_topsig.store.root import Store
from gpu_topsig.store.table import BLOCK, Table

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

BOOKKEEPING = ("sequence", "status", "reason", "fingerprint", "facts", "fact", OWN_LABELS)


class Results:
    """Statuses are read first and once, so a row that they call `ok` is whole however late it is read."""

    def __init__(self, store: Store, configuration: Configuration) -> None:
        self.store, self.configuration = store, configuration
        self.method, self.parameters = configuration.method, configuration.parameters
        self.variables = configuration.variables
        tables = configuration.shared_table(store.url), configuration.table(store.url)
        self._tables = {name: table for table in tables for name in table.variables}
        self.status: np.ndarray = self._of_inputs("status").astype(object)
        self._sequences = None
        if self.method.several:
            self._sequences = Sequences(self._of_inputs("facts").lengths * (self.status == OK))
            self.status = self.status[self._sequences.inputs]

    @cached_property
    def ids(self) -> list[str]:
        return self._sequences.ids(self.store.ids) if self._sequences else self.store.ids

    def read(self, names: Iterable[str], rows: slice | np.ndarray) -> Columns:
        """Any of the method's arrays. Only rows whose status is `ok` hold results."""
        if not self._sequences:
            return {name: self._read_whole(name, rows) for name in names}
        inputs, places = self._sequences.select(rows)
        return take(_read_expanded(self._tables, list(names), inputs, self._sequences.counts[inputs]), places)

    @cached_property
    def labels(self) -> "pd.DataFrame":
        """Text by id, and empty where a sequence lacks a label."""
        import pandas as pd

        labels = self.store.labels()
        if self._sequences:
            labels = self._sequences.labels(self.store.ids, labels, self._of_inputs(OWN_LABELS).tolist())
        return pd.DataFrame(labels, index=pd.Index(self.ids, name="sequence", dtype=object), dtype=object).fillna("")

    @cached_property
    def table(self) -> "pd.DataFrame":
        """By id: the status, its reason, the method's facts and the labels."""
        rows = slice(0, len(self.status))
        columns: dict[str, Any] = {"status": self.status}
        columns["reason"] = np.where(self.status == PENDING, "", self.read(["reason"], rows)["reason"].astype(object))
        columns["vanished"] = self.store.vanished()[self._sequences.inputs if self._sequences else rows]
        if self.method.facts:
            columns |= zip(self.method.facts, self.read(["facts"], rows)["facts"].T, strict=True)
        stored = {name: table.variables[name] for name, table in self._tables.items()}
        taken = {"sequence", *columns, *stored, *(name for v in stored.values() for name in v.sizes)}
        table = self.labels.rename(columns=lambda name: f"label_{name}" if name in taken else name)
        for name, values in columns.items():
            table[name] = values
        return table

    def dataset(self) -> "xr.Dataset":
        """The arrays are lazy. Ragged ones have no place in it; `read` gives those."""
        import xarray as xr

        groups = [self._open(self._tables[name]) for name in ("status", "reason")]
        along = {name: ("sequence", column.to_numpy()) for name, column in self.table.items()}
        labels = {name: along.pop(name) for name in self.table.columns[: self.labels.shape[1]]}
        dataset = xr.merge(groups, compat="override", join="override", combine_attrs="drop_conflicts").assign(along)
        dataset.attrs = {"method": self.method.name, **self.parameters.settings()}
        return dataset.assign_coords(labels | {"sequence": np.array(self.ids, object)})

    def _read_whole(self, name: str, rows: slice | np.ndarray) -> Column:
        """Zarr reads a lost chunk as zeros, which some arrays never hold. One row of each chunk shows it."""
        table = self._tables[name]
        column = table.read_column(name, rows)
        if table.variables[name].never_blank:
            numbers = np.arange(*rows.indices(len(self.status))) if isinstance(rows, slice) else np.asarray(rows)
            ok = np.flatnonzero(self.status[numbers] == OK)
            if not all(column[row].any() for row in ok[np.unique(numbers[ok] // BLOCK, return_index=True)[1]]):
                raise StoreError(f"{table.url}/{table.path}/{name} has lost a chunk. Was the store copied whole?")
        return column

    def _of_inputs(self, name: str) -> Any:
        return self._tables[name].read_column(name, self.store.rows)

    def _open(self, table: Table) -> "xr.Dataset":
        import xarray as xr

        hidden = [*BOOKKEEPING, *(name for name, variable in table.variables.items() if variable.ragged)]
        group = xr.open_zarr(self.store.url, group=table.path, drop_variables=hidden, consolidated=False)
        if not self._sequences:
            return group.isel(sequence=self.store.rows, missing_dims="ignore")
        group = group.isel(sequence=self._sequences.inputs, missing_dims="ignore")
        for name in table.variables:
            variable = for_one_sequence(table.variables[name])
            if name not in group and name not in BOOKKEEPING and not variable.ragged:
                values = _lazily_expanded(table, name, self._sequences.counts)
                group[name] = ("sequence", *variable.sizes), values, {"description": variable.description}
        return group


def _read_expanded(tables: Mapping[str, Table], names: list[str], inputs: np.ndarray, counts: np.ndarray) -> Columns:
    variables = {name: table.variables[name] for name, table in tables.items()}
    needed = {*names, *(variables[name].counted_by for name in names)} - {""}
    expanded = Sequences(counts).expand({name: tables[name].read_column(name, inputs) for name in needed}, variables)
    return {name: expanded[name] for name in names}


def _lazily_expanded(table: Table, name: str, counts: np.ndarray) -> Any:
    """A Dask array with a chunk for each chunk of inputs."""
    import dask
    import dask.array

    variable, chunks = table.variables[name], []
    for inputs in np.split(np.arange(len(counts)), range(BLOCK, len(counts), BLOCK)):
        columns = dask.delayed(_read_expanded)({name: table}, [name], inputs, counts[inputs])
        shape = len(Sequences(counts[inputs]).inputs), *variable.shape
        chunks.append(dask.array.from_delayed(columns[name], shape, variable.dtype))
    return dask.array.concatenate(chunks)
