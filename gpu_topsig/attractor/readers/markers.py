"""The formats that store positions themselves: C3D, TRC, CSV and `.npy`."""

import io
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gpu_topsig.attractor.motion import AXES, Motion
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers.cells import Row, filled_width, header_and_numbers, numbers, split_rows

METRES = {"mm": 0.001, "cm": 0.01, "dm": 0.1, "m": 1.0, "in": 0.0254}
SECONDS = {"": 1.0, "s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 0.001}
_UNIT = r"(?:[\s_]*[(\[]?(?P<unit>[mcd]?m)[)\]]?)?"
_AXIS_LAST = re.compile(r"(?P<joint>.*?)[\s_.:-]*(?P<axis>[xyz])" + _UNIT, re.I)
_AXIS_FIRST = re.compile(r"(?P<axis>[xyz])(?:[\s_.:-]+|(?=\d))(?P<joint>.+?)(?P<unit>)", re.I)
_C3D_NOT_POSITIONS = ("ANGLES", "FORCES", "MOMENTS", "POWERS", "SCALARS", "REACTIONS")  # a model's outputs
_TIME = re.compile(r"(?:t|time|timestamp|seconds)(?:[\s_]+[(\[]?|[(\[]|$)(?P<unit>[a-z]*)[)\]]?", re.I)
_FRAME = re.compile(r"(frame|sample|index)[\s_]*(#|no\.?|number|id|index)?|unnamed: 0|", re.I)


def from_array(values: ArrayLike) -> Motion:
    """(frame, joint, 3) holds positions. In any other shape, each value of a frame is a plain series."""
    array = np.asarray(values)
    if array.dtype.kind not in "fiu" or not 1 <= array.ndim <= 3:
        raise InputError(f"A clip is numbers (frame, joint, 3) or (frame, series), not {array.dtype} {array.shape}.")
    if array.size == 0:
        raise EmptySequenceError(f"It has no values: its shape is {array.shape}.")
    positions = np.array(array if array.shape[2:] == (3,) else array.reshape(len(array), -1, 1), np.float64, order="C")
    return _markers(positions, list(map(str, range(positions.shape[1]))))


def parse_npy(content: bytes) -> Motion:
    return from_array(np.lib.format.read_array(io.BytesIO(content), allow_pickle=False))


def parse_c3d(content: bytes) -> Motion:
    import c3d

    with warnings.catch_warnings(action="ignore"):  # of analogue channels, and of an end that is checked below
        try:
            reader = c3d.Reader(io.BytesIO(content))
            points = np.array([frame for _, frame, _ in reader.read_frames()], np.float64)
            names = [name for group in ("LABELS", "LABELS2") for name in _c3d_words(reader, group)]
            others = {name for group in _C3D_NOT_POSITIONS for name in _c3d_words(reader, group)}
        except Exception as error:  # the library has no error of its own
            raise InputError(f"It is not a whole C3D file ({error}).") from error
    if len(points) < reader.frame_count and not _ends_with_a_frame(reader, len(content)):
        raise InputError(f"It is cut short: it declares {reader.frame_count:,} frames and has {len(points):,}.")
    if points.size == 0:
        raise EmptySequenceError("It has no markers.")
    positions = np.where(points[..., 3:4] < 0, np.nan, points[..., :3])  # a negative residual marks a gap
    names += map(str, range(len(names), positions.shape[1]))
    units = reader.get("POINT:UNITS")
    unit = units.string_value.replace("\0", " ").split() if units else []
    kept = [place for place in range(positions.shape[1]) if names[place] not in others]
    return _markers(positions[:, kept], [names[place] for place in kept], float(reader.point_rate), "".join(unit[:1]))


def _ends_with_a_frame(reader: Any, size: int) -> bool:
    """As a file does that was trimmed on purpose, and kept its old header."""
    words = 4 * int(reader.point_used) + int(reader.header.analog_count)
    return (size - 512 * (int(reader.header.data_block) - 1)) % (words * (4 if reader.point_scale < 0 else 2)) == 0


def _c3d_words(reader: Any, group: str) -> list[str]:
    parameter = reader.get(f"POINT:{group}")
    return [word.strip(" \0") for word in parameter.string_array] if parameter else []


def parse_trc(text: str) -> Motion:
    rows = [row for row in split_rows(text) if any(row[1])]
    firsts = [cells[0].lower() for _, cells in rows[:-1]]
    if "datarate" not in firsts or "frame#" not in firsts:
        raise InputError("It has no 'DataRate' and 'Frame#' lines, as a TRC file has.")
    facts = dict(zip(*(cells for _, cells in rows[firsts.index("datarate") :][:2]), strict=False))
    facts = {name.lower(): value for name, value in facts.items()}
    start = firsts.index("frame#")
    if len(rows) - start - 2 < int(facts.get("numframes", 0)) and not text.endswith("\n"):
        raise InputError(f"It is cut short, in the middle of line {rows[-1][0]}.")
    rate = float(facts["datarate"].replace(",", "."))
    return _numbered_markers(rows[start][1], rows[start + 2 :], rate, facts.get("units", ""))


def parse_csv(text: str) -> Motion:
    """A Vicon export, or a table with a row for each frame."""
    rows = split_rows(text)
    filled = [row for row in rows if any(row[1])]
    for place, (_, cells) in enumerate(filled[:-4]):
        if cells[0].lower() == "trajectories":
            return _vicon(filled[place + 1 :])
    header, values = header_and_numbers(rows)
    return _table(header, values) if header else from_array(values)


def _vicon(rows: list[Row]) -> Motion:
    (_, rate), (_, names), (line, axes), (_, units), *body = rows
    if "".join(axes[2:]).upper() != "XYZ" * sum(map(bool, names[2:])):
        raise InputError(f"Line {line} does not have X, Y and Z for each marker, as a Vicon export does.")
    end = next(
        (place for place, (_, cells) in enumerate(body) if filled_width(cells) == 1 and cells[0].isalpha()), None
    )
    return _numbered_markers(names, body[:end], float(rate[0].replace(",", ".")), "".join(units[2:3]))


def _numbered_markers(header: list[str], body: list[Row], rate: float, unit: str) -> Motion:
    """Rows of a frame number, one other value, and then three values for each name in the header."""
    names = [name for name in header[2:] if name]
    if not body or not names:
        raise EmptySequenceError("It has no frames, or no markers.")
    values = numbers(body, 2 + 3 * len(names))
    positions = _on_even_clock(values[:, 2:], values[:, 0], "frame numbers")
    return _markers(positions.reshape(len(positions), -1, 3), names, rate, unit)


def _table(header: list[str], values: np.ndarray) -> Motion:
    """A column of times gives the rate. Columns such as `knee_x`, `knee_y` and `knee_z` make a joint."""
    times = [(place, found["unit"].lower()) for place, name in enumerate(header) if (found := _TIME.fullmatch(name))]
    times = [(place, SECONDS[unit]) for place, unit in times if unit in SECONDS]
    clocks = [place for place, _ in times] + [place for place, name in enumerate(header) if _FRAME.fullmatch(name)]
    kept = [place for place in range(len(header)) if place not in clocks]
    if not kept:
        raise EmptySequenceError("It has no column but times and frame numbers.")
    series, rate = values[:, kept], None
    if clocks:
        used = ~np.isnan(values).all(axis=1)
        clock = values[used, clocks[0]]
        series = _on_even_clock(series[used], clock, "times" if times else "frame numbers")
        if times and len(series) > 1:
            rate = float((len(series) - 1) / (clock[-1] - clock[0]) / times[0][1])
    return replace(_grouped([header[place] for place in kept], series), rate=rate)


def _grouped(names: list[str], series: np.ndarray) -> Motion:
    for pattern in (_AXIS_LAST, _AXIS_FIRST):
        found = {place: match for place, name in enumerate(names) if (match := pattern.fullmatch(name))}
        places = {(match["joint"].lower(), match["axis"].lower()): place for place, match in found.items()}
        joints = [joint for joint, axis in places if axis == "x" and {(joint, "y"), (joint, "z")} <= places.keys()]
        if joints and len(places) == len(found):
            columns = [[places[joint, axis] for axis in AXES] for joint in joints]
            named = [found[x]["joint"] or "point" for x, _, _ in columns]
            return _markers(series[:, columns], named, unit=found[columns[0][0]]["unit"] or "")
    return _markers(series[..., None], names)


def _on_even_clock(values: np.ndarray, clock: np.ndarray, what: str) -> np.ndarray:
    """The rows, with blank ones wherever the clock skips."""
    steps = np.diff(clock)
    if not (steps > 0).all():
        wrong = np.argmin(steps > 0)
        raise InputError(f"Its {what} must rise, but {clock[wrong + 1]:g} follows {clock[wrong]:g}.")
    if len(steps) == 0:
        return values
    ticks = np.concatenate([[0], np.maximum(1, np.round(steps / np.median(steps))).cumsum()])
    if ticks[-1] > 10 * len(values):
        raise InputError(f"Its {what} jump from {clock[steps.argmax()]:g} to {clock[steps.argmax() + 1]:g}.")
    even = np.full((int(ticks[-1]) + 1, values.shape[1]), np.nan)
    even[ticks.astype(int)] = values
    return even


def _markers(positions: np.ndarray, names: Sequence[str], rate: float | None = None, unit: str = "") -> Motion:
    """Exporters write a lost marker as three zeros.

    Where no rate shows that a capture system wrote them, a joint that never leaves the origin is a centred root.
    """
    if positions.shape[1] > 1 and positions.shape[2] == 3:
        zero = (positions == 0).all(axis=2)
        positions[zero if rate else zero & ~zero.all(axis=0)] = np.nan
    return Motion(positions, tuple(names), (-1,) * len(names), rate, METRES.get(unit.lower()))
