"""Keeps a model's small window on one person, from frame to frame."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from gpu_topsig.geometry.boxes import Box, box_of, separate_things
from gpu_topsig.geometry.sightings import Sighting
from gpu_topsig.geometry.tracking import Track
from gpu_topsig.readers.video.frames import Frame, Window, warp
from gpu_topsig.readers.video.segmenters import MODEL_SIDE, Model

ROOM = 1.35  # the window's side, in sizes of the person
LOOKS = 3  # in one frame, for the window to settle on someone
SETTLED = 0.12  # how far an edge of the window may be from where it should, in its sides
SEARCH_EVERY = 15  # frames, while nobody is followed
SEARCH_SIDES = (1.0, 0.6)  # of the windows that are searched, in the picture's shorter side
LEAST_SIZE = 12  # pixels


@dataclass(frozen=True)
class Follower:
    """`guide` is the person's track, if their movement has shown where they are."""

    model: Model
    guide: Track | None

    def sightings(self, video: Iterable[Frame]) -> Iterator[tuple[int, Sighting]]:
        """The number of each frame in which somebody is found, and their mask."""
        last = None
        for number, frame in enumerate(video):
            sighting = self._find(number, frame, last)
            last = sighting.box if sighting else None
            if sighting:
                yield number, sighting

    def _find(self, number: int, frame: Frame, last: Box | None) -> Sighting | None:
        if self.guide is None:
            if last is None:
                return self._search(frame) if number % SEARCH_EVERY == 0 else None
            return self._settle(frame, last) or self._search(frame)
        if number in self.guide.hidden:
            return None
        if number not in self.guide.things:
            return self._settle(frame, last) if last else None
        moving = self.guide.things[number].box
        for start in filter(None, (last, moving)):
            sighting = self._settle(frame, start)
            if sighting and max(sighting.box.share_in(moving), moving.share_in(sighting.box)) > 0.5:
                return sighting
        return None

    def _search(self, frame: Frame) -> Sighting | None:
        """The largest person, from the largest windows that show anybody."""
        for boxes in _boxes_to_search(frame.shape):
            found = list(filter(None, (self._settle(frame, box) for box in boxes)))
            if found:
                return max(found, key=lambda sighting: sighting.box.size)
        return None

    def _settle(self, frame: Frame, box: Box) -> Sighting | None:
        """Look at a box, and then at whoever is found there, until they sit well in the window."""
        window = _window_on(box)
        for _ in range(LOOKS):
            sighting = self._look(frame, window)
            if sighting is None:
                return None
            looked_at = window.box
            window = _window_on(sighting.box)
            if np.abs(np.subtract(window.box, looked_at)).max() < SETTLED * looked_at.size:
                break
        return sighting

    def _look(self, frame: Frame, window: Window) -> Sighting | None:
        picture = frame.through(window)
        in_picture = window.inside(Box.of_picture(frame.shape)).pixels
        padded = np.zeros_like(picture)
        padded[in_picture] = picture[in_picture]
        scores = self.model.scores(padded)
        things = separate_things(scores > 0)
        if not things:
            return None
        found = things[0].grown(1).scaled(window.scale).moved(window.box.left, window.box.top)
        box = found.rounded().within(Box.of_picture(frame.shape))
        if not box.area or box.size < LEAST_SIZE:
            return None
        part = Window(box, 1)
        mask = warp(scores, np.linalg.solve(window.to_picture, part.to_picture), part.shape, extend=True) > 0
        return Sighting.of(mask, box.left, box.top) if box_of(mask).area else None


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
