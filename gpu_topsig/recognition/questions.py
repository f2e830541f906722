"""What users ask of a `Collection`. Each method is a store's of the same name, for sequences in memory.

The modules that answer import `collection`, so they are imported late.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from gpu_topsig.recognition.collection import Collection
    from gpu_topsig.recognition.evaluation import Evaluation
    from gpu_topsig.recognition.filters import Filter
    from gpu_topsig.recognition.matchers import MatcherChoice
    from gpu_topsig.recognition.matchers.base import Matcher, Nearest
    from gpu_topsig.recognition.probes import Probe
    from gpu_topsig.recognition.protocols import ProtocolChoice, TrainChoice

    Options = Mapping[str, object] | None


class Questions:
    """The base of `Collection`, with the methods that compare its sequences."""

    def evaluate(
        self,
        protocol: ProtocolChoice = "filter",
        *,
        matcher: MatcherChoice = None,
        options: Options = None,
        nearest: Nearest | None = None,
        target: str | None = None,
        group: str | None = None,
        select: Filter = None,
        gallery: Filter = None,
        probe: Filter = None,
        train: TrainChoice = None,
    ) -> Evaluation:
        """Measure how often a matcher recognises probes from a gallery of enrolled sequences.

        Parameters
        ----------
        protocol, matcher, options, nearest, target, group, select, gallery, probe, train
            As for a store's `evaluate`.

        Returns
        -------
        Evaluation

        Examples
        --------
        >>> walks = ts.Collection.from_embeddings(ts.open_store("topsig-demo/walks.zarr").features())
        >>> walks.evaluate(gallery={"take": ["01", "02"]}, matcher="euclidean").rank(1)
        100.0
        """
        from gpu_topsig.recognition.protocols import load_protocol
        from gpu_topsig.recognition.scoring import evaluate

        rules = load_protocol(protocol, nearest=nearest, target=target, gallery=gallery, probe=probe, train=train)
        return evaluate(cast("Collection", self), rules.grouped(group), matcher=matcher, options=options, select=select)

    def query(
        self,
        probe: Probe,
        k: int = 5,
        *,
        where: Filter = None,
        threshold: float | None = None,
        templates: str | None = None,
        matcher: MatcherChoice = None,
        options: Options = None,
    ) -> pd.DataFrame:
        """Find the sequences that are nearest to a probe.

        Parameters
        ----------
        probe : str, list of str, or ndarray
            An id or several. For embeddings, an array is one new vector, or has a row for each of several.
        k, where, threshold, templates, matcher, options
            As for a store's `query`.

        Returns
        -------
        pandas.DataFrame
            A row for each probe and neighbour.

        Examples
        --------
        >>> people = ts.Collection.from_embeddings([[1, 0], [0, -1]], ["ann", "bob"])
        >>> people.query(np.array([0.1, -0.9]), k=1)["subject"].tolist()
        ['bob']
        """
        from gpu_topsig.recognition.index import Index

        index = Index(*self._with_matcher(matcher, options), where)
        return index.query(probe, k, threshold=threshold, templates=templates)

    def distances(
        self,
        first: Sequence[str] | Filter = None,
        second: Sequence[str] | Filter = None,
        *,
        matcher: MatcherChoice = None,
        options: Options = None,
    ) -> pd.DataFrame:
        """Give the distances between some sequences and some others.

        Parameters
        ----------
        first, second, matcher, options
            As for a store's `distances`.

        Returns
        -------
        pandas.DataFrame of float32, shape (first, second)

        Examples
        --------
        >>> people = ts.Collection.from_embeddings([[3, 0], [0, -4]], ["ann", "bob"])
        >>> people.distances(matcher="euclidean").to_numpy().tolist()
        [[0.0, 5.0], [5.0, 0.0]]
        """
        from gpu_topsig.recognition.index import distance_table

        return distance_table(*self._with_matcher(matcher, options), first, second)

    def fit(
        self,
        matcher: MatcherChoice = "learned",
        *,
        where: Filter = None,
        target: str | None = None,
        options: Options = None,
    ) -> Matcher:
        """Fit a matcher to labelled sequences.

        Parameters
        ----------
        matcher, where, target, options
            As for a store's `fit`.

        Returns
        -------
        Matcher

        Examples
        --------
        >>> ts.Collection.from_embeddings([[1, 0], [2, 0], [0, -1]], ["ann", "ann", "bob"]).fit()
        <Matcher learned for embeddings, fitted on 3 sequences>
        """
        from gpu_topsig.recognition.fitting import fit

        return fit(*self._with_matcher(matcher, options), target, where)

    def features(self, where: Filter = None, *, matcher: MatcherChoice = None, options: Options = None) -> xr.DataArray:
        """Give each sequence's vector, as a matcher sees it.

        Parameters
        ----------
        where, matcher, options
            As for a store's `features`.

        Returns
        -------
        xarray.DataArray of float32, shape (sequence, feature)

        Examples
        --------
        >>> ts.Collection.from_embeddings([[2, 0], [0, -4]], ["ann", "bob"]).features().values.tolist()
        [[1.0, 0.0], [0.0, -1.0]]
        """
        from gpu_topsig.recognition.features import feature_array

        return feature_array(*self._with_matcher(matcher, options), where)

    def map(
        self,
        where: Filter = None,
        *,
        matcher: MatcherChoice = None,
        options: Options = None,
        perplexity: float | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """Lay the sequences out in a plane, for `plots.map`.

        Parameters
        ----------
        where, matcher, options, perplexity, seed
            As for a store's `map`.

        Returns
        -------
        pandas.DataFrame
            By id: "x", "y" and the labels.

        Examples
        --------
        >>> list(ts.Collection.from_embeddings([[1, 0], [2, 1], [0, -1]], ["ann", "ann", "bob"]).map())
        ['x', 'y', 'subject']
        """
        from gpu_topsig.recognition.maps import map_table

        return map_table(*self._with_matcher(matcher, options), where, perplexity, seed)

    def mistakes(
        self, where: Filter = None, *, target: str | None = None, matcher: MatcherChoice = None, options: Options = None
    ) -> pd.DataFrame:
        """List the likely mistakes: twins, wrong labels and outliers.

        Parameters
        ----------
        where, target, matcher, options
            As for a store's `mistakes`.

        Returns
        -------
        pandas.DataFrame
            A row for each mistake.

        Examples
        --------
        >>> vectors = np.eye(2).repeat(6, axis=0) + np.random.default_rng(0).normal(0, 0.05, (12, 2))
        >>> people = ts.Collection.from_embeddings(vectors, ["ann"] * 5 + ["bob"] * 7)
        >>> people.mistakes(matcher="euclidean")[["sequence", "kind", "suggested"]].values.tolist()
        [['5', 'wrong label', 'ann']]
        """
        from gpu_topsig.recognition.mistakes import mistake_table

        return mistake_table(*self._with_matcher(matcher, options), target, where)

    def _with_matcher(self, matcher: MatcherChoice, options: Options) -> tuple[Collection, Matcher]:
        from gpu_topsig.recognition.matchers import matcher_for

        collection = cast("Collection", self)
        return collection, matcher_for(collection, matcher, options)
