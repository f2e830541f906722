"""Inputs that are ingested stores, and inputs that cannot be used."""

import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.geometry.walkers import write_frames
from tests.support.sweeping import FIRST, contents, in_memory, stored


def test_a_mask_store_gives_the_same_store_as_its_files(run, data, store, client, tmp_path):
    (data / "004/nm-01/090").mkdir(parents=True)
    masks = tmp_path / "masks.zarr"
    assert ts.ingest(data, masks, progress=False).computed == 7
    assert ts.ingest(data, masks, progress=False).computed == 0
    run()
    run(masks, tmp_path / "other.zarr", client=client)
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
