import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import gpu_topsig as ts
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.gait.masks import LEFTWARD, RIGHTWARD, UNKNOWN, crop
from gpu_topsig.geometry.figure import crop_figure
from gpu_topsig.geometry.foreground import map_foreground


def figure_of(mask):
    """The kernel's figure, drawn back where it was."""
    (top, left, height, width, *_), bits = crop_figure(np.ascontiguousarray(mask, np.uint8))
    rows = np.unpackbits(bits.view(np.uint8), bitorder="little").reshape(height, 64 * (width // 64 + 1))
    assert not rows[:, width:].any()
    drawn = np.zeros(mask.shape, bool)
    drawn[top : top + height, left : left + width] = rows[:, :width]
    return drawn


def slow_figure(mask):
    pieces, count = ndimage.label(mask, np.ones((3, 3)))
    area = np.bincount(pieces.ravel())
    largest, *others = sorted(range(1, count + 1), key=lambda piece: -area[piece])
    kept = [largest]
    for piece in others:
        larger = np.isin(pieces, [other for other in kept if area[other] > area[piece] or other == largest])
        gap = ndimage.distance_transform_cdt(~larger, "chessboard")[pieces == piece].min() - 1
        kept += [piece] * bool(gap <= min(2 * area[piece] ** 0.5, area[largest] ** 0.5 / 2))
    return np.isin(pieces, kept)


def tight(frame):
    rows, columns = np.nonzero(frame)
    return frame[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]


def centred(walk, rows, columns):
    frames = np.zeros((len(walk), rows, columns), bool)
    for frame, figure in zip(frames, map(tight, walk), strict=True):
        left = (columns - figure.shape[1]) // 2
        frame[rows - len(figure) :, left : left + figure.shape[1]] = figure
    return frames


@given(st.integers(0, 2**32), st.integers(1, 24), st.sampled_from([1, 2, 30, 63, 64, 65, 128, 150]), st.floats(0.02, 1))
def test_the_figure_and_its_measures_match_scipy(seed, rows, columns, density):
    mask = np.random.default_rng(seed).random((rows, columns)) < density
    mask[0, 0] = True
    expected = slow_figure(mask)
    assert np.array_equal(figure_of(mask), expected)
    _, left, _, _, area, moment, border = crop_figure(mask.view(np.uint8))[0]
    assert (area, moment) == (expected.sum(), (2 * (np.nonzero(expected)[1] - left) + 1).sum())
    if min(rows, columns) > 1:
        assert border == mask.sum() - mask[1:-1, 1:-1].sum()


def test_specks_change_nothing(walk):
    speckled = walk.copy()
    speckled[:, 0, 0] = speckled[:, -2:, -2:] = speckled[::2, 2:5, 40:43] = True
    assert np.array_equal(ts.align(speckled), ts.align(walk))


@pytest.mark.parametrize("gap", [slice(31, 35), slice(97, 100)], ids=["head", "feet"])
def test_a_detached_head_or_foot_stays(walk, gap):
    broken = walk.copy()
    broken[:, gap] = False
    assert all(ndimage.label(frame, np.ones((3, 3)))[1] > 1 for frame in broken)
    assert [tight(figure_of(frame)).shape for frame in broken] == [tight(frame).shape for frame in broken]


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
    frames[0] = (
        np.pad(frames[0], ((30, 0), (0, 0)))[:-30] if edge == "bottom" else np.pad(frames[0], (0, 100))[:140, 100:]
    )
    assert crop(frames).dropped == 1


def test_ready_cropped_frames_stay(walk):
    widest = max(tight(frame).shape[1] for frame in walk)
    tallest = max(len(tight(frame)) for frame in walk)
    for frames in ([tight(frame) for frame in walk], centred(walk, tallest, widest), centred(walk, 128, 128)):
        assert crop(frames).dropped == 0
        assert np.array_equal(ts.align(frames), ts.align(walk, mirror="never"))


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
    for index, frame in enumerate(frames):
        shape = rng.random(rng.integers([12, 4], [26, 80])) < 0.75
        frame[2 : 2 + len(shape), 2 + 40 * index :][:, : shape.shape[1]] = shape
    assert np.array_equal(ts.align(frames[:, :, ::-1], height=height), ts.align(frames, height=height))


def test_direction_is_unknown_for_centred_frames_and_a_fragment_is_short(walk):
    assert crop(centred(walk, 100, 100)).direction == UNKNOWN
    assert (crop(walk).short, crop(walk[:8]).short) == (False, True)


def test_foreground_is_above_half_of_the_whole_sequences_brightest():
    frames = np.array([[[0, 0, 0]], [[10, 60, 100]], [[127, 128, 255]], [[3, 2, 1]]], np.uint8)
    expected = frames > 127
    for given_as in (frames, iter(frames), frames / 255, frames.astype(np.int16)):
        assert np.array_equal(map_foreground(np.asarray, given_as), expected)
    assert np.array_equal(map_foreground(np.asarray, frames, invert=True), ~expected)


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
