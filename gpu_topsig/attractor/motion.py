"""A clip of motion capture, and the orders in which sensors and pose estimators list its joints."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from gpu_topsig.errors import InputError

AXES = "xyz"
NO_PARENT = -1

METRES = {"mm": 0.001, "cm": 0.01, "dm": 0.1, "m": 1.0, "in": 0.0254}


@dataclass(frozen=True)
class Motion:
    """A clip of motion capture, with its positions as the file has them.

    Parameters
    ----------
    positions : ndarray, shape (frame, joint, 3)
        NaN marks where a marker was not seen. Poses in a picture have the shape (frame, joint, 2), and plain
        series have (frame, series, 1).
    joints : tuple of str
        The names of the joints, or of the series.
    parents : tuple of int
        Each joint's parent, which comes before it. A root or a marker has -1.
    rate : float, optional
        Frames a second, if the file says.
    metres : float, optional
        The metres in one unit of `positions`, if the file says.
    up : {'x', 'y', 'z'}, optional
        The vertical axis, if the file shows it.
    people : int, default 1
        The most people that the file shows at once. The positions are one person's.
    joined : int, default 0
        How many breaks in that person's track were closed.

    Examples
    --------
    >>> ts.Motion(np.zeros((60, 2, 3)), joints=("hip", "knee"), parents=(-1, 0), rate=30)
    <Motion: 60 frames at 30 Hz, 2 joints>
    """

    positions: np.ndarray
    joints: tuple[str, ...]
    parents: tuple[int, ...]
    rate: float | None = None
    metres: float | None = None
    up: str | None = None
    people: int = 1
    joined: int = 0

    @property
    def has_joints(self) -> bool:
        """Whether it holds points in space or in a picture, rather than plain series."""
        return self.positions.shape[2] > 1

    @property
    def seen(self) -> np.ndarray:
        """Whether each joint has a position in each frame, as (frame, joint)."""
        return np.isfinite(self.positions).all(axis=2)

    def __repr__(self) -> str:
        rate = f" at {self.rate:g} Hz" if self.rate else ""
        return f"<Motion: {len(self.positions):,} frames{rate}, {len(self.joints)} joints>"


@dataclass(frozen=True)
class Detections:
    """The people that a tracker found in each frame, before any of them is followed."""

    poses: Motion  # with a row for each detection, where a clip has one for each frame
    frames: np.ndarray  # each detection's frame, from 0
    ids: list[str]  # the tracker's name for each one's person, which may be empty
    length: int  # how many frames there are


def marker_motion(positions: np.ndarray, names: Sequence[str], *, rate: float | None = None, unit: str = "") -> Motion:
    """The clip of these markers or plain series. Lost markers, which exporters write as zeros, become NaN."""
    _, markers, coordinates = positions.shape
    if markers > 1 and coordinates > 1:
        lost = (positions == 0).all(axis=2)
        if not rate:  # it may not come from a capture system, so a joint that is always zero is a centred root
            is_root = (lost | np.isnan(positions).any(axis=2)).all(axis=0)
            is_empty_frame = lost.all(axis=1, keepdims=True)
            lost &= ~is_root | is_empty_frame
        positions[lost] = np.nan
    parents = (NO_PARENT,) * len(names)
    return Motion(positions, tuple(names), parents, rate=rate, metres=METRES.get(unit.lower()))


def numbered(count: int) -> list[str]:
    """Names for joints or series that have none."""
    return [str(number) for number in range(count)]


def where_confident(points: np.ndarray, confidences: np.ndarray, min_confidence: float) -> np.ndarray:
    """Points in a picture (frame, joint, 2), with NaN where their confidences (frame, joint) are too low."""
    return np.where(confidences[..., None] < min_confidence, np.nan, points)


def body_size(poses: np.ndarray) -> np.ndarray:
    """The longest side of the box round each pose (..., joint, coordinate), which is about the body's height."""
    return (np.fmax.reduce(poses, axis=-2) - np.fmin.reduce(poses, axis=-2)).max(axis=-1)


# Standard skeletons


SkeletonName: TypeAlias = Literal[
    "auto",
    "kinect20",
    "kinect25",
    "msr20",
    "coco17",
    "halpe26",
    "h36m17",
    "mpii16",
    "openpose15",
    "openpose18",
    "body25",
    "body25b",
    "mediapipe33",
    "smpl",
]


def with_skeleton(motion: Motion, name: SkeletonName) -> Motion:
    """The clip with its numbered joints named. Joints that have names keep them."""
    if name == "auto" or not _is_numbered(motion):
        return motion
    joints = SKELETONS[name]
    _, count, coordinates = motion.positions.shape
    if coordinates == 1 or count not in (len(joints), *OTHER_JOINT_COUNTS.get(name, ())):
        has = f"{count:,} plain series" if coordinates == 1 else f"{count:,} joints"
        raise InputError(f"It has {has}, but skeleton={name} has {len(joints)} joints.")
    return replace(motion, joints=joints[:count] + motion.joints[len(joints) :])


def _is_numbered(motion: Motion) -> bool:
    """Whether the names are one word, or none, with rising numbers: 0, 1, 2 or joint1, joint2."""
    stem = motion.joints[0].rstrip("0123456789")
    numbers = [joint.removeprefix(stem) for joint in motion.joints]
    return all(number.isdecimal() for number in numbers) and numbers == sorted(numbers, key=int)


def _joints(*runs: str) -> tuple[str, ...]:
    return tuple(" ".join(runs).split())


def _both_sides(parts: str) -> str:
    """Each part on the left and then on the right."""
    return " ".join(f"left_{part} right_{part}" for part in parts.split())


def _left(parts: str) -> str:
    return " ".join(f"left_{part}" for part in parts.split())


def _right(parts: str) -> str:
    return " ".join(f"right_{part}" for part in parts.split())


_ARM = "shoulder elbow wrist"
_LEG = "hip knee ankle"
_KINECT_LIMBS = (_left(f"{_ARM} hand"), _right(f"{_ARM} hand"), _left(f"{_LEG} foot"), _right(f"{_LEG} foot"))
_COCO = ("nose", _both_sides(f"eye ear {_ARM} {_LEG}"))
_OPENPOSE_TOP = ("nose neck", _right(_ARM), _left(_ARM))
_OPENPOSE_REST = (_right(_LEG), _left(_LEG), "right_eye left_eye right_ear left_ear")
_FOOT = "big_toe small_toe heel"

SKELETONS: dict[SkeletonName, tuple[str, ...]] = {
    "kinect20": _joints("pelvis spine neck head", *_KINECT_LIMBS),
    "kinect25": _joints(
        "pelvis spine neck head", *_KINECT_LIMBS, "spine_shoulder", _left("hand_tip thumb"), _right("hand_tip thumb")
    ),
    "msr20": _joints(
        _both_sides("shoulder"),
        "neck spine",
        _both_sides("hip"),
        "pelvis",
        _both_sides("elbow wrist hand knee ankle foot"),
        "head",
    ),
    "coco17": _joints(*_COCO),
    "halpe26": _joints(*_COCO, "head neck pelvis", _both_sides(_FOOT)),
    "h36m17": _joints("pelvis", _right(_LEG), _left(_LEG), "spine neck nose head", _left(_ARM), _right(_ARM)),
    "mpii16": _joints(
        _right("ankle knee hip"), _left(_LEG), "pelvis thorax neck head", _right("wrist elbow shoulder"), _left(_ARM)
    ),
    "openpose15": _joints("head neck", _right(_ARM), _left(_ARM), _right(_LEG), _left(_LEG), "chest"),
    "openpose18": _joints(*_OPENPOSE_TOP, *_OPENPOSE_REST),
    "body25": _joints(*_OPENPOSE_TOP, "pelvis", *_OPENPOSE_REST, _left(_FOOT), _right(_FOOT)),
    "body25b": _joints(*_COCO, "upper_neck head_top", _left(_FOOT), _right(_FOOT)),
    "mediapipe33": _joints(
        "nose",
        _left("eye_inner eye eye_outer"),
        _right("eye_inner eye eye_outer"),
        _both_sides("ear"),
        "mouth_left mouth_right",
        _both_sides(f"{_ARM} pinky index thumb {_LEG} heel foot_index"),
    ),
    "smpl": _joints(
        "pelvis left_hip right_hip spine1 left_knee right_knee spine2 left_ankle right_ankle spine3",
        "left_foot right_foot neck left_collar right_collar head",
        _both_sides(f"{_ARM} hand"),
    ),
}

# Variants that stop early, or that add further points.
OTHER_JOINT_COUNTS = {"coco17": (133,), "halpe26": (68, 136), "smpl": (22, 45)}
