"""Finds clips, and reads each. This module is the method's `Reader`.

A clip is one file, an AMC file with its ASF skeleton, or OpenPose's files for the frames of one video.
To add a format, write a function that parses it, and add a row to `FORMATS`.
"""

import csv
import io
import math
import os
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from gpu_topsig.attractor.motion import Detections, Motion, SkeletonName, with_skeleton
from gpu_topsig.attractor.parameters import FILE_PARAMETERS, AttractorParameters
from gpu_topsig.attractor.readers.arrays import parse_mat, parse_npy, parse_npz
from gpu_topsig.attractor.readers.exports import parse_c3d, parse_trc
from gpu_topsig.attractor.readers.rigs import parse_amc, parse_bvh
from gpu_topsig.attractor.readers.tables import parse_table, parse_text
from gpu_topsig.attractor.readers.trackers import (
    FRAME_FILE,
    WHOLE_VIDEO,
    parse_alphapose,
    parse_ntu,
    parse_openpose,
    videos_among,
)
from gpu_topsig.attractor.tracking import follow_person
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.methods.parameters import documents
from gpu_topsig.readers import paths
from gpu_topsig.readers.files import (
    Files,
    Source,
    as_id,
    folders_at,
    list_folder,
    list_named,
    nothing_found,
    require_distinct,
    suffix_of,
)

SKELETON_SUFFIX = ".asf"
MAX_BYTES = 512 << 20
RATE_ROUNDING = 5e-4  # a frame time of 0.0083333 means 120 Hz
PEEKED_BYTES = 4096  # of a JSON file, to tell whose it is
_SUMMARY = re.compile(r"(?<![a-z])(means?|std(s|ev)?|variances?|stats|statistics|ids|indices|labels|lengths)(?![a-z])")
# Files that say what the clips are. Others of the kind are known by their contents, and are skipped.
_ABOUT_CLIPS = re.compile(
    r"(.*[\W_])?(labels|metadata)\.(csv|tsv|txt|mat)|participants\.[ct]sv|(readme|licen[cs]e|copying).*\.txt"
    r"|.*_datadescriptions\.csv",  # which Motive writes beside a take
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Format:
    """How to read one kind of file."""

    parse: Callable[..., Motion | Detections]  # takes the contents, and then any skeleton's or the parameters
    is_text: bool  # whether `parse` takes text, rather than bytes
    needs_skeleton: bool = False
    needs_parameters: bool = False
    may_be_notes: bool = False  # whether such files are often no clips, and give way to others of the same name
    usual_rate: float | None = None  # for when neither the file nor the user gives one
    usual_joints: SkeletonName = "auto"
    usual_person: int | None = None


FORMATS = {
    ".amc": Format(parse_amc, is_text=True, needs_skeleton=True, usual_rate=120.0),  # the rate of CMU and HDM05
    ".bvh": Format(parse_bvh, is_text=True),
    ".trc": Format(parse_trc, is_text=True),
    ".skeleton": Format(parse_ntu, is_text=True, usual_person=1),  # some of its actions take two
    ".csv": Format(parse_table, is_text=True, needs_parameters=True),
    ".c3d": Format(parse_c3d, is_text=False),
    ".npy": Format(parse_npy, is_text=False, needs_parameters=True),
    ".npz": Format(parse_npz, is_text=False, needs_parameters=True, may_be_notes=True),
    ".json": Format(parse_alphapose, is_text=True, needs_parameters=True, may_be_notes=True),
    ".tsv": Format(parse_table, is_text=True, needs_parameters=True, may_be_notes=True),
    ".mat": Format(parse_mat, is_text=False, needs_parameters=True, may_be_notes=True),
    ".txt": Format(parse_text, is_text=True, needs_parameters=True, may_be_notes=True),
}
# The files of MSR Action3D and of UTKinect have no header, and are known by their names.
DATA_SETS = {
    r"a\d\d_s\d\d_e\d\d_skeleton(3d)?\.txt": replace(FORMATS[".txt"], usual_rate=15.0, usual_joints="msr20"),
    r"joints_s\d\d_e\d\d\.txt": replace(FORMATS[".txt"], usual_rate=30.0, usual_joints="kinect20"),
}


# Reading a clip


@documents(AttractorParameters, only=FILE_PARAMETERS)
def read_motion(path: str | os.PathLike[str], *, rate: float | None = None, **parameters: object) -> Motion:
    """Read one clip of motion capture.

    The parameters after `rate` say what a file may not, and are those of the attractor method.

    Parameters
    ----------
    path : path or URL
        A BVH, AMC, C3D, TRC, CSV, TSV, `.txt`, `.skeleton`, `.npy`, `.npz` or `.mat` file, AlphaPose's JSON file,
        or a folder from OpenPose. An AMC file's ASF skeleton must lie beside it.
    rate : float, optional
        The frames a second, if the file states none. Without it, an AMC file is taken to be at 120.
    {parameters}

    Returns
    -------
    Motion
        Its `positions` have the shape (frame, joint, 3), (frame, joint, 2) or, for plain series, (frame, series, 1).

    Examples
    --------
    >>> with open("knee.csv", "w") as file:
    ...     print("time,knee_x,knee_y,knee_z", "0.00,1,2,3", "0.01,1,2,4", sep="\\n", file=file)
    >>> clip = ts.read_motion("knee.csv")
    >>> clip.joints, clip.rate, clip.positions.shape
    (('knee',), 100.0, (2, 1, 3))
    """
    chosen = AttractorParameters.of({"input_rate": rate} | parameters)
    motion = read_clip(path, chosen)
    return motion if chosen.up == "auto" else replace(motion, up=chosen.up)


def read_clip(path: str | os.PathLike[str], parameters: AttractorParameters) -> Motion:
    """The one clip at a path."""
    sources = find(paths.as_url(path))
    if len(sources) > 1:
        raise InputError(f"{path} holds {len(sources):,} clips, such as {sources[0].id}. Name one, or use run().")
    return decode(list_files(sources[0]), parameters)


def decode(files: Files, parameters: AttractorParameters) -> Motion:
    """The clip in these files. Errors name its file or its folder."""
    clip = files.own_name or paths.split(files.folder)[1]
    if files.size > MAX_BYTES:
        raise InputError(f"{clip} has {files.size:,} bytes; a clip may have {MAX_BYTES:,}.")
    try:
        with np.errstate(all="ignore"):  # what is not finite is a gap, and is dealt with later
            motion = _parse_file(files, parameters) if files.own_name else _parse_folder(files, parameters)
    except InputError as error:
        raise type(error)(f"{clip}: {error}") from error
    except (ValueError, IndexError, KeyError, EOFError, OverflowError, csv.Error) as error:
        raise InputError(f"{clip} is not a whole {suffix_of(clip)} file: {error}") from error
    if motion.rate is None:
        return motion
    if not 0 < motion.rate < math.inf:
        raise InputError(f"{clip} has a rate of {motion.rate} Hz.")
    is_nearly_whole = math.isclose(motion.rate, round(motion.rate), rel_tol=RATE_ROUNDING)
    return replace(motion, rate=float(round(motion.rate))) if is_nearly_whole else motion


def _parse_folder(files: Files, parameters: AttractorParameters) -> Motion:
    contents = {entry.name: files.read(entry.name) for entry in files.entries}
    motion = follow_person(parse_openpose(contents, parameters), parameters.person)
    return replace(motion, rate=parameters.input_rate)


def _parse_file(files: Files, parameters: AttractorParameters) -> Motion:
    name = files.own_name
    by_name = (row for pattern, row in DATA_SETS.items() if re.fullmatch(pattern, name, re.IGNORECASE))
    file_format = next(by_name, FORMATS[suffix_of(name)])
    if parameters.skeleton == "auto":
        parameters = replace(parameters, skeleton=file_format.usual_joints)
    motion = file_format.parse(*_arguments(file_format, files, parameters))
    if isinstance(motion, Detections):
        motion = follow_person(motion, parameters.person or file_format.usual_person)
    # Data sets keep means and lists beside their clips. Numbers with no joints and no clock need a name to tell.
    word = _SUMMARY.search(name.lower())
    if word and not motion.has_joints and not motion.rate:
        raise EmptySequenceError(f"It is not a clip: it has no joints or times, and is named {word[0]!r}.")
    rate = motion.rate or parameters.input_rate or file_format.usual_rate
    return replace(with_skeleton(motion, parameters.skeleton), rate=rate)


def _arguments(file_format: Format, files: Files, parameters: AttractorParameters) -> list[object]:
    """What a format's `parse` takes."""
    contents = [files.read(name) for name in sorted((entry.name for entry in files.entries), key=_is_skeleton)]
    if not contents[0]:
        raise (EmptySequenceError if file_format.may_be_notes else InputError)("It is empty.")
    if file_format.needs_skeleton and len(contents) == 1:
        raise InputError(
            "It needs its skeleton beside it: an ASF file whose name starts its own, as 02.asf does 02_01.amc."
        )
    arguments: list[object] = [
        io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", errors="replace").read() if file_format.is_text else content
        for content in contents
    ]
    return [*arguments, parameters] if file_format.needs_parameters else arguments


# Finding clips


def find(root: str) -> list[Source]:
    """Every clip at or below a path."""
    sources = []
    others = Counter[str]()
    for folder in folders_at(root):
        clips = [name for name in folder.names if suffix_of(name) in FORMATS and not _ABOUT_CLIPS.fullmatch(name)]
        videos, other_json = _sort_json(folder)
        sources += _files_in(folder, [name for name in clips if name not in other_json]) + _videos_in(folder, videos)
        others.update("labels or notes" if suffix_of(name) in FORMATS else suffix_of(name) for name in folder.names)
    if not sources:
        raise nothing_found(root, f"{' '.join(FORMATS)} and OpenPose's _keypoints.json files", others)
    return require_distinct(sources)


def list_files(source: Source) -> Files:
    """A clip's file, with its skeleton if it has one, or the files of its frames."""
    if source.names:
        return list_named(source.path, source.names)
    return list_folder(source.path, lambda name: (_video_of(name),) == source.detail)


def _files_in(folder: paths.Folder, clips: list[str]) -> list[Source]:
    skeletons = cache(lambda: [entry.name for entry in list_folder(folder.path, _is_skeleton).entries])
    taken = {_stem(name) for name in clips if not FORMATS[suffix_of(name)].may_be_notes}
    sources = []
    for name in sorted(clips, key=lambda name: list(FORMATS).index(suffix_of(name))):
        file_format = FORMATS[suffix_of(name)]
        if file_format.may_be_notes and _stem(name) in taken:
            continue
        taken.add(_stem(name))
        skeleton = _skeleton_for(name, skeletons()) if file_format.needs_skeleton else None
        sources.append(Source(as_id(folder.below, _stem(name)), folder.path, (name, skeleton) if skeleton else (name,)))
    return sources


def _sort_json(folder: paths.Folder) -> tuple[list[str], set[str]]:
    """The videos that have a JSON file for each frame, and the JSON files that are no clips by themselves."""

    def is_whole_video(name: str) -> bool:
        with suppress(OSError), paths.open_file(paths.join(folder.path, name)) as file:
            return bool(WHOLE_VIDEO.match(file.read(PEEKED_BYTES)))
        return False

    video_of = {name: _video_of(name) for name in folder.names if suffix_of(name) == ".json"}
    examples = {video: name for name, video in video_of.items()}
    videos = [video for video in videos_among(video_of) if not is_whole_video(examples[video])]
    return videos, {name for name, video in video_of.items() if video in videos or not is_whole_video(name)}


def _videos_in(folder: paths.Folder, videos: list[str]) -> list[Source]:
    """A folder of one video's frames gives the clip its id. Where there are several, each adds its own name."""
    _, folder_name = paths.split(folder.path)
    if len(videos) == 1:
        return [Source(as_id(folder.below or folder_name), folder.path, detail=(videos[0],))]
    return [Source(as_id(folder.below, video or folder_name), folder.path, detail=(video,)) for video in videos]


def _video_of(name: str) -> str | None:
    match = FRAME_FILE.fullmatch(name)
    return match["video"] if match else None


def _stem(name: str) -> str:
    return os.path.splitext(name)[0]


def _is_skeleton(name: str) -> bool:
    """Whether a file is the skeleton of some AMC files."""
    return suffix_of(name) == SKELETON_SUFFIX


def _skeleton_for(clip: str, skeletons: list[str]) -> str | None:
    """The one with the longest name that starts the clip's, as 02.asf does 02_01.amc; or else the only one."""
    by_stem = {name.lower().removesuffix(SKELETON_SUFFIX): name for name in skeletons}
    for length in range(len(clip) - 1, 0, -1):
        start = clip[:length].lower()
        splits_a_number = clip[length - 1 : length + 1].isdigit()  # 1.asf is not for 12_01.amc
        if start in by_stem and not splits_a_number:
            return by_stem[start]
    return skeletons[0] if len(skeletons) == 1 else None
