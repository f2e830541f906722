"""The command that looks for mistakes in a data set."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from gpu_topsig.cli.options import (
    Choice,
    Device,
    Json,
    MatcherName,
    Options,
    StorePath,
    Where,
    filter_from,
    options_from,
    store_choice,
)
from gpu_topsig.cli.output import print_json, print_table, say
from gpu_topsig.cli.recognition import USUAL_TARGET

if TYPE_CHECKING:
    import pandas as pd


def mistakes(
    store: StorePath,
    target: Annotated[str | None, Option(metavar="LABEL", help=f"The label to check. {USUAL_TARGET}")] = None,
    top: Annotated[int, Option(min=1, help="How many to print. --json lists all.")] = 20,
    where: Where = None,
    matcher: MatcherName = None,
    options: Options = None,
    device: Device = "auto",
    choice: Choice = None,
    as_json: Json = False,
) -> None:
    """List likely mistakes in the data: twins, wrong labels, poor inputs and outliers."""
    from gpu_topsig.recognition.output import records

    opened, settings = store_choice(store, choice)
    found = opened.mistakes(
        filter_from(where), target=target, matcher=matcher, options=options_from(options), device=device, **settings
    )
    if as_json:
        print_json(records(found))
    else:
        _print_mistakes(found, top)


def _print_mistakes(found: "pd.DataFrame", top: int) -> None:
    if found.empty:
        say("No likely mistake was found.")
        return
    print_table(found.head(top).to_dict("records"), ["rank", "sequence", "kind", "reason"])
    counts = ", ".join(f"{kind} {count:,}" for kind, count in found["kind"].value_counts(sort=False).items())
    say(f"Likely mistakes: {counts}.")
    if len(found) > top:
        say(f"These are the first {top:,} of {len(found):,}. --top shows more.")
    say("Look at a sequence before you change it. `topsig preview` draws one.")
