"""A calibrated camera, in OpenCV's model."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

COEFFICIENTS = 12  # of distortion: k1 k2 p1 p2 k3 k4 k5 k6 s1 s2 s3 s4


@dataclass(frozen=True)
class Camera:
    """A calibrated camera. The centres of its pixels are at whole numbers."""

    name: str  # for messages, and of its folder in a recording
    # (3, 4), from the world to the camera's own axes: rightward, downward and forward.
    # A bare projection matrix is a pose with the default `intrinsics`.
    pose: np.ndarray
    shape: tuple[int, int]  # the rows and the columns of its pictures
    intrinsics: np.ndarray = field(default_factory=lambda: np.eye(3))  # from its own axes to pixels
    distortion: np.ndarray = field(default_factory=lambda: np.zeros(COEFFICIENTS))

    @cached_property
    def projection(self) -> np.ndarray:
        """The matrix (3, 4) from the world to pixels, ignoring distortion. Its last row gives depth."""
        return self.intrinsics @ self.pose / np.linalg.norm(self.pose[2, :3])

    @property
    def centre(self) -> np.ndarray:
        """Where the camera is in the world, with shape (3,)."""
        return -np.linalg.solve(self.pose[:, :3], self.pose[:, 3])

    @cached_property
    def picture_axes(self) -> np.ndarray:
        """The directions (2, 3) in the world of the picture's right and bottom, each as long as the focal length."""
        column_and_row = self.projection[:2, :3]
        forward = self.projection[2, :3]
        return column_and_row - np.outer(column_and_row @ forward, forward)

    @property
    def focal_length(self) -> float:
        """How many pixels wide a unit of length seems at a depth of one unit."""
        return float(np.linalg.norm(self.picture_axes[0]))
