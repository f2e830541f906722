"""OpenPose's output: a JSON file for each frame, which lists the people in it."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.readers.markers import marker_motion, numbered, where_confident
from gpu_topsig.attractor.readers.people import main_track, positions_of
from gpu_topsig.attractor.skeletons import SkeletonName, with_skeleton
from gpu_topsig.errors import EmptySequenceError, InputError

# As in walk_000000000012_keypoints.json, where "walk" names the video. Pose2Sim's are named as walk.0012.json is.
FRAME_FILE = re.compile(r"(?P<video>.*?)[_.-]?(?P<frame>\d{1,18})(?P<mark>_keypoints)?\.json", re.IGNORECASE)
LEAST_UNMARKED = 10  # numbered JSON files without "_keypoints" that are taken for a video's frames
MODELS: dict[int, SkeletonName] = {17: "coco17", 18: "openpose18", 25: "body25", 26: "halpe26"}  # by their joints
MAX_FRAMES_PER_FILE = 10  # numbers that would leave more of a clip blank have a mistake
MAX_PEOPLE = 200


def videos_among(names: Iterable[str]) -> list[str]:
    """The videos whose frames these files are."""
    matches = list(filter(None, map(FRAME_FILE.fullmatch, names)))
    counts = Counter(match["video"] for match in matches)
    return sorted({match["video"] for match in matches if match["mark"] or counts[match["video"]] >= LEAST_UNMARKED})


def parse_openpose(contents: Mapping[str, bytes], min_confidence: float, skeleton: SkeletonName = "auto") -> Motion:
    """The clip of the main person in one video's files, which are given by name."""
    numbers = _frame_numbers(contents)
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
    motion = marker_motion(positions, numbered(count))
    motion = with_skeleton(motion, _model_of(positions) if skeleton == "auto" else skeleton)
    return replace(motion, people=max(map(len, poses_by_frame.values())))


def _frame_numbers(contents: Mapping[str, bytes]) -> dict[str, int]:
    """By file. Other programs number their JSON files too, so those without OpenPose's mark must list people."""
    matches = list(filter(None, map(FRAME_FILE.fullmatch, contents)))
    marked = [match for match in matches if match["mark"]]
    if not marked and not any(b'"people"' in content for content in contents.values()):
        raise EmptySequenceError("It is not a clip: its JSON files list no people, as OpenPose's do.")
    return {match.string: int(match["frame"]) for match in marked or matches}


def _model_of(positions: np.ndarray) -> SkeletonName:
    """Two models have 25 joints, so the poses must tell them apart."""
    model = MODELS.get(positions.shape[1], "auto")
    if model != "body25":
        return model
    from_nose = np.linalg.norm(positions - positions[:, :1], axis=2)
    early = np.fmax.reduce(from_nose[:, 1:5], axis=1)  # the neck and an arm in BODY_25, and the face in BODY_25B
    late = np.fmax.reduce(from_nose[:, 15:19], axis=1)  # the face in BODY_25, and the ankles and the head in BODY_25B
    return "body25b" if (early < late).sum() > (early > late).sum() else "body25"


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
