"""What makes two inputs, or two data sets, the same, and how data sets join as the sources of one store.

Planning, adding, merging and erasing all ask here.

- Two inputs are *the same* if their files hold the same bytes, whatever the files and their folders are called.
- An input is *unchanged* if its files also have the same names, which order its frames. Only then does a result stand.
- An input's *absolute path* is where it lies, whichever folder above it was swept. That alone proves nothing, since
  another input may be put there.
- Two data sets are *copies* if every path that both have holds the same input, and one has all the other's paths.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

import numpy as np

from gpu_topsig.readers.files import NO_BYTES, as_id
from gpu_topsig.readers.formats import PICKLE, stem_of
from gpu_topsig.readers.label_tables import own_table_in
from gpu_topsig.readers.labels import LabelRule, id_path, with_rules
from gpu_topsig.readers.paths import is_folder, is_url, is_within, join, list_names
from gpu_topsig.store.layout import CONTENT_HASH, IDENTITY_HASH, PROVENANCE, shared_groups
from gpu_topsig.store.root import SourceFolder, Store
from gpu_topsig.store.table import FAILED, OK, PENDING, SKIPPED

SAMPLE_SIZE = 32  # how many inputs are compared to tell one data set from another


@dataclass(frozen=True)
class Contents:
    """What some inputs hold. A hash is zero if it is unknown, as identities in migrated stores may be."""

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


def stored_absolute_paths(store: Store) -> np.ndarray:
    return paths_by_row(store, lambda stored: absolute_paths(stored.source, stored.paths))


def paths_by_row(store: Store, paths_of: Callable[[StoredSource], list[str]]) -> np.ndarray:
    """Each row's path, as the function gives those of each source. A row that came from no folder has only its id."""
    paths = np.array(store.ids, object)
    for stored in StoredSource.all_of(store):
        paths[stored.rows] = paths_of(stored)
    return paths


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


# Joining sources


@dataclass(frozen=True)
class Member:
    """A source with the paths of some inputs, on its way into a store."""

    source: SourceFolder
    paths: list[str]
    is_settled: bool = False  # whether it keeps its name and prefix, unless another source holds it


@dataclass(frozen=True)
class Placed:
    """Where a member went."""

    source: str  # the name of the source that holds it
    paths: list[str]  # of its inputs, below that source
    below: str  # its own path below that source, which is empty if it is the whole
    label_rules: tuple[LabelRule, ...]  # its rules, in terms of that source


def join_sources(members: Sequence[Member]) -> tuple[dict[str, SourceFolder], list[Placed]]:
    """The sources of a store that holds all these members, by name, and where each went.

    A member that lies within another becomes part of it, so that no input has two rows.
    """
    outermost = [_outermost(member, members) for member in members]
    named = _named(members, list(dict.fromkeys(outermost)))
    sources = {source.name: replace(source, label_rules=()) for source in named.values()}
    placed = []
    for member, index in zip(members, outermost, strict=True):
        placed.append(_place(member, members[index], named[index].name))
        source = sources[placed[-1].source]
        sources[source.name] = replace(source, label_rules=with_rules(source.label_rules, placed[-1].label_rules))
    return sources, placed


def _outermost(member: Member, members: Sequence[Member]) -> int:
    """The index of the first of the widest members that hold this one."""
    holders = [index for index, other in enumerate(members) if holds(other.source.url, member.source.url)]
    return max(holders, key=lambda index: len(_path_below(members[index].source.url, member.source.url) or ""))


def _named(members: Sequence[Member], indices: list[int]) -> dict[int, SourceFolder]:
    """The sources of these members, with names and prefixes that keep their ids apart."""
    named = {index: members[index].source for index in indices if members[index].is_settled}
    for index in indices:
        if index in named:
            continue
        member = members[index]
        taken = {source.name for source in named.values()}
        for other, source in named.items():
            taken.update(id.partition("/")[0] for id in source.ids_of(members[other].paths))
        names = (member.source.name if number == 1 else f"{member.source.name}-{number}" for number in count(1))
        name = next(name for name in names if name not in taken)
        is_in_paths = name == member.source.name and _is_named_in_paths(member)
        needs_prefix = index != indices[0] and not is_in_paths
        named[index] = replace(member.source, name=name, prefix=name if needs_prefix else "")
    return {index: named[index] for index in indices}


def _place(member: Member, outer: Member, name: str) -> Placed:
    relative = _path_below(outer.source.url, member.source.url)
    rules = member.source.label_rules
    if not relative:
        return Placed(name, member.paths, "", rules)
    whole_path = id_path(f"{outer.source.url}/{relative}")
    outer_path = id_path(outer.source.url)
    start = outer_path.rpartition("/")[0] if _is_named_in_paths(outer) else outer_path
    below = whole_path.removeprefix(start).strip("/")
    before = below.rpartition("/")[0] if _is_named_in_paths(member) else below
    own_table = own_table_in(member.source.url) if member.is_settled else None
    if own_table:  # a sweep of the wider folder would not look for it, and its corrections would be lost
        rules = (LabelRule(table=own_table), *rules)
    rules = tuple(replace(rule, below=join(before, rule.below) if rule.below else below) for rule in rules)
    return Placed(name, [join(before, path) for path in member.paths], below, rules)


def holds(outer: str, inner: str) -> bool:
    """Whether the path `inner` is `outer` or lies within it, under its own name or through a link."""
    return _path_below(outer, inner) is not None


def are_related(first: str, second: str) -> bool:
    """Whether either of two paths holds the other."""
    return holds(first, second) or holds(second, first)


def root_of(source: SourceFolder, paths: list[str]) -> str:
    """What comes before these paths of a source in their inputs' absolute paths, with any link followed."""
    root = id_path(source.url if is_url(source.url) else os.path.realpath(source.url))
    return root.rpartition("/")[0] if _is_named_in_paths(Member(source, paths)) else root


def absolute_paths(source: SourceFolder, paths: list[str]) -> list[str]:
    """The absolute paths of a source's inputs, as ids spell them."""
    root = root_of(source, paths)
    return [f"{root}/{path}" for path in paths]


def _path_below(outer: str, inner: str) -> str | None:
    """The path from `outer` down to `inner`, or None if there is none."""
    pairs = [(outer, inner)]
    if not is_url(outer) and not is_url(inner):
        pairs.append((os.path.realpath(outer), os.path.realpath(inner)))
    for above, below in pairs:
        above, below = above.replace(os.sep, "/").rstrip("/"), below.replace(os.sep, "/").rstrip("/")
        if below == above or below.startswith(f"{above}/"):
            return below.removeprefix(above).strip("/")
    return None


def _is_named_in_paths(member: Member) -> bool:
    """Whether its inputs' paths start with its own name, as those of a file or of a lone sequence do."""
    url = member.source.url
    name = id_path(url).rpartition("/")[2]
    if not member.paths or not all(is_within(path, name) for path in member.paths):
        return False
    if not is_folder(url):
        return member.paths == [name] or not url.endswith(name)
    folders, files = list_names(url)
    inputs = [*folders, *(stem_of(file) for file in files if not file.lower().endswith(PICKLE))]
    return name not in map(as_id, inputs)
