"""Works out how the camera has moved and how its exposure has changed, by comparing frames with a key frame."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from gpu_topsig.masks.boxes import Box
from gpu_topsig.readers.video.frames import IDENTITY, moved_box, placing, warp

CORNERS = 60  # they are kept apart, so that a person's busy clothes cannot outvote the scene
LEAST_AGREEING = 12  # corners
AGREEMENT = 0.6  # pixels
STILL = 0.2  # pixels that the camera may move unnoticed
FARTHEST = 0.15  # of the picture's size, before a new key frame is taken
PATIENCE = 8  # frames that cannot be matched, as in a flash, before a new key frame is taken
EXPOSURE_STEP = 8  # exposure is judged from one row and column in so many


class Camera(NamedTuple):
    """Its state in one frame."""

    to_scene: np.ndarray  # the matrix from the picture's points to the scene's
    gains: np.ndarray  # of red, green and blue


class Steadier:
    """Is given small RGB pictures in turn. The `first` lays the scene out."""

    def __init__(self, first: np.ndarray) -> None:
        self._take_key(first, Camera(IDENTITY, np.ones(3)))

    def _take_key(self, picture: np.ndarray, camera: Camera) -> None:
        self._key = camera
        self._key_grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        self._key_levels = _levels(picture, IDENTITY)
        spacing = math.sqrt(self._key_grey.size / CORNERS / 2)
        self._corners = cv2.goodFeaturesToTrack(self._key_grey, CORNERS, 1e-3, spacing, blockSize=5)
        self._from_key = IDENTITY  # to the latest picture
        self._failures = 0

    def place(self, picture: np.ndarray) -> Camera:
        """The camera's state in the next picture."""
        ratios = (_levels(picture, self._from_key) / self._key_levels).reshape(-1, 3)
        gains = np.sort(ratios, axis=0)[len(ratios) // 2].astype(float)
        grey = cv2.convertScaleAbs(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), alpha=1 / gains.mean())
        correction = self._match(warp(grey, self._from_key, grey.shape, extend=True))
        self._failures = self._failures + 1 if correction is None else 0
        if correction is not None and _farthest_move(correction, grey.shape) > STILL:
            self._from_key = self._from_key @ correction
        camera = Camera(self._key.to_scene @ np.linalg.inv(self._from_key), self._key.gains * gains)
        if self._failures >= PATIENCE or _farthest_move(self._from_key, grey.shape) > FARTHEST * max(grey.shape):
            self._take_key(picture, camera)
        return camera

    def _match(self, grey: np.ndarray) -> np.ndarray | None:
        """The matrix from the key frame's points to this picture's, or None if they cannot be matched."""
        if self._corners is None or len(self._corners) < LEAST_AGREEING:
            return None
        found, _, _ = cv2.calcOpticalFlowPyrLK(
            self._key_grey, grey, self._corners, self._corners.copy(), winSize=(11, 11), maxLevel=2
        )
        if np.median(np.abs(found - self._corners).max(axis=2)) < STILL / 2:  # which spares a tripod the fitting
            return IDENTITY
        matrix, agrees = cv2.findHomography(self._corners, found, cv2.RANSAC, AGREEMENT, maxIters=100)
        if matrix is None or agrees.sum() < max(LEAST_AGREEING, len(found) / 3):
            return None
        # Before a bare wall the only corners are the person's, and they are close together.
        spans_picture = np.ptp(self._corners[agrees == 1][:, 0]) > grey.shape[1] / 2
        is_modest = _farthest_move(matrix, grey.shape) < 2 * FARTHEST * max(grey.shape)
        return placing(0.5, 0.5) @ matrix @ placing(-0.5, -0.5) if spans_picture and is_modest else None


def _levels(picture: np.ndarray, from_key: np.ndarray) -> np.ndarray:
    """A few of the pixels, where the key frame has them. None is 0, so that they can be divided by."""
    shape = [math.ceil(size / EXPOSURE_STEP) for size in picture.shape[:2]]
    return warp(picture, from_key @ placing(0, 0, EXPOSURE_STEP), tuple(shape), extend=True) + np.float32(1)


def _farthest_move(matrix: np.ndarray, shape: tuple[int, ...]) -> float:
    """How far a matrix moves any edge of a picture, in pixels."""
    picture = Box.of_picture(shape)
    return max(abs(new - old) for new, old in zip(moved_box(picture, matrix), picture, strict=True))
