"""What the names in a table's header mean: times, frame numbers, tracks, joints' coordinates or plain series."""

import re
from dataclasses import replace

import numpy as np

from gpu_topsig.attractor.motion import AXES, Detections, Motion, marker_motion, where_confident
from gpu_topsig.errors import EmptySequenceError, InputError

_SPELLINGS = {1.0: "s sec secs seconds", 1e-3: "ms msec millis milliseconds", 1e-6: "us microseconds", 1e-9: "ns"}
SECONDS = {"": 1.0} | {unit: seconds for seconds, units in _SPELLINGS.items() for unit in units.split()}
CONFIDENCE = "likelihood|confidence|conf|score|visibility|probability|prob|c|p|v"
MIN_FOLLOWED = 3  # joints; fewer have no size or shape to know them by

# Names of columns, such as "Time (ms)"; "Frame #", or none; "knee_x", "knee[x]", "knee.X (mm)" or
# "knee.Xposition"; and "x_knee" or "x7".
_TIME = re.compile(
    r"(?:t(?![a-z])|(?:elapsed[\s_]?)?time(?:[\s_]?stamp)?|elapsed|seconds)[\s_]*[(\[]?(?P<unit>[a-z]*)[)\]]?",
    re.IGNORECASE,
)
_FRAME_NUMBER = re.compile(r"(frame|sample|index)[\s_]*(#|no\.?|num|number|id|idx|index)?|unnamed: 0|", re.IGNORECASE)
_TRACK = re.compile(
    r"(track(er|let)?|person|individual)[\s_]*(id|idx|index|name)?|((tracking|instance|body|player|object)[\s_]*)?id",
    re.IGNORECASE,
)
_AXIS_LAST = re.compile(
    r"(?P<joint>.*?)(?P<gap>[\s_.:(\[-]{0,4})(?P<axis>[xyz])(?:[\s_.-]?pos(?:ition)?)?[)\]]?"
    r"(?:[\s_]{0,4}[(\[]?(?P<unit>[mcd]?m|px)[)\]]?)?",
    re.IGNORECASE,
)
_ROTATION = re.compile(r".*[xyz][\s_.-]?rot(ation)?", re.IGNORECASE)
_AXIS_FIRST = re.compile(r"(?P<axis>[xyz])(?P<gap>[\s_.:-]{1,4}|(?=\d))(?P<joint>.+?)(?P<unit>)", re.IGNORECASE)
_CONFIDENCES = (
    re.compile(rf"(?P<joint>.*?)[\s_.:-]{{0,4}}(?:{CONFIDENCE})", re.IGNORECASE),
    re.compile(rf"(?:{CONFIDENCE})[\s_.:-]{{0,4}}(?P<joint>.+)", re.IGNORECASE),
)

MAX_FRAMES_PER_ROW = 10  # a clock that would leave more of a clip blank has a mistake
FRAME_NUMBERS = "frame numbers"


def from_named_columns(header: list[str], values: np.ndarray, min_confidence: float) -> Motion:
    """The clip in a table with a row for each frame. Its first clock shows which are missing, and times give a rate."""
    clocks = clock_columns(header)
    value_columns = [column for column in range(len(header)) if column not in clocks]
    if not value_columns:
        raise EmptySequenceError("It has no column but times and frame numbers.")
    names = [header[column] for column in value_columns]
    if not clocks:
        return _joints_or_series(names, values[:, value_columns], min_confidence)

    filled = values[~np.isnan(values).all(axis=1)]
    if len(filled) == 0:
        raise EmptySequenceError("It has no frames.")
    series, rate = _on_clock(filled[:, value_columns], filled[:, clocks[0]], header[clocks[0]])
    return replace(_joints_or_series(names, series, min_confidence), rate=rate)


def from_tracks(header: list[str], values: np.ndarray, ids: list[str], min_confidence: float) -> Motion | Detections:
    """The same for a table whose rows have these ids. If they show several tracks, each row is a detection."""
    clocks = clock_columns(header)
    poses = _joints_or_series(header, values, min_confidence)
    can_follow = clocks and poses.has_joints and len(poses.joints) >= MIN_FOLLOWED
    clock_repeats = clocks and len(np.unique(values[:, clocks[0]])) < len(ids)
    has_several = 1 < len(set(ids)) < len(ids)  # an id that is new in each row only counts them
    if not clock_repeats and not (has_several and poses.has_joints):
        return from_named_columns(header, values, min_confidence)
    if not can_follow:
        raise InputError(
            "It has several tracks, and one is followed only in a table with a clock and a body's joints. "
            "Give each track a file of its own."
        )
    if not np.isfinite(values[:, clocks[0]]).all():
        raise InputError(f"Some of its rows have no {header[clocks[0]]}.")
    times, moments = np.unique(values[:, clocks[0]], return_inverse=True)
    rows, rate = _on_clock(times[:, None], times, header[clocks[0]])
    return Detections(replace(poses, rate=rate), np.flatnonzero(np.isfinite(rows))[moments], ids, length=len(rows))


def track_column(header: list[str], taken: int | None = None) -> int | None:
    """The column that says whose a row is, among several people in one scene."""
    return next((column for column, name in enumerate(header) if _TRACK.fullmatch(name) and column != taken), None)


# Clocks


def clock_columns(header: list[str]) -> list[int]:
    """The columns of times, and then those of frame numbers."""
    frame_columns = [column for column, name in enumerate(header) if _FRAME_NUMBER.fullmatch(name)]
    return [*(column for column, name in enumerate(header) if seconds_in(name)), *frame_columns]


def seconds_in(name: str) -> float | None:
    """The seconds in a column's unit, if it is a column of times."""
    time = _TIME.fullmatch(name)
    return SECONDS.get(time["unit"].lower()) if time else None


def _on_clock(rows: np.ndarray, clock: np.ndarray, name: str) -> tuple[np.ndarray, float | None]:
    """A row for every frame, and the rate if the clock called `name` tells the time."""
    seconds = seconds_in(name)
    if not seconds:
        return with_skipped_frames(rows, clock), None
    rows = with_skipped_frames(rows, clock, "times")
    return rows, float((len(rows) - 1) / (clock[-1] - clock[0]) / seconds) if len(rows) > 1 else None


def with_skipped_frames(rows: np.ndarray, clock: np.ndarray, clock_name: str = FRAME_NUMBERS) -> np.ndarray:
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


# Joints


def _joints_or_series(names: list[str], values: np.ndarray, min_confidence: float) -> Motion:
    """Columns such as `knee_x`, `knee_y` and perhaps `knee_z` make a joint. If none do, each is a plain series."""
    found = joint_columns(names)
    if not found or _are_bvh_channels(names, values[:, [columns for _, columns in found]]):
        return marker_motion(values[..., None], names)
    joints = [x_name["joint"] for x_name, _ in found]
    positions = values[:, [columns for _, columns in found]]
    if positions.shape[2] == 2:
        positions = where_confident(positions, _confidences(joints, names, values), min_confidence)
    first_name, _ = found[0]
    return marker_motion(positions, [joint or "point" for joint in joints], unit=first_name["unit"] or "")


def _are_bvh_channels(names: list[str], positions: np.ndarray) -> bool:
    """Whether the movement is in columns such as `knee.Xrotation`, with no position moving but the root's."""
    moves = np.fmax.reduce(positions) > np.fmin.reduce(positions)
    return any(map(_ROTATION.fullmatch, names)) and moves.any(axis=1).sum() <= 1


def joint_columns(names: list[str]) -> list[tuple[re.Match[str], list[int]]]:
    """For each joint, the parts of its x column's name, and its columns."""
    for pattern in (_AXIS_LAST, _AXIS_FIRST):
        coordinates = {column: match for column, name in enumerate(names) if (match := pattern.fullmatch(name))}
        groups = _group_by_joint(coordinates)
        if groups:
            return [(coordinates[columns[0]], columns) for columns in groups]
    return []


def _group_by_joint(coordinates: dict[int, re.Match[str]]) -> list[list[int]]:
    """The columns of each joint, in the order x, y and z. One pair of an x and a y is two plain series."""
    by_joint: dict[str, dict[str, int]] = {}
    for column, name in coordinates.items():
        if by_joint.setdefault(name["joint"].lower(), {}).setdefault(name["axis"].lower(), column) != column:
            return []  # two columns name one coordinate
    axes = AXES if any(len(columns) == 3 for columns in by_joint.values()) else AXES[:2]
    whole = [columns for columns in by_joint.values() if columns.keys() == set(axes)]
    if not whole or (len(axes) == 2 and len(whole) == 1):
        return []
    for columns in by_joint.values():
        _require_every_axis([coordinates[column] for column in columns.values()], axes)
    return [[columns[axis] for axis in axes] for columns in whole]


def _require_every_axis(names: list[re.Match[str]], axes: str) -> None:
    """Refuse a joint that lacks a column. A lone word that ends as an axis does, such as "max", is no joint."""
    lacking = [axis for axis in axes if axis not in [name["axis"].lower() for name in names]]
    if lacking and (len(names) > 1 or names[0]["gap"]):
        given = names[0]
        wanted = given.string[: given.start("axis")] + lacking[0] + given.string[given.end("axis") :]
        raise InputError(f"It has the column {given.string}, but not {wanted}. Add that, or remove the joint's others.")


def _confidences(joints: list[str], names: list[str], values: np.ndarray) -> np.ndarray:
    """Each joint's confidence (frame, joint), which is NaN if it has no such column."""
    positions = {joint.lower(): position for position, joint in enumerate(joints)}
    confidences = np.full((len(values), len(joints)), np.nan)
    for column, name in enumerate(names):
        for pattern in _CONFIDENCES:
            match = pattern.fullmatch(name)
            if match and match["joint"].lower() in positions:
                confidences[:, positions[match["joint"].lower()]] = values[:, column]
    return confidences
