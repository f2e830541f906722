"""Decides which rows need work, and brings the store's bookkeeping into line before any starts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.readers.labels import Labels
from gpu_topsig.store.layout import Configuration, SharedGroup, shared_groups
from gpu_topsig.store.lease import Lease
from gpu_topsig.store.root import Store
from gpu_topsig.store.table import OK, PENDING
from gpu_topsig.sweep.batches import Request, label_values
from gpu_topsig.sweep.changes import invalidate_changed, refuse_replaced_data_set, refuse_to_replace
from gpu_topsig.sweep.enrolment import NOT_FOUND, Enrolment
from gpu_topsig.sweep.inspection import Inspector, Problem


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
