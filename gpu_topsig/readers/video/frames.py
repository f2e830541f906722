"""A frame as the decoder left it, from which any part can be taken at any size without converting the rest.

Places are given by 3 x 3 matrices, which take the points (across, down, 1) of one picture to those of another. Whole
numbers are the corners of pixels, as in `Box`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import cv2
import numpy as np

from gpu_topsig.masks.boxes import Box

SQUARE = np.ones((3, 3), np.uint8)
SMALL_PIXELS = 40_000  # enough to see where people are

Item = TypeVar("Item")


def placing(left: float, top: float, scale: float = 1, scale_down: float | None = None) -> np.ndarray:
    """The matrix that scales, across and down alike unless both are given, and then moves the origin to a point."""
    return np.array([[scale, 0, left], [0, scale_down or scale, top], [0, 0, 1]], float)


def warp(picture: np.ndarray, to_picture: np.ndarray, shape: tuple[int, ...], *, extend: bool = False) -> np.ndarray:
    """A new picture, whose points the matrix takes to the old one's. Beyond that it is 0, or its edges `extend`."""
    matrix = placing(-0.5, -0.5) @ to_picture @ placing(0.5, 0.5)  # OpenCV's whole numbers are the centres of pixels
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    border = cv2.BORDER_REPLICATE if extend else cv2.BORDER_CONSTANT
    if matrix[2, 0] == 0 and matrix[2, 1] == 0:
        return cv2.warpAffine(picture, matrix[:2] / matrix[2, 2], (shape[1], shape[0]), flags=flags, borderMode=border)
    return cv2.warpPerspective(picture, matrix, (shape[1], shape[0]), flags=flags, borderMode=border)


def contrast(picture: np.ndarray) -> np.ndarray:
    """The range of the levels around each pixel."""
    return cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, SQUARE)


def moved_box(box: Box, matrix: np.ndarray) -> Box:
    """The box around where a matrix takes a box's corners."""
    (a, b, c), (d, e, f), (g, h, i) = matrix.tolist()  # for four points, Python is quicker than NumPy
    corners = [(x, y, g * x + h * y + i) for x in (box.left, box.right) for y in (box.top, box.bottom)]
    across = [(a * x + b * y + c) / depth for x, y, depth in corners]
    down = [(d * x + e * y + f) / depth for x, y, depth in corners]
    return Box(min(across), min(down), max(across), max(down))


@dataclass(frozen=True)
class Window:
    """A part of a picture, seen at some size."""

    box: Box
    scale: float  # the picture's pixels to one of the window's

    @cached_property
    def shape(self) -> tuple[int, int]:
        """Its rows and columns."""
        return max(1, round(self.box.height / self.scale)), max(1, round(self.box.width / self.scale))

    @cached_property
    def to_picture(self) -> np.ndarray:
        """The matrix from its points to the picture's."""
        rows, columns = self.shape
        return placing(self.box.left, self.box.top, self.box.width / columns, self.box.height / rows)

    @cached_property
    def from_picture(self) -> np.ndarray:
        """The matrix from the picture's points to its own."""
        return np.linalg.inv(self.to_picture)


@dataclass
class Plane:
    """One channel of a frame."""

    pixels: np.ndarray
    from_picture: np.ndarray  # the matrix from the picture's points to its own
    _halved: Plane | None = field(default=None, init=False)

    def view(self, to_picture: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """As `Frame.view`. Interpolation would skip pixels if it shrank by much, so the plane is halved first."""
        matrix = self.from_picture @ to_picture
        step = min(math.hypot(matrix[0, 0], matrix[0, 1]), math.hypot(matrix[1, 0], matrix[1, 1]))
        if step < 2 * abs(matrix[2, 2]) or min(self.pixels.shape) < 2:
            return warp(self.pixels, matrix, shape, extend=True)
        if self._halved is None:
            rows, columns = (size // 2 for size in self.pixels.shape)
            pixels = cv2.resize(self.pixels[: 2 * rows, : 2 * columns], (columns, rows), interpolation=cv2.INTER_AREA)
            self._halved = Plane(pixels, placing(0, 0, 0.5) @ self.from_picture)
        return self._halved.view(to_picture, shape)


@dataclass(frozen=True)
class Frame:
    """One picture, upright and with square pixels."""

    shape: tuple[int, int]
    planes: Sequence[Plane]
    to_rgb: np.ndarray  # 3 x 4, from the planes' values and 1

    @classmethod
    def of_rgb(cls, picture: np.ndarray, window: Window | None = None) -> Frame:
        """From bytes (row, column, 3), which may be what a `window` on the whole frame shows."""
        window = window or Window(Box.of_picture(picture.shape), 1)
        planes = [Plane(plane, window.from_picture) for plane in cv2.split(picture)]
        return cls((int(window.box.height), int(window.box.width)), planes, np.eye(3, 4))

    def evened(self, gains: np.ndarray) -> Frame:
        """With these gains of red, green and blue undone."""
        return Frame(self.shape, self.planes, self.to_rgb / gains[:, None])

    def view(self, to_picture: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """RGB bytes (row, column, 3) of this shape, whose points the matrix takes to the picture's."""
        return cv2.transform(cv2.merge([plane.view(to_picture, shape) for plane in self.planes]), self.to_rgb)

    def view_on_black(self, to_picture: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """The same, but 0 beyond the picture's edges, and nowhere else."""
        in_view = warp(np.ones(self.shape, np.uint8), to_picture, shape)
        return cv2.copyTo(cv2.max(self.view(to_picture, shape), (1, 1, 1, 0)), in_view)

    def through(self, window: Window) -> np.ndarray:
        """RGB bytes of what a window shows."""
        return self.view(window.to_picture, window.shape)

    def rgb(self) -> np.ndarray:
        """RGB bytes of the whole picture."""
        return self.view(np.eye(3), self.shape)


def small_window(shape: tuple[int, int]) -> Window:
    """The whole of a picture, at a small size."""
    return Window(Box.of_picture(shape), max(1, math.sqrt(math.prod(shape) / SMALL_PIXELS)))


def spread_out(items: Sequence[Item], count: int) -> list[Item]:
    """At most so many of the items, evenly from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(count, len(items)))
    return [items[round(place)] for place in places]
