import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_topsig import wasserstein
from gpu_topsig.attractor.matchers import features, sketches
from gpu_topsig.topology.wasserstein import Diagrams

bars = st.lists(st.tuples(st.floats(0, 100), st.floats(0, 100)).map(sorted), max_size=6)


@given(bars, bars, st.sampled_from([1e-6, 1, 1e6]))
def test_sketches_bound_the_distance_in_any_unit(first, second, unit):
    first, second = unit * np.array(first), unit * np.array(second)
    one, other = sketches(Diagrams.of([[first], [second]]))
    assert np.abs(one - other).sum() <= wasserstein(first, second) + 1e-9 * unit
    assert one.sum() == pytest.approx(wasserstein(first, []), abs=1e-9 * unit)


def test_features_known_by_hand():
    found = features(Diagrams.of([[[[0, np.inf]], [[1, 6], [7, 8], [0, 2], [2, 5]], [[2, 3]]]]))
    assert found.tolist() == [[[0] * 7, [5, 3, 2, 11, 1, 6, 8], [1, 0, 0, 1, 2, 3, 3]]]
