"""The `.skeleton` files of NTU RGB+D: for each frame, the bodies that a Kinect saw, with a line for each joint."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.readers.markers import marker_motion
from gpu_topsig.attractor.readers.people import Track, positions_of
from gpu_topsig.attractor.skeletons import SKELETONS
from gpu_topsig.errors import EmptySequenceError, InputError

JOINTS = SKELETONS["kinect25"].joints
RATE = 30.0
NEARLY_AS_LONG = 0.8  # as a share of the longest track's frames

_Lines = Iterator[tuple[int, list[str]]]  # each line's number and words


def parse_ntu(text: str) -> Motion:
    """The clip of the main actor: of the bodies that are there for longest, the one that moves most."""
    lines = ((number, line.split()) for number, line in enumerate(text.splitlines(), 1) if line.strip())
    frames = _count(lines)
    tracks: dict[str, Track] = {}
    people = 0
    for frame in range(frames):
        bodies = _count(lines)
        people = max(people, bodies)
        for _ in range(bodies):
            _, (body_id, *_) = _next(lines)
            tracks.setdefault(body_id, {})[frame] = _joints(lines)
    if not tracks:
        raise EmptySequenceError("Nobody is in any of its frames.")
    longest = max(map(len, tracks.values()))
    actor = max((track for track in tracks.values() if len(track) >= NEARLY_AS_LONG * longest), key=_movement)
    return replace(marker_motion(positions_of(actor, frames), JOINTS, rate=RATE, unit="m"), people=people)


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


def _movement(track: Track) -> float:
    return float(np.nan_to_num(np.var(list(track.values()), axis=0)).sum())
