"""One class's HMM. A state emits a frame with a likelihood of exp(-sharpness * distance from its exemplar)."""

from collections.abc import Sequence

import numpy as np

from gpu_topsig.columns import Ragged
from gpu_topsig.gait.baselines import markov

LEAST_VARIANCE = 1e-3


class StanceModel:
    """A ring of states, each of which has an exemplar: the mean of its frames.

    It starts from `frames` (frame, pixel) and the state of each, which is -1 for none.
    A state with no frame gets the mean of them all.
    """

    def __init__(self, frames: np.ndarray, stances: np.ndarray, states: int) -> None:
        self.transitions = markov.ring(states)
        self.exemplars = np.tile(frames.mean(axis=0), (states, 1))
        self._update_exemplars(frames, stances)

    def distances(self, frames: np.ndarray) -> np.ndarray:
        """The distances (frame, state) from frames to the exemplars."""
        return _distances(frames, self.exemplars)

    def refine(self, sequences: Ragged, sharpness: float, rounds: int) -> None:
        """Take new exemplars from Viterbi's paths, and new transitions from Baum-Welch, until the paths settle."""
        emitted = self._emitted(sequences, sharpness)
        previous = np.zeros(0)
        for _ in range(rounds):
            stances = np.concatenate([markov.likeliest_path(sequence, self.transitions) for sequence in emitted])
            if np.array_equal(stances, previous):
                break
            self._update_exemplars(sequences.values, stances)
            emitted = self._emitted(sequences, sharpness)
            self.transitions = markov.reestimate(emitted, self.transitions)
            previous = stances

    def _emitted(self, sequences: Ragged, sharpness: float) -> Ragged:
        """Each sequence's log-likelihoods (frame, state)."""
        return Ragged(-sharpness * self.distances(sequences.values), sequences.offsets)

    def _update_exemplars(self, frames: np.ndarray, stances: np.ndarray) -> None:
        for state in np.unique(stances[stances >= 0]):
            self.exemplars[state] = frames[stances == state].mean(axis=0)


def shared_sharpness(distances: np.ndarray) -> float:
    """One sharpness for all classes, so that their likelihoods compare, from each frame's distance to its exemplar.

    A density of exp(-sharpness * distance) makes distances gamma-distributed with that rate: mean over variance.
    """
    mean = max(distances.mean(), LEAST_VARIANCE)
    variance = max(distances.var(), LEAST_VARIANCE)
    return float(mean / variance)


def log_likelihoods(models: Sequence[StanceModel], frames: np.ndarray, sharpness: float) -> list[float]:
    """The log-likelihood of one sequence's `frames` under each model."""
    exemplars = np.concatenate([model.exemplars for model in models])
    emitted = -sharpness * _distances(frames, exemplars)
    by_model = np.hsplit(emitted, len(models))
    return [markov.log_likelihood(part, model.transitions) for model, part in zip(models, by_model, strict=True)]


def _distances(frames: np.ndarray, exemplars: np.ndarray) -> np.ndarray:
    """Euclidean distances in float32, which is ample for silhouettes. scikit-learn would convert both to float64."""
    squares = np.vecdot(frames, frames)[:, None] + np.vecdot(exemplars, exemplars) - 2 * (frames @ exemplars.T)
    return np.sqrt(squares.clip(0), dtype=float)
