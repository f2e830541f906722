"""The transforms of masks in memory, against GUDHI, cells counted one by one, and shapes known by hand."""

from itertools import product

import gudhi
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.ndimage import gaussian_filter

import gpu_topsig as ts
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.topology.cubical.directions import MAX_SHORT_LIST

INF = np.inf
both_engines = pytest.mark.parametrize("engine", ["fast", "gudhi"])
both_voxels = pytest.mark.parametrize("voxels", ["points", "cubes"])
SHAPES = [(7, 8, 9), (1, 6, 7), (6, 1, 7), (6, 7, 1), (63, 3, 4), (64, 4, 3), (130, 3, 3), (3, 3, 66), (9, 11), (70, 5)]


def random_mask(rng, shape):
    noise = gaussian_filter(rng.random(shape), rng.choice([0, 0.7]))
    return noise <= np.quantile(noise, rng.uniform(0.3, 0.92))


def as_lists(bars):
    return [diagram.tolist() for diagram in bars]


def counted_euler_curve(mask, direction, levels, voxels):
    """From a list of every cell, each as its corners."""
    cells = set()
    for voxel in np.argwhere(mask).tolist():
        sides = [
            [(at,), (at, at + 1)] if voxels == "points" else [(at - 0.5,), (at + 0.5,), (at - 0.5, at + 0.5)]
            for at in voxel
        ]
        cells |= {tuple(product(*spans)) for spans in product(*sides)}
    if voxels == "points":
        present = set(map(tuple, np.argwhere(mask).tolist()))
        cells = {cell for cell in cells if present.issuperset(cell)}
    signs = np.array([(-1) ** (len(cell).bit_length() - 1) for cell in cells])
    tops = np.array([(np.array(cell) @ direction).max() for cell in cells])
    return [signs[tops <= level].sum() for level in levels]


@both_engines
def test_a_hollow_box_has_a_cavity_from_when_its_lid_closes(engine):
    box = np.pad(np.zeros((3, 1, 1), bool), 1, constant_values=True)
    assert as_lists(ts.pht(box, [[1, 0, 0]], engine=engine)[0]) == [[[0, INF]], [], [[4, INF]]]
    as_cubes = ts.pht(box, [[-1, 0, 0]], voxels="cubes", spacing=[2, 1, 1], engine=engine)
    assert as_lists(as_cubes[0]) == [[[-9, INF]], [], [[-1, INF]]]


@both_engines
def test_a_bowl_from_above_is_a_loop_until_its_floor_fills_it(engine):
    bowl = np.ones((4, 3, 3), bool)
    bowl[:3, 1, 1] = False
    assert as_lists(ts.pht(bowl, [[1, 0, 0]], engine=engine)[0]) == [[[0, INF]], [[0, 3]], []]
    assert ts.ect(bowl, [[1, 0, 0]], [3, -1, 0, INF, 2.9], engine=engine).tolist() == [[1, 0, 0, 1, 0]]


@both_engines
def test_a_diamond_is_whole_only_as_cubes(engine):
    diamond = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    assert as_lists(ts.pht(diamond, [[0, 1]], engine=engine)[0]) == [[[0, INF], [1, INF], [1, INF], [2, INF]], []]
    assert as_lists(ts.pht(diamond, [[0, 1]], voxels="cubes", engine=engine)[0]) == [[[-0.5, INF]], [[1.5, INF]]]


@both_voxels
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_engines_agree_to_the_bit(shape, voxels):
    rng = np.random.default_rng(shape)
    axes = len(shape)
    with_ties = [one for one in rng.integers(-2, 3, (4, axes)) if one.any()]
    directions = [*rng.normal(size=(3, axes)), *with_ties, np.full(axes, 0.1)]
    for spacing in None, rng.uniform(0.3, 3, axes):
        mask = random_mask(rng, shape)
        fast, audit = (
            ts.pht(mask, directions, voxels=voxels, spacing=spacing, engine=one) for one in ("fast", "gudhi")
        )
        assert list(map(as_lists, fast)) == list(map(as_lists, audit))


@both_voxels
@given(
    data=st.data(),
    mask=arrays(bool, array_shapes(min_dims=2, max_dims=3, max_side=4), fill=st.nothing()).filter(np.any),
)
def test_euler_curves_equal_a_count_of_cells(data, mask, voxels):
    direction = data.draw(arrays(int, mask.ndim, elements=st.integers(-3, 3)).filter(np.any))
    levels = np.arange(-30, 30, 0.5)
    expected = counted_euler_curve(mask, direction, levels, voxels)
    for engine in "fast", "gudhi":
        assert ts.ect(mask, [direction], levels, voxels=voxels, engine=engine).tolist() == [expected]


@both_voxels
@pytest.mark.parametrize("length", [1, 61, 62, 63, 125, 126, 127, 128])
def test_sweeping_the_first_axis_backwards_is_like_turning_it_round(length, voxels):
    mask = np.random.default_rng(length).random((length, 4, 4)) < 0.7
    backwards = ts.pht(mask, [[-1, 0.25, -3]], voxels=voxels)[0]
    forwards = ts.pht(mask[::-1], [[1, 0.25, -3]], voxels=voxels)[0]
    np.testing.assert_equal([bars + length - 1 for bars in backwards], forwards)


def test_a_shape_with_more_levels_than_16_bits_hold():
    noise = np.random.default_rng(0).random((60, 60, 60)) < 0.5
    direction = [[1, np.sqrt(2), -np.pi]]
    np.testing.assert_equal(ts.pht(noise, direction), ts.pht(noise, direction, engine="gudhi"))


@pytest.mark.parametrize(
    "levels",
    [[], [INF], [3, 3], [-INF, -1e308, 2, 1e308, INF], [*np.linspace(4, 4.5, 50), -1e6], np.arange(20) * 5e-324],
)
def test_levels_may_be_spread_in_any_way(levels):
    mask = random_mask(np.random.default_rng(4), (6, 7, 8))
    directions = [[1, 0, 0], [0.3, 0.4, 0.2], [-1, 1, 0]]
    np.testing.assert_array_equal(ts.ect(mask, directions, levels), ts.ect(mask, directions, levels, engine="gudhi"))


@both_voxels
@pytest.mark.parametrize("max_short_list", [0, MAX_SHORT_LIST], ids=["long keys", "short keys"])
def test_heights_that_differ_only_by_rounding_are_put_in_order(voxels, max_short_list, monkeypatch):
    monkeypatch.setattr("gpu_topsig.topology.cubical.directions.MAX_SHORT_LIST", max_short_list)
    noise = np.random.default_rng(0).random((20, 20, 20)) < 0.6
    directions = [[0.1, 0.1, 0.1], [1, 1e-15, -1e-16], [-1, 3e-7, 1e-7], [1e99, 1e-99, 0], [0, 0, -1]]
    fast, audit = (ts.pht(noise, directions, voxels=voxels, engine=engine) for engine in ("fast", "gudhi"))
    np.testing.assert_equal(fast, audit)


def test_a_batch_gives_what_its_masks_give_one_by_one():
    rng = np.random.default_rng(2)
    masks = [random_mask(rng, shape) for shape in SHAPES[:3]]
    np.testing.assert_equal(ts.pht(masks, 6), [ts.pht(mask, ts.even_directions(6, 3)) for mask in masks])
    np.testing.assert_array_equal(ts.ect(masks, 6, [0, 4]), [ts.ect(mask, 6, [0, 4]) for mask in masks])


def test_a_mask_may_be_of_numbers_and_laid_out_in_any_order():
    mask = random_mask(np.random.default_rng(3), (6, 7, 8))
    for same in (
        mask * np.uint8(255),
        mask.astype(float),
        np.asfortranarray(mask),
        mask.tolist(),
        list(mask[0].T.copy().T),
    ):
        expected = mask if np.ndim(same) == 3 else mask[0]
        np.testing.assert_equal(ts.pht(same, 3), ts.pht(expected, 3))


def test_bars_go_straight_into_distances_and_plots():
    cup = np.array([[1, 0, 1], [1, 0, 1], [1, 1, 1]])
    shallow, deep = ts.pht([cup[1:], cup], [[1, 0]])
    assert ts.wasserstein(shallow[0][0], deep[0][0]) == 1
    assert gudhi.bottleneck_distance(shallow[0][0], deep[0][0]) == pytest.approx(1)
    _figure, axes = ts.plots.diagram(deep[0])
    assert axes.collections


@pytest.mark.parametrize("axes", [2, 3])
def test_even_directions_are_unit_vectors_that_leave_no_large_gap(axes):
    directions = ts.even_directions(128, axes)
    np.testing.assert_allclose(np.linalg.norm(directions, axis=1), 1, atol=1e-8)
    others = np.random.default_rng(0).normal(size=(500, axes))
    nearest = (others @ directions.T).max(axis=1) / np.linalg.norm(others, axis=1)
    assert np.degrees(np.arccos(nearest.min())) < {2: 1.41, 3: 15}[axes]


def test_a_diagonal_edge_gives_no_bars_that_are_only_rounding():
    triangle = np.tri(40, dtype=bool)
    lengths = np.concatenate([np.diff(bars[0]) for bars in ts.pht(triangle, 8)])
    assert lengths.min() > 0.5


DOT = np.ones((2, 2), bool)


@pytest.mark.parametrize(
    ("mask", "directions", "options", "message"),
    [
        (np.ones(4, bool), 4, {}, "two or three axes"),
        (np.ones((2, 2, 2, 2), bool), 4, {}, "two or three axes"),
        ([], 4, {}, "two or three axes"),
        ([DOT, np.ones((2, 2, 2))], 4, {}, "Mask 1 has 3 axes"),
        (np.arange(4).reshape(2, 2), 4, {}, r"The mask must be binary, but holds \[0, 1, 2, 3\]"),
        ([DOT, np.array([[1, np.nan]])], 4, {}, "Mask 1 must be binary"),
        (np.broadcast_to(True, (2000, 2000, 2000)), 4, {}, "about a billion voxels"),
        (np.broadcast_to(True, (20_000, 2)), 4, {}, "16,000 voxels a side"),
        (DOT, [[1, 0], [0, 0]], {}, r"Direction 1 is \[0.0, 0.0\]"),
        (DOT, [[1, np.nan]], {}, "finite and not zero"),
        (DOT, [[1, INF]], {}, "finite and not zero"),
        (DOT, [[1e200, 1]], {}, r"between 1e-100 and 1e\+100"),
        (DOT, [1, 0], {}, r"Write one direction as \[\[1, 0\]\]"),
        (DOT, [[1, 0, 0]], {}, "for a mask of 2 axes"),
        (DOT, "left", {}, "array of numbers"),
        (DOT, 0, {}, "from 1 to 100,000 directions"),
        (DOT, 10**9, {}, "from 1 to 100,000 directions"),
        (DOT, 4, {"spacing": [1, -1]}, "2 finite distances above zero"),
        (DOT, 4, {"spacing": 2}, "one for each axis"),
        (DOT, 4, {"voxels": "squares"}, "points, cubes"),
        (DOT, 4, {"threads": 0}, "at least 1"),
    ],
)
def test_bad_input_gets_its_cause(mask, directions, options, message):
    with pytest.raises(InputError, match=message):
        ts.pht(mask, directions, **options)


@pytest.mark.parametrize("shape", [(3, 3), (0, 4, 4)])
def test_an_empty_mask_is_refused(shape):
    with pytest.raises(EmptySequenceError, match="is empty"):
        ts.ect(np.zeros(shape, bool), 4, [0])


@pytest.mark.parametrize("levels", [5, [[0, 1]], [0, np.nan]])
def test_levels_must_be_a_list_of_heights(levels):
    with pytest.raises(InputError, match="list of heights"):
        ts.ect(DOT, 4, levels)
