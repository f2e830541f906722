"""The tables of Vicon, Qualisys and TRC: a header of several rows, and then a row of positions for each frame."""

from itertools import dropwhile

from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.readers.markers import FRAME_NUMBERS, marker_motion, with_skipped_frames
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers.table_numbers import is_text, named_number, to_numbers
from gpu_topsig.readers.tables import TITLE_LINES, Row, filled_rows, split_rows

LEADING_COLUMNS = 2  # the frame's number, and its time or subframe
VICON_HEADER_ROWS = 4


def parse_trc(text: str) -> Motion:
    """The clip in a TRC file. Its header's fields may be lined up with any tabs and spaces."""
    rows = filled_rows(split_rows(text))
    first_words = [_words(row)[0].lower() for row in rows[:-1][: 2 * TITLE_LINES]]
    if "datarate" not in first_words or "frame#" not in first_words:
        raise InputError("It has no 'DataRate' and 'Frame#' lines, as a TRC file has.")
    keys, values, *_ = rows[first_words.index("datarate") :]
    stated = {key.lower(): value for key, value in zip(_words(keys), _words(values), strict=False)}
    header, _axes, *body = rows[first_words.index("frame#") :]
    if len(body) < named_number(stated.get("numframes", "0"), "NumFrames") and not text.endswith("\n"):
        raise InputError(f"It is cut short, in the middle of line {rows[-1].line}.")
    rate = named_number(stated.get("datarate", ""), "DataRate")
    return _parse_markers(_trc_names(header, stated.get("nummarkers")), body, rate, unit=stated.get("units", ""))


def _words(row: Row) -> list[str]:
    return " ".join(row.cells).split()


def _trc_names(header: Row, stated_count: str | None) -> list[str]:
    """A name may have spaces in it, unless it is spaces that part the names."""
    cells = [cell for cell in header.cells if cell]
    words = _words(header)[LEADING_COLUMNS:]
    parted_by_spaces = " " in cells[0] or str(len(words)) == stated_count
    return words if parted_by_spaces else cells[LEADING_COLUMNS:]


def parse_qualisys(rows: list[Row]) -> Motion | None:
    """The clip in a TSV file from Qualisys Track Manager, or None if this is no such file."""
    top = filled_rows(rows[: 2 * TITLE_LINES])
    stated = {row.cells[0].upper(): [cell for cell in row.cells[1:] if cell] for row in top}
    names = stated.get("MARKER_NAMES")
    if not names:
        return None
    body = list(dropwhile(lambda row: is_text(row.cells[0]), filled_rows(rows)))
    rate = named_number("".join(stated.get("FREQUENCY", [])), "FREQUENCY")
    width = max((row.width for row in body), default=0)
    if width == LEADING_COLUMNS + 3 * len(names):
        return _parse_markers(names, body, rate, unit="mm")
    if width != 3 * len(names):
        raise InputError(f"It names {len(names):,} markers, but its rows have {width:,} values, not three for each.")
    return marker_motion(to_numbers(body, width).reshape(len(body), -1, 3), names, rate=rate, unit="mm")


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
    unit = marker_units[0] if marker_units else ""
    return _parse_markers(_marker_names(names), body, named_number(rate.cells[0], "rate"), unit)


def _marker_names(header: Row) -> list[str]:
    return [name for name in header.cells[LEADING_COLUMNS:] if name]


def _parse_markers(names: list[str], body: list[Row], rate: float, unit: str) -> Motion:
    """The clip in rows of the leading columns and then three values for each name."""
    if not body or not names:
        raise EmptySequenceError("It has no frames, or no markers.")
    table = to_numbers(body, width=LEADING_COLUMNS + 3 * len(names))
    coordinates = with_skipped_frames(table[:, LEADING_COLUMNS:], table[:, 0], FRAME_NUMBERS)
    return marker_motion(coordinates.reshape(len(coordinates), -1, 3), names, rate=rate, unit=unit)
