"""The result of `compare`, and what its printed table says: rounded rates, marks, and notes that explain them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property

import numpy as np
import pandas as pd

from gpu_topsig.columns import apart_from, label_columns
from gpu_topsig.errors import InputError, suggestion
from gpu_topsig.recognition.compare import formats
from gpu_topsig.recognition.compare.formats import Cell, PrintedTable
from gpu_topsig.recognition.compare.statistics import Difference, differences_between, holm, min_p_value
from gpu_topsig.recognition.evaluate import views
from gpu_topsig.recognition.evaluate.metrics import (
    LEVEL,
    VIEWS,
    trials_by_group,
)
from gpu_topsig.recognition.evaluate.result import (
    UNNAMED_PROTOCOLS,
    Evaluation,
    LeftOutNote,
    ProtocolNote,
    remarks_with_kinds,
)
from gpu_topsig.recognition.output import JsonObject, records

METHOD = "method"  # the name of the rows' titles in a table
TRIAL_KEY = ["split", "sequence"]
RANK_1 = "rank_1"
NOT_RATES = ("probes", "trials", "low", "high", "named_low", "named_high")
INTERVALS = {RANK_1: ["low", "high"], "named": ["named_low", "named_high"]}
UNTESTED = ("EER", "named")  # each rests on a threshold, and so is no mean over trials
MARKS = {"*": LEVEL, "**": 0.01}  # for corrected p-values up to these
RATE_NAMES = {
    "mAP": "Mean average precision",
    "mINP": "Mean inverse negative penalty",
    "EER": "Equal error rate of one comparison",
    "named": "Probes named rightly by a whole search",
}


@dataclass(frozen=True, repr=False)
class Comparison:
    """Several matchers' results on the very same trials, as `compare` returns them. Rates are in per cent.

    Its table has a row for each matcher, and a column for each condition. `comparison[title]` is a row's
    `Evaluation`. A matcher's name will do for a title, if only one row has that matcher. A loop over it gives the
    titles.

    Parameters
    ----------
    evaluations : dict of str to Evaluation
        Each row's results, by its title. They are refused unless they have the same trials.
    reference : str
        The title of the row that the others are tested against.
    notes : tuple of str, optional
        Sentences on how it was run, beside those of the evaluations.

    Examples
    --------
    >>> comparison = ts.open_store("topsig-demo/walks.zarr").compare(["located", "angle"], gallery={"take": "01"})
    >>> comparison["angle"].matcher, comparison.reference
    ('angle', 'located')
    """

    evaluations: dict[str, Evaluation]
    reference: str
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "reference", self._title_of(self.reference))
        expected = _posed(self._reference)
        others = [title for title, one in self.evaluations.items() if not _posed(one).equals(expected)]
        if others:
            raise InputError(f"{', '.join(others)} met other trials than {self.reference}, and cannot be compared.")

    def __getitem__(self, title: str) -> Evaluation:
        return self.evaluations[self._title_of(title)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.evaluations)

    @property
    def protocol(self) -> str:
        """The protocol's name, which ends in "(modified)" if any row departs from it."""
        return max(self.evaluations.values(), key=lambda one: len(one.departures)).protocol

    @property
    def left_out(self) -> dict[str, list[str]]:
        """The ids that are in no row's rates, by reason."""
        return self._reference.left_out

    def table(self, metric: str = RANK_1) -> pd.DataFrame:
        """Tabulate one rate, by method and condition.

        Parameters
        ----------
        metric : str, default 'rank_1'
            Any rate of the `summary`, such as 'rank_5' or 'mAP'. With `strangers=`, the open-set rate is 'named'.

        Returns
        -------
        DataFrame
            A row for each method, and a column for each group of `Evaluation.summary`.

        Examples
        --------
        >>> store = ts.open_store("topsig-demo/walks.zarr")
        >>> store.compare(["located", "angle"], gallery={"take": ["01", "02"]}).table().loc["located", "nm"].item()
        100.0
        """
        known = [name for name in self._summary if name not in NOT_RATES]
        if metric == "named" and metric not in known:
            raise InputError("Say what share of strangers may be given a name, as in strangers=0.01 (--strangers).")
        if metric not in known:
            raise InputError(f"There is no rate {metric!r}.{suggestion(metric, known)} These have {', '.join(known)}.")
        rates = self._summary[metric].to_numpy().reshape(len(self.evaluations), -1)
        return pd.DataFrame(rates, pd.Index(list(self.evaluations), name=METHOD), self._groups)

    def summary(self) -> pd.DataFrame:
        """Tabulate every rate.

        Returns
        -------
        DataFrame
            Each row's `Evaluation.summary`, in which low and high bound rank 1's 95% interval.

        Examples
        --------
        >>> store = ts.open_store("topsig-demo/walks.zarr")
        >>> store.compare(["located", "angle"], gallery={"take": "01"}).summary()["probes"].tolist()
        [12, 12]
        """
        return self._summary.copy()

    def differences(self, metric: str = RANK_1) -> pd.DataFrame:
        """Test each row against the reference, with the person as the unit.

        Parameters
        ----------
        metric : str, default 'rank_1'
            The rate, as for `table`. 'EER' and 'named' are no means over trials, and have no test.

        Returns
        -------
        DataFrame
            For each other method and each condition: how many people there are, its rate less the reference's
            (difference), the 95% interval of that (low, high), the p-value of a paired permutation test (p), and
            that after Holm's correction for the whole table (p_holm).

        Examples
        --------
        >>> store = ts.open_store("topsig-demo/walks.zarr")
        >>> list(store.compare(["located", "angle"], gallery={"take": "01"}).differences())
        ['people', 'difference', 'low', 'high', 'p', 'p_holm']
        """
        known = self.table(metric).notna().all(axis=1)
        if metric in UNTESTED:
            raise InputError(
                f"The rate {metric} is no mean over trials, so it has no paired test. Test a rank, or mAP."
            )
        others = [title for title in known.index[known] if title != self.reference and known[self.reference]]
        columns = (
            trials_by_group(_in_order(self[title].trials), self._reference.groups).values()
            for title in [self.reference, *others]
        )
        by_group = [_difference_rows(trials, theirs, metric) for trials, *theirs in zip(*columns, strict=True)]
        rows = [found[number] for number in range(len(others)) for found in by_group]
        index = self._summary.index[self._summary.index.isin(others, level=0)]
        table = pd.DataFrame(rows, index, ["people", *(column.name for column in fields(Difference))])
        return table.assign(p_holm=holm(table["p"].to_numpy(float)))

    def by_view(self) -> pd.DataFrame:
        """Tabulate rank 1 for each view of the probes, as gait papers do.

        Returns
        -------
        DataFrame
            `Evaluation.by_view`, with a row for each condition and method.

        Examples
        --------
        >>> protocol = {"across": "take", "gallery": {"take": ["01", "02"]}}
        >>> ts.open_store("topsig-demo/walks.zarr").compare(["located", "angle"], protocol).by_view().shape
        (2, 3)
        """
        table = pd.concat([one.by_view() for one in self.evaluations.values()]).set_axis(self._summary.index)
        table = table.reorder_levels([*range(1, table.index.nlevels), 0])
        return table.take(np.arange(len(table)).reshape(len(self.evaluations), -1).T.ravel())

    def views_to_latex(
        self, path: str | os.PathLike[str] | None = None, *, caption: str | None = None, label: str | None = None
    ) -> str:
        """Write the table of `by_view` for a paper.

        Parameters
        ----------
        path, caption, label
            As for `to_latex`.

        Returns
        -------
        str

        Examples
        --------
        >>> protocol = {"across": "take", "gallery": {"take": ["01", "02"]}}
        >>> "nm, angle & " in ts.open_store("topsig-demo/walks.zarr").compare(["angle"], protocol).views_to_latex()
        True
        """
        notes = _remarks(self, (ProtocolNote, LeftOutNote))
        return views.views_as_latex(self.by_view(), path, caption or views.CAPTION.format(self.protocol), label, notes)

    def against(self, reference: str) -> Comparison:
        """Test the rows against another of them.

        Parameters
        ----------
        reference : str
            That row's title.

        Returns
        -------
        Comparison

        Examples
        --------
        >>> store = ts.open_store("topsig-demo/walks.zarr")
        >>> store.compare(["located", "angle"], gallery={"take": "01"}).against("angle").reference
        'angle'
        """
        return replace(self, reference=reference)

    def restrict(self, /, **where: object) -> Comparison:
        """Keep only some trials, in every row.

        Parameters
        ----------
        **where
            A value, or a list of values, for columns of `Evaluation.trials` such as person or condition.

        Returns
        -------
        Comparison

        Examples
        --------
        >>> comparison = ts.open_store("topsig-demo/walks.zarr").compare(["located", "angle"], gallery={"take": "01"})
        >>> comparison.restrict(person="001").summary()["probes"].tolist()
        [3, 3]
        """
        return replace(self, evaluations={title: one.restrict(**where) for title, one in self.evaluations.items()})

    def remarks(self) -> list[str]:
        """Say what a reader of the table should know.

        Returns
        -------
        list of str
            How the rows were run, and what was left out. A remark that is not true of all rows names its own.

        Examples
        --------
        >>> store = ts.open_store("topsig-demo/walks.zarr")
        >>> store.compare(["located", "learned"], gallery={"take": "01"}).remarks()[0]
        'learned: Each probe was scored by a matcher fitted without its subject, in 5 folds.'
        """
        return list(map(str, _remarks(self, str)))

    def to_latex(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        metric: str = RANK_1,
        intervals: bool = True,
        columns: Mapping[str, str] | None = None,
        caption: str | None = None,
        label: str | None = None,
    ) -> str:
        """Write the table for a paper, with each column's best in bold, significance marks and a note on them.

        Parameters
        ----------
        path : path or URL, optional
            A file to write it to.
        metric : str, default 'rank_1'
            The rate, as for `table`.
        intervals : bool, default True
            Whether to show the 95% intervals, which 'rank_1' and 'named' have.
        columns : dict of str to str, optional
            The conditions to show, in order, with their headings. The correction still counts the hidden ones.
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
        >>> comparison = ts.open_store("topsig-demo/walks.zarr").compare({"R&D": "located"}, gallery={"take": "01"})
        >>> r"R\\&D & " in comparison.to_latex("table.tex")
        True
        """
        table = printed(self, metric, intervals=intervals, columns=columns, caption=caption)
        return formats.written(formats.as_latex(table, label), path)

    def to_markdown(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        metric: str = RANK_1,
        intervals: bool = True,
        columns: Mapping[str, str] | None = None,
        caption: str | None = None,
    ) -> str:
        """Write the table of `to_latex` in Markdown.

        Parameters
        ----------
        path, metric, intervals, columns, caption
            As for `to_latex`.

        Returns
        -------
        str

        Examples
        --------
        >>> comparison = ts.open_store("topsig-demo/walks.zarr").compare(["located", "angle"], gallery={"take": "01"})
        >>> comparison.to_markdown(columns={"nm": "normal"}).splitlines()[2]
        '| method | normal |'
        """
        table = printed(self, metric, intervals=intervals, columns=columns, caption=caption)
        return formats.written(formats.as_markdown(table), path)

    def to_csv(self, path: str | os.PathLike[str] | None = None, *, metric: str = RANK_1) -> str:
        """Write the `summary` and the `differences` side by side, with a line for each method and condition.

        Parameters
        ----------
        path : path or URL, optional
            A file to write it to.
        metric : str, default 'rank_1'
            The rate whose differences are given.

        Returns
        -------
        str
            Text that a spreadsheet would run as a formula has gained a leading apostrophe.

        Examples
        --------
        >>> comparison = ts.open_store("topsig-demo/walks.zarr").compare(["located", "angle"], gallery={"take": "01"})
        >>> len(comparison.to_csv("table.csv").splitlines())
        3
        """
        table = self._summary
        if metric not in UNTESTED:
            names = {"difference": f"{metric}_difference", "low": "difference_low", "high": "difference_high"}
            table = table.assign(**self.differences(metric).rename(columns=names))
        return formats.written(formats.as_csv(_flat(table)), path)

    def to_dict(self, metric: str = RANK_1) -> JsonObject:
        """Give what `topsig compare --json` prints.

        Parameters
        ----------
        metric : str, default 'rank_1'
            The rate whose differences are given.

        Returns
        -------
        dict
            Plain values that `json.dumps` takes. Tables are lists of rows.

        Examples
        --------
        >>> comparison = ts.open_store("topsig-demo/walks.zarr").compare(["located", "angle"], gallery={"take": "01"})
        >>> [row["method"] for row in comparison.to_dict()["differences"]]
        ['angle']
        """
        result: JsonObject = {"protocol": self.protocol}
        result |= {name: getattr(self._reference, name) for name in ("description", "target")}
        result["reference"] = self.reference
        result["metric"] = metric
        result["rows"] = [
            {
                METHOD: title,
                "matcher": one.matcher,
                "parameters": one.parameters,
                "departures": list(one.departures),
                "cmc": one.cmc().tolist(),
            }
            for title, one in self.evaluations.items()
        ]
        result["summary"] = records(_flat(self._summary))
        result["differences"] = [] if metric in UNTESTED else records(_flat(self.differences(metric)))
        result["left_out"] = self.left_out
        result["remarks"] = self.remarks()
        return result

    def __repr__(self) -> str:
        table = printed(self, RANK_1, with_remarks=True)
        return "\n".join([table.caption, table.frame().to_string(), *table.notes])

    def _repr_html_(self) -> str:
        return formats.as_html(printed(self, RANK_1, with_remarks=True))

    @property
    def _reference(self) -> Evaluation:
        return self.evaluations[self.reference]

    @cached_property
    def _groups(self) -> pd.Index:
        return self._reference.summary().index

    @cached_property
    def _summary(self) -> pd.DataFrame:
        summary = pd.concat({title: one.summary() for title, one in self.evaluations.items()})
        return summary.rename_axis([METHOD, *label_columns(self._groups.names, [METHOD]).values()])

    def _title_of(self, name: str) -> str:
        return title_of(name, {title: one.matcher for title, one in self.evaluations.items()})


def title_of(name: str, matcher_names: Mapping[str, str]) -> str:
    """The row that has this title, or else the only one that has this matcher. `matcher_names` are by title."""
    if name in matcher_names:
        return name
    namesakes = [title for title, matcher in matcher_names.items() if matcher == name]
    if len(namesakes) != 1:
        titles = list(matcher_names)
        raise InputError(f"There is no row {name!r}.{suggestion(str(name), titles)} The rows are {titles}.")
    return namesakes[0]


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
    tests = None if metric in UNTESTED or len(rates) == 1 else comparison.differences(metric)
    intervals = intervals and metric in INTERVALS
    cells = _cells(
        rates, comparison.summary()[INTERVALS[metric]] if intervals else None, tests, lowest_is_best=metric == "EER"
    )
    names = _column_names(rates.columns)
    shown = list(enumerate(names)) if columns is None else _chosen(columns, names)
    headings = [heading for _, heading in shown]
    legend = _legend(comparison, tests, intervals)
    return PrintedTable(
        caption=_caption(comparison, metric) if caption is None else caption,
        headings=[apart_from(headings, str(rates.index.name)), *headings],
        rows={title: [row[position] for position, _ in shown] for title, row in cells.items()},
        notes=[legend, *_remarks(comparison, str if with_remarks else (ProtocolNote, LeftOutNote))],
    )


def _difference_rows(reference: pd.DataFrame, others: list[pd.DataFrame], metric: str) -> list[dict[str, float]]:
    """The differences in one column of the table."""
    people = reference["person"].nunique()
    return [{"people": people, **asdict(one)} for one in differences_between(reference, others, metric)]


def _posed(evaluation: Evaluation) -> pd.DataFrame:
    """What an evaluation's trials asked, without their answers."""
    names = dict.fromkeys([*TRIAL_KEY, "person", "truth", *evaluation.groups, *VIEWS])
    return _in_order(evaluation.trials).filter(list(names))


def _in_order(trials: pd.DataFrame) -> pd.DataFrame:
    """The trials in an order that does not depend on the matcher."""
    return trials.sort_values(TRIAL_KEY, ignore_index=True)


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    """With its index as columns. A label gives way to a column of the same name."""
    return table.rename_axis(list(label_columns(table.index.names, table).values())).reset_index()


def _remarks(comparison: Comparison, kinds: type[str] | tuple[type[str], ...]) -> list[str]:
    """Its own notes, and its rows' remarks of these kinds."""
    titles_by_remark: dict[str, list[str]] = {}
    for title, evaluation in comparison.evaluations.items():
        for remark in dict.fromkeys(remarks_with_kinds(evaluation)):
            if isinstance(remark, kinds):
                titles_by_remark.setdefault(str(remark), []).append(title)
    remarks = [
        remark if len(titles) == len(comparison.evaluations) else f"{', '.join(titles)}: {remark}"
        for remark, titles in titles_by_remark.items()
    ]
    return [*comparison.notes, *remarks]


def _column_names(groups: pd.Index) -> list[str]:
    """A name for each group, which no other has. The total's is not repeated for each label."""
    names: list[str] = []
    for group in groups:
        values = group if isinstance(group, tuple) else (group,)
        name = str(values[0]) if len(set(values)) == 1 else " ".join(map(str, values))
        names.append(apart_from(names, name))
    return names


def _cells(
    rates: pd.DataFrame, intervals: pd.DataFrame | None, tests: pd.DataFrame | None, *, lowest_is_best: bool
) -> dict[str, list[Cell]]:
    """Rates are rounded before the best is found, so that those that look level are level."""
    rounded = rates.map(lambda rate: round(float(rate), 1))
    best = rounded.min() if lowest_is_best else rounded.max()
    bounds = {} if intervals is None else intervals.dropna().to_dict("index")
    p_values = {} if tests is None else tests["p_holm"].to_dict()

    def cell(title: str, group: str | tuple[str, ...], rate: float) -> Cell:
        key = (title, *group) if isinstance(group, tuple) else (title, group)
        return Cell(
            rate="" if pd.isna(rate) else f"{rate:.1f}",
            interval="[{:.1f}, {:.1f}]".format(*bounds[key].values()) if key in bounds else "",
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
    if metric == "named" and evaluation.stranger_share:
        rate += f" that accepts {100 * evaluation.stranger_share:g}% of strangers,"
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
    if min_p_value(int(tests["people"].max())) * len(tests) > LEVEL:
        return f"These are too few people for any difference from {reference} to be significant, with {count}."
    marks = ", ".join(f"{marks} p < {level}" for marks, level in MARKS.items())
    return (
        f"Stars mark differences from {reference} ({marks}) by a two-sided paired permutation test with the person "
        f"as the unit, after Holm's correction for {count}."
    )
