"""From a clip to scalar series that do not depend on its rate, its units, or the person's place and heading."""

from dataclasses import dataclass

import numpy as np

from gpu_topsig.attractor.cleaning import Repairs, clean
from gpu_topsig.attractor.motion import AXES, Motion
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.errors import EmptySequenceError, InputError

KEPT_BITS = 24
MAX_MAGNITUDE = 1e100  # so that squares are finite
MAX_VALUES = 1 << 27  # a gigabyte of series
MAX_UPSAMPLING = 10  # beyond it, nearly all the samples would be made up


@dataclass(frozen=True)
class Series:
    """A clip's series, in order of name."""

    values: np.ndarray  # (series, sample)
    names: tuple[str, ...]
    repairs: Repairs


@dataclass(frozen=True)
class _Samples:
    """Positions (sample, joint, coordinate) at the wanted rate, with no gaps."""

    names: tuple[str, ...]  # of the chosen joints
    points: np.ndarray  # the chosen joints
    hips: np.ndarray | None  # only if the clip has them, and the body's frame is wanted
    legs: np.ndarray | None  # only if the clip has them, and the body's scale is wanted
    repairs: Repairs


def scalar_series(motion: Motion, parameters: AttractorParameters) -> Series:
    """A series for each coordinate of each chosen joint. Plain series are only chosen, filled and resampled."""
    _require_ordinary_numbers(motion.positions)
    samples = _sample_joints(motion, parameters)
    if not motion.has_joints:
        return Series(np.ascontiguousarray(samples.points[..., 0].T), samples.names, samples.repairs)
    up_axis = motion.up if parameters.up == "auto" else parameters.up
    points = _in_body_frame(samples, up_axis) if parameters.frame == "body" else samples.points
    values = points.reshape(len(points), -1).T / _unit_of_length(samples, motion, parameters)
    names = tuple(f"{joint}.{axis}" for joint in samples.names for axis in AXES[: points.shape[2]])
    return Series(_without_rounding_noise(values), names, samples.repairs)


def _require_ordinary_numbers(positions: np.ndarray) -> None:
    largest = np.abs(positions).max(initial=0, where=np.isfinite(positions))
    if largest > MAX_MAGNITUDE:
        raise InputError(f"It has the value {largest:g}; values must be within {MAX_MAGNITUDE:g} of zero.")


def _sample_joints(motion: Motion, parameters: AttractorParameters) -> _Samples:
    own_rate = motion.rate or parameters.rate
    if parameters.rate > MAX_UPSAMPLING * own_rate:
        raise InputError(
            f"Its rate, {own_rate:g} Hz, is far below {parameters.rate:g} Hz. Set rate, or give its times in seconds."
        )
    cleaned = clean(motion, parameters)
    chosen = cleaned.joints.choose(parameters.joints)
    hips = cleaned.joints.hips if parameters.frame == "body" else []
    legs = cleaned.joints.legs() if parameters.scale == "body" else []
    needed = cleaned.joints.points_needed(parameters)
    positions = _resample(cleaned.positions[:, needed], stride=own_rate / parameters.rate)

    def positions_of(wanted: list[tuple[int, ...]]) -> np.ndarray:
        """A joint is halfway from its first point to its last, which is usually the same one."""
        ends = np.searchsorted(needed, [(joint[0], joint[-1]) for joint in wanted])
        return (positions[:, ends[:, 0]] + positions[:, ends[:, 1]]) / 2

    return _Samples(
        names=tuple(chosen),
        points=positions_of(list(chosen.values())),
        hips=positions_of(hips) if hips else None,
        legs=positions_of(legs) if legs else None,
        repairs=cleaned.repairs,
    )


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


def _in_body_frame(samples: _Samples, up_axis: str | None) -> np.ndarray:
    if samples.points.shape[2] == 2:
        return _in_picture(samples, up_axis or "y")
    up = up_direction(samples.points, up_axis)
    if samples.hips is None:
        return on_principal_axes(samples.points, up)
    points = seen_from_hips(samples.points, samples.hips, up)
    return _with_pelvis_height(points, samples.names, samples.hips.mean(axis=1) @ up)


def _in_picture(samples: _Samples, up_axis: str) -> np.ndarray:
    """A picture cannot be turned to face the body, so its points are only measured from between the hips."""
    if up_axis == "z":
        raise InputError("up=z cannot be, as its joints have only x and y.")
    order = [0, 1] if up_axis == "y" else [1, 0]
    if samples.hips is None:
        return samples.points[..., order]
    centres = samples.hips.mean(axis=1)[:, order]
    return _with_pelvis_height(samples.points[..., order] - centres[:, None], samples.names, centres[:, 1])


def _with_pelvis_height(points: np.ndarray, names: tuple[str, ...], hip_heights: np.ndarray) -> np.ndarray:
    """The pelvis keeps its height, which tells a jump from a squat."""
    if "pelvis" in names:
        points[:, names.index("pelvis"), AXES.index("y")] += hip_heights
    return points


def _unit_of_length(samples: _Samples, motion: Motion, parameters: AttractorParameters) -> float:
    """The body's size, or a metre if that is unwanted or zero, in the file's own units."""
    metre = 1 / (motion.metres or 1)
    if parameters.scale == "none":
        return metre
    if samples.legs is not None:
        return leg_length(samples.legs) or metre
    return typical_radius(samples.points) or metre


def _without_rounding_noise(values: np.ndarray) -> np.ndarray:
    """Each series from 0, rounded to `KEPT_BITS` of the widest's range, so that a fixed joint makes no loops."""
    _, exponent = np.frexp(np.ptp(values, axis=1).max())
    spacing = 2.0 ** (exponent - KEPT_BITS)
    from_zero = values - values[:, :1]
    return np.ascontiguousarray(np.round(from_zero / spacing) * spacing)


MAX_SERIES = 3000


def motion_to_series(motion: Motion, parameters: AttractorParameters) -> Series:
    """The scalar series of a clip's chosen joints."""
    series = scalar_series(motion, parameters)
    count = len(series.names)
    if count > MAX_SERIES:
        raise InputError(f"It has {count:,} series; a clip may have {MAX_SERIES:,}. Time is its first axis.")
    return series


def up_direction(points: np.ndarray, stated_axis: str | None) -> np.ndarray:
    """The stated vertical axis, or else the direction in which the body is longest over the clip.

    For a lone point, it is the direction in which its path is longest.
    """
    if stated_axis:
        return np.eye(3)[AXES.index(stated_axis)]
    is_lone_point = points.shape[1] == 1
    centres = points.mean(axis=0 if is_lone_point else 1, keepdims=True)
    return _principal_axes((points - centres).reshape(-1, 3))[:, -1]


def seen_from_hips(points: np.ndarray, hips: np.ndarray, up: np.ndarray) -> np.ndarray:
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


def leg_length(legs: np.ndarray) -> float:
    """The typical length of a leg, from the hip, knee and ankle of each leg in turn."""
    by_leg = legs.reshape(len(legs), -1, 3, legs.shape[2])  # (frame, leg, joint, coordinate)
    bone_lengths = np.linalg.norm(np.diff(by_leg, axis=2), axis=3)
    all_legs = bone_lengths.sum(axis=(1, 2))
    return float(np.median(all_legs)) / by_leg.shape[1]


def typical_radius(points: np.ndarray) -> float:
    """The typical distance of the points from their centre. It is 0 for a lone point."""
    mean_squares = points.var(axis=1).sum(axis=1)
    return float(np.sqrt(np.median(mean_squares)))
