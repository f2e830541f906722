"""The numbers in a table's rows, among its titles, header, units and columns of text."""

import re

import numpy as np

from gpu_topsig.errors import InputError
from gpu_topsig.readers.tables import Row, filled_rows

_BLANKS = {"", "nan", "na", "n/a", "#n/a", "null"}
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?((\d+[.,]?\d*|[.,]\d+)(e[-+\N{MINUS SIGN}]?\d+)?|inf)", re.IGNORECASE)
_IN_BRACKETS = re.compile(r"\([\d.,]+\)")  # how some spreadsheets show a negative number
_UNIT = re.compile(r"-|[(\[].*[)\]]|[mcd]?m|m?s|sec|deg|rad|°", re.IGNORECASE)
_TYPICAL_ROWS = 20  # how many rows at the end show what a row of numbers is like


def to_number(cell: str) -> float:
    """The number in a cell, whose decimal mark may be a comma, and whose minus may be a typesetter's."""
    return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))


def to_numbers(rows: list[Row], width: int) -> np.ndarray:
    """The first `width` cells of each row as numbers, with NaN for a cell that is blank or missing."""
    values = np.full((len(rows), width), np.nan)
    for row_values, row in zip(values, rows, strict=True):
        cells = row.cells[:width]
        try:
            row_values[: len(cells)] = [np.nan if cell.lower() in _BLANKS else to_number(cell) for cell in cells]
        except ValueError:
            wrong = next(cell for cell in cells if _is_text(cell))
            raise InputError(f"Line {row.line} has {wrong!r} where a number should be.") from None
    return values


def header_and_numbers(rows: list[Row]) -> tuple[list[str] | None, np.ndarray]:
    """A plain table's header, if it has one, and its numbers (row, column). Columns of text are left out of both."""
    start = _first_row_of_numbers(rows)
    stop = 1 + max(index for index, row in enumerate(rows) if any(row.cells))
    body = rows[start:stop]
    header = _header_among(rows[:start])
    width = max((row.width for row in body), default=0)
    if header:
        if header.width < width:
            raise InputError(f"Its header names {header.width} columns, but its rows have {width}.")
        width = header.width

    kept = [column for column in range(width) if not _holds_text(body, column)]
    if len(kept) < width:
        body = [_only_columns(row, kept) for row in body]
    names = _only_columns(header, kept).cells if header else None
    return names, to_numbers(body, len(kept))


def _first_row_of_numbers(rows: list[Row]) -> int:
    """The index of the first row that has numbers and no text, or about as many numbers as the rows at the end."""
    typical = max((_count_numbers(row) for row in rows[-_TYPICAL_ROWS:]), default=0)
    for index, row in enumerate(rows):
        count = _count_numbers(row)
        has_text = any(_is_text(cell) for cell in row.cells)
        if count == 0 or (has_text and 2 * count < typical):
            continue
        is_header = index == 0 and len(rows) > 1 and _counts_its_columns(row)
        return index + 1 if is_header else index
    raise InputError("It has no row of numbers.")


def _counts_its_columns(row: Row) -> bool:
    """Whether it is 0, 1, 2 and so on, like the header that pandas writes for an array, perhaps after an index."""
    names = row.cells if row.cells[0].isdigit() else row.cells[1:]
    return len(names) > 1 and names == [str(number) for number in range(len(names))]


def _header_among(rows: list[Row]) -> Row | None:
    """The last of these rows that has more than units. Under another row, units may leave some cells empty."""
    filled = filled_rows(rows)
    for row in reversed(filled):
        cells = row.cells if row is filled[0] else [cell for cell in row.cells if cell]
        if not all(_UNIT.fullmatch(cell) for cell in cells):
            return row
    return None


def _holds_text(body: list[Row], column: int) -> bool:
    """Whether a column has words, and nothing that may be meant as a number."""
    cells = [row.cells[column] for row in body if column < len(row.cells)]
    if any(_NUMBER.match(cell) or _IN_BRACKETS.fullmatch(cell) for cell in cells):
        return False
    return any(_is_text(cell) for cell in cells)


def _only_columns(row: Row, columns: list[int]) -> Row:
    return Row(row.line, [row.cells[column] for column in columns if column < len(row.cells)])


def _count_numbers(row: Row) -> int:
    return sum(1 for cell in row.cells if _NUMBER.fullmatch(cell))


def _is_text(cell: str) -> bool:
    return not _NUMBER.fullmatch(cell) and cell.lower() not in _BLANKS
