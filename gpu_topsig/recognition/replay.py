"""Sets an evaluation's trial up again, with its own gallery and its own fitted matcher, in order to explain it.

An evaluation keeps only the plan that it followed. Its galleries and fitted matchers would be far larger.
"""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from gpu_topsig.errors import InputError
from gpu_topsig.recognition.explaining import Candidates, Explainer, with_frames
from gpu_topsig.recognition.explanation import Explanation
from gpu_topsig.recognition.matchers.base import TEMPLATE, DistanceMatcher, Matcher
from gpu_topsig.recognition.matchers.pairwise import PairwiseMatcher
from gpu_topsig.recognition.matches import Match
from gpu_topsig.recognition.probes import stored_probes
from gpu_topsig.recognition.selection import Selection
from gpu_topsig.recognition.templates import makes_templates
from gpu_topsig.recognition.training import Training
from gpu_topsig.recognition.trials import Features
from gpu_topsig.sweep.frames import FrameReader

# A trial's distances are in float32, and an explanation's in float64. They agree to this share of the greatest.
TOLERANCE = 0.005
FITS_KEPT = 5  # as many as a protocol usually has folds


@dataclass(frozen=True)
class Replay:
    """What an evaluation was run with."""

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
        averages = protocol.nearest == TEMPLATE and makes_templates(matcher)
        explainer = Explainer(collection, matcher, stored_probes(collection, matcher, rows), protocol.target)
        candidates = Candidates(gallery, self.templates if averages else None)
        explanation = explainer.among(candidates, winner=str(trial["predicted"]))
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
    twin = copy(matcher)
    twin.state = dict(matcher.state)
    twin.client = None
    return twin


def _scores_by_distance(matcher: Matcher) -> bool:
    """Whether its scores are its distances. A classifier's are not, nor need those be of one with its own `score`."""
    if isinstance(matcher, PairwiseMatcher):
        return True
    return type(matcher).score is DistanceMatcher.score and type(matcher).enrol is DistanceMatcher.enrol
