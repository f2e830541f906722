"""Sequences of silhouettes: a folder of numbered images each."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import cv2
import numpy as np

from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers.files import Entry, Files, Source, natural_key

IMAGE_SUFFIXES = (".png", ".bmp", ".pbm", ".pgm", ".tif", ".tiff", ".jpg", ".jpeg")
_LAST_NUMBER = re.compile(r"(\d+)\D*$")


def _is_frame(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith(".")


def find(root: str) -> list[Source]:
    """Each folder that holds images is a sequence, and so is an empty one, which is then skipped."""
    if not os.path.isdir(root):
        raise InputError(f"{root} is not a folder.")
    sources, suffixes, any_frames = [], Counter[str](), False
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith(".")]
        has_frames = any(map(_is_frame, names))
        if has_frames or not (folders or names):
            below = os.path.relpath(folder, root).replace(os.sep, "/")
            sources.append(Source(os.path.basename(root) if below == "." else below, folder))
        else:
            suffixes.update(os.path.splitext(name)[1] or name for name in names)
        any_frames |= has_frames
    if not any_frames:
        there = ", ".join(f"{count} {suffix}" for suffix, count in suffixes.most_common(5)) or "no files"
        raise InputError(f"No sequence in {root}. Looked for folders of {' '.join(IMAGE_SUFFIXES)}; found {there}.")
    return sources


def list_files(source: Source) -> Files:
    with os.scandir(source.path) as listing:
        found = [(entry.name, entry.stat()) for entry in listing if _is_frame(entry.name)]
    return Files(source.path, [Entry(name, status.st_size, status.st_mtime_ns) for name, status in found])


class Frames:
    """A sequence's frames in order, decoded one at a time whenever they are gone through."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.names = sorted((entry.name for entry in files.entries), key=natural_key)
        if not self.names:
            raise EmptySequenceError("The folder has no frames.")

    @property
    def gaps(self) -> int:
        """How many numbers are missing between the first frame's and the last's."""
        numbers = [int(match[1]) for name in self.names if (match := _LAST_NUMBER.search(name))]
        return sum(max(0, later - earlier - 1) for earlier, later in pairwise(numbers))

    def __iter__(self) -> Iterator[np.ndarray]:
        for name in self.names:
            content = np.frombuffer(self.files.read(name), np.uint8)
            frame = cv2.imdecode(content, cv2.IMREAD_ANYDEPTH) if len(content) else None
            if frame is None:
                raise InputError(f"{name} ({len(content)} bytes) is not a whole image.")
            yield frame
