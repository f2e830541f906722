"""The tables of DeepLabCut and OptiTrack Motive, which name each column in several rows, one above another."""

from dataclasses import replace
from itertools import dropwhile

from gpu_topsig.attractor.joints import UNLABELLED
from gpu_topsig.attractor.motion import Motion
from gpu_topsig.attractor.readers.columns import from_named_columns
from gpu_topsig.attractor.readers.markers import METRES
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers.table_numbers import named_number, numbers_in
from gpu_topsig.readers.tables import TITLE_LINES, Row, filled_rows

MOTIVE_UNITS = {"meters": "m", "centimeters": "cm", "millimeters": "mm"}
# Motive may list one point under several of these. The first that a file has is read.
MOTIVE_KINDS = ("bone", "marker", "bone marker", "rigid body marker", "rigid body")


def parse_deeplabcut(rows: list[Row], min_confidence: float) -> Motion | None:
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


def parse_motive(rows: list[Row]) -> Motion | None:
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
