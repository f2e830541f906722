"""The last touches to an outline."""

import numpy as np

from gpu_topsig.readers.video.outlines import without_small_holes


def test_specks_in_clothes_are_filled_and_the_gap_under_an_arm_is_kept():
    clean = np.zeros((220, 80), np.uint8)
    clean[10:210, 10:70] = 1
    clean[70:110, 20:30] = 0
    specked = clean.copy()
    specked[50:54, 40:45] = 0
    specked[150, 35] = 0
    np.testing.assert_array_equal(without_small_holes(specked), clean)
