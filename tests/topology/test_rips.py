import gudhi
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.integrate import odeint
from scipy.spatial.distance import pdist, squareform

from gpu_topsig import embed, estimate_delay, estimate_dimension, rips, wasserstein
from gpu_topsig.attractor.chaos import SCALES, chaotic_invariants
from gpu_topsig.attractor.summaries import features, sketches
from gpu_topsig.errors import InputError
from gpu_topsig.topology.rips.cycles import cycle_bars
from gpu_topsig.topology.rips.diagrams import rips_diagrams
from gpu_topsig.topology.wasserstein import Diagrams

both_ways = pytest.mark.parametrize("links", [True, False])


def simplex_tree_bars(points, links):
    tree = gudhi.SimplexTree.create_from_array(squareform(pdist(points)))
    for index in range(len(points) - 1 if links else 0):
        tree.assign_filtration([index, index + 1], 0)
    tree.expansion(2)
    tree.compute_persistence(homology_coeff_field=2, persistence_dim_max=True)
    return [sorted(tree.persistence_intervals_in_dimension(d).tolist(), key=lambda bar: bar[::-1]) for d in (0, 1)]


def lists(diagrams):
    return [bars.tolist() for bars in diagrams]


@pytest.fixture(scope="module")
def lorenz():
    def flow(point, _):
        x, y, z = point
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

    return odeint(flow, [1, 1, 20], np.arange(0, 110, 0.01))[1000:, 0]


@both_ways
@pytest.mark.parametrize("engine", ["fast", "gudhi"])
def test_random_clouds_equal_a_simplex_tree(links, engine):
    rng = np.random.default_rng(0)
    for count in [1, 2, 3, 4, 5, 9, 20, 35, 63, 64, 65]:
        noise = rng.normal(size=(count, rng.integers(1, 6)))
        for points in (noise, noise.cumsum(axis=0)):
            assert lists(rips(points, temporal_links=links, engine=engine)) == simplex_tree_bars(points, links)


@given(
    arrays(np.int8, st.tuples(st.integers(1, 24), st.integers(1, 4)), elements=st.integers(0, 3), fill=st.nothing()),
    st.booleans(),
)
def test_ties_and_repeated_points_equal_a_simplex_tree(points, links):
    assert lists(rips(points, temporal_links=links)) == simplex_tree_bars(points, links)


@both_ways
def test_the_engines_agree_to_the_bit_on_long_and_awkward_series(links):
    rng, steps = np.random.default_rng(1), np.arange(140)
    series = [
        rng.normal(size=140),
        np.sin(steps * np.pi / 10),  # it returns to within rounding error
        np.sin(steps / 3) + np.sin(steps / 7) + 0.1 * rng.normal(size=140),
        np.r_[1e-9 * rng.normal(size=100), np.sin(steps[:40] / 3)],
        rng.integers(0, 5, 140),
        np.full(140, 7),
    ]
    clouds = np.array([embed(values, 3, 2) for values in series])
    fast, plain = (rips_diagrams(clouds, links, engine) for engine in ("fast", "gudhi"))
    np.testing.assert_array_equal(fast.counts, plain.counts)
    assert fast.bars.tobytes() == plain.bars.tobytes()
    assert lists(fast.rows()[-1]) == [[[0, np.inf]], []]


def test_running_out_of_room_for_cycles_starts_again_with_more(monkeypatch):
    points, sizes = np.random.default_rng(2).normal(size=(30, 3)), []

    def cramped(clouds, links, room):
        sizes.append(len(room))
        return cycle_bars(clouds, links, room[: len(room) // 64])

    monkeypatch.setattr("gpu_topsig.topology.rips.diagrams.cycle_bars", cramped)
    assert lists(rips(points)) == simplex_tree_bars(points, True)
    assert len(sizes) > 1


def test_a_square_known_by_hand():
    square = [[0, 0], [3, 0], [3, 4], [0, 4]]
    assert lists(rips(square, temporal_links=False)) == [[[0, 3], [0, 3], [0, 4], [0, np.inf]], [[4, 5]]]
    assert lists(rips([*square, [0, 1]])) == [[[0, np.inf]], [[1, np.hypot(3, 3)]]]


def test_lorenz_has_two_loops_and_its_known_delay_and_dimension(lorenz):
    delay = estimate_delay(lorenz)
    assert 15 <= delay <= 21
    assert estimate_dimension(lorenz, delay) == 3
    lengths = np.sort(np.diff(rips(embed(lorenz, 3, 10)[::3], temporal_links=False)[1]).ravel())
    assert lengths[-2] > 1.5 * lengths[-3]


def test_estimates_for_simple_series():
    assert estimate_dimension(np.sin(np.arange(900) / 6.1), 10) == 2
    assert (estimate_delay(np.ones(50)), estimate_dimension(np.ones(50), 1)) == (1, 1)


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


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: embed(np.arange(9)), "9 samples.*at least 10"),
        (lambda: embed(np.arange(99), delay=0.1), "whole number"),
        (lambda: embed([[1, 2]]), "A series"),
        (lambda: rips([[0, np.nan]]), "finite"),
        (lambda: rips([[0, 1e200]]), "within"),
        (lambda: rips(np.zeros((15_000, 3))), "4,000 points"),
        (lambda: rips([[0]], engine="other"), "engine"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
