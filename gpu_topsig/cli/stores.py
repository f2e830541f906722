"""The commands that look into a store."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument, Exit, Option

from gpu_topsig.cli.choices import Where, filter_from, store_choice
from gpu_topsig.cli.options import Choice, Json, StorePath
from gpu_topsig.cli.output import DONE, LISTED, SOME_FAILED, print_json, print_some, print_table, say


def info(store: StorePath, choice: Choice = None, as_json: Json = False) -> None:
    """Say what a store holds, even while it is being written."""
    opened, settings = store_choice(store, choice)
    found = opened.info(**settings)
    if as_json:
        return print_json(found)
    say(f"{found['store']}: {found['method']}, {found['inputs']:,} inputs from {found['input']}")
    print_some("Labels", [f"{name} ({count:,} values)" for name, count in found["labels"].items()])
    configurations = found["configurations"]
    print_table(configurations, ["choice", "ok", "skipped", "failed", "pending", "group"])
    print_some("Vanished", found["vanished"])
    print_some("Shorter than a stride", list(dict.fromkeys(id for c in configurations for id in c["short"])))
    problems = list({problem["sequence"]: problem for c in configurations for problem in c["problems"]}.values())
    print_table(problems[:LISTED])
    print_some("Also not ok", [problem["sequence"] for problem in problems[LISTED:]])
    return None


def export(
    store: StorePath,
    file: Annotated[str, Argument(metavar="FILE.csv|FILE.parquet", help="The table to write.")],
    what: Annotated[
        str | None, Option(metavar="signatures|bars|table", help="Default: the first of these that the store has.")
    ] = None,
    where: Where = None,
    choice: Choice = None,
    as_json: Json = False,
) -> None:
    """Write signatures or bars, with their labels, as a table."""
    opened, settings = store_choice(store, choice)
    rows = opened.export(file, what=what, where=filter_from(where), **settings)
    return print_json({"file": file, "rows": rows}) if as_json else say(f"Wrote {rows:,} rows to {file}.")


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
