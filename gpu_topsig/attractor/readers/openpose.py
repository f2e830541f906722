"""OpenPose's output: a JSON file for each frame, which lists the people in it."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.readers.markers import marker_motion, numbered, where_confident
from gpu_topsig.attractor.readers.people import main_track, positions_of
from gpu_topsig.attractor.skeletons import SKELETONS
from gpu_topsig.errors import EmptySequenceError, InputError

# As in walk_000000000012_keypoints.json, where "walk" names the video.
FRAME_FILE = re.compile(r"(?P<video>.*?)[_.-]?(?P<frame>\d{1,18})_keypoints\.json", re.IGNORECASE)
MODELS = {len(SKELETONS[name].joints): SKELETONS[name].joints for name in ("openpose18", "body25", "halpe26", "coco17")}
MAX_FRAMES_PER_FILE = 10  # numbers that would leave more of a clip blank have a mistake
MAX_PEOPLE = 200


def parse_openpose(contents: Mapping[str, bytes], min_confidence: float) -> Motion:
    """The clip of the main person in one video's files, which are given by name."""
    numbers = {name: int(match["frame"]) for name in contents if (match := FRAME_FILE.fullmatch(name))}
    first, last = min(numbers.values()), max(numbers.values())
    step = int(np.gcd.reduce([number - first for number in numbers.values()])) or 1
    if (last - first) // step > MAX_FRAMES_PER_FILE * len(numbers):
        raise InputError(f"It has only {len(numbers):,} of the frames from {first:,} to {last:,}.")
    found = {(number - first) // step: _poses(name, contents[name], min_confidence) for name, number in numbers.items()}
    poses_by_frame = {frame: poses for frame, poses in found.items() if poses}
    counts = {len(pose) for poses in poses_by_frame.values() for pose in poses}
    if not counts:
        raise EmptySequenceError("Nobody is in any of its frames.")
    if len(counts) > 1:
        raise InputError(f"Its people have different numbers of joints: {sorted(counts)}.")
    (count,) = counts
    positions = positions_of(main_track(poses_by_frame), frames=max(found) + 1)
    motion = marker_motion(positions, MODELS.get(count) or numbered(count))
    return replace(motion, people=max(map(len, poses_by_frame.values())))


def _poses(name: str, content: bytes, min_confidence: float) -> list[np.ndarray]:
    """The joints (joint, 2) of each person in one frame's file."""
    try:
        people = json.loads(content)["people"]
        lists = [person.get("pose_keypoints_2d") or person.get("pose_keypoints", []) for person in people]
        triples = [np.array(values, np.float64).reshape(-1, 3) for values in lists]
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{name} is not a whole file of OpenPose's people and their keypoints.") from error
    if len(triples) > MAX_PEOPLE:
        raise InputError(f"{name} has {len(triples):,} people; the limit is {MAX_PEOPLE}.")
    least = max(min_confidence, 1e-9)  # a joint that was not found is three zeros
    poses = [where_confident(values[:, :2], values[:, 2], least) for values in triples]
    return [pose for pose in poses if np.isfinite(pose).all(axis=1).any()]
