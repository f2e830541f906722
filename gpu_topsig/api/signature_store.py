"""The object that `open_store` returns."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.store.layout import OK, STATUSES
from gpu_topsig.store.results import Results
from gpu_topsig.store.root import Store

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from gpu_topsig.sweep.verify import Verification


def open_store(location: str | os.PathLike[str]) -> SignatureStore:
    """Open a store for reading, at a path or an fsspec URL. A sweep may be writing it."""
    return SignatureStore(Store(location))


class SignatureStore:
    """A sweep's results. Keywords choose a configuration, and may be left out when there is only one."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def __repr__(self) -> str:
        store = self._store
        choices = "; ".join(map(store.describe, store.configurations))
        return f"<SignatureStore {store.url}: {store.method.name}, {len(store):,} inputs, {choices}>"

    @property
    def configurations(self) -> list[dict[str, Any]]:
        """The parameters of each configuration."""
        return [configuration.parameters.settings() for configuration in self._store.matching({})]

    def dataset(self, **choice: Any) -> xr.Dataset:
        """The results as a lazy dataset, with labels, facts and statuses along `sequence`."""
        return self._results(choice).dataset()

    def table(self, **choice: Any) -> pd.DataFrame:
        """A row for each sequence: its labels, its status with the reason, and facts such as its frames."""
        return self._results(choice).table

    def barcodes(self, sequence: str, **choice: Any) -> dict[str, list[np.ndarray]]:
        """One sequence's H0 and H1 bars for each plane, as `gpu_topsig.barcodes` gives them."""
        results = self._results(choice)
        rows = results.rows_of([sequence])
        if results.status[rows[0]] != OK:
            raise InputError(f"{sequence} is {results.status[rows[0]]}. {results.table['reason'].iloc[rows[0]]}")
        shared = results.read(results.method.shared_variables(results.parameters), rows)
        return results.method.diagrams(shared, results.parameters)[0]

    def info(self, **choice: Any) -> dict[str, Any]:
        """What `topsig info --json` prints."""
        store = self._store
        header = {name: store.attributes[name] for name in ("format_version", "method", "input", "inputs")}
        chosen = [Results(store, configuration) for configuration in self._matching(choice)]
        return {
            "store": store.url,
            **header,
            "labels": {
                name: int(values[values != ""].nunique()) for r in chosen[:1] for name, values in r.labels.items()
            },
            "vanished": [store.ids[row] for row in np.flatnonzero(store.vanished())],
            "configurations": [self._describe(results) for results in chosen],
        }

    def verify(
        self, sample: int = 8, *, seed: int = 0, input: str | os.PathLike[str] | None = None, **choice: Any
    ) -> Verification:
        """Recompute a random sample from its files with GUDHI, and compare every array to the bit.

        `input` says where the data set is now, if it has moved.
        """
        from gpu_topsig.sweep.verify import verify

        return verify(self._store, self._matching(choice), sample, seed, input)

    def _results(self, choice: dict[str, Any]) -> Results:
        return Results(self._store, self._store.choose(choice))

    def _matching(self, choice: dict[str, Any]) -> list:
        return self._store.matching(choice) or ([self._store.choose(choice)] if choice else [])

    def _describe(self, results: Results) -> dict[str, Any]:
        table = results.table
        problems = table.loc[table["status"].isin(["skipped", "failed"]), ["status", "reason"]]
        return {
            "choice": self._store.describe(results.configuration),
            **results.configuration.record(),
            **{status: int((results.status == status).sum()) for status in STATUSES},
            "short": table.index[table["short"] == 1].tolist() if "short" in results.method.facts else [],
            "problems": problems.reset_index().to_dict("records"),
        }
