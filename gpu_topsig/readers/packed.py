"""The way from a file, through any archives within it, to one sequence's files."""

from __future__ import annotations

import io
import os
import threading
import weakref
from collections.abc import Callable
from functools import lru_cache
from typing import IO, NamedTuple

import xxhash

from gpu_topsig.errors import InputError
from gpu_topsig.readers import places
from gpu_topsig.readers.archives import Archive, Check, Part, Tar, Zip
from gpu_topsig.readers.arrays import Mat, Npz
from gpu_topsig.readers.files import Files, reading
from gpu_topsig.readers.limits import MAX_HELD_BYTES, MAX_NESTING, require_at_most
from gpu_topsig.readers.places import Entry

ARCHIVES: dict[str, type[Archive]] = {".zip": Zip, ".tar.gz": Tar, ".tgz": Tar, ".tar": Tar}
CONTAINERS: dict[str, type[Archive]] = {".npz": Npz, ".mat": Mat}
_KINDS = ARCHIVES | CONTAINERS
_this_thread = threading.local()
_opening = threading.RLock()


class ArchivePath(NamedTuple):
    """Each part but the last names an archive in the one before."""

    path: str
    entry: Entry  # the outermost file as it was when listed, so that a later change is seen
    changed: int
    parts: tuple[Part, ...] = ()

    @classmethod
    def to(cls, folder: str, name: str) -> ArchivePath:
        path = places.join(folder, name)
        with reading(name):
            changed = 0 if places.is_url(path) else os.stat(path).st_ctime_ns  # which no program can set back
            return cls(path, places.describe_file(folder, name), changed)

    def then(self, part: Part) -> ArchivePath:
        return self._replace(parts=(*self.parts, part))

    @property
    def inner_path(self) -> str:
        """From the outermost file to the last part's folder."""
        steps = [step for part in self.parts[:-1] for step in (part.folder, part.names[0])]
        return places.join(*steps, self.parts[-1].folder)


def open_archive(way: ArchivePath) -> Archive:
    """The last few stay open, as does each thread's own, since a batch's sequences are neighbours."""
    if getattr(_this_thread, "way", None) != way:
        with _opening:
            _this_thread.archive, _this_thread.way = _open(way), way
    return _this_thread.archive


@lru_cache(maxsize=4)
def _open(way: ArchivePath) -> Archive:
    name = way.parts[-1].names[0] if way.parts else way.entry.name
    kind = next(kind for suffix, kind in _KINDS.items() if name.lower().endswith(suffix))
    if not way.parts:
        with reading(name):
            file = places.open_file(way.path)
    elif len(way.parts) + (kind in ARCHIVES.values()) > MAX_NESTING:
        raise InputError(f"{name} lies within {len(way.parts)} archives; the limit is {MAX_NESTING} in all.")
    else:
        outer = _open(way._replace(parts=way.parts[:-1]))
        file = io.BytesIO(outer.read(way.parts[-1], name.__eq__, check_held)[name])
    archive = kind(name, file)
    weakref.finalize(archive, file.close)
    return archive


def check_held(files: list[tuple[str, int]]) -> None:
    if files:
        name = files[0][0] if len(files) == 1 else f"The sequence of {files[0][0]}"
        require_at_most(name, sum(size for _, size in files), MAX_HELD_BYTES, "bytes")


class PackedFiles(Files):
    """Their stamp is the archive's, and their digest is the one that they would have if unpacked."""

    def __init__(self, way: ArchivePath, wanted: Callable[[str], bool], check: Check = check_held) -> None:
        self.folder, self._way, self._check = places.join(way.path, way.inner_path), way, check
        self._wanted = way.parts[-1].names.__contains__ if way.parts[-1].names else wanted
        self._kept = None

    def listing_hash(self) -> int:
        return xxhash.xxh3_64_intdigest(repr((*self._way.entry, self._way.parts)).encode())

    @property
    def _contents(self) -> dict[str, bytes]:
        if self._kept is None:  # in Python 3.11 a `cached_property` would make all threads take turns
            archive = open_archive(self._way._replace(parts=self._way.parts[:-1]))
            self._kept = archive.read(self._way.parts[-1], self._wanted, self._check)
        return self._kept

    @property
    def entries(self) -> list[Entry]:  # type: ignore[override]
        return sorted(Entry(name, len(content), 0) for name, content in self._contents.items())

    def read(self, name: str) -> bytes:
        return self._contents[name]

    def open(self, name: str) -> IO[bytes]:
        return io.BytesIO(self._contents[name])
