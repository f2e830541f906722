"""Which frames are dropped for not showing one whole person."""

import numpy as np

from gpu_topsig.geometry.sightings import Sighting
from gpu_topsig.readers.video.soundness import of_whole_person


def kept(heights, widths):
    masks = [np.ones(shape, bool) for shape in zip(heights, widths, strict=True)]
    return list(of_whole_person(dict(enumerate(map(Sighting.of, masks)))))


def test_a_stride_that_narrows_the_figure_costs_no_frame():
    widths = np.rint(30 + 7 * np.sin(np.arange(60) / 2)).astype(int)
    assert kept([100] * 60, widths) == list(range(60))


def test_the_frames_of_going_behind_something_go_with_the_worst_of_them():
    assert kept([100] * 47, [30] * 20 + [28, 25, 21, 15, 21, 25, 28] + [30] * 20) == [*range(21), *range(26, 47)]


def test_someone_who_is_slow_to_come_into_view_is_not_kept_half_hidden():
    assert kept([100] * 60, [*range(13, 31), *[30] * 42]) == list(range(14, 60))


def test_a_frame_that_is_larger_than_both_beside_it_is_dropped():
    assert kept([100] * 5, [30, 30, 42, 30, 30]) == [0, 1, 3, 4]


def test_standing_up_is_kept_but_a_sudden_rise_is_not():
    assert len(kept([60] * 20 + [70, 80, 90, 90, 80, 70] + [60] * 20, [30] * 46)) == 46
    assert kept([60] * 20 + [90] * 6 + [60] * 20, [30] * 46) == [*range(20), *range(26, 46)]
