"""New inputs, new configurations, new labels, and inputs that have moved or vanished."""

import os
import shutil

import numpy as np

import gpu_topsig as ts
from gpu_topsig.store.table import BLOCK
from tests.support.sweeping import FIRST, in_memory, rename_frames, stored, write_blobs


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


def test_a_move_is_seen_through_a_mask_store(run, data, store, client, tmp_path):
    masks = tmp_path / "masks.zarr"
    ts.ingest(data, masks, client=client, progress=False)
    (data / "001/nm-02").rename(data / "001/nm-03")
    ts.ingest(data, masks, client=client, progress=False)
    run(masks)
    assert ts.open_store(store).query("001/nm-03/090")["distance"].min() > 1
