"""Erases rows, and knows their inputs again.

`api.manage.remove` chooses the rows. `begin_erasure` writes them into the root, so that any later writer finishes the
job if this one is killed, and `finish_erasure` rewrites the store without them. For good, the store keeps only *marks*,
which are one-way hashes of what each input held and of where it lay. By those, later runs and merges leave it out.
"""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Iterator
from copy import copy
from dataclasses import replace

import numpy as np

from gpu_topsig.readers.paths import is_within
from gpu_topsig.store.files import Lease
from gpu_topsig.store.rewrite import Piece, rewrite
from gpu_topsig.store.root import SourceFolder, Store, sources_record
from gpu_topsig.store.sources import Contents, StoredSource, root_of, stored_absolute_paths, stored_contents

MARK_BYTES = 10
UNKNOWN = 0  # in place of a hash of contents


def begin_erasure(store: Store, erased: np.ndarray, marked: np.ndarray, now: Contents, request: str) -> None:
    """Record that the rows where `erased` is true must go, at this `request`, and that the `marked` ones stay out.

    `now` is what lies at the marked rows' paths, which no run may have seen yet.
    """
    erasures = Erasures(store)
    paths, stored = stored_absolute_paths(store)[marked], stored_contents(store)
    may_be_edited = ~store.vanished()[marked] & ~now.among(stored[~erased])  # a vacated place may have a newcomer
    is_theirs = now.known & (now.same_as(stored[marked]) | may_be_edited)
    erasures.add(paths, stored[marked])
    erasures.add(paths[is_theirs], now[is_theirs])
    store.commit(
        erased=sorted({*erasures.marks, request_mark(request)}),
        erasing={"rows": np.flatnonzero(erased).tolist(), "request": request_mark(request)},
    )


def finish_erasure(store: Store, lease: Lease) -> np.ndarray:
    """Carry out any erasure that has begun, in a store that has no leftovers. Returns the rows that were kept."""
    erasing = store.attributes["erasing"]
    kept = np.setdiff1d(np.arange(len(store)), erasing["rows"] if erasing else [])
    if len(kept) < len(store):
        columns = {name: column[kept] for name, column in store.catalogue.read_all().items()}
        sources = [without_idle_rules(source, columns["sequence"]) for source in store.sources]
        attributes = sources_record(sources, set(columns["source"])) | {"erasing": erasing | {"rows": []}}
        rewrite(store, lease, [Piece(store, kept, np.arange(len(kept)))], columns, attributes)
    store.commit(erasing=None)
    return kept


def with_moved_copies(store: Store, erased: np.ndarray) -> np.ndarray:
    """These rows, and the vanished ones that hold the same inputs under their earlier ids."""
    contents = stored_contents(store)
    return erased | (contents.among(contents[erased]) & ~contents.among(contents[~store.vanished() & ~erased]))


def without_idle_rules(source: SourceFolder, ids: Iterable[str]) -> SourceFolder:
    """The source without its rules for sub-folders that have none of these ids, since they name those folders."""
    rules = [
        rule
        for rule in source.label_rules
        if not rule.below or any(is_within(id, *source.ids_of([rule.below])) for id in ids)
    ]
    return replace(source, label_rules=tuple(rules))


# Marks


class Erasures:
    """A store's marks. Each method takes the absolute paths of some inputs, or their contents, or both."""

    def __init__(self, store: Store) -> None:
        self.marks: set[str] = set(store.attributes["erased"])
        stored = StoredSource.all_of(store) if self.marks else []
        # Format 2 marked some inputs by their ids, which these give.
        self.sources_by_root = {root_of(one.source, one.paths): one.source for one in stored}

    def without(self, marks: Collection[str]) -> Erasures:
        """The others of its marks."""
        further = copy(self)
        further.marks = self.marks.difference(marks)
        return further

    def hold(self, contents: Contents) -> np.ndarray:
        """Whether each input is the same as an erased one."""
        return self._any_of(_content_marks(contents))

    def are_in_place(self, paths: Collection[str], contents: Contents) -> np.ndarray:
        """Whether each lies where an erased input did, and cannot be told from it."""
        as_it_was = self._any_of(
            [_path_mark(path, content), *self._vague_marks(path)]
            for path, content in zip(paths, contents.content.tolist(), strict=True)
        )
        return as_it_was | (self.were_at(paths) & ~contents.telling)

    def were_at(self, paths: Collection[str]) -> np.ndarray:
        """Whether an erased input lay at each path, whatever is there now."""
        return self._any_of([_path_mark(path)] for path in paths)

    def add(self, paths: Collection[str], contents: Contents) -> None:
        """Mark inputs. Once one's contents are known, its path no longer bars others."""
        for path, marks in zip(paths, _marks_of(paths, contents), strict=True):
            self.marks.difference_update(self._vague_marks(path))
            self.marks.update(marks)

    def add_identities(self, contents: Contents) -> None:
        """Mark those of these inputs that are erased by their identities too, which format 2 did not."""
        self.marks.update(*_content_marks(contents[self.hold(contents)]))

    def readmit(self, paths: Collection[str], contents: Contents) -> None:
        """Forget that these inputs were erased."""
        for path, marks in zip(paths, _marks_of(paths, contents), strict=True):
            self.marks.difference_update(marks, self._vague_marks(path))

    def give_up(self, paths: Collection[str]) -> None:
        """Leave these paths to the other inputs that have taken them."""
        self.marks.difference_update(map(_path_mark, paths))

    def replace_marks_of_ids(self, paths: Collection[str]) -> None:
        """Mark by their paths those of these inputs that format 2 marked by their ids, which are about to change."""
        marked = [path for path in paths if not self.marks.isdisjoint(self._vague_marks(path))]
        self.add(marked, Contents(*np.full((2, len(marked)), UNKNOWN, np.uint64)))

    def _vague_marks(self, path: str) -> list[str]:
        """The marks that an input at this path has, if its contents were unknown when it was erased."""
        ids = [
            id
            for root, source in self.sources_by_root.items()
            if is_within(path, root)
            for id in source.ids_of([path.removeprefix(root).lstrip("/")])
        ]
        return [_path_mark(path, UNKNOWN), *(_mark(f"id {id}") for id in ids)]

    def _any_of(self, marks_of_inputs: Iterable[list[str]]) -> np.ndarray:
        return np.array([not self.marks.isdisjoint(marks) for marks in marks_of_inputs], bool)


def request_mark(request: str) -> str:
    """The mark by which a store knows a request to erase, when it is repeated."""
    return _mark(f"request {request}")


def _marks_of(paths: Collection[str], contents: Contents) -> Iterator[list[str]]:
    for path, content, of_contents in zip(paths, contents.content.tolist(), _content_marks(contents), strict=True):
        yield [_path_mark(path), _path_mark(path, content), *of_contents]


def _content_marks(contents: Contents) -> Iterator[list[str]]:
    """Both hashes are marked, since rows that formats 1 and 2 stored have only the first."""
    for telling, content, identity in zip(
        contents.telling.tolist(), contents.content.tolist(), contents.identity.tolist(), strict=True
    ):
        texts = [f"content {content}", *([f"identity {identity}"] if identity else [])]
        yield list(map(_mark, texts)) if telling else []


def _path_mark(path: str, content: int | None = None) -> str:
    """These words are hashed into every store's marks, so they must stay as they are."""
    return _mark(f"place {path}" if content is None else f"content {content} at {path}")


def _mark(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=MARK_BYTES).hexdigest()
