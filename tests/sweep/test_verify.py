"""Auditing a store."""

import numpy as np

import gpu_topsig as ts
from gpu_topsig.store.root import Store
from tests.support.sweeping import FIRST


def test_verify_finds_a_wrong_count_and_a_changed_input(run, data, store):
    run()
    assert ts.open_store(store).verify(6).passed
    table = Store(store).configurations[0].table(str(store))
    first = np.array([0])
    table.write(first, {"signature": table.read_dense("signature", first) + 1})  # as a faulty engine would
    (data / "003/nm-02/090/007.png").unlink()
    problems = {found["sequence"]: found["problem"] for found in ts.open_store(store).verify(6).mismatches}
    assert problems == {FIRST: "GUDHI gives other signature", "003/nm-02/090": "its input has changed since"}
