"""Paired differences between matchers, with the person as the unit.

One person's trials succeed or fail together, so they are added up first. If two matchers were equally good, each
person's total difference would be as likely to have the other sign. The test counts how many ways of changing the
signs give a result as far from zero as the real one. The interval holds the differences that this test would accept.
"""

from dataclasses import dataclass

import numpy as np

LEVEL = 0.05  # the share of false findings that a test allows, and of true values that an interval misses
EXACT_PEOPLE = 16  # up to so many, every way of changing signs is counted. Beyond it, as many ways are drawn.
LEAST_PEOPLE = 6  # with fewer, even a lead for every one of them has a p-value above LEVEL
PEOPLE_AT_ONCE = 64
DECIMALS = 12  # a difference that is zero to so many places is rounding


@dataclass(frozen=True)
class Difference:
    """A difference between two rates and its 95% interval, in percentage points, with its two-sided p-value."""

    difference: float
    low: float
    high: float
    p: float


def paired_differences(gains: np.ndarray, weights: np.ndarray, people: np.ndarray, probes: int) -> list[Difference]:
    """A difference for each row of `gains` (matcher, trial), which says how much better it did than the reference.

    Each trial has a weight and its person's number. There are so many different `probes` among them.
    """
    weights = weights / weights.sum()
    totals = np.array([np.bincount(people, weights * values) for values in (np.ones(len(people)), *gains)])
    subset_weights, *subset_gains = _sums_over_subsets(totals)
    return [
        _difference(by_person, by_subset, subset_weights, probes)
        for by_person, by_subset in zip(totals[1:], subset_gains, strict=True)
    ]


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's correction. Taking those up to LEVEL as findings keeps the chance of any false one within LEVEL."""
    order = np.argsort(p_values)
    stepped = p_values[order] * np.arange(len(p_values), 0, -1)
    corrected = np.empty(len(p_values))
    corrected[order] = np.minimum(1, np.maximum.accumulate(stepped))
    return corrected


def least_p(people: int) -> float:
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


def _difference(by_person: np.ndarray, by_subset: np.ndarray, subset_weights: np.ndarray, probes: int) -> Difference:
    """Changing a subset's signs raises the whole just where the subset's own mean is below zero."""
    is_empty = subset_weights == 0
    means = np.sort(by_subset[~is_empty] / subset_weights[~is_empty]).round(DECIMALS)
    as_far = is_empty.sum() + min((means <= 0).sum(), (means >= 0).sum())
    beyond = int(LEVEL / 2 * len(by_subset)) - is_empty.sum()
    low, high = (means[beyond], means[-1 - beyond]) if beyond >= 0 else (-1, 1)
    if np.count_nonzero(by_person.round(DECIMALS)) < LEAST_PEOPLE:
        # So few differences say little of their spread. Allow for as many as these probes could all have missed.
        unseen = 1 - (LEVEL / 2) ** (1 / probes)
        low, high = max(-1, low - unseen), min(1, high + unseen)
    difference = round(by_person.sum(), DECIMALS) + 0.0  # which turns -0 into 0
    return Difference(100 * difference, 100.0 * low, 100.0 * high, p=min(1.0, 2 * as_far / len(by_subset)))
