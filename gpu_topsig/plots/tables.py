"""An evaluation's tables, as heat maps. Keywords choose trials, as they do for its curves."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from gpu_topsig.errors import InputError
from gpu_topsig.plots.style import FAINT, VERBATIM, Picture, add_title, prepare, unframe

if TYPE_CHECKING:
    import pandas as pd

    from gpu_topsig.recognition.evaluation import Evaluation

LABEL_LENGTH = 28
NUMBERED_COLUMNS = 16  # in a wider table, a colour bar takes the numbers' place


def confusion(evaluation: Evaluation, *, classes: int = 40, ax: Axes | None = None, **where: Any) -> Picture:
    """For each true class (row), the per cent of its trials that each class (column) won.

    Of more than `classes` classes, those in the commonest mistakes are shown, and a last column sums the rest.
    """
    if classes < 2:
        raise InputError(f"classes must be at least 2, not {classes}.")
    chosen = evaluation.restrict(**where)
    pairs = chosen.trials.groupby(["truth", "predicted"]).size().sort_values(ascending=False, kind="stable").index
    mistakes_first = sorted(pairs, key=lambda pair: pair[0] == pair[1])
    names = list(dict.fromkeys(name for pair in mistakes_first for name in pair))
    shown = sorted(names[:classes])
    table = chosen.confusion(truth=shown)
    rest = table.drop(columns=shown, errors="ignore").sum(axis=1)
    table = table.reindex(columns=shown, fill_value=0)
    if len(names) > classes:
        table.insert(len(shown), "(the rest)", rest, allow_duplicates=True)

    figure, ax = _heat_map(table, ax, hide_zeros=True)
    ax.set_xlabel("taken for")
    ax.set_ylabel(evaluation.target, **VERBATIM)
    if len(names) > classes:
        add_title(ax, f"{classes} of {len(names):,} classes, the most confused")
    return figure, ax


def views(evaluation: Evaluation, *, ax: Axes | None = None, **where: Any) -> Picture:
    """Rank 1, in per cent, for each view of the gallery and of the probes. A pair with no trials is grey."""
    table = evaluation.views(**where)
    if table is None:
        raise InputError(f"The protocol {evaluation.protocol} does not cross views.")
    figure, ax = _heat_map(table, ax, hide_zeros=False)
    ax.set(xlabel="probe view", ylabel="gallery view")
    return figure, ax


def _heat_map(table: pd.DataFrame, ax: Axes | None, hide_zeros: bool) -> Picture:
    rates, numbered = table.to_numpy(float), max(table.shape) <= NUMBERED_COLUMNS
    rows, columns = ([_shortened(str(name)) for name in names] for names in (table.index, table.columns))
    cell, longest = 0.38 if numbered else 0.14, max(map(len, columns))
    upright = numbered and longest <= 3
    width = 1.4 + 0.08 * max(map(len, rows)) + cell * len(columns) + 0.7 * (not numbered)
    figure, ax = prepare(ax, (width, 1.2 + 0.08 * longest * (not upright) + cell * len(rows)))

    ax.set_facecolor(FAINT)
    cells = ax.pcolormesh(rates, cmap="Blues", vmin=0, vmax=100, edgecolors="white", linewidth=0.4)
    font = {"fontsize": "small" if numbered else "x-small", **VERBATIM}
    ax.set_xticks(np.arange(len(columns)) + 0.5, columns, rotation=0 if upright else 90, **font)
    ax.set_yticks(np.arange(len(rows)) + 0.5, rows, **font)
    ax.set(aspect="equal", ylim=(len(rows), 0))
    unframe(ax)
    if numbered:
        _write_rates(ax, np.where(hide_zeros & (rates == 0), np.nan, rates))
    else:
        ax.figure.colorbar(cells, ax=ax, shrink=0.6, aspect=30, format="{x:.0f}%").ax.spines[:].set_visible(False)
    return figure, ax


def _write_rates(ax: Axes, rates: np.ndarray) -> None:
    for row, column in np.argwhere(~np.isnan(rates)):
        rate = rates[row, column]
        text = "<1" if 0 < rate < 1 else ">99" if 99 < rate < 100 - 1e-9 else f"{rate:.0f}"
        ink = "white" if rate > 55 else "black"
        ax.text(column + 0.5, row + 0.5, text, color=ink, fontsize="small", ha="center", va="center")


def _shortened(label: str) -> str:
    """Without its middle, since long labels tend to differ at their ends."""
    half = LABEL_LENGTH // 2
    return label if len(label) <= LABEL_LENGTH else f"{label[: half - 1]}…{label[-half:]}"
