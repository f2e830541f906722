"""Follows one person through the frames of a file that shows several, in no fixed order."""

from typing import TypeAlias

import numpy as np

from gpu_topsig.readers.limits import require_at_most
from gpu_topsig.readers.table_numbers import MAX_CELLS

# One person's joints (joint, coordinate), by the number of each frame that has them.
Track: TypeAlias = dict[int, np.ndarray]

MAX_JUMP = 0.35  # how far a person's joints may move between sightings, as a share of their size
MAX_ABSENCE = 30  # frames, after which someone in the same place is another person


def positions_of(track: Track, frames: int) -> np.ndarray:
    """A track as (frame, joint, coordinate), with NaN where the person was not seen."""
    poses = np.array(list(track.values()))
    require_at_most("It", frames * poses[0].size, MAX_CELLS, "values")
    positions = np.full((frames, *poses.shape[1:]), np.nan)
    positions[list(track)] = poses
    return positions


def main_track(poses_by_frame: dict[int, list[np.ndarray]]) -> Track:
    """The track of the person who is largest for longest. Each pose must have a joint that is not NaN."""
    if all(len(poses) == 1 for poses in poses_by_frame.values()) and _keeps_together(poses_by_frame):
        return {frame: poses[0] for frame, poses in poses_by_frame.items()}
    tracks: list[Track] = []
    recent: list[Track] = []
    for frame, poses in sorted(poses_by_frame.items()):
        recent = [track for track in recent if frame - next(reversed(track)) <= MAX_ABSENCE]
        newcomers = [{frame: pose} for pose in _extend(recent, frame, poses)]
        tracks += newcomers
        recent += newcomers
    return max(tracks, key=lambda track: sum(map(_size, track.values())))


def _keeps_together(poses_by_frame: dict[int, list[np.ndarray]]) -> bool:
    """Whether lone poses in frames that follow each other are near enough to be one person, however long the gaps."""
    neighbours = [(poses, poses_by_frame.get(frame + 1, poses)) for frame, poses in poses_by_frame.items()]
    return all(_jump(one[0], other[0]) <= MAX_JUMP for one, other in neighbours)


def _extend(tracks: list[Track], frame: int, poses: list[np.ndarray]) -> list[np.ndarray]:
    """Add each pose to the track that it continues, the nearest pairs first. Returns the poses that continue none."""
    last_poses = [next(reversed(track.values())) for track in tracks]
    pairs = [(_jump(last, pose), old, new) for old, last in enumerate(last_poses) for new, pose in enumerate(poses)]
    unmatched = dict(enumerate(poses))
    for jump, old, new in sorted(pairs):
        if jump <= MAX_JUMP and new in unmatched and frame not in tracks[old]:
            tracks[old][frame] = unmatched.pop(new)
    return list(unmatched.values())


def _jump(earlier: np.ndarray, later: np.ndarray) -> float:
    distances = np.linalg.norm(later - earlier, axis=1)
    shared = distances[np.isfinite(distances)]
    size = max(_size(earlier), _size(later))
    return float(shared.mean() / size) if len(shared) and size else np.inf


def _size(pose: np.ndarray) -> float:
    return float((np.fmax.reduce(pose) - np.fmin.reduce(pose)).max())
