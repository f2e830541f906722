import numpy as np
import pytest

from gpu_topsig.methods.registry import method_named
from gpu_topsig.recognition.matchers import choose_matcher
from gpu_topsig.recognition.matchers.base import KEY
from gpu_topsig.recognition.matchers.pairwise import PairwiseMatcher

GAIT = method_named("gait")


class Points(PairwiseMatcher):
    name = "points"
    computed = 0

    def between(self, first, second, pairs):
        self.computed += len(pairs)
        return np.abs(first["at"][pairs[:, 0]] - second["at"][pairs[:, 1]]).sum(axis=1)

    def lower_bounds(self, first, second):
        return np.abs(first["at"][:, None, 0] - second["at"][:, 0])


@pytest.mark.parametrize("exact_ranks", [None, 1])
def test_pruning_keeps_the_nearest_and_computes_no_pair_twice(exact_ranks):
    points = np.random.default_rng(0).random((100, 2)) * [10, 1]
    classes = np.arange(80) % 4
    gallery, probes = ({"at": points[rows], KEY: rows} for rows in np.split(np.arange(100), [80]))
    matcher = choose_matcher(Points, GAIT, GAIT.parameters(), {"rank_1_only": exact_ranks == 1})
    found = matcher.score(matcher.enrol(gallery, classes, "neighbour"), probes)
    expected = np.abs(points[80:, None] - points[:80]).sum(axis=2).reshape(20, 20, 4).min(axis=1)
    np.testing.assert_array_equal(np.sort(found)[:, :exact_ranks], np.sort(expected)[:, :exact_ranks])
    computed = matcher.computed
    matcher.score(matcher.enrol(gallery, classes, "neighbour"), probes)
    assert matcher.computed == computed < 400
