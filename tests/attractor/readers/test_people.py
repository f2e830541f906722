"""OpenPose's folders and NTU's files, which may show several people."""

import numpy as np
import pytest

from gpu_topsig.attractor.anatomy import SIDES
from gpu_topsig.attractor.readers.clips import read_motion
from gpu_topsig.attractor.readers.finding import find
from gpu_topsig.errors import EmptySequenceError, InputError
from tests.attractor.readers.samples import read
from tests.support import clips

BODY = clips.in_order("head neck pelvis left_wrist right_toe " * 3 + "head " * 4 + "left_toe " * 6)[:20]
POSES = np.dstack([2 * BODY[..., :2] + 300, np.full(BODY.shape[:2], 0.8)])


def write_video(folder, video, people_by_frame):
    folder.mkdir(exist_ok=True)
    for frame, people in people_by_frame.items():
        (folder / f"{video}_{frame:012}_keypoints.json").write_text(clips.openpose(people))


def test_openpose_follows_the_main_person_whatever_their_place_in_the_list(tmp_path):
    rng = np.random.default_rng(0)
    bystander = POSES[0] * [0.5, 0.5, 1] + [600, 0, 0]
    frames = {frame: list(rng.permutation([pose, bystander])) for frame, pose in enumerate(POSES)}
    frames[7] = [bystander]
    del frames[12]
    write_video(tmp_path / "walk", "video", frames)
    clip = read_motion(tmp_path / "walk", rate=25)
    expected = POSES[..., :2].copy()
    expected[[7, 12]] = np.nan
    np.testing.assert_array_equal(clip.positions, expected)
    assert (clip.joints[8], clip.joints[12], clip.rate, clip.people) == ("pelvis", "left_hip", 25, 2)


def test_the_two_orders_of_25_joints_are_told_apart(tmp_path):
    limbs = [f"{side}_{part}" for part in ("shoulder", "elbow", "wrist", "hip", "knee", "ankle") for side in SIDES]
    body = clips.in_order(" ".join(["head"] * 5 + limbs + ["neck", "head"] + ["left_toe"] * 3 + ["right_toe"] * 3))
    poses = np.dstack([2 * body[:12, :, :2] + 300, np.full((12, 25), 0.8)])
    for frame, pose in enumerate(poses):
        (tmp_path / f"cam01.{frame:04}.json").write_text(clips.openpose([pose]))  # as Pose2Sim names them
    clip = read_motion(tmp_path)
    np.testing.assert_array_equal(clip.positions, poses[..., :2])
    assert list(clip.joints[5:17]) == limbs
    assert read_motion(tmp_path, skeleton="body25").joints[8] == "pelvis"


def test_other_numbered_json_files_are_not_clips(tmp_path):
    for number in range(12):
        (tmp_path / f"camera_{number}.json").write_text('{"focus": 3}')
    (tmp_path / "notes_1.json").write_text("{}")
    with pytest.raises(EmptySequenceError, match="not a clip"):
        read_motion(tmp_path)


def test_each_video_is_one_clip(tmp_path):
    for folder, video in (("one", "a"), ("two", "a"), ("two", "b_2")):
        write_video(tmp_path / folder, video, {0: POSES[:1], 1: POSES[1:2]})
    assert sorted(source.id for source in find(str(tmp_path))) == ["one", "two/a", "two/b_2"]
    (tmp_path / "one" / "a_000000000001_keypoints.json").write_text('{"people": [{"pose_')
    with pytest.raises(InputError, match=r"one: a_000000000001_keypoints\.json is not a whole"):
        read_motion(tmp_path / "one")


def test_ntu_gives_the_body_that_moves(tmp_path):
    still = BODY[0] + 100
    frames = [{7: pose, 9: still} if frame % 2 else {9: still, 7: pose} for frame, pose in enumerate(BODY)]
    clip = read(tmp_path, "a.skeleton", clips.ntu([{}, *frames]))
    np.testing.assert_array_equal(clip.positions[1:], BODY)
    assert np.isnan(clip.positions[0]).all()
    assert (clip.joints[12], clip.rate, clip.metres, clip.people) == ("left_hip", 30, 1, 2)
