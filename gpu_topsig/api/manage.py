"""`remove` and `merge`: erasing inputs from a store, and joining stores.

Here the user's filter chooses the rows. `store.erase` and `store.merge` do the rest.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gpu_topsig.errors import InputError, StoreError, warn
from gpu_topsig.methods.registry import MethodChoice, choose_method
from gpu_topsig.readers.labels import PATH_ORIGIN, subjects_among
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.recognition.filters import Filter
from gpu_topsig.store import erase
from gpu_topsig.store.files import DamageError
from gpu_topsig.store.layout import STATUSES
from gpu_topsig.store.merge import Donor, choose_rows, write_merged
from gpu_topsig.store.repair import require_whole_results
from gpu_topsig.store.results import Results
from gpu_topsig.store.root import Store
from gpu_topsig.store.sources import stored_contents
from gpu_topsig.store.table import PENDING
from gpu_topsig.store.writing import make_whole, open_for_writing
from gpu_topsig.sweep.revisit import contents_now, places_now, renew_marks

# Values that a filter plainly means, even if no row has them today.
FIXED_VALUES = {"status": set(STATUSES), "vanished": {"True", "False"}}


@dataclass
class Removal:
    """What `remove` erased, or would erase.

    Attributes
    ----------
    store : str
        The store's absolute path, or its URL.
    ids : list of str
        The inputs that pass the filter, and any vanished rows that hold them under earlier ids.
    remaining : int
        How many inputs the store has without them.
    erased : bool
        Whether they were erased, and not only listed.
    duplicates : list of str
        The remaining inputs that have the same contents as one of them.
    resumed : bool
        Whether this call finished an erasure that had been interrupted.

    Examples
    --------
    >>> ts.remove("topsig-demo/walks.zarr", {"subject": "004"}).erased
    False
    """

    store: str
    ids: list[str]
    remaining: int
    erased: bool
    duplicates: list[str]
    resumed: bool = False


def remove(
    store: str | os.PathLike[str], where: Filter, *, yes: bool = False, method: MethodChoice | None = None
) -> Removal:
    """Erase inputs from a store: their results in every configuration, their ids and their labels.

    Later runs leave them out even if their files are still there, unless they are told to `readmit` them.

    Parameters
    ----------
    store : path or URL
        The store. It is rewritten, which for a time takes room for a second copy.
    where : filter
        What to erase, such as `{"subject": "007"}`. An input goes if it passes in any configuration. A filter that
        names a value which no row has is refused, unless it is being repeated and has nothing left to erase.
    yes : bool, default False
        Erase. Without this, nothing is changed, and the result only says what would go.
    method : subclass of Method, optional
        As for `open_store`.

    Returns
    -------
    Removal
        The ids that pass the filter, and whether they were erased.

    Examples
    --------
    >>> ts.remove("topsig-demo/walks.zarr", {"subject": "004"}, yes=True).remaining
    12
    """
    if not filters.is_selective(where):
        raise InputError("Say what to erase with a filter, such as subject=007. To erase everything, delete the store.")
    request = json.dumps(where, default=str)
    opened = _open(store, method, writing=yes)
    if not yes:
        return _removal(opened, _to_erase(InputFilter(opened, where), request), erased=False)

    with open_for_writing(opened.url, opened.method) as (opened, lease):
        require_whole_results(opened)  # mending gives up results, which only a run can compute again
        resumed, unfinished = opened.has_unfinished_erasure(), opened.attributes["erasing"]
        if unfinished and unfinished["request"] == erase.request_mark(request):
            # The filter is not applied again, since one such as {"first": 1} would now choose others.
            removal = _removal(opened, np.isin(np.arange(len(opened)), unfinished["rows"]), erased=True)
            make_whole(opened, lease)
            return replace(removal, resumed=True)

        is_old = opened.needs_migration
        if is_old and not resumed:
            with suppress(DamageError):  # a filter that is refused must leave the store in its format
                _to_erase(InputFilter(opened, where), request)
        make_whole(opened, lease)
        if is_old:
            renew_marks(opened)

        chooser = InputFilter(opened, where)
        passing = _to_erase(chooser, request, may_be_done=resumed)
        removal = _removal(opened, passing, erased=True)
        if passing.any():
            marked = passing & ~_is_cleared_copy(opened, passing) if chooser.names("vanished") else passing
            erase.begin_erasure(opened, passing, marked, contents_now(opened, marked), request)
            erase.finish_erasure(opened, lease)
    return replace(removal, resumed=resumed)


def _to_erase(chooser: InputFilter, request: str, may_be_done: bool = False) -> np.ndarray:
    """Whether each row goes. Raises if the filter may be mistyped, unless it has done its work already."""
    store = chooser.store
    passing = chooser.passing()
    _require_whole_inputs(store, chooser.in_doubt())
    is_repeated = may_be_done or erase.request_mark(request) in store.attributes["erased"]
    doubt = chooser.absent_values()
    if doubt and (passing.any() or not is_repeated):
        raise InputError(f"{doubt} Nothing was erased. Labels are text, so 1 and 001 differ.")
    return erase.with_moved_copies(store, passing)


def _is_cleared_copy(store: Store, passing: np.ndarray) -> np.ndarray:
    """Whether each row has vanished, and its input is kept under another id. To clear it away erases nobody."""
    contents = stored_contents(store)
    return store.vanished() & contents.among(contents[~passing])


def _removal(store: Store, passing: np.ndarray, erased: bool) -> Removal:
    ids, contents = np.array(store.ids, object), stored_contents(store)
    duplicates = ids[~passing & contents.among(contents[passing])].tolist()
    return Removal(store.url, ids[passing].tolist(), int((~passing).sum()), erased, duplicates)


def _open(location: str | os.PathLike[str], method: MethodChoice | None, writing: bool = False) -> Store:
    return Store(location, None if method is None else choose_method(method), writing=writing)


# Merging


@dataclass
class Merger:
    """What `merge` wrote.

    Attributes
    ----------
    store : str
        The new store's absolute path, or its URL.
    inputs : int
        How many inputs it has.
    sources : dict of str to str
        The path or URL of each of its sources, by the name that the label "source" has for it.
    shared_subjects : int
        How many values of the label "subject" more than one source has. Recognition takes each for one person.
    pending : int
        How many inputs lack a result in some configuration, as where only one of the stores had it.
    erased : int
        How many of the stores' rows were left out, because another of the stores has erased their inputs.

    Examples
    --------
    >>> ts.merge(["topsig-demo/walks.zarr"], "copy.zarr").pending
    0
    """

    store: str
    inputs: int
    sources: dict[str, str]
    shared_subjects: int
    pending: int
    erased: int


def merge(
    stores: Sequence[str | os.PathLike[str]],
    new: str | os.PathLike[str],
    *,
    where: Filter = None,
    method: MethodChoice | None = None,
) -> Merger:
    """Join stores of one method, or copy a part of one, without computing anything.

    The result is the store that a run over the first one's input, and runs with `add` over the others', would fill.
    So the later store's labels prevail, and copies of one data set count as one. An input that any of the stores has
    erased is left out.

    Parameters
    ----------
    stores : list of paths or URLs
        The stores to read. They are not changed.
    new : path or URL
        The store to make.
    where : filter, optional
        Take only these inputs.
    method : subclass of Method, optional
        As for `open_store`.

    Returns
    -------
    Merger
        The new store's inputs and sources.

    Examples
    --------
    >>> ts.merge(["topsig-demo/walks.zarr"], "first-takes.zarr", where={"take": "01"}).inputs
    4
    """
    if isinstance(stores, str | os.PathLike) or not stores:
        raise InputError("Give a list of the stores to merge, and then the new store.")
    first = _open(stores[0], method)
    opened = [first, *(Store(location, first.method) for location in stores[1:])]
    for store in opened:
        store.require_no_unfinished_erasure()
    passing = _passing_in_each(opened, where)
    donors = [Donor(store, _erasures_for_merging(store), rows) for store, rows in zip(opened, passing, strict=True)]
    choose_rows(donors)
    for donor in donors:
        _refuse_newcomers(donor.store, donor.doubtful & donor.passing)
    left_out = sum(int((donor.passing & (donor.erased | donor.doubtful)).sum()) for donor in donors)
    if not any(donor.chosen.any() for donor in donors):
        raise InputError(
            "Each of these inputs has been erased from one of the stores, so there is nothing to merge."
            if left_out
            else f"No input of these stores passes the filter {where}."
        )
    with open_for_writing(new, first.method) as (target, lease):
        if len(target) or target.configurations:
            raise StoreError(f"{target.url} is a store already, so it was left alone. Name a new one last.")
        write_merged(donors, target, lease)
    return _merger(target, erased=left_out)


def _passing_in_each(stores: Sequence[Store], where: Filter) -> list[np.ndarray]:
    if where is None:
        return [np.ones(len(store), bool) for store in stores]
    choosers = [InputFilter(store, where) for store in stores]
    passing = [chooser.passing() for chooser in choosers]
    doubts = [chooser.absent_values() for chooser in choosers]
    if all(doubts) and any(map(np.any, passing)):
        warn(doubts[0])
    return passing


def _erasures_for_merging(store: Store) -> erase.Erasures:
    erasures = erase.Erasures(store)
    if erasures.marks:
        erasures.replace_marks_of_ids(places_now(store))
    return erasures


def _refuse_newcomers(store: Store, doubtful: np.ndarray) -> None:
    """Such a row is an earlier version of the erased input only if something else lies at that path today."""
    now = contents_now(store, doubtful)
    may_be_new = ~now.known | now.same_as(stored_contents(store)[doubtful])
    if may_be_new.any():
        id = store.ids[np.flatnonzero(doubtful)[may_be_new][0]]
        raise StoreError(
            f"{store.url} holds {id!r}, where another of the stores has erased an input with other contents. If it is "
            "the same person's, remove it from this store too. If not, first bring the other up to date with a run."
        )


def _merger(store: Store, erased: int) -> Merger:
    pending = np.zeros(len(store), bool)
    for configuration in store.matching({}):
        pending |= configuration.table(store.url).read_dense("status", store.rows) == PENDING
    sources_of: dict[str, set[str]] = {}
    for labels, source in zip(store.labels(), store.catalogue.read("source"), strict=True):
        for subject in subjects_among([labels]):
            sources_of.setdefault(subject, set()).add(source)
    shared = sum(len(sources) > 1 for sources in sources_of.values())
    sources = {source.name: source.url for source in store.sources}
    return Merger(store.url, len(store), sources, shared_subjects=shared, pending=int(pending.sum()), erased=erased)


# Filtering inputs


class InputFilter:
    """A filter on whole inputs, over all of a store's configurations. Raises if none has a label or fact it names."""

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
        """Whether each input passes in some configuration.

        One where it is pending, or where its passes' labels cannot be placed, counts only if all are so.
        """
        passes_finished, passes_pending, is_finished = np.zeros((3, len(self.store)), bool)
        for results, _, passing in self._applied:
            rows = results.input_rows
            _require_whole_inputs(self.store, np.intersect1d(rows[passing], rows[~passing]))
            finished = (results.status != PENDING) & ~np.isin(rows, list(results.unplaced_labels))
            is_finished[rows[finished]] = True
            passes_finished[rows[passing & finished]] = True
            passes_pending[rows[passing & ~finished]] = True
        return np.where(is_finished, passes_finished, passes_pending)

    def in_doubt(self) -> np.ndarray:
        """The inputs that it may take in part, by labels that no configuration can give to their passes."""
        if not self._applied:
            return np.zeros(0, int)
        first, collection, _ = self._applied[0]
        rows = set.intersection(*(set(results.unplaced_labels) for results, _, _ in self._applied))
        passes = [(row, labels) for row in sorted(rows) for labels in first.unplaced_labels[row]]
        matters = np.zeros(len(passes), bool)
        for name, operators in self._conditions():
            if any(name in labels for _, labels in passes):
                values = pd.DataFrame({name: ["", *(labels.get(name, "") for _, labels in passes)]}, dtype=object)
                passing = filters.matching(replace(collection, table=values, labels=[name]), {name: operators})
                matters |= passing[1:] != passing[0]
        return np.unique(np.array([row for row, _ in passes], int)[matters])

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


def _require_whole_inputs(store: Store, split: np.ndarray) -> None:
    """The sequences of one input are stored as one row, so a filter may have `split` none."""
    if len(split):
        ids = [store.ids[row] for row in split]
        others = f" and of {len(ids) - 1:,} more" if len(ids) > 1 else ""
        raise InputError(
            f"The filter takes only some sequences of {ids[0]!r}{others}. They go together: use input={','.join(ids)} "
            "for those, and this filter for the rest."
        )
