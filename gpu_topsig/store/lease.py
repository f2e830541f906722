"""Keeps a store to one writer, on file systems and object stores alike.

Each would-be writer leaves a file of its own, and then looks for others'. Of two that overlap, at least
one sees the other. A holder rewrites its file every few seconds, so silence shows that it has died.
"""

from __future__ import annotations

import json
import os
import posixpath
import random
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TypedDict

import psutil
from fsspec import AbstractFileSystem

from gpu_topsig.errors import StoreError
from gpu_topsig.readers.places import file_system, has_real_folders
from gpu_topsig.store.files import read

FOLDER = "writers"
HEARTBEAT_SECONDS = 2.0
SILENCE_SECONDS = 30.0
ATTEMPTS = 3
MAX_BACKOFF_SECONDS = 0.4


class Heartbeat(TypedDict):
    """What a lease's file holds."""

    host: str
    machine: str
    process: int
    time: float
    started: float  # when the process began, since a later one may take its number


@dataclass(frozen=True)
class Lease:
    """The right to write to a store, for as long as the file at `url` exists. It can be sent to a worker."""

    url: str

    def check(self) -> None:
        """Every write starts here, so that the leftover tasks of a dead run cannot touch a live one's work."""
        if read(self.url) is None:
            raise StoreError("This run no longer holds the store: it has ended, or another has taken over.")


@contextmanager
def hold(store_url: str) -> Iterator[Lease]:
    """Take the store's lease and keep it alive, or raise `StoreError` if another run has it."""
    lease = Lease(f"{store_url}/{FOLDER}/{uuid.uuid4().hex}.json")
    files, path = file_system(lease.url)
    finished = threading.Event()

    def keep_alive() -> None:
        while not finished.wait(HEARTBEAT_SECONDS):
            with suppress(Exception):  # an outage may raise anything, and the heartbeat must outlast it
                lease.check()
                _write_heartbeat(files, path)

    thread = threading.Thread(target=keep_alive, daemon=True)
    try:
        _acquire(files, path, store_url)
        thread.start()
        yield lease
    finally:
        finished.set()
        if thread.is_alive():
            thread.join()
        _release(files, path, store_url)


def _acquire(files: AbstractFileSystem, path: str, store_url: str) -> None:
    for attempt in range(ATTEMPTS):
        if attempt > 0:  # two that start together both step back, and one returns first
            time.sleep(random.uniform(0, MAX_BACKOFF_SECONDS))
        if has_real_folders(store_url):
            files.makedirs(posixpath.dirname(path), exist_ok=True)
        _write_heartbeat(files, path)
        holders = _other_holders(files, path)
        if not holders:
            return
        files.rm_file(path)
    holder = f"process {holders[0]['process']} on {holders[0]['host']}"
    raise StoreError(f"{store_url} is being written by {holder}. Wait for that run, or stop it.")


def _release(files: AbstractFileSystem, path: str, store_url: str) -> None:
    with suppress(Exception):  # a file that is left behind falls silent
        files.rm_file(path)
        if has_real_folders(store_url):
            files.rmdir(posixpath.dirname(path))


def _write_heartbeat(files: AbstractFileSystem, path: str) -> None:
    heartbeat = Heartbeat(
        host=socket.gethostname(),
        machine=_machine(),
        process=os.getpid(),
        time=time.time(),
        started=psutil.Process().create_time(),
    )
    files.pipe_file(path, json.dumps(heartbeat).encode())


def _other_holders(files: AbstractFileSystem, own_path: str) -> list[Heartbeat]:
    """The other writers that are alive. The files of dead ones are removed."""
    files.invalidate_cache()
    holders = []
    for path in files.ls(posixpath.dirname(own_path), detail=False):
        if posixpath.basename(path) == posixpath.basename(own_path) or not path.endswith(".json"):
            continue
        with suppress(FileNotFoundError):  # it was released meanwhile
            holder = _living_holder(files, path)
            if holder is None:
                files.rm_file(path)
            else:
                holders.append(holder)
    return holders


def _living_holder(files: AbstractFileSystem, path: str) -> Heartbeat | None:
    """Who holds this lease, or None if they have died. One on another machine is watched for a new heartbeat."""
    deadline = time.monotonic() + SILENCE_SECONDS
    first = None
    while True:
        latest = _read_heartbeat(files, path)
        if latest is not None:
            first = first or latest
            if latest != first:
                return latest
            if latest["machine"] == _machine():
                return latest if _is_running(latest) else None
        if time.monotonic() > deadline:
            return None
        time.sleep(HEARTBEAT_SECONDS / 8)


def _read_heartbeat(files: AbstractFileSystem, path: str) -> Heartbeat | None:
    """None if the file was caught in the middle of a rewrite."""
    files.invalidate_cache()
    content = files.cat_file(path)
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
        is_same_process = abs(process.create_time() - holder["started"]) < 2
        return is_same_process and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
