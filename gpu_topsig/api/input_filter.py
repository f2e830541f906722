"""Applies a filter to whole inputs, over all of a store's configurations, for `remove` and `merge`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from gpu_topsig.errors import InputError
from gpu_topsig.readers.labels import PATH_ORIGIN
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.filters import Filter
from gpu_topsig.store.layout import PENDING, STATUSES
from gpu_topsig.store.results import Results
from gpu_topsig.store.root import Store

# Values that are plainly meant, even if no row has them today.
FIXED_VALUES = {"status": set(STATUSES), "vanished": {"True", "False"}}


class InputFilter:
    """A filter, for one store. Raises if no configuration has a label or a fact that it names."""

    def __init__(self, store: Store, where: Filter) -> None:
        self.store = store
        self._where = where
        self._applied: list[tuple[Results, Collection, np.ndarray]] = []
        errors = []
        for configuration in store.configurations if len(store) else []:
            results = Results(store, configuration)
            collection, guessed = _with_personal_labels(results, Collection.from_results(results))
            try:
                passing = filters.matching(collection, where)
            except InputError as error:  # another configuration may have the fact or the label that it names
                errors.append(error)
                continue
            _require_no_guess(collection.ids[passing != filters.matching(guessed, where)])
            self._applied.append((results, collection, passing))
        if errors and not self._applied:
            raise errors[0]

    def passing(self) -> np.ndarray:
        """Whether each input passes in some configuration. One where it is pending counts only if all are so."""
        passes_finished, passes_pending, is_finished = np.zeros((3, len(self.store)), bool)
        for results, _, passing in self._applied:
            rows = results.input_rows
            _require_whole_inputs(self.store, rows, passing)
            finished = results.status != PENDING
            is_finished[rows[finished]] = True
            passes_finished[rows[passing & finished]] = True
            passes_pending[rows[passing & ~finished]] = True
        return np.where(is_finished, passes_finished, passes_pending)

    def names(self, label: str) -> bool:
        """Whether the filter has a condition on this label."""
        return any(name == label for name, _ in self._conditions())

    def absent_values(self) -> str:
        """A sentence on what the filter names that no row has, which may be mistyped. It is empty if there is none."""
        for name, operators in self._conditions():
            doubts = [_absent_value(collection, name, operators) for _, collection, _ in self._applied]
            if doubts and all(doubts):
                return doubts[0]
        return ""

    def _conditions(self) -> list[tuple[str, Mapping[str, object]]]:
        alternatives = [self._where] if isinstance(self._where, Mapping) else self._where or []
        return [
            (name, condition if isinstance(condition, Mapping) else {"in": condition})
            for conditions in alternatives
            for name, condition in conditions.items()
        ]


def _absent_value(collection: Collection, name: str, operators: Mapping[str, object]) -> str:
    """An end of a range counts too, unless the range is of a measured number."""
    if "except" in operators and not _as_texts(operators["except"]):
        return f"The filter excepts no value of {name}, and so passes them all."
    if _as_texts(operators.get("in", [])) <= FIXED_VALUES.get(name, set()):
        operators = {operator: value for operator, value in operators.items() if operator != "in"}
    for note in filters.notes_on_absent_values(collection, [{name: operators}]):
        return note
    for end in (operators[operator] for operator in ("from", "to") if operator in operators):
        is_measured = name in collection.configuration.facts and filters.NUMBER_TEXT.fullmatch(str(end))
        if not is_measured and not filters.matching(collection, {name: {"from": end, "to": end}}).any():
            return f"The filter has a range that ends at {name} {end!r}, which no sequence has."
    return ""


def _as_texts(values: object) -> set[str]:
    return set(map(str, values)) if isinstance(values, Iterable) and not isinstance(values, str) else {str(values)}


def _with_personal_labels(results: Results, collection: Collection) -> tuple[Collection, Collection]:
    """Give vanished rows the labels that describe their people today, since a later table may not list them.

    A label describes people if it comes from a table, each person's present inputs agree on it, and people differ.
    One input is too few to overrule a value that a row has, so only the second collection does that too.
    """
    table = collection.table
    vanished = results.store.vanished()[results.input_rows]
    if not vanished.any() or "subject" not in collection.labels:
        return collection, collection
    given = [
        (origin, name) for origins in results.store.label_origins() for origin in origins for name in origins[origin]
    ]
    from_tables = {name for _, name in given} - {name for origin, name in given if origin == PATH_ORIGIN}
    sources = results.store.catalogue.read("source")[results.input_rows]
    people = pd.Series(sources + "/" + table["subject"].to_numpy(object), table.index).where(table["subject"] != "")
    has_several = people.map(people[~vanished].value_counts()) > 1
    sure, guessed = {}, {}
    for name in from_tables.intersection(collection.labels):
        of_people = table.loc[~vanished, name].groupby(people[~vanished])
        if (of_people.nunique() == 1).all() and of_people.first().nunique() > 1:
            today = people.map(of_people.first()).fillna("")
            guessed[name] = table[name].mask(vanished & (today != ""), today)
            sure[name] = guessed[name].where(has_several | (table[name] == ""), table[name])
    return replace(collection, table=table.assign(**sure)), replace(collection, table=table.assign(**guessed))


def _require_no_guess(doubtful_ids: np.ndarray) -> None:
    if len(doubtful_ids):
        raise InputError(
            f"{doubtful_ids[0]!r} has vanished, and its labels differ from those of the person's remaining input, so "
            "the filter may or may not mean it. Choose by subject, or add vanished=False."
        )


def _require_whole_inputs(store: Store, rows: np.ndarray, passing: np.ndarray) -> None:
    """The sequences of one input are stored as one row."""
    split = np.intersect1d(rows[passing], rows[~passing])
    if len(split):
        id = store.ids[split[0]]
        raise InputError(f"The filter takes only some sequences of {id!r}. They go together: use input={id}.")
