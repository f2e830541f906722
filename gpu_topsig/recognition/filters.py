"""Choosing sequences by their labels.

A filter maps labels to conditions that must all hold, and a list of filters takes whatever any of them does.
A condition is a value, a list of values, or a mapping of `OPERATORS`.
"""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from gpu_topsig.errors import InputError
from gpu_topsig.readers.files import natural_key
from gpu_topsig.recognition.collection import Collection

Filter: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None

OPERATORS = ("in", "except", "from", "to", "first", "after_first")  # the last two count values in natural order
SHOWN = 12


def matching(collection: Collection, chosen: Filter) -> np.ndarray:
    """Whether each sequence passes."""
    if isinstance(chosen, list | tuple) and chosen and all(isinstance(one, Mapping) for one in chosen):
        return np.logical_or.reduce([matching(collection, one) for one in chosen])
    if not isinstance(chosen, Mapping | None):
        raise InputError(f"A filter maps labels to values, as {{'condition': 'nm'}} does. {chosen!r} is not one.")
    passed = np.ones(len(collection), bool)
    for name, condition in (chosen or {}).items():
        codes, values = pd.factorize(collection.column(name))
        passed &= _passing(list(map(str, values)), condition)[codes]
    return passed


def require(collection: Collection, chosen: Filter, among: np.ndarray, what: str) -> np.ndarray:
    """Those of `among` that pass, which must be some."""
    passed = among & matching(collection, chosen)
    if passed.any():
        return passed
    names = dict.fromkeys(name for one in _alternatives(chosen) for name in one)
    if not among.any() or not names:
        raise InputError(f"No sequence that has a result is left for {what}.")
    seen = "; ".join(f"{name} is {_some(collection.column(name)[among])}" for name in names)
    raise InputError(f"No sequence passes the filter for {what}, {chosen}. Among those with results, {seen}.")


def choose(collection: Collection, chosen: Filter, among: np.ndarray, what: str) -> np.ndarray:
    """As `require`, with a warning of any slip, for results that have no notes."""
    passed = require(collection, chosen, among, what)
    for note in slips(collection, chosen):
        warnings.warn(note, stacklevel=2)
    return passed


def slips(collection: Collection, *chosen: Filter) -> Iterator[str]:
    """A note, if these filters name values that no sequence has."""
    if absent := list(dict.fromkeys(value for one in chosen for value in _unmatched(collection, one))):
        more = " and others" if len(absent) > SHOWN else ""
        yield f"Filters name what no sequence has: {', '.join(absent[:SHOWN])}{more}."


def _unmatched(collection: Collection, chosen: Filter) -> Iterator[str]:
    for one in _alternatives(chosen):
        for name, condition in one.items():
            values, operators = list(map(str, pd.unique(collection.column(name)))), _operators(condition)
            named = [item for key in ("in", "except") for item in _listed(operators.get(key, []))]
            texts = set(values)
            yield from (f"{name} {item!r}" for item in named if item not in texts and not _among(values, item).any())


def parse_filter(texts: Sequence[str] | None) -> dict[str, Any] | None:
    """From `LABEL=A,B`, `LABEL!=A,B` and `LABEL=FIRST..LAST`."""
    found: dict[str, dict[str, Any]] = {}
    for text in texts or []:
        if not (parts := re.fullmatch(r"\s*([^=!]+?)\s*(!?=)\s*(.*?)\s*", text, re.DOTALL)):
            raise InputError(f"{text!r} is not LABEL=A,B or LABEL!=A,B or LABEL=FIRST..LAST.")
        name, sign, values = parts.groups()
        condition = found.setdefault(name, {})
        if sign == "=" and (ends := re.fullmatch(r"([^,]*?)\s*\.\.\s*([^,]*)", values)):
            condition |= {key: end for key, end in zip(("from", "to"), ends.groups(), strict=True) if end}
        elif ".." in values:
            raise InputError(f"In {text!r}, a range must stand alone after =. List the values instead.")
        else:
            condition.setdefault("in" if sign == "=" else "except", []).extend(map(str.strip, values.split(",")))
    return found or None


def _alternatives(chosen: Filter) -> Sequence[Mapping[str, Any]]:
    return chosen if isinstance(chosen, Sequence) else [chosen or {}]


def _operators(condition: Any) -> Mapping[str, Any]:
    return condition if isinstance(condition, Mapping) else {"in": condition}


def _listed(wanted: Any) -> list[Any]:
    listed = list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
    if isinstance(wanted, Iterator) or not all(isinstance(item, str | Real | np.generic) for item in listed):
        raise InputError(f"A filter's values are text or numbers, or a list of them, not {wanted!r}.")
    return listed


def _passing(values: list[str], condition: Any) -> np.ndarray:
    operators = _operators(condition)
    for name in operators.keys() - OPERATORS:
        raise InputError(f"A filter cannot use {name!r}. It can use {', '.join(OPERATORS)}.")
    passed = np.ones(len(values), bool)
    if "in" in operators:
        passed &= _among(values, operators["in"])
    if "except" in operators:
        passed &= ~_among(values, operators["except"])
    if operators.keys() <= {"in", "except"}:
        return passed
    keys = [_order(value) for value in values]
    low, high = (_order(str(operators[end])) if end in operators else None for end in ("from", "to"))
    passed &= np.array([value != "" for value in values], bool)
    passed &= np.array([(low or key) <= key <= (high or key) for key in keys], bool)
    ordered = sorted(np.flatnonzero(passed), key=keys.__getitem__)
    skipped, count = operators.get("after_first", 0), operators.get("first", len(values))
    if not all(isinstance(number, int) and number >= 0 for number in (skipped, count)):
        raise InputError(f"first and after_first count values, so {dict(operators)} cannot be used.")
    return np.isin(np.arange(len(values)), ordered[skipped : skipped + count])


def _among(values: list[str], wanted: Any) -> np.ndarray:
    """Text must be equal. A number equals any way of writing it, so 90 finds "090"."""
    listed = _listed(wanted)
    found = pd.Index(values, dtype=object).isin([str(item) for item in listed])
    if numbers := [float(item) for item in listed if not isinstance(item, str)]:
        found |= pd.to_numeric(pd.Index(values, dtype=object), errors="coerce").isin(numbers)
    return found


def _order(value: str) -> tuple[Any, ...]:
    """Numbers by size, however they are padded, and then other text in natural order."""
    return (0, float(value)) if re.fullmatch(r"-?\d+(\.\d+)?", value) else (1, natural_key(value))


def _some(values: np.ndarray) -> str:
    distinct = sorted(set(map(str, values)), key=_order)
    return ", ".join(map(repr, distinct[:SHOWN])) + (" and so on" if len(distinct) > SHOWN else "")
