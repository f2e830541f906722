"""Paired differences between matchers, with the person as the unit.

One person's trials succeed or fail together, so they are added up first. If two matchers were equally good, each
person's total difference would be as likely to have the other sign. The test counts how many ways of changing the
signs give a result as far from zero as the real one. The interval holds the differences that this test would accept.

A matcher that fails badly on a rare person breaks that symmetry. So each side of the test adds a part of an unseen
person, whose whole difference lies against it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpu_topsig.recognition.evaluate.metrics import (
    LEVEL,
    UNSEEN_PERSON,
    look_alike_covariance,
    look_alike_effect,
    losses_between_people,
    scores,
    trial_weights,
)

EXACT_PEOPLE = 16  # up to so many, every way of changing signs is counted. Beyond it, as many ways are drawn.
MIN_PEOPLE = 6  # with fewer, even a lead for every one of them has a p-value above LEVEL
UNSEEN_AT_FAR_END = 0.5  # rare failures mostly hide a larger gap. Allowing for more of them there costs no finding.
PEOPLE_AT_ONCE = 64
DECIMALS = 12  # a difference that is zero to so many places is rounding


@dataclass(frozen=True)
class Difference:
    """A difference between two rates and its 95% interval, in percentage points, with its two-sided p-value."""

    difference: float
    low: float
    high: float
    p: float


@dataclass(frozen=True)
class _Totals:
    """Sums over each person's trials, and over those of each subset of the people."""

    by_person: np.ndarray
    by_subset: np.ndarray


def differences_between(reference: pd.DataFrame, others: list[pd.DataFrame], metric: str) -> list[Difference]:
    """Test each of the other tables of trials against the reference. All have the same trials in the same order."""
    gains = np.array([scores(one, metric) - scores(reference, metric) for one in others])
    losses, *their_losses = (losses_between_people(one, scores(one, metric)) for one in [reference, *others])
    covariances = [look_alike_covariance(losses - one) for one in their_losses]
    people, _ = pd.factorize(reference["person"], sort=True)
    return paired_differences(gains, trial_weights(reference), people, reference["sequence"].nunique(), covariances)


def paired_differences(
    gains: np.ndarray, weights: np.ndarray, people: np.ndarray, probes: int, covariances: Sequence[float] | float = 0
) -> list[Difference]:
    """A difference for each row of `gains` (matcher, trial), which says how much better it did than the reference.

    Each trial has a weight and its person's number. There are so many different `probes` among them. `covariances`
    has each row's `look_alike_covariance`.
    """
    weights = weights / weights.sum()
    totals = np.array([np.bincount(people, weights * values) for values in (np.ones(len(people)), *gains)])
    shares, *by_person = (_Totals(*both) for both in zip(totals, _sums_over_subsets(totals), strict=True))
    rows = zip(by_person, np.broadcast_to(covariances, len(by_person)), strict=True)
    return [_difference(row, shares, probes, covariance) for row, covariance in rows]


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's correction. Taking those up to LEVEL as findings keeps the chance of any false one within LEVEL."""
    order = np.argsort(p_values)
    stepped = p_values[order] * np.arange(len(p_values), 0, -1)
    corrected = np.empty(len(p_values))
    corrected[order] = np.minimum(1, np.maximum.accumulate(stepped))
    return corrected


def min_p_value(people: int) -> float:
    """The p-value when one matcher is ahead for every person."""
    return 2.0 ** (1 - min(people, EXACT_PEOPLE))


def _sums_over_subsets(totals: np.ndarray) -> np.ndarray:
    """Sums of `totals` (row, person) over subsets of the people, whose signs would change. The first is empty."""
    people = totals.shape[1]
    if people <= EXACT_PEOPLE:
        return totals @ (np.arange(2**people) >> np.arange(people)[:, None] & 1)
    rng = np.random.default_rng(0)
    sums = np.zeros((len(totals), 2**EXACT_PEOPLE))
    for start in range(0, people, PEOPLE_AT_ONCE):
        block = totals[:, start : start + PEOPLE_AT_ONCE]
        sums += block @ rng.integers(2, size=(block.shape[1], sums.shape[1]), dtype=bool)
    sums[:, 0] = 0
    return sums


def _difference(gains: _Totals, shares: _Totals, probes: int, covariance: float) -> Difference:
    difference = round(gains.by_person.sum(), DECIMALS) + 0.0  # which turns -0 into 0
    effect = look_alike_effect(covariance, shares.by_person, gains.by_person - difference * shares.by_person)
    low, p_ahead = _lower_side(gains, shares, effect, is_far_end=difference < 0)
    negated_high, p_behind = _lower_side(
        _Totals(-gains.by_person, -gains.by_subset), shares, effect, is_far_end=difference > 0
    )
    high = -negated_high
    if np.count_nonzero(gains.by_person.round(DECIMALS)) < MIN_PEOPLE:
        # So few differences say little of their spread. Allow for as many as these probes could all have missed.
        unseen = 1 - (LEVEL / 2) ** (1 / probes)
        low, high = low - unseen, high + unseen
    p = min(1.0, 2 * p_ahead, 2 * p_behind)
    return Difference(100 * difference, 100 * max(-1.0, low), 100 * min(1.0, high), p)


def _lower_side(gains: _Totals, shares: _Totals, effect: float, *, is_far_end: bool) -> tuple[float, float]:
    """The interval's lower end, and the one-sided p-value of a lead. Their variance is multiplied by `effect`.

    Changing a subset's signs raises the whole just where the subset's own mean is below zero. Each subset is taken
    without the unseen person, and with them.
    """
    unseen = (UNSEEN_AT_FAR_END if is_far_end else UNSEEN_PERSON) * (shares.by_person @ shares.by_person)
    sums = np.concatenate([gains.by_subset, gains.by_subset - unseen])
    weights = np.concatenate([shares.by_subset, shares.by_subset + unseen])
    means = np.divide(sums, weights, out=np.full(len(sums), -1.0), where=weights > 0)
    whole = gains.by_person.sum()
    means = (whole + np.sqrt(effect) * (means - whole)).round(DECIMALS)
    beyond = int(LEVEL / 2 * len(means))
    return float(np.partition(means, beyond)[beyond]), float((means <= 0).mean())
