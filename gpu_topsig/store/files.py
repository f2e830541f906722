"""Reads and writes a store's files, on a disk or at a URL, and sees when one is damaged.

On a disk, a file is replaced in one step, without hard links, which some file systems lack. A server that stops
answering is waited for, so that its restart does not end a sweep. A chunk ends with its CRC-32C, and a metadata file
has a hash among its attributes.
"""

from __future__ import annotations

import errno
import json
import os
import posixpath
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import google_crc32c
import xxhash

from gpu_topsig.errors import StoreError, TopsigError
from gpu_topsig.readers.paths import file_system, has_real_folders, is_url

OUTAGE_SECONDS = 120.0
RETRY_SECONDS = 1.0
REQUESTS_AT_ONCE = 16

METADATA_FILE = "zarr.json"
CHECKSUM = "checksum"
CRC_BYTES = 4

MISSING = "it is missing"
ALTERED = "it does not match its checksum"
STALE = "it is from another time than the files beside it"

Document: TypeAlias = dict[str, Any]  # what a metadata file holds
Item = TypeVar("Item")
Result = TypeVar("Result")


class DamageError(StoreError):
    """A file of a store is lost or altered."""


def damage_error(url: str, problem: str) -> DamageError:
    return DamageError(
        f"{url} is damaged: {problem}. Restore it from a copy, or repeat the run that filled the store, which mends "
        "what its inputs allow."
    )


@dataclass(frozen=True)
class Lease:
    """The right to write to a store, for as long as the file at `url` exists. It can be sent to a worker."""

    url: str

    def check(self) -> None:
        """Every write starts here, so that the leftover tasks of a dead run cannot touch a live one's work."""
        if read(self.url) is None:
            raise StoreError("This run no longer holds the store: it has ended, or another has taken over.")


def read(url: str) -> bytes | None:
    """A file's contents, or None if there is no such file."""
    return _patiently(url, lambda: _read(url))


def read_once(url: str) -> bytes | None:
    """The same, without waiting for a server that may never have been there."""
    try:
        return _read(url)
    except (OSError, TopsigError):
        raise
    except Exception as error:  # each protocol has its own errors for a server or credentials that are not there
        raise StoreError(f"{url} could not be reached: {error}") from error


def _read(url: str) -> bytes | None:
    try:
        if not is_url(url):
            return Path(url).read_bytes()
        system, path = file_system(url)
        return system.cat_file(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def write(url: str, content: bytes) -> None:
    """Make or replace a file, with any folders that it needs."""
    if is_url(url):
        system, path = file_system(url)
        if has_real_folders(url):
            _patiently(url, lambda: system.makedirs(posixpath.dirname(path), exist_ok=True))
        _patiently(url, lambda: system.pipe_file(path, content))
        return
    target = Path(url)
    target.parent.mkdir(parents=True, exist_ok=True)
    unfinished = target.with_suffix(f".{uuid.uuid4().hex}.partial")
    try:
        unfinished.write_bytes(content)
        os.replace(unfinished, target)
    finally:
        unfinished.unlink(missing_ok=True)


def sync(url: str, paths: Iterable[str] = ()) -> None:
    """Wait until a folder's list of names is on the disk, and all that is at these paths in it.

    A server answers for whatever it has accepted.
    """
    if is_url(url):
        return
    found = {Path(url)}
    for path in paths:
        top = Path(url, path)
        found |= {top.parent, top, *top.rglob("*")}
    for_each(_sync_one, sorted(found))


def _sync_one(path: Path) -> None:
    is_windows = os.name == "nt"  # which syncs no folder, and only those files that are open for writing
    if is_windows and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDWR if is_windows else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # which some network file systems say of folders
            raise
    finally:
        os.close(descriptor)


def delete(url: str) -> None:
    """Delete a file, or a folder with all that is in it, if there is one."""
    with suppress(FileNotFoundError):
        if is_url(url):
            _patiently(url, lambda: _delete_at_url(url))
        elif os.path.isdir(url):
            shutil.rmtree(url)
        else:
            os.remove(url)


def _delete_at_url(url: str) -> None:
    """fsspec's own `rm` would take brackets in a name for a pattern."""
    system, path = file_system(url)
    for file in system.find(path):
        system.rm_file(file)
    if has_real_folders(url) and system.isdir(path):
        for folder, _, _ in reversed(list(system.walk(path))):
            system.rmdir(folder)


def names_in(url: str) -> set[str]:
    """The names of the files and folders in a folder."""
    system, path = file_system(url)
    try:
        entries = _patiently(url, lambda: system.ls(path, detail=False))
    except FileNotFoundError:
        return set()
    return {posixpath.basename(entry.rstrip("/")) for entry in entries}


def for_each(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Call a function that waits for files, on several items at a time."""
    if len(items) < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(function, items))


def _patiently(url: str, request: Callable[[], Result]) -> Result:
    if not is_url(url):
        return request()
    started = time.monotonic()
    while True:
        try:
            return request()
        except (FileNotFoundError, PermissionError, NotImplementedError):
            raise
        except Exception as error:  # each protocol has its own errors for a lost connection
            if time.monotonic() > started + OUTAGE_SECONDS:
                raise StoreError(f"{url} could not be reached for {OUTAGE_SECONDS:.0f} s: {error}") from error
            time.sleep(RETRY_SECONDS)


# Checksums


def is_whole_chunk(content: bytes) -> bool:
    """Whether a chunk's last bytes are the checksum of the others, as Zarr's codec `crc32c` writes it."""
    data, checksum = content[:-CRC_BYTES], content[-CRC_BYTES:]
    return bool(data) and google_crc32c.value(data) == int.from_bytes(checksum, "little")


def is_whole_document(document: Document) -> bool:
    """Whether a document has a checksum, and matches it."""
    return document["attributes"].get(CHECKSUM) == with_checksum(document)["attributes"][CHECKSUM]


def with_checksum(document: Document) -> Document:
    """The document with a hash of all the rest of it among its attributes."""
    attributes = {name: value for name, value in document["attributes"].items() if name != CHECKSUM}
    return document | {"attributes": attributes | {CHECKSUM: hash_json(document | {"attributes": attributes})}}


def hash_json(value: object) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(value, sort_keys=True).encode())


def parse_document(content: bytes | None) -> Document | None:
    """What a metadata file holds, or None if that is not JSON with attributes."""
    try:
        document = json.loads(content or b"")
        return document if isinstance(document["attributes"], dict) else None
    except (KeyError, TypeError, ValueError):
        return None


def write_document(url: str, document: Document) -> None:
    write(url, json.dumps(with_checksum(document), indent=2).encode())


def group_document(attributes: Document) -> Document:
    """The metadata of a Zarr group."""
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}
