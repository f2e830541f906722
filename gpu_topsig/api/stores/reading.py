"""Reads a store's results, and checks them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from gpu_topsig.api.stores.opened import OpenedStore
from gpu_topsig.methods.base import NamedDiagrams
from gpu_topsig.store.results import Results

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from gpu_topsig.recognition.filters import Filter
    from gpu_topsig.sweep.verify import Verification


class Reading(OpenedStore):
    """The methods that give what a store holds."""

    def dataset(self, where: Filter = None, **choice: Any) -> xr.Dataset:
        """Give the results as a lazy dataset.

        Parameters
        ----------
        where : filter, optional
            Give only these sequences, such as `{"condition": "nm"}`. No array is read to choose them.
        **choice
            Parameters that choose a configuration.

        Returns
        -------
        xarray.Dataset
            The method's arrays, with labels, facts and statuses along the dimension `sequence`.

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").dataset()["signature"].dims
        ('sequence', 'plane', 'dimension', 'entry')
        """
        results = self._results(choice)
        dataset = results.dataset()
        return dataset if where is None else dataset.isel(sequence=_rows_passing(results, where))

    def table(self, where: Filter = None, **choice: Any) -> pd.DataFrame:
        """List the sequences.

        Parameters
        ----------
        where : filter, optional
            List only these sequences, such as `{"status": "failed"}`. If none passes, the table is empty.
        **choice
            Parameters that choose a configuration.

        Returns
        -------
        pandas.DataFrame
            A row for each sequence, by id: its labels, its status with the reason, and facts such as its frames.

        Examples
        --------
        >>> table = ts.open_store("topsig-demo/walks.zarr").table(where={"subject": "001"})
        >>> table.loc["001/nm-02/090", ["subject", "take", "status"]].tolist()
        ['001', '02', 'ok']
        """
        results = self._results(choice)
        return results.table if where is None else results.table.take(_rows_passing(results, where))

    @overload
    def barcodes(self, sequence: str, **choice: Any) -> NamedDiagrams: ...

    @overload
    def barcodes(self, sequence: Iterable[str], **choice: Any) -> list[NamedDiagrams]: ...

    def barcodes(self, sequence: str | Iterable[str], **choice: Any) -> NamedDiagrams | list[NamedDiagrams]:
        """Give the barcodes of one sequence, or of several.

        Parameters
        ----------
        sequence : str or list of str
            Its id, or their ids. A list is quick in any order, and single ids are quick in the store's order.
        **choice
            Parameters that choose a configuration.

        Returns
        -------
        dict of str to list of ndarray, or a list of them
            For each plane or series, an array (bar, 2) of births and deaths in each dimension.

        Examples
        --------
        >>> store = ts.open_store("topsig-demo/walks.zarr")
        >>> components, loops = store.barcodes("001/nm-01/090")["left"]
        >>> components[0].tolist()
        [0.0, ...]
        >>> len(store.barcodes(store.table().index))
        16
        """
        from gpu_topsig.api.barcodes import BarcodeReader

        self._require_known(choice)
        configuration = self._store.choose(choice)
        if configuration not in self._barcode_readers:
            with self._store.reading():
                self._barcode_readers[configuration] = BarcodeReader(self._store, configuration)
        reader = self._barcode_readers[configuration]
        return reader.read([sequence])[0] if isinstance(sequence, str) else reader.read(list(sequence))

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        what: str | None = None,
        where: Filter = None,
        **choice: Any,
    ) -> int:
        """Write the results as a table.

        Parameters
        ----------
        path : path or URL
            A name that ends in `.csv` or `.parquet`.
        what : {'signatures', 'bars', 'table'} or str, optional
            A row for each sequence with its signature, a row for each bar, or only labels, statuses and facts.
            By default, the first of these that the method has. The name of any array of `dataset` writes that.
        where : filter, optional
            Write only these sequences.
        **choice
            Parameters that choose a configuration.

        Returns
        -------
        int
            The number of rows written.

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").export("signatures.parquet")
        16
        """
        from gpu_topsig.recognition.export import export

        return export(self._collection(choice), path, what, where)

    def info(self, **choice: Any) -> dict[str, Any]:
        """Say what the store holds, as `topsig info --json` does.

        Parameters
        ----------
        **choice
            Parameters that choose configurations. By default, all are described.

        Returns
        -------
        dict
            The method, the sources, the inputs and the labels, each configuration's counts and problems, and the
            configurations that a later version of the method has superseded.

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").info()["labels"]
        {'subject': 4, 'condition': 1, 'take': 4, 'view': 1}
        """
        from gpu_topsig.api.store_info import store_info

        return store_info(self._store, self._matching(choice))

    def verify(
        self, sample: int = 8, *, seed: int = 0, input: str | os.PathLike[str] | None = None, **choice: Any
    ) -> Verification:
        """Check every file against its checksum, then recompute a random sample with GUDHI and compare it to the bit.

        Parameters
        ----------
        sample : int, default 8
            How many inputs to recompute. With 0, the inputs are not needed.
        seed : int, default 0
            Chooses the sample.
        input : path or URL, optional
            Where the data set is now, if it has moved.
        **choice
            Parameters that choose configurations. By default, all are checked.

        Returns
        -------
        Verification
            Whether it `passed`, and if not, the `damaged` files or the `mismatches`.

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").verify(sample=1).passed
        True
        """
        from gpu_topsig.sweep.verify import verify

        with self._store.reading():
            return verify(self._store, self._matching(choice), sample, seed, input)


def _rows_passing(results: Results, where: Filter) -> np.ndarray:
    """The rows that pass a filter, whether or not they have results."""
    from gpu_topsig.recognition import filters
    from gpu_topsig.recognition.collection import Collection

    collection = Collection.from_results(results)
    passed = filters.matching(collection, where)
    filters.warn_of_absent_values(collection, where)
    return np.flatnonzero(passed)
