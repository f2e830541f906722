"""The gait energy image: a sequence's mean aligned frame."""

from collections.abc import Sequence

import numpy as np

from gpu_topsig.columns import Columns, dense
from gpu_topsig.gait.baselines.frames import FULL, FrameMatcher, FrameOptions, aligned_frames
from gpu_topsig.gait.baselines.maps import MapMatcher
from gpu_topsig.gait.body_grid import GRID_COLUMNS, GRID_ROWS, BodyGrid
from gpu_topsig.gait.matchers.band_learning import LearnedBandMatcher
from gpu_topsig.recognition.matchers.base import DistanceMatcher, class_means
from gpu_topsig.recognition.matchers.learned import Learned

FINENESS = 2  # the pixels of an energy image along each side of a cell of the body's grid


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


class LearnedEnergyImage(LearnedBandMatcher, MapMatcher):
    """Energy images under the learner that located signatures have, so that the two compare fairly."""

    name = "gei-learned"

    def map_of(self, stack: np.ndarray, grid: BodyGrid) -> np.ndarray:
        """The image, with the pixels that lie one above the other in a cell as its channels."""
        import cv2

        pixel = grid.cell_size / FINENESS  # in the stack's rows
        image = cv2.GaussianBlur(stack.mean(axis=0, dtype=np.float32), (0, 0), pixel / 3)
        top, left = grid.corner(0)
        # OpenCV puts whole coordinates at the middles of pixels.
        to_stack = np.array([[pixel, 0, left + (pixel - 1) / 2], [0, pixel, top + (pixel - 1) / 2]])
        size = FINENESS * GRID_COLUMNS, FINENESS * GRID_ROWS
        image = cv2.warpAffine(image, to_stack, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        return image.reshape(GRID_ROWS, FINENESS, -1).transpose(0, 2, 1)

    def mirrored_channels(self) -> Sequence[int]:
        return range(FINENESS)


class SavedEnergyImage(ImageMatcher, Learned):
    """Version 1 of `gei-learned`, which learned from the whole image. It reads the files that were saved from it."""

    name = "gei-learned"
