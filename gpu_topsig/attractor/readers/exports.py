"""What capture systems export: the tables of TRC, Qualisys, Vicon, Motive and DeepLabCut, and C3D files.

Each kind of table has a header of several rows, by which it is known, and then a row of positions for each frame.
"""

import io
import warnings
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile

import numpy as np
from c3d import Reader

from gpu_topsig.attractor.joints import UNLABELLED
from gpu_topsig.attractor.motion import METRES, Motion, marker_motion
from gpu_topsig.attractor.readers.columns import from_named_columns, with_skipped_frames
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers.tables import (
    TITLE_LINES,
    Row,
    filled_rows,
    is_text,
    named_number,
    numbers_in,
    split_rows,
    to_numbers,
)

LEADING_COLUMNS = 2  # the frame's number, and its time or subframe
VICON_HEADER_ROWS = 4

MOTIVE_UNITS = {"meters": "m", "centimeters": "cm", "millimeters": "mm"}
# Motive may list one point under several of these. The first that a file has is read.
MOTIVE_KINDS = ("bone", "marker", "bone marker", "rigid body marker", "rigid body")

# C3D
BLOCK_BYTES = 512
WORDS_PER_POINT = 4  # x, y, z and the residual
MAX_WORD = 0xFFFF
_LABEL_GROUPS = ("LABELS", *(f"LABELS{number}" for number in range(2, 10)))  # each holds 255
_MODEL_OUTPUT_GROUPS = ("ANGLES", "FORCES", "MOMENTS", "POWERS", "SCALARS", "REACTIONS")  # points, but not positions


def parse_export(rows: list[Row], min_confidence: float) -> Motion | None:
    """The clip in a CSV or TSV file, or None if it is no known system's."""
    return _parse_vicon(rows) or _parse_motive(rows) or _parse_qualisys(rows) or _parse_deeplabcut(rows, min_confidence)


# Tables that name each marker once: TRC, Qualisys and Vicon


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


def _parse_qualisys(rows: list[Row]) -> Motion | None:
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


def _parse_vicon(rows: list[Row]) -> Motion | None:
    """The clip in the section "Trajectories" of a table from Vicon, or None if this is none."""
    section = list(dropwhile(lambda row: row.cells[0].lower() != "trajectories", filled_rows(rows)))
    if len(section) <= VICON_HEADER_ROWS:
        return None
    _, rate, header, axes, units, *rest = section
    names = [name for name in header.cells[LEADING_COLUMNS:] if name]
    if "".join(axes.cells[LEADING_COLUMNS:]).upper() != "XYZ" * len(names):
        raise InputError(f"Line {axes.line} does not have X, Y and Z for each marker, as a Vicon export does.")
    body = list(takewhile(lambda row: row.width != 1 or not row.cells[0].isalpha(), rest))  # up to the next section
    return _parse_markers(names, body, named_number(rate.cells[0], "rate"), units.cell(LEADING_COLUMNS))


def _parse_markers(names: list[str], body: list[Row], rate: float, unit: str) -> Motion:
    """The clip in rows of the leading columns and then three values for each name."""
    if not body or not names:
        raise EmptySequenceError("It has no frames, or no markers.")
    table = to_numbers(body, width=LEADING_COLUMNS + 3 * len(names))
    coordinates = with_skipped_frames(table[:, LEADING_COLUMNS:], table[:, 0])
    return marker_motion(coordinates.reshape(len(coordinates), -1, 3), names, rate=rate, unit=unit)


# Tables that name each column in several rows, one above another: DeepLabCut and OptiTrack Motive


def _parse_deeplabcut(rows: list[Row], min_confidence: float) -> Motion | None:
    """The clip in a DeepLabCut table, or None if this is none. An individual's name is its joints' prefix."""
    top = _top_rows(rows)
    if "bodyparts" not in top or "coords" not in top:
        return None
    parts, coordinates = top["bodyparts"], top["coords"]
    columns = [column for column in range(1, coordinates.width) if coordinates.cell(column)]
    names = [f"{parts.cell(column)}_{coordinates.cell(column)}" for column in columns]
    if "individuals" in top:
        names = [f"{top['individuals'].cell(column)}:{name}" for column, name in zip(columns, names, strict=True)]
    body = _rows_after(rows, coordinates)
    if body[0].cell(0)[:1].isdigit():  # in a table of hand-made labels, it is a picture's path
        columns, names = [0, *columns], ["frame", *names]
    return from_named_columns(names, numbers_in(body, columns), min_confidence)


def _parse_motive(rows: list[Row]) -> Motion | None:
    """The positions in a table from Motive, or None if this is none."""
    top = _top_rows(rows)
    if "format version" not in top:
        return None
    settings = top["format version"]
    stated = {key.lower(): value for key, value in zip(settings.cells[::2], settings.cells[1::2], strict=False)}
    above_frames = [row for row in rows[:TITLE_LINES] if "frame" in top and row.line <= top["frame"].line]
    header = filled_rows(list(dropwhile(lambda row: not _names_kinds(row), above_frames)))
    if len(header) < 4:
        raise InputError("It starts as a table from Motive does, but lacks the rows that name its columns.")
    kinds, names, *_, quantities, axes = header
    columns = _motive_columns(kinds, names, quantities, stated.get("coordinate space", "").lower() == "local")
    titles = [f"{_motive_name(names.cell(column))}_{axes.cell(column)}" for column in columns]
    stated_rate = stated.get("export frame rate") or stated.get("capture frame rate", "")
    rate = named_number(stated_rate, "frame rate")
    motion = from_named_columns(["frame", *titles], numbers_in(_rows_after(rows, axes), [0, *columns]), 0)
    unit = MOTIVE_UNITS.get(stated.get("length units", "").lower(), "")
    return replace(motion, rate=rate, metres=METRES.get(unit))


def _names_kinds(row: Row) -> bool:
    """The frame and the time come first, and then perhaps a time code."""
    return any(cell.lower() in MOTIVE_KINDS for cell in row.cells[2:4])


def _motive_name(name: str) -> str:
    """Motive may name the hip after its skeleton, as in Anna:Anna."""
    skeleton, _, bone = name.partition(":")
    return f"{skeleton}:Hip" if bone and bone == skeleton else name


def _motive_columns(kinds: Row, names: Row, quantities: Row, is_local: bool) -> list[int]:
    """A local bone's position is its fixed offset from its parent, and so shows no movement."""
    positions = [column for column, quantity in enumerate(quantities.cells) if quantity.lower() == "position"]
    labelled = [column for column in positions if not UNLABELLED.fullmatch(names.cell(column))]
    by_kind = {kind: [column for column in labelled if kinds.cell(column).lower() == kind] for kind in MOTIVE_KINDS}
    if is_local and by_kind.pop("bone") and not (by_kind["marker"] or by_kind["bone marker"]):
        raise InputError("Its bones are in local coordinates. Export it again, with Use World Coordinates.")
    for columns in by_kind.values():
        if columns:
            return columns
    raise EmptySequenceError("It has no positions of bones, labelled markers or rigid bodies.")


def _top_rows(rows: list[Row]) -> dict[str, Row]:
    """The first rows, by their first cell in lower case."""
    return {row.cells[0].lower(): row for row in reversed(rows[:TITLE_LINES])}


def _rows_after(rows: list[Row], last: Row) -> list[Row]:
    later = [row for row in filled_rows(rows) if row.line > last.line]
    if not later:
        raise EmptySequenceError("It has no frames.")
    return later


# C3D


class _TolerantReader(Reader):
    def _check_metadata(self) -> None:
        """The library demands that rates and counts agree exactly, which at 59.94 Hz they cannot."""


@dataclass(frozen=True)
class _Layout:
    """What a file says of its frames."""

    start: int  # in bytes
    frames: int
    points: int
    frame_words: int  # the points' words, and then the analogue samples
    scale: float  # of whole numbers; if it is negative, the words are floats
    processor: str
    rate: float
    unit: str
    names: list[str]
    model_outputs: set[str]


def parse_c3d(content: bytes) -> Motion:
    """The markers in a C3D file, without any angles and forces that a model has added.

    The library reads the header and the parameters, and NumPy the markers. The library's own reading of frames refuses
    many sound files over their analogue channels, which are not needed here.
    """
    with warnings.catch_warnings(action="ignore"):
        try:
            layout = _layout(_TolerantReader(io.BytesIO(content)))
        except Exception as error:  # the library has no error of its own
            raise InputError(f"It is not a whole C3D file ({error}).") from error
    kept = [index for index, name in enumerate(layout.names) if name not in layout.model_outputs]
    if not kept or layout.frames < 1:
        raise EmptySequenceError("It has no markers.")
    positions = _positions(content, layout)[:, kept]
    return marker_motion(positions, [layout.names[index] for index in kept], rate=layout.rate, unit=layout.unit)


def _layout(reader: Reader) -> _Layout:
    header = reader.header
    points = int(header.point_count)
    names = _names_in(reader, _LABEL_GROUPS)[:points]
    stated_rate = reader.get("POINT:RATE")
    rate = (stated_rate and stated_rate.float_value) or header.frame_rate
    return _Layout(
        start=BLOCK_BYTES * (int(header.data_block) - 1),
        frames=_frame_count(reader),
        points=points,
        frame_words=WORDS_PER_POINT * points + int(header.analog_count),
        scale=float(header.scale_factor),
        processor=reader.proc_type,
        rate=float(str(np.float32(rate))),  # 59.94, and not 59.939999
        unit=_unit(reader),
        names=names + [str(index) for index in range(len(names), points)],
        model_outputs=set(_names_in(reader, _MODEL_OUTPUT_GROUPS)),
    )


def _frame_count(reader: Reader) -> int:
    """The count that c3d.org prescribes. The header's range may be that of the raw data, before any cropping."""
    stated = _count(reader, "POINT:FRAMES")
    first, last = (_long_number(reader, f"TRIAL:ACTUAL_{end}_FIELD") for end in ("START", "END"))
    long_count = _count(reader, "POINT:LONG_FRAMES") or last - max(first, 1) + 1
    has_overflowed = stated in (0, MAX_WORD, long_count & MAX_WORD)  # some writers let its 16 bits wrap round
    if has_overflowed and long_count > 0:
        return long_count
    return stated or int(reader.header.last_frame) - int(reader.header.first_frame) + 1


def _count(reader: Reader, name: str) -> int:
    """A parameter that is either a float or an unsigned word. It is 0 if there is none."""
    parameter = reader.get(name)
    if not parameter or not parameter.bytes:
        return 0
    return int(parameter.float_value if parameter.bytes_per_element == 4 else parameter.uint16_value)


def _long_number(reader: Reader, name: str) -> int:
    """A parameter of two words, the low one first, in whatever shape it has. It is 0 if there is none."""
    parameter = reader.get(name)
    if not parameter or parameter.bytes_per_element != 2 or len(parameter.bytes) != 4:
        return 0
    low, high = np.frombuffer(parameter.bytes, ">u2" if reader.proc_type == "MIPS" else "<u2").tolist()
    return low + (high << 16)


def _names_in(reader: Reader, groups: tuple[str, ...]) -> list[str]:
    names = []
    for group in groups:
        parameter = reader.get(f"POINT:{group}")
        if parameter and parameter.dimensions and parameter.dimensions[0]:
            length = int(parameter.dimensions[0])
            pieces = [parameter.bytes[start : start + length] for start in range(0, len(parameter.bytes), length)]
            names += [piece.decode(errors="replace").strip(" \0") for piece in pieces]
    return names


def _unit(reader: Reader) -> str:
    parameter = reader.get("POINT:UNITS")
    words = parameter.bytes.decode(errors="replace").replace("\0", " ").split() if parameter else []
    return words[0] if words else ""


def _positions(content: bytes, layout: _Layout) -> np.ndarray:
    """The points (frame, point, 3). A file that ends on a whole frame was trimmed on purpose, and kept its header."""
    is_float = layout.scale < 0
    word = np.dtype((">" if layout.processor == "MIPS" else "<") + ("f4" if is_float else "i2"))
    frames, left_over = divmod(len(content) - layout.start, layout.frame_words * word.itemsize)
    if layout.start < BLOCK_BYTES or frames < 1 or (frames < layout.frames and left_over):
        raise InputError(f"It is cut short: it declares {layout.frames:,} frames and has {max(frames, 0):,}.")
    frames = min(frames, layout.frames)
    words = np.frombuffer(content, word, frames * layout.frame_words, layout.start).reshape(frames, -1)
    words = words[:, : WORDS_PER_POINT * layout.points]
    if is_float and layout.processor == "DEC":
        words = _from_dec(words)
    points = words.reshape(frames, -1, WORDS_PER_POINT).astype(np.float32)
    positions = points[..., :3] if is_float else points[..., :3] * np.float32(layout.scale)
    return np.where(points[..., 3:] < 0, np.nan, positions).astype(np.float64)  # a negative residual marks a gap


def _from_dec(floats: np.ndarray) -> np.ndarray:
    """DEC's floats have their halves exchanged, and an exponent that is two higher."""
    bits = floats.view("<u4")
    return ((bits << 16) | (bits >> 16)).view(np.float32) / 4
