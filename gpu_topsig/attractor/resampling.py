"""Fills a clip's gaps and changes its rate, both along straight lines between frames."""

import numpy as np

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.presence import longest_gap
from gpu_topsig.errors import EmptySequenceError, InputError

MAX_VALUES = 1 << 27  # a gigabyte of series
MAX_UPSAMPLING = 10


def require_rate_within_reach(own_rate: float, rate: float) -> None:
    """Refuse a clip so slow that nearly all its samples at `rate` would be made up."""
    if rate > MAX_UPSAMPLING * own_rate:
        raise InputError(
            f"Its rate, {own_rate:g} Hz, is far below {rate:g} Hz. Set rate, or give its times in seconds."
        )


def fill_gaps(motion: Motion, joints: list[int], frames: slice, longest: int) -> tuple[np.ndarray, int]:
    """These joints' positions in these frames, with gaps of up to `longest` filled, and how many were missing.

    A gap at either end takes the nearest position.
    """
    positions = motion.positions[frames, joints]
    seen = np.isfinite(positions).all(axis=2)
    numbers = np.arange(len(positions))
    for joint in np.flatnonzero(~seen.all(axis=0)):
        start, length = longest_gap(seen[:, joint])
        if length > longest or length == len(positions):
            first_missing = frames.start + start + 1  # users count frames from 1
            raise InputError(
                f"{motion.joints[joints[joint]]} is missing for {length:,} frames from frame {first_missing:,}, "
                f"and at most {longest:,} are filled. Raise max_gap, or set joints."
            )
        known = numbers[seen[:, joint]]
        for coordinate in positions[:, joint].T:
            coordinate[:] = np.interp(numbers, known, coordinate[known])
    return positions, int((~seen).sum())


def resample(positions: np.ndarray, stride: float) -> np.ndarray:
    """The positions at every `stride` frames, which need not be a whole number."""
    last_frame = len(positions) - 1
    samples = int(last_frame / stride + 1e-6) + 1  # a sample that only rounding puts past the end is kept
    series = positions[0].size
    if samples * series > MAX_VALUES:
        raise InputError(f"At this rate it would have {samples:,} samples of {series:,} series. Check the rates.")
    if samples < 2:
        raise EmptySequenceError(f"Its {len(positions):,} frames make only one sample at this rate.")
    times = np.arange(samples) * stride
    before = np.minimum(times.astype(int), last_frame)
    after = np.minimum(before + 1, last_frame)
    fractions = (times - before)[:, None, None]
    return positions[before] + fractions * (positions[after] - positions[before])
