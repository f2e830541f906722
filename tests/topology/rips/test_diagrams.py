import gudhi
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.distance import pdist, squareform

from gpu_topsig import embed, rips
from gpu_topsig.errors import InputError
from gpu_topsig.topology.rips.cycles import cycle_bars
from gpu_topsig.topology.rips.diagrams import rips_diagrams

both_ways = pytest.mark.parametrize("links", [True, False])


def simplex_tree_bars(points, links):
    tree = gudhi.SimplexTree.create_from_array(squareform(pdist(points)))
    for index in range(len(points) - 1 if links else 0):
        tree.assign_filtration([index, index + 1], 0)
    tree.expansion(2)
    tree.compute_persistence(homology_coeff_field=2, persistence_dim_max=True)
    diagrams = [tree.persistence_intervals_in_dimension(dimension).tolist() for dimension in (0, 1)]
    return [sorted(bars, key=lambda bar: bar[::-1]) for bars in diagrams]  # by death, then birth


def lists(diagrams):
    return [bars.tolist() for bars in diagrams]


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
    rng = np.random.default_rng(1)
    steps = np.arange(140)
    series = [
        rng.normal(size=140),
        np.sin(steps * np.pi / 10),  # it returns to within rounding error
        np.sin(steps / 3) + np.sin(steps / 7) + 0.1 * rng.normal(size=140),
        np.r_[1e-9 * rng.normal(size=100), np.sin(steps[:40] / 3)],
        rng.integers(0, 5, 140),
        np.full(140, 7),
    ]
    clouds = np.array([embed(values, 3, 2) for values in series])
    fast = rips_diagrams(clouds, links, "fast")
    plain = rips_diagrams(clouds, links, "gudhi")
    np.testing.assert_array_equal(fast.counts, plain.counts)
    assert fast.bars.tobytes() == plain.bars.tobytes()
    assert lists(fast.rows()[-1]) == [[[0, np.inf]], []]


def test_running_out_of_room_for_cycles_starts_again_with_more(monkeypatch):
    points = np.random.default_rng(2).normal(size=(30, 3))
    sizes = []

    def cramped(clouds, links, room):
        sizes.append(len(room))
        return cycle_bars(clouds, links, room[: len(room) // 64])

    monkeypatch.setattr("gpu_topsig.topology.rips.diagrams.cycle_bars", cramped)
    assert lists(rips(points, temporal_links=True)) == simplex_tree_bars(points, True)
    assert len(sizes) > 1


def test_a_square_known_by_hand():
    square = [[0, 0], [3, 0], [3, 4], [0, 4]]
    assert lists(rips(square)) == [[[0, 3], [0, 3], [0, 4], [0, np.inf]], [[4, 5]]]
    assert lists(rips([*square, [0, 1]], temporal_links=True)) == [[[0, np.inf]], [[1, np.hypot(3, 3)]]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rips([[0, np.nan]]), "finite"),
        (lambda: rips([[0, 1e200]]), "within"),
        (lambda: rips(np.zeros((15_000, 3))), "4,000 points"),
        (lambda: rips([[0]], engine="other"), "engine"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
