"""Whatever has happened to the inputs and to the store, after a run it answers as a fresh sweep does."""

import itertools
import os
import shutil

import pandas as pd
import pytest
import xarray as xr
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

import gpu_topsig as ts
from tests.support.sweeping import write_arrays

pytestmark = pytest.mark.slow

HISTORIES = int(os.environ.get("TOPSIG_HISTORIES", "2"))
STEPS = 20 if "TOPSIG_HISTORIES" in os.environ else 8

PEOPLE = ("anna", "ben", "carl")
people = st.sampled_from(PEOPLE)
ids = st.sampled_from([f"{person}/{take}" for person in PEOPLE for take in (1, 2)])
LASTING = {"dora/1": 0, "dora/2": 1}  # so that there is always something to find
PATTERN = "{subject}/{take}"


class Histories(RuleBasedStateMachine):
    """No two files ever have the same contents, but all have one size and one time of modification."""

    def __init__(self, client, folder):
        super().__init__()
        self.options = {"client": client, "progress": False}
        self.folder = folder
        self.numbers = itertools.count(10)
        self.data = write_arrays(folder / "first", LASTING | {"anna/1": 2, "anna/2": 3, "ben/1": 4, "carl/1": 5})
        self.second = folder / "second"
        self.store = folder / "store.zarr"
        self.masks = folder / "masks.zarr"
        self.deleted = {}
        self.erased = set()  # the contents of files
        self.tables = {self.data / "labels.csv": {"dora/1": "dot"}, folder / "fix.csv": {"dora/2": "dot"}}
        for table in self.tables:
            self.write_table(table)
        labelled = {"pattern": PATTERN, "labels": folder / "fix.csv"}
        self.sweep(self.data, self.store, **labelled)
        ts.ingest(self.data, self.masks, **self.options, **labelled)

    def sweep(self, data, store, **options):
        return ts.run(data, store, height=14, windows=4, **self.options, **options)

    def file(self, id):
        path = self.data / f"{id}.npy"
        path.parent.mkdir(exist_ok=True)
        return path

    def write_table(self, table):
        rows = self.tables[table].items()
        table.write_text("".join(f"{id},{subject}\n" for id, subject in [("sequence", "subject"), *rows]))

    def new_path(self):
        return self.folder / f"{next(self.numbers)}"

    # What happens to the inputs

    @rule(id=ids)
    def add_or_edit(self, id):
        write_arrays(self.data, {id: next(self.numbers)})

    @rule(id=ids)
    def spoil(self, id):
        self.delete(id)
        self.file(id).write_bytes(b"")

    @rule(first=ids, second=ids)
    def swap_or_rename(self, first, second):
        spare = self.folder / "spare"
        for old, new in ((self.file(first), spare), (self.file(second), self.file(first)), (spare, self.file(second))):
            if old.exists():
                old.rename(new)

    @rule(id=ids)
    def delete(self, id):
        if self.file(id).exists():
            self.deleted[id] = self.file(id).rename(self.new_path())

    @rule()
    def restore(self):
        if self.deleted:
            id, path = self.deleted.popitem()
            path.replace(self.file(id))

    @rule()
    def move_the_data_set(self):
        self.run("files")
        ts.ingest(self.data, self.masks, **self.options)
        self.data = self.data.rename(self.new_path())
        own, named = self.tables
        self.tables = {self.data / "labels.csv": self.tables[own], named: self.tables[named]}
        ts.ingest(self.data, self.masks, **self.options)
        self.run("files")

    @rule(which=st.integers(0, 1), id=ids, subject=st.none() | people)
    def edit_labels(self, which, id, subject):
        table = list(self.tables)[which]
        self.tables[table].pop(id, None)
        self.tables[table] |= {id: subject} if subject else {}
        self.write_table(table)

    # What is done to the store

    @rule(route=st.sampled_from(["files", "masks", "a part first"]))
    def run(self, route):
        if route == "masks":
            ts.ingest(self.data, self.masks, **self.options)
        elif route == "a part first":
            self.sweep(self.data / "dora", self.store)
        self.sweep(self.masks if route == "masks" else self.data, self.store)
        self.compare_with_a_fresh_sweep()

    @rule(person=people)
    def enrol(self, person):
        number = next(self.numbers)
        write_arrays(self.second, {f"{person}/{number}": number})
        self.sweep(self.second, self.store, add=True, pattern=PATTERN)

    @rule(person=people)
    def remove(self, person):
        self.sweep(self.data, self.store)
        for id in ts.remove(self.store, {"subject": person, "status": "ok", "vanished": False}).ids:
            if not ts.open_store(self.store).table().loc[id, "vanished"]:
                self.erased.add((self.folder / f"{id}.npy" if "second" in id else self.file(id)).read_bytes())
        ts.remove(self.store, {"subject": person, "status": "ok", "vanished": False}, yes=True)
        self.compare_with_a_fresh_sweep()

    @rule()
    def split_and_merge(self):
        parts = [self.new_path(), self.new_path()]
        ts.merge([self.store], parts[0], where={"take": "1"})
        ts.merge([self.store], parts[1], where={"take": {"except": "1"}})
        self.store = self.new_path()
        ts.merge(parts, self.store)

    def teardown(self):
        self.run("files")

    # The promise

    def without_erased(self, data, copy):
        shutil.copytree(data, copy)
        for path in list(copy.rglob("*.npy")):
            if path.read_bytes() in self.erased:
                path.unlink()
        return copy

    def compare_with_a_fresh_sweep(self):
        folder = self.new_path()
        fresh = folder / "fresh.zarr"
        first = self.without_erased(self.data, folder / "first")
        self.sweep(first, fresh, pattern=PATTERN, labels=self.folder / "fix.csv")
        if self.second.exists() and any(self.without_erased(self.second, folder / "second").rglob("*.npy")):
            self.sweep(folder / "second", fresh, add=True, pattern=PATTERN)

        (dataset, distances), (fresh_dataset, fresh_distances) = answers(self.store), answers(fresh)
        xr.testing.assert_identical(dataset, fresh_dataset)
        pd.testing.assert_frame_equal(distances, fresh_distances, atol=1e-3)


def answers(location):
    """All that is stored of the sequences that recognition uses, and the distances between them."""
    store = ts.open_store(location)
    distances = store.distances(matcher="angle").sort_index().sort_index(axis=1)
    return store.dataset().sel(sequence=distances.index.tolist()).load(scheduler="synchronous"), distances


@pytest.mark.filterwarnings("ignore:.*name no sequence")
def test_after_any_history_a_store_answers_as_a_fresh_sweep(client, tmp_path_factory):
    budget = settings(
        max_examples=HISTORIES,
        stateful_step_count=STEPS,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(
        lambda: Histories(client, tmp_path_factory.mktemp("history")), settings=budget, _min_steps=STEPS
    )
