"""Which pixels of a sequence's frames are foreground."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from gpu_topsig.errors import InputError

Result = TypeVar("Result")


def map_foreground(
    function: Callable[[np.ndarray], Result], frames: Iterable[np.ndarray], invert: bool = False
) -> list[Result]:
    """Apply a function to each frame's foreground: what is above half of the sequence's brightest value.

    Frames are not held. They are gone through a second time if the threshold moves after it was first used.
    """
    if isinstance(frames, Iterator):  # which cannot be gone through twice
        frames = list(frames)
    results = []
    threshold: float = 0
    thresholds_used = 0  # frames that are all black look the same under any threshold, and so use none
    for index, frame in enumerate(frames):
        brightest = _brightest(frame, index)
        half = brightest / 2 if isinstance(brightest, float) else brightest // 2  # whole numbers compare faster
        if brightest > 0 and (thresholds_used == 0 or half > threshold):
            threshold = half
            thresholds_used += 1
        results.append(function(_foreground(frame, threshold, invert)))
    if thresholds_used > 1:
        return [function(_foreground(frame, threshold, invert)) for frame in frames]
    return results


def _foreground(frame: np.ndarray, threshold: float, invert: bool) -> np.ndarray:
    values = frame.view(np.uint8) if frame.dtype == bool else frame
    compare = np.less_equal if invert else np.greater
    return compare(values, threshold, order="C")


def _brightest(frame: np.ndarray, index: int) -> float:
    """A frame's greatest value. What is not a picture of finite numbers is refused."""
    if frame.ndim != 2 or frame.size == 0 or frame.dtype.kind not in "biuf":
        raise InputError(f"Frame {index} is {frame.dtype} of shape {frame.shape}; a frame is numbers (row, column).")
    brightest = frame.max().item()
    if not math.isfinite(brightest):
        raise InputError(f"Frame {index} holds {brightest}.")
    return brightest
