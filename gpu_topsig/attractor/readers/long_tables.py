"""Tables with a header, and a row for each joint in each frame."""

import re

import numpy as np

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.readers.columns import CONFIDENCE, clock_columns, from_named_columns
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


def parse_long(header: list[str], body: list[Row], min_confidence: float) -> Motion | None:
    """The clip in a table of a clock, a joint, x, y and perhaps more, or None if this is no such table."""
    values = {column: match for column, name in enumerate(header) if (match := _VALUE.fullmatch(name))}
    clocks = [column for column in clock_columns(header) if header[column]]
    joint_column = _joint_column(header)
    axes = {match["axis"].lower() for match in values.values() if match["axis"]}
    if not clocks or joint_column is None or not axes >= {"x", "y"}:
        return None
    rows = filled_rows(body)
    clock_values = numbers_in(rows, clocks)
    repeating = [index for index, clock in enumerate(clock_values.T) if len(np.unique(clock)) < len(rows)]
    if not repeating:
        return None

    joints = _in_order([row.cell(joint_column) for row in rows])
    clock, frame_of_row = np.unique(clock_values[:, repeating[0]], return_inverse=True)
    require_at_most("Its table", len(clock) * len(joints) * len(values), MAX_CELLS, "cells")
    joint_of_row = np.array([joints[row.cell(joint_column)] for row in rows])
    _require_once_each(rows, frame_of_row * len(joints) + joint_of_row, joint_column)
    wide = np.full((len(clock), len(joints), len(values)), np.nan)
    wide[frame_of_row, joint_of_row] = numbers_in(rows, list(values))

    endings = [match["axis"] + (match["unit"] or "") if match["axis"] else "confidence" for match in values.values()]
    names = [header[clocks[repeating[0]]], *(f"{joint}_{ending}" for joint in joints for ending in endings)]
    return from_named_columns(names, np.column_stack([clock, wide.reshape(len(clock), -1)]), min_confidence)


def _joint_column(header: list[str]) -> int | None:
    """The column that says which joint a row is. One such as `joint_name` is best, and a bare `id` is worst."""
    matches = {column: match for column, name in enumerate(header) if (match := _JOINT.fullmatch(name))}

    def merit(column: int) -> tuple[bool, bool]:
        return matches[column]["which"] is not None, header[column].lower().endswith("name")

    return max(matches, key=merit, default=None)


def _in_order(cells: list[str]) -> dict[str, int]:
    """Each joint's position: by its number if all are numbers, and else as they first appear."""
    names = dict.fromkeys(cells)
    ordered = sorted(names, key=int) if all(name.isdecimal() for name in names) else list(names)
    return {name: position for position, name in enumerate(ordered)}


def _require_once_each(rows: list[Row], cells: np.ndarray, joint_column: int) -> None:
    _, first_rows = np.unique(cells, return_index=True)
    if len(first_rows) < len(rows):
        repeat = rows[np.setdiff1d(np.arange(len(rows)), first_rows)[0]]
        raise InputError(
            f"Line {repeat.line} gives the joint {repeat.cell(joint_column)!r} a second time in one frame. "
            "Give each person and each take a file of their own."
        )
