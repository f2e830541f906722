"""Clocks that a table gives as dates and times, such as 2024-03-01T10:15:00.040Z, or as 10:15:00.040."""

import re
from contextlib import suppress
from datetime import datetime

import numpy as np

from gpu_topsig.attractor.readers.columns import seconds_in
from gpu_topsig.errors import InputError
from gpu_topsig.readers.tables import Row, filled_rows

HOUR = 3600  # seconds
_DATE = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[ -][A-Za-z]{3,9}[ -]\d{2,4}"
_STAMP = re.compile(
    rf"(?:(?P<date>{_DATE})(?:T|,? +))?(?:(?P<hours>\d{{1,3}}):)?(?P<minutes>\d{{1,4}}):(?P<seconds>\d\d(?:[.,]\d+)?)"
    r" ?(?P<half>[AP]M)? ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)?",
    re.IGNORECASE,
)


def with_stamps_in_seconds(header: list[str], body: list[Row]) -> tuple[list[str], list[Row]]:
    """The table without its columns of dates and times. The first is put back in seconds, if it has no other times."""
    rows = filled_rows(body)
    stamped = [column for column in range(len(header)) if rows and _STAMP.fullmatch(rows[0].cell(column))]
    if not stamped:
        return header, body
    kept = [
        column
        for column in range(len(header))
        if column not in stamped and not re.fullmatch(_DATE, rows[0].cell(column))
    ]
    names = [header[column] for column in kept]
    rest = [Row(row.line, [row.cell(column) for column in kept]) for row in rows]
    if any(map(seconds_in, names)):
        return names, rest
    times = _seconds_since_first(rows, stamped[0])
    return ["time", *names], [Row(row.line, [repr(time), *row.cells]) for row, time in zip(rest, times, strict=True)]


def _seconds_since_first(rows: list[Row], column: int) -> list[float]:
    stamps = [_stamp_in(row, column) for row in rows]
    with suppress(ValueError, TypeError):  # unless they are all ISO 8601
        moments = [datetime.fromisoformat(stamp.string) for stamp in stamps]
        return [(moment - moments[0]).total_seconds() for moment in moments]
    for row, stamp in zip(rows, stamps, strict=True):
        if stamp["date"] != stamps[0]["date"]:  # 01/02/2024 may be in either of two months
            raise InputError(f"Line {row.line} has another date, {stamp.string!r}. Write dates as 2024-03-01.")
    period = 24 * HOUR if any(stamp["hours"] for stamp in stamps) else HOUR  # spreadsheets hide the hours of mm:ss
    seconds = np.unwrap([_since_midnight(stamp) for stamp in stamps], period=period)
    return list(map(float, seconds - seconds[0]))


def _stamp_in(row: Row, column: int) -> re.Match[str]:
    stamp = _STAMP.fullmatch(row.cell(column))
    if stamp is None:
        raise InputError(f"Line {row.line} has {row.cell(column)!r} where a time should be.")
    return stamp


def _since_midnight(stamp: re.Match[str]) -> float:
    hours = int(stamp["hours"] or 0)
    if stamp["half"]:
        hours = hours % 12 + 12 * (stamp["half"].upper() == "PM")
    return HOUR * hours + 60 * int(stamp["minutes"]) + float(stamp["seconds"].replace(",", "."))
