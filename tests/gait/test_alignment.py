"""Alignment against plain bilinear sampling, and one scale for a sequence on boxes whose right sizes are known."""

import numpy as np
import pytest
from scipy import ndimage

import gpu_topsig as ts
from tests.support.footage import tight

HEAD, GROUND = 24, 120  # the body's rows, of the default 128


def sampled(frame, height, offsets):
    """The figure's grey values at the stack's pixel centres, which lie `offsets` columns from the centroid."""
    rows, columns = np.nonzero(frame)
    figure = frame[rows.min() : rows.max() + 1].astype(float)
    scale = len(figure) / height
    places = np.meshgrid((np.arange(height) + 0.5) * scale - 0.5, columns.mean() + offsets * scale, indexing="ij")
    return ndimage.map_coordinates(figure, places, order=1, mode="nearest")


@pytest.mark.parametrize("height", [24, 90, 128, 301])
def test_scaling_is_bilinear_about_the_centroid(walk, height):
    frames = np.tile(walk, (3, 1, 1)).repeat(2, axis=2)  # more than a word of frames, and of pixels
    stack = ts.align(frames, height=height, mirror="never", scale="frame")
    centre = round(np.nonzero(stack)[2].mean() + 0.5)
    offsets = np.arange(stack.shape[2]) + 0.5 - centre
    grey = np.tile([sampled(frame, height, offsets) for frame in frames[: len(walk)]], (3, 1, 1))
    clear = abs(grey - 0.5) > 0.01
    np.testing.assert_array_equal(stack[clear], grey[clear] > 0.5)


def test_legs_are_the_lowest_quarter(walk):
    np.testing.assert_array_equal(ts.align(walk, height=66, part="legs"), ts.align(walk, height=66)[:, -16:])


def test_a_walk_to_the_right_is_mirrored_exactly(walk):
    np.testing.assert_array_equal(ts.align(walk[:, :, ::-1]), ts.align(walk))
    assert not np.array_equal(ts.align(walk[:, :, ::-1], mirror="never"), ts.align(walk))


def test_an_array_with_time_last_is_refused(walk):
    with pytest.raises(ts.TopsigError, match="time seems to be the array's last axis"):
        ts.align(np.moveaxis(walk, 0, -1))


def standing(heights, widths=None, grounds=200):
    """Frames of an upright box, which is a third as wide as it is high unless `widths` says otherwise."""
    heights = np.asarray(heights)
    widths = heights // 3 if widths is None else widths
    frames = np.zeros((len(heights), 260, 200), bool)
    for frame, height, width, ground in zip(frames, *np.broadcast_arrays(heights, widths, grounds), strict=True):
        frame[ground - height : ground, 100 - width // 2 : 100 + width // 2] = True
    return frames


def extents(stack):
    """Each frame's first row, and the row after its last."""
    present = stack.any(axis=2)
    return present.argmax(axis=1), present.shape[1] - present[:, ::-1].argmax(axis=1)


@pytest.mark.parametrize("height", [48, 96, 150])
def test_a_steady_figure_takes_three_quarters_of_the_rows(height):
    stack = ts.align(standing([height] * 5))
    assert stack.shape[1] == 128
    np.testing.assert_array_equal(extents(stack), [[HEAD] * 5, [GROUND] * 5])


def test_raised_arms_go_above_the_head_and_do_not_shrink_the_body():
    frames = standing([96] * 60)
    frames[25:35, 84:104, 98:102] = True
    tops, bottoms = extents(ts.align(frames))
    assert tops.tolist() == [HEAD] * 25 + [HEAD - 20] * 10 + [HEAD] * 25
    assert set(bottoms) == {GROUND}


def test_someone_who_comes_nearer_keeps_one_size():
    heights = np.rint(12_000 / np.linspace(200, 80, 100)).astype(int)  # from 60 to 150 rows, in perspective
    tops, bottoms = extents(ts.align(standing(heights, grounds=120 + heights // 2)))
    assert abs(tops - HEAD).max() <= 3
    assert abs(bottoms - GROUND).max() <= 2


def test_someone_who_crouches_slowly_is_not_enlarged():
    heights = np.concatenate([np.full(60, 96), np.linspace(96, 48, 40).astype(int)])
    tops, bottoms = extents(ts.align(standing(heights, widths=96 * 32 // heights)))
    np.testing.assert_allclose(bottoms - tops, heights, atol=2)


def test_one_bad_frame_moves_no_other():
    frames = standing([96] * 40)
    clean = ts.align(frames)
    frames[17, 104:124] = False  # its head is lost
    np.testing.assert_array_equal(np.delete(ts.align(frames), 17, axis=0), np.delete(clean, 17, axis=0))


def test_a_jump_leaves_the_ground():
    grounds = np.array([200] * 20 + [190] * 4 + [200] * 20)
    _, bottoms = extents(ts.align(standing([96] * 44, grounds=grounds)))
    np.testing.assert_allclose(bottoms, grounds - 200 + GROUND, atol=1)


@pytest.mark.parametrize("low", [30, 58], ids=["lying", "sitting"])
def test_someone_who_is_down_for_most_of_the_time_keeps_their_standing_size(low):
    heights = np.concatenate([np.full(15, 96), np.linspace(96, low, 5).astype(int), np.full(50, low)])
    tops, bottoms = extents(ts.align(standing(heights, widths=96 * 32 // heights)))
    np.testing.assert_allclose(bottoms - tops, heights, atol=2)
    np.testing.assert_allclose(bottoms, GROUND, atol=1)


def test_something_that_leaps_more_than_its_height_stays_whole():
    grounds = np.rint(240 - 150 * np.abs(np.sin(np.arange(60) / 6))).astype(int)
    tops, bottoms = extents(ts.align(standing([48] * 60, grounds=grounds)))
    np.testing.assert_allclose(bottoms - tops, GROUND - HEAD, atol=1)


def test_frames_that_were_cropped_one_by_one_stand_on_the_ground():
    frames = standing([96] * 60)
    frames[25:35, 84:104, 98:102] = True
    crops = [np.pad(tight(frame), [(index % 7, index % 3), (2, 2)]) for index, frame in enumerate(frames)]
    np.testing.assert_array_equal(ts.align(crops), ts.align(frames))


def test_one_frame_that_reaches_past_the_room_above_keeps_its_top():
    frames = np.zeros((60, 200, 60), bool)
    frames[:, 100:196, 20:40] = True
    frames[30, 60:100, 28:32] = True  # an arm
    frames[30, 54:60, 22:38] = True  # and a hand, which is wider
    stack = ts.align(frames)
    top_row = stack[30][stack[30].any(axis=1)][0]
    assert top_row.sum() > 10
    np.testing.assert_array_equal(stack[0], stack[29])
