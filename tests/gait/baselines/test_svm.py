"""Cutting sequences into subsequences."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gpu_topsig.columns import Ragged
from gpu_topsig.gait.baselines.svm import SubsequenceOptions, subsequences


def test_the_papers_step_and_shift_give_eight_subsequences():
    frames = Ragged.from_rows([np.zeros(3), np.zeros(60)])
    short, long = subsequences(frames, SubsequenceOptions(length=5, step=2, max_shift=15))
    assert short.tolist() == [[0, 1, 2, 0, 1]]
    assert (long - 3).tolist() == [list(range(start, start + 5)) for start in range(0, 15, 2)]


@given(st.lists(st.integers(2, 50), min_size=1, max_size=5), st.integers(1, 20), st.integers(1, 5))
def test_subsequences_stay_within_their_sequence_and_reach_its_end(lengths, length, step):
    frames = Ragged.from_rows([np.zeros(n) for n in lengths])
    picks = subsequences(frames, SubsequenceOptions(length=length, step=step))
    for chosen, start, stop in zip(picks, frames.offsets[:-1], frames.offsets[1:], strict=True):
        assert chosen.min() == start
        assert stop - step <= chosen.max() < stop
