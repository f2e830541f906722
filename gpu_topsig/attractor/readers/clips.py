"""Finds and reads clips of motion capture: one file each or, for AMC, a file and its ASF skeleton."""

import csv
import io
import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.readers.amc import parse_amc
from gpu_topsig.attractor.readers.bvh import parse_bvh
from gpu_topsig.attractor.readers.c3d import parse_c3d
from gpu_topsig.attractor.readers.marker_tables import parse_trc
from gpu_topsig.attractor.readers.npy import parse_npy
from gpu_topsig.attractor.readers.plain_tables import parse_csv
from gpu_topsig.errors import InputError
from gpu_topsig.readers import places
from gpu_topsig.readers.files import Files, Source, find_files, list_folder, list_named, suffix_of


@dataclass(frozen=True)
class Format:
    """How to read one kind of file."""

    parse: Callable[..., Motion]  # takes the file's contents, and then its skeleton's if it needs one
    is_text: bool  # whether `parse` takes text, rather than bytes
    needs_skeleton: bool = False
    usual_rate: float | None = None  # for when neither the file nor the user gives one


FORMATS = {
    ".amc": Format(parse_amc, is_text=True, needs_skeleton=True, usual_rate=120.0),  # the rate of CMU and HDM05
    ".bvh": Format(parse_bvh, is_text=True),
    ".trc": Format(parse_trc, is_text=True),
    ".csv": Format(parse_csv, is_text=True),
    ".c3d": Format(parse_c3d, is_text=False),
    ".npy": Format(parse_npy, is_text=False),
}
SKELETON_SUFFIX = ".asf"
MAX_BYTES = 512 << 20
_TABLE_OF_LABELS = re.compile(r"(.*[\W_])?(labels|metadata)\.csv", re.IGNORECASE)


def read_motion(path: str | os.PathLike[str], *, rate: float | None = None) -> Motion:
    """Read one clip of motion capture.

    Parameters
    ----------
    path : path or URL
        A BVH, AMC, C3D, TRC, CSV or `.npy` file. An AMC file's ASF skeleton must lie beside it.
    rate : float, optional
        The frames a second, if the file states none. Without it, an AMC file is taken to be at 120.

    Returns
    -------
    Motion
        Its `positions` have the shape (frame, joint, 3) or, for plain series, (frame, series, 1).

    Examples
    --------
    >>> with open("knee.csv", "w") as file:
    ...     print("time,knee_x,knee_y,knee_z", "0.00,1,2,3", "0.01,1,2,4", sep="\\n", file=file)
    >>> clip = ts.read_motion("knee.csv")
    >>> clip.joints, clip.rate, clip.positions.shape
    (('knee',), 100.0, (2, 1, 3))
    """
    root = os.fspath(path)
    if not places.is_url(root):
        root = os.path.abspath(os.path.expanduser(root))
    sources = find(root)
    if len(sources) > 1:
        raise InputError(f"{path} holds {len(sources):,} clips, such as {sources[0].id}. Name one, or use run().")
    return decode(list_files(sources[0]), rate)


def find(root: str) -> list[Source]:
    """Every clip at or below a path, each with its skeleton if it needs one and there is one."""
    found = find_files(root, tuple(FORMATS))
    sources = [source for source in found if not _TABLE_OF_LABELS.fullmatch(source.names[0])]
    if not sources:
        raise InputError(f"No sequence in {root}. Looked for {' '.join(FORMATS)} files; found only labels.")
    skeletons_in = cache(_list_skeletons)
    for index, source in enumerate(sources):
        clip = source.names[0]
        if FORMATS[suffix_of(clip)].needs_skeleton:
            skeleton = _skeleton_for(clip, skeletons_in(source.path))
            if skeleton:
                sources[index] = replace(source, names=(clip, skeleton))
    return sources


def _is_skeleton(name: str) -> bool:
    return suffix_of(name) == SKELETON_SUFFIX


def _list_skeletons(folder: str) -> list[str]:
    return [entry.name for entry in list_folder(folder, _is_skeleton).entries]


def _skeleton_for(clip: str, skeletons: list[str]) -> str | None:
    """The one with the longest name that starts the clip's, as 02.asf does 02_01.amc; or else the only one."""
    by_stem = {name.lower().removesuffix(SKELETON_SUFFIX): name for name in skeletons}
    for length in range(len(clip) - 1, 0, -1):
        start = clip[:length].lower()
        splits_a_number = clip[length - 1 : length + 1].isdigit()  # 1.asf is not for 12_01.amc
        if start in by_stem and not splits_a_number:
            return by_stem[start]
    return skeletons[0] if len(skeletons) == 1 else None


def list_files(source: Source) -> Files:
    """A clip's file, and its skeleton if it has one."""
    return list_named(source.path, source.names)


def decode(files: Files, rate: float | None = None) -> Motion:
    """The clip in these files. `rate` is used if they state none. Errors name the clip's file."""
    names = sorted((entry.name for entry in files.entries), key=_is_skeleton)
    clip = names[0]
    size = max(entry.size for entry in files.entries)
    if size > MAX_BYTES:
        raise InputError(f"{clip} has {size:,} bytes; a clip may have {MAX_BYTES:,}.")
    file_format = FORMATS[suffix_of(clip)]
    try:
        motion = _parse(file_format, [files.read(name) for name in names])
    except InputError as error:
        raise type(error)(f"{clip}: {error}") from error
    except (ValueError, IndexError, KeyError, EOFError, csv.Error) as error:
        raise InputError(f"{clip} is not a whole {suffix_of(clip)} file: {error}") from error
    rate = motion.rate or rate or file_format.usual_rate
    return motion if rate is None else replace(motion, rate=_checked_rate(clip, rate))


def _parse(file_format: Format, contents: list[bytes]) -> Motion:
    if not contents[0]:
        raise InputError("It is empty.")
    if file_format.needs_skeleton and len(contents) == 1:
        raise InputError(
            "It needs its skeleton beside it: an ASF file whose name starts its own, as 02.asf does 02_01.amc."
        )
    if file_format.is_text:
        return file_format.parse(*map(_as_text, contents))
    return file_format.parse(*contents)


def _as_text(content: bytes) -> str:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", errors="replace").read()


def _checked_rate(clip: str, rate: float) -> float:
    if not 0 < rate < math.inf:
        raise InputError(f"{clip} has a rate of {rate} Hz.")
    is_nearly_whole = math.isclose(rate, round(rate), rel_tol=5e-4)  # a frame time of 0.0083333 means 120 Hz
    return float(round(rate)) if is_nearly_whole else rate
