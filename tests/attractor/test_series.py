from dataclasses import astuple, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from gpu_topsig.attractor.arrays import attractor_diagrams, clip_series
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.attractor.series import motion_to_series
from gpu_topsig.errors import InputError
from tests.support import clips

WALK = clips.motion()


MARKERS = replace(WALK, joints=tuple(f"m{index}" for index in range(len(WALK.joints))))


@pytest.mark.parametrize("clip", [WALK, MARKERS, replace(WALK, up=None), replace(MARKERS, up=None)])
@given(st.floats(0, 7), st.floats(-900, 900), st.sampled_from([0.01, 1, 25.4]))
def test_place_heading_and_units_change_nothing(clip, heading, shift, unit):
    turn = Rotation.from_euler("y", heading).as_matrix()
    moved = replace(clip, positions=unit * (clip.positions @ turn + [shift, 3, -shift / 2]))
    np.testing.assert_allclose(clip_series(moved).abs(), clip_series(clip).abs(), atol=1e-6)


def test_the_bodys_frame_known_by_hand():
    series = clip_series(WALK)
    assert series.shape == (61, 51)
    assert not series[["pelvis.x", "pelvis.z", "left_hip.x", "left_hip.y", "left_hip.z"]].to_numpy().any()
    np.testing.assert_allclose(series["pelvis.y"], 2 * np.sin(12 * series.index) / 86, atol=1e-6)
    world = clip_series(WALK, frame="world", scale="none", joints=("Hips",))
    np.testing.assert_allclose(world["hips.x"], 30 * world.index, atol=1e-5)
    assert len(attractor_diagrams(WALK)["left_hip.x"][1]) == 0


def test_rates_are_brought_to_one():
    for rate, error in ((120, 1e-6), (100, 0.005)):
        np.testing.assert_allclose(clip_series(clips.motion(rate=rate)), clip_series(WALK), atol=error)
    assert len(clip_series(np.arange(121.0), input_rate=60)) == 61
    with pytest.raises(InputError, match="times in seconds"):
        clip_series(replace(WALK, rate=0.03))


def test_short_gaps_are_filled_and_long_ones_refused():
    line = np.arange(40.0)
    line[[0, 10, 11, 12]] = np.nan
    assert clip_series(line)["0"].tolist() == [1, *range(1, 40)]
    lost = WALK.positions.copy()
    lost[20:40, WALK.joints.index("LeftWrist")] = np.nan
    with pytest.raises(InputError, match="LeftWrist is missing for 20 frames from frame 21"):
        clip_series(replace(WALK, positions=lost), joints="left_wrist")
    assert clip_series(replace(WALK, positions=lost), joints="head").equals(clip_series(WALK, joints="head"))


def repairs(clip):
    return astuple(motion_to_series(clip, AttractorParameters()).repairs)[:3]


@pytest.mark.parametrize("empty", [2, 100])
def test_empty_frames_before_and_after_the_subject_are_cut(empty):
    padded = replace(WALK, positions=np.pad(WALK.positions, [(empty, empty), (0, 0), (0, 0)], constant_values=np.nan))
    assert clip_series(padded).equals(clip_series(WALK))
    assert repairs(padded) == (0, 2 * empty, 0)


def test_a_clip_starts_once_the_whole_subject_is_in_view():
    entering = WALK.positions.copy()
    entering[:12, WALK.joints.index("LeftToe")] = np.nan
    assert clip_series(replace(WALK, positions=entering)).equals(clip_series(replace(WALK, positions=entering[12:])))


@pytest.mark.parametrize("clip", [WALK, MARKERS])
def test_a_marker_that_is_mostly_lost_is_left_out_and_counted(clip):
    wrist = WALK.joints.index("LeftWrist")
    positions = clip.positions.copy()
    positions[10:55, wrist] = np.nan
    lost = replace(clip, positions=positions)
    assert clip_series(lost).shape == (61, clip_series(clip).shape[1] - 3)
    assert repairs(lost) == (0, 0, 1)
    with pytest.raises(InputError, match="missing for 45 frames"):
        clip_series(lost, joints=clip.joints[wrist])
