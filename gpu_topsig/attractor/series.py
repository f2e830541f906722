"""From a clip to scalar series that do not depend on its rate, its units, or the person's place and heading."""

from dataclasses import dataclass

import numpy as np

from gpu_topsig.attractor import body_frame
from gpu_topsig.attractor.joints import find_joints
from gpu_topsig.attractor.motion import AXES, Motion
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.attractor.resampling import fill_gaps, require_rate_within_reach, resample

KEPT_BITS = 24


@dataclass(frozen=True)
class Series:
    """A clip's series, in order of name."""

    values: np.ndarray  # (series, sample)
    names: tuple[str, ...]
    filled: int = 0  # how many positions of single joints were gaps


@dataclass(frozen=True)
class _Samples:
    """Positions (sample, joint, coordinate) at the wanted rate, with no gaps."""

    names: tuple[str, ...]  # of the chosen joints
    points: np.ndarray  # the chosen joints
    hips: np.ndarray | None  # only if the clip has them, and the body's frame is wanted
    legs: np.ndarray | None  # only if the clip has them, and the body's scale is wanted
    filled: int


def scalar_series(motion: Motion, parameters: AttractorParameters) -> Series:
    """A series for each coordinate of each chosen joint. Plain series are only chosen, filled and resampled."""
    in_space = motion.positions.shape[2] == 3
    samples = _sample_joints(motion, parameters, in_space)
    if not in_space:
        return Series(np.ascontiguousarray(samples.points[..., 0].T), samples.names, samples.filled)
    points = _in_body_frame(samples, motion.up) if parameters.frame == "body" else samples.points
    values = points.reshape(len(points), -1).T / _unit_of_length(samples, motion, parameters)
    names = tuple(f"{joint}.{axis}" for joint in samples.names for axis in AXES)
    return Series(_without_rounding_noise(values), names, samples.filled)


def _sample_joints(motion: Motion, parameters: AttractorParameters, in_space: bool) -> _Samples:
    """Only the joints that are needed are filled, so that a long gap in any other does no harm."""
    own_rate = motion.rate or parameters.rate
    require_rate_within_reach(own_rate, parameters.rate)
    joints = find_joints(motion, in_space)
    chosen = joints.choose(parameters.joints)
    hips = joints.hips() if in_space and parameters.frame == "body" else []
    legs = joints.legs() if parameters.scale == "body" else []

    needed = sorted({*chosen.values(), *hips, *legs})
    positions, filled = fill_gaps(motion, needed, longest=round(parameters.max_gap * own_rate))
    positions = resample(positions, stride=own_rate / parameters.rate)

    def positions_of(indices: list[int]) -> np.ndarray:
        return positions[:, np.searchsorted(needed, indices)]

    return _Samples(
        names=tuple(chosen),
        points=positions_of(list(chosen.values())),
        hips=positions_of(hips) if hips else None,
        legs=positions_of(legs) if legs else None,
        filled=filled,
    )


def _in_body_frame(samples: _Samples, up_axis: str | None) -> np.ndarray:
    up = body_frame.up_direction(samples.points, up_axis)
    if samples.hips is None:
        return body_frame.on_principal_axes(samples.points, up)
    points = body_frame.seen_from_hips(samples.points, samples.hips, up)
    if "pelvis" in samples.names:  # it keeps its height, which tells a jump from a squat
        hip_heights = samples.hips.mean(axis=1) @ up
        points[:, samples.names.index("pelvis"), AXES.index("y")] += hip_heights
    return points


def _unit_of_length(samples: _Samples, motion: Motion, parameters: AttractorParameters) -> float:
    """The body's size, or a metre if that is unwanted or zero, in the file's own units."""
    metre = 1 / (motion.metres or 1)
    if parameters.scale == "none":
        return metre
    if samples.legs is not None:
        return body_frame.leg_length(samples.legs) or metre
    return body_frame.typical_radius(samples.points) or metre


def _without_rounding_noise(values: np.ndarray) -> np.ndarray:
    """Each series from 0, rounded to `KEPT_BITS` of the widest's range, so that a fixed joint makes no loops."""
    _, exponent = np.frexp(np.ptp(values, axis=1).max())
    spacing = 2.0 ** (exponent - KEPT_BITS)
    from_zero = values - values[:, :1]
    return np.ascontiguousarray(np.round(from_zero / spacing) * spacing)
