"""What the commands share: their options, and how results are printed. Users' text is never read as markup."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import gpu_topsig as ts
from gpu_topsig.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

    from gpu_topsig.api.store import SignatureStore
    from gpu_topsig.recognition.evaluate.protocols import TrainChoice
    from gpu_topsig.recognition.filters import Filter


# Exit statuses. The last is the shell's convention for Ctrl-C.
DONE = 0
SOME_FAILED = 1
NOTHING_DONE = 2
INTERRUPTED = 130

LISTED = 10  # items of a list that are printed, outside JSON
PIPE_WIDTH = 200

FILTER = "LABEL=A,B"

StorePath = Annotated[str, Argument(metavar="STORE", help="A Zarr store: a path or an fsspec URL.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Choice = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Choose a configuration.")]
Device = Annotated[Literal["auto", "cpu", "gpu"], Option(help="Where to compute.")]
Where = Annotated[
    list[str] | None, Option(metavar=FILTER, help="Only these sequences. LABEL!=A and LABEL=FIRST..LAST work too.")
]
MatcherName = Annotated[
    str | None, Option(metavar="NAME|FILE", help="Such as located, learned or angle, or a file that `fit` wrote.")
]
Options = Annotated[list[str] | None, Option("--option", metavar="KEY=VALUE", help="An option of the matcher.")]
Target = Annotated[str | None, Option(metavar="LABEL", help="What to recognise, in place of the protocol's choice.")]


def settings_from(texts: list[str] | None) -> dict[str, Any]:
    """The values of each `--set` or `--option`, by name."""
    from gpu_topsig.methods.parameters import parse_settings

    return parse_settings(texts or [])


def filter_from(texts: list[str] | None) -> Filter:
    """The filter that these conditions make together."""
    from gpu_topsig.recognition.filters import parse_filter

    return parse_filter(texts)


def store_choice(location: str, texts: list[str] | None) -> tuple[SignatureStore, dict[str, Any]]:
    """The store, and the settings of `--set`, checked so that none can pass for another keyword."""
    store = ts.open_store(location)
    settings = settings_from(texts)
    store.method.parameters.require_known(settings)
    return store, settings


def training_from(texts: list[str] | None) -> TrainChoice:
    """`--train` takes one of two words, or a filter."""
    if texts == ["others"]:
        return "others"
    if texts == ["gallery"]:
        return "gallery"
    return filter_from(texts)


def options_from(texts: list[str] | None) -> dict[str, object]:
    """A matcher's options. Unlike a sweep's parameters, they make no grid."""
    options = {}
    for name, values in settings_from(texts).items():
        if len(values) > 1:
            raise InputError(f"The option {name} takes one value. Write a list as {name}=[A,B].")
        options[name] = values[0]
    return options


def cluster_from(scheduler: str | None, workers: int | None) -> AbstractContextManager[Client | None]:
    """A cluster, if either option asks for one."""
    if scheduler is None and workers is None:
        return nullcontext()
    from gpu_topsig.sweep.cluster import connect

    return connect("cpu", workers, scheduler, dashboard=None, decoding=False)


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
