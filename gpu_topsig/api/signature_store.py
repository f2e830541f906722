"""The object that `open_store` returns. Its methods are in `stores`, by task."""

from __future__ import annotations

import os

from gpu_topsig.api.stores.comparing import Comparing
from gpu_topsig.api.stores.exploring import Exploring
from gpu_topsig.api.stores.reading import Reading
from gpu_topsig.api.stores.scoring import Scoring
from gpu_topsig.api.stores.searching import Searching
from gpu_topsig.methods.registry import MethodChoice, choose_method
from gpu_topsig.store.root import Store


def open_store(location: str | os.PathLike[str], *, method: MethodChoice | None = None) -> SignatureStore:
    """Open a store for reading. A sweep may be writing it.

    Parameters
    ----------
    location : path or URL
        The store.
    method : subclass of Method, optional
        The class that filled it, if that method is neither built in nor installed.

    Returns
    -------
    SignatureStore
        It sees the inputs and configurations that are there now. Open the store again to see more. Once the
        store has been rewritten or replaced, as `remove` does, reading through it is an error.

    Examples
    --------
    >>> ts.open_store("topsig-demo/walks.zarr")
    <SignatureStore ...walks.zarr: gait, 16 inputs, defaults>
    """
    return SignatureStore(Store(location, None if method is None else choose_method(method)))


class SignatureStore(Reading, Searching, Scoring, Comparing, Exploring):
    """A sweep's results, as `open_store` gives them.

    A store holds a *configuration* for each set of parameters that it was swept with. Every method here takes
    those parameters as keywords, such as `windows=24`, to choose one. They may be left out if there is only one.

    Parameters
    ----------
    store : Store
        The opened files.

    Examples
    --------
    >>> store = ts.open_store("topsig-demo/walks.zarr")
    >>> [configuration["windows"] for configuration in store.configurations]
    [24]
    """

    def __repr__(self) -> str:
        store = self._store
        choices = "; ".join(map(store.describe, store.configurations))
        return f"<SignatureStore {store.url}: {store.method.name}, {len(store):,} inputs, {choices}>"

    def _repr_html_(self) -> str:
        from gpu_topsig.recognition.display import store_html

        return store_html(self.info())
