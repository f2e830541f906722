"""Files that hold files, read where they lie: what they all offer, and zip files."""

import threading
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO, Any, Generic, TypeAlias, TypeVar

from gpu_topsig.errors import InputError
from gpu_topsig.readers import places
from gpu_topsig.readers.limits import MAX_ARCHIVE_BYTES, MAX_ARCHIVE_FILES, require_at_most

# What one kind of archive needs in order to find a member again.
Location = TypeVar("Location")
# Where some bytes start and stop.
Span: TypeAlias = tuple[int, int]
# Is given files' names and sizes before they are unpacked, and raises `InputError` to refuse them.
SizeCheck: TypeAlias = Callable[[list[tuple[str, int]]], None]

ENDS_TOO_SOON = "it ends too soon"
_ZIP_ENCRYPTED = 0x1
_ZIP_UTF8 = 0x800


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
    if any(map(places.is_clutter, folders)):
        return "", ""
    if name and places.is_clutter(name):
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
