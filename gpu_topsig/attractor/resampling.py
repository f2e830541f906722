"""Fills a clip's gaps and changes its rate, both along straight lines between frames."""

import numpy as np

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.errors import EmptySequenceError, InputError

MAX_VALUES = 1 << 27  # a gigabyte of series
MAX_UPSAMPLING = 10


def require_rate_within_reach(own_rate: float, rate: float) -> None:
    """Refuse a clip so slow that nearly all its samples at `rate` would be made up."""
    if rate > MAX_UPSAMPLING * own_rate:
        raise InputError(
            f"Its rate, {own_rate:g} Hz, is far below {rate:g} Hz. Set rate, or give its times in seconds."
        )


def fill_gaps(motion: Motion, joints: list[int], longest: int) -> tuple[np.ndarray, int]:
    """The positions of these joints with gaps of up to `longest` frames filled, and how many were missing.

    A gap at either end of the clip takes the nearest position.
    """
    positions = motion.positions[:, joints]
    missing = ~np.isfinite(positions).all(axis=2)
    frames = np.arange(len(positions))
    for joint in np.flatnonzero(missing.any(axis=0)):
        seen = frames[~missing[:, joint]]
        _require_short_gaps(motion.joints[joints[joint]], seen, len(frames), longest)
        for coordinate in positions[:, joint].T:
            coordinate[:] = np.interp(frames, seen, coordinate[seen])
    return positions, int(missing.sum())


def _require_short_gaps(name: str, seen: np.ndarray, frames: int, longest: int) -> None:
    starts = np.concatenate([[0], seen + 1])
    stops = np.concatenate([seen, [frames]])
    gaps = stops - starts
    if gaps.max() > longest or len(seen) == 0:
        first_missing = starts[gaps.argmax()] + 1  # users count frames from 1
        raise InputError(
            f"{name} is missing for {gaps.max():,} frames from frame {first_missing:,}, "
            f"and at most {longest:,} are filled. Raise max_gap, or set joints."
        )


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
