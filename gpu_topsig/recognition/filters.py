"""Choosing and grouping sequences by their labels.

A filter maps labels to conditions that must all hold, and a list of filters takes whatever any of them does.
A condition is a value, a list of values, or a mapping of `OPERATORS`.
"""

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import compress
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gpu_topsig.errors import InputError, suggestion, warn
from gpu_topsig.readers.files import natural_key
from gpu_topsig.recognition.sequences import SequenceSet

Filter: TypeAlias = Mapping[str, object] | Sequence[Mapping[str, object]] | None
# A condition that has been written out as operators. Each takes an operand of its own type.
Operators: TypeAlias = dict[str, Any]

OPERATORS = ("in", "except", "like", "from", "to", "first", "after_first")  # the last two count in natural order
SHOWN = 12  # the most values that a message lists
MAX_QUOTE = 300  # characters of a filter, in a message

NEVER_AVERAGED = ("view",)  # the mean of several views looks like none of them, so each has its own template
ACTION = "action"
SUBJECT = "subject"

CONDITION_TEXT = re.compile(r"\s*(?P<label>[^=!]+?)\s*(?P<sign>!?=)\s*(?P<values>.*?)\s*", re.DOTALL)
RANGE_TEXT = re.compile(r"(?P<from>[^,]*?)\s*\.\.\s*(?P<to>[^,]*)")
NUMBER_TEXT = re.compile(r"-?\d+(\.\d+)?")


def matching(collection: SequenceSet, chosen: Filter) -> np.ndarray:
    """Whether each sequence passes the filter."""
    return np.logical_or.reduce([_passing_all(collection, conditions) for conditions in _alternatives(chosen)])


def require(collection: SequenceSet, chosen: Filter, among: np.ndarray, what: str) -> np.ndarray:
    """Whether each sequence is `among` those given and passes. If none does, the error says `what` they were for."""
    passed = among & matching(collection, chosen)
    if passed.any():
        return passed
    names = dict.fromkeys(name for name, _ in _conditions(chosen))
    if not among.any() or not names:
        raise InputError(f"No sequence that has a result is left for {what}.")
    shown = textwrap.shorten(str(chosen), MAX_QUOTE)
    seen = "; ".join(f"{name} is {_some_values(collection.column(name)[among])}" for name in names)
    raise InputError(f"No sequence passes the filter for {what}, {shown}. Among those with results, {seen}.")


def choose(collection: SequenceSet, chosen: Filter, among: np.ndarray, what: str) -> np.ndarray:
    """The same as `require`, with a warning if the filter names a value that no sequence has."""
    passed = require(collection, chosen, among, what)
    warn_of_absent_values(collection, chosen)
    return passed


def comparable_rows(collection: SequenceSet, chosen: Filter, what: str) -> np.ndarray:
    """The rows that pass a filter and may be compared. If there are none, the error says `what` they were for."""
    return np.flatnonzero(choose(collection, chosen, eligible(collection, chosen), what))


def eligible(collection: SequenceSet, *chosen: Filter) -> np.ndarray:
    """Whether each sequence may be compared: it is current, or one of these filters asks for it as vanished."""
    asking = [conditions for one in chosen for conditions in _alternatives(one) if "vanished" in conditions]
    if not asking:
        return collection.current
    return collection.current | (collection.ok & ~collection.moved & matching(collection, asking))


def warn_of_absent_values(collection: SequenceSet, chosen: Filter) -> None:
    """Warn if a filter names a value that no sequence has, which may be mistyped."""
    for note in notes_on_absent_values(collection, [chosen]):
        warn(note)


def notes_on_absent_values(collection: SequenceSet, chosen: Iterable[Filter]) -> list[str]:
    """One note if these filters name values that no sequence has, which may be mistyped, and otherwise none."""
    distinct = list(dict.fromkeys(value for one in chosen for value in _absent_values(collection, one)))
    if not distinct:
        return []
    more = " and others" if len(distinct) > SHOWN else ""
    return [f"Filters name what no sequence has: {', '.join(distinct[:SHOWN])}{more}."]


def labels_named(chosen: Filter) -> set[str]:
    """The labels on which a filter sets conditions."""
    return {name for name, _ in _conditions(chosen)}


def is_selective(chosen: Filter) -> bool:
    """Whether a filter has a condition in each of its alternatives, without which it passes everything."""
    return all(conditions and all(map(_operators, conditions.values())) for conditions in _alternatives(chosen))


def narrowed(chosen: Filter, label: str, values: list[str]) -> Filter:
    """The same filter, passing only these values of a label."""
    alternatives = []
    for conditions in _alternatives(chosen):
        passed = _passing_values(values, _operators(conditions.get(label, {})))
        alternatives.append({**conditions, label: list(compress(values, passed))})
    return alternatives


def widened(chosen: Filter, label: str) -> Filter:
    """The same filter, with no condition on a label."""
    return [{name: one for name, one in conditions.items() if name != label} for conditions in _alternatives(chosen)]


def parse_filter(texts: Sequence[str] | None) -> dict[str, Operators] | None:
    """Read a filter from the shell's `LABEL=A,B`, `LABEL!=A,B` and `LABEL=FIRST..LAST`."""
    conditions: dict[str, Operators] = {}
    for text in texts or []:
        parts = CONDITION_TEXT.fullmatch(text)
        if not parts:
            raise InputError(f"{text!r} is not LABEL=A,B or LABEL!=A,B or LABEL=FIRST..LAST.")
        operators = conditions.setdefault(parts["label"], {})
        negated = parts["sign"] == "!="
        ends = RANGE_TEXT.fullmatch(parts["values"])
        if ends and not negated:
            given = {operator: end for operator, end in ends.groupdict().items() if end}
            if given.keys() & operators.keys():
                raise InputError(f"{text!r} is a second range of {parts['label']}. Give one, or list the values.")
            operators |= given
        elif ".." in parts["values"]:
            raise InputError(f"In {text!r}, a range must stand alone after =. List the values instead.")
        else:
            values = [value.strip() for value in parts["values"].split(",")]
            if len(values) > 1 and "" in values:  # it would stand for every sequence that lacks the label
                raise InputError(f"{text!r} has a comma too many.")
            operators.setdefault("except" if negated else "in", []).extend(values)
    return conditions or None


def usual_target(sequences: SequenceSet | pd.DataFrame) -> str:
    """The label that gives the classes when a call names none: the action if there are several, the subject, or ""."""
    labels = sequences
    if not isinstance(labels, pd.DataFrame):
        labels = labels.table.loc[~labels.vanished, labels.labels]
    if ACTION in labels and len(set(labels[ACTION]) - {""}) > 1:
        return ACTION
    return SUBJECT if SUBJECT in labels else ""


def labels_kept_apart(collection: SequenceSet, chosen: Sequence[str] | None = None) -> list[str]:
    """The labels whose values each get a template: those `chosen`, or else the usual ones that the collection has."""
    if chosen is not None:
        return list(chosen)
    return [name for name in NEVER_AVERAGED if name in collection.labels]


def template_numbers(collection: SequenceSet, labels: Sequence[str]) -> np.ndarray:
    """A number for each sequence, which those share that agree in all these labels. It ascends with the first."""
    table = pd.DataFrame({name: collection.column(name) for name in labels})
    return table.groupby(list(table)).ngroup().to_numpy()


def _alternatives(chosen: Filter) -> Sequence[Mapping[str, object]]:
    """A filter as a list of mappings, any of which a sequence may pass."""
    if chosen is None:
        return [{}]
    if isinstance(chosen, Mapping):
        return [chosen]
    if isinstance(chosen, list | tuple) and chosen and all(isinstance(one, Mapping) for one in chosen):
        return chosen
    raise InputError(f"A filter maps labels to values, as {{'condition': 'nm'}} does. {chosen!r} is not one.")


def _conditions(chosen: Filter) -> Iterator[tuple[str, object]]:
    """Each label that a filter names, with its condition."""
    for conditions in _alternatives(chosen):
        yield from conditions.items()


def _operators(condition: object) -> Operators:
    operators = dict(condition) if isinstance(condition, Mapping) else {"in": condition}
    unknown = [name for name in operators if name not in OPERATORS]
    if unknown:
        hint = suggestion(unknown[0], OPERATORS)
        raise InputError(f"A filter cannot use {unknown[0]!r}.{hint} It can use {', '.join(OPERATORS)}.")
    return operators


def _passing_all(collection: SequenceSet, conditions: Mapping[str, object]) -> np.ndarray:
    """Whether each sequence meets every condition. Each distinct value of a label is tested once."""
    passed = np.ones(len(collection), bool)
    for name, condition in conditions.items():
        codes, values = pd.factorize(collection.column(name))
        texts = [str(value) for value in values]
        passed &= _passing_values(texts, _operators(condition))[codes]
    return passed


def _passing_values(values: list[str], operators: Operators) -> np.ndarray:
    passed = np.ones(len(values), bool)
    if "in" in operators:
        passed &= _equal_to_any(values, operators["in"])
    if "except" in operators:
        passed &= ~_equal_to_any(values, operators["except"])
    if "like" in operators:
        passed &= _like_any(values, operators["like"])
    return passed if operators.keys() <= {"in", "except", "like"} else _passing_in_order(values, passed, operators)


def _passing_in_order(values: list[str], passed: np.ndarray, operators: Operators) -> np.ndarray:
    """Apply the operators that depend on order to the values that have `passed` the others. Empty ones fail."""
    keys = {index: _sort_key(values[index]) for index in np.flatnonzero(passed).tolist() if values[index]}
    ordered = sorted(keys, key=lambda index: keys[index])
    if "from" in operators:
        lowest = _sort_key(str(operators["from"]))
        ordered = [index for index in ordered if keys[index] >= lowest]
    if "to" in operators:
        highest = _sort_key(str(operators["to"]))
        ordered = [index for index in ordered if keys[index] <= highest]
    skipped = operators.get("after_first", 0)
    count = operators.get("first", len(values))
    if not all(isinstance(number, int) and number >= 0 for number in (skipped, count)):
        raise InputError(f"first and after_first count values, so {operators} cannot be used.")
    return np.isin(np.arange(len(values)), ordered[skipped : skipped + count])


def _equal_to_any(values: list[str], wanted: object) -> np.ndarray:
    """Text must be equal. A number equals any way of writing it, so 90 finds "090"."""
    items = _as_list(wanted)
    texts = pd.Index(values, dtype=object)
    equal = texts.isin([str(item) for item in items])
    numbers = [float(item) for item in items if not isinstance(item, str)]
    if numbers:
        equal |= pd.to_numeric(texts, errors="coerce").isin(numbers)
    return equal


def _like_any(values: list[str], patterns: object) -> np.ndarray:
    """Patterns have the shell's wildcards."""
    texts = list(map(str, _as_list(patterns)))
    return np.array([any(fnmatchcase(value, text) for text in texts) for value in values], bool)


def _as_list(wanted: object) -> list[str | float]:
    """One value or several, as a list. An iterator is refused, since a filter is read more than once."""
    items: list[Any] = [wanted]
    if isinstance(wanted, Iterable) and not isinstance(wanted, str):
        items = list(wanted)
    if isinstance(wanted, Iterator) or not all(isinstance(item, str | Real | np.generic) for item in items):
        raise InputError(f"A filter's values are text or numbers, or a list of them, not {wanted!r}.")
    return items


def _absent_values(collection: SequenceSet, chosen: Filter) -> Iterator[str]:
    """Each value that a filter lists and no sequence has, after its label."""
    for name, condition in _conditions(chosen):
        values = [str(value) for value in pd.unique(collection.column(name))]
        texts = set(values)
        operators = _operators(condition)
        for item in _as_list(operators.get("in", [])) + _as_list(operators.get("except", [])):
            if item not in texts and not _equal_to_any(values, item).any():
                yield f"{name} {item!r}"
        if "like" in operators and not _like_any(values, operators["like"]).any():
            yield f"{name} like {operators['like']!r}"


def _sort_key(value: str) -> tuple[int, object]:
    """Numbers go by size, however they are padded, and then other text in natural order."""
    if NUMBER_TEXT.fullmatch(value):
        return 0, float(value)
    return 1, natural_key(value)


def _some_values(values: np.ndarray) -> str:
    distinct = sorted(set(map(str, values)), key=_sort_key)
    more = " and so on" if len(distinct) > SHOWN else ""
    return ", ".join(map(repr, distinct[:SHOWN])) + more
