"""Which pixels of a sequence's frames are foreground."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Literal, TypeAlias, TypeVar

import cv2
import numpy as np

from gpu_topsig.errors import InputError

Result = TypeVar("Result")
Kind: TypeAlias = Literal["mask", "parts", "photograph"]

MAX_FLASHES = 3  # frames whose brightness, or whose great area, may be only a flash of light
MAX_COORDINATES = 4  # x, y, z and a confidence
LEAST_JOINTS = 5
MAX_PART_NUMBER = 32  # two values up to this are parts' numbers. Two greater ones are a figure and its shadow
WHOLE_ROWS = 0.75  # the least share of the rows that a figure has, of those that it and its shadows have
MOST_MIDDLE_TONES = 0.35  # of a mask's pixels

PHOTOGRAPHS = (
    "The frames are photographs, and not masks: most of their pixels are neither dark nor light. "
    "Give the video that they come from, or masks."
)


def map_foreground(
    function: Callable[[np.ndarray], Result], frames: Iterable[np.ndarray], invert: bool = False
) -> list[Result]:
    """Apply a function to each frame's foreground: what is above half of the sequence's brightest value.

    If the frames number the parts of the body, it is all but the background. Frames are not held. They are gone
    through a second time if the rule changes after it was first used.
    """
    if isinstance(frames, Iterator):  # which cannot be gone through twice
        frames = list(frames)
    results = []
    peaks: list[float] = []  # of the frames that are not all black. Those look the same under any threshold
    brightest: float = 0
    kinds = Counter[Kind]()
    for index, frame in enumerate(frames):
        peak = _brightest(frame, index)
        if peak > 0:
            peaks.append(peak)
            brightest = max(brightest, peak)
            if len(peaks).bit_count() == 1:  # ever fewer frames are examined, so that it costs little
                kinds[_kind_of(frame, peak)] += 1
        results.append(function(_above(_half(brightest), invert, frame)))
    if 2 * kinds["photograph"] > kinds.total():
        raise InputError(PHOTOGRAPHS)
    if 2 * kinds["parts"] > kinds.total():
        return [function(np.not_equal(frame, _background(frame), order="C")) for frame in frames]
    threshold = _half(_usual_peak(peaks))
    if peaks and not _half(peaks[0]) == _half(brightest) == threshold:
        return list(map(function, map(partial(_above, threshold, invert), frames)))
    return results


def _half(peak: float) -> float:
    return peak / 2 if isinstance(peak, float) else peak // 2  # whole numbers compare faster


def _usual_peak(peaks: list[float]) -> float:
    """The brightest value, unless a few odd frames are so bright that it would leave all the others blank."""
    if not peaks:
        return 0
    ordered = sorted(peaks)
    without_flashes = ordered[-1 - min(len(peaks) // 8, MAX_FLASHES)]
    return without_flashes if 2 * without_flashes <= ordered[-1] else ordered[-1]


def _above(threshold: float, invert: bool, frame: np.ndarray) -> np.ndarray:
    values = frame.view(np.uint8) if frame.dtype == bool else frame
    compare = np.less_equal if invert else np.greater
    return compare(values, threshold, order="C")


def _brightest(frame: np.ndarray, index: int) -> float:
    """A frame's greatest value. What is not a picture of finite numbers is refused."""
    if frame.ndim != 2 or frame.size == 0 or frame.dtype.kind not in "biuf":
        raise InputError(f"Frame {index} is {frame.dtype} of shape {frame.shape}; a frame is numbers (row, column).")
    if min(frame.shape) <= MAX_COORDINATES:
        _refuse_joints(frame)
    brightest = frame.max().item()
    if not math.isfinite(brightest):
        raise InputError(f"Frame {index} holds {brightest}.")
    return brightest


def _refuse_joints(frame: np.ndarray) -> None:
    has_their_shape = min(frame.shape) > 1 and max(frame.shape) >= LEAST_JOINTS
    if has_their_shape and len(np.unique(frame)) > LEAST_JOINTS:
        raise InputError(
            f"A frame of shape {frame.shape} seems to hold the positions of joints, and not a picture. "
            "Use --method attractor."
        )


def _kind_of(frame: np.ndarray, peak: float) -> Kind:
    if frame.dtype == bool or np.count_nonzero(frame) == np.count_nonzero(frame == peak):
        return "mask"
    if _numbers_parts(frame):
        return "parts"
    darkest = frame.min().item()
    quarter = (peak - darkest) / 4
    middle_tones = (frame > darkest + quarter) & (frame < peak - quarter)
    return "photograph" if middle_tones.mean() > MOST_MIDDLE_TONES else "mask"


def _numbers_parts(frame: np.ndarray) -> bool:
    """Parts are patches of one value each. A soft edge or noise has values that change from each pixel to the next."""
    background = _background(frame)
    figure = frame[:-1, :-1] != background
    is_flat = (frame[:-1, :-1] == frame[1:, :-1]) & (frame[:-1, :-1] == frame[:-1, 1:]) & figure
    values, flat_counts = np.unique(frame[:-1, :-1][is_flat], return_counts=True)
    if len(values) < 2:
        return False
    # A soft-edged figure is flat inside, so its commonest value does not count.
    others = figure & (frame[:-1, :-1] != values[flat_counts.argmax()])
    are_patches = 5 * (is_flat & others).sum() > 2 * others.sum()
    if values.max() <= MAX_PART_NUMBER:
        return bool(are_patches)
    return bool(are_patches and len(values) > 2 and not _is_whole_figure(frame == values.max(), frame != background))


def _is_whole_figure(brightest: np.ndarray, foreground: np.ndarray) -> bool:
    """No one part reaches from the head to the feet. Beside a figure that does, darker values are shadows."""
    _, pieces = cv2.connectedComponents(np.ascontiguousarray(foreground).view(np.uint8))
    joined = np.isin(pieces, np.unique(pieces[brightest]))
    return bool(brightest.any(axis=1).sum() >= WHOLE_ROWS * joined.any(axis=1).sum())


def _background(frame: np.ndarray) -> np.ndarray:
    """The commonest value on a frame's edge, or 0 if that is much of it, since a cropped figure reaches the edge."""
    edge = np.concatenate([frame[0], frame[-1], frame[:, 0], frame[:, -1]])
    values, counts = np.unique(edge, return_counts=True)
    return values[(counts * np.where(values == 0, 4, 1)).argmax()]
