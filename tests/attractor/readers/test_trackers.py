"""The files of OpenPose, AlphaPose and NTU, and tables of tracks, which may show several people."""

import json

import numpy as np
import pytest

from gpu_topsig.attractor.joints import SIDES
from gpu_topsig.attractor.readers.clips import find, read_motion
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


def alphapose(form, poses):
    """One video's file in one of AlphaPose's formats. Its frames are listed as their names sort."""
    named = sorted((f"{frame}.jpg", pose.ravel().tolist()) for frame, pose in enumerate(poses))
    if form == "coco":
        return json.dumps([{"image_id": name, "keypoints": values, "idx": [0.0]} for name, values in named])
    people, joints = {"open": ("people", "pose_keypoints_2d"), "cmu": ("bodies", "joints")}[form]
    return json.dumps({name: {"version": 0.1, people: [{joints: values}]} for name, values in named})


@pytest.mark.parametrize(
    ("form", "count", "last"), [("coco", 17, "right_ankle"), ("open", 18, "left_ear"), ("cmu", 15, "chest")]
)
def test_alphapose_has_a_file_for_each_video(tmp_path, form, count, last):
    for number in range(10):  # so many numbered files could also be one video's frames
        (tmp_path / f"walk_{number}.json").write_text(alphapose(form, POSES[:, :count]))
    (tmp_path / "settings.json").write_text('{"keypoints": 17}')
    assert sorted(source.id for source in find(str(tmp_path))) == [f"walk_{number}" for number in range(10)]
    clip = read_motion(tmp_path / "walk_3.json")
    np.testing.assert_array_equal(clip.positions, POSES[:, :count, :2])
    assert clip.joints[-1] == last


@pytest.mark.parametrize("layout", ["wide", "long"])
@pytest.mark.parametrize("column", ["track", "person_id", "id"])
def test_a_table_of_several_tracks_gives_the_one_who_moves_under_any_id(tmp_path, layout, column):
    body, names = BODY[:, :5], list("abcde")
    found = [(frame / 25, "t1" if frame < 8 else "t3", pose) for frame, pose in enumerate(body)]
    found += [(frame / 25, "t2", body[0] + 300) for frame in range(20)]
    if layout == "wide":
        header = [f"{name}.{axis}" for name in names for axis in "xyz"]
        rows = [[time, track, *pose.ravel()] for time, track, pose in found]
    else:
        header = ["joint", *"xyz"]
        rows = [[time, track, name, *pose[joint]] for time, track, pose in found for joint, name in enumerate(names)]
    clip = read(tmp_path, "a.csv", clips.rows(["time", column, *header], *rows))
    np.testing.assert_array_equal(clip.positions, body)
    assert (list(clip.joints), clip.rate, clip.people, clip.joined) == (names, 25, 2, 1)


def test_several_tracks_that_are_no_bodies_are_refused_for_that(tmp_path):
    with pytest.raises(InputError, match="several tracks"):
        read(tmp_path, "a.csv", "frame,track,angle\n0,1,5.5\n0,2,6.5\n1,1,5.6\n1,2,6.6\n")


def test_an_id_may_only_number_the_joints(tmp_path):
    rows = [[frame, joint, f"p{joint}", *BODY[frame, joint]] for frame in range(20) for joint in range(5)]
    clip = read(tmp_path, "a.csv", clips.rows(["frame", "id", "name", *"xyz"], *rows))
    np.testing.assert_array_equal(clip.positions, BODY[:, :5])
