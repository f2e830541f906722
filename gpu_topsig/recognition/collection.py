"""Labelled sequences to compare: one configuration of a store, or arrays in memory."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpu_topsig.columns import Columns, dense, row_count
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import FACTS, Method, Variable
from gpu_topsig.methods.registry import DEFAULT_METHOD, MethodChoice, choose_method
from gpu_topsig.methods.settings import describe
from gpu_topsig.store.layout import CONTENT_HASH, OK, Configuration
from gpu_topsig.store.results import Results
from gpu_topsig.store.table import BLOCK, HEAVY_BLOCK

BLOCK_VALUES = 1 << 24  # about how many numbers are read at a time


@dataclass(repr=False)
class Collection:
    configuration: Configuration
    name: str  # of the configuration
    table: pd.DataFrame  # by id: the labels, then the status and any facts
    labels: list[str]
    read: Callable[[Iterable[str], np.ndarray], Columns]

    @classmethod
    def from_results(cls, results: Results) -> Collection:
        labels = list(results.table.columns[: results.labels.shape[1]])
        name = results.store.describe(results.configuration)
        return cls(results.configuration, name, results.table, labels, results.read)

    @classmethod
    def from_arrays(
        cls, columns: Columns, labels: pd.DataFrame, method: MethodChoice = DEFAULT_METHOD, **parameters: Any
    ) -> Collection:
        """A method's arrays from elsewhere. `labels` has a row for each, and its index gives the ids."""
        if {len(column) for column in columns.values()} != {len(labels)} or not labels.index.is_unique:
            raise InputError(f"Each array needs a row for each of the {len(labels):,} labelled ids, which must differ.")
        chosen = choose_method(method)
        configuration = Configuration(chosen, chosen.version, chosen.parameters.of(parameters))
        table = labels.astype(object).fillna("").map(str).rename(index=str).rename_axis("sequence")

        def read(names: Iterable[str], rows: np.ndarray) -> Columns:
            for name in set(names) - columns.keys():
                raise InputError(f"This needs the array {name!r}, and was given only {', '.join(columns)}.")
            return {name: columns[name][rows] for name in names}

        return cls(configuration, describe(parameters) or "defaults", table.assign(status=OK), list(labels), read)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def method(self) -> Method:
        return self.configuration.method

    @property
    def parameters(self) -> Any:
        return self.configuration.parameters

    @cached_property
    def ids(self) -> np.ndarray:
        return self.table.index.to_numpy(object)

    @cached_property
    def ok(self) -> np.ndarray:
        return (self.table["status"] == OK).to_numpy()

    @cached_property
    def vanished(self) -> np.ndarray:
        return self.column("vanished") if self._has_own("vanished") else np.zeros(len(self), bool)

    @cached_property
    def moved(self) -> np.ndarray:
        """Vanished sequences whose contents are stored again under another id, as after a folder is renamed."""
        if not (self.ok & self.vanished).any():
            return np.zeros(len(self), bool)
        digests = self.read(["fingerprint"], np.arange(len(self)))["fingerprint"][:, CONTENT_HASH]
        return self.ok & self.vanished & np.isin(digests, digests[self.ok & ~self.vanished])

    @cached_property
    def current(self) -> np.ndarray:
        """The sequences to compare: those with results, each once. A copy would be its own nearest neighbour."""
        return self.ok & ~self.moved

    @cached_property
    def short(self) -> np.ndarray:
        """Whether the method finds each sequence too short to trust."""
        return np.full(len(self), self.method.is_short(self._facts) if self._facts else False)

    @cached_property
    def undirected(self) -> np.ndarray:
        """Whether each sequence may face either way, so that its mirror image should be tried too."""
        return self._undirected(self._facts, len(self))

    def undirected_among(self, computed: Columns) -> np.ndarray:
        """The same, for new sequences."""
        facts = dict(zip(self.method.facts, dense(computed[FACTS]).T, strict=True)) if self.method.facts else {}
        return self._undirected(facts, row_count(computed))

    def column(self, name: str) -> np.ndarray:
        """A label, a fact, the id ("sequence"), or the id of the input that the sequence came from ("input")."""
        if name in self.table:
            return self.table[name].to_numpy()
        if name in ("input", "sequence"):
            return self.ids if name == "sequence" else self._inputs
        known = f"Their labels are {', '.join(self.labels)}" if self.labels else "They have no labels"
        raise InputError(f"No sequence has the label {name!r}. {known}; run again with --pattern or --labels for more.")

    def rows_of(self, ids: Sequence[str]) -> np.ndarray:
        """The rows of sequences that must all have results."""
        rows = self.table.index.get_indexer(ids)
        if (rows < 0).any():
            missing = ids[rows.argmin()]
            examples = [id for id in self.ids if id.startswith(f"{missing}#")] or self.ids.tolist()
            example = f" Ids look like {examples[0]!r}." if examples else ""
            raise InputError(f"There is no sequence {missing!r}.{example}")
        for row in rows[~self.ok[rows]]:
            raise InputError(f"{self.ids[row]} is {self.table['status'].iloc[row]}. {self.table['reason'].iloc[row]}")
        return rows

    @property
    def variables(self) -> dict[str, Variable]:
        """The method's arrays, as `read` gives them."""
        return self.configuration.variables

    def block_rows(self, names: Iterable[str]) -> int:
        """How many rows of these arrays to read at a time: some whole chunks."""
        variables = [self.variables[name] for name in names]
        if any(variable.ragged for variable in variables):
            return HEAVY_BLOCK if any(variable.heavy for variable in variables) else BLOCK
        return BLOCK * max(1, BLOCK_VALUES // BLOCK // max(64, sum(int(np.prod(v.shape)) for v in variables)))

    def blocks(self, names: Sequence[str], rows: np.ndarray, scale: int = 1) -> Iterator[tuple[np.ndarray, Columns]]:
        """Some rows and their arrays, a bounded block at a time, or `scale` times that."""
        size = scale * self.block_rows(names)
        for start in range(0, len(rows), size):
            yield rows[start : start + size], self.read(names, rows[start : start + size])

    @cached_property
    def _inputs(self) -> np.ndarray:
        return np.array([re.sub(r"#\d+$", "", id) for id in self.ids], object) if self.method.several else self.ids

    @cached_property
    def _facts(self) -> dict[str, np.ndarray]:
        """The method's facts by name. Arrays from elsewhere have none."""
        return {name: self.column(name) for name in self.method.facts if self._has_own(name)}

    def _has_own(self, name: str) -> bool:
        return name in self.table and name not in self.labels

    def _undirected(self, facts: dict[str, np.ndarray], count: int) -> np.ndarray:
        return np.full(count, self.method.may_face_either_way(facts, self.parameters) if facts else False)
