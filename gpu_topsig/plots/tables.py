"""An evaluation's tables, as heat maps."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gpu_topsig.columns import apart_from
from gpu_topsig.errors import InputError
from gpu_topsig.plots.style import FAINT, VERBATIM, Picture, add_title, prepare, unframe
from gpu_topsig.recognition.evaluate.result import Evaluation
from gpu_topsig.recognition.output import shortened

MAX_LABEL_LENGTH = 28
NUMBERED_COLUMNS = 16  # in a wider table, a colour bar takes the numbers' place
LETTER_INCHES = 0.08


def confusion(evaluation: Evaluation, *, classes: int = 40, ax: Axes | None = None, **where: object) -> Picture:
    """Draw, for each true class (row), the per cent of its trials that each class (column) won.

    Parameters
    ----------
    evaluation : Evaluation
        What `evaluate` returns.
    classes : int, default 40
        The most classes to show. Of more, those in the commonest mistakes are shown, and a last column sums the rest.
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
    >>> figure, ax = ts.plots.confusion(evaluation, ax=Figure().add_subplot())
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['001', '002', '003', '004']
    """
    if classes < 2:
        raise InputError(f"classes must be at least 2, not {classes}.")
    chosen = evaluation.restrict(**where)
    names = _most_confused_first(chosen.trials)
    shown = sorted(names[:classes])
    some_hidden = len(names) > classes

    shown_rows = chosen.confusion(truth=shown)
    table = shown_rows.reindex(columns=shown, fill_value=0)
    if some_hidden:
        rest = shown_rows.drop(columns=shown, errors="ignore").sum(axis=1)
        table.insert(len(shown), apart_from(shown, "(the rest)"), rest)

    figure, ax = _heat_map(table, ax, hide_zeros=True)
    ax.set_xlabel("taken for")
    ax.set_ylabel(evaluation.target, **VERBATIM)
    if some_hidden:
        add_title(ax, f"{classes} of {len(names):,} classes, the most confused")
    return figure, ax


def views(evaluation: Evaluation, *, ax: Axes | None = None, **where: object) -> Picture:
    """Draw rank 1, in per cent, for each view of the gallery and of the probes. A pair with no trials is grey.

    Parameters
    ----------
    evaluation : Evaluation
        What `evaluate` returns for a protocol that crosses views.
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
    >>> evaluation = ts.open_store("topsig-demo/walks.zarr").evaluate({"across": "take", "gallery": {"take": [1, 2]}})
    >>> figure, ax = ts.plots.views(evaluation, ax=Figure().add_subplot())
    >>> figure.savefig("views.png")
    """
    table = evaluation.views(**where)
    if table is None:
        raise InputError(f"The protocol {evaluation.protocol} does not cross views.")
    figure, ax = _heat_map(table, ax, hide_zeros=False)
    ax.set(xlabel="probe view", ylabel="gallery view")
    return figure, ax


def _most_confused_first(trials: pd.DataFrame) -> list[str]:
    """Every class, starting with those in the commonest mistakes."""
    counts = trials.groupby(["truth", "predicted"]).size()
    pairs = counts.sort_values(ascending=False, kind="stable").index
    mistakes_first = sorted(pairs, key=lambda pair: pair[0] == pair[1])
    return list(dict.fromkeys(name for pair in mistakes_first for name in pair))


def _heat_map(table: pd.DataFrame, ax: Axes | None, *, hide_zeros: bool) -> Picture:
    rates = table.to_numpy(float)
    rows = [shortened(str(name), MAX_LABEL_LENGTH) for name in table.index]
    columns = [shortened(str(name), MAX_LABEL_LENGTH) for name in table.columns]
    numbered = max(table.shape) <= NUMBERED_COLUMNS
    rotated = not numbered or max(map(len, columns)) > 3
    figure, ax = prepare(ax, _size(rows, columns, numbered=numbered, rotated=rotated))

    ax.set_facecolor(FAINT)
    cells = ax.pcolormesh(rates, cmap="Blues", vmin=0, vmax=100, edgecolors="white", linewidth=0.4)
    font = {"fontsize": "small" if numbered else "x-small", **VERBATIM}
    ax.set_xticks(np.arange(len(columns)) + 0.5, columns, rotation=90 if rotated else 0, **font)
    ax.set_yticks(np.arange(len(rows)) + 0.5, rows, **font)
    ax.set(aspect="equal", ylim=(len(rows), 0))
    unframe(ax)
    if numbered:
        _write_rates(ax, rates, hide_zeros=hide_zeros)
    else:
        colour_bar = ax.figure.colorbar(cells, ax=ax, shrink=0.6, aspect=30, format="{x:.0f}%")
        colour_bar.ax.spines[:].set_visible(False)
    return figure, ax


def _size(rows: Sequence[str], columns: Sequence[str], *, numbered: bool, rotated: bool) -> tuple[float, float]:
    """The inches that a table with these labels needs, across and down."""
    cell = 0.38 if numbered else 0.14
    colour_bar = 0 if numbered else 0.7
    row_labels = LETTER_INCHES * max(map(len, rows))
    column_labels = LETTER_INCHES * max(map(len, columns)) if rotated else 0
    width = 1.4 + row_labels + cell * len(columns) + colour_bar
    height = 1.2 + column_labels + cell * len(rows)
    return width, height


def _write_rates(ax: Axes, rates: np.ndarray, *, hide_zeros: bool) -> None:
    for (row, column), rate in np.ndenumerate(rates):
        if np.isnan(rate) or (hide_zeros and rate == 0):
            continue
        ink = "white" if rate > 55 else "black"
        ax.text(column + 0.5, row + 0.5, _rate_text(rate), color=ink, fontsize="small", ha="center", va="center")


def _rate_text(rate: float) -> str:
    """A whole number, which is 0 or 100 only if the rate is."""
    if 0 < rate < 1:
        return "<1"
    if 99 < rate < 100 - 1e-9:
        return ">99"
    return f"{rate:.0f}"
