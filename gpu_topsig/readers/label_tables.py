"""Finds and reads a CSV file of labels, and says which of its rows belongs to which sequence.

One column is the key. It names sequences by their paths or, as in a table of subjects, by a label that they have.
A row is known by the number of its line.
"""

import csv
import os
import re
import unicodedata
import warnings
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from gpu_topsig.errors import InputError
from gpu_topsig.readers.files import as_id, reading
from gpu_topsig.readers.formats import PICKLE, stem_of
from gpu_topsig.readers.packed import ARCHIVES, ArchivePath, PackedFiles, open_archive
from gpu_topsig.readers.paths import is_file, is_folder, join, open_file, split
from gpu_topsig.readers.tables import TITLE_LINES, HeaderTest, Row, delimiter_of_header, filled_rows, split_rows

# One sequence's labels, by name.
Labels: TypeAlias = dict[str, str]

# The columns that may say which sequence a row is about, with the likeliest first.
KEY_COLUMNS = ("sequence", "path", "file", "filename", "file name", "file_name", "folder", "video", "id", "name")
_FILE_NAMES = ("labels.csv", "Labels.csv", "LABELS.CSV")
OF_PASS = "\t"  # in a label's name, it comes before the number of the one pass that has it. No header can hold it
NO_ROW = 0  # lines count from 1
_ABSOLUTE = re.compile(r"[/\\~]|\.\.|\w+:[/\\]")
_KEY_OF_PASS = re.compile(r"(?P<recording>.+)#(?P<number>[0-9]{1,9})")
_ANY_SUFFIX = re.compile(r"\.[a-z]\w{1,3}$", re.IGNORECASE)


class Table(NamedTuple):
    """A table of text with a header. Rows leave out their empty cells."""

    name: str  # of its file
    columns: dict[str, str]  # each column's name in lower case, and the header's own spelling
    rows: dict[int, Labels]  # by the number of their line


def find_table(root: str, ids: Sequence[str]) -> Table | None:
    """The `labels.csv` at a root, or in the folders or the archive that hold all of its sequences."""
    wrappers = shared_folders(ids)
    for depth in range(len(wrappers) + 1):
        folder = join(root, *wrappers[:depth])
        if not is_folder(folder):
            archive_path = _archive_at(folder)
            return _table_in_archive(archive_path, wrappers) if archive_path else None
        path = own_table_in(folder)
        if path:
            return read_table(path)
    return None


def own_table_in(folder: str) -> str | None:
    """The path of the `labels.csv` directly in a folder, if it has one."""
    paths = (f"{folder}/{name}" for name in _FILE_NAMES)
    return next(filter(is_file, paths), None)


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
        if candidate.lower().endswith(tuple(ARCHIVES)) and is_file(candidate):
            return candidate
    return None


def _table_in_archive(path: str, wrappers: list[str]) -> Table | None:
    try:
        archive_path = ArchivePath.to(*split(path))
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
    with reading(path), open_file(os.path.expanduser(path)) as file:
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


# Joining it to sequences


class NoMatchError(InputError):
    """No row of a table names any of the sequences."""


def join_table(table: Table, ids: Sequence[str], prefixes: Sequence[str], known: list[Labels]) -> list[Labels]:
    """The labels that the table gives each id.

    `prefixes` are the paths that may come before the ids, and `known` are the labels that they have already.
    """
    if not table.rows and any(column in KEY_COLUMNS for column in table.columns):  # its last row was deleted
        return [{} for _ in ids]
    for column in _possible_keys(table):
        given = _join_by_label(table, column, ids, known)
        if given is None:
            given = _join_by_path(_with_passes_merged(table, column, ids), column, ids, prefixes)
        if given:
            return given
    raise _no_match(table, ids)


def split_by_pass(labels: Labels) -> tuple[Labels, dict[int, Labels]]:
    """An input's own labels, and those that only one of its passes has, by that one's number."""
    if OF_PASS not in "".join(labels):  # the usual case needs no copy
        return labels, {}
    own: Labels = {}
    of_passes: dict[int, Labels] = {}
    for key, value in labels.items():
        name, _, number = key.partition(OF_PASS)
        (of_passes.setdefault(int(number), {}) if number else own)[name] = value
    return own, of_passes


def values_of(name: str, labels: Labels) -> Labels:
    """One of an input's labels: its own value, and those of its passes."""
    return {key: value for key, value in labels.items() if key.partition(OF_PASS)[0] == name}


def _join_by_label(table: Table, column: str, ids: Sequence[str], known: list[Labels]) -> list[Labels] | None:
    """It is None if the column is no label, and empty if no row fits. A pass with its own value takes its own row."""
    values = [values_of(column, labels) for labels in known]
    if not any(any(of_input.values()) for of_input in values):
        return None
    keys = _keys_in(table, column)
    lines = _lines_by_key(table, column, keys)
    used = {value for of_input in values for value in of_input.values() if value in lines}
    if not used:
        return []
    unlisted = [id for id, of_input in zip(ids, values, strict=True) if used.isdisjoint(of_input.values())]
    _warn_of_leftovers(table, [key for key in keys.values() if key not in used], unlisted)
    rows = {key: _without(table.rows[line], column) for key, line in lines.items()}
    given = []
    for of_input in values:
        inherited = rows.get(of_input.pop(column, ""), {})
        labels = dict(inherited)
        for key, value in of_input.items():
            own = dict.fromkeys(inherited, "") | rows.get(value, {})
            labels |= {name + key.removeprefix(column): text for name, text in own.items()}
        given.append(labels)
    return given


def _join_by_path(table: Table, column: str, ids: Sequence[str], prefixes: Sequence[str]) -> list[Labels]:
    """It is empty if no row fits."""
    keys = _keys_in(table, column)
    lines = _match_paths(table, column, keys, ids, prefixes)
    if not any(lines):
        return []
    used = {keys[line] for line in lines if line != NO_ROW}
    unlisted = [id for id, line in zip(ids, lines, strict=True) if line == NO_ROW]
    _warn_of_leftovers(table, [key for key in keys.values() if key not in used], unlisted)
    return [_without(table.rows.get(line, {}), column) for line in lines]


def _keys_in(table: Table, column: str) -> dict[int, str]:
    return {line: row[column] for line, row in table.rows.items() if column in row}


def _possible_keys(table: Table) -> list[str]:
    """The columns that have a key's name, and then the first column."""
    named = [column for column in KEY_COLUMNS if column in table.columns]
    first = list(table.columns)[:1]
    return list(dict.fromkeys(named + first))


def _with_passes_merged(table: Table, column: str, ids: Sequence[str]) -> Table:
    """Rows such as `gate#2` become labels of their recording, since its passes are not known until it is read."""
    keys = {line: _KEY_OF_PASS.fullmatch(row.get(column, "")) for line, row in table.rows.items()}
    names = {id.rpartition("/")[2] for id in ids}
    passes = {line: key for line, key in keys.items() if key and _id_parts(key[0], names)[-1] not in names}
    if not passes:
        return table
    rows = {line: row for line, row in table.rows.items() if line not in passes}
    lines = {tuple(_id_parts(row.get(column, ""), names)): line for line, row in rows.items()}
    for line, key in passes.items():
        own = _without(table.rows[line], column)
        labels = {f"{name}{OF_PASS}{int(key['number'])}": value for name, value in own.items()}
        first = lines.setdefault(tuple(_id_parts(key["recording"], names)), line)
        row = rows.get(first, {column: key["recording"]})
        if row | labels != labels | row:
            raise InputError(f"Line {line} of {table.name} and an earlier one give {key[0]!r} different labels.")
        rows[first] = row | labels
    return table._replace(rows=rows)


def _without(row: Labels, column: str) -> Labels:
    return {name: value for name, value in row.items() if name != column}


def _lines_by_key(table: Table, column: str, keys: dict[int, str]) -> dict[str, int]:
    """The first line that has each key. Any other that has it must give the same labels."""
    lines: dict[str, int] = {}
    for line, key in keys.items():
        first = lines.setdefault(key, line)
        if first != line and _without(table.rows[first], column) != _without(table.rows[line], column):
            raise InputError(f"Lines {first} and {line} of {table.name} give {key!r} different labels.")
    return lines


def _match_paths(
    table: Table, column: str, keys: dict[int, str], ids: Sequence[str], prefixes: Sequence[str]
) -> list[int]:
    """Each id's line, where the keys are paths.

    Absolute paths may be from another machine, so they lose their shared folders, one by one, until some fit.
    """
    sequence_names = {id.rpartition("/")[2] for id in ids}
    header_names_a_sequence = _id_parts(table.columns[column], sequence_names)[-1] in sequence_names
    if column not in KEY_COLUMNS and header_names_a_sequence:
        return []  # the table has no header
    parts_by_line = {line: _id_parts(key, sequence_names) for line, key in keys.items()}
    droppable = 0
    if all(_ABSOLUTE.match(key) for key in keys.values()):
        droppable = len(shared_folders(["/".join(parts) for parts in parts_by_line.values()]))
    for dropped in range(droppable + 1):
        paths = {line: "/".join(parts[dropped:]) for line, parts in parts_by_line.items()}
        lines = _match_endings(table, _lines_by_key(table, column, paths), ids, prefixes)
        if any(lines):
            return lines
    return []


def _id_parts(path: str, sequence_names: set[str]) -> list[str]:
    """The folders and name of a path, as an id would spell them: with no suffixes."""
    parts = [part for part in as_id(path).replace("\\", "/").split("/") if part not in ("", ".")]
    *given_folders, name = parts or [""]
    folders = folder_stems(given_folders)
    if name in sequence_names:
        return [*folders, name]
    if name.lower().endswith(PICKLE) and folders and folders[-1] in sequence_names:
        return folders  # a pickle's sequence is named after its folder
    stem = stem_of(name)
    return [*folders, _ANY_SUFFIX.sub("", name) if "." in stem else stem]


def folder_stems(folders: list[str]) -> list[str]:
    """Folders and archives without suffixes. An archive's top folder of the same name, as in 088.tar/088, is one."""
    stems = []
    previous = ""
    for folder in folders:
        repeats_its_archive = folder != previous and folder == stem_of(previous)
        if not repeats_its_archive:
            stems.append(stem_of(folder))
        previous = folder
    return stems


def _match_endings(
    table: Table, lines_by_path: dict[str, int], ids: Sequence[str], prefixes: Sequence[str]
) -> list[int]:
    """Each id's line: that of the id itself, or else the spare line with the longest ending of its whole path."""
    exact_paths = set(ids)
    spare = {path: line for path, line in lines_by_path.items() if path not in exact_paths}
    owners: dict[int, str] = {}
    lines = []
    for id in ids:
        line = lines_by_path.get(id) or _line_of_ending(id, prefixes, spare)
        if line != NO_ROW and owners.setdefault(line, id) != id:
            raise InputError(f"Line {line} of {table.name} fits both {owners[line]!r} and {id!r}. Give its whole path.")
        lines.append(line)
    return lines


def _line_of_ending(id: str, prefixes: Sequence[str], lines_by_path: dict[str, int]) -> int:
    for prefix in prefixes:
        ending = f"{prefix}/{id}"
        while "/" in ending:
            ending = ending.partition("/")[2]
            if ending in lines_by_path:
                return lines_by_path[ending]
    return NO_ROW


def _warn_of_leftovers(table: Table, unused: list[str], unlisted: list[str]) -> None:
    """A table may cover more or less than the data set, but both at once suggest a typing mistake."""
    if unused and unlisted:
        warnings.warn(
            f"{len(unlisted):,} sequences, such as {unlisted[0]!r}, have no row in {table.name}, "
            f"and {len(unused):,} of its rows, such as {unused[0]!r}, name no sequence.",
            stacklevel=2,
        )


def _no_match(table: Table, ids: Sequence[str]) -> NoMatchError:
    example = ""
    if table.rows:
        first_row = next(iter(table.rows.values()))
        example = f"; its first row is {', '.join(first_row.values())}"
    return NoMatchError(
        f"No row of {table.name} names a sequence. It needs a header with a column 'sequence', of ids such as "
        f"{ids[0]!r}, with any leading zeros. Its columns are {', '.join(table.columns)}{example}."
    )
