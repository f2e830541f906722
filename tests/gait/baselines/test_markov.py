"""The algorithms for hidden Markov models, against hmmlearn's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_topsig.columns import Ragged
from gpu_topsig.gait.baselines import hmm

BaseHMM = pytest.importorskip("hmmlearn.base").BaseHMM


class Reference(BaseHMM):
    """Its observations are the log-likelihoods themselves, and `fit` is one round for the transitions alone."""

    def __init__(self, transitions):
        states = len(transitions)
        super().__init__(states, transmat_prior=2.0, n_iter=1, params="t", init_params="")
        self.transitions = transitions
        self.startprob_ = np.full(states, 1 / states)
        self.transmat_ = transitions

    def _compute_log_likelihood(self, observations):
        return observations

    def _get_n_fit_scalars_per_param(self):
        return {"t": self.n_components}


@given(
    states=st.integers(2, 8),
    lengths=st.lists(st.integers(1, 40), min_size=1, max_size=4),
    sharpness=st.sampled_from([0, 1, 30, 5000]),  # from all paths tied to all but one underflowing
    seed=st.integers(0, 1000),
)
def test_rounds_of_training_agree_with_hmmlearn(states, lengths, sharpness, seed):
    rng = np.random.default_rng(seed)
    sequences = Ragged.from_rows([-sharpness * rng.random((length, states)) for length in lengths])
    transitions = hmm.ring(states)
    for _ in range(3):
        reference = Reference(transitions)
        for emitted in sequences:
            assert hmm.log_likelihood(emitted, transitions) == pytest.approx(reference.score(emitted), rel=1e-12)
            np.testing.assert_array_equal(hmm.likeliest_path(emitted, transitions), reference.predict(emitted))
        reference.fit(sequences.values, lengths)
        transitions = hmm.reestimate(sequences, transitions)
        np.testing.assert_allclose(transitions, reference.transmat_, rtol=1e-9)
