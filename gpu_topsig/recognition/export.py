"""Writes a configuration as a CSV or Parquet table, a block at a time."""

import os
import re
import uuid
from collections.abc import Iterator
from itertools import chain, product
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gpu_topsig.errors import InputError
from gpu_topsig.readers.places import file_system
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.collection import Collection

SIGNATURES, BARS, TABLE = CONTENTS = "signatures", "bars", "table"
# What a spreadsheet would run as a formula. A plain signed number, such as a view of -30, is safe.
FORMULA = re.compile(r"^(?![-+]\d+(?:\.\d+)?\Z)(?=\s*[-+=@]|[\t\r])")


def export(
    collection: Collection, path: str | os.PathLike[str], what: str | None = None, where: filters.Filter = None
) -> int:
    """Returns the number of rows. The file appears only when it is whole."""
    from pyarrow.csv import CSVWriter
    from pyarrow.parquet import ParquetWriter

    files, target = file_system(os.fspath(path))
    suffix = os.path.splitext(target)[1].lower()
    if suffix not in (".csv", ".parquet"):
        raise InputError(f"{os.fspath(path)} must end in .csv or .parquet.")
    if files.isdir(target):
        raise InputError(f"{os.fspath(path)} is a folder. Name a file.")
    tables = _tables(collection, what, where, for_spreadsheets=suffix == ".csv")
    first, partial = next(tables), f"{target}.{uuid.uuid4().hex[:8]}.partial"
    writer_for, count = CSVWriter if suffix == ".csv" else ParquetWriter, 0
    try:
        files.makedirs(os.path.dirname(target), exist_ok=True)
        with files.open(partial, "wb") as file, writer_for(file, first.schema) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
                count += len(table)
        files.mv(partial, target)
    finally:
        if files.exists(partial):
            files.rm_file(partial)
    return count


def _tables(collection: Collection, what: str | None, where: filters.Filter, for_spreadsheets: bool) -> Iterator[Any]:
    compared = collection.method.compared
    fixed = bool(compared) and not any(collection.variables[name].ragged for name in compared)
    what = what or (SIGNATURES if fixed else BARS if compared else TABLE)
    if what not in CONTENTS:
        raise InputError(f"what must be one of {', '.join(CONTENTS)}, not {what!r}.")
    if what == SIGNATURES and not fixed:
        raise InputError(f"A store of {collection.method.name} has no signatures. Export its {BARS} or its {TABLE}.")
    among = collection.ok if what == BARS else np.ones(len(collection), bool)
    rows = np.flatnonzero(filters.choose(collection, where, among, "the export"))
    described = collection.table[collection.labels] if what == BARS else collection.table
    names = {SIGNATURES: compared, BARS: tuple(collection.method.shared_variables(collection.parameters)), TABLE: ()}
    for some, stored in collection.blocks(names[what], rows):
        columns = {
            name: _arrow(values, for_spreadsheets) for name, values in described.iloc[some].reset_index().items()
        }
        if what == BARS:
            owners, numbers = _bars(collection.method.diagrams(stored, collection.parameters), for_spreadsheets)
            columns = {name: values.take(owners) for name, values in columns.items()}
        else:
            numbers = dict(_entries(collection, stored, ~collection.ok[some]))
        columns = {f"label_{name}" if name in numbers else name: values for name, values in columns.items()} | numbers
        yield pa.table(list(columns.values()), _arrow(pd.Series(list(columns)), for_spreadsheets).to_pylist())


def _entries(collection: Collection, stored: dict[str, np.ndarray], missing: np.ndarray) -> Iterator[tuple[str, Any]]:
    """A column such as `signature_left_0_17` for each entry. It is empty where a sequence has no result."""
    coordinates = collection.method.coordinates(collection.parameters)
    for name, values in stored.items():
        axes = [coordinates.get(axis, range(size)) for axis, size in collection.variables[name].sizes.items()]
        for place, column in zip(product(*axes), values.reshape(len(values), -1).T.copy(), strict=True):
            yield "_".join([name, *map(str, place)]), pa.array(column, mask=missing if missing.any() else None)


def _bars(diagrams: list[dict[str, list[np.ndarray]]], for_spreadsheets: bool) -> tuple[np.ndarray, dict[str, Any]]:
    """Each bar's row in the block, and its columns."""
    listed = [
        (row, name, dimension, bars)
        for row, named in enumerate(diagrams)
        for name, both in named.items()
        for dimension, bars in enumerate(both)
    ]
    rows, names, dimensions, bars = zip(*listed, strict=True)
    owners, ends = np.arange(len(bars)).repeat(list(map(len, bars))), np.concatenate(bars).astype(float)
    return np.array(rows)[owners], {
        "diagram": _arrow(pd.Series(names), for_spreadsheets).take(owners),
        "dimension": pa.array(np.array(dimensions, np.int8)[owners]),
        "birth": pa.array(ends[:, 0]),
        "death": pa.array(ends[:, 1]),
    }


def _arrow(values: pd.Series, for_spreadsheets: bool) -> Any:
    """In a spreadsheet, an apostrophe keeps text from being run."""
    if pd.api.types.is_numeric_dtype(values):
        return pa.array(values.to_numpy())
    texts = values.tolist()
    return pa.array([FORMULA.sub("'", text) for text in texts] if for_spreadsheets else texts, pa.string())
