"""Auditing a store."""

import zarr

import gpu_topsig as ts
from tests.support.sweeping import FIRST


def test_verify_finds_a_wrong_count_and_a_changed_input(run, data, store):
    run()
    assert ts.open_store(store).verify(6).passed
    (record,) = zarr.open_group(store, mode="r").attrs["configurations"]
    zarr.open_array(store / record["group"] / "signature")[0, 0, 0, 0] += 1
    (data / "003/nm-02/090/007.png").unlink()
    problems = {found["sequence"]: found["problem"] for found in ts.open_store(store).verify(6).mismatches}
    assert problems == {FIRST: "GUDHI gives other signature", "003/nm-02/090": "its input has changed since"}
