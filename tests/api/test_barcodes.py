"""Barcodes from a store, against those computed from the same files."""

import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.api import barcodes
from gpu_topsig.errors import InputError
from gpu_topsig.store.table import Table
from tests.support.sweeping import write_arrays

IDS = [f"s{number}" for number in range(7)]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(barcodes, "BLOCK", 3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("barcodes")
    write_arrays(folder / "arrays", {id: seed for seed, id in enumerate(IDS)})
    np.save(folder / "arrays" / "blank.npy", np.zeros((4, 20, 20), bool))
    sweep(folder)
    return folder


def sweep(folder):
    ts.run(folder / "arrays", folder / "s.zarr", height=16, recheck=True, progress=False)


def computed(folder, id):
    return ts.barcodes(ts.align(ts.read(folder / "arrays" / f"{id}.npy"), height=16))


def test_a_list_comes_in_its_own_order(folder):
    store = ts.open_store(folder / "s.zarr")
    ids = [IDS[index] for index in np.random.default_rng(0).integers(len(IDS), size=12)]
    np.testing.assert_equal(store.barcodes(ids), [computed(folder, id) for id in ids])
    assert store.barcodes([]) == []


def test_going_through_in_order_reads_each_block_once_and_only_its_bars(folder, monkeypatch):
    store = ts.open_store(folder / "s.zarr")
    names = []
    read_column = Table.read_column
    monkeypatch.setattr(
        Table, "read_column", lambda table, name, rows: names.append(name) or read_column(table, name, rows)
    )
    for id in IDS:
        np.testing.assert_equal(store.barcodes(id), computed(folder, id))
    assert names.count("bars") == 3
    assert "located" not in names


def test_what_is_kept_follows_a_later_sweep_and_not_the_callers_edits(tmp_path):
    write_arrays(tmp_path / "arrays", {"s0": 0})
    sweep(tmp_path)
    store = ts.open_store(tmp_path / "s.zarr")
    store.barcodes("s0")["left"][0][:] = -1
    np.testing.assert_equal(store.barcodes("s0"), computed(tmp_path, "s0"))
    write_arrays(tmp_path / "arrays", {"s0": 99})
    sweep(tmp_path)
    np.testing.assert_equal(store.barcodes("s0"), computed(tmp_path, "s0"))


@pytest.mark.parametrize(("id", "message"), [("s9", "no sequence 's9'"), ("blank", "blank is skipped")])
def test_an_id_without_a_result_is_named(folder, id, message):
    with pytest.raises(InputError, match=message):
        ts.open_store(folder / "s.zarr").barcodes(["s0", id])
