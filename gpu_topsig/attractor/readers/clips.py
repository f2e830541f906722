"""Clips of motion capture: one file each or, for AMC, a file and its ASF skeleton."""

import csv
import io
import math
import os
import re
from dataclasses import replace
from functools import cache

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.readers import markers, skeletons
from gpu_topsig.errors import InputError
from gpu_topsig.readers import places
from gpu_topsig.readers.files import Files, Source, find_files, list_folder, list_named, suffix_of

__all__ = ["Motion", "decode", "find", "list_files", "read_motion"]

MAX_BYTES = 512 << 20
TEXT_FORMATS = {".bvh": skeletons.parse_bvh, ".trc": markers.parse_trc, ".csv": markers.parse_csv}
BINARY_FORMATS = {".c3d": markers.parse_c3d, ".npy": markers.parse_npy}
SUFFIXES = (".amc", *TEXT_FORMATS, *BINARY_FORMATS)
_TABLE_OF_LABELS = re.compile(r"(.*[\W_])?(labels|metadata)\.csv", re.I)


def read_motion(path: str | os.PathLike[str], *, rate: float | None = None) -> Motion:
    """One clip, from a BVH, AMC, C3D, TRC, CSV or `.npy` file. An AMC file's skeleton lies beside it.

    `rate` is that of a file which states none. Without it, an AMC file is taken to be at 120 Hz.
    """
    sources = find(os.fspath(path) if places.is_url(os.fspath(path)) else os.path.abspath(os.path.expanduser(path)))
    if len(sources) > 1:
        raise InputError(f"{path} holds {len(sources):,} clips, such as {sources[0].id}. Name one, or use run().")
    return decode(list_files(sources[0]), rate)


def find(root: str) -> list[Source]:
    sources = [source for source in find_files(root, SUFFIXES) if not _TABLE_OF_LABELS.fullmatch(source.names[0])]
    if not sources:
        raise InputError(f"No sequence in {root}. Looked for {' '.join(SUFFIXES)} files; found only labels.")
    skeletons_in = cache(lambda folder: list_folder(folder, lambda name: suffix_of(name) == ".asf").entries)
    for index, source in enumerate(sources):
        if suffix_of(source.names[0]) == ".amc":
            skeleton = _skeleton_for(source.names[0], [entry.name for entry in skeletons_in(source.path)])
            sources[index] = replace(source, names=(*source.names, *skeleton))
    return sources


def _skeleton_for(clip: str, candidates: list[str]) -> list[str]:
    """The one with the longest name that starts the clip's, as 02.asf does 02_01.amc; or else the only one."""
    stems = {name[:-4].lower(): name for name in candidates}
    cuts = [end for end in range(len(clip) - 1, 0, -1) if not clip[end - 1 : end + 1].isdigit()]
    named = [stems[clip[:end].lower()] for end in cuts if clip[:end].lower() in stems]
    return named[:1] or (candidates if len(candidates) == 1 else [])


def list_files(source: Source) -> Files:
    return list_named(source.path, source.names)


def decode(files: Files, rate: float | None = None) -> Motion:
    clip, *skeleton = sorted((entry.name for entry in files.entries), key=lambda name: suffix_of(name) == ".asf")
    if (size := max(entry.size for entry in files.entries)) > MAX_BYTES:
        raise InputError(f"{clip} has {size:,} bytes; a clip may have {MAX_BYTES:,}.")
    try:
        motion = _parse(files, clip, skeleton)
    except (ValueError, IndexError, KeyError, EOFError, csv.Error) as error:
        if isinstance(error, InputError):
            raise type(error)(f"{clip}: {error}") from error
        raise InputError(f"{clip} is not a whole {suffix_of(clip)} file: {error}") from error
    rate = motion.rate or rate or (skeletons.AMC_RATE if skeleton else None)
    if rate is not None and not 0 < rate < math.inf:
        raise InputError(f"{clip} has a rate of {rate} Hz.")
    if rate and math.isclose(rate, round(rate), rel_tol=5e-4):  # a frame time of 0.0083333 means 120 Hz
        rate = float(round(rate))
    return replace(motion, rate=rate)


def _parse(files: Files, clip: str, skeleton: list[str]) -> Motion:
    suffix = suffix_of(clip)
    if not files.read(clip):
        raise InputError("It is empty.")
    if suffix in BINARY_FORMATS:
        return BINARY_FORMATS[suffix](files.read(clip))
    if suffix in TEXT_FORMATS:
        return TEXT_FORMATS[suffix](_text(files, clip))
    if not skeleton:
        raise InputError(
            "It needs its skeleton beside it: an ASF file whose name starts its own, as 02.asf does 02_01.amc."
        )
    return skeletons.parse_amc(_text(files, clip), _text(files, skeleton[0]))


def _text(files: Files, name: str) -> str:
    return io.TextIOWrapper(io.BytesIO(files.read(name)), "utf-8-sig", errors="replace").read()
