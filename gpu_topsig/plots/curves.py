"""An evaluation's curves."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from gpu_topsig.columns import apart_from
from gpu_topsig.errors import InputError
from gpu_topsig.plots.style import ABOVE, COLOURS, MARKERS, Picture, add_grid, add_legend, colour, prepare
from gpu_topsig.recognition.compare.comparison import Comparison
from gpu_topsig.recognition.evaluate import metrics
from gpu_topsig.recognition.evaluate.result import Evaluation

Evaluations: TypeAlias = Evaluation | Comparison | Mapping[str, Evaluation]

SIZE = (4.8, 3.6)
LINE_WIDTH = 1.6
DASHES = ("solid", "dashed", "dotted", "dashdot")
MAX_MARKERS = 30  # a curve with more ranks is a plain line
ROUND_STEPS = [1, 2, 5, 10]


def cmc(evaluations: Evaluations, *, ranks: int = 20, ax: Axes | None = None, **where: object) -> Picture:
    """Draw the cumulative match curve: how often the truth is among the k nearest classes.

    Parameters
    ----------
    evaluations : Evaluation, Comparison or dict of Evaluation
        One evaluation gives a curve for each of its groups, or a single curve if it has more than eight.
        A comparison gives a curve for each row, and a dictionary one for each entry.
    ranks : int, default 20
        The greatest k to show.
    ax : Axes, optional
        The axes to draw on. By default, pyplot makes a new figure.
    **where
        Values of columns of the evaluation's `trials`, such as `condition="fb"`, which choose the trials to draw.

    Returns
    -------
    figure : Figure
        The whole figure.
    ax : Axes
        The axes that hold the picture.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> store = ts.open_store("topsig-demo/walks.zarr")
    >>> results = {name: store.evaluate(probe={"take": "04"}, matcher=name) for name in ["angle", "learned"]}
    >>> figure, ax = ts.plots.cmc(results, ax=Figure().add_subplot())
    >>> len(ax.lines)
    2
    """
    if ranks < 1:
        raise InputError(f"ranks must be at least 1, not {ranks}.")
    curves = {name: evaluation.cmc().iloc[:ranks] for name, evaluation in _by_curve(evaluations, where).items()}
    figure, ax = prepare(ax, SIZE)

    lines = []
    labels = []
    for index, (name, rates) in enumerate(curves.items()):
        line = _draw_curve(ax, rates.index, rates, index)
        line.set(marker=MARKERS[index % len(MARKERS)], markersize=4 if len(rates) <= MAX_MARKERS else 0)
        lines.append(line)
        labels.append(f"{name}: {rates.iloc[0]:.1f}%")

    lowest = min(rates.iloc[0] for rates in curves.values())
    ax.set(xlabel="rank", ylabel="recognised (%)", ylim=_rate_limits(lowest))
    ax.set_xticks(_rank_ticks(max(map(len, curves.values()))))
    ax.yaxis.set_major_locator(MaxNLocator(6, steps=ROUND_STEPS))
    add_grid(ax)
    add_legend(ax, lines, labels, loc="lower right", title="rank 1", title_fontsize="small")
    return figure, ax


def roc(evaluations: Evaluations, *, ax: Axes | None = None, **where: object) -> Picture:
    """Draw true against false accepts as the threshold grows, with a dot at the equal error rate.

    The rates are for one comparison; `open_set` draws those of a whole search. False accepts are on a log scale, whose
    left edge stands for none at all.

    Parameters
    ----------
    evaluations : Evaluation, Comparison or dict of Evaluation
        One evaluation gives a curve for each of its groups, or a single curve if it has more than eight.
        A comparison gives a curve for each row, and a dictionary one for each entry.
    ax : Axes, optional
        The axes to draw on. By default, pyplot makes a new figure.
    **where
        Values of columns of the evaluation's `trials`, such as `condition="fb"`, which choose the trials to draw.

    Returns
    -------
    figure : Figure
        The whole figure.
    ax : Axes
        The axes that hold the picture.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> evaluation = ts.open_store("topsig-demo/walks.zarr").evaluate(probe={"take": "04"})
    >>> figure, ax = ts.plots.roc(evaluation, ax=Figure().add_subplot())
    >>> figure.savefig("roc.png")
    """
    curves = {name: evaluation.roc() for name, evaluation in _by_curve(evaluations, where).items()}
    figure, ax = prepare(ax, SIZE)
    left_edge = _left_edge(curve["false_accept"] for curve in curves.values())

    lines = []
    labels = []
    for index, (name, curve) in enumerate(curves.items()):
        shown = metrics.thinned(curve)
        lines.append(_draw_curve(ax, shown["false_accept"].clip(lower=left_edge), shown["true_accept"], index))
        error_rate = metrics.equal_error_rate(curve)
        ax.plot(max(error_rate, left_edge), 100 - error_rate, "o", markersize=4.5, color=colour(index), clip_on=False)
        labels.append(f"{name}: {error_rate:.1f}%")

    _set_log_axes(ax, left_edge, xlabel="false accepts in one comparison (%)", ylabel="true accepts (%)")
    add_legend(ax, lines, labels, loc="best", title="equal error rate", title_fontsize="small")
    return figure, ax


def open_set(evaluations: Evaluations, *, ax: Axes | None = None, **where: object) -> Picture:
    """Draw the probes that a whole search names rightly, against the strangers that it gives a name.

    Strangers are on a log scale, whose left edge stands for none at all.

    Parameters
    ----------
    evaluations : Evaluation, Comparison or dict of Evaluation
        One evaluation gives a curve for each of its groups, or a single curve if it has more than eight.
        A comparison gives a curve for each row, and a dictionary one for each entry.
    ax : Axes, optional
        The axes to draw on. By default, pyplot makes a new figure.
    **where
        Values of columns of the evaluation's `trials`, such as `condition="fb"`, which choose the trials to draw.

    Returns
    -------
    figure : Figure
        The whole figure.
    ax : Axes
        The axes that hold the picture.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> evaluation = ts.open_store("topsig-demo/walks.zarr").evaluate(probe={"take": "04"})
    >>> figure, ax = ts.plots.open_set(evaluation, ax=Figure().add_subplot())
    >>> figure.savefig("open-set.png")
    """
    curves = {
        name: metrics.thinned(one.open_set_curve(), np.geomspace) for name, one in _by_curve(evaluations, where).items()
    }
    figure, ax = prepare(ax, SIZE)
    left_edge = _left_edge(curve["strangers"] for curve in curves.values())

    lines = []
    for index, curve in enumerate(curves.values()):
        lines.append(_draw_curve(ax, curve["strangers"].clip(lower=left_edge), curve["named"], index))
        lines[-1].set_drawstyle("steps-post")

    _set_log_axes(ax, left_edge, xlabel="strangers accepted by a search (%)", ylabel="named rightly (%)")
    add_legend(ax, lines, list(curves), loc="best")
    return figure, ax


def thresholds(evaluation: Evaluation, *, ax: Axes | None = None, **where: object) -> Picture:
    """Draw the papers' curves: the share of the TP set, and of the TN set, at or below each threshold.

    TP holds each probe's distance to its own class, and TN as many of the least distances to wrong classes. These
    are single comparisons, and `open_set` draws the rates of a whole search.

    Parameters
    ----------
    evaluation : Evaluation
        What `evaluate` returns.
    ax : Axes, optional
        The axes to draw on. By default, pyplot makes a new figure.
    **where
        Values of columns of the evaluation's `trials`, such as `condition="fb"`, which choose the trials to draw.

    Returns
    -------
    figure : Figure
        The whole figure.
    ax : Axes
        The axes that hold the picture.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> evaluation = ts.open_store("topsig-demo/walks.zarr").evaluate(probe={"take": "04"})
    >>> figure, ax = ts.plots.thresholds(evaluation, ax=Figure().add_subplot())
    >>> figure.savefig("thresholds.png")
    """
    curves = metrics.thinned(evaluation.thresholds(**where))
    figure, ax = prepare(ax, SIZE)
    (own,) = ax.step(curves["threshold"], curves["TP"], where="post", color=colour(1), linewidth=LINE_WIDTH)
    (wrong,) = ax.step(curves["threshold"], curves["TN"], where="post", color=colour(0), linewidth=LINE_WIDTH)
    ax.set(xlabel="threshold", ylabel="at or below it (%)", ylim=_rate_limits(0))
    add_grid(ax)
    add_legend(ax, [own, wrong], ["TP: own class", "TN: nearest wrong"], **ABOVE)
    return figure, ax


def _by_curve(evaluations: Evaluations, where: Mapping[str, object]) -> dict[str, Evaluation]:
    """The trials of each curve, by its label. Groups too many to tell apart are drawn as one."""
    if isinstance(evaluations, Comparison):
        evaluations = evaluations.evaluations
    if isinstance(evaluations, Mapping):
        if not evaluations:
            raise InputError("There is no evaluation to draw.")
        return {str(name): evaluation.restrict(**where) for name, evaluation in evaluations.items()}

    chosen = evaluations.restrict(**where)
    columns = list(chosen.groups)
    groups = chosen.trials[columns].drop_duplicates()
    if groups.empty or len(groups) > len(COLOURS):
        return {"all": chosen}
    curves: dict[str, Evaluation] = {}
    for group in groups.sort_values(columns).to_dict("records"):
        label = " ".join(str(value) for value in group.values())
        curves[apart_from(curves, label)] = chosen.restrict(**group)
    return curves


def _draw_curve(ax: Axes, x: ArrayLike, y: ArrayLike, index: int) -> Line2D:
    """Draw the curve of this number. The dashes change each time that the colours run out."""
    dashes = DASHES[index // len(COLOURS) % len(DASHES)]
    (line,) = ax.plot(x, y, color=colour(index), linestyle=dashes, linewidth=LINE_WIDTH)
    return line


def _rank_ticks(last: int) -> list[int]:
    """Round ranks, and the first, which is the one that is quoted."""
    ticks = MaxNLocator(8, integer=True, min_n_ticks=1, steps=ROUND_STEPS).tick_values(1, last)
    return [1, *(int(tick) for tick in ticks if 1 < tick <= last)]


def _set_log_axes(ax: Axes, left_edge: float, **labels: str) -> None:
    ax.set(xscale="log", xlim=(left_edge, 100), ylim=_rate_limits(0), **labels)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(NullLocator())
    add_grid(ax)


def _left_edge(curves: Iterable[pd.Series]) -> float:
    """The greatest power of ten, up to 1, that is below every one of these rates other than zero."""
    rates = np.concatenate(list(curves))
    rarest = rates[rates > 0].min(initial=10)
    return 10 ** np.ceil(np.log10(rarest) - 1)


def _rate_limits(lowest: float) -> tuple[float, float]:
    """Limits for an axis in per cent, from the multiple of ten below `lowest`."""
    floor = np.clip(10 * (lowest // 10), 0, 90)
    margin = (100 - floor) / 40
    return floor - margin, 100 + margin
