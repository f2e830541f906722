"""The files of pose trackers, which may show several people: OpenPose, AlphaPose and NTU RGB+D's Kinect.

OpenPose has a JSON file for each frame, and AlphaPose has one for a whole video.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from gpu_topsig.attractor.motion import (
    SKELETONS,
    Detections,
    SkeletonName,
    marker_motion,
    numbered,
    where_confident,
    with_skeleton,
)
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.errors import EmptySequenceError, InputError

# As in walk_000000000012_keypoints.json, where "walk" names the video. Pose2Sim's are named as walk.0012.json is.
FRAME_FILE = re.compile(r"(?P<video>.*?)[_.-]?(?P<frame>\d{1,18})(?P<mark>_keypoints)?\.json", re.IGNORECASE)
# How AlphaPose's file starts: as a list of detections or, in its formats "open" and "cmu", with a picture's name.
WHOLE_VIDEO = re.compile(rb'\W*(\[\s*\{.*"keypoints"|\{\s*"[^"]*\d\.\w+"\s*:\s*\{.*"(people|bodies)")', re.DOTALL)
_PICTURE = re.compile(r"(?P<video>.*?)(?P<frame>\d{1,18})\D*")
MIN_UNMARKED = 10  # numbered JSON files without "_keypoints" that are taken for a video's frames
MODELS: dict[int, SkeletonName] = {  # by their joints
    **{15: "openpose15", 16: "mpii16", 18: "openpose18", 25: "body25"},
    **{17: "coco17", 133: "coco17", 26: "halpe26", 68: "halpe26", 136: "halpe26"},
}
MAX_FRAMES_PER_FILE = 10  # numbers that would leave more of a clip blank have a mistake

_Person: TypeAlias = tuple[str, np.ndarray]  # the tracker's id, and (joint, 3) of x, y and a confidence
_Lines = Iterator[tuple[int, list[str]]]  # each line's number and words

NTU_JOINTS = SKELETONS["kinect25"]
NTU_RATE = 30.0


def videos_among(names: Iterable[str]) -> list[str]:
    """The videos whose frames these files are."""
    matches = list(filter(None, map(FRAME_FILE.fullmatch, names)))
    counts = Counter(match["video"] for match in matches)
    return sorted({match["video"] for match in matches if match["mark"] or counts[match["video"]] >= MIN_UNMARKED})


def parse_openpose(contents: Mapping[str, bytes], parameters: AttractorParameters) -> Detections:
    """The people in one video's files, which are given by name."""
    people = {}
    for name, number in _frame_numbers(contents).items():
        with _parsing(f"{name} is not a whole file of OpenPose's people and their keypoints."):
            people[number] = _people_in(json.loads(contents[name]))
    return _detections(people, parameters)


def _frame_numbers(contents: Mapping[str, bytes]) -> dict[str, int]:
    """By file. Other programs number their JSON files too, so those without OpenPose's mark must list people."""
    matches = list(filter(None, map(FRAME_FILE.fullmatch, contents)))
    marked = [match for match in matches if match["mark"]]
    if not marked and not any(re.search(b'"(people|bodies)"', content) for content in contents.values()):
        raise EmptySequenceError("It is not a clip: its JSON files list no people, as OpenPose's do.")
    return {match.string: int(match["frame"]) for match in marked or matches}


def parse_alphapose(text: str, parameters: AttractorParameters) -> Detections:
    """The people in AlphaPose's file, or in any list of detections in the format of COCO's results."""
    by_picture: dict[str, list[_Person]] = {}
    with _parsing("It is not a whole file of AlphaPose's detections, each with an image_id and keypoints."):
        results = json.loads(text)
        if isinstance(results, dict):
            by_picture = {picture: _people_in(frame) for picture, frame in results.items()}
        else:
            for person in results:
                by_picture.setdefault(str(person["image_id"]), []).append(_person(person))
    names = [_PICTURE.fullmatch(re.sub(r"\.[A-Za-z]\w*$", "", picture)) for picture in by_picture]
    numbers = [int(name["frame"]) for name in names if name]
    if len({name and name["video"] for name in names}) != 1 or len(set(numbers)) < len(names):
        raise InputError("Its pictures are not the numbered frames of one video. Give each video a file of its own.")
    return _detections(dict(zip(numbers, by_picture.values(), strict=True)), parameters)


@contextmanager
def _parsing(message: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(message) from error


def _people_in(frame: dict[str, Any]) -> list[_Person]:
    return [_person(person) for person in frame["bodies" if "bodies" in frame else "people"]]


def _person(fields: dict[str, Any]) -> _Person:
    lists = (fields.get(key) for key in ("pose_keypoints_2d", "pose_keypoints", "keypoints", "joints"))
    values = np.array(next(filter(None, lists), []), np.float64).reshape(-1, 3)
    return str(fields.get("idx", fields.get("person_id", ""))), values


def _detections(people: dict[int, list[_Person]], parameters: AttractorParameters) -> Detections:
    """From the people by the number of their frame. A tracker may have been run on only every so many frames."""
    first, last = min(people), max(people)
    step = int(np.gcd.reduce([number - first for number in people])) or 1
    if (last - first) // step > MAX_FRAMES_PER_FILE * len(people):
        raise InputError(f"It has only {len(people):,} of the frames from {first:,} to {last:,}.")
    found = [((number - first) // step, *one) for number, those in people.items() for one in those if len(one[1])]
    if not found:
        raise EmptySequenceError("Nobody is in any of its frames.")
    frames, ids, triples = zip(*found, strict=True)
    if len(counts := set(map(len, triples))) > 1:
        raise InputError(f"Its people have different numbers of joints: {sorted(counts)}.")
    values = np.array(triples)
    min_confidence = max(parameters.min_confidence, 1e-9)  # a joint that was not found is three zeros
    points = where_confident(values[..., :2], values[..., 2], min_confidence)
    model = _model_of(points) if parameters.skeleton == "auto" else parameters.skeleton
    poses = with_skeleton(marker_motion(points, numbered(points.shape[1])), model)
    return Detections(poses, np.array(frames), list(ids), length=(last - first) // step + 1)


def _model_of(positions: np.ndarray) -> SkeletonName:
    """Two models have 25 joints, so the poses must tell them apart."""
    model = MODELS.get(positions.shape[1], "auto")
    if model != "body25":
        return model
    from_nose = np.linalg.norm(positions - positions[:, :1], axis=2)
    early = np.fmax.reduce(from_nose[:, 1:5], axis=1)  # the neck and an arm in BODY_25, and the face in BODY_25B
    late = np.fmax.reduce(from_nose[:, 15:19], axis=1)  # the face in BODY_25, and the ankles and the head in BODY_25B
    return "body25b" if (early < late).sum() > (early > late).sum() else "body25"


# NTU RGB+D


def parse_ntu(text: str) -> Detections:
    """Every body in a `.skeleton` file. For each frame it lists the bodies, with a line for each joint."""
    lines = ((number, line.split()) for number, line in enumerate(text.splitlines(), 1) if line.strip())
    length = _next_count(lines)
    frames, ids, poses = [], [], []
    for frame in range(length):
        for _ in range(_next_count(lines)):
            _, (body_id, *_) = _next_line(lines)
            frames.append(frame)
            ids.append(body_id)
            poses.append(_next_pose(lines))
    bodies = marker_motion(np.reshape(poses, (-1, len(NTU_JOINTS), 3)), NTU_JOINTS, rate=NTU_RATE, unit="m")
    return Detections(bodies, np.array(frames, int), ids, length)


def _next_line(lines: _Lines) -> tuple[int, list[str]]:
    line = next(lines, None)
    if line is None:
        raise InputError("It is cut short.")
    return line


def _next_count(lines: _Lines) -> int:
    number, words = _next_line(lines)
    if len(words) != 1 or not words[0].isdecimal():
        raise InputError(f"Line {number} should be a count of frames, bodies or joints.")
    return int(words[0])


def _next_pose(lines: _Lines) -> np.ndarray:
    count = _next_count(lines)
    if count != len(NTU_JOINTS):
        raise InputError(f"It has a body of {count:,} joints, not {len(NTU_JOINTS)}.")
    points = []
    for _ in NTU_JOINTS:
        number, words = _next_line(lines)
        try:
            x, y, z = map(float, words[:3])
        except ValueError:
            raise InputError(f"Line {number} should start with a joint's x, y and z.") from None
        points.append((x, y, z))
    return np.array(points)
