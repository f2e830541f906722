"""The result of `explain`, and how it is made for a query and for one of an evaluation's trials."""

from __future__ import annotations

import os
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gpu_topsig.columns import apart_from
from gpu_topsig.errors import InputError
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.evaluate.selection import Selection, Training
from gpu_topsig.recognition.evaluate.trials import Features
from gpu_topsig.recognition.explain.matches import Match, Matching
from gpu_topsig.recognition.matchers import require_distance
from gpu_topsig.recognition.matchers.base import TEMPLATE, DistanceMatcher, Matcher
from gpu_topsig.recognition.matchers.pairwise import PairwiseMatcher
from gpu_topsig.recognition.output import JsonObject, records, save_file
from gpu_topsig.recognition.search.index import Probe, Probes, find_probes, stored_probes
from gpu_topsig.recognition.sequences import SequenceSet

if TYPE_CHECKING:
    from gpu_topsig.sweep.revisit import FrameReader

DISTANCE = "distance"  # the last row of the table

# A trial's distances are in float32, and an explanation's in float64. They agree to this share of the greatest.
TOLERANCE = 0.005
FITS_KEPT = 5  # as many as a protocol usually has folds


@dataclass(frozen=True, repr=False, kw_only=True)
class Explanation:
    """Why a probe was matched as it was, as a store's `explain` and an evaluation's return it.

    Jupyter shows it as a picture, and printing it gives the numbers.

    Attributes
    ----------
    probe : str
        The probe's id.
    target : str
        The label whose values are the classes, such as "subject".
    truth : str
        The probe's own class. It is empty if that is not known.
    matcher : str
        The matcher's name.
    parts : tuple of str
        The names of the terms that the matcher's distance is a sum of. Some matchers have none.
    matches : tuple of Match
        The winner and then the truth or, unless the winner is wrong, the runner-up. Each has its `role`, its class's
        `name`, its `sequences`, its `distance`, the parts' `shares`, `mirrored` and `differences`.
    rank : int or None
        For an evaluation's trial, the place of the true class among all classes.
    frames : dict of str to ndarray
        If they were asked for: some frames (frame, row, column) of the probe and of each match's nearest sequence.

    Examples
    --------
    >>> explanation = ts.open_store("topsig-demo/walks.zarr").explain("001/nm-01/090")
    >>> [match.role for match in explanation.matches]
    ['winner', 'runner-up']
    """

    probe: str
    target: str
    truth: str
    matcher: str
    parts: tuple[str, ...]
    matches: tuple[Match, ...]
    rank: int | None = None
    frames: Mapping[str, np.ndarray] = field(default_factory=dict)

    def table(self) -> pd.DataFrame:
        """Tabulate each part's share of each distance.

        Returns
        -------
        DataFrame
            A column for each match, named by its role. It has a row for each part, and then their sum, "distance".

        Examples
        --------
        >>> table = ts.open_store("topsig-demo/walks.zarr").explain("001/nm-01/090").table()
        >>> table.index[[0, -1]].tolist()
        ['band_1', 'distance']
        """
        columns = {match.role: [*match.shares, match.distance] for match in self.matches}
        return pd.DataFrame(columns, index=pd.Index([*self.parts, apart_from(self.parts, DISTANCE)], name="part"))

    def title(self) -> str:
        """Say in one line what became of the probe.

        Returns
        -------
        str

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").explain("001/nm-01/090").title()
        '001/nm-01/090 is rightly taken for subject 001 by located'
        """
        first = self.matches[0]
        if first.role == "other":
            return f"{self.probe} against {first.sequences[0]}, by {self.matcher}"
        if not first.name:
            return f"{self.probe} is nearest to {first.sequences[0]}, by {self.matcher}"
        verdict = "" if not self.truth else "rightly " if first.name == self.truth else "wrongly "
        title = f"{self.probe} is {verdict}taken for {self.target} {first.name} by {self.matcher}"
        return f"{title}, and the truth has rank {self.rank:,}" if self.rank and self.rank > 1 else title

    def remarks(self) -> list[str]:
        """Say who each match is.

        Returns
        -------
        list of str
            A sentence for each match.

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").explain("001/nm-01/090", "002/nm-01/090").remarks()
        ['Other: subject 002, 002/nm-01/090.']
        """
        return [self._remark(match) for match in self.matches]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture to a file.

        Parameters
        ----------
        path : str or path
            A path or an fsspec URL that ends in `.png`, `.pdf`, `.svg` or `.jpg`.

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").explain("001/nm-01/090").save("match.pdf")
        """
        from gpu_topsig.plots.explanations import format_of, render  # late, since Matplotlib is slow to import

        save_file(render(self, format_of(path)), path, "picture")

    def to_dict(self) -> JsonObject:
        """Give what `topsig explain --json` prints.

        Returns
        -------
        dict
            Plain values that `json.dumps` takes. It holds no pictures.

        Examples
        --------
        >>> ts.open_store("topsig-demo/walks.zarr").explain("001/nm-01/090").to_dict()["matches"][0]["name"]
        '001'
        """
        matches = [
            {"role": one.role, "name": one.name, "sequences": list(one.sequences), "mirrored": one.mirrored}
            for one in self.matches
        ]
        result = {name: getattr(self, name) for name in ("probe", "target", "truth", "matcher", "rank")}
        return result | {"matches": matches, "table": records(self.table().reset_index())}

    def __repr__(self) -> str:
        return "\n".join([self.title(), self.table().to_string(float_format="{:.4g}".format), *self.remarks()])

    def _repr_png_(self) -> bytes:
        from gpu_topsig.plots.explanations import render

        return render(self, "png")

    def _remark(self, match: Match) -> str:
        clauses = [f"{self.target} {match.name}"] if match.name else []
        if len(match.sequences) > 1:
            clauses.append(f"the mean of {len(match.sequences):,} sequences, of which {match.sequences[0]} is nearest")
        else:
            clauses += match.sequences
        if match.mirrored:
            clauses.append("against the probe's mirror image")
        return f"{match.role.capitalize()}: {', '.join(clauses)}."


def explain_query(
    collection: SequenceSet,
    matcher: Matcher,
    probe: Probe,
    other: Probe | None,
    *,
    where: filters.Filter,
    templates: str | None,
    target: str | None,
) -> Explanation:
    """Explain a query's nearest match or, if there is an `other`, the probe's distance from that."""
    distance = require_distance(matcher)
    if other is not None and (where or templates):
        raise InputError("`where` and `templates` choose what is searched, and nothing is when both are named.")
    if templates and target not in (None, templates):
        raise InputError(f"Templates of {templates} recognise the {templates}, and not the {target}.")
    found = _one_sequence(collection, distance, probe)
    matching = Matching(collection, distance, found, templates or target or filters.usual_target(collection))
    if other is not None:
        return _explanation(matching, [matching.match("other", _one_sequence(collection, distance, other))])
    rows = np.setdiff1d(filters.comparable_rows(collection, where, "the gallery"), found.rows)
    numbers = None
    if templates:
        rows = rows[collection.column(templates)[rows] != ""]
        numbers = filters.template_numbers(collection, [templates, *filters.labels_kept_apart(collection)])
    if len(rows) == 0:
        raise InputError("There is no sequence to compare the probe with.")
    return _explanation(matching, matching.among(rows, numbers))


def with_frames(explanation: Explanation, reader: FrameReader) -> Explanation:
    """The same explanation, with frames of the probe and of each match's nearest sequence."""
    ids = [explanation.probe, *(id for match in explanation.matches for id in match.sequences[:1])]
    return replace(explanation, frames={id: reader.frames(id) for id in dict.fromkeys(ids) if reader.has(id)})


@dataclass(frozen=True)
class Replay:
    """Sets a trial up again, with its own gallery and its own fitted matcher, in order to explain it.

    It is only the plan that an evaluation followed. The galleries and fitted matchers would be far larger.
    """

    selection: Selection
    training: Training
    matcher: Matcher  # as it was before any trial
    templates: np.ndarray  # the template that each sequence would be averaged into
    frame_reader: FrameReader | None = None  # if the sequences are a store's
    _fits: dict[bytes, Matcher] = field(default_factory=dict)  # by the rows that each was fitted on

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled evaluation holds its results alone, and not the sequences or the user's own classes."""
        return type(None), ()

    def explain(self, trial: pd.Series, frames: bool) -> Explanation:
        """Explain a row of the evaluation's trials."""
        if frames and self.frame_reader is None:
            raise InputError("Only an evaluation of a store knows where its frames are.")
        explanation = self._compared(trial) if _scores_by_distance(self.matcher) else self._distances_alone(trial)
        explanation = replace(explanation, rank=None if self.matcher.exact_ranks else int(trial["rank"]))
        return with_frames(explanation, self.frame_reader) if frames and self.frame_reader else explanation

    def _compared(self, trial: pd.Series) -> Explanation:
        collection = self.selection.collection
        protocol = self.selection.protocol
        rows = collection.rows_of([trial["sequence"]])
        gallery = next(islice(self.selection.splits(), int(trial["split"]), None)).gallery
        matcher = self._fitted(rows[0], gallery)
        assert isinstance(matcher, DistanceMatcher)
        averages = protocol.nearest == TEMPLATE and matcher.makes_templates
        matching = Matching(collection, matcher, stored_probes(collection, matcher, rows), protocol.target)
        matches = matching.among(gallery, self.templates if averages else None, winner=str(trial["predicted"]))
        explanation = _explanation(matching, matches)
        self._require_same_distances(explanation, trial)
        return explanation

    def _fitted(self, probe: int, gallery: np.ndarray) -> Matcher:
        """The matcher that scored this probe against this gallery."""
        fold = next(fold for fold in self.training.folds() if fold.probes[probe])
        rows = gallery if self.training.on_each_gallery else fold.training
        if rows is None:
            return self.matcher
        if rows.tobytes() not in self._fits:
            if len(self._fits) == FITS_KEPT:
                self._fits.clear()
            matcher = detached(self.matcher)
            _, classes = np.unique(self.selection.truths[rows], return_inverse=True)
            matcher.fit(Features(self.selection.collection, matcher, rows).of(rows), classes)
            self._fits[rows.tobytes()] = matcher
        return self._fits[rows.tobytes()]

    def _distances_alone(self, trial: pd.Series) -> Explanation:
        matches = [Match("winner", str(trial["predicted"]), self._named(trial["winner"]), trial["winner_distance"])]
        if trial["rank"] > 1:
            matches.append(Match("truth", str(trial["truth"]), self._named(trial["true_match"]), trial["distance"]))
        return Explanation(
            probe=trial["sequence"],
            target=self.selection.protocol.target,
            truth=str(trial["truth"]),
            matcher=self.matcher.name,
            parts=(),
            matches=tuple(matches),
        )

    def _named(self, entry: str) -> tuple[str, ...]:
        return (entry,) if entry in self.selection.collection.table.index else ()

    def _require_same_distances(self, explanation: Explanation, trial: pd.Series) -> None:
        recorded = {"winner": trial["winner_distance"]}
        if self.matcher.exact_ranks is None:
            recorded["truth"] = trial["distance"]
        allowed = TOLERANCE * max(abs(match.distance) for match in explanation.matches)
        for match in explanation.matches:
            then = recorded.get(match.role, np.inf)
            if np.isfinite(then) and then != 0 and abs(match.distance - then) > allowed:
                raise InputError(
                    f"{explanation.probe} is now {match.distance:.4g} from the {match.role}, and was {then:.4g} in its "
                    "trial. Either the store has changed since, or the matcher learns differently each time."
                )


def detached(matcher: Matcher) -> Matcher:
    """A copy that later fitting of either does not change, and that outlives the original's cluster."""
    copied = copy(matcher)
    copied.state = dict(matcher.state)
    copied.client = None
    return copied


def _scores_by_distance(matcher: Matcher) -> bool:
    """Whether its scores are its distances. A classifier's are not, nor need those be of one with its own `score`."""
    if isinstance(matcher, PairwiseMatcher):
        return True
    return type(matcher).score is DistanceMatcher.score and type(matcher).enrol is DistanceMatcher.enrol


def _one_sequence(collection: SequenceSet, matcher: Matcher, probe: Probe) -> Probes:
    found = find_probes(collection, matcher, probe)
    if len(found.ids) > 1:
        raise InputError(f"These are {len(found.ids):,} sequences, such as {found.ids[0]}. Name one to explain.")
    return found


def _explanation(matching: Matching, matches: list[Match]) -> Explanation:
    return Explanation(
        probe=matching.probe.ids[0],
        target=matching.target,
        truth=matching.truth,
        matcher=matching.matcher.name,
        parts=tuple(matching.matcher.parts),
        matches=tuple(matches),
    )
