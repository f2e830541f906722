"""Decides which rows need work, and brings the store's bookkeeping into line before any starts.

An input has a *row* in the store, which never changes, and a *position* in the data set as it is today.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeAlias

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.readers.labels import FoundLabels, Labels
from gpu_topsig.store.layout import PENDING, Configuration, SharedGroup, shared_groups
from gpu_topsig.store.root import Store
from gpu_topsig.sweep.batches import Request, label_values
from gpu_topsig.sweep.changes import invalidate_changed, refuse_another_data_set
from gpu_topsig.sweep.inputs import DataSet, Inputs

NOT_FOUND = -1  # the position of a stored input that the data set no longer has

# Runs `tasks.check` on the cluster for the inputs at some positions, given their stored listing hashes.
Checker: TypeAlias = Callable[[Inputs, np.ndarray, np.ndarray], np.ndarray]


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

    @property
    def present(self) -> np.ndarray:
        """Whether the data set has each row's input."""
        return self.positions != NOT_FOUND


def make_plan(
    store: Store,
    data: DataSet,
    labels: FoundLabels,
    configurations: Sequence[Configuration],
    check: Checker,
    *,
    recheck: bool,
) -> Plan:
    """Add the data set's new inputs and the new configurations to the store, and find what is left to compute."""
    positions, new_ids = _match_ids(store, data)
    present = positions != NOT_FOUND

    def hash_rows(rows: np.ndarray, stored_listings: np.ndarray) -> np.ndarray:
        return check(data.inputs, positions[rows], stored_listings)

    # Whatever refuses the run comes before the first write.
    refuse_another_data_set(store, data.url, present[: len(store)], hash_rows, recheck=recheck)
    row_labels = _merge_labels(store, labels, positions)
    for configuration in configurations:
        _require_label(configuration, row_labels)

    store.add_inputs(new_ids)
    store.add_configurations(configurations)
    store.update_catalogue(row_labels, _vanished(data, positions))
    store.commit(input=data.url)

    # Groups that were not asked for are checked too, so that none goes on showing an old input's result.
    groups = shared_groups(store.configurations)
    values = [label_values(group.first, row_labels) for group in groups]
    up_to_date = invalidate_changed(store, groups, values, present, hash_rows, recheck=recheck)

    # A group is computed whole, so that none of its configurations disagrees with the shared arrays.
    asked_for = set(configurations)
    plans = [
        GroupPlan(group, to_compute=present & ~up_to_date[index], label_values=values[index])
        for index, group in enumerate(groups)
        if asked_for.intersection(group.configurations)
    ]
    return Plan(positions, plans)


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


def _match_ids(store: Store, data: DataSet) -> tuple[np.ndarray, list[str]]:
    """Each row's position once the data set's new ids are appended to the store, and those ids."""
    unmatched = data.positions_by_id()
    of_stored_rows = [unmatched.pop(input_id, NOT_FOUND) for input_id in store.ids]
    positions = np.array([*of_stored_rows, *unmatched.values()], np.int64)
    return positions, list(unmatched)


def _merge_labels(store: Store, found: FoundLabels, positions: np.ndarray) -> list[Labels]:
    """Each row's labels. Stored ones are added to and overridden, so that a run without --labels loses none."""
    new_rows = len(positions) - len(store)
    earlier = store.labels() + [{}] * new_rows
    return [
        stored if position == NOT_FOUND else found.over(position, stored)
        for stored, position in zip(earlier, positions.tolist(), strict=True)
    ]


def _require_label(configuration: Configuration, labels: Sequence[Labels]) -> None:
    name = configuration.label_used
    if name and not any(name in of_input for of_input in labels):
        known = ", ".join(dict.fromkeys(chain.from_iterable(labels))) or "none"
        raise InputError(f"The parameters name a label {name!r}, which no sequence has. Their labels: {known}.")


def _vanished(data: DataSet, positions: np.ndarray) -> np.ndarray:
    """Whether each row's input is gone: from the data set, or from the files that the data set was ingested from."""
    vanished = positions == NOT_FOUND
    if data.vanished is not None:
        vanished |= np.isin(positions, np.flatnonzero(data.vanished))
    return vanished
