"""What passes for a figure."""

import cv2
import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.errors import EmptySequenceError
from gpu_topsig.masks.quality import quality_of_masks
from tests.support.footage import jumping_jacks
from tests.support.saved import load_one


def pendulum(step=0.3):
    masks = np.zeros((40, 100, 160), np.uint8)
    for index, mask in enumerate(masks):
        angle = np.sin(step * index)
        bob = (round(80 + 70 * np.sin(angle)), round(10 + 70 * np.cos(angle)))
        cv2.line(mask, (80, 10), bob, 1, 2)
        cv2.circle(mask, bob, 8, 1, -1)
    return masks > 0


def windmill():
    masks = np.zeros((40, 100, 100), np.uint8)
    for index, mask in enumerate(masks):
        for angle in 0.2 * index + np.arange(4) * np.pi / 2:
            cv2.line(mask, (50, 50), (round(50 + 44 * np.sin(angle)), round(50 + 44 * np.cos(angle))), 1, 4)
    return masks > 0


def centipede(legs):
    masks = np.zeros((30, 80, 40 + 12 * legs), np.uint8)
    for index, mask in enumerate(masks):
        cv2.line(mask, (20, 15), (20 + 12 * legs, 15), 1, 10)
        for leg in range(legs):
            swing = round(9 * np.sin(0.4 * index + leg))
            cv2.line(mask, (26 + 12 * leg, 15), (26 + 12 * leg + swing, 70), 1, 2)
    return masks > 0


@pytest.mark.parametrize("legs", [8, 12, 30])
def test_a_figure_may_have_many_limbs(legs):
    assert quality_of_masks(centipede(legs)) > 80
    assert quality_of_masks(centipede(legs)[:, ::-1]) > 80


def test_people_and_other_periodic_things_pass(walk):
    noisy = walk ^ (np.random.default_rng(0).random(walk.shape) < 0.01)
    for masks in (walk, walk[::3], noisy, jumping_jacks(), pendulum(0.8), windmill()[::2]):
        assert quality_of_masks(masks) > 70


@pytest.mark.parametrize(("blur", "share"), [(0.1, 0.5), (0.1, 0.02), (1, 0.3), (3, 0.1), (2, 0.3), (8, 0.2)])
def test_noise_is_never_ok(tmp_path, blur, share):
    noise = np.array(
        [cv2.GaussianBlur(frame, (0, 0), blur) for frame in np.random.default_rng(0).random((30, 120, 160))]
    )
    np.save(tmp_path / "noise.npy", noise < np.quantile(noise, share))
    with pytest.raises(EmptySequenceError, match=r"not one figure.*quality is \d+ of 100"):
        load_one(tmp_path)


def test_scenery_is_not_a_figure_even_if_it_keeps_still():
    leaves = cv2.GaussianBlur(np.random.default_rng(0).random((120, 160)), (0, 0), 1.5) > 0.5
    with pytest.raises(EmptySequenceError, match="not one figure"):
        ts.align([np.pad(leaves, 10)] * 30)


def test_a_mirror_image_scores_about_the_same(walk):
    assert abs(quality_of_masks(walk[::3]) - quality_of_masks(walk[::3, :, ::-1])) <= 2
