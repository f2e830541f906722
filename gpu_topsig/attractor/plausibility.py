"""Refuses joints that cannot be a moving body. Plain series, and points with no such names, may be anything."""

import numpy as np

from gpu_topsig.attractor.anatomy import BONES, JointIndices
from gpu_topsig.errors import EmptySequenceError

# Typical changes in a bone's length, as shares of it. Independent random points give about 0.3 and 0.4.
MAX_STRETCH = 0.25  # from its usual length
MAX_JUMP = 0.25  # from one frame to the next


def require_a_body(positions: np.ndarray, standard: JointIndices) -> None:
    """Refuse a skeleton's positions (frame, joint, coordinate) if nothing moves, or if its limbs keep no length."""
    if not (np.fmax.reduce(positions) > np.fmin.reduce(positions)).any():
        raise EmptySequenceError("None of its joints ever moves.")
    ends = [(*standard[near], *standard[far]) for near, far in BONES]
    changes = [_changes(np.linalg.norm(positions[:, near] - positions[:, far], axis=1)) for near, far in ends]
    known = [change for change in changes if change]
    stretch, jump = np.median(known, axis=0) if known else (0, 0)
    in_space = positions.shape[2] == 3  # in a picture, a limb shortens as it turns
    if jump > MAX_JUMP or (in_space and stretch > MAX_STRETCH):
        raise EmptySequenceError(
            f"It is not a body: its limbs change in length by {max(stretch, jump):.0%} in a typical frame. "
            "Check the order of its joints (skeleton) and of its axes (time_axis)."
        )


def _changes(lengths: np.ndarray) -> tuple[float, float] | None:
    """A bone's typical stretch and jump, from its length in each frame, if it is ever seen twice."""
    lengths = lengths[np.isfinite(lengths) & (lengths > 0)]
    if len(lengths) < 2:
        return None
    shares = lengths / np.median(lengths)
    return float(np.median(np.abs(shares - 1))), float(np.median(np.abs(np.diff(shares))))
