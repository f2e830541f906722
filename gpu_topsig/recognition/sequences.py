"""Labelled sequences and their arrays, which searches and evaluations work on. `Collection` adds users' calls."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np

from gpu_topsig.columns import Columns, dense, row_count
from gpu_topsig.errors import IncompatibleSequencesError, InputError
from gpu_topsig.methods.base import FACTS, AnyMethod, Variable
from gpu_topsig.methods.parameters import Parameters
from gpu_topsig.methods.sequences import INPUT_LABEL
from gpu_topsig.store.layout import OK, Configuration
from gpu_topsig.store.results import Results
from gpu_topsig.store.sources import Contents
from gpu_topsig.store.table import BLOCK, HEAVY_BLOCK

if TYPE_CHECKING:  # opening a store imports this module, and stays quick
    import pandas as pd

    from gpu_topsig.sweep.revisit import FrameReader

BLOCK_VALUES = 1 << 24  # about how many numbers are read at a time
MIN_ROW_VALUES = 64  # smaller rows count as this size, which limits the rows in a block
MAX_NAMED = 8  # ids in one message
SEQUENCE_NUMBER = re.compile(r"#+\d+$")  # follows an input's id, where an input yields several sequences


@dataclass(repr=False, eq=False)
class SequenceSet:
    """One configuration of a store, or arrays in memory."""

    configuration: Configuration  # the method and the parameters that the arrays were computed with
    name: str  # what results call that configuration
    table: pd.DataFrame  # a row for each sequence, by id: the labels, then the status and any facts
    labels: list[str]  # which of the table's columns are labels
    read: Callable[[Iterable[str], np.ndarray], Columns]  # gives those rows of the arrays with those names
    arrays: list[str]  # the names of the method's arrays that it has
    results: Results | None = None  # if the sequences are a store's

    @classmethod
    def from_results(cls, results: Results) -> Self:
        """The sequences of a store's `results`. Their arrays stay in the store until they are read."""
        configuration = results.configuration
        name = results.store.describe(configuration)
        arrays = list(configuration.variables)
        return cls(configuration, name, results.table, results.label_names, results.read, arrays, results)

    @classmethod
    def in_memory(cls, configuration: Configuration, name: str, columns: Columns, labels: pd.DataFrame) -> Self:
        """The `columns` of a `configuration` that has this `name`, with `labels` that are text already."""
        if {len(column) for column in columns.values()} != {len(labels)}:
            raise InputError(f"Each array needs a row for each of the {len(labels):,} labelled ids.")
        read = partial(_read_from_memory, columns)
        return cls(configuration, name, labels.assign(status=OK), list(labels), read, list(columns))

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
        if self.results is not None:
            return self.results.input_ids
        # Arrays that came from a store's passes or clips have brought that label along.
        if INPUT_LABEL in self.labels or (self.method.several and not self.method.mostly_one):
            return np.array([SEQUENCE_NUMBER.sub("", id) for id in self.ids], object)
        return self.ids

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
        short = self.method.is_short(self.facts) if self.facts else False
        return np.full(len(self), short)

    @cached_property
    def undirected(self) -> np.ndarray:
        """Whether each sequence may face either way, so that its mirror image should be tried too."""
        return self._may_face_either_way(self.facts, len(self))

    def undirected_among(self, computed: Columns) -> np.ndarray:
        """Whether each of some new sequences may face either way. They were `computed` with the same parameters."""
        return self._may_face_either_way(self.facts_among(computed), row_count(computed))

    def facts_among(self, computed: Columns) -> dict[str, np.ndarray]:
        """The facts, by name, of some new sequences that were `computed` with the same parameters."""
        names = self.configuration.facts
        return dict(zip(names, dense(computed[FACTS]).T, strict=True)) if names else {}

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
        >>> collection = ts.Collection.from_embeddings([[1, 0], [0, 1]], {"take": [1, 2]})
        >>> collection.column("take").tolist()
        ['1', '2']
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
        """The row numbers of these `ids`. Each must have a result."""
        rows = self.table.index.get_indexer(ids)
        if (rows < 0).any():
            missing = ids[rows.argmin()]
            examples = [id for id in self.ids if id.startswith(f"{missing}#")] or self.ids.tolist()
            hint = f" Ids look like {examples[0]!r}." if examples else ""
            raise InputError(f"There is no sequence {missing!r}.{hint}")
        without_result = rows[~self.ok[rows]]
        if len(without_result):
            first = self.table.iloc[without_result[0]]
            raise InputError(f"{first.name} is {first['status']}. {first['reason']}")
        return rows

    def block_rows(self, names: Iterable[str]) -> int:
        """How many rows of the arrays with these `names` to read at a time: a whole number of the store's chunks."""
        variables = [self.variables[name] for name in names]
        if any(variable.ragged for variable in variables):
            return HEAVY_BLOCK if any(variable.heavy for variable in variables) else BLOCK
        row_values = sum(math.prod(variable.shape) for variable in variables)
        chunk_values = BLOCK * max(row_values, MIN_ROW_VALUES)
        return BLOCK * max(1, BLOCK_VALUES // chunk_values)

    def blocks(self, names: Sequence[str], rows: np.ndarray, scale: int = 1) -> Iterator[tuple[np.ndarray, Columns]]:
        """The `rows`, `scale` times `block_rows` at a time, with their part of the arrays with these `names`."""
        size = scale * self.block_rows(names)
        for start in range(0, len(rows), size):
            block = rows[start : start + size]
            yield block, self.read(names, block)

    def frame_reader(self) -> FrameReader | None:
        """What reads the sequences' frames again. Only a store knows where they are."""
        if self.results is None:
            return None
        from gpu_topsig.sweep.revisit import FrameReader

        return FrameReader(self.results)

    @cached_property
    def facts(self) -> dict[str, np.ndarray]:
        """The method's facts by name. Arrays from elsewhere have none."""
        return {name: self.column(name) for name in self.configuration.facts if self._has_recorded(name)}

    def _has_recorded(self, name: str) -> bool:
        """Whether the table has this column from a sweep, and not as a user's label of the same name."""
        return name in self.table and name not in self.labels

    def _may_face_either_way(self, facts: dict[str, np.ndarray], count: int) -> np.ndarray:
        either_way = self.method.may_face_either_way(facts, self.parameters) if facts else False
        return np.full(count, either_way)


def overlapping(collection: SequenceSet, row: int) -> np.ndarray:
    """The rows that share frames with this one, as clips of one pass may. It is among them."""
    inputs = collection.inputs
    if not collection.method.mostly_one or "first_frame" not in collection.facts or inputs[row] == collection.ids[row]:
        return np.array([row])
    first, last = collection.facts["first_frame"], collection.facts["last_frame"]
    meanwhile = np.flatnonzero((first <= last[row]) & (last >= first[row]))
    return meanwhile[inputs[meanwhile] == inputs[row]]


def some_of(ids: Sequence[str]) -> str:
    """The first few ids, for a message."""
    more = f" and {len(ids) - MAX_NAMED:,} more" if len(ids) > MAX_NAMED else ""
    return ", ".join(ids[:MAX_NAMED]) + more


@contextmanager
def naming_incompatible(collection: SequenceSet) -> Iterator[None]:
    """A matcher sees arrays, and knows no ids. Add to its refusal the ids of the sequences that differ from most."""
    try:
        yield
    except IncompatibleSequencesError as error:
        message, array = error.args
        raise InputError(f"{message} {_which_differ(collection, array)}") from error


def _which_differ(collection: SequenceSet, array: str) -> str:
    ids_by_value = defaultdict(list)
    for rows, stored in collection.blocks([array], np.flatnonzero(collection.current)):
        for sequence_id, value in zip(collection.ids[rows], stored[array], strict=True):
            ids_by_value[value.tobytes()].append(sequence_id)
    usual, *others = sorted(ids_by_value.values(), key=len, reverse=True)
    odd = [sequence_id for ids in others for sequence_id in ids]
    if not odd:
        return "It is a probe that is unlike the store's sequences."
    return f"Unlike the other {len(usual):,}, such as {usual[0]}, are: {some_of(odd)}."


def _read_from_memory(columns: Columns, names: Iterable[str], rows: np.ndarray) -> Columns:
    names = list(names)
    missing = [name for name in names if name not in columns]
    if missing:
        raise InputError(f"This needs the array {missing[0]!r}, and was given only {', '.join(columns)}.")
    return {name: columns[name][rows] for name in names}
