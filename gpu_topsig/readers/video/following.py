"""Keeps a model's small window on one person, from frame to frame."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from gpu_topsig.geometry.boxes import Box, box_of, separate_things
from gpu_topsig.geometry.sightings import Sighting
from gpu_topsig.geometry.tracking import Track
from gpu_topsig.readers.video.frames import Frame, Window, moved_box, warp
from gpu_topsig.readers.video.scene import in_view
from gpu_topsig.readers.video.segmenters import MODEL_SIDE, Model

ROOM = 1.35  # the window's side, in sizes of the person
LOOKS = 3  # in one frame, for the window to settle on someone
SETTLED = 0.12  # how far an edge of the window may be from where it should, in its sides
SEARCH_EVERY = 15  # frames, while nobody is followed
SEARCH_SIDES = (1.0, 0.6)  # of the windows that are searched, in the picture's shorter side
LEAST_SIZE = 12  # pixels
LEAST_LEAN = 12  # degrees. A walker leans less
SURE_SCORE = 3  # a chance of 95%


@dataclass(frozen=True)
class Follower:
    """`guide` is the person's track, if their movement has shown where they are."""

    model: Model
    guide: Track | None

    def sightings(self, video: Iterable[Frame]) -> Iterator[tuple[int, Sighting]]:
        """The number of each frame in which somebody is found, and their mask."""
        last = None
        for number, frame in enumerate(video):
            last = self._find(number, frame, last)
            if last:
                yield number, last

    def _find(self, number: int, frame: Frame, last: Sighting | None) -> Sighting | None:
        if self.guide is None:
            if last is None:
                return self._search(frame) if number % SEARCH_EVERY == 0 else None
            return self._follow(frame, last) or self._search(frame)
        if number in self.guide.hidden:
            return None
        followed = self._follow(frame, last) if last else None
        if number not in self.guide.things:
            return followed
        moving = self.guide.things[number].box
        if followed and _are_in_one_place(followed.box, moving):
            return followed
        found = self._settle(frame, moving)
        return found if found and _are_in_one_place(found.box, moving) else None

    def _follow(self, frame: Frame, last: Sighting) -> Sighting | None:
        return self._settle(frame, last.box, _lean_of(last.mask))

    def _search(self, frame: Frame) -> Sighting | None:
        """The largest person, from the largest windows that show anybody."""
        for boxes in _boxes_to_search(frame.shape):
            found = list(filter(None, (self._settle(frame, box) for box in boxes)))
            if found:
                return max(found, key=lambda sighting: sighting.box.size)
        return None

    def _settle(self, frame: Frame, box: Box, lean: float = 0) -> Sighting | None:
        """Look at a box, and then at whoever is found there, until they sit well in the window."""
        window = _window_on(box)
        for _ in range(LOOKS):
            sighting = self._look(frame, window, lean)
            if sighting is None:
                return None
            looked_at = window.box
            window = _window_on(sighting.box)
            if np.abs(np.subtract(window.box, looked_at)).max() < SETTLED * looked_at.size:
                break
        return sighting

    def _look(self, frame: Frame, window: Window, lean: float) -> Sighting | None:
        """A model takes scenery for the head of someone who leans. So turned views are tried, and the surest wins."""
        turns = (0, lean, 2 * lean) if lean else (0,)  # a trunk may lean further than the legs
        views = [window.to_picture @ _turning(turn) for turn in turns]
        looks = [(self.model.scores(_through(frame, view)), view) for view in views]
        scores, to_picture = min(looks, key=lambda look: _doubt(look[0]))
        things = separate_things(scores > 0)
        if not things:
            return None
        box = moved_box(things[0].grown(1), to_picture).rounded().within(Box.of_picture(frame.shape))
        if not box.area or box.size < LEAST_SIZE:
            return None
        part = Window(box, 1)
        mask = warp(scores, np.linalg.solve(to_picture, part.to_picture), part.shape, extend=True) > 0
        return Sighting.of(mask, box.left, box.top) if box_of(mask).area else None


def _are_in_one_place(first: Box, second: Box) -> bool:
    return max(first.share_in(second), second.share_in(first)) > 0.5


def _through(frame: Frame, to_picture: np.ndarray) -> np.ndarray:
    """What a model is given. It is black beyond the picture's edges."""
    shape = (MODEL_SIDE, MODEL_SIDE)
    picture = frame.view(to_picture, shape)
    return cv2.bitwise_and(picture, picture, mask=in_view(frame.shape, to_picture, shape))


def _lean_of(mask: np.ndarray) -> float:
    """How far a figure's long axis is turned clockwise from upright, in degrees, or 0 if it hardly is."""
    moments = cv2.moments(mask.view(np.uint8))
    lean = math.degrees(math.atan2(-2 * moments["mu11"], moments["mu02"] - moments["mu20"]) / 2)
    return lean if abs(lean) > LEAST_LEAN else 0


def _turning(degrees: float) -> np.ndarray:
    """The matrix that turns a model's window clockwise about its middle."""
    return np.vstack([cv2.getRotationMatrix2D((MODEL_SIDE / 2, MODEL_SIDE / 2), -degrees, 1), (0, 0, 1)])


def _doubt(scores: np.ndarray) -> float:
    """How many pixels the model is unsure of, for each that it gives to the person."""
    area = np.count_nonzero(scores > 0)
    return np.count_nonzero(np.abs(scores) < SURE_SCORE) / area if area else math.inf


def _window_on(box: Box) -> Window:
    across, down = box.centre
    side = ROOM * box.size
    return Window(Box(across, down, across, down).grown(side / 2), side / MODEL_SIDE)


def _boxes_to_search(shape: tuple[int, int]) -> Iterator[list[Box]]:
    """For each size in turn, squares that overlap by half and cover the picture."""
    rows, columns = shape
    for side in [max(shape), *(share * min(shape) for share in SEARCH_SIDES)]:
        yield [
            Box(across, down, across, down).grown(side / ROOM / 2)
            for down in _centres(rows, side)
            for across in _centres(columns, side)
        ]


def _centres(length: int, side: float) -> list[float]:
    if side >= length:
        return [length / 2]
    return np.linspace(side / 2, length - side / 2, math.ceil(2 * length / side) - 1).tolist()
