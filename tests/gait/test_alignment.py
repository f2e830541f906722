"""Alignment against plain bilinear sampling."""

import numpy as np
import pytest
from scipy import ndimage

import gpu_topsig as ts


def sampled(frame, height, offsets):
    """The figure's grey values at the stack's pixel centres, which lie `offsets` columns from the centroid."""
    rows, columns = np.nonzero(frame)
    figure = frame[rows.min() : rows.max() + 1].astype(float)
    scale = len(figure) / height
    places = np.meshgrid((np.arange(height) + 0.5) * scale - 0.5, columns.mean() + offsets * scale, indexing="ij")
    return ndimage.map_coordinates(figure, places, order=1, mode="nearest")


@pytest.mark.parametrize("height", [24, 90, 128, 301])
def test_scaling_is_bilinear_about_the_centroid(walk, height):
    frames = np.tile(walk, (3, 1, 1)).repeat(2, axis=2)  # more than a word of frames, and of pixels
    stack = ts.align(frames, height=height, mirror="never", scale="frame")
    centre = round(np.nonzero(stack)[2].mean() + 0.5)
    grey = np.array([sampled(frame, height, np.arange(stack.shape[2]) + 0.5 - centre) for frame in frames])
    clear = abs(grey - 0.5) > 0.01
    np.testing.assert_array_equal(stack[clear], grey[clear] > 0.5)


def test_legs_are_the_lowest_quarter(walk):
    np.testing.assert_array_equal(ts.align(walk, height=66, part="legs"), ts.align(walk, height=66)[:, -16:])


def test_a_walk_to_the_right_is_mirrored_exactly(walk):
    np.testing.assert_array_equal(ts.align(walk[:, :, ::-1]), ts.align(walk))
    assert not np.array_equal(ts.align(walk[:, :, ::-1], mirror="never"), ts.align(walk))


def test_an_array_with_time_last_is_refused(walk):
    with pytest.raises(ts.TopsigError, match="time seems to be the array's last axis"):
        ts.align(np.moveaxis(walk, 0, -1))
