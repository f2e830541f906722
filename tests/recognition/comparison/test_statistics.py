from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit

from gpu_topsig.recognition.comparison.statistics import LEVEL, holm, least_p, paired_differences


def by_person(gains):
    """For gains (person, trial), in which each trial is another probe."""
    gains = np.asarray(gains, float).reshape(len(gains), -1)
    people = np.arange(len(gains)).repeat(gains.shape[1])
    return paired_differences(gains.reshape(1, -1), np.ones(gains.size), people, gains.size)[0]


def scipy_p(totals, **options):
    return stats.permutation_test([totals], np.sum, permutation_type="samples", **options).pvalue


@given(st.lists(st.integers(-4, 4), min_size=2, max_size=9))
def test_with_few_people_the_test_is_scipys_exact_one(totals):
    found = by_person(np.array(totals) / 4)
    assert found.p == pytest.approx(scipy_p(totals, n_resamples=np.inf))
    assert found.low <= found.difference <= found.high
    assert (found.p <= LEVEL) == (found.low > 0 or found.high < 0)


def test_with_many_people_it_agrees_with_the_sign_test_and_the_t_interval():
    assert by_person([1] * 26 + [-1] * 14 + [0] * 60).p == pytest.approx(stats.binomtest(26, 40).pvalue, abs=0.004)
    gains = np.random.default_rng(0).normal(0.03, 0.2, 150)
    found, expected = by_person(gains), stats.ttest_1samp(100 * gains, 0)
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval(), abs=0.08)


def test_the_interval_ends_where_scipys_test_starts_to_refuse():
    rng = np.random.default_rng(1)
    people = np.arange(9).repeat(rng.integers(1, 6, 9))
    gains, weights = rng.normal(0.1, 0.2, len(people)), rng.uniform(1, 3, len(people))
    (found,) = paired_differences(gains[None], weights, people, len(people))
    assert found.difference == pytest.approx(100 * np.average(gains, weights=weights))
    shifts = np.array([found.low - 1e-6, found.low + 1e-6, found.high - 1e-6, found.high + 1e-6]) / 100
    refused = [scipy_p(np.bincount(people, weights * (gains - shift))) <= LEVEL for shift in shifts]
    assert refused == [True, False, False, True]


def test_repeating_a_persons_trials_adds_no_evidence():
    gains = np.random.default_rng(2).choice([-1, 0, 1, 1], (20, 1))
    once, often = by_person(gains), by_person(gains.repeat(50, axis=1))
    assert (often.low, often.high, often.p) == pytest.approx((once.low, once.high, once.p))


@pytest.mark.parametrize("people", [1, 2, 5])
def test_a_few_people_prove_nothing(people):
    found = by_person(np.ones((people, 100)))
    assert (found.difference, found.low, found.high) == pytest.approx((100, -100, 100))
    assert found.p == least_p(people) > LEVEL


def test_no_difference_is_not_proof_of_none():
    found = by_person(np.zeros((30, 2)))
    unseen = 100 * stats.binomtest(0, 60).proportion_ci().high
    assert (found.difference, found.low, found.high, found.p) == pytest.approx((0, -unseen, unseen, 1))


def simulated(people, lead, experiments):
    """Differences between two matchers that each suit some people better, and the true difference."""
    rng = np.random.default_rng(people)
    persons = np.arange(people).repeat(rng.integers(2, 12, people))

    def hits(skill):
        chances = expit(skill + rng.normal(0, 2, (experiments, people)))[:, persons]
        return (rng.random(chances.shape) < chances).astype(float)

    def rate(skill):
        return 100 * stats.norm(skill, 2).expect(expit)

    found = paired_differences(hits(1.5 + lead) - hits(1.5), np.ones(len(persons)), persons, len(persons))
    return found, rate(1.5 + lead) - rate(1.5)


@pytest.mark.parametrize("people", [8, 12, 40])
def test_false_findings_are_rare_and_intervals_cover(people):
    experiments = 1000 if people < 16 else 200
    margin = 2.5 * np.sqrt(LEVEL * (1 - LEVEL) / experiments)
    level, _ = simulated(people, 0, experiments)
    assert 0.01 < np.mean([one.p <= LEVEL for one in level]) < LEVEL + margin
    ahead, truth = simulated(people, 1, experiments)
    assert 1 - LEVEL - margin < np.mean([one.low <= truth <= one.high for one in ahead]) < 0.99


@given(st.lists(st.floats(0, 1), max_size=6))
def test_holm_is_the_closure_of_bonferroni(p_values):
    numbers = range(len(p_values))
    subsets = [subset for size in numbers for subset in combinations(numbers, size + 1)]
    bonferroni = {subset: min(1, len(subset) * min(p_values[one] for one in subset)) for subset in subsets}
    closed = [max(p for subset, p in bonferroni.items() if one in subset) for one in numbers]
    assert holm(np.array(p_values)) == pytest.approx(closed)
