"""Files that hold files, read where they lie: zip files, and tar files that are plain or gzipped."""

import gzip
import io
import math
import tarfile
import threading
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace
from typing import IO, Any, Generic, TypeAlias, TypeVar, cast

from gpu_topsig.errors import InputError
from gpu_topsig.readers import paths
from gpu_topsig.readers.limits import MAX_ARCHIVE_BYTES, MAX_ARCHIVE_FILES, MAX_HELD_BYTES, require_at_most

Location = TypeVar("Location")  # what one kind of archive needs in order to find a member again
Span: TypeAlias = tuple[int, int]  # where some bytes start and stop
# Is given files' names and sizes before they are unpacked, and raises `InputError` to refuse them.
SizeCheck: TypeAlias = Callable[[list[tuple[str, int]]], None]

ENDS_TOO_SOON = "it ends too soon"
_ZIP_ENCRYPTED = 0x1
_ZIP_UTF8 = 0x800
_GZIP_MAGIC = b"\x1f\x8b"

SMALL_GAP = 1 << 16  # bytes that are quicker to read through than to skip
MAX_PADDING = 1 << 24  # how much is read after the last member

# A gzip's index keeps 32 kB at each seek point, so a larger tar has its points further apart.
SEEK_POINTS = 1024
MIN_SPACING = 1 << 18
MAX_SPACING = 1 << 26  # indexed_gzip's working buffers are four times the spacing


@dataclass(frozen=True, slots=True)
class Part:
    """Some files of one folder in an archive. Its `repr` goes into listing hashes, which stores keep."""

    folder: str
    names: tuple[str, ...]  # if empty, every file that the reader wants
    spans: tuple[Span, ...] = ()  # where they lie in a tar
    tar_size: int = field(default=0, repr=False)  # of the whole tar, uncompressed


class Archive(ABC, Generic[Location]):
    """A file that holds files. Any thread may use it."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        self.name = name
        self.file = file
        self._lock = threading.RLock()

    @cached_property
    def folders(self) -> dict[str, dict[str, Location]]:
        """For each folder, its files by name, with where each one is. Clutter is left out."""
        folders: dict[str, dict[str, Location]] = {"": {}}
        total_size = 0
        with self._in_use():
            for count, (path, size, location) in enumerate(self._members(), 1):
                total_size += size
                require_at_most(self.name, count, MAX_ARCHIVE_FILES, "files or more")
                require_at_most(self.name, total_size, MAX_ARCHIVE_BYTES, "bytes or more when unpacked")
                folder, name = split_member(path)
                files = folders.setdefault(folder, {})
                if name:
                    files[name] = location
        return folders

    def part(self, folder: str, names: tuple[str, ...]) -> Part:
        """What `read` needs in order to find these files of a folder or, with no `names`, all of them."""
        return Part(folder, names)

    @abstractmethod
    def read(self, part: Part, wanted: Callable[[str], bool], check: SizeCheck) -> dict[str, bytes]:
        """The contents, by name, of those files of a part that are `wanted`, if `check` allows their sizes."""

    @abstractmethod
    def _members(self) -> Iterable[tuple[str, int, Location]]:
        """Each member's path, size and location. A folder's path ends with a slash."""

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        """Keep other threads out, and report any library's complaint as damage to this archive."""
        with self._lock:
            try:
                yield
            except InputError:
                raise
            except Exception as error:  # each library has its own ways to say so
                raise InputError(f"{self.name} is damaged or cannot be read: {error}.") from error

    def _files_of(self, part: Part) -> dict[str, Location]:
        """The files in a part's folder. Call it before `_in_use`: Python 3.11's `cached_property` also locks."""
        files = self.folders.get(part.folder)
        if files is None or any(name not in files for name in part.names):
            raise InputError(f"{self.name} has changed since it was listed. Run again.")
        return files


AnyArchive: TypeAlias = Archive[Any]


def split_member(path: str) -> tuple[str, str]:
    """A member's folder and name. The name is empty for a folder and for clutter, and both are within clutter."""
    *steps, name = path.replace("\\", "/").split("/")
    folders = [step for step in steps if step not in ("", ".", "..")]
    if any(map(paths.is_clutter, folders)):
        return "", ""
    if name and paths.is_clutter(name):
        name = ""  # it still shows that its folder is there
    return "/".join(folders), name


class Zip(Archive[zipfile.ZipInfo]):
    """A zip file, whose own directory says where each member is."""

    def read(self, part: Part, wanted: Callable[[str], bool], check: SizeCheck) -> dict[str, bytes]:
        files = self._files_of(part)
        names = part.names or files
        with self._in_use():
            chosen = {name: files[name] for name in names if wanted(name)}
            check([(name, member.file_size) for name, member in chosen.items()])
            return {name: self._unpack(member) for name, member in chosen.items()}

    @cached_property
    def _zip(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(self.file)

    def _members(self) -> Iterable[tuple[str, int, zipfile.ZipInfo]]:
        for member in self._zip.infolist():
            yield _path_in_zip(member), member.file_size, member

    def _unpack(self, member: zipfile.ZipInfo) -> bytes:
        if member.flag_bits & _ZIP_ENCRYPTED:
            raise InputError(f"{self.name} has a password. Unpack it first.")
        with self._zip.open(member) as file:
            return file.read(member.file_size + 1)  # no more than it declares is inflated


def _path_in_zip(member: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 without saying so, and zipfile then takes it for DOS's code page."""
    if member.flag_bits & _ZIP_UTF8 or member.filename != member.orig_filename:
        return member.filename
    return member.filename.encode("cp437").decode(errors="surrogateescape")


class Tar(Archive[Span]):
    """A tar file. A member's location is the span of its header and contents.

    A tar has no directory. So it is read through once to list it, and each `Part` notes where its files lie.
    A worker then goes straight there, and needs no listing of its own.
    """

    def __init__(self, name: str, file: IO[bytes]) -> None:
        super().__init__(name, file)
        self._size = 0  # uncompressed, once it has been listed
        self._seekable: IO[bytes] | None = None

    def part(self, folder: str, names: tuple[str, ...]) -> Part:
        files = self.folders[folder]
        spans = sorted(files[name] for name in names or files)
        return Part(folder, names, _merge_near(spans), self._size)

    def read(self, part: Part, wanted: Callable[[str], bool], check: SizeCheck) -> dict[str, bytes]:
        contents = {}
        held = 0
        with self._in_use():
            stream = self._stream_for_seeking(part.tar_size)
            for name, member in self._files_in(stream, part, wanted):
                held += member.size
                check([(name, member.size)])
                require_at_most(f"{part.folder} in {self.name}", held, MAX_HELD_BYTES, "bytes or more")
                contents[name] = stream.read(member.size)
                if len(contents[name]) < member.size:
                    raise EOFError(ENDS_TOO_SOON)
            check([(name, len(content)) for name, content in contents.items()])
        return contents

    def _files_in(
        self, stream: IO[bytes], part: Part, wanted: Callable[[str], bool]
    ) -> Iterator[tuple[str, tarfile.TarInfo]]:
        """Each wanted file of a part, with the stream left at the start of its contents."""
        for start, stop in part.spans:
            for member, _ in self._scan(stream, start, stop):
                folder, name = split_member(member.name)
                if folder != part.folder or not name or not wanted(name) or member.isdir():
                    continue
                if not member.isreg() or member.issparse():
                    raise InputError(f"{name} in {self.name} is a link or a special file. Unpack it first.")
                yield name, member

    def _members(self) -> Iterator[tuple[str, int, Span]]:
        stream = self.file
        if self._is_gzipped():  # Python's own gzip builds no index, and it refuses a stream that is cut short
            stream = io.BufferedReader(cast(io.RawIOBase, gzip.GzipFile(fileobj=self.file, mode="rb")), SMALL_GAP)
        try:
            for member, span in self._scan(stream, 0, math.inf):
                path = f"{member.name}/" if member.isdir() else member.name
                _, self._size = span
                yield path, member.size, span
            _require_padding(stream, self._size)
        except EOFError as error:
            raise EOFError(ENDS_TOO_SOON) from error

    def _scan(self, stream: IO[bytes], start: int, stop: float) -> Iterator[tuple[tarfile.TarInfo, Span]]:
        """Each member that begins from `start` up to `stop`, with its span."""
        stream.seek(start)
        tar = tarfile.TarFile(fileobj=stream, encoding="utf-8")
        while start < stop:
            member = tar.next()
            if member is None and stop == math.inf:
                return
            if member is None:  # it was cut since it was listed
                raise EOFError(ENDS_TOO_SOON)
            tar.members.clear()  # type: ignore[attr-defined]  # or tarfile would keep millions of them
            require_at_most(f"{member.name} in {self.name}", member.size, MAX_HELD_BYTES, "bytes")
            yield member, (start, tar.offset)
            start = tar.offset

    def _is_gzipped(self) -> bool:
        self.file.seek(0)
        start = self.file.read(len(_GZIP_MAGIC))
        self.file.seek(0)
        return start == _GZIP_MAGIC

    def _stream_for_seeking(self, tar_size: int) -> IO[bytes]:
        if self._seekable is None:
            self._seekable = _index_gzip(self.file, tar_size) if self._is_gzipped() else self.file
        return self._seekable


def _index_gzip(file: IO[bytes], size: int) -> IO[bytes]:
    """Random access to a gzip that holds `size` bytes. Its index grows as far as it is read."""
    from indexed_gzip import IndexedGzipFile

    spacing = min(max(size // SEEK_POINTS, MIN_SPACING), MAX_SPACING)
    # Given a descriptor, indexed_gzip would move it without the knowledge of the file's own buffer.
    no_descriptor = SimpleNamespace(read=file.read, seek=file.seek, tell=file.tell, seekable=file.seekable)
    return IndexedGzipFile(fileobj=no_descriptor, spacing=spacing, buffer_size=spacing, readbuf_size=SMALL_GAP)


def _require_padding(stream: IO[bytes], end: int) -> None:
    """A whole tar ends with zeros, and gzip's checksum comes after them. tarfile stops quietly at any bad header."""
    stream.seek(end)
    padding = stream.read(MAX_PADDING)
    if not padding or padding.strip(b"\0"):
        raise EOFError(ENDS_TOO_SOON)


def _merge_near(spans: list[Span]) -> tuple[Span, ...]:
    """Sorted spans, with those that only a small gap parts made into one."""
    merged: list[Span] = []
    previous_stop = -SMALL_GAP
    for start, stop in spans:
        if start - previous_stop < SMALL_GAP:
            start, _ = merged.pop()
        merged.append((start, stop))
        previous_stop = stop
    return tuple(merged)
