"""Open-set rates: how many probes a whole search names rightly, against how many strangers it gives a name.

A search names the nearest class if its margin is above a threshold. The strangers are the probes whose class is not
enrolled, and every other probe once more, with its own class taken out of the gallery.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from gpu_topsig.errors import InputError
from gpu_topsig.recognition.evaluate.metrics import (
    LEVEL,
    enrolled_only,
    group_index,
    rate_interval,
    trial_weights,
    trials_by_group,
)
from gpu_topsig.recognition.search.margins import MIN_PEOPLE, ROUNDING, strangers_needed

USUAL_SHARE = 0.01
COLUMNS = ["strangers", "margin", "named", "low", "high"]
NAMED = ("named", "named_low", "named_high")  # a summary's columns


def all_searches(trials: pd.DataFrame, strangers: pd.DataFrame) -> pd.DataFrame:
    """An evaluation's trials and strangers, with none twice."""
    return pd.concat([enrolled_only(trials), strangers])


def open_set_rates(
    trials: pd.DataFrame, strangers: pd.DataFrame, groups: Sequence[str], share: float, *, exact: bool
) -> tuple[pd.DataFrame, dict[str, str]]:
    """A row of `OpenSet.rate` for each group of the trials, and for each row that must stay empty the reason."""
    keys = list(trials_by_group(trials, groups))
    searches = trials_by_group(all_searches(trials, strangers), groups)
    rows, refusals = [], {}
    for key in keys:
        try:
            rows.append(OpenSet(searches.get(key, trials[:0]), exact).rate(share))
        except InputError as error:
            rows.append({})
            refusals[", ".join(map(str, key))] = str(error)
    return pd.DataFrame(rows, group_index(keys, groups), COLUMNS).astype({"strangers": "Int64"}), refusals


@dataclass(frozen=True)
class OpenSet:
    """Some trials, with the real strangers among them."""

    searches: pd.DataFrame
    exact: bool = True  # whether the matcher gave every class's distance

    def __post_init__(self) -> None:
        if not self.exact:
            raise InputError("Open-set rates need every distance, and this matcher scored only the nearest class.")
        if self._known.empty or self._known["margin"].isna().any():
            raise InputError(f"Open-set rates need galleries of {MIN_PEOPLE} classes or more.")
        if self._strangers.empty:
            raise InputError(
                "Open-set rates need probes whose class is neither enrolled nor learned from. This matcher learned "
                "the enrolled classes, or its scores depend on them all, so they cannot play a stranger."
            )

    def curve(self) -> pd.DataFrame:
        """The rates at each threshold, from the strictest, at which no stranger is accepted."""
        thresholds = np.append(np.unique(self._strangers["stranger_margin"])[::-1], -np.inf)
        accepted = self._accepted.share_above(thresholds)
        return pd.DataFrame(
            {"margin": thresholds, "strangers": 100 * accepted, "named": 100 * self._named.share_above(thresholds)}
        ).drop_duplicates("margin")

    def rate(self, share: float) -> dict[str, float]:
        """The rate at the most lenient threshold that accepts at most this share of strangers, with its interval."""
        count, needed = self._strangers["sequence"].nunique(), strangers_needed(share)
        if count < needed:
            raise InputError(
                f"Too few strangers for an open-set rate: {100 * share:g}% needs {needed:,} different probes, "
                f"and there are {count:,}."
            )
        threshold = self._accepted.threshold_for(share)
        thresholds = np.array([threshold, *self._threshold_interval(share, threshold)])
        named, at_strictest, at_most_lenient = 100 * self._named.share_above(thresholds)
        low, high = rate_interval(self._known, self._named.margins > threshold)
        # The two errors, of the rate at this threshold and of the threshold itself, add as variances do.
        low = max(0.0, named - math.hypot(named - low, named - at_strictest))
        high = min(100.0, named + math.hypot(high - named, at_most_lenient - named))
        return {"strangers": count, "margin": threshold, "named": named, "low": low, "high": high}

    def _threshold_interval(self, share: float, threshold: float) -> tuple[float, float]:
        """The strictest and the most lenient that the true threshold may be.

        One person's margins go together, so each person counts once. A high margin mostly comes from two people who
        look alike, so on the strict side each pair does. That end may lie beyond every margin that was seen, so their
        tail is taken to be exponential from the median on.
        """
        shares = np.bincount(pd.factorize(self._strangers["person"])[0], self._accepted.weights)
        counts = np.array([0.5, 1]) / (shares @ shares)
        most_of_pairs, most_of_people = betaincinv(counts * share + 1, counts * (1 - share), 1 - LEVEL / 2)
        middle = max(0.5, math.sqrt(share))
        scale = (threshold - self._accepted.threshold_for(middle)) / math.log(middle / share)
        strictest = threshold + scale * math.log(most_of_pairs / share) if math.isfinite(scale) else math.inf
        return strictest, self._accepted.threshold_for(most_of_people)

    @cached_property
    def _known(self) -> pd.DataFrame:
        return enrolled_only(self.searches)

    @cached_property
    def _strangers(self) -> pd.DataFrame:
        return self.searches[self.searches["stranger_margin"].notna()]

    @cached_property
    def _named(self) -> _Margins:
        """A probe whose nearest class is wrong is named rightly at no threshold."""
        return _Margins(np.where(self._known["rank"] == 1, self._known["margin"], -np.inf), trial_weights(self._known))

    @cached_property
    def _accepted(self) -> _Margins:
        return _Margins(self._strangers["stranger_margin"].to_numpy(), trial_weights(self._strangers))


class _Margins:
    """The margins of some searches, with their weights."""

    def __init__(self, margins: np.ndarray, weights: np.ndarray) -> None:
        self.margins = margins
        self.weights = weights / weights.sum()
        order = np.argsort(-margins)
        self._descending = margins[order]
        self._shares = np.append(0, self.weights[order].cumsum()).clip(max=1)

    def share_above(self, thresholds: np.ndarray) -> np.ndarray:
        return self._shares[np.searchsorted(-self._descending, -thresholds)]

    def threshold_for(self, share: float) -> float:
        """The least that has at most this share above it."""
        return float(self._descending[self._shares[1:-1].searchsorted(share + ROUNDING)])
