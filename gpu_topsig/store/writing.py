"""Opens a store for writing: takes its lease, and leaves it whole and in the present format.

The *lease* keeps a store to one writer, on file systems and object stores alike. Each would-be writer leaves a file of
its own, and then looks for others'. Of two that overlap, at least one sees the other. A holder rewrites its file every
few seconds, so silence shows that it has died.
"""

from __future__ import annotations

import errno
import json
import os
import posixpath
import random
import re
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TypedDict

import psutil
from fsspec import AbstractFileSystem

from gpu_topsig.errors import RESUME, StoreError
from gpu_topsig.methods.base import AnyMethod
from gpu_topsig.readers.paths import as_url, file_system, has_real_folders, require_bucket
from gpu_topsig.store import files
from gpu_topsig.store.erase import finish_erasure
from gpu_topsig.store.files import Lease
from gpu_topsig.store.migrate import salvaged_columns
from gpu_topsig.store.repair import Repairs, repair
from gpu_topsig.store.rewrite import Piece, remove_leftovers, rewrite
from gpu_topsig.store.root import ROOT_FILES, UNFINISHED_ROOT, Store, new_attributes, read_attributes, write_attributes

LEASE_FOLDER = "writers"
HEARTBEAT_SECONDS = 2.0
SILENCE_SECONDS = 30.0
ATTEMPTS = 3
MAX_BACKOFF_SECONDS = 0.4
LOOKS_PER_HEARTBEAT = 8
START_TOLERANCE_SECONDS = 2  # systems round the time at which a process began

# What a writer leaves if it dies while it creates a store, and what a Mac leaves in any folder.
_LEFTOVER = re.compile(rf"{LEASE_FOLDER}|{UNFINISHED_ROOT}|\.DS_Store")


@contextmanager
def open_for_writing(location: str | os.PathLike[str], method: AnyMethod) -> Iterator[tuple[Store, Lease]]:
    """Take the store's lease, and create the store if there is nothing there.

    A first run that is refused leaves nothing behind.
    """
    url = as_url(location)
    if read_attributes(url) is None:
        require_bucket(url)
        is_empty = all(map(_LEFTOVER.fullmatch, files.names_in(url)))
        if not is_empty and read_attributes(url) is None:  # another run may have created the store meanwhile
            raise StoreError(f"{url} is not empty and is not a gpu_topsig store, so it was left alone.")
    with _explaining_full_disk(url), _removed_if_left_empty(url), hold(url) as lease:
        is_new = read_attributes(url) is None
        if is_new:
            write_attributes(url, new_attributes(method.name))
        store = Store(url, method, writing=True)
        try:
            yield store, lease
        except BaseException:
            if is_new:
                _remove_root_if_unused(store)
            raise


def make_whole(store: Store, lease: Lease) -> Repairs:
    """Bring a store into the present format, mend it, and finish or clear up what a killed writer left."""
    if store.is_of_format_1:  # without checksums, it can be mended only afterwards
        _migrate(store, lease)
    repairs = repair(store)
    remove_leftovers(store)
    if store.needs_migration:
        _migrate(store, lease)
    repairs.emptied = repairs.emptied[:, finish_erasure(store, lease)]
    return repairs


def _migrate(store: Store, lease: Lease) -> None:
    columns = salvaged_columns(store.catalogue)
    rewrite(store, lease, [Piece.whole(store)], columns, attributes={}, keep_damage=store.is_of_format_1)


def _remove_root_if_unused(store: Store) -> None:
    if len(store) == 0 and not store.configurations and files.names_in(store.url) <= {*ROOT_FILES, LEASE_FOLDER}:
        for name in ROOT_FILES:
            files.delete(f"{store.url}/{name}")


@contextmanager
def _removed_if_left_empty(url: str) -> Iterator[None]:
    """Removes a local folder that was made meanwhile, unless something is in it."""
    is_new = not os.path.lexists(url)
    try:
        yield
    finally:
        if is_new:
            with suppress(OSError):
                os.rmdir(url)


@contextmanager
def _explaining_full_disk(url: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise StoreError(f"There is no room to write {url} ({error.strerror}). Free some space. {RESUME}") from error


# The lease


class Heartbeat(TypedDict):
    """What a lease's file holds."""

    host: str
    machine: str
    process: int
    time: float
    started: float  # when the process began, since a later one may take its number


@contextmanager
def hold(store_url: str) -> Iterator[Lease]:
    """Take the store's lease and keep it alive, or raise `StoreError` if another run has it."""
    lease = Lease(f"{store_url}/{LEASE_FOLDER}/{uuid.uuid4().hex}.json")
    system, path = file_system(lease.url)
    finished = threading.Event()

    def keep_alive() -> None:
        while not finished.wait(HEARTBEAT_SECONDS):
            with suppress(Exception):  # an outage may raise anything, and the heartbeat must outlast it
                lease.check()
                _write_heartbeat(system, path)

    thread = threading.Thread(target=keep_alive, daemon=True)
    try:
        _acquire(system, path, store_url)
        thread.start()
        yield lease
    finally:
        finished.set()
        if thread.is_alive():
            thread.join()
        with suppress(Exception):  # a file that is left behind falls silent
            system.rm_file(path)
            if has_real_folders(store_url):
                system.rmdir(posixpath.dirname(path))


def _acquire(system: AbstractFileSystem, path: str, store_url: str) -> None:
    for attempt in range(ATTEMPTS):
        if attempt > 0:  # two that start together both step back, and one returns first
            time.sleep(random.uniform(0, MAX_BACKOFF_SECONDS))
        if has_real_folders(store_url):
            system.makedirs(posixpath.dirname(path), exist_ok=True)
        _write_heartbeat(system, path)
        holders = _other_holders(system, path)
        if not holders:
            return
        system.rm_file(path)
    holder = f"process {holders[0]['process']} on {holders[0]['host']}"
    raise StoreError(f"{store_url} is being written by {holder}. Wait for that run, or stop it.")


def _write_heartbeat(system: AbstractFileSystem, path: str) -> None:
    heartbeat = Heartbeat(
        host=socket.gethostname(),
        machine=_machine(),
        process=os.getpid(),
        time=time.time(),
        started=psutil.Process().create_time(),
    )
    system.pipe_file(path, json.dumps(heartbeat).encode())


def _other_holders(system: AbstractFileSystem, own_path: str) -> list[Heartbeat]:
    """The other writers that are alive. The files of dead ones are removed."""
    system.invalidate_cache()
    holders = []
    for path in system.ls(posixpath.dirname(own_path), detail=False):
        if posixpath.basename(path) == posixpath.basename(own_path) or not path.endswith(".json"):
            continue
        with suppress(FileNotFoundError):  # it was released meanwhile
            holder = _living_holder(system, path)
            if holder is None:
                system.rm_file(path)
            else:
                holders.append(holder)
    return holders


def _living_holder(system: AbstractFileSystem, path: str) -> Heartbeat | None:
    """Who holds this lease, or None if they have died. One on another machine is watched for a new heartbeat."""
    deadline = time.monotonic() + SILENCE_SECONDS
    first = None
    while True:
        latest = _read_heartbeat(system, path)
        if latest is not None:
            first = first or latest
            if latest != first:
                return latest
            if latest["machine"] == _machine():
                return latest if _is_running(latest) else None
        if time.monotonic() > deadline:
            return None
        time.sleep(HEARTBEAT_SECONDS / LOOKS_PER_HEARTBEAT)


def _read_heartbeat(system: AbstractFileSystem, path: str) -> Heartbeat | None:
    """None if the file was caught in the middle of a rewrite."""
    system.invalidate_cache()
    content = system.cat_file(path)
    try:
        return json.loads(content)
    except ValueError:
        return None


def _machine() -> str:
    """Equal only where process numbers mean the same: containers can share a host's name."""
    try:
        with open("/proc/sys/kernel/random/boot_id") as boot:
            return f"{boot.read().strip()} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return socket.gethostname()


def _is_running(holder: Heartbeat) -> bool:
    try:
        process = psutil.Process(holder["process"])
        is_same_process = abs(process.create_time() - holder["started"]) < START_TOLERANCE_SECONDS
        return is_same_process and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
