"""TRC files and Vicon's CSV exports: a header of several rows, and then a row of markers' positions for each frame."""

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.readers.markers import marker_motion, with_skipped_frames
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers.table_numbers import to_number, to_numbers
from gpu_topsig.readers.tables import Row, filled_rows, split_rows

LEADING_COLUMNS = 2  # the frame's number, and its time or subframe
VICON_HEADER_ROWS = 4


def parse_trc(text: str) -> Motion:
    """The clip in a TRC file."""
    rows = filled_rows(split_rows(text))
    first_cells = [row.cells[0].lower() for row in rows[:-1]]
    if "datarate" not in first_cells or "frame#" not in first_cells:
        raise InputError("It has no 'DataRate' and 'Frame#' lines, as a TRC file has.")
    keys, values, *_ = rows[first_cells.index("datarate") :]
    stated = {key.lower(): value for key, value in zip(keys.cells, values.cells, strict=False)}
    names, _axes, *body = rows[first_cells.index("frame#") :]
    if len(body) < int(stated.get("numframes", 0)) and not text.endswith("\n"):
        raise InputError(f"It is cut short, in the middle of line {rows[-1].line}.")
    return _parse_markers(names, body, rate=to_number(stated["datarate"]), unit=stated.get("units", ""))


def vicon_trajectories(rows: list[Row]) -> list[Row] | None:
    """The rows after a Vicon export's line "Trajectories", or None if this is no such export."""
    filled = filled_rows(rows)
    for index, row in enumerate(filled[:-VICON_HEADER_ROWS]):
        if row.cells[0].lower() == "trajectories":
            return filled[index + 1 :]
    return None


def parse_vicon(trajectories: list[Row]) -> Motion:
    """The clip in the rows that `vicon_trajectories` finds."""
    rate, names, axes, units, *rest = trajectories
    if "".join(axes.cells[LEADING_COLUMNS:]).upper() != "XYZ" * len(_marker_names(names)):
        raise InputError(f"Line {axes.line} does not have X, Y and Z for each marker, as a Vicon export does.")
    body = []
    for row in rest:
        starts_another_section = row.width == 1 and row.cells[0].isalpha()
        if starts_another_section:
            break
        body.append(row)
    marker_units = units.cells[LEADING_COLUMNS:]
    return _parse_markers(names, body, rate=to_number(rate.cells[0]), unit=marker_units[0] if marker_units else "")


def _marker_names(header: Row) -> list[str]:
    return [name for name in header.cells[LEADING_COLUMNS:] if name]


def _parse_markers(header: Row, body: list[Row], rate: float, unit: str) -> Motion:
    """The clip in rows of the leading columns and then three values for each name in the header."""
    names = _marker_names(header)
    if not body or not names:
        raise EmptySequenceError("It has no frames, or no markers.")
    table = to_numbers(body, width=LEADING_COLUMNS + 3 * len(names))
    coordinates = with_skipped_frames(table[:, LEADING_COLUMNS:], table[:, 0], "frame numbers")
    return marker_motion(coordinates.reshape(len(coordinates), -1, 3), names, rate=rate, unit=unit)
