"""An opened store. It chooses the configuration that a call means, and that one's `Collection` does the rest.

Recognition is imported when it is used, so that opening a store stays quick.
"""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import cache, wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

import numpy as np

from gpu_topsig.api.barcodes import BarcodeReader
from gpu_topsig.backend.devices import DeviceChoice
from gpu_topsig.methods.base import AnyMethod, NamedDiagrams
from gpu_topsig.methods.parameters import Settings
from gpu_topsig.methods.registry import MethodChoice, choose_method
from gpu_topsig.readers.paths import as_url
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.store.layout import Configuration
from gpu_topsig.store.results import Results
from gpu_topsig.store.root import Store

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from distributed import Client

    from gpu_topsig.recognition.compare.comparison import Comparison
    from gpu_topsig.recognition.compare.rows import EntryChoices
    from gpu_topsig.recognition.evaluate.protocols import ProtocolChoice, TrainChoice
    from gpu_topsig.recognition.filters import Filter
    from gpu_topsig.recognition.matchers.base import Nearest
    from gpu_topsig.recognition.scoring import ShortChoice
    from gpu_topsig.recognition.search.watchlist import Watchlist
    from gpu_topsig.sweep.verify import Verification

CHOICE = inspect.Parameter("choice", inspect.Parameter.VAR_KEYWORD, annotation="Any")
CHOICE_DOC = "\n**choice\n    Parameters that choose a configuration."
RETURNS_HEADING = "\n\nReturns\n"

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer", covariant=True)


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


class _StoreCall(Protocol[Arguments, Answer]):
    """Shows editors and type checkers a collection's call, which may take a method's parameters too."""

    @overload
    def __call__(self, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Answer: ...

    @overload
    def __call__(self, *arguments: Any, **keywords: Any) -> Answer: ...


def _passed_on(
    call: Callable[Concatenate[Collection, Arguments], Answer],
    choose: Callable[[SignatureStore, Settings, Mapping[str, Any]], Collection],
) -> _StoreCall[Arguments, Answer]:
    """A collection's `call` as a store's, with its signature and its help. Other keywords choose the collection."""
    signature = inspect.signature(call)

    @wraps(call)
    def method(store: SignatureStore, /, *arguments: Any, **keywords: Any) -> Answer:
        choice = {name: keywords.pop(name) for name in list(keywords) if name not in signature.parameters}
        store._require_known(choice)
        try:
            given = signature.bind(store, *arguments, **keywords)
        except TypeError as error:
            raise TypeError(f"{call.__name__}() {error}") from None
        given.apply_defaults()
        return call(choose(store, choice, given.arguments), *arguments, **keywords)

    method.__module__, method.__qualname__ = __name__, f"SignatureStore.{call.__name__}"
    vars(method)["__signature__"] = signature.replace(parameters=[*signature.parameters.values(), CHOICE])
    method.__doc__ = inspect.cleandoc(call.__doc__ or "").replace(RETURNS_HEADING, CHOICE_DOC + RETURNS_HEADING)
    return cast("_StoreCall[Arguments, Answer]", method)


class SignatureStore:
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

    def __init__(self, store: Store) -> None:
        self._store = store
        self._barcode_readers: dict[Configuration, BarcodeReader] = {}
        self._calibrated: dict[Hashable, Watchlist] = {}

    @property
    def method(self) -> AnyMethod:
        """The method whose results it holds."""
        return self._store.method

    @property
    def configurations(self) -> list[Settings]:
        """The parameters of each configuration, by name."""
        return [configuration.parameters.settings() for configuration in self._store.matching({})]

    def _collection_to_search(self, choice: Settings, given: Mapping[str, Any]) -> Collection:
        """Parameters need not be named if the matcher was fitted with them, or never sees them."""
        from gpu_topsig.recognition.configurations import results_for_matcher

        collection = Collection.from_results(results_for_matcher(self._store, choice, given["matcher"]))
        return replace(collection, calibrated=self._calibrated)

    def _collection_to_fit(self, choice: Settings, given: Mapping[str, Any]) -> Collection:
        """A fitted matcher is bound to all of its configuration's parameters, so none is chosen for the user."""
        from gpu_topsig.recognition.configurations import narrowed_by_matcher

        return Collection.from_results(self._results(narrowed_by_matcher(self._store, choice, given["matcher"])))

    def _collection_to_evaluate(self, choice: Settings, given: Mapping[str, Any]) -> Collection:
        """The first of the configurations that the protocol calls for, which brings the others along."""
        from gpu_topsig.recognition.configurations import called_for
        from gpu_topsig.recognition.evaluate.protocols import load_protocol

        configurations, notes = called_for(self._store, load_protocol(given["protocol"]), choice, given["matcher"])
        first, *others = (Collection.from_results(Results(self._store, one)) for one in configurations)
        return replace(first, others=others, notes=notes)

    query = _passed_on(Collection.query, _collection_to_search)
    identify = _passed_on(Collection.identify, _collection_to_search)
    load = _passed_on(Collection.load, _collection_to_search)
    distances = _passed_on(Collection.distances, _collection_to_search)
    explain = _passed_on(Collection.explain, _collection_to_search)
    fit = _passed_on(Collection.fit, _collection_to_fit)
    evaluate = _passed_on(Collection.evaluate, _collection_to_evaluate)
    features = _passed_on(Collection.features, _collection_to_search)
    map = _passed_on(Collection.map, _collection_to_search)
    mistakes = _passed_on(Collection.mistakes, _collection_to_search)

    def compare(
        self,
        matchers: EntryChoices = None,
        protocol: ProtocolChoice = "filter",
        *,
        reference: str | None = None,
        masks: str | os.PathLike[str] | None = None,
        options: Mapping[str, object] | None = None,
        nearest: Nearest | None = None,
        target: str | None = None,
        group: str | None = None,
        select: Filter = None,
        gallery: Filter = None,
        probe: Filter = None,
        train: TrainChoice = None,
        partition: str | os.PathLike[str] | None = None,
        strangers: float | None = None,
        short: ShortChoice = "keep",
        device: DeviceChoice = "auto",
        client: Client | None = None,
        **choice: Any,
    ) -> Comparison:
        """Evaluate several matchers on the very same trials, and test their differences.

        Parameters
        ----------
        matchers : list, or dict by title
            What to compare. Each is a matcher as for `evaluate`, a comparison method such as 'gei', or a
            `Collection` of signatures from elsewhere, under the store's ids. Text such as 'angle part=legs', or a
            dictionary such as {'matcher': 'angle', 'part': 'legs'}, gives one its own parameters or options. The key
            'collection' gives it a Collection. Each becomes a row for every configuration that it can tell from the
            others. By default, the store's usual matcher does so. One row fuses several if it is text such as
            'located + gei', or {'fuse': [network, 'located']}, which may have a list of 'weights' too.
        protocol : str, path or mapping, default 'filter'
            As for `evaluate`.
        reference : str, optional
            The title of the row that the others are tested against. By default it is the first.
        masks : path or URL, optional
            Where the comparison methods find their masks: a store that `ingest` made, or the data set. By default
            they look where this store was filled from.
        options : dict, optional
            Options for every matcher that has them. A list of values makes a row of each.
        nearest, target, group, select, gallery, probe, train, partition, strangers, short, device, client
            As for `evaluate`.
        **choice
            Parameters that choose configurations, such as `windows=[16, 24]`. One that is also a matcher's option,
            as `part` is for the comparison methods, sets that too.

        Returns
        -------
        Comparison
            The table, the tests and each row's `Evaluation`.

        Examples
        --------
        >>> store = ts.open_store("topsig-demo/walks.zarr")
        >>> store.compare(["located", "angle", "gei part=legs"], gallery={"take": "01"}).table().index.tolist()
        ['located', 'angle', 'gei part=legs']
        """
        from gpu_topsig.recognition.compare.rows import Request, rows_for
        from gpu_topsig.recognition.compare.run import compare
        from gpu_topsig.recognition.evaluate.protocols import load_protocol

        rules = load_protocol(
            protocol,
            nearest=nearest,
            target=target,
            gallery=gallery,
            probe=probe,
            train=train,
            partition=partition,
            strangers=strangers,
        )
        request = Request(self._store, rules.grouped(group), choice, dict(options or {}), select, short)
        rows = rows_for(matchers, request)
        taken_as_options = {name for row in rows for name in row.matcher.Options.names()}
        self._require_known({name: value for name, value in choice.items() if name not in taken_as_options})
        inputs_url = None if masks is None else as_url(masks)
        return compare(rows, request, reference=reference, inputs_url=inputs_url, device=device, client=client)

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
        self._require_known(choice)
        configuration = self._store.choose(choice)
        if configuration not in self._barcode_readers:
            with self._store.reading():
                self._barcode_readers[configuration] = BarcodeReader(self._store, configuration)
        reader = self._barcode_readers[configuration]
        return reader.read([sequence])[0] if isinstance(sequence, str) else reader.read(list(sequence))

    def export(
        self, path: str | os.PathLike[str], *, what: str | None = None, where: Filter = None, **choice: Any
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
        from gpu_topsig.recognition.output import export

        return export(Collection.from_results(self._results(choice)), path, what, where)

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

    def __repr__(self) -> str:
        store = self._store
        choices = "; ".join(map(store.describe, store.configurations))
        return f"<SignatureStore {store.url}: {store.method.name}, {len(store):,} inputs, {choices}>"

    def _repr_html_(self) -> str:
        from gpu_topsig.api.store_info import store_html

        return store_html(self.info())

    def _results(self, choice: Settings) -> Results:
        self._require_known(choice)
        return Results(self._store, self._store.choose(choice))

    def _matching(self, choice: Settings) -> list[Configuration]:
        """Every configuration that has these settings. A choice that fits none is an error."""
        self._require_known(choice)
        matching = self._store.matching(choice)
        if choice and not matching:
            return [self._store.choose(choice)]  # which raises, and lists what there is
        return matching

    def _require_known(self, choice: Settings) -> None:
        """A mistyped keyword lands among the parameters, so this class's own keywords are suggested too."""
        self._store.method.parameters.require_known(choice, other_keywords=self._keywords())

    @classmethod
    @cache
    def _keywords(cls) -> set[str]:
        """The names of the public methods' own parameters."""
        functions = inspect.getmembers(cls, inspect.isfunction)
        public = [function for name, function in functions if not name.startswith("_")]
        return {name for function in public for name in inspect.signature(function).parameters}


def _rows_passing(results: Results, where: Filter) -> np.ndarray:
    """The rows that pass a filter, whether or not they have results."""
    from gpu_topsig.recognition import filters

    collection = Collection.from_results(results)
    passed = filters.matching(collection, where)
    filters.warn_of_absent_values(collection, where)
    return np.flatnonzero(passed)
