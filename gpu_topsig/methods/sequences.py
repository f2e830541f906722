"""Inputs that yield several sequences: stored with a row per input, and read with a row per sequence.

Such a method's arrays are ragged. Each holds one item for each sequence, unless it is `counted_by` another
array, whose item for a sequence then sums to how many it has. An array that is not ragged describes the
whole input. "facts" always has an item for each sequence, and so gives their number. A method that labels
its sequences also stores the array `OWN_LABELS`.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpu_topsig.columns import Column, Columns, Ragged, dense, offsets_of
from gpu_topsig.errors import StoreError
from gpu_topsig.methods.base import Variable
from gpu_topsig.readers.labels import Labels

OWN_LABELS = "sequence_labels"
OWN_LABELS_VARIABLE = Variable(str, "A JSON list with an object of text for each sequence, or empty.")
INPUT_LABEL = "recording"  # the label that holds the id of a sequence's input


@dataclass(frozen=True)
class Sequences:
    """The rows of some inputs' sequences. An input with none keeps one blank row, under its own id."""

    counts: np.ndarray  # how many sequences each input has

    @cached_property
    def offsets(self) -> np.ndarray:
        """Where each input's rows start, and then where the last one's stop."""
        return offsets_of(np.maximum(self.counts, 1))

    @cached_property
    def inputs(self) -> np.ndarray:
        """Each row's input."""
        return np.arange(len(self.counts)).repeat(np.diff(self.offsets))

    def ids(self, input_ids: Sequence[str]) -> list[str]:
        """Each row's id: its input's, and then #1, #2 and so on."""
        ids = []
        for input_id, count in zip(input_ids, self.counts.tolist(), strict=True):
            if count == 0:
                ids.append(input_id)
            else:
                ids += [f"{input_id}#{number}" for number in range(1, count + 1)]
        return ids

    def labels(self, input_ids: Sequence[str], of_inputs: Sequence[Labels], own: Sequence[str]) -> list[Labels]:
        """Each row's labels: its input's id, its input's labels, and then its `own`, which are JSON for each input."""
        labels = []
        for input_id, inherited, text, count in zip(input_ids, of_inputs, own, self.counts.tolist(), strict=True):
            of_sequences = json.loads(text) if text and count else [{}] * max(count, 1)
            labels += [{INPUT_LABEL: input_id} | inherited | of_sequence for of_sequence in of_sequences]
        if len(labels) != len(self.inputs):
            raise _mismatch(OWN_LABELS)
        return labels

    def select(self, rows: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inputs that these rows belong to, and where the rows lie once those inputs alone are expanded."""
        chosen = row_numbers(rows, len(self.inputs))
        inputs, which_input = np.unique(self.inputs[chosen], return_inverse=True)
        within_input = chosen - self.offsets[inputs][which_input]
        new_offsets = Sequences(self.counts[inputs]).offsets
        return inputs, new_offsets[which_input] + within_input

    def expand(self, columns: Columns, variables: Mapping[str, Variable]) -> Columns:
        """The columns with a row for each sequence, from those with a row for each input."""
        return {name: self._expand(name, columns, variables) for name in columns}

    @cached_property
    def _has_sequences(self) -> np.ndarray:
        return self.counts > 0

    def _expand(self, name: str, columns: Columns, variables: Mapping[str, Variable]) -> Column:
        column = columns[name]
        if not isinstance(column, Ragged):
            return column[self.inputs]
        kept = column[self._has_sequences]  # a pending row may still hold an earlier result
        counter = variables[name].counted_by
        if counter:
            return self._cut_by_counts(name, kept, dense(self._expand(counter, columns, variables)))
        return self._one_item_each(name, kept)

    def _cut_by_counts(self, name: str, column: Ragged, item_counts: np.ndarray) -> Ragged:
        """Each sequence takes as many items as its row of `item_counts` sums to."""
        items_per_sequence = item_counts.sum(axis=tuple(range(1, item_counts.ndim)))
        offsets = offsets_of(items_per_sequence)
        items_per_input = np.diff(offsets[self.offsets])
        if (item_counts < 0).any() or (items_per_input[self._has_sequences] != column.lengths).any():
            raise _mismatch(name)
        return Ragged(column.values, offsets)

    def _one_item_each(self, name: str, column: Ragged) -> np.ndarray:
        if (column.lengths != self.counts[self._has_sequences]).any():
            raise _mismatch(name)
        rows = np.zeros((len(self.inputs), *column.values.shape[1:]), column.values.dtype)
        rows[self._has_sequences[self.inputs]] = column.values
        return rows


def for_one_sequence(variable: Variable) -> Variable:
    """What a stored array is once expanded."""
    return replace(variable, ragged=bool(variable.counted_by))


def row_numbers(rows: slice | np.ndarray, total: int) -> np.ndarray:
    """The numbers of some rows, out of `total`."""
    if isinstance(rows, slice):
        return np.arange(*rows.indices(total))
    return np.asarray(rows)


def _mismatch(name: str) -> StoreError:
    return StoreError(f"{name} does not match its sequences. If a sweep has changed the store, open it again.")
