"""BVH files: a hierarchy of joints, and then a row of their channels' values for each frame."""

import re

import numpy as np

from gpu_topsig.attractor.motion import NO_PARENT, Motion
from gpu_topsig.attractor.readers.bones import ROTATION, TRANSLATION, Bone, bone_rotations, skeleton_motion
from gpu_topsig.errors import EmptySequenceError, InputError

_MOTION_HEADER = re.compile(
    r"^[ \t]*MOTION\s+Frames\s*:\s*(?P<frames>\d+)\s+Frame\s+Time\s*:\s*(?P<frame_time>\S+)",
    re.IGNORECASE | re.MULTILINE,
)
# A keyword and the rest of its line, or else a closing brace.
_HIERARCHY_ITEM = re.compile(r"\b(ROOT|JOINT|End(?=\s+Site)|OFFSET|CHANNELS)\b([^{}\r\n]*)|(\})", re.IGNORECASE)
_CHANNEL = re.compile("(?P<axis>[xyz])(?P<kind>position|rotation)")


def parse_bvh(text: str) -> Motion:
    """The clip in a BVH file. An end site becomes a joint named after its parent, such as `Head_end`."""
    header = _MOTION_HEADER.search(text)
    if not header:
        raise InputError("It has no MOTION section with 'Frames:' and 'Frame Time:'.")
    bones = _parse_hierarchy(text[: header.start()])
    values = _parse_frames(text[header.end() :], bones, declared=int(header["frames"]))
    frame_time = float(header["frame_time"])
    if not frame_time > 0:
        raise InputError(f"Its frame time is {header['frame_time']}.")

    rotations = bone_rotations(bones, values, in_radians=False, first_turn_acts_first=False)
    offsets = []
    for bone, own_values in zip(bones, values, strict=True):
        parent_rotations = np.eye(3) if bone.parent == NO_PARENT else rotations[bone.parent]
        as_columns = bone.offsets(own_values)[..., None]
        offsets.append((parent_rotations @ as_columns)[..., 0])
    return skeleton_motion(bones, offsets, frames=len(values[0]), rate=1 / frame_time)


def _parse_hierarchy(text: str) -> list[Bone]:
    bones: list[Bone] = []
    open_bones: list[int] = []  # those whose braces we are within, the innermost last
    for word, rest, closing_brace in _HIERARCHY_ITEM.findall(text):
        keyword = word.upper()
        if not open_bones and keyword != "ROOT":
            raise InputError(f"Its hierarchy has {keyword or closing_brace} outside any ROOT.")
        current = open_bones[-1] if open_bones else NO_PARENT
        if closing_brace:
            open_bones.pop()
        elif keyword == "OFFSET":
            bones[current].offset = np.array(rest.split(), float).reshape(3)
        elif keyword == "CHANNELS":
            names = rest.split()[1:]  # the first word is their number
            bones[current].channels = [_parse_channel(name) for name in names]
        else:
            name = f"{bones[current].name}_end" if keyword == "END" else rest.strip()
            open_bones.append(len(bones))
            bones.append(Bone(name, parent=current))
    if not bones or open_bones:
        raise InputError("Its hierarchy has no ROOT, or a brace that is never closed.")
    return bones


def _parse_channel(name: str) -> str:
    channel = _CHANNEL.fullmatch(name.lower())
    if not channel:
        raise InputError(f"{name!r} is not a position or rotation channel.")
    kind = TRANSLATION if channel["kind"] == "position" else ROTATION
    return kind + channel["axis"]


def _parse_frames(text: str, bones: list[Bone], declared: int) -> list[np.ndarray]:
    """Each bone's values (frame, channel)."""
    lines = text.strip().splitlines()
    if not lines and declared == 0:
        raise EmptySequenceError("It has no frames.")
    table = np.loadtxt(lines, ndmin=2) if lines else np.zeros((0, 0))
    frames, width = table.shape
    if frames < declared:  # more is no error, as some exporters write one row more than they declare
        raise InputError(f"It is cut short: it declares {declared:,} frames and has {frames:,}.")
    stops = np.cumsum([len(bone.channels) for bone in bones])
    if width != stops[-1]:
        raise InputError(f"Its skeleton has {stops[-1]} channels, but its frames have {width} values.")
    return np.split(table, stops[:-1], axis=1)
