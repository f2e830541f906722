"""From a clip to scalar series that do not depend on its rate, its units, or the person's place and heading.

Positions are arrays (frame, joint, coordinate).
"""

from dataclasses import dataclass

import numpy as np

from gpu_topsig.attractor.cleaning import Repairs, clean
from gpu_topsig.attractor.joints import LEG
from gpu_topsig.attractor.motion import AXES, Motion
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.errors import EmptySequenceError, InputError

KEPT_BITS = 24
MAX_MAGNITUDE = 1e100  # so that squares are finite
MAX_VALUES = 1 << 27  # a gigabyte of series
MAX_UPSAMPLING = 10  # beyond it, nearly all the samples would be made up
MAX_SERIES = 3000


@dataclass(frozen=True)
class Series:
    """A clip's series, in order of name."""

    values: np.ndarray  # (series, sample)
    names: tuple[str, ...]
    repairs: Repairs


def motion_to_series(motion: Motion, parameters: AttractorParameters) -> Series:
    """A series for each coordinate of each chosen joint. Plain series are only chosen, filled and resampled."""
    largest = np.abs(motion.positions).max(initial=0, where=np.isfinite(motion.positions))
    if largest > MAX_MAGNITUDE:
        raise InputError(f"It has the value {largest:g}; values must be within {MAX_MAGNITUDE:g} of zero.")
    own_rate = motion.rate or parameters.rate
    if parameters.rate > MAX_UPSAMPLING * own_rate:
        raise InputError(
            f"Its rate, {own_rate:g} Hz, is far below {parameters.rate:g} Hz. Set rate, or give its times in seconds."
        )
    positions, joints, repairs = clean(motion, parameters)
    needed = joints.points_needed(parameters)
    samples = _resample(positions[:, needed], stride=own_rate / parameters.rate)
    points, hips, legs = (_positions_of(group, samples, needed) for group in joints.needed(parameters))
    names = tuple(joints.choose(parameters.joints))

    if motion.has_joints:
        metre = 1 / (motion.metres or 1)
        unit = (parameters.scale == "body" and _body_length(points, legs)) or metre
        if parameters.frame == "body":
            points = _in_body_frame(points, hips, names, motion.up if parameters.up == "auto" else parameters.up)
        values = _without_rounding_noise(points.reshape(len(points), -1).T / unit)
        names = tuple(f"{joint}.{axis}" for joint in names for axis in AXES[: points.shape[2]])
    else:
        values = np.ascontiguousarray(points[..., 0].T)
    if len(names) > MAX_SERIES:
        raise InputError(f"It has {len(names):,} series; a clip may have {MAX_SERIES:,}. Time is its first axis.")
    return Series(values, names, repairs)


def _resample(positions: np.ndarray, stride: float) -> np.ndarray:
    """The positions at every `stride` frames, which need not be a whole number, along straight lines."""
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


def _positions_of(joints: list[tuple[int, ...]], samples: np.ndarray, sampled_points: list[int]) -> np.ndarray:
    """A joint is halfway from its first point to its last, which is usually the same one."""
    firsts, lasts = (np.searchsorted(sampled_points, [joint[end] for joint in joints]) for end in (0, -1))
    return (samples[:, firsts] + samples[:, lasts]) / 2


def _without_rounding_noise(values: np.ndarray) -> np.ndarray:
    """Each series from 0, rounded to `KEPT_BITS` of the widest's range, so that a fixed joint makes no loops."""
    _, exponent = np.frexp(np.ptp(values, axis=1).max())
    spacing = 2.0 ** (exponent - KEPT_BITS)
    from_zero = values - values[:, :1]
    return np.ascontiguousarray(np.round(from_zero / spacing) * spacing)


# The body's own size and axes


def _body_length(points: np.ndarray, legs: np.ndarray) -> float:
    """A leg's typical length or, with no legs, the points' typical distance from their centre. It may be 0."""
    if not legs.size:
        return float(np.sqrt(np.median(points.var(axis=1).sum(axis=1))))
    by_leg = legs.reshape(len(legs), -1, len(LEG), legs.shape[2])  # (frame, leg, joint, coordinate)
    bone_lengths = np.linalg.norm(np.diff(by_leg, axis=2), axis=3)
    return float(np.median(bone_lengths.sum(axis=(1, 2)))) / by_leg.shape[1]


def _in_body_frame(points: np.ndarray, hips: np.ndarray, names: tuple[str, ...], up_axis: str | None) -> np.ndarray:
    """The points with y up, and measured from between the hips if there are any."""
    if points.shape[2] == 2:  # a picture cannot be turned to face the body
        if up_axis == "z":
            raise InputError("up=z cannot be, as its joints have only x and y.")
        order = [1, 0] if up_axis == "x" else [0, 1]
        if not hips.size:
            return points[..., order]
        centres = hips.mean(axis=1)[:, order]
        points, hip_heights = points[..., order] - centres[:, None], centres[:, 1]
    else:
        up = up_direction(points, up_axis)
        if not hips.size:
            return on_principal_axes(points, up)
        points, hip_heights = _seen_from_hips(points, hips, up), hips.mean(axis=1) @ up
    if "pelvis" in names:  # it keeps its height, which tells a jump from a squat
        points[:, names.index("pelvis"), AXES.index("y")] += hip_heights
    return points


def up_direction(points: np.ndarray, stated_axis: str | None) -> np.ndarray:
    """The stated vertical axis, or else the direction in which the body is longest over the clip.

    For a lone point, it is the direction in which its path is longest.
    """
    if stated_axis:
        return np.eye(3)[AXES.index(stated_axis)]
    is_lone_point = points.shape[1] == 1
    centres = points.mean(axis=0 if is_lone_point else 1, keepdims=True)
    return _principal_axes((points - centres).reshape(-1, 3))[:, -1]


def _seen_from_hips(points: np.ndarray, hips: np.ndarray, up: np.ndarray) -> np.ndarray:
    """The points of each frame as seen from between its left and right hips: x to the left, y up and z forward."""
    left = hips[:, 0] - hips[:, 1]
    left -= np.outer(left @ up, up)
    left /= np.linalg.norm(left, axis=1, keepdims=True).clip(1e-300)
    forward = np.cross(left, up)
    axes = np.stack([left, np.broadcast_to(up, left.shape), forward], axis=2)
    return (points - hips.mean(axis=1, keepdims=True)) @ axes


def on_principal_axes(points: np.ndarray, up: np.ndarray) -> np.ndarray:
    """The points centred and turned once for the whole clip, so that y is up and x is their widest level spread.

    The axes' signs are arbitrary, which changes no diagram.
    """
    centred = points - points.mean(axis=(0, 1))
    _, _, basis = np.linalg.svd(up[None])
    level_axes = basis[1:].T  # the two directions at right angles to `up`
    from_above = centred.reshape(-1, 3) @ level_axes
    narrow, wide = (level_axes @ _principal_axes(from_above)).T
    return centred @ np.column_stack([wide, up, narrow])


def _principal_axes(centred: np.ndarray) -> np.ndarray:
    """The directions of these points' spread, as columns from the narrowest to the widest."""
    _, directions = np.linalg.eigh(centred.T @ centred)
    return directions
