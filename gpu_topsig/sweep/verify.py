"""Audits a store by recomputing a sample with the gudhi engine."""

import os
from collections.abc import Container
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpu_topsig.backend.devices import cpu_count
from gpu_topsig.columns import Column, Columns, Ragged, dense
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Context
from gpu_topsig.readers.labels import Labels
from gpu_topsig.store.layout import CONTENT_HASH, OK, Configuration, SharedGroup, shared_groups
from gpu_topsig.store.root import Store
from gpu_topsig.store.table import Table
from gpu_topsig.sweep.batches import compute_all
from gpu_topsig.sweep.inputs import Inputs, find_inputs
from gpu_topsig.topology.engines import require_engine


@dataclass
class Verification:
    """What `SignatureStore.verify` found.

    Attributes
    ----------
    checked : int
        How many pairs of an input and a configuration were computed again and compared.
    mismatches : list of dict
        For each pair that differs: its "sequence", its "configuration", and the "problem" in words.

    Examples
    --------
    >>> ts.open_store("topsig-demo/walks.zarr").verify(sample=1)
    Verification(checked=1, mismatches=[])
    """

    checked: int
    mismatches: list[dict[str, str]]

    @property
    def passed(self) -> bool:
        """Whether everything that was checked is as the store has it."""
        return not self.mismatches


def verify(
    store: Store,
    configurations: list[Configuration],
    sample: int,
    seed: int,
    source: str | os.PathLike[str] | None,
) -> Verification:
    """Recompute `sample` inputs for each shared group. `source` is where they are, if the data set has moved."""
    if sample < 1:
        raise InputError(f"sample must be at least 1, not {sample}.")
    require_engine("gudhi")
    stored_labels = store.labels()
    verification = Verification(checked=0, mismatches=[])
    for group in shared_groups(configurations):
        data = find_inputs(source or store.attributes["input"], store.method, group.first.parameters.settings())
        position_of = data.positions_by_id()
        candidates = _finished_rows(store, group, among=position_of)
        rows = sorted(np.random.default_rng(seed).permutation(candidates)[:sample].tolist())
        positions = [position_of[store.ids[row]] for row in rows]
        inputs = [data.inputs.select(np.array([position])) for position in positions]
        labels = [stored_labels[row] for row in rows]
        with ThreadPoolExecutor(cpu_count()) as pool:
            for mismatches in pool.map(partial(_audit, store, group), rows, inputs, labels):
                verification.mismatches += mismatches
        verification.checked += len(rows) * len(group.configurations)
    if verification.checked == 0:
        raise InputError(f"{store.url} has no finished sequence whose input is still there.")
    return verification


def _finished_rows(store: Store, group: SharedGroup, among: Container[str]) -> list[int]:
    """The rows that are `ok` in all of the group's configurations, and whose ids are among these."""
    finished = np.ones(len(store), bool)
    for configuration in group.configurations:
        finished &= configuration.table(store.url).read_dense("status", store.rows) == OK
    return [row for row in np.flatnonzero(finished).tolist() if store.ids[row] in among]


def _audit(store: Store, group: SharedGroup, row: int, one_input: Inputs, labels: Labels) -> list[dict[str, str]]:
    """Recompute one row, and list the configurations in which the store has something else."""
    fresh = compute_all(one_input.load(group.first.parameters), group, [labels], Context(engine="gudhi"))
    shared_table = group.table(store.url)
    (fresh_fingerprint,) = dense(fresh.shared.pop("fingerprint"))
    (stored_fingerprint,) = shared_table.read_dense("fingerprint", np.array([row]))
    input_changed = fresh_fingerprint[CONTENT_HASH] != stored_fingerprint[CONTENT_HASH]
    shared_differences = _arrays_that_differ(fresh.shared, shared_table, row)

    mismatches = []
    for configuration, derived in zip(group.configurations, fresh.derived, strict=True):
        differences = shared_differences + _arrays_that_differ(derived, configuration.table(store.url), row)
        if not differences:
            continue
        problem = "its input has changed since" if input_changed else f"GUDHI gives other {', '.join(differences)}"
        choice = store.describe(configuration)
        mismatches.append({"sequence": store.ids[row], "configuration": choice, "problem": problem})
    return mismatches


def _arrays_that_differ(fresh: Columns, table: Table, row: int) -> list[str]:
    stored = table.read(fresh, np.array([row]))
    return [name for name in fresh if not _equal(_values(fresh[name]), _values(stored[name]))]


def _values(one_row: Column) -> np.ndarray:
    return one_row.values if isinstance(one_row, Ragged) else one_row


def _equal(first: np.ndarray, second: np.ndarray) -> bool:
    return np.array_equal(first, second, equal_nan=first.dtype.kind == "f")
