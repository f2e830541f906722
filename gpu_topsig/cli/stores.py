"""The commands that look into a store."""

from dataclasses import asdict
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from gpu_topsig.cli.options import Choice, Json, StorePath, Where, filter_from, store_choice
from gpu_topsig.cli.output import DONE, LISTED, SOME_FAILED, print_json, print_some, print_table, say


def info(store: StorePath, choice: Choice = None, as_json: Json = False) -> None:
    """Say what a store holds, even while it is being written."""
    opened, settings = store_choice(store, choice)
    found = opened.info(**settings)
    if as_json:
        print_json(found)
    else:
        _print_info(found, opened.method.short_means)


def _print_info(found: dict[str, Any], short_means: str) -> None:
    configurations = found["configurations"]
    # A sequence is listed once, however many configurations it has a problem in.
    short = dict.fromkeys(id for configuration in configurations for id in configuration["short"])
    problems = {problem["sequence"]: problem for each in configurations for problem in each["problems"]}

    say(f"{found['store']}: {found['method']}, {found['inputs']:,} inputs from {found['input']}")
    print_some("Labels", [f"{name} ({count:,} values)" for name, count in found["labels"].items()])
    print_table(configurations, ["choice", "ok", "skipped", "failed", "pending", "group"])
    print_some("Vanished", found["vanished"])
    print_some(short_means.capitalize(), list(short))
    print_table(list(problems.values())[:LISTED])
    print_some("Also not ok", list(problems)[LISTED:])


def export(
    store: StorePath,
    file: Annotated[str, Argument(metavar="FILE.csv|FILE.parquet", help="The table to write.")],
    what: Annotated[
        Literal["signatures", "bars", "table"] | None, Option(help="Default: the first of these that the store has.")
    ] = None,
    where: Where = None,
    choice: Choice = None,
    as_json: Json = False,
) -> None:
    """Write signatures or bars, with their labels, as a table."""
    opened, settings = store_choice(store, choice)
    rows = opened.export(file, what=what, where=filter_from(where), **settings)
    if as_json:
        print_json({"file": file, "rows": rows})
    else:
        say(f"Wrote {rows:,} rows to {file}.")


def verify(
    store: StorePath,
    sample: Annotated[int, Option(help="How many sequences to recompute.")] = 8,
    seed: Annotated[int, Option(min=0, help="Chooses the sample.")] = 0,
    input: Annotated[str | None, Option(help="Where the data set is now, if it has moved.")] = None,
    choice: Choice = None,
    as_json: Json = False,
) -> None:
    """Recompute a sample with GUDHI, and compare it with the store."""
    opened, settings = store_choice(store, choice)
    result = opened.verify(sample, seed=seed, input=input, **settings)
    if as_json:
        print_json({"passed": result.passed, **asdict(result)})
    else:
        print_table(result.mismatches)
        say(f"{result.checked - len(result.mismatches):,} of {result.checked:,} results equal GUDHI's.")
    raise Exit(DONE if result.passed else SOME_FAILED)
