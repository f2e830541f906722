"""A second look at a video, only near the person, and close enough to draw their outline."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import cv2
import numpy as np

from gpu_topsig.masks.boxes import Box, box_of
from gpu_topsig.masks.tracking import Detection
from gpu_topsig.readers.video.frames import Frame, Window
from gpu_topsig.readers.video.scene import DARKENED, SAME, SAMPLES, SHADED, SQUARE, Scene, compare, contrast
from gpu_topsig.readers.video.survey import Survey, spread_out

FIGURE_ROWS = 192  # a larger figure is looked at in so many rows, and its outline is then enlarged
MARGIN = 0.12  # around the figure, in heights
EDGE_SHARE = 0.35  # a blurred edge is cut where it has this share of the contrast beside it
SMALL_HOLE = 0.05  # in heights: the side of the largest hole that is taken for clothes of the scene's colour
ASIDE = 0.06  # in heights: how far from the trunk's middle a shadow is beside it,
STRIDE = 0.3  # and how far it must be in a row that is all dark, since dark legs go so far


class Outline(NamedTuple):
    """The person in one frame."""

    detection: Detection
    on_edges: float  # how much of the contrast along the outline is the frame's, or 0 if the window cuts it
    shadow: float  # the share that is darkened scene to the trunk's right, less that to its left
    length: float  # of the outline, holes and all, in sizes of the figure


def outlines(video: Iterable[Frame], survey: Survey, boxes: Mapping[int, Box]) -> Iterator[tuple[int, Outline]]:
    """The number of each frame that has a figure in its box, and the figure's outline."""
    frames = enumerate(video)
    picture = Box.of_picture(survey.shape)
    scale = max(1.0, float(np.median([box.size for box in boxes.values()])) / FIGURE_ROWS)
    for stretch in survey.stretches:
        near = {n: boxes[n].grown(2 + MARGIN * boxes[n].height).rounded() for n in stretch if n in boxes}
        if windows := {number: Window(box.within(picture), scale) for number, box in near.items()}:
            yield from _outline_stretch(frames, stretch, survey, windows)


def _outline_stretch(
    frames: Iterator[tuple[int, Frame]], stretch: range, survey: Survey, windows: Mapping[int, Window]
) -> Iterator[tuple[int, Outline]]:
    """What the windows show is held until the scene behind them has been learnt, from where nobody is in the way."""
    scene = Scene(list(windows.values()), [survey.shots[number].camera for number in windows], survey.shape)
    for sample in survey.background:
        scene.learn_from(*sample)
    samples = [] if survey.background else spread_out([n for n in stretch if survey.shots[n].is_explained], SAMPLES)
    close_ups = {}
    for number, frame in frames:
        camera, things, *_ = survey.shots[number]
        if number in samples:
            scene.learn_from(frame, camera, [thing.box for thing in things])
        if number in windows:
            close_ups[number] = frame.evened(camera.gains).through(windows[number])
        if number == stretch[-1]:
            break
    for number, close_up in close_ups.items():
        behind = scene.behind(windows[number], survey.shots[number].camera)
        kinds, amounts = compare(close_up, behind)
        mask, box = _figure(kinds, amounts), windows[number].box
        detection = Detection.of(cv2.resize(255 * mask, (int(box.width), int(box.height))) > 127, box.left, box.top)
        if detection.area:
            is_cut = 5 * mask[:, [0, -1]].sum(axis=0) @ (box.left > 0, box.right < survey.shape[1]) > len(mask)
            on_edges = 0 if is_cut else _on_edges(mask, close_up, behind)
            yield number, Outline(detection, on_edges, _shadow(mask, kinds), _length(mask))


def _figure(kinds: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Bytes, which are 1 on the figure."""
    nearby = cv2.convertScaleAbs(cv2.dilate(amounts, SQUARE, iterations=2), alpha=EDGE_SHARE)
    differs = (kinds != SAME) & (amounts >= nearby)
    solid = cv2.medianBlur((differs & (kinds != SHADED)).view(np.uint8), 3)
    # Clothes may look like shade, but shade does not lie between the figure's parts, from above to below.
    between = cv2.morphologyEx(solid, cv2.MORPH_CLOSE, np.ones((len(solid) // 6 | 1, 1), np.uint8), borderValue=(0,))
    mask = cv2.medianBlur(cv2.morphologyEx(solid | (between & differs), cv2.MORPH_CLOSE, SQUARE), 3)
    contours, relations = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    largest_hole = (SMALL_HOLE * box_of(mask).height) ** 2
    for index, contour in enumerate(contours):
        if relations[0, index, 3] >= 0 and cv2.contourArea(contour) <= largest_hole:  # a hole has a parent
            cv2.fillPoly(mask, [contour], (1,))
    return mask


def _on_edges(mask: np.ndarray, picture: np.ndarray, behind: np.ndarray) -> float:
    """It is under a half for a ghost: the place where someone stood so long that they were learnt as the scene."""
    in_frame, in_scene = (sum(cv2.mean(contrast(each), contrast(mask))[:3]) for each in (picture, behind))
    return in_frame / (in_frame + in_scene + 1e-9)


def _length(mask: np.ndarray) -> float:
    contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return sum(cv2.arcLength(contour, closed=True) for contour in contours) / box_of(mask).size


def _shadow(mask: np.ndarray, kinds: np.ndarray) -> float:
    """Dark limbs swing to both sides, and so cancel out over a stride. A hard shadow stays on one."""
    box = box_of(mask)
    darkened = mask & ((kinds == SHADED) | (kinds == DARKENED))
    trunk = (mask - 0.9 * darkened)[: int(box.centre[1]) + 1].sum(axis=0).cumsum()  # what may be shadow hardly counts
    offsets = np.arange(mask.shape[1]) - trunk.searchsorted(trunk[-1] / 2)
    reach = box.height * np.where((mask - darkened).sum(axis=1, keepdims=True) > ASIDE * box.height, ASIDE, STRIDE)
    return float((darkened * np.sign(offsets))[abs(offsets) > reach].sum() / mask.sum())
