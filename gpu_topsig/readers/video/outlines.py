"""A second look at a video, only near the person, and close enough to draw their outline."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from gpu_topsig.errors import EmptySequenceError
from gpu_topsig.geometry.boxes import Box, box_of
from gpu_topsig.geometry.sightings import Sighting
from gpu_topsig.readers.video.backdrop import Backdrop
from gpu_topsig.readers.video.differences import FAINT_SHADE, SAME, Differences, compare
from gpu_topsig.readers.video.frames import Frame, Window
from gpu_topsig.readers.video.scene import Scene
from gpu_topsig.readers.video.shadows import ABOVE_FLOOR, Example, has_shade_beside, shadow_depth
from gpu_topsig.readers.video.survey import CHECKED_FRAMES, Survey, spread_out

FIGURE_ROWS = 192  # a larger figure is looked at in so many rows, and its outline is then enlarged
MARGIN = 0.1  # around the figure, in heights
NEIGHBOURS = 3  # frames on either side whose boxes are looked in too, in case a part of the figure was missed
SHADOW_SPREAD = 0.8  # the darkest of a shadow has this share of its usual brightness
LEAST_ROWS_KEPT = 0.88  # of a figure, once its shadow is left out
EDGE_SHARE = 0.35  # a blurred edge is cut where it has this share of the contrast beside it
SMALL_HOLE = 0.05  # in heights: the side of the largest hole that is taken for clothes of the scene's colour

SHADOW = "A hard shadow joins the figure, and is too like it to be left out. Film in softer light, or set segmenter."
_SQUARE = np.ones((3, 3), np.uint8)


class Outline(NamedTuple):
    """The person in one frame."""

    sighting: Sighting
    # How much of the outline's contrast is in the frame rather than in the scene. It is under a half for a ghost:
    # the place where someone stood for so long that they were learnt as part of the scene.
    presence: float


class _Light(NamedTuple):
    darkest_shade: float
    shade_is_clothes: bool = False  # whether all shade is, apart from that on the floor


class _CloseUp(NamedTuple):
    window: Window
    picture: np.ndarray


@dataclass
class Outliner:
    """Draws the outline in each of the `boxes`, which are by frame."""

    survey: Survey
    boxes: Mapping[int, Box]
    alone: bool = True  # whether to leave out the other things that the survey saw

    def outlines(self, video: Iterable[Frame]) -> Iterator[tuple[int, Outline]]:
        """Each frame's number and outline, in order."""
        frames = iter(video)
        for stretch in self.survey.stretches:
            if stretch.start <= max(self.boxes):
                yield from self._outline_stretch(stretch, frames)

    def _outline_stretch(self, stretch: range, frames: Iterator[Frame]) -> Iterator[tuple[int, Outline]]:
        windows = self._windows(stretch)
        if not windows:
            for _ in zip(stretch, frames, strict=False):
                pass
            return
        backdrop = Backdrop(self.survey, stretch, windows)
        close_ups = {}
        for number, frame in zip(stretch, frames, strict=False):
            backdrop.learn_from(number, frame)
            if number in windows:
                close_ups[number] = _CloseUp(windows[number], frame.through(windows[number]))
        scene = backdrop.scene()
        light = _Light(self.survey.shots[stretch.start].darkest_shade)
        if self.alone:
            light = self._light(close_ups, backdrop, scene, light.darkest_shade)
        for number, close_up in close_ups.items():
            behind = backdrop.behind(scene, number)
            mask = _figure(self._compare(number, close_up, behind, light.darkest_shade), light.shade_is_clothes)
            if mask.any():
                yield number, _outline(without_small_holes(mask), close_up, behind)

    def _light(self, close_ups: Mapping[int, _CloseUp], backdrop: Backdrop, scene: Scene, soft: float) -> _Light:
        """What shadows are darker than `soft` shade. One is refused if leaving it out costs a part of the figure."""
        checked = spread_out(list(close_ups), CHECKED_FRAMES)

        def examples(darkest_shade: float) -> list[Example]:
            return [self._example(n, close_ups[n], backdrop.behind(scene, n), darkest_shade) for n in checked]

        with_shadow = examples(soft)
        depth = shadow_depth(with_shadow)
        if depth is None:
            return _Light(soft, shade_is_clothes=not has_shade_beside(with_shadow))
        darkest_shade = SHADOW_SPREAD * depth
        without = examples(darkest_shade)
        if _rows_covered(without) < LEAST_ROWS_KEPT * _rows_covered(with_shadow) or shadow_depth(without) is not None:
            raise EmptySequenceError(SHADOW)
        return _Light(darkest_shade)

    def _example(self, number: int, close_up: _CloseUp, behind: np.ndarray, darkest_shade: float) -> Example:
        differences = self._compare(number, close_up, behind, darkest_shade)
        gains, offsets = self.survey.shots[number].exposure.T
        scene = cv2.transform(behind, np.column_stack([np.diag(gains), np.zeros(3), offsets]))
        return Example(close_up.picture, scene, differences.kinds, _figure(differences))

    def _windows(self, stretch: range) -> dict[int, Window]:
        boxes = {number: self.boxes[number] for number in stretch if number in self.boxes}
        if not boxes:
            return {}
        size = np.median([box.size for box in boxes.values()])
        scale = max(1.0, float(size) / FIGURE_ROWS)
        picture = Box.of_picture(self.survey.shape)
        windows = {}
        for number in boxes:
            near = Box.around(boxes[n] for n in range(number - NEIGHBOURS, number + NEIGHBOURS + 1) if n in boxes)
            windows[number] = Window(near.grown(2 + MARGIN * near.height).rounded().within(picture), scale)
        return windows

    def _compare(self, number: int, close_up: _CloseUp, behind: np.ndarray, darkest_shade: float) -> Differences:
        shot = self.survey.shots[number]
        differences = compare(close_up.picture, behind, shot.exposure, darkest_shade)
        own = self.boxes[number]
        # What all but touches the figure is a piece of it. People who are so close are not told apart anyway.
        apart = [thing.box for thing in shot.things if not thing.box.share_in(own.grown(MARGIN / 3 * own.height))]
        others = [box for box in apart if 2 * box.height > own.height]
        if self.alone and others:
            own_pixels = close_up.window.inside(own).pixels
            kept = differences.kinds[own_pixels].copy()
            for other in others:
                differences.kinds[close_up.window.inside(other.grown(MARGIN * other.height)).pixels] = SAME
            differences.kinds[own_pixels] = kept
        return differences


def _rows_covered(examples: Sequence[Example]) -> int:
    return sum(int(np.count_nonzero(example.mask.any(axis=1))) for example in examples)


def _figure(differences: Differences, shade_is_clothes: bool = False) -> np.ndarray:
    """Bytes, which are 1 on the figure."""
    nearby = cv2.dilate(differences.amounts, _SQUARE, iterations=2)
    is_sharp: np.ndarray = cv2.compare(differences.amounts, cv2.convertScaleAbs(nearby, alpha=EDGE_SHARE), cv2.CMP_GE)
    # A kerb that is not quite steadied leaves a thin line.
    solid: np.ndarray = cv2.morphologyEx(
        cv2.medianBlur(differences.solid & is_sharp, 3), cv2.MORPH_OPEN, _SQUARE[:, :1].copy()
    )
    # Clothes may look like a soft shadow, but a shadow does not lie between the figure's parts, from above to below.
    reach = len(solid) // 6 | 1
    between: np.ndarray = cv2.morphologyEx(solid, cv2.MORPH_CLOSE, np.ones((reach, 1), np.uint8), borderValue=(0,))
    if shade_is_clothes:
        box = box_of(solid)
        body = box._replace(bottom=box.top + ABOVE_FLOOR * box.height).pixels
        between[body] |= differences.amounts[body] > FAINT_SHADE
    mask = solid | (between & is_sharp & (differences.kinds != SAME))
    return cv2.medianBlur(cv2.morphologyEx(mask, cv2.MORPH_CLOSE, _SQUARE), 3)


def without_small_holes(mask: np.ndarray) -> np.ndarray:
    """Fill a mask of bytes in place, but for holes as large as the gap that an arm or the legs enclose."""
    largest_area = (SMALL_HOLE * box_of(mask).height) ** 2
    contours, [relations] = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for contour, (_next, _previous, _child, parent) in zip(contours, relations, strict=True):
        is_hole = parent >= 0
        if is_hole and cv2.contourArea(contour) <= largest_area:
            cv2.fillPoly(mask, [contour], (1,))
    return mask


def _outline(mask: np.ndarray, close_up: _CloseUp, behind: np.ndarray) -> Outline:
    edge = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, _SQUARE)
    in_frame = _contrast(close_up.picture, edge)
    in_scene = _contrast(behind, edge)
    return Outline(enlarged(mask * np.uint8(255), close_up.window), in_frame / (in_frame + in_scene + 1e-9))


def _contrast(picture: np.ndarray, where: np.ndarray) -> float:
    return sum(cv2.mean(cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, _SQUARE), where)[:3])


def enlarged(levels: np.ndarray, window: Window) -> Sighting:
    """From bytes that are above the middle on the figure, as a window shows it."""
    size = (int(window.box.width), int(window.box.height))
    return Sighting.of(cv2.resize(levels, size) > 127, window.box.left, window.box.top)
