"""Splits a table into rows of cells, as people and spreadsheets save it.

Every CSV and TRC file is read through here. `label_tables` takes the cells as text, and `table_numbers` as numbers.
"""

import csv
import io
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

TITLE_LINES = 20  # how far down a header is looked for
_TOP_CHARACTERS = 1 << 16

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
    """The rows that have anything in a cell."""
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
