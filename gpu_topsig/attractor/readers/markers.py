"""What the formats that store positions have in common: units, lost markers and missing frames."""

from collections.abc import Sequence

import numpy as np

from gpu_topsig.attractor.motion import NO_PARENT, Motion
from gpu_topsig.errors import InputError

METRES = {"mm": 0.001, "cm": 0.01, "dm": 0.1, "m": 1.0, "in": 0.0254}
MAX_FRAMES_PER_ROW = 10  # a clock that would leave more of a clip blank has a mistake
FRAME_NUMBERS = "frame numbers"


def marker_motion(positions: np.ndarray, names: Sequence[str], *, rate: float | None = None, unit: str = "") -> Motion:
    """The clip of these markers or plain series. Lost markers, which exporters write as zeros, become NaN."""
    _, markers, coordinates = positions.shape
    if markers > 1 and coordinates > 1:
        lost = (positions == 0).all(axis=2)
        if not rate:  # it may not come from a capture system, so a joint that is always zero is a centred root
            is_root = (lost | np.isnan(positions).any(axis=2)).all(axis=0)
            is_empty_frame = lost.all(axis=1, keepdims=True)
            lost &= ~is_root | is_empty_frame
        positions[lost] = np.nan
    parents = (NO_PARENT,) * len(names)
    return Motion(positions, tuple(names), parents, rate=rate, metres=METRES.get(unit.lower()))


def numbered(count: int) -> list[str]:
    """Names for joints or series that have none."""
    return [str(number) for number in range(count)]


def where_confident(points: np.ndarray, confidences: np.ndarray, least: float) -> np.ndarray:
    """Points in a picture (frame, joint, 2), with NaN where their confidences (frame, joint) are too low."""
    return np.where(confidences[..., None] < least, np.nan, points)


def with_skipped_frames(rows: np.ndarray, clock: np.ndarray, clock_name: str) -> np.ndarray:
    """The rows, with rows of NaN wherever their times or frame numbers skip."""
    missing = np.flatnonzero(~np.isfinite(clock))
    if len(clock) > 1 and len(missing):
        raise InputError(f"Its {clock_name} must all be given, but row {missing[0] + 1:,} of its numbers has none.")
    steps = np.diff(clock)
    if not (steps > 0).all():
        wrong = np.argmin(steps > 0)
        raise InputError(
            f"Its {clock_name} must rise, but {clock[wrong + 1]:g} follows {clock[wrong]:g}. If it holds several "
            "takes, give each a file of its own. Several people in one take need a column named track."
        )
    if len(steps) == 0:
        return rows
    frames_per_step = np.maximum(1, np.round(steps / _one_frame(steps, clock_name)))
    frames = np.concatenate([[0], frames_per_step.cumsum()])
    if frames[-1] > MAX_FRAMES_PER_ROW * len(rows):
        longest = steps.argmax()
        raise InputError(f"Its {clock_name} jump from {clock[longest]:g} to {clock[longest + 1]:g}.")
    every_frame = np.full((int(frames[-1]) + 1, rows.shape[1]), np.nan)
    every_frame[frames.astype(int)] = rows
    return every_frame


def _one_frame(steps: np.ndarray, clock_name: str) -> float:
    """The clock's step from one frame to the next. Times may be rounded, but frame numbers are exact."""
    is_exact = clock_name == FRAME_NUMBERS and (steps == np.round(steps)).all() and steps.max() < 1 << 53
    usual = float(np.median(steps))
    divisor = float(np.gcd.reduce(steps.astype(np.int64))) if is_exact else usual
    return divisor if usual < MAX_FRAMES_PER_ROW * divisor / 2 else usual
