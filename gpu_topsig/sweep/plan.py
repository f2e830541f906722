"""Decides which rows need work, by comparing a data set with the fingerprints that the store has kept of it.

A listing hash is cheap, and a content hash needs the files to be read. So contents are hashed only where a listing has
changed, and a result is out of date only if they have changed too.

An input has a *row* in the store, and a *position* in the data set as it is today.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpu_topsig.errors import InputError, StoreError
from gpu_topsig.readers.labels import Labels
from gpu_topsig.store.layout import (
    CONTENT_HASH,
    IDENTITY_HASH,
    LABEL_HASH,
    LISTING_HASH,
    Configuration,
    SharedGroup,
    shared_groups,
)
from gpu_topsig.store.root import Store
from gpu_topsig.store.sources import Contents, sample_of
from gpu_topsig.store.table import BLOCK, OK, PENDING, SKIPPED
from gpu_topsig.sweep import tasks
from gpu_topsig.sweep.executors import TASKS_PER_THREAD, Executors, Progress
from gpu_topsig.sweep.inputs import DataSet, unknown_hashes
from gpu_topsig.sweep.tasks import label_hashes, label_values

NOT_FOUND = -1  # the position of a stored input that the data set does not have
MAX_EDITED = 7  # if no more inputs than this have all changed where they lie, they were edited and not replaced
MIN_CHECK_SIZE = 16  # fewer inputs than this are not worth a task
MAX_LISTING_SECONDS = 2.0  # in this process, which is about what starting a local cluster costs


class Problem(NamedTuple):
    """What came of reading an input."""

    status: str
    reason: str


@dataclass
class GroupPlan:
    """The work for one group of configurations. Both arrays have an entry for each row of the store."""

    group: SharedGroup
    to_compute: np.ndarray  # whether to compute the row from its input
    label_values: np.ndarray


@dataclass
class Plan:
    """The work of one sweep."""

    positions: np.ndarray  # for each row of the store, its position in the data set, or NOT_FOUND
    groups: list[GroupPlan]
    unreadable: dict[int, Problem]  # by row, the inputs that keep an earlier result


def make_plan(
    store: Store,
    inspector: Inspector,
    positions: np.ndarray,
    labels: Sequence[Labels],
    asked_for: Sequence[Configuration],
    *,
    recheck: bool,
) -> Plan:
    """Find what is left to compute. A result whose input or label has changed is marked as pending at once."""
    # Groups that were not asked for are checked too, so that none goes on showing an old input's result.
    groups = shared_groups(store.configurations)
    known = _Known.read(store, positions)
    rows = known.rows
    listings = known.finished_listings()
    if recheck:
        listings = np.zeros_like(listings)  # which match no input, so that every one is hashed
    found = inspector.check(positions[rows], listings) if len(rows) else unknown_hashes(0)
    same_input = _unchanged(known.fingerprints, found)

    # A good result is spared if its input can no longer be read, since it may be the only copy.
    at_risk = rows[(known.ok & ~same_input).any(axis=0)]
    problems = inspector.try_reading(positions[at_risk], store.configurations)
    unreadable = {row: one for row, one in zip(at_risk.tolist(), problems, strict=True) if one.status != OK}
    spared = np.isin(rows, list(unreadable))

    wanted = set(asked_for)
    plans = []
    for group, stored, finished, same in zip(groups, known.fingerprints, known.finished, same_input, strict=True):
        values = label_values(group.first, labels)
        # A result from an outdated ingest stands only until its input has been read afresh.
        beyond_label = stored[:, LABEL_HASH] - label_hashes(values[rows])
        unchanged = finished & same & (beyond_label <= int(inspector.data.outdated))
        group.mark_pending(store.url, rows[finished & ~unchanged & ~spared])
        _renew_fingerprints(store, group, rows[unchanged], stored[unchanged], found[unchanged])
        # A group is computed whole, so that none of its configurations disagrees with the shared arrays.
        if wanted.intersection(group.configurations):
            to_compute = positions != NOT_FOUND
            to_compute[rows[unchanged | spared]] = False
            plans.append(GroupPlan(group, to_compute, values))
    return Plan(positions, plans, unreadable)


def rows_to_compute(plans: Iterable[GroupPlan]) -> np.ndarray:
    """The rows that any of these plans computes."""
    return np.flatnonzero(np.any([plan.to_compute for plan in plans], axis=0))


def rows_to_derive(store: Store, plan: GroupPlan) -> tuple[SharedGroup, np.ndarray]:
    """The configurations that lag behind shared arrays which will not be computed again, and in which rows."""
    shared_status = plan.group.table(store.url).read_dense("status", store.rows)
    settled = (shared_status != PENDING) & ~plan.to_compute
    configurations = []
    any_lags = np.zeros(len(store), bool)
    for configuration in plan.group.configurations:
        status = configuration.table(store.url).read_dense("status", store.rows)
        lags = settled & (status != shared_status)
        if lags.any():
            configurations.append(configuration)
            any_lags |= lags
    return SharedGroup(configurations), np.flatnonzero(any_lags)


def refuse_replaced_data_set(store: Store, inspector: Inspector, positions: np.ndarray, moved: bool) -> None:
    """Raise if a sample shows that the data set has the store's ids, but other contents.

    That it has `moved` is only inferred, so then more than a few edits are refused too.
    """
    url = inspector.data.url
    known = _Known.read(store, positions)
    known = known.take(known.fingerprints[:, :, CONTENT_HASH].max(axis=0) != 0)  # a repair may have blanked some
    sample = known.take(sample_of(len(known.rows)))
    sampled = len(sample.rows)
    if sampled <= MAX_EDITED:
        return
    found = inspector.check(positions[sample.rows], sample.fingerprints[:, :, LISTING_HASH])
    if not found[:, LISTING_HASH].any():
        raise InputError(f"The workers can read none of {sampled} inputs sampled from {url}. Can they see it?")
    changed = sample.rows[~_are_same(sample.fingerprints, found).any(axis=0)]
    if len(changed) == sampled or (moved and len(changed) > MAX_EDITED):
        how_many = "all" if len(changed) == sampled else f"{len(changed)} of"
        raise StoreError(
            f"{url} seems to be another data set than the one that filled {store.url}: {how_many} {sampled} sampled "
            f"ids, such as {store.ids[changed[0]]!r}, have other contents. "
            "If you changed them and want the results replaced, use --recheck. Else name a new store."
        )


def refuse_to_replace(store: Store, inspector: Inspector, positions: np.ndarray) -> None:
    """Raise if another input has the id of a good result. Whoever adds inputs expects to lose none."""
    known = _Known.read(store, positions)
    known = known.take((known.ok & Contents.of(known.fingerprints).known).any(axis=0))
    found = inspector.check(positions[known.rows], known.finished_listings())
    replaced = known.rows[Contents.of(found).telling & ~_are_same(known.fingerprints, found).any(axis=0)]
    if len(replaced):
        raise StoreError(
            f"{len(replaced):,} inputs, such as {store.ids[replaced[0]]!r}, have the ids of stored results, but other "
            "contents. To add them, give them other paths. To replace those results, use --recheck."
        )


@dataclass(frozen=True)
class _Known:
    """What a store knows of the inputs that are present, and that at least one group has finished."""

    rows: np.ndarray
    finished: np.ndarray  # (group, row): whether it is ok or skipped, either of which stands while the input does
    ok: np.ndarray  # (group, row)
    fingerprints: np.ndarray  # (group, row, hash)

    @classmethod
    def read(cls, store: Store, positions: np.ndarray) -> _Known:
        tables = [group.table(store.url) for group in shared_groups(store.configurations)]
        statuses = np.array([table.read_dense("status", store.rows) for table in tables])
        finished = (statuses == OK) | (statuses == SKIPPED)
        fingerprints = np.array([table.read_dense("fingerprint", store.rows) for table in tables])
        every_row = cls(np.arange(len(store)), finished, statuses == OK, fingerprints)
        return every_row.take(finished.any(axis=0) & (positions[: len(store)] != NOT_FOUND))

    def take(self, chosen: np.ndarray) -> _Known:
        return _Known(self.rows[chosen], self.finished[:, chosen], self.ok[:, chosen], self.fingerprints[:, chosen])

    def finished_listings(self) -> np.ndarray:
        """The listing hashes (group, row). A group that lacks a row borrows another's, so as to cause no hashing."""
        listings = self.fingerprints[:, :, LISTING_HASH]
        first_to_finish = self.finished.argmax(axis=0)
        borrowed = listings[first_to_finish, np.arange(len(self.rows))]
        return np.where(self.finished, listings, borrowed)


def _unchanged(stored: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Booleans (group, row). Contents decide where they were hashed, and listings elsewhere."""
    contents = Contents.of(found)
    same_listing = (found[:, LISTING_HASH] != 0) & (stored[:, :, LISTING_HASH] == found[:, LISTING_HASH])
    return np.where(contents.known, contents.unchanged_from(Contents.of(stored)), same_listing)


def _are_same(stored: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The same, but allowing for frames that were renamed."""
    return _unchanged(stored, found) | Contents.of(found).same_as(Contents.of(stored))


def _renew_fingerprints(
    store: Store, group: SharedGroup, rows: np.ndarray, stored: np.ndarray, found: np.ndarray
) -> None:
    """Store the new listing hashes of unchanged inputs, so that they are not read again, and any missing identities."""
    renewed = stored.copy()
    renewed[:, LISTING_HASH] = found[:, LISTING_HASH]
    renewed[:, IDENTITY_HASH] = np.maximum(stored[:, IDENTITY_HASH], found[:, IDENTITY_HASH])
    differs = (renewed != stored).any(axis=1)
    group.table(store.url).write(rows[differs], {"fingerprint": renewed[differs]})


@dataclass
class Inspector:
    """Looks at the inputs at some positions of a data set, before any is computed."""

    data: DataSet
    executors: Executors
    progress: Progress

    def check(self, positions: np.ndarray, stored_listings: np.ndarray) -> np.ndarray:
        """As `tasks.check`. Inputs whose listings are as stored need no workers, if they are quick to list."""
        self.progress.begin("checking", len(positions))
        hashes = unknown_hashes(len(positions))
        listings = hashes[:, LISTING_HASH] = self._list_quickly(positions)
        doubtful = np.flatnonzero((listings == 0) | (stored_listings != listings).any(axis=0))
        if len(doubtful) < len(positions):
            self.progress.advance(len(positions) - len(doubtful))

        inputs = self.data.inputs
        executor = self.executors.choose(inputs.select(positions[doubtful]))
        fair_share = math.ceil(len(doubtful) / (TASKS_PER_THREAD * executor.threads()))
        parts = _split(doubtful, size=int(np.clip(fair_share, MIN_CHECK_SIZE, BLOCK)))
        calls = ((part, (inputs.select(positions[part]), stored_listings[:, part])) for part in parts)
        for part, found in executor.map(tasks.check, calls):
            hashes[part] = found
            self.progress.advance(len(part))
        return hashes

    def contents(self, positions: np.ndarray) -> Contents:
        """What each input holds."""
        no_listings = np.zeros((1, len(positions)), np.uint64)
        return Contents.of(self.check(positions, no_listings))

    def try_reading(self, positions: np.ndarray, configurations: Sequence[Configuration]) -> list[Problem]:
        """Read inputs as these configurations do, and keep only how that went."""
        problems = [Problem(OK, "")] * len(positions)
        if len(positions) == 0:
            return problems
        readings = list({one.loading: one.parameters for one in configurations}.values())
        parts = _split(np.arange(len(positions)), size=MIN_CHECK_SIZE)
        calls = ((part, (self.data.inputs.select(positions[part]), readings)) for part in parts)
        executor = self.executors.choose(self.data.inputs.select(positions))
        self.progress.begin("rereading", len(positions))
        with suppress(*executor.deaths):  # the sweep itself will find the input at fault
            for part, (statuses, reasons) in executor.map(tasks.try_reading, calls):
                problems[part[0] : part[-1] + 1] = map(Problem, statuses, reasons)
                self.progress.advance(len(part))
        return problems

    def _list_quickly(self, positions: np.ndarray) -> np.ndarray:
        """Listing hashes, for as long as a cluster would take to start. The rest are zero, as all are if it has."""
        listings = np.zeros(len(positions), np.uint64)
        inputs = self.data.inputs
        deadline = time.monotonic() + MAX_LISTING_SECONDS
        for part in _split(np.arange(len(positions)), size=min(BLOCK, MIN_CHECK_SIZE * inputs.chunk_size)):
            if self.executors.has_cluster or time.monotonic() > deadline:
                break
            listings[part] = inputs.select(positions[part]).listing_hashes()
        return listings


def _split(indices: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (indices[start : start + size] for start in range(0, len(indices), size))
