"""Finds and reads a CSV file of labels. `label_matching` says which of its rows belongs to which sequence."""

import csv
import os
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from gpu_topsig.errors import InputError
from gpu_topsig.readers import places
from gpu_topsig.readers.files import as_id, reading
from gpu_topsig.readers.packed import ARCHIVES, ArchivePath, PackedFiles, open_archive
from gpu_topsig.readers.tables import TITLE_LINES, HeaderTest, Row, delimiter_of_header, filled_rows, split_rows

# One sequence's labels, by name.
Labels: TypeAlias = dict[str, str]

# The columns that may say which sequence a row is about, with the likeliest first.
KEY_COLUMNS = ("sequence", "path", "file", "filename", "file name", "file_name", "folder", "video", "id", "name")
_FILE_NAMES = ("labels.csv", "Labels.csv", "LABELS.CSV")


class Table(NamedTuple):
    """A table of text with a header. Rows leave out their empty cells."""

    name: str  # of its file
    columns: dict[str, str]  # each column's name in lower case, and the header's own spelling
    rows: dict[int, Labels]  # by the number of their line


def find_table(root: str, ids: Sequence[str]) -> Table | None:
    """The `labels.csv` at a root, or in the folders or the archive that hold all of its sequences."""
    wrappers = shared_folders(ids)
    for depth in range(len(wrappers) + 1):
        folder = places.join(root, *wrappers[:depth])
        if not places.is_folder(folder):
            archive_path = _archive_at(folder)
            return _table_in_archive(archive_path, wrappers) if archive_path else None
        path = own_table_in(folder)
        if path:
            return read_table(path)
    return None


def own_table_in(folder: str) -> str | None:
    """The path of the `labels.csv` directly in a folder, if it has one."""
    paths = (f"{folder}/{name}" for name in _FILE_NAMES)
    return next(filter(places.is_file, paths), None)


def shared_folders(paths: Sequence[str]) -> list[str]:
    """The folders that all these paths start with, the outermost first."""
    if not paths:
        return []
    # What the first and the last in order share, all share.
    first_folders = min(paths).split("/")[:-1]
    last_folders = max(paths).split("/")[:-1]
    shared = []
    for first, last in zip(first_folders, last_folders, strict=False):
        if first != last:
            break
        shared.append(first)
    return shared


def _archive_at(path: str) -> str | None:
    """The archive that a path names, with or without its suffix."""
    for suffix in ("", *ARCHIVES):
        candidate = path + suffix
        if candidate.lower().endswith(tuple(ARCHIVES)) and places.is_file(candidate):
            return candidate
    return None


def _table_in_archive(path: str, wrappers: list[str]) -> Table | None:
    try:
        archive_path = ArchivePath.to(*places.split(path))
        archive = open_archive(archive_path)
        folders = archive.folders
    except InputError:  # the sweep reports it
        return None
    tables = [(folder, name) for folder in folders for name in _FILE_NAMES if name in folders[folder]]
    for folder, name in sorted(tables):
        holds_every_sequence = not folder or f"/{as_id(folder)}/" in f"/{'/'.join(wrappers)}/"
        if holds_every_sequence:
            files = PackedFiles(archive_path.then(archive.part(folder, (name,))), bool)
            return _parse(f"{files.folder}/{name}", files.read(name), _names_a_key)
    return None


def read_table(path: str, is_header: HeaderTest | None = None) -> Table:
    """Read a CSV file in UTF-8. Its header is the first line that passes the test, or else its first.

    By default, a header names one of `KEY_COLUMNS`.
    """
    with reading(path), places.open_file(os.path.expanduser(path)) as file:
        return _parse(path, file.read(), is_header or _names_a_key)


def _parse(name: str, content: bytes, is_header: HeaderTest) -> Table:
    rows = _rows_of(name, content, is_header)
    start = next((index for index, row in enumerate(rows[:TITLE_LINES]) if is_header(row.cells)), 0)
    header, *body = rows[start:]
    columns = [" ".join(cell.lower().split()) for cell in header.cells]
    repeated = [column for column in columns if column and columns.count(column) > 1]
    if repeated:
        raise InputError(f"{name} has two columns named {repeated[0]!r}.")
    spellings = {column: cell for column, cell in zip(columns, header.cells, strict=True) if column}
    return Table(name, spellings, {row.line: _labels_in(name, row, columns) for row in body})


def _rows_of(name: str, content: bytes, is_header: HeaderTest) -> list[Row]:
    try:
        text = unicodedata.normalize("NFC", content.decode("utf-8-sig"))
        delimiter = delimiter_of_header(text, is_header)
        rows = filled_rows(split_rows(text, delimiter, strict_quotes=True)) if delimiter else []
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f'{name} is not a CSV file in UTF-8 ({error}). Save it as "CSV UTF-8".') from error
    if not rows:
        raise InputError(f"{name} needs a header such as 'sequence,subject', and a row for each sequence, in UTF-8.")
    return rows


def _names_a_key(cells: list[str]) -> bool:
    names = [cell.lower() for cell in cells if cell]
    return len(names) > 1 and any(name in KEY_COLUMNS for name in names)


def _labels_in(name: str, row: Row, columns: list[str]) -> Labels:
    if any(row.cells[len(columns) :]):
        raise InputError(
            f"Line {row.line} of {name} has more cells than the header. Quote a label that has a delimiter."
        )
    return {column: cell for column, cell in zip(columns, row.cells, strict=False) if column and cell}
