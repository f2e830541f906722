"""The formats that silhouettes come in. Finding inputs, naming them and opening them all go by `FORMATS`.

To add a format, write a function that reads it, and add a row.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers.arrays import NpyFrames, read_npy, read_pickle
from gpu_topsig.readers.excerpts import LEAST_QUALITY, WHOLE, Excerpt
from gpu_topsig.readers.files import KEPT_BYTES, Files
from gpu_topsig.readers.images import IMAGE_SUFFIXES, Images
from gpu_topsig.readers.packed import ARCHIVES, CONTAINERS
from gpu_topsig.readers.video.decoding import VIDEO_SUFFIXES, Video
from gpu_topsig.readers.video.people import find_person

BACKGROUND = "background"  # the last word in the name of a video of the empty scene
PICKLE = ".pkl"
MAX_GAPS = np.iinfo(np.int32).max  # as many as a store can count
MAX_LISTED_NAMES = 8

# What one file holds. Arrays and files are each found and read in their turn, as if they were unpacked.
Holds: TypeAlias = Literal["frame", "sequence", "arrays", "files", "nothing readable"]


class Frames(NamedTuple):
    """One sequence, as it was read."""

    pictures: Iterable[np.ndarray]  # they may be gone through more than once
    gaps: int = 0  # how many frames the files lack
    numbers: Sequence[int] = ()  # in the pictures' names, if there are gaps

    @property
    def clock(self) -> np.ndarray | None:
        """Each picture's time in frames, if there are gaps. Names may count in steps, as milliseconds do."""
        if len(self.numbers) < 2:
            return None
        since_first = np.array([number - self.numbers[0] for number in self.numbers], float)
        return np.rint(since_first / np.median(np.diff(since_first)))

    def gaps_between(self, first: int, last: int) -> int:
        """How many frames the files lack between two of the pictures."""
        return min(self.numbers[last] - self.numbers[first] - int(last - first), MAX_GAPS) if self.numbers else 0


class Reading(NamedTuple):
    pickle: str = ""  # part of a name, to choose among several pickles in a folder
    excerpt: Excerpt = WHOLE
    segmenter: str = ""
    least_quality: int = LEAST_QUALITY
    pass_gap: int = 0


def unpack_first(name: str) -> EmptySequenceError:
    """The error for an archive that cannot be read where it lies."""
    return EmptySequenceError(f"{name} is not read. Unpack it first.")


def _refuse(files: Files, reading: Reading) -> Frames:
    raise unpack_first(files.own_name)


@dataclass(frozen=True)
class Format:
    """One row of the table."""

    suffixes: tuple[str, ...]  # in lower case
    holds: Holds
    read: Callable[[Files, Reading], Frames] = _refuse
    held_whole: bool = True  # whether a file is read into memory at once, and so has a limit on its size
    named_by_folder: bool = False  # whether a folder of nothing but such files is one sequence
    has_background: bool = False  # whether a file of the empty scene may lie beside it


def _read_images(files: Files, reading: Reading) -> Frames:
    images = Images(files)
    numbers = images.numbers[reading.excerpt.frames] if images.gaps else ()
    return Frames(reading.excerpt.of(images), min(images.gaps, MAX_GAPS), numbers)


def _read_array(files: Files, reading: Reading) -> Frames:
    name, size, _ = files.entries[0]
    if size > KEPT_BYTES:
        return Frames(reading.excerpt.of(NpyFrames(name, partial(files.open, name))))
    with files.open(name) as file:
        return Frames(reading.excerpt.of(read_npy(name, file)))


def _read_chosen_pickle(files: Files, reading: Reading) -> Frames:
    name = _choose_pickle([entry.name for entry in files.entries], reading.pickle)
    return Frames(reading.excerpt.of(read_pickle(name, files.read(name))))


def _read_video(files: Files, reading: Reading) -> Frames:
    name, *backgrounds = sorted((entry.name for entry in files.entries), key=is_background)
    background = Video(files, backgrounds[0], Excerpt(region=reading.excerpt.region)) if backgrounds else None
    video = Video(files, name, reading.excerpt)
    return Frames(find_person(video, background, reading.segmenter, reading.least_quality, gap=reading.pass_gap))


IMAGES = Format(IMAGE_SUFFIXES, "frame", _read_images)

FORMATS = (
    IMAGES,
    Format((".npy",), "sequence", _read_array),
    Format((PICKLE,), "sequence", _read_chosen_pickle, named_by_folder=True),  # as OpenGait lays them out
    Format(tuple(CONTAINERS), "arrays"),
    Format(VIDEO_SUFFIXES, "sequence", _read_video, held_whole=False, has_background=True),
    Format(tuple(ARCHIVES), "files"),
    Format((".tar.xz", ".tar.bz2", ".tar.zst", ".7z", ".rar"), "nothing readable"),
)


def suffixes_holding(*contents: Holds) -> tuple[str, ...]:
    """The suffixes of the formats whose files hold one of these things."""
    return tuple(suffix for row in FORMATS if row.holds in contents for suffix in row.suffixes)


READABLE_FILE_SUFFIXES = suffixes_holding("sequence", "arrays", "files")
FILE_SUFFIXES = READABLE_FILE_SUFFIXES + suffixes_holding("nothing readable")  # all but the frames'
_SUFFIX_AT_END = re.compile(f"(?:{'|'.join(map(re.escape, FILE_SUFFIXES))})$", re.IGNORECASE)


def format_of(name: str) -> Format:
    """The row for a file's name, in upper or lower case."""
    lower = name.lower()
    for row in FORMATS:
        if lower.endswith(row.suffixes):
            return row
    raise InputError(f"{name} is in no format that silhouettes are read from.")


def stem_of(name: str) -> str:
    """A name or a path without its suffix, if that is one of a file of sequences or of an archive."""
    return _SUFFIX_AT_END.sub("", name)


def is_background(name: str) -> bool:
    """Whether a file is named as one of the empty scene: `background.avi`, or `walk.background.avi`."""
    *_, last_word, _ = name.lower().split(".")
    return last_word == BACKGROUND


def _choose_pickle(names: list[str], choice: str) -> str:
    """The one pickle that `choice` names or, failing that, is part of the name of."""
    if len(names) == 1 and not choice:
        return names[0]
    named = [name for name in names if choice in (name, name.rpartition(".")[0])]
    fitting = named or [name for name in names if choice in name]
    if len(fitting) == 1:
        return fitting[0]
    listed = ", ".join(names[:MAX_LISTED_NAMES])
    if len(names) > MAX_LISTED_NAMES:
        listed += ", ..."
    if choice:
        raise InputError(f"pickle={choice} fits {len(fitting)} of the folder's pickles, not one: {listed}.")
    raise InputError(
        f"The folder has {len(names):,} pickles: {listed}. Set pickle=NAME, with part of the name of the one "
        "that holds silhouettes, or give each sequence its own folder."
    )
