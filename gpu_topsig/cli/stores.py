"""The commands that look into a store, or tidy it."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

import gpu_topsig as ts
from gpu_topsig.cli.common import (
    DONE,
    LISTED,
    SOME_FAILED,
    Choice,
    Json,
    StorePath,
    Where,
    filter_from,
    print_json,
    print_some,
    print_table,
    say,
    say_shared_subjects,
    store_choice,
)

if TYPE_CHECKING:
    from gpu_topsig.sweep.verify import Verification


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
    if found["unfinished_erasure"]:
        say("An erasure is unfinished.")
    if len(found["sources"]) > 1:
        print_some("Sources", [f"{one['name']} ({one['inputs']:,} from {one['url']})" for one in found["sources"]])
    print_some("Label patterns", [pattern for source in found["sources"] for pattern in source["patterns"]])
    print_some("Label tables", [table for source in found["sources"] for table in source["tables"]])
    print_some("Labels", [f"{name} ({count:,} values)" for name, count in found["labels"].items()])
    print_table(configurations, ["choice", "ok", "skipped", "failed", "pending", "group"])
    superseded = [f"{old['choice']} (version {old['method_version']}, {old['group']})" for old in found["superseded"]]
    print_some("Superseded", superseded)
    print_some("Vanished", found["vanished"])
    print_some(short_means.capitalize(), list(short))
    print_table(list(problems.values())[:LISTED])
    print_some("Also not ok", list(problems)[LISTED:])


def export(
    store: StorePath,
    file: Annotated[str, Argument(metavar="FILE.csv|FILE.parquet", help="The table to write.")],
    what: Annotated[
        str | None,
        Option(metavar="signatures|bars|table|ARRAY", help="Default: the first of these that the store has."),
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
    sample: Annotated[int, Option(help="How many sequences to recompute. With 0, no input is needed.")] = 8,
    seed: Annotated[int, Option(min=0, help="Chooses the sample.")] = 0,
    input: Annotated[str | None, Option(help="Where the data set is now, if it has moved.")] = None,
    choice: Choice = None,
    as_json: Json = False,
) -> None:
    """Check every file against its checksum, and recompute a sample with GUDHI."""
    opened, settings = store_choice(store, choice)
    result = opened.verify(sample, seed=seed, input=input, **settings)
    if as_json:
        print_json({"passed": result.passed, **asdict(result)})
    else:
        _print_verification(result)
    raise Exit(DONE if result.passed else SOME_FAILED)


def _print_verification(result: "Verification") -> None:
    print_table(result.mismatches)
    if result.damaged:
        print_some("Damaged", result.damaged)
        say("Restore those files from a copy, or repeat the run that filled the store, which mends what it can.")
    elif result.checked:
        say(f"{result.checked - len(result.mismatches):,} of {result.checked:,} results equal GUDHI's.")
    else:
        say("No file is damaged.")
    for reason in result.unchecked:
        say(f"Not checked: {reason}")


def remove(
    store: StorePath,
    where: Where = None,
    yes: Annotated[bool, Option("--yes", help="Erase. Without this, only say what would go.")] = False,
    as_json: Json = False,
) -> None:
    """Erase inputs from a store: their results, ids and labels."""
    removal = ts.remove(store, filter_from(where), yes=yes)
    if as_json:
        print_json(asdict(removal))
        return
    if not removal.ids:
        say(
            "Finished the interrupted erasure."
            if removal.resumed
            else "No input passes the filter, so there is nothing to erase."
        )
    elif removal.erased:
        say(f"Erased {len(removal.ids):,} inputs, and {removal.remaining:,} remain. Later runs will leave them out.")
        say("Their own files, and any other store, export or saved matcher that has them, are as they were.")
    else:
        print_some("Would erase", removal.ids)
        say(f"That is {len(removal.ids):,} inputs, and {removal.remaining:,} would remain. Add --yes to erase them.")
    print_some("With the same contents, but not erased", removal.duplicates)


def merge(
    stores: Annotated[list[str], Argument(metavar="STORE...", help="The stores to read.")],
    new: Annotated[str, Argument(metavar="NEW", help="The store to make.")],
    where: Where = None,
    as_json: Json = False,
) -> None:
    """Join stores, or copy a part of one, without computing anything."""
    merger = ts.merge(stores, new, where=filter_from(where))
    if as_json:
        print_json(asdict(merger))
        return
    say(f"Wrote {merger.inputs:,} inputs to {merger.store}.")
    print_some("Sources", [f"{name} ({url})" for name, url in merger.sources.items()])
    say_shared_subjects(merger.shared_subjects)
    if merger.erased:
        say(f"Left out {merger.erased:,} rows, whose inputs another of the stores has erased.")
    if merger.pending:
        say(f"{merger.pending:,} inputs are pending in some configuration. A run over their source computes them.")
