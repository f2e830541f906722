import numpy as np
from hypothesis import given
from hypothesis import strategies as st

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
