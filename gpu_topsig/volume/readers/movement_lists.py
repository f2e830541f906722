"""The list that may come with a recording, and says which frames each of its movements has."""

import re
from dataclasses import dataclass

from gpu_topsig.errors import InputError
from gpu_topsig.readers import places
from gpu_topsig.readers.files import Files
from gpu_topsig.readers.label_tables import Labels, Table, read_table

MOVEMENTS_FILE = "movements.csv"
# What the two columns of frame numbers may be called. Each may also end in "frame".
FIRST_HEADERS = ("first", "start", "from")
LAST_HEADERS = ("last", "end", "to")
# As programs write whole numbers: 12, 12.0 or 1.2e+01. Not "1.000", which some people write for a thousand.
_FRAME_NUMBER = re.compile(r"\d{1,10}(\.0{0,2}|(\.\d*)?e\+?0?\d)?", re.IGNORECASE)


@dataclass(frozen=True)
class ListedMovement:
    """Frames `first` to `last`, both included, by their own numbers."""

    first: int
    last: int
    labels: Labels


def read_movement_list(files: Files) -> list[ListedMovement]:
    """A recording's listed movements, which is none if it has no list. The list's other columns are labels."""
    beside_recording = [entry.name for entry in files.entries if "/" not in entry.name]
    names = [name for name in beside_recording if name.lower().endswith(MOVEMENTS_FILE)]
    if not names:
        return []
    name = names[0]
    table = read_table(places.join(files.folder, name), _names_both_bounds)
    first_column, last_column = _bound_columns(name, table)
    movements = []
    for line, row in table.rows.items():
        first_text = row.pop(first_column, "")
        last_text = row.pop(last_column, "")
        first = _frame_number(first_text)
        last = _frame_number(last_text)
        if first is None or last is None or first > last:
            raise InputError(
                f"Line {line} of {name} needs two frame numbers in order, not {first_text} and {last_text}."
            )
        movements.append(ListedMovement(first, last, labels=row))
    return movements


def _without_frame(header: str) -> str:
    return re.sub(r"[ _-]?frame$", "", header.lower())


def _names_both_bounds(cells: list[str]) -> bool:
    headers = set(map(_without_frame, cells))
    return not headers.isdisjoint(FIRST_HEADERS) and not headers.isdisjoint(LAST_HEADERS)


def _bound_columns(name: str, table: Table) -> tuple[str, str]:
    """The columns that hold each movement's first and last frame."""
    headers = {column: _without_frame(column) for column in table.columns}
    firsts = [column for column, header in headers.items() if header in FIRST_HEADERS]
    lasts = [column for column, header in headers.items() if header in LAST_HEADERS]
    if len(firsts) != 1 or len(lasts) != 1 or not table.rows:
        raise InputError(
            f"{name} needs a header with the columns first and last, then a row for each movement. "
            f"It has {len(table.rows):,} rows under {', '.join(table.columns)}."
        )
    return firsts[0], lasts[0]


def _frame_number(text: str) -> int | None:
    if _FRAME_NUMBER.fullmatch(text) and float(text).is_integer():
        return int(float(text))
    return None
