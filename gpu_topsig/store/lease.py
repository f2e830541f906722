"""Keeps a store to one writer, on file systems and object stores alike.

Each would-be writer leaves a file of its own, and then looks for others'. Of two that overlap, at least
one sees the other. A holder rewrites its file every few seconds, so silence shows that it has died.
"""

from __future__ import annotations

import json
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import fsspec
import psutil

from gpu_topsig.errors import StoreError

FOLDER = "writers"
HEARTBEAT_SECONDS = 2.0
SILENCE_SECONDS = 30.0


@dataclass(frozen=True)
class Lease:
    url: str

    def check(self) -> None:
        """Every write starts here, so that the leftover tasks of a dead run cannot touch a live one's work."""
        files, path = fsspec.url_to_fs(self.url)
        files.invalidate_cache()
        if not files.exists(path):
            raise StoreError("This run no longer holds the store: it has ended, or another has taken over.")


@contextmanager
def hold(store_url: str) -> Iterator[Lease]:
    lease = Lease(f"{store_url}/{FOLDER}/{uuid.uuid4().hex}.json")
    files, path = fsspec.url_to_fs(lease.url)
    finished = threading.Event()

    def keep_alive() -> None:
        while not finished.wait(HEARTBEAT_SECONDS):
            with suppress(OSError, StoreError):
                lease.check()
                _sign(files, path)

    heart = threading.Thread(target=keep_alive, daemon=True)
    try:
        _acquire(files, path, store_url)
        heart.start()
        yield lease
    finally:
        finished.set()
        if heart.is_alive():
            heart.join()
        with suppress(OSError):
            files.rm_file(path)
            if "file" in files.protocol:
                files.rmdir(path.rpartition("/")[0])


def _acquire(files: Any, path: str, store_url: str) -> None:
    folder = path.rpartition("/")[0]
    for attempts_left in (2, 1, 0):
        _sign(files, path)
        files.invalidate_cache()
        rivals = [other for other in files.ls(folder, detail=False) if other.endswith(".json") and other != path]
        holders = [holder for rival in rivals if (holder := _living_holder(files, rival))]
        if not holders:
            return
        files.rm_file(path)
        if attempts_left:  # two that start together both step back, and one returns first
            time.sleep(random.uniform(0, 0.4))
    raise StoreError(f"{store_url} is being written by {holders[0]}. Wait for that run, or stop it.")


def _sign(files: Any, path: str) -> None:
    signature = {
        "host": socket.gethostname(),
        "machine": _machine(),
        "process": os.getpid(),
        "time": time.time(),
    }
    if "file" in files.protocol:
        files.makedirs(path.rpartition("/")[0], exist_ok=True)
    files.pipe_file(path, json.dumps(signature | {"started": psutil.Process().create_time()}).encode())


def _living_holder(files: Any, path: str) -> str | None:
    """Who holds this lease. A dead holder's is removed."""
    deadline, first = time.monotonic() + SILENCE_SECONDS, None
    while True:
        try:
            files.invalidate_cache()
            content = files.cat_file(path)
        except FileNotFoundError:
            return None
        with suppress(ValueError):  # caught in the middle of a rewrite
            holder = json.loads(content)
            first, here = first or holder, holder["machine"] == _machine()
            if holder != first or (here and _is_running(holder)):
                return f"process {holder['process']} on {holder['host']}"
            if here:
                break
        if time.monotonic() > deadline:
            break
        time.sleep(HEARTBEAT_SECONDS / 8)
    with suppress(FileNotFoundError):
        files.rm_file(path)
    return None


def _machine() -> str:
    """Equal only where process numbers mean the same: containers can share a host's name."""
    try:
        with open("/proc/sys/kernel/random/boot_id") as boot:
            return f"{boot.read().strip()} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return socket.gethostname()


def _is_running(holder: dict[str, Any]) -> bool:
    try:
        process = psutil.Process(holder["process"])
        return abs(process.create_time() - holder["started"]) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
