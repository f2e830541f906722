"""Vectors that were computed elsewhere, as a method whose one array the protocols and searches can use."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd
import xxhash

from gpu_topsig.backend.interchange import as_host_array
from gpu_topsig.columns import Columns, dense
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Context, Method, Variable
from gpu_topsig.methods.parameters import Parameters, parameter
from gpu_topsig.readers.files import FileReader, Files
from gpu_topsig.recognition.given_labels import some_of
from gpu_topsig.store.layout import CONTENT_HASH, PROVENANCE

if TYPE_CHECKING:
    from gpu_topsig.recognition.matchers.base import Matcher

EMBEDDING = "embedding"
LARGEST = np.float64(1e30)  # distances between larger numbers could overflow float32
ROUND_DECIMALS = 2  # vectors of such round numbers may be equal by chance
NOT_COMPUTED = "Embeddings are computed elsewhere. A probe is an id of the collection, or an array of vectors."


@dataclass(frozen=True)
class EmbeddingParameters(Parameters):
    """A fitted matcher records these, and so refuses vectors of another length."""

    features: int = parameter(1, "How many numbers a vector has.")


class Embeddings(Method[EmbeddingParameters]):
    """It reads no files, and so is never swept."""

    name = "embeddings"
    version = 1
    parameters = EmbeddingParameters
    reader = FileReader(())
    reading_parameters = ()
    compared = (EMBEDDING,)

    def shared_variables(self, parameters: EmbeddingParameters) -> dict[str, Variable]:
        return {EMBEDDING: Variable(float, "A vector from elsewhere.", {"feature": parameters.features})}

    def load(self, files: Files, parameters: EmbeddingParameters) -> NoReturn:
        raise InputError(NOT_COMPUTED)

    def compute(self, loaded: Columns, configurations: Sequence[EmbeddingParameters], context: Context) -> NoReturn:
        raise InputError(NOT_COMPUTED)

    def matchers(self) -> Sequence[type[Matcher]]:
        from gpu_topsig.recognition.matchers.vectors import MATCHERS

        return MATCHERS


def embedding_columns(vectors: Any, ids: Sequence[str]) -> Columns:
    """A checked copy of the vectors, and their fingerprints. A message names the rows that cannot be used."""
    matrix = _as_matrix(vectors, ids)
    unusable = ~(np.abs(matrix).max(axis=1) <= LARGEST)
    if unusable.any():
        raise InputError(
            f"These vectors hold NaN, infinity or a number beyond {LARGEST:g}: {_named(ids, unusable)}. "
            "Leave them out, with their labels."
        )
    zero = np.count_nonzero(matrix, axis=1) == 0
    if zero.any():
        message = f"These vectors are all zeros, so `cosine` puts them at 1 from everything: {_named(ids, zero)}."
        warnings.warn(message, stacklevel=3)
    return {EMBEDDING: matrix, "fingerprint": _fingerprints(matrix)}


def embeddings_as_probes(probe: object, variables: Mapping[str, Variable]) -> tuple[Sequence[str], Columns]:
    """The ids and columns of one new vector, or of a row for each of several."""
    if not isinstance(probe, np.ndarray):
        raise InputError(NOT_COMPUTED)
    [features] = variables[EMBEDDING].shape
    vectors = probe.reshape(1, -1) if probe.size == features or probe.ndim < 2 else probe
    ids = [f"probe {number}" for number in range(len(vectors))]
    columns = embedding_columns(vectors, ids)
    found = dense(columns[EMBEDDING]).shape[1]
    if found != features:
        raise InputError(f"The collection's vectors have {features:,} numbers each, and a probe has {found:,}.")
    return ids, columns


def _as_matrix(vectors: Any, ids: Sequence[str]) -> np.ndarray:
    """Real numbers (sequence, feature), in float32 if that loses nothing."""
    array = _as_array(vectors, ids)
    if array.ndim < 2 or array.size == 0:
        raise InputError(f"Embeddings have the shape (sequences, features), and these have {array.shape}.")
    if len(array) != len(ids):
        raise InputError(f"There are {len(array):,} vectors, and labels for {len(ids):,}. Each needs the other.")
    if array.dtype.kind not in "biuf":
        raise InputError("Embeddings are real numbers. Give ids and any other text with the labels.")
    return array.astype(np.promote_types(array.dtype, np.float32), order="C").reshape(len(array), -1)


def _as_array(vectors: Any, ids: Sequence[str]) -> np.ndarray:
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


def _fingerprints(matrix: np.ndarray) -> np.ndarray:
    """A hash of each vector, by which copies and a matcher's training data are known, however short the vectors are."""
    fingerprints = np.zeros((len(matrix), *PROVENANCE["fingerprint"].shape), np.uint64)
    for fingerprint, row in zip(fingerprints, matrix, strict=True):
        vector = row.astype(float)
        if (np.abs(vector - vector.round(ROUND_DECIMALS)) > np.abs(np.spacing(row))).any():
            fingerprint[CONTENT_HASH] = xxhash.xxh3_64_intdigest(vector.tobytes())
    return fingerprints


def _named(ids: Sequence[str], chosen: np.ndarray) -> str:
    return some_of([ids[row] for row in np.flatnonzero(chosen).tolist()])
