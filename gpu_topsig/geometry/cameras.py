"""Calibrated cameras, in OpenCV's model, and the silhouettes that they recorded together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.polynomial.polynomial import polyval

from gpu_topsig.columns import Ragged

ROW, START, STOP = range(3)  # a run of foreground along a row
COEFFICIENTS = 12  # k1 k2 p1 p2 k3 k4 k5 k6 s1 s2 s3 s4
MAX_CAMERAS = 64


@dataclass(frozen=True)
class Camera:
    """`pose` takes the world to the lens, and `intrinsics` the lens to pixels, whose centres are whole numbers.

    A bare projection matrix is a pose with the default intrinsics.
    """

    name: str
    pose: np.ndarray  # (3, 4)
    shape: tuple[int, int]  # rows and columns
    intrinsics: np.ndarray = field(default_factory=lambda: np.eye(3))
    distortion: np.ndarray = field(default_factory=lambda: np.zeros(COEFFICIENTS))

    @cached_property
    def projection(self) -> np.ndarray:
        """The 3x4 matrix that ignores the lens, scaled so that its last row gives depth."""
        return self.intrinsics @ self.pose / np.linalg.norm(self.pose[2, :3])

    @property
    def centre(self) -> np.ndarray:
        return -np.linalg.solve(self.pose[:, :3], self.pose[:, 3])

    @cached_property
    def picture_axes(self) -> np.ndarray:
        """The directions in the world of the picture's right and bottom, each as long as the focal length."""
        across, forward = self.projection[:2, :3], self.projection[2, :3]
        return across - np.outer(across @ forward, forward)

    @cached_property
    def reach(self) -> float:
        """The tangent of the widest angle that the lens model holds for. Past it, far points fold into view."""
        if not self.distortion.any():
            return np.inf
        k1, k2, _, _, k3, k4, k5, k6 = self.distortion[:8]
        radii = np.geomspace(0.01, 20, 2000)
        bent = radii * polyval(radii**2, [1, k1, k2, k3]) / polyval(radii**2, [1, k4, k5, k6])
        rows, columns = self.shape
        corners = np.linalg.solve(self.intrinsics, [[0, columns, 0, columns], [0, 0, rows, rows], [1, 1, 1, 1]])
        beyond = (np.diff(bent) <= 0) | (bent[:-1] > 1.25 * np.hypot(*corners[:2]).max())
        return float(radii[beyond.argmax() if beyond.any() else -1])

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """The unit direction through each (column, row), ignoring the lens."""
        directions = np.linalg.solve(self.projection[:, :3], np.column_stack([pixels, np.ones(len(pixels))]).T).T
        return directions / np.linalg.norm(directions, axis=1, keepdims=True)

    def in_frame(self, to_world: np.ndarray) -> Camera:
        """The same camera, for coordinates that this 3x3 matrix takes to the present world's."""
        return replace(self, pose=np.column_stack([self.pose[:, :3] @ to_world, self.pose[:, 3]]))


@dataclass(frozen=True)
class Footage:
    """Each camera's silhouettes of the same frames, as runs, which stay small however speckled a mask is."""

    cameras: Sequence[Camera]
    runs: Sequence[Ragged]  # for each camera, a row of runs for each frame
    numbers: np.ndarray  # the frames' own numbers, ascending

    @classmethod
    def of_masks(cls, cameras: Sequence[Camera], masks: Sequence[Sequence[np.ndarray]]) -> Footage:
        """From booleans (camera, frame, row, column)."""
        runs = [Ragged.from_rows([runs_of(mask) for mask in frames]) for frames in masks]
        return cls(cameras, runs, np.arange(len(runs[0])))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, frames: slice | np.ndarray) -> Footage:
        return Footage(self.cameras, [runs[frames] for runs in self.runs], self.numbers[frames])

    @property
    def witnesses(self) -> np.ndarray:
        """For each frame, how many cameras show any foreground."""
        return np.sum([runs.lengths > 0 for runs in self.runs], axis=0)

    def sample(self, size: int = 8) -> Footage:
        """A few frames, evenly spread among those in which two cameras show something."""
        shown = np.flatnonzero(self.witnesses >= 2)
        return self[shown[:: max(1, -(-len(shown) // size))]]

    def without(self, camera: int) -> Footage:
        kept = [index for index in range(len(self.cameras)) if index != camera]
        return Footage([self.cameras[index] for index in kept], [self.runs[index] for index in kept], self.numbers)


def runs_of(mask: np.ndarray) -> np.ndarray:
    """(row, start, stop) for each run of a boolean picture, in reading order."""
    rows, columns = mask.shape
    padded = np.zeros(1 + rows * (columns + 1), bool)
    padded[1:].reshape(rows, -1)[:, :-1] = mask
    row, column = np.divmod(np.flatnonzero(padded[1:] != padded[:-1]), columns + 1)
    return np.column_stack([row[::2], column[::2], column[1::2]]).astype(np.int16)
