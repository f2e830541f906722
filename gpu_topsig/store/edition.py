"""Keeps a reader to the store that it opened.

A store's *editions* are its lists of rows. Adding rows makes a new edition that continues the earlier ones, so their
readers go on. Rewriting the store, or making another in its place, starts afresh, and so stops them.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import xxhash

from gpu_topsig.errors import StoreError
from gpu_topsig.store import files
from gpu_topsig.store.attributes import read_attributes
from gpu_topsig.store.checksums import METADATA_FILE, DamageError


@dataclass
class Edition:
    """The edition that a reader opened. It can be sent to a worker."""

    url: str
    name: str
    _good_root: int | None = None  # a hash of the last root that was seen to continue it

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Check the store after a read, since it may be replaced during one. Its old files then look damaged."""
        try:
            yield
        except DamageError:
            self._require_continued()
            raise
        self._require_continued()

    def _require_continued(self) -> None:
        content = files.read(f"{self.url}/{METADATA_FILE}")
        root = xxhash.xxh3_64_intdigest(content or b"")
        if content and root == self._good_root:
            return
        attributes = read_attributes(self.url)
        if attributes is None or self.name not in editions(attributes):
            raise StoreError(f"{self.url} has been rewritten, replaced or deleted since it was opened. Open it again.")
        self._good_root = root


def editions(attributes: Mapping[str, Any]) -> list[str]:
    """The names of the editions that a store continues, with its own last. Formats 1 and 2 recorded none."""
    stand_ins = ("format_version", "generation", "inputs", "input")
    ids_hash = attributes["catalogue_hashes"].get("sequence")
    return attributes["editions"] or [_hash([ids_hash, *(attributes[name] for name in stand_ins)])]


def next_edition(attributes: Mapping[str, Any], ids: Sequence[str]) -> str:
    """The name of the edition in which a store gains these ids, or is rewritten with them."""
    return _hash([editions(attributes)[-1], list(ids)])


def _hash(values: list[object]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(values).encode())
