"""Small jobs run in this process, and all others on a cluster."""

import os
import shutil
import subprocess
import sys
from contextlib import nullcontext

import cv2
import fsspec
import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.geometry.walkers import write_frames
from gpu_topsig.methods.registry import method_named
from gpu_topsig.sweep import cluster, executors, plan, tasks
from gpu_topsig.sweep.inputs import find_inputs
from tests.support.sweeping import FIRST, blob, contents, write_arrays

pytestmark = pytest.mark.slow


@pytest.fixture
def started(monkeypatch, client):
    """An item for each local cluster that was asked for. The tests' own stands in for them."""
    requests = []

    def connect(*arguments, **_):
        requests.append(arguments)
        return nullcontext(client)

    monkeypatch.setattr(cluster, "connect", connect)
    return requests


def sweep(source, store, **options):
    return ts.run(source, store, **({"progress": False, "height": 32} | options))


def test_a_small_job_gives_a_clusters_store_without_one(data, store, client, started, tmp_path):
    (data / FIRST / "005.png").write_bytes(b"")
    grid = {"windows": [8, 12], "part": ["body", "legs"]}
    summary = sweep(data, store, **grid)
    assert (summary.ok, summary.failed, summary.devices) == (5, 1, ["CPU"])
    assert (summary.dashboard, summary.startup_seconds) == ("", 0)
    ts.ingest(data, tmp_path / "masks.zarr", progress=False)
    assert sweep(tmp_path / "masks.zarr", tmp_path / "from-masks.zarr").ok == 5
    assert started == []
    sweep(data, tmp_path / "other.zarr", client=client, **grid)
    assert contents(store) == contents(tmp_path / "other.zarr")


def test_a_small_job_does_not_import_the_cluster(walks, store):
    code = (
        f"import sys, gpu_topsig as ts; print(ts.run({str(walks)!r}, {str(store)!r}).ok, 'distributed' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["6", "False"]


@pytest.mark.parametrize("option", [{"workers": 1}, {"dashboard": "0"}, {"scheduler": "a.json"}, {"engine": "gudhi"}])
def test_these_options_bring_a_cluster(option, store, started, tmp_path):
    summary = sweep(write_arrays(tmp_path / "arrays", {"a": 0}), store, height=16, **option)
    assert (summary.ok, len(started)) == (1, 1)
    assert summary.dashboard.startswith("http://127.0.0.1:")


def as_archive(folder):
    write_frames(folder.parent / "unpacked" / "a", blob(0))
    shutil.make_archive(folder / "all", "zip", folder.parent / "unpacked")


def as_bitmaps(folder, suffix=".bmp"):
    for number, frame in enumerate(blob(0)):
        (folder / f"{number}{suffix}").write_bytes(cv2.imencode(".bmp", frame * np.uint8(255))[1].tobytes())


def as_bitmaps_named_png(folder):
    as_bitmaps(folder, ".png")


def as_broken_video(folder):
    (folder / "walk.avi").write_bytes(b"RIFF")


@pytest.mark.parametrize("write", [as_archive, as_bitmaps, as_bitmaps_named_png, as_broken_video])
def test_risky_input_is_decoded_by_workers_and_checked_without_them(write, store, started, tmp_path):
    folder = tmp_path / "inputs"
    folder.mkdir()
    write(folder)
    first = sweep(folder, store)
    assert len(started) == 1
    again = sweep(folder, store)
    assert (again.computed, len(started)) == (first.failed, 1 + first.failed)


def test_a_cluster_that_was_started_to_derive_computes_too(data, store, started, monkeypatch):
    sweep(data, store)
    (data / FIRST / "005.png").unlink()
    monkeypatch.setattr(executors, "MAX_SMALL_INPUTS", 4)  # five are derived, and one is computed
    monkeypatch.setattr(tasks, "compute_batch", None)  # in this process alone
    assert (sweep(data, store, windows=5).computed, len(started)) == (1, 1)


def test_a_job_grows_with_the_grid(walks, store, started, monkeypatch):
    monkeypatch.setattr(executors, "MAX_SMALL_INPUTS", 6)
    sweep(walks, store, height=16)
    assert started == []
    sweep(walks, store, height=[17, 18])
    assert len(started) == 1


def test_a_slow_listing_is_handed_to_a_cluster(walks, store, started, monkeypatch):
    sweep(walks, store)
    monkeypatch.setattr(executors, "MAX_SMALL_INPUTS", 5)
    assert (sweep(walks, store).computed, len(started)) == (0, 0)
    monkeypatch.setattr(plan, "MAX_LISTING_SECONDS", -1)
    assert (sweep(walks, store).computed, len(started)) == (0, 1)


def test_an_edit_is_seen_and_a_touch_is_not(data, store, started):
    sweep(data, store)
    os.utime(data / "002/nm-01/090/005.png", (1, 1))
    (data / FIRST / "005.png").unlink()
    assert (sweep(data, store).computed, started) == (1, [])


def is_small(folder, method="gait"):
    method = method_named(method)
    return executors.is_small_job(method, find_inputs(folder, method, {}).inputs, passes=1)


def test_pictures_are_judged_by_their_pixels_and_not_by_their_bytes(tmp_path):
    content = cv2.imencode(".png", np.zeros((2000, 2000), np.uint8))[1].tobytes()
    for frames, expected in ((100, True), (150, False)):
        for number in range(frames):
            (tmp_path / f"{number}.png").write_bytes(content)
        assert is_small(tmp_path) == expected


def test_arrays_are_small_only_if_they_are_local_and_short_and_the_method_is_quick(tmp_path):
    write_arrays(tmp_path, {"walk": 0})
    remote = f"memory://{tmp_path}"
    fsspec.filesystem("memory").put(str(tmp_path), remote, recursive=True)
    assert (is_small(tmp_path), is_small(remote), is_small(tmp_path, "attractor")) == (True, False, False)
    os.truncate(tmp_path / "walk.npy", executors.MAX_SMALL_BYTES + 1)
    assert not is_small(tmp_path)
