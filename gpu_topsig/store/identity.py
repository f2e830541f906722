"""What makes two inputs, or two data sets, the same. Planning, adding, merging and erasing all ask here.

- Two inputs are *the same* if their files hold the same bytes, whatever the files and their folders are called.
- An input is *unchanged* if its files also have the same names, which order its frames. Only then does a result stand.
- An input's *place* is where it lies, whichever folder above it was swept. A place alone proves nothing, since
  another input may be put there.
- Two data sets are *copies* if every path that both have holds the same input, and one has all the other's paths.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpu_topsig.readers.files import NO_BYTES
from gpu_topsig.store.layout import CONTENT_HASH, IDENTITY_HASH, PROVENANCE, shared_groups
from gpu_topsig.store.root import Store
from gpu_topsig.store.sources import SourceFolder, places_of
from gpu_topsig.store.table import FAILED, OK, PENDING, SKIPPED

SAMPLE_SIZE = 32  # how many inputs are compared to tell one data set from another


@dataclass(frozen=True)
class Contents:
    """What some inputs hold. A hash is zero if it is unknown, as is every identity that formats 1 and 2 stored."""

    content: np.ndarray  # for each input, the hash of its files with their names
    identity: np.ndarray  # and without them

    @classmethod
    def of(cls, fingerprints: np.ndarray) -> Contents:
        """From an array whose last axis starts as a fingerprint does."""
        return cls(fingerprints[..., CONTENT_HASH], fingerprints[..., IDENTITY_HASH])

    def __getitem__(self, chosen: np.ndarray | int) -> Contents:
        return Contents(self.content[chosen], self.identity[chosen])

    @property
    def known(self) -> np.ndarray:
        """Whether each could be read."""
        return self.content != 0

    @property
    def telling(self) -> np.ndarray:
        """Whether each can be told from others. Empty files are the same for everyone, and so are nobody's."""
        return self.known & (self.identity != NO_BYTES)

    def unchanged_from(self, others: Contents) -> np.ndarray:
        """For each pair, whether a result of the one is a result of the other."""
        return self.known & (self.content == others.content)

    def same_as(self, others: Contents) -> np.ndarray:
        """For each pair, whether they are the same input."""
        return self.unchanged_from(others) | ((self.identity != 0) & (self.identity == others.identity))

    def among(self, others: Contents) -> np.ndarray:
        """Whether each is the same input as any of the others."""
        has_identity = (self.identity != 0) & np.isin(self.identity, others.identity)
        return self.telling & (np.isin(self.content, others.content) | has_identity)


def stored_fingerprints(store: Store, *, even_if_pending: bool = False) -> np.ndarray:
    """Each row's fingerprint, from a group in which it fared best. That of a pending row is of an earlier result."""
    tables = [group.table(store.url) for group in shared_groups(store.configurations)]
    groups = [(table.read_dense("status", store.rows), table.read_dense("fingerprint", store.rows)) for table in tables]
    best = np.zeros((len(store), *PROVENANCE["fingerprint"].shape), np.uint64)
    for wanted in (*([PENDING] if even_if_pending else []), FAILED, SKIPPED, OK):
        for status, fingerprints in groups:
            chosen = (status == wanted) & Contents.of(fingerprints).known
            best[chosen] = fingerprints[chosen]
    return best


def stored_contents(store: Store) -> Contents:
    """What each row's input held when it was last computed."""
    return Contents.of(stored_fingerprints(store))


def stored_places(store: Store) -> np.ndarray:
    """The place of each row's input. A row that came from no folder has only its id."""
    places = np.array(store.ids, object)
    for stored in StoredSource.all_of(store):
        places[stored.rows] = places_of(stored.source, stored.paths)
    return places


def sample_of(count: int) -> np.ndarray:
    """A few ascending numbers below `count`, which are the same each time."""
    return np.sort(np.random.default_rng(0).permutation(count)[:SAMPLE_SIZE])


@dataclass(frozen=True)
class Overlap:
    """How another data set compares with a store's source. Each number counts paths."""

    common: int
    only_stored: int  # apart from vanished ones
    only_other: int
    same: int  # of the common paths that were compared
    different: int

    @property
    def agreement(self) -> float:
        """The share of the compared paths that hold the same input. It is 1 if nothing says otherwise."""
        compared = self.same + self.different
        return self.same / compared if compared else float(self.common > 0)

    @property
    def is_mostly_same(self) -> bool:
        """Whether the other has at least half of the source's paths, and at least half of those hold the same."""
        return self.common >= self.only_stored and self.agreement >= 0.5

    @property
    def is_copy(self) -> bool:
        """Whether they are copies, of which one may be the fuller."""
        return self.same > 0 and self.different == 0 and not (self.only_stored and self.only_other)


@dataclass
class StoredSource:
    """A source of a store, with some of its rows and their paths."""

    store: Store
    source: SourceFolder
    rows: np.ndarray
    paths: list[str]

    @classmethod
    def all_of(cls, store: Store, chosen: np.ndarray | bool = True) -> list[StoredSource]:
        """Those that have any of the `chosen` rows."""
        names = store.catalogue.read("source")
        stored = []
        for source in store.sources:
            rows = np.flatnonzero((names == source.name) & chosen)
            if len(rows):
                stored.append(cls(store, source, rows, source.paths_of([store.ids[row] for row in rows.tolist()])))
        return stored

    @cached_property
    def contents(self) -> Contents:
        """What its rows' inputs held."""
        return stored_contents(self.store)[self.rows]

    @cached_property
    def _vanished(self) -> np.ndarray:
        return self.store.vanished()[self.rows]

    def indices_in(self, paths: Sequence[str]) -> np.ndarray:
        """Where each of its paths is among these, or -1."""
        index_of = {path: index for index, path in enumerate(paths)}
        return np.array([index_of.get(path, -1) for path in self.paths], np.int64)

    def overlap(
        self, paths: Sequence[str], contents_at: Callable[[np.ndarray], Contents], *, sample: bool = False
    ) -> Overlap:
        """Compare it with the data set that has these paths. `contents_at` is given indices into them."""
        indices = self.indices_in(paths)
        is_common = indices >= 0
        compared = np.flatnonzero(is_common & self.contents.telling)
        if sample:
            compared = compared[sample_of(len(compared))]
        theirs = contents_at(indices[compared])
        same = theirs.same_as(self.contents[compared])
        return Overlap(
            common=int(is_common.sum()),
            only_stored=int((~is_common & ~self._vanished).sum()),
            only_other=len(paths) - int(is_common.sum()),
            same=int(same.sum()),
            different=int((theirs.known & ~same).sum()),
        )
