"""An evaluation as one HTML page, which has no scripts and fetches nothing."""

import base64
import io
import math
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.resources import files
from numbers import Integral
from pathlib import PurePath

import jinja2
import matplotlib.style
import pandas as pd
from matplotlib.figure import Figure

from gpu_topsig import __version__
from gpu_topsig.errors import InputError
from gpu_topsig.plots import curves, explanations, tables
from gpu_topsig.plots.style import Picture
from gpu_topsig.recognition.evaluate.metrics import GALLERY_VIEW, overall
from gpu_topsig.recognition.evaluate.open_set import NAMED, USUAL_SHARE
from gpu_topsig.recognition.evaluate.result import Evaluation
from gpu_topsig.recognition.output import save_file

HTML_SUFFIXES = (".html", ".htm", "")  # a name with no suffix promises no other format
CURVE_SIZE = (4, 3.3)  # inches, for three across the page
DOTS_PER_INCH = 100  # of the pixels within a picture
DOTS_FOR_FIGURES = 60  # a figure that is drawn from a signature has no finer detail, and the page stays small
LISTED_MISTAKES = 15
MISSES_FOR_FRAMES = 4  # how many are drawn if frames are asked for, and no number is
MAX_MISSES = 50
LISTED_IDS = 200  # for each reason to leave sequences out

# Text stays text in the pictures too, so the browser's fonts draw any script. The salt makes pages repeatable.
_SVG_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "topsig", "font.sans-serif": ["DejaVu Sans", "Arial"]}


@dataclass(frozen=True)
class _Table:
    """A table as the template takes it."""

    headings: list[str]
    rows: list[list[object]]
    label_columns: int  # how many columns at the left hold labels rather than numbers


@dataclass(frozen=True)
class _Miss:
    """An explained miss as the template takes it."""

    title: str
    picture: str  # empty if there is none
    remarks: list[str]


def write_report(
    evaluation: Evaluation, path: str | os.PathLike[str], *, misses: int | None = None, frames: bool = False
) -> None:
    """Write an evaluation's tables and pictures to one self-contained page.

    The page names sequences and labels. It has no picture of anyone, unless `misses` or `frames` asks for some.

    Parameters
    ----------
    evaluation : Evaluation
        What `evaluate` returns.
    path : str or path-like
        The HTML file to write, as a path or an fsspec URL. A name such as `report.pdf` is refused.
    misses : int, optional
        How many of the worst misses to draw as `Evaluation.explain` does, up to 50. The figures show each person's
        build. By default none is drawn, or four with `frames`.
    frames : bool, default False
        Whether to show those misses' frames too. They are personal data.

    Examples
    --------
    >>> evaluation = ts.open_store("topsig-demo/walks.zarr").evaluate(probe={"take": "04"})
    >>> ts.plots.write_report(evaluation, "report.html")
    """
    require_html_name(path)
    page = _render(evaluation, misses_to_draw(misses, frames), frames)
    save_file(page.encode(errors="backslashreplace"), path, "report")


def require_html_name(path: str | os.PathLike[str]) -> None:
    """Refuse a name that stands for another format. Call it before an evaluation, which may take long."""
    suffix = PurePath(path).suffix
    if suffix.lower() not in HTML_SUFFIXES:
        raise InputError(
            f"A report is an HTML page, so end its name in .html, not {suffix}. A browser can print it as a PDF."
        )


def misses_to_draw(misses: int | None, frames: bool) -> int:
    """Check how many misses `write_report` was asked to draw. Call it before an evaluation, which may take long."""
    if misses is None:
        return MISSES_FOR_FRAMES if frames else 0
    if not isinstance(misses, Integral) or not 0 <= misses <= MAX_MISSES:
        raise InputError(f"A report draws 0 to {MAX_MISSES} misses, not {misses!r}.")
    return int(misses)


def _render(evaluation: Evaluation, misses: int, frames: bool) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    summary = evaluation.summary()
    trials = overall(evaluation.trials)
    wrong = trials[trials["rank"] > 1]
    # A second probe that is missed with the same pair of classes shows little more.
    worst = evaluation.misses().drop_duplicates(["truth", "predicted"]).head(misses)
    grid = _table(_with_interval(evaluation.grid())) if evaluation.configurations else None
    share = evaluation.stranger_share or USUAL_SHARE
    return template.render(
        evaluation=evaluation,
        overall=summary.iloc[-1].to_dict(),
        summary=_table(_with_interval(summary)),
        grid=grid,
        by_view=_table(evaluation.by_view()) if GALLERY_VIEW in trials else None,
        share=share,
        open_set=_open_set(evaluation, share),
        pictures=_pictures(evaluation),
        trials=len(trials),
        wrong=len(wrong),
        mistakes=_table(_commonest(wrong)),
        misses=[_miss(evaluation, trial, frames) for _, trial in worst.iterrows()],
        listed_ids=LISTED_IDS,
        version=__version__,
    )


def _open_set(evaluation: Evaluation, share: float) -> _Table | str:
    """The open-set rates, or else why there are none."""
    try:
        return _table(_with_interval(evaluation.open_set(share).drop(columns="margin")))
    except InputError as error:
        return str(error)


def _miss(evaluation: Evaluation, trial: pd.Series, frames: bool) -> _Miss:
    """If the trial cannot be set up again, or its frames are gone, the page says so. The rates are still wanted."""
    try:
        explained = evaluation.explain(trial, frames=frames)
    except InputError as error:
        if not frames:
            return _Miss(trial["sequence"], "", [f"{trial['sequence']} cannot be drawn. {error}"])
        warnings.warn(f"The report has no frames for {trial['sequence']}. {error}", stacklevel=2)
        plain = _miss(evaluation, trial, frames=False)
        return replace(plain, remarks=[*plain.remarks, "Its frames could not be read."])
    dots = DOTS_PER_INCH if frames else DOTS_FOR_FIGURES
    picture = _svg(explanations.explanation, explained, explanations.page_size(explained), dots)
    remarks = [f"It missed in {trial['missed']:,} of its {trial['trials']:,} trials."] if trial["trials"] > 1 else []
    return _Miss(explained.title(), picture, remarks)


def _with_interval(rates: pd.DataFrame) -> pd.DataFrame:
    """The same rates, with one column of text in place of `low` and `high`. Open-set rates have their own table."""
    ends = zip(rates["low"], rates["high"], strict=True)
    spans = ["" if math.isnan(low) else f"{low:.1f} to {high:.1f}" for low, high in ends]
    hidden = ["high", *NAMED] if "named_low" in rates else ["high"]
    return rates.assign(low=spans).drop(columns=hidden).rename(columns={"low": "95% interval"})


def _commonest(wrong: pd.DataFrame) -> pd.DataFrame:
    """The commonest mistakes among these trials, each with an example."""
    counts = wrong.groupby(["truth", "predicted"]).agg(example=("sequence", "first"), trials=("rank", "size"))
    commonest = counts.sort_values("trials", ascending=False, kind="stable").head(LISTED_MISTAKES)
    return commonest.set_index("example", append=True).rename_axis(["truth", "taken for", "for example"])


def _table(table: pd.DataFrame) -> _Table:
    headings = [*table.index.names, *(name.replace("_", " ") for name in table.columns)]
    levels = [table.index.get_level_values(level) for level in range(table.index.nlevels)]
    all_labels = zip(*levels, strict=True)
    all_values = table.itertuples(index=False)
    rows = [[*labels, *map(_cell, values)] for labels, values in zip(all_labels, all_values, strict=True)]
    return _Table(headings, rows, label_columns=len(levels))


def _cell(value: float | str) -> str:
    if isinstance(value, str):
        return value
    if pd.isna(value):
        return ""
    return f"{value:.1f}" if isinstance(value, float) else f"{value:,}"


def _pictures(evaluation: Evaluation) -> dict[str, str]:
    """The pictures that this evaluation has the scores for, by name."""
    pictures = {}
    if evaluation.exact_ranks != 1:
        pictures["cmc"] = _svg(curves.cmc, evaluation, CURVE_SIZE)
    if evaluation.exact_ranks is None and len(evaluation.impostors):
        pictures["roc"] = _svg(curves.roc, evaluation, CURVE_SIZE)
        pictures["thresholds"] = _svg(curves.thresholds, evaluation, CURVE_SIZE)
    with suppress(InputError):  # the page says why
        pictures["open_set"] = _svg(curves.open_set, evaluation, curves.SIZE)
    if evaluation.views() is not None:
        pictures["views"] = _svg(tables.views, evaluation, (5.4, 5.2))
    side = 4.8 if evaluation.classes <= 10 else 7
    pictures["confusion"] = _svg(tables.confusion, evaluation, (side, side - 0.2))
    return pictures


def _svg(plot: Callable[..., Picture], result: object, size: tuple[float, float], dots: int = DOTS_PER_INCH) -> str:
    """A picture in Base64. As an image's source, it can neither run a script nor clash with another's ids."""
    buffer = io.BytesIO()
    with matplotlib.style.context(["default", _SVG_SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(size, layout="constrained")
        plot(result, ax=figure.add_subplot())
        figure.savefig(buffer, format="svg", dpi=dots, bbox_inches="tight", metadata={"Date": None})
    return base64.b64encode(buffer.getvalue()).decode()
