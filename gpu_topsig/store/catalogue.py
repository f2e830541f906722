"""The table of a store's inputs. It is kept twice, since the inputs of vanished rows could not rebuild it."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash

from gpu_topsig.methods.base import Variable
from gpu_topsig.readers.labels import PATH_ORIGIN, UNKNOWN_ORIGIN, Origins, combined
from gpu_topsig.store.checksums import STALE, DamageError, damage
from gpu_topsig.store.edition import Edition
from gpu_topsig.store.layout import in_generation
from gpu_topsig.store.table import CATALOGUE_BLOCK, Table

VARIABLES = {
    "source": Variable(str, "The name of the source that this input belongs to."),
    "labels": Variable(str, "A JSON object of text."),
    "label_origins": Variable(str, "A JSON object of the labels by their origins, if not all are from the path."),
    "vanished": Variable(bool, "Whether this input was absent or unreadable when its source was last run."),
}
COLUMNS = ("sequence", *VARIABLES)


@dataclass
class Catalogue:
    """The first `length` rows of the catalogue and of its spare."""

    tables: list[Table]
    length: int
    hashes: dict[str, str]  # of the columns, as the root records them. They tell which copy is stale

    @classmethod
    def in_generation(
        cls, url: str, generation: int, length: int, hashes: dict[str, str], edition: Edition | None = None
    ) -> Catalogue:
        """The catalogue of the store at `url`."""
        paths = [in_generation(name, generation) for name in ("catalogue", "catalogue-spare")]
        return cls(
            [Table(url, path, VARIABLES, block=CATALOGUE_BLOCK, edition=edition) for path in paths], length, hashes
        )

    def read(self, name: str) -> np.ndarray:
        """A whole column, from whichever copy has it undamaged."""
        return self._read_from(self.tables, name)

    def read_all(self) -> dict[str, np.ndarray]:
        """Every column."""
        return {name: self.read(name) for name in COLUMNS}

    def append(self, ids: Sequence[str], sources: Sequence[str]) -> None:
        """Add unlabelled rows, which count once the store has committed them."""
        rows = np.arange(self.length, self.length + len(ids))
        for table in self.tables:
            if self.length == 0:
                table.create(ids)
            else:
                table.grow(ids, start=self.length)
            table.write(rows, {"source": np.array(sources, object)})

    def update(self, columns: Mapping[str, np.ndarray]) -> None:
        """Replace whole columns. Only what has changed is written."""
        for table in self.tables if self.length else []:
            for name, values in columns.items():
                changed = np.flatnonzero(table.read_dense(name, slice(0, self.length)) != values)
                table.write(changed, {name: values[changed]})

    def _read_from(self, tables: Sequence[Table], name: str) -> np.ndarray:
        if self.length == 0:  # the catalogue is made with the first inputs
            return np.zeros(0, bool if name == "vanished" else object)
        copies = []
        errors = []
        for table in tables:
            try:
                copies.append(_as_plain(table.read_dense(name, slice(0, self.length))))
            except DamageError as error:
                errors.append(error)
                continue
            if name not in self.hashes or _column_hash(copies[-1]) == self.hashes[name]:
                return copies[-1]
        if not errors and np.array_equal(copies[0], copies[-1]):  # a run has changed both since the root was read
            return copies[0]
        raise errors[0] if errors else damage(tables[0].array(name).url, STALE)


@dataclass
class Format1Catalogue(Catalogue):
    """It has no spare but the ids in `result_tables`, one `source`, and no record of where its labels came from."""

    source: str
    result_tables: list[Table]

    def read(self, name: str) -> np.ndarray:
        if name == "source":
            return np.full(self.length, self.source, object)
        if name == "label_origins":
            return to_json([{UNKNOWN_ORIGIN: labels} for labels in from_json(self.read("labels"))])
        spares = self.result_tables if name == "sequence" else []
        return self._read_from([*self.tables, *spares], name)


def column_hashes(columns: Mapping[str, np.ndarray]) -> dict[str, str]:
    """What the root records of these columns."""
    return {name: _column_hash(column) for name, column in columns.items()}


def origin_columns(origins: Sequence[Origins]) -> dict[str, np.ndarray]:
    """The two columns that hold labels. Those that all come from the path need no record of their origins."""
    recorded = [{} if of_row.keys() <= {PATH_ORIGIN} else of_row for of_row in origins]
    return {"label_origins": to_json(recorded), "labels": to_json(list(map(combined, origins)))}


def to_json(objects: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """A column of text."""
    return np.array([json.dumps(one, ensure_ascii=False) if one else "{}" for one in objects], object)


def from_json(column: np.ndarray) -> list[dict[str, Any]]:
    """The objects in a column of text. Equal ones share one dictionary."""
    texts = column.tolist()
    parsed = {text: json.loads(text or "{}") for text in set(texts)}
    return [parsed[text] for text in texts]


def _column_hash(column: np.ndarray) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(column.tolist()).encode())


def _as_plain(column: np.ndarray) -> np.ndarray:
    """Text as Python's own strings, to which any others can be assigned."""
    return column if column.dtype == bool else column.astype(object)
