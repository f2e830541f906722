"""Sweeps of silhouettes: from input as people have it, and into stores from before the located signature."""

import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from typer.testing import CliRunner

import gpu_topsig as ts
from gpu_topsig.cli import app
from gpu_topsig.gait.cropping import LATER_FACTS, crop
from gpu_topsig.gait.method import Gait
from gpu_topsig.gait.parameters import GaitParameters
from gpu_topsig.gait.recordings import NOT_COUNTED
from gpu_topsig.methods.base import Context
from tests.support.footage import colour_model, dressed, filmed, jumping_jacks, paving, stage, write_video
from tests.support.saved import frame_files, load_one, npy, pack, write


def sweep(source, store, client):
    summary = ts.run(source, store, client=client, device="cpu", progress=False, height=32)
    return summary, ts.open_store(store).dataset().load()


def test_a_messy_folder_gets_the_right_statuses(walk, tmp_path, client):
    frames = walk[::2]
    thin = np.zeros((4, 300, 40), bool)
    thin[:, 10:290, 20] = True
    archive = pack(".tar.gz", frame_files("002/fn00", frames))
    root = write(
        tmp_path / "as downloaded",
        frame_files("001/fn00", frames)
        | frame_files(os.fsdecode(b"caf\xe9"), frames[:, :, ::-1])
        | frame_files("fragment", walk[:4])
        | frame_files("one frame", frames[:1])
        | frame_files("blank", np.zeros_like(frames[:3]))
        | frame_files("thin", thin)
        | frame_files("dark", ~frames)
        | frame_files("cut", frames)
        | {"cut/004.png": b"", "empty/": b"", "001/fn00/Thumbs.db": b"", "README.md": b"", "more.7z": b""}
        | {"002.tar.gz": archive, "003.tar.gz": archive[:2000], "004.zip": pack(".zip", frame_files("fn00", frames))}
        | {"array.npy": npy(frames), "pickled/000.pkl": pickle.dumps(frames)},
    )
    savemat(root / "struct.mat", {"masks": dict.fromkeys(["anna_walk", "ben_run"], np.moveaxis(frames, 0, -1))})
    write_video(root / "video.mp4", stage(frames))
    same = ["001/fn00", "002/fn00", "004/fn00", "array", "caf\\xe9", "pickled", "struct/anna_walk", "struct/ben_run"]
    expected = dict.fromkeys([*same, "fragment", "video"], "ok")
    expected |= dict.fromkeys(["one frame", "blank", "thin", "empty", "more.7z"], "skipped")
    expected |= dict.fromkeys(["dark", "cut", "003.tar.gz"], "failed")

    _, data = sweep(root, root / "results.zarr", client)
    assert data["status"].to_series().to_dict() == expected
    reasons = data["reason"].to_series()
    for id, cause in {"dark": "invert=true", "cut": "004.png", "003.tar.gz": "003.tar.gz", "thin": "no cube"}.items():
        assert cause in reasons[id]
    assert (data["signature"].sel(sequence=same) == ts.signatures([ts.align(frames, height=32)])[0]).all()
    assert data["subject"].sel(sequence=["002/fn00", "struct/ben_run"]).values.tolist() == ["002", "ben"]
    assert data["short"].sel(sequence=["fragment", "array"]).values.tolist() == [1, 0]

    again, _ = sweep(root, root / "results.zarr", client)  # the store now lies among the inputs
    assert (again.inputs, again.computed) == (len(expected), 3)
    store = ts.open_store(root / "results.zarr")
    for probe in ("struct.mat/ben_run", "002.tar.gz/002/fn00", "pickled/000.pkl", "array.npy"):
        assert store.query(root / probe, k=1)["distance"].tolist() == [0]


def test_a_path_into_a_file_is_a_probe_in_the_shell(walk, tmp_path, client):
    savemat(tmp_path / "masks.mat", {"anna": walk.transpose(1, 2, 0), "ben": walk[:20].transpose(1, 2, 0)})
    ts.run(tmp_path / "masks.mat", tmp_path / "store.zarr", client=client, height=32)
    probe = str(tmp_path / "masks.mat/ben")
    nearest = json.loads(CliRunner().invoke(app, ["query", str(tmp_path / "store.zarr"), probe, "--json"]).stdout)[0]
    assert (nearest["sequence"], nearest["distance"], nearest["probe"]) == ("masks/ben", 0, probe)


def test_casia_b_sweeps_as_it_is(real_data, tmp_path, client):
    summary, data = sweep(real_data / "casia-b", tmp_path / "store", client)
    assert (summary.ok, summary.skipped, summary.failed) == (140, 20, 0)
    assert data["subject"].to_series().value_counts().to_dict() == {"088": 110, "068": 30, "005": 20}


def test_masks_stored_without_a_score_are_scored(walk):
    masks = crop(walk).columns()
    older = masks | {"facts": masks["facts"][:, : -len(LATER_FACTS)]}
    new, old = (Gait().compute(each, [GaitParameters()], Context()).shared for each in (masks, older))
    unknown = {"people": NOT_COUNTED, "first_frame": -1, "last_frame": -1}
    old, new = (dict(zip(Gait.facts, one["facts"][0], strict=True)) for one in (old, new))
    assert old == new | unknown != new


@pytest.mark.parametrize("kind", ["model", "function"])
def test_a_sweep_uses_the_segmenter_and_so_does_a_query(tmp_path, client, kind):
    def red(picture):
        return picture[:, :, 0] / 2 > picture[:, :, 1]

    segmenter = colour_model(tmp_path / "red.onnx") if kind == "model" else red
    frames = [dressed(paving(mask.shape), mask, trousers=(40, 40, 190)) for mask in jumping_jacks(10)]
    path = write_video(write(tmp_path, {"in/": b""}) / "in/jacks.mp4", filmed(frames), "libx264")
    assert ts.run(tmp_path / "in", tmp_path / "store", client=client, segmenter=segmenter).ok == 1
    assert ts.run(tmp_path / "in", tmp_path / "store", client=client, segmenter=segmenter).computed == 0
    store = ts.open_store(tmp_path / "store")
    assert store.table().loc["jacks", "quality"] == load_one(path, segmenter=segmenter)["quality"] > 80
    assert store.query(path)["distance"].tolist() == pytest.approx([0], abs=0.01)


def test_the_store_the_array_function_and_the_transformer_agree(demo_folder):
    store = ts.open_store(demo_folder / "walks.zarr")
    ids = ["001/nm-01/090", "003/nm-04/090"]
    walks = [ts.read(demo_folder / "walks" / id) for id in ids]
    stored = store.dataset()["located"].sel(sequence=ids)
    assert stored.dims == ("sequence", "cell_row", "cell_column", "corner", "event")
    np.testing.assert_array_equal(ts.located_signatures(walks), stored)
    np.testing.assert_array_equal(ts.LocatedTransformer(normalize=False).transform(walks), stored.values.reshape(2, -1))
    features = ts.LocatedTransformer().transform(walks)
    np.testing.assert_allclose((features**2).sum(axis=1), 8, rtol=1e-5)
    assert len(ts.LocatedTransformer().get_feature_names_out()) == features.shape[1]


def test_verify_audits_the_located_signature(walks, client, tmp_path, monkeypatch):
    ts.run(walks, tmp_path / "store.zarr", client=client, progress=False, height=24)
    store = ts.open_store(tmp_path / "store.zarr")
    assert store.verify(sample=1).passed
    monkeypatch.setattr("gpu_topsig.gait.alignment.CELLS_ABOVE", 7)  # so that recomputing gives other counts
    assert store.verify(sample=1).mismatches[0]["problem"] == "GUDHI gives other located"


@pytest.fixture
def released(tmp_path):
    """A folder with walks, and the stores and fitted matchers that release 0.1.0 made of them."""
    shutil.unpack_archive(Path(__file__).with_name("version-1.zip"), tmp_path)
    return tmp_path


def test_a_store_from_before_works_with_what_it_holds(released):
    store = ts.open_store(released / "gait.zarr")
    assert store.configurations[0]["scale"] == "frame"
    assert "located" not in store.dataset()
    assert store.evaluate(gallery={"take": "1"}).matcher == "angle"
    assert store.query(released / "walks/a-1.npy", k=1)[["sequence", "distance"]].values.tolist() == [["a-1", 0]]
    assert store.verify(sample=2, input=released / "walks").passed
    assert store.fit().state.keys() == {"centre", "axes", "gains"}
    with pytest.raises(ts.TopsigError, match=r"needs the array 'located'.*Run its sweep again"):
        store.query("a-1", matcher="located")


@pytest.mark.parametrize("name", ["gait", "masks"])
def test_saved_matchers_from_before_give_the_distances_that_they_gave(released, name):
    found = ts.open_store(released / f"{name}.zarr").distances(matcher=released / f"{name}.npz")
    np.testing.assert_allclose(found, np.load(released / f"{name}-distances.npy"), atol=1e-5)


@pytest.mark.parametrize("source", ["walks", "masks.zarr"])
def test_a_rerun_adds_the_rest_and_keeps_the_old_results(released, client, source):
    before = ts.open_store(released / "gait.zarr").dataset()["signature"].values
    ts.run(released / source, released / "gait.zarr", client=client, progress=False, height=32)

    store = ts.open_store(released / "gait.zarr")
    walks = [np.load(released / f"walks/{id}.npy") for id in store.table().index]
    np.testing.assert_array_equal(store.dataset()["located"], ts.located_signatures(walks, height=32))
    assert store.evaluate(gallery={"take": "1"}).matcher == "located"
    np.testing.assert_array_equal(store.dataset(scale="frame")["signature"], before)
    found = store.distances(matcher=released / "gait.npz")
    np.testing.assert_allclose(found, np.load(released / "gait-distances.npy"), atol=1e-5)
