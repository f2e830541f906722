"""Inputs that yield several sequences: stored with a row per input, and read with a row per sequence.

Such a method's arrays are ragged. Each holds one item for each sequence, unless it is `counted_by` another
array, whose item for a sequence then sums to how many it has. An array that is not ragged describes the
whole input. "facts" always has an item for each sequence, and so gives their number.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpu_topsig.columns import Column, Columns, Ragged, offsets_of
from gpu_topsig.errors import StoreError
from gpu_topsig.methods.base import Variable
from gpu_topsig.readers.labels import Labels

OWN_LABELS = "sequence_labels"
OWN_LABELS_VARIABLE = Variable(str, "A JSON list with an object of text for each sequence, or empty.")
INPUT_LABEL = "recording"


@dataclass(frozen=True)
class Sequences:
    """The sequences of some inputs. An input with none keeps one blank row, under its own id."""

    counts: np.ndarray

    @cached_property
    def offsets(self) -> np.ndarray:
        return offsets_of(np.maximum(self.counts, 1))

    @cached_property
    def inputs(self) -> np.ndarray:
        """Each row's input."""
        return np.arange(len(self.counts)).repeat(np.diff(self.offsets))

    def ids(self, input_ids: Sequence[str]) -> list[str]:
        return [
            f"{id}#{number + 1}" if count else id
            for id, count in zip(input_ids, self.counts.tolist(), strict=True)
            for number in range(max(count, 1))
        ]

    def labels(self, input_ids: Sequence[str], of_inputs: Sequence[Labels], own: Sequence[str]) -> list[Labels]:
        """A sequence has its input's id and labels, and then its own."""
        labels = []
        for id, inherited, text, count in zip(input_ids, of_inputs, own, self.counts.tolist(), strict=True):
            listed = json.loads(text) if text and count else [{}] * max(count, 1)
            labels += [{INPUT_LABEL: id} | inherited | extra for extra in listed]
        self._require(len(labels) == len(self.inputs), OWN_LABELS)
        return labels

    def select(self, rows: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inputs that these rows belong to, and the rows' places among those inputs' sequences."""
        chosen = np.arange(*rows.indices(len(self.inputs))) if isinstance(rows, slice) else rows
        inputs, owner = np.unique(self.inputs[chosen], return_inverse=True)
        return inputs, Sequences(self.counts[inputs]).offsets[owner] + chosen - self.offsets[inputs][owner]

    def expand(self, columns: Columns, variables: Mapping[str, Variable]) -> Columns:
        """From a row per input to a row per sequence."""
        return {name: self._expand(name, columns, variables) for name in columns}

    def _expand(self, name: str, columns: Columns, variables: Mapping[str, Variable]) -> Column:
        column, present = columns[name], self.counts > 0
        if not isinstance(column, Ragged):
            return column[self.inputs]
        kept = column[present]  # a pending row may still hold an earlier result
        if counter := variables[name].counted_by:
            counts = self._expand(counter, columns, variables)
            offsets = offsets_of(counts.sum(axis=tuple(range(1, counts.ndim))))
            self._require((counts >= 0).all() and (np.diff(offsets[self.offsets])[present] == kept.lengths).all(), name)
            return Ragged(kept.values, offsets)
        self._require((kept.lengths == self.counts[present]).all(), name)
        rows = np.zeros((len(self.inputs), *kept.values.shape[1:]), kept.values.dtype)
        rows[present[self.inputs]] = kept.values
        return rows

    @staticmethod
    def _require(consistent: bool | np.bool_, name: str) -> None:
        if not consistent:
            raise StoreError(f"{name} does not match its sequences. If a sweep has changed the store, open it again.")


def for_one_sequence(variable: Variable) -> Variable:
    """What a stored array is once expanded."""
    return replace(variable, ragged=bool(variable.counted_by))
