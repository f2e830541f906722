"""Whole sweeps, into real stores."""

from types import SimpleNamespace

import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.backend.devices import why_no_gpu
from gpu_topsig.sweep import tasks
from tests.support.sweeping import FIRST, contents, in_memory


def test_a_grid_equals_the_calls_in_memory(run, data, store, client):
    summary = run(windows=[6, 24], part=["body", "legs"], client=client)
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


def test_both_engines_fill_the_same_store(run, data, store, client, tmp_path):
    run(data / "001")
    run(data / "001", tmp_path / "gudhi.zarr", engine="gudhi", client=client)
    assert contents(store) == contents(tmp_path / "gudhi.zarr")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 3}, "Unknown parameter 'window'"),
        ({"windows": 0}, "from 1 to"),
        ({"windows": 2.5}, "whole number"),
        ({"windows": []}, "0 configurations"),
        ({"part": "arms"}, "body, legs"),
        ({"planes": ("middle",)}, "Unknown plane 'middle'"),
        ({"engine": "quick"}, "fast, gudhi"),
        ({"device": "tpu"}, "auto, cpu, gpu"),
        ({"workers": 2}, "With a client"),
        ({"mirror": "facing"}, "label 'facing'"),
    ],
)
def test_bad_settings_are_refused_and_leave_no_store(run, store, client, options, message):
    with pytest.raises(ts.TopsigError, match=message):
        run(client=client, **options)
    assert not store.exists()


@pytest.mark.skipif(not why_no_gpu(), reason="this machine has a GPU")
def test_a_cluster_with_no_gpu_says_so(run, client):
    with pytest.raises(ts.TopsigError, match="no worker has one"):
        run(device="gpu", client=client)


def test_an_asynchronous_client_is_refused(run):
    with pytest.raises(ts.TopsigError, match="The client is asynchronous"):
        run(client=SimpleNamespace(asynchronous=True))


def test_ctrl_c_frees_the_store_and_the_run_resumes(run, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(tasks, "compute_batch", interrupted)
        with pytest.raises(KeyboardInterrupt):
            run()
    assert run().computed == 6
