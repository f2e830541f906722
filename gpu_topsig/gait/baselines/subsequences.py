"""Subsequences of frames, reduced by PCA and classified by an SVM (Shiripova and Myasnikov 2018, section 2.1)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpu_topsig.columns import Columns, Ragged, bounded_spans
from gpu_topsig.errors import InputError
from gpu_topsig.gait.baselines.frames import FrameMatcher, FrameOptions, flatten
from gpu_topsig.recognition.matchers.base import Gallery

MAX_CLASSES = 1_000  # the SVM has a machine for each pair of classes
BLOCK_VALUES = 1 << 26  # the most numbers expanded at a time, and so the most that the PCA is fitted on


@dataclass(frozen=True)
class SubsequenceOptions(FrameOptions):
    height: int = 32
    length: int = 12  # frames: about one step
    step: int = 2
    max_shift: int | None = None  # the latest frame that a subsequence may start on
    components: int = 64
    kernel: str = "rbf"
    penalty: float = 10.0  # the SVM's C

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("length", "step", "components"):
            self.require_range(name, 1, 256)
        if self.max_shift is not None:
            self.require_range("max_shift", 0, 1_000_000)
        self.require_choice("kernel", ("rbf", "linear"))
        self.require_range("penalty", 1e-6, 1e6)


class SubsequenceSvm(FrameMatcher):
    """A class's distance is the number of rivals that beat it, averaged over the probe's subsequences."""

    name = "pca-svm"
    Options = SubsequenceOptions

    def enrol(self, gallery: Columns, classes: np.ndarray, nearest: str) -> Gallery:
        from sklearn.decomposition import PCA
        from sklearn.svm import SVC

        count, frames, options = classes.max() + 1, gallery["frames"], self.options
        if count > MAX_CLASSES:
            raise InputError(f"{self.name} tells at most {MAX_CLASSES:,} classes apart, not {count:,}.")
        if count == 1:
            return Gallery(np.arange(1), None)
        picks = subsequences(frames, options)
        size = options.length * frames.values[0].size
        stride = -(-len(picks.values) * size // BLOCK_VALUES)
        sample = flatten(frames.values[picks.values[::stride]])
        pca = PCA(min(options.components, *sample.shape), svd_solver="randomized", iterated_power=2, random_state=0)
        pca.set_params(copy=False).fit(sample)
        # Balanced, so that a class is not favoured for having longer sequences.
        svm = SVC(C=options.penalty, kernel=options.kernel, class_weight="balanced")
        svm.fit(_reduce(pca, frames.values, picks.values), classes.repeat(picks.lengths))
        return Gallery(np.arange(count), (pca, svm))

    def score(self, gallery: Gallery, probes: Columns) -> np.ndarray:
        frames, count = probes["frames"], len(gallery.classes)
        if count == 1:
            return np.zeros((len(frames), 1))
        (pca, svm), picks = gallery.model, subsequences(frames, self.options)
        reduced = _reduce(pca, frames.values, picks.values)
        spans = bounded_spans(np.full(len(reduced), count**2), BLOCK_VALUES)
        wins = np.concatenate([svm.decision_function(reduced[span]) for span in spans])
        if count == 2:  # scikit-learn then gives a margin, where otherwise it gives each class's wins
            wins = (1 + np.tanh(wins)[:, None] * [-1, 1]) / 2
        return count - 1 - np.add.reduceat(wins, picks.offsets[:-1]) / picks.lengths[:, None]


def subsequences(frames: Ragged, options: SubsequenceOptions) -> Ragged:
    """For each sequence, indices (subsequence, frame) into `frames.values`. One too short is repeated to fill one."""
    last_starts = (frames.lengths - options.length).clip(0, options.max_shift)
    picks = [
        first + (np.arange(0, last + 1, options.step)[:, None] + np.arange(options.length)) % length
        for first, length, last in zip(frames.offsets[:-1], frames.lengths, last_starts, strict=True)
    ]
    return Ragged.from_rows(picks)


def _reduce(pca: Any, frames: np.ndarray, picks: np.ndarray) -> np.ndarray:
    spans = bounded_spans(np.full(len(picks), pca.n_features_in_), BLOCK_VALUES)
    return np.concatenate([pca.transform(flatten(frames[picks[span]])) for span in spans])
