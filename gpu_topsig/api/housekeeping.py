"""Erasing from stores, and joining them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gpu_topsig.errors import InputError, StoreError
from gpu_topsig.methods.registry import MethodChoice, choose_method
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.collection import Collection
from gpu_topsig.store import erasing, merging
from gpu_topsig.store.damage import require_whole_results
from gpu_topsig.store.results import Results
from gpu_topsig.store.root import Store
from gpu_topsig.store.table import PENDING
from gpu_topsig.store.writing import make_whole, open_for_writing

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

    Examples
    --------
    >>> ts.remove("topsig-demo/walks.zarr", {"subject": "004"}).erased
    False
    """

    store: str
    ids: list[str]
    remaining: int
    erased: bool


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
        What to erase, such as `{"subject": "007"}`. An input goes if it passes in any configuration.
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
    opened = _open(store, method)
    if not yes:
        return _removal(opened, _to_erase(opened, where), erased=False)
    with open_for_writing(opened.url, opened.method) as (opened, lease):
        require_whole_results(opened)  # mending gives up results, which only a run can compute again
        make_whole(opened, lease)
        passing = _to_erase(opened, where)
        removal = _removal(opened, passing, erased=True)
        if passing.any():
            erasing.erase(opened, lease, passing)
    return removal


def merge(
    stores: Sequence[str | os.PathLike[str]],
    new: str | os.PathLike[str],
    *,
    where: Filter = None,
    method: MethodChoice | None = None,
) -> Merger:
    """Join stores of one method, or copy a part of one, without computing anything.

    The result is the store that a run over the first one's input, and runs with `add` over the others', would fill.
    An input that any of the stores has erased is left out.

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
    passing = [_passing_inputs(store, where) for store in opened]
    if not any(map(np.any, passing)):
        raise InputError(f"No input of these stores passes the filter {where}.")
    chosen = [
        np.flatnonzero(passes & ~erasing.erased_by_others(store, opened))
        for store, passes in zip(opened, passing, strict=True)
    ]
    if not any(map(len, chosen)):
        raise InputError("Each of these inputs has been erased from one of the stores, so there is nothing to merge.")
    with open_for_writing(new, first.method) as (target, lease):
        if len(target) or target.configurations:
            raise StoreError(f"{target.url} is a store already, so it was left alone. Name a new one last.")
        merging.merge(target, lease, opened, chosen)
    return _merger(target, erased=int(sum(map(np.count_nonzero, passing))) - sum(map(len, chosen)))


def _open(location: str | os.PathLike[str], method: MethodChoice | None) -> Store:
    return Store(location, None if method is None else choose_method(method))


def _to_erase(store: Store, where: Filter) -> np.ndarray:
    return erasing.with_moved_copies(store, _passing_inputs(store, where))


def _removal(store: Store, passing: np.ndarray, erased: bool) -> Removal:
    ids = [store.ids[row] for row in np.flatnonzero(passing).tolist()]
    return Removal(store.url, ids, remaining=len(store) - len(ids), erased=erased)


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


def _passing_inputs(store: Store, where: Filter) -> np.ndarray:
    """Whether each input passes in some configuration. One where it is pending counts only if all are so."""
    if where is None or len(store) == 0:
        return np.ones(len(store), bool)
    passes_finished, passes_pending, is_finished = np.zeros((3, len(store)), bool)
    errors = []
    for configuration in store.configurations:
        results = Results(store, configuration)
        try:
            passing = filters.matching(Collection.from_results(results), where)
        except InputError as error:  # another configuration may have the fact or the label that it names
            errors.append(error)
            continue
        rows = results.input_rows
        _require_whole_inputs(store, rows, passing)
        finished = results.status != PENDING
        is_finished[rows[finished]] = True
        passes_finished[rows[passing & finished]] = True
        passes_pending[rows[passing & ~finished]] = True
    if errors and len(errors) == len(store.configurations):
        raise errors[0]
    return np.where(is_finished, passes_finished, passes_pending)


def _require_whole_inputs(store: Store, rows: np.ndarray, passing: np.ndarray) -> None:
    """The sequences of one input are stored as one row."""
    split = np.intersect1d(rows[passing], rows[~passing])
    if len(split):
        id = store.ids[split[0]]
        raise InputError(f"The filter takes only some sequences of {id!r}. They go together: use input={id}.")
