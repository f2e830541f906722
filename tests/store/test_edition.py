"""A reader that stays open while its store changes."""

import shutil
from functools import partial

import pytest
import xarray as xr

import gpu_topsig as ts
from tests.support.sweeping import sweep_here, write_arrays

pytestmark = pytest.mark.slow

WALKS = {"anna/1": 1, "ben/1": 2, "carl/1": 3}


@pytest.fixture
def data(tmp_path):
    return write_arrays(tmp_path / "home/data", WALKS)


@pytest.fixture
def store(data, tmp_path):
    sweep_here(data, tmp_path / "store")
    return tmp_path / "store"


def swept_again(data, store):
    shutil.rmtree(store)
    sweep_here(write_arrays(data, {"anna/1": 3, "carl/1": 1}), store)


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
    used.barcodes("carl/1")
    CHANGES[change](data, store)
    reads = [lazy.compute]
    for opened in (used, unused):
        reads += [opened.table, opened.info, opened.distances, opened.verify, partial(opened.barcodes, "carl/1")]
    for read in reads:
        with pytest.raises(ts.TopsigError, match="since it was opened"):
            read()


def test_a_copy_that_has_grown_apart_is_another_store(data, store, tmp_path):
    copy = shutil.copytree(store, tmp_path / "copy")
    sweep_here(write_arrays(data, {"dora/1": 4}), store)
    opened = ts.open_store(store)
    (data / "dora").rename(data / "emil")
    sweep_here(data, copy)
    shutil.copytree(copy, store, dirs_exist_ok=True)
    with pytest.raises(ts.TopsigError, match="since it was opened"):
        opened.table()


def test_lazy_arrays_on_other_processes_give_what_they_held_or_refuse(data, store, client):
    lazy = ts.open_store(store).dataset()["signature"]
    held = lazy.compute()
    sweep_here(write_arrays(data, {"aaron/1": 4}), store, windows=6)
    xr.testing.assert_identical(lazy.compute(scheduler=client), held)
    sweep_here(write_arrays(data, {"anna/1": 2, "ben/1": 1}), store)
    with pytest.raises(ts.TopsigError, match="A run has changed results"):
        lazy.compute(scheduler=client)
    swept_again(data, store)
    with pytest.raises(ts.TopsigError, match="since it was opened"):
        lazy.compute(scheduler=client)


def test_results_that_a_repair_gave_up_are_not_read_as_zeros(data, store):
    lazy = ts.open_store(store).dataset()["signature"]
    shutil.rmtree(next(store.glob("shared/*/bars/c")))
    shutil.rmtree(next(store.glob("gait-*/signature/c")))
    assert sweep_here(data, store, height=16).lost == 3
    with pytest.raises(ts.TopsigError, match="A run has changed results"):
        lazy.compute()
