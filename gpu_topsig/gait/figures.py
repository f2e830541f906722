"""The figure in each of a sequence's frames, before any frame is judged."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpu_topsig.masks.crop import LEFT, MEASURE_COUNT, TOP, Figures, crop_figures
from gpu_topsig.masks.foreground import map_foreground, map_stacked_foreground
from gpu_topsig.masks.tracking import Crowd, Followed

RIVAL_AREA = 0.3  # foreground apart from the figure that has this share of its area may be someone else
RIVAL_FRAMES = 3


class FoundFigures(NamedTuple):
    """What was found in each frame."""

    figures: Figures
    bits: np.ndarray  # each figure's words in turn
    shapes: np.ndarray  # each picture's rows and columns
    drift: np.ndarray  # what to add to a figure's top and left to undo the camera's movement
    people: int  # how many were seen in the whole sequence
    quality: int = 100  # by the evidence of a video, if they are from one

    def bits_of(self, frames: np.ndarray) -> np.ndarray:
        """The words of these ascending frames' figures."""
        if len(frames) == len(self.figures):
            return self.bits
        is_chosen = np.zeros(len(self.figures), bool)
        is_chosen[frames] = True
        return self.bits[is_chosen.repeat(self.figures.words)]


class _CroppedFrames(NamedTuple):
    measures: np.ndarray
    bits: np.ndarray
    shapes: np.ndarray


_NO_FRAMES = _CroppedFrames(np.zeros((0, MEASURE_COUNT), np.int64), np.zeros(0, np.uint64), np.zeros((0, 2), np.int64))


def find_figures(frames: Iterable[np.ndarray], invert: bool) -> FoundFigures:
    """Each frame's largest piece with the pieces near it or, if there are several people, one of them throughout."""
    if isinstance(frames, Followed):
        return _of_followed(frames)
    found = _gather(map_stacked_foreground(_crop_frames, frames, invert))
    has_rival = found.figures.elsewhere > RIVAL_AREA * found.figures.area
    if np.count_nonzero(has_rival) >= RIVAL_FRAMES and (found.shapes == found.shapes[0]).all():
        crowd = Crowd()
        for number, mask in enumerate(map_foreground(np.packbits, frames, invert)):
            shape = found.shapes[number]
            crowd.add(np.unpackbits(mask, count=shape.prod()).reshape(shape))
        if crowd.has_several:
            return _of_followed(crowd.follow_one())
    return found


def _crop_frames(masks: np.ndarray) -> _CroppedFrames:
    return _CroppedFrames(*crop_figures(masks), shapes=np.full((len(masks), 2), masks.shape[1:]))


def _gather(cropped: list[_CroppedFrames], people: int = 1) -> FoundFigures:
    measures, bits, shapes = map(np.concatenate, zip(_NO_FRAMES, *cropped, strict=True))
    return FoundFigures(Figures(measures), bits, shapes, np.zeros_like(shapes), people)


def _of_followed(followed: Followed) -> FoundFigures:
    """No mask of the whole picture is drawn. That would take longer than finding the person did."""
    shapes = np.array([followed.shape])
    blank = _CroppedFrames(np.zeros((1, MEASURE_COUNT), np.int64), _NO_FRAMES.bits, shapes)
    cropped = [blank] * len(followed)
    for number, detection in followed.detections.items():
        measures, bits = crop_figures(np.pad(detection.mask, 1)[np.newaxis])  # none of it is then on the picture's edge
        measures[:, TOP] += detection.box.top - 1
        measures[:, LEFT] += detection.box.left - 1
        cropped[number] = _CroppedFrames(measures, bits, shapes)
    found = _gather(cropped, followed.people)
    for number, (across, down) in followed.drift.items():
        found.drift[number] = round(down), round(across)
    return found._replace(drift=found.drift - found.drift.min(axis=0), quality=followed.quality)
