"""A walker whose true poses are known, with each fault of a tracker added in turn."""

from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_topsig.attractor.arrays import clip_series
from gpu_topsig.attractor.cleaning import clean
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.attractor.readers.clips import read_motion
from gpu_topsig.attractor.readers.rigs import parse_bvh
from gpu_topsig.errors import InputError
from tests.attractor.walker import BODY, NAMES, SIDE_VIEW, motion, walker
from tests.support import clips


def cleaned(positions, **parameters):
    return clean(motion(positions), AttractorParameters(**parameters))


@pytest.mark.parametrize("positions", [BODY, SIDE_VIEW, BODY[..., [2, 1]]], ids=["space", "side", "front"])
def test_a_sound_walk_whose_legs_cross_is_unchanged(positions):
    result = cleaned(positions)
    np.testing.assert_array_equal(result.positions, positions)
    assert not any(astuple(result.repairs))


def exchanged(positions, frames, joints=(3, 4, 5)):
    left, right = list(joints), [joint + 6 for joint in joints]
    result = positions.copy()
    result[np.ix_(frames, left + right)] = positions[np.ix_(frames, right + left)]
    return result


@pytest.mark.parametrize(("positions", "joints"), [(BODY, (3, 4, 5)), (SIDE_VIEW, (4, 5))])
@given(st.integers(0, 84), st.integers(1, 6))
def test_exchanged_legs_are_put_back(positions, joints, start, length):
    result = cleaned(exchanged(positions, range(start, start + length), joints))
    assert abs(result.positions - positions).max() < 0.12 * np.ptp(positions[0])  # legs that touch cannot be told apart


def test_the_frames_put_back_are_counted_and_a_leg_found_twice_is_a_gap():
    positions = exchanged(SIDE_VIEW, [7, 8, 10])
    positions[41, 4:6] = positions[41, 10:12]
    result = cleaned(positions)
    np.testing.assert_allclose(result.positions, SIDE_VIEW, atol=1)
    assert (result.repairs.swapped, result.repairs.filled) == (3, 2)


def test_feet_alone_may_be_exchanged():
    np.testing.assert_array_equal(cleaned(exchanged(SIDE_VIEW, [24, 25], joints=[5])).positions, SIDE_VIEW)


def test_legs_that_stay_exchanged_are_refused():
    positions = exchanged(SIDE_VIEW, range(41, 90))
    with pytest.raises(InputError, match=r"swapped.*mend_legs=false"):
        cleaned(positions)
    np.testing.assert_array_equal(cleaned(positions, mend_legs=False).positions, positions)


@pytest.mark.parametrize("held", [1, 5])
def test_a_leading_t_pose_is_left_out(held):
    result = cleaned(np.concatenate([walker(arms_out=True)[[0] * held], BODY]))
    np.testing.assert_array_equal(result.positions, BODY)
    assert (result.repairs.t_pose, result.repairs.trimmed) == (held, 0)


def test_a_rigs_pose_at_rest_is_left_out_but_a_pause_is_not():
    header, rows = clips.bvh().split("Frame Time: 0.0333333\n")
    first_row = rows.splitlines(keepends=True)[0]
    at_rest, paused = (
        parse_bvh(f"{header}Frame Time: 0.0333333\n{row}{rows}")
        for row in ("0 " * len(first_row.split()) + "\n", first_row)
    )
    assert clip_series(replace(at_rest, rate=30)).equals(clip_series(clips.motion()))
    assert len(clip_series(replace(paused, rate=30))) == 62


def test_the_scale_follows_a_walker_who_recedes():
    front = BODY[..., [2, 1]] + [0.5, 0.8]  # off the camera's axis, and below it
    receding = 300 + 600 * front / np.linspace(2.5, 7.5, 90)[:, None, None]
    np.testing.assert_allclose(clip_series(motion(receding)), clip_series(motion(front)), atol=0.03)
    assert cleaned(receding).repairs.rescaled == pytest.approx(200, abs=10)


def test_leaning_towards_the_camera_is_not_receding():
    leaning = BODY[..., [2, 1]].copy()
    leaning[..., 1] *= np.linspace(1, 0.4, 90)[:, None]
    assert cleaned(leaning).repairs.rescaled == 0


@pytest.mark.parametrize("hidden", [slice(30, 57), slice(15, 78), slice(60, 90)])
def test_a_hidden_wrist_is_left_out_however_long_it_is_hidden(hidden):
    positions = SIDE_VIEW.copy()
    positions[hidden, NAMES.index("right_wrist")] = np.nan
    whole = clip_series(motion(SIDE_VIEW))
    assert clip_series(motion(positions)).equals(whole.drop(columns=["right_wrist.x", "right_wrist.y"]))


@pytest.mark.parametrize("hidden", [[3], [5, 11], range(12)], ids=["a hip", "both ankles", "everything"])
def test_a_long_gap_in_what_the_rest_is_measured_by_is_refused(hidden):
    positions = SIDE_VIEW.copy()
    positions[30:50, hidden] = np.nan
    with pytest.raises(InputError, match="missing for 20 frames from frame 31"):
        cleaned(positions)


def test_laboratory_clips_are_unchanged_even_if_taken_for_a_trackers(real_data):
    for path in sorted((real_data / "hdm05").glob("*.amc")):
        clip = read_motion(path)
        assert not any(astuple(clean(replace(clip, parents=()), AttractorParameters()).repairs)), path.name
    assert clean(read_motion(real_data / "mocap-formats" / "02_01.bvh"), AttractorParameters()).repairs.t_pose == 1
