"""Erases rows, and keeps their inputs from coming back.

The store keeps a one-way hash for each erased input. It is of the contents, which cannot be guessed and which
survive renaming. Only where they are unknown, or another row has them too, is it of the id.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from gpu_topsig.readers.places import is_within
from gpu_topsig.store.layout import CONTENT_HASH, shared_groups
from gpu_topsig.store.lease import Lease
from gpu_topsig.store.rewriting import Piece, rewrite
from gpu_topsig.store.root import Store
from gpu_topsig.store.sources import SourceFolder, sources_record
from gpu_topsig.store.table import OK

MARK_BYTES = 10


def erase(store: Store, lease: Lease, erased: np.ndarray) -> None:
    """Rewrite a store without the rows where `erased` is true."""
    kept = np.flatnonzero(~erased)
    columns = {name: column[kept] for name, column in store.catalogue.read_all().items()}
    marks = sorted({*store.attributes["erased"], *_marks_of_rows(store, erased)})
    sources = [without_idle_rules(source, columns["sequence"]) for source in store.sources]
    piece = Piece(store, kept, np.arange(len(kept)))
    rewrite(store, lease, [piece], columns, sources_record(sources, set(columns["source"])) | {"erased": marks})


def with_moved_copies(store: Store, erased: np.ndarray) -> np.ndarray:
    """These rows, and the vanished ones that hold the same inputs under their earlier ids."""
    contents = stored_hashes(store, CONTENT_HASH)
    present = ~store.vanished()
    goes_for_good = np.isin(contents, contents[erased]) & ~np.isin(contents, contents[present & ~erased])
    return erased | (goes_for_good & (contents != 0))


def erased_by_others(store: Store, stores: Sequence[Store]) -> np.ndarray:
    """Whether each row holds an input that another of these stores has erased."""
    erased = np.zeros(len(store), bool)
    erasers = [other for other in stores if other.url != store.url and other.attributes["erased"]]
    if not erasers:
        return erased
    content_marks = [content_mark(content) for content in stored_hashes(store, CONTENT_HASH).tolist()]
    for other in erasers:
        marks = set(other.attributes["erased"])
        erased[[row for row, mark in enumerate(content_marks) if mark in marks]] = True
        erased[[row for row, id in _ids_in(other, store) if id_mark(id) in marks]] = True
    return erased


def _ids_in(other: Store, store: Store) -> Iterator[tuple[int, str]]:
    """Each of a store's rows whose source the `other` has too, with the id that it would have there."""
    for source, theirs in product(store.sources, other.sources):
        if source.url == theirs.url:
            rows = np.flatnonzero(store.catalogue.read("source") == source.name).tolist()
            paths = source.paths_of([store.ids[row] for row in rows])
            yield from zip(rows, theirs.ids_of(paths), strict=True)


def id_mark(id: str) -> str:
    """The hash by which a store knows an erased input whose contents would not tell."""
    return _mark(f"id {id}")


def content_mark(content_hash: int) -> str:
    """The hash by which it knows any other."""
    return _mark(f"content {content_hash}")


def without_idle_rules(source: SourceFolder, ids: Iterable[str]) -> SourceFolder:
    """The source without its rules for sub-folders that have none of these ids, since they name those folders."""
    rules = [
        rule
        for rule in source.label_rules
        if not rule.below or any(is_within(id, *source.ids_of([rule.below])) for id in ids)
    ]
    return replace(source, label_rules=tuple(rules))


def stored_hashes(store: Store, column: int) -> np.ndarray:
    """One column of each row's fingerprint, from any group that has a result for it, or else zero."""
    hashes = np.zeros(len(store), np.uint64)
    for group in shared_groups(store.configurations):
        table = group.table(store.url)
        has_result = table.read_dense("status", store.rows) == OK
        found = table.read_dense("fingerprint", store.rows)[:, column]
        hashes = np.where(has_result & (found != 0), found, hashes)
    return hashes


def _marks_of_rows(store: Store, erased: np.ndarray) -> Sequence[str]:
    contents = stored_hashes(store, CONTENT_HASH)
    is_known = contents != 0
    has_twin = is_known & np.isin(contents, contents[~erased])
    has_moved = has_twin & store.vanished()  # nothing is at its old path, and its contents are still wanted
    return [
        content_mark(int(contents[row])) if is_known[row] and not has_twin[row] else id_mark(store.ids[row])
        for row in np.flatnonzero(erased & ~has_moved).tolist()
    ]


def _mark(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=MARK_BYTES).hexdigest()
