"""The figure in each of a sequence's frames, before any frame is judged."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpu_topsig.geometry.figure import LEFT, MEASURE_COUNT, TOP, Figures, crop_figure
from gpu_topsig.geometry.foreground import map_foreground
from gpu_topsig.geometry.sightings import Crowd, Followed

RIVAL_AREA = 0.3  # foreground apart from the figure that has this share of its area may be someone else
RIVAL_FRAMES = 3


class FoundFigures(NamedTuple):
    """An item or a row for each frame."""

    figures: Figures
    bits: list[np.ndarray]
    shapes: np.ndarray  # each picture's rows and columns
    drift: np.ndarray  # what to add to a figure's top and left to undo the camera's movement
    people: int  # how many were seen in the whole sequence


class _CroppedFrame(NamedTuple):
    measures: np.ndarray
    bits: np.ndarray
    picture_shape: tuple[int, ...]


def find_figures(frames: Iterable[np.ndarray], invert: bool) -> FoundFigures:
    """Each frame's largest piece with the pieces near it or, if there are several people, one of them throughout."""
    if isinstance(frames, Followed):
        return _of_followed(frames)
    found = _gather(map_foreground(_crop_frame, frames, invert))
    has_rival = found.figures.elsewhere > RIVAL_AREA * found.figures.area
    if has_rival.sum() >= RIVAL_FRAMES and (found.shapes == found.shapes[0]).all():
        crowd = Crowd()
        for number, mask in enumerate(map_foreground(np.packbits, frames, invert)):
            shape = found.shapes[number]
            crowd.add(np.unpackbits(mask, count=shape.prod()).reshape(shape))
        if crowd.has_several:
            return _of_followed(crowd.follow_one())
    return found


def _crop_frame(mask: np.ndarray) -> _CroppedFrame:
    measures, bits = crop_figure(mask.view(np.uint8))
    return _CroppedFrame(measures, bits, mask.shape)


def _gather(cropped: list[_CroppedFrame], people: int = 1) -> FoundFigures:
    figures = Figures.of([frame.measures for frame in cropped])
    shapes = np.array([frame.picture_shape for frame in cropped]).reshape(-1, 2)
    return FoundFigures(figures, [frame.bits for frame in cropped], shapes, np.zeros_like(shapes), people)


def _of_followed(followed: Followed) -> FoundFigures:
    """No mask of the whole picture is drawn. That would take longer than finding the person did."""
    blank = _CroppedFrame(np.zeros(MEASURE_COUNT, np.int64), np.zeros(0, np.uint64), followed.shape)
    cropped = [blank] * len(followed)
    for number, sighting in followed.sightings.items():
        measures, bits, _ = _crop_frame(np.pad(sighting.mask, 1))  # so that none of it counts as the picture's edge
        measures[TOP] += sighting.box.top - 1
        measures[LEFT] += sighting.box.left - 1
        cropped[number] = _CroppedFrame(measures, bits, followed.shape)
    found = _gather(cropped, followed.people)
    for number, (across, down) in followed.drift.items():
        found.drift[number] = round(down), round(across)
    return found._replace(drift=found.drift - found.drift.min(axis=0))
