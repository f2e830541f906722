"""The command that compares several matchers."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

import gpu_topsig as ts
from gpu_topsig.cli.options import (
    FILTER,
    Device,
    Json,
    StorePath,
    Target,
    cluster_from,
    filter_from,
    settings_from,
    training_from,
)
from gpu_topsig.cli.output import print_json, print_table, say
from gpu_topsig.errors import InputError

if TYPE_CHECKING:
    from gpu_topsig.recognition.compare.comparison import Comparison

WRITERS = {".tex": "to_latex", ".md": "to_markdown", ".csv": "to_csv"}
MATCHER_HELP = (
    "A row: a name or a file, with any title before it and settings after it, as in 'Legs: angle part=legs'. "
    "Repeat it for each."
)

Rate = Literal["rank_1", "rank_2", "rank_5", "mAP", "EER"]


def compare(
    store: StorePath,
    matchers: Annotated[list[str] | None, Option("--matcher", metavar="NAME|FILE", help=MATCHER_HELP)] = None,
    protocol: Annotated[str, Option(metavar="NAME|FILE", help="The protocol that every row follows.")] = "filter",
    outputs: Annotated[
        list[str] | None, Option("--output", metavar="FILE", help="Write the table as .tex, .md or .csv.")
    ] = None,
    reference: Annotated[
        str | None, Option(metavar="TITLE", help="The row that the others are tested against. Default: the first.")
    ] = None,
    metric: Annotated[Rate, Option(help="The rate to tabulate.")] = "rank_1",
    masks: Annotated[
        str | None, Option(metavar="PATH", help="Masks for the comparison methods. Default: the store's source.")
    ] = None,
    options: Annotated[
        list[str] | None, Option("--option", metavar="KEY=A,B", help="An option of every matcher that has it.")
    ] = None,
    choice: Annotated[
        list[str] | None, Option("--set", metavar="KEY=A,B", help="Choose configurations. Each is a row.")
    ] = None,
    nearest: Annotated[Literal["template", "neighbour", "neighbor"] | None, Option(help="As for evaluate.")] = None,
    target: Target = None,
    group: Annotated[str | None, Option(metavar="LABEL", help="As for evaluate.")] = None,
    select: Annotated[list[str] | None, Option(metavar=FILTER, help="Use only these sequences.")] = None,
    gallery: Annotated[list[str] | None, Option(metavar=FILTER, help="The sequences to enrol.")] = None,
    probe: Annotated[list[str] | None, Option(metavar=FILTER, help="The sequences to recognise.")] = None,
    train: Annotated[list[str] | None, Option(metavar=f"others|gallery|{FILTER}", help="As for evaluate.")] = None,
    short: Annotated[Literal["keep", "drop"], Option(help="Sequences shorter than a stride.")] = "keep",
    device: Device = "auto",
    scheduler: Annotated[str | None, Option(metavar="ADDRESS|FILE", help="As for evaluate.")] = None,
    workers: Annotated[int | None, Option(help="Start local workers for costly distances.")] = None,
    as_json: Json = False,
) -> None:
    """Compare matchers on the same trials, in one table with paired tests."""
    writers = {path: _writer_for(path) for path in outputs or []}  # before the comparison, which may be long
    opened = ts.open_store(store)
    settings = settings_from(choice)
    opened.method.parameters.require_known(settings)
    with cluster_from(scheduler, workers) as client:
        found = opened.compare(
            [row for text in matchers for row in _rows(text)] if matchers else None,
            protocol,
            reference=reference,
            masks=masks,
            options=settings_from(options),
            short=short,
            train=training_from(train),
            probe=filter_from(probe),
            gallery=filter_from(gallery),
            select=filter_from(select),
            group=group,
            target=target,
            nearest="neighbour" if nearest == "neighbor" else nearest,
            client=client,
            device=device,
            **settings,
        )
    for path, writer in writers.items():
        getattr(found, writer)(path, metric=metric)
    if as_json:
        print_json(found.to_dict(metric) | {"outputs": list(writers)})
    else:
        _print_comparison(found, metric, list(writers))


def _writer_for(path: str) -> str:
    """The name of the method of `Comparison` that writes such a file."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in WRITERS:
        raise InputError(f"{path} must end in {' or '.join(WRITERS)}.")
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder. Name a file.")
    return WRITERS[suffix]


def _rows(text: str) -> list[str | dict[str, str]]:
    """A title ends at the last colon and space. Plain names may be listed with commas."""
    if os.path.isfile(text):
        return [text]
    title, has_title, matcher = text.rpartition(": ")
    if has_title:
        return [{"title": title, "matcher": matcher}]
    return [text] if "=" in text else [*text.split(",")]


def _print_comparison(found: Comparison, metric: str, outputs: list[str]) -> None:
    from gpu_topsig.recognition.compare.comparison import printed

    table = printed(found, metric, with_remarks=True)
    say(table.caption)
    print_table(table.frame().reset_index().to_dict("records"))
    differences = found.to_dict(metric)["differences"]
    if differences:
        say(f"Differences from {found.reference}, in points. Low and high bound their 95% intervals.")
        print_table([row | {name: f"{row[name]:.2g}" for name in ("p", "p_holm")} for row in differences], None, "+.1f")
    for line in [*table.notes, *(f"Wrote {path}" for path in outputs)]:
        say(line)
