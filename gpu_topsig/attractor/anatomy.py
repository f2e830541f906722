"""Which joint is which, by the side and the part in its name: `LeftUpLeg`, `thigh.L`, `l_hip` or `Bip01 L Thigh`."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TypeAlias

# Joints by name. Each is the mean of some of a clip's points, given by index. Most are a single point.
JointIndices: TypeAlias = dict[str, tuple[int, ...]]
# For each standard joint of a limb, the words that may name it, the likeliest first.
Naming: TypeAlias = dict[str, str]

SIDES = ("left", "right")
SIDE_MARKS = {"left": ("left", "l", "lt"), "right": ("right", "r", "rt"), "": ("", "c")}  # some rigs mark the centre
ARM = ("shoulder", "elbow", "wrist")
LEG = ("hip", "knee", "ankle")
LIMB_JOINTS = frozenset(f"{side}_{part}" for side in SIDES for part in ARM + LEG)
BONES = [(f"{side}_{near}", f"{side}_{far}") for side in SIDES for limb in (ARM, LEG) for near, far in pairwise(limb)]

# A limb is named after its joints, after the bones that start at them or, in ASF, after the bones that end at them.
# Its middle joint shows which, and so whether "shoulder" is a collarbone and whether "foot" is an ankle.
ARM_NAMINGS: tuple[Naming, ...] = (
    {"elbow": "elbow", "shoulder": "upperarm uparm arm shoulder shldr", "wrist": "wrist hand"},
    {
        "elbow": "forearm lowerarm lowarm farm armlower",
        "shoulder": "upperarm uparm uarm armupper arm shldr shoulder",
        "wrist": "hand wrist",
    },
    {"elbow": "radius", "shoulder": "humerus", "wrist": "wrist hand"},
)
_TOE = "toebase toe toes toe0 bigtoe ball footindex"
LEG_NAMINGS: tuple[Naming, ...] = (
    {
        "knee": "knee",
        "hip": "hip upleg upperleg thigh leg",
        "ankle": "ankle foot",
        "toe": f"{_TOE} foot ankleend footend",
    },
    {
        "knee": "lowerleg lowleg leglower shin calf shank leg",
        "hip": "upleg upperleg legupper thigh leg hip",
        "ankle": "foot ankle",
        "toe": f"{_TOE} footend ankleend",
    },
    {"knee": "tibia", "hip": "femur", "ankle": "foot talus", "toe": "toes"},
)
ASF_ARM: Naming = {"elbow": "humerus", "shoulder": "clavicle", "wrist": "radius"}
ASF_LEG: Naming = {"knee": "femur", "hip": "hipjoint", "ankle": "tibia", "toe": "foot"}
MIDDLE: Naming = {
    "pelvis": "hips pelvis hip midhip hipcenter spinebase",
    "neck": "neck neck1 neck01 lowerneck shouldercenter",
    "head": "head nose",
}
ASF_MIDDLE: Naming = {"pelvis": "root", "neck": "thorax", "head": "upperneck"}
BETWEEN = {"pelvis": "hip", "neck": "shoulder"}  # where a joint is put if the skeleton lacks it
PELVIS_MARKERS = "asi asis ias fwt"  # on its front
HIPS = "hip upleg upperleg"
FOOT = ("heel", "smalltoe")  # the points that trackers put on a foot, beside the standard toe

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+")


class Names:
    """A clip's joints, to be looked up by side and part."""

    def __init__(self, names: Mapping[int, str]) -> None:
        words = [[word.lower() for word in _WORD.findall(name)] for name in names.values()]
        words = _without_shared_ends(_without_numbering(words))
        plain = ["".join(own_words) for own_words in words]
        uses = Counter(plain)
        self._indices = {name: index for name, index in zip(plain, names, strict=True) if uses[name] == 1}

    def standard_joints(self) -> JointIndices:
        """Those of the 17 standard joints that it has."""
        has_end_sites = any(name.endswith("end") for name in self._indices)  # as when ASF has been made into BVH
        is_asf = self.pair("hipjoint") and self.pair("femur") and not has_end_sites
        joints: JointIndices = {}
        for side in SIDES:
            for namings in ([ASF_ARM], [ASF_LEG]) if is_asf else (ARM_NAMINGS, LEG_NAMINGS):
                joints |= {f"{side}_{part}": index for part, index in self._limb(namings, side).items()}
        joints |= self._named(ASF_MIDDLE if is_asf else MIDDLE)
        for joint, part in BETWEEN.items():
            if joint not in joints and all(f"{side}_{part}" in joints for side in SIDES):
                joints[joint] = joints[f"left_{part}"] + joints[f"right_{part}"]
        return joints

    def pair(self, parts: str) -> list[tuple[int, ...]]:
        """The left and the right of the first of these parts that it has on both sides, or else nothing."""
        for part in parts.split():
            both = [self._find(part, side) for side in SIDES]
            if all(both):
                return both
        return []

    def _limb(self, namings: Sequence[Naming], side: str) -> JointIndices:
        """The joints of one limb, by whichever naming finds its middle joint and the most others."""
        found = [(self._named(naming, side), next(iter(naming))) for naming in namings]
        return max((joints for joints, middle in found if middle in joints), key=len, default={})

    def _named(self, naming: Naming, side: str = "") -> JointIndices:
        joints: JointIndices = {}
        for joint, parts in naming.items():
            candidates = (self._find(part, side) for part in parts.split())
            unused = [index for index in candidates if index and index not in joints.values()]
            if unused:
                joints[joint] = unused[0]
        return joints

    def _find(self, part: str, side: str = "") -> tuple[int, ...]:
        marks = SIDE_MARKS[side]
        spellings = [name for mark in marks for name in (mark + part, part + mark)]
        if side and part.endswith("end"):  # an end site is named after its parent, as in Foot_L_end
            spellings += [f"{part.removesuffix('end')}{mark}end" for mark in marks]
        return next(((self._indices[name],) for name in spellings if name in self._indices), ())


def _is_side(word: str) -> bool:
    return any(word in SIDE_MARKS[side] for side in SIDES)


def _without_numbering(names: list[list[str]]) -> list[list[str]]:
    """Drop a number that every name starts with, as in `11_left_shoulder`."""
    are_numbered = all(len(words) > 1 and words[0].isdecimal() for words in names)
    return [words[1:] for words in names] if are_numbered else names


def _without_shared_ends(names: list[list[str]]) -> list[list[str]]:
    """Drop the words that most names start or end with, such as a rig's or an actor's name."""
    for end in (0, -1):
        while True:
            counts = Counter(words[end] for words in names if len(words) > 1)
            word, count = counts.most_common(1)[0] if counts else ("", 0)
            if 2 * count <= len(names) or _is_side(word) or count < len(ARM + LEG):
                break
            rest = slice(1, None) if end == 0 else slice(-1)
            names = [words[rest] if len(words) > 1 and words[end] == word else words for words in names]
    return names
