"""Each sequence's labels: first from its path (`label_patterns`), and then from a table (`label_tables`)."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from gpu_topsig.readers.label_matching import join_table
from gpu_topsig.readers.label_patterns import id_prefixes, labels_from_paths
from gpu_topsig.readers.label_tables import Labels, find_table, read_table

__all__ = ["FoundLabels", "Labels", "find_labels", "gather_labels"]


class FoundLabels(NamedTuple):
    """Each id's labels. What a known layout only suggests gives way to anything that the user has ever given."""

    guessed: list[Labels]  # from a known layout
    given: list[Labels]  # from the user's pattern or table

    def over(self, position: int, earlier: Labels) -> Labels:
        """The labels of the id at this position, which already had the `earlier` ones."""
        guessed = self.guessed[position]
        given = self.given[position]
        if not earlier and not given:  # the usual case needs no copy
            return guessed
        return guessed | earlier | given

    def with_ingested(self, brought: list[Labels]) -> FoundLabels:
        """These labels over those `brought` by a mask store, which count as given where its ids suggest otherwise."""
        given = []
        for ingested, guessed, newer in zip(brought, self.guessed, self.given, strict=True):
            given_before = {name: value for name, value in ingested.items() if value != guessed.get(name)}
            given.append(given_before | newer)
        return FoundLabels(guessed=brought, given=given)


def find_labels(ids: Sequence[str], root: str, pattern: str | None = None, table: str | None = None) -> list[Labels]:
    """What `gather_labels` finds, as one dictionary for each id."""
    found = gather_labels(ids, root, pattern, table)
    return [found.over(position, {}) for position in range(len(ids))]


def gather_labels(ids: Sequence[str], root: str, pattern: str | None = None, table: str | None = None) -> FoundLabels:
    """Each id's labels: from `pattern` or else a known layout, and then from a CSV file.

    The file is `table`, or else a `labels.csv` at the root.
    """
    if not ids:
        return FoundLabels([], [])
    unlabelled: list[Labels] = [{}] * len(ids)
    from_paths = labels_from_paths(ids, root, pattern)
    found_table = read_table(os.fspath(table)) if table else find_table(root, ids)
    from_table = unlabelled
    if found_table is not None:
        from_table = join_table(found_table, ids, id_prefixes(ids, root), from_paths)
    if not pattern:
        return FoundLabels(guessed=from_paths, given=from_table)
    given = [named | listed for named, listed in zip(from_paths, from_table, strict=True)]
    return FoundLabels(guessed=unlabelled, given=given)
