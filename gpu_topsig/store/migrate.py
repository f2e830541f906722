"""Stores of format 1 (release 0.1.0) and format 2 (release 0.2.0).

What is here reads such a store as if it had the present format, and changes none of its files. So to migrate it is
only to copy its rows, which the first writer does: see `writing.make_whole`.

- Format 2 has no editions, no record of an unfinished erasure, and no hash of an input's identity.
- Format 1 also has no checksums, hashes of rows or spare files, and one source. It wrote no chunk that was all blank,
  and did not record where its labels came from.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpu_topsig.columns import Column, dense
from gpu_topsig.methods.base import FACTS
from gpu_topsig.readers.labels import UNKNOWN_ORIGIN, source_name
from gpu_topsig.store.files import DamageError, hash_json
from gpu_topsig.store.layout import CATALOGUE_COLUMNS, Catalogue, from_json, to_json
from gpu_topsig.store.table import OK, PENDING, Table

NEW_IN_FORMAT_3 = ("editions", "erasing")  # of the root's attributes


def attributes_of_format_1(found: Mapping[str, Any]) -> dict[str, Any] | None:
    """The root's attributes, unless some are lost. The one source is the input of the latest run."""
    if not found.keys() >= {"method", "inputs", "configurations"}:
        return None
    url = found.get("input")
    sources = [{"name": source_name(url), "url": url, "prefix": "", "input": url, "label_rules": []}] if url else []
    return {**found, "sources": sources}


def unrecorded_edition(attributes: Mapping[str, Any]) -> str:
    """A name for the store's list of rows, from the attributes that change with it."""
    stand_ins = ("format_version", "generation", "inputs", "input")
    return hash_json([attributes["catalogue_hashes"].get("sequence"), *(attributes[name] for name in stand_ins)])


@dataclass
class Format2Table(Table):
    """Its fingerprints have three hashes: of the listing, the contents and the label."""

    def __post_init__(self) -> None:
        if "fingerprint" in self.variables:
            self.variables = self.variables | {"fingerprint": replace(self.variables["fingerprint"], sizes={"hash": 3})}

    def read_column(self, name: str, rows: slice | np.ndarray) -> Column:
        column = super().read_column(name, rows)
        if name != "fingerprint":
            return column
        _, content, label = dense(column).T
        unknown = np.zeros_like(content)  # without the listing's hash too, a run will work out the identity's
        return np.column_stack([unknown, content, unknown, label])


class Format1Table(Format2Table):
    has_checksums = False

    def is_written(self, name: str, rows: slice) -> bool:
        """Only the chunks of arrays whose results are never blank can be missed."""
        if name in ("sequence", "labels"):
            return True
        if name not in self.variables:
            return False
        variable = self.variables[name]
        is_never_blank = variable.never_blank or variable.ragged or name in (FACTS, "fingerprint")
        return is_never_blank and bool((self._statuses(rows) == OK).any())

    def versions(self, rows: slice | np.ndarray) -> np.ndarray:
        with self.reading():
            return np.zeros(len(self.read_unchecked("status", rows)), np.uint64)


TABLE_CLASSES: dict[int, type[Table]] = {1: Format1Table, 2: Format2Table}


@dataclass
class Format1Catalogue(Catalogue):
    """Its only spare is the ids in `result_tables`."""

    source: str
    result_tables: list[Table]

    @classmethod
    def in_place_of(cls, catalogue: Catalogue, source: str, result_tables: list[Table]) -> Catalogue:
        table = catalogue.tables[0]
        variables = {name: table.variables[name] for name in ("labels", "vanished")}
        return cls([replace(table, variables=variables)], catalogue.length, {}, source, result_tables)

    def read(self, name: str) -> np.ndarray:
        if name == "source":
            return np.full(self.length, self.source, object)
        if name == "label_origins":
            return to_json([{UNKNOWN_ORIGIN: labels} for labels in from_json(self.read("labels"))])
        spares = self.result_tables if name == "sequence" else []
        return self._read_from([*self.tables, *spares], name)


def salvaged_columns(catalogue: Catalogue) -> dict[str, np.ndarray]:
    """Every column of the catalogue. Any that is damaged is blank, but for the ids."""
    columns, rows = {}, catalogue.length
    for name in CATALOGUE_COLUMNS:
        try:
            columns[name] = catalogue.read(name)
        except DamageError:
            if name == "sequence":
                raise
            columns[name] = np.zeros(rows, bool) if name == "vanished" else np.full(rows, "", object)
    return columns


def salvaged_status(tables: Sequence[Table], rows: np.ndarray) -> np.ndarray:
    """Each row's status in the first of these tables of format 1 where it is neither pending nor lost."""
    status = np.full(len(rows), PENDING, object)
    for table in tables:
        with suppress(DamageError):
            status = np.where(status == PENDING, table.read_unchecked("status", rows).astype(object), status)
    return status
