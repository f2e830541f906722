import numpy as np
import pytest
from sklearn.covariance import ShrunkCovariance, ledoit_wolf_shrinkage

from gpu_topsig.backend.devices import Device
from gpu_topsig.methods.registry import method_named
from gpu_topsig.recognition.matchers import choose_matcher
from gpu_topsig.topology import angles
from tests.support.recognition_data import labelled, numbered, signatures_of

SIGNATURES = signatures_of(labelled(subject=numbered(6), take=numbered(4, 2))["subject"])

GAIT = method_named("gait")


@pytest.mark.parametrize("rows", [40, 400])
def test_learned_is_the_cosine_under_the_shrunk_covariance(rows):
    classes = np.arange(rows) % 10
    matcher = choose_matcher("signature-learned", GAIT, GAIT.parameters(windows=2), device="cpu")
    counts = signatures_of(classes, windows=2) + np.random.default_rng(0).integers(0, 9, (rows, 1, 1, 4))
    prepared = matcher.prepare({"signature": counts})
    matcher.fit(prepared, classes)
    features = prepared["vectors"].reshape(rows, -1).astype(float)
    residuals = features - np.array([features[classes == one].mean(axis=0) for one in classes])
    centred = features - features.mean(axis=0)
    shrinkage = max(ledoit_wolf_shrinkage(residuals, assume_centered=True), 0.01)
    precision = ShrunkCovariance(shrinkage=shrinkage, assume_centered=True).fit(residuals).precision_
    products = centred @ precision @ centred.T
    expected = 1 - products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))
    encoded = matcher.encode(prepared)
    np.testing.assert_allclose(matcher.distances(encoded, encoded), expected, atol=1e-5)


def test_learned_discounts_what_other_people_show_to_be_noise(with_bags):
    how = {"gallery": {"condition": "nm"}, "windows": 4}
    assert with_bags.evaluate(**how).rank(1) < 70
    assert with_bags.evaluate(matcher="learned", **how).rank(1) > 90
    apart = {"train": {"subject": {"to": 8}}, "select": {"subject": {"from": 9}}}
    assert with_bags.evaluate(matcher="learned", **apart, **how).rank(1) > 90


def test_the_gpus_arithmetic_run_on_numpy_agrees_with_the_cpus(monkeypatch):
    monkeypatch.setattr(angles, "GPU_TILE_PRODUCTS", 16 * 24 * 5)
    card = type("Card", (Device,), {"kind": "gpu"})()
    packed = angles.pack(SIGNATURES * (SIGNATURES[..., :1] > 23))
    np.testing.assert_allclose(
        angles.summed_angles(packed, packed, card), angles.summed_angles(packed, packed), atol=2e-3
    )
