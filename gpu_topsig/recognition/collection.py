"""What users ask of labelled sequences. Each call is written here once, and a store passes its own on to these.

What answers a call is imported when it is made, so that opening a store stays quick.
"""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast

import numpy as np

from gpu_topsig.backend.devices import DeviceChoice
from gpu_topsig.columns import Columns
from gpu_topsig.errors import InputError
from gpu_topsig.methods.parameters import describe
from gpu_topsig.methods.registry import DEFAULT_METHOD, MethodChoice, choose_method
from gpu_topsig.recognition.sequences import SequenceSet
from gpu_topsig.store.layout import Configuration

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from distributed import Client
    from numpy.typing import ArrayLike

    from gpu_topsig.recognition.embeddings import LabelsGiven
    from gpu_topsig.recognition.evaluate.protocols import ProtocolChoice, TrainChoice
    from gpu_topsig.recognition.evaluate.result import Evaluation
    from gpu_topsig.recognition.explain.explanation import Explanation
    from gpu_topsig.recognition.filters import Filter
    from gpu_topsig.recognition.matchers import MatcherChoice
    from gpu_topsig.recognition.matchers.base import Matcher, Nearest
    from gpu_topsig.recognition.scoring import ShortChoice
    from gpu_topsig.recognition.search.index import Index, Probe
    from gpu_topsig.recognition.search.watchlist import Watchlist
    from gpu_topsig.sweep.revisit import FrameReader


@dataclass(repr=False, eq=False)
class Collection(SequenceSet):
    """Labelled sequences to compare. Make one with `from_embeddings`, `from_distances` or `from_arrays`.

    It has a store's calls that search, evaluate and explore, with the same options.

    Parameters
    ----------
    configuration, name, table, labels, read, arrays, results
        The sequences and their arrays, which those constructors fill in.
    others, notes
        Only for a store's `evaluate`: further configurations to score, and sentences on how all were chosen.
    calibrated
        Where `identify` keeps its last gallery.

    Examples
    --------
    >>> import pandas as pd
    >>> labels = pd.DataFrame({"subject": ["ann", "ann", "bob"]}, index=["a", "b", "c"])
    >>> collection = Collection.from_arrays({"signature": np.ones((3, 8, 2, 48), int)}, labels)
    >>> len(collection), collection.labels
    (3, ['subject'])
    """

    others: Sequence[SequenceSet] = ()
    notes: Sequence[str] = ()
    calibrated: dict[Hashable, Watchlist] = field(default_factory=dict)

    @classmethod
    def from_embeddings(
        cls, vectors: ArrayLike, labels: LabelsGiven = None, *, part_axis: int | None = None
    ) -> Collection:
        """Make a collection of vectors from elsewhere, such as a neural network's.

        Its matchers are `cosine`, which is the default, `euclidean` and `learned`.

        Parameters
        ----------
        vectors : array_like, shape (sequences, features)
            Finite numbers of either sign. With `part_axis`, there are three axes.
        labels : DataFrame, mapping of columns, or list
            A row for each sequence, and a column for each label, with the ids as the index. A plain list gives the
            label "subject". If both have ids, rows are paired by id, and otherwise by position. The labels
            may be left out if `vectors` is an xarray whose coordinates hold them.
        part_axis : {1, 2}, optional
            The axis that counts the parts, if each sequence has a vector for each part of the body. It is 2 for
            OpenGait's (sequence, channel, part). A distance is then the mean over the parts.

        Returns
        -------
        Collection

        Examples
        --------
        >>> vectors = [[1.0, -2.0], [1.1, -2.0], [-3.0, 0.5], [-3.0, 0.6]]
        >>> labels = {"subject": ["ann", "ann", "bob", "bob"], "take": [1, 2, 1, 2]}
        >>> ts.Collection.from_embeddings(vectors, labels).evaluate(gallery={"take": 1}).rank(1)
        100.0
        """
        from gpu_topsig.recognition.embeddings import Embeddings, checked_embeddings, labels_for

        table = labels_for(vectors, labels)
        parameters, columns = checked_embeddings(vectors, table.index.tolist(), part_axis)
        method = Embeddings()
        return cls.in_memory(Configuration(method, method.version, parameters), method.name, columns, table)

    @classmethod
    def from_distances(cls, matrix: ArrayLike, labels: LabelsGiven = None) -> Collection:
        """Make a collection of sequences whose distances were computed elsewhere.

        Its one matcher, `precomputed`, looks them up. It has no templates, so the nearest neighbour decides.

        Parameters
        ----------
        matrix : array_like, shape (probes, gallery)
            The distance from each row's sequence to each column's. Lower is nearer, and infinity never matches.
            A plain array is square, with one order on both axes. A DataFrame or an xarray is read by its ids, and
            may have other sequences in its rows than in its columns.
        labels : DataFrame, mapping of columns, or list
            As for `from_embeddings`. If the rows and the columns differ, it is a DataFrame with the ids of both.

        Returns
        -------
        Collection

        Examples
        --------
        >>> walks = ts.Collection.from_distances([[0, 1, 5], [1, 0, 4], [5, 4, 0]], ["ann", "ann", "bob"])
        >>> walks.query("2", k=1)[["sequence", "distance"]].values.tolist()
        [['1', 4.0]]
        """
        from gpu_topsig.recognition.precomputed import checked_distances

        method, table = checked_distances(matrix, labels)
        configuration = Configuration(method, method.version, method.parameters())
        return cls.in_memory(configuration, method.name, method.stored(), table)

    @classmethod
    def from_arrays(
        cls,
        columns: Columns | ArrayLike,
        labels: pd.DataFrame,
        method: MethodChoice = DEFAULT_METHOD,
        **parameters: object,
    ) -> Collection:
        """Make a collection of a method's arrays that were computed elsewhere.

        Parameters
        ----------
        columns : dict of str to ndarray
            The arrays that matchers will compare, by the method's names for them, with a row for each sequence.
            A plain array (sequence, feature), alone or under a name, goes to `from_embeddings`.
        labels : DataFrame
            A row for each sequence, and a column for each label. Its index gives the ids. All become text.
            Rows are paired as by `from_embeddings`.
        method : str or subclass of Method, optional
            The method whose arrays they are. The default is the same as for `run`.
        **parameters
            The method's parameters that they were computed with, where those are not the defaults.

        Returns
        -------
        Collection

        Examples
        --------
        >>> import pandas as pd
        >>> labels = pd.DataFrame({"subject": ["ann", "ann", "bob"]})
        >>> Collection.from_arrays({"signature": np.ones((3, 8, 2, 8), int)}, labels, windows=4).name
        'windows=4'
        """
        from gpu_topsig.recognition.embeddings import labels_for_arrays, require_finite_counts

        if not isinstance(columns, Mapping):
            return cls.from_embeddings(columns, labels)
        first = next(iter(columns.values()), None)
        is_one_matrix = len(columns) == 1 and len(getattr(first, "shape", ())) == 2
        if is_one_matrix and method == DEFAULT_METHOD and not parameters:  # that method compares no flat vectors
            return cls.from_embeddings(cast("ArrayLike", first), labels)
        chosen = choose_method(method)
        configuration = Configuration(chosen, chosen.version, chosen.parameters.of(parameters))
        table = labels_for_arrays(columns, labels)
        arrays = {name: np.asarray(column) if hasattr(column, "dims") else column for name, column in columns.items()}
        collection = cls.in_memory(configuration, describe(parameters) or "defaults", arrays, table)
        require_finite_counts(arrays, configuration, collection.ids)
        return collection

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
    ) -> pd.DataFrame:
        """Find the stored sequences that are nearest to a probe. The search is exact.

        Parameters
        ----------
        probe : str, path, ndarray or list
            A stored id, which is left out of its own result; a path or an array of frames, which is computed
            with the store's parameters; or a list of those. For embeddings, an array is one new vector, or has
            a row for each of several.
        k : int, default 5
            How many neighbours to give for each probe.
        where : filter, optional
            Search only these sequences, such as `{"condition": "nm"}`.
        threshold : float, optional
            Add the column "accepted", which is false beyond this distance. It judges each comparison by itself, so
            a stranger has as many chances as there are entries. To turn strangers away, use `identify`.
        templates : str, optional
            A label, such as "subject". Its values are ranked, by their mean signatures, in place of sequences.
        matcher : str, path, Matcher or subclass of Matcher, optional
            How to compare: a name, a fitted matcher or its file, or a class. By default, the method's first.
        options : mapping, optional
            The matcher's options.
        device : {'auto', 'cpu', 'gpu'}, default 'auto'
            Where to compute.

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
        >>> people = ts.Collection.from_embeddings([[1, 0], [0, -1]], ["ann", "bob"])
        >>> people.query(np.array([0.1, -0.9]), k=1)["subject"].tolist()
        ['bob']
        """
        from gpu_topsig.recognition.search.index import Index

        index = Index(self, self._matcher(matcher, options, device), where)
        return index.query(probe, k, threshold=threshold, templates=templates)

    def identify(
        self,
        probes: Probe,
        *,
        where: Filter = None,
        strangers: float = 0.01,
        cohort: Filter = None,
        target: str = "subject",
        matcher: MatcherChoice = None,
        options: Mapping[str, object] | None = None,
        device: DeviceChoice = "auto",
    ) -> pd.DataFrame:
        """Name the person in each probe, or say that they are unknown.

        The first call calibrates the gallery, and later ones use that again for as long as it is the same gallery.

        Parameters
        ----------
        probes : str, path, ndarray or list
            As for `query`. A stored probe never meets its own recording in the gallery.
        where : filter, optional
            The gallery: the sequences of the people who can be named. By default, everyone but the cohort.
        strangers : float, default 0.01
            The share of people who are not enrolled that may be given a name, by a search of the whole gallery.
            1% needs 99 recordings, counting up to two of each person.
        cohort : filter, optional
            Sequences of other people, who make up those numbers for a small gallery, and are never named.
        target : str, default 'subject'
            The label that holds the names.
        matcher, options, device
            As for `query`. People whom a matcher was fitted on do not count toward those numbers.

        Returns
        -------
        pandas.DataFrame
            A row for each probe, in order. "subject" is the name, and is missing where the person is unknown.
            "p_stranger" is the share of strangers who would stand out as much. The "nearest" enrolled person and the
            "runner_up" follow with their distances, and then the "margin" by which the nearest stands out.
            A long recording has a row for each pass, with its "first_frame" and "last_frame".

        Examples
        --------
        >>> rng = np.random.default_rng(0)
        >>> builds = rng.normal(size=(61, 32))
        >>> vectors = builds[:60].repeat(2, axis=0) + rng.normal(0, 0.1, (120, 32))
        >>> people = ts.Collection.from_embeddings(vectors, [f"p{row // 2}" for row in range(120)])
        >>> people.identify([builds[7], builds[60]])["subject"].fillna("unknown").tolist()
        ['p7', 'unknown']
        """
        from gpu_topsig.recognition.search.watchlist import identify

        return identify(
            self,
            self._matcher(matcher, options, device),
            probes,
            where=where,
            cohort=cohort,
            target=target,
            strangers=strangers,
            calibrated=self.calibrated,
        )

    def load(
        self,
        where: Filter = None,
        *,
        matcher: MatcherChoice = None,
        options: Mapping[str, object] | None = None,
        device: DeviceChoice = "auto",
    ) -> Index:
        """Read sequences into the device's memory once, for many queries.

        Parameters
        ----------
        where : filter, optional
            Load only these sequences.
        matcher, options, device
            As for `query`.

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

        return Index(self, self._matcher(matcher, options, device), where).load()

    def distances(
        self,
        first: Sequence[str] | Filter = None,
        second: Sequence[str] | Filter = None,
        *,
        matcher: MatcherChoice = None,
        options: Mapping[str, object] | None = None,
        device: DeviceChoice = "auto",
        client: Client | None = None,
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

        Returns
        -------
        pandas.DataFrame of float32, shape (first, second)
            Labelled with the ids.

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").distances({"subject": "001"}, {"take": ["01", "02"]}).shape
        (4, 8)
        >>> people = ts.Collection.from_embeddings([[3, 0], [0, -4]], ["ann", "bob"])
        >>> people.distances(matcher="euclidean").to_numpy().tolist()
        [[0.0, 5.0], [5.0, 0.0]]
        """
        from gpu_topsig.recognition.search.index import distance_table

        return distance_table(self, self._matcher(matcher, options, device, client), first, second)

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

        reader = self._require_frame_reader() if frames else None
        chosen = self._matcher(matcher, options, device)
        explanation = explain_query(self, chosen, probe, other, where=where, templates=templates, target=target)
        return with_frames(explanation, reader) if reader else explanation

    def fit(
        self,
        matcher: MatcherChoice = "learned",
        *,
        where: Filter = None,
        target: str | None = None,
        options: Mapping[str, object] | None = None,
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

        Returns
        -------
        Matcher
            Give it to `query` as `matcher=`, or `save` it and give the path.

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").fit(where={"subject": ["001", "002"]})
        <Matcher learned for gait, fitted on 8 sequences>
        >>> ts.Collection.from_embeddings([[1, 0], [2, 0], [0, -1]], ["ann", "ann", "bob"]).fit()
        <Matcher learned for embeddings, fitted on 3 sequences>
        """
        from gpu_topsig.recognition.evaluate.trials import fit

        return fit(self, self._matcher(matcher, options, "cpu"), target, where)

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
        partition: str | os.PathLike[str] | None = None,
        strangers: float | None = None,
        short: ShortChoice = "keep",
        device: DeviceChoice = "auto",
        client: Client | None = None,
        report: str | os.PathLike[str] | None = None,
        misses: int | None = None,
        report_frames: bool = False,
    ) -> Evaluation:
        """Measure how often a matcher recognises probes from a gallery of enrolled sequences.

        If several of a store's configurations fit the protocol and your choice, each is scored.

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
        partition : path, optional
            One of OpenGait's partition files. The people that it lists to test and to learn from take the place of the
            protocol's own.
        strangers : float, optional
            Add the open-set rate to the summary: how many probes a whole search names rightly, when it may give a name
            to this share of strangers, such as 0.01.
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

        Returns
        -------
        Evaluation
            The rates, the curves and every trial.

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": ["01", "02"]}).rank(1)
        100.0
        """
        from gpu_topsig.recognition.evaluate.protocols import load_protocol
        from gpu_topsig.recognition.scoring import evaluate_grid

        misses = self._check_report(report, misses, report_frames)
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
        evaluation = evaluate_grid(
            [self, *self.others],
            rules.grouped(group),
            self.notes,
            matcher=matcher,
            options=options,
            select=select,
            short=short,
            device=device,
            client=client,
        )
        if report is not None:
            from gpu_topsig.plots.report import write_report

            write_report(evaluation, report, misses=misses, frames=report_frames)
        return evaluation

    def features(
        self,
        where: Filter = None,
        *,
        matcher: MatcherChoice = None,
        options: Mapping[str, object] | None = None,
    ) -> xr.DataArray:
        """Give each sequence's vector as a matcher sees it, ready for scikit-learn, UMAP or PyTorch.

        A sequence whose direction is unknown is mirrored if that makes it face as the store's others do.

        Parameters
        ----------
        where : filter, optional
            Give only these sequences. By default, all that have results.
        matcher, options
            As for `query`. A matcher that has no vectors, such as `bottleneck`, is refused.

        Returns
        -------
        xarray.DataArray of float32, shape (sequence, feature)
            Its coordinates are the ids and the labels, and its `values` are a NumPy array.

        Examples
        --------
        >>> features = ts.open_store("topsig-demo/walks.zarr").features({"take": "01"}, matcher="angle")
        >>> features.shape, features["subject"].values.tolist()
        ((4, 768), ['001', '002', '003', '004'])
        >>> ts.Collection.from_embeddings([[2, 0], [0, -4]], ["ann", "bob"]).features().values.tolist()
        [[1.0, 0.0], [0.0, -1.0]]
        """
        from gpu_topsig.recognition.explore.features import feature_array

        return feature_array(self, self._matcher(matcher, options, "cpu"), where)

    def map(
        self,
        where: Filter = None,
        *,
        matcher: MatcherChoice = None,
        options: Mapping[str, object] | None = None,
        perplexity: float | None = None,
        seed: int = 0,
        device: DeviceChoice = "auto",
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

        Returns
        -------
        pandas.DataFrame
            A row for each sequence, by id: its place "x" and "y", its labels and its facts.

        Examples
        --------
        >>> points = ts.open_store("topsig-demo/walks.zarr").map()
        >>> len(points), list(points)[:3]
        (16, ['x', 'y', 'subject'])
        >>> list(ts.Collection.from_embeddings([[1, 0], [2, 1], [0, -1]], ["ann", "ann", "bob"]).map())
        ['x', 'y', 'subject']
        """
        from gpu_topsig.recognition.explore.maps import map_table

        return map_table(self, self._matcher(matcher, options, device), where, perplexity, seed)

    def mistakes(
        self,
        where: Filter = None,
        *,
        target: str | None = None,
        matcher: MatcherChoice = None,
        options: Mapping[str, object] | None = None,
        device: DeviceChoice = "auto",
    ) -> pd.DataFrame:
        """List what is probably wrong in the data set: duplicates, wrong labels, inputs of poor quality, and outliers.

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
        >>> vectors = np.eye(2).repeat(6, axis=0) + np.random.default_rng(0).normal(0, 0.05, (12, 2))
        >>> people = ts.Collection.from_embeddings(vectors, ["ann"] * 5 + ["bob"] * 7)
        >>> people.mistakes(matcher="euclidean")[["sequence", "kind", "suggested"]].values.tolist()
        [['5', 'wrong label', 'ann']]
        """
        from gpu_topsig.recognition.explore.mistakes import mistake_table

        return mistake_table(self, self._matcher(matcher, options, device), target, where)

    def __repr__(self) -> str:
        labels = ", ".join(self.labels) or "nothing"
        return f"<Collection of {len(self):,} sequences ({self.name}), labelled by {labels}>"

    def _matcher(
        self,
        choice: MatcherChoice,
        options: Mapping[str, object] | None,
        device: DeviceChoice,
        client: Client | None = None,
    ) -> Matcher:
        from gpu_topsig.recognition.matchers import matcher_for

        return matcher_for(self, choice, options, device, client)

    def _check_report(self, report: str | os.PathLike[str] | None, misses: int | None, frames: bool) -> int | None:
        """Refuse a report that cannot be written, before an evaluation that may be long. Give the misses to draw."""
        if report is None:
            if frames or misses:
                asked = "Frames are shown" if frames else "Misses are drawn"
                raise InputError(f"{asked} in the report, so name a file for that too.")
            return None
        from gpu_topsig.plots.report import misses_to_draw, require_html_name
        from gpu_topsig.sweep.revisit import require_frames

        if frames:
            self._require_frame_reader()
            require_frames(self.method)
        require_html_name(report)
        return misses_to_draw(misses, frames)

    def _require_frame_reader(self) -> FrameReader:
        reader = self.frame_reader()
        if reader is None:
            raise InputError("Only a store knows where its frames are. Ask for none.")
        return reader
