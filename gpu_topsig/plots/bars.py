"""Barcodes and persistence diagrams, of any method."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from gpu_topsig.errors import InputError
from gpu_topsig.plots.style import FAINT, GREY, POINTS_PER_INCH, Picture, add_legend, add_title, colour, prepare

Diagrams: TypeAlias = Mapping[str, Sequence[ArrayLike]] | Sequence[ArrayLike]

MARKERS = "o^sD"


class _Levels(NamedTuple):
    """The range of the finite levels, and the level at which infinity is drawn."""

    lowest: float
    highest: float
    infinity: float


def barcode(diagrams: Diagrams, name: str | None = None, *, ax: Axes | None = None) -> Picture:
    """Draw a line from birth to death for each bar, by dimension and then by birth.

    Bars that never die end in an arrow.

    Parameters
    ----------
    diagrams : dict or list
        One sequence's barcodes, of any method, or a list with an array of (birth, death) rows for each dimension.
    name : str, optional
        The plane or series to draw, where `diagrams` is a dictionary. By default it is the first.
    ax : Axes, optional
        The axes to draw on. By default, pyplot makes a new figure.

    Returns
    -------
    figure : Figure
        The whole figure.
    ax : Axes
        The axes that hold the picture.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> h0 = [[0, np.inf], [0.2, 0.3]]
    >>> h1 = [[0.5, 1]]
    >>> figure, ax = ts.plots.barcode([h0, h1], ax=Figure().add_subplot())
    >>> figure.savefig("barcode.png")
    """
    title, dimensions = _choose(diagrams, name)
    figure, ax = prepare(ax, (5.5, 3.8))
    levels = _levels(dimensions)
    bar_count = sum(len(bars) for bars in dimensions)
    gap = max(1, bar_count / 25)  # in rows, between dimensions
    height = ax.get_position().height * figure.get_figheight() * POINTS_PER_INCH
    thickness = np.clip(0.6 * height / (bar_count + gap * len(dimensions)), 0.5, 4)

    row = 0.0
    middles = []
    for dimension, bars in enumerate(dimensions):
        _draw_bars(ax, bars, first_row=row, infinity=levels.infinity, ink=colour(dimension), thickness=thickness)
        middles.append(row + (len(bars) - 1) / 2)
        row += len(bars) + gap

    margin = (levels.infinity - levels.lowest) / 40
    ax.set(xlim=(levels.lowest - margin, levels.infinity + margin), ylim=(row, -gap - 1), xlabel="level")
    ax.set_yticks(middles, [f"H{dimension}\n{len(bars):,}" for dimension, bars in enumerate(dimensions)])
    for dimension, label in enumerate(ax.get_yticklabels()):
        label.set_color(colour(dimension))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    add_title(ax, title)
    return figure, ax


def diagram(diagrams: Diagrams, name: str | None = None, *, ax: Axes | None = None) -> Picture:
    """Draw a point (birth, death) for each bar, larger where bars coincide.

    Bars that never die lie on the line ∞.

    Parameters
    ----------
    diagrams : dict or list
        One sequence's barcodes, of any method, or a list with an array of (birth, death) rows for each dimension.
    name : str, optional
        The plane or series to draw, where `diagrams` is a dictionary. By default it is the first.
    ax : Axes, optional
        The axes to draw on. By default, pyplot makes a new figure.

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
    >>> figure, ax = ts.plots.diagram(store.barcodes("001/nm-01/090"), "left", ax=Figure().add_subplot())
    >>> ax.get_title()
    'left'
    """
    title, dimensions = _choose(diagrams, name)
    figure, ax = prepare(ax, (4.2, 4.2))
    levels = _levels(dimensions)
    margin = (levels.infinity - levels.lowest) / 25
    low, high = levels.lowest - margin, levels.infinity + margin
    ax.fill([low, high, high], [low, low, high], color=FAINT, alpha=0.6, linewidth=0)  # under the diagonal
    ax.axhline(levels.infinity, color=GREY, linewidth=0.7, linestyle=(0, (4, 3)), zorder=1)
    ax.set(xlim=(low, high), ylim=(low, high), aspect="equal", xlabel="birth", ylabel="death")

    handles = []
    labels = []
    for dimension, bars in enumerate(dimensions):
        points, repeats = np.unique(np.minimum(bars, levels.infinity), axis=0, return_counts=True)
        births, deaths = points.T
        marker = MARKERS[dimension % len(MARKERS)]
        ink = colour(dimension)
        ax.scatter(births, deaths, s=16 * np.sqrt(repeats), marker=marker, color=ink, alpha=0.7, linewidths=0, zorder=2)
        handles.append(Line2D([], [], linestyle="", marker=marker, markersize=5, color=ink))
        labels.append(f"H{dimension} ({len(bars):,})")

    ticks = [tick for tick in ax.get_yticks() if low <= tick <= levels.highest]
    numbers = [f"{tick:g}" for tick in ticks]
    ax.set_xticks(ticks, numbers)
    ax.set_yticks([*ticks, levels.infinity], [*numbers, "∞"])
    add_legend(ax, handles, labels, loc="lower right", handletextpad=0.2)
    add_title(ax, title)
    return figure, ax


def _draw_bars(ax: Axes, bars: np.ndarray, *, first_row: float, infinity: float, ink: str, thickness: float) -> None:
    """Draw one dimension's bars, a row each. Of those born together, the longest comes first."""
    order = np.lexsort((-bars[:, 1], bars[:, 0]))
    births, deaths = bars[order].T
    rows = first_row + np.arange(len(bars))
    starts = np.column_stack([births, rows])
    ends = np.column_stack([np.minimum(deaths, infinity), rows])
    lines = list(np.stack([starts, ends], axis=1))
    ax.add_collection(LineCollection(lines, colors=ink, linewidths=thickness, snap=False))
    arrows = ends[np.isinf(deaths)]
    ax.plot(arrows[:, 0], arrows[:, 1], ">", color=ink, markersize=3 + thickness)


def _choose(diagrams: Diagrams, name: str | None) -> tuple[str, list[np.ndarray]]:
    """A title, and the bars of each dimension."""
    if isinstance(diagrams, Mapping):
        if name is None:
            name = next(iter(diagrams), "")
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
    births, deaths = bars.T
    if not (np.isfinite(births).all() and (births <= deaths).all()):
        raise InputError("Each bar needs a finite birth, and a death that is no earlier.")
    return bars.astype(float)


def _levels(dimensions: Sequence[np.ndarray]) -> _Levels:
    finite = [bars[np.isfinite(bars)] for bars in dimensions]
    values = np.concatenate([[0], *finite])
    lowest = values.min()
    highest = values.max()
    if highest == lowest:
        highest = lowest + 1
    return _Levels(lowest, highest, infinity=highest + (highest - lowest) / 10)
