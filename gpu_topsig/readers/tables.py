"""Splits a table into rows of cells, as people and spreadsheets save it, and finds the numbers among them.

Every CSV and TRC file is read through here. `label_tables` takes the cells as text.
"""

import csv
import io
import re
from collections.abc import Callable, Iterable
from itertools import dropwhile
from typing import NamedTuple, TypeAlias

import numpy as np

from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers.limits import require_at_most

TITLE_LINES = 20  # how far down a header is looked for
_TOP_CHARACTERS = 1 << 16
MAX_CELLS = 1 << 27  # a gigabyte of numbers
_TYPICAL_ROWS = 20  # how many rows at the end show what a row of numbers is like

_BLANKS = {"", "nan", "na", "n/a", "#n/a", "null"}
_DIGITS = r"\d{1,3}(,\d{3})+(\.\d*)?|\d{1,3}(\.\d{3})+(,\d*)?|\d+([.,]\d*)?|[.,]\d+"
_NUMBER = re.compile(rf"[-+\N{{MINUS SIGN}}]?(({_DIGITS})(e[-+\N{{MINUS SIGN}}]?\d+)?|inf)", re.IGNORECASE)
_EITHER_WAY = re.compile(r"[-+\N{MINUS SIGN}]?[1-9]\d{0,2}[.,]\d{3}")  # 1,300 may be 1.3 or 1300
_WITH_COMMA = re.compile(r"[-+\N{MINUS SIGN}]?(0|[1-9]\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?(e[-+]?\d+)?", re.IGNORECASE)
_NO_PAIR = re.compile(r"^[-\N{MINUS SIGN}]0,|,0\d|^[^,]+$")  # whole numbers are not written as -0 or 05, or left out
_CLOCK = re.compile(r"[-\d/.T ]*\d(:\d\d)+([.,]\d+)?Z?")
_IN_BRACKETS = re.compile(r"\([\d.,]+\)")  # how some spreadsheets show a negative number
_UNIT = re.compile(r"-|[(\[].*[)\]]|[mcd]?m|m?s|sec|deg|rad|°", re.IGNORECASE)

# Says whether these cells are a header that the caller knows.
HeaderTest: TypeAlias = Callable[[list[str]], bool]


class Row(NamedTuple):
    """A row's cells, without the spaces around them, and the number of its line, from 1."""

    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """How many cells it has, not counting empty ones at its end."""
        width = len(self.cells)
        while width and not self.cells[width - 1]:
            width -= 1
        return width

    def cell(self, column: int) -> str:
        """The cell in a column, which is empty if the row stops before it."""
        return self.cells[column] if column < len(self.cells) else ""


def split_rows(text: str, delimiter: str | None = None, *, strict_quotes: bool = False) -> list[Row]:
    """A row for each line that is not empty. By default, the delimiter is that of the last rows.

    With `strict_quotes`, a quote that is out of place raises `csv.Error`.
    """
    delimiter = delimiter or delimiter_of_last_rows(text)
    lines: Iterable[str] = io.StringIO(text, newline="")
    if delimiter == " ":
        lines = map(str.strip, lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict_quotes)
    return [Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader if cells]


def filled_rows(rows: list[Row]) -> list[Row]:
    return [row for row in rows if any(row.cells)]


def delimiter_of_last_rows(text: str) -> str:
    """The delimiter of a table of numbers, which may have no header. Commas come late, as they may be decimal marks."""
    last_lines = text.rstrip(" \t\n,;").rsplit("\n", 3)[-3:]
    longest = max(last_lines, key=len)
    for delimiter in "\t;|,":
        if delimiter in longest:
            return delimiter
    return " " if " " in longest.strip() else ","


def delimiter_of_header(text: str, is_header: HeaderTest) -> str | None:
    """The delimiter of a table of text, whose cells may hold any of them, so that only its header can tell.

    It is the one that makes a known header of a line near the top, or else one that splits the first line.
    """
    delimiters = ",;\t|"
    lines = [line for line in text[:_TOP_CHARACTERS].splitlines() if line.strip(delimiters + " ")]
    for line in lines[:TITLE_LINES]:
        for delimiter in delimiters:
            if is_header([cell.strip('" ') for cell in line.split(delimiter)]):
                return delimiter
    first_line = lines[0] if lines else ""
    return next((delimiter for delimiter in delimiters if delimiter in first_line), None)


# Numbers, with decimal points or commas


def named_number(cell: str, name: str) -> float:
    """The number in a field of a header, which an error calls `name`."""
    if not _NUMBER.fullmatch(cell):
        raise InputError(f"Its {name} is {cell!r}, which is not a number.")
    return float(_plainly(cell, decimal_marks={".", ","}))


def to_numbers(rows: list[Row], width: int) -> np.ndarray:
    """The first `width` cells of each row as numbers, with NaN for a cell that is blank or missing."""
    require_at_most("Its table", len(rows) * width, MAX_CELLS, "cells")
    values = np.full((len(rows), width), np.nan)
    convert = _converter(rows, width)
    for row_values, row in zip(values, rows, strict=True):
        cells = row.cells[:width]
        try:
            row_values[: len(cells)] = [np.nan if cell.lower() in _BLANKS else convert(cell) for cell in cells]
        except ValueError:
            wrong = next(filter(is_text, cells), " ".join(cells))
            raise InputError(f"Line {row.line} has {wrong!r} where a number should be.") from None
    return values


def _converter(rows: list[Row], width: int) -> Callable[[str], float]:
    """What makes a number of each of this table's cells. Most tables need only `float`, which is far quicker."""
    lines = ("".join(row.cells[:width]) for row in rows)
    if all("," not in line and line.isascii() for line in lines):
        return float
    marks = _decimal_marks(rows, width)
    return lambda cell: float(_plainly(cell, marks))


def _plainly(cell: str, decimal_marks: set[str]) -> str:
    """A number as Python writes it. `decimal_marks` are those of its table, which decide one such as 1,300."""
    mark = _decimal_mark(cell)
    if _EITHER_WAY.fullmatch(cell) and cell[-4] in decimal_marks:
        mark = cell[-4]
    if _NUMBER.fullmatch(cell):
        for separator in {".", ","} - {mark}:
            cell = cell.replace(separator, "")
    return cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")


def _decimal_mark(cell: str) -> str:
    """The mark that is surely this number's decimal one, if any is."""
    last = max(cell.rfind("."), cell.rfind(","))
    if last < 0 or cell.count(cell[last]) > 1 or _EITHER_WAY.fullmatch(cell):
        return ""
    return cell[last]


def _decimal_marks(rows: list[Row], width: int) -> set[str]:
    """The decimal marks that a table uses. A number that they leave in doubt is refused."""
    numbers = [(row.line, cell) for row in rows for cell in row.cells[:width] if _NUMBER.fullmatch(cell)]
    marks = {_decimal_mark(cell) for _, cell in numbers} - {""}
    if len(marks) == 1:
        return marks
    for line, cell in numbers:
        if "," in cell and _EITHER_WAY.fullmatch(cell):
            raise InputError(
                f"Line {line} has {cell!r}, which may be {cell.replace(',', '.')} or {cell.replace(',', '')}. "
                "Save the table with decimal points, and no thousands separators."
            )
    return {".", ","}


def is_one_column_with_commas(text: str) -> bool:
    """Whether a table is one column with decimal commas. If it may as well be two of whole numbers, it is refused."""
    lines = (line.strip() for line in io.StringIO(text))
    cells = []
    for line in dropwhile(lambda line: "," not in line and not _NUMBER.fullmatch(line), lines):  # titles and a header
        if _WITH_COMMA.fullmatch(line):
            cells.append(line)
        elif line.lower() not in _BLANKS:
            return False
    example = next((cell for cell in cells if "," in cell), None)
    if example and not any(map(_NO_PAIR.search, cells)):
        raise InputError(
            f"Its rows, such as {example!r}, may be one number with a decimal comma, or two. "
            "Save it with decimal points, or give it a header that names both columns."
        )
    return example is not None


# Titles, headers and columns of text


def header_and_body(rows: list[Row]) -> tuple[list[str] | None, list[Row]]:
    """A plain table's header, if it has one, and the rows from its first numbers to its last."""
    start = _first_row_of_numbers(rows)
    stop = 1 + max(index for index, row in enumerate(rows) if any(row.cells))
    body = rows[start:stop]
    header = _header_among(rows[:start])
    if not header:
        return None, body
    names = _lined_up(header.cells[: header.width], width_of(body))
    if len(names) < width_of(body):
        raise InputError(f"Its header names {len(names)} columns, but its rows have {width_of(body)}.")
    return names, body


def width_of(rows: list[Row]) -> int:
    return max((row.width for row in rows), default=0)


def columns_of_numbers(body: list[Row], width: int) -> list[int]:
    """Those of the first `width` columns that do not hold text."""
    require_at_most("Its table", len(body) * width, MAX_CELLS, "cells")
    return [column for column in range(width) if not _holds_text(body, column)]


def numbers_in(body: list[Row], columns: list[int]) -> np.ndarray:
    """The numbers (row, column) in some columns."""
    if columns != list(range(len(columns))):
        require_at_most("Its table", len(body) * len(columns), MAX_CELLS, "cells")
        body = [Row(row.line, [row.cell(column) for column in columns]) for row in body]
    return to_numbers(body, len(columns))


def _lined_up(names: list[str], width: int) -> list[str]:
    """A header's names, without any tabs or spaces that only line them up with rows of this width."""
    if len(names) != width:
        for tidied in ([name for name in names if name], " ".join(names).split()):
            if len(tidied) == width:
                return tidied
    return names


def _first_row_of_numbers(rows: list[Row]) -> int:
    """The index of the first row that has numbers and no text, or about as many numbers as the rows at the end."""
    typical = max((_count_numbers(row) for row in rows[-_TYPICAL_ROWS:]), default=0)
    for index, row in enumerate(rows):
        count = _count_numbers(row)
        has_text = any(is_text(cell) for cell in row.cells)
        if count == 0 or (has_text and 2 * count < typical):
            continue
        is_header = index == 0 and len(rows) > 1 and _counts_its_columns(row)
        return index + 1 if is_header else index
    raise EmptySequenceError("It has no row of numbers.")


def _counts_its_columns(row: Row) -> bool:
    """Whether it is 0, 1, 2 and so on, like the header that pandas writes for an array, perhaps after an index."""
    names = row.cells if row.cells[0].isdigit() else row.cells[1:]
    return len(names) > 1 and names == [str(number) for number in range(len(names))]


def _header_among(rows: list[Row]) -> Row | None:
    """The last of these rows that has more than units. Under another row, units may leave some cells empty."""
    filled = filled_rows(rows)
    for row in reversed(filled):
        cells = row.cells if row is filled[0] else [cell for cell in row.cells if cell]
        if not all(_UNIT.fullmatch(cell) or (cell and cell.lower() in _BLANKS) for cell in cells):
            return row
    return None


def _holds_text(body: list[Row], column: int) -> bool:
    """Whether a column has words, and nothing that may be meant as a number."""
    if any(_NUMBER.match(row.cell(column)) or _IN_BRACKETS.fullmatch(row.cell(column)) for row in body):
        return False
    return any(is_text(row.cell(column)) for row in body)


def _count_numbers(row: Row) -> int:
    """A clock that starts the row counts too, or a first frame with no values would pass for the header."""
    return sum(1 for cell in row.cells if _NUMBER.fullmatch(cell)) + bool(_CLOCK.fullmatch(row.cell(0)))


def is_text(cell: str) -> bool:
    """Whether a cell is neither a number nor blank."""
    return not _NUMBER.fullmatch(cell) and cell.lower() not in _BLANKS
