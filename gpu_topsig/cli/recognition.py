"""The commands that ask who someone is, or what they are doing."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from gpu_topsig.cli.options import (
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
    store_choice,
    training_from,
)
from gpu_topsig.cli.output import print_json, print_table, say
from gpu_topsig.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from gpu_topsig.recognition.evaluate.evaluation import Evaluation
    from gpu_topsig.recognition.explain.explanation import Explanation

USUAL_TARGET = "Default: action if there are several, or else subject."

Templates = Annotated[str | None, Option(metavar="LABEL", help="Rank this label's values, by their means.")]
Frames = Annotated[bool, Option("--frames", help="Show frames in the pictures too. They are personal data.")]


def query(
    store: StorePath,
    probe: Annotated[str, Argument(metavar="PROBE", help="A stored id, or any input.")],
    k: Annotated[int, Option("-k", min=1, help="How many neighbours.")] = 5,
    where: Where = None,
    threshold: Annotated[float | None, Option(help="Reject matches that are further than this.")] = None,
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


def _print_neighbours(found: "pd.DataFrame", with_shares: bool, threshold: float | None) -> None:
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


def evaluate(
    store: StorePath,
    protocol: Annotated[str, Option(metavar="NAME|FILE", help="A named protocol, or a TOML file.")] = "filter",
    matcher: MatcherName = None,
    options: Options = None,
    nearest: Annotated[
        Literal["template", "neighbour", "neighbor"] | None,
        Option(metavar="template|neighbour", help="Default: the protocol's."),
    ] = None,
    target: Target = None,
    group: Annotated[str | None, Option(metavar="LABEL", help="Leave out each value of this label in turn.")] = None,
    select: Annotated[list[str] | None, Option(metavar=FILTER, help="Use only these sequences.")] = None,
    gallery: Annotated[list[str] | None, Option(metavar=FILTER, help="The sequences to enrol.")] = None,
    probe: Annotated[list[str] | None, Option(metavar=FILTER, help="The sequences to recognise.")] = None,
    train: Annotated[
        list[str] | None, Option(metavar=f"others|gallery|{FILTER}", help="What a matcher learns from.")
    ] = None,
    short: Annotated[Literal["keep", "drop"], Option(help="Sequences shorter than a stride.")] = "keep",
    report: Annotated[str | None, Option(metavar="FILE.html", help="Write a self-contained page.")] = None,
    misses: Annotated[
        int | None, Option(metavar="N", help="Draw so many of the worst misses in it. They are personal data.")
    ] = None,
    frames: Frames = False,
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
    with cluster_from(scheduler, workers) as client:
        found = opened.evaluate(
            protocol,
            matcher=matcher,
            options=options_from(options),
            nearest="neighbour" if nearest == "neighbor" else nearest,
            target=target,
            group=group,
            select=filter_from(select),
            gallery=filter_from(gallery),
            probe=filter_from(probe),
            train=training_from(train),
            short=short,
            device=device,
            client=client,
            report=report,
            misses=misses,
            report_frames=frames,
            **settings,
        )
    if as_json:
        print_json(found.to_dict())
    else:
        _print_evaluation(found, report)


def _print_evaluation(found: "Evaluation", report: str | None) -> None:
    say(f"{found.title()}\n{found.description}".strip())
    for table in found.tables():
        print_table(table.reset_index().to_dict("records"), float_format=".1f")
    say("Rates are in per cent. Low and high bound rank 1's 95% interval.")
    for remark in found.remarks():
        say(remark)
    if report:
        say(f"Report: {report}")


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


def _print_explanation(found: "Explanation", picture: str | None) -> None:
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
