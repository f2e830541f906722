"""Reads one clip of motion capture, in whichever of the `formats` it is."""

import csv
import io
import math
import os
import re
from dataclasses import replace

import numpy as np

from gpu_topsig.attractor.cleaning import follow_person
from gpu_topsig.attractor.motion import Detections, Motion
from gpu_topsig.attractor.parameters import FILE_PARAMETERS, AttractorParameters
from gpu_topsig.attractor.readers.finding import find, list_files
from gpu_topsig.attractor.readers.formats import Format, format_of, is_skeleton
from gpu_topsig.attractor.readers.keypoints import parse_openpose
from gpu_topsig.attractor.skeletons import with_skeleton
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.methods.documentation import documents
from gpu_topsig.readers import places
from gpu_topsig.readers.files import Files, suffix_of

MAX_BYTES = 512 << 20
_SUMMARY = re.compile(r"(?<![a-z])(means?|std(s|ev)?|variances?|stats|statistics|ids|indices|labels|lengths)(?![a-z])")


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
    sources = find(places.as_url(path))
    if len(sources) > 1:
        raise InputError(f"{path} holds {len(sources):,} clips, such as {sources[0].id}. Name one, or use run().")
    return decode(list_files(sources[0]), parameters)


def decode(files: Files, parameters: AttractorParameters) -> Motion:
    """The clip in these files. Errors name its file or its folder."""
    clip = files.own_name or places.split(files.folder)[1]
    if files.size > MAX_BYTES:
        raise InputError(f"{clip} has {files.size:,} bytes; a clip may have {MAX_BYTES:,}.")
    try:
        with np.errstate(all="ignore"):  # what is not finite is a gap, and is dealt with later
            motion = _parse_file(files, parameters) if files.own_name else _parse_frames(files, parameters)
    except InputError as error:
        raise type(error)(f"{clip}: {error}") from error
    except (ValueError, IndexError, KeyError, EOFError, OverflowError, csv.Error) as error:
        raise InputError(f"{clip} is not a whole {suffix_of(clip)} file: {error}") from error
    return motion if motion.rate is None else replace(motion, rate=_checked_rate(clip, motion.rate))


def _parse_frames(files: Files, parameters: AttractorParameters) -> Motion:
    contents = {entry.name: files.read(entry.name) for entry in files.entries}
    motion = follow_person(parse_openpose(contents, parameters), parameters.person)
    return replace(motion, rate=parameters.input_rate)


def _parse_file(files: Files, parameters: AttractorParameters) -> Motion:
    file_format = format_of(files.own_name)
    if parameters.skeleton == "auto":
        parameters = replace(parameters, skeleton=file_format.usual_joints)
    names = sorted((entry.name for entry in files.entries), key=is_skeleton)
    motion = _parse(file_format, [files.read(name) for name in names], parameters)
    if isinstance(motion, Detections):
        motion = follow_person(motion, parameters.person or file_format.usual_person)
    _require_a_recording(files.own_name, motion)
    rate = motion.rate or parameters.input_rate or file_format.usual_rate
    return replace(with_skeleton(motion, parameters.skeleton), rate=rate)


def _parse(file_format: Format, contents: list[bytes], parameters: AttractorParameters) -> Motion | Detections:
    if not contents[0]:
        raise (EmptySequenceError if file_format.may_be_notes else InputError)("It is empty.")
    if file_format.needs_skeleton and len(contents) == 1:
        raise InputError(
            "It needs its skeleton beside it: an ASF file whose name starts its own, as 02.asf does 02_01.amc."
        )
    arguments = [_as_text(content) if file_format.is_text else content for content in contents]
    return file_format.parse(*arguments, parameters) if file_format.needs_parameters else file_format.parse(*arguments)


def _require_a_recording(name: str, motion: Motion) -> None:
    """Data sets keep means and lists beside their clips. Numbers with no joints and no clock need a name to tell."""
    word = _SUMMARY.search(name.lower())
    if word and not motion.has_joints and not motion.rate:
        raise EmptySequenceError(f"It is not a clip: it has no joints or times, and is named {word[0]!r}.")


def _as_text(content: bytes) -> str:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", errors="replace").read()


def _checked_rate(clip: str, rate: float) -> float:
    if not 0 < rate < math.inf:
        raise InputError(f"{clip} has a rate of {rate} Hz.")
    is_nearly_whole = math.isclose(rate, round(rate), rel_tol=5e-4)  # a frame time of 0.0083333 means 120 Hz
    return float(round(rate)) if is_nearly_whole else rate
