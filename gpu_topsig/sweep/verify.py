"""Audits a store by recomputing a sample with the gudhi engine."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpu_topsig.backend.devices import cpu_count
from gpu_topsig.columns import Column, Ragged
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Context
from gpu_topsig.store.layout import CONTENT_HASH, OK, Configuration, families
from gpu_topsig.store.root import Store
from gpu_topsig.sweep import tasks
from gpu_topsig.sweep.inputs import Inputs, find_inputs


@dataclass
class Verification:
    """`checked` counts pairs of a sequence and a configuration."""

    checked: int
    mismatches: list[dict[str, str]]

    @property
    def passed(self) -> bool:
        return not self.mismatches


def verify(
    store: Store,
    configurations: list[Configuration],
    sample: int,
    seed: int,
    source: str | os.PathLike[str] | None,
) -> Verification:
    if sample < 1:
        raise InputError(f"sample must be at least 1, not {sample}.")
    checked, mismatches, labels = 0, [], store.labels()
    for family in families(configurations):
        parameters = family[0].parameters
        data = find_inputs(source or store.attributes["input"], store.method, parameters.settings())
        position_of = {id: position for position, id in enumerate(data.ids)}
        finished = np.all([c.table(store.url).read_column("status", store.rows) == OK for c in family], axis=0)
        candidates = [row for row in np.flatnonzero(finished).tolist() if store.ids[row] in position_of]
        rows = sorted(np.random.default_rng(seed).permutation(candidates)[:sample].tolist())
        inputs = [data.inputs.select(np.array([position_of[store.ids[row]]])) for row in rows]
        cues = [labels[row].get(store.method.label_used(parameters) or "", "") for row in rows]
        with ThreadPoolExecutor(cpu_count()) as pool:
            for found in pool.map(partial(_audit, store, family), rows, inputs, cues):
                mismatches += found
        checked += len(rows) * len(family)
    if not checked:
        raise InputError(f"{store.url} has no finished sequence whose input is still there.")
    return Verification(checked, mismatches)


def _audit(store: Store, family: tasks.Family, row: int, inputs: Inputs, cue: str) -> list[dict[str, str]]:
    rows, order = np.array([row]), tasks.Order(family, np.array([True]), np.array([cue], object))
    fresh = tasks.compute_family(inputs.load(family[0].parameters), rows, order, Context("gudhi"))
    shared = family[0].shared_table(store.url)
    input_changed = (
        fresh.shared.pop("fingerprint")[0, CONTENT_HASH] != shared.read_column("fingerprint", rows)[0, CONTENT_HASH]
    )
    shared_faults = [name for name, new in fresh.shared.items() if _differ(new, shared.read_column(name, rows))]
    mismatches = []
    for configuration, columns in zip(family, fresh.derived, strict=True):
        stored = configuration.table(store.url).read(columns, rows)
        faults = shared_faults + [name for name in columns if _differ(columns[name], stored[name])]
        if faults:
            problem = "its input has changed since" if input_changed else f"GUDHI gives other {', '.join(faults)}"
            mismatches.append(
                {
                    "sequence": store.ids[row],
                    "configuration": store.describe(configuration),
                    "problem": problem,
                }
            )
    return mismatches


def _differ(first: Column, second: Column) -> bool:
    if isinstance(first, Ragged):
        first, second = first.values, second.values
    return not np.array_equal(first, second, equal_nan=first.dtype.kind == "f")
