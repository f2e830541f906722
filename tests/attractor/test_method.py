import numpy as np
import pytest

from gpu_topsig.attractor.arrays import attractor_diagrams
from gpu_topsig.errors import InputError
from tests.support import clips


def test_a_store_holds_what_each_clip_gives_alone_and_gudhi_agrees(store, actions):
    stored = store.barcodes("wave-1-1")
    alone = attractor_diagrams(actions / "wave-1-1.bvh")
    assert list(stored) == list(alone)
    assert all(np.array_equal(stored[name][1], bars) for name, (_, bars) in alone.items())
    assert all(components.tolist() == [[0, np.inf]] for components, _ in stored.values())
    assert store.verify(3).passed


def test_a_mixed_folder(tmp_path):
    folder = tmp_path / "clips"
    folder.mkdir()
    wave = np.sin(np.arange(15_000) / 500)
    for name, values in {"long": wave, "short": wave[:9], "still": np.ones(40), "gap": [*wave[:20], np.nan]}.items():
        np.save(folder / name, values)
    (folder / "body.bvh").write_text(clips.bvh())
    (folder / "broken.bvh").write_text(clips.bvh()[:-50])
    (folder / "labels.csv").write_text("file,action,subject\nbody,a,1\nstill,a,2\n")
    store = clips.sweep(folder, tmp_path / "store.zarr")
    table = store.table()
    assert table["status"].drop(["broken", "short"]).eq("ok").all()
    assert table.loc[["broken", "short"], "status"].tolist() == ["failed", "skipped"]
    assert table.loc["long", ["frames", "points", "stride"]].tolist() == [15_000, 1000, 15]
    assert (table.loc["gap", "filled"], table.loc["body", "series"]) == (1, 51)
    assert len(store.barcodes("still")["0"][1]) == 0
    assert store.distances("long", "still").iloc[0, 0] > 0
    for matcher in ("wasserstein", "learned", "chaos"):
        with pytest.raises(InputError, match="only some have 0, head, left_ankle"):
            store.evaluate("hdm05", matcher=matcher)
