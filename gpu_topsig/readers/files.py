"""Where an input's bytes are, and how a change in them is seen. A path may be an fsspec URL.

A `Reader` finds each input as a `Source`, which travels to a worker. There it lists the source's `Files`.
"""

import io
import marshal
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from operator import attrgetter
from typing import IO, Protocol

import xxhash

from gpu_topsig.errors import InputError
from gpu_topsig.readers import paths
from gpu_topsig.readers.paths import Entry

KEPT_BYTES = 64 << 20  # an input up to this size stays in memory between hashing and decoding
HASHED_AT_ONCE = 4 << 20
NO_BYTES = 1  # the identity hash of files that hold nothing
NUMBER = re.compile(r"(\d{1,30})")  # splitting at it gives text and numbers by turns


@dataclass(frozen=True, slots=True)
class Source:
    """Where one input is, in a form that is small enough to send to a worker."""

    id: str  # its path below the data set's root, with no suffix
    path: str  # the folder that it is in, or that it is
    names: tuple[str, ...] = ()  # its files in that folder, unless it is the whole folder
    detail: tuple[str, ...] = ()  # any other names that its reader needs in order to list it, such as its cameras'

    @property
    def place(self) -> str:
        """The path by which a message names it."""
        return paths.join(self.path, *self.names[:1])


class Files:
    """The files of one input, which a method's `load` is given. Each is read once for both hashing and decoding.

    Parameters
    ----------
    folder : str
        The path or URL of the folder that they are in.
    entries : sequence of Entry
        Each file's name and size, and a number that changes when the file does.
    own_name : str, optional
        The name of the file that the input is named after, unless the input is a whole folder.

    Attributes
    ----------
    folder, own_name : str
        As given. With a `FileReader`, `files.read(files.own_name)` gives the whole input.

    Examples
    --------
    >>> np.savetxt("steps.txt", [3, 1, 4], fmt="%d")
    >>> reader = ts.FileReader((".txt",))
    >>> files = reader.list_files(reader.find(".")[0])
    >>> files.own_name
    'steps.txt'
    >>> files.read(files.own_name).decode().split()
    ['3', '1', '4']
    """

    def __init__(self, folder: str, entries: Sequence[Entry], own_name: str = "") -> None:
        self.folder = folder
        self.own_name = own_name
        self._entries = sorted(entries, key=attrgetter("name"))
        self._keeps_contents = _total_size(entries) <= KEPT_BYTES
        self._kept: dict[str, bytes] = {}
        self._digests: dict[str, bytes] | None = None

    @property
    def entries(self) -> list[Entry]:
        """Each file's `name`, `size` and `modified`, in order of name."""
        return self._entries

    @property
    def size(self) -> int:
        """How many bytes the files have in all."""
        return _total_size(self.entries)

    def read(self, name: str) -> bytes:
        """Read a whole file.

        Parameters
        ----------
        name : str
            The name of one of the `entries`.

        Returns
        -------
        bytes
            Its contents. If it cannot be read, `InputError` says why.

        Examples
        --------
        >>> FileInMemory("steps.txt", b"3 1 4").read("steps.txt")
        b'3 1 4'
        """
        if self._keeps_contents and not self._kept and paths.is_url(self.folder):
            self._kept = paths.fetch(self.folder, [entry.name for entry in self.entries])
        if name in self._kept:
            return self._kept[name]
        try:
            content = paths.read_file(f"{self.folder}/{name}")
        except OSError as error:  # `reading` is too slow to enter for every frame
            raise _unreadable(name, error) from error
        if self._keeps_contents:
            self._kept[name] = content
        return content

    def open(self, name: str) -> IO[bytes]:
        """Open a file that may be too large to hold, such as a video.

        Parameters
        ----------
        name : str
            The name of one of the `entries`.

        Returns
        -------
        binary file
            Open for reading. Close it, as `with` does.

        Examples
        --------
        >>> with FileInMemory("steps.txt", b"3 1 4").open("steps.txt") as file:
        ...     np.loadtxt(file).tolist()
        [3.0, 1.0, 4.0]
        """
        if self._keeps_contents:
            return io.BytesIO(self.read(name))
        with reading(name):
            return paths.open_file(f"{self.folder}/{name}")

    def listing_hash(self) -> int:
        """Hash the names, sizes, times and inodes. A sweep reads nothing while this stays the same."""
        names, sizes, times = zip(*self.entries, strict=True) if self.entries else ((), (), ())
        # Far quicker than text. If its format ever changed, inputs would merely be hashed once more.
        listing = marshal.dumps(("/".join(names), sizes, times), 0)
        return xxhash.xxh3_64_intdigest(listing)

    def content_hash(self) -> int:
        """Hash the names and contents. Renaming the input itself, be it a folder or a file, leaves this as it was."""
        hasher = xxhash.xxh3_64()
        for name, digest in self._digest_each().items():
            hashed_name = suffix_of(name) if name == self.own_name else name
            hasher.update(os.fsencode(hashed_name) + digest)
        return hasher.intdigest()

    def identity_hash(self) -> int:
        """Hash the contents alone. Renaming any of the files leaves this as it was."""
        digests = sorted(self._digest_each().values())
        return xxhash.xxh3_64_intdigest(b"".join(digests)) if self.size else NO_BYTES

    def _digest_each(self) -> dict[str, bytes]:
        """Each file's hash by its name, with the input's own file first."""
        if self._digests is None:
            self._digests = {
                name: xxhash.xxh3_128_digest(self.read(name)) if size <= KEPT_BYTES else self._hash_in_pieces(name)
                for name, size, _ in sorted(self.entries, key=lambda entry: entry.name != self.own_name)
            }
        return self._digests

    def _hash_in_pieces(self, name: str) -> bytes:
        hasher = xxhash.xxh3_128()
        with reading(name), self.open(name) as file:
            while piece := file.read(HASHED_AT_ONCE):
                hasher.update(piece)
        return hasher.digest()


class FileInMemory(Files):
    """An input of one file that is on no disk."""

    def __init__(self, name: str, content: bytes) -> None:
        super().__init__("", [Entry(name, len(content), 0)], own_name=name)
        self._keeps_contents = True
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
    In the body of a method's class:

    >>> reader = ts.FileReader((".csv", ".txt"))
    """

    suffixes: tuple[str, ...]

    def find(self, root: str) -> list[Source]:
        """Every file with one of the suffixes, in either case, at or below `root`. Raises if there is none."""
        return find_files(root, self.suffixes)

    def list_files(self, source: Source) -> Files:
        """The one file of a `source` that `find` gave, under its `own_name`."""
        return list_named(source.path, source.names)


def list_folder(folder: str, wanted: Callable[[str], bool]) -> Files:
    """The files directly in a folder whose names are wanted."""
    with reading(folder):
        return Files(folder, paths.describe_files(folder, wanted))


def list_named(folder: str, names: Sequence[str]) -> Files:
    """An input's own file in a folder, then any that it needs. A name may lead through subfolders."""
    with reading(folder):
        entries = [paths.describe_file(folder, name) for name in names]
    return Files(folder, entries, own_name=names[0])


def find_files(root: str, suffixes: tuple[str, ...]) -> list[Source]:
    """A source for each file at or below a path that ends, in either case, with one of these suffixes."""
    sources = []
    other_suffixes = Counter[str]()
    for folder in folders_at(root):
        for name in folder.names:
            if name.lower().endswith(suffixes):
                stem, _ = os.path.splitext(name)
                sources.append(Source(as_id(folder.below, stem), folder.path, (name,)))
            else:
                other_suffixes[suffix_of(name)] += 1
    if not sources:
        raise nothing_found(root, f"{' '.join(suffixes)} files", other_suffixes)
    return require_distinct(sources)


def folders_at(root: str) -> Iterable[paths.Folder]:
    """Every folder at or below a path. A file is given as its folder, with nothing else in it."""
    if paths.is_file(root):
        parent, name = paths.split(root)
        return [paths.Folder(parent, below="", folders=[], names=[name])]
    if paths.is_folder(root):
        return paths.walk(root)
    raise InputError(f"There is nothing at {root}.")


def require_distinct(sources: list[Source]) -> list[Source]:
    """The same sources, unless two have one id."""
    by_id: dict[str, Source] = {}
    for source in sources:
        first = by_id.setdefault(source.id, source)
        if first is not source:
            both = " and ".join(sorted([as_id(first.place), as_id(source.place)]))
            raise InputError(f"{both} would both have the id {source.id!r}. Rename or remove one.")
    return sources


def nothing_found(root: str, wanted: str, others: Counter[str]) -> InputError:
    """The error for a search that found no input. `others` counts the suffixes of what it did find."""
    there = ", ".join(f"{count:,} {suffix}" for suffix, count in others.most_common(5)) or "no files"
    return InputError(as_id(f"No sequence in {root}. Looked for {wanted}; found {there}."))


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn the system's errors into ours, while the file or folder called `name` is read."""
    try:
        yield
    except OSError as error:
        raise _unreadable(name, error) from error


def _unreadable(name: str, error: OSError) -> InputError:
    culprit = os.path.basename(error.filename) if isinstance(error.filename, str) else name
    return InputError(f"{culprit} cannot be read: {error.strerror or repr(error)}.")


def _total_size(entries: Iterable[Entry]) -> int:
    return sum(map(attrgetter("size"), entries))


def suffix_of(name: str) -> str:
    """A file's last suffix in lower case, or its whole name if it has none."""
    _, suffix = os.path.splitext(name)
    return suffix.lower() or name


def as_id(*parts: str) -> str:
    """A path as text that any store can hold, and that is the same whichever system spelled the accents."""
    path = paths.join(*parts)
    if path.isascii():
        return path
    valid_text = path.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", valid_text)


def natural_key(name: str) -> tuple[list[str | int], str]:
    """A key for sorting that puts `2.png` before `10.png`."""
    parts = NUMBER.split(name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
