"""What users ask of a `Collection`. Each method is a store's of the same name, for sequences in memory.

The modules that answer import `collection`, so they are imported late.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpu_topsig.columns import Columns, dense
from gpu_topsig.errors import InputError
from gpu_topsig.methods.parameters import describe
from gpu_topsig.methods.registry import DEFAULT_METHOD, MethodChoice, choose_method
from gpu_topsig.recognition.embeddings import (
    EMBEDDING,
    Embeddings,
    LabelsGiven,
    embedding_columns,
    labels_for,
    labels_for_arrays,
    some_of,
)
from gpu_topsig.recognition.sequences import SequenceSet
from gpu_topsig.recognition.sequences import naming_incompatible as naming_incompatible
from gpu_topsig.store.layout import Configuration

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from gpu_topsig.recognition.evaluate.evaluation import Evaluation
    from gpu_topsig.recognition.evaluate.protocols import ProtocolChoice, TrainChoice
    from gpu_topsig.recognition.filters import Filter
    from gpu_topsig.recognition.matchers import MatcherChoice
    from gpu_topsig.recognition.matchers.base import Matcher, Nearest
    from gpu_topsig.recognition.search.probes import Probe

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
        from gpu_topsig.recognition.evaluate.protocols import load_protocol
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
        from gpu_topsig.recognition.search.index import Index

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
        from gpu_topsig.recognition.search.index import distance_table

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
        from gpu_topsig.recognition.explore.features import feature_array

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
        from gpu_topsig.recognition.explore.maps import map_table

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
        from gpu_topsig.recognition.explore.mistakes import mistake_table

        return mistake_table(*self._with_matcher(matcher, options), target, where)

    def _with_matcher(self, matcher: MatcherChoice, options: Options) -> tuple[Collection, Matcher]:
        from gpu_topsig.recognition.matchers import matcher_for

        collection = cast("Collection", self)
        return collection, matcher_for(collection, matcher, options)


BLOCK_VALUES = 1 << 24  # about how many numbers are read at a time
MIN_ROW_VALUES = 64  # smaller rows count as this size, which limits the rows in a block
SEQUENCE_NUMBER = re.compile(r"#\d+$")  # follows an input's id, where an input yields several sequences


@dataclass(repr=False)
class Collection(Questions, SequenceSet):
    """Labelled sequences to compare. Make one with `from_embeddings` or `from_arrays`.

    Like a store, it has `evaluate`, `query`, `distances`, `fit`, `features`, `map` and `mistakes`.

    Parameters
    ----------
    configuration : Configuration
        The method and the parameters that the arrays were computed with.
    name : str
        What results call that configuration.
    table : DataFrame
        A row for each sequence, by id: the labels, then the status and any facts.
    labels : list of str
        Which of the table's columns are labels.
    read : callable
        `read(names, rows)` gives those rows of the arrays with those names.
    results : Results, optional
        If they are a store's.
    arrays : list of str
        The names of the method's arrays that it has.

    Examples
    --------
    >>> import pandas as pd
    >>> labels = pd.DataFrame({"subject": ["ann", "ann", "bob"]}, index=["a", "b", "c"])
    >>> collection = Collection.from_arrays({"signature": np.ones((3, 8, 2, 48), int)}, labels)
    >>> len(collection), collection.labels
    (3, ['subject'])
    """

    @classmethod
    def from_embeddings(cls, vectors: ArrayLike, labels: LabelsGiven = None) -> Collection:
        """Make a collection of vectors from elsewhere, such as a neural network's.

        Its matchers are `cosine`, which is the default, `euclidean` and `learned`.

        Parameters
        ----------
        vectors : array_like, shape (sequences, features)
            Finite numbers of either sign. If a row has several dimensions, it is flattened.
        labels : DataFrame, mapping of columns, or list
            A row for each sequence, and a column for each label, with the ids as the index. A plain list gives the
            label "subject". If both have ids, rows are paired by id, and otherwise by position. The labels
            may be left out if `vectors` is an xarray whose coordinates hold them.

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
        table = labels_for(vectors, labels)
        columns = embedding_columns(vectors, table.index.tolist())
        method = Embeddings()
        parameters = method.parameters(features=dense(columns[EMBEDDING]).shape[1])
        return cls.in_memory(Configuration(method, method.version, parameters), method.name, columns, table)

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
        if not isinstance(columns, Mapping):
            return cls.from_embeddings(columns, labels)
        first = next(iter(columns.values()), None)
        is_one_matrix = len(columns) == 1 and len(getattr(first, "shape", ())) == 2
        if is_one_matrix and method == DEFAULT_METHOD and not parameters:  # that method compares no flat vectors
            return cls.from_embeddings(cast(ArrayLike, first), labels)
        chosen = choose_method(method)
        configuration = Configuration(chosen, chosen.version, chosen.parameters.of(parameters))
        table = labels_for_arrays(columns, labels)
        arrays = {name: np.asarray(column) if hasattr(column, "dims") else column for name, column in columns.items()}
        collection = cls.in_memory(configuration, describe(parameters) or "defaults", arrays, table)
        _require_finite_counts(arrays, configuration, collection.ids)
        return collection

    def __repr__(self) -> str:
        return (
            f"<Collection of {len(self):,} sequences ({self.name}), labelled by {', '.join(self.labels) or 'nothing'}>"
        )


def _require_finite_counts(columns: Columns, configuration: Configuration, ids: np.ndarray) -> None:
    """Where the method stores whole numbers, a NaN cannot be meant, and would pass for a distance or for a twin."""
    for name, variable in configuration.variables.items():
        column = columns.get(name)
        if isinstance(column, np.ndarray) and column.dtype.kind == "f" and np.issubdtype(variable.dtype, np.integer):
            finite = np.isfinite(column).all(axis=tuple(range(1, column.ndim)))
            if not finite.all():
                raise InputError(f"The array {name!r} holds NaN or infinity for: {some_of(ids[~finite].tolist())}.")
