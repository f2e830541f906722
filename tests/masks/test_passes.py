from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_topsig.masks.passes import Reel, find_passes


def seen_in(*spans):
    return np.concatenate([np.arange(*span) for span in spans])


@pytest.mark.parametrize(
    ("spans", "passes"),
    [
        ([(5, 30), (69, 90)], [(5, 90)]),
        ([(5, 30), (70, 90)], [(5, 30), (70, 90)]),
        ([(0, 20), (45, 47), (72, 90)], [(0, 20), (72, 90)]),  # a flicker joins nothing,
        ([(0, 20), (100, 107)], [(0, 20)]),  # and makes no pass,
        ([(0, 2), (30, 32), (60, 80)], [(0, 80)]),  # but may belong to a broken walk
        ([(0, 3), (100, 103)], [(0, 103)]),
    ],
)
def test_passes_by_hand(spans, passes):
    assert find_passes(seen_in(*spans), 40) == [range(*span) for span in passes]
    assert find_passes(seen_in(*spans), 0) == [range(spans[0][0], spans[-1][1])]


@given(st.lists(st.tuples(st.integers(8, 30), st.integers(0, 30)), min_size=1), st.integers(1, 30))
def test_walks_are_split_at_just_the_long_absences(lengths_and_absences, gap):
    edges = np.cumsum([0, *np.ravel(lengths_and_absences)])[:-1].reshape(-1, 2)
    passes = find_passes(seen_in(*edges), gap)
    expected = [(stop, start) for (_, stop), (start, _) in pairwise(edges) if start - stop >= gap]
    assert [(before.stop, after.start) for before, after in pairwise(passes)] == expected
    assert (passes[0].start, passes[-1].stop) == (0, edges[-1, 1])


def test_a_reel_is_read_once_for_each_time_that_its_parts_are():
    given = []

    class Recording:
        def __iter__(self):
            for frame in range(30):
                given.append(frame)
                yield frame

    reel = Reel(Recording())
    for frames in (range(2, 10), range(10, 15), range(20, 30)):
        assert next(iter(reel.part(frames))) == frames[0]
        assert list(reel.part(frames)) == list(frames)
    assert len(given) <= 2 * 30
