"""What the formats that store positions have in common: units, lost markers and missing frames."""

from collections.abc import Sequence

import numpy as np

from gpu_topsig.attractor.motion import NO_PARENT, Motion
from gpu_topsig.errors import InputError

METRES = {"mm": 0.001, "cm": 0.01, "dm": 0.1, "m": 1.0, "in": 0.0254}
MAX_FRAMES_PER_ROW = 10  # a clock that would leave more of a clip blank has a mistake


def marker_motion(positions: np.ndarray, names: Sequence[str], *, rate: float | None = None, unit: str = "") -> Motion:
    """The clip of these markers or plain series. Lost markers, which exporters write as three zeros, become NaN."""
    _, markers, coordinates = positions.shape
    if markers > 1 and coordinates == 3:
        lost = (positions == 0).all(axis=2)
        if not rate:  # it may not come from a capture system, so a joint that is always zero is a centred root
            lost &= ~lost.all(axis=0)
        positions[lost] = np.nan
    parents = (NO_PARENT,) * len(names)
    return Motion(positions, tuple(names), parents, rate=rate, metres=METRES.get(unit.lower()))


def with_skipped_frames(rows: np.ndarray, clock: np.ndarray, clock_name: str) -> np.ndarray:
    """The rows, with rows of NaN wherever their times or frame numbers skip."""
    missing = np.flatnonzero(~np.isfinite(clock))
    if len(clock) > 1 and len(missing):
        raise InputError(f"Its {clock_name} must all be given, but row {missing[0] + 1:,} of its numbers has none.")
    steps = np.diff(clock)
    if not (steps > 0).all():
        wrong = np.argmin(steps > 0)
        raise InputError(f"Its {clock_name} must rise, but {clock[wrong + 1]:g} follows {clock[wrong]:g}.")
    if len(steps) == 0:
        return rows
    frames_per_step = np.maximum(1, np.round(steps / np.median(steps)))
    frames = np.concatenate([[0], frames_per_step.cumsum()])
    if frames[-1] > MAX_FRAMES_PER_ROW * len(rows):
        longest = steps.argmax()
        raise InputError(f"Its {clock_name} jump from {clock[longest]:g} to {clock[longest + 1]:g}.")
    every_frame = np.full((int(frames[-1]) + 1, rows.shape[1]), np.nan)
    every_frame[frames.astype(int)] = rows
    return every_frame
