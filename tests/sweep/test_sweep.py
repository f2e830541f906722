"""Sweeps through a real cluster into real stores."""

import os
import shutil
import warnings

import numpy as np
import pytest
import xarray as xr
import zarr

import gpu_topsig as ts
from gpu_topsig.backend.devices import why_no_gpu
from gpu_topsig.geometry.walkers import write_frames
from gpu_topsig.store.table import BLOCK
from tests.support.sweeping import contents, wait_until, write_blobs

FIRST = "001/nm-01/090"


@pytest.fixture
def data(walks, tmp_path):
    return shutil.copytree(walks, tmp_path / "walks")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "walks.zarr"


@pytest.fixture
def run(data, store, client):
    def run(source=data, destination=store, **options):
        return ts.run(source, destination, **{"client": client, "progress": False, "height": 32} | options)

    return run


def in_memory(folder, windows=24, height=32, **options):
    return ts.signatures([ts.align(ts.read(folder), height=height, **options)], windows=windows)[0]


def stored(store, sequence=FIRST, **choice):
    return ts.open_store(store).dataset(**choice)["signature"].sel(sequence=sequence).values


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


def test_plain_xarray_opens_every_group(run, data, store):
    run()
    (record,) = zarr.open_group(store, mode="r").attrs["configurations"]
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        plain, shared = xr.open_zarr(store / record["group"]), xr.open_zarr(store / record["shared"])
    np.testing.assert_array_equal(plain["signature"].sel(sequence=FIRST), in_memory(data / FIRST))
    assert plain["status"].values.tolist() == ["ok"] * 6
    assert len(shared["bars"].values[0]) == 4 * shared["bar_counts"].values[0].sum()


def test_both_engines_fill_the_same_store(run, store, tmp_path):
    run()
    run(destination=tmp_path / "gudhi.zarr", engine="gudhi")
    assert contents(store) == contents(tmp_path / "gudhi.zarr")


def test_a_mask_store_gives_the_same_store_as_its_files(run, data, store, client, tmp_path):
    (data / "004/nm-01/090").mkdir(parents=True)
    masks = tmp_path / "masks.zarr"
    assert ts.ingest(data, masks, client=client, progress=False).computed == 7
    assert ts.ingest(data, masks, client=client, progress=False).computed == 0
    run()
    run(masks, tmp_path / "other.zarr")
    assert contents(store) == contents(tmp_path / "other.zarr")
    assert run(masks).computed == 0
    with pytest.raises(ts.TopsigError, match="invert=true"):
        run(masks, invert=True)


def test_bad_sequences_get_reasons_and_only_failures_are_tried_again(run, data, store):
    broken = data / FIRST / "005.png"
    good = broken.read_bytes()
    broken.write_bytes(good[:40])
    thin = np.zeros((5, 60, 60), bool)
    thin[:, 5:55, 30] = True
    write_frames(data / "thin", thin)
    write_frames(data / "single", thin[:1])
    summary = run()
    assert (summary.ok, summary.skipped, summary.failed) == (5, 2, 1)
    reasons = ts.open_store(store).table()["reason"]
    assert "005.png" in reasons[FIRST]
    assert "no cube" in reasons["thin"]
    assert run().computed == 1
    broken.write_bytes(good)
    assert (run().failed, run().computed) == (0, 0)
    np.testing.assert_array_equal(stored(store), in_memory(data / FIRST))


def test_a_copy_or_a_touch_recomputes_nothing(run, data, tmp_path):
    run()
    os.utime(data / FIRST / "001.png", (1, 1))
    assert run().computed == 0
    assert run(shutil.copytree(data, tmp_path / "copy", copy_function=shutil.copyfile)).computed == 0


def test_an_edit_recomputes_that_sequence_in_every_configuration_that_shares_its_bars(run, data, store):
    run(windows=[6, 24])
    shutil.copyfile(data / FIRST / "020.png", data / FIRST / "002.png")
    assert run(windows=6).computed == 1
    np.testing.assert_array_equal(stored(store, windows=24), in_memory(data / FIRST))


def test_an_edit_is_seen_by_a_configuration_that_missed_a_run(run, data, store):
    run(height=[32, 40])
    shutil.copyfile(data / FIRST / "020.png", data / FIRST / "002.png")
    run(height=40)
    assert ts.open_store(store).table(height=32).loc[FIRST, "status"] == "pending"
    assert run(height=[32, 40]).computed == 1
    np.testing.assert_array_equal(stored(store, height=32), in_memory(data / FIRST))


def test_recheck_sees_an_edit_that_kept_size_and_time(run, data):
    frame = data / FIRST / "002.png"
    frame.write_bytes(frame.read_bytes() + b"a")
    run()
    before = frame.stat()
    frame.write_bytes(frame.read_bytes()[:-1] + b"b")
    os.utime(frame, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (run().computed, run(recheck=True).computed) == (0, 1)


def test_new_windows_come_from_stored_bars_even_for_vanished_inputs(run, data, store):
    run()
    expected = in_memory(data / FIRST, windows=10)
    shutil.rmtree(data / "001")
    summary = run(windows=10)
    assert (summary.computed, summary.vanished) == (0, 2)
    np.testing.assert_array_equal(stored(store, windows=10), expected)
    assert ts.open_store(store).info()["vanished"] == [FIRST, "001/nm-02/090"]


def test_a_store_grows_across_blocks(run, tmp_path, store):
    blobs = write_blobs(tmp_path / "blobs", 10, start=BLOCK)
    run(blobs, height=[14, 16])
    write_blobs(blobs, BLOCK)
    assert run(blobs, height=14).computed == BLOCK
    assert ts.open_store(store).table(height=16)["status"].value_counts().to_dict() == {"pending": BLOCK, "ok": 10}
    for sequence in ("0/0", "10/23", "10/24"):
        np.testing.assert_array_equal(stored(store, sequence, height=14), in_memory(blobs / sequence, height=14))
    assert sum(len(files) for _, _, files in os.walk(store)) < 100


def test_new_labels_need_no_computing_and_old_ones_stay(run, store):
    run()
    assert run(pattern="{who}/{walk}/{angle}").computed == 0
    run()
    assert ts.open_store(store).table().loc[FIRST, ["subject", "who", "walk"]].tolist() == ["001", "001", "nm-01"]


@pytest.mark.parametrize("ingested", [False, True])
def test_a_corrected_label_outlasts_runs_that_do_not_repeat_it(run, data, store, client, tmp_path, ingested):
    def subjects():
        return ts.open_store(store).table()["subject"].tolist()[:2]

    def table(row):
        (tmp_path / "fix.csv").write_text(f"sequence,subject\n{row}\n")
        return tmp_path / "fix.csv"

    source, second = data, "001"
    if ingested:
        source, second = tmp_path / "masks.zarr", "003"
        ts.ingest(data, source, client=client, progress=False, labels=table("001/nm-02/090,003"))
    run(source, labels=table(f"{FIRST},002"))
    assert subjects() == ["002", second]
    run(source)
    assert subjects() == ["002", second]
    run(source, pattern="casia-b")
    assert subjects() == ["001", "001"]


def test_a_moved_sequence_is_not_recognised_by_its_old_self(run, data, store):
    run()
    (data / "001/nm-02").rename(data / "001/nm-03")
    shutil.rmtree(data / "003/nm-02")
    assert run().vanished == 2
    opened = ts.open_store(store)
    assert "001/nm-02/090" not in opened.query("001/nm-03/090", k=9)["sequence"].tolist()
    assert len(opened.distances()) == len(opened.fit().fitted_on) == 6
    found = opened.evaluate(group="take")
    assert found.left_out == {"moved, and stored again under another id": ["001/nm-02/090"]}
    assert found.trials["distance"].min() > 1
    assert any("Vanished from the input, and kept: 1." in remark for remark in found.remarks())
    assert "003/nm-02/090" not in opened.evaluate(group="take", select={"vanished": "False"}).trials["sequence"].values


def test_a_renamed_file_is_not_recognised_by_its_old_self(run, data, store):
    np.save(data / "before.npy", ts.read(data / FIRST)[3:])
    run()
    (data / "before.npy").rename(data / "after.npy")
    assert run().vanished == 1
    assert "before" not in ts.open_store(store).query("after", k=9)["sequence"].tolist()


def test_a_move_is_seen_through_a_mask_store(run, data, store, client, tmp_path):
    masks = tmp_path / "masks.zarr"
    ts.ingest(data, masks, client=client, progress=False)
    (data / "001/nm-02").rename(data / "001/nm-03")
    ts.ingest(data, masks, client=client, progress=False)
    run(masks)
    assert ts.open_store(store).query("001/nm-03/090")["distance"].min() > 1


def test_an_empty_probe_does_not_stop_the_others(run, data, store):
    run()
    for frame in (data / FIRST).iterdir():
        frame.unlink()
    with pytest.warns(UserWarning, match="Skipped 1 of the probes"):
        found = ts.open_store(store).query(data / "001", k=1)
    assert found["sequence"].tolist() == ["001/nm-02/090"]


def test_a_store_that_was_copied_in_part_is_not_searched(run, store):
    run()
    shutil.rmtree(next(store.glob("gait-*/signature/c")))
    with pytest.raises(ts.TopsigError, match="lost a chunk"):
        ts.open_store(store).query(FIRST)


def test_a_label_can_decide_mirroring(run, data, store, tmp_path):
    table = tmp_path / "sides.csv"
    table.write_text(f"sequence,side\n{FIRST},right\n002/nm-01/090,left\n")
    assert run(mirror="side", labels=table).failed == 4
    np.testing.assert_array_equal(stored(store), in_memory(data / FIRST, mirror=True))
    table.write_text(f"sequence,side\n{FIRST},left\n")
    run(mirror="side", labels=table)
    np.testing.assert_array_equal(stored(store), in_memory(data / FIRST, mirror="never"))


def test_another_data_set_with_the_same_ids_is_refused(run, data, store, tmp_path):
    run()
    before, other = contents(store), tmp_path / "other"
    for mine, theirs in (("001", "002"), ("002", "003"), ("003", "001"), ("001", "004")):
        shutil.copytree(data / mine, other / theirs)
    with pytest.raises(ts.TopsigError, match="another data set"):
        run(other)
    assert contents(store) == before


@pytest.mark.parametrize("make", [lambda p: p.write_text("mine"), lambda p: zarr.create_group(p, attributes={"a": 1})])
def test_what_is_not_ours_is_left_alone(run, store, make):
    make(store)
    before = sorted(store.rglob("*"))
    with pytest.raises(ts.TopsigError, match="left alone"):
        run()
    assert sorted(store.rglob("*")) == before


def test_an_ambiguous_choice_lists_the_configurations(run, store):
    run(windows=[6, 24])
    with pytest.raises(ts.TopsigError, match=r"Several(.|\n)*windows=6\n.*windows=24"):
        ts.open_store(store).dataset()
    with pytest.raises(ts.TopsigError, match="No configuration matches windows=7"):
        ts.open_store(store).dataset(windows=7)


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


def test_verify_finds_a_wrong_count_and_a_changed_input(run, data, store):
    run()
    assert ts.open_store(store).verify(6).passed
    (record,) = zarr.open_group(store, mode="r").attrs["configurations"]
    zarr.open_array(store / record["group"] / "signature")[0, 0, 0, 0] += 1
    (data / "003/nm-02/090/007.png").unlink()
    problems = {found["sequence"]: found["problem"] for found in ts.open_store(store).verify(6).mismatches}
    assert problems == {FIRST: "GUDHI gives other signature", "003/nm-02/090": "its input has changed since"}


def test_the_dashboard_has_our_stages_span_and_counts(run, data, client):
    (data / FIRST / "005.png").write_bytes(b"")
    run()

    def seen(dask_scheduler):
        activities = {key[-2] for key in dask_scheduler.cumulative_worker_metrics}
        return (
            set(dask_scheduler.task_prefixes),
            activities,
            set(dask_scheduler.extensions["spans"].spans_search_by_tag),
        )

    def counts(dask_worker):
        return [dask_worker.metrics[f"sequences {name}"](dask_worker) for name in ("done", "failed")]

    assert np.sum(list(client.run(counts).values()), axis=0).tolist() == [6, 1]
    wait_until(lambda: {"decode", "align", "barcodes", "vectors", "store"} <= client.run_on_scheduler(seen)[1])
    prefixes, _, spans = client.run_on_scheduler(seen)
    assert {"read", "compute", "write"} <= prefixes
    assert "topsig gait" in spans
