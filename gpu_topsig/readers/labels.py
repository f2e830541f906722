"""Each sequence's labels: first from its path, by a known layout or a pattern, and then from tables.

They are worked out afresh on every run. Each sequence's labels are also kept by their origins, so that those
of a table that is out of reach are not lost.
"""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

from gpu_topsig.errors import InputError
from gpu_topsig.readers import paths
from gpu_topsig.readers.files import as_id
from gpu_topsig.readers.formats import PICKLE, stem_of
from gpu_topsig.readers.label_tables import (
    Labels,
    NoMatchError,
    Table,
    find_table,
    folder_stems,
    join_table,
    read_table,
    values_of,
)

# One sequence's labels by where they came from, with those that prevail last. A table is known by its URL.
Origins: TypeAlias = dict[str, Labels]

PATH_ORIGIN = "path"
UNKNOWN_ORIGIN = "format 1"  # which did not record where its labels came from
OWN_TABLE_ORIGIN = "labels.csv"

# GREW's training and test subjects reuse the same five-digit numbers, so a training subject is `train/00001`.
_GREW_SUBJECT = r"(?:gallery/|train/(?!\d{5}/)|(?=train/))(?P<subject>(?:train/)?\d+)"

# Each is matched against the end of a sequence's path. The first that fits gives the labels.
PATTERNS = {
    "casia-b": r"(?P<subject>\d{3})[/-](?P<condition>nm|bg|cl)-(?P<take>\d\d)[/-](?P<view>\d{3})",
    "casia-c": r"(?P<subject>\d{3})/(?P<condition>fn|fb|fq|fs)(?P<take>\d\d)",
    "casia-a": r"(?P<subject>[a-z]+)/(?P<view>00|45|90)_(?P<take>\d)",
    "oumvlp": r"Silhouette_(?P<view>\d{3})-(?P<take>\d\d)/(?P<subject>\d{5})",
    "grew": rf"(?=(?P<split>train|gallery|probe)/)(?:(?<=test/)probe/|{_GREW_SUBJECT}/)(?P<take>[^/]+)",
    "gait3d": r"(?P<subject>\d{4})/camid(?P<view>\d+)_videoid(?P<video>\d+)/seq(?P<take>\d+)",
    "ccpg": r"(?P<subject>\d{3})/(?P<condition>U\d_D\d(?:_BG)?)/(?P<view>\d\d)_(?P<take>\d+)",
    "sustech1k": r"(?P<subject>\d{4})/(?P<condition>\d\d(?:-[a-z]{2})+)/(?P<view>\d{3}(?:-[a-z]+)?)",
    "weizmann": r"(?P<subject>[a-z]+)_(?P<action>bend|jack|p?jump|run|side|skip|walk|wave[12])(?P<take>\d?)",
    "msr-action3d": r"a(?P<action>\d\d)_s(?P<subject>\d\d)_e(?P<take>\d\d)(?:_skeleton(?:3D)?)?",
    "ntu": r"S(?P<setup>\d{3})C(?P<view>\d{3})P(?P<subject>\d{3})R(?P<take>\d{3})A(?P<action>\d{3})",
    # A sequence's name is eight random characters. The folder `probe` holds walkers who are not known.
    "opengait-grew": r"(?:probe(?:/03)?|(?P<subject>\d{5}(?:train)?)/(?P<condition>0[012]))/(?P<take>[A-Za-z\d]{8})",
    "opengait-oumvlp": r"(?P<subject>\d{5})/(?P<condition>(?P<take>0[01]))/(?P<view>\d{3})",
    "opengait": r"(?P<subject>[^/]+)/(?P<condition>[^/]+?)(?:-(?P<take>\d+))?/(?P<view>[^/]+)",
}
# These fit much, so they are tried last, and only where there are pickles.
_OPENGAIT = ("opengait-grew", "opengait-oumvlp", "opengait")
_ONLY_TAKE = "1"  # Weizmann numbers a take only where there are several


@dataclass(frozen=True)
class LabelRule:
    """A pattern or a table that a user has named, for the sequences at or `below` a path of the data set."""

    pattern: str = ""
    table: str = ""
    below: str = ""
    ingested: bool = False  # whether it was named for the ingest that the sequences came through

    def replaces(self, earlier: LabelRule) -> bool:
        """Whether an earlier rule has no more effect once this one is there."""
        same_kind = self.table == earlier.table and self.ingested == earlier.ingested
        return same_kind and paths.is_within(earlier.below, self.below)


def with_rules(rules: Sequence[LabelRule], later: Sequence[LabelRule]) -> tuple[LabelRule, ...]:
    """Some rules and then others, less those that are replaced. An ingest's come before a store's own."""
    for rule in later:
        rules = [*(earlier for earlier in rules if not rule.replaces(earlier)), rule]
    return tuple(sorted(rules, key=lambda rule: not rule.ingested))


def named_rules(pattern: str | None, table: str | None, below: str = "") -> list[LabelRule]:
    """The rules for a run's options."""
    rules = [LabelRule(pattern=pattern, below=below)] if pattern else []
    if table:
        rules.append(LabelRule(table=paths.as_url(table), below=below))
    return rules


def find_labels(ids: Sequence[str], root: str, pattern: str | None = None, table: str | None = None) -> list[Labels]:
    """Each id's labels: from `pattern` or else a known layout, then from a `labels.csv`, and then from `table`."""
    rules = named_rules(pattern, None if table is None else os.fspath(table))
    labelling = Labelling(ids, root, rules, named_now=rules, earlier=[{}] * len(ids))
    return [combined(origins) for origins in labelling.from_files()]


def combined(origins: Origins) -> Labels:
    """The labels that prevail."""
    if len(origins) == 1:  # the usual case needs no copy
        return next(iter(origins.values()))
    return {name: value for labels in origins.values() for name, value in labels.items()}


def subjects_among(inputs: Sequence[Labels]) -> set[str]:
    """The people whom these inputs, or any of their passes, are labelled with."""
    return {value for labels in inputs for value in values_of("subject", labels).values() if value}


@dataclass
class Labelling:
    """Works out the labels of a data set's sequences.

    The `rules` are all that apply, of which this run has named those in `named_now`. `earlier` has each id's
    labels as the last run left them.
    """

    ids: Sequence[str]
    root: str
    rules: Sequence[LabelRule]
    named_now: Sequence[LabelRule]
    earlier: Sequence[Origins]

    def from_files(self) -> list[Origins]:
        """Each id's labels, where the data set itself is at hand."""
        if not self.ids:
            return []
        has_pattern = any(rule.pattern and not rule.below for rule in self.rules)
        guessed = [Labels()] * len(self.ids) if has_pattern else labels_from_paths(self.ids, self.root, None)
        found = [{PATH_ORIGIN: labels} for labels in guessed]
        by_pattern = self._apply_patterns(found, self.rules)
        self._apply_own_table(found)
        return self._apply_tables(found, self.rules, by_pattern)

    def over_ingested(self, brought: Sequence[Origins]) -> list[Origins]:
        """Each id's labels, where an ingested store has `brought` some already."""
        found = [{PATH_ORIGIN: Labels()} | origins for origins in brought]
        own_rules = [rule for rule in self.rules if not rule.ingested]
        return self._apply_tables(found, own_rules, self._apply_patterns(found, own_rules))

    def _covered_by(self, rule: LabelRule) -> list[int]:
        return [index for index, id in enumerate(self.ids) if paths.is_within(id, rule.below)]

    def _apply_patterns(self, found: list[Origins], rules: Sequence[LabelRule]) -> set[int]:
        """Returns the positions of the ids that some pattern covers."""
        covered: set[int] = set()
        for rule in rules:
            indices = self._covered_by(rule) if rule.pattern else []
            if indices:
                from_paths = labels_from_paths([self.ids[index] for index in indices], self.root, rule.pattern)
                for index, labels in zip(indices, from_paths, strict=True):
                    found[index][PATH_ORIGIN] = labels
                covered.update(indices)
        return covered

    def _apply_own_table(self, found: list[Origins]) -> None:
        try:
            table = find_table(self.root, self.ids)
            if table is not None:
                self._join(found, range(len(found)), table, OWN_TABLE_ORIGIN)
        except InputError as error:
            if not any(rule.table for rule in self.rules):
                raise
            warnings.warn(f"The data set's own table was left out. {error}", stacklevel=2)

    def _apply_tables(self, found: list[Origins], rules: Sequence[LabelRule], by_pattern: set[int]) -> list[Origins]:
        for rule in rules:
            indices = self._covered_by(rule) if rule.table else []
            if indices:
                self._apply_table(found, indices, rule)
        return [
            _with_unknown(origins, earlier.get(UNKNOWN_ORIGIN, {}), has_pattern=index in by_pattern)
            for index, (origins, earlier) in enumerate(zip(found, self.earlier, strict=True))
        ]

    def _apply_table(self, found: list[Origins], indices: list[int], rule: LabelRule) -> None:
        for index in indices:
            found[index].pop(rule.table, None)
        if rule in self.named_now:
            self._join(found, indices, read_table(rule.table), rule.table)
        elif paths.is_file(rule.table):
            with suppress(NoMatchError):  # its sequences may have gone since
                self._join(found, indices, read_table(rule.table), rule.table)
        else:
            advice = "Put it back to change them, or drop them with --forget-labels."
            warnings.warn(f"{rule.table} is not there, so its labels stay as they were. {advice}", stacklevel=2)
            for index in indices:
                if rule.table in self.earlier[index]:
                    found[index][rule.table] = self.earlier[index][rule.table]

    def _join(self, found: list[Origins], indices: Sequence[int], table: Table, origin: str) -> None:
        ids = [self.ids[index] for index in indices]
        known = [combined(found[index]) for index in indices]
        for index, labels in zip(indices, join_table(table, ids, id_prefixes(ids, self.root), known), strict=True):
            if labels:
                found[index][origin] = labels


def _with_unknown(origins: Origins, earlier: Labels, has_pattern: bool) -> Origins:
    """Keep those labels of unknown origin that nothing now explains or overrides. They beat only a known layout."""
    if not earlier and UNKNOWN_ORIGIN not in origins:
        return origins
    unknown = origins.pop(UNKNOWN_ORIGIN, {}) | earlier
    from_path = origins.pop(PATH_ORIGIN)
    overridden = combined(origins | {PATH_ORIGIN: from_path if has_pattern else {}})
    kept = {name: value for name, value in unknown.items() if name not in overridden and from_path.get(name) != value}
    return {PATH_ORIGIN: from_path} | ({UNKNOWN_ORIGIN: kept} if kept else {}) | origins


# Labels from paths


def labels_from_paths(ids: Sequence[str], root: str, pattern: str | None) -> list[Labels]:
    """Each id's labels by `pattern`, which may name a known layout. Without one, every known layout is tried."""
    labels = _from_paths(ids, root, pattern)
    if not any(labels) and list(ids) == [_own_id(root)]:  # the root may be a link to one sequence
        target = _real_path(root)
        labels = _from_paths([_own_id(target)], target, pattern)
    if pattern and not any(labels):
        raise InputError(f"The pattern {pattern!r} fits no sequence; the first is {ids[0]!r}.")
    return labels


def id_prefixes(ids: Sequence[str], root: str) -> list[str]:
    """The path that comes before the ids, by the root's real name and by its given one. It may hold labels too."""
    prefixes = []
    for path in dict.fromkeys([_real_path(root), root]):
        *folders, name = [stem_of(part) for part in as_id(path).replace(os.sep, "/").split("/")]
        if path.endswith(f"/{name}/{name}{PICKLE}"):  # OpenGait's view/view.pkl
            folders.pop()
        # The ids of a file, or of a lone sequence, may start with its own name.
        is_file_or_alone = not path.endswith(name) or len(ids) == 1
        name_is_in_ids = is_file_or_alone and ids[0].partition("/")[0] == name
        prefixes.append("/".join(folders if name_is_in_ids else [*folders, name]))
    return prefixes


def id_path(url: str) -> str:
    """A path as ids spell it: without suffixes, and with a pickle named after its folder."""
    stems = folder_stems(as_id(url).replace(os.sep, "/").split("/"))
    is_named_after_folder = url.lower().endswith(PICKLE) and stems[-2:-1] == stems[-1:]
    return "/".join(stems[:-1] if is_named_after_folder else stems)


def source_name(url: str) -> str:
    """What a store calls the data set at a path."""
    return id_path(url).rpartition("/")[2] or "root"


def _from_paths(ids: Sequence[str], root: str, pattern: str | None) -> list[Labels]:
    prefixes = id_prefixes(ids, root)
    if pattern in PATTERNS:
        names = _OPENGAIT if pattern == "opengait" else [pattern]
        return _match(ids, prefixes, [PATTERNS[name] for name in names])
    if pattern:
        return _from_own_pattern(ids, prefixes, pattern)
    labels = _match(ids, prefixes, [expression for name, expression in PATTERNS.items() if name not in _OPENGAIT])
    if not any(labels) and _holds_a_pickle(paths.join(root, ids[0])):
        return _match(ids, [""], [PATTERNS[name] for name in _OPENGAIT])
    return labels


def _from_own_pattern(ids: Sequence[str], prefixes: Sequence[str], pattern: str) -> list[Labels]:
    """The prefixes count only if no id is long enough, or a stray sequence would take the root's name as a label."""
    expressions = [_as_expression(pattern)]
    labels = _match(ids, [""], expressions)
    if not any(labels):
        labels = _match(ids, prefixes, expressions)
    without_suffix = re.sub(r"\.\w+$", "", pattern)  # ids have no suffix
    if not any(labels) and without_suffix != pattern:
        return _from_own_pattern(ids, prefixes, without_suffix)
    return labels


def _match(ids: Sequence[str], prefixes: Sequence[str], expressions: Sequence[str]) -> list[Labels]:
    """Each id's labels from the first expression that fits the end of its path, with the first prefix that allows."""
    endings = [re.compile(f"/{expression}$") for expression in expressions]

    def labels_of(id: str) -> Labels:
        for prefix in prefixes:
            path = f"{prefix}/{id}"
            for ending in endings:
                match = ending.search(path)
                if match:
                    return {name: value or _ONLY_TAKE for name, value in match.groupdict().items() if value is not None}
        return {}

    return [labels_of(id) for id in ids]


def _as_expression(pattern: str) -> str:
    """A user's pattern as a regular expression. A label that it names twice must have one value."""
    texts, names = _split_pattern(pattern)
    literals = [re.escape(text).replace(r"\*", "[^/]*") for text in texts]
    expression = literals[0]
    for index, name in enumerate(names):
        is_repeat = name in names[:index]
        expression += f"(?P={name})" if is_repeat else f"(?P<{name}>[^/]+?)"
        expression += literals[index + 1]
    return expression


def _split_pattern(pattern: str) -> tuple[list[str], list[str]]:
    """The texts before, between and after a pattern's labels, and the labels' names."""
    tidied = as_id(pattern).replace("\\", "/").strip().strip("/")
    parts = re.split(r"\{([^{}]*)\}", tidied)
    texts = parts[::2]
    names = [name.strip() for name in parts[1::2]]
    has_stray_brace = any("{" in text or "}" in text for text in texts)
    if not names or has_stray_brace or not all(name.isidentifier() for name in names):
        raise InputError(
            f"{pattern!r} is not a pattern. Give one such as '{{subject}}/{{condition}}-{{take}}/{{view}}', "
            f"or one of {', '.join(PATTERNS)}."
        )
    if "" in texts[1:-1]:
        raise InputError(f"In the pattern {pattern!r}, nothing marks where one label stops and the next starts.")
    return texts, names


def _real_path(path: str) -> str:
    return path if paths.is_url(path) else os.path.realpath(path)


def _own_id(path: str) -> str:
    """The id that a sequence has when it is the root itself."""
    _, name = paths.split(path)
    return as_id(stem_of(name))


def _holds_a_pickle(folder: str) -> bool:
    try:
        _, file_names = paths.list_names(folder)
    except OSError:
        return False
    return any(name.endswith(PICKLE) for name in file_names)
