"""The table that papers on gait print: rank 1 for each view of the probes, averaged over the gallery's other views."""

from __future__ import annotations

import os
from collections.abc import Sequence

import pandas as pd

from gpu_topsig.columns import apart_from
from gpu_topsig.readers.files import natural_key
from gpu_topsig.recognition.compare import formats
from gpu_topsig.recognition.evaluate.metrics import PROBE_SET, PROBE_VIEW, VIEWS, group_index, trials_by_group

CAPTION = "Rank-1 rate in per cent for each view of the probes, under the protocol {}, identical views excluded."


def rates_by_cell(trials: pd.DataFrame) -> pd.Series:
    """Rank 1 for each pair of views, in each probe set if there are any. Every such cell weighs the same in a mean."""
    return 100 * (trials["rank"] == 1).groupby([trials[name] for name in (PROBE_SET, *VIEWS) if name in trials]).mean()


def by_probe_view(trials: pd.DataFrame, groups: Sequence[str]) -> pd.DataFrame:
    """A row for each group. The last column is the mean over all pairs of views, as in a summary."""
    by_group = trials_by_group(trials, groups)
    cells = list(map(rates_by_cell, by_group.values()))
    table = pd.DataFrame([one.groupby(PROBE_VIEW).mean() for one in cells], group_index(by_group, groups))
    table = table[sorted(table, key=natural_key)].rename_axis(columns=None)
    table[apart_from([*table, *table.index.names], "mean")] = [one.mean() for one in cells]
    return table


def views_as_latex(
    table: pd.DataFrame, path: str | os.PathLike[str] | None, caption: str, label: str | None, notes: list[str]
) -> str:
    """Write a table of `by_probe_view`."""
    rows: dict[str, list[formats.Cell]] = {}
    for key, rates in table.iterrows():
        title = ", ".join(dict.fromkeys(map(str, key))) if isinstance(key, tuple) else str(key)
        rows[apart_from(rows, title)] = [formats.Cell("" if pd.isna(rate) else f"{rate:.1f}") for rate in rates]
    headings = [", ".join(table.index.names).replace("_", " "), *table]
    return formats.written(formats.as_latex(formats.PrintedTable(caption, headings, rows, notes), label), path)
