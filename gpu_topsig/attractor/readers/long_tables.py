"""Tables with a header, and a row for each joint in each frame."""

import re

import numpy as np

from gpu_topsig.attractor.motion import Detections, Motion
from gpu_topsig.attractor.readers.columns import CONFIDENCE, clock_columns, from_tracks, track_column
from gpu_topsig.attractor.readers.markers import numbered
from gpu_topsig.errors import InputError
from gpu_topsig.readers.limits import require_at_most
from gpu_topsig.readers.table_numbers import MAX_CELLS, numbers_in
from gpu_topsig.readers.tables import Row, filled_rows

_JOINT = re.compile(
    r"(landmark|joint|key_?point|marker|body[ _]?part|node|point|part|bone)s?[\s_]*(?P<which>name|id|idx|index|type|)"
    r"|name|label|id",
    re.IGNORECASE,
)
_VALUE = re.compile(
    rf"(?:pos(?:ition)?[\s_.]?)?(?P<axis>[xyz])(?P<unit>[\s_]*[(\[]?[mcd]?m[)\]]?)?|{CONFIDENCE}", re.IGNORECASE
)


def parse_long(header: list[str], body: list[Row], min_confidence: float) -> Motion | Detections | None:
    """The clip in a table of a clock, a joint, x, y and perhaps more, or None if this is no such table."""
    values = {column: match for column, name in enumerate(header) if (match := _VALUE.fullmatch(name))}
    if not {match["axis"].lower() for match in values.values() if match["axis"]} >= {"x", "y"}:
        return None
    rows = filled_rows(body)
    clocks = {header[column]: numbers_in(rows, [column])[:, 0] for column in clock_columns(header) if header[column]}
    clock_name = next((name for name, clock in clocks.items() if len(np.unique(clock)) < len(rows)), None)
    if not clock_name:
        return None
    joint_column = _joint_column(header)
    track = track_column(header, taken=joint_column)
    if track is not None and len(set(zip(clocks[clock_name], (row.cell(track) for row in rows), strict=True))) == len(
        rows
    ):
        track = None  # with one row each in a frame, these ids are not those of bodies
    ids, id_of_row = np.unique(["" if track is None else row.cell(track) for row in rows], return_inverse=True)
    poses, pose_of_row = np.unique(np.column_stack([clocks[clock_name], id_of_row]), axis=0, return_inverse=True)
    joint_of_row = _joints_of_rows(joint_column, rows, pose_of_row)
    if not joint_of_row:
        return None

    clock = poses[:, 0]
    joints, places = _in_order(joint_of_row)
    require_at_most("Its table", len(clock) * len(joints) * len(values), MAX_CELLS, "cells")
    _require_once_each(rows, pose_of_row * len(joints) + places, joint_of_row)
    wide = np.full((len(clock), len(joints), len(values)), np.nan)
    wide[pose_of_row, places] = numbers_in(rows, list(values))

    endings = [match["axis"] + (match["unit"] or "") if match["axis"] else "confidence" for match in values.values()]
    names = [clock_name, *(f"{joint}_{ending}" for joint in joints for ending in endings)]
    table = np.column_stack([clock, wide.reshape(len(clock), -1)])
    return from_tracks(names, table, ids[poses[:, 1].astype(int)].tolist(), min_confidence)


def rows_in_each_frame(clock: np.ndarray) -> int | None:
    """How many rows in turn have each value of a rising clock, if that is several and always the same."""
    _, counts = np.unique(clock, return_counts=True)
    is_regular = (np.diff(clock) >= 0).all() and len(counts) > 1 and counts.min() == counts.max() > 2
    return int(counts[0]) if is_regular else None


def _joints_of_rows(column: int | None, rows: list[Row], pose_of_row: np.ndarray) -> list[str]:
    """Each row's joint. With no column of joints, every frame must list them all, and they are numbered."""
    if column is not None:
        return [row.cell(column) for row in rows]
    count = rows_in_each_frame(pose_of_row)
    return numbered(count) * (len(rows) // count) if count else []


def _joint_column(header: list[str]) -> int | None:
    """The column that says which joint a row is. One such as `joint_name` is best, and a bare `id` is worst."""
    matches = {column: match for column, name in enumerate(header) if (match := _JOINT.fullmatch(name))}

    def merit(column: int) -> tuple[bool, bool]:
        return matches[column]["which"] is not None, header[column].lower().endswith("name")

    return max(matches, key=merit, default=None)


def _in_order(joint_of_row: list[str]) -> tuple[list[str], np.ndarray]:
    """The joints, by number if all are numbers and else as they first appear, and each row's place among them."""
    spellings: dict[str, str] = {}
    for name in joint_of_row:
        spellings.setdefault(name.lower(), name)
    keys = sorted(spellings, key=int) if all(key.isdecimal() for key in spellings) else list(spellings)
    places = {key: place for place, key in enumerate(keys)}
    return [spellings[key] for key in keys], np.array([places[name.lower()] for name in joint_of_row])


def _require_once_each(rows: list[Row], cells: np.ndarray, joint_of_row: list[str]) -> None:
    _, first_rows = np.unique(cells, return_index=True)
    if len(first_rows) < len(rows):
        repeat = np.setdiff1d(np.arange(len(rows)), first_rows)[0]
        raise InputError(
            f"Line {rows[repeat].line} gives the joint {joint_of_row[repeat]!r} a second time in one frame. "
            "Give each take a file of its own, and several people in one take a column named track."
        )
