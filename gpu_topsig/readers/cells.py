"""The cells of a table of numbers, as people and spreadsheets save it."""

import csv
import re

import numpy as np

from gpu_topsig.errors import InputError

_BLANKS = {"", "nan", "na", "n/a", "#n/a", "null"}
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf)", re.I)
_UNIT = re.compile(r"|-|[(\[].*[)\]]|[mcd]?m|m?s|sec|deg|rad|°", re.I)

Row = tuple[int, list[str]]  # a line's number and its cells


def split_rows(text: str) -> list[Row]:
    """Commas separate cells only where nothing else does, since they may be decimal marks."""
    last = max(text.rstrip(" \t\n,;").rsplit("\n", 3)[-3:], key=len)
    delimiter = next((mark for mark in "\t;|," if mark in last), " " if " " in last.strip() else ",")
    lines = map(str.strip, text.splitlines()) if delimiter == " " else text.splitlines()
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader if cells]


def filled_width(cells: list[str]) -> int:
    return next((len(cells) - place for place, cell in enumerate(reversed(cells)) if cell), 0)


def numbers(rows: list[Row], width: int) -> np.ndarray:
    values = np.full((len(rows), width), np.nan)
    for row, (line, cells) in zip(values, rows, strict=True):
        try:
            row[: len(cells)] = [
                cell.replace(",", ".") if cell.lower() not in _BLANKS else "nan" for cell in cells[:width]
            ]
        except ValueError:
            wrong = next(cell for cell in cells if _is_text(cell))
            raise InputError(f"Line {line} has {wrong!r} where a number should be.") from None
    return values


def header_and_numbers(rows: list[Row]) -> tuple[list[str] | None, np.ndarray]:
    """A plain table, less its titles, its row of units and its columns of text."""
    filled = [place for place, (_, cells) in enumerate(rows) if any(cells)]
    start = _first_of_numbers(rows)
    header = next((cells for _, cells in reversed(rows[:start]) if not all(map(_UNIT.fullmatch, cells))), None)
    body = rows[start : filled[-1] + 1]
    width = max(filled_width(cells) for _, cells in [(0, header or []), *body])
    if header and filled_width(header) < width:
        raise InputError(f"Its header names {filled_width(header)} columns, but its rows have {width}.")
    kept = [column for column in range(width) if not _holds_text(body, column)]
    if len(kept) < width:
        body = [(line, [cells[column] for column in kept if column < len(cells)]) for line, cells in body]
    return header and [header[column] for column in kept], numbers(body, len(kept))


def _first_of_numbers(rows: list[Row]) -> int:
    """The first row that has no text, or about as many numbers as the rows at the end."""
    usual = max((_count_numbers(cells) for _, cells in rows[-20:]), default=0)
    for place, (_, cells) in enumerate(rows):
        count = _count_numbers(cells)
        if count and (2 * count >= usual or not any(map(_is_text, cells))):
            return place + (place == 0 and len(rows) > 1 and _numbers_its_columns(cells))
    raise InputError("It has no row of numbers.")


def _numbers_its_columns(cells: list[str]) -> bool:
    """As the header does that pandas writes for an array."""
    names = cells[not cells[0].isdigit() :]
    return len(names) > 1 and names == list(map(str, range(len(names))))


def _holds_text(body: list[Row], column: int) -> bool:
    """Whether it has words, and nothing that starts like a number."""
    cells = [cells[column] for _, cells in body if column < len(cells)]
    return not any(map(_NUMBER.match, cells)) and any(map(_is_text, cells))


def _count_numbers(cells: list[str]) -> int:
    return sum(map(bool, map(_NUMBER.fullmatch, cells)))


def _is_text(cell: str) -> bool:
    return not _NUMBER.fullmatch(cell) and cell.lower() not in _BLANKS
