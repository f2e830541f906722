"""A folder with every kind of input, sound and broken, is swept as it is."""

import os
import pickle

import numpy as np
from scipy.io import savemat

import gpu_topsig as ts
from tests.support.footage import stage, write_video
from tests.support.saved import frame_files, npy, pack, write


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
    for probe in ("struct.mat/ben_run", "002.tar.gz/002/fn00", "pickled/000.pkl", "array.npy"):
        assert ts.open_store(root / "results.zarr").query(root / probe, k=1)["distance"].tolist() == [0]


def test_casia_b_sweeps_as_it_is(real_data, tmp_path, client):
    summary, data = sweep(real_data / "casia-b", tmp_path / "store", client)
    assert (summary.ok, summary.skipped, summary.failed) == (140, 20, 0)
    assert data["subject"].to_series().value_counts().to_dict() == {"088": 110, "068": 30, "005": 20}
