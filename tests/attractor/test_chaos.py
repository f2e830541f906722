import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from gpu_topsig import embed
from gpu_topsig.attractor.chaos import SCALES, chaotic_invariants


def test_chaotic_invariants_known_in_theory():
    logistic = [0.3]
    while len(logistic) < 1500:
        logistic.append(4 * logistic[-1] * (1 - logistic[-1]))
    assert chaotic_invariants(embed(logistic, 1, 1)[None], 4)[0, 0] == pytest.approx(np.log(2), abs=0.03)
    circle = embed(np.sin(np.arange(700) / 6.4), 2, 10)
    found, still = chaotic_invariants(np.array([circle, 0 * circle]), 5)
    np.testing.assert_allclose(found[:2], [0, 1], atol=0.12)
    apart = squareform(pdist(circle))[np.triu_indices(len(circle), 5)]
    np.testing.assert_allclose(found[2:], [(apart < radius).mean() for radius in SCALES * circle[:, 0].std()])
    assert not still.any()
