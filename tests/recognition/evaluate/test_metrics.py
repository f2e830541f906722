from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta, binomtest
from sklearn.metrics import auc, roc_curve

from benchmarks.coverage import by_chance, look_alikes, measure
from gpu_topsig.recognition.evaluate import metrics
from gpu_topsig.recognition.evaluate.metrics import rank_1_interval

STUDIES = 150

scores = st.lists(st.integers(0, 20), min_size=1, max_size=30).map(lambda found: np.array(found, float))


@given(scores, scores)
def test_the_roc_and_eer_equal_scikit_learns(genuine, impostors):
    truths = np.arange(len(genuine) + len(impostors)) < len(genuine)
    curve = metrics.roc(genuine, impostors)
    false, true, _ = roc_curve(truths, -np.concatenate([genuine, impostors]))
    assert auc(curve["false_accept"], curve["true_accept"]) == pytest.approx(1e4 * auc(false, true))
    assert metrics.equal_error_rate(curve) == pytest.approx(100 * np.interp(1, false + true, false))


def test_threshold_curves_use_as_many_impostors_as_there_are_true_matches():
    found = metrics.threshold_curves(np.array([1.0, 4]), np.array([9.0, 3, 5, 8]))
    assert found.to_numpy().tolist() == [[1, 50, 0], [3, 50, 50], [4, 100, 50], [5, 100, 100]]


@pytest.mark.parametrize("right", [0, 1, 30, 40])
def test_with_one_probe_each_the_interval_is_scipys_exact_one_however_often_it_is_used(right):
    people = np.arange(40)
    hits = people < right
    exact = 100 * np.array(binomtest(right, 40).proportion_ci())
    assert metrics.interval(hits, np.ones(40), people, 40) == pytest.approx(exact)
    assert metrics.interval(hits.repeat(9), np.ones(360), people.repeat(9), 40) == pytest.approx(exact)


@pytest.mark.parametrize(("right", "people"), [(3, 5), (20, 30), (1, 1)])
def test_people_who_always_hit_or_always_miss_count_once_each(right, people):
    persons = np.arange(people).repeat(20)
    found = metrics.interval(persons < right, np.ones(len(persons)), persons, len(persons))
    assert found == pytest.approx(100 * np.array(binomtest(right, people).proportion_ci()))


@pytest.mark.parametrize("people", [3, 10, 100])
def test_a_better_result_has_no_worse_interval(people):
    persons = np.tile(np.arange(people), 20)
    rows = np.arange(len(persons))
    ends = [metrics.interval(rows >= missed, np.ones(len(rows)), persons, len(rows)) for missed in rows[::people]]
    assert (np.diff(ends, axis=0) < 0.02).all()


def test_an_interval_worked_by_hand():
    """Four people hit 6, 7, 8 and 9 times in 10. The variance of the mean of those rates is 0.05 / 3 / 4."""
    hits = (np.arange(10) < np.array([[6], [7], [8], [9]])).ravel()
    trials = 4 * (4 * 0.75 * 0.25 + 0.2) / (16 * 0.05 / 12 + 0.2)
    expected = beta.ppf([0.025, 0.975], [0.75 * trials, 0.75 * trials + 1], [0.25 * trials + 1, 0.25 * trials])
    assert metrics.interval(hits, np.ones(40), np.arange(4).repeat(10), 40) == pytest.approx(100 * expected)


def test_two_people_who_are_taken_for_each_other_are_less_evidence_than_two_who_are_not():
    people = np.arange(50).astype(str)
    trials = pd.DataFrame({"sequence": people, "person": people, "truth": people, "rank": [2] * 10 + [1] * 40})
    apart = trials.assign(predicted=[*people[10:20], *people[10:]])
    mutual = trials.assign(predicted=[*people[:10][::-1], *people[10:]])
    assert rank_1_interval(apart) == pytest.approx(100 * np.array(binomtest(40, 50).proportion_ci()))
    assert rank_1_interval(mutual) == pytest.approx(100 * np.array(binomtest(20, 25).proportion_ci()))


@pytest.mark.parametrize(
    ("model", "people"),
    [
        (partial(by_chance, skills=[(0.9, 3), (0.9, 0)], probes=20, splits=1), 5),
        (partial(by_chance, skills=[(0.9, 3), (0.9, 0)], probes=20, splits=2), 10),
        (partial(look_alikes, features=2, noises=[0.1, 0.1]), 12),
    ],
)
def test_intervals_hold_and_equal_matchers_are_seldom_told_apart(model, people):
    """A quick part of `python -m benchmarks.coverage`: the models on which simpler intervals and tests fall short."""
    found = measure(model, people, STUDIES)
    assert min(found["rate held"], found["difference held"]) >= 93
    assert found["significant"] <= 7


def test_a_clear_lead_is_usually_found():
    model = partial(by_chance, skills=[(0.7, 1), (0.95, 1)], probes=20, splits=1)
    assert measure(model, 12, 30)["significant"] >= 80
