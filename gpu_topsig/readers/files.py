"""Where a sequence's bytes are, and how a change in them is seen."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import xxhash

from gpu_topsig.errors import InputError

KEPT_BYTES = 64 << 20
_DIGITS = re.compile(r"(\d+)")


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Orders `2.png` before `10.png`."""
    return [int(part) if index % 2 else part for index, part in enumerate(_DIGITS.split(name))], name


@dataclass(frozen=True, slots=True)
class Source:
    """One input, small enough to send to a worker. `id` is its path below the data set's root."""

    id: str
    path: str


class Entry(NamedTuple):
    name: str
    size: int
    modified: int


class Files:
    """The files of one input, as they were listed. They are read once for both hashing and decoding."""

    def __init__(self, folder: str, entries: Sequence[Entry]) -> None:
        self.folder, self.entries = folder, sorted(entries)
        self._kept: dict[str, bytes] | None = {} if sum(entry.size for entry in entries) <= KEPT_BYTES else None

    def stamp(self) -> int:
        """A hash of names, sizes and modification times, which needs no reading."""
        return xxhash.xxh3_64_intdigest(repr(list(map(tuple, self.entries))).encode())

    def digest(self) -> int:
        """A hash of names and contents."""
        digest = xxhash.xxh3_64()
        for entry in self.entries:
            digest.update(os.fsencode(entry.name) + xxhash.xxh3_128_digest(self.read(entry.name)))
        return digest.intdigest()

    def read(self, name: str) -> bytes:
        if self._kept is not None and name in self._kept:
            return self._kept[name]
        try:
            with open(os.path.join(self.folder, name), "rb", buffering=0) as file:
                content = file.readall()
        except OSError as error:
            raise InputError(f"{name} cannot be read: {error.strerror}.") from error
        if self._kept is not None:
            self._kept[name] = content
        return content


class Reader(Protocol):
    """Finds one kind of input. A module with these functions is one."""

    def find(self, root: str) -> list[Source]:
        """Every input at or below a path. Raises `InputError` if there is none."""

    def list_files(self, source: Source) -> Files:
        """The files whose contents decide this input's result."""
