"""The formats that store the angles of a skeleton's bones: BVH, and AMC with its ASF file.

Forward kinematics turns the angles into the positions of the joints. Neither format says which axis is up.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from gpu_topsig.attractor.motion import AXES, NO_PARENT, Motion
from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.backend.primitives import Array, fma
from gpu_topsig.columns import offsets_of
from gpu_topsig.errors import EmptySequenceError, InputError

TRANSLATION = "t"
ROTATION = "r"

# BVH
_MOTION_HEADER = re.compile(
    r"^[ \t]*MOTION\s+Frames\s*:\s*(?P<frames>\d+)\s+Frame\s+Time\s*:\s*(?P<frame_time>\S+)",
    re.IGNORECASE | re.MULTILINE,
)
# A keyword and the rest of its line, or else a closing brace.
_HIERARCHY_ITEM = re.compile(r"\b(ROOT|JOINT|End(?=\s+Site)|OFFSET|CHANNELS)\b([^{}\r\n]*)|(\})", re.IGNORECASE)
_CHANNEL = re.compile("(?P<axis>[xyz])(?P<kind>position|rotation)")

# AMC and ASF
INCH = 0.0254  # in metres
_COMMENT = re.compile("#.*")
_FRAME_NUMBER = re.compile(r"^[ \t]*\d+\s*$", re.MULTILINE)
_KEYWORD_LINE = re.compile(r"^[ \t]*:.*", re.MULTILINE)
_SECTION_NAME = re.compile(r"^[ \t]*:(\w+)", re.MULTILINE)
_BONE_RECORD = re.compile(r"\bbegin\b(.*?)\bend\b", re.IGNORECASE | re.DOTALL)

FLOOR = (-0.04, 0.12)  # where the lowest joint is when a body is on a floor at zero, in lengths of the body
MIN_STANDING = 0.2  # the share of its frames in which someone who also lies down is upright
SAMPLED_FRAMES = 200  # that decide which axis is up


@dataclass
class Bone:
    """One bone. A skeleton is a list of them, in which parents come before their children."""

    name: str
    parent: int = NO_PARENT
    offset: np.ndarray = field(default_factory=lambda: np.zeros(3))  # from its parent, at rest
    channels: list[str] = field(default_factory=list)  # each a kind and an axis, such as "tx" or "rz"
    basis: np.ndarray = field(default_factory=lambda: np.eye(3))  # the axes that it turns about

    def channels_of(self, kind: str) -> list[int]:
        """The indices of its `TRANSLATION` or `ROTATION` channels."""
        return [index for index, channel in enumerate(self.channels) if channel[0] == kind]

    def axes_of(self, indices: list[int]) -> str:
        """The axes of these channels, such as "zxy"."""
        return "".join(self.channels[index][1] for index in indices)

    def offsets(self, values: np.ndarray) -> np.ndarray:
        """Its offset in each frame of `values` (frame, channel). A translation takes the place of the fixed value."""
        translations = self.channels_of(TRANSLATION)
        if not translations:
            return self.offset
        axis_numbers = [AXES.index(axis) for axis in self.axes_of(translations)]
        offsets = np.tile(self.offset, (len(values), 1))
        offsets[:, axis_numbers] = values[:, translations]
        return offsets


# BVH: a hierarchy of joints, and then a row of their channels' values for each frame


def parse_bvh(text: str) -> Motion:
    """The clip in a BVH file. An end site becomes a joint named after its parent, such as `Head_end`."""
    header = _MOTION_HEADER.search(text)
    if not header:
        raise InputError("It has no MOTION section with 'Frames:' and 'Frame Time:'.")
    bones = _parse_hierarchy(text[: header.start()])
    values = _bvh_frames(text[header.end() :], bones, declared=int(header["frames"]))
    frame_time = float(header["frame_time"])
    if not frame_time > 0:
        raise InputError(f"Its frame time is {header['frame_time']}.")

    rotations = _bone_rotations(bones, values, in_radians=False, first_turn_acts_first=False)
    offsets = []
    for bone, own_values in zip(bones, values, strict=True):
        parent_rotations = np.eye(3) if bone.parent == NO_PARENT else rotations[bone.parent]
        as_columns = bone.offsets(own_values)[..., None]
        offsets.append((parent_rotations @ as_columns)[..., 0])
    return _skeleton_motion(bones, offsets, frames=len(values[0]), rate=1 / frame_time)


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


def _bvh_frames(text: str, bones: list[Bone], declared: int) -> list[np.ndarray]:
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


# AMC, which lists each bone's values in each frame, and ASF, which describes the bones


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
    values = _amc_frames(text[first_frame.start() :], bones)

    in_radians = ":radians" in header or (skeleton.in_radians and ":degrees" not in header)
    rotations = _bone_rotations(bones, values, in_radians=in_radians, first_turn_acts_first=True)
    offsets = [own_rotations @ bone.offset for bone, own_rotations in zip(bones, rotations, strict=True)]
    offsets[0] = bones[0].offsets(values[0])  # the root's channels give its place in the world
    stated_rate = re.search(r":samples-per-second\s+(\S+)", header)
    rate = float(stated_rate[1]) if stated_rate else None
    return _skeleton_motion(bones, offsets, frames=len(values[0]), rate=rate, metres=skeleton.metres)


def _amc_frames(text: str, bones: list[Bone]) -> list[np.ndarray]:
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
    root = _fields(sections["root"])
    position = np.array(root["position"], float)
    channels = [word.lower() for word in root["order"]]
    bones = [Bone("root", NO_PARENT, position, channels, _basis(root["orientation"] + root["axis"], to_radians))]

    records = {record["name"][0]: record for record in map(_fields, _BONE_RECORD.findall(sections["bonedata"]))}
    hierarchy = [line.split() for line in sections["hierarchy"].splitlines()]
    children = {words[0]: words[1:] for words in hierarchy if words}
    for parent, bone in enumerate(bones):  # the list grows as we go
        for name in children.pop(bone.name, []):
            record = records[name]
            offset = np.array(record["direction"], float) * float(record["length"][0])
            channels = [word.lower() for word in record.get("dof", [])]
            bones.append(Bone(name, parent, offset, channels, _basis(record["axis"], to_radians)))
    return bones


def _fields(text: str) -> dict[str, list[str]]:
    """The lines of a part of an ASF file: the words after each line's first, by that word."""
    lines = [line.split() for line in text.splitlines()]
    return {words[0].lower(): words[1:] for words in lines if len(words) > 1}


def _basis(words: list[str], to_radians: float) -> np.ndarray:
    """A bone's axes, from the angles about x, y and z and then the order in which they act, as in `0 0 90 XYZ`."""
    axes = words[3].lower()[::-1]  # in a product of matrices, the last acts first
    angles = np.array([float(words[AXES.index(axis)]) for axis in axes])
    return world_rotations([NO_PARENT], [axes], angles[:, None] * to_radians, [np.eye(3)])[0, 0]


# Forward kinematics


def _bone_rotations(
    bones: list[Bone], values: list[np.ndarray], *, in_radians: bool, first_turn_acts_first: bool
) -> np.ndarray:
    """The bones' rotations in the world (bone, frame, 3, 3), from each one's values (frame, channel)."""
    axes = []
    angles = []
    for bone, own_values in zip(bones, values, strict=True):
        turns = bone.channels_of(ROTATION)
        if first_turn_acts_first:  # in a product of matrices, the last acts first
            turns.reverse()
        axes.append(bone.axes_of(turns))
        angles.append(own_values.T[turns])
    radians = np.concatenate(angles) if in_radians else np.radians(np.concatenate(angles))
    return world_rotations([bone.parent for bone in bones], axes, radians, [bone.basis for bone in bones])


def _skeleton_motion(
    bones: list[Bone], offsets: list[np.ndarray], frames: int, *, rate: float | None, metres: float | None = None
) -> Motion:
    """The clip in which the bones have these offsets from their parents, along the world's axes."""
    parents = tuple(bone.parent for bone in bones)
    at_rest = _joint_positions(parents, [bone.offset for bone in bones], frames=1)[0]
    positions = _joint_positions(parents, offsets, frames)
    names = tuple(bone.name for bone in bones)
    return Motion(positions, names, parents, rate=rate, metres=metres, up=up_axis(positions, at_rest))


def _joint_positions(parents: Sequence[int], offsets: Sequence[np.ndarray], frames: int) -> np.ndarray:
    """Positions (frame, joint, 3), from each joint's offset from its parent along the world's axes."""
    positions = np.empty((len(parents), frames, 3))
    for joint, parent in enumerate(parents):
        positions[joint] = offsets[joint] if parent == NO_PARENT else positions[parent] + offsets[joint]
    return np.ascontiguousarray(positions.transpose(1, 0, 2))


def world_rotations(
    parents: Sequence[int], axes: Sequence[str], radians: np.ndarray, bases: Sequence[np.ndarray]
) -> np.ndarray:
    """Each bone's rotation in the world, as (bone, frame, 3, 3). Parents come before their children.

    Within its parent, a bone makes the product of turns about these `axes` of its basis.
    `radians` is (turn, frame), with all the bones' turns in order.
    """
    turn_offsets = offsets_of([len(own_axes) for own_axes in axes])
    axis_numbers = np.array([AXES.index(axis) for axis in "".join(axes)], np.int64)
    return _pose(np.array(parents), turn_offsets, axis_numbers, np.cos(radians), np.sin(radians), np.array(bases))


@kernel
def _pose(parents: Array, turn_offsets: Array, axes: Array, cosines: Array, sines: Array, bases: Array) -> Array:
    """NumPy would call BLAS for every 3x3 product. Here a matrix is a tuple of rows, which needs no allocation."""
    frames = cosines.shape[1]
    world = np.empty((len(parents), frames, 3, 3))
    for bone, parent in enumerate(parents):
        basis = _as_rows(bases[bone])
        inverse = _as_rows(bases[bone].T)
        for frame in range(frames):
            rotation = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
            for turn in range(turn_offsets[bone], turn_offsets[bone + 1]):
                rotation = _product(rotation, _turn(axes[turn], cosines[turn, frame], sines[turn, frame]))
            rotation = _product(_product(basis, rotation), inverse)
            if parent >= 0:
                rotation = _product(_as_rows(world[parent, frame]), rotation)
            for row in range(3):
                for column in range(3):
                    world[bone, frame, row, column] = rotation[row][column]
    return world


@step
def _as_rows(matrix: Array) -> Array:
    return (
        (matrix[0, 0], matrix[0, 1], matrix[0, 2]),
        (matrix[1, 0], matrix[1, 1], matrix[1, 2]),
        (matrix[2, 0], matrix[2, 1], matrix[2, 2]),
    )


@step
def _turn(axis: int, cosine: float, sine: float) -> Array:
    if axis == 0:
        return (1.0, 0.0, 0.0), (0.0, cosine, -sine), (0.0, sine, cosine)
    if axis == 1:
        return (cosine, 0.0, sine), (0.0, 1.0, 0.0), (-sine, 0.0, cosine)
    return (cosine, -sine, 0.0), (sine, cosine, 0.0), (0.0, 0.0, 1.0)


@step
def _product(left: Array, right: Array) -> Array:
    return _row_times(left[0], right), _row_times(left[1], right), _row_times(left[2], right)


@step
def _row_times(row: Array, matrix: Array) -> Array:
    """A row times a matrix. The sums are fused, and so are rounded as BLAS rounds them."""
    x, y, z = row
    first, second, third = matrix
    return (
        fma(z, third[0], fma(y, second[0], x * first[0])),
        fma(z, third[1], fma(y, second[1], x * first[1])),
        fma(z, third[2], fma(y, second[2], x * first[2])),
    )


# Which axis is up


def up_axis(positions: np.ndarray, at_rest: np.ndarray) -> str:
    """The axis along which the posed body (frame, joint, 3) is longest, unless it is lying down.

    The pose `at_rest` (joint, 3) is only a second opinion, since many rigs fold their bones along one axis.
    """
    poses = positions[:: max(1, len(positions) // SAMPLED_FRAMES)]
    longest_axes = poses.var(axis=1).argmax(axis=1)
    shares = np.bincount(longest_axes, minlength=3) / len(poses)
    posed = int(shares.argmax())
    resting = int(np.ptp(at_rest, axis=0).argmax())
    usual = 2 if np.ptp(at_rest[:, 2]) > np.ptp(at_rest[:, 1]) else 1  # hardly any file has x up
    if posed == usual:
        return AXES[posed]
    on_floor = _is_on_floor(poses)
    if on_floor[posed] != on_floor[usual]:
        return AXES[posed if on_floor[posed] else usual]
    also_stands = resting == usual and shares[usual] >= MIN_STANDING
    return AXES[usual if also_stands or posed == 0 else posed]


def _is_on_floor(poses: np.ndarray) -> np.ndarray:
    """For each axis, whether the body's lowest point stays at about zero."""
    moving = np.ptp(poses, axis=0).any(axis=1)
    body = poses[:, moving] if moving.sum() > 1 else poses  # a fixed root at the origin shows no floor
    length = np.median(np.ptp(body, axis=1).max(axis=1))
    low, high = np.percentile(body.min(axis=1), [25, 75], axis=0)
    return (low >= FLOOR[0] * length) & (high <= FLOOR[1] * length)
