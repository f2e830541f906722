"""AMC files, which list each bone's values in each frame, and the ASF files that describe their skeletons."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from gpu_topsig.attractor.kinematics import rotation_matrix
from gpu_topsig.attractor.motion import AXES, Motion
from gpu_topsig.attractor.readers.bones import Bone, bone_rotations, skeleton_motion
from gpu_topsig.errors import InputError

INCH = 0.0254  # in metres
_COMMENT = re.compile("#.*")
_FRAME_NUMBER = re.compile(r"^[ \t]*\d+\s*$", re.MULTILINE)
_KEYWORD_LINE = re.compile(r"^[ \t]*:.*", re.MULTILINE)
_SECTION_NAME = re.compile(r"^[ \t]*:(\w+)", re.MULTILINE)
_BONE_RECORD = re.compile(r"\bbegin\b(.*?)\bend\b", re.IGNORECASE | re.DOTALL)

# The lines of a part of an ASF file: the words after each line's first, by that word.
Fields: TypeAlias = dict[str, list[str]]


@dataclass(frozen=True)
class _Skeleton:
    bones: list[Bone]
    in_radians: bool
    metres: float | None  # in its unit of length


def parse_amc(text: str, skeleton_text: str) -> Motion:
    """The clip in an AMC file. A joint is the far end of the bone whose name it has: `lfemur` is the left knee."""
    skeleton = _parse_asf(skeleton_text)
    bones = skeleton.bones
    first_frame = _FRAME_NUMBER.search(text)
    if not first_frame:
        raise InputError("It has no numbered frame.")
    header = "\n".join(_KEYWORD_LINE.findall(text[: first_frame.start()])).lower()
    values = _parse_frames(text[first_frame.start() :], bones)

    in_radians = ":radians" in header or (skeleton.in_radians and ":degrees" not in header)
    rotations = bone_rotations(bones, values, in_radians=in_radians, first_turn_acts_first=True)
    offsets = [own_rotations @ bone.offset for bone, own_rotations in zip(bones, rotations, strict=True)]
    offsets[0] = bones[0].offsets(values[0])  # the root's channels give its place in the world
    stated_rate = re.search(r":samples-per-second\s+(\S+)", header)
    rate = float(stated_rate[1]) if stated_rate else None
    return skeleton_motion(bones, offsets, frames=len(values[0]), rate=rate, metres=skeleton.metres)


def _parse_frames(text: str, bones: list[Bone]) -> list[np.ndarray]:
    """Each bone's values (frame, channel), which are zeros for a bone that the frames do not list.

    Every frame repeats the first one's layout, so a channel's values are evenly spaced among the words.
    """
    words = _COMMENT.sub("", text).split()
    name_places, frame_length = _first_frame_layout(words, bones)
    frames, left_over = divmod(len(words), frame_length)
    names_recur = all(words[place::frame_length] == [name] * frames for name, place in name_places.items())
    if left_over or not names_recur:
        raise InputError("It is cut short, or its frames do not all list the same bones.")
    values = []
    for bone in bones:
        by_channel = np.zeros((len(bone.channels), frames))
        if bone.name in name_places:
            for channel in range(len(bone.channels)):
                first_value = name_places[bone.name] + 1 + channel
                by_channel[channel] = words[first_value::frame_length]
        values.append(by_channel.T)
    return values


def _first_frame_layout(words: list[str], bones: list[Bone]) -> tuple[dict[str, int], int]:
    """Where each bone's name comes among the first frame's words, and how many words the frame has."""
    channel_counts = {bone.name: len(bone.channels) for bone in bones}
    name_places: dict[str, int] = {}
    place = 1  # after the frame's number
    while place < len(words) and not words[place].isdigit():
        name = words[place]
        if name not in channel_counts or name in name_places:
            raise InputError(f"It does not fit its skeleton: {name!r} is not a bone that could come there.")
        name_places[name] = place
        place += 1 + channel_counts[name]
    return name_places, place


@lru_cache(16)  # many clips share a skeleton
def _parse_asf(text: str) -> _Skeleton:
    _, *pieces = _SECTION_NAME.split(_COMMENT.sub("", text))
    sections = {name.lower(): body for name, body in zip(pieces[::2], pieces[1::2], strict=True)}
    units = {name: words[0] for name, words in _fields(sections.get("units", "")).items()}
    in_radians = units.get("angle", "deg").startswith("rad")
    units_per_inch = float(units.get("length", 0))
    try:
        bones = _parse_bones(sections, to_radians=1 if in_radians else np.pi / 180)
    except KeyError as error:
        raise InputError(f"Its skeleton lacks {error}.") from error
    return _Skeleton(bones, in_radians, metres=INCH / units_per_inch if units_per_inch > 0 else None)


def _parse_bones(sections: dict[str, str], to_radians: float) -> list[Bone]:
    """The root, and then the bones that hang from it, parents first."""
    bones = [_root(_fields(sections["root"]), to_radians)]
    records = [_fields(record) for record in _BONE_RECORD.findall(sections["bonedata"])]
    records_by_name = {record["name"][0]: record for record in records}
    hierarchy = [line.split() for line in sections["hierarchy"].splitlines()]
    children = {words[0]: words[1:] for words in hierarchy if words}
    for parent, bone in enumerate(bones):  # the list grows as we go
        for name in children.pop(bone.name, []):
            bones.append(_bone(records_by_name[name], parent, to_radians))
    return bones


def _root(fields: Fields, to_radians: float) -> Bone:
    return Bone(
        name="root",
        offset=np.array(fields["position"], float),
        channels=[word.lower() for word in fields["order"]],
        basis=_basis([*fields["orientation"], *fields["axis"]], to_radians),
    )


def _bone(fields: Fields, parent: int, to_radians: float) -> Bone:
    return Bone(
        name=fields["name"][0],
        parent=parent,
        offset=np.array(fields["direction"], float) * float(fields["length"][0]),
        channels=[word.lower() for word in fields.get("dof", [])],
        basis=_basis(fields["axis"], to_radians),
    )


def _fields(text: str) -> Fields:
    lines = [line.split() for line in text.splitlines()]
    return {words[0].lower(): words[1:] for words in lines if len(words) > 1}


def _basis(words: list[str], to_radians: float) -> np.ndarray:
    """A bone's axes, from the angles about x, y and z and then the order in which they act, as in `0 0 90 XYZ`."""
    axes = words[3].lower()[::-1]  # in a product of matrices, the last acts first
    angles = np.array([float(words[AXES.index(axis)]) for axis in axes])
    return rotation_matrix(axes, angles * to_radians)
