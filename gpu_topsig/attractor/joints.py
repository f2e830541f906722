"""Which joint is which, across the names that skeletons and marker sets give them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.errors import EmptySequenceError, InputError

# Joints by name, each as its index along the second axis of a clip's positions.
JointIndices: TypeAlias = dict[str, int]


def _skeleton(middle: str, limbs: str, sides: tuple[str, str] = ("left", "right")) -> tuple[str, ...]:
    """The names of the joints in the middle, then those of the left limbs, then those of the right."""
    left, right = ([side + name for name in limbs.split()] for side in sides)
    return (*middle.split(), *left, *right)


STANDARD_JOINTS = _skeleton("pelvis neck head", "shoulder elbow wrist hip knee ankle toe", ("left_", "right_"))

# The standard joints in each family of skeletons, without case or punctuation. A clip must have all of a
# family's names, since one family's "LeftShoulder" is another's collarbone.
KNOWN_SKELETONS = (
    _skeleton("pelvis neck head", "shoulder elbow wrist hip knee ankle toe"),
    _skeleton("root thorax upperneck", "clavicle humerus radius hipjoint femur tibia foot", ("l", "r")),
    _skeleton("hips neck head", "arm forearm hand upleg leg foot toebase"),
    _skeleton("hips neck head", "shoulder elbow wrist hip knee ankle toe"),
    _skeleton("hips neck head", "shoulder elbow wrist hip knee ankle ankleend"),
    _skeleton("pelvis neck head", "shoulder elbow wrist hip knee ankle foot"),
)
# Hip joints, or markers on the front of the pelvis. The side takes the place of the braces.
HIP_NAMES = ("{}hip", "{}asi", "{}asis", "{}ias", "{}fwt", "asis{}", "hip{}")
LEG_JOINTS = ("left_hip", "left_knee", "left_ankle", "right_hip", "right_knee", "right_ankle")
_UNLABELLED = re.compile(r"(\*\d+)?")  # no name, or one such as *7


@dataclass(frozen=True)
class Joints:
    """The labelled joints of a clip that were ever seen."""

    own: JointIndices  # by the clip's own names, in lower case
    standard: JointIndices  # by the names of `STANDARD_JOINTS`, or empty if the skeleton is not a known one

    def choose(self, wanted: Sequence[str]) -> JointIndices:
        """The wanted joints, in order of name. "auto" is the standard joints if there are any, and else "all"."""
        if list(wanted) == ["auto"]:
            return dict(sorted((self.standard or self.own).items()))
        if list(wanted) == ["all"]:
            return dict(sorted(self.own.items()))
        known = self.own | self.standard
        names = sorted({_as_known(name, known) for name in wanted})
        lacking = [name for name in names if name not in known]
        if lacking:
            raise InputError(f"It has no joint {', '.join(lacking)}. Its joints are {', '.join(known)}.")
        return {name: known[name] for name in names}

    def hips(self) -> list[int]:
        """The indices of the left and right hips, or none if it lacks them."""
        if self.standard:
            return [self.standard["left_hip"], self.standard["right_hip"]]
        plain = _without_punctuation(self.own)
        for name in HIP_NAMES:
            for sides in (("left", "right"), ("l", "r")):
                left, right = (name.format(side) for side in sides)
                if left in plain and right in plain:
                    return [plain[left], plain[right]]
        return []

    def legs(self) -> list[int]:
        """The indices of the `LEG_JOINTS`, or none if the skeleton is not a known one."""
        return [self.standard[name] for name in LEG_JOINTS] if self.standard else []


def find_joints(motion: Motion, in_space: bool) -> Joints:
    """Name a clip's joints. Only those `in_space` can make a skeleton, unlike plain series."""
    own = _own_names(motion)
    return Joints(own, _standard_names(own) if in_space else {})


def _own_names(motion: Motion) -> JointIndices:
    """A prefix, as in `Anna:LASI`, is dropped where that leaves the name distinct."""
    ever_seen = np.isfinite(motion.positions).all(axis=2).any(axis=0)
    tidied = {index: " ".join(motion.joints[index].lower().split()) for index in np.flatnonzero(ever_seen).tolist()}
    labelled = {index: name for index, name in tidied.items() if not _UNLABELLED.fullmatch(name)}
    if not labelled:
        raise EmptySequenceError("None of its joints is ever seen.")
    uses = Counter(_without_prefix(name) for name in labelled.values())
    own: JointIndices = {}
    for index, full_name in labelled.items():
        short_name = _without_prefix(full_name)
        name = short_name if uses[short_name] == 1 else _with_prefix(full_name)
        if name in own:
            raise InputError(f"Two of its joints are named {motion.joints[index]!r}.")
        own[name] = index
    return own


def _standard_names(own: JointIndices) -> JointIndices:
    plain = _without_punctuation(own)
    for skeleton in KNOWN_SKELETONS:
        if all(name in plain for name in skeleton):
            return {standard: plain[name] for standard, name in zip(STANDARD_JOINTS, skeleton, strict=True)}
    return {}


def _as_known(typed: str, known: JointIndices) -> str:
    """A name that the user typed, which keeps its prefix only if the clip's joint does."""
    prefixed = _with_prefix(typed.lower())
    return prefixed if prefixed in known else _without_prefix(typed.lower())


def _with_prefix(name: str) -> str:
    return name.replace(":", "/")


def _without_prefix(name: str) -> str:
    return name.rpartition(":")[2]


def _without_punctuation(joints: JointIndices) -> JointIndices:
    return {re.sub(r"[\W_]", "", name): index for name, index in joints.items()}
