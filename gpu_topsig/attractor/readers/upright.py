"""Which axis is up, in the formats that store a skeleton's angles and do not say."""

import numpy as np

from gpu_topsig.attractor.motion import AXES

FLOOR = (-0.04, 0.12)  # where the lowest joint is when a body is on a floor at zero, in lengths of the body
MIN_STANDING = 0.2  # the share of its frames in which someone who also lies down is upright
SAMPLED_FRAMES = 200


def up_axis(positions: np.ndarray, at_rest: np.ndarray) -> str:
    """The axis along which the posed body (frame, joint, 3) is longest, unless it is lying down.

    The pose `at_rest` (joint, 3) is only a second opinion, since many rigs fold their bones along one axis.
    """
    poses = positions[:: max(1, len(positions) // SAMPLED_FRAMES)]
    longest_axes = poses.var(axis=1).argmax(axis=1)
    shares = np.bincount(longest_axes, minlength=3) / len(poses)
    posed = int(shares.argmax())
    resting = int(np.ptp(at_rest, axis=0).argmax())
    usual = 2 if np.ptp(at_rest[:, 2]) > np.ptp(at_rest[:, 1]) else 1  # hardly any file has x up
    if posed == usual:
        return AXES[posed]
    on_floor = _is_on_floor(poses)
    if on_floor[posed] != on_floor[usual]:
        return AXES[posed if on_floor[posed] else usual]
    also_stands = resting == usual and shares[usual] >= MIN_STANDING
    return AXES[usual if also_stands or posed == 0 else posed]


def _is_on_floor(poses: np.ndarray) -> np.ndarray:
    """For each axis, whether the body's lowest point stays at about zero."""
    moving = np.ptp(poses, axis=0).any(axis=1)
    body = poses[:, moving] if moving.sum() > 1 else poses  # a fixed root at the origin shows no floor
    length = np.median(np.ptp(body, axis=1).max(axis=1))
    low, high = np.percentile(body.min(axis=1), [25, 75], axis=0)
    return (low >= FLOOR[0] * length) & (high <= FLOOR[1] * length)
