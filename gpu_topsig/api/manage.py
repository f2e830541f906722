"""Erasing from stores, and joining them."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from gpu_topsig.api.input_filter import InputFilter
from gpu_topsig.errors import InputError, StoreError
from gpu_topsig.methods.registry import MethodChoice, choose_method
from gpu_topsig.recognition import filters
from gpu_topsig.store import erase
from gpu_topsig.store.files import DamageError
from gpu_topsig.store.merge import Merge
from gpu_topsig.store.repair import require_whole_results
from gpu_topsig.store.root import Store
from gpu_topsig.store.sources import stored_contents
from gpu_topsig.store.table import PENDING
from gpu_topsig.store.writing import make_whole, open_for_writing
from gpu_topsig.sweep.revisit import contents_now, places_now, renew_marks

if TYPE_CHECKING:
    from gpu_topsig.recognition.filters import Filter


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
        The place of each of its sources, by the name that the label "source" has for it.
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
        if opened.needs_migration and not resumed:
            with suppress(DamageError):  # a filter that is refused must leave the store in its format
                _to_erase(InputFilter(opened, where), request)
        is_old = opened.needs_migration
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
    joining = Merge(opened, [_erasures_for_merging(store) for store in opened])
    for store, doubtful, passes in zip(opened, joining.doubtful, passing, strict=True):
        _refuse_newcomers(store, doubtful & passes)
    chosen = joining.choose(passing)
    left_out = sum(
        int((passes & (erased | doubtful)).sum())
        for passes, erased, doubtful in zip(passing, joining.erased, joining.doubtful, strict=True)
    )
    if not any(map(np.any, chosen)):
        raise InputError(
            "Each of these inputs has been erased from one of the stores, so there is nothing to merge."
            if left_out
            else f"No input of these stores passes the filter {where}."
        )
    with open_for_writing(new, first.method) as (target, lease):
        if len(target) or target.configurations:
            raise StoreError(f"{target.url} is a store already, so it was left alone. Name a new one last.")
        joining.write(target, lease, chosen)
    return _merger(target, erased=left_out)


def _open(location: str | os.PathLike[str], method: MethodChoice | None, writing: bool = False) -> Store:
    return Store(location, None if method is None else choose_method(method), writing=writing)


def _to_erase(chooser: InputFilter, request: str, may_be_done: bool = False) -> np.ndarray:
    """Whether each row goes. Raises if the filter may be mistyped, unless it has done its work already."""
    store = chooser.store
    passing = chooser.passing()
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


def _passing_in_each(stores: Sequence[Store], where: Filter) -> list[np.ndarray]:
    if where is None:
        return [np.ones(len(store), bool) for store in stores]
    choosers = [InputFilter(store, where) for store in stores]
    passing = [chooser.passing() for chooser in choosers]
    doubts = [chooser.absent_values() for chooser in choosers]
    if all(doubts) and any(map(np.any, passing)):
        warnings.warn(doubts[0], stacklevel=3)
    return passing


def _erasures_for_merging(store: Store) -> erase.Erasures:
    erasures = erase.Erasures(store)
    if erasures.marks:
        erasures.replace_marks_of_ids(places_now(store))
    return erasures


def _refuse_newcomers(store: Store, doubtful: np.ndarray) -> None:
    """Such a row is an earlier version of the erased input only if something else lies at that place today."""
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
        sources_of.setdefault(labels.get("subject", ""), set()).add(source)
    shared = sum(len(sources) > 1 for subject, sources in sources_of.items() if subject)
    sources = {source.name: source.url for source in store.sources}
    return Merger(store.url, len(store), sources, shared_subjects=shared, pending=int(pending.sum()), erased=erased)
