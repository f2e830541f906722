"""Reading one configuration's results."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gpu_topsig.columns import Columns
from gpu_topsig.errors import InputError
from gpu_topsig.store.layout import Configuration
from gpu_topsig.store.root import Store

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


class Results:
    """Statuses are read first and once, so a row that they call `ok` is whole however late it is read."""

    def __init__(self, store: Store, configuration: Configuration) -> None:
        self.store, self.configuration = store, configuration
        self.method, self.parameters = configuration.method, configuration.parameters
        self._own, self._shared = configuration.table(store.url), configuration.shared_table(store.url)
        self.status: np.ndarray = self._own.read_column("status", store.rows).astype(object)

    @property
    def ids(self) -> list[str]:
        return self.store.ids

    def rows_of(self, ids: Sequence[str]) -> np.ndarray:
        rows = self.table.index.get_indexer(ids)
        if (rows < 0).any():
            example = f" Its ids look like {self.ids[0]!r}." if self.ids else ""
            raise InputError(f"{self.store.url} has no sequence {ids[rows.argmin()]!r}.{example}")
        return rows

    def read(self, names: Iterable[str], rows: slice | np.ndarray) -> Columns:
        """Any of the method's arrays. Only rows whose status is `ok` hold results."""
        return {
            name: (self._own if name in self._own.variables else self._shared).read_column(name, rows) for name in names
        }

    @cached_property
    def labels(self) -> "pd.DataFrame":
        """Text by id, and empty where a sequence lacks a label."""
        import pandas as pd

        index = pd.Index(self.ids, name="sequence", dtype=object)
        return pd.DataFrame(self.store.labels(), index=index, dtype=object).fillna("")

    @cached_property
    def table(self) -> "pd.DataFrame":
        """By id: the status, its reason, the method's facts and the labels."""
        rows = self.store.rows
        columns: dict[str, Any] = {"status": self.status}
        columns["reason"] = np.where(
            self.status == "pending", "", self._shared.read_column("reason", rows).astype(object)
        )
        columns["vanished"] = self.store.vanished()
        if self.method.facts:
            columns |= zip(self.method.facts, self._shared.read_column("facts", rows).T, strict=True)
        variables = self._own.variables | self._shared.variables
        taken = {"sequence", *columns, *variables, *(name for v in variables.values() for name in v.sizes)}
        table = self.labels.rename(columns=lambda name: f"label_{name}" if name in taken else name)
        for name, values in columns.items():
            table[name] = values
        return table

    def dataset(self) -> "xr.Dataset":
        """The arrays are lazy. Ragged ones have no place in it; `read` gives those."""
        import xarray as xr

        groups = []
        for table in (self._own, self._shared):
            hidden = [name for name, variable in table.variables.items() if variable.ragged]
            hidden += ["sequence", "status", "reason", "fingerprint", "facts", "fact"]
            group = xr.open_zarr(self.store.url, group=table.path, drop_variables=hidden, consolidated=False)
            groups.append(group.isel(sequence=self.store.rows, missing_dims="ignore"))
        along = {name: ("sequence", column.to_numpy()) for name, column in self.table.items()}
        labels = {name: along.pop(name) for name in self.table.columns[: self.labels.shape[1]]}
        dataset = xr.merge(groups, compat="override", join="override", combine_attrs="drop_conflicts").assign(along)
        dataset.attrs = {"method": self.method.name, **self.parameters.settings()}
        return dataset.assign_coords(labels | {"sequence": np.array(self.ids, object)})
