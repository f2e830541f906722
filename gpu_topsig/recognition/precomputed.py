"""A matrix of distances that was computed elsewhere, checked and made into a method whose matcher looks them up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn, cast

import numpy as np
import pandas as pd

from gpu_topsig.columns import Columns, dense
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Context, Method, Variable
from gpu_topsig.methods.parameters import Parameters
from gpu_topsig.readers.files import FileReader, Files
from gpu_topsig.recognition.duplicates import FINGERPRINT, UNKNOWN
from gpu_topsig.recognition.embeddings import LabelsGiven, as_array, as_ids, has_ids, labels_for, row_fingerprints
from gpu_topsig.recognition.filters import SUBJECT
from gpu_topsig.recognition.matchers.base import DistanceMatcher, Matcher
from gpu_topsig.recognition.sequences import some_of

NUMBER = "number"  # the array that is compared, which only counts the sequences
ABSENT = -1
CHECKED_ROWS = 500  # about how many rows show whether a matrix holds distances
NO_NEW_PROBES = "A matrix of distances knows only its own sequences, so a probe must be one of their ids."
SIMILARITIES = "These look like similarities, since {}. Give distances, such as 1 - matrix."


class Distances(Method[Parameters]):
    """It holds the `matrix`, and the id of each sequence with its row and its column there, which may be ABSENT."""

    name = "distances"
    version = 1
    parameters = Parameters
    reader = FileReader(())
    reading_parameters = ()
    compared = (NUMBER,)

    def __init__(self, matrix: np.ndarray, ids: pd.Index, rows: np.ndarray, columns: np.ndarray) -> None:
        self.matrix = matrix
        self.ids = ids
        self.rows = rows
        self.columns = columns

    def stored(self) -> Columns:
        """A collection's columns. Sequences with equal rows are duplicates."""
        with np.errstate(invalid="ignore"):  # of infinite distances
            fingerprints = row_fingerprints(self.matrix)[self.rows]
        fingerprints[self.rows == ABSENT] = UNKNOWN
        return {NUMBER: np.arange(len(self.ids)), FINGERPRINT: fingerprints}

    def shared_variables(self, parameters: Parameters) -> dict[str, Variable]:
        return {NUMBER: Variable(int, "The sequence's place among the ids.")}

    def load(self, files: Files, parameters: Parameters) -> NoReturn:
        raise InputError(NO_NEW_PROBES)

    def compute(self, loaded: Columns, configurations: Sequence[Parameters], context: Context) -> NoReturn:
        raise InputError(NO_NEW_PROBES)

    def matchers(self) -> Sequence[type[Matcher]]:
        return (Precomputed,)


class Precomputed(DistanceMatcher):
    """The matrix's own numbers. They cannot be averaged into templates, so the nearest neighbour decides."""

    name = "precomputed"

    def distances(self, first: Columns, second: Columns) -> np.ndarray:
        given = cast(Distances, self.method)
        probes, entries = dense(first[NUMBER]), dense(second[NUMBER])
        rows, columns = given.rows[probes], given.columns[entries]
        for lacking, axis in [(probes[rows == ABSENT], "row"), (entries[columns == ABSENT], "column")]:
            if len(lacking):
                raise InputError(
                    f"The matrix has no {axis} for {some_of(given.ids[lacking].tolist())}. Only its rows can be "
                    "probes, and only its columns the gallery, so choose those with filters."
                )
        return given.matrix[np.ix_(rows, columns)]

    def vectors(self, prepared: Columns) -> None:
        return None


def checked_distances(matrix: Any, labels: LabelsGiven) -> tuple[Distances, pd.DataFrame]:
    """The method that holds a copy of the matrix, and the labels of its sequences."""
    values = _as_matrix(matrix)
    rows, columns = _axes(matrix, values.shape)
    if set(as_ids(rows)) == set(as_ids(columns)):
        table = labels_for(matrix if labels is None else pd.DataFrame(index=rows), labels)
        if len(table) != len(rows):
            raise InputError(f"The matrix has {len(rows):,} rows, and there are labels for {len(table):,}.")
        places = np.arange(len(rows)), as_ids(columns).get_indexer(as_ids(rows))
    else:
        if not (isinstance(labels, pd.DataFrame | pd.Series) and (has_ids(rows) or has_ids(columns))):
            raise InputError(
                f"The matrix is {len(rows):,} x {len(columns):,}, and its rows and columns are not the same sequences. "
                "For probes against a gallery, give a DataFrame with their ids as its index and its columns, and a "
                "DataFrame of labels with both as its index."
            )
        rows, columns, labelled = as_ids(rows), as_ids(columns), as_ids(labels.index)
        ids = rows.union(columns, sort=False)
        if not ids.isin(labelled).all():
            raise InputError(f"The labels have no row for these ids: {some_of(ids.difference(labelled).tolist())}.")
        table = labels_for(None, labels).loc[ids]
        places = rows.get_indexer(ids), columns.get_indexer(ids)
    given = Distances(values, table.index, *places)
    _require_numbers(given)
    _require_nearest_lowest(given, table)
    return given, table


def _as_matrix(matrix: Any) -> np.ndarray:
    from scipy.sparse import issparse

    if issparse(matrix):
        raise InputError("A sparse matrix lacks some distances, which would be taken for 0. Give them all.")
    values = as_array(matrix, ())
    if values.ndim != 2 or values.size == 0:
        raise InputError(f"A matrix of distances has two axes, and this has the shape {values.shape}.")
    if values.dtype.kind not in "iuf":
        raise InputError("Distances are real numbers. Give the ids as the matrix's index and columns.")
    return values.astype(np.promote_types(values.dtype, np.float32))


def _axes(matrix: Any, shape: tuple[int, ...]) -> tuple[pd.Index, pd.Index]:
    """The indexes of the rows and the columns. Where a square has ids on one axis alone, they serve for both."""
    if isinstance(matrix, pd.DataFrame):
        rows, columns = matrix.axes
    elif getattr(matrix, "dims", ()):
        rows, columns = map(matrix.get_index, matrix.dims)
    else:
        rows, columns = map(pd.RangeIndex, shape)
    if len(rows) == len(columns) and set(as_ids(rows)) != set(as_ids(columns)):
        for named, other in [(rows, columns), (columns, rows)]:
            if not has_ids(other) and not pd.api.types.is_numeric_dtype(named):  # numbers may be the probes' own
                return named, named
    return rows, columns


def _require_numbers(given: Distances) -> None:
    unusable = np.flatnonzero(~(given.matrix.min(axis=1) > -np.inf))
    if len(unusable):
        ids = given.ids[np.isin(given.rows, unusable)].tolist()
        raise InputError(
            f"These rows hold NaN or minus infinity: {some_of(ids)}. For a pair that must never match, give infinity."
        )


def _require_nearest_lowest(given: Distances, labels: pd.DataFrame) -> None:
    """Refuse similarities, and columns that are out of order. Either would give poor rates and no error."""
    probes, entries = np.flatnonzero(given.rows != ABSENT), np.flatnonzero(given.columns != ABSENT)
    probes = probes[:: len(probes) // CHECKED_ROWS + 1]
    sample = np.ma.masked_invalid(given.matrix[np.ix_(given.rows[probes], given.columns[entries])])
    is_itself = probes[:, None] == entries
    far_from_itself = (sample > np.ma.median(sample, axis=1, keepdims=True))[is_itself].compressed()
    # Of true distances none is so far, of shuffled ones half, and of similarities all.
    if far_from_itself.sum() > 0.8 * len(far_from_itself):
        raise InputError(SIMILARITIES.format("a sequence's number for itself is among its greatest"))
    if far_from_itself.sum() > 0.2 * len(far_from_itself):
        raise InputError("Many sequences are far from themselves, so the rows and the columns are not in one order.")
    if SUBJECT not in labels:
        return
    # A matrix may have no diagonal to go by. Then the subjects tell, where chance cannot explain it.
    subjects, _ = pd.factorize(labels[SUBJECT])
    sample[is_itself] = np.ma.masked
    is_own = (subjects[probes, None] == subjects[entries]) & ~np.ma.getmaskarray(sample)
    lowest, greatest = (is_own[range(len(probes)), ends].sum() for ends in (sample.argmin(1), sample.argmax(1)))
    by_chance = (is_own.sum(axis=1) / np.maximum(sample.count(axis=1), 1)).sum()
    if greatest > max(lowest, by_chance) + 4 * np.sqrt(by_chance + 1):
        raise InputError(SIMILARITIES.format("a row's greatest number tends to be for its own subject"))
