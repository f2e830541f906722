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
        NaN marks where a marker was not seen. For a table of plain series, the shape is (frame, series, 1).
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

    def __repr__(self) -> str:
        rate = f" at {self.rate:g} Hz" if self.rate else ""
        return f"<Motion: {len(self.positions):,} frames{rate}, {len(self.joints)} joints>"
