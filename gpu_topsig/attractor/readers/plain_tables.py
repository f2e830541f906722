"""CSV files with a row for each frame, whose header says which columns are times, joints or plain series."""

import re
from dataclasses import replace

import numpy as np

from gpu_topsig.attractor.motion import AXES, Motion
from gpu_topsig.attractor.readers.marker_tables import parse_vicon, vicon_trajectories
from gpu_topsig.attractor.readers.markers import marker_motion, with_skipped_frames
from gpu_topsig.attractor.readers.npy import from_array
from gpu_topsig.errors import EmptySequenceError
from gpu_topsig.readers.table_numbers import header_and_numbers
from gpu_topsig.readers.tables import split_rows

SECONDS = {"": 1.0, "s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 0.001}

# Names of columns, such as "Time (ms)"; "Frame #", or none; "knee_x" or "knee.X (mm)"; and "x_knee" or "x7".
_TIME = re.compile(r"(?:t|time|timestamp|seconds)(?:[\s_]+[(\[]?|[(\[]|$)(?P<unit>[a-z]*)[)\]]?", re.IGNORECASE)
_FRAME_NUMBER = re.compile(r"(frame|sample|index)[\s_]*(#|no\.?|number|id|index)?|unnamed: 0|", re.IGNORECASE)
_AXIS_LAST = re.compile(
    r"(?P<joint>.*?)[\s_.:-]*(?P<axis>[xyz])(?:[\s_]*[(\[]?(?P<unit>[mcd]?m)[)\]]?)?", re.IGNORECASE
)
_AXIS_FIRST = re.compile(r"(?P<axis>[xyz])(?:[\s_.:-]+|(?=\d))(?P<joint>.+?)(?P<unit>)", re.IGNORECASE)


def parse_csv(text: str) -> Motion:
    """The clip in a CSV file, which is a Vicon export or a plain table."""
    rows = split_rows(text)
    trajectories = vicon_trajectories(rows)
    if trajectories is not None:
        return parse_vicon(trajectories)
    header, values = header_and_numbers(rows)
    return _from_named_columns(header, values) if header else from_array(values)


def _from_named_columns(header: list[str], values: np.ndarray) -> Motion:
    """The first column of times, or else of frame numbers, shows which frames are missing. Times give the rate."""
    time_columns = _time_columns(header)
    frame_columns = [column for column, name in enumerate(header) if _FRAME_NUMBER.fullmatch(name)]
    clock_columns = [*time_columns, *frame_columns]
    value_columns = [column for column in range(len(header)) if column not in clock_columns]
    if not value_columns:
        raise EmptySequenceError("It has no column but times and frame numbers.")
    names = [header[column] for column in value_columns]
    if not clock_columns:
        return _joints_or_series(names, values[:, value_columns])

    filled = values[~np.isnan(values).all(axis=1)]
    clock = filled[:, clock_columns[0]]
    series = with_skipped_frames(filled[:, value_columns], clock, "times" if time_columns else "frame numbers")
    motion = _joints_or_series(names, series)
    if not time_columns or len(series) < 2:
        return motion
    frames_per_unit = (len(series) - 1) / (clock[-1] - clock[0])
    return replace(motion, rate=float(frames_per_unit / time_columns[clock_columns[0]]))


def _time_columns(header: list[str]) -> dict[int, float]:
    """The columns of times, each with the seconds in its unit."""
    columns = {}
    for column, name in enumerate(header):
        time = _TIME.fullmatch(name)
        if time and time["unit"].lower() in SECONDS:
            columns[column] = SECONDS[time["unit"].lower()]
    return columns


def _joints_or_series(names: list[str], values: np.ndarray) -> Motion:
    """Columns such as `knee_x`, `knee_y` and `knee_z` make a joint. If none do, each column is a plain series."""
    for pattern in (_AXIS_LAST, _AXIS_FIRST):
        matches = [pattern.fullmatch(name) for name in names]
        coordinates = {column: match for column, match in enumerate(matches) if match}
        joint_columns = _group_by_joint(coordinates)
        if joint_columns:
            x_names = [coordinates[columns[0]] for columns in joint_columns]
            joints = [name["joint"] or "point" for name in x_names]
            return marker_motion(values[:, joint_columns], joints, unit=x_names[0]["unit"] or "")
    return marker_motion(values[..., None], names)


def _group_by_joint(coordinates: dict[int, re.Match[str]]) -> list[list[int]]:
    """The x, y and z columns of each joint that has all three. There are none if two columns name one coordinate."""
    columns = {(name["joint"].lower(), name["axis"].lower()): column for column, name in coordinates.items()}
    if len(columns) < len(coordinates):
        return []
    with_x = [joint for joint, axis in columns if axis == "x"]
    whole = [joint for joint in with_x if (joint, "y") in columns and (joint, "z") in columns]
    return [[columns[joint, axis] for axis in AXES] for joint in whole]
