"""The result of `evaluate`: its trials, and the rates, curves and remarks that are made from them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from gpu_topsig.columns import label_columns
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Method
from gpu_topsig.methods.parameters import Settings
from gpu_topsig.recognition.evaluate import metrics, views
from gpu_topsig.recognition.evaluate.departures import in_words
from gpu_topsig.recognition.evaluate.metrics import (
    GALLERY_VIEW,
    PROBE_SET,
    VIEWS,
    enrolled_only,
    group_index,
    overall,
    rank_1_interval,
    trial_weights,
    trials_by_group,
)
from gpu_topsig.recognition.evaluate.open_set import (
    NAMED,
    USUAL_SHARE,
    OpenSet,
    all_searches,
    open_set_rates,
)
from gpu_topsig.recognition.output import JsonObject, html_block, records
from gpu_topsig.recognition.search.margins import require_share

if TYPE_CHECKING:
    from gpu_topsig.recognition.explain.explanation import Explanation, Replay


UNNAMED_PROTOCOLS = ("filter", "custom")  # these promise no rules, so nothing departs from them
MODIFIED = " (modified)"
HIGHER_RANKS = (2, 5)  # those that a summary shows besides rank 1
# What tables that are made from trials add beside the labels that divide them.
OWN_COLUMNS = ["probes", "trials", "missed", "rank_1", "low", "high", "rank_2", "rank_5", "mAP", "EER", *VIEWS]
OWN_COLUMNS += [PROBE_SET, *NAMED, "strangers"]
VALUES_SHOWN = 12  # in one message

# A probe's id, a row of trials, that row's label in the index, or None for the worst miss.
TrialChoice: TypeAlias = str | int | pd.Series | None


class ProtocolNote(str):
    """A remark on how the results stand to their protocol. A paper's table keeps this kind."""


class LeftOutNote(str):
    """A remark on sequences that are in no rate. A paper's table keeps this kind too."""


@dataclass(frozen=True, repr=False, kw_only=True)
class Evaluation:
    """One matcher's results under one protocol, as `evaluate` returns them. Rates are in per cent.

    A trial is one probe against one split's gallery. Keywords, as in `cmc(condition="fb")`, choose trials by any
    column of `trials`. On a grid these are the results of the configuration that was picked, for the subjects
    that had no part in picking it, and `configurations` holds the full results of each.

    Attributes
    ----------
    protocol, description : str
        The protocol's name, and what it does. The name ends in "(modified)" if there are `departures`.
    departures : tuple of str
        What has changed a named protocol, such as "select subject=001,002".
    target : str
        The label that was recognised.
    matcher, configuration : str
        The names of the matcher and of the configuration.
    parameters : dict
        The configuration's parameters.
    trials : DataFrame
        A row for each trial. Its columns are split, sequence, person, truth, predicted, rank, distance (to the
        truth), average_precision, inverse_negative_penalty, winner, winner_distance, true_match, enrolled, margin,
        stranger_margin (without the true class), those in `groups` and, across views, gallery_view and probe_view.
        The winner is the nearest gallery entry, and true_match the true class's nearest. Each is a sequence's id or,
        for a template, text such as "mean of 001/nm-01/090 and 3 more". Both are empty for a classifier.
    strangers : DataFrame
        The same columns for the probes whose class is not enrolled, with an infinite rank. They count in open-set
        rates, and are among `trials` too if the protocol makes them misses.
    measures : list of str or None
        The rates that `summary` has after rank 1, if the protocol names them.
    stranger_share : float or None
        The share of strangers that is accepted for the open-set rate in `summary`, if it has one.
    groups : tuple of str
        The columns of `trials` that `summary` divides by.
    impostors : DataFrame
        The columns trial and distance, with a row for each wrong class of each trial.
    sampling : float
        The share of impostors that was kept. It is below 1 only when there are millions.
    left_out : dict of str to list of str
        The ids that are kept out of the ranks, by reason.
    short : list of str
        The ids in use that the method finds too short to trust.
    short_means : str
        The method's words for those, such as "too short".
    classes : int
        How many classes the largest gallery has.
    exact_ranks : int or None
        If set, no more ranks are known, and there is no mAP, ROC, EER or open-set rate.
    notes : tuple of str
        Sentences on how it was run.
    configurations : dict of str to Evaluation
        On a grid, the results of every configuration, by name.
    replay : Replay or None
        What `explain` needs to set a trial up again. It is not pickled.

    Examples
    --------
    >>> evaluation = ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": ["01", "02"]})
    >>> evaluation.trials[["sequence", "truth", "predicted", "rank"]].head(1)
            sequence truth predicted  rank
    0  001/nm-03/090   001       001     1
    """

    protocol: str
    description: str
    target: str
    matcher: str
    configuration: str
    groups: tuple[str, ...]
    trials: pd.DataFrame
    strangers: pd.DataFrame
    impostors: pd.DataFrame
    classes: int
    left_out: dict[str, list[str]]
    short: list[str]
    measures: list[str] | None = None
    stranger_share: float | None = None
    exact_ranks: int | None = None
    sampling: float = 1
    short_means: str = Method.short_means
    departures: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    parameters: Settings = field(default_factory=dict)
    configurations: dict[str, Evaluation] = field(default_factory=dict)
    replay: Replay | None = field(default=None, compare=False)

    def summary(self) -> pd.DataFrame:
        """Tabulate the main rates.

        Returns
        -------
        DataFrame
            A row for each group, and last the row "all", which is "(all)" if a group has that name. The columns are
            probes, trials, rank_1 with its 95% interval (low, high), the higher ranks, mAP and EER, or the
            protocol's own measures. With `strangers=`, the rate of `open_set` follows as named, named_low and
            named_high.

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
            How many classes count, or how many of the gallery's entries if the protocol ranks those.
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
            The rates, by rank from 1. It stops at `exact_ranks`, if that is set, and may go further if ranks count
            the gallery's entries.

        Examples
        --------
        >>> evaluation = ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": "01"})
        >>> evaluation.cmc().index.tolist()
        [1, 2, 3, 4]
        """
        trials = self._trials_where(where)
        ranks = np.nan_to_num(trials["rank"].to_numpy(), posinf=0).astype(int)  # those never found fill the first bin
        by_rank = np.bincount(ranks, weights=trial_weights(trials), minlength=self.classes + 1)
        hits = by_rank[1:].cumsum()
        rates = (100 * hits / (hits[-1] + by_rank[0]))[: self.exact_ranks]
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

        Its rates are for one comparison, as when a claimed identity is checked. A search makes a comparison with
        every class, and so accepts far more strangers than false_accept says. `open_set` has the rates of a search.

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
        """Compute the equal error rate, at which false accepts equal false rejects. It is for one comparison.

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
        These are single comparisons, and TN is not the share of strangers that a search accepts. `open_set` has that.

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

    def open_set(self, strangers: float = USUAL_SHARE, **where: object) -> pd.DataFrame:
        """Tabulate how many probes a whole search names rightly, if it may give a name to only so many strangers.

        A search names the nearest class if its margin is above a threshold, which each row sets on its own strangers.
        Those are the probes whose class is not enrolled, and every other probe with its own class taken out.

        Parameters
        ----------
        strangers : float, default 0.01
            The share of strangers that may be given a name. For 0.01 a row needs 99 different probes.
        **where
            A value, or a list of values, for any columns of `trials`. Only the trials that have them count.

        Returns
        -------
        DataFrame
            The rows of `summary`. The columns are strangers (how many different probes were one), margin (the
            threshold), and named with its 95% interval (low, high). A row that has too few strangers is empty, and
            it is an error if all have.

        Examples
        --------
        >>> evaluation = ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": "01"})
        >>> list(evaluation.open_set(strangers=0.1))
        ['strangers', 'margin', 'named', 'low', 'high']
        """
        require_share(strangers)
        table, refusals = self.restrict(**where)._open_set_rates(strangers)
        if len(refusals) == len(table):
            raise InputError(list(refusals.values())[-1])
        return table

    def open_set_curve(self, **where: object) -> pd.DataFrame:
        """Compute the probes that a whole search names rightly, against the strangers that it gives a name.

        Parameters
        ----------
        **where
            A value, or a list of values, for any columns of `trials`. Only the trials that have them count.

        Returns
        -------
        DataFrame
            A row for each threshold, with both rates when margins above it are accepted.

        Examples
        --------
        >>> evaluation = ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": "01"})
        >>> list(evaluation.open_set_curve())
        ['margin', 'strangers', 'named']
        """
        chosen = self.restrict(**where)
        return OpenSet(overall(all_searches(chosen.trials, chosen.strangers)), exact=self.exact_ranks is None).curve()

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
        return views.rates_by_cell(self._trials_where(where)).groupby(VIEWS).mean().unstack()

    def by_view(self) -> pd.DataFrame:
        """Tabulate rank 1 for each view of the probes, averaged over the gallery's other views, as gait papers do.

        Returns
        -------
        DataFrame
            The rows of `summary`, with a column for each view and one for the mean. The protocol must have `across`.

        Examples
        --------
        >>> protocol = {"across": "take", "gallery": {"take": ["01", "02"]}}
        >>> list(ts.open_store("topsig-demo/walks.zarr").evaluate(protocol).by_view())
        ['03', '04', 'mean']
        """
        if GALLERY_VIEW not in self.trials:
            raise InputError(f"The protocol {self.protocol} does not cross views.")
        return views.by_probe_view(self.trials, self.groups)

    def views_to_latex(
        self, path: str | os.PathLike[str] | None = None, *, caption: str | None = None, label: str | None = None
    ) -> str:
        """Write the table of `by_view` for a paper.

        Parameters
        ----------
        path : path or URL, optional
            A file to write it to.
        caption : str, optional
            Plain text, in place of a caption that names the rate and the protocol.
        label : str, optional
            The table's name for references to it.

        Returns
        -------
        str
            A `table` environment, which needs the package booktabs.

        Examples
        --------
        >>> protocol = {"across": "take", "gallery": {"take": ["01", "02"]}}
        >>> "& 03 & 04 & mean" in ts.open_store("topsig-demo/walks.zarr").evaluate(protocol).views_to_latex()
        True
        """
        notes: list[str] = [one for one in remarks_with_kinds(self) if isinstance(one, ProtocolNote | LeftOutNote)]
        return views.views_as_latex(self.by_view(), path, caption or views.CAPTION.format(self.protocol), label, notes)

    def grid(self) -> pd.DataFrame:
        """Tabulate the main rates of every configuration, on all subjects.

        Returns
        -------
        DataFrame
            Each configuration's `summary`, with an index level for each parameter that varies.

        Examples
        --------
        >>> evaluation = ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": "01"})
        >>> list(evaluation.grid().index.names)
        ['configuration', 'condition']
        """
        evaluations = list(self.configurations.values()) or [self]
        varied = [name for name in self.parameters if len({one.parameters[name] for one in evaluations}) > 1]
        keys = [
            tuple(_index_value(one.parameters[name]) for name in varied) or (one.configuration,) for one in evaluations
        ]
        levels = varied or ["configuration"]
        groups = label_columns(self.summary().index.names, levels).values()
        return pd.concat([one.summary() for one in evaluations], keys=keys).rename_axis([*levels, *groups])

    def restrict(self, /, **where: object) -> Evaluation:
        """Keep only some trials. That is a departure from a named protocol.

        Parameters
        ----------
        **where
            A value, or a list of values, for any columns of `trials`. The trials that have them are kept.

        Returns
        -------
        Evaluation
            A copy with those trials, strangers and impostors.

        Examples
        --------
        >>> evaluation = ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": "01"})
        >>> len(evaluation.restrict(person=["001", "002"]).trials)
        6
        """
        if not where:
            return self
        trials = self._require_trials(where)
        strangers = _having(self.strangers, where)
        kept = replace(self, trials=trials, strangers=strangers, impostors=self.impostors[self._belong_to(trials)])
        return with_departures(kept, [f"only trials of {in_words(where)}"] if len(trials) < len(self.trials) else [])

    def misses(self, **where: object) -> pd.DataFrame:
        """List the probes that were taken for another class, worst first.

        The worst is the one whose truth has the highest rank and, among those, whose winner is nearer by the most.

        Parameters
        ----------
        **where
            A value, or a list of values, for any columns of `trials`. Only the trials that have them count.

        Returns
        -------
        DataFrame
            For each such probe, its worst row of `trials`. Two more columns say how many of the probe's trials were
            missed, and how many trials it had.

        Examples
        --------
        >>> evaluation = ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": ["01", "02"]})
        >>> evaluation.misses()[["sequence", "winner", "missed", "trials"]].shape
        (0, 4)
        """
        trials = enrolled_only(self._trials_where(where))
        wrong = trials[trials["rank"] > 1]
        worst = _worst_first(wrong).drop_duplicates("sequence")
        missed = worst["sequence"].map(wrong["sequence"].value_counts())
        tried = worst["sequence"].map(trials["sequence"].value_counts())
        return worst.assign(missed=missed.astype(int), trials=tried.astype(int))

    def explain(self, trial: TrialChoice = None, *, frames: bool = False, **where: object) -> Explanation:
        """Show a trial's probe beside the winner and the true class, and where they differ.

        It uses that trial's own gallery, templates and mirroring. A matcher that learned during the evaluation is
        fitted again on the same sequences, which takes as long as it did then.

        Parameters
        ----------
        trial : str, Series or int, optional
            A probe's id, which stands for its worst trial; a row of `trials` or `misses()`; or such a row's label in
            the index. By default it is the worst miss.
        frames : bool, default False
            Whether to show frames too. They are read from the data set that the store was filled from.
        **where
            A value, or a list of values, for any columns of `trials`. Only the trials that have them are chosen from.

        Returns
        -------
        Explanation
            It shows as a picture in Jupyter, and has `table` and `save`.

        Examples
        --------
        >>> evaluation = ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": ["01", "02"]})
        >>> evaluation.explain("001/nm-03/090").remarks()[0]
        'Winner: subject 001, the mean of 2 sequences, of which 001/nm-0.../090 is nearest.'
        """
        if self.replay is None:
            raise InputError("This evaluation is a copy, which holds no sequences. Run `evaluate` again to explain it.")
        if self.replay.selection.exclusions is not None:
            raise InputError("A protocol with exclude_same gives each probe its own gallery, which cannot be drawn.")
        return self.replay.explain(_chosen_trial(enrolled_only(self._trials_where(where)), trial), frames)

    def title(self) -> str:
        """Say in one line what was evaluated.

        Returns
        -------
        str

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": "01"}).title()
        'filter: subject by located (defaults)'
        """
        return f"{self.protocol}: {self.target} by {self.matcher} ({self.configuration})"

    def tables(self) -> list[pd.DataFrame]:
        """Give the tables that are shown when it is printed.

        Returns
        -------
        list of DataFrame
            The `summary`, the `grid` if there are several configurations, and `by_view` if views are crossed.

        Examples
        --------
        >>> len(ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": "01"}).tables())
        1
        """
        tables = [self.summary(), self.grid()] if self.configurations else [self.summary()]
        return [*tables, self.by_view()] if GALLERY_VIEW in self.trials else tables

    def remarks(self) -> list[str]:
        """Say what a reader of the rates should know.

        Returns
        -------
        list of str
            Any `departures`, the `notes`, and then how many sequences were left out or are short.

        Examples
        --------
        >>> store = ts.open_store("topsig-demo/walks.zarr")
        >>> store.evaluate(gallery={"take": "01", "subject": ["001", "002"]}).remarks()[0]
        'Left out, probes whose class has no gallery entry: 8.'
        """
        return list(map(str, remarks_with_kinds(self)))

    def to_dict(self) -> JsonObject:
        """Give what `topsig evaluate --json` prints.

        Returns
        -------
        dict
            Plain values that `json.dumps` takes. Tables are lists of rows, and long curves are thinned.

        Examples
        --------
        >>> evaluation = ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": "01"})
        >>> evaluation.to_dict()["summary"][0]["trials"]
        12
        """
        attributes = ("protocol", "description", "target", "matcher", "configuration", "classes", "left_out", "short")
        confusions = overall(self.trials).groupby(["truth", "predicted"]).size()
        result = {name: getattr(self, name) for name in attributes}
        result["departures"] = list(self.departures)
        result["notes"] = list(map(str, self.notes))
        result["parameters"] = self.parameters
        result["summary"] = records(self.summary().reset_index())
        result["cmc"] = self.cmc().tolist()
        result["confusion"] = records(confusions.reset_index(name="trials"))
        if self.exact_ranks is None and self.trials["enrolled"].any():
            result["roc"] = records(metrics.thinned(self.roc()))
            result["thresholds"] = records(metrics.thinned(self.thresholds()))
        with suppress(InputError):
            result["open_set"] = records(metrics.thinned(self.open_set_curve(), np.geomspace))
        if GALLERY_VIEW in self.trials:
            scored = self.trials.assign(rank_1=100.0 * (self.trials["rank"] == 1))
            result["views"] = records(scored.groupby([*self.groups, *VIEWS])["rank_1"].mean().reset_index())
        if self.configurations:
            result["grid"] = records(self.grid().reset_index())
        return result

    def __repr__(self) -> str:
        tables = [table.to_string(float_format="{:.1f}".format) for table in self.tables()]
        return "\n".join([self.title(), *tables, *self.remarks()])

    def _repr_html_(self) -> str:
        return html_block(self.title(), self.tables(), self.remarks())

    @cached_property
    def _summary(self) -> pd.DataFrame:
        by_group = trials_by_group(self.trials, self.groups)
        summary = pd.DataFrame(list(map(self._summary_row, by_group.values())), group_index(by_group, self.groups))
        if self.stranger_share is not None:
            summary[list(NAMED)] = self._asked_open_set[0][["named", "low", "high"]].to_numpy()
        return summary

    @cached_property
    def _asked_open_set(self) -> tuple[pd.DataFrame, dict[str, str]]:
        return self._open_set_rates(self.stranger_share or USUAL_SHARE)

    def _open_set_rates(self, share: float) -> tuple[pd.DataFrame, dict[str, str]]:
        return open_set_rates(self.trials, self.strangers, self.groups, share, exact=self.exact_ranks is None)

    def _summary_row(self, trials: pd.DataFrame) -> dict[str, float]:
        weights = trial_weights(trials)
        ranks = trials["rank"].to_numpy()
        probes = trials["sequence"].nunique()
        row = {"probes": probes, "trials": len(trials), "rank_1": _mean_percent(ranks == 1, weights)}
        row["low"], row["high"] = rank_1_interval(trials)
        usual = [*(f"rank_{k}" for k in HIGHER_RANKS if k < self.classes), "mAP", "EER"]
        for name in filter(self._knows, usual if self.measures is None else self.measures):
            if name == "EER":
                row[name] = metrics.equal_error_rate(metrics.roc(*self._distances(trials)))
            else:
                row[name] = _mean_percent(metrics.scores(trials, name), weights)
        return row

    def _knows(self, rate: str) -> bool:
        if rate.startswith("rank_"):
            return self._knows_rank(int(rate.removeprefix("rank_")))
        return self.exact_ranks is None

    def _knows_rank(self, k: int) -> bool:
        return not self.exact_ranks or k <= self.exact_ranks

    def _trials_where(self, where: Mapping[str, object]) -> pd.DataFrame:
        return overall(self._require_trials(where))

    def _require_trials(self, where: Mapping[str, object]) -> pd.DataFrame:
        trials = self.trials
        for name, wanted in where.items():
            if name not in trials:
                raise InputError(f"Trials have no {name!r}. They have {', '.join(trials.columns)}.")
            trials = _having(trials, {name: wanted})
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
        return enrolled_only(trials)["distance"].to_numpy(), impostors.to_numpy()


def remarks_with_kinds(evaluation: Evaluation) -> list[str]:
    """Its `remarks`, of which some are a `ProtocolNote` or a `LeftOutNote`."""
    remarks: list[str] = []
    if evaluation.departures:
        name = evaluation.protocol.removesuffix(MODIFIED)
        remarks.append(ProtocolNote(f"The protocol {name} was modified: {'; '.join(evaluation.departures)}."))
    remarks += evaluation.notes
    remarks += [LeftOutNote(f"Left out, {reason}: {len(ids):,}.") for reason, ids in evaluation.left_out.items()]
    unenrolled = np.isinf(overall(evaluation.trials)["rank"]).sum()
    if unenrolled:
        remarks.append(ProtocolNote(f"Counted as misses, trials whose class has no gallery entry: {unenrolled:,}."))
    if evaluation.stranger_share is not None:
        share = f"{100 * evaluation.stranger_share:g}%"
        remarks.append(f"Named is how many a whole search names rightly, when it gives {share} of strangers a name.")
        remarks += [f"No such rate for {row}. {why}" for row, why in evaluation._asked_open_set[1].items()]
    if evaluation.short:
        remarks.append(f"{evaluation.short_means.capitalize()}, and kept: {len(evaluation.short):,}.")
    return remarks


def with_departures(evaluation: Evaluation, departures: Iterable[str]) -> Evaluation:
    """Record these too. They go into the protocol's name, so that it is never shown as if nothing had changed."""
    known = tuple(dict.fromkeys([*evaluation.departures, *departures]))
    if not known or evaluation.protocol in UNNAMED_PROTOCOLS:
        return evaluation
    return replace(evaluation, protocol=evaluation.protocol.removesuffix(MODIFIED) + MODIFIED, departures=known)


def _index_value(value: object) -> object:
    """Tuples and None become text, since pandas would take them for further levels and for a missing value."""
    if isinstance(value, tuple):
        return f"[{','.join(map(str, value))}]"
    return "none" if value is None else value


def _having(trials: pd.DataFrame, where: Mapping[str, object]) -> pd.DataFrame:
    for name, wanted in where.items():
        trials = trials[trials[name].isin(wanted if isinstance(wanted, list | tuple | set) else [wanted])]
    return trials


def _mean_percent(values: np.ndarray, weights: np.ndarray) -> float:
    return 100 * float(np.average(values, weights=weights))


def _chosen_trial(trials: pd.DataFrame, choice: TrialChoice) -> pd.Series:
    """The row of trials that a user means. A probe's id stands for its worst trial."""
    if choice is None:
        wrong = trials[trials["rank"] > 1]
        if wrong.empty:
            raise InputError(f"No trial was missed. Name a probe to explain, such as {trials['sequence'].iloc[0]!r}.")
        return _worst_first(wrong).iloc[0]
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
    return _worst_first(found).iloc[0]


def _worst_first(trials: pd.DataFrame) -> pd.DataFrame:
    """By the truth's rank, and then by how much nearer the winner was."""
    margins = trials["distance"] - trials["winner_distance"]
    return trials.iloc[np.lexsort([-margins.to_numpy(), -trials["rank"].to_numpy()])]
