import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.topology.distances import angle_distances
from tests.support.volumes import random_volumes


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
