"""A walker whose true poses are known, with each fault of a tracker added in turn."""

from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_topsig.attractor.arrays import clip_series
from gpu_topsig.attractor.cleaning import clean, follow_person
from gpu_topsig.attractor.motion import Detections, Motion
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.attractor.readers.clips import read_motion
from gpu_topsig.attractor.readers.rigs import parse_bvh
from gpu_topsig.errors import InputError
from tests.support import clips

PARTS = ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
NAMES = tuple(f"{side}_{part}" for side in ("left", "right") for part in PARTS)
FRAMES = np.arange(90)


def walker(arms_out=False):
    """(frame, joint, [forward, down, left]) in metres, on the spot. A stride takes 33 frames."""
    joints = []
    for side in (1, -1):
        swing = side * np.sin(2 * np.pi * FRAMES / 33)
        bend = 0.35 * (1 + side * np.cos(2 * np.pi * FRAMES / 33))
        arm = (0, -0.5, 0.19 * side), 0.28, (-0.35 * swing, 0.3 - 0.5 * swing)
        leg = (0, 0, 0.1 * side), 0.43, (0.42 * swing, 0.42 * swing - bend)
        for start, length, angles in (arm, leg):
            joints.append(np.tile(start, (len(FRAMES), 1)))
            for angle in angles:
                along = np.column_stack([np.sin(angle), np.cos(angle), 0 * angle])
                joints.append(joints[-1] + length * (np.array([0, 0, side]) if arms_out and length < 0.3 else along))
    return np.stack(joints, axis=1)


BODY = walker()
SIDE_VIEW = 100 * BODY[..., :2] + FRAMES[:, None, None] * [4, 0]


def motion(positions):
    return Motion(positions, NAMES, (-1,) * len(NAMES), rate=30)


def cleaned(positions, **parameters):
    return clean(motion(positions), AttractorParameters(**parameters))


def followed(*people, person=None):
    """Each is a dictionary of poses by frame."""
    frames, poses = zip(*(item for one in people for item in one.items()), strict=True)
    return follow_person(Detections(motion(np.array(poses)), np.array(frames), [""] * len(frames), 90), person)


def only(joints, pose):
    return np.where(np.isin(np.arange(len(NAMES)), joints)[:, None], pose, np.nan)


@pytest.mark.parametrize("positions", [BODY, SIDE_VIEW, BODY[..., [2, 1]]], ids=["space", "side", "front"])
def test_a_sound_walk_whose_legs_cross_is_unchanged(positions):
    result = cleaned(positions)
    np.testing.assert_array_equal(result.positions, positions)
    assert not any(astuple(result.repairs))


@given(st.integers(1, 88), st.sampled_from([[0, 1, 2], [3, 4, 5, 9, 10, 11], [6, 7, 8, 9, 10, 11]]))
def test_a_split_detection_is_joined(frame, part):
    poses = dict(enumerate(SIDE_VIEW))
    poses[frame] = only(np.setdiff1d(range(12), part), SIDE_VIEW[frame])
    clip = followed({frame: only(part, SIDE_VIEW[frame])}, poses)
    np.testing.assert_array_equal(clip.positions, SIDE_VIEW)
    assert (clip.joined, clip.people) == (1, 1)


def test_furniture_that_is_larger_and_there_for_longer_is_not_the_person():
    furniture = 1.3 * SIDE_VIEW[40] + np.random.default_rng(0).normal(0, 1.5, SIDE_VIEW.shape)
    visible = [*range(20, 45), *range(50, 70)]
    clip = followed(dict(enumerate(furniture)), {frame: SIDE_VIEW[frame] for frame in visible})
    np.testing.assert_array_equal(clip.positions[visible], SIDE_VIEW[visible])
    assert (clip.seen.any(axis=1).sum(), clip.joined, clip.people) == (45, 1, 2)


def test_two_walkers_who_pass_each_other_are_kept_apart_and_one_must_be_chosen():
    other = 0.9 * SIDE_VIEW * [-1, 1] + [330, 0]
    people = dict(enumerate(SIDE_VIEW)), dict(enumerate(other))
    with pytest.raises(InputError, match=r"two people who move about as much.*person=1"):
        followed(*people)
    for person, expected in ((1, SIDE_VIEW), (2, other)):
        np.testing.assert_array_equal(followed(*people, person=person).positions, expected)


def test_pieces_that_cannot_be_joined_are_refused():
    with pytest.raises(InputError, match="track is broken, in frames 1 to 60 and 61 to 90"):
        followed({frame: pose + 500 * (frame >= 60) for frame, pose in enumerate(SIDE_VIEW)})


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
