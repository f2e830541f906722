"""The textbook algorithms for a hidden Markov model (Rabiner 1989), in logarithms.

`emitted` holds one sequence's log-likelihoods (frame, state). `transitions` holds the chances (from, to) of each step.
Every state is equally likely to come first.
"""

import math

import numpy as np

from gpu_topsig.backend.kernels import kernel, step
from gpu_topsig.columns import Ragged


def ring(states: int) -> np.ndarray:
    """The transitions of states in a ring, each of which is as likely to stay as to move to the next."""
    stay = np.eye(states)
    move = np.roll(stay, 1, axis=1)
    return (stay + move) / 2


def log_likelihood(emitted: np.ndarray, transitions: np.ndarray) -> float:
    """The log of the sequence's likelihood, summed over every path by the forward algorithm."""
    forward = _forward(np.ascontiguousarray(emitted), transitions)
    return np.logaddexp.reduce(forward[-1])


def likeliest_path(emitted: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """The state of each frame on the likeliest path, by Viterbi's algorithm."""
    return _viterbi(np.ascontiguousarray(emitted), transitions)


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
def _viterbi(emitted: np.ndarray, transitions: np.ndarray) -> np.ndarray:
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
