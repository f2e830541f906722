"""Lists and opens what lies at a path or an fsspec URL."""

import json
import os
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Any, NamedTuple, TypeAlias

import fsspec
import xxhash

from gpu_topsig.errors import InputError

LISTINGS_AT_ONCE = 32  # of folders at a URL
LISTINGS_HELD = 1024
REMOTE_BLOCK_BYTES = 4 << 20
READ_AHEAD_BYTES = 4 << 20
_CLUTTER = frozenset({"__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found", "Thumbs.db", "desktop.ini"})
# The protocols whose paths start with a bucket, and whose folders are only the beginnings of names.
_OBJECT_STORES = frozenset({"s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "oss", "tos", "lakefs"})
# What changes whenever a file at a URL is replaced. An "mtime" does not: renaming and unpacking both keep it.
_VERSION_KEYS = ("ETag", "etag", "LastModified", "last_modified", "updated", "created")

# What fsspec says of a file or a folder. Most of the keys depend on the protocol.
_RemoteInfo: TypeAlias = dict[str, Any]


class Entry(NamedTuple):
    """A file, as a listing shows it."""

    name: str
    size: int
    modified: int  # a number that changes when the file does, or when another takes its place


class Folder(NamedTuple):
    """A folder's subfolders and files, less hidden ones and an operating system's clutter."""

    path: str
    below: str  # its path from the root, which is "" for the root itself
    folders: list[str]
    names: list[str]


# Paths


def is_url(path: str) -> bool:
    """Whether a path names a protocol, as `s3://bucket` does."""
    return "://" in path


def as_url(location: str | os.PathLike[str]) -> str:
    """An absolute path or a URL, which means the same to every worker."""
    text = os.fspath(location)
    if is_url(text) and not text.startswith("file://"):
        file_system(text)  # refuses a protocol that is unknown, or whose package is missing
        return text.rstrip("/")
    return os.path.abspath(os.path.expanduser(text.removeprefix("file://")))


def has_real_folders(path: str) -> bool:
    """Whether a folder must be made before a file is put in it, and stays when its files have gone."""
    return _protocol_of(path) not in {*_OBJECT_STORES, "memory"}


def _protocol_of(path: str) -> str:
    """Of a chain such as `simplecache::s3://bucket`, it is the last. A path on disk has none."""
    return path.rpartition("://")[0].rpartition("::")[2]


def is_clutter(name: str) -> bool:
    """Whether a file or a folder is hidden, or is one that an operating system leaves about."""
    return name[0] == "." or name in _CLUTTER


def join(*parts: str) -> str:
    """The path that is made of those parts that are not empty."""
    return "/".join(filter(None, parts))


def is_within(path: str, folder: str) -> bool:
    """Whether a path is this folder or lies below it. Every path lies below the empty one."""
    return not folder or path == folder or path.startswith(f"{folder}/")


def split(path: str) -> tuple[str, str]:
    """A path's folder and its last name."""
    folder, _, name = path.replace(os.sep, "/").rpartition("/")
    return folder or "/", name


# Opening


def file_system(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """fsspec's file system for a path or a URL, and the path within it."""
    try:
        system, path = fsspec.url_to_fs(url, use_listings_cache=False)  # a cached listing would hide a change
    except (ImportError, ValueError) as error:
        raise InputError(f"{url} cannot be opened: {error}") from error
    if "s3" in system.protocol:
        # s3fs gives up after 15 s, which a restart can take. An upload that is given up may land over a later one.
        system.read_timeout = 60
    return system, path


def require_bucket(url: str) -> None:
    """Raise if a URL leads into a bucket that its object store does not have."""
    if _protocol_of(url) not in _OBJECT_STORES:
        return
    system, inner = file_system(url)
    bucket = inner.partition("/")[0]
    if system.exists(bucket):
        return
    try:
        with suppress(PermissionError):  # a user may be allowed only a part of it
            system.ls(bucket)
    except FileNotFoundError as error:
        raise InputError(
            f"There is no bucket {bucket!r}, which {url} names. Check its name, or make it first."
        ) from error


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
    return system.open(inner, "rb", block_size=REMOTE_BLOCK_BYTES)


def read_file(path: str) -> bytes:
    """A whole file. On disk, it is quicker to read without a buffer."""
    with open_file(path) if is_url(path) else open(path, "rb", buffering=0) as file:
        return file.read()


def read_ahead(path: str) -> None:
    """Have the system start to read a file on disk, if it can, and do not wait for it."""
    if hasattr(os, "posix_fadvise") and os.path.isfile(path):
        with suppress(OSError), open(path, "rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, READ_AHEAD_BYTES, os.POSIX_FADV_WILLNEED)


def fetch(folder: str, names: Sequence[str]) -> dict[str, bytes]:
    """The contents of files at a URL, all asked for at once. Those that cannot be read are left out."""
    system, inner = file_system(folder)
    paths = [f"{inner}/{name}" for name in names]
    no_bounds = [None] * len(names)
    replies = system.cat_ranges(paths, no_bounds, no_bounds, on_error="return")
    return {name: reply for name, reply in zip(names, replies, strict=True) if isinstance(reply, bytes)}


# Listing one folder


def describe_file(folder: str, name: str) -> Entry:
    if is_url(folder):
        system, inner = file_system(folder)
        return _remote_entry(name, system.info(f"{inner}/{name}"))
    status = os.stat(f"{folder}/{name}")
    if not stat.S_ISREG(status.st_mode):
        raise _not_ordinary(name)
    return Entry(name, status.st_size, _version(status))


def describe_files(folder: str, wanted: Callable[[str], bool]) -> list[Entry]:
    """The entries of the files directly in a folder whose names are wanted."""
    if not is_url(folder):
        return _describe_local_files(folder, wanted)
    listing = _remote_listing(folder)
    return [_remote_entry(name, info) for name, info in listing.items() if not _is_directory(info) and wanted(name)]


def list_names(path: str) -> tuple[list[str], list[str]]:
    """The names of a folder's subfolders, and those of its files."""
    if not is_url(path):
        return _list_local_names(path)
    listing = _remote_listing(path)
    folders = [name for name, info in listing.items() if _is_directory(info)]
    files = [name for name, info in listing.items() if not _is_directory(info)]
    return folders, files


def _describe_local_files(folder: str, wanted: Callable[[str], bool]) -> list[Entry]:
    """This runs for every frame of every rerun, so it spares the calls to `is_clutter` and `Entry`."""
    entries = []
    with _scan(folder) as listing:
        for item in listing:
            name = item.name
            if not wanted(name) or name[0] == "." or name in _CLUTTER:
                continue
            status = item.stat()
            if stat.S_ISREG(status.st_mode):
                entries.append(tuple.__new__(Entry, (name, status.st_size, _version(status))))
            elif not stat.S_ISDIR(status.st_mode):
                raise _not_ordinary(name)
    return entries


def _list_local_names(path: str) -> tuple[list[str], list[str]]:
    """This too runs for every frame, and spares the call to `is_clutter`."""
    folders = []
    files = []
    with os.scandir(path) as listing:
        for item in listing:
            name = item.name
            if name[0] == "." or name in _CLUTTER:
                continue
            try:
                is_subfolder = item.is_dir()
            except OSError:  # a link that leads to itself
                is_subfolder = False
            if is_subfolder:
                folders.append(name)
            else:
                files.append(name)
    return folders, files


@contextmanager
def _scan(folder: str) -> Iterator[Iterator[os.DirEntry[str]]]:
    """Scan through a descriptor where the system has them, so that no `stat` goes down the whole path again."""
    if os.scandir not in os.supports_fd:
        with os.scandir(folder) as listing:
            yield listing
        return
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with os.scandir(descriptor) as listing:
            yield listing
    finally:
        os.close(descriptor)


def _version(status: os.stat_result) -> int:
    """Files from one archive may share a size and a time of modification, but not an inode and a time of change."""
    return hash((status.st_mtime_ns, status.st_ctime_ns, status.st_ino))


def _not_ordinary(name: str) -> InputError:
    """The error for a pipe or a device, which could be read for ever."""
    return InputError(f"{name} is not an ordinary file.")


def _remote_listing(url: str) -> dict[str, _RemoteInfo]:
    system, inner = file_system(url)
    listing = {}
    for info in system.ls(inner, detail=True):
        path = info["name"].rstrip("/")
        name = path.rpartition("/")[2]
        is_folder_itself = path == inner.rstrip("/")  # an object store may list a marker for it
        if not is_folder_itself and not is_clutter(name):
            listing[name] = info
    return listing


def _is_directory(info: _RemoteInfo) -> bool:
    return info["type"] == "directory"


def _remote_entry(name: str, info: _RemoteInfo) -> Entry:
    """A server that tells no version has its files hashed on every run."""
    version = [str(info[key]) for key in _VERSION_KEYS if info.get(key)] or time.time_ns()
    return Entry(name, info["size"] or 0, xxhash.xxh3_64_intdigest(repr(version).encode()))


# Walking a tree


class _Unlisted(NamedTuple):
    """A folder that the walk has reached."""

    below: str
    trees: tuple[str, ...]  # the real paths of the root and of each link that led here; none at a URL


def walk(root: str) -> Iterator[Folder]:
    """Every folder at or below a root, level by level, apart from stores of ours.

    One that cannot be listed seems empty here, and gives its error when its files are asked for.
    """
    root_trees = () if is_url(root) else (os.path.realpath(root),)
    level = [_Unlisted("", root_trees)]
    with ThreadPoolExecutor(LISTINGS_AT_ONCE) as pool:
        while level:
            next_level: list[_Unlisted] = []
            for reached, folder in zip(level, _list_level(root, level, pool), strict=True):
                if not _is_store(folder):
                    yield folder
                    next_level += _subfolders(folder, reached.trees)
            level = next_level


def _list_level(root: str, level: list[_Unlisted], pool: ThreadPoolExecutor) -> Iterator[Folder]:
    """Each folder's listing in turn. Those at a URL are asked for many at a time."""
    list_below = partial(_list_below, root)
    for start in range(0, len(level), LISTINGS_HELD):
        paths = [reached.below for reached in level[start : start + LISTINGS_HELD]]
        yield from pool.map(list_below, paths) if is_url(root) else map(list_below, paths)


def _list_below(root: str, below: str) -> Folder:
    path = join(root, below)
    try:
        return Folder(path, below, *list_names(path))
    except OSError as error:
        if not below:
            raise InputError(f"{root} cannot be listed: {error.strerror or error}.") from error
        return Folder(path, below, folders=[], names=[])


def _subfolders(folder: Folder, trees: tuple[str, ...]) -> Iterator[_Unlisted]:
    """Links are followed, but not into or above the real trees that led here, so no loop repeats a sequence."""
    for name in folder.folders:
        path = f"{folder.path}/{name}"
        below = join(folder.below, name)
        if not trees or not os.path.islink(path):
            yield _Unlisted(below, trees)
            continue
        target = os.path.realpath(path)
        if not any(_walk_reaches(tree, target) or _walk_reaches(target, tree) for tree in trees):
            yield _Unlisted(below, (*trees, target))


def _walk_reaches(start: str, path: str) -> bool:
    """Whether a path is at or below the folder `start`, with no hidden folder between them."""
    prefix = os.path.join(start, "")
    if not os.path.join(path, "").startswith(prefix):
        return False
    steps = path[len(prefix) :].split(os.sep)
    return not any(is_clutter(step) for step in steps if step)


def _is_store(folder: Folder) -> bool:
    if "zarr.json" not in folder.names:
        return False
    try:
        return json.loads(read_file(f"{folder.path}/zarr.json"))["attributes"]["format"] == "gpu_topsig"
    except (OSError, KeyError, TypeError, ValueError):
        return False
