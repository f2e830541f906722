"""The commands that ask who someone is, how well a matcher tells, and what is probably wrong in a data set."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from gpu_topsig.cli.common import (
    FILTER,
    Choice,
    Device,
    Json,
    MatcherName,
    Options,
    StorePath,
    Target,
    Where,
    cluster_from,
    filter_from,
    options_from,
    print_json,
    print_table,
    say,
    settings_from,
    store_choice,
    training_from,
)
from gpu_topsig.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from gpu_topsig.recognition.compare.comparison import Comparison
    from gpu_topsig.recognition.evaluate.result import Evaluation
    from gpu_topsig.recognition.explain.explanation import Explanation

USUAL_TARGET = "Default: action if there are several, or else subject."
WRITERS = {".tex": "to_latex", ".md": "to_markdown", ".csv": "to_csv"}
MATCHER_HELP = (
    "A row: a name or a file, with any title before it and settings after it, as in 'Legs: angle part=legs'. "
    "'located + gei' fuses two. Repeat it for each."
)

Templates = Annotated[str | None, Option(metavar="LABEL", help="Rank this label's values, by their means.")]
Frames = Annotated[bool, Option("--frames", help="Show frames in the pictures too. They are personal data.")]

# The options that `evaluate` and `compare` share.
Protocol = Annotated[str, Option(metavar="NAME|FILE", help="A named protocol, or a TOML file.")]
Nearest = Annotated[
    Literal["template", "neighbour", "neighbor"] | None,
    Option(metavar="template|neighbour", help="Default: the protocol's."),
]
Group = Annotated[str | None, Option(metavar="LABEL", help="Leave out each value of this label in turn.")]
Select = Annotated[list[str] | None, Option(metavar=FILTER, help="Use only these sequences.")]
Gallery = Annotated[list[str] | None, Option(metavar=FILTER, help="The sequences to enrol.")]
Probes = Annotated[list[str] | None, Option(metavar=FILTER, help="The sequences to recognise.")]
Train = Annotated[list[str] | None, Option(metavar=f"others|gallery|{FILTER}", help="What a matcher learns from.")]
Partition = Annotated[str | None, Option(metavar="FILE.json", help="OpenGait's lists of people to train on and test.")]
OpenSetShare = Annotated[
    float | None, Option(metavar="SHARE", help="Add the rate of a whole search that accepts this share of strangers.")
]
Views = Annotated[str | None, Option(metavar="FILE.tex", help="Write rank 1 for each view of the probes, as LaTeX.")]
Short = Annotated[Literal["keep", "drop"], Option(help="Sequences shorter than a stride.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS|FILE", help="A Dask cluster for costly distances.")]
Workers = Annotated[int | None, Option(help="Start local workers for costly distances.")]


def query(
    store: StorePath,
    probe: Annotated[str, Argument(metavar="PROBE", help="A stored id, or any input.")],
    k: Annotated[int, Option("-k", min=1, help="How many neighbours.")] = 5,
    where: Where = None,
    threshold: Annotated[float | None, Option(help="Reject matches beyond this distance. See also identify.")] = None,
    templates: Templates = None,
    shares: Annotated[bool, Option("--shares", help="Show each part's share of the distance.")] = False,
    matcher: MatcherName = None,
    options: Options = None,
    device: Device = "auto",
    choice: Choice = None,
    as_json: Json = False,
) -> None:
    """Find the nearest stored sequences."""
    from gpu_topsig.recognition.output import records

    opened, settings = store_choice(store, choice)
    found = opened.query(
        probe,
        k,
        where=filter_from(where),
        threshold=threshold,
        templates=templates,
        matcher=matcher,
        options=options_from(options),
        device=device,
        **settings,
    )
    if as_json:
        print_json(records(found))
    else:
        _print_neighbours(found, shares, threshold)


def _print_neighbours(found: pd.DataFrame, with_shares: bool, threshold: float | None) -> None:
    if found.empty:
        say("The probe is the only sequence to search.")
        return
    shares = [name for name in found.select_dtypes("floating") if name.startswith("share_")]  # a label is text
    columns = [name for name in found.columns if with_shares or name not in shares]
    print_table(found.to_dict("records"), columns, float_format=".4g")
    if threshold is not None:
        rejected = found[(found["rank"] == 1) & ~found["accepted"]]
        for name in rejected["probe"]:
            say(f"{name} is rejected: nothing is within {threshold:g}.")


def identify(
    store: StorePath,
    probes: Annotated[list[str], Argument(metavar="PROBE...", help="Stored ids, or any inputs.")],
    where: Annotated[list[str] | None, Option(metavar=FILTER, help="The gallery. Default: all but the cohort.")] = None,
    strangers: Annotated[float, Option(metavar="SHARE", help="The share of strangers who may get a name.")] = 0.01,
    cohort: Annotated[
        list[str] | None, Option(metavar=FILTER, help="Other people, who fill out a small gallery but are never named.")
    ] = None,
    target: Annotated[str, Option(metavar="LABEL", help="The label that holds the names.")] = "subject",
    matcher: MatcherName = None,
    options: Options = None,
    device: Device = "auto",
    choice: Choice = None,
    as_json: Json = False,
) -> None:
    """Name the person in each probe, or say that they are unknown."""
    from gpu_topsig.recognition.output import records

    opened, settings = store_choice(store, choice)
    found = opened.identify(
        probes,
        where=filter_from(where),
        strangers=strangers,
        cohort=filter_from(cohort),
        target=target,
        matcher=matcher,
        options=options_from(options),
        device=device,
        **settings,
    )
    if as_json:
        print_json(records(found))
    else:
        _print_names(found, strangers)


def _print_names(found: pd.DataFrame, strangers: float) -> None:
    from gpu_topsig.columns import apart_from

    names = found.columns[1]
    blanks = {names: apart_from(set(found[names]), "unknown"), "nearest": "", "runner_up": ""}
    print_table(found.fillna(blanks).to_dict("records"), float_format=".3g")
    say(f"Named {found[names].count():,} of {len(found):,}. About {100 * strangers:g}% of strangers may get a name.")


def evaluate(
    store: StorePath,
    protocol: Protocol = "filter",
    matcher: MatcherName = None,
    options: Options = None,
    nearest: Nearest = None,
    target: Target = None,
    group: Group = None,
    select: Select = None,
    gallery: Gallery = None,
    probe: Probes = None,
    train: Train = None,
    partition: Partition = None,
    strangers: OpenSetShare = None,
    views: Views = None,
    short: Short = "keep",
    report: Annotated[str | None, Option(metavar="FILE.html", help="Write a self-contained page.")] = None,
    misses: Annotated[
        int | None, Option(metavar="N", help="Draw so many of the worst misses in it. They are personal data.")
    ] = None,
    frames: Frames = False,
    device: Device = "auto",
    scheduler: Scheduler = None,
    workers: Workers = None,
    choice: Choice = None,
    as_json: Json = False,
) -> None:
    """Measure recognition under a protocol."""
    _require_crossed_views(protocol, views)
    opened, settings = store_choice(store, choice)
    with cluster_from(scheduler, workers) as client:
        found = opened.evaluate(
            protocol,
            matcher=matcher,
            options=options_from(options),
            nearest="neighbour" if nearest == "neighbor" else nearest,
            target=target,
            group=group,
            partition=partition,
            strangers=strangers,
            short=short,
            device=device,
            client=client,
            report=report,
            misses=misses,
            report_frames=frames,
            **_filters(select, gallery, probe, train),
            **settings,
        )
    if as_json:
        print_json(found.to_dict())
    else:
        _print_evaluation(found, report)
    if views:
        found.views_to_latex(views)


def _require_crossed_views(protocol: str, views: str | None) -> None:
    """Refuse a table of views that cannot be made, before the trials, which may be long."""
    from gpu_topsig.recognition.evaluate.protocols import load_protocol

    if views and load_protocol(protocol).across is None:
        raise InputError(f"The protocol {protocol} does not cross views, so --views has no table to write.")


def _filters(
    select: list[str] | None, gallery: list[str] | None, probe: list[str] | None, train: list[str] | None
) -> dict[str, Any]:
    """The keywords that choose a protocol's sequences."""
    texts = {"select": select, "gallery": gallery, "probe": probe}
    return {name: filter_from(text) for name, text in texts.items()} | {"train": training_from(train)}


def _print_evaluation(found: Evaluation, report: str | None) -> None:
    say(f"{found.title()}\n{found.description}".strip())
    for table in found.tables():
        print_table(table.reset_index().to_dict("records"), float_format=".1f")
    say("Rates are in per cent. Low and high bound rank 1's 95% interval. Any EER is for one comparison.")
    for remark in found.remarks():
        say(remark)
    if report:
        say(f"Report: {report}")


def compare(
    store: StorePath,
    matchers: Annotated[list[str] | None, Option("--matcher", metavar="NAME|FILE", help=MATCHER_HELP)] = None,
    protocol: Protocol = "filter",
    outputs: Annotated[
        list[str] | None, Option("--output", metavar="FILE", help="Write the table as .tex, .md or .csv.")
    ] = None,
    reference: Annotated[
        str | None, Option(metavar="TITLE", help="The row that the others are tested against. Default: the first.")
    ] = None,
    metric: Annotated[
        Literal["rank_1", "rank_2", "rank_5", "rank_10", "mAP", "mINP", "EER", "named"],
        Option(help="The rate to tabulate."),
    ] = "rank_1",
    masks: Annotated[
        str | None, Option(metavar="PATH", help="Masks for the comparison methods. Default: the store's source.")
    ] = None,
    options: Annotated[
        list[str] | None, Option("--option", metavar="KEY=A,B", help="An option of every matcher that has it.")
    ] = None,
    choice: Annotated[
        list[str] | None, Option("--set", metavar="KEY=A,B", help="Choose configurations. Each is a row.")
    ] = None,
    nearest: Nearest = None,
    target: Target = None,
    group: Group = None,
    select: Select = None,
    gallery: Gallery = None,
    probe: Probes = None,
    train: Train = None,
    partition: Partition = None,
    strangers: OpenSetShare = None,
    views: Views = None,
    short: Short = "keep",
    device: Device = "auto",
    scheduler: Scheduler = None,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Compare matchers on the same trials, in one table with paired tests."""
    writers = {path: _writer_for(path) for path in outputs or []}  # before the comparison, which may be long
    _require_crossed_views(protocol, views)
    opened, settings = store_choice(store, choice)
    with cluster_from(scheduler, workers) as client:
        found = opened.compare(
            [row for text in matchers for row in _rows(text)] if matchers else None,
            protocol,
            reference=reference,
            masks=masks,
            options=settings_from(options),
            partition=partition,
            strangers=strangers,
            short=short,
            group=group,
            target=target,
            nearest="neighbour" if nearest == "neighbor" else nearest,
            client=client,
            device=device,
            **_filters(select, gallery, probe, train),
            **settings,
        )
    for path, writer in writers.items():
        getattr(found, writer)(path, metric=metric)
    if as_json:
        print_json(found.to_dict(metric) | {"outputs": list(writers)})
    else:
        _print_comparison(found, metric, list(writers))
    if views:
        found.views_to_latex(views)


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


def explain(
    store: StorePath,
    probe: Annotated[
        str | None, Argument(metavar="[PROBE]", help="A stored id, or an input. Default: a protocol's worst miss.")
    ] = None,
    other: Annotated[str | None, Argument(metavar="[OTHER]", help="Compare with this, and search for none.")] = None,
    picture: Annotated[str | None, Option(metavar="FILE", help="Write the picture: PNG, PDF, SVG or JPEG.")] = None,
    frames: Frames = False,
    where: Where = None,
    templates: Templates = None,
    protocol: Annotated[str | None, Option(metavar="NAME|FILE", help="Explain a trial of this protocol.")] = None,
    gallery: Annotated[list[str] | None, Option(metavar=FILTER, help="Explain a trial with these enrolled.")] = None,
    target: Annotated[str | None, Option(metavar="LABEL", help=f"What to recognise. {USUAL_TARGET}")] = None,
    matcher: MatcherName = None,
    options: Options = None,
    device: Device = "auto",
    choice: Choice = None,
    as_json: Json = False,
) -> None:
    """Show why a probe was matched as it was."""
    _check_picture(picture, frames)
    opened, settings = store_choice(store, choice)
    settings |= {"target": target, "matcher": matcher, "options": options_from(options), "device": device}
    if protocol or gallery:
        if other or where or templates:
            raise InputError("A protocol chooses what the probe meets, so give no OTHER, --where or --templates.")
        evaluation = opened.evaluate(protocol or "filter", gallery=filter_from(gallery), **settings)
        found = evaluation.explain(probe, frames=frames)
    elif probe:
        found = opened.explain(probe, other, where=filter_from(where), templates=templates, frames=frames, **settings)
    else:
        raise InputError("Name a probe, or give --protocol or --gallery to explain an evaluation's worst miss.")
    if picture:
        found.save(picture)
    if as_json:
        print_json(found.to_dict())
    else:
        _print_explanation(found, picture)


def _check_picture(picture: str | None, frames: bool) -> None:
    """Before the work, which may be long."""
    if picture:
        from gpu_topsig.plots.explanations import format_of

        format_of(picture)
    elif frames:
        raise InputError("Frames are shown in the picture, so name a file with --picture too.")


def _print_explanation(found: Explanation, picture: str | None) -> None:
    say(f"{found.title()}.")
    print_table(found.table().reset_index().to_dict("records"), float_format=",.3f")
    for remark in found.remarks():
        say(remark)
    say(f"Picture: {picture}" if picture else "Add --picture FILE.png to see it.")


def fit(
    store: StorePath,
    file: Annotated[str, Argument(metavar="FILE.npz", help="Where to save it, for `query --matcher`.")],
    matcher: Annotated[str, Option(metavar="NAME", help="A matcher that learns.")] = "learned",
    options: Options = None,
    where: Where = None,
    target: Annotated[str | None, Option(metavar="LABEL", help=f"What it should tell apart. {USUAL_TARGET}")] = None,
    choice: Choice = None,
    as_json: Json = False,
) -> None:
    """Fit a matcher on labelled sequences, and save it."""
    opened, settings = store_choice(store, choice)
    fitted = opened.fit(matcher, where=filter_from(where), target=target, options=options_from(options), **settings)
    fitted.save(file)
    if as_json:
        print_json({"file": file, "matcher": fitted.name, "sequences": len(fitted.fitted_on)})
    else:
        say(f"Fitted {fitted.name} on {len(fitted.fitted_on):,} sequences, and saved it as {file}.")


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
    """List likely mistakes in the data: duplicates, wrong labels, poor inputs and outliers."""
    from gpu_topsig.recognition.output import records

    opened, settings = store_choice(store, choice)
    found = opened.mistakes(
        filter_from(where), target=target, matcher=matcher, options=options_from(options), device=device, **settings
    )
    if as_json:
        print_json(records(found))
    else:
        _print_mistakes(found, top)


def _print_mistakes(found: pd.DataFrame, top: int) -> None:
    if found.empty:
        say("No likely mistake was found.")
        return
    print_table(found.head(top).to_dict("records"), ["rank", "sequence", "kind", "reason"])
    counts = ", ".join(f"{kind} {count:,}" for kind, count in found["kind"].value_counts(sort=False).items())
    say(f"Likely mistakes: {counts}.")
    if len(found) > top:
        say(f"These are the first {top:,} of {len(found):,}. --top shows more.")
    say("Look at a sequence before you change it. `topsig preview` draws one.")
