"""One class's HMM, on hmmlearn. A state emits a frame with a likelihood of exp(-sharpness * distance)."""

from collections.abc import Sequence

import numpy as np
from hmmlearn.base import BaseHMM

from gpu_topsig.columns import Ragged

LEAST_VARIANCE = 1e-3


class Cycle(BaseHMM):
    """States in a ring, each of which stays or moves to the next. Observations are log-likelihoods (frame, state)."""

    def __init__(self, n_components: int) -> None:
        # The prior adds one to each count, so that no step of the ring is ever ruled out.
        super().__init__(n_components, transmat_prior=2.0, n_iter=1, params="t", init_params="")
        stay = np.eye(n_components)
        self.startprob_ = np.full(n_components, 1 / n_components)
        self.transmat_ = (stay + np.roll(stay, 1, axis=1)) / 2

    def forward(self, observations: np.ndarray) -> float:
        """`score` without its checks of the input, which cost many times the forward algorithm."""
        return self._score_log(observations, compute_posteriors=False)[0]

    def _compute_log_likelihood(self, observations: np.ndarray) -> np.ndarray:
        return observations

    def _get_n_fit_scalars_per_param(self) -> dict[str, int]:
        return {"t": self.n_components}


class StanceModel:
    """Starts from frames (frame, pixel) and the state of each. A state with no frame gets the mean of them all."""

    def __init__(self, frames: np.ndarray, stances: np.ndarray, states: int) -> None:
        self.cycle = Cycle(states)
        self.exemplars = np.tile(frames.mean(axis=0), (states, 1))
        self._average(frames, stances)

    def distances(self, frames: np.ndarray) -> np.ndarray:
        return _distances(frames, self.exemplars)

    def refine(self, frames: Ragged, sharpness: float, rounds: int) -> None:
        """Viterbi's paths give new exemplars, and Baum-Welch new transitions, until the paths settle."""
        emitted, previous = -sharpness * self.distances(frames.values), np.zeros(0)
        for _ in range(rounds):
            stances = self.cycle.predict(emitted, frames.lengths)
            if np.array_equal(stances, previous):
                break
            self._average(frames.values, previous := stances)
            emitted = -sharpness * self.distances(frames.values)
            self.cycle.fit(emitted, frames.lengths)

    def _average(self, frames: np.ndarray, stances: np.ndarray) -> None:
        for state in np.unique(stances[stances >= 0]):
            self.exemplars[state] = frames[stances == state].mean(axis=0)


def shared_sharpness(misfits: np.ndarray) -> float:
    """One value for all classes, so that their likelihoods compare, from each frame's distance to its exemplar.

    A density of exp(-sharpness * distance) makes distances gamma-distributed with that rate: mean over variance.
    """
    return float(max(misfits.mean(), LEAST_VARIANCE) / max(misfits.var(), LEAST_VARIANCE))


def log_likelihoods(models: Sequence[StanceModel], frames: np.ndarray, sharpness: float) -> list[float]:
    """One sequence's under each model, by the forward algorithm."""
    emitted = -sharpness * _distances(frames, np.concatenate([model.exemplars for model in models]))
    return [model.cycle.forward(part) for model, part in zip(models, np.hsplit(emitted, len(models)), strict=True)]


def _distances(frames: np.ndarray, exemplars: np.ndarray) -> np.ndarray:
    """In float32, which is ample beside the noise of a silhouette. scikit-learn would convert both to float64."""
    squares = np.vecdot(frames, frames)[:, None] + np.vecdot(exemplars, exemplars) - 2 * (frames @ exemplars.T)
    return np.sqrt(squares.clip(0), dtype=float)
