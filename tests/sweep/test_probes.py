"""Probes that are computed with a store's parameters."""

import pytest

import gpu_topsig as ts
from tests.support.sweeping import FIRST


def test_an_empty_probe_does_not_stop_the_others(run, data, store):
    run()
    for frame in (data / FIRST).iterdir():
        frame.unlink()
    with pytest.warns(UserWarning, match="Skipped 1 of the probes"):
        found = ts.open_store(store).query(data / "001", k=1)
    assert found["sequence"].tolist() == ["001/nm-02/090"]
