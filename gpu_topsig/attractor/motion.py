"""A clip of motion capture."""

from dataclasses import dataclass

import numpy as np

AXES = "xyz"
NO_PARENT = -1


@dataclass(frozen=True)
class Motion:
    """A clip of motion capture, with its positions as the file has them.

    Parameters
    ----------
    positions : ndarray, shape (frame, joint, 3)
        NaN marks where a marker was not seen. Poses in a picture have the shape (frame, joint, 2), and plain
        series have (frame, series, 1).
    joints : tuple of str
        The names of the joints, or of the series.
    parents : tuple of int
        Each joint's parent, which comes before it. A root or a marker has -1.
    rate : float, optional
        Frames a second, if the file says.
    metres : float, optional
        The metres in one unit of `positions`, if the file says.
    up : {'x', 'y', 'z'}, optional
        The vertical axis, if the file shows it.
    people : int, default 1
        The most people that the file shows at once. The positions are one person's.
    joined : int, default 0
        How many breaks in that person's track were closed.

    Examples
    --------
    >>> ts.Motion(np.zeros((60, 2, 3)), joints=("hip", "knee"), parents=(-1, 0), rate=30)
    <Motion: 60 frames at 30 Hz, 2 joints>
    """

    positions: np.ndarray
    joints: tuple[str, ...]
    parents: tuple[int, ...]
    rate: float | None = None
    metres: float | None = None
    up: str | None = None
    people: int = 1
    joined: int = 0

    @property
    def has_joints(self) -> bool:
        """Whether it holds points in space or in a picture, rather than plain series."""
        return self.positions.shape[2] > 1

    @property
    def seen(self) -> np.ndarray:
        """Whether each joint has a position in each frame, as (frame, joint)."""
        return np.isfinite(self.positions).all(axis=2)

    def __repr__(self) -> str:
        rate = f" at {self.rate:g} Hz" if self.rate else ""
        return f"<Motion: {len(self.positions):,} frames{rate}, {len(self.joints)} joints>"


@dataclass(frozen=True)
class Detections:
    """The people that a tracker found in each frame, before any of them is followed."""

    poses: Motion  # with a row for each detection, where a clip has one for each frame
    frames: np.ndarray  # each detection's frame, from 0
    ids: list[str]  # the tracker's name for each one's person, which may be empty
    length: int  # how many frames there are
