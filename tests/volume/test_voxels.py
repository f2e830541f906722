"""Projecting a figure, and stacking its projections."""

import numpy as np

from tests.volume.solids import voxels_of


def test_a_stack_shows_the_figure_as_a_viewer_at_the_net_does():
    raised_left_hand = [(0, 0, 0), (0, 0, 1), (0, 1, 1)]  # facing along x, with z up, y is to the figure's left
    figure = voxels_of([raised_left_hand, np.add(raised_left_hand, (5, -7, 3))])
    assert figure.stack().tolist() == [[[1, 1], [1, 0]]] * 2
    assert figure.stack(180).tolist() == [[[1, 1], [0, 1]]] * 2
    assert figure.stack(90).tolist() == [[[1], [1]]] * 2


def test_frames_are_aligned_by_the_projections_centre_and_not_the_bodys():
    bar = [(0, y, 0) for y in range(5)]
    assert voxels_of([bar, bar + [(x, 0, 0) for x in range(1, 30)]]).stack().shape == (2, 1, 5)
