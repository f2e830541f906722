"""Sequences of silhouettes: folders of images, arrays, pickles and videos, loose or in archives."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import xxhash

from gpu_topsig.errors import InputError
from gpu_topsig.gait.readers.finding import find
from gpu_topsig.gait.readers.pickles import read_pickle
from gpu_topsig.readers.arrays import read_npy
from gpu_topsig.readers.files import Files, Source, list_folder, list_named
from gpu_topsig.readers.images import IMAGE_SUFFIXES, Images, is_image
from gpu_topsig.readers.limits import MAX_FRAMES, MAX_HELD_BYTES, MAX_IMAGE_BYTES, require_at_most
from gpu_topsig.readers.names import PICKLE
from gpu_topsig.readers.packed import ArchivePath, PackedFiles, check_held
from gpu_topsig.readers.places import Entry
from gpu_topsig.readers.video import VIDEO_SUFFIXES, TravellingFigure, Video

__all__ = ["Frames", "find", "list_files", "open_frames"]


def list_files(source: Source) -> Files:
    if isinstance(source.detail, InputError):
        return _Refused(source.detail)
    if isinstance(source.detail, ArchivePath):
        packed = PackedFiles(source.detail, is_image, check_held if source.names else _check_packed_images)
        packed.own_name = source.names[0] if source.names else ""
        return packed
    if not source.names:
        files = list_folder(source.path, is_image)
        if len(files.entries) > MAX_FRAMES or files.size > MAX_IMAGE_BYTES:
            _check_images([entry[:2] for entry in files.entries])
        return files
    files = list_named(source.path, source.names)
    for name, size, _ in files.entries:
        if not name.lower().endswith(VIDEO_SUFFIXES):
            require_at_most(name, size, MAX_HELD_BYTES, "bytes")
    return files


def _check_images(images: list[tuple[str, int]]) -> None:
    require_at_most("The folder", len(images), MAX_FRAMES, "frames")
    for name, size in images:
        require_at_most(name, size, MAX_IMAGE_BYTES, "bytes")


def _check_packed_images(images: list[tuple[str, int]]) -> None:
    _check_images(images)
    check_held(images)


class _Refused(Files):
    """A file that could not be listed. Its verdict stands for as long as the reason does."""

    def __init__(self, error: InputError) -> None:
        self._error = error

    def listing_hash(self) -> int:
        return xxhash.xxh3_64_intdigest(str(self._error).encode())

    content_hash = listing_hash

    @property
    def entries(self) -> list[Entry]:  # type: ignore[override]
        raise self._error


class Frames(NamedTuple):
    """`pictures` may be gone through more than once."""

    pictures: Iterable[np.ndarray]
    gaps: int = 0
    invertible: bool = True  # what moves in a video is the figure, be it light or dark


def open_frames(files: Files, pickle: str = "") -> Frames:
    """`pickle` is part of a name, to choose among several pickles in a folder."""
    names = [entry.name for entry in files.entries]
    first = names[0].lower() if names else ""
    if not names or first.endswith(IMAGE_SUFFIXES):
        images = Images(files)
        return Frames(images, min(images.gaps, np.iinfo(np.int32).max))
    if first.endswith(PICKLE):
        name = _choose_pickle(names, pickle)
        return Frames(read_pickle(name, files.read(name)))
    if first.endswith(VIDEO_SUFFIXES):
        names.sort(key=lambda name: name.lower().split(".")[-2] == "background")
        return Frames(TravellingFigure(*(Video(files, name) for name in names)), invertible=False)
    with files.open(names[0]) as file:
        return Frames(read_npy(names[0], file))


def _choose_pickle(names: list[str], choice: str) -> str:
    if len(names) == 1 and not choice:
        return names[0]
    fitting = [name for name in names if choice in (name, name[: -len(PICKLE)])] or [n for n in names if choice in n]
    if len(fitting) == 1:
        return fitting[0]
    listed = ", ".join(names[:8]) + ", ..." * (len(names) > 8)
    if choice:
        raise InputError(f"pickle={choice} fits {len(fitting)} of the folder's pickles, not one: {listed}.")
    raise InputError(
        f"The folder has {len(names):,} pickles: {listed}. Set pickle=NAME, with part of the name of the one "
        "that holds silhouettes, or give each sequence its own folder."
    )
