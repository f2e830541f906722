"""A CSV file of labels, and which of its rows belongs to which sequence."""

import csv
import io
import os
import re
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from gpu_topsig.errors import InputError
from gpu_topsig.readers import places
from gpu_topsig.readers.files import as_id, reading
from gpu_topsig.readers.names import stem_of
from gpu_topsig.readers.packed import ARCHIVES, ArchivePath, PackedFiles, open_archive

Labels = dict[str, str]

TITLE_LINES = 20
_SPELLINGS = ("labels.csv", "Labels.csv", "LABELS.CSV")
KEY_COLUMNS = ("sequence", "path", "file", "filename", "file name", "file_name", "folder", "video", "id", "name")
_ABSOLUTE = re.compile(r"[/\\~]|\.\.|\w+:[/\\]")
_SUFFIX = re.compile(r"\.[a-z]\w{1,3}$", re.IGNORECASE)


class Table(NamedTuple):
    name: str
    columns: dict[str, str]  # each label's name, and the header's own spelling
    rows: dict[int, Labels]  # by line


def find_table(root: str, ids: Sequence[str]) -> Table | None:
    """The `labels.csv` at a root, or in the folders or the archive that wrap all of its sequences."""
    wrappers = _shared_folders(ids)
    for depth in range(len(wrappers) + 1):
        folder = places.join(root, *wrappers[:depth])
        if not places.is_folder(folder):
            paths = [folder + suffix for suffix in ("", *ARCHIVES)]
            packed = [path for path in paths if path.lower().endswith(tuple(ARCHIVES)) and places.is_file(path)]
            return _table_in_archive(packed[0], wrappers) if packed else None
        for name in _SPELLINGS:
            if places.is_file(path := f"{folder}/{name}"):
                return read_table(path)
    return None


def _shared_folders(paths: Sequence[str]) -> list[str]:
    pairs = zip(min(paths, default="").split("/")[:-1], max(paths, default="").split("/")[:-1], strict=False)
    return [first for first, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]


def _table_in_archive(path: str, wrappers: list[str]) -> Table | None:
    try:
        archive = open_archive(way := ArchivePath.to(*places.split(path)))
        folders = archive.folders
    except InputError:  # the sweep reports it
        return None
    for folder, name in sorted((folder, name) for folder in folders for name in _SPELLINGS if name in folders[folder]):
        if not folder or f"/{as_id(folder)}/" in f"/{'/'.join(wrappers)}/":
            files = PackedFiles(way.then(archive.part(folder, (name,))), bool)
            return _parse(f"{files.folder}/{name}", files.read(name))
    return None


def read_table(path: str) -> Table:
    with reading(path), places.open_file(os.path.expanduser(path)) as file:
        return _parse(path, file.read())


def _parse(name: str, content: bytes) -> Table:
    try:
        text = unicodedata.normalize("NFC", content.decode("utf-8-sig"))
        lines = list(_lines(text, _delimiter(name, text)))
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f'{name} is not a CSV file in UTF-8 ({error}). Save it as "CSV UTF-8".') from error
    start = next((at for at, (_, cells) in enumerate(lines[:TITLE_LINES]) if _names_a_key(cells)), 0)
    header = lines[start][1]
    columns = [" ".join(cell.lower().split()) for cell in header]
    for column in {column for column in columns if column and columns.count(column) > 1}:
        raise InputError(f"{name} has two columns named {column!r}.")
    rows = {line: _row(name, line, columns, cells) for line, cells in lines[start + 1 :]}
    return Table(name, {column: cell for column, cell in zip(columns, header, strict=True) if column}, rows)


def _names_a_key(cells: list[str]) -> bool:
    return sum(map(bool, cells)) > 1 and any(cell.lower() in KEY_COLUMNS for cell in cells)


def _lines(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def _delimiter(name: str, text: str) -> str:
    """The one that splits off a column of sequences or, failing that, splits the first line."""
    first_lines = [line for line in text[: 1 << 16].splitlines() if line.strip(",;\t| ")][:TITLE_LINES]
    splits = [(d, [cell.strip('" ') for cell in line.split(d)]) for line in first_lines for d in ",;\t|"]
    fitting = [d for d, cells in splits if _names_a_key(cells)] or [d for d, cells in splits[:4] if len(cells) > 1]
    if not fitting:
        raise InputError(f"{name} needs a header such as 'sequence,subject', and a row for each sequence, in UTF-8.")
    return fitting[0]


def _row(name: str, line: int, columns: list[str], cells: list[str]) -> Labels:
    if any(cells[len(columns) :]):
        raise InputError(f"Line {line} of {name} has more cells than the header. Quote a label that has a delimiter.")
    return {column: cell for column, cell in zip(columns, cells, strict=False) if column and cell}


def join_table(table: Table, ids: Sequence[str], above: Sequence[str], labels: list[Labels]) -> list[Labels]:
    """The labels that the table gives each id.

    Rows name sequences by path or, as in a table of subjects, by a label that they already have.
    """
    for column in dict.fromkeys([*(c for c in KEY_COLUMNS if c in table.columns), *list(table.columns)[:1]]):
        keys = {line: row[column] for line, row in table.rows.items() if column in row}
        known = [found.get(column, "") for found in labels]
        if any(known):
            index = _index(table, column, keys)
            lines = [index.get(value, 0) for value in known]
        else:
            lines = _lines_by_path(table, keys, column, ids, above)
        if any(lines):
            _warn_of_leftovers(table, keys, ids, lines)
            added = {line: {name: v for name, v in row.items() if name != column} for line, row in table.rows.items()}
            return [added.get(line, {}) for line in lines]
    example = f"; its first row is {', '.join(next(iter(table.rows.values())).values())}" if table.rows else ""
    raise InputError(
        f"No row of {table.name} names a sequence. It needs a header with a column 'sequence', of ids such as "
        f"{ids[0]!r}, with any leading zeros. Its columns are {', '.join(table.columns)}{example}."
    )


def _index(table: Table, column: str, keys: dict[int, str]) -> dict[str, int]:
    index: dict[str, int] = {}
    for line, key in keys.items():
        first = index.setdefault(key, line)
        if first != line and table.rows[first] | {column: key} != table.rows[line] | {column: key}:
            raise InputError(f"Lines {first} and {line} of {table.name} give {key!r} different labels.")
    return index


def _lines_by_path(
    table: Table, keys: dict[int, str], column: str, ids: Sequence[str], above: Sequence[str]
) -> list[int]:
    """Each id's line, or 0. Absolute paths may be from another machine, so they lose folders until some fit."""
    known = {id.rpartition("/")[2] for id in ids}
    if column not in KEY_COLUMNS and _steps(table.columns[column], known)[-1] in known:
        return []  # the first row is no header
    paths = {line: _steps(key, known) for line, key in keys.items()}
    absolute = all(map(_ABSOLUTE.match, keys.values()))
    shared = len(_shared_folders(["/".join(steps) for steps in paths.values()])) if absolute else 0
    for dropped in range(shared + 1):
        index = _index(table, column, {line: "/".join(steps[dropped:]) for line, steps in paths.items()})
        if any(lines := _fit(table, index, ids, above)):
            break
    return lines


def _steps(path: str, known_names: set[str]) -> list[str]:
    """As an id would spell them."""
    *folders, name = [step for step in as_id(path).replace("\\", "/").split("/") if step not in ("", ".")] or [""]
    steps: list[str] = []
    for at, folder in enumerate(folders):
        if not (at and stem_of(folders[at - 1]) == folder != folders[at - 1]):  # 088.tar.gz/088
            steps.append(stem_of(folder))
    if name in known_names:
        return [*steps, name]
    is_pickle = name.lower().endswith(".pkl") and steps and steps[-1] in known_names
    return steps if is_pickle else [*steps, _SUFFIX.sub("", stem_of(name) if "." not in stem_of(name) else name)]


def _fit(table: Table, index: dict[str, int], ids: Sequence[str], above: Sequence[str]) -> list[int]:
    """A row fits a sequence whose path ends with the row's. The longest wins."""
    exact = {index[id] for id in ids if id in index}
    taken: dict[int, str] = {}
    lines = []
    for id in ids:
        line = index.get(id, 0)
        for path in (f"{folder}/{id}" for folder in above):
            while not line and "/" in path:
                path = path.partition("/")[2]
                line = 0 if index.get(path, 0) in exact else index.get(path, 0)
        if line and taken.setdefault(line, id) != id:
            raise InputError(f"Line {line} of {table.name} fits both {taken[line]!r} and {id!r}. Give its whole path.")
        lines.append(line)
    return lines


def _warn_of_leftovers(table: Table, keys: dict[int, str], ids: Sequence[str], lines: list[int]) -> None:
    """A table may cover more or less than the data set. Both at once suggest a slip."""
    used = {keys[line] for line in lines if line}
    unused = [key for key in keys.values() if key not in used]
    if unused and 0 in lines:
        warnings.warn(
            f"{lines.count(0):,} sequences, such as {ids[lines.index(0)]!r}, have no row in {table.name}, "
            f"and {len(unused):,} of its rows, such as {unused[0]!r}, name no sequence.",
            stacklevel=2,
        )
