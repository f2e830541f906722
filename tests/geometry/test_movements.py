"""Cutting a recording where the centre of mass accelerates."""

import numpy as np
import pytest

from gpu_topsig.geometry.movements import find_movements, second_difference
from tests.support.rigs import (
    carved,
    filmed,
    footage_of,
    rally,
    ring,
)


def test_the_second_difference_is_the_papers():
    centres = np.array([[0, 0, 0], [1, 2, 0], [3, 2, 1], [5, 2, 2]])
    assert second_difference(centres).tolist() == [4, 4, 0, 0]


def test_each_stroke_of_a_rally_is_one_movement_even_with_missing_frames():
    bodies, strokes = rally(["forehand", "backhand", "backhand", "forehand"], seed=11)
    figure = carved(footage_of(ring(), filmed(ring(), bodies)))
    for part in (figure, figure[np.arange(len(figure)) % 7 != 3]):
        spans = find_movements(part.centres_of_mass(), part.numbers, 37.5)
        found = [part.numbers[span][[0, -1]] for span in spans]
        np.testing.assert_allclose(found, [(stroke[0], stroke[-1]) for stroke in strokes], atol=6)


@pytest.mark.parametrize("speed", [0, 0.05])
def test_standing_still_or_gliding_is_one_movement(speed):
    centres = np.random.default_rng(0).normal(0, 0.003, (300, 3)) + speed * np.arange(300)[:, None]
    assert find_movements(centres, np.arange(300), 37.5) == [slice(0, 300)]
