"""Results out, as tables or JSON. Ids, labels and reasons are users' text, and never read as markup."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

DONE, SOME_FAILED, NOTHING_DONE = range(3)
INTERRUPTED = 130  # the shell's convention for Ctrl-C
LISTED = 10


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def printable(value: Any) -> str:
    """With control characters spelled out, so that a file's name cannot drive the terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else repr(letter)[1:-1] for letter in str(value))


def say(text: str) -> None:
    print(printable(text))


def report_error(error: Exception, as_json: bool) -> None:
    print(f"Error: {printable(error)}", file=sys.stderr)
    if as_json:
        print_json({"error": str(error)})


def report_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"Warning: {printable(message)}", file=sys.stderr)


def print_table(rows: Sequence[Mapping[str, Any]], columns: Iterable[str] | None = None) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    if not rows:
        return
    names, table = list(columns or rows[0]), Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in names:
        is_number = isinstance(rows[0][name], int | float)
        table.add_column(
            Text(printable(name).replace("_", " ")), justify="right" if is_number else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(_cell(row[name])) for name in names))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def print_some(heading: str, names: Sequence[str]) -> None:
    if names:
        more = f" and {len(names) - LISTED:,} more (--json lists all)" if len(names) > LISTED else ""
        say(f"{heading}: {', '.join(names[:LISTED])}{more}")


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.1f}"
    return f"{value:,}" if type(value) is int else printable(value)
