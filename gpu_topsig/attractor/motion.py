"""A clip of motion capture, and forward kinematics for the formats that store angles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

AXES = "xyz"


@dataclass(frozen=True)
class Motion:
    """Positions as the file has them, with NaN where a marker was not seen.

    `positions` is (frame, joint, 3) or, for a table of plain series, (frame, series, 1).
    Each of the last three fields is None where the file does not say.
    """

    positions: np.ndarray
    joints: tuple[str, ...]
    parents: tuple[int, ...]  # each joint's parent, which comes before it; -1 for a root or a marker
    rate: float | None = None  # frames a second
    metres: float | None = None  # in one unit of `positions`
    up: str | None = None  # the vertical axis

    def __repr__(self) -> str:
        rate = f" at {self.rate:g} Hz" if self.rate else ""
        return f"<Motion: {len(self.positions):,} frames{rate}, {len(self.joints)} joints>"


def rotation(axes: str, radians: np.ndarray) -> np.ndarray:
    """The product, from left to right, of turns about these axes. `radians` is (..., len(axes))."""
    product: np.ndarray = np.eye(3)
    for index, axis in enumerate(map(AXES.index, axes)):
        cosine, sine = np.cos(radians[..., index]), np.sin(radians[..., index])
        first, second = (axis + 1) % 3, (axis + 2) % 3
        turn = np.zeros((*radians.shape[:-1], 3, 3))
        turn[..., axis, axis] = 1
        turn[..., first, first] = turn[..., second, second] = cosine
        turn[..., second, first], turn[..., first, second] = sine, -sine
        product = product @ turn if index else turn
    return product


def walk_out(parents: Sequence[int], steps: Sequence[np.ndarray], frames: int) -> np.ndarray:
    """Positions (frame, joint, 3), from each joint's step away from its parent."""
    positions = np.empty((len(parents), frames, 3))
    for joint, parent in enumerate(parents):
        positions[joint] = steps[joint] if parent < 0 else positions[parent] + steps[joint]
    return np.ascontiguousarray(positions.transpose(1, 0, 2))
