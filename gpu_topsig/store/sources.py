"""The folders that a store was filled from, and the ids that their inputs have in it.

An input has a *path* below its source, which is the id that a sweep of that source alone gives it. Its id in the
store is that path after the source's prefix. The first source has no prefix, and later ones have their names.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import count
from typing import Any

from gpu_topsig.readers import places
from gpu_topsig.readers.files import as_id
from gpu_topsig.readers.label_matching import folder_stems
from gpu_topsig.readers.label_tables import own_table_in
from gpu_topsig.readers.labels import LabelRule, with_rules
from gpu_topsig.readers.names import PICKLE, stem_of
from gpu_topsig.readers.places import is_within


@dataclass(frozen=True)
class SourceFolder:
    """A data set, as a store remembers it. It may also be one file."""

    name: str
    url: str
    prefix: str
    input: str  # what it was last read from: its own URL, or that of a store that it was ingested into
    label_rules: tuple[LabelRule, ...] = ()

    @classmethod
    def at(cls, url: str) -> SourceFolder:
        """The source that a first run over this place makes."""
        return cls(name=_id_path(url).rpartition("/")[2] or "root", url=url, prefix="", input=url)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> SourceFolder:
        """The source that a store has recorded."""
        rules = tuple(LabelRule(**rule) for rule in record["label_rules"])
        return cls(record["name"], record["url"], record["prefix"], record["input"], rules)

    def record(self) -> dict[str, Any]:
        """What a store records of it."""
        return asdict(self) | {"label_rules": [asdict(rule) for rule in self.label_rules]}

    def ids_of(self, paths: Sequence[str]) -> list[str]:
        """The ids in the store of the inputs at these paths."""
        return [f"{self.prefix}/{path}" for path in paths] if self.prefix else list(paths)

    def paths_of(self, ids: Sequence[str]) -> list[str]:
        """The paths of the inputs that have these ids."""
        return [id[len(self.prefix) + 1 :] for id in ids] if self.prefix else list(ids)

    def moved_to(self, url: str) -> SourceFolder:
        """The same source at another place. Tables of labels that lay within it have gone along."""
        rules = [
            replace(rule, table=url + rule.table.removeprefix(self.url)) if is_within(rule.table, self.url) else rule
            for rule in self.label_rules
        ]
        return replace(self, url=url, input=url, label_rules=tuple(rules))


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


def sources_record(sources: Sequence[SourceFolder], in_use: Collection[str]) -> dict[str, Any]:
    """The root's attributes for those of these sources whose names are `in_use`."""
    kept = [source for source in sources if source.name in in_use]
    return {"sources": [source.record() for source in kept], "input": kept[0].input if kept else None}


def holds(outer: str, inner: str) -> bool:
    """Whether the place `inner` is `outer` or lies within it, under its own name or through a link."""
    return _path_below(outer, inner) is not None


def are_related(first: str, second: str) -> bool:
    """Whether either of two places holds the other."""
    return holds(first, second) or holds(second, first)


def root_of(source: SourceFolder, paths: list[str]) -> str:
    """What comes before these paths of a source in their inputs' places, with any link followed."""
    root = _id_path(source.url if places.is_url(source.url) else os.path.realpath(source.url))
    return root.rpartition("/")[0] if _is_named_in_paths(Member(source, paths)) else root


def places_of(source: SourceFolder, paths: list[str]) -> list[str]:
    """The absolute paths of a source's inputs, as ids spell them."""
    root = root_of(source, paths)
    return [f"{root}/{path}" for path in paths]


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
    whole_path = _id_path(f"{outer.source.url}/{relative}")
    outer_path = _id_path(outer.source.url)
    start = outer_path.rpartition("/")[0] if _is_named_in_paths(outer) else outer_path
    below = whole_path.removeprefix(start).strip("/")
    before = below.rpartition("/")[0] if _is_named_in_paths(member) else below
    own_table = own_table_in(member.source.url) if member.is_settled else None
    if own_table:  # a sweep of the wider folder would not look for it, and its corrections would be lost
        rules = (LabelRule(table=own_table), *rules)
    rules = tuple(replace(rule, below=places.join(before, rule.below) if rule.below else below) for rule in rules)
    return Placed(name, [places.join(before, path) for path in member.paths], below, rules)


def _path_below(outer: str, inner: str) -> str | None:
    """The path from `outer` down to `inner`, or None if there is none."""
    pairs = [(outer, inner)]
    if not places.is_url(outer) and not places.is_url(inner):
        pairs.append((os.path.realpath(outer), os.path.realpath(inner)))
    for above, below in pairs:
        above, below = above.replace(os.sep, "/").rstrip("/"), below.replace(os.sep, "/").rstrip("/")
        if below == above or below.startswith(f"{above}/"):
            return below.removeprefix(above).strip("/")
    return None


def _id_path(url: str) -> str:
    """A place as ids spell it: without suffixes, and with a pickle named after its folder."""
    stems = folder_stems(as_id(url).replace(os.sep, "/").split("/"))
    is_named_after_folder = url.lower().endswith(PICKLE) and stems[-2:-1] == stems[-1:]
    return "/".join(stems[:-1] if is_named_after_folder else stems)


def _is_named_in_paths(member: Member) -> bool:
    """Whether its inputs' paths start with its own name, as those of a file or of a lone sequence do."""
    url = member.source.url
    name = _id_path(url).rpartition("/")[2]
    if not member.paths or not all(is_within(path, name) for path in member.paths):
        return False
    if not places.is_folder(url):
        return member.paths == [name] or not url.endswith(name)
    folders, files = places.list_names(url)
    inputs = [*folders, *(stem_of(file) for file in files if not file.lower().endswith(PICKLE))]
    return name not in map(as_id, inputs)
