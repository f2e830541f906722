"""For each class, a cyclic HMM over exemplar stances (Shiripova and Myasnikov 2018, section 2.2)."""

from dataclasses import dataclass

import numpy as np

from gpu_topsig.columns import Columns, Ragged, ragged
from gpu_topsig.gait.baselines.frames import FrameMatcher, FrameOptions, flatten
from gpu_topsig.gait.baselines.hmm import StanceModel, log_likelihoods, shared_sharpness
from gpu_topsig.methods.parameters import parameter
from gpu_topsig.recognition.matchers.base import Gallery, Nearest

MEDIAN_FRAMES = 3
SHORTEST_CYCLE = 6  # frames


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
        frames = ragged(gallery["frames"])
        class_numbers = np.arange(classes.max() + 1)
        models = []
        distances = []
        for number in class_numbers:
            sequences = _flattened(frames[classes == number])
            model = _first_model(sequences, self.options.states)
            models.append(model)
            distances.append(model.distances(sequences.values).min(axis=1))

        sharpness = shared_sharpness(np.concatenate(distances))
        for number, model in enumerate(models):
            # Flattened again, since the floats of every class at once would take four times the gallery's memory.
            sequences = _flattened(frames[classes == number])
            model.refine(sequences, sharpness, self.options.rounds)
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
    troughs, _ = find_peaks(-filtered, distance=SHORTEST_CYCLE, prominence=filtered.std() / 2)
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


def _first_model(sequences: Ragged, states: int) -> StanceModel:
    stances = [first_stances(frames.sum(axis=1), states) for frames in sequences]
    return StanceModel(sequences.values, np.concatenate(stances), states)


def _flattened(sequences: Ragged) -> Ragged:
    return Ragged(flatten(sequences.values), sequences.offsets)
