"""Lists and opens what lies at a path or an fsspec URL."""

import json
import os
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import IO, Any, NamedTuple

import fsspec
import xxhash

from gpu_topsig.errors import InputError

LISTINGS_AT_ONCE = 32
_CLUTTER = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found", "Thumbs.db", "desktop.ini"})
_VERSION_KEYS = ("ETag", "etag", "LastModified", "last_modified", "mtime", "updated", "created")


class Entry(NamedTuple):
    name: str
    size: int
    modified: int  # any number that changes when the file does


class Folder(NamedTuple):
    """A folder's subfolders and files, less hidden ones and an operating system's clutter."""

    path: str
    below: str  # its path from the root, which is "" for the root itself
    folders: list[str]
    names: list[str]


def is_url(path: str) -> bool:
    return "://" in path


def is_clutter(name: str) -> bool:
    return name[0] == "." or name in _CLUTTER


def join(*parts: str) -> str:
    return "/".join(filter(None, parts))


def split(path: str) -> tuple[str, str]:
    """The folder and the name."""
    folder, _, name = path.replace(os.sep, "/").rpartition("/")
    return folder or "/", name


def file_system(url: str) -> tuple[Any, str]:
    """fsspec's file system for a path or a URL, and the path within it."""
    try:
        return fsspec.url_to_fs(url, use_listings_cache=False)  # a cached listing would hide a change
    except (ImportError, ValueError) as error:
        raise InputError(f"{url} cannot be opened: {error}") from error


def is_folder(path: str) -> bool:
    if not is_url(path):
        return os.path.isdir(path)
    system, inner = file_system(path)
    return system.isdir(inner)


def is_file(path: str) -> bool:
    if not is_url(path):
        return os.path.isfile(path)
    system, inner = file_system(path)
    return system.isfile(inner)


def open_file(path: str) -> IO[bytes]:
    if not is_url(path):
        return open(path, "rb")
    system, inner = file_system(path)
    return system.open(inner, "rb", block_size=4 << 20)


def fetch(folder: str, names: Sequence[str]) -> list[bytes | Exception]:
    """Files at a URL, all asked for at once."""
    system, inner = file_system(folder)
    whole = [None] * len(names)
    return system.cat_ranges([f"{inner}/{name}" for name in names], whole, whole, on_error="return")


def describe_file(folder: str, name: str) -> Entry:
    if not is_url(folder):
        return _local_entry(name, os.stat(f"{folder}/{name}"))
    system, inner = file_system(folder)
    return _remote_entry(name, system.info(f"{inner}/{name}"))


def describe_files(folder: str, wanted: Callable[[str], bool]) -> list[Entry]:
    if is_url(folder):
        infos = _remote_listing(folder).items()
        return [_remote_entry(name, info) for name, info in infos if info["type"] != "directory" and wanted(name)]
    with _scan(folder) as listing:  # this runs for every frame of every rerun, so it is kept lean
        entries = []
        for item in listing:
            if wanted(name := item.name) and name[0] != "." and name not in _CLUTTER:
                status = item.stat()
                if stat.S_ISREG(status.st_mode):
                    entries.append(tuple.__new__(Entry, (name, status.st_size, status.st_mtime_ns)))
                elif not stat.S_ISDIR(status.st_mode):
                    entries.append(_local_entry(name, status))
    return entries


@contextmanager
def _scan(folder: str) -> Iterator[Iterator[os.DirEntry[str]]]:
    """Through a descriptor where the system has them, so that no `stat` goes down the whole path again."""
    with ExitStack() as stack:
        handle: Any = folder
        if os.scandir in os.supports_fd:
            stack.callback(os.close, handle := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
        yield stack.enter_context(os.scandir(handle))


def _local_entry(name: str, status: os.stat_result) -> Entry:
    if not stat.S_ISREG(status.st_mode):  # reading a pipe would never end
        raise InputError(f"{name} is not an ordinary file.")
    return Entry(name, status.st_size, status.st_mtime_ns)


def _remote_entry(name: str, info: dict[str, Any]) -> Entry:
    """A server that tells no time or version has its files hashed on every run."""
    version = [str(info[key]) for key in _VERSION_KEYS if info.get(key)] or time.time_ns()
    return Entry(name, info["size"] or 0, xxhash.xxh3_64_intdigest(repr(version).encode()))


def _remote_listing(url: str) -> dict[str, dict[str, Any]]:
    system, inner = file_system(url)
    found = {info["name"].rstrip("/"): info for info in system.ls(inner, detail=True)}
    found.pop(inner.rstrip("/"), None)  # an object store's marker for the folder itself
    return {name: info for path, info in found.items() if not is_clutter(name := path.rpartition("/")[2])}


def list_names(path: str) -> tuple[list[str], list[str]]:
    """The subfolders and the files."""
    if is_url(path):
        found = _remote_listing(path)
        folders = [name for name, info in found.items() if info["type"] == "directory"]
        return folders, [name for name, info in found.items() if info["type"] != "directory"]
    folders, names = list[str](), list[str]()
    with os.scandir(path) as listing:
        for item in listing:
            if (name := item.name)[0] != "." and name not in _CLUTTER:
                try:
                    (folders if item.is_dir() else names).append(name)
                except OSError:  # a link that leads to itself
                    names.append(name)
    return folders, names


def walk(root: str) -> Iterator[Folder]:
    """Every folder at or below a root, apart from stores of ours.

    One that cannot be listed seems empty here, and gives its error when its files are asked for.
    """
    level: list[tuple[str, tuple[str, ...]]] = [("", () if is_url(root) else (os.path.realpath(root),))]
    with ThreadPoolExecutor(LISTINGS_AT_ONCE) as pool:
        while level:
            parents, level = level, []
            for start in range(0, len(parents), 1024):
                some = parents[start : start + 1024]
                folders = (pool.map if is_url(root) else map)(lambda parent: _list(root, parent[0]), some)
                for folder, (_, trees) in zip(folders, some, strict=True):
                    if "zarr.json" not in folder.names or not _is_store(folder.path):
                        yield folder
                        level += _descents(folder, trees)


def _list(root: str, below: str) -> Folder:
    path = join(root, below)
    try:
        return Folder(path, below, *list_names(path))
    except OSError as error:
        if not below:
            raise InputError(f"{root} cannot be listed: {error.strerror or error}.") from error
        return Folder(path, below, [], [])


def _descents(folder: Folder, trees: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Links are followed, but not into or above the real trees that led here, so no loop repeats a sequence."""
    for name in folder.folders:
        if not (trees and os.path.islink(f"{folder.path}/{name}")):
            yield join(folder.below, name), trees
            continue
        target = os.path.realpath(f"{folder.path}/{name}")
        if not any(_reaches(tree, target) or _reaches(target, tree) for tree in trees):
            yield join(folder.below, name), (*trees, target)


def _reaches(folder: str, path: str) -> bool:
    above = os.path.join(folder, "")
    return os.path.join(path, "").startswith(above) and not any(
        part and is_clutter(part) for part in path[len(above) :].split(os.sep)
    )


def _is_store(folder: str) -> bool:
    try:
        with open_file(f"{folder}/zarr.json") as file:
            return json.load(file)["attributes"]["format"] == "gpu_topsig"
    except (OSError, KeyError, TypeError, ValueError):
        return False


def as_url(location: str | os.PathLike[str]) -> str:
    """An absolute path or a URL, which means the same to every worker."""
    text = os.fspath(location)
    if "://" in text and not text.startswith("file://"):
        file_system(text)  # refuses a protocol that is unknown, or whose package is missing
        return text.rstrip("/")
    return os.path.abspath(os.path.expanduser(text.removeprefix("file://")))
