"""Arrays and labels that were made elsewhere, checked and put in the form that a store would give.

Plain vectors become the one array of a method of their own, so that protocols and searches can use them.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np
import pandas as pd
import xxhash
from numpy.typing import ArrayLike

from gpu_topsig.backend.interchange import as_host_array
from gpu_topsig.columns import Columns, label_columns
from gpu_topsig.errors import InputError, warn
from gpu_topsig.methods.base import Context, Method, Variable
from gpu_topsig.methods.parameters import Parameters, parameter
from gpu_topsig.methods.sequences import INPUT_LABEL
from gpu_topsig.readers.files import FileReader, Files
from gpu_topsig.recognition.sequences import some_of
from gpu_topsig.store.layout import CONTENT_HASH, PROVENANCE, Configuration

if TYPE_CHECKING:
    from gpu_topsig.recognition.matchers.base import Matcher


EMBEDDING = "embedding"
MAX_MAGNITUDE = np.float64(1e30)  # distances between larger numbers could overflow float32
ROUND_DECIMALS = 2  # vectors of such round numbers may be equal by chance
NOT_COMPUTED = "Embeddings are computed elsewhere. A probe is an id of the collection, or an array of vectors."
AMBIGUOUS = (
    "The index of the {} holds reordered row numbers, and the other index is in plain order, so they could be paired "
    "by index or by position. For the first, call sort_index() on both. For the second, give vectors.to_numpy()."
)

# A table, its columns by name, or each sequence's subject.
LabelsGiven: TypeAlias = pd.DataFrame | Mapping[str, ArrayLike] | ArrayLike | None


@dataclass(frozen=True)
class EmbeddingParameters(Parameters):
    """A fitted matcher records these, and so refuses embeddings of another shape."""

    features: int = parameter(1, "How many numbers an embedding has, in all of its parts.")
    parts: int = parameter(1, "How many parts it has.")
    part_axis: int | None = parameter(None, "The axis that counts them, if any. Axis 0 counts the sequences.")


class Embeddings(Method[EmbeddingParameters]):
    """It reads no files, and so is never swept."""

    name = "embeddings"
    version = 1
    parameters = EmbeddingParameters
    reader = FileReader(())
    reading_parameters = ()
    compared = (EMBEDDING,)

    def shared_variables(self, parameters: EmbeddingParameters) -> dict[str, Variable]:
        part, channel = {"part": parameters.parts}, {"channel": parameters.features // parameters.parts}
        sizes = {None: {"feature": parameters.features}, 1: part | channel, 2: channel | part}[parameters.part_axis]
        return {EMBEDDING: Variable(float, "An embedding from elsewhere.", sizes)}

    def load(self, files: Files, parameters: EmbeddingParameters) -> NoReturn:
        raise InputError(NOT_COMPUTED)

    def compute(self, loaded: Columns, configurations: Sequence[EmbeddingParameters], context: Context) -> NoReturn:
        raise InputError(NOT_COMPUTED)

    def matchers(self) -> Sequence[type[Matcher]]:
        from gpu_topsig.recognition.matchers.embeddings import EMBEDDING_MATCHERS

        return EMBEDDING_MATCHERS


def checked_embeddings(vectors: Any, ids: Sequence[str], part_axis: int | None) -> tuple[EmbeddingParameters, Columns]:
    """What a collection of these vectors records, and its columns."""
    array = _as_numbers(vectors, ids)
    features = array[0].size
    if part_axis is None:
        if features not in array.shape[1:]:
            raise InputError(
                f"These embeddings have the shape {array.shape}, so say how to compare them. For the mean distance "
                "over parts, give part_axis: it is 2 for OpenGait's (sequence, channel, part). For one long vector "
                "each, give vectors.reshape(len(vectors), -1)."
            )
        return EmbeddingParameters(features), _columns(array.reshape(len(array), -1), ids)
    if array.ndim != 3 or not isinstance(part_axis, Integral) or part_axis not in (1, 2, -1, -2):
        raise InputError(
            "part_axis is 2 for (sequence, channel, part), and 1 for (sequence, part, channel). "
            f"Here it is {part_axis!r}, and the shape is {array.shape}."
        )
    return EmbeddingParameters(features, array.shape[part_axis], int(part_axis) % 3), _columns(array, ids)


def embeddings_as_probes(probe: object, variables: Mapping[str, Variable]) -> tuple[Sequence[str], Columns]:
    """The ids and columns of one new embedding, or of a row for each of several."""
    if not isinstance(probe, np.ndarray):
        raise InputError(NOT_COMPUTED)
    shape = variables[EMBEDDING].shape
    if len(shape) == 1:
        vectors = probe.reshape(1, -1) if (probe.size,) == shape or probe.ndim < 2 else probe
    elif shape in (probe.shape, probe.shape[1:]):
        vectors = probe.reshape(-1, *shape)
    else:
        axes = ", ".join(variables[EMBEDDING].sizes)
        raise InputError(f"The collection's embeddings are each ({axes}) = {shape}, and the probe is {probe.shape}.")
    ids = [f"probe {number}" for number in range(len(vectors))]
    array = _as_numbers(vectors, ids)
    if array[0].size != math.prod(shape):
        raise InputError(f"The collection's vectors have {shape[0]:,} numbers each, and a probe has {array[0].size:,}.")
    return ids, _columns(array.reshape(-1, *shape), ids)


def labels_for(vectors: Any, labels: LabelsGiven) -> pd.DataFrame:
    """The labels as text, by id, in the order of the vectors. Where both have ids, those pair them.

    Labels that have no index, such as a list, always go by position.
    """
    own = _own_labels(vectors)
    if labels is None:
        if own is None or own.columns.empty:
            raise InputError("Give the labels too: a DataFrame with a row for each vector, or a list of subjects.")
        return _as_text(own)
    if isinstance(labels, pd.Series):
        labels = labels.to_frame("subject" if labels.name is None else labels.name)
    rows = None if own is None else own.index
    if isinstance(labels, pd.DataFrame):
        table = _paired(labels, rows)
    elif isinstance(labels, Mapping):
        table = _from_columns(labels, rows)
    else:
        table = _from_columns({"subject": labels if _is_indexed(labels) else np.asarray(labels, object)}, rows)
    if own is not None and INPUT_LABEL in own and INPUT_LABEL not in table and len(own) == len(table):
        table = table.assign(**{INPUT_LABEL: own[INPUT_LABEL].to_numpy()})  # which keeps clips on one side of a split
    return _as_text(table)


def labels_for_arrays(arrays: Mapping[str, Any], labels: LabelsGiven) -> pd.DataFrame:
    """The same for several arrays. Those that have ids must have them in one order."""
    rows = {name: own.index for name, array in arrays.items() if (own := _own_labels(array)) is not None}
    _require_one_order(rows, "arrays")
    return labels_for(arrays[next(iter(rows))] if rows else None, labels)


def require_finite_counts(columns: Columns, configuration: Configuration, ids: np.ndarray) -> None:
    """Where the method stores whole numbers, a NaN cannot be meant, and would pass for a distance or a duplicate."""
    for name, variable in configuration.variables.items():
        column = columns.get(name)
        if isinstance(column, np.ndarray) and column.dtype.kind == "f" and np.issubdtype(variable.dtype, np.integer):
            finite = np.isfinite(column).all(axis=tuple(range(1, column.ndim)))
            if not finite.all():
                raise InputError(f"The array {name!r} holds NaN or infinity for: {some_of(ids[~finite].tolist())}.")


def _columns(array: np.ndarray, ids: Sequence[str]) -> Columns:
    """A copy, in float32 if that loses nothing, and its fingerprints. A message names the rows that cannot be used."""
    array = array.astype(np.promote_types(array.dtype, np.float32), order="C")
    matrix = array.reshape(len(array), -1)
    magnitudes = np.maximum(matrix.max(axis=1), -matrix.min(axis=1))  # np.abs would make another copy
    unusable = ~(magnitudes <= MAX_MAGNITUDE)
    if unusable.any():
        raise InputError(
            f"These vectors hold NaN, infinity or a number beyond {MAX_MAGNITUDE:g}: {_named(ids, unusable)}. "
            "Leave them out, with their labels."
        )
    zero = magnitudes == 0
    if zero.any():
        warn(f"These vectors are all zeros, so `cosine` puts them at 1 from everything: {_named(ids, zero)}.")
    return {EMBEDDING: array, "fingerprint": row_fingerprints(matrix)}


def _as_numbers(vectors: Any, ids: Sequence[str]) -> np.ndarray:
    """Real numbers, with a row for each id."""
    array = as_array(vectors, ids)
    if array.ndim < 2 or array.size == 0:
        raise InputError(f"Embeddings have the shape (sequences, features), and these have {array.shape}.")
    if len(array) != len(ids):
        raise InputError(f"There are {len(array):,} vectors, and labels for {len(ids):,}. Each needs the other.")
    if array.dtype.kind not in "biuf":
        raise InputError("Embeddings are real numbers. Give ids and any other text with the labels.")
    return array


def as_array(vectors: Any, ids: Sequence[str]) -> np.ndarray:
    """One array from an array, a table, a sparse matrix, or a list or a column of rows."""
    from scipy.sparse import issparse

    if issparse(vectors):
        return vectors.toarray()
    if isinstance(vectors, pd.DataFrame) and vectors.dtypes.map(pd.api.types.is_numeric_dtype).all():
        return vectors.astype(float).to_numpy()  # a missing value of a nullable column becomes NaN
    array = None if isinstance(vectors, list | tuple) else as_host_array(vectors)
    if array is not None and (array.dtype != object or array.ndim == 0):
        return array
    rows = [as_host_array(row) for row in (vectors if array is None else array.tolist())]
    shapes = Counter(row.shape for row in rows)
    if len(shapes) > 1:
        [(usual, _)] = shapes.most_common(1)
        names = ids if len(ids) == len(rows) else [f"row {number}" for number in range(len(rows))]
        odd = np.array([row.shape != usual for row in rows])
        raise InputError(f"Most vectors have the shape {usual}, and these do not: {_named(names, odd)}.")
    return np.array(rows)


def row_fingerprints(matrix: np.ndarray) -> np.ndarray:
    """A hash of each vector, by which copies and a matcher's training data are known, however short the vectors are."""
    fingerprints = np.zeros((len(matrix), *PROVENANCE["fingerprint"].shape), np.uint64)
    for fingerprint, row in zip(fingerprints, matrix, strict=True):
        vector = row.astype(float)
        if (np.abs(vector - vector.round(ROUND_DECIMALS)) > np.abs(np.spacing(row))).any():
            fingerprint[CONTENT_HASH] = xxhash.xxh3_64_intdigest(vector.tobytes())
    return fingerprints


def _named(ids: Sequence[str], chosen: np.ndarray) -> str:
    return some_of([ids[row] for row in np.flatnonzero(chosen).tolist()])


def _as_text(labels: pd.DataFrame) -> pd.DataFrame:
    """Ids, names and values as text, which is empty where a value is missing."""
    texts = labels.astype(object).map(lambda value: "" if pd.isna(value) else str(value)).rename(columns=str)
    return texts.set_axis(as_ids(labels.index)).rename(columns=label_columns(texts, ["status"]))


def as_ids(index: pd.Index) -> pd.Index:
    ids = pd.Index([str(id) for id in index], name="sequence")
    repeated = ids[ids.duplicated()].unique().tolist()
    if repeated:
        raise InputError(f"The index gives the ids, which must differ. These are repeated: {some_of(repeated)}.")
    return ids


def _from_columns(columns: Mapping[str, Any], rows: pd.Index | None) -> pd.DataFrame:
    """Each column is paired by itself, since pandas would reorder those with an index and leave the others."""
    indexed = {name: _as_series(values) for name, values in columns.items() if _is_indexed(values)}
    indexed = {name: _paired(values.to_frame(name), rows)[name] for name, values in indexed.items()}
    _require_one_order({name: values.index for name, values in indexed.items()}, "labels")
    try:
        table = pd.DataFrame({**columns, **{name: values.array for name, values in indexed.items()}})
    except ValueError as error:
        raise InputError(f"Each label needs one value for each sequence. {error}.") from error
    if indexed:
        return table.set_axis(next(iter(indexed.values())).index)
    return _by_position(table, rows) if rows is not None and len(rows) == len(table) else table


def _is_indexed(values: Any) -> bool:
    return isinstance(values, pd.Series | Mapping) or len(getattr(values, "dims", ())) == 1


def _as_series(values: Any) -> pd.Series:
    return pd.Series(values) if isinstance(values, pd.Series | Mapping) else values.to_series()


def _paired(table: pd.DataFrame, rows: pd.Index | None) -> pd.DataFrame:
    """The table in the order of the vectors, which have these `rows` as their index if they have one."""
    if rows is None:
        return table
    ids, labelled = as_ids(rows), as_ids(table.index)
    if has_ids(rows) != has_ids(table.index) and len(ids) == len(labelled):
        if not ids.equals(labelled) and set(ids) == set(labelled):
            raise InputError(AMBIGUOUS.format("vectors" if has_ids(rows) else "labels"))
        return _by_position(table, rows) if has_ids(rows) else table
    if not has_ids(rows):
        return table
    unlabelled = ids.difference(labelled, sort=False).tolist()
    if unlabelled:
        raise InputError(f"The labels have no row for these ids: {some_of(unlabelled)}.")
    return table.set_axis(labelled).loc[ids]


def _by_position(table: pd.DataFrame, rows: pd.Index) -> pd.DataFrame:
    """The table under the vectors' ids, unless one of its columns shows that it is in another order."""
    if not pd.api.types.is_numeric_dtype(rows):  # a label may equal row numbers by chance
        ids = as_ids(rows).tolist()
        for name, values in table.items():
            texts = list(map(str, values))
            if texts != ids and set(texts) == set(ids):
                raise InputError(
                    f"The label {name!r} holds the vectors' ids in another order. To pair them by id, give the labels "
                    f"as a DataFrame with set_index({name!r})."
                )
    return table.set_axis(rows)


def _require_one_order(indexes: Mapping[str, pd.Index], what: str) -> None:
    ids = {name: as_ids(index) for name, index in indexes.items()}
    for first, second in pairwise(ids):
        if not ids[first].equals(ids[second]):
            raise InputError(f"The {what} {first!r} and {second!r} have different ids, or another order. Align them.")


def _own_labels(vectors: Any) -> pd.DataFrame | None:
    """The ids of a DataFrame's or an xarray's rows, with any labels that the xarray has for them."""
    if isinstance(vectors, pd.DataFrame | pd.Series):
        return pd.DataFrame(index=vectors.index)
    if not getattr(vectors, "dims", ()):
        return None
    rows = vectors.dims[0]
    along_rows = {name: values for name, values in vectors.coords.items() if values.dims == (rows,) and name != rows}
    return pd.DataFrame({name: values.to_numpy() for name, values in along_rows.items()}, vectors.get_index(rows))


def has_ids(index: pd.Index) -> bool:
    """Whether it says more than each row's position."""
    return not index.equals(pd.RangeIndex(len(index)))
