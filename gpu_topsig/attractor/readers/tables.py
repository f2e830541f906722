"""Text files of rows and columns, other than the `exports` of known systems.

A table has a row for each frame or, if it is *long*, for each joint in each frame. It may have no header.
"""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime

import numpy as np

from gpu_topsig.attractor.motion import SKELETONS, Detections, Motion, numbered
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.attractor.readers.arrays import CLEARLY, VALUE_COUNTS, from_array, from_frames, mean_step
from gpu_topsig.attractor.readers.columns import (
    CONFIDENCE,
    clock_columns,
    from_named_columns,
    from_tracks,
    joint_columns,
    seconds_in,
    track_column,
    with_skipped_frames,
)
from gpu_topsig.attractor.readers.exports import parse_export
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers.limits import require_at_most
from gpu_topsig.readers.tables import (
    MAX_CELLS,
    Row,
    columns_of_numbers,
    filled_rows,
    header_and_body,
    is_one_column_with_commas,
    is_text,
    numbers_in,
    split_rows,
    width_of,
)

MIN_ROWS = 10  # a text file with fewer rows of numbers is not taken for a clip
_ID = re.compile(r"\d+|(?=.*\d)(?=.*[a-z_])[\w./-]+", re.IGNORECASE)
_KEY = re.compile(
    r"(sequence|subject|participant|person|actor|patient|file|clip|probe)[\s_]*(id|name|no\.?|number)?|age|sex|gender",
    re.IGNORECASE,
)

HOUR = 3600  # seconds
_DATE = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[ -][A-Za-z]{3,9}[ -]\d{2,4}"
_STAMP = re.compile(
    rf"(?:(?P<date>{_DATE})(?:T|,? +))?(?:(?P<hours>\d{{1,3}}):)?(?P<minutes>\d{{1,4}}):(?P<seconds>\d\d(?:[.,]\d+)?)"
    r" ?(?P<half>[AP]M)? ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)?",
    re.IGNORECASE,
)

_JOINT = re.compile(
    r"(landmark|joint|key_?point|marker|body[ _]?part|node|point|part|bone)s?[\s_]*(?P<which>name|id|idx|index|type|)"
    r"|name|label|id",
    re.IGNORECASE,
)
_VALUE = re.compile(
    rf"(?:pos(?:ition)?[\s_.]?)?(?P<axis>[xyz])(?P<unit>[\s_]*[(\[]?[mcd]?m[)\]]?)?|{CONFIDENCE}", re.IGNORECASE
)

JOINT_COUNTS = range(10, 137)  # that a table may be found to have
SAMPLED_ROWS = 5000


def parse_table(text: str, parameters: AttractorParameters) -> Motion | Detections:
    """The clip in a CSV or TSV file."""
    rows = split_rows(text, ";" if is_one_column_with_commas(text) else None)
    return _from_rows(rows, parameters, prefers_joints=False)


def parse_text(text: str, parameters: AttractorParameters) -> Motion | Detections:
    """The joints in a `.txt` file. Most such files are notes, so only one that plainly holds joints is a clip."""
    rows = split_rows(text)
    filled = filled_rows(rows)
    numeric = [row for row in filled if 3 * sum(map(is_text, row.cells)) < row.width]
    if len(numeric) < MIN_ROWS or 2 * len(numeric) < len(filled):
        raise EmptySequenceError("It is not a clip: it holds no table of numbers.")
    motion = _from_rows(rows, parameters, prefers_joints=True)
    if isinstance(motion, Motion) and not motion.has_joints:
        raise EmptySequenceError("Its numbers do not show any joints. Set skeleton or, for plain series, name it .csv.")
    return motion


def _from_rows(rows: list[Row], parameters: AttractorParameters, prefers_joints: bool) -> Motion | Detections:
    min_confidence = parameters.min_confidence
    if _lists_ids(filled_rows(rows)):
        raise EmptySequenceError("It is not a clip: it is a list of ids.")
    if exported := parse_export(rows, min_confidence):
        return exported
    header, body = header_and_body(rows)
    if header is None:
        values = numbers_in(body, columns_of_numbers(body, width_of(body)))
        return _from_headerless_table(values, parameters, prefers_joints)
    key = _key_column(header, filled_rows(body), columns_of_numbers(body, len(header)))
    if key is not None:
        raise EmptySequenceError(f"It is not a clip: it has a row for each {key or 'name'}, and not for each frame.")

    header, body = _with_stamps_in_seconds(header, body)
    if long := _parse_long(header, body, min_confidence):
        return long
    columns = columns_of_numbers(body, len(header))
    names = [header[column] for column in columns]
    track = track_column(header)
    if track is None:
        return from_named_columns(names, numbers_in(body, columns), min_confidence)
    body = filled_rows(body)
    return from_tracks(names, numbers_in(body, columns), [row.cell(track) for row in body], min_confidence)


def _lists_ids(rows: list[Row]) -> bool:
    """Whether each row is another id, perhaps with a label. No measurement is written as 007 or M007."""
    ids = [row.cells[0] for row in rows[1:]]  # the first may be a header
    width = width_of(rows)
    if width > 2 or len(set(ids)) < len(ids) or not all(map(_ID.fullmatch, ids)):
        return False
    has_letters = sum(map(is_text, ids)) > 1  # one alone may be a slip among numbers
    return has_letters or (width == 1 and any(re.match(r"0\d", cell) for cell in ids))


def _key_column(header: list[str], body: list[Row], number_columns: list[int]) -> str | None:
    """The name of a column that shows the rows to be people or sequences, as in a list of participants or an export."""
    if joint_columns(header):
        return None
    has_clock = any(header[column] for column in clock_columns(header))
    for column, name in enumerate(header):
        is_key = bool(_KEY.fullmatch(name))
        if is_key or (column == 0 and column not in number_columns and not has_clock):
            distinct = len({row.cell(column) for row in body})
            if distinct > 1 and (distinct == len(body) or (is_key and not has_clock)):
                return name
    return None


# Clocks of dates and times, such as 2024-03-01T10:15:00.040Z or 10:15:00.040


def _with_stamps_in_seconds(header: list[str], body: list[Row]) -> tuple[list[str], list[Row]]:
    """The table without its columns of dates and times. The first is put back in seconds, if it has no other times."""
    rows = filled_rows(body)
    stamped = [column for column in range(len(header)) if rows and _STAMP.fullmatch(rows[0].cell(column))]
    if not stamped:
        return header, body
    dated = [column for column in range(len(header)) if re.fullmatch(_DATE, rows[0].cell(column))]
    kept = [column for column in range(len(header)) if column not in stamped + dated]
    names = [header[column] for column in kept]
    rest = [Row(row.line, [row.cell(column) for column in kept]) for row in rows]
    if any(map(seconds_in, names)):
        return names, rest
    times = _seconds_since_first(rows, stamped[0])
    return ["time", *names], [Row(row.line, [repr(time), *row.cells]) for row, time in zip(rest, times, strict=True)]


def _seconds_since_first(rows: list[Row], column: int) -> list[float]:
    stamps = []
    for row in rows:
        stamp = _STAMP.fullmatch(row.cell(column))
        if stamp is None:
            raise InputError(f"Line {row.line} has {row.cell(column)!r} where a time should be.")
        stamps.append(stamp)
    with suppress(ValueError, TypeError):  # unless they are all ISO 8601
        moments = [datetime.fromisoformat(stamp.string) for stamp in stamps]
        return [(moment - moments[0]).total_seconds() for moment in moments]
    for row, stamp in zip(rows, stamps, strict=True):
        if stamp["date"] != stamps[0]["date"]:  # 01/02/2024 may be in either of two months
            raise InputError(f"Line {row.line} has another date, {stamp.string!r}. Write dates as 2024-03-01.")
    period = 24 * HOUR if any(stamp["hours"] for stamp in stamps) else HOUR  # spreadsheets hide the hours of mm:ss
    seconds = np.unwrap([_since_midnight(stamp) for stamp in stamps], period=period)
    return list(map(float, seconds - seconds[0]))


def _since_midnight(stamp: re.Match[str]) -> float:
    hours = int(stamp["hours"] or 0)
    if stamp["half"]:
        hours = hours % 12 + 12 * (stamp["half"].upper() == "PM")
    return HOUR * hours + 60 * int(stamp["minutes"]) + float(stamp["seconds"].replace(",", "."))


# Long tables


def _parse_long(header: list[str], body: list[Row], min_confidence: float) -> Motion | Detections | None:
    """The clip in a table of a clock, a joint, x, y and perhaps more, or None if this is no such table."""
    values = {column: match for column, name in enumerate(header) if (match := _VALUE.fullmatch(name))}
    if not {match["axis"].lower() for match in values.values() if match["axis"]} >= {"x", "y"}:
        return None
    rows = filled_rows(body)
    clocks = {header[column]: numbers_in(rows, [column])[:, 0] for column in clock_columns(header) if header[column]}
    clock_name = next((name for name, clock in clocks.items() if len(np.unique(clock)) < len(rows)), None)
    if not clock_name:
        return None
    if (untimed := np.isnan(clocks[clock_name])).any():
        raise InputError(f"Line {rows[untimed.argmax()].line} has no {clock_name}.")
    joint_column = _joint_column(header)
    track_ids = _track_ids(rows, track_column(header, taken=joint_column), clocks[clock_name])
    ids, id_of_row = np.unique(track_ids, return_inverse=True)
    poses, pose_of_row = np.unique(np.column_stack([clocks[clock_name], id_of_row]), axis=0, return_inverse=True)
    if joint_column is not None:
        joint_of_row = [_joint_name(row.cell(joint_column)) for row in rows]
    elif count := _rows_in_each_frame(pose_of_row):  # every frame must then list all the joints
        joint_of_row = numbered(count) * (len(rows) // count)
    else:
        return None

    # It is read as the same table with a row for each pose, and with columns such as knee_x.
    joints, joint_numbers = _in_order(joint_of_row)
    require_at_most("Its table", len(poses) * len(joints) * len(values), MAX_CELLS, "cells")
    _, first_rows = np.unique(pose_of_row * len(joints) + joint_numbers, return_index=True)
    if len(first_rows) < len(rows):
        repeat = np.setdiff1d(np.arange(len(rows)), first_rows)[0]
        raise InputError(
            f"Line {rows[repeat].line} gives the joint {joint_of_row[repeat]!r} a second time in one frame. "
            "Give each take a file of its own, and several people in one take a column named track."
        )
    wide = np.full((len(poses), len(joints), len(values)), np.nan)
    wide[pose_of_row, joint_numbers] = numbers_in(rows, list(values))
    endings = [match["axis"] + (match["unit"] or "") if match["axis"] else "confidence" for match in values.values()]
    names = [clock_name, *(f"{joint}_{ending}" for joint in joints for ending in endings)]
    table = np.column_stack([poses[:, 0], wide.reshape(len(poses), -1)])
    return from_tracks(names, table, ids[poses[:, 1].astype(int)].tolist(), min_confidence)


def _joint_column(header: list[str]) -> int | None:
    """The column that says which joint a row is. One such as `joint_name` is best, and a bare `id` is worst."""
    matches = {column: match for column, name in enumerate(header) if (match := _JOINT.fullmatch(name))}

    def merit(column: int) -> tuple[bool, bool]:
        return matches[column]["which"] is not None, header[column].lower().endswith("name")

    return max(matches, key=merit, default=None)


def _joint_name(cell: str) -> str:
    """A name as it would be read from a header, where punctuation only parts it from the axis."""
    return unicodedata.normalize("NFC", cell).rstrip(" _.:-")


def _track_ids(rows: list[Row], column: int | None, clock: np.ndarray) -> list[str]:
    """Whose each row is. Ids that have only one row each in a frame are not those of bodies."""
    if column is not None:
        ids = [row.cell(column) for row in rows]
        if len(set(zip(clock, ids, strict=True))) < len(rows):
            return ids
    return [""] * len(rows)


def _rows_in_each_frame(clock: np.ndarray) -> int | None:
    """How many rows in turn have each value of a rising clock, if that is several and always the same."""
    _, counts = np.unique(clock, return_counts=True)
    is_regular = (np.diff(clock) >= 0).all() and len(counts) > 1 and counts.min() == counts.max() > 2
    return int(counts[0]) if is_regular else None


def _in_order(joint_of_row: list[str]) -> tuple[list[str], np.ndarray]:
    """The joints, by number if all are numbers and else as they first appear, and each row's place among them."""
    spellings: dict[str, str] = {}
    for name in joint_of_row:
        spellings.setdefault(name.lower(), name)
    keys = sorted(spellings, key=int) if all(key.isdecimal() for key in spellings) else list(spellings)
    places = {key: place for place, key in enumerate(keys)}
    return [spellings[key] for key in keys], np.array([places[name.lower()] for name in joint_of_row])


# Headerless tables, in which a row may start with its frame's number


def _from_headerless_table(values: np.ndarray, parameters: AttractorParameters, prefers_joints: bool) -> Motion:
    """The clip in these rows. A first column is taken for frame numbers only where joints are expected."""
    if values.size == 0:
        return from_array(values, parameters)
    stated_joints = len(SKELETONS.get(parameters.skeleton, ()))
    expects_joints = stated_joints or prefers_joints
    filled = values[~np.isnan(values).all(axis=1)]
    width = values.shape[1]

    by_joint = _after_frame_numbers(filled)
    if by_joint is not None:
        return from_frames(by_joint, parameters)
    if width in VALUE_COUNTS and (joints := stated_joints or _rows_until_repeat(filled[:SAMPLED_ROWS, :3])):
        left_over = len(filled) % joints
        if left_over and expects_joints:
            raise InputError(f"Its {len(filled):,} rows are not a whole number of frames of {joints} joints.")
        if not left_over and (expects_joints or width > 2):  # or else the repeat is taken for chance
            return from_frames(filled.reshape(-1, joints, width), parameters)
    if expects_joints and _are_frame_numbers(filled[:, 0]):
        is_last_of_its_frame = np.append(np.diff(filled[:, 0]) > 0, True)  # a sensor may report a frame twice
        kept = filled[is_last_of_its_frame]
        return from_frames(with_skipped_frames(kept[:, 1:], kept[:, 0]), parameters)
    return from_array(values, parameters)


def _are_frame_numbers(column: np.ndarray) -> bool:
    rises = len(column) > 1 and (np.diff(column) >= 0).all() and column[-1] > column[0]
    return bool(rises and (column == np.round(column)).all())


def _after_frame_numbers(values: np.ndarray) -> np.ndarray | None:
    """(frame, joint, value), if each row has its frame's number, then perhaps its joint's, and then one point."""
    joints = _rows_in_each_frame(values[:, 0]) if _are_frame_numbers(values[:, 0]) else None
    if not joints or joints not in JOINT_COUNTS or values.shape[1] < 3:
        return None
    by_joint = values[:, 1:].reshape(-1, joints, values.shape[1] - 1)
    if (np.diff(by_joint[..., 0]) == 1).all():
        by_joint = by_joint[..., 1:]
    if by_joint.shape[2] not in VALUE_COUNTS:
        return None
    frames = with_skipped_frames(by_joint.reshape(len(by_joint), -1), values[::joints, 0])
    return frames.reshape(len(frames), *by_joint.shape[1:])


def _rows_until_repeat(points: np.ndarray) -> int | None:
    """After how many rows the same joint comes again, if that is clear. A row is then far more like that one.

    A periodic series repeats too, but goes smoothly from row to row, whereas a list of joints jumps about.
    """
    step = mean_step(points)
    if mean_step(points, order=2) <= step:
        return None
    counts = [count for count in JOINT_COUNTS if 2 * count <= len(points)]
    changes = {count: mean_step(np.stack([points[:-count], points[count:]])) for count in counts}
    best = min(changes, key=changes.__getitem__, default=None)
    return best if best and CLEARLY * changes[best] < step else None
