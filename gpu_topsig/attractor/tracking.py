"""Follows one person through the detections of a pose tracker, whose own ids break and get mixed."""

import warnings
from dataclasses import replace
from functools import cached_property
from itertools import groupby

import numpy as np

from gpu_topsig.attractor.motion import Detections, Motion, body_size
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers.limits import require_at_most
from gpu_topsig.readers.tables import MAX_CELLS

# Lengths are shares of the body's size.
MAX_STEP = 0.35  # how far a pose may lie from where it was expected: a sprinter's step at 15 frames a second
MAX_COPY_MISFIT = 0.1  # how far apart two detections of one body in one frame may lie
JITTER = 0.02  # how far a tracker's joints wander on something that stands still

MAX_PEOPLE = 200  # in one frame
MAX_ABSENCE = 300  # frames; forgetting those who left keeps the work for each frame bounded
VELOCITY_FRAMES = 5  # over which a track's velocity is a running mean
SAME_ID_TRUST = 2  # a detection that keeps the tracker's id counts as this many times nearer
MIN_LEAD = 1.5  # how many times more the subject must move than anyone else in view
MAX_STRAY_MOVEMENT = 0.25  # of the subject's, in a track from other frames, which may be the subject's own


def follow_person(found: Detections, person: int | None) -> Motion:
    """The clip of one person. `person` counts from 1, in order of how much they move, and else it must be clear who."""
    require_at_most("One of its frames", np.bincount(found.frames).max(initial=0), MAX_PEOPLE, "people")
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # the median of no values is rightly NaN
        tracks = _link(found)
        ranked = sorted(tracks, key=lambda track: (track.movement, track.total_size))[::-1]
    if not tracks:
        raise EmptySequenceError("Nobody is in any of its frames.")
    if person is None:
        for other in ranked[1:]:
            _require_no_rival(ranked[0], other)
    elif person > len(tracks):
        raise InputError(f"person={person} cannot be, as it shows {len(tracks):,}.")
    track = ranked[(person or 1) - 1]

    require_at_most("It", found.length * track.pose.size, MAX_CELLS, "values")
    positions = np.full((found.length, *track.pose.shape), np.nan)
    positions[list(track.poses)] = list(track.poses.values())
    people = int(np.bincount([frame for each in tracks for frame in each.poses]).max())
    return replace(found.poses, positions=positions, people=people, joined=track.joined)


class _Track:
    """One person's poses (joint, coordinate) so far, by frame."""

    def __init__(self, frame: int, pose: np.ndarray, tracker_id: str) -> None:
        self.poses = {frame: pose}
        self.frame = frame  # the last one
        self.tracker_id = tracker_id  # the last one
        self.pose = pose  # the last one, with its hidden joints carried along from earlier frames
        self.velocity = np.zeros(pose.shape[1])
        self.total_size = float(body_size(pose))  # over all its frames
        self.joined = 0

    def extend(self, frame: int, pose: np.ndarray, tracker_id: str) -> None:
        """Add a detection from a later frame."""
        shift = np.nanmean(pose - self.pose, axis=0)
        self.velocity += (shift / (frame - self.frame) - self.velocity) / min(len(self.poses), VELOCITY_FRAMES)
        self.joined += frame > self.frame + 1 or tracker_id != self.tracker_id
        self.frame, self.tracker_id = frame, tracker_id
        self.poses[frame] = pose
        self.pose = np.where(np.isnan(pose), self.pose + shift, pose)
        self.total_size += float(body_size(pose))

    def absorb(self, part: np.ndarray) -> bool:
        """Take in another detection in the last frame, if it is the rest of this body or a copy of it."""
        last = self.poses[self.frame]
        is_the_rest = np.isnan(last - part).all()
        if _misfit(self.pose, part) > (MAX_STEP if is_the_rest else MAX_COPY_MISFIT):
            return False
        self.joined += bool(is_the_rest)
        self.poses[self.frame] = np.where(np.isnan(last), part, last)
        return True

    @cached_property
    def movement(self) -> float:
        """How far the joints of a finished track stray from their usual places on the body. Furniture has none."""
        offsets = np.array(list(self.poses.values())) - self.pose
        offsets -= np.nanmedian(offsets, axis=1, keepdims=True)
        offsets -= np.nanmedian(offsets, axis=0)
        jitter = JITTER * self.total_size / len(self.poses)
        return float(np.nansum((np.linalg.norm(offsets, axis=2) - jitter).clip(0)))


def _link(found: Detections) -> list[_Track]:
    """Join detections into tracks, frame by frame, by where they are."""
    poses = np.where(found.poses.seen[..., None], found.poses.positions, np.nan)
    joint_counts = found.poses.seen.sum(axis=1)
    is_body = 3 * joint_counts > joint_counts.max(initial=0)  # and no stray limb
    order = np.lexsort([-joint_counts, found.frames])  # within a frame, the most complete come first
    order = order[joint_counts[order] > 0]

    tracks: list[_Track] = []
    recent: list[_Track] = []
    for frame, detections in groupby(order.tolist(), key=found.frames.tolist().__getitem__):
        unmatched = list(detections)
        recent = [track for track in recent if frame - track.frame <= MAX_ABSENCE]
        for track, detection in _likeliest_pairs(recent, frame, unmatched, poses, found.ids, is_body):
            if track.frame < frame and detection in unmatched:
                track.extend(frame, poses[detection], found.ids[detection])
                unmatched.remove(detection)
        for detection in unmatched:
            is_absorbed = any(track.absorb(poses[detection]) for track in recent if track.frame == frame)
            if is_body[detection] and not is_absorbed:
                tracks.append(_Track(frame, poses[detection], found.ids[detection]))
                recent.append(tracks[-1])
    return tracks


def _likeliest_pairs(
    tracks: list[_Track], frame: int, detections: list[int], poses: np.ndarray, ids: list[str], is_body: np.ndarray
) -> list[tuple[_Track, int]]:
    """Tracks with the detections that could continue them: whole bodies and unbroken tracks first, then the nearest."""
    ranks = {}
    for track in tracks:
        travel = track.velocity * (frame - track.frame)
        reach = MAX_STEP + np.linalg.norm(travel) / 2 / body_size(track.pose)  # a walker who is hidden may change pace
        is_doubtful = track.frame < frame - 1 or len(track.poses) == 1
        for detection, misfit in zip(detections, _misfit(track.pose + travel, poses[detections]), strict=True):
            if misfit <= reach:
                trust = SAME_ID_TRUST if ids[detection] == track.tracker_id else 1
                ranks[track, detection] = (not is_body[detection], is_doubtful, misfit / trust)
    return sorted(ranks, key=ranks.__getitem__)


def _misfit(expected: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """How much each pose (..., joint, coordinate) differs in place and in size, on the joints that both have."""
    differences = poses - expected  # NaN where either lacks a joint, which leaves it out of both sizes
    resized = abs(body_size(expected + differences) - body_size(poses - differences))
    misfits = (np.nanmean(np.linalg.norm(differences, axis=-1), axis=-1) + resized) / body_size(expected)
    return np.where(np.isnan(misfits), np.inf, misfits)


def _require_no_rival(main: _Track, other: _Track) -> None:
    """Refuse if another track has nearly as much movement, or has some and may be the same person's."""
    share = other.movement / (main.movement or 1)
    are_apart = 2 * len(other.poses.keys() & main.poses.keys()) < len(other.poses)
    if MIN_LEAD * share > 1 or (are_apart and share > MAX_STRAY_MOVEMENT):
        what = "two people, or one whose track is broken" if are_apart else "two people who move about as much"
        first, second = (f"{min(track.poses) + 1:,} to {track.frame + 1:,}" for track in (main, other))
        raise InputError(f"It shows {what}, in frames {first} and {second}. Choose with person=1, person=2 and so on.")
