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

    def cut(frame: np.ndarray, threshold: float) -> Result:
        values = frame.view(np.uint8) if frame.dtype == bool else frame
        return function((np.less_equal if invert else np.greater)(values, threshold, order="C"))

    if isinstance(frames, Iterator):  # which cannot be gone through twice
        frames = list(frames)
    results = []
    thresholds: list[float] = []
    for index, frame in enumerate(frames):
        brightest = _brightest(frame, index)
        half = brightest / 2 if isinstance(brightest, float) else brightest // 2  # whole numbers compare faster
        if brightest > 0 and (not thresholds or half > thresholds[-1]):
            thresholds.append(half)
        results.append(cut(frame, thresholds[-1] if thresholds else 0))
    return [cut(frame, thresholds[-1]) for frame in frames] if len(thresholds) > 1 else results


def _brightest(frame: np.ndarray, index: int) -> float:
    if frame.ndim != 2 or frame.size == 0 or frame.dtype.kind not in "biuf":
        raise InputError(f"Frame {index} is {frame.dtype} of shape {frame.shape}; a frame is numbers (row, column).")
    brightest = frame.max().item()
    if not math.isfinite(brightest):
        raise InputError(f"Frame {index} holds {brightest}.")
    return brightest
