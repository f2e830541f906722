"""From a clip to scalar series that do not depend on its rate, its units, or the person's place and heading."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpu_topsig.attractor.joints import BODY, choose_joints, find_hips, find_legs, name_joints
from gpu_topsig.attractor.motion import AXES, Motion
from gpu_topsig.errors import EmptySequenceError, InputError

MAX_VALUES = 1 << 27  # a gigabyte of series
MAX_UPSAMPLING = 10
KEPT_BITS = 24


@dataclass(frozen=True)
class Series:
    """A clip's series (series, sample), in order of name."""

    values: np.ndarray
    names: tuple[str, ...]
    filled: int = 0  # how many positions of single joints were gaps


def scalar_series(motion: Motion, joints: Sequence[str], frame: str, scale: str, rate: float, max_gap: float) -> Series:
    """A clip with no rate of its own is taken to be at `rate`. `max_gap` is in seconds."""
    own_rate = motion.rate or rate
    if rate > MAX_UPSAMPLING * own_rate:
        raise InputError(
            f"Its rate, {own_rate:g} Hz, is far below {rate:g} Hz. Set rate, or give its times in seconds."
        )
    seen = np.isfinite(motion.positions).all(axis=2).any(axis=0)
    named = name_joints(motion.joints, seen, in_space := motion.positions.shape[2] == 3)
    chosen = choose_joints(named, joints)
    hips, legs = (find_hips(named), find_legs(named)) if in_space else ([], [])
    needed = sorted({*chosen.values(), *(hips if frame == "body" else []), *(legs if scale == "body" else [])})
    positions, filled = _fill_gaps(motion, needed, round(max_gap * own_rate))
    positions = _resample(positions, own_rate / rate)

    def at(columns: Sequence[int]) -> np.ndarray:
        return positions[:, np.searchsorted(needed, columns)]

    points = at(list(chosen.values()))
    if not in_space:
        return Series(np.ascontiguousarray(points[..., 0].T), tuple(chosen), filled)
    size = (_leg_length(at(legs)) if legs else _radius(points)) if scale == "body" else 0
    if frame == "body":
        up = np.eye(3)[AXES.index(motion.up)] if motion.up else _long_axis(points)
        points = _seen_from_hips(points, at(hips), up) if hips else _on_own_axes(points, up)
        if hips and BODY[0] in chosen:
            points[:, list(chosen).index(BODY[0]), 1] += at(hips).mean(axis=1) @ up
    values = points.reshape(len(points), -1).T / (size or 1 / (motion.metres or 1))
    return Series(_without_rounding_noise(values), tuple(f"{j}.{axis}" for j in chosen for axis in AXES), filled)


def _fill_gaps(motion: Motion, columns: list[int], longest: int) -> tuple[np.ndarray, int]:
    """Straight lines across gaps. One at either end takes the nearest position."""
    positions = motion.positions[:, columns]
    missing = ~np.isfinite(positions).all(axis=2)
    for joint in np.flatnonzero(missing.any(axis=0)):
        known = np.flatnonzero(~missing[:, joint])
        bounds = np.concatenate([[-1], known, [len(positions)]])
        gaps = np.diff(bounds) - 1
        if gaps.max() > longest or len(known) == 0:
            raise InputError(
                f"{motion.joints[columns[joint]]} is missing for {gaps.max():,} frames from frame "
                f"{bounds[gaps.argmax()] + 2:,}, and at most {longest:,} are filled. Raise max_gap, or set joints."
            )
        for values in positions[:, joint].T:
            values[:] = np.interp(np.arange(len(values)), known, values[known])
    return positions, int(missing.sum())


def _resample(positions: np.ndarray, stride: float) -> np.ndarray:
    """Positions at every `stride` frames, on straight lines between them."""
    samples = int((len(positions) - 1) / stride + 1e-6) + 1
    if samples * positions[0].size > MAX_VALUES:
        raise InputError(
            f"At this rate it would have {samples:,} samples of {positions[0].size:,} series. Check the rates."
        )
    if samples < 2:
        raise EmptySequenceError(f"Its {len(positions):,} frames make only one sample at this rate.")
    times = np.arange(samples) * stride
    before = np.minimum(times.astype(int), len(positions) - 1)
    after = np.minimum(before + 1, len(positions) - 1)
    return positions[before] + (times - before)[:, None, None] * (positions[after] - positions[before])


def _leg_length(legs: np.ndarray) -> float:
    """From the hip, knee and ankle of one leg and then the other."""
    bones = np.linalg.norm(np.diff(legs.reshape(-1, 2, 3, 3), axis=2), axis=3)
    return float(np.median(bones.sum(axis=(1, 2)))) / 2


def _radius(points: np.ndarray) -> float:
    """The typical distance of the points from their centre. It is 0 for a lone point."""
    return float(np.sqrt(np.median(points.var(axis=1).sum(axis=1))))


def _long_axis(points: np.ndarray) -> np.ndarray:
    """The direction in which the body is longest over the clip or, for a lone point, its path."""
    spread = (points - points.mean(axis=1 if points.shape[1] > 1 else 0, keepdims=True)).reshape(-1, 3)
    return np.linalg.eigh(spread.T @ spread)[1][:, -1]


def _seen_from_hips(points: np.ndarray, hips: np.ndarray, up: np.ndarray) -> np.ndarray:
    """In each frame: from between the hips, with x to the left, y up and z forward."""
    left = hips[:, 0] - hips[:, 1]
    left -= np.outer(left @ up, up)
    left /= np.linalg.norm(left, axis=1, keepdims=True).clip(1e-300)
    axes = np.stack([left, np.broadcast_to(up, left.shape), np.cross(left, up)], axis=2)
    return (points - hips.mean(axis=1, keepdims=True)) @ axes


def _on_own_axes(points: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Turned once, so that y is up and x is the widest spread across it. Diagrams do not see an axis's sign."""
    points = points - points.mean(axis=(0, 1))
    across = np.linalg.svd(up[None])[2][1:].T
    flat = points.reshape(-1, 3) @ across
    narrow, wide = (across @ np.linalg.eigh(flat.T @ flat)[1]).T
    return points @ np.column_stack([wide, up, narrow])


def _without_rounding_noise(values: np.ndarray) -> np.ndarray:
    """Each series from 0, on a grid 2**24 times finer than the widest, lest a fixed joint's last bits make loops."""
    grid = 2.0 ** (np.frexp(np.ptp(values, axis=1).max())[1] - KEPT_BITS)
    return np.ascontiguousarray(np.round((values - values[:, :1]) / grid) * grid)
