"""Each sequence's labels: first from its path (`label_patterns`), and then from tables (`label_tables`).

They are worked out afresh on every run. Each sequence's labels are also kept by their origins, so that those
of a table that is out of reach are not lost.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

from gpu_topsig.errors import InputError
from gpu_topsig.readers import places
from gpu_topsig.readers.label_matching import NoMatchError, join_table
from gpu_topsig.readers.label_patterns import id_prefixes, labels_from_paths
from gpu_topsig.readers.label_tables import Labels, Table, find_table, read_table

# One sequence's labels by where they came from, with those that prevail last. A table is known by its URL.
Origins: TypeAlias = dict[str, Labels]

PATH_ORIGIN = "path"
UNKNOWN_ORIGIN = "format 1"  # which did not record where its labels came from
OWN_TABLE_ORIGIN = "labels.csv"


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
        return same_kind and places.is_within(earlier.below, self.below)


def with_rules(rules: Sequence[LabelRule], later: Sequence[LabelRule]) -> tuple[LabelRule, ...]:
    """Some rules and then others, less those that are replaced. An ingest's come before a store's own."""
    for rule in later:
        rules = [*(earlier for earlier in rules if not rule.replaces(earlier)), rule]
    return tuple(sorted(rules, key=lambda rule: not rule.ingested))


def named_rules(pattern: str | None, table: str | None, below: str = "") -> list[LabelRule]:
    """The rules for a run's options."""
    rules = [LabelRule(pattern=pattern, below=below)] if pattern else []
    if table:
        rules.append(LabelRule(table=places.as_url(table), below=below))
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
        return [index for index, id in enumerate(self.ids) if places.is_within(id, rule.below)]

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
        elif places.is_file(rule.table):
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
