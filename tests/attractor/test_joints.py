from dataclasses import replace

import numpy as np
import pytest

from gpu_topsig.attractor.arrays import clip_series
from gpu_topsig.attractor.joints import Names
from gpu_topsig.attractor.motion import Motion
from gpu_topsig.errors import EmptySequenceError, InputError
from tests.support import clips

EXPECTED = clip_series(clips.motion())
LIMBS = "shoulder elbow wrist hip knee ankle toe"


def sided(parts, sides=("left_{}", "right_{}")):
    return " ".join(side.format(part) for side in sides for part in parts.split())


def pairs(parts):
    return " ".join(sided(part) for part in parts.split())


@pytest.mark.parametrize(
    ("middle", "limbs", "sides"),
    [
        ("Hips Neck Head", "UpperArm LowerArm Hand UpperLeg LowerLeg Foot Toes", ("{}_L", "{}_R")),
        ("Hips Neck Head", "Arm ForeArm Hand UpLeg Leg Foot Toe", ("Left{}", "Right{}")),
        ("pelvis neck head", LIMBS, ("l_{}", "r_{}")),
        ("MidHip Neck Nose", "Shoulder Elbow Wrist Hip Knee Ankle BigToe", ("L{}", "R{}")),
        ("pelvis neck_01 head", "upperarm lowerarm hand thigh calf foot ball", ("{}_l", "{}_r")),
        ("hips neck head", "upper_arm forearm hand thigh shin foot toe", ("{}.L", "{}.R")),
        ("hip neck head", "Shldr ForeArm Hand Thigh Shin Foot Toe", ("l{}", "r{}")),
        ("SpineBase Neck Head", "Shoulder Elbow Wrist Hip Knee Ankle Foot", ("{}Left", "{}Right")),
        ("root lowerneck head", "humerus radius wrist femur tibia foot toes", ("l{}", "r{}")),
        ("Hip Neck Head", "UArm FArm Hand Thigh Shin Foot Toe", ("L{}", "R{}")),
    ],
)
@pytest.mark.parametrize("prefix", ["", "mixamorig:", "Bip01 ", "Anna_"])
def test_joints_are_known_by_side_and_part(middle, limbs, sides, prefix):
    """There is also a root that stays where it is."""
    body = clips.in_order(f"pelvis neck head {sided(LIMBS)}")
    names = ["Origin", *(prefix + name for name in f"{middle} {sided(limbs, sides)}".split())]
    positions = np.concatenate([np.ones_like(body[:, :1]), body], axis=1)
    assert clip_series(Motion(positions, tuple(names), (-1,) * 18, up="y")).equals(EXPECTED)


def test_a_shoulder_beside_an_arm_is_a_collarbone():
    body = clips.in_order(f"pelvis neck head - - {sided(LIMBS)}")
    names = "Hips Neck Head LeftShoulder RightShoulder " + sided("Arm ForeArm Hand UpLeg Leg Foot ToeBase")
    assert clip_series(Motion(body, tuple(names.split()), (-1,) * 19, up="y")).equals(EXPECTED)


def test_legs_alone_are_seen_from_the_hips():
    names = sided("hip knee ankle")
    series = clip_series(Motion(clips.in_order(names), tuple(names.split()), (-1,) * 6, up="y"))
    assert series.equals(EXPECTED[series.columns])


ARM = "shoulder elbow wrist"
LEG = "hip knee ankle"
LOWER_LEG = "knee ankle toe"
LEFT, RIGHT = ["left_{}"], ["right_{}"]
KINECT = f"pelvis - neck head {sided(ARM, LEFT)} - {sided(ARM, RIGHT)} - {sided(LEG + ' toe')}"
OPENPOSE_TOP = f"head neck {sided(ARM, RIGHT + LEFT)}"
ORDERS = {
    "kinect20": KINECT,
    "kinect25": f"{KINECT} - - - - -",
    "msr20": f"{pairs('shoulder')} neck - {pairs('hip')} pelvis {pairs('elbow wrist')} - - {pairs(LOWER_LEG)} head",
    "coco17": f"head - - - - {pairs(ARM)} {pairs(LEG)}",
    "halpe26": f"- - - - - {pairs(ARM)} {pairs(LEG)} head neck pelvis {pairs('toe')} - - - -",
    "h36m17": f"pelvis {sided(LEG, RIGHT + LEFT)} - neck - head {sided(ARM)}",
    "openpose18": f"{OPENPOSE_TOP} {sided(LEG, RIGHT + LEFT)} - - - -",
    "body25": f"{OPENPOSE_TOP} pelvis {sided(LEG, RIGHT + LEFT)} - - - - left_toe - - right_toe - -",
    "body25b": f"head - - - - {pairs(ARM)} {pairs(LEG)} - - left_toe - - right_toe - -",
    "mediapipe33": f"head {'- ' * 10} {pairs(ARM)} {'- ' * 6} {pairs(LEG)} - - {pairs('toe')}",
    "smpl": f"pelvis {' - '.join(map(pairs, ['hip', *LOWER_LEG.split()]))} neck - - head {pairs(ARM)} - -",
}


@pytest.mark.parametrize(("skeleton", "order"), ORDERS.items())
def test_standard_orders(skeleton, order):
    body = clips.in_order(order)
    series = clip_series(body, skeleton=skeleton, up="y")
    assert series.shape[1] == (51 if "toe" in order else 45)
    compared = [name for name in series if "neck" in order or "neck" not in name]  # or else it is between the shoulders
    np.testing.assert_allclose(series[compared], EXPECTED[compared], atol=1e-6)
    assert clip_series(body.reshape(len(body), -1), skeleton=skeleton, up="y").equals(series)


def test_a_skeleton_must_fit():
    with pytest.raises(InputError, match="17 joints, but skeleton=kinect20 has 20"):
        clip_series(clips.in_order(ORDERS["coco17"]), skeleton="kinect20")


def test_a_pose_in_a_picture_does_not_depend_on_its_place_or_size():
    pose = clips.in_order(ORDERS["coco17"])[..., :2] + 500
    series = clip_series(pose, skeleton="coco17")
    drift = np.arange(len(pose))[:, None, None] * [7, 0]
    np.testing.assert_allclose(clip_series(3 * pose + drift, skeleton="coco17"), series, atol=1e-6)
    assert series.shape[1] == 30
    assert series["pelvis.y"].any()


def test_what_is_named_as_a_body_must_be_one():
    walk = clips.motion()
    noise = np.random.default_rng(0).normal(size=walk.positions.shape)
    with pytest.raises(EmptySequenceError, match="not a body"):
        clip_series(replace(walk, positions=noise))
    with pytest.raises(EmptySequenceError, match="not a body"):
        clip_series(replace(walk, positions=noise[..., :2]))
    with pytest.raises(EmptySequenceError, match="ever moves"):
        clip_series(replace(walk, positions=walk.positions[[0] * 30]))
    assert clip_series(walk.positions + 2 * noise).shape == clip_series(noise).shape
    assert clip_series(replace(walk, positions=walk.positions + 2 * noise)).shape == EXPECTED.shape


@pytest.mark.parametrize("form", ["{mark} {part}", "{number}_{side}_{part}"])
def test_short_sides_and_numbered_names_are_known(form):
    sides = {"left": "Lt", "right": "Rt"}
    limbs = [(side, mark, part) for side, mark in sides.items() for part in f"{ARM} {LEG}".split()]
    names = {n: form.format(number=n, side=side, mark=mark, part=part) for n, (side, mark, part) in enumerate(limbs)}
    standard = Names(names).standard_joints()
    assert [standard[f"{side}_{part}"] for side, _, part in limbs] == [(number,) for number in names]
