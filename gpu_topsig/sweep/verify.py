"""Audits a store: checks every file against its checksum, and recomputes a sample with the gudhi engine."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from gpu_topsig.backend.devices import cpu_count
from gpu_topsig.columns import Column, Columns, Ragged, dense
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Context
from gpu_topsig.readers.labels import Labels
from gpu_topsig.store.layout import CONTENT_HASH, OK, Configuration, SharedGroup, shared_groups
from gpu_topsig.store.repair import damaged_files
from gpu_topsig.store.root import Store
from gpu_topsig.store.sources import StoredSource
from gpu_topsig.store.table import Table
from gpu_topsig.sweep.inputs import DataSet, Folder, Inputs, find_inputs
from gpu_topsig.sweep.tasks import compute_all
from gpu_topsig.topology.engines import require_engine

NO_CHECKSUMS = (
    "Format 1 has no checksums, so an altered value, or a lost chunk that may have been all zeros, shows only in the "
    "sample. A run adds them."
)


@dataclass
class Verification:
    """What `SignatureStore.verify` found.

    Attributes
    ----------
    checked : int
        How many pairs of an input and a configuration were computed again and compared.
    mismatches : list of dict
        For each pair that differs: its "sequence", its "configuration", and the "problem" in words.
    damaged : list of str
        Each file that is lost or altered, by its path within the store. If there is any, nothing is computed.
    unchecked : list of str
        What could not be checked, and why.

    Examples
    --------
    >>> ts.open_store("topsig-demo/walks.zarr").verify(sample=1)
    Verification(checked=1, mismatches=[], damaged=[], unchecked=[])
    """

    checked: int = 0
    mismatches: list[dict[str, str]] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        """Whether every file is whole, and everything that was computed is as the store has it."""
        return not self.mismatches and not self.damaged


def verify(
    store: Store,
    configurations: list[Configuration],
    sample: int,
    seed: int,
    source: str | os.PathLike[str] | None,
) -> Verification:
    """Check every file, and recompute `sample` inputs for each shared group. `source` is where a data set has moved."""
    if sample < 0:
        raise InputError(f"sample must be at least 0, not {sample}.")
    verification = Verification(damaged=damaged_files(store), unchecked=[NO_CHECKSUMS] if store.is_of_format_1 else [])
    if sample == 0 or verification.damaged:
        return verification
    require_engine("gudhi")
    stored_labels = store.labels()
    for group in shared_groups(configurations):
        found = _inputs_by_row(store, group, source, verification.unchecked)
        candidates = [row for row in _finished_rows(store, group) if row in found]
        rows = sorted(np.random.default_rng(seed).permutation(candidates)[:sample].tolist())
        inputs = [data.inputs.select(np.array([position])) for data, position in (found[row] for row in rows)]
        labels = [stored_labels[row] for row in rows]
        with ThreadPoolExecutor(cpu_count()) as pool:
            for mismatches in pool.map(partial(_compare_row, store, group), rows, inputs, labels):
                verification.mismatches += mismatches
        verification.checked += len(rows) * len(group.configurations)
    if verification.checked == 0:
        reasons = "".join(f" {reason}" for reason in verification.unchecked)
        raise InputError(
            f"{store.url} has no finished sequence whose input is still there.{reasons} "
            "Give --input, or --sample 0 to check its files alone."
        )
    return verification


def _inputs_by_row(
    store: Store, group: SharedGroup, moved_to: str | os.PathLike[str] | None, unchecked: list[str]
) -> dict[int, tuple[DataSet, int]]:
    """For each row whose input is found: the data set that has it, and its position there."""
    stored = StoredSource.all_of(store)
    found: dict[int, tuple[DataSet, int]] = {}
    for place in [moved_to] if moved_to else dict.fromkeys(source.input for source in store.sources):
        try:
            data = find_inputs(place, store.method, group.first.parameters.settings())
        except InputError as error:
            unchecked += [] if str(error) in unchecked else [str(error)]
            continue
        candidates = [one for one in stored if moved_to or one.source.input == place]
        for folder in data.folders if candidates else []:
            best = max(candidates, key=partial(_agreement, data, folder))
            pairs = zip(best.rows.tolist(), best.indices_in(folder.paths).tolist(), strict=True)
            found |= {row: (data, int(folder.positions[index])) for row, index in pairs if index >= 0}
    return found


def _agreement(data: DataSet, folder: Folder, stored: StoredSource) -> float:
    return stored.overlap(folder.paths, lambda indices: data.contents(folder.positions[indices]), sample=True).agreement


def _finished_rows(store: Store, group: SharedGroup) -> list[int]:
    """The rows that are `ok` in all of the group's configurations. Vanished ones count only from an ingested store."""
    from_files = [source.name for source in store.sources if source.input == source.url]
    finished = ~(store.vanished() & np.isin(store.catalogue.read("source"), from_files))
    for table in group.derived_tables(store.url):
        finished &= table.read_dense("status", store.rows) == OK
    return np.flatnonzero(finished).tolist()


def _compare_row(store: Store, group: SharedGroup, row: int, one_input: Inputs, labels: Labels) -> list[dict[str, str]]:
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
    return [name for name in fresh if not _equal(fresh[name], stored[name])]


def _equal(*rows: Column) -> bool:
    first, second = (row.values if isinstance(row, Ragged) else row for row in rows)
    return np.array_equal(first, second, equal_nan=first.dtype.kind == "f")
