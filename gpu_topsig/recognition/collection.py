"""What users ask of a `Collection`. Each method is a store's of the same name, for sequences in memory.

The modules that answer import `collection`, so they are imported late.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpu_topsig.columns import Columns, dense, row_count
from gpu_topsig.errors import InputError, UnlikeSequencesError
from gpu_topsig.methods.base import FACTS, AnyMethod, Variable
from gpu_topsig.methods.parameters import Parameters, describe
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
from gpu_topsig.store.layout import OK, Configuration
from gpu_topsig.store.results import Results
from gpu_topsig.store.sources import Contents
from gpu_topsig.store.table import BLOCK, HEAVY_BLOCK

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
class Collection(Questions):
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

    configuration: Configuration
    name: str
    table: pd.DataFrame
    labels: list[str]
    read: Callable[[Iterable[str], np.ndarray], Columns]
    arrays: list[str]

    @classmethod
    def from_results(cls, results: Results) -> Collection:
        """Make a collection of one configuration of a store.

        Parameters
        ----------
        results : Results
            The reader of that configuration.

        Returns
        -------
        Collection
            Its arrays stay in the store until they are read.

        Examples
        --------
        >>> from gpu_topsig.store.root import Store
        >>> store = Store("topsig-demo/walks.zarr")
        >>> Collection.from_results(Results(store, store.choose({}))).ids[0]
        '001/nm-01/090'
        """
        return cls(
            configuration=results.configuration,
            name=results.store.describe(results.configuration),
            table=results.table,
            labels=results.label_names,
            read=results.read,
            arrays=list(results.configuration.variables),
        )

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
        return cls._in_memory(Configuration(method, method.version, parameters), method.name, columns, table)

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
        collection = cls._in_memory(configuration, describe(parameters) or "defaults", arrays, table)
        _require_finite_counts(arrays, configuration, collection.ids)
        return collection

    @classmethod
    def _in_memory(cls, configuration: Configuration, name: str, columns: Columns, labels: pd.DataFrame) -> Collection:
        if {len(column) for column in columns.values()} != {len(labels)}:
            raise InputError(f"Each array needs a row for each of the {len(labels):,} labelled ids.")
        return cls(
            configuration=configuration,
            name=name,
            table=labels.assign(status=OK),
            labels=list(labels),
            read=partial(_read_from_memory, columns),
            arrays=list(columns),
        )

    def __repr__(self) -> str:
        return (
            f"<Collection of {len(self):,} sequences ({self.name}), labelled by {', '.join(self.labels) or 'nothing'}>"
        )

    def __len__(self) -> int:
        return len(self.table)

    @property
    def method(self) -> AnyMethod:
        """The method whose arrays it holds."""
        return self.configuration.method

    @property
    def parameters(self) -> Parameters:
        """The parameters that the arrays were computed with."""
        return self.configuration.parameters

    @property
    def variables(self) -> dict[str, Variable]:
        """The descriptions of the method's arrays, as `read` gives them."""
        return self.configuration.variables

    @cached_property
    def ids(self) -> np.ndarray:
        """Each sequence's id."""
        return self.table.index.to_numpy(object)

    @cached_property
    def inputs(self) -> np.ndarray:
        """The id of the input that each sequence came from."""
        if not self.method.several:
            return self.ids
        return np.array([SEQUENCE_NUMBER.sub("", id) for id in self.ids], object)

    @cached_property
    def ok(self) -> np.ndarray:
        """Whether each sequence has a result."""
        return (self.table["status"] == OK).to_numpy()

    @cached_property
    def vanished(self) -> np.ndarray:
        """Whether each sequence's input was absent or unreadable when its source was last run."""
        if not self._has_recorded("vanished"):
            return np.zeros(len(self), bool)
        return self.column("vanished")

    @cached_property
    def moved(self) -> np.ndarray:
        """Whether each sequence has vanished and is stored again under another id, as after a folder is renamed."""
        gone = self.ok & self.vanished
        if not gone.any():
            return gone
        present = self.ok & ~self.vanished
        fingerprints = dense(self.read(["fingerprint"], np.arange(len(self)))["fingerprint"])
        contents = Contents.of(fingerprints)
        return gone & contents.among(contents[present])

    @cached_property
    def current(self) -> np.ndarray:
        """Whether each sequence has a result and an input, and so would be in a fresh sweep."""
        return self.ok & ~self.vanished

    @cached_property
    def short(self) -> np.ndarray:
        """Whether the method finds each sequence too short to trust."""
        short = self.method.is_short(self._facts) if self._facts else False
        return np.full(len(self), short)

    @cached_property
    def undirected(self) -> np.ndarray:
        """Whether each sequence may face either way, so that its mirror image should be tried too."""
        return self._may_face_either_way(self._facts, len(self))

    def undirected_among(self, computed: Columns) -> np.ndarray:
        """Say which of some new sequences may face either way.

        Parameters
        ----------
        computed : dict of str to column
            The method's arrays for sequences that were computed with this collection's parameters.

        Returns
        -------
        ndarray of bool, shape (sequences,)

        Examples
        --------
        >>> collection = ts.open_store("topsig-demo/walks.zarr").load().collection
        >>> collection.undirected_among(collection.read(["facts"], np.arange(2))).tolist()
        [False, False]
        """
        facts = {}
        if self.configuration.facts:
            facts = dict(zip(self.configuration.facts, dense(computed[FACTS]).T, strict=True))
        return self._may_face_either_way(facts, row_count(computed))

    def column(self, name: str) -> np.ndarray:
        """Give a label or a fact of every sequence.

        Parameters
        ----------
        name : str
            A column of `table`, "sequence" for the id, or "input" for the id of the input that it came from.

        Returns
        -------
        ndarray, shape (sequences,)
            A label is empty text where a sequence lacks it.

        Examples
        --------
        >>> collection = ts.open_store("topsig-demo/walks.zarr").load().collection
        >>> collection.column("take")[:2].tolist()
        ['01', '02']
        """
        if name in self.table:
            return self.table[name].to_numpy()
        if name == "sequence":
            return self.ids
        if name == "input":
            return self.inputs
        known = f"Their labels are {', '.join(self.labels)}" if self.labels else "They have no labels"
        raise InputError(f"No sequence has the label {name!r}. {known}; run again with --pattern or --labels for more.")

    def rows_of(self, ids: Sequence[str]) -> np.ndarray:
        """Find sequences by id.

        Parameters
        ----------
        ids : sequence of str
            Each must be the id of a sequence that has a result.

        Returns
        -------
        ndarray of int, shape (ids,)
            Their row numbers.

        Examples
        --------
        >>> collection = ts.open_store("topsig-demo/walks.zarr").load().collection
        >>> collection.rows_of(["001/nm-02/090"]).tolist()
        [1]
        """
        rows = self.table.index.get_indexer(ids)
        if (rows < 0).any():
            raise InputError(self._no_such_sequence(ids[rows.argmin()]))
        without_result = rows[~self.ok[rows]]
        if len(without_result):
            first = self.table.iloc[without_result[0]]
            raise InputError(f"{first.name} is {first['status']}. {first['reason']}")
        return rows

    def block_rows(self, names: Iterable[str]) -> int:
        """Say how many rows of some arrays to read at a time.

        Parameters
        ----------
        names : iterable of str
            The arrays that are read together.

        Returns
        -------
        int
            The rows in a whole number of the store's chunks.

        Examples
        --------
        >>> collection = ts.open_store("topsig-demo/walks.zarr").load().collection
        >>> collection.block_rows(["signature"]) > collection.block_rows(["bars"])
        True
        """
        variables = [self.variables[name] for name in names]
        if any(variable.ragged for variable in variables):
            return HEAVY_BLOCK if any(variable.heavy for variable in variables) else BLOCK
        row_values = sum(math.prod(variable.shape) for variable in variables)
        chunk_values = BLOCK * max(row_values, MIN_ROW_VALUES)
        return BLOCK * max(1, BLOCK_VALUES // chunk_values)

    def blocks(self, names: Sequence[str], rows: np.ndarray, scale: int = 1) -> Iterator[tuple[np.ndarray, Columns]]:
        """Read some rows of some arrays, a block at a time.

        Parameters
        ----------
        names : sequence of str
            The arrays to read.
        rows : ndarray of int
            The rows to read.
        scale : int, default 1
            A block has up to this many times `block_rows`.

        Yields
        ------
        rows : ndarray of int
            The block's rows.
        columns : dict of str to column
            Those rows of each array.

        Examples
        --------
        >>> collection = ts.open_store("topsig-demo/walks.zarr").load().collection
        >>> [columns["signature"].shape for rows, columns in collection.blocks(["signature"], np.arange(3))]
        [(3, 8, 2, 48)]
        """
        size = scale * self.block_rows(names)
        for start in range(0, len(rows), size):
            block = rows[start : start + size]
            yield block, self.read(names, block)

    @cached_property
    def _facts(self) -> dict[str, np.ndarray]:
        """The method's facts by name. Arrays from elsewhere have none."""
        return {name: self.column(name) for name in self.configuration.facts if self._has_recorded(name)}

    def _has_recorded(self, name: str) -> bool:
        """Whether the table has this column from a sweep, and not as a user's label of the same name."""
        return name in self.table and name not in self.labels

    def _may_face_either_way(self, facts: dict[str, np.ndarray], count: int) -> np.ndarray:
        either_way = self.method.may_face_either_way(facts, self.parameters) if facts else False
        return np.full(count, either_way)

    def _no_such_sequence(self, missing: str) -> str:
        """The message for an unknown id. If it is an input's, one of that input's sequences is the example."""
        examples = [id for id in self.ids if id.startswith(f"{missing}#")] or self.ids.tolist()
        hint = f" Ids look like {examples[0]!r}." if examples else ""
        return f"There is no sequence {missing!r}.{hint}"


def _require_finite_counts(columns: Columns, configuration: Configuration, ids: np.ndarray) -> None:
    """Where the method stores whole numbers, a NaN cannot be meant, and would pass for a distance or for a twin."""
    for name, variable in configuration.variables.items():
        column = columns.get(name)
        if isinstance(column, np.ndarray) and column.dtype.kind == "f" and np.issubdtype(variable.dtype, np.integer):
            finite = np.isfinite(column).all(axis=tuple(range(1, column.ndim)))
            if not finite.all():
                raise InputError(f"The array {name!r} holds NaN or infinity for: {some_of(ids[~finite].tolist())}.")


def _read_from_memory(columns: Columns, names: Iterable[str], rows: np.ndarray) -> Columns:
    names = list(names)
    missing = [name for name in names if name not in columns]
    if missing:
        raise InputError(f"This needs the array {missing[0]!r}, and was given only {', '.join(columns)}.")
    return {name: columns[name][rows] for name in names}


@contextmanager
def naming_incompatible(collection: Collection) -> Iterator[None]:
    """Add to an `UnlikeSequencesError` the ids of the sequences that differ from most."""
    try:
        yield
    except UnlikeSequencesError as error:
        message, array = error.args
        raise InputError(f"{message} {_which_differ(collection, array)}") from error


def _which_differ(collection: Collection, array: str) -> str:
    ids_by_value = defaultdict(list)
    for rows, stored in collection.blocks([array], np.flatnonzero(collection.current)):
        for sequence_id, value in zip(collection.ids[rows], stored[array], strict=True):
            ids_by_value[value.tobytes()].append(sequence_id)
    usual, *others = sorted(ids_by_value.values(), key=len, reverse=True)
    odd = [sequence_id for ids in others for sequence_id in ids]
    if not odd:
        return "It is a probe that is unlike the store's sequences."
    return f"Unlike the other {len(usual):,}, such as {usual[0]}, are: {some_of(odd)}."
