"""Opening a store, choosing among its configurations, and keeping it open while it changes."""

import shutil
from functools import partial

import pytest
import xarray as xr
import zarr

import gpu_topsig as ts
from gpu_topsig.methods.registry import method_named
from gpu_topsig.store.layout import Configuration
from gpu_topsig.store.root import Store
from gpu_topsig.store.writing import open_for_writing
from tests.support.sweeping import sweep_here, write_folders

pytestmark = pytest.mark.slow


def test_a_later_format_is_refused(tmp_path):
    zarr.create_group(tmp_path, attributes={"format": "gpu_topsig", "format_version": 4})
    with pytest.raises(ts.TopsigError, match="Upgrade"):
        ts.open_store(tmp_path)


def test_an_ambiguous_choice_lists_the_configurations(data, tmp_path):
    store = tmp_path / "store"
    sweep_here(data, store, windows=[6, 24])
    with pytest.raises(ts.TopsigError, match=r"Several(.|\n)*windows=6\n.*windows=24"):
        ts.open_store(store).dataset()
    with pytest.raises(ts.TopsigError, match="No configuration matches windows=7"):
        ts.open_store(store).dataset(windows=7)


def test_groups_keep_their_recorded_names_and_new_configurations_join_them(tmp_path):
    """As when a method has gained a parameter, so that its hashes are no longer the recorded ones."""
    method = method_named("gait")
    old = Configuration(method, 1, method.parameters(windows=4), "gait-old", "shared/gait-old")
    new = Configuration(method, 1, method.parameters(windows=6))
    for configuration in (old, new):
        with open_for_writing(tmp_path, method) as (opened, _):
            opened.add_configurations([configuration])
    names = [(found.name, found.shared_name) for found in Store(tmp_path).configurations]
    assert names == [("gait-old", "shared/gait-old"), (new.name, "shared/gait-old")]


def swept_again(data, store):
    shutil.rmtree(store)
    sweep_here(write_folders(data, {"anna/1": 3, "ben/1": 1}), store)


CHANGES = {
    "deleted": lambda data, store: shutil.rmtree(store),
    "swept again": swept_again,
    "erased from": lambda data, store: ts.remove(store, {"subject": "anna"}, yes=True),
    "widened": lambda data, store: sweep_here(data.parent, store),
}


@pytest.mark.parametrize("change", CHANGES)
def test_every_read_is_refused_once_the_store_is_another(data, store, change):
    used, unused = ts.open_store(store), ts.open_store(store)
    lazy = used.dataset()["signature"]
    used.barcodes("ben/1")
    CHANGES[change](data, store)
    reads = [lazy.compute]
    for opened in (used, unused):
        reads += [opened.table, opened.info, opened.distances, opened.verify, partial(opened.barcodes, "ben/1")]
    for read in reads:
        with pytest.raises(ts.TopsigError, match="since it was opened"):
            read()


def test_a_copy_that_has_grown_apart_is_another_store(data, store, tmp_path):
    copy = shutil.copytree(store, tmp_path / "copy")
    sweep_here(write_folders(data, {"dora/1": 4}), store)
    opened = ts.open_store(store)
    (data / "dora").rename(data / "emil")
    sweep_here(data, copy)
    shutil.copytree(copy, store, dirs_exist_ok=True)
    with pytest.raises(ts.TopsigError, match="since it was opened"):
        opened.table()


def test_lazy_arrays_on_other_processes_give_what_they_held_or_refuse(data, store, client):
    lazy = ts.open_store(store).dataset()["signature"]
    held = lazy.compute()
    sweep_here(write_folders(data, {"aaron/1": 4}), store, windows=6)
    xr.testing.assert_identical(lazy.compute(scheduler=client), held)
    sweep_here(write_folders(data, {"anna/1": 2, "ben/1": 1}), store)
    with pytest.raises(ts.TopsigError, match="A run has changed results"):
        lazy.compute(scheduler=client)
    swept_again(data, store)
    with pytest.raises(ts.TopsigError, match="since it was opened"):
        lazy.compute(scheduler=client)


def test_results_that_a_repair_gave_up_are_not_read_as_zeros(data, store):
    lazy = ts.open_store(store).dataset()["signature"]
    shutil.rmtree(next(store.glob("shared/*/bars/c")))
    shutil.rmtree(next(store.glob("gait-*/signature/c")))
    assert sweep_here(data, store, height=16).lost == 4
    with pytest.raises(ts.TopsigError, match="A run has changed results"):
        lazy.compute()
