"""Subsequences of frames, reduced by PCA and classified by an SVM (Shiripova and Myasnikov 2018, section 2.1)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from gpu_topsig.columns import Columns, Ragged, bounded_spans, ragged
from gpu_topsig.errors import InputError
from gpu_topsig.gait.baselines.frames import HEIGHT_MEANING, HEIGHT_RANGE, FrameMatcher, FrameOptions, flatten
from gpu_topsig.methods.parameters import parameter
from gpu_topsig.recognition.matchers.base import Gallery, Nearest

if TYPE_CHECKING:
    from sklearn.decomposition import PCA
    from sklearn.svm import SVC


MAX_CLASSES = 1_000  # the SVM has a machine for each pair of classes
BLOCK_VALUES = 1 << 26  # the most numbers expanded at a time, and so the most that the PCA is fitted on


@dataclass(frozen=True)
class SubsequenceOptions(FrameOptions):
    """The options of the matcher `pca-svm`."""

    height: int = parameter(32, HEIGHT_MEANING, within=HEIGHT_RANGE)
    length: int = parameter(12, "The frames in a subsequence. The default is about one step.", within=(1, 256))
    step: int = parameter(2, "The frames from the start of one subsequence to that of the next.", within=(1, 256))
    max_shift: int | None = parameter(None, "The latest frame that a subsequence may start on.", within=(0, 1_000_000))
    components: int = parameter(64, "The number of principal components to keep.", within=(1, 256))
    kernel: Literal["rbf", "linear"] = parameter("rbf", "The SVM's kernel.")
    penalty: float = parameter(10.0, "The SVM's C.", within=(1e-6, 1e6))


class SubsequenceSvm(FrameMatcher[SubsequenceOptions]):
    """A class's distance is the number of rivals that beat it, averaged over the probe's subsequences."""

    name = "pca-svm"
    Options = SubsequenceOptions

    def enrol(self, gallery: Columns, classes: np.ndarray, nearest: Nearest) -> Gallery:
        from sklearn.svm import SVC

        class_count = classes.max() + 1
        if class_count > MAX_CLASSES:
            raise InputError(f"{self.name} tells at most {MAX_CLASSES:,} classes apart, not {class_count:,}.")
        if class_count == 1:
            return Gallery(np.arange(1), None)

        frames = ragged(gallery["frames"])
        indices = subsequences(frames, self.options)
        pca = _fit_pca(frames.values, indices.values, self.options.components)
        reduced = _reduce(pca, frames.values, indices.values)
        # Balanced, so that a class is not favoured for having longer sequences.
        svm = SVC(C=self.options.penalty, kernel=self.options.kernel, class_weight="balanced")
        svm.fit(reduced, classes.repeat(indices.lengths))
        return Gallery(np.arange(class_count), (pca, svm))

    def score(self, gallery: Gallery, probes: Columns) -> np.ndarray:
        frames = ragged(probes["frames"])
        rivals = len(gallery.classes) - 1
        if rivals == 0:
            return np.zeros((len(frames), 1))

        pca, svm = gallery.model
        indices = subsequences(frames, self.options)
        wins = _wins(svm, _reduce(pca, frames.values, indices.values))
        mean_wins = np.add.reduceat(wins, indices.offsets[:-1]) / indices.lengths[:, None]
        return rivals - mean_wins


def subsequences(frames: Ragged, options: SubsequenceOptions) -> Ragged:
    """For each sequence, indices (subsequence, frame) into `frames.values`. One too short is repeated to fill one."""
    last_starts = (frames.lengths - options.length).clip(0, options.max_shift)
    indices = []
    for offset, length, last_start in zip(frames.offsets[:-1], frames.lengths, last_starts, strict=True):
        starts = np.arange(0, last_start + 1, options.step)
        positions = starts[:, None] + np.arange(options.length)
        indices.append(offset + positions % length)
    return Ragged.from_rows(indices)


def _fit_pca(frames: np.ndarray, indices: np.ndarray, components: int) -> PCA:
    """Fit a PCA on evenly spaced subsequences, as many as `BLOCK_VALUES` allows."""
    from sklearn.decomposition import PCA

    all_values = indices.size * frames[0].size
    spacing = math.ceil(all_values / BLOCK_VALUES)
    sample = flatten(frames[indices[::spacing]])
    components = min(components, *sample.shape)
    pca = PCA(components, copy=False, svd_solver="randomized", iterated_power=2, random_state=0)
    return pca.fit(sample)


def _reduce(pca: PCA, frames: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """The principal components (subsequence, component) of the subsequences that `indices` picks."""
    spans = bounded_spans(np.full(len(indices), pca.n_features_in_), BLOCK_VALUES)
    return np.concatenate([pca.transform(flatten(frames[indices[span]])) for span in spans])


def _wins(svm: SVC, reduced: np.ndarray) -> np.ndarray:
    """For each (subsequence, class), the number of rivals that the class beats."""
    class_count = len(svm.classes_)
    spans = bounded_spans(np.full(len(reduced), class_count**2), BLOCK_VALUES)
    decisions = np.concatenate([svm.decision_function(reduced[span]) for span in spans])
    if class_count > 2:
        return decisions
    # For two classes, scikit-learn gives the margin by which the second wins.
    lead = np.tanh(decisions)
    return np.column_stack([1 - lead, 1 + lead]) / 2
