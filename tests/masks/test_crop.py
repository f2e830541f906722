"""The kernel that finds the figure in a frame, against SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from gpu_topsig.masks.crop import crop_figures
from tests.support.footage import tight


def figure_of(mask):
    """The kernel's figure, drawn back where it was."""
    ((top, left, height, width, *_),), bits = crop_figures(mask[np.newaxis])
    rows = np.unpackbits(bits.view(np.uint8), bitorder="little").reshape(height, 64 * (width // 64 + 1))
    assert not rows[:, width:].any()
    drawn = np.zeros(mask.shape, bool)
    drawn[top : top + height, left : left + width] = rows[:, :width]
    return drawn


def slow_figure(mask):
    pieces, count = ndimage.label(mask, np.ones((3, 3)))
    area = np.bincount(pieces.ravel())
    largest, *others = sorted(range(1, count + 1), key=lambda piece: -area[piece])
    kept = [largest]
    for piece in others:
        larger = np.isin(pieces, [other for other in kept if area[other] > area[piece] or other == largest])
        gap = ndimage.distance_transform_cdt(~larger, "chessboard")[pieces == piece].min() - 1
        if gap <= min(2 * area[piece] ** 0.5, area[largest] ** 0.5 / 2):
            kept.append(piece)
    return np.isin(pieces, kept)


@given(st.integers(0, 2**32), st.integers(1, 24), st.sampled_from([1, 2, 30, 63, 64, 65, 128, 150]), st.floats(0.02, 1))
def test_the_figure_and_its_measures_match_scipy(seed, rows, columns, density):
    mask = np.random.default_rng(seed).random((rows, columns)) < density
    mask[0, 0] = True
    expected = slow_figure(mask)
    assert np.array_equal(figure_of(mask), expected)
    _, left, _, _, area, moment, border, elsewhere = crop_figures(mask[np.newaxis])[0][0]
    assert (area, moment) == (expected.sum(), (2 * (np.nonzero(expected)[1] - left) + 1).sum())
    assert elsewhere == mask.sum() - expected.sum()
    if min(rows, columns) > 1:
        assert border == mask.sum() - mask[1:-1, 1:-1].sum()


@given(st.integers(0, 2**32), st.integers(1, 9), st.sampled_from([1, 7, 63, 64, 65, 130]))
def test_frames_of_a_stack_do_not_affect_each_other(seed, rows, columns):
    masks = np.random.default_rng(seed).random((6, rows, columns)) < np.reshape([0.5, 1, 0, 0.9, 0.05, 1], (6, 1, 1))
    one_by_one = zip(*(crop_figures(mask[np.newaxis]) for mask in masks), strict=True)
    for together, parts in zip(crop_figures(masks), one_by_one, strict=True):
        assert np.array_equal(together, np.concatenate(parts))


@pytest.mark.parametrize("gap", [slice(31, 35), slice(97, 100)], ids=["head", "feet"])
def test_a_detached_head_or_foot_stays(walk, gap):
    broken = walk.copy()
    broken[:, gap] = False
    assert all(ndimage.label(frame, np.ones((3, 3)))[1] > 1 for frame in broken)
    assert [tight(figure_of(frame)).shape for frame in broken] == [tight(frame).shape for frame in broken]
