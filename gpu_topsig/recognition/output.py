"""Results as they leave the package: in a notebook, as JSON, in a file, or exported as a CSV or Parquet table.

Ids and labels are users' text, and stay text in each.
"""

import math
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from html import escape
from itertools import chain, product
from typing import Any, Final, TypeAlias

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
from fsspec import AbstractFileSystem

from gpu_topsig.columns import Columns, dense, label_columns
from gpu_topsig.errors import InputError, require_choice
from gpu_topsig.methods.base import NamedDiagrams
from gpu_topsig.readers.paths import file_system, require_bucket
from gpu_topsig.recognition import filters
from gpu_topsig.recognition.sequences import SequenceSet
from gpu_topsig.store.results import BOOKKEEPING

# An object of JSON, whose values' types depend on its keys.
JsonObject: TypeAlias = dict[str, Any]

MAX_ROWS = 60  # of a table in a notebook

# What an exported row holds: a sequence with the arrays that are compared, one bar, or a sequence with no arrays.
# Any other choice names an array, and a row then holds a sequence with that.
SIGNATURES: Final = "signatures"
BARS: Final = "bars"
TABLE: Final = "table"

# The start of what a spreadsheet would run as a formula. A plain signed number, such as a view of -30, is safe.
FORMULA = re.compile(r"^(?![-+]\d+(?:\.\d+)?\Z)(?=\s*[-+=@]|[\t\r])")


def html_block(title: str, tables: Iterable[pd.DataFrame], remarks: Iterable[str] = ()) -> str:
    """A title, tables and remarks as HTML."""
    shown = [table.to_html(float_format="{:.1f}".format, na_rep="", border=0, max_rows=MAX_ROWS) for table in tables]
    return framed(title, "".join(shown), remarks)


def framed(title: str, html: str, remarks: Iterable[str]) -> str:
    """Some HTML between a title and remarks, in which Jupyter does not take dollar signs for mathematics."""
    pieces = [f"<p><strong>{escape(title)}</strong></p>", html]
    pieces += [f"<p>{escape(remark)}</p>" for remark in remarks]
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(pieces)}</div>'


def records(table: pd.DataFrame) -> list[JsonObject]:
    """A table's rows as JSON can hold them, with None for a number that is not finite."""
    return [
        {name: None if isinstance(value, float) and not math.isfinite(value) else value for name, value in row.items()}
        for row in table.to_dict("records")
    ]


def shortened(text: str, length: int) -> str:
    """A text that is too long loses its middle, since names tend to differ at their ends."""
    half = length // 2
    return text if len(text) <= length else f"{text[: length - half - 1]}…{text[-half:]}"


def save_file(content: bytes, path: str | os.PathLike[str], what: str) -> None:
    """Write the file, with any folders that it needs. An error calls it the `what`."""
    require_bucket(os.fspath(path))  # or fsspec would make it
    try:
        with fsspec.open(os.fspath(path), "wb") as file:
            file.write(content)
    except (ImportError, OSError, ValueError) as error:
        raise InputError(f"The {what} cannot be written to {path}: {error}") from error


def export(collection: SequenceSet, path: str | os.PathLike[str], what: str | None, where: filters.Filter) -> int:
    """Write the sequences that pass a filter, and return the number of rows. The file appears only when it is whole."""
    files, target = file_system(os.fspath(path))
    suffix = os.path.splitext(target)[1].lower()
    if suffix not in (".csv", ".parquet"):
        raise InputError(f"{os.fspath(path)} must end in .csv or .parquet.")
    require_bucket(os.fspath(path))
    if files.isdir(target):
        raise InputError(f"{os.fspath(path)} is a folder. Name a file.")
    what = _choose_contents(collection, what)
    among = collection.ok if what == BARS else np.ones(len(collection), bool)
    rows = np.flatnonzero(filters.choose(collection, where, among, "the export"))
    as_csv = suffix == ".csv"
    return _write(_tables(collection, what, rows, as_csv), files, target, as_csv)


def _choose_contents(collection: SequenceSet, what: str | None) -> str:
    """Check the user's choice. The default is the first that the method has."""
    compared = collection.method.compared
    has_signatures = bool(compared) and not any(collection.variables[name].ragged for name in compared)
    if not what and has_signatures:
        return SIGNATURES
    if not what:
        return BARS if compared else TABLE
    fixed = [name for name in collection.arrays if not collection.variables[name].ragged and name not in BOOKKEEPING]
    require_choice("what", what, dict.fromkeys([SIGNATURES, BARS, TABLE, *fixed]))
    if what == SIGNATURES and not has_signatures:
        raise InputError(f"A store of {collection.method.name} has no signatures. Export its {BARS} or its {TABLE}.")
    return what


def _write(tables: Iterator[pa.Table], files: AbstractFileSystem, target: str, as_csv: bool) -> int:
    """Write the tables under another name, and then rename the file. It returns the number of rows."""
    from pyarrow.csv import CSVWriter
    from pyarrow.parquet import ParquetWriter

    writer_class = CSVWriter if as_csv else ParquetWriter
    first = next(tables)
    unfinished = f"{target}.{uuid.uuid4().hex[:8]}.partial"
    count = 0
    try:
        files.makedirs(os.path.dirname(target), exist_ok=True)
        with files.open(unfinished, "wb") as file, writer_class(file, first.schema) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
                count += len(table)
        files.mv(unfinished, target)
    finally:
        if files.exists(unfinished):
            files.rm_file(unfinished)
    return count


def _tables(collection: SequenceSet, what: str, rows: np.ndarray, as_csv: bool) -> Iterator[pa.Table]:
    """A table for each block of rows. Its columns describe the sequences, and then give their results."""
    descriptions = collection.table[collection.labels] if what == BARS else collection.table
    for block, stored in collection.blocks(_arrays_needed(collection, what), rows):
        described = {name: _to_arrow(values, as_csv) for name, values in descriptions.iloc[block].reset_index().items()}
        if what == BARS:
            diagrams = collection.method.diagrams(stored, collection.parameters)
            sequence_of_bar, results = _bar_columns(diagrams, as_csv)
            described = {name: values.take(sequence_of_bar) for name, values in described.items()}
        else:
            results = _entry_columns(collection, stored, missing=~collection.ok[block])
        names = label_columns(described, results)
        columns = {names[name]: values for name, values in described.items()} | results
        headings = _to_arrow(pd.Series(list(columns)), as_csv).to_pylist()
        yield pa.table(list(columns.values()), headings)


def _arrays_needed(collection: SequenceSet, what: str) -> list[str]:
    if what == SIGNATURES:
        return list(collection.method.compared)
    if what == BARS:
        return list(collection.method.barcode_arrays or collection.configuration.shared_variables)
    return [] if what == TABLE else [what]


def _entry_columns(collection: SequenceSet, stored: Columns, missing: np.ndarray) -> dict[str, pa.Array]:
    """A column for each entry of each array, named by its coordinates. It is empty where a result is `missing`."""
    coordinates = collection.method.coordinates(collection.parameters)
    mask = missing if missing.any() else None
    columns = {}
    for name, values in stored.items():
        sizes = collection.variables[name].sizes
        axes = [coordinates.get(dimension, range(size)) for dimension, size in sizes.items()]
        by_entry = dense(values).reshape(len(values), -1).T.copy()
        for position, entries in zip(product(*axes), by_entry, strict=True):
            heading = "_".join([name, *map(str, position)])
            columns[heading] = pa.array(entries, mask=mask)
    return columns


def _bar_columns(diagrams: list[NamedDiagrams], as_csv: bool) -> tuple[np.ndarray, dict[str, pa.Array]]:
    """For every bar of some sequences: which of the sequences it belongs to, and its own columns."""
    barcodes = []
    for sequence, named in enumerate(diagrams):
        for name, by_dimension in named.items():
            barcodes += [(sequence, name, dimension, bars) for dimension, bars in enumerate(by_dimension)]
    sequences, names, dimensions, bars = zip(*barcodes, strict=True)
    barcode_of_bar = np.arange(len(bars)).repeat([len(barcode) for barcode in bars])
    births, deaths = np.concatenate(bars).astype(float).T
    columns = {
        "diagram": _to_arrow(pd.Series(names), as_csv).take(barcode_of_bar),
        "dimension": pa.array(np.array(dimensions, np.int8)[barcode_of_bar]),
        "birth": pa.array(births),
        "death": pa.array(deaths),
    }
    return np.array(sequences)[barcode_of_bar], columns


def _to_arrow(values: pd.Series, as_csv: bool) -> pa.Array:
    """In CSV, an apostrophe keeps a spreadsheet from running text as a formula."""
    if pd.api.types.is_numeric_dtype(values):
        return pa.array(values.to_numpy())
    texts = values.tolist()
    if as_csv:
        texts = [FORMULA.sub("'", text) for text in texts]
    return pa.array(texts, pa.string())
