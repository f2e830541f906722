"""For each class, a cyclic HMM over exemplar stances (Shiripova and Myasnikov 2018, section 2.2)."""

from dataclasses import dataclass

import numpy as np

from gpu_topsig.columns import Columns, Ragged
from gpu_topsig.gait.baselines.frames import FrameMatcher, FrameOptions, flatten
from gpu_topsig.recognition.matchers.base import Gallery

MEDIAN_FRAMES = 3
SHORTEST_CYCLE = 6  # frames


@dataclass(frozen=True)
class StanceOptions(FrameOptions):
    states: int = 6
    rounds: int = 5  # of Viterbi and Baum-Welch, at most

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_range("states", 2, 64)
        self.require_range("rounds", 0, 100)


class StanceHmm(FrameMatcher):
    """The distance is minus the probe's log-likelihood for each frame, in the units of the distance between frames."""

    name = "hmm"
    Options = StanceOptions

    def enrol(self, gallery: Columns, classes: np.ndarray, nearest: str) -> Gallery:
        from gpu_topsig.gait.baselines.hmm import StanceModel, shared_sharpness

        count, states = classes.max() + 1, self.options.states

        def members(number: int) -> Ragged:
            frames = gallery["frames"][classes == number]
            return Ragged(flatten(frames.values), frames.offsets)

        models, misfits = [], []
        for frames in map(members, range(count)):
            stances = np.concatenate([first_stances(sequence.sum(axis=1), states) for sequence in frames])
            models.append(StanceModel(frames.values, stances, states))
            misfits.append(models[-1].distances(frames.values).min(axis=1))
        sharpness = shared_sharpness(np.concatenate(misfits))
        for number, model in enumerate(models):
            model.refine(members(number), sharpness, self.options.rounds)
        return Gallery(np.arange(count), (models, sharpness))

    def score(self, gallery: Gallery, probes: Columns) -> np.ndarray:
        from gpu_topsig.gait.baselines.hmm import log_likelihoods

        models, sharpness = gallery.model
        found = np.array([log_likelihoods(models, flatten(frames), sharpness) for frames in probes["frames"]])
        return -found / (sharpness * probes["frames"].lengths[:, None])


def cycle_bounds(masses: np.ndarray) -> np.ndarray:
    """The frames where the filtered mass is least, as the legs pass each other. Ripples do not count."""
    from scipy.ndimage import median_filter
    from scipy.signal import find_peaks

    filtered = median_filter(masses.astype(float), MEDIAN_FRAMES, mode="nearest")
    return find_peaks(-filtered, distance=SHORTEST_CYCLE, prominence=filtered.std() / 2)[0]


def first_stances(masses: np.ndarray, states: int) -> np.ndarray:
    """Each frame's state when every cycle is cut into equal intervals, or -1 outside whole cycles.

    A sequence with no whole cycle is taken for one.
    """
    bounds = cycle_bounds(masses)
    if len(bounds) < 2:
        bounds = np.array([0, len(masses)])
    stances = np.full(len(masses), -1)
    stances[bounds[0] : bounds[-1]] = np.concatenate([np.arange(span) * states // span for span in np.diff(bounds)])
    return stances
