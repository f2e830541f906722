"""Barcodes and persistence diagrams, of any method."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from gpu_topsig.errors import InputError
from gpu_topsig.plots.style import FAINT, GREY, Picture, add_legend, add_title, colour, prepare

Diagrams: TypeAlias = Mapping[str, Sequence[ArrayLike]] | Sequence[ArrayLike]

MARKERS = "o^sD"


def barcode(diagrams: Diagrams, name: str | None = None, *, ax: Axes | None = None) -> Picture:
    """A line from birth to death for each bar, by dimension and then by birth. Arrows mark bars that never die.

    `diagrams` is what `barcodes` returns, of which `name` picks a plane or a series (by default the first),
    or else a list of (birth, death) rows for each dimension.
    """
    title, dimensions = _choose(diagrams, name)
    figure, ax = prepare(ax, (5.5, 3.8))
    start, _, never = _limits(dimensions)
    count = sum(map(len, dimensions))
    gap = max(1, count / 25)
    height = ax.get_position().height * figure.get_figheight() * 72
    width = np.clip(0.6 * height / (count + gap * len(dimensions)), 0.5, 4)

    row, middles = 0.0, []
    for dimension, bars in enumerate(dimensions):
        births, deaths = bars[np.lexsort((-bars[:, 1], bars[:, 0]))].T
        rows, endless = row + np.arange(len(bars)), np.isinf(deaths)
        lines = np.column_stack([births, rows, np.minimum(deaths, never), rows]).reshape(-1, 2, 2)
        ax.add_collection(LineCollection(list(lines), colors=colour(dimension), linewidths=width, snap=False))
        ax.plot(np.full(endless.sum(), never), rows[endless], ">", color=colour(dimension), markersize=3 + width)
        middles.append(row + (len(bars) - 1) / 2)
        row += len(bars) + gap

    margin = (never - start) / 40
    ax.set(xlim=(start - margin, never + margin), ylim=(row, -gap - 1), xlabel="level")
    ax.set_yticks(middles, [f"H{dimension}\n{len(bars):,}" for dimension, bars in enumerate(dimensions)])
    for dimension, label in enumerate(ax.get_yticklabels()):
        label.set_color(colour(dimension))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    add_title(ax, title)
    return figure, ax


def diagram(diagrams: Diagrams, name: str | None = None, *, ax: Axes | None = None) -> Picture:
    """A point (birth, death) for each bar, larger where bars coincide. Those that never die lie on the line ∞.

    It takes what `barcode` takes.
    """
    title, dimensions = _choose(diagrams, name)
    figure, ax = prepare(ax, (4.2, 4.2))
    start, stop, never = _limits(dimensions)
    low, high = start - (never - start) / 25, never + (never - start) / 25
    ax.fill([low, high, high], [low, low, high], color=FAINT, alpha=0.6, linewidth=0)
    ax.axhline(never, color=GREY, linewidth=0.7, linestyle=(0, (4, 3)), zorder=1)

    handles = []
    for dimension, bars in enumerate(dimensions):
        points, repeats = np.unique(np.minimum(bars, never), axis=0, return_counts=True)
        (x, y), marker, sizes = points.T, MARKERS[dimension % len(MARKERS)], 16 * np.sqrt(repeats)
        ax.scatter(x, y, sizes, marker=marker, color=colour(dimension), alpha=0.7, linewidths=0, zorder=2)
        handles.append(Line2D([], [], linestyle="", marker=marker, markersize=5, color=colour(dimension)))

    ax.set(xlim=(low, high), ylim=(low, high), aspect="equal", xlabel="birth", ylabel="death")
    ticks = [tick for tick in ax.get_yticks() if low <= tick <= stop]
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set_yticks([*ticks, never], [*(f"{tick:g}" for tick in ticks), "∞"])
    labels = [f"H{dimension} ({len(bars):,})" for dimension, bars in enumerate(dimensions)]
    add_legend(ax, handles, labels, loc="lower right", handletextpad=0.2)
    add_title(ax, title)
    return figure, ax


def _choose(diagrams: Diagrams, name: str | None) -> tuple[str, list[np.ndarray]]:
    """A title, and the bars of each dimension."""
    if isinstance(diagrams, Mapping):
        name = next(iter(diagrams), "") if name is None else name
        if name not in diagrams:
            raise InputError(f"There is no diagram {name!r}. Choose from: {', '.join(diagrams)}.")
        diagrams = diagrams[name]
    return name or "", [_checked(bars) for bars in diagrams]


def _checked(rows: ArrayLike) -> np.ndarray:
    bars = np.asarray(rows)
    if bars.size == 0:
        return np.empty((0, 2))
    if bars.dtype.kind not in "iuf" or bars.shape[1:] != (2,):
        raise InputError(
            "Give one sequence's barcodes, or a list with an array of (birth, death) rows for each dimension. "
            f"This list holds an array of {bars.dtype} of shape {bars.shape}."
        )
    if not (np.isfinite(bars[:, 0]) & (bars[:, 0] <= bars[:, 1])).all():
        raise InputError("Each bar needs a finite birth, and a death that is no earlier.")
    return bars.astype(float)


def _limits(dimensions: Sequence[np.ndarray]) -> tuple[float, float, float]:
    """The range of the finite levels, and where to draw infinity."""
    levels = np.concatenate([[0], *(bars[np.isfinite(bars)] for bars in dimensions)])
    start, stop = levels.min(), levels.max()
    stop = stop if stop > start else start + 1
    return start, stop, stop + (stop - start) / 10
