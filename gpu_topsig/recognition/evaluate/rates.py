"""The rates and curves of some trials."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TypeAlias

import numpy as np
import pandas as pd

from gpu_topsig.errors import InputError
from gpu_topsig.recognition.evaluate import metrics
from gpu_topsig.recognition.evaluate.metrics import (
    GALLERY_VIEW,
    PROBE_VIEW,
    VIEWS,
    rank_1_interval,
    trial_weights,
    trials_by_group,
)

HIGHER_RANKS = (2, 5)  # those that a summary shows besides rank 1
# What tables that are made from trials add beside the labels that divide them.
OWN_COLUMNS = ("probes", "trials", "missed", "rank_1", "low", "high", "rank_2", "rank_5", "mAP", "EER", *VIEWS)
VALUES_SHOWN = 12


@dataclass(frozen=True, repr=False, kw_only=True)
class Rates:
    """The part of an `Evaluation` that turns trials into numbers. That class describes the attributes."""

    matcher: str
    groups: tuple[str, ...]
    trials: pd.DataFrame
    impostors: pd.DataFrame
    classes: int
    exact_ranks: int | None = None
    sampling: float = 1

    def summary(self) -> pd.DataFrame:
        """Tabulate the main rates.

        Returns
        -------
        DataFrame
            A row for each group, and last the row "all", which is "(all)" if a group has that name. The columns are
            probes, trials, rank_1 with its 95% interval (low, high), the higher ranks, mAP and EER.

        Examples
        --------
        >>> evaluation = ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": "01"})
        >>> list(evaluation.summary())
        ['probes', 'trials', 'rank_1', 'low', 'high', 'rank_2', 'mAP', 'EER']
        """
        return self._summary.copy()

    def rank(self, k: int = 1, **where: object) -> float:
        """Say how often the truth was among the `k` nearest classes. A tie counts against it.

        Parameters
        ----------
        k : int, default 1
            How many classes count.
        **where
            A value, or a list of values, for any columns of `trials`. Only the trials that have them count.

        Returns
        -------
        float
            The rate, in per cent.

        Examples
        --------
        >>> evaluation = ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": "01"})
        >>> evaluation.rank(4, person="001")
        100.0
        """
        if k < 1 or not self._knows_rank(k):
            raise InputError(f"Rank {k} is not known. Ranks run from 1 to {self.exact_ranks or self.classes}.")
        trials = self._trials_where(where)
        return _mean_percent(trials["rank"].to_numpy() <= k, trial_weights(trials))

    def cmc(self, **where: object) -> pd.Series:
        """Compute the cumulative match characteristic: the rate at each rank.

        Parameters
        ----------
        **where
            A value, or a list of values, for any columns of `trials`. Only the trials that have them count.

        Returns
        -------
        Series, shape (classes,)
            The rates, by rank from 1. It stops at `exact_ranks`, if that is set.

        Examples
        --------
        >>> evaluation = ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": "01"})
        >>> evaluation.cmc().index.tolist()
        [1, 2, 3, 4]
        """
        trials = self._trials_where(where)
        by_rank = np.bincount(trials["rank"], weights=trial_weights(trials), minlength=self.classes + 1)
        hits = by_rank[1:].cumsum()
        rates = (100 * hits / hits[-1])[: self.exact_ranks]
        return pd.Series(rates, index=pd.RangeIndex(1, len(rates) + 1, name="rank"), name="rate")

    def confusion(self, *, counts: bool = False, **where: object) -> pd.DataFrame:
        """Tabulate which class each true class was taken for.

        Parameters
        ----------
        counts : bool, default False
            Whether to count trials, in place of giving each row's shares in per cent.
        **where
            A value, or a list of values, for any columns of `trials`. Only the trials that have them count.

        Returns
        -------
        DataFrame
            A row for each true class, and a column for each class that is true or was predicted.

        Examples
        --------
        >>> evaluation = ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": "01"})
        >>> evaluation.confusion(counts=True).sum(axis=1).tolist()
        [3, 3, 3, 3]
        """
        trials = self._trials_where(where)
        names = sorted({*trials["truth"], *trials["predicted"]})
        table = trials.groupby(["truth", "predicted"]).size().unstack(fill_value=0)
        table = table.reindex(columns=names, fill_value=0)
        if counts:
            return table
        return 100 * table.div(table.sum(axis=1), axis=0)

    def roc(self, **where: object) -> pd.DataFrame:
        """Compute the ROC curve, from each probe's distance to its own class and to every other.

        Parameters
        ----------
        **where
            A value, or a list of values, for any columns of `trials`. Only the trials that have them count.

        Returns
        -------
        DataFrame
            A row for each corner of the curve, with the rates when distances up to its threshold are accepted.

        Examples
        --------
        >>> evaluation = ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": "01"})
        >>> list(evaluation.roc())
        ['threshold', 'false_accept', 'true_accept']
        """
        genuine, impostors = self._distances(self._trials_where(where))
        return metrics.roc(genuine, impostors)

    def eer(self, **where: object) -> float:
        """Compute the equal error rate, at which false accepts equal false rejects.

        Parameters
        ----------
        **where
            A value, or a list of values, for any columns of `trials`. Only the trials that have them count.

        Returns
        -------
        float
            The rate, in per cent.

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": "01"}).eer() < 50
        True
        """
        return metrics.equal_error_rate(self.roc(**where))

    def thresholds(self, **where: object) -> pd.DataFrame:
        """Compute the papers' curves of true positives (TP) and true negatives (TN).

        TP is made of the distances to the true class, and TN of as many of the least distances to wrong classes.

        Parameters
        ----------
        **where
            A value, or a list of values, for any columns of `trials`. Only the trials that have them count.

        Returns
        -------
        DataFrame
            A row for each threshold, with each set's share at or below it.

        Examples
        --------
        >>> evaluation = ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": "01"})
        >>> list(evaluation.thresholds())
        ['threshold', 'TP', 'TN']
        """
        genuine, impostors = self._distances(self._trials_where(where))
        return metrics.threshold_curves(genuine, impostors, self.sampling)

    def views(self, **where: object) -> pd.DataFrame | None:
        """Tabulate rank 1 by the gallery's view and the probe's.

        Parameters
        ----------
        **where
            A value, or a list of values, for any columns of `trials`. Only the trials that have them count.

        Returns
        -------
        DataFrame or None
            A row for each gallery view and a column for each probe view, with NaN where there is no trial.
            It is None unless the protocol has `across`.

        Examples
        --------
        >>> protocol = {"across": "take", "gallery": {"take": ["01", "02"]}}
        >>> ts.open_store("topsig-demo/walks.zarr").evaluate(protocol).views().shape
        (2, 2)
        """
        if GALLERY_VIEW not in self.trials:
            return None
        trials = self._trials_where(where)
        hits = trials["rank"] == 1
        return 100 * hits.groupby([trials[GALLERY_VIEW], trials[PROBE_VIEW]]).mean().unstack()

    @cached_property
    def _summary(self) -> pd.DataFrame:
        names = list(self.groups) or ["group"]
        by_group = trials_by_group(self.trials, self.groups)
        index = pd.MultiIndex.from_tuples(list(by_group), names=names)
        if len(names) == 1:
            index = index.get_level_values(0)
        return pd.DataFrame([self._summary_row(trials) for trials in by_group.values()], index=index)

    def _summary_row(self, trials: pd.DataFrame) -> dict[str, float]:
        weights = trial_weights(trials)
        ranks = trials["rank"].to_numpy()
        probes = trials["sequence"].nunique()
        row = {"probes": probes, "trials": len(trials), "rank_1": _mean_percent(ranks == 1, weights)}
        row["low"], row["high"] = rank_1_interval(trials)
        for k in HIGHER_RANKS:
            if k < self.classes and self._knows_rank(k):
                row[f"rank_{k}"] = _mean_percent(ranks <= k, weights)
        if self.exact_ranks is None:
            row["mAP"] = _mean_percent(trials["average_precision"].to_numpy(), weights)
            row["EER"] = metrics.equal_error_rate(metrics.roc(*self._distances(trials)))
        return row

    def _knows_rank(self, k: int) -> bool:
        return not self.exact_ranks or k <= self.exact_ranks

    def _trials_where(self, where: Mapping[str, object]) -> pd.DataFrame:
        trials = self.trials
        for name, wanted in where.items():
            if name not in trials:
                raise InputError(f"Trials have no {name!r}. They have {', '.join(trials.columns)}.")
            values = wanted if isinstance(wanted, list | tuple | set) else [wanted]
            trials = trials[trials[name].isin(values)]
            if trials.empty:
                examples = self.trials[name].unique()[:VALUES_SHOWN].tolist()
                raise InputError(f"No trial has {name}={wanted!r}. Some values are {', '.join(map(repr, examples))}.")
        return trials

    def _belong_to(self, trials: pd.DataFrame) -> pd.Series:
        """Whether each impostor is of one of these trials."""
        return self.impostors["trial"].isin(trials.index)

    def _distances(self, trials: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """These trials' distances to the true class, and those to wrong classes."""
        if self.exact_ranks is not None:
            raise InputError(f"{self.matcher} scored only the nearest class exactly, which is too little for a curve.")
        impostors = self.impostors["distance"][self._belong_to(trials)]
        return trials["distance"].to_numpy(), impostors.to_numpy()


def _mean_percent(values: np.ndarray, weights: np.ndarray) -> float:
    return 100 * float(np.average(values, weights=weights))


# A probe's id, a row of trials, that row's label in the index, or None for the worst miss.
TrialChoice: TypeAlias = str | int | pd.Series | None


def worst_first(trials: pd.DataFrame) -> pd.DataFrame:
    """By the truth's rank, and then by how much nearer the winner was."""
    margins = trials["distance"] - trials["winner_distance"]
    return trials.iloc[np.lexsort([-margins.to_numpy(), -trials["rank"].to_numpy()])]


def misses_among(trials: pd.DataFrame) -> pd.DataFrame:
    """Each missed probe's worst trial, with how many of its trials were missed, and how many it had."""
    wrong = trials[trials["rank"] > 1]
    worst = worst_first(wrong).drop_duplicates("sequence")
    missed = worst["sequence"].map(wrong["sequence"].value_counts())
    tried = worst["sequence"].map(trials["sequence"].value_counts())
    return worst.assign(missed=missed.astype(int), trials=tried.astype(int))


def chosen_trial(trials: pd.DataFrame, choice: TrialChoice) -> pd.Series:
    """The row of trials that a user means. A probe's id stands for its worst trial."""
    if choice is None:
        wrong = trials[trials["rank"] > 1]
        if wrong.empty:
            raise InputError(f"No trial was missed. Name a probe to explain, such as {trials['sequence'].iloc[0]!r}.")
        return worst_first(wrong).iloc[0]
    if isinstance(choice, str):
        found = trials[trials["sequence"] == choice]
    elif isinstance(choice, Integral):
        found = trials[trials.index == choice]
    elif isinstance(choice, pd.Series) and {"sequence", "split"} <= set(choice.index):
        found = trials[(trials["sequence"] == choice["sequence"]) & (trials["split"] == choice["split"])]
        choice = choice["sequence"]
    else:
        raise InputError("Name one trial: by its probe's id, or by a row of `trials` or `misses()`, such as .iloc[0].")
    if found.empty:
        raise InputError(f"There is no such trial of {choice!r}. One probe is {trials['sequence'].iloc[0]!r}.")
    return worst_first(found).iloc[0]
