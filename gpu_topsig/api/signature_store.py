"""The object that `open_store` returns. It names what users can do with a store, and leaves the work to others.

Recognition and plots are imported late, so that opening a store stays quick.
"""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

from gpu_topsig.backend.devices import DeviceChoice
from gpu_topsig.methods.base import AnyMethod, NamedDiagrams
from gpu_topsig.methods.parameters import Settings
from gpu_topsig.methods.registry import MethodChoice, choose_method
from gpu_topsig.store.layout import Configuration
from gpu_topsig.store.results import Results
from gpu_topsig.store.root import Store

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from distributed import Client

    from gpu_topsig.api.barcodes import BarcodeReader
    from gpu_topsig.recognition.collection import Collection
    from gpu_topsig.recognition.evaluation import Evaluation
    from gpu_topsig.recognition.filters import Filter
    from gpu_topsig.recognition.index import Index, Probe
    from gpu_topsig.recognition.matchers import MatcherChoice
    from gpu_topsig.recognition.matchers.base import Matcher, Nearest
    from gpu_topsig.recognition.protocols import ProtocolChoice, TrainChoice
    from gpu_topsig.recognition.scoring import ShortChoice
    from gpu_topsig.sweep.verify import Verification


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
        It sees the inputs and configurations that are there now. Open the store again to see more.

    Examples
    --------
    >>> ts.open_store("topsig-demo/walks.zarr")
    <SignatureStore ...walks.zarr: gait, 16 inputs, defaults>
    """
    return SignatureStore(Store(location, None if method is None else choose_method(method)))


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

    def __repr__(self) -> str:
        store = self._store
        choices = "; ".join(map(store.describe, store.configurations))
        return f"<SignatureStore {store.url}: {store.method.name}, {len(store):,} inputs, {choices}>"

    def _repr_html_(self) -> str:
        from gpu_topsig.recognition.display import store_html

        return store_html(self.info())

    @property
    def method(self) -> AnyMethod:
        """The method whose results it holds."""
        return self._store.method

    @property
    def configurations(self) -> list[Settings]:
        """The parameters of each configuration, by name."""
        return [configuration.parameters.settings() for configuration in self._store.matching({})]

    def dataset(self, **choice: Any) -> xr.Dataset:
        """Give the results as a lazy dataset.

        Parameters
        ----------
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
        return self._results(choice).dataset()

    def table(self, **choice: Any) -> pd.DataFrame:
        """List the sequences.

        Parameters
        ----------
        **choice
            Parameters that choose a configuration.

        Returns
        -------
        pandas.DataFrame
            A row for each sequence, by id: its labels, its status with the reason, and facts such as its frames.

        Examples
        --------
        >>> table = ts.open_store("topsig-demo/walks.zarr").table()
        >>> table.loc["001/nm-02/090", ["subject", "take", "status"]].tolist()
        ['001', '02', 'ok']
        """
        return self._results(choice).table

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
            self._barcode_readers[configuration] = BarcodeReader(self._store, configuration)
        reader = self._barcode_readers[configuration]
        return reader.read([sequence])[0] if isinstance(sequence, str) else reader.read(list(sequence))

    def query(
        self,
        probe: Probe,
        k: int = 5,
        *,
        where: Filter = None,
        threshold: float | None = None,
        templates: str | None = None,
        matcher: MatcherChoice = None,
        options: Mapping[str, object] | None = None,
        device: DeviceChoice = "auto",
        **choice: Any,
    ) -> pd.DataFrame:
        """Find the stored sequences that are nearest to a probe. The search is exact.

        Parameters
        ----------
        probe : str, path, ndarray or list
            A stored id, which is left out of its own result; a path or an array of frames, which is computed
            with the store's parameters; or a list of ids and paths.
        k : int, default 5
            How many neighbours to give for each probe.
        where : filter, optional
            Search only these sequences, such as `{"condition": "nm"}`.
        threshold : float, optional
            Add the column "accepted", which is false beyond this distance.
        templates : str, optional
            A label, such as "subject". Its values are ranked, by their mean signatures, in place of sequences.
        matcher : str, path, Matcher or subclass of Matcher, optional
            How to compare: a name, a fitted matcher or its file, or a class. By default, the method's first.
        options : mapping, optional
            The matcher's options.
        device : {'auto', 'cpu', 'gpu'}, default 'auto'
            Where to compute.
        **choice
            Parameters that choose a configuration.

        Returns
        -------
        pandas.DataFrame
            A row for each probe and neighbour: the rank, the distance, the neighbour's labels, and each part's
            share of the distance.

        Examples
        --------
        >>> store = ts.open_store("topsig-demo/walks.zarr")
        >>> store.query("001/nm-01/090", k=2)["subject"].tolist()
        ['001', '001']
        """
        from gpu_topsig.recognition.index import Index

        collection, chosen = self._with_matcher(choice, matcher, options, device)
        return Index(collection, chosen, where).query(probe, k, threshold=threshold, templates=templates)

    def load(
        self,
        where: Filter = None,
        *,
        matcher: MatcherChoice = None,
        options: Mapping[str, object] | None = None,
        device: DeviceChoice = "auto",
        **choice: Any,
    ) -> Index:
        """Read sequences into the device's memory once, for many queries.

        Parameters
        ----------
        where : filter, optional
            Load only these sequences.
        matcher, options, device
            As for `query`.
        **choice
            Parameters that choose a configuration.

        Returns
        -------
        Index
            Its `query` searches them.

        Examples
        --------
        >>> index = ts.open_store("topsig-demo/walks.zarr").load({"take": "01"})
        >>> index.query("003/nm-02/090", k=1)["sequence"].tolist()
        ['003/nm-01/090']
        """
        from gpu_topsig.recognition.index import Index

        collection, chosen = self._with_matcher(choice, matcher, options, device)
        return Index(collection, chosen, where).load()

    def distances(
        self,
        first: Sequence[str] | Filter = None,
        second: Sequence[str] | Filter = None,
        *,
        matcher: MatcherChoice = None,
        options: Mapping[str, object] | None = None,
        device: DeviceChoice = "auto",
        client: Client | None = None,
        **choice: Any,
    ) -> pd.DataFrame:
        """Give the distances between some sequences and some others.

        Parameters
        ----------
        first : list of ids, or filter, optional
            The rows. By default, all sequences that have results.
        second : list of ids, or filter, optional
            The columns. By default, the same as the rows.
        matcher, options, device
            As for `query`.
        client : distributed.Client, optional
            A cluster to share out distances that are costly for each pair.
        **choice
            Parameters that choose a configuration.

        Returns
        -------
        pandas.DataFrame of float32, shape (first, second)
            Labelled with the ids.

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").distances({"subject": "001"}, {"take": ["01", "02"]}).shape
        (4, 8)
        """
        from gpu_topsig.recognition.index import distance_table

        collection, chosen = self._with_matcher(choice, matcher, options, device, client)
        return distance_table(collection, chosen, first, second)

    def fit(
        self,
        matcher: MatcherChoice = "learned",
        *,
        where: Filter = None,
        target: str = "subject",
        options: Mapping[str, object] | None = None,
        **choice: Any,
    ) -> Matcher:
        """Fit a matcher to labelled sequences.

        Parameters
        ----------
        matcher : str or subclass of Matcher, default 'learned'
            One that learns.
        where : filter, optional
            The sequences to learn from. Choose other people than those whom you will look for.
        target : str, default 'subject'
            The label whose values it should tell apart.
        options : mapping, optional
            The matcher's options.
        **choice
            Parameters that choose a configuration.

        Returns
        -------
        Matcher
            Give it to `query` as `matcher=`, or `save` it and give the path.

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").fit(where={"subject": ["001", "002"]})
        <Matcher learned for gait, fitted on 8 sequences>
        """
        from gpu_topsig.recognition.fitting import fit

        collection, chosen = self._with_matcher(choice, matcher, options, "cpu")
        return fit(collection, chosen, target, where)

    def evaluate(
        self,
        protocol: ProtocolChoice = "filter",
        *,
        matcher: MatcherChoice = None,
        options: Mapping[str, object] | None = None,
        nearest: Nearest | None = None,
        target: str | None = None,
        group: str | None = None,
        select: Filter = None,
        gallery: Filter = None,
        probe: Filter = None,
        train: TrainChoice = None,
        short: ShortChoice = "keep",
        device: DeviceChoice = "auto",
        client: Client | None = None,
        report: str | os.PathLike[str] | None = None,
        **choice: Any,
    ) -> Evaluation:
        """Measure how often a matcher recognises probes from a gallery of enrolled sequences.

        Parameters
        ----------
        protocol : str, path or mapping, default 'filter'
            Which sequences are enrolled and which are probes: a name such as 'casia-c', a TOML file, or a
            mapping of the same keys. The default takes them from `gallery` and `probe`.
        matcher, options
            As for `query`.
        nearest : {'template', 'neighbour'}, optional
            Compare a probe with each class's mean, or with its nearest member. By default, as the protocol says.
        target : str, optional
            The label to recognise, in place of the protocol's.
        group : str, optional
            A label whose values are left out of the gallery in turn.
        select : filter, optional
            Use only these of the sequences that the protocol selects.
        gallery, probe : filter, optional
            The sequences to enrol, and those to recognise, in place of the protocol's.
        train : filter, 'others' or 'gallery', optional
            What a matcher learns from, in place of the protocol's choice.
        short : {'keep', 'drop'}, default 'keep'
            What becomes of sequences that the method finds too short, such as walks of less than a stride.
        device : {'auto', 'cpu', 'gpu'}, default 'auto'
            Where to compute.
        client : distributed.Client, optional
            A cluster to share out distances that are costly for each pair.
        report : path or URL, optional
            Also write the results as an HTML page.
        **choice
            Parameters that choose configurations. If several match, each is scored.

        Returns
        -------
        Evaluation
            The rates, the curves and every trial.

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": ["01", "02"]}).rank(1)
        100.0
        """
        from gpu_topsig.recognition.choices import collections_for
        from gpu_topsig.recognition.grids import evaluate_grid
        from gpu_topsig.recognition.protocols import load_protocol

        self._require_known(choice)
        if report is not None:
            from gpu_topsig.plots.report import require_html_name

            require_html_name(report)  # before the evaluation, which may be long
        chosen = load_protocol(protocol, nearest=nearest, target=target, gallery=gallery, probe=probe, train=train)
        chosen = chosen.grouped(group)
        collections, notes = collections_for(self._store, chosen, choice, matcher)
        evaluation = evaluate_grid(
            collections,
            chosen,
            notes,
            select=select,
            matcher=matcher,
            options=options,
            short=short,
            device=device,
            client=client,
        )
        if report is not None:
            from gpu_topsig.plots.report import write_report

            write_report(evaluation, report)
        return evaluation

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

        return verify(self._store, self._matching(choice), sample, seed, input)

    def _results(self, choice: Settings) -> Results:
        self._require_known(choice)
        return Results(self._store, self._store.choose(choice))

    def _collection(self, choice: Settings) -> Collection:
        from gpu_topsig.recognition.collection import Collection

        return Collection.from_results(self._results(choice))

    def _with_matcher(
        self,
        choice: Settings,
        matcher: MatcherChoice,
        options: Mapping[str, object] | None,
        device: DeviceChoice,
        client: Client | None = None,
    ) -> tuple[Collection, Matcher]:
        from gpu_topsig.recognition.choices import narrowed_by_matcher
        from gpu_topsig.recognition.matchers import matcher_for

        self._require_known(choice)
        collection = self._collection(narrowed_by_matcher(self._store, choice, matcher))
        return collection, matcher_for(collection, matcher, options, device, client)

    def _matching(self, choice: Settings) -> list[Configuration]:
        """Every configuration that has these settings. A choice that fits none is an error."""
        self._require_known(choice)
        matching = self._store.matching(choice)
        if choice and not matching:
            return [self._store.choose(choice)]  # which raises, and lists what there is
        return matching

    def _require_known(self, choice: Settings) -> None:
        """A mistyped keyword lands among the parameters, so this class's own keywords are suggested too."""
        self._store.method.parameters.require_known(choice, other_keywords=_KEYWORDS)


_KEYWORDS = {
    name
    for function in vars(SignatureStore).values()
    if inspect.isfunction(function) and not function.__name__.startswith("_")
    for name in inspect.signature(function).parameters
}
