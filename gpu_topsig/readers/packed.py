"""Inputs inside archives: the path from a file, through any archives within it, to one sequence's files."""

from __future__ import annotations

import io
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, NamedTuple

import xxhash

from gpu_topsig.errors import InputError
from gpu_topsig.readers import paths
from gpu_topsig.readers.archives import AnyArchive, Part, SizeCheck, Tar, Zip
from gpu_topsig.readers.arrays import Mat, Npz
from gpu_topsig.readers.files import Files, Source, reading
from gpu_topsig.readers.limits import MAX_HELD_BYTES, MAX_NESTING, require_at_most
from gpu_topsig.readers.paths import Entry

# By suffix: the archives, which hold any files, and the containers, which hold arrays.
ARCHIVES: dict[str, type[AnyArchive]] = {".zip": Zip, ".tar.gz": Tar, ".tgz": Tar, ".tar": Tar}
CONTAINERS: dict[str, type[AnyArchive]] = {".npz": Npz, ".mat": Mat}

OPEN_ARCHIVES = 4

_this_thread = threading.local()
_opening = threading.RLock()


class ArchivePath(NamedTuple):
    """A file, and the parts that lead into it. Each part but the last names an archive in the one before."""

    path: str
    entry: Entry  # the outermost file as it was when listed, so that a later change is seen
    parts: tuple[Part, ...] = ()

    @classmethod
    def to(cls, folder: str, name: str) -> ArchivePath:
        """The path to an archive that lies in a folder."""
        path = paths.join(folder, name)
        with reading(name):
            return cls(path, paths.describe_file(folder, name))

    def then(self, part: Part) -> ArchivePath:
        """This path, continued to a part of the archive that it leads to."""
        return self._replace(parts=(*self.parts, part))

    @property
    def parent(self) -> ArchivePath:
        """The path to the archive that holds the last part."""
        return self._replace(parts=self.parts[:-1])

    @property
    def inner_path(self) -> str:
        """The text of the path from the outermost file to the last part's folder."""
        archives = [paths.join(part.folder, part.names[0]) for part in self.parts[:-1]]
        return paths.join(*archives, self.parts[-1].folder)


@dataclass(frozen=True, slots=True, kw_only=True)
class PackedSource(Source):
    """An input inside an archive. Its `path` is that of the outermost file."""

    archive_path: ArchivePath

    @property
    def place(self) -> str:
        return paths.join(self.path, self.archive_path.inner_path, *self.names[:1])


def open_archive(archive_path: ArchivePath) -> AnyArchive:
    """The archive at a path. The last few stay open, as does each thread's own: a batch's inputs are neighbours."""
    if getattr(_this_thread, "archive_path", None) != archive_path:
        with _opening:
            _this_thread.archive = _open(archive_path)
            _this_thread.archive_path = archive_path
    return _this_thread.archive


@lru_cache(maxsize=OPEN_ARCHIVES)
def _open(archive_path: ArchivePath) -> AnyArchive:
    if archive_path.parts:
        name = archive_path.parts[-1].names[0]
        file = _unpack_inner_archive(archive_path, name)
    else:
        name = archive_path.entry.name
        with reading(name):
            file = paths.open_file(archive_path.path)
    classes = ARCHIVES | CONTAINERS
    suffix = next(suffix for suffix in classes if name.lower().endswith(suffix))
    archive = classes[suffix](name, file)
    weakref.finalize(archive, file.close)
    return archive


def _unpack_inner_archive(archive_path: ArchivePath, name: str) -> IO[bytes]:
    """An archive within another, held whole. A container does not count towards the limit on nesting."""
    outer_archives = len(archive_path.parts)
    nesting = outer_archives + 1 if name.lower().endswith(tuple(ARCHIVES)) else outer_archives
    if nesting > MAX_NESTING:
        raise InputError(f"{name} lies within {outer_archives} archives; the limit is {MAX_NESTING} in all.")
    outer = _open(archive_path.parent)
    contents = outer.read(archive_path.parts[-1], lambda other: other == name, check_held)
    return io.BytesIO(contents[name])


def check_held(files: list[tuple[str, int]]) -> None:
    """Raise `InputError` if files of these names and sizes are too large to hold at once."""
    if not files:
        return
    first_name, _ = files[0]
    described = first_name if len(files) == 1 else f"The sequence of {first_name}"
    require_at_most(described, sum(size for _, size in files), MAX_HELD_BYTES, "bytes")


class PackedFiles(Files):
    """The files that the last part of a path names or, if it names none, the `wanted` ones in its folder.

    Their listing hash follows the archive's, and their content hash is the one that they would have if unpacked.
    """

    def __init__(self, archive_path: ArchivePath, wanted: Callable[[str], bool], check: SizeCheck = check_held) -> None:
        names = archive_path.parts[-1].names
        folder = paths.join(archive_path.path, archive_path.inner_path)
        super().__init__(folder, [], own_name=names[0] if names else "")
        self._archive_path = archive_path
        self._wanted = (lambda name: name in names) if names else wanted
        self._check = check
        self._unpacked: dict[str, bytes] | None = None

    @property
    def entries(self) -> list[Entry]:
        return sorted(Entry(name, len(content), 0) for name, content in self._contents().items())

    def read(self, name: str) -> bytes:
        return self._contents()[name]

    def open(self, name: str) -> IO[bytes]:
        return io.BytesIO(self.read(name))

    def listing_hash(self) -> int:
        listing = (*self._archive_path.entry, self._archive_path.parts)
        return xxhash.xxh3_64_intdigest(repr(listing).encode())

    def _contents(self) -> dict[str, bytes]:
        if self._unpacked is None:  # in Python 3.11 a `cached_property` would make all threads take turns
            archive = open_archive(self._archive_path.parent)
            self._unpacked = archive.read(self._archive_path.parts[-1], self._wanted, self._check)
        return self._unpacked
