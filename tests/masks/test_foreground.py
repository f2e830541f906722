"""Which pixels are foreground."""

import cv2
import numpy as np
import pytest

from gpu_topsig.errors import InputError
from gpu_topsig.masks.foreground import map_foreground
from tests.support.footage import dressed, paving
from tests.support.saved import load_one


def test_foreground_is_above_half_of_the_whole_sequences_brightest():
    frames = np.array([[[0, 0, 0]], [[10, 60, 100]], [[127, 128, 255]], [[3, 2, 1]]], np.uint8)
    expected = frames > 127
    for given_as in (frames, iter(frames), frames / 255, frames.astype(np.int16)):
        assert np.array_equal(map_foreground(np.asarray, given_as), expected)
    assert np.array_equal(map_foreground(np.asarray, frames, invert=True), ~expected)


@pytest.mark.parametrize("given_as", [np.asarray, list])
def test_a_threshold_that_rises_late_applies_to_the_frames_before(given_as):
    frames = np.zeros((12, 400, 500), np.uint8)  # too large to be handled together
    frames[:, 100:200, 100:200] = np.arange(12)[:, None, None] * 20
    assert np.array_equal(map_foreground(np.asarray, given_as(frames)), frames > 110)
    with pytest.raises(InputError, match="Frame 10 holds nan"):
        map_foreground(np.asarray, given_as(np.where(frames == 200, np.nan, frames)))


def parts_of(walk):
    return (walk * (1 + np.arange(walk.shape[1])[:, None] // 12)).astype(np.uint8)


@pytest.mark.parametrize(
    "values", [np.arange(12), np.arange(12) * 20, 255 - np.arange(12) * 20, np.arange(12) // 6 + 1]
)
def test_numbered_parts_are_all_foreground(walk, values):
    frames = np.where(walk, values[parts_of(walk)], values[0] if values[0] > 1 else 0)
    assert np.array_equal(map_foreground(np.asarray, frames), walk)


@pytest.mark.parametrize("blur", [0.6, 1.5, 4])
def test_soft_edges_are_cut_at_half(walk, blur):
    frames = np.array([cv2.GaussianBlur(mask * np.uint8(255), (0, 0), blur) for mask in walk])
    assert np.array_equal(map_foreground(np.asarray, frames), frames > frames.max() // 2)


@pytest.mark.parametrize("quality", [20, 60, 95])
def test_the_noise_of_jpeg_is_not_taken_for_parts(walk, quality):
    files = [cv2.imencode(".jpg", mask * np.uint8(255), [cv2.IMWRITE_JPEG_QUALITY, quality])[1] for mask in walk]
    frames = np.array([cv2.imdecode(file, cv2.IMREAD_GRAYSCALE) for file in files])
    assert np.array_equal(map_foreground(np.asarray, frames), frames > 127)


def test_a_shadow_marked_in_grey_is_not_a_part(walk):
    frames = np.where(walk, 255, 127 * np.roll(walk, 9, axis=2))
    assert np.array_equal(map_foreground(np.asarray, frames), walk)


def test_one_bright_frame_does_not_blank_the_others(walk):
    frames = walk.astype(np.uint8)
    frames[7] *= 255
    assert np.array_equal(map_foreground(np.asarray, frames), walk)


def test_photographs_are_refused(walk):
    with pytest.raises(InputError, match="photographs, and not masks"):
        map_foreground(np.asarray, [dressed(paving(mask.shape), mask)[:, :, 1] for mask in walk[:4]])


@pytest.mark.parametrize("shape", [(60, 17, 3), (60, 25, 2), (60, 3, 20), (17, 3, 60)])
def test_joint_positions_are_sent_to_the_attractor_method(tmp_path, shape):
    np.save(tmp_path / "joints.npy", np.random.default_rng(0).normal(size=shape))
    with pytest.raises(InputError, match="--method attractor"):
        load_one(tmp_path)
