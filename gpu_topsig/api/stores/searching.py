"""Searches a store for the sequences that are nearest to a probe."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from gpu_topsig.api.stores.opened import OpenedStore
from gpu_topsig.backend.devices import DeviceChoice

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

    from gpu_topsig.recognition.explanation import Explanation
    from gpu_topsig.recognition.filters import Filter
    from gpu_topsig.recognition.index import Index, Probe
    from gpu_topsig.recognition.matchers import MatcherChoice
    from gpu_topsig.recognition.matchers.base import Matcher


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
        from gpu_topsig.recognition.index import Index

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
        from gpu_topsig.recognition.explaining import explain_query, with_frames
        from gpu_topsig.sweep.frames import FrameReader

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
        from gpu_topsig.recognition.choices import narrowed_by_matcher
        from gpu_topsig.recognition.fitting import fit
        from gpu_topsig.recognition.matchers import matcher_for

        # A fitted matcher is bound to all of its configuration's parameters, so none is chosen for the user.
        self._require_known(choice)
        collection = self._collection(narrowed_by_matcher(self._store, choice, matcher))
        return fit(collection, matcher_for(collection, matcher, options, "cpu"), target, where)
