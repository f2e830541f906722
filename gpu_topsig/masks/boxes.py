"""Upright rectangles in a picture, and those that hold the separate things in a mask."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

MAX_PIECES = 40  # the largest pieces of a mask that are looked at
MIN_PIECE = 6  # pixels
MAX_BREAK = 0.3  # a belt or a collar of the scene's colour cuts out at most this share of a figure's height
LIMB_REACH = 0.1  # of a figure's height: how far outside its box a loose hand or foot may lie


class Box(NamedTuple):
    """Edges, in pixels. The pixel in row 0 and column 0 is `Box(0, 0, 1, 1)`."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def of_picture(cls, shape: tuple[int, ...]) -> Box:
        """The whole of a picture of this shape."""
        return cls(0, 0, shape[1], shape[0])

    @classmethod
    def around(cls, boxes: Iterable[Box]) -> Box:
        """The smallest box that holds all of these."""
        lefts, tops, rights, bottoms = zip(*boxes, strict=True)
        return cls(min(lefts), min(tops), max(rights), max(bottoms))

    @property
    def width(self) -> float:
        """From left to right."""
        return self.right - self.left

    @property
    def height(self) -> float:
        """From top to bottom."""
        return self.bottom - self.top

    @property
    def size(self) -> float:
        """The longer side."""
        return max(self.width, self.height)

    @property
    def area(self) -> float:
        """Zero if the edges have crossed."""
        return max(self.width, 0) * max(self.height, 0)

    @property
    def centre(self) -> tuple[float, float]:
        """Across, then down."""
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    @property
    def pixels(self) -> tuple[slice, slice]:
        """The rows and columns that it covers any part of, as an index."""
        left, top, right, bottom = (max(int(edge), 0) for edge in self.rounded())
        return slice(top, bottom), slice(left, right)

    def rounded(self) -> Box:
        """Grown to whole pixels."""
        return Box(math.floor(self.left), math.floor(self.top), math.ceil(self.right), math.ceil(self.bottom))

    def grown(self, margin: float) -> Box:
        """With a margin on every side."""
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def moved(self, across: float, down: float) -> Box:
        """The same size, elsewhere."""
        return Box(self.left + across, self.top + down, self.right + across, self.bottom + down)

    def within(self, other: Box) -> Box:
        """The part that is in the other box."""
        left = max(self.left, other.left)
        top = max(self.top, other.top)
        return Box(left, top, min(self.right, other.right), min(self.bottom, other.bottom))

    def share_in(self, other: Box) -> float:
        """How much of it is in the other box."""
        return self.within(other).area / max(self.area, 1e-9)


def box_of(mask: np.ndarray) -> Box:
    """The box around a mask's foreground. It has no area if there is none."""
    import cv2  # late, so that parameters can be checked without it

    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return Box(left, top, left + width, top + height)


def separate_things(mask: np.ndarray) -> list[Box]:
    """A box for each thing in a mask, with the largest first. Pieces above one another are one thing."""
    import cv2

    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    rectangles = sorted(map(cv2.boundingRect, contours), key=lambda found: -found[2] * found[3])
    things: list[Box] = []
    for left, top, width, height in rectangles[:MAX_PIECES]:
        if width * height < MIN_PIECE:
            break
        piece = Box(left, top, left + width, top + height)
        owners = [thing for thing in things if _are_one_thing(thing, piece)]
        things = [thing for thing in things if thing not in owners]
        things.append(Box.around([piece, *owners]))
    return sorted(things, key=lambda thing: -thing.area)


def _are_one_thing(larger: Box, piece: Box) -> bool:
    shared = larger.within(piece)
    if 2 * piece.height < larger.height and piece.share_in(larger.grown(LIMB_REACH * larger.height)) > 0.5:
        return True  # a hand or a foot
    is_in_line = 2 * shared.width > min(larger.width, piece.width)
    gap = -shared.height
    is_beside = 2 * shared.height > min(larger.height, piece.height)
    return is_in_line and not is_beside and gap < MAX_BREAK * max(larger.height, piece.height)
