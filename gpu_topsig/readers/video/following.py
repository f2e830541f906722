"""Keeps a model's small window on one person, from frame to frame."""

import math
from collections.abc import Iterable
from itertools import product

import cv2
import numpy as np

from gpu_topsig.masks.boxes import Box, separate_things
from gpu_topsig.masks.tracking import Detection, Track
from gpu_topsig.readers.video.frames import Frame, Window, moved_box, warp
from gpu_topsig.readers.video.segmenters import MODEL_SIDE, Model

ROOM = 1.35  # the window's side, in sizes of the person
LOOKS = 3  # in one frame, for the window to settle on someone
SETTLED = 0.12  # how far an edge of the window may be from where it should, in its sides
SEARCH_EVERY = 15  # frames, while nobody is followed
LEAST_SIZE = 12  # pixels
LEAST_LEAN = 12  # degrees. A walker leans less
SURE_SCORE = 3  # a chance of 95%


def follow(model: Model, video: Iterable[Frame], guide: Track | None = None) -> dict[int, Detection]:
    """The person in each frame where they are found. `guide` is their track, if their movement has shown it."""
    detections: dict[int, Detection] = {}
    for number, frame in enumerate(video):
        if guide and number in guide.hidden:
            continue
        last = detections.get(number - 1)
        found = _settle(model, frame, last.box, _lean_of(last.mask)) if last else None
        if guide and number in guide.things and not _is_at(found, moving := guide.things[number].box):
            found = _settle(model, frame, moving)
            found = found if _is_at(found, moving) else None
        elif not guide and not found and (last or number % SEARCH_EVERY == 0):
            found = _search(model, frame)
        if found:
            detections[number] = found
    return detections


def _is_at(detection: Detection | None, box: Box) -> bool:
    return detection is not None and max(detection.box.share_in(box), box.share_in(detection.box)) > 0.5


def _search(model: Model, frame: Frame) -> Detection | None:
    """The largest person, from the largest windows that show anybody. Windows of one size overlap by half."""
    for side in (max(frame.shape), min(frame.shape), 0.6 * min(frame.shape)):
        margins = [(length, min(side, length) / 2) for length in frame.shape]
        centres = [np.linspace(edge, length - edge, math.ceil(length / edge) - 1) for length, edge in margins]
        boxes = [Box(across, down, across, down).grown(side / ROOM / 2) for down, across in product(*centres)]
        if found := [detection for box in boxes if (detection := _settle(model, frame, box))]:
            return max(found, key=lambda detection: detection.box.size)
    return None


def _settle(model: Model, frame: Frame, box: Box, lean: float = 0) -> Detection | None:
    """Look at a box, and then at whoever is found there, until they sit well in the window."""
    for _ in range(LOOKS):
        window = _window_on(box)
        detection = _look(model, frame, window, lean)
        if detection is None:
            return None
        box = detection.box
        if np.abs(np.subtract(_window_on(box).box, window.box)).max() < SETTLED * window.box.size:
            break
    return detection


def _look(model: Model, frame: Frame, window: Window, lean: float) -> Detection | None:
    """A model takes scenery for the head of someone who leans. So turned views are tried, and the surest wins."""
    looks = []
    for degrees in (0, lean, 2 * lean) if lean else (0,):  # a trunk may lean further than the legs
        turning = cv2.getRotationMatrix2D((MODEL_SIDE / 2, MODEL_SIDE / 2), -degrees, 1)
        to_picture = window.to_picture @ np.vstack([turning, (0, 0, 1)])
        scores = model.scores(frame.view_on_black(to_picture, window.shape))
        if things := separate_things(scores > 0):
            doubt = np.count_nonzero(np.abs(scores) < SURE_SCORE) / np.count_nonzero(scores > 0)
            looks.append((doubt, scores, to_picture, moved_box(things[0].grown(1), to_picture)))
    if not looks:
        return None
    _, scores, to_picture, box = min(looks, key=lambda look: look[0])
    part = Window(box.rounded().within(Box.of_picture(frame.shape)), 1)
    if not part.box.area or part.box.size < LEAST_SIZE:
        return None
    mask = warp(scores, np.linalg.solve(to_picture, part.to_picture), part.shape, extend=True) > 0
    return Detection.of(mask, part.box.left, part.box.top) if mask.any() else None


def _lean_of(mask: np.ndarray) -> float:
    """How far a figure's long axis is turned clockwise from upright, in degrees, or 0 if it hardly is."""
    moments = cv2.moments(mask.view(np.uint8))
    lean = math.degrees(math.atan2(-2 * moments["mu11"], moments["mu02"] - moments["mu20"]) / 2)
    return lean if abs(lean) > LEAST_LEAN else 0


def _window_on(box: Box) -> Window:
    side = ROOM * box.size
    return Window(Box(*box.centre, *box.centre).grown(side / 2), side / MODEL_SIDE)
