"""Text files of rows and columns. This finds which exporter's table one is, and reads those that are no exporter's."""

import re

import numpy as np

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.attractor.readers.bare_arrays import CLEARLY, VALUE_COUNTS, from_array, from_frames, mean_step
from gpu_topsig.attractor.readers.columns import clock_columns, from_named_columns
from gpu_topsig.attractor.readers.long_tables import parse_long
from gpu_topsig.attractor.readers.marker_tables import parse_qualisys, parse_vicon, vicon_trajectories
from gpu_topsig.attractor.readers.markers import FRAME_NUMBERS, with_skipped_frames
from gpu_topsig.attractor.readers.stacked_headers import parse_deeplabcut, parse_motive
from gpu_topsig.attractor.skeletons import SKELETONS
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers.table_numbers import columns_of_numbers, header_and_body, is_text, numbers_in, width_of
from gpu_topsig.readers.tables import Row, filled_rows, split_rows

JOINT_COUNTS = range(10, 137)  # that a table may be found to have, if it has no header
MIN_ROWS = 10  # a text file with fewer rows of numbers is not taken for a clip
_KEY = re.compile(
    r"(sequence|subject|participant|person|actor|patient|file|clip|probe)[\s_]*(id|name|no\.?|number)?|age|sex|gender",
    re.IGNORECASE,
)


def parse_table(text: str, parameters: AttractorParameters) -> Motion:
    """The clip in a CSV or TSV file."""
    return _from_rows(split_rows(text), parameters, prefers_joints=False)


def parse_text(text: str, parameters: AttractorParameters) -> Motion:
    """The joints in a `.txt` file. Most such files are notes, so only one that plainly holds joints is a clip."""
    rows = split_rows(text)
    filled = filled_rows(rows)
    numeric = [row for row in filled if 3 * sum(map(is_text, row.cells)) < row.width]
    if len(numeric) < MIN_ROWS or 2 * len(numeric) < len(filled):
        raise EmptySequenceError("It is not a clip: it holds no table of numbers.")
    motion = _from_rows(rows, parameters, prefers_joints=True)
    if not motion.has_joints:
        raise EmptySequenceError("Its numbers do not show any joints. Set skeleton or, for plain series, name it .csv.")
    return motion


def _from_rows(rows: list[Row], parameters: AttractorParameters, prefers_joints: bool) -> Motion:
    trajectories = vicon_trajectories(rows)
    if trajectories is not None:
        return parse_vicon(trajectories)
    exported = parse_motive(rows) or parse_qualisys(rows) or parse_deeplabcut(rows, parameters.min_confidence)
    if exported:
        return exported
    header, body = header_and_body(rows)
    if header is None:
        return _without_header(numbers_in(body, columns_of_numbers(body, width_of(body))), parameters, prefers_joints)
    return parse_long(header, body, parameters.min_confidence) or _with_header(header, body, parameters)


def _with_header(header: list[str], body: list[Row], parameters: AttractorParameters) -> Motion:
    columns = columns_of_numbers(body, len(header))
    key = _key_column(header, filled_rows(body), columns)
    if key is not None:
        raise EmptySequenceError(f"It is not a clip: it has a row for each {key!r}, and no times or frame numbers.")
    names = [header[column] for column in columns]
    return from_named_columns(names, numbers_in(body, columns), parameters.min_confidence)


def _key_column(header: list[str], body: list[Row], number_columns: list[int]) -> str | None:
    """The name of a column that shows the rows to be people or sequences, as in a list of participants or an export."""
    if any(header[column] for column in clock_columns(header)):
        return None
    for column, name in enumerate(header):
        distinct = len({row.cell(column) for row in body})
        is_first_and_text = column == 0 and column not in number_columns
        names_each_row = is_first_and_text and distinct == len(body) and not re.search(r"\d\.\w+$", body[0].cell(0))
        if distinct > 1 and (_KEY.fullmatch(name) or names_each_row):
            return name
    return None


def _without_header(values: np.ndarray, parameters: AttractorParameters, prefers_joints: bool) -> Motion:
    """Bare numbers have a row for each joint in each frame, or for each frame, which may start with its number."""
    rows, width = values.shape
    joints = len(SKELETONS[parameters.skeleton].joints) if parameters.skeleton != "auto" else None
    if not (prefers_joints or joints) or values.size == 0:
        return from_array(values, parameters)
    if width in VALUE_COUNTS:
        values = values[~np.isnan(values).all(axis=1)]
        joints = joints or _rows_per_frame(values)
        if joints and len(values) % joints:
            raise InputError(f"Its {len(values):,} rows are not a whole number of frames of {joints} joints.")
        return from_frames(values.reshape(-1, joints, width) if joints else values, parameters)
    if rows > 1 and _starts_with_frame_numbers(values):
        is_last_of_its_frame = np.append(np.diff(values[:, 0]) > 0, True)  # a sensor may report a frame twice
        kept = values[is_last_of_its_frame]
        values = with_skipped_frames(kept[:, 1:], kept[:, 0], FRAME_NUMBERS)
    return from_frames(values, parameters)


def _starts_with_frame_numbers(values: np.ndarray) -> bool:
    first = values[:, 0]
    return bool((first == np.round(first)).all() and (np.diff(first) >= 0).all() and first[-1] > first[0])


def _rows_per_frame(values: np.ndarray) -> int | None:
    """After how many rows the same joint comes again, if that is clear. A row is then far more like that one."""
    positions = values[:, :3]
    counts = [count for count in JOINT_COUNTS if 2 * count <= len(values)]
    changes = {count: mean_step(np.stack([positions[:-count], positions[count:]])) for count in counts}
    best = min(changes, key=changes.__getitem__, default=None)
    return best if best and CLEARLY * changes[best] < mean_step(positions) else None
