import shutil
from pathlib import Path

import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.attractor.arrays import attractor_diagrams
from gpu_topsig.errors import InputError
from gpu_topsig.recognition.evaluate.protocols import load_protocol
from tests.support import clips

pytestmark = pytest.mark.slow


def test_a_store_holds_what_each_clip_gives_alone_and_gudhi_agrees(store, actions):
    stored = store.barcodes("wave-1-1")
    alone = attractor_diagrams(actions / "wave-1-1.bvh")
    assert list(stored) == list(alone)
    np.testing.assert_equal(stored, alone)
    assert len(stored["right_wrist.x"][0]) > 1
    assert store.verify(3).passed


def test_a_mixed_folder(tmp_path, client):
    folder = tmp_path / "clips"
    folder.mkdir()
    wave = np.sin(np.arange(15_000) / 500)
    for name, values in {"long": wave, "short": wave[:9], "still": np.ones(40), "gap": [*wave[:20], np.nan]}.items():
        np.save(folder / name, values)
    (folder / "body.bvh").write_text(clips.bvh())
    (folder / "broken.bvh").write_text(clips.bvh()[:-50])
    (folder / "labels.csv").write_text("file,action,subject\nbody,a,1\nstill,a,2\n")
    store = clips.sweep(folder, tmp_path / "store.zarr", client)
    table = store.table()
    assert table["status"].drop(["broken", "short"]).eq("ok").all()
    assert table.loc[["broken", "short"], "status"].tolist() == ["failed", "skipped"]
    assert table.loc["long", ["frames", "points", "stride"]].tolist() == [15_000, 1000, 15]
    assert (table.loc["gap", "filled"], table.loc["body", "series"]) == (1, 51)
    assert len(store.barcodes("still")["0"][1]) == 0
    assert store.distances("long", "still").iloc[0, 0] > 0
    for matcher in ("wasserstein", "learned", "chaos"):
        with pytest.raises(InputError, match=r"only some have 0, head, left_ankle.* the other 3, .*are: body\.$"):
            store.evaluate("hdm05", matcher=matcher)
    for compare in (lambda: store.query("long"), store.distances):
        with pytest.raises(InputError, match=r"are: body\.$"):
            compare()


def test_lists_exports_and_notes_among_the_clips_are_not_clips(store, actions, tmp_path, client):
    folder = shutil.copytree(actions, tmp_path / "clips")
    people = "".join(f"{number},{20 + number},{170 + number}\n" for number in range(30))
    for name in ("participants.csv", "cohort.csv"):
        (folder / name).write_text("subject,age,height\n" + people)
    (folder / "notes.txt").write_text("Recorded on 3 May.\n" * 20)
    (folder / "walk-0-0.txt").write_text("A good take.")
    store.export(folder / "export.csv")
    store.distances().to_csv(folder / "distances.csv")
    mixed = clips.sweep(folder, tmp_path / "store.zarr", client)
    others = mixed.table().drop(store.table().index)
    assert others["status"].to_dict() == dict.fromkeys(["cohort", "distances", "export", "notes"], "skipped")
    assert mixed.query("walk-0-0", k=3)["sequence"].equals(store.query("walk-0-0", k=3)["sequence"])


def test_a_rerun_replaces_the_first_versions_default(tmp_path, client):
    """`version-1.zip` holds two generated series, and their store as the method's first version wrote it."""
    shutil.unpack_archive(Path(__file__).with_name("version-1.zip"), tmp_path)
    folder, path = tmp_path / "clips", tmp_path / "store.zarr"
    old = ts.open_store(path)
    assert old.table()[["frames", "points"]].values.tolist() == [[30, 24]] * 2
    np.testing.assert_equal(old.barcodes("slow"), attractor_diagrams(folder / "slow.npy", temporal_links=True))
    assert old.query(folder / "slow.npy", k=1)["distance"].tolist() == [0]

    new = clips.sweep(folder, path, client)
    np.testing.assert_equal(new.barcodes("slow"), attractor_diagrams(folder / "slow.npy", temporal_links=False))
    assert not new.table()[["trimmed", "joined", "swapped", "t_pose", "rescaled"]].to_numpy().any()


def test_the_papers_protocol_asks_for_links(store):
    fewer_splits = load_protocol("futurelight", split={"kind": "random", "probes": 1, "repeats": 2})
    assert "The protocol itself has temporal_links=true." in store.evaluate(fewer_splits).notes
