"""Which of a clip's joints is which, and which of them are used.

A joint is known by the side and the part in its name: `LeftUpLeg`, `thigh.L`, `l_hip` or `Bip01 L Thigh`.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.errors import EmptySequenceError, InputError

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

UNLABELLED = re.compile(r"(\*\d+|unlabell?ed[ _:]?\d*)?", re.IGNORECASE)  # no name, or one such as *7


@dataclass(frozen=True)
class Joints:
    """The labelled joints of a clip."""

    own: JointIndices  # by the clip's own names, in lower case
    standard: JointIndices  # by the names that every skeleton is given
    is_skeleton: bool  # whether it has every joint of both arms and both legs, and is no set of markers
    hips: list[tuple[int, ...]]  # the left and the right, or none
    feet: list[tuple[int, ...]] = field(default_factory=list)  # the left and the right of each point beyond the ankles

    @property
    def basis(self) -> tuple[bool, bool]:
        """Whether it has the hips that positions are measured from, and a leg to measure them in."""
        return bool(self.hips), bool(self.legs())

    def choose(self, wanted: Sequence[str]) -> JointIndices:
        """The wanted joints, in order of name. "auto" is the standard joints of a skeleton, and else "all"."""
        if is_open_choice(wanted):
            is_standard = self.is_skeleton and wanted[0] == "auto"
            return dict(sorted((self.standard if is_standard else self.own).items()))
        known = self.own | self.standard
        names = sorted({_as_known(name, known) for name in wanted})
        lacking = [name for name in names if name not in known]
        if lacking:
            raise InputError(f"It has no joint {', '.join(lacking)}. Its joints are {', '.join(known)}.")
        return {name: known[name] for name in names}

    def legs(self) -> list[tuple[int, ...]]:
        """The hip, knee and ankle of each leg that has all three."""
        legs = [[self.standard.get(f"{side}_{part}", ()) for part in LEG] for side in SIDES]
        return [joint for leg in legs if all(leg) for joint in leg]

    def pairs(self, part: str) -> list[tuple[int, ...]]:
        """The left and the right point of a standard joint as one pair, or else no pair."""
        both = self.standard.get(f"left_{part}", ()) + self.standard.get(f"right_{part}", ())
        return [both] if len(both) == len(SIDES) else []

    def needed(self, parameters: AttractorParameters) -> list[list[tuple[int, ...]]]:
        """The wanted joints, the hips if the body's frame is wanted, and the legs if its scale is."""
        hips = self.hips if parameters.frame == "body" else []
        legs = self.legs() if parameters.scale == "body" else []
        return [list(self.choose(parameters.joints).values()), hips, legs]

    def points_needed(self, parameters: AttractorParameters) -> list[int]:
        """The points that make the `needed` joints."""
        return sorted({point for group in self.needed(parameters) for joint in group for point in joint})

    def without(self, lost: np.ndarray) -> "Joints":
        """Only the joints that need none of the points for which `lost` is true."""

        def kept(joints: JointIndices) -> JointIndices:
            return {name: indices for name, indices in joints.items() if not lost[list(indices)].any()}

        hips = [] if any(lost[list(hip)].any() for hip in self.hips) else self.hips
        return replace(self, own=kept(self.own), standard=kept(self.standard), hips=hips)


def is_open_choice(wanted: Sequence[str]) -> bool:
    """Whether the parameter `joints` leaves it to the clip which joints there are."""
    return list(wanted) in (["auto"], ["all"])


def find_joints(motion: Motion) -> Joints:
    """Name a clip's joints. Plain series have only their own names."""
    labelled = {index: name for index, name in enumerate(motion.joints) if not UNLABELLED.fullmatch(name.strip())}
    ever_seen = motion.seen.sum(axis=0) > 0
    own = _own_names({index: name for index, name in labelled.items() if ever_seen[index]})
    if not motion.has_joints:
        return Joints(own, standard={}, is_skeleton=False, hips=[])

    seen_names = {_without_prefix(labelled[index]) for (index,) in own.values()}
    short_names = {index: _without_prefix(name) for index, name in labelled.items()}
    names = Names({index: name for index, name in short_names.items() if ever_seen[index] or name not in seen_names})
    pelvis_markers = names.pair(PELVIS_MARKERS)
    if pelvis_markers and not names.pair(HIPS):  # a marker on the thigh is not where a bone of that name starts
        return Joints(own, standard={}, is_skeleton=False, hips=pelvis_markers)
    standard = names.standard_joints()
    has_hips = "left_hip" in standard and "right_hip" in standard
    hips = [standard["left_hip"], standard["right_hip"]] if has_hips else names.pair(HIPS)
    joints = Joints(own, standard, is_skeleton=standard.keys() >= LIMB_JOINTS, hips=hips)
    others = [pair[0] + pair[1] for pair in map(names.pair, FOOT) if pair]
    return replace(joints, feet=joints.pairs("toe") + others)


def _own_names(labelled: dict[int, str]) -> JointIndices:
    """A prefix, as in `Anna:LASI`, is dropped where that leaves the name distinct."""
    if not labelled:
        raise EmptySequenceError("None of its joints is ever seen.")
    tidied = {index: " ".join(name.lower().split()) for index, name in labelled.items()}
    uses = Counter(_without_prefix(name) for name in tidied.values())
    own: JointIndices = {}
    for index, full_name in tidied.items():
        short_name = _without_prefix(full_name)
        name = short_name if uses[short_name] == 1 else _with_prefix(full_name)
        if name in own:
            raise InputError(f"Two of its joints are named {labelled[index]!r}.")
        own[name] = (index,)
    return own


def _as_known(typed: str, known: JointIndices) -> str:
    """A name that the user typed, which keeps its prefix only if the clip's joint does."""
    prefixed = _with_prefix(typed.lower())
    return prefixed if prefixed in known else _without_prefix(typed.lower())


def _with_prefix(name: str) -> str:
    return name.replace(":", "/")


def _without_prefix(name: str) -> str:
    return name.rpartition(":")[2]


# Knowing the standard joints by their names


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
            is_side = any(word in SIDE_MARKS[side] for side in SIDES)
            if 2 * count <= len(names) or is_side or count < len(ARM + LEG):
                break
            rest = slice(1, None) if end == 0 else slice(-1)
            names = [words[rest] if len(words) > 1 and words[end] == word else words for words in names]
    return names
