import numpy as np
import pytest
from gudhi.wasserstein import wasserstein_distance
from hypothesis import given
from hypothesis import strategies as st

from gpu_topsig.errors import InputError
from gpu_topsig.topology.wasserstein import Diagrams, wasserstein, wasserstein_sums

INF = np.inf
small_bars = st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)).map(sorted), max_size=9)


def exact(first, second):
    first, second = (np.reshape(np.array(bars, float), (-1, 2)) for bars in (first, second))
    return wasserstein_distance(first, second, order=1, internal_p=1)


def random_diagram(rng, most):
    births = rng.random(rng.integers(most + 1))
    return np.column_stack([births, births + rng.exponential(0.2, len(births))])


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([], [], 0),
        ([[1, 4]], [], 3),
        ([[1, 4]], [[2, 6]], 3),
        ([[0, 1]], [[5, 7]], 3),
        ([[2, 2], [INF, INF]], [], 0),
        ([[0, 1]] * 300, [[0.5, 1]] * 200, 200),
        ([[0, INF], [5, INF], [1, 2]], [[4, INF], [2, INF]], 4),
        ([[0, INF]], [[0, 9]], INF),
    ],
)
def test_distances_known_by_hand(first, second, expected):
    assert wasserstein(first, second) == wasserstein(second, first) == expected


def test_random_diagrams_equal_gudhi():
    rng = np.random.default_rng(0)
    for most in [3, 10, 40, 150] * 25:
        first, second = random_diagram(rng, most), random_diagram(rng, most)
        assert wasserstein(first, second) == pytest.approx(exact(first, second), rel=1e-12)
        assert wasserstein(first, second) == wasserstein(second[::-1], first)
        assert wasserstein(first, first) == 0
        first[:, 0] = second[:, 0] = 0
        assert wasserstein(first, second) == pytest.approx(exact(first, second), rel=1e-12)


@given(small_bars, small_bars, small_bars)
def test_ties_equal_gudhi_and_obey_the_triangle_inequality(first, second, third):
    assert wasserstein(first, second) == pytest.approx(exact(first, second))
    assert wasserstein(first, third) <= wasserstein(first, second) + wasserstein(second, third)


def test_sums_add_corresponding_diagrams():
    rng = np.random.default_rng(1)
    rows = [[random_diagram(rng, 6) for _ in range(3)] for _ in range(6)]
    first, second = rows[:2], rows[2:]
    expected = [[sum(map(exact, one, other)) for other in second] for one in first]
    np.testing.assert_allclose(wasserstein_sums(Diagrams.of(first), Diagrams.of(second)), expected)


@pytest.mark.parametrize("bars", [[[2, 1]], [[np.nan, 1]], [[0, np.nan]], [[-INF, 1]], [1, 2, 3], [[0, 1]] * 50_001])
def test_impossible_diagrams_are_refused(bars):
    with pytest.raises(InputError):
        wasserstein(bars, [])


def test_counts_that_do_not_match_the_bars_are_refused():
    with pytest.raises(InputError, match="damaged"):
        Diagrams(np.array([[0.0, 1]]), np.array([[3]]))
