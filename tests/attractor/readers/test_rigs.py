"""BVH and AMC files, and their forward kinematics."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gpu_topsig.attractor.arrays import clip_series
from gpu_topsig.attractor.readers.clips import find, list_files, read_motion
from gpu_topsig.attractor.readers.rigs import up_axis, world_rotations
from gpu_topsig.errors import InputError
from tests.attractor.readers.samples import AMC, ASF, BVH, read
from tests.support import clips


@pytest.mark.parametrize(
    "text", [BVH, "\ufeff" + BVH.replace("\n", "\r\n"), BVH.replace("\n", "\r"), BVH.replace("Frames: 2", "Frames:\t1")]
)
def test_bvh_known_by_hand(tmp_path, text):
    clip = read(tmp_path, "a.bvh", text)
    assert (clip.joints, clip.parents, clip.rate) == (("Hips", "Left Arm", "Left Arm_end"), (-1, 0, 1), 120)
    expected = [[[0, 0, 0], [1, 0, 0], [1, 2, 0]], [[10, 20, 30], [10, 23, 30], [10, 21, 30]]]
    np.testing.assert_allclose(clip.positions, expected, atol=1e-12)


def turned(text, at_rest=(0, 0, 0), world=(0, 0, 0)):
    """The same file with its bones turned `at_rest`, which the root's channels undo, and then its `world` turned."""
    rest, whole = (Rotation.from_euler("xyz", angles, degrees=True) for angles in (at_rest, world))
    hierarchy, motion = text.split("MOTION\n")
    hierarchy = re.sub(
        "OFFSET (.*)", lambda match: "OFFSET {} {} {}".format(*rest.apply(np.array(match[1].split(), float))), hierarchy
    )
    *header, numbers = motion.split("\n", 2)
    frames = np.loadtxt(numbers.splitlines())
    frames[:, :3] = whole.apply(frames[:, :3])
    for start in range(3, frames.shape[1], 3):
        own = Rotation.from_euler("ZXY", frames[:, start : start + 3], degrees=True)
        new = (whole if start == 3 else rest) * own * rest.inv()
        frames[:, start : start + 3] = new.as_euler("ZXY", degrees=True)
    return f"{hierarchy}MOTION\n" + clips.rows(*zip(header), *frames, delimiter=" ")


@pytest.mark.filterwarnings("ignore:Gimbal lock")
@pytest.mark.parametrize("at_rest", [(0, 0, 0), (0, 0, 90), (90, 0, 0)])
@pytest.mark.parametrize(("world", "up"), [((0, 0, 0), "y"), ((90, 0, 0), "z"), ((0, 0, -90), "x")])
def test_up_is_found_from_the_posed_frames(tmp_path, at_rest, world, up):
    clip = read(tmp_path, "a.bvh", turned(clips.bvh(), at_rest, world))
    assert clip.up == up
    np.testing.assert_allclose(clip_series(clip), clip_series(clips.motion()), atol=1e-4)


def test_someone_who_lies_on_the_floor_does_not_turn_it():
    lying = clips.motion("nod").positions[..., [0, 2, 1]] * [1, 0.1, 1] - [0, 0, 90]
    lying[..., 1] -= lying[..., 1].min(axis=1, keepdims=True)
    assert up_axis(lying, at_rest=clips.motion().positions[0]) == "y"


def test_up_can_be_stated():
    wrong = replace(clips.motion(), up="z")
    assert clip_series(wrong, up="y").equals(clip_series(clips.motion()))
    assert not clip_series(wrong).equals(clip_series(clips.motion()))


def test_amc_known_by_hand(tmp_path):
    (tmp_path / "1.asf").write_text("another person's")
    (tmp_path / "12.ASF").write_text(ASF)
    clip = read(tmp_path, "12_01.amc", AMC, "latin-1")
    assert (clip.joints, clip.rate, clip.metres) == (("root", "thigh"), 120, 0.0508)
    np.testing.assert_allclose(clip.positions, [[[0, 5, 0], [0, 5, 2]], [[1, 5, 0], [-1, 5, 0]]], atol=1e-12)
    assert read_motion(tmp_path / "12_01.amc", rate=60).rate == 60
    with pytest.raises(InputError, match="needs its skeleton"):
        read(tmp_path, "13_01.amc", AMC)


def test_editing_a_skeleton_changes_its_clips_fingerprint(tmp_path):
    (tmp_path / "a.amc").write_text(AMC)
    digests = set()
    for length in "23":
        (tmp_path / "body.asf").write_text(ASF.replace("length 2", f"length {length}"))
        (source,) = find(str(tmp_path))
        digests.add(list_files(source).content_hash())
    assert len(digests) == 2


def test_one_cmu_walk_as_bvh_and_as_amc(real_data):
    """The BVH form gives the thorax no length, so what hangs from it is compared from where it hangs."""
    amc, bvh = (read_motion(real_data / "mocap-formats" / f"02_01.{suffix}") for suffix in ("amc", "bvh"))
    below = {"root": "Hips", "lowerback": "Spine", "upperback": "Spine1"}
    above = {"lowerneck": "Neck1", "upperneck": "Head", "head": "Head_end"}
    for letter, side in (("l", "Left"), ("r", "Right")):
        legs = {"hipjoint": "UpLeg", "femur": "Leg", "tibia": "Foot", "foot": "ToeBase", "toes": "ToeBase_end"}
        arms = {"clavicle": "Arm", "humerus": "ForeArm", "radius": "Hand"}
        below |= {letter + one: side + other for one, other in legs.items()}
        above |= {letter + one: side + other for one, other in arms.items()}
    first, second = (dict(zip(clip.joints, clip.positions.swapaxes(0, 1), strict=True)) for clip in (amc, bvh))
    for one, other in (below | above).items():
        path = first[one] - (first["thorax"] - first["upperback"]) * (one in above)
        assert np.linalg.norm(path - second[other][1:], axis=1).max() * amc.metres < 1e-5, one
    assert amc.rate == bvh.rate == 120


@pytest.mark.parametrize("word", ["-", "e5", "1e", "1.2.3", "1,5", "0x10"])
def test_a_word_that_is_no_number_is_named(tmp_path, word):
    (tmp_path / "a.asf").write_text(ASF)
    with pytest.raises(InputError, match="could not convert") as caught:
        read(tmp_path, "a.amc", AMC.replace("thigh 90", f"thigh {word}"))
    assert repr(word) in str(caught.value)


def test_every_frame_must_list_the_same_bones(tmp_path):
    (tmp_path / "a.asf").write_text(ASF)
    with pytest.raises(InputError, match="the same bones"):
        read(tmp_path, "a.amc", AMC.replace("thigh 0", "thighs 0"))


def test_world_rotations_are_scipys():
    rng = np.random.default_rng(0)
    radians = rng.uniform(-4, 4, (5, 6))
    bases = Rotation.from_rotvec(rng.normal(size=(3, 3)))
    root = bases[0] * Rotation.from_euler("ZXY", radians[:3].T) * bases[0].inv()
    tip = root * bases[2] * Rotation.from_euler("YX", radians[3:].T) * bases[2].inv()
    found = world_rotations([-1, 0, 1], ["zxy", "", "yx"], radians, bases.as_matrix())
    np.testing.assert_allclose(found, [root.as_matrix(), root.as_matrix(), tip.as_matrix()], atol=1e-14)
