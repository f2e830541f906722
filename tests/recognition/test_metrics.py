import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import auc, roc_curve

from gpu_topsig.recognition import metrics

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


def test_repeating_probes_does_not_narrow_the_interval():
    people = np.arange(40)
    hits = people < 30
    once = metrics.interval(hits, np.ones(40), people, 40)
    np.testing.assert_allclose(once, 100 * np.array(binomtest(30, 40).proportion_ci(method="wilson")), atol=0.3)
    assert metrics.interval(hits.repeat(9), np.ones(360), people.repeat(9), 40) == pytest.approx(once)
    assert metrics.interval(hits, np.ones(40), people // 5, 40)[0] < once[0] - 10
