from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gpu_topsig.recognition.compare.statistics import UNSEEN_AT_FAR_END, holm, min_p_value, paired_differences
from gpu_topsig.recognition.evaluate.metrics import LEVEL, UNSEEN_PERSON


def by_person(gains):
    """For gains (person, trial), in which each trial is another probe."""
    gains = np.asarray(gains, float).reshape(len(gains), -1)
    people = np.arange(len(gains)).repeat(gains.shape[1])
    return paired_differences(gains.reshape(1, -1), np.ones(gains.size), people, gains.size)[0]


def scipy_p(totals, unseen, shift=0):
    """Twice the lesser of SciPy's one-sided p-values. Each has a person of the weight `unseen` against it."""
    p_values = [
        stats.permutation_test(
            [[*totals, unseen * (gain - shift)]], np.sum, permutation_type="samples", alternative=side
        ).pvalue
        for side, gain in [("greater", -1), ("less", 1)]
    ]
    return min(1, 2 * min(p_values))


@given(st.lists(st.integers(-4, 4), min_size=2, max_size=9))
def test_with_few_people_the_test_is_scipys_exact_one(totals):
    found = by_person(np.array(totals) / 4)
    assert found.p == pytest.approx(scipy_p(np.array(totals) / 4, UNSEEN_PERSON))
    assert found.low <= found.difference <= found.high
    assert (found.p <= LEVEL) == (found.low > 0 or found.high < 0)


def test_with_many_people_it_agrees_with_the_sign_test_and_the_t_interval():
    assert by_person([1] * 26 + [-1] * 14 + [0] * 60).p == pytest.approx(stats.binomtest(26, 40).pvalue, abs=0.005)
    gains = np.random.default_rng(0).normal(0.03, 0.2, 150)
    found, expected = by_person(gains), stats.ttest_1samp(100 * gains, 0)
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval(), abs=0.4)


def test_the_interval_ends_where_scipys_test_starts_to_refuse():
    rng = np.random.default_rng(1)
    people = np.arange(9).repeat(rng.integers(1, 6, 9))
    gains, weights = rng.normal(0.1, 0.2, len(people)), rng.uniform(1, 3, len(people))
    (found,) = paired_differences(gains[None], weights, people, len(people))
    assert found.difference == pytest.approx(100 * np.average(gains, weights=weights))
    shifts = np.array([found.low - 1e-6, found.low + 1e-6, found.high - 1e-6, found.high + 1e-6]) / 100
    unseen = (
        np.repeat([UNSEEN_PERSON, UNSEEN_AT_FAR_END], 2) * (np.bincount(people, weights) ** 2).sum() / weights.sum()
    )
    totals = [np.bincount(people, weights * (gains - shift)) for shift in shifts]
    refused = [p <= LEVEL for p in map(scipy_p, totals, unseen, shifts)]
    assert refused == [True, False, False, True]


def test_repeating_a_persons_trials_adds_no_evidence():
    gains = np.random.default_rng(2).choice([-1, 0, 1, 1], (20, 1))
    once, often = by_person(gains), by_person(gains.repeat(50, axis=1))
    assert (often.low, often.high, often.p) == pytest.approx((once.low, once.high, once.p))


@pytest.mark.parametrize("people", [1, 2, 5])
def test_a_few_people_prove_nothing(people):
    found = by_person(np.ones((people, 100)))
    assert (found.difference, found.low, found.high) == pytest.approx((100, -100, 100))
    assert found.p == min_p_value(people) > LEVEL


def test_no_difference_is_not_proof_of_none():
    found = by_person(np.zeros((30, 2)))
    unseen = 100 * stats.binomtest(0, 60).proportion_ci().high
    assert (found.difference, found.p) == (0, 1)
    assert unseen < found.high == -found.low < unseen + 2


@given(st.lists(st.floats(0, 1), max_size=6))
def test_holm_is_the_closure_of_bonferroni(p_values):
    numbers = range(len(p_values))
    subsets = [subset for size in numbers for subset in combinations(numbers, size + 1)]
    bonferroni = {subset: min(1, len(subset) * min(p_values[one] for one in subset)) for subset in subsets}
    closed = [max(p for subset, p in bonferroni.items() if one in subset) for one in numbers]
    assert holm(np.array(p_values)) == pytest.approx(closed)
