"""The gait energy image: a sequence's mean aligned frame."""

from collections.abc import Sequence

import numpy as np

from gpu_topsig.columns import Columns, dense
from gpu_topsig.gait.baselines.frames import FULL, FrameMatcher, FrameOptions, aligned_frames
from gpu_topsig.recognition.matchers.base import DistanceMatcher, class_means
from gpu_topsig.recognition.matchers.learned import Learned


class ImageMatcher(FrameMatcher[FrameOptions], DistanceMatcher):
    """Its prepared rows are "vectors": an image (row, column) from 0 to 1."""

    parts: Sequence[str] = ("image",)

    def prepare(self, stored: Columns) -> Columns:
        images = [frames.mean(axis=0) / FULL for frames in aligned_frames(stored, self.options)]
        return {"vectors": np.array(images, np.float32)}

    def mirror(self, prepared: Columns) -> Columns:
        return {"vectors": dense(prepared["vectors"])[..., ::-1]}

    def templates(self, gallery: Columns, classes: np.ndarray) -> Columns:
        return {"vectors": class_means(dense(gallery["vectors"]), classes)}


class EnergyImage(ImageMatcher):
    """The Euclidean distance between energy images."""

    name = "gei"

    def encode(self, prepared: Columns) -> Columns:
        images = dense(prepared["vectors"])
        return {"pixels": images.reshape(len(images), -1).astype(float)}

    def distances(self, first: Columns, second: Columns) -> np.ndarray:
        from sklearn.metrics import euclidean_distances

        return euclidean_distances(first["pixels"], second["pixels"])

    def shares(self, probe: Columns, rows: Columns) -> np.ndarray:
        differences = dense(rows["pixels"]) - dense(probe["pixels"])
        return np.linalg.norm(differences, axis=1, keepdims=True)


class LearnedEnergyImage(ImageMatcher, Learned):
    """Energy images under the metric that `learned` gives signatures, so that the two features compare fairly."""

    name = "gei-learned"
