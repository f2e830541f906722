"""Where a sequence's bytes are, and how a change in them is seen. A path may be an fsspec URL."""

import io
import marshal
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from operator import itemgetter
from typing import IO, Any, Protocol

import xxhash

from gpu_topsig.errors import InputError
from gpu_topsig.readers import places
from gpu_topsig.readers.places import Entry

KEPT_BYTES = 64 << 20
_DIGITS = re.compile(r"(\d{1,30})")


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Orders `2.png` before `10.png`."""
    return [int(part) if index % 2 else part for index, part in enumerate(_DIGITS.split(name))], name


@dataclass(frozen=True, slots=True)
class Source:
    """One input, small enough to send to a worker. `id` is its path below the data set's root, with no suffix.

    `path` is a folder, and `names` are the input's files in it, unless it is the whole folder.
    """

    id: str
    path: str
    names: tuple[str, ...] = ()
    detail: Any = None  # whatever else its reader needs in order to list it, such as the way into an archive

    @property
    def place(self) -> str:
        return places.join(self.path, getattr(self.detail, "inner_path", ""), *self.names[:1])


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turns the system's errors into ours."""
    try:
        yield
    except OSError as error:
        culprit = os.path.basename(error.filename) if isinstance(error.filename, str) else name
        raise InputError(f"{culprit} cannot be read: {error.strerror or repr(error)}.") from error


class Files:
    """The files of one input, as they were listed. They are read once for both hashing and decoding."""

    own_name = ""  # the file that the input is named after

    def __init__(self, folder: str, entries: Sequence[Entry]) -> None:
        self.folder, self.entries = folder, sorted(entries, key=itemgetter(0))
        self.size = sum(map(itemgetter(1), entries))
        self._kept: dict[str, bytes] | None = {} if self.size <= KEPT_BYTES else None

    def listing_hash(self) -> int:
        """A hash of names, sizes and modification times, which needs no reading."""
        names, sizes, times = zip(*self.entries, strict=True) if self.entries else ((), (), ())
        # Far quicker than text. If its format ever changed, inputs would merely be hashed once more.
        return xxhash.xxh3_64_intdigest(marshal.dumps(("/".join(names), sizes, times), 0))

    def content_hash(self) -> int:
        """A hash of names and contents. Renaming the input itself, be it a folder or a file, leaves it as it was."""
        digest = xxhash.xxh3_64()
        for name, size, _ in sorted(self.entries, key=lambda entry: entry.name != self.own_name):
            content = xxhash.xxh3_128_digest(self.read(name)) if size <= KEPT_BYTES else self._hash_stream(name)
            digest.update(os.fsencode(suffix_of(name) if name == self.own_name else name) + content)
        return digest.intdigest()

    def _hash_stream(self, name: str) -> bytes:
        digest = xxhash.xxh3_128()
        with reading(name), self.open(name) as file:
            while piece := file.read(1 << 22):
                digest.update(piece)
        return digest.digest()

    def read(self, name: str) -> bytes:
        if self._kept == {} and places.is_url(self.folder):
            names = [entry.name for entry in self.entries]
            fetched = zip(names, places.fetch(self.folder, names), strict=True)
            self._kept = {name: content for name, content in fetched if isinstance(content, bytes)}
        if self._kept is not None and name in self._kept:
            return self._kept[name]
        path = f"{self.folder}/{name}"
        try:
            with places.open_file(path) if places.is_url(path) else open(path, "rb", buffering=0) as file:
                content = file.read()
        except OSError:
            with reading(name):  # entered late, as this runs for every frame
                raise
        if self._kept is not None:
            self._kept[name] = content
        return content

    def open(self, name: str) -> IO[bytes]:
        """For a file that may be too large to hold, such as a video."""
        if self._kept is not None:
            return io.BytesIO(self.read(name))
        with reading(name):
            return places.open_file(f"{self.folder}/{name}")


class FileInMemory(Files):
    """An input of one file that is on no disk."""

    def __init__(self, name: str, content: bytes) -> None:
        super().__init__("", [Entry(name, len(content), 0)])
        self.own_name = name
        self._kept = {name: content}


class Reader(Protocol):
    """Finds one kind of input. A module with these functions is one."""

    def find(self, root: str) -> list[Source]:
        """Every input at or below a path. Raises `InputError` if there is none."""

    def list_files(self, source: Source) -> Files:
        """The files whose contents decide this input's result."""


@dataclass(frozen=True)
class FileReader:
    """The reader of a method whose inputs are single files.

    Parameters
    ----------
    suffixes : tuple of str
        The endings of the files to take, in lower case.

    Examples
    --------
    >>> [source.id for source in FileReader((".png",)).find("topsig-demo/walks/001/nm-01")][:1]
    ['090/...']
    """

    suffixes: tuple[str, ...]

    def find(self, root: str) -> list[Source]:
        """Every such file at or below the path `root`."""
        return find_files(root, self.suffixes)

    def list_files(self, source: Source) -> Files:
        """The one file of a `source`, whose name is then the result's `own_name`."""
        return list_named(source.path, source.names)


def list_folder(folder: str, wanted: Callable[[str], bool]) -> Files:
    """The files directly in a folder whose names are wanted."""
    with reading(folder):
        return Files(folder, places.describe_files(folder, wanted))


def list_named(folder: str, names: Sequence[str]) -> Files:
    """An input's own file in a folder, then any that it needs. A name may lead through subfolders."""
    with reading(folder):
        files = Files(folder, [places.describe_file(folder, name) for name in names])
    files.own_name = names[0]
    return files


def find_files(root: str, suffixes: tuple[str, ...]) -> list[Source]:
    """A source for each file at or below a path that ends, in either case, with one of these suffixes."""
    if places.is_file(root):
        parent, name = places.split(root)
        folders: Iterable[places.Folder] = [places.Folder(parent, "", [], [name])]
    elif places.is_folder(root):
        folders = places.walk(root)
    else:
        raise InputError(f"There is nothing at {root}.")
    sources, others = [], Counter[str]()
    for folder in folders:
        for name in folder.names:
            if name.lower().endswith(suffixes):
                sources.append(Source(as_id(folder.below, os.path.splitext(name)[0]), folder.path, (name,)))
            else:
                others[suffix_of(name)] += 1
    if not sources:
        raise nothing_found(root, f"{' '.join(suffixes)} files", others)
    return require_distinct(sources)


def suffix_of(name: str) -> str:
    return os.path.splitext(name)[1].lower() or name


def as_id(*parts: str) -> str:
    """Text that any store can hold, and that is the same whichever system spelled the accents."""
    path = places.join(*parts)
    if path.isascii():
        return path
    return unicodedata.normalize("NFC", path.encode(errors="surrogateescape").decode(errors="backslashreplace"))


def require_distinct(sources: list[Source]) -> list[Source]:
    seen: dict[str, Source] = {}
    for source in sources:
        if (first := seen.setdefault(source.id, source)) is not source:
            both = " and ".join(sorted(as_id(each.place) for each in (first, source)))
            raise InputError(f"{both} would both have the id {source.id!r}. Rename or remove one.")
    return sources


def nothing_found(root: str, wanted: str, others: Counter[str]) -> InputError:
    there = ", ".join(f"{count:,} {suffix}" for suffix, count in others.most_common(5)) or "no files"
    return InputError(as_id(f"No sequence in {root}. Looked for {wanted}; found {there}."))
