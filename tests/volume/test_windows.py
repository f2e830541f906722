"""Counting bars in windows."""

import numpy as np

from gpu_topsig.columns import Ragged
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.volume.filtrations import Filtrations, count_in_windows


def test_windows_hold_equal_numbers_of_cells_and_never_split_a_level():
    cells = np.array([10, 10, 5, 5, 40, 10, 10, 10])  # in windows 0 0 1 1 1 3 4 4 of five
    bars = np.array([[0, NEVER], [1, 4], [1, 5], [2, 3], [5, 7]], np.uint16)
    vector = count_in_windows(Filtrations(Ragged.from_rows([bars]), Ragged.from_rows([cells])), 5)
    assert vector.reshape(5, 2).T.tolist() == [[0, 2, 2, 1, 1], [3, 1, 0, 1, 0]]
