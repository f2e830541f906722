"""Keeps users' names apart from those of our own rows and columns, so that neither takes the other's place."""

from collections.abc import Container, Iterable


def label_columns(labels: Iterable[str], taken: Iterable[str]) -> dict[str, str]:
    """Each label's column. One whose name is taken gains the prefix "label_", as often as it needs to be free."""
    columns = {label: label for label in labels}
    ours = set(taken)
    for label in [label for label in columns if label in ours]:
        while columns[label] in ours or list(columns.values()).count(columns[label]) > 1:
            columns[label] = f"label_{columns[label]}"
    return columns


def apart_from(values: Container[object], name: str) -> str:
    """Our own name for a row or a column that stands among a user's values. It gains brackets if one has it."""
    while name in values:
        name = f"({name})"
    return name
