"""Works out how the camera has moved, by following corners of the scene from a key frame."""

import math

import cv2
import numpy as np

from gpu_topsig.geometry.boxes import Box
from gpu_topsig.readers.video.frames import IDENTITY, moved_box, placing, warp

CELLS = 70  # each gives at most one corner, so that a person's busy clothes cannot outvote the scene
LEAST_CORNER = 1e-5  # in the units of `cv2.cornerMinEigenVal`
LEAST_AGREEING = 12  # corners
AGREEMENT = 0.6  # pixels
STILL = 0.2  # pixels that the camera may move unnoticed
FARTHEST = 0.15  # of the picture's size, before a new key frame is taken
PATIENCE = 8  # frames that cannot be matched, as in a flash, before a new key frame is taken
CLEAR_SLOPE = 16  # levels across a corner that is more than noise
PATCH = 11  # the side of the patch around a corner, in pixels


class Steadier:
    """Is given small pictures in turn, and says where each lies in the scene. The first one lays the scene out."""

    def __init__(self) -> None:
        self._key: _KeyFrame | None = None
        self._key_to_scene = IDENTITY
        self._from_key = IDENTITY  # to the latest picture
        self._failures = 0
        self.unmatched = 0  # how many pictures could not be matched, though there was scenery to go by

    def place(self, picture: np.ndarray) -> np.ndarray:
        """The matrix from this RGB picture's points to the scene's."""
        grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        self._key = self._key or _KeyFrame(grey)
        from_key = self._key.find_in(grey, self._from_key)
        self._failures = self._failures + 1 if from_key is None else 0
        if from_key is None:
            self.unmatched += self._key.has_scenery
        else:
            self._from_key = from_key
        if self._from_key is IDENTITY and self._failures < PATIENCE:
            return self._key_to_scene
        to_scene = self._key_to_scene @ np.linalg.inv(self._from_key)
        if self._failures >= PATIENCE or _farthest_move(self._from_key, grey.shape) > FARTHEST * max(grey.shape):
            self._key = _KeyFrame(grey)
            self._key_to_scene = to_scene
            self._from_key = IDENTITY
            self._failures = 0
        return to_scene


class _KeyFrame:
    def __init__(self, grey: np.ndarray) -> None:
        self.grey = grey
        self.brightness = _brightness(grey)
        self.corners = _corners(grey)
        self.slope = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        columns, rows = self.corners.astype(int).T
        self.has_scenery = _span_picture(self.corners[self.slope[rows, columns] > CLEAR_SLOPE], grey.shape)

    def find_in(self, grey: np.ndarray, guess: np.ndarray) -> np.ndarray | None:
        """The matrix from the key frame's points to another picture's, or None if they cannot be matched."""
        if len(self.corners) < LEAST_AGREEING:
            return None
        grey = cv2.convertScaleAbs(grey, alpha=self.brightness / _brightness(grey))
        if guess is not IDENTITY:
            grey = warp(grey, guess, grey.shape, extend=True)
        elif self._is_unmoved(grey):
            return guess
        correction = self._match(grey)
        if correction is None:
            return None
        return guess if _farthest_move(correction, grey.shape) < STILL else guess @ correction

    def _is_unmoved(self, grey: np.ndarray) -> bool:
        """A quick test, which spares a camera on a tripod the matching."""
        columns, rows = self.corners.astype(int).T
        change = cv2.blur(cv2.absdiff(grey, self.grey), (3, 3))[rows, columns]
        return bool((change <= 1 + STILL / 3 * self.slope[rows, columns]).mean() > 0.6)

    def _match(self, grey: np.ndarray) -> np.ndarray | None:
        found, is_found, _ = cv2.calcOpticalFlowPyrLK(
            self.grey, grey, self.corners, self.corners.copy(), winSize=(PATCH, PATCH), maxLevel=2
        )
        kept = is_found.ravel() == 1
        if kept.sum() < LEAST_AGREEING:
            return None
        corners = self.corners[kept]
        matrix, agrees = cv2.findHomography(corners, found[kept], cv2.RANSAC, AGREEMENT, maxIters=100)
        if matrix is None or 3 * agrees.sum() < len(corners):
            return None
        is_modest = _farthest_move(matrix, grey.shape) < 2 * FARTHEST * max(grey.shape)
        if not is_modest or not _span_picture(corners[agrees.ravel() == 1], grey.shape):
            return None
        return placing(0.5, 0.5) @ matrix @ placing(-0.5, -0.5)


def _span_picture(corners: np.ndarray, shape: tuple[int, ...]) -> bool:
    """Before a bare wall the only corners are the person's, and they are few or close together."""
    return len(corners) >= LEAST_AGREEING and bool((np.ptp(corners, axis=0) > (shape[1] / 2, shape[0] / 4)).all())


def _brightness(grey: np.ndarray) -> float:
    return 1 + cv2.mean(grey)[0]


def _corners(grey: np.ndarray) -> np.ndarray:
    """The best corner (column, row) in each cell of a grid, if it has one."""
    strength = cv2.cornerMinEigenVal(grey, 5)
    side = max(4, round(math.sqrt(grey.size / CELLS)))
    margin = PATCH // 2
    corners = []
    for top in range(margin, grey.shape[0] - 2 * margin, side):
        for left in range(margin, grey.shape[1] - 2 * margin, side):
            cell = strength[:-margin, :-margin][top : top + side, left : left + side]
            _, best, _, (column, row) = cv2.minMaxLoc(cell)
            if best > LEAST_CORNER:
                corners.append((left + column, top + row))
    return np.array(corners, np.float32).reshape(-1, 2)


def _farthest_move(matrix: np.ndarray, shape: tuple[int, ...]) -> float:
    """How far a matrix moves any edge of a picture, in pixels."""
    picture = Box.of_picture(shape)
    return max(abs(new - old) for new, old in zip(moved_box(picture, matrix), picture, strict=True))
