import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import auc, average_precision_score, roc_auc_score

from gpu_topsig.gait.cropping import UNKNOWN
from gpu_topsig.recognition import scoring
from gpu_topsig.recognition.scoring import evaluate
from tests.support.evaluating import FIRST_TWO, WALKS
from tests.support.recognition_data import collection, plain_angles, signatures_of, stored


@pytest.mark.parametrize("nearest", ["template", "neighbour"])
def test_rates_equal_a_plain_computation(nearest):
    counts = signatures_of(WALKS["subject"], noise=14)
    found = evaluate(collection(WALKS, counts), FIRST_TWO | {"nearest": nearest})
    gallery, probes = np.split(counts.reshape(8, 4, 8, 2, 8), 2, axis=1)
    entries = gallery.mean(axis=1) if nearest == "template" else gallery.reshape(16, 8, 2, 8)
    distances = plain_angles(probes.reshape(16, 8, 2, 8), entries)
    truths = np.arange(8).repeat(2)
    by_class = distances.reshape(16, 8, -1).min(axis=2)
    is_true = np.arange(8) == truths[:, None]
    ranks = 1 + by_class.argsort().argsort()[is_true]
    assert 0 < found.rank(1) < 100
    np.testing.assert_allclose(found.cmc(), [100 * np.mean(ranks <= k) for k in range(1, 9)])
    assert found.trials["predicted"].astype(int).tolist() == (by_class.argmin(axis=1) + 1).tolist()
    assert np.trace(found.confusion(counts=True)) == (ranks == 1).sum()
    relevant = is_true.repeat(len(entries) // 8, axis=1)
    assert found.summary()["mAP"].item() == pytest.approx(
        100 * np.mean(list(map(average_precision_score, relevant, -distances)))
    )
    roc = found.roc()
    assert auc(roc["false_accept"], roc["true_accept"]) == pytest.approx(
        1e4 * roc_auc_score(is_true.ravel(), -by_class.ravel())
    )


@pytest.mark.gpu
@pytest.mark.parametrize("matcher", ["angle", "cosine", "learned"])
def test_a_gpu_gives_the_same_trials(tmp_path, matcher):
    store = stored(tmp_path / "s.zarr", WALKS, signatures_of(WALKS["subject"], noise=14), direction=UNKNOWN)
    on_cpu, on_gpu = (store.evaluate(matcher=matcher, device=device, **FIRST_TWO).trials for device in ("cpu", "gpu"))
    pd.testing.assert_frame_equal(on_cpu, on_gpu, rtol=1e-5, atol=1e-5)


def test_a_matcher_that_cannot_tell_anyone_apart_scores_nothing():
    found = evaluate(collection(WALKS, np.ones((32, 8, 2, 2), int)), FIRST_TWO)
    assert (found.rank(7), found.eer(), np.trace(found.confusion())) == (0, 50, 0)


def test_many_impostors_are_sampled(monkeypatch):
    monkeypatch.setattr(scoring, "MAX_IMPOSTORS", 64)
    found = evaluate(collection(WALKS), FIRST_TWO)
    assert 30 < len(found.impostors) < 80
    assert "50.00% of the impostors" in found.notes[0]
    assert found.thresholds()["TN"].nunique() == 1 + len(found.trials) // 2
