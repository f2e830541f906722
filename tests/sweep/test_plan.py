"""What a second run makes of new configurations, and of inputs that are new, moved, edited, replaced or gone."""

import os
import shutil

import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.store.table import BLOCK
from tests.support.sweeping import FIRST, contents, in_memory, rename_frames, stored, write_arrays, write_blobs


def test_new_windows_come_from_stored_bars_even_for_vanished_inputs(run, data, store):
    run()
    expected = in_memory(data / FIRST, windows=10)
    shutil.rmtree(data / "001")
    summary = run(windows=10)
    assert (summary.computed, summary.vanished) == (0, 2)
    np.testing.assert_array_equal(stored(store, windows=10), expected)
    assert ts.open_store(store).info()["vanished"] == [FIRST, "001/nm-02/090"]


def test_a_store_grows_across_blocks(run, client, tmp_path, store):
    blobs = write_blobs(tmp_path / "blobs", 10, start=BLOCK)
    run(blobs, height=[14, 16])
    write_blobs(blobs, BLOCK)
    assert run(blobs, height=14, client=client).computed == BLOCK
    assert ts.open_store(store).table(height=16)["status"].value_counts().to_dict() == {"pending": BLOCK, "ok": 10}
    for sequence in ("0/0", "10/23", "10/24"):
        np.testing.assert_array_equal(stored(store, sequence, height=14), in_memory(blobs / sequence, height=14))
    assert sum(len(files) for _, _, files in os.walk(store)) < 150


def test_a_moved_sequence_is_not_recognised_by_its_old_self(run, data, store):
    run()
    rename_frames((data / "001/nm-02").rename(data / "001/nm-03"))
    shutil.rmtree(data / "003/nm-02")
    assert run().vanished == 2
    opened = ts.open_store(store)
    assert "001/nm-02/090" not in opened.query("001/nm-03/090", k=9)["sequence"].tolist()
    assert len(opened.distances()) == len(opened.fit().fitted_on) == 5
    assert opened.evaluate(group="take").left_out["vanished from the input"] == ["003/nm-02/090"]
    assert opened.query("003/nm-01/090", where={"vanished": True})["sequence"].tolist() == ["003/nm-02/090"]
    found = opened.evaluate(group="take", select={"vanished": [True, False]})
    assert found.left_out == {"moved, and stored again under another id": ["001/nm-02/090"]}
    assert found.trials["distance"].min() > 1
    assert any("because a filter asks for them: 1." in remark for remark in found.remarks())
    assert "003/nm-02/090" in found.trials["sequence"].values


def test_a_renamed_file_is_not_recognised_by_its_old_self(run, data, store):
    np.save(data / "before.npy", ts.read(data / FIRST)[3:])
    run()
    (data / "before.npy").rename(data / "after.npy")
    assert run().vanished == 1
    assert "before" not in ts.open_store(store).query("after", k=9)["sequence"].tolist()


def test_a_move_is_seen_through_a_mask_store(run, data, store, tmp_path):
    masks = tmp_path / "masks.zarr"
    ts.ingest(data, masks, progress=False)
    (data / "001/nm-02").rename(data / "001/nm-03")
    ts.ingest(data, masks, progress=False)
    run(masks)
    assert ts.open_store(store).query("001/nm-03/090")["distance"].min() > 1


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


def test_an_edit_that_kept_size_and_time_is_seen(run, data):
    frame = data / FIRST / "002.png"
    frame.write_bytes(frame.read_bytes() + b"a")
    run()
    before = frame.stat()
    frame.write_bytes(frame.read_bytes()[:-1] + b"b")
    os.utime(frame, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (run().computed, run(recheck=True).computed) == (1, 0)


def test_a_label_can_decide_mirroring(run, data, store, tmp_path):
    table = tmp_path / "sides.csv"
    table.write_text(f"sequence,side\n{FIRST},right\n002/nm-01/090,left\n")
    assert run(mirror="side", labels=table).failed == 4
    np.testing.assert_array_equal(stored(store), in_memory(data / FIRST, mirror=True))
    table.write_text(f"sequence,side\n{FIRST},left\n")
    run(mirror="side")
    np.testing.assert_array_equal(stored(store), in_memory(data / FIRST, mirror="never"))


def test_another_data_set_with_the_same_ids_is_refused(run, data, store, tmp_path):
    run()
    before, other = contents(store), tmp_path / "other"
    for mine, theirs in (("001", "002"), ("002", "003"), ("003", "001"), ("001", "004")):
        shutil.copytree(data / mine, other / theirs)
    with pytest.raises(ts.TopsigError, match="another data set"):
        run(other)
    assert contents(store) == before


def test_arrays_of_one_size_and_time_are_told_apart(run, store, tmp_path):
    folder = write_arrays(tmp_path / "arrays", {f"{number}": number for number in range(8)})
    run(folder)
    before = stored(store, "0"), stored(store, "1")
    for old, new in (("0", "spare"), ("1", "0"), ("spare", "1")):
        (folder / f"{old}.npy").rename(folder / f"{new}.npy")
    assert run(folder).computed == 2
    np.testing.assert_array_equal((stored(store, "1"), stored(store, "0")), before)

    folder.rename(tmp_path / "aside")
    write_arrays(folder, {f"{number}": 10 + number for number in range(8)})
    with pytest.raises(ts.TopsigError, match="another data set"):
        run(folder)
    assert run(folder, recheck=True).computed == 8


@pytest.mark.parametrize("fault", ["emptied", "linked to nothing", "cut short"])
def test_an_input_that_cannot_be_read_keeps_its_masks_as_vanished(data, store, client, tmp_path, fault):
    ts.ingest(data, store, client=client, progress=False)
    before = contents(store)
    whole = shutil.copytree(data / FIRST, tmp_path / "whole")
    for frame in list((data / FIRST).iterdir()):
        frame.unlink()
        if fault == "linked to nothing":
            frame.symlink_to(tmp_path / "away" / frame.name)
        elif fault == "cut short":
            frame.write_bytes(b"")
    summary = ts.ingest(data, store, client=client, progress=False)
    assert (summary.ok, summary.vanished, summary.failed) == (5, 1, fault != "emptied")
    assert "earlier result is kept" in summary.problems[0]["reason"]
    assert contents(store) == before

    shutil.rmtree(data / FIRST)
    whole.rename(data / FIRST)
    summary = ts.ingest(data, store, client=client, progress=False)
    assert (summary.ok, summary.vanished, summary.computed) == (6, 0, 0)
