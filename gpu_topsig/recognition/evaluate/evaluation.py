"""The result of `evaluate`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gpu_topsig.columns import label_columns
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Method
from gpu_topsig.methods.parameters import Settings
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.evaluate import metrics
from gpu_topsig.recognition.evaluate.metrics import GALLERY_VIEW, VIEWS
from gpu_topsig.recognition.evaluate.rates import Rates, TrialChoice, chosen_trial, misses_among
from gpu_topsig.recognition.output import JsonObject, html_block, records

if TYPE_CHECKING:
    from gpu_topsig.recognition.explain.explanation import Explanation, Replay


UNNAMED_PROTOCOLS = ("filter", "custom")  # these promise no rules, so nothing departs from them
MODIFIED = " (modified)"


@dataclass(frozen=True, repr=False, kw_only=True)
class Evaluation(Rates):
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
        truth), average_precision, winner, winner_distance, true_match, those in `groups` and, across views,
        gallery_view and probe_view. The winner is the nearest gallery entry, and true_match the true class's nearest.
        Each is a sequence's id or, for a template, text such as "mean of 001/nm-01/090 and 3 more". Both are empty
        for a classifier.
    groups : tuple of str
        The columns of `trials` that `summary` divides by.
    impostors : DataFrame
        The columns trial and distance, with a row for each wrong class of each trial.
    sampling : float
        The share of impostors that was kept. It is below 1 only when there are millions.
    left_out : dict of str to list of str
        The ids that are in no rate, by reason.
    short : list of str
        The ids in use that the method finds too short to trust.
    short_means : str
        The method's words for those, such as "too short".
    classes : int
        How many classes the largest gallery has.
    exact_ranks : int or None
        If set, no more ranks are known, and there is no mAP, ROC or EER.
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
    configuration: str
    left_out: dict[str, list[str]]
    short: list[str]
    short_means: str = Method.short_means
    departures: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    parameters: Settings = field(default_factory=dict)
    configurations: dict[str, Evaluation] = field(default_factory=dict)
    replay: Replay | None = field(default=None, compare=False)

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
        varied = [name for name in self.parameters if self._varies(name, evaluations)]
        keys = [_index_key(one.parameters, varied) or (one.configuration,) for one in evaluations]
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
            A copy with those trials and their impostors.

        Examples
        --------
        >>> evaluation = ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": "01"})
        >>> len(evaluation.restrict(person=["001", "002"]).trials)
        6
        """
        trials = self._trials_where(where)
        kept = replace(self, trials=trials, impostors=self.impostors[self._belong_to(trials)])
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
        return misses_among(self._trials_where(where))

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
        return self.replay.explain(chosen_trial(self._trials_where(where), trial), frames)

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
            The `summary`, and then the `grid` if there are several configurations.

        Examples
        --------
        >>> len(ts.open_store("topsig-demo/walks.zarr").evaluate(gallery={"take": "01"}).tables())
        1
        """
        if self.configurations:
            return [self.summary(), self.grid()]
        return [self.summary()]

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
        name = self.protocol.removesuffix(MODIFIED)
        remarks = [f"The protocol {name} was modified: {'; '.join(self.departures)}."] if self.departures else []
        remarks += self.notes
        remarks += [f"Left out, {reason}: {len(ids):,}." for reason, ids in self.left_out.items()]
        if self.short:
            remarks.append(f"{self.short_means.capitalize()}, and kept: {len(self.short):,}.")
        return remarks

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
        confusions = self.trials.groupby(["truth", "predicted"]).size()
        result = {name: getattr(self, name) for name in attributes}
        result["departures"] = list(self.departures)
        result["notes"] = list(self.notes)
        result["parameters"] = self.parameters
        result["summary"] = records(self.summary().reset_index())
        result["cmc"] = self.cmc().tolist()
        result["confusion"] = records(confusions.reset_index(name="trials"))
        if self.exact_ranks is None:
            result["roc"] = records(metrics.thinned(self.roc()))
            result["thresholds"] = records(metrics.thinned(self.thresholds()))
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

    def _varies(self, parameter: str, evaluations: list[Evaluation]) -> bool:
        return any(other.parameters[parameter] != self.parameters[parameter] for other in evaluations)


def with_departures(evaluation: Evaluation, departures: Iterable[str]) -> Evaluation:
    """Record these too. They go into the protocol's name, so that it is never shown as if nothing had changed."""
    known = tuple(dict.fromkeys([*evaluation.departures, *departures]))
    if not known or evaluation.protocol in UNNAMED_PROTOCOLS:
        return evaluation
    return replace(evaluation, protocol=evaluation.protocol.removesuffix(MODIFIED) + MODIFIED, departures=known)


def _index_key(parameters: Settings, names: list[str]) -> tuple[object, ...]:
    return tuple(_index_value(parameters[name]) for name in names)


def _index_value(value: object) -> object:
    """Tuples and None become text, since pandas would take them for further levels and for a missing value."""
    if isinstance(value, tuple):
        return f"[{','.join(map(str, value))}]"
    return "none" if value is None else value


def in_words(value: object) -> str:
    """A filter, or any other key's value, much as it is typed in the shell."""
    if isinstance(value, Mapping):
        return " ".join(_condition_in_words(name, condition) for name, condition in value.items()) or "none"
    if np.iterable(value) and not isinstance(value, str):
        items = list(value)
        separator = " or " if any(isinstance(item, Mapping) for item in items) else ","
        more = f" and {len(items) - filters.SHOWN:,} more" if len(items) > filters.SHOWN else ""
        return separator.join(map(in_words, items[: filters.SHOWN])) + more or "none"
    return str(value)


def _condition_in_words(name: str, condition: object) -> str:
    operators = condition if isinstance(condition, Mapping) else {"in": condition}
    signs = {"in": "=", "except": "!="}
    return " ".join(f"{name}{signs.get(key, f' {key} ')}{in_words(operand)}" for key, operand in operators.items())
