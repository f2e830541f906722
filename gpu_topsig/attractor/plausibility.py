"""Refuses joints that cannot be a moving body. Plain series, and points with no such names, may be anything."""

from itertools import pairwise

import numpy as np

from gpu_topsig.attractor.anatomy import ARM, LEG, SIDES, JointIndices
from gpu_topsig.errors import EmptySequenceError

MAX_STRETCH = 0.2  # a bone's typical change, as a share of its length; independent random points give about 0.3
BONES = [(f"{side}_{near}", f"{side}_{far}") for side in SIDES for limb in (ARM, LEG) for near, far in pairwise(limb)]


def require_a_body(positions: np.ndarray, standard: JointIndices) -> None:
    """Refuse a skeleton's positions (frame, joint, coordinate) if nothing moves, or if its limbs keep no length."""
    if not (np.fmax.reduce(positions) > np.fmin.reduce(positions)).any():
        raise EmptySequenceError("None of its joints ever moves.")
    if positions.shape[2] < 3:  # in a picture, a limb shortens as it turns
        return
    ends = [(*standard[near], *standard[far]) for near, far in BONES if near in standard and far in standard]
    stretches = [_stretch(positions[:, near] - positions[:, far]) for near, far in ends]
    if stretches and np.median(stretches) > MAX_STRETCH:
        raise EmptySequenceError(
            f"It is not a body: its limbs change in length by {np.median(stretches):.0%} in a typical frame. "
            "Check the order of its joints (skeleton), and that its third coordinate is a depth (coordinates)."
        )


def _stretch(bone: np.ndarray) -> float:
    """How much a bone (frame, 3) typically differs from its usual length, as a share of that."""
    lengths = np.linalg.norm(bone, axis=1)
    lengths = lengths[np.isfinite(lengths) & (lengths > 0)]
    if len(lengths) == 0:
        return 1.0
    usual = np.median(lengths)
    return float(np.median(np.abs(lengths - usual)) / usual)
