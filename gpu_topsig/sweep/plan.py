"""Decides which rows need work, and brings the store's bookkeeping into line before any starts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeAlias

import numpy as np

from gpu_topsig.errors import InputError, StoreError
from gpu_topsig.readers.labels import Labels
from gpu_topsig.store.files import Lease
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
from gpu_topsig.store.table import OK, PENDING, SKIPPED
from gpu_topsig.sweep.inspection import Inspector, Problem
from gpu_topsig.sweep.register import NOT_FOUND, Enrolment
from gpu_topsig.sweep.tasks import Request, label_hashes, label_values


@dataclass
class GroupPlan:
    """The work for one group of configurations. Both arrays have an entry for each row of the store."""

    group: SharedGroup
    to_compute: np.ndarray  # whether to compute the row from its input
    label_values: np.ndarray

    def request(self, rows: np.ndarray) -> Request:
        """The part of this plan that concerns one batch."""
        return Request(self.group, wanted=self.to_compute[rows], label_values=self.label_values[rows])


@dataclass
class Plan:
    """The work of one sweep."""

    positions: np.ndarray  # for each row of the store, its position in the data set, or NOT_FOUND
    groups: list[GroupPlan]
    unreadable: dict[int, Problem]  # by row, the inputs that keep an earlier result

    @property
    def present(self) -> np.ndarray:
        """Whether the data set has each row's input."""
        return self.positions != NOT_FOUND


def make_plan(
    store: Store,
    lease: Lease,
    enrolment: Enrolment,
    configurations: Sequence[Configuration],
    inspector: Inspector,
    *,
    recheck: bool,
) -> Plan:
    """Add the data set's new inputs and the new configurations to the store, and find what is left to compute."""
    positions = enrolment.positions
    present = positions != NOT_FOUND
    unreadable: dict[int, Problem] = {}

    def hash_rows(rows: np.ndarray, stored_listings: np.ndarray) -> np.ndarray:
        return inspector.check(positions[rows], stored_listings)

    def can_read(rows: np.ndarray) -> np.ndarray:
        problems = inspector.try_reading(positions[rows], store.configurations)
        unreadable.update((row, one) for row, one in zip(rows.tolist(), problems, strict=True) if one.status != OK)
        return ~np.isin(rows, list(unreadable))

    # Whatever refuses the run comes before the first write.
    if not recheck:
        moved = enrolment.placement.change == "moved"
        refuse_replaced_data_set(store, inspector.data.url, present[: len(store)], hash_rows, moved)
        if enrolment.options.add:
            refuse_to_replace(store, present[: len(store)], hash_rows)
    for configuration in configurations:
        _require_label(configuration, enrolment.labels)
    enrolment.write(lease)
    store.add_configurations(configurations)

    # Groups that were not asked for are checked too, so that none goes on showing an old input's result.
    groups = shared_groups(store.configurations)
    values = [label_values(group.first, enrolment.labels) for group in groups]
    stands = invalidate_changed(store, groups, values, present, hash_rows, can_read, recheck=recheck)
    store.update_catalogue({"vanished": enrolment.vanished(np.array(list(unreadable), np.int64))})

    # A group is computed whole, so that none of its configurations disagrees with the shared arrays.
    asked_for = set(configurations)
    plans = [
        GroupPlan(group, to_compute=present & ~stands[index], label_values=values[index])
        for index, group in enumerate(groups)
        if asked_for.intersection(group.configurations)
    ]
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


def _require_label(configuration: Configuration, labels: Sequence[Labels]) -> None:
    name = configuration.label_used
    if name and not any(name in of_input for of_input in labels):
        known = ", ".join(dict.fromkeys(chain.from_iterable(labels))) or "none"
        raise InputError(f"The parameters name a label {name!r}, which no sequence has. Their labels: {known}.")


MOST_EDITED = 7  # if no more inputs than this have all changed where they lie, they were edited and not replaced

# Runs `tasks.check` on the cluster for some rows of the store, given their stored listing hashes (group, row).
HashRows: TypeAlias = Callable[[np.ndarray, np.ndarray], np.ndarray]
# Given some rows, says whether each one's input can still be read.
CanRead: TypeAlias = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class _Known:
    """What a store knows of the inputs that are present, and that at least one group has finished."""

    rows: np.ndarray
    finished: np.ndarray  # (group, row): whether it is ok or skipped, either of which stands while the input does
    ok: np.ndarray  # (group, row)
    fingerprints: np.ndarray  # (group, row, hash)

    @classmethod
    def read(cls, store: Store, groups: Sequence[SharedGroup], present: np.ndarray) -> _Known:
        tables = [group.table(store.url) for group in groups]
        statuses = [table.read_dense("status", store.rows) for table in tables]
        ok = np.array([status == OK for status in statuses])
        finished = ok | np.array([status == SKIPPED for status in statuses])
        fingerprints = np.array([table.read_dense("fingerprint", store.rows) for table in tables])
        return cls(np.arange(len(store)), finished, ok, fingerprints).take(finished.any(axis=0) & present)

    def take(self, chosen: np.ndarray) -> _Known:
        return _Known(self.rows[chosen], self.finished[:, chosen], self.ok[:, chosen], self.fingerprints[:, chosen])

    def finished_listings(self) -> np.ndarray:
        """The listing hashes (group, row). A group that lacks a row borrows another's, so as to cause no hashing."""
        listings = self.fingerprints[:, :, LISTING_HASH]
        first_to_finish = self.finished.argmax(axis=0)
        borrowed = listings[first_to_finish, np.arange(len(self.rows))]
        return np.where(self.finished, listings, borrowed)


def refuse_replaced_data_set(store: Store, url: str, present: np.ndarray, hash_rows: HashRows, moved: bool) -> None:
    """Raise if the data set at `url` has the store's ids, but other contents. A sample of the `present` rows tells.

    That it has `moved` there is only inferred, so then more than a few edits are refused too.
    """
    if not store.configurations:
        return
    known = _Known.read(store, shared_groups(store.configurations), present)
    known = known.take(known.fingerprints[:, :, CONTENT_HASH].max(axis=0) != 0)  # a repair may have blanked some
    sample = known.take(sample_of(len(known.rows)))
    sampled = len(sample.rows)
    if sampled <= MOST_EDITED:
        return
    found = hash_rows(sample.rows, sample.fingerprints[:, :, LISTING_HASH])
    if not found[:, LISTING_HASH].any():
        raise InputError(f"The workers can read none of {sampled} inputs sampled from {url}. Can they see it?")
    changed = sample.rows[~_are_same(sample.fingerprints, found).any(axis=0)]
    if len(changed) == sampled or (moved and len(changed) > MOST_EDITED):
        how_many = "all" if len(changed) == sampled else f"{len(changed)} of"
        raise StoreError(
            f"{url} seems to be another data set than the one that filled {store.url}: {how_many} {sampled} sampled "
            f"ids, such as {store.ids[changed[0]]!r}, have other contents. "
            "If you changed them and want the results replaced, use --recheck. Else name a new store."
        )


def refuse_to_replace(store: Store, present: np.ndarray, hash_rows: HashRows) -> None:
    """Raise if another input has the id of a good result. Whoever adds inputs expects to lose none."""
    if not store.configurations:
        return
    known = _Known.read(store, shared_groups(store.configurations), present)
    known = known.take((known.ok & Contents.of(known.fingerprints).known).any(axis=0))
    found = hash_rows(known.rows, known.finished_listings())
    replaced = known.rows[Contents.of(found).telling & ~_are_same(known.fingerprints, found).any(axis=0)]
    if len(replaced):
        raise StoreError(
            f"{len(replaced):,} inputs, such as {store.ids[replaced[0]]!r}, have the ids of stored results, but other "
            "contents. To add them, give them other paths. To replace those results, use --recheck."
        )


def invalidate_changed(
    store: Store,
    groups: Sequence[SharedGroup],
    label_values: Sequence[np.ndarray],
    present: np.ndarray,
    hash_rows: HashRows,
    can_read: CanRead,
    *,
    recheck: bool,
) -> np.ndarray:
    """Mark as pending each result whose input or label has changed, before anything overwrites it.

    A good result is spared if its input can no longer be read, since it may be the only copy. `label_values` has an
    array for each group. Returns booleans (group, row): whether a result stands.
    """
    stands = np.zeros((len(groups), len(store)), bool)
    known = _Known.read(store, groups, present)
    rows = known.rows
    if len(rows) == 0:
        return stands
    listings = known.finished_listings()
    if recheck:
        listings = np.zeros_like(listings)  # which match no input, so that every one is hashed
    found = hash_rows(rows, listings)

    same_input = _unchanged(known.fingerprints, found)
    at_risk = (known.ok & ~same_input).any(axis=0)
    spared = np.zeros(len(rows), bool)
    spared[at_risk] = ~can_read(rows[at_risk])
    for index, group in enumerate(groups):
        stored = known.fingerprints[index]
        finished = known.finished[index]
        same_label = stored[:, LABEL_HASH] == label_hashes(label_values[index][rows])
        unchanged = finished & same_label & same_input[index]
        stands[index, rows[unchanged | spared]] = True
        group.mark_pending(store.url, rows[finished & ~unchanged & ~spared])
        _renew_fingerprints(store, group, rows[unchanged], stored[unchanged], found[unchanged])
    return stands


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
