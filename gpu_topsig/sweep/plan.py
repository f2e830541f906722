"""Decides which rows need work, and brings the store's bookkeeping into line before any starts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from gpu_topsig.errors import InputError, StoreError
from gpu_topsig.readers.labels import FoundLabels, Labels
from gpu_topsig.store.layout import (
    CONTENT_HASH,
    LABEL_HASH,
    LISTING_HASH,
    OK,
    PENDING,
    SKIPPED,
    Configuration,
    families,
)
from gpu_topsig.store.root import Store
from gpu_topsig.sweep.inputs import DataSet, Inputs
from gpu_topsig.sweep.tasks import Family, cue_hashes

IDENTITY_SAMPLE = 32
SAME_PLACE_SAMPLE = 8  # fewer inputs than this, all changed where they lie, have been edited

# Runs `tasks.check` over inputs at these positions, with their known stamps.
Checker: TypeAlias = Callable[[Inputs, np.ndarray, np.ndarray], np.ndarray]


@dataclass
class FamilyPlan:
    family: Family
    compute: np.ndarray  # for each row of the store, whether to compute it from its input
    cues: np.ndarray


@dataclass
class Plan:
    positions: np.ndarray  # for each row of the store, its place in the data set, or -1 if it has vanished
    families: list[FamilyPlan]


def make_plan(
    store: Store,
    data: DataSet,
    labels: FoundLabels,
    configurations: Sequence[Configuration],
    check: Checker,
    recheck: bool,
) -> Plan:
    position_of = {id: position for position, id in enumerate(data.ids)}
    positions = np.array([position_of.pop(id, -1) for id in store.ids] + list(position_of.values()), np.int64)
    _refuse_another_data_set(store, data, positions[: len(store)], check, recheck)
    # Labels are added to and overridden, so that a run without --labels loses none.
    stored_labels = store.labels() + [{}] * len(position_of)
    merged = [
        labels.over(at, old) if at >= 0 else old for old, at in zip(stored_labels, positions.tolist(), strict=True)
    ]
    for configuration in configurations:
        _require_label(configuration, merged)

    store.add_inputs(list(position_of))
    store.add_configurations(configurations)
    gone_before = data.vanished is not None and np.isin(positions, np.flatnonzero(data.vanished))
    store.update_catalogue(merged, (positions < 0) | gone_before)
    store.announce(input=data.url)

    # A family's other stored configurations come along, so that none disagrees with the shared arrays.
    plans = [FamilyPlan(family, positions >= 0, _cues(family[0], merged)) for family in families(store.configurations)]
    # Families that were not asked for are checked too, so that none goes on showing an old input's result.
    _keep_unchanged(store, data.inputs, positions, plans, check, recheck)
    return Plan(positions, [plan for plan in plans if not set(plan.family).isdisjoint(configurations)])


def rows_to_derive(store: Store, family: Family) -> dict[Configuration, np.ndarray]:
    """For each configuration, whether each row lags behind the shared arrays."""
    shared = family[0].shared_table(store.url).read_column("status", store.rows)
    return {c: (c.table(store.url).read_column("status", store.rows) != shared) & (shared != PENDING) for c in family}


def _require_label(configuration: Configuration, labels: Sequence[Labels]) -> None:
    name = configuration.method.label_used(configuration.parameters)
    if name and not any(name in found for found in labels):
        known = ", ".join(dict.fromkeys(name for found in labels for name in found)) or "none"
        raise InputError(f"The parameters name a label {name!r}, which no sequence has. Their labels: {known}.")


def _cues(configuration: Configuration, labels: Sequence[Labels]) -> np.ndarray:
    name = configuration.method.label_used(configuration.parameters)
    return np.array([found.get(name, "") for found in labels], object) if name else np.full(len(labels), "", object)


def _finished(store: Store, family: Family) -> tuple[np.ndarray, np.ndarray]:
    """Which rows have a verdict that stands while their input does, and every row's fingerprint."""
    columns = family[0].shared_table(store.url).read(["status", "fingerprint"], store.rows)
    return (columns["status"] == OK) | (columns["status"] == SKIPPED), columns["fingerprint"]


def _refuse_another_data_set(store: Store, data: DataSet, positions: np.ndarray, check: Checker, recheck: bool) -> None:
    """Compare a sample of the ids that the store and the data set have in common."""
    same_place = data.url == store.attributes["input"]
    if (same_place and recheck) or not store.configurations:
        return
    known = [_finished(store, family) for family in families(store.configurations)]
    rows = np.flatnonzero(np.any([finished for finished, _ in known], axis=0) & (positions >= 0))
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:IDENTITY_SAMPLE])
    if len(rows) == 0:
        return
    stored = np.array([fingerprints[rows] for _, fingerprints in known])
    found = check(data.inputs, positions[rows], stored[:, :, LISTING_HASH])
    if not found[:, 0].any() and len(rows) > 1:
        raise InputError(f"The workers can read none of {len(rows)} inputs sampled from {data.url}. Can they see it?")
    alike = (stored[:, :, LISTING_HASH] == found[:, 0]) | (stored[:, :, CONTENT_HASH] == found[:, 1])
    different = rows[~alike.any(axis=0)]
    if len(different) == len(rows) >= SAME_PLACE_SAMPLE if same_place else 2 * len(different) > len(rows):
        way_out = (
            "If you changed them all and want the results replaced, use --recheck. Else name" if same_place else "Name"
        )
        raise StoreError(
            f"{data.url} seems to be another data set than the one in {store.url}, which came from "
            f"{store.attributes['input']}: {len(different)} of {len(rows)} sampled ids, such as "
            f"{store.ids[different[0]]!r}, have other contents. {way_out} a new store."
        )


def _keep_unchanged(
    store: Store,
    inputs: Inputs,
    positions: np.ndarray,
    plans: list[FamilyPlan],
    check: Checker,
    recheck: bool,
) -> None:
    """Take unchanged rows out of the plans, and mark changed ones pending before anything overwrites them."""
    known = [_finished(store, plan.family) for plan in plans]
    rows = np.flatnonzero(np.any([finished for finished, _ in known], axis=0) & (positions >= 0))
    if len(rows) == 0:
        return
    stamps = np.array([fingerprints[rows, LISTING_HASH] for _, fingerprints in known])
    finished_here = np.array([finished[rows] for finished, _ in known])
    stamps = np.where(finished_here, stamps, stamps[finished_here.argmax(axis=0), np.arange(len(rows))])
    stamp, digest = check(inputs, positions[rows], np.zeros_like(stamps) if recheck else stamps).T

    for plan, (_, fingerprints), finished in zip(plans, known, finished_here, strict=True):
        stored, table = fingerprints[rows], plan.family[0].shared_table(store.url)
        same = np.where(
            digest != 0, stored[:, CONTENT_HASH] == digest, (stored[:, LISTING_HASH] == stamp) & (stamp != 0)
        )
        same &= finished & (stored[:, LABEL_HASH] == cue_hashes(plan.cues[rows]))
        plan.compute[rows[same]] = False
        changed = rows[finished & ~same]
        for marked in (*(configuration.table(store.url) for configuration in plan.family), table):
            marked.write(changed, {"status": np.full(len(changed), PENDING, object)})
        touched = same & (stored[:, LISTING_HASH] != stamp)
        table.write(rows[touched], {"fingerprint": np.column_stack([stamp, stored[:, CONTENT_HASH:]])[touched]})
