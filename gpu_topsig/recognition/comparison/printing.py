"""What a comparison's printed table says, whatever its format: rounded rates, marks, and notes that explain them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pandas as pd

from gpu_topsig.errors import InputError
from gpu_topsig.recognition.choices import ON_PROTOCOL
from gpu_topsig.recognition.comparison.formats import Cell, PrintedTable
from gpu_topsig.recognition.comparison.statistics import least_p
from gpu_topsig.recognition.evaluation import UNNAMED_PROTOCOLS
from gpu_topsig.recognition.metrics import LEVEL
from gpu_topsig.store.names import apart_from

if TYPE_CHECKING:
    from gpu_topsig.recognition.comparison.result import Comparison

MARKS = {"*": LEVEL, "**": 0.01}  # for corrected p-values up to these
RATE_NAMES = {"mAP": "Mean average precision", "EER": "Equal error rate"}


def printed(
    comparison: Comparison,
    metric: str,
    *,
    intervals: bool = True,
    columns: Mapping[str, str] | None = None,
    caption: str | None = None,
    with_remarks: bool = False,
) -> PrintedTable:
    """The keywords are `Comparison.to_latex`'s. A paper's table has only the remarks that its readers need."""
    rates = comparison.table(metric)
    tests = None if metric == "EER" or len(rates) == 1 else comparison.differences(metric)
    intervals = intervals and metric == "rank_1"
    cells = _cells(rates, comparison.summary() if intervals else None, tests, lowest_is_best=metric == "EER")
    names = _column_names(rates.columns)
    shown = list(enumerate(names)) if columns is None else _chosen(columns, names)
    headings = [heading for _, heading in shown]
    legend = _legend(comparison, tests, intervals)
    return PrintedTable(
        caption=_caption(comparison, metric) if caption is None else caption,
        headings=[apart_from(headings, str(rates.index.name)), *headings],
        rows={title: [row[position] for position, _ in shown] for title, row in cells.items()},
        notes=[legend, *(comparison.remarks() if with_remarks else _for_readers(comparison))],
    )


def _column_names(groups: pd.Index) -> list[str]:
    """A name for each group, which no other has. The total's is not repeated for each label."""
    names: list[str] = []
    for group in groups:
        values = group if isinstance(group, tuple) else (group,)
        name = str(values[0]) if len(set(values)) == 1 else " ".join(map(str, values))
        names.append(apart_from(names, name))
    return names


def _for_readers(comparison: Comparison) -> list[str]:
    """The remarks on the store's parameters, on the protocol's, and on what was left out."""
    return [
        remark
        for remark in comparison.remarks()
        if remark in comparison.notes or ON_PROTOCOL in remark or remark.startswith("Left out")
    ]


def _cells(
    rates: pd.DataFrame, summary: pd.DataFrame | None, tests: pd.DataFrame | None, *, lowest_is_best: bool
) -> dict[str, list[Cell]]:
    """Rates are rounded before the best is found, so that those that look level are level."""
    rounded = rates.map(lambda rate: round(float(rate), 1))
    best = rounded.min() if lowest_is_best else rounded.max()
    bounds = {} if summary is None else summary[["low", "high"]].to_dict("index")
    p_values = {} if tests is None else tests["p_holm"].to_dict()

    def cell(title: str, group: str | tuple[str, ...], rate: float) -> Cell:
        key = (title, *group) if isinstance(group, tuple) else (title, group)
        return Cell(
            rate="" if pd.isna(rate) else f"{rate:.1f}",
            interval="[{low:.1f}, {high:.1f}]".format(**bounds[key]) if bounds else "",
            marks=max((marks for marks, level in MARKS.items() if p_values.get(key, 1) <= level), default=""),
            is_best=len(rates) > 1 and rate == best[group],
        )

    return {title: [cell(title, group, rate) for group, rate in row.items()] for title, row in rounded.iterrows()}


def _chosen(columns: Mapping[str, str], names: list[str]) -> list[tuple[int, str]]:
    """The position and the heading of each column that the user has named."""
    unknown = [name for name in columns if name not in names]
    if unknown:
        raise InputError(f"The table has no column {unknown[0]!r}. Its columns are {names}.")
    return [(names.index(name), str(heading)) for name, heading in columns.items()]


def _caption(comparison: Comparison, metric: str) -> str:
    evaluation = comparison[comparison.reference]
    rate = RATE_NAMES.get(metric, f"Rank-{metric.removeprefix('rank_')} rate")
    under = "" if comparison.protocol in UNNAMED_PROTOCOLS else f" under the protocol {comparison.protocol}"
    return f"{rate} in per cent, recognising {evaluation.target}{under}."


def _legend(comparison: Comparison, tests: pd.DataFrame | None, intervals: bool) -> str:
    trials = comparison[comparison.reference].trials
    people = trials["person"].nunique()
    probes = trials["sequence"].nunique()
    who = "1 person" if people == 1 else f"{people:,} people"
    sentences = [f"Every row has the same {len(trials):,} trials, of {probes:,} probes from {who}."]
    if intervals:
        sentences.append("Brackets hold 95% intervals.")
    if tests is not None and len(tests):
        sentences.append(_on_marks(comparison.reference, tests))
    return " ".join(sentences)


def _on_marks(reference: str, tests: pd.DataFrame) -> str:
    count = "1 comparison" if len(tests) == 1 else f"{len(tests):,} comparisons"
    if least_p(int(tests["people"].max())) * len(tests) > LEVEL:
        return f"These are too few people for any difference from {reference} to be significant, with {count}."
    marks = ", ".join(f"{marks} p < {level}" for marks, level in MARKS.items())
    return (
        f"Stars mark differences from {reference} ({marks}) by a two-sided paired permutation test with the person "
        f"as the unit, after Holm's correction for {count}."
    )
