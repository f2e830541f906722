"""Text files of rows and columns. This finds which exporter's table one is, and reads those that are no exporter's."""

import re

from gpu_topsig.attractor.motion import Detections, Motion
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.attractor.readers.bare_tables import from_bare_table
from gpu_topsig.attractor.readers.columns import (
    clock_columns,
    from_named_columns,
    from_tracks,
    names_joints,
    track_column,
)
from gpu_topsig.attractor.readers.long_tables import parse_long
from gpu_topsig.attractor.readers.marker_tables import parse_qualisys, parse_vicon, vicon_trajectories
from gpu_topsig.attractor.readers.stacked_headers import parse_deeplabcut, parse_motive
from gpu_topsig.attractor.readers.time_stamps import with_stamps_in_seconds
from gpu_topsig.errors import EmptySequenceError
from gpu_topsig.readers.table_numbers import (
    columns_of_numbers,
    header_and_body,
    is_one_column_with_commas,
    is_text,
    numbers_in,
    width_of,
)
from gpu_topsig.readers.tables import Row, filled_rows, split_rows

MIN_ROWS = 10  # a text file with fewer rows of numbers is not taken for a clip
_ID = re.compile(r"\d+|(?=.*\d)(?=.*[a-z_])[\w./-]+", re.IGNORECASE)
_KEY = re.compile(
    r"(sequence|subject|participant|person|actor|patient|file|clip|probe)[\s_]*(id|name|no\.?|number)?|age|sex|gender",
    re.IGNORECASE,
)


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
    if _lists_ids(filled_rows(rows)):
        raise EmptySequenceError("It is not a clip: it is a list of ids.")
    trajectories = vicon_trajectories(rows)
    if trajectories is not None:
        return parse_vicon(trajectories)
    exported = parse_motive(rows) or parse_qualisys(rows) or parse_deeplabcut(rows, parameters.min_confidence)
    if exported:
        return exported
    header, body = header_and_body(rows)
    if header is None:
        return from_bare_table(numbers_in(body, columns_of_numbers(body, width_of(body))), parameters, prefers_joints)
    key = _key_column(header, filled_rows(body), columns_of_numbers(body, len(header)))
    if key is not None:
        raise EmptySequenceError(f"It is not a clip: it has a row for each {key or 'name'}, and not for each frame.")
    header, body = with_stamps_in_seconds(header, body)
    return parse_long(header, body, parameters.min_confidence) or _with_header(header, body, parameters)


def _lists_ids(rows: list[Row]) -> bool:
    """Whether each row is another id, perhaps with a label. No measurement is written as 007 or M007."""
    ids = [row.cells[0] for row in rows[1:]]  # the first may be a header
    width = width_of(rows)
    if width > 2 or len(set(ids)) < len(ids) or not all(map(_ID.fullmatch, ids)):
        return False
    has_letters = sum(map(is_text, ids)) > 1  # one alone may be a slip among numbers
    return has_letters or (width == 1 and any(re.match(r"0\d", cell) for cell in ids))


def _with_header(header: list[str], body: list[Row], parameters: AttractorParameters) -> Motion | Detections:
    columns = columns_of_numbers(body, len(header))
    names = [header[column] for column in columns]
    track = track_column(header)
    if track is None:
        return from_named_columns(names, numbers_in(body, columns), parameters.min_confidence)
    rows = filled_rows(body)
    return from_tracks(names, numbers_in(rows, columns), [row.cell(track) for row in rows], parameters.min_confidence)


def _key_column(header: list[str], body: list[Row], number_columns: list[int]) -> str | None:
    """The name of a column that shows the rows to be people or sequences, as in a list of participants or an export."""
    if names_joints(header):
        return None
    has_clock = any(header[column] for column in clock_columns(header))
    for column, name in enumerate(header):
        is_key = bool(_KEY.fullmatch(name))
        if is_key or (column == 0 and column not in number_columns and not has_clock):
            distinct = len({row.cell(column) for row in body})
            if distinct > 1 and (distinct == len(body) or (is_key and not has_clock)):
                return name
    return None
