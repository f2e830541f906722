"""Joint positions from the formats that store a skeleton and its angles: BVH, and ASF with AMC."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from gpu_topsig.attractor.kinematics import world_rotations
from gpu_topsig.attractor.motion import AXES, Motion, rotation, walk_out
from gpu_topsig.attractor.readers.words import Words
from gpu_topsig.errors import EmptySequenceError, InputError

AMC_RATE = 120.0  # that of the CMU and HDM05 collections; the format seldom states one
_BVH_HEADER = re.compile(r"^[ \t]*MOTION\s+Frames\s*:\s*(\d+)\s+Frame\s+Time\s*:\s*(\S+)", re.I | re.M)
_BVH_ITEM = re.compile(r"\b(ROOT|JOINT|End(?=\s+Site)|OFFSET|CHANNELS)\b([^{}\r\n]*)|(\})", re.I)


@dataclass
class _Bone:
    name: str
    parent: int = -1
    offset: np.ndarray = field(default_factory=lambda: np.zeros(3))
    channels: list[str] = field(default_factory=list)  # such as "tx" and "rz"
    basis: np.ndarray = field(default_factory=lambda: np.eye(3))  # the axes that an ASF bone turns about

    def axes(self, kind: str) -> tuple[str, list[int]]:
        """The axes of its translations ("t") or rotations ("r"), and their places among its channels."""
        places = [place for place, channel in enumerate(self.channels) if channel[0] == kind]
        return "".join(self.channels[place][1] for place in places), places

    def moved(self, values: np.ndarray) -> np.ndarray:
        """Its offset in each frame. A translation channel takes the place of the fixed value."""
        axes, places = self.axes("t")
        if not axes:
            return self.offset
        offsets = np.tile(self.offset, (len(values), 1))
        offsets[:, list(map(AXES.index, axes))] = values[:, places]
        return offsets


def parse_bvh(text: str) -> Motion:
    """An end site becomes a joint named after its parent, such as `Head_end`."""
    header = _BVH_HEADER.search(text)
    if not header:
        raise InputError("It has no MOTION section with 'Frames:' and 'Frame Time:'.")
    bones, rows = _bvh_bones(text[: header.start()]), text[header.end() :].strip().splitlines()
    if not rows and int(header[1]) == 0:
        raise EmptySequenceError("It has no frames.")
    values = np.loadtxt(rows, ndmin=2) if rows else np.zeros((0, 0))
    ends = np.cumsum([len(bone.channels) for bone in bones])
    if len(values) < int(header[1]):  # some exporters write one row more than they declare
        raise InputError(f"It is cut short: it declares {int(header[1]):,} frames and has {len(values):,}.")
    if values.shape[1] != ends[-1]:
        raise InputError(f"Its skeleton has {ends[-1]} channels, but its frames have {values.shape[1]} values.")
    if not float(header[2]) > 0:
        raise InputError(f"Its frame time is {header[2]}.")
    own, parents = np.split(values, ends[:-1], axis=1), [bone.parent for bone in bones]
    world = [*_world(bones, own), np.eye(3)]
    steps = [(world[bone.parent] @ bone.moved(v)[..., None])[..., 0] for bone, v in zip(bones, own, strict=True)]
    return _motion(bones, walk_out(parents, steps, len(values)), 1 / float(header[2]))


def _bvh_bones(hierarchy: str) -> list[_Bone]:
    bones: list[_Bone] = []
    inside = [-1]
    for keyword, rest, closing in _BVH_ITEM.findall(hierarchy):
        keyword = keyword.upper()
        if len(inside) == 1 and keyword != "ROOT":
            raise InputError(f"Its hierarchy has {keyword or closing} outside any ROOT.")
        if closing:
            inside.pop()
        elif keyword == "OFFSET":
            bones[inside[-1]].offset = np.array(rest.split(), float).reshape(3)
        elif keyword == "CHANNELS":
            bones[inside[-1]].channels = [_bvh_channel(word) for word in rest.split()[1:]]
        else:
            bones.append(_Bone(f"{bones[inside[-1]].name}_end" if keyword == "END" else rest.strip(), inside[-1]))
            inside.append(len(bones) - 1)
    if not bones or len(inside) > 1:
        raise InputError("Its hierarchy has no ROOT, or a brace that is never closed.")
    return bones


def _bvh_channel(word: str) -> str:
    if not re.fullmatch("[xyz](position|rotation)", word.lower()):
        raise InputError(f"{word!r} is not a position or rotation channel.")
    return ("t" if "position" in word.lower() else "r") + word[0].lower()


def parse_amc(text: str, skeleton: str) -> Motion:
    """A joint is the far end of the bone whose name it has: `lfemur` is the left knee."""
    bones, units = _asf_bones(skeleton)
    header = "\n".join(re.findall(r"(?m)^[ \t]*:.*", text[: _first_frame(text)])).lower()
    own = _amc_values(text[_first_frame(text) :], bones)
    in_radians = ":radians" in header or (":degrees" not in header and units.get("angle", "deg").startswith("rad"))
    parents, world = [bone.parent for bone in bones], _world(bones, own, in_radians, first_acts_first=True)
    steps = [rotations @ bone.offset for bone, rotations in zip(bones, world, strict=True)]
    steps[0] = bones[0].moved(own[0])
    rate = re.search(r":samples-per-second\s+(\S+)", header)
    metres = 0.0254 / float(units["length"]) if float(units.get("length", 0)) > 0 else None  # it scales inches
    return _motion(bones, walk_out(parents, steps, len(own[0])), float(rate[1]) if rate else None, metres)


def _first_frame(text: str) -> int:
    number = re.search(r"(?m)^[ \t]*\d+\s*$", text)
    if not number:
        raise InputError("It has no numbered frame.")
    return number.start()


def _amc_values(text: str, bones: list[_Bone]) -> list[np.ndarray]:
    """Each bone's (frame, channel) values. Frames repeat the first one's layout, so a column is a stride of words."""
    words = Words(re.sub("#.*", "", text) if "#" in text else text)
    known = {bone.name: bone for bone in bones}
    starts: dict[str, int] = {}
    width = 1
    while width < len(words) and not (name := words[width]).isdigit():
        if name not in known or name in starts:
            raise InputError(f"It does not fit its skeleton: {name!r} is not a bone that could come there.")
        starts[name] = width
        width += 1 + len(known[name].channels)
    if len(words) % width or not all(words.recurs(start, width) for start in starts.values()):
        raise InputError("It is cut short, or its frames do not all list the same bones.")
    listed = [bone for bone in bones if bone.name in starts]
    columns = [starts[bone.name] + 1 + channel for bone in listed for channel in range(len(bone.channels))]
    frames = np.arange(0, len(words), width)
    table, values = words.numbers(np.array(columns, int)[:, None] + frames), []
    for bone in bones:
        count = len(bone.channels)
        own, table = (table[:count], table[count:]) if bone.name in starts else (np.zeros((count, len(frames))), table)
        values.append(own.T)
    return values


@lru_cache(16)  # many clips share a skeleton
def _asf_bones(text: str) -> tuple[list[_Bone], dict[str, str]]:
    """The bones, parents first, and the section of units."""
    pieces = re.split(r"(?m)^[ \t]*:(\w+)", re.sub("#.*", "", text))
    sections = dict(zip(map(str.lower, pieces[1::2]), pieces[2::2], strict=True))
    try:
        units = {name: words[0] for name, words in _fields(sections.get("units", "")).items()}
        to_radians = 1 if units.get("angle", "deg").startswith("rad") else np.pi / 180
        root = _fields(sections["root"])
        records = [_fields(record) for record in re.findall(r"(?is)\bbegin\b(.*?)\bend\b", sections["bonedata"])]
        described = {record["name"][0]: record for record in records}
        children = {words[0]: words[1:] for words in map(str.split, sections["hierarchy"].splitlines()) if words}
        basis = _basis([*root["orientation"], *root["axis"]], to_radians)
        bones = [_Bone("root", -1, np.array(root["position"], float), [w.lower() for w in root["order"]], basis)]
        for parent, bone in enumerate(bones):  # it grows as it goes
            for name in children.pop(bone.name, []):
                record = described[name]
                offset = np.array(record["direction"], float) * float(record["length"][0])
                channels = [word.lower() for word in record.get("dof", [])]
                bones.append(_Bone(name, parent, offset, channels, _basis(record["axis"], to_radians)))
    except KeyError as error:
        raise InputError(f"Its skeleton lacks {error}.") from error
    return bones, units


def _fields(section: str) -> dict[str, list[str]]:
    return {words[0].lower(): words[1:] for words in map(str.split, section.splitlines()) if len(words) > 1}


def _basis(words: list[str], to_radians: float) -> np.ndarray:
    """From the angles about x, y and z, and then the order in which they act."""
    axes = words[3].lower()[::-1]
    return rotation(axes, np.array([float(words[AXES.index(axis)]) for axis in axes]) * to_radians)


def _world(
    bones: list[_Bone], own: list[np.ndarray], in_radians: bool = False, first_acts_first: bool = False
) -> np.ndarray:
    """Each bone's rotations in the world, from its (frame, channel) values."""
    turns, order = [bone.axes("r") for bone in bones], slice(None, None, -1 if first_acts_first else 1)
    angles = np.concatenate([values.T[places[order]] for values, (_, places) in zip(own, turns, strict=True)])
    parents, axes = [bone.parent for bone in bones], [axes[order] for axes, _ in turns]
    return world_rotations(parents, axes, angles if in_radians else np.radians(angles), [bone.basis for bone in bones])


def _motion(bones: list[_Bone], positions: np.ndarray, rate: float | None, metres: float | None = None) -> Motion:
    parents = tuple(bone.parent for bone in bones)
    rest = walk_out(parents, [bone.offset for bone in bones], 1)[0]
    up = "z" if np.ptp(rest[:, 2]) > np.ptp(rest[:, 1]) else "y"  # a skeleton at rest stands
    return Motion(positions, tuple(bone.name for bone in bones), parents, rate, metres, up)
