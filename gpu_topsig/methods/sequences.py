"""Inputs that yield several sequences: stored with a row per input, and read with a row per sequence.

Such a method's arrays are ragged. Each holds one item for each sequence, unless it is `counted_by` another
array, whose item for a sequence then sums to how many it has. An array that is not ragged describes the
whole input. "facts" always has an item for each sequence, and so gives their number. A method that labels
its sequences also stores the array `OWN_LABELS`.

If the method yields `mostly_one`, each array is declared for one sequence, and holds each input's first. Only the
later ones are ragged, in the arrays that `with_later` adds, and `REASONS` lists them all. Where no input has
several, those may be absent.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpu_topsig.columns import Column, Columns, Ragged, dense, join, join_column, offsets_of, ragged, row_count, take
from gpu_topsig.errors import StoreError
from gpu_topsig.methods.base import Variable
from gpu_topsig.readers.labels import Labels

OWN_LABELS = "sequence_labels"
OWN_LABELS_VARIABLE = Variable(str, "A JSON list with an object of text for each sequence, or empty.")
INPUT_LABEL = "recording"  # the label that holds the id of a sequence's input
PASS_NUMBER = "pass_number"  # the fact by which a table labels some of an input's sequences, where a method has it
REASONS = "sequence_reasons"
REASONS_VARIABLE = Variable(
    str, "A JSON list of why each sequence has no result, if so. It is empty for a lone sequence.", optional=True
)
UNCOUNTED: Mapping[str, Variable] = {}  # stands for variables of which none is `counted_by` another
LATER = "later_"  # starts the name of the array for the sequences after an input's first
LENGTHS = "_lengths"  # ends the name of the array that cuts its items into sequences, if no other counts them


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

    @property
    def are_numbered(self) -> np.ndarray:
        """Whether each input's sequences have numbers in their ids."""
        return self.counts > 0

    def of_inputs(self, inputs: np.ndarray) -> Sequences:
        """The sequences of some of the inputs."""
        return Sequences(self.counts[inputs])

    def ids(self, input_ids: Sequence[str]) -> list[str]:
        """Each row's id: its input's, and then #1, #2 and so on. The sign is repeated if an input has such an id."""
        taken = set(input_ids)
        ids = []
        for input_id, count, is_numbered in zip(input_ids, self.counts.tolist(), self.are_numbered, strict=True):
            own, stem = [input_id], input_id
            while is_numbered and not taken.isdisjoint(own):
                stem += "#"
                own = [f"{stem}{number}" for number in range(1, count + 1)]
            ids += own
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
        new_offsets = offsets_of(np.diff(self.offsets)[inputs])
        return inputs, new_offsets[which_input] + within_input

    def needed_for(self, names: Iterable[str], variables: Mapping[str, Variable]) -> set[str]:
        """The arrays from which `expand` makes those with these names."""
        return {needed for name in names for needed in (name, variables[name].counted_by) if needed}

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


@dataclass(frozen=True)
class MostlyOne(Sequences):
    """The sequences of a method that yields `mostly_one`. Each may be refused by itself."""

    numbered: np.ndarray  # for each input
    reasons: np.ndarray  # for each row: why it has no result, or empty text

    @classmethod
    def of(cls, columns: Columns) -> MostlyOne:
        """The sequences of some columns that have a row for each input."""
        counts = np.ones(row_count(columns), np.int64)
        numbered = dense(columns[REASONS]) != "" if REASONS in columns else np.zeros(len(counts), bool)
        listed = [json.loads(text) for text in dense(columns[REASONS])[numbered]] if numbered.any() else []
        counts[numbered] = list(map(len, listed))
        reasons = np.full(counts.sum(), "", object)
        reasons[numbered.repeat(counts)] = [reason for of_input in listed for reason in of_input]
        return cls(counts, numbered, reasons)

    @property
    def are_numbered(self) -> np.ndarray:
        return self.numbered

    @cached_property
    def usable(self) -> np.ndarray:
        """Whether each row is not refused."""
        return self.reasons == ""

    def of_inputs(self, inputs: np.ndarray) -> MostlyOne:
        reasons = Ragged(self.reasons, self.offsets)[inputs].values
        return MostlyOne(self.counts[inputs], self.numbered[inputs], reasons)

    def refusing(self, reasons: Mapping[int, str]) -> MostlyOne:
        """The same, with reasons against some of the usable rows, by their places among those."""
        more = self.reasons.copy()
        more[np.flatnonzero(self.usable)[list(reasons)]] = list(reasons.values())
        return replace(self, reasons=more)

    def skipped(self) -> dict[int, str]:
        """The inputs that have no usable sequence, each with the reason against its first."""
        has_usable = np.logical_or.reduceat(self.usable, self.offsets[:-1])
        return {row: self.reasons[self.offsets[row]] for row in np.flatnonzero(~has_usable).tolist()}

    def needed_for(self, names: Iterable[str], variables: Mapping[str, Variable]) -> set[str]:
        if (self.counts == 1).all():
            return set(names)
        return set(with_later_names(super().needed_for(names, variables), variables)) - {REASONS}

    def expand(self, columns: Columns, variables: Mapping[str, Variable] = UNCOUNTED) -> Columns:
        firsts = {name: column for name, column in columns.items() if not _is_for_several(name)}
        if len(self.inputs) == len(self.counts):
            return firsts
        order = np.argsort(np.argsort(self._is_later, kind="stable"))  # from the firsts and then the later ones
        return {
            name: join_column([column, self._later(name, columns, _counter(name, variables))])[order]
            if LATER + name in columns
            else column[self.inputs]
            for name, column in firsts.items()
        }

    def fold(self, columns: Columns, variables: Mapping[str, Variable] = UNCOUNTED) -> Columns:
        """The columns with a row for each input, from those with a row for each sequence."""
        if not self.numbered.any():
            return columns
        folded = take(columns, ~self._is_later)
        offsets = offsets_of(self.counts - 1)
        for name, later in take(columns, self._is_later).items():
            if isinstance(later, Ragged):
                folded[LATER + name] = Ragged(later.values, later.offsets[offsets])
                if not _counter(name, variables):
                    folded[LATER + name + LENGTHS] = Ragged(later.lengths, offsets)
            else:
                folded[LATER + name] = Ragged(later, offsets)
        return folded

    def listing(self) -> Columns:
        """The column `REASONS`, unless it would be blank."""
        if not self.numbered.any():
            return {}
        texts = np.array([json.dumps(reasons.tolist()) for reasons in Ragged(self.reasons, self.offsets)], object)
        return {REASONS: np.where(self.numbered, texts, "")}

    def only_usable(self, columns: Columns) -> Columns:
        """The rows that are not refused, from columns with a row for each sequence."""
        return columns if self.usable.all() else take(columns, self.usable)

    def with_blanks(self, columns: Columns) -> Columns:
        """The opposite: a row for each sequence, which is blank for those that are refused."""
        if self.usable.all():
            return columns
        order = np.where(self.usable, np.cumsum(self.usable), 0)
        return {name: join_column([_blank_row(column), column])[order] for name, column in columns.items()}

    @cached_property
    def _is_later(self) -> np.ndarray:
        return np.diff(self.inputs, prepend=-1) == 0

    def _later(self, name: str, columns: Columns, counter: str) -> Column:
        """One array's rows for the sequences that are not their inputs' first."""
        has_later = self.counts > 1  # a pending row may still hold an earlier result
        later = ragged(columns[LATER + name])[has_later]
        sequences = Sequences(self.counts[has_later] - 1)
        if not isinstance(columns[name], Ragged):
            return sequences._one_item_each(name, later)
        counts = ragged(columns[LATER + (counter or name + LENGTHS)])[has_later]
        return sequences._cut_by_counts(name, later, sequences._one_item_each(name, counts))


def with_later(variables: Mapping[str, Variable]) -> dict[str, Variable]:
    """The arrays of a method that yields `mostly_one`, and those that hold its inputs' later sequences."""
    added = {}
    for name, variable in variables.items():
        if name == REASONS:
            continue
        description = f"The {name} of the sequences after the first, in turn."
        added[LATER + name] = replace(variable, description=description, ragged=True, optional=True)
        if variable.ragged and not variable.counted_by:
            description = f"How many items of {LATER}{name} each sequence has."
            added[LATER + name + LENGTHS] = Variable(np.int64, description, ragged=True, optional=True)
    return dict(variables) | added


def with_later_names(names: Iterable[str], variables: Mapping[str, Variable]) -> list[str]:
    """These names, and those of the `variables` that are needed for the same arrays of later sequences."""
    wanted = [one for name in names for one in (name, LATER + name, LATER + name + LENGTHS)]
    return [name for name in dict.fromkeys([*wanted, REASONS]) if name in variables]


def join_inputs(rows: Sequence[Columns]) -> Columns:
    """As `join`, for single inputs of which only some may have the arrays for later sequences."""
    several = next((row for row in rows if REASONS in row), None)
    if several is None:
        return join(rows)
    blanks = {name: _blank_row(column) for name, column in several.items() if _is_for_several(name)}
    return join([blanks | row for row in rows])


def _counter(name: str, variables: Mapping[str, Variable]) -> str:
    return variables[name].counted_by if name in variables else ""


def _is_for_several(name: str) -> bool:
    return name == REASONS or name.startswith(LATER)


def _blank_row(column: Column) -> Column:
    if isinstance(column, Ragged):
        return Ragged(column.values[:0], np.zeros(2, np.int64))
    return np.full((1, *column.shape[1:]), "" if column.dtype == object else 0, column.dtype)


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
