"""Which frames of a sequence are kept, and what is learnt from them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpu_topsig as ts
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.gait.cropping import LEFTWARD, RIGHTWARD, UNKNOWN, crop
from tests.support.footage import tight
from tests.support.saved import load_one, npy, write


def centred(walk, rows, columns):
    frames = np.zeros((len(walk), rows, columns), bool)
    for frame, figure in zip(frames, map(tight, walk), strict=True):
        left = (columns - figure.shape[1]) // 2
        frame[rows - len(figure) :, left : left + figure.shape[1]] = figure
    return frames


def test_specks_change_nothing(walk):
    speckled = walk.copy()
    speckled[:, 0, 0] = speckled[:, -2:, -2:] = speckled[::2, 2:5, 40:43] = True
    assert np.array_equal(ts.align(speckled), ts.align(walk))


def test_blank_and_speck_frames_are_dropped_and_counted_however_many(walk):
    empty = np.zeros((100, *walk.shape[1:]), bool)
    empty[::2, 5:7, 5:7] = True
    frames = np.concatenate([empty[:60], walk[:9], empty[:1], walk[9:], empty[60:]])
    assert crop(frames).dropped == 101
    assert np.array_equal(ts.align(frames), ts.align(walk))


def test_a_flash_does_not_make_specks_of_a_small_figure(walk):
    frames = np.pad(walk, ((0, 0), (200, 200), (100, 100)))
    frames[4, :400] = frames[5] = True
    assert np.array_equal(ts.align(frames), ts.align(np.delete(walk, [4, 5], axis=0)))


@pytest.mark.parametrize("count", [0, 1])
def test_fewer_than_two_usable_frames_are_skipped(walk, count):
    with pytest.raises(EmptySequenceError, match=f"{count} of {count + 3} frames"):
        crop([*walk[:count], *np.zeros_like(walk[:3])])
    with pytest.raises(EmptySequenceError):
        crop(walk[:count])


def test_a_figure_entering_or_leaving_is_dropped(walk):
    columns = np.flatnonzero(walk.any(axis=(0, 1)))
    narrow = walk[:, :, columns[0] + 14 : columns[-1] - 14]
    whole = ~narrow[:, :, [0, -1]].any(axis=(1, 2))
    assert crop(narrow).dropped == (~whole).sum() > 2
    assert np.array_equal(ts.align(narrow, mirror="never"), ts.align(walk[whole], mirror="never"))


@pytest.mark.parametrize("edge", ["bottom", "side"])
def test_a_figure_cut_off_is_dropped_even_if_it_does_not_cross_the_picture(walk, edge):
    frames = np.pad(centred(walk, 130, 200), ((0, 0), (0, 10), (0, 0)))
    if edge == "bottom":
        frames[0] = np.pad(frames[0], ((30, 0), (0, 0)))[:-30]
    else:
        frames[0] = np.pad(frames[0], (0, 100))[:140, 100:]
    assert crop(frames).dropped == 1


def test_ready_cropped_frames_stay(walk):
    widest = max(tight(frame).shape[1] for frame in walk)
    tallest = max(len(tight(frame)) for frame in walk)
    for frames in ([tight(frame) for frame in walk], centred(walk, tallest, widest), centred(walk, 128, 128)):
        assert crop(frames).dropped == 0
        assert np.array_equal(ts.align(frames, scale="frame"), ts.align(walk, mirror="never", scale="frame"))


def test_a_jump_cropped_to_one_box_stays(walk):
    figure = tight(walk[0])
    frames = [np.pad(figure, ((30 - rise, rise), (0, 0))) for rise in (0, 10, 20, 30, 20, 10, 0)]
    assert crop(frames).dropped == 0


@pytest.mark.parametrize("height", [17, 64, 128])
def test_a_mirrored_walk_aligns_to_the_same_stack(walk, height):
    assert (crop(walk).direction, crop(walk[:, :, ::-1]).direction) == (LEFTWARD, RIGHTWARD)
    assert np.array_equal(ts.align(walk[:, :, ::-1], height=height), ts.align(walk, height=height))


@given(st.integers(0, 2**32), st.integers(8, 70))
def test_any_travelling_shape_aligns_like_its_mirror_image(seed, height):
    rng = np.random.default_rng(seed)
    frames = np.zeros((4, 30, 220), bool)
    size = rng.integers([12, 4], [24, 78])
    for index, frame in enumerate(frames):
        shape = rng.random(size + rng.integers(0, 3, 2)) < 1 - min(0.25, 3 / size[1])
        frame[2 : 2 + len(shape), 2 + 20 * index :][:, : shape.shape[1]] = shape
    assert np.array_equal(ts.align(frames[:, :, ::-1], height=height), ts.align(frames, height=height))


def test_direction_is_unknown_for_centred_frames_and_a_fragment_is_short(walk):
    assert crop(centred(walk, 100, 100)).direction == UNKNOWN
    assert (crop(walk).short, crop(walk[:8]).short) == (False, True)


@pytest.mark.parametrize("form", ["whole", "tight", "rimmed"])
def test_a_dark_figure_on_white_is_refused_with_the_cause(walk, form):
    dark = {"whole": ~walk, "tight": [~tight(f) for f in walk], "rimmed": np.pad(~walk, ((0, 0), (1, 1), (1, 1)))}[form]
    with pytest.raises(InputError, match=r"dark on light\. Set invert=true"):
        crop(dark)


def test_invert_gives_the_same_masks_and_is_refused_for_a_light_figure(walk):
    assert np.array_equal(crop(~walk, invert=True).masks.bits.values, crop(walk).masks.bits.values)
    with pytest.raises(InputError, match="invert=false"):
        crop(walk, invert=True)


@pytest.mark.parametrize("frame", [np.full((4, 4), np.nan), np.zeros((4, 4, 3)), np.zeros((0, 4)), np.array([["a"]])])
def test_a_frame_that_is_not_a_picture_is_named(frame):
    with pytest.raises(InputError, match="Frame 1"):
        crop([np.ones((4, 4)), frame])


def test_masks_of_two_people_give_one_of_them(walk):
    other = walk[:, :, ::-1]
    cropped = crop(walk | other)
    assert cropped.people == 2
    assert {0, len(walk) - 1} <= set(cropped.kept)
    alone = [crop(person[cropped.kept]).masks.boxes.values[:, :4] for person in (walk, other)]
    assert min(np.abs(cropped.masks.boxes.values[:, :4] - boxes).max() for boxes in alone) <= 3


def test_shadows_that_are_marked_in_greys_are_not_parts_of_the_body(walk):
    marked = [np.select([mask, np.roll(mask, 20, 1), np.roll(mask, -20, 1)], [255, 85, 50]) for mask in walk]
    np.testing.assert_array_equal(ts.align(marked), ts.align(walk))


def test_something_small_and_fast_is_a_figure_if_it_holds_its_course():
    frames = np.zeros((12, 40, 300), bool)
    for index, frame in enumerate(frames):
        frame[10:18, 10 + 22 * index : 14 + 22 * index] = True
    assert crop(frames).quality == 100
    with pytest.raises(InputError, match="not one figure"):
        crop(frames[[0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11]])


def test_least_quality_lowers_the_bar(walk, tmp_path):
    shredded = walk.repeat(3, axis=2)
    shredded[:, ::2, ::2] = False
    write(tmp_path, {"walk.npy": npy(shredded)})
    with pytest.raises(InputError, match="lower least_quality"):
        load_one(tmp_path)
    assert load_one(tmp_path, least_quality=0)["quality"] < 60
    assert len(ts.align(shredded, least_quality=0)) == len(walk)
    assert ts.SignatureTransformer(least_quality=0).transform([shredded]).any()
