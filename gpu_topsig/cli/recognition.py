"""The commands that ask who someone is, or what they are doing."""

from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gpu_topsig.cli.choices import FILTER, Where, filter_from, store_choice
from gpu_topsig.cli.options import Choice, Device, Json, StorePath, settings_from
from gpu_topsig.cli.output import print_json, print_table, say
from gpu_topsig.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

MatcherName = Annotated[
    str | None, Option(metavar="NAME|FILE", help="Such as angle, cosine or learned, or a file that `fit` wrote.")
]
Options = Annotated[list[str] | None, Option("--option", metavar="KEY=VALUE", help="An option of the matcher.")]
Target = Annotated[str | None, Option(metavar="LABEL", help="What to recognise, in place of the protocol's choice.")]


def query(
    store: StorePath,
    probe: Annotated[str, Argument(metavar="PROBE", help="A stored id, or any input.")],
    k: Annotated[int, Option("-k", min=1, help="How many neighbours.")] = 5,
    where: Where = None,
    threshold: Annotated[float | None, Option(help="Reject matches that are further than this.")] = None,
    templates: Annotated[str | None, Option(metavar="LABEL", help="Rank this label's values, by their means.")] = None,
    shares: Annotated[bool, Option("--shares", help="Show each plane's share of the distance.")] = False,
    matcher: MatcherName = None,
    options: Options = None,
    device: Device = "auto",
    choice: Choice = None,
    as_json: Json = False,
) -> None:
    """Find the nearest stored sequences."""
    from gpu_topsig.recognition.display import records

    opened, settings = store_choice(store, choice)
    how: dict[str, Any] = {"matcher": matcher, "options": _options(options), "device": device, **settings}
    found = opened.query(probe, k, where=filter_from(where), threshold=threshold, templates=templates, **how)
    if as_json:
        return print_json(records(found))
    if found.empty:
        return say("The probe is the only sequence to search.")
    _print(found if shares else found.loc[:, ~found.columns.str.startswith("share_")], "{:.4g}")
    if threshold is not None:
        for name in found["probe"][(found["rank"] == 1) & ~found["accepted"]]:
            say(f"{name} is rejected: nothing is within {threshold:g}.")
    return None


def evaluate(
    store: StorePath,
    protocol: Annotated[str, Option(metavar="NAME|FILE", help="A named protocol, or a TOML file.")] = "filter",
    matcher: MatcherName = None,
    options: Options = None,
    nearest: Annotated[str | None, Option(metavar="template|neighbour", help="Default: the protocol's.")] = None,
    target: Target = None,
    group: Annotated[str | None, Option(metavar="LABEL", help="Leave out each value of this label in turn.")] = None,
    select: Annotated[list[str] | None, Option(metavar=FILTER, help="Use only these sequences.")] = None,
    gallery: Annotated[list[str] | None, Option(metavar=FILTER, help="The sequences to enrol.")] = None,
    probe: Annotated[list[str] | None, Option(metavar=FILTER, help="The sequences to recognise.")] = None,
    train: Annotated[
        list[str] | None, Option(metavar=f"others|gallery|{FILTER}", help="What a matcher learns from.")
    ] = None,
    short: Annotated[str, Option(metavar="keep|drop", help="Sequences shorter than a stride.")] = "keep",
    report: Annotated[str | None, Option(metavar="FILE.html", help="Write a self-contained page.")] = None,
    device: Device = "auto",
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS|FILE", help="A Dask cluster for costly distances.")
    ] = None,
    workers: Annotated[int | None, Option(help="Start local workers for costly distances.")] = None,
    choice: Choice = None,
    as_json: Json = False,
) -> None:
    """Measure recognition under a protocol."""
    opened, settings = store_choice(store, choice)
    filters = {"select": select, "gallery": gallery, "probe": probe}
    settings["train"] = train[0] if train in (["others"], ["gallery"]) else filter_from(train)
    settings |= {name: filter_from(texts) for name, texts in filters.items()}
    settings |= {"nearest": nearest, "target": target, "group": group, "short": short, "report": report}
    with _cluster(scheduler, workers) as client:
        found = opened.evaluate(
            protocol, matcher=matcher, options=_options(options), device=device, client=client, **settings
        )
    if as_json:
        return print_json(found.to_dict())
    say(f"{found.title()}\n{found.description}".strip())
    for table in found.tables():
        _print(table.reset_index(), "{:.1f}")
    for remark in ["Rates are in per cent. Low and high bound rank 1's 95% interval.", *found.remarks()]:
        say(remark)
    return say(f"Report: {report}") if report else None


def fit(
    store: StorePath,
    file: Annotated[str, Argument(metavar="FILE.npz", help="Where to save it, for `query --matcher`.")],
    matcher: Annotated[str, Option(metavar="NAME", help="A matcher that learns.")] = "learned",
    options: Options = None,
    where: Where = None,
    target: Annotated[str, Option(metavar="LABEL", help="What it should tell apart.")] = "subject",
    choice: Choice = None,
    as_json: Json = False,
) -> None:
    """Fit a matcher on labelled sequences, and save it."""
    opened, settings = store_choice(store, choice)
    fitted = opened.fit(matcher, where=filter_from(where), target=target, options=_options(options), **settings)
    fitted.save(file)
    if as_json:
        return print_json({"file": file, "matcher": fitted.name, "sequences": len(fitted.fitted_on)})
    return say(f"Fitted {fitted.name} on {len(fitted.fitted_on):,} sequences, and saved it as {file}.")


def _options(texts: list[str] | None) -> dict[str, Any]:
    options = settings_from(texts)
    for name in (name for name, values in options.items() if len(values) > 1):
        raise InputError(f"The option {name} takes one value. Write a list as {name}=[A,B].")
    return {name: values[0] for name, values in options.items()}


def _cluster(scheduler: str | None, workers: int | None) -> Any:
    if scheduler is None and workers is None:
        return nullcontext()
    from gpu_topsig.sweep.cluster import connect

    return connect("cpu", workers, scheduler, dashboard=None, decoding=False)


def _print(table: "pd.DataFrame", style: str) -> None:
    class Styled(float):
        def __format__(self, _: str) -> str:
            return "" if self != self else style.format(float(self))

    rows = table.to_dict("records")
    print_table([{name: Styled(v) if isinstance(v, float) else v for name, v in row.items()} for row in rows])
