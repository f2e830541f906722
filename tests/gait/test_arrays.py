"""The public functions, for data in memory."""

import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from gpu_topsig.gait.arrays import drawn
from gpu_topsig.gait.cropping import crop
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


def test_a_sequence_of_a_mask_store_is_read(walks, mask_store):
    walk = ts.read(walks / "001/nm-01/090")
    masks = ts.read(mask_store / "001/nm-01/090")
    assert np.array_equal(masks, walk[:, : masks.shape[1], : masks.shape[2]])
    assert masks.sum() == walk.sum()
    with pytest.raises(InputError, match=r"no sequence 'ben'.*001/nm-01/090"):
        ts.read(mask_store / "ben")


def test_masks_that_touch_the_edge_are_drawn_clear_of_it(walk):
    rows = np.flatnonzero(walk.any(axis=(0, 2)))
    cropped = walk[:, rows[0] : rows[-1] + 1]
    assert np.array_equal(ts.align(drawn(crop(cropped).masks)), ts.align(cropped))


def test_frames_that_come_only_once_and_in_one_buffer_give_the_same_stack(walk):
    class Camera:
        def __init__(self):
            self.frames = iter(walk * np.linspace(130, 255, len(walk))[:, None, None])

        def __iter__(self):
            buffer = np.empty(walk.shape[1:])
            for frame in self.frames:
                buffer[:] = frame
                yield buffer

    np.testing.assert_array_equal(ts.align(Camera()), ts.align(walk))
    np.testing.assert_array_equal(ts.located_signatures([Camera()]), ts.located_signatures([walk]))
