import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import gpu_topsig as ts
from gpu_topsig.backend.devices import CPU
from gpu_topsig.gait.windows import count_in_windows
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.barcodes import Barcodes
from gpu_topsig.topology.distances import angle_distances
from tests.support.volumes import random_volumes


def vector(bars, top, windows):
    barcodes = Barcodes(np.array(bars, np.uint16).reshape(-1, 2), np.array([[[len(bars), 0]]]), np.array([[top]]))
    return count_in_windows(barcodes, [7, windows])[1][0, 0, 0].tolist()


def test_bars_on_the_edges_of_windows():
    # Windows start at 0, 4 and 8. The second bar dies on an edge; the third is born at the greatest level.
    assert vector([(0, NEVER), (1, 4), (12, NEVER)], top=12, windows=3) == [0, 2, 2, 0, 1, 1]


@given(st.integers(1, 40), st.integers(1, 50), st.data())
def test_counts_follow_the_definition(top, windows, data):
    ends = st.lists(st.sampled_from([*range(top + 1), NEVER]), min_size=2, max_size=2, unique=True).map(sorted)
    bars = data.draw(st.lists(ends, max_size=12))
    placed = [[min(level * windows // top, windows - 1) for level in bar] for bar in bars]
    expected = [(sum(b < s <= d for b, d in placed), sum(b == s for b, _ in placed)) for s in range(windows)]
    assert vector(bars, top, windows) == np.ravel(expected).tolist()


def test_no_stacks_give_no_rows():
    assert ts.signatures([], windows=3).shape == (0, 8, 2, 6)


def test_a_row_does_not_depend_on_its_batch():
    stacks = random_volumes(7, 21)
    alone = np.concatenate([ts.signatures([stack]) for stack in stacks])
    assert alone.shape == (21, 8, 2, 48)
    np.testing.assert_array_equal(ts.signatures(stacks, threads=3), alone)
    np.testing.assert_array_equal(ts.signatures(stacks[::-1], threads=1), alone[::-1])


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda s: s * np.uint8(255),
        lambda s: s.astype(float),
        lambda s: np.pad(s, 3),
        np.ndarray.tolist,
    ],
)
def test_layout_type_and_margin_change_nothing(convert):
    stack = random_volumes(8, 4)[3]
    np.testing.assert_array_equal(ts.signatures([convert(stack)]), ts.signatures([stack]))


@pytest.mark.parametrize("engine", ["fast", "gudhi"])
@pytest.mark.parametrize(
    ("stack", "message"),
    [
        (np.zeros((4, 4, 4), bool), "Stack 1: .* no cube"),
        (np.ones((1, 4, 4), bool), "no cube"),
        (np.ones((0, 4, 4), bool), "no cube"),
        (np.ones((4, 4, 0), bool), "no cube"),
        (np.ones((4, 4), bool), r"shape \(4, 4\)"),
        (np.arange(8).reshape(2, 2, 2), "binary"),
        (np.full((2, 2, 2), np.nan), "binary"),
        (np.broadcast_to(True, (10**6, 1000, 1000)), "past the limits"),
    ],
)
def test_bad_stacks_are_refused(stack, message, engine):
    with pytest.raises(ts.TopsigError, match=message):
        ts.signatures([np.ones((2, 2, 2), bool), stack], engine=engine)


def test_repeating_a_walk_moves_its_direction_less_with_each_doubling(walk):
    stack = ts.align(walk)
    signatures = ts.signatures([np.tile(stack, (repeats, 1, 1)) for repeats in (1, 2, 4, 8, 16)])
    moves = np.diagonal(angle_distances(signatures, signatures), 1)
    np.testing.assert_allclose(moves[1:] / moves[:-1], 0.5, atol=0.15)


def test_angles_agree_with_scipy():
    first, second = np.random.default_rng(0).integers(1, 50, (2, 5, 8, 2, 48))
    cosines = [1 - cdist(first[:, p, d], second[:, p, d], "cosine") for p, d in np.ndindex(8, 2)]
    np.testing.assert_allclose(angle_distances(first, second), np.degrees(np.arccos(cosines)).sum(axis=0))
    assert (np.diagonal(angle_distances(first, first)) == 0).all()


def test_zero_vectors_are_0_from_each_other_and_90_from_the_rest():
    signatures = np.stack([np.zeros((8, 2, 4)), np.ones((8, 2, 4))])
    assert angle_distances(signatures, signatures).tolist() == [[0, 1440], [1440, 0]]


def test_running_out_of_memory_splits_the_batch():
    def compute(span):
        if span.stop - span.start > 3:
            raise MemoryError
        return list(range(span.start, span.stop))

    assert np.concatenate(CPU.map_batches(compute, np.ones(11))).tolist() == list(range(11))
