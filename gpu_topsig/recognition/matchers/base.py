"""The classes that a matcher is built on.

A matcher is used in these steps:

1. `prepare` turns stored arrays into features, once for each sequence.
2. If the matcher learns, `fit` is given training rows.
3. For each split of a protocol, `enrol` makes a gallery.
4. `score` compares the split's probes with that gallery.

Rows travel as *columns*: a dictionary of arrays that each have a row for every sequence. Classes are whole
numbers from 0, with none unused.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Final, Generic, Literal, TypeAlias, TypeVar, cast, get_args

import numpy as np

from gpu_topsig.backend.devices import CPU, Device, to_host
from gpu_topsig.columns import Columns, Ragged, offsets_of
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Method
from gpu_topsig.methods.parameters import Parameters
from gpu_topsig.recognition.matchers import files

if TYPE_CHECKING:
    from distributed import Client


MethodParameters = TypeVar("MethodParameters", bound=Parameters)
MatcherOptions = TypeVar("MatcherOptions", bound=Parameters)

# Whether a probe is compared with each class's mean, or with its nearest member.
Nearest: TypeAlias = Literal["template", "neighbour"]
NEAREST = get_args(Nearest)
TEMPLATE: Final = "template"
NEIGHBOUR: Final = "neighbour"

# A column added to prepared rows during an evaluation. Equal numbers mean equal rows, so a matcher may
# remember by them what it has computed in earlier splits.
KEY = "key"


@dataclass(frozen=True)
class Gallery:
    """What `Matcher.enrol` returns. Its entries are templates, single sequences, or a classifier's classes.

    Parameters
    ----------
    classes : ndarray of int, shape (entries,)
        The class of each entry.
    model : object
        Whatever the matcher's `score` needs.

    Examples
    --------
    >>> Gallery(classes=np.array([0, 0, 1]), model={"lengths": np.array([1.0, 1.2, 3.0])}).classes.tolist()
    [0, 0, 1]
    """

    classes: np.ndarray
    model: Any


class Matcher(ABC, Generic[MethodParameters, MatcherOptions]):
    """Scores probes against a gallery. Subclass it for a classifier, and `DistanceMatcher` for a distance.

    A subclass sets `name`, and defines `enrol` and `score`. Give the class as `matcher=`, and it is constructed
    for you. A subclass may replace a property, such as `arrays`, with a plain attribute. For a type checker, it
    may name the types of `parameters` and `options` in brackets.

    Parameters
    ----------
    method : Method
        The method whose arrays it compares.
    parameters : Parameters
        The parameters that those arrays were computed with.
    options : Parameters, optional
        An instance of its `Options`. By default each option has its default value.
    device : Device, default the CPU
        Where it may compute.
    client : distributed.Client, optional
        A cluster that it may share costly work with.

    Attributes
    ----------
    name : str
        What `matcher=` and results call it.
    Options : type
        A subclass of `Parameters`, whose fields users set with `options=` or `--option`.
    learns : bool
        Whether `fit` must come before `enrol`.
    version : int
        Raise it when `state` changes its meaning. A saved matcher is read by the class of its own name and version.
    state : dict of str to ndarray
        All that `fit` learns, and all that `save` keeps.
    fitted_on : sequence of str
        The ids of the sequences that a store's `fit` trained it on.
    fitted_hashes : mapping of str to list of int
        Those sequences' hashes, by which it knows them under any id.

    Examples
    --------
    >>> from sklearn.naive_bayes import MultinomialNB
    >>> class Bayes(Matcher):
    ...     name = "bayes"
    ...
    ...     def prepare(self, stored):
    ...         return {"counts": stored["signature"].reshape(len(stored["signature"]), -1)}
    ...
    ...     def enrol(self, gallery, classes, nearest):
    ...         model = MultinomialNB().fit(gallery["counts"], classes)
    ...         return Gallery(model.classes_, model)
    ...
    ...     def score(self, gallery, probes):
    ...         return -gallery.model.predict_log_proba(probes["counts"])
    >>> ts.open_store("topsig-demo/walks.zarr").evaluate(matcher=Bayes, gallery={"take": "01"}).matcher
    'bayes'
    """

    name: ClassVar[str]
    Options: ClassVar[type[Parameters]] = Parameters
    learns: ClassVar[bool] = False
    version: ClassVar[int] = 1

    def __init__(
        self,
        method: Method[MethodParameters],
        parameters: MethodParameters,
        options: MatcherOptions | None = None,
        device: Device = CPU,
        client: Client | None = None,
    ) -> None:
        self.method = method
        self.parameters = parameters
        self.options = cast(MatcherOptions, options or self.Options())
        self.device = device
        self.client = client
        self.state: dict[str, np.ndarray] = {}
        self.fitted_on: Sequence[str] = ()
        self.fitted_hashes: Mapping[str, list[int]] = {}

    def __repr__(self) -> str:
        fitted = f", fitted on {len(self.fitted_on):,} sequences" if self.state else ""
        return f"<Matcher {self.name} for {self.method.name}{fitted}>"

    @property
    def arrays(self) -> Sequence[str]:
        """The names of the stored arrays that `prepare` is given. By default they are `Method.compared`."""
        return self.method.compared

    @cached_property
    def exact_ranks(self) -> int | None:
        """How many of the nearest classes `score` is exact for. By default it is None, which means all."""
        return None

    @property
    def makes_templates(self) -> bool:
        """Whether `enrol` can average sequences. It is true of a `DistanceMatcher` that defines `templates`."""
        return isinstance(self, DistanceMatcher) and type(self).templates is not DistanceMatcher.templates

    def prepare(self, stored: Columns) -> Columns:
        """Compute each row's features, from that row alone.

        Rows come in batches, so only the features need to fit in memory.

        Parameters
        ----------
        stored : dict of str to column
            Some rows of the stored arrays that `arrays` names.

        Returns
        -------
        dict of str to column
            Any arrays, with a row for each of those. By default they are the stored ones.
        """
        return stored

    def mirror(self, prepared: Columns) -> Columns | None:
        """Give the features of the rows' mirror images, which are tried where a sequence may face either way.

        Parameters
        ----------
        prepared : dict of str to column
            Rows from `prepare`.

        Returns
        -------
        dict of str to column, or None
            The same columns for the mirror images. By default it is None, and no image is tried.
        """
        return None

    def fit(self, training: Columns, classes: np.ndarray) -> None:
        """Learn from labelled rows, and replace `state` with what was learned. It is called only if `learns` is true.

        Parameters
        ----------
        training : dict of str to column
            Rows from `prepare`. They are never probes.
        classes : ndarray of int, shape (rows,)
            Each row's class. These need not be the gallery's classes.
        """
        return

    @abstractmethod
    def enrol(self, gallery: Columns, classes: np.ndarray, nearest: Nearest) -> Gallery:
        """Make a gallery from one split's enrolled rows.

        Parameters
        ----------
        gallery : dict of str to column
            Rows from `prepare`.
        classes : ndarray of int, shape (rows,)
            Each row's class. For `templates`, each view of a class counts as a class here.
        nearest : {'template', 'neighbour'}
            The protocol's choice of a class's mean or its nearest member. A classifier ignores it.

        Returns
        -------
        Gallery
            It has at least one entry for each class.
        """

    @abstractmethod
    def score(self, gallery: Gallery, probes: Columns) -> np.ndarray:
        """Compare probes with a gallery's entries.

        Parameters
        ----------
        gallery : Gallery
            What `enrol` returned.
        probes : dict of str to column
            Rows from `prepare`.

        Returns
        -------
        ndarray, shape (probes, entries)
            Distances. Lower is nearer, and they may be negative or infinite.
        """

    def vectors(self, prepared: Columns) -> np.ndarray | None:
        """Give each row's features as one vector, for a store's `features`. It comes after `fit`.

        Parameters
        ----------
        prepared : dict of str to column
            Rows from `prepare` or `mirror`.

        Returns
        -------
        ndarray of shape (rows, features), or None
            By default, the columns side by side: the prepared ones or, for a `DistanceMatcher`, the encoded ones.
            It is None if they are ragged or are not numbers.
        """
        return _side_by_side(prepared)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a fitted matcher as plain arrays, for `query(matcher=path)`.

        The file can be used with any store whose method lists this class in `Method.matchers`.

        Parameters
        ----------
        path : str or path
            The file to write, in NumPy's `.npz` format. Its folder is made if need be.

        Examples
        --------
        >>> store = ts.open_store("topsig-demo/walks.zarr")
        >>> store.fit("learned", where={"subject": {"from": "002"}}).save("matcher.npz")
        >>> len(store.query("001/nm-01/090", k=3, matcher="matcher.npz"))
        3
        """
        if not self.state:
            raise InputError(f"The matcher {self.name} has not been fitted, so there is nothing to save.")
        header = files.Header(
            matcher=self.name,
            matcher_version=self.version,
            method=self.method.name,
            parameters=self.parameters.settings(),
            options=self.options.settings(),
            fitted_on=list(self.fitted_on),
            fitted_hashes=dict(self.fitted_hashes),
        )
        files.write(path, header, self.state)


class DistanceMatcher(Matcher[MethodParameters, MatcherOptions]):
    """A distance between sequences, which `query` and `distances` can use as well as `evaluate`.

    A subclass needs only `name` and `distances`.

    Parameters
    ----------
    method, parameters, options, device, client
        As for `Matcher`. Give the class as `matcher=`, and it is constructed for you.

    Examples
    --------
    >>> class Manhattan(DistanceMatcher):
    ...     name = "manhattan"
    ...
    ...     def distances(self, first, second):
    ...         differences = first["signature"][:, None] - second["signature"]
    ...         return np.abs(differences).sum(axis=(2, 3, 4))
    >>> store = ts.open_store("topsig-demo/walks.zarr")
    >>> store.query("001/nm-01/090", k=2, matcher=Manhattan)["rank"].tolist()
    [1, 2]
    >>> store.evaluate(matcher=Manhattan, gallery={"take": "01"}).matcher
    'manhattan'
    """

    @cached_property
    def parts(self) -> Sequence[str]:
        """The names of the terms that `shares` divides a distance into. By default there are none."""
        return ()

    def templates(self, gallery: Columns, classes: np.ndarray) -> Columns | None:
        """Average each class's rows into one.

        Parameters
        ----------
        gallery : dict of str to column
            Rows from `prepare`.
        classes : ndarray of int, shape (rows,)
            Each row's class.

        Returns
        -------
        dict of str to column, or None
            A prepared row for each class. By default it is None, and the nearest neighbour decides.
        """
        return None

    def encode(self, prepared: Columns) -> Columns:
        """Put rows in the form that `distances`, `lower_bounds` and `shares` take.

        Unlike `prepare`, it comes after `fit`. It may use `state`, and move the rows to `device`.

        Parameters
        ----------
        prepared : dict of str to column
            Rows from `prepare`, `mirror` or `templates`.

        Returns
        -------
        dict of str to column
            Any arrays, with a row for each of those. By default they are the prepared ones.
        """
        return prepared

    @abstractmethod
    def distances(self, first: Columns, second: Columns) -> np.ndarray:
        """Compute the distance from each of some rows to each of some others.

        Parameters
        ----------
        first, second : dict of str to column
            Rows from `encode`.

        Returns
        -------
        ndarray, shape (rows of first, rows of second)
            Lower is nearer.
        """

    def lower_bounds(self, first: Columns, second: Columns) -> np.ndarray | None:
        """Compute quick estimates that are never above the exact distances, so that a search can skip most rows.

        Parameters
        ----------
        first, second : dict of str to column
            Rows from `encode`.

        Returns
        -------
        ndarray of shape (rows of first, rows of second), or None
            By default it is None, and every distance is computed.
        """
        return None

    def shares(self, probe: Columns, rows: Columns) -> np.ndarray | None:
        """Divide one probe's distance from each row into its `parts`, to full precision.

        Parameters
        ----------
        probe : dict of str to column
            One row from `encode`.
        rows : dict of str to column
            Rows from `encode`.

        Returns
        -------
        ndarray of shape (rows, parts), or None
            Terms that add up to each distance. By default it is None, and a query shows no shares.
        """
        return None

    def enrol(self, gallery: Columns, classes: np.ndarray, nearest: Nearest) -> Gallery:
        templates = self.templates(gallery, classes) if nearest == TEMPLATE else None
        if templates is None:
            return Gallery(classes, self.encode(gallery))
        return Gallery(np.arange(classes.max() + 1), self.encode(templates))

    def score(self, gallery: Gallery, probes: Columns) -> np.ndarray:
        return self.distances(self.encode(probes), gallery.model)

    def vectors(self, prepared: Columns) -> np.ndarray | None:
        return _side_by_side(self.encode(prepared))


def class_means(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Average the rows of `values` that have each of the `classes`, as a subclass's `templates` may.

    >>> class_means(np.array([1, 10, 3]), np.array([0, 1, 0])).tolist()
    [2.0, 10.0]
    """
    from scipy.sparse import csr_array

    rows = np.arange(len(classes))
    members = csr_array((np.ones(len(classes)), (classes, rows)))
    sums = members @ values.reshape(len(classes), -1)  # several times quicker than np.add.reduceat on long rows
    sums /= np.bincount(classes)[:, None]
    return sums.reshape(-1, *values.shape[1:])


def class_minima(distances: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """From `distances` (probe, entry) and the entries' `classes`, find each probe's least distance to each class.

    >>> class_minima(np.array([[4, 9, 2]]), np.array([0, 1, 0])).tolist()
    [[2, 9]]
    """
    order = np.argsort(classes, kind="stable")
    starts = offsets_of(np.bincount(classes))[:-1]
    return np.minimum.reduceat(distances[:, order], starts, axis=1)


def _side_by_side(columns: Columns) -> np.ndarray | None:
    """All the numbers of each row as one vector, if every column is an array of numbers."""
    if any(isinstance(column, Ragged) or column.dtype.kind not in "biuf" for column in columns.values()):
        return None
    return np.hstack([to_host(column).reshape(len(column), -1) for column in columns.values()])
