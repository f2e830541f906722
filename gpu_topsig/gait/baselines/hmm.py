"""For each class, a cyclic hidden Markov model over exemplar stances (Shiripova and Myasnikov 2018, section 2.2).

A state emits a frame with a likelihood of exp(-sharpness * distance from its exemplar).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.columns import Columns, Ragged, ragged
from gpu_topsig.gait.baselines.frames import FrameMatcher, FrameOptions, flatten
from gpu_topsig.methods.parameters import parameter
from gpu_topsig.recognition.matchers.base import Gallery, Nearest

MIN_VARIANCE = 1e-3
MEDIAN_FRAMES = 3  # over which the figure's mass is filtered
MIN_CYCLE = 6  # frames


@dataclass(frozen=True)
class StanceOptions(FrameOptions):
    """The options of the matcher `hmm`."""

    states: int = parameter(6, "The number of stances in a cycle.", within=(2, 64))
    rounds: int = parameter(5, "The most rounds of Viterbi and Baum-Welch.", within=(0, 100))


class StanceHmm(FrameMatcher[StanceOptions]):
    """The distance is minus the probe's log-likelihood for each frame, in the units of the distance between frames."""

    name = "hmm"
    Options = StanceOptions

    def enrol(self, gallery: Columns, classes: np.ndarray, nearest: Nearest) -> Gallery:
        def flattened(number: int) -> Ragged:
            """One class's floats. Those of every class at once would take four times the gallery's memory."""
            frames = ragged(gallery["frames"])[classes == number]
            return Ragged(flatten(frames.values), frames.offsets)

        class_numbers = np.arange(classes.max() + 1)
        models = []
        distances = []
        for number in class_numbers:
            sequences = flattened(number)
            stances = [first_stances(sequence.sum(axis=1), self.options.states) for sequence in sequences]
            model = StanceModel(sequences.values, np.concatenate(stances), self.options.states)
            models.append(model)
            distances.append(_distances(sequences.values, model.exemplars).min(axis=1))

        sharpness = shared_sharpness(np.concatenate(distances))
        for number, model in enumerate(models):
            model.refine(flattened(number), sharpness, self.options.rounds)
        return Gallery(class_numbers, (models, sharpness))

    def score(self, gallery: Gallery, probes: Columns) -> np.ndarray:
        models, sharpness = gallery.model
        sequences = ragged(probes["frames"])
        likelihoods = np.array([log_likelihoods(models, flatten(frames), sharpness) for frames in sequences])
        return -likelihoods / (sharpness * sequences.lengths[:, None])


def cycle_bounds(masses: np.ndarray) -> np.ndarray:
    """The frames where the filtered mass is least, as the legs pass each other. Ripples do not count."""
    from scipy.ndimage import median_filter
    from scipy.signal import find_peaks

    filtered = median_filter(masses.astype(float), MEDIAN_FRAMES, mode="nearest")
    troughs, _ = find_peaks(-filtered, distance=MIN_CYCLE, prominence=filtered.std() / 2)
    return troughs


def first_stances(masses: np.ndarray, states: int) -> np.ndarray:
    """Each frame's state when every cycle is cut into equal intervals, or -1 outside whole cycles.

    A sequence with no whole cycle is taken for one.
    """
    bounds = cycle_bounds(masses)
    if len(bounds) < 2:
        bounds = np.array([0, len(masses)])
    cycles = [np.arange(length) * states // length for length in np.diff(bounds)]
    stances = np.full(len(masses), -1)
    stances[bounds[0] : bounds[-1]] = np.concatenate(cycles)
    return stances


class StanceModel:
    """A ring of states, each of which has an exemplar: the mean of its frames.

    It starts from `frames` (frame, pixel) and the state of each, which is -1 for none.
    A state with no frame gets the mean of them all.
    """

    def __init__(self, frames: np.ndarray, stances: np.ndarray, states: int) -> None:
        self.transitions = ring(states)
        self.exemplars = np.tile(frames.mean(axis=0), (states, 1))
        self._update_exemplars(frames, stances)

    def refine(self, sequences: Ragged, sharpness: float, rounds: int) -> None:
        """Take new exemplars from Viterbi's paths, and new transitions from Baum-Welch, until the paths settle."""
        emitted = self._emitted(sequences, sharpness)
        previous = np.zeros(0)
        for _ in range(rounds):
            stances = np.concatenate([likeliest_path(sequence, self.transitions) for sequence in emitted])
            if np.array_equal(stances, previous):
                break
            self._update_exemplars(sequences.values, stances)
            emitted = self._emitted(sequences, sharpness)
            self.transitions = reestimate(emitted, self.transitions)
            previous = stances

    def _emitted(self, sequences: Ragged, sharpness: float) -> Ragged:
        """Each sequence's log-likelihoods (frame, state)."""
        return Ragged(-sharpness * _distances(sequences.values, self.exemplars), sequences.offsets)

    def _update_exemplars(self, frames: np.ndarray, stances: np.ndarray) -> None:
        for state in np.unique(stances[stances >= 0]):
            self.exemplars[state] = frames[stances == state].mean(axis=0)


def shared_sharpness(distances: np.ndarray) -> float:
    """One sharpness for all classes, so that their likelihoods compare, from each frame's distance to its exemplar.

    A density of exp(-sharpness * distance) makes distances gamma-distributed with that rate: mean over variance.
    """
    mean = max(distances.mean(), MIN_VARIANCE)
    variance = max(distances.var(), MIN_VARIANCE)
    return float(mean / variance)


def log_likelihoods(models: Sequence[StanceModel], frames: np.ndarray, sharpness: float) -> list[float]:
    """The log-likelihood of one sequence's `frames` under each model."""
    exemplars = np.concatenate([model.exemplars for model in models])
    emitted = -sharpness * _distances(frames, exemplars)
    by_model = np.hsplit(emitted, len(models))
    return [log_likelihood(part, model.transitions) for model, part in zip(models, by_model, strict=True)]


def _distances(frames: np.ndarray, exemplars: np.ndarray) -> np.ndarray:
    """Euclidean distances in float32, which is ample for silhouettes. scikit-learn would convert both to float64."""
    squares = np.vecdot(frames, frames)[:, None] + np.vecdot(exemplars, exemplars) - 2 * (frames @ exemplars.T)
    return np.sqrt(squares.clip(0), dtype=float)


# The textbook algorithms (Rabiner 1989), in logarithms. `emitted` holds one sequence's log-likelihoods (frame, state),
# and `transitions` the chances (from, to) of each step. Every state is equally likely to come first.


def ring(states: int) -> np.ndarray:
    """The transitions of states in a ring, each of which is as likely to stay as to move to the next."""
    stay = np.eye(states)
    return (stay + np.roll(stay, 1, axis=1)) / 2


def log_likelihood(emitted: np.ndarray, transitions: np.ndarray) -> float:
    """The log of the sequence's likelihood, summed over every path by the forward algorithm."""
    return np.logaddexp.reduce(_forward(np.ascontiguousarray(emitted), transitions)[-1])


def reestimate(sequences: Ragged, transitions: np.ndarray) -> np.ndarray:
    """The transitions after one round of Baum-Welch, from the `emitted` of each of the `sequences`."""
    counts = sum(_expected_steps(emitted, transitions) for emitted in sequences)
    # One is added to each count, so that no step that is possible is ever ruled out.
    counts = np.where(transitions > 0, counts + 1, 0)
    return counts / counts.sum(axis=1, keepdims=True)


def _expected_steps(emitted: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """How often the sequence is expected to have taken each step (from, to)."""
    forward = _forward(emitted, transitions)
    backward = _backward(emitted, transitions)
    total = np.logaddexp.reduce(forward[-1])
    sources, targets = np.nonzero(transitions)
    before = forward[:-1, sources]
    after = (emitted + backward)[1:, targets]
    chances = transitions[sources, targets] * np.exp(before + after - total)
    counts = np.zeros_like(transitions)
    counts[sources, targets] = chances.sum(axis=0)
    return counts


@kernel
def _forward(emitted: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """For each (frame, state), the log-likelihood of the frames up to that one, ending in that state."""
    frames, states = emitted.shape
    log_steps = np.log(transitions)
    forward = np.empty((frames, states))
    for state in range(states):
        forward[0, state] = emitted[0, state] - math.log(states)
    for frame in range(1, frames):
        for state in range(states):
            arriving = _log_dot(forward[frame - 1], log_steps[:, state])
            forward[frame, state] = arriving + emitted[frame, state]
    return forward


@kernel
def _backward(emitted: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """For each (frame, state), the log-likelihood of the later frames, given that state."""
    frames, states = emitted.shape
    log_steps = np.log(transitions)
    backward = np.zeros((frames, states))
    for frame in range(frames - 2, -1, -1):
        later = emitted[frame + 1] + backward[frame + 1]
        for state in range(states):
            backward[frame, state] = _log_dot(log_steps[state], later)
    return backward


@kernel
def likeliest_path(emitted: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """The state of each frame on the likeliest path, by Viterbi's algorithm."""
    frames, states = emitted.shape
    log_steps = np.log(transitions)
    best = np.empty((frames, states))  # the log-likelihood of the likeliest path that ends there
    came_from = np.zeros((frames, states), np.int64)
    for state in range(states):
        best[0, state] = emitted[0, state] - math.log(states)
    for frame in range(1, frames):
        for state in range(states):
            source = _largest_sum(best[frame - 1], log_steps[:, state])
            came_from[frame, state] = source
            best[frame, state] = best[frame - 1, source] + log_steps[source, state] + emitted[frame, state]

    path = np.empty(frames, np.int64)
    path[-1] = best[-1].argmax()
    for frame in range(frames - 1, 0, -1):
        path[frame - 1] = came_from[frame, path[frame]]
    return path


@step
def _largest_sum(first: np.ndarray, second: np.ndarray) -> int:
    """The index at which `first + second` is largest. Of equals, it is the last."""
    largest = 0
    for index in range(1, len(first)):
        if first[index] + second[index] >= first[largest] + second[largest]:
            largest = index
    return largest


@step
def _log_dot(first: np.ndarray, second: np.ndarray) -> float:
    """The dot product of two vectors, where they and it are logarithms."""
    largest = _largest_sum(first, second)
    scale = first[largest] + second[largest]  # taken out, so that the sum cannot underflow
    total = 0.0
    for index in range(len(first)):
        total += math.exp(first[index] + second[index] - scale)
    return math.log(total) + scale
