"""The object that `open_store` returns. Its methods are in `stores`, by task."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from gpu_topsig.backend.devices import DeviceChoice
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import AnyMethod, NamedDiagrams
from gpu_topsig.methods.parameters import Settings
from gpu_topsig.methods.registry import MethodChoice, choose_method
from gpu_topsig.readers.paths import as_url
from gpu_topsig.store.layout import Configuration
from gpu_topsig.store.results import Results
from gpu_topsig.store.root import Store

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from distributed import Client

    from gpu_topsig.api.barcodes import BarcodeReader
    from gpu_topsig.recognition.collection import Collection
    from gpu_topsig.recognition.compare.comparison import Comparison
    from gpu_topsig.recognition.compare.rows import EntryChoices
    from gpu_topsig.recognition.evaluate.evaluation import Evaluation
    from gpu_topsig.recognition.evaluate.protocols import ProtocolChoice, TrainChoice
    from gpu_topsig.recognition.explain.explanation import Explanation
    from gpu_topsig.recognition.filters import Filter
    from gpu_topsig.recognition.matchers import MatcherChoice
    from gpu_topsig.recognition.matchers.base import Matcher, Nearest
    from gpu_topsig.recognition.scoring import ShortChoice
    from gpu_topsig.recognition.search.index import Index
    from gpu_topsig.recognition.search.probes import Probe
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
        It sees the inputs and configurations that are there now. Open the store again to see more. Once the
        store has been rewritten or replaced, as `remove` does, reading through it is an error.

    Examples
    --------
    >>> ts.open_store("topsig-demo/walks.zarr")
    <SignatureStore ...walks.zarr: gait, 16 inputs, defaults>
    """
    return SignatureStore(Store(location, None if method is None else choose_method(method)))


class OpenedStore:
    """A store's files, and the choice among its configurations."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._barcode_readers: dict[Configuration, BarcodeReader] = {}

    @property
    def method(self) -> AnyMethod:
        """The method whose results it holds."""
        return self._store.method

    @property
    def configurations(self) -> list[Settings]:
        """The parameters of each configuration, by name."""
        return [configuration.parameters.settings() for configuration in self._store.matching({})]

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
        from gpu_topsig.recognition.configurations import one_collection
        from gpu_topsig.recognition.matchers import matcher_for

        self._require_known(choice)
        collection = one_collection(self._store, choice, matcher)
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
        self._store.method.parameters.require_known(choice, other_keywords=self._keywords())

    @classmethod
    @cache
    def _keywords(cls) -> set[str]:
        """The names of the public methods' own parameters."""
        functions = inspect.getmembers(cls, inspect.isfunction)
        public = [function for name, function in functions if not name.startswith("_")]
        return {name for function in public for name in inspect.signature(function).parameters}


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
        from gpu_topsig.recognition.output import export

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


class Searching(OpenedStore):
    """The methods that compare sequences with one another."""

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
        from gpu_topsig.recognition.search.index import Index

        collection, chosen = self._with_matcher(choice, matcher, options, device)
        return Index(collection, chosen, where).query(probe, k, threshold=threshold, templates=templates)

    def explain(
        self,
        probe: Probe,
        other: Probe | None = None,
        *,
        where: Filter = None,
        templates: str | None = None,
        target: str | None = None,
        frames: bool = False,
        matcher: MatcherChoice = None,
        options: Mapping[str, object] | None = None,
        device: DeviceChoice = "auto",
        **choice: Any,
    ) -> Explanation:
        """Show a probe beside its nearest match, and where on the body they differ.

        If that match is the wrong person, the right one's nearest sequence is shown too. Otherwise the runner-up is,
        who is the nearest other person.

        Parameters
        ----------
        probe : str, path or ndarray
            One sequence, as `query` takes it.
        other : str, path or ndarray, optional
            Compare the probe with this sequence, and search for none.
        where, templates
            What is searched, as for `query`.
        target : str, optional
            The label that says who or what a sequence shows. By default it is "action" if the store has several
            actions, and otherwise "subject".
        frames : bool, default False
            Whether to show the stored sequences' frames too. They are read from the data set that was swept.
        matcher, options, device
            As for `query`.
        **choice
            Parameters that choose a configuration.

        Returns
        -------
        Explanation
            It shows as a picture in Jupyter, and has `table` and `save`.

        Examples
        --------
        >>> store = ts.open_store("topsig-demo/walks.zarr")
        >>> store.explain("001/nm-01/090", where={"take": "02"}).remarks()[0]
        'Winner: subject 001, 001/nm-02/090.'
        """
        from gpu_topsig.recognition.explain.explanation import explain_query, with_frames
        from gpu_topsig.sweep.revisit import FrameReader

        collection, chosen = self._with_matcher(choice, matcher, options, device)
        explanation = explain_query(collection, chosen, probe, other, where=where, templates=templates, target=target)
        return with_frames(explanation, FrameReader(self._store, collection.configuration)) if frames else explanation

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
        from gpu_topsig.recognition.search.index import Index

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
        from gpu_topsig.recognition.search.index import distance_table

        collection, chosen = self._with_matcher(choice, matcher, options, device, client)
        return distance_table(collection, chosen, first, second)

    def fit(
        self,
        matcher: MatcherChoice = "learned",
        *,
        where: Filter = None,
        target: str | None = None,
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
        target : str, optional
            The label whose values it should tell apart. By default it is "action" if the store has several actions,
            and otherwise "subject".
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
        from gpu_topsig.recognition.configurations import narrowed_by_matcher
        from gpu_topsig.recognition.fitting import fit
        from gpu_topsig.recognition.matchers import matcher_for

        # A fitted matcher is bound to all of its configuration's parameters, so none is chosen for the user.
        self._require_known(choice)
        collection = self._collection(narrowed_by_matcher(self._store, choice, matcher))
        return fit(collection, matcher_for(collection, matcher, options, "cpu"), target, where)


class Scoring(OpenedStore):
    """The methods that run a protocol."""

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
        misses: int | None = None,
        report_frames: bool = False,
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
            The label to recognise, in place of the protocol's. With neither, it is "action" if the store has
            several actions and `gallery` and `probe` do not choose by them, and otherwise "subject".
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
        misses : int, optional
            How many of the worst misses that page draws. The figures are personal data, so by default it draws nobody.
        report_frames : bool, default False
            Whether it shows their frames too. Unless `misses` says otherwise, it then draws four.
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
        from gpu_topsig.recognition.configurations import collections_for
        from gpu_topsig.recognition.evaluate.protocols import load_protocol
        from gpu_topsig.recognition.scoring import evaluate_grid

        self._require_known(choice)
        if report_frames:
            _require_frames_can_be_reported(self.method, report)
        if report is not None:
            from gpu_topsig.plots.report import misses_to_draw, require_html_name

            require_html_name(report)  # before the evaluation, which may be long
            misses = misses_to_draw(misses, report_frames)
        elif misses:
            raise InputError("Misses are drawn in the report, so name a file for that too.")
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
        evaluation = self._with_frames(evaluation)
        if report is not None:
            from gpu_topsig.plots.report import write_report

            write_report(evaluation, report, misses=misses, frames=report_frames)
        return evaluation

    def _with_frames(self, evaluation: Evaluation) -> Evaluation:
        """The same evaluation, able to read its sequences' frames from this store's sources."""
        from gpu_topsig.sweep.revisit import FrameReader

        assert evaluation.replay is not None
        reader = FrameReader(self._store, evaluation.replay.selection.collection.configuration)
        configurations = {name: self._with_frames(one) for name, one in evaluation.configurations.items()}
        replay = replace(evaluation.replay, frame_reader=reader)
        return replace(evaluation, replay=replay, configurations=configurations)


def _require_frames_can_be_reported(method: AnyMethod, report: object) -> None:
    from gpu_topsig.sweep.revisit import require_frames

    if report is None:
        raise InputError("Frames are shown in the report, so name a file for that too.")
    require_frames(method)


class Comparing(OpenedStore):
    """The method that runs a protocol with several matchers."""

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
            others. By default, the store's usual matcher does so.
        protocol : str, path or mapping, default 'filter'
            As for `evaluate`.
        reference : str, optional
            The title of the row that the others are tested against. By default it is the first.
        masks : path or URL, optional
            Where the comparison methods find their masks: a store that `ingest` made, or the data set. By default
            they look where this store was filled from.
        options : dict, optional
            Options for every matcher that has them. A list of values makes a row of each.
        nearest, target, group, select, gallery, probe, train, short, device, client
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
        from gpu_topsig.recognition.compare.rows import Request, entries_from, rows_for
        from gpu_topsig.recognition.compare.run import compare
        from gpu_topsig.recognition.evaluate.protocols import load_protocol

        chosen = load_protocol(protocol, nearest=nearest, target=target, gallery=gallery, probe=probe, train=train)
        request = Request(self._store, chosen.grouped(group), choice, dict(options or {}), select, short)
        rows = [row for entry in entries_from(matchers) for row in rows_for(entry, request)]
        taken_as_options = {name for row in rows for name in row.matcher.Options.names()}
        self._require_known({name: value for name, value in choice.items() if name not in taken_as_options})
        inputs_url = None if masks is None else as_url(masks)
        return compare(rows, request, reference=reference, inputs_url=inputs_url, device=device, client=client)


class Exploring(OpenedStore):
    """The methods that show a data set as a whole."""

    def features(
        self,
        where: Filter = None,
        *,
        matcher: MatcherChoice = None,
        options: Mapping[str, object] | None = None,
        **choice: Any,
    ) -> xr.DataArray:
        """Give each sequence's vector as a matcher sees it, ready for scikit-learn, UMAP or PyTorch.

        A sequence whose direction is unknown is mirrored if that makes it face as the store's others do.

        Parameters
        ----------
        where : filter, optional
            Give only these sequences. By default, all that have results.
        matcher, options
            As for `query`. A matcher that has no vectors, such as `bottleneck`, is refused.
        **choice
            Parameters that choose a configuration.

        Returns
        -------
        xarray.DataArray of float32, shape (sequence, feature)
            Its coordinates are the ids and the labels, and its `values` are a NumPy array.

        Examples
        --------
        >>> features = ts.open_store("topsig-demo/walks.zarr").features({"take": "01"}, matcher="angle")
        >>> features.shape, features["subject"].values.tolist()
        ((4, 768), ['001', '002', '003', '004'])
        """
        from gpu_topsig.recognition.explore.features import feature_array

        return feature_array(*self._with_matcher(choice, matcher, options, "cpu"), where)

    def map(
        self,
        where: Filter = None,
        *,
        matcher: MatcherChoice = None,
        options: Mapping[str, object] | None = None,
        perplexity: float | None = None,
        seed: int = 0,
        device: DeviceChoice = "auto",
        **choice: Any,
    ) -> pd.DataFrame:
        """Lay the sequences out in a plane, by t-SNE on a matcher's own distances. `plots.map` draws the result.

        It takes up to 20,000 sequences, or 2,000 with a matcher of barcodes.

        Parameters
        ----------
        where : filter, optional
            Map only these sequences. By default, all that have results.
        matcher, options, device
            As for `query`.
        perplexity : float, optional
            About how many neighbours each sequence keeps near it. By default 30, or a quarter of a small store.
        seed : int, default 0
            Chooses where the points start. The same seed gives the same map, on one machine with as many threads.
        **choice
            Parameters that choose a configuration.

        Returns
        -------
        pandas.DataFrame
            A row for each sequence, by id: its place "x" and "y", its labels and its facts.

        Examples
        --------
        >>> points = ts.open_store("topsig-demo/walks.zarr").map()
        >>> len(points), list(points)[:3]
        (16, ['x', 'y', 'subject'])
        """
        from gpu_topsig.recognition.explore.maps import map_table

        return map_table(*self._with_matcher(choice, matcher, options, device), where, perplexity, seed)

    def mistakes(
        self,
        where: Filter = None,
        *,
        target: str | None = None,
        matcher: MatcherChoice = None,
        options: Mapping[str, object] | None = None,
        device: DeviceChoice = "auto",
        **choice: Any,
    ) -> pd.DataFrame:
        """List what is probably wrong in the data set: twins, wrong labels, inputs of poor quality, and outliers.

        A sequence is compared with those of its own `view`, and judged by what is usual in its `condition`. A view may
        have up to 50,000 sequences, or 2,000 with a matcher of barcodes.

        Parameters
        ----------
        where : filter, optional
            Look only at these sequences.
        target : str, optional
            The label to check. By default it is "action" if the store has several actions, and otherwise "subject".
        matcher, options, device
            As for `query`.
        **choice
            Parameters that choose a configuration.

        Returns
        -------
        pandas.DataFrame
            A row for each mistake, by kind and then with the clearest first. A label whose score chance could explain
            is only "doubtful", and comes last. The columns are "rank", "sequence", "kind", the "label" that it has, the
            one "suggested", the sequence that it is most "like", a "score" in standard deviations beyond what is usual,
            and the "reason" in words.

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").mistakes().empty
        True
        """
        from gpu_topsig.recognition.explore.mistakes import mistake_table

        return mistake_table(*self._with_matcher(choice, matcher, options, device), target, where)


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
        from gpu_topsig.recognition.output import store_html

        return store_html(self.info())
