"""An evaluation's curves. Keywords, as in `cmc(evaluation, condition="fb")`, choose trials."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator

from gpu_topsig.errors import InputError
from gpu_topsig.plots.style import ABOVE, COLOURS, Picture, add_grid, add_legend, colour, prepare
from gpu_topsig.recognition import metrics

if TYPE_CHECKING:
    from gpu_topsig.recognition.evaluation import Evaluation

SIZE = (4.8, 3.6)
DASHES = ("solid", "dashed", "dotted", "dashdot")


def cmc(
    evaluations: Evaluation | Mapping[str, Evaluation], *, ranks: int = 20, ax: Axes | None = None, **where: Any
) -> Picture:
    """How often the truth is among the k nearest classes, for k up to `ranks`.

    One evaluation gives a curve for each of its groups, and a dictionary of them a curve for each name.
    """
    if ranks < 1:
        raise InputError(f"ranks must be at least 1, not {ranks}.")
    curves = {name: found.cmc().iloc[:ranks] for name, found in _named(evaluations, where).items()}
    figure, ax = prepare(ax, SIZE)
    lines = [
        ax.plot(rates.index, rates, marker="o", markersize=3.5 * (len(rates) <= 30), **_pen(index))[0]
        for index, rates in enumerate(curves.values())
    ]
    lowest = min(rates.iloc[0] for rates in curves.values())
    ax.set(xlabel="rank", ylabel="recognised (%)", ylim=_rate_limits(lowest))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    add_grid(ax)
    labels = [f"{name}: {rates.iloc[0]:.1f}%" for name, rates in curves.items()]
    add_legend(ax, lines, labels, loc="lower right", title="rank 1", title_fontsize="small")
    return figure, ax


def roc(evaluations: Evaluation | Mapping[str, Evaluation], *, ax: Axes | None = None, **where: Any) -> Picture:
    """True against false accepts as the threshold grows, with a dot at the equal error rate.

    It takes what `cmc` takes. False accepts are on a log scale, whose left edge stands for none at all.
    """
    curves = {name: found.roc() for name, found in _named(evaluations, where).items()}
    figure, ax = prepare(ax, SIZE)
    rarest = min(curve["false_accept"].where(curve["false_accept"] > 0, 10).min() for curve in curves.values())
    edge = 10 ** np.ceil(np.log10(min(rarest, 10)) - 1)
    lines, labels = [], []
    for index, (name, curve) in enumerate(curves.items()):
        shown, rate = metrics.thinned(curve), metrics.equal_error_rate(curve)
        lines += ax.plot(shown["false_accept"].clip(lower=edge), shown["true_accept"], **_pen(index))
        ax.plot(max(rate, edge), 100 - rate, "o", markersize=4.5, color=colour(index), clip_on=False)
        labels.append(f"{name}: {rate:.1f}%")
    ax.set(xscale="log", xlim=(edge, 100), ylim=_rate_limits(0), xlabel="false accepts (%)", ylabel="true accepts (%)")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(NullLocator())
    add_grid(ax)
    add_legend(ax, lines, labels, loc="best", title="equal error rate", title_fontsize="small")
    return figure, ax


def thresholds(evaluation: Evaluation, *, ax: Axes | None = None, **where: Any) -> Picture:
    """The papers' curves: the share of the TP set, and of the TN set, that lies at or below each threshold.

    TP holds each probe's distance to its own class, and TN as many of the least distances to wrong classes.
    """
    curves = metrics.thinned(evaluation.thresholds(**where))
    figure, ax = prepare(ax, SIZE)
    lines = [
        ax.step(curves["threshold"], curves[name], where="post", color=ink, linewidth=1.6)[0]
        for name, ink in (("TP", COLOURS[1]), ("TN", COLOURS[0]))
    ]
    ax.set(xlabel="threshold", ylabel="at or below it (%)", ylim=_rate_limits(0))
    add_grid(ax)
    add_legend(ax, lines, ["TP: own class", "TN: nearest wrong"], **ABOVE)
    return figure, ax


def _named(evaluations: Evaluation | Mapping[str, Evaluation], where: dict[str, Any]) -> dict[str, Evaluation]:
    """What to draw a curve for. Groups too many to tell apart are drawn as one."""
    if isinstance(evaluations, Mapping):
        if not evaluations:
            raise InputError("There is no evaluation to draw.")
        return {str(name): found.restrict(**where) for name, found in evaluations.items()}
    chosen = evaluations.restrict(**where)
    groups = chosen.trials[list(chosen.groups)].drop_duplicates()
    if groups.empty or len(groups) > len(COLOURS):
        return {"all": chosen}
    rows = groups.sort_values(list(chosen.groups)).to_dict("records")
    return {" ".join(map(str, row.values())): chosen.restrict(**row) for row in rows}


def _pen(index: int) -> dict[str, Any]:
    return {"color": colour(index), "linestyle": DASHES[index // len(COLOURS) % len(DASHES)], "linewidth": 1.6}


def _rate_limits(lowest: float) -> tuple[float, float]:
    floor = np.clip(10 * (lowest // 10), 0, 90)
    margin = (100 - floor) / 40
    return floor - margin, 100 + margin
