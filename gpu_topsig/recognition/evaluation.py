"""The result of `evaluate`."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpu_topsig.errors import InputError
from gpu_topsig.recognition import metrics
from gpu_topsig.recognition.display import html_block, records

RANKS = (1, 2, 5)
ALL = "all"
GALLERY_VIEW, PROBE_VIEW = VIEWS = ["gallery_view", "probe_view"]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """One matcher's results under one protocol. Rates are in per cent.

    A trial is one probe against one split's gallery. Keywords, as in `cmc(condition="fb")`, choose trials by any
    column of `trials`. On a grid these are the results of the configuration that was picked, for the subjects
    that had no part in picking it, and `configurations` holds the full results of each.
    """

    protocol: str
    description: str
    target: str  # the label that was recognised
    matcher: str
    configuration: str
    groups: tuple[str, ...]  # the columns of `trials` that `summary` divides by
    # split, sequence, person, truth, predicted, rank, distance (to the truth), average_precision, the groups
    # and, across views, gallery_view and probe_view
    trials: pd.DataFrame
    impostors: pd.DataFrame  # trial, distance: to each wrong class, or a uniform sample when there are millions
    left_out: dict[str, list[str]]  # the ids that are in no rate, by reason
    short: list[str]  # the ids in use that the method finds too short
    classes: int  # in the largest gallery
    exact_ranks: int | None = None  # if set, no more ranks are known, and there is no mAP, ROC or EER
    notes: tuple[str, ...] = ()
    parameters: dict[str, Any] = field(default_factory=dict)
    sampling: float = 1  # the share of impostors that was kept
    configurations: dict[str, Evaluation] = field(default_factory=dict)
    short_means: str = "too short"  # the method's words for the sequences in `short`

    def summary(self) -> pd.DataFrame:
        """A row for each group and one for all: probes, trials, rank_1 with its 95% interval (low, high), the
        higher ranks, mAP and EER."""
        return self._summary.copy()

    def grid(self) -> pd.DataFrame:
        """The summary of every configuration, on all subjects, with an index level for each parameter that varies."""
        evaluations = list(self.configurations.values()) or [self]
        varied = [
            name for name, value in self.parameters.items() if any(e.parameters[name] != value for e in evaluations)
        ]
        if not varied:
            return pd.concat({found.configuration: found.summary() for found in evaluations}, names=["configuration"])
        keys = [tuple(_as_level(found.parameters[name]) for name in varied) for found in evaluations]
        return pd.concat([found.summary() for found in evaluations], keys=keys, names=varied)

    def rank(self, k: int = 1, **where: Any) -> float:
        """How often the truth was among the k nearest classes. A tie counts against it."""
        if k < 1 or k > (self.exact_ranks or k):
            raise InputError(f"Rank {k} is not known. Ranks run from 1 to {self.exact_ranks or self.classes}.")
        trials = self._where(where)
        return 100 * float(np.average(trials["rank"] <= k, weights=_weights(trials)))

    def cmc(self, **where: Any) -> pd.Series:
        """The rate at each rank, from 1."""
        trials = self._where(where)
        hits = np.bincount(trials["rank"], _weights(trials), self.classes + 1)[1:].cumsum()
        rates = (100 * hits / hits[-1])[: self.exact_ranks]
        return pd.Series(rates, pd.RangeIndex(1, len(rates) + 1, name="rank"), name="rate")

    def confusion(self, *, counts: bool = False, **where: Any) -> pd.DataFrame:
        """For each true class (row), the share or the count of its trials that each class (column) won."""
        trials = self._where(where)
        names = sorted({*trials["truth"], *trials["predicted"]})
        table = trials.groupby(["truth", "predicted"]).size().unstack(fill_value=0)
        table = table.reindex(columns=names, fill_value=0)
        return table if counts else 100 * table.div(table.sum(axis=1), axis=0)

    def roc(self, **where: Any) -> pd.DataFrame:
        """The columns threshold, false_accept and true_accept, accepting distances up to the threshold."""
        return metrics.roc(*self._scores(self._where(where)))

    def eer(self, **where: Any) -> float:
        """The rate at which false accepts equal false rejects."""
        return metrics.equal_error_rate(self.roc(**where))

    def thresholds(self, **where: Any) -> pd.DataFrame:
        """The papers' curves: the columns threshold, TP and TN, each set's share at or below the threshold.

        TP holds the distances to the true class, and TN as many of the least distances to wrong classes.
        """
        return metrics.threshold_curves(*self._scores(self._where(where)), self.sampling)

    def views(self, **where: Any) -> pd.DataFrame | None:
        """Rank 1 by gallery view (row) and probe view (column), NaN where empty. None unless views are crossed."""
        if GALLERY_VIEW not in self.trials:
            return None
        trials = self._where(where)
        return 100 * (trials["rank"] == 1).groupby([trials[name] for name in VIEWS]).mean().unstack()

    def restrict(self, **where: Any) -> Evaluation:
        """The same results for some trials only."""
        trials = self._where(where)
        return replace(self, trials=trials, impostors=self.impostors[self.impostors["trial"].isin(trials.index)])

    def remarks(self) -> list[str]:
        """What a reader of the rates should know, in sentences."""
        remarks = [f"Left out, {reason}: {len(ids):,}." for reason, ids in self.left_out.items()]
        if self.short:
            remarks.append(f"{self.short_means.capitalize()}, and kept: {len(self.short):,}.")
        return [*self.notes, *remarks]

    def title(self) -> str:
        return f"{self.protocol}: {self.target} by {self.matcher} ({self.configuration})"

    def to_dict(self) -> dict[str, Any]:
        """What `topsig evaluate --json` prints."""
        names = ("protocol", "description", "target", "matcher", "configuration", "classes", "left_out", "short")
        found = {name: getattr(self, name) for name in names} | {
            "notes": list(self.notes),
            "parameters": self.parameters,
        }
        found["summary"] = records(self.summary().reset_index())
        found["cmc"] = self.cmc().tolist()
        found["confusion"] = records(self.trials.groupby(["truth", "predicted"]).size().reset_index(name="trials"))
        if self.exact_ranks is None:
            curves = {"roc": self.roc(), "thresholds": self.thresholds()}
            found |= {name: records(metrics.thinned(curve)) for name, curve in curves.items()}
        if GALLERY_VIEW in self.trials:
            cells = self.trials.assign(rank_1=100.0 * (self.trials["rank"] == 1)).groupby([*self.groups, *VIEWS])
            found["views"] = records(cells["rank_1"].mean().reset_index())
        if self.configurations:
            found["grid"] = records(self.grid().reset_index())
        return found

    def __repr__(self) -> str:
        tables = [table.to_string(float_format="{:.1f}".format) for table in self.tables()]
        return "\n".join([self.title(), *tables, *self.remarks()])

    def _repr_html_(self) -> str:
        return html_block(self.title(), self.tables(), self.remarks())

    def tables(self) -> list[pd.DataFrame]:
        """The summary, and the grid if there is one."""
        return [self.summary(), *([self.grid()] if self.configurations else [])]

    @cached_property
    def _summary(self) -> pd.DataFrame:
        names = list(self.groups) or ["group"]
        parts: dict[Any, pd.DataFrame] = dict(iter(self.trials.groupby(names))) if self.groups else {}
        if len(parts) != 1:
            parts[(ALL,) * len(names)] = self.trials
        index = pd.MultiIndex.from_tuples(list(parts), names=names)
        rows = [self._rates(trials) for trials in parts.values()]
        return pd.DataFrame(rows, index if len(names) > 1 else index.get_level_values(0))

    def _rates(self, trials: pd.DataFrame) -> dict[str, Any]:
        weights, ranks, probes = _weights(trials), trials["rank"].to_numpy(), trials["sequence"].nunique()
        low, high = metrics.interval(ranks == 1, weights, pd.factorize(trials["person"])[0], probes)
        known = [k for k in RANKS if k == 1 or (k < self.classes and k <= (self.exact_ranks or k))]
        first, *higher = ({f"rank_{k}": 100 * np.average(ranks <= k, weights=weights)} for k in known)
        rates = {"probes": probes, "trials": len(trials), **first, "low": low, "high": high}
        rates |= {name: rate for found in higher for name, rate in found.items()}
        if self.exact_ranks is None:
            rates["mAP"] = 100 * np.average(trials["average_precision"], weights=weights)
            rates["EER"] = metrics.equal_error_rate(metrics.roc(*self._scores(trials)))
        return rates

    def _where(self, where: dict[str, Any]) -> pd.DataFrame:
        trials = self.trials
        for name, values in where.items():
            if name not in trials:
                raise InputError(f"Trials have no {name!r}. They have {', '.join(trials.columns)}.")
            trials = trials[trials[name].isin(values if isinstance(values, list | tuple | set) else [values])]
            if trials.empty:
                known = ", ".join(map(repr, self.trials[name].unique()[:12].tolist()))
                raise InputError(f"No trial has {name}={values!r}. Some values are {known}.")
        return trials

    def _scores(self, trials: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        if self.exact_ranks is not None:
            raise InputError(f"{self.matcher} scored only the nearest class exactly, which is too little for a curve.")
        impostors = self.impostors["distance"][self.impostors["trial"].isin(trials.index)]
        return trials["distance"].to_numpy(), impostors.to_numpy()


def _as_level(value: Any) -> Any:
    return f"[{','.join(map(str, value))}]" if isinstance(value, tuple) else "none" if value is None else value


def _weights(trials: pd.DataFrame) -> np.ndarray:
    """Across views a rate is the mean over the cells that exist, whatever their sizes."""
    if GALLERY_VIEW not in trials:
        return np.ones(len(trials))
    return 1 / trials.groupby(VIEWS)["rank"].transform("size").to_numpy()
