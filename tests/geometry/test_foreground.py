"""Which pixels are foreground."""

import numpy as np

from gpu_topsig.geometry.foreground import map_foreground


def test_foreground_is_above_half_of_the_whole_sequences_brightest():
    frames = np.array([[[0, 0, 0]], [[10, 60, 100]], [[127, 128, 255]], [[3, 2, 1]]], np.uint8)
    expected = frames > 127
    for given_as in (frames, iter(frames), frames / 255, frames.astype(np.int16)):
        assert np.array_equal(map_foreground(np.asarray, given_as), expected)
    assert np.array_equal(map_foreground(np.asarray, frames, invert=True), ~expected)
