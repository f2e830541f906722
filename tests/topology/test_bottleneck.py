import numpy as np
import pytest
from gudhi import hera
from hypothesis import given
from hypothesis import strategies as st

from gpu_topsig.topology.bottleneck import bottleneck

diagrams = st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)).map(sorted), max_size=14)


@given(diagrams, diagrams)
def test_bottleneck_equals_heras(first, second):
    first, second = (np.array(bars, float).reshape(-1, 2) for bars in (first, second))
    assert bottleneck(first, second) == hera.bottleneck_distance(first, second, delta=0)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([], [], 0),
        ([[2, 2], [5, 5]], [], 0),
        ([[1, 5]], [], 2),
        ([[0, 10]] * 3000, [[1, 10]] * 3000, 1),
        ([[0, 10]] * 3000, [[1, 10]] * 2999, 5),
        ([[3, 4], [1, 4], [1, 2]], [[19, 24], [3, 28], [14, 24]], 12.5),
        ([[6, 12], [1, 2], [0, 6], [5, 8], [0, 18]], [[10, 19], [12, 20], [7, 16]], 7),
    ],
)
def test_bottleneck_by_hand(first, second, expected):
    assert bottleneck(np.array(first), np.array(second)) == expected
