"""Mistyped keywords get the near name, and the interfaces to the gait pipeline agree."""

import numpy as np
import pytest

import gpu_topsig as ts


@pytest.mark.parametrize(("typed", "meant"), [("worker", "workers"), ("window", "windows"), ("sheduler", "scheduler")])
def test_run_suggests_the_near_name(typed, meant, tmp_path):
    with pytest.raises(ts.TopsigError, match=f"Unknown parameter '{typed}'. Did you mean '{meant}'"):
        ts.run("anywhere", tmp_path / "store.zarr", **{typed: 2})


@pytest.mark.parametrize("settings", [{"mirror": True}, {"mirror": False}, {"invert": True, "part": "legs"}])
def test_the_sweep_the_arrays_the_transformer_and_a_probe_agree(settings, walk, client, tmp_path):
    frames = ~walk if settings.get("invert") else walk
    np.save(tmp_path / "walk.npy", frames)
    ts.run(tmp_path / "walk.npy", tmp_path / "store.zarr", client=client, progress=False, height=48, **settings)
    store = ts.open_store(tmp_path / "store.zarr")
    swept = store.dataset()["signature"].values

    np.testing.assert_array_equal(ts.signatures([ts.align(frames, height=48, **settings)]), swept)
    transformer = ts.SignatureTransformer(height=48, normalize=False, **settings)
    np.testing.assert_array_equal(transformer.fit_transform([frames]), swept.reshape(1, -1))
    assert store.query(frames, k=1, matcher="angle")["distance"].tolist() == [0]
