"""Prints results, as tables or as JSON. Ids, labels and reasons are users' text, and are never read as markup."""

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence

# Exit statuses. The last is the shell's convention for Ctrl-C.
DONE = 0
SOME_FAILED = 1
NOTHING_DONE = 2
INTERRUPTED = 130

LISTED = 10  # items of a list that are printed, outside JSON
PIPE_WIDTH = 200


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def printable(value: object) -> str:
    """With control characters spelled out, so that a file's name cannot drive the terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else repr(letter)[1:-1] for letter in str(value))


def say(text: str) -> None:
    print(printable(text))


def report_error(error: Exception, as_json: bool) -> None:
    message = str(error) or type(error).__name__  # some, such as a MemoryError, have no text
    print(f"Error: {printable(message)}", file=sys.stderr)
    if as_json:
        print_json({"error": message})


def report_warning(message: Warning | str, *_: object, **__: object) -> None:
    """Stands in for `warnings.showwarning`, without the file and line, which mean nothing to the user."""
    print(f"Warning: {printable(message)}", file=sys.stderr)


def print_table(
    rows: Sequence[Mapping[str, object]], columns: Iterable[str] | None = None, float_format: str = ",.1f"
) -> None:
    """Print some columns of the rows, or by default all of them. No rows print nothing."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    if not rows:
        return
    names = list(columns or rows[0])
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in names:
        heading = Text(printable(name).replace("_", " "))
        is_number = isinstance(rows[0][name], int | float)
        table.add_column(heading, justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(row[name], float_format)) for name in names))
    Console(width=None if sys.stdout.isatty() else PIPE_WIDTH).print(table)


def print_some(heading: str, names: Sequence[str]) -> None:
    """Print the first few names on one line, if there are any."""
    if names:
        more = f" and {len(names) - LISTED:,} more (--json lists all)" if len(names) > LISTED else ""
        say(f"{heading}: {', '.join(names[:LISTED])}{more}")


def say_shared_subjects(count: int) -> None:
    """Point out subjects that several sources have, if there are any."""
    if count:
        say(f"{count:,} subjects are in more than one source, and each counts as one person. If not so, relabel them.")


def _cell(value: object, float_format: str) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else format(value, float_format)
    if type(value) is int:  # and not a bool
        return f"{value:,}"
    return printable(value)
