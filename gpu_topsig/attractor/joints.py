"""A clip's joints by name, and which of them are used."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gpu_topsig.attractor.anatomy import FOOT, HIPS, LEG, LIMB_JOINTS, PELVIS_MARKERS, SIDES, JointIndices, Names
from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.errors import EmptySequenceError, InputError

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

    def points_needed(self, parameters: AttractorParameters) -> list[int]:
        """The points that make the wanted joints, and the body's frame and scale if those are wanted."""
        hips = self.hips if parameters.frame == "body" else []
        legs = self.legs() if parameters.scale == "body" else []
        return sorted({index for joint in [*self.choose(parameters.joints).values(), *hips, *legs] for index in joint})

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
