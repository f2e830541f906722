"""The body's own axes and size, which take a person's place, heading and height out of their positions.

Positions are arrays (frame, joint, coordinate).
"""

import numpy as np

from gpu_topsig.attractor.motion import AXES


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
