"""Zip and tar files, read where they lie."""

import io
import tarfile
import threading
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import IO, Any, NamedTuple

from gpu_topsig.errors import InputError
from gpu_topsig.readers import places
from gpu_topsig.readers.gzip_seeking import SeekableGzip
from gpu_topsig.readers.limits import MAX_ARCHIVE_BYTES, MAX_ARCHIVE_FILES, MAX_HELD_BYTES, require_at_most

Span = tuple[int, int]
Check = Callable[[list[tuple[str, int]]], None]  # may refuse files by name and size, before they are unpacked


class Part(NamedTuple):
    """Some files of one folder in an archive, and where in the stream they lie."""

    folder: str
    names: tuple[str, ...]  # none for all that are wanted
    spans: tuple[Span, ...] = ()


class Archive(ABC):
    """A file that holds files. Any thread may use it."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        self.name, self.file, self._lock = name, file, threading.RLock()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except InputError:
                raise
            except Exception as error:  # each library has its own ways to say so
                raise InputError(f"{self.name} is damaged or cannot be read: {error}.") from error

    @cached_property
    def folders(self) -> dict[str, dict[str, Any]]:
        """The files in each folder, less the clutter, each with what locates it."""
        folders: dict[str, dict[str, Any]] = {"": {}}
        total = 0
        with self.in_use():
            for count, (path, size, locator) in enumerate(self._members(), 1):
                total += size
                require_at_most(self.name, count, MAX_ARCHIVE_FILES, "files or more")
                require_at_most(self.name, total, MAX_ARCHIVE_BYTES, "bytes or more when unpacked")
                if (found := split_member(path)) is not None:
                    names = folders.setdefault(found[0], {})
                    if found[1]:
                        names[found[1]] = locator
        return folders

    def part(self, folder: str, names: tuple[str, ...]) -> Part:
        return Part(folder, names)

    def _folder_of(self, part: Part) -> dict[str, Any]:
        """Call this before `in_use`, as Python 3.11's `cached_property` has a lock of its own."""
        if part.folder not in self.folders or not self.folders[part.folder].keys() >= set(part.names):
            raise InputError(f"{self.name} has changed since it was listed. Run again.")
        return self.folders[part.folder]

    @abstractmethod
    def _members(self) -> Iterable[tuple[str, int, Any]]:
        """Each member's path, which for a folder ends with a slash, its size and what locates it."""

    @abstractmethod
    def read(self, part: Part, wanted: Callable[[str], bool], check: Check) -> dict[str, bytes]: ...


def split_member(path: str) -> tuple[str, str] | None:
    """The folder and the name, or None for clutter. A file that is clutter still shows that its folder is there."""
    *folders, name = path.replace("\\", "/").split("/")
    folders = [folder for folder in folders if folder not in ("", ".", "..")]
    if any(map(places.is_clutter, folders)):
        return None
    return "/".join(folders), "" if name and places.is_clutter(name) else name


class Zip(Archive):
    @cached_property
    def _zip(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(self.file)

    def _members(self) -> Iterator[tuple[str, int, Any]]:
        for info in self._zip.infolist():
            # macOS and Linux write UTF-8 without saying so, and zipfile then takes it for DOS's code page.
            unmarked = not info.flag_bits & 0x800 and info.filename == info.orig_filename
            name = info.filename.encode("cp437").decode(errors="surrogateescape") if unmarked else info.filename
            yield name, info.file_size, info

    def read(self, part: Part, wanted: Callable[[str], bool], check: Check) -> dict[str, bytes]:
        folder = self._folder_of(part)
        with self.in_use():
            infos = {name: folder[name] for name in part.names or folder if wanted(name)}
            check([(name, info.file_size) for name, info in infos.items()])
            return {name: self._unpack(info) for name, info in infos.items()}

    def _unpack(self, info: zipfile.ZipInfo) -> bytes:
        if info.flag_bits & 1:
            raise InputError(f"{self.name} has a password. Unpack it first.")
        with self._zip.open(info) as file:
            return file.read(info.file_size + 1)  # no more than it declares is inflated


class Tar(Archive):
    """Listing notes where each folder lies, so that a worker goes straight there and needs no listing."""

    NEAR = 1 << 16  # a gap that is quicker to read through than to skip

    @cached_property
    def _stream(self) -> IO[bytes]:
        compressed = self.file.read(2) == b"\x1f\x8b"
        return io.BufferedReader(SeekableGzip(self.file), 1 << 16) if compressed else self.file

    def _scan(self, start: int, stop: float) -> Iterator[tuple[tarfile.TarInfo, Span]]:
        self._stream.seek(start)
        tar: Any = tarfile.TarFile(fileobj=self._stream, encoding="utf-8")
        while start < stop and (member := tar.next()):
            tar.members.clear()
            require_at_most(f"{member.name} in {self.name}", member.size, MAX_HELD_BYTES, "bytes")
            yield member, (start, start := tar.offset)

    def _members(self) -> Iterator[tuple[str, int, Any]]:
        span = (0, 0)
        for member, span in self._scan(0, float("inf")):
            yield member.name + "/" * member.isdir(), member.size, span
        # tarfile takes a bad or missing header for the end, and gzip's checksum comes after the padding.
        self._stream.seek(span[1])
        padding = self._stream.read(1 << 24)
        if not padding or padding.strip(b"\0"):
            raise EOFError("it ends too soon")

    def part(self, folder: str, names: tuple[str, ...]) -> Part:
        spans: list[Span] = []
        for start, stop in sorted(self.folders[folder][name] for name in names or self.folders[folder]):
            spans.append((spans.pop()[0] if spans and start - spans[-1][1] < self.NEAR else start, stop))
        return Part(folder, names, tuple(spans))

    def read(self, part: Part, wanted: Callable[[str], bool], check: Check) -> dict[str, bytes]:
        contents, held = {}, 0
        with self.in_use():
            for member in (member for span in part.spans for member, _ in self._scan(*span)):
                folder, name = split_member(member.name) or ("", "")
                if folder == part.folder and name and wanted(name) and not member.isdir():
                    if not member.isreg() or member.issparse():
                        raise InputError(f"{name} in {self.name} is a link or a special file. Unpack it first.")
                    held += member.size
                    check([(name, member.size)])
                    require_at_most(f"{folder} in {self.name}", held, MAX_HELD_BYTES, "bytes or more")
                    contents[name] = self._stream.read(member.size)
            check([(name, len(content)) for name, content in contents.items()])
        return contents
