"""Cycles, stances and their HMM, against answers known by hand or by brute force."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from gpu_topsig.columns import Ragged
from gpu_topsig.gait.baselines import hmm
from gpu_topsig.gait.baselines.hmm import cycle_bounds, first_stances


@given(st.integers(10, 30), st.integers(0, 1000))
def test_cycles_are_found_in_a_noisy_mass_with_a_dropout(period, seed):
    times = np.arange(4 * period + 1)
    masses = 500 + 60 * np.cos(2 * np.pi * times / period) + np.random.default_rng(seed).normal(0, 2, len(times))
    masses[2 * period] = 300
    np.testing.assert_allclose(cycle_bounds(masses), (np.arange(4) + 0.5) * period, atol=1 + period / 12)


def test_each_cycle_is_cut_into_equal_intervals():
    masses = np.abs((np.arange(31) + 3) % 12 - 6)  # least at frames 3, 15 and 27
    assert first_stances(masses, 3).tolist() == [-1] * 3 + 2 * ([0] * 4 + [1] * 4 + [2] * 4) + [-1] * 4
    assert first_stances(np.ones(6), 3).tolist() == [0, 0, 1, 1, 2, 2]


def test_likelihoods_are_the_sum_over_every_path():
    rng = np.random.default_rng(0)
    exemplars, frames = rng.random((3, 4)), rng.random((5, 4))
    steps = np.array([[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]])
    paths = np.array(list(product(range(3), repeat=5)))
    emitted = -2.5 * np.linalg.norm(frames - exemplars[paths], axis=2).sum(axis=1)
    expected = logsumexp(emitted, b=steps[paths[:, :-1], paths[:, 1:]].prod(axis=1) / 3)
    assert hmm.log_likelihoods([hmm.StanceModel(exemplars, np.arange(3), 3)], frames, 2.5) == pytest.approx([expected])


def test_refining_finds_the_stances_and_how_long_each_lasts():
    truth = np.tile([0] * 6 + [1] * 2 + [2] * 4, 50)
    frames = np.eye(3)[truth] + np.random.default_rng(0).normal(0, 0.05, (len(truth), 3))
    model = hmm.StanceModel(frames, np.arange(len(truth)) % 12 // 4, 3)
    assert np.abs(model.exemplars - np.eye(3)).max() > 0.4
    model.refine(Ragged.from_rows([frames]), 20.0, 10)
    np.testing.assert_allclose(model.exemplars, np.eye(3), atol=0.02)
    expected = [[5 / 6, 1 / 6, 0], [0, 1 / 2, 1 / 2], [1 / 4, 0, 3 / 4]]
    np.testing.assert_allclose(model.transitions, expected, atol=0.01)


def test_sharpness_is_the_rate_of_gamma_distributed_distances():
    assert hmm.shared_sharpness(np.random.default_rng(0).gamma(20, 1 / 3, 20_000)) == pytest.approx(3, rel=0.05)
