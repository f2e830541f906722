"""Both signatures, against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpu_topsig as ts
from gpu_topsig.gait.signatures import count_in_windows
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.barcodes import Barcodes


def vector(bars, top, windows):
    """The vector of one barcode, counted as the second of two choices of windows."""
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
    expected = []
    for window in range(windows):
        alive = sum(birth < window <= death for birth, death in placed)
        born = sum(birth == window for birth, _ in placed)
        expected += [alive, born]
    assert vector(bars, top, windows) == expected


def plain_counts(stack, top, height):
    """Count a stack's events in cells, for a body of `height` rows from `top`, where a cell is whole pixels."""
    centre = round(np.nonzero(stack)[2].mean() + 0.5)
    cell = height // 32
    counts = np.zeros((40, 32, 4, 2), int)
    for corner, kind, row, column in ts.events(stack):
        cell_row = np.clip(8 + (row - top) // cell, 0, 39)
        cell_column = np.clip(16 + (column - centre) // cell, 0, 31)
        counts[cell_row, cell_column, corner, kind] += 1
    return counts


@pytest.mark.parametrize(("settings", "top", "height"), [({}, 24, 96), ({"scale": "frame", "height": 64}, 0, 64)])
def test_it_counts_the_events_on_a_grid_fixed_to_the_body(walk, settings, top, height):
    wide = walk.repeat(4, axis=2)  # which overflows the grid
    for frames, counts in zip([walk, wide], ts.located_signatures([walk, wide], **settings), strict=True):
        np.testing.assert_array_equal(counts, plain_counts(ts.align(frames, **settings), top, height))


def test_legs_keep_their_place_on_the_grid(walk):
    [counts] = ts.located_signatures([walk], part="legs")
    assert np.flatnonzero(counts.any(axis=(1, 2, 3))).tolist() == list(range(32, 40))


@pytest.mark.parametrize("height", [128, 50])
def test_a_mirror_image_has_the_mirrored_counts(walk, height):
    [counts, mirrored] = ts.located_signatures([walk, walk[:, :, ::-1]], mirror="never", height=height)
    np.testing.assert_array_equal(mirrored, counts[:, ::-1, [2, 3, 0, 1]])


def test_no_sequences_give_no_rows():
    assert ts.located_signatures([]).shape == (0, 40, 32, 4, 2)
    assert ts.LocatedTransformer().transform([]).shape == (0, 5130)
