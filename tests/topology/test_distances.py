import numpy as np
from scipy.spatial.distance import cdist

from gpu_topsig.topology.distances import angle_distances


def test_angles_agree_with_scipy():
    first, second = np.random.default_rng(0).integers(1, 50, (2, 5, 8, 2, 48))
    cosines = [1 - cdist(first[:, p, d], second[:, p, d], "cosine") for p, d in np.ndindex(8, 2)]
    np.testing.assert_allclose(angle_distances(first, second), np.degrees(np.arccos(cosines)).sum(axis=0))
    assert (np.diagonal(angle_distances(first, first)) == 0).all()


def test_zero_vectors_are_0_from_each_other_and_90_from_the_rest():
    signatures = np.stack([np.zeros((8, 2, 4)), np.ones((8, 2, 4))])
    assert angle_distances(signatures, signatures).tolist() == [[0, 1440], [1440, 0]]
