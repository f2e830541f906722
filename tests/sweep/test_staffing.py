"""Small jobs run in this process, and all others on a cluster."""

import os
import pickle
import shutil
import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.gait.method import Gait
from gpu_topsig.geometry.walkers import write_frames
from gpu_topsig.sweep import cluster, executors, inspection, run, schedule, tasks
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


def test_cost_goes_by_pixels_and_not_by_bytes(tmp_path):
    content = cv2.imencode(".png", np.zeros((4000, 4000), np.uint8), [cv2.IMWRITE_PNG_COMPRESSION, 9])[1].tobytes()
    for number in range(60):
        (tmp_path / f"{number}.png").write_bytes(content)
    files = Gait.reader.list_files(Gait.reader.find(str(tmp_path))[0])
    assert files.size < 2e6
    assert Gait().seconds_from_files(files, []) > 2


def test_a_pickle_costs_what_it_holds(tmp_path):
    (tmp_path / "walk.pkl").write_bytes(pickle.dumps([np.zeros((1000, 1000), np.uint8)] * 1000))
    files = Gait.reader.list_files(Gait.reader.find(str(tmp_path))[0])
    assert files.size < 2e6
    assert Gait().seconds_from_files(files, []) > 2


def test_an_array_costs_by_its_frames_and_not_by_its_bytes_alone(tmp_path):
    np.save(tmp_path / "few.npy", np.zeros((4, 200, 200), np.uint8))
    np.save(tmp_path / "many.npy", np.zeros((10000, 4, 4), np.uint8))
    files = map(Gait.reader.list_files, sorted(Gait.reader.find(str(tmp_path)), key=lambda source: source.id))
    few, many = (Gait().seconds_from_files(one, [Gait.parameters(height=512)]) for one in files)
    assert few < 0.01
    assert many > 2


def test_a_cluster_that_was_started_to_derive_computes_too(data, store, started, monkeypatch):
    sweep(data, store)
    (data / FIRST / "005.png").unlink()
    monkeypatch.setattr(run, "costs_of_rows", lambda *_: [np.inf])
    monkeypatch.setattr(tasks, "compute_batch", None)  # in this process alone
    assert (sweep(data, store, windows=5).computed, len(started)) == (1, 1)


def test_a_batch_may_end_before_the_clock_ticks(data, store, monkeypatch):
    monkeypatch.setattr(schedule, "time", SimpleNamespace(monotonic=lambda: 0.0))
    assert sweep(data, store).ok == 6


def test_an_asynchronous_client_is_refused(data, store):
    with pytest.raises(ts.TopsigError, match="The client is asynchronous"):
        sweep(data, store, client=SimpleNamespace(asynchronous=True))


def test_cost_grows_with_the_grid(walks, store, started, monkeypatch):
    ts.ingest(walks, store.with_name("masks.zarr"), progress=False)
    monkeypatch.setattr(executors, "SMALL_JOB_SECONDS", 0.0125)
    sweep(store.with_name("masks.zarr"), store, height=128)
    assert started == []
    sweep(store.with_name("masks.zarr"), store, height=[125, 126, 127])
    assert len(started) == 1


def test_a_slow_listing_is_handed_to_a_cluster(data, store, started, monkeypatch):
    sweep(data, store)
    monkeypatch.setattr(inspection, "SMALL_JOB_SECONDS", -1)
    monkeypatch.setattr(Gait, "seconds_from_files", lambda *_: 1.0)
    assert (sweep(data, store).computed, len(started)) == (0, 1)


def test_an_edit_is_seen_and_a_touch_is_not(data, store, started):
    sweep(data, store)
    os.utime(data / "002/nm-01/090/005.png", (1, 1))
    (data / FIRST / "005.png").unlink()
    assert (sweep(data, store).computed, started) == (1, [])


def test_ctrl_c_frees_the_store_and_the_run_resumes(data, store, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(tasks, "compute_batch", interrupted)
        with pytest.raises(KeyboardInterrupt):
            sweep(data, store)
    assert sweep(data, store).computed == 6


def test_new_windows_read_only_the_barcodes(data, store, monkeypatch, tmp_path):
    sweep(data, store)
    names = []
    derive_batch = tasks.derive_batch
    with monkeypatch.context() as patch:
        patch.setattr(tasks, "derive_batch", lambda shared, *rest: names.extend(shared) or derive_batch(shared, *rest))
        assert sweep(data, store, windows=5).computed == 0
    assert "bars" in names
    assert "located" not in names
    sweep(data, tmp_path / "fresh.zarr", windows=[24, 5])
    assert contents(store) == contents(tmp_path / "fresh.zarr")
