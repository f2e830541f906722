"""The `.skeleton` files of NTU RGB+D: for each frame, the bodies that a Kinect saw, with a line for each joint."""

from collections.abc import Iterator

import numpy as np

from gpu_topsig.attractor.motion import Detections
from gpu_topsig.attractor.readers.markers import marker_motion
from gpu_topsig.attractor.skeletons import SKELETONS
from gpu_topsig.errors import InputError

JOINTS = SKELETONS["kinect25"].joints
RATE = 30.0

_Lines = Iterator[tuple[int, list[str]]]  # each line's number and words


def parse_ntu(text: str) -> Detections:
    """Every body in every frame."""
    lines = ((number, line.split()) for number, line in enumerate(text.splitlines(), 1) if line.strip())
    length = _count(lines)
    frames, ids, poses = [], [], []
    for frame in range(length):
        for _ in range(_count(lines)):
            _, (body_id, *_) = _next(lines)
            frames.append(frame)
            ids.append(body_id)
            poses.append(_joints(lines))
    bodies = marker_motion(np.reshape(poses, (-1, len(JOINTS), 3)), JOINTS, rate=RATE, unit="m")
    return Detections(bodies, np.array(frames, int), ids, length)


def _next(lines: _Lines) -> tuple[int, list[str]]:
    line = next(lines, None)
    if line is None:
        raise InputError("It is cut short.")
    return line


def _count(lines: _Lines) -> int:
    number, words = _next(lines)
    if len(words) != 1 or not words[0].isdecimal():
        raise InputError(f"Line {number} should be a count of frames, bodies or joints.")
    return int(words[0])


def _joints(lines: _Lines) -> np.ndarray:
    count = _count(lines)
    if count != len(JOINTS):
        raise InputError(f"It has a body of {count:,} joints, not {len(JOINTS)}.")
    points = []
    for _ in JOINTS:
        number, words = _next(lines)
        try:
            x, y, z = map(float, words[:3])
        except ValueError:
            raise InputError(f"Line {number} should start with a joint's x, y and z.") from None
        points.append((x, y, z))
    return np.array(points)
