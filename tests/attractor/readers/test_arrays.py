from itertools import permutations

import numpy as np
import pytest
from scipy.io import savemat

from gpu_topsig.attractor.arrays import clip_series
from gpu_topsig.attractor.readers.clips import read_motion
from gpu_topsig.errors import EmptySequenceError, InputError
from tests.support import clips


def test_arrays_in_any_order_and_type_and_never_pickles(tmp_path):
    whole = np.arange(1, 37).reshape(4, 3, 3)
    np.save(tmp_path / "a.npy", np.asfortranarray(whole.astype(">i2")))
    np.testing.assert_array_equal(read_motion(tmp_path / "a.npy").positions, whole)
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(InputError, match=r"a\.npy: It holds Python objects"):
        read_motion(tmp_path / "a.npy")


WALK = clips.motion().positions
PIXELS = 3 * WALK[..., 1:] + 400


@pytest.mark.parametrize("order", list(permutations(range(3))))
@pytest.mark.parametrize("frames", [61, 15])
def test_time_is_found(tmp_path, order, frames):
    if frames < WALK.shape[1] and order == (1, 0, 2):
        frames = WALK.shape[1] + 1  # an array of the usual shape is turned only to make time its longest axis
    saved = WALK[:frames].transpose(order)
    np.save(tmp_path / "a.npy", saved)
    savemat(tmp_path / "b.mat", {"take": {"joints": saved, "rate": 30, "who": "Anna"}, "times": np.arange(frames)})
    for name in ("a.npy", "b.mat"):
        np.testing.assert_array_equal(read_motion(tmp_path / name).positions, WALK[:frames])


def test_time_is_stated_where_it_cannot_be_found():
    noise = np.random.default_rng(0).normal(size=(17, 3, 120))
    with pytest.raises(InputError, match="Set time_axis"):
        clip_series(noise)
    with pytest.raises(InputError, match="Set time_axis"):
        clip_series(WALK[:, :5].reshape(len(WALK), -1).T)
    assert clip_series(noise, time_axis=-1).shape == (120, 51)


def test_empty_frames_do_not_hide_time():
    sparse = WALK[:15].copy()
    sparse[1::2] = np.nan
    assert clip_series(sparse).shape == (15, 3 * WALK.shape[1])


def test_one_of_several_variables_must_be_named(tmp_path):
    savemat(tmp_path / "a.mat", {"first": WALK, "second": WALK + 1})
    with pytest.raises(InputError, match=r"first, second\. Set variable"):
        read_motion(tmp_path / "a.mat")
    np.testing.assert_array_equal(read_motion(tmp_path / "a.mat", variable="second").positions, WALK + 1)


def test_a_confidence_is_no_depth():
    confidences = np.random.default_rng(0).uniform(0.4, 1, PIXELS.shape[:2])
    confidences[20:22, 5] = 0.05
    with_gap = np.where(confidences[..., None] < 0.1, np.nan, PIXELS)
    assert clip_series(np.dstack([PIXELS, confidences])).equals(clip_series(with_gap))
    assert clip_series(np.dstack([WALK, confidences])).equals(clip_series(WALK))

    normalised = np.dstack([PIXELS / 1000, confidences])
    with pytest.raises(InputError, match="confidences or depths"):
        clip_series(normalised)
    np.testing.assert_allclose(clip_series(normalised, coordinates="xy"), clip_series(with_gap), atol=1e-5)


def test_a_depth_from_0_to_1_is_no_confidence():
    unit_cube = (WALK - WALK.min(axis=(0, 1))) / 200
    np.testing.assert_allclose(clip_series(unit_cube).abs(), clip_series(WALK).abs(), atol=1e-5)


def test_joints_in_npz_as_amass_saves_them(tmp_path):
    path = tmp_path / "a.npz"
    others = {"poses": np.ones((61, 24, 3)), "betas": np.zeros(16), "gender": "neutral", "notes": {"take": 1}}
    np.savez_compressed(path, marker_data=WALK, mocap_framerate=60.0, **others)
    clip = read_motion(path)
    np.testing.assert_array_equal(clip.positions, WALK)
    assert clip.rate == 60
    assert read_motion(path, variable="poses").positions.shape == (61, 72, 1)
    with pytest.raises(InputError, match="notes holds Python objects"):
        read_motion(path, variable="notes")


@pytest.mark.parametrize(
    ("name", "values"),
    [("Mean", np.ones(263)), ("t2m_std", np.ones((22, 3))), ("train_ids", np.arange(50)), ("names", ["a", "b"])],
)
def test_means_and_lists_are_not_clips(tmp_path, name, values):
    np.save(tmp_path / name, values)
    with pytest.raises(EmptySequenceError, match="not a clip"):
        read_motion(tmp_path / f"{name}.npy")
    np.save(tmp_path / name, WALK)
    assert read_motion(tmp_path / f"{name}.npy").has_joints
