"""Labels from the names of sequences, or from a table."""

import csv
import re
from collections.abc import Sequence

from gpu_topsig.errors import InputError

Labels = dict[str, str]

PATTERNS = {
    "casia-b": r"(?P<subject>\d{3})/(?P<condition>nm|bg|cl)-(?P<take>\d\d)/(?P<view>\d{3})",
    "casia-c": r"(?P<subject>\d{3})/(?P<condition>fn|fb|fq|fs)(?P<take>\d\d)",
}


def find_labels(ids: Sequence[str], root: str, pattern: str | None = None, table: str | None = None) -> list[Labels]:
    """Each id's labels: from `pattern`, else from a known layout, and then from the CSV file `table`."""
    expressions = [_expression(pattern)] if pattern else list(PATTERNS.values())
    matchers = [re.compile(f"(?:^|/){expression}$") for expression in expressions]
    labels = [next((m.groupdict() for matcher in matchers if (m := matcher.search(id))), {}) for id in ids]
    if pattern and not any(labels):
        raise InputError(f"The pattern {pattern!r} fits no sequence; the first is {ids[0]!r}.")
    if table:
        with open(table, encoding="utf-8-sig", newline="") as file:
            rows = {row.pop("sequence"): row for row in csv.DictReader(file)}
        labels = [found | rows.get(id, {}) for id, found in zip(ids, labels, strict=True)]
    return labels


def _expression(pattern: str) -> str:
    if pattern in PATTERNS:
        return PATTERNS[pattern]
    parts = re.split(r"\{(\w+)\}", pattern)
    return "".join(f"(?P<{part}>[^/]+?)" if index % 2 else re.escape(part) for index, part in enumerate(parts))
