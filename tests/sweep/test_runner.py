"""Whole sweeps, through a real cluster into real stores."""

import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.backend.devices import why_no_gpu
from tests.support.sweeping import FIRST, contents, in_memory


def test_a_grid_equals_the_calls_in_memory(run, data, store):
    summary = run(windows=[6, 24], part=["body", "legs"])
    assert (summary.inputs, summary.ok, summary.computed, len(summary.configurations)) == (6, 6, 6, 4)
    for choice in ts.open_store(store).configurations:
        dataset = ts.open_store(store).dataset(**choice)
        assert dataset["signature"].dims == ("sequence", "plane", "dimension", "entry")
        assert dataset["signature"].chunks, "it should be lazy"
        expected = [in_memory(data / id, choice["windows"], part=choice["part"]) for id in dataset["sequence"].values]
        np.testing.assert_array_equal(dataset["signature"], expected)
    assert dataset["subject"].values.tolist() == ["001", "001", "002", "002", "003", "003"]
    assert dataset["frames"].values.tolist() == [26] * 6


def test_stored_barcodes_equal_those_in_memory(run, data, store):
    run()
    found, expected = ts.open_store(store).barcodes(FIRST), ts.barcodes(ts.align(ts.read(data / FIRST), height=32))
    np.testing.assert_equal(found, expected)


def test_both_engines_fill_the_same_store(run, store, tmp_path):
    run()
    run(destination=tmp_path / "gudhi.zarr", engine="gudhi")
    assert contents(store) == contents(tmp_path / "gudhi.zarr")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 3}, "Unknown parameter 'window'"),
        ({"windows": 0}, "from 1 to"),
        ({"windows": 2.5}, "whole number"),
        ({"windows": []}, "0 configurations"),
        ({"part": "arms"}, "body, legs"),
        ({"planes": ("start",)}, "engine 'gudhi'"),
        ({"engine": "quick"}, "fast, gudhi"),
        ({"device": "tpu"}, "auto, cpu, gpu"),
        ({"workers": 2}, "With a client"),
        ({"mirror": "facing"}, "label 'facing'"),
    ],
)
def test_bad_settings_are_refused_and_leave_no_store(run, store, options, message):
    with pytest.raises(ts.TopsigError, match=message):
        run(**options)
    assert not store.exists()


@pytest.mark.skipif(not why_no_gpu(), reason="this machine has a GPU")
def test_a_cluster_with_no_gpu_says_so(run):
    with pytest.raises(ts.TopsigError, match="no worker has one"):
        run(device="gpu")
