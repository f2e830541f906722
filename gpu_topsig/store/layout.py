"""Which groups a store has, and which arrays are in each.

Each configuration has a Zarr group for its derived arrays. Configurations that differ only in their derived
parameters have one more between them, for the shared arrays. The catalogue has the inputs' ids, sources and labels.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypedDict, TypeVar

import numpy as np

from gpu_topsig.columns import Columns, Ragged
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import FACTS, AnyMethod, Variable
from gpu_topsig.methods.parameters import Parameters, Settings
from gpu_topsig.methods.sequences import LATER, REASONS, for_one_sequence, with_later
from gpu_topsig.readers.labels import PATH_ORIGIN, Origins, combined
from gpu_topsig.store.files import STALE, DamageError, damage_error, hash_json
from gpu_topsig.store.table import CATALOGUE_BLOCK, FAILED, OK, PENDING, ROW_HASHES, SKIPPED, Table

Value = TypeVar("Value")

SHARED_FOLDER = "shared"
NAME_HASH_DIGITS = 12
STATUSES = (OK, SKIPPED, FAILED, PENDING)  # from best to worst

# The columns of the array "fingerprint".
LISTING_HASH = 0  # of the names, sizes and times of the input's files
CONTENT_HASH = 1  # of their contents and names, which decide its results
IDENTITY_HASH = 2  # of their contents alone
LABEL_HASH = 3  # of the value of the label that results depend on, or zero, plus one after an outdated ingest

STATUS = {"status": Variable(str, "ok, skipped, failed or pending. Written last.")}
PROVENANCE = {
    "reason": Variable(str, "Why the input was skipped, or failed."),
    "fingerprint": Variable(np.uint64, "Hashes of the input's listing, contents, identity and label.", {"hash": 4}),
}
RESERVED_NAMES = ("sequence", "status", "reason", "fingerprint", "vanished", ROW_HASHES)

CATALOGUE_VARIABLES = {
    "source": Variable(str, "The name of the source that this input belongs to."),
    "labels": Variable(str, "A JSON object of text."),
    "label_origins": Variable(str, "A JSON object of the labels by their origins, if not all are from the path."),
    "vanished": Variable(bool, "Whether this input was absent or unreadable when its source was last run."),
}
CATALOGUE_COLUMNS = ("sequence", *CATALOGUE_VARIABLES)

_NAME = re.compile(r"[\w-]+")
_SHARED_NAME = re.compile(rf"{SHARED_FOLDER}/[\w-]+")


class Record(TypedDict):
    """A configuration, as the store's attributes hold it."""

    group: str
    shared: str
    method_version: int
    parameters: Settings


@dataclass(frozen=True)
class Configuration:
    """One method at one version with one set of parameters.

    Its groups are named after a hash of the parameters. Those that a store already has keep their recorded
    names, so that they are still found once the method has gained a parameter.
    """

    method: AnyMethod
    version: int
    parameters: Parameters
    recorded_name: str | None = field(default=None, compare=False)
    recorded_shared_name: str | None = field(default=None, compare=False)
    open_table: Callable[..., Table] = field(default=Table, compare=False)  # as the store that it was found in does

    @classmethod
    def from_record(cls, method: AnyMethod, record: Record, open_table: Callable[..., Table]) -> Configuration:
        parameters = method.parameters.recorded(record["parameters"])
        return cls(method, record["method_version"], parameters, record["group"], record["shared"], open_table)

    def record(self) -> Record:
        settings = self.parameters.settings()
        return Record(group=self.name, shared=self.shared_name, method_version=self.version, parameters=settings)

    @cached_property
    def name(self) -> str:
        """The path of the group that holds its derived arrays."""
        return self._hashed_name(self.parameters.settings()) if self.recorded_name is None else self.recorded_name

    @cached_property
    def shared_name(self) -> str:
        """The path of the group that holds its shared arrays."""
        if self.recorded_shared_name is not None:
            return self.recorded_shared_name
        settings = self.parameters.settings(without=self.method.derived_parameters)
        return f"{SHARED_FOLDER}/{self._hashed_name(settings)}"

    @property
    def has_valid_names(self) -> bool:
        """Whether its groups' paths have the form that we give them, and so stay inside the store."""
        return bool(_NAME.fullmatch(self.name) and _SHARED_NAME.fullmatch(self.shared_name))

    @property
    def is_outdated(self) -> bool:
        """Whether an earlier version of the method made it."""
        return self.version < self.method.version

    @property
    def facts(self) -> tuple[str, ...]:
        """The names of the facts that its version of the method stores."""
        return tuple(self._of_this_version(dict.fromkeys(self.method.facts)))

    @property
    def shared_variables(self) -> dict[str, Variable]:
        """The method's arrays that do not depend on the derived parameters."""
        variables = self._of_this_version(self.method.shared_variables(self.parameters))
        if len(self.facts) < len(self.method.facts):
            variables[FACTS] = replace(variables[FACTS], sizes={"fact": len(self.facts)})
        return with_later(variables) if self.has_later_sequences else variables

    @property
    def derived_variables(self) -> dict[str, Variable]:
        """The method's arrays that do."""
        variables = self._of_this_version(self.method.derived_variables(self.parameters))
        return with_later(variables) if self.has_later_sequences else variables

    @property
    def has_later_sequences(self) -> bool:
        """Whether it stores an input's first sequence apart from any others. Earlier versions may have had only one."""
        return self.method.mostly_one and self.method.added_in.get(REASONS, 0) <= self.version

    @property
    def stored_variables(self) -> dict[str, Variable]:
        """All of the method's arrays, as they are stored: with a row for each input."""
        return self.shared_variables | self.derived_variables

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """All of the method's arrays, as they are read: with a row for each sequence."""
        if self.method.mostly_one:
            return {name: variable for name, variable in self.stored_variables.items() if not variable.optional}
        if not self.method.several:
            return self.stored_variables
        return {name: for_one_sequence(variable) for name, variable in self.stored_variables.items()}

    @property
    def label_used(self) -> str | None:
        """The label that its results depend on, if any."""
        return self.method.label_used(self.parameters)

    @property
    def reading(self) -> tuple[object, ...]:
        """The values of the parameters that reading an input depends on."""
        return tuple(getattr(self.parameters, name) for name in self.method.reading_parameters)

    @property
    def loading(self) -> tuple[object, ...]:
        """The same, less those that only cut what has been loaded."""
        names = [name for name in self.method.reading_parameters if name not in self.method.cutting_parameters]
        return tuple(getattr(self.parameters, name) for name in names)

    def table(self, url: str) -> Table:
        """Its derived arrays and its statuses, in the store at `url`."""
        variables = self.derived_variables | STATUS
        shared = self.shared_table(url)
        return self.open_table(url, self.name, variables, self.record(), self._coordinates, derived_from=shared)

    def shared_table(self, url: str) -> Table:
        """Its shared arrays, with their reasons, fingerprints and statuses, in the store at `url`."""
        variables = self.shared_variables | PROVENANCE | STATUS
        return self.open_table(url, self.shared_name, variables, {}, self._coordinates)

    def as_stored(self, computed: Columns) -> Columns:
        """Newly computed arrays, less the arrays and facts that its version of the method did not have."""
        kept = self._of_this_version(computed)
        if self.method.mostly_one and not self.has_later_sequences:
            kept = {name: column for name, column in kept.items() if not name.startswith(LATER)}
        if FACTS in kept and len(self.facts) < len(self.method.facts):
            positions = [self.method.facts.index(name) for name in self.facts]
            facts = kept[FACTS]
            if isinstance(facts, Ragged):
                kept[FACTS] = Ragged(facts.values[:, positions], facts.offsets)
            else:
                kept[FACTS] = facts[:, positions]
        return kept

    def is_superseded_by(self, other: Configuration) -> bool:
        """Whether running the command that made it again, under a later version of the method, made the other."""
        same_command = other.parameters in (self.parameters, self.parameters.with_current_defaults())
        return other.version > self.version and same_command

    def in_generation(self, generation: int) -> Configuration:
        """The same, with the names that its groups take when a store is written for the `generation`-th time."""
        unnamed = Configuration(self.method, self.version, self.parameters)
        names = in_generation(unnamed.name, generation), in_generation(unnamed.shared_name, generation)
        return Configuration(self.method, self.version, self.parameters, *names)

    @cached_property
    def _coordinates(self) -> dict[str, Sequence[str | int]]:
        return {"fact": self.facts, **self.method.coordinates(self.parameters)}

    def _of_this_version(self, named: Mapping[str, Value]) -> dict[str, Value]:
        return {name: value for name, value in named.items() if self.method.added_in.get(name, 0) <= self.version}

    def _hashed_name(self, settings: Settings) -> str:
        return f"{self.method.name}-{hash_json([self.version, settings])[:NAME_HASH_DIGITS]}"


@dataclass(frozen=True)
class SharedGroup:
    """Configurations that differ only in derived parameters. They are computed together, and share arrays."""

    configurations: list[Configuration]

    @property
    def first(self) -> Configuration:
        """It stands for all of them in whatever they have in common."""
        return self.configurations[0]

    @property
    def name(self) -> str:
        """The path of the Zarr group that holds the shared arrays."""
        return self.first.shared_name

    @property
    def parameter_sets(self) -> list[Parameters]:
        """Each configuration's parameters, as `Method.compute` takes them."""
        return [configuration.parameters for configuration in self.configurations]

    def table(self, url: str) -> Table:
        return self.first.shared_table(url)

    def derived_tables(self, url: str) -> list[Table]:
        return [configuration.table(url) for configuration in self.configurations]

    def tables(self, url: str) -> list[Table]:
        """The shared table, and then the derived ones."""
        return [self.table(url), *self.derived_tables(url)]

    def mark_pending(self, url: str, rows: np.ndarray) -> None:
        """The shared table comes last, so that a run that is interrupted here finds the cause again."""
        for table in (*self.derived_tables(url), self.table(url)):
            table.mark_pending(rows)


def in_generation(name: str, generation: int) -> str:
    """A group's name in a store that has been rewritten this many times. No name is ever used again."""
    return f"{name}-{generation}" if generation else name


def shared_groups(configurations: Iterable[Configuration]) -> list[SharedGroup]:
    """The configurations, gathered by the arrays that they share."""
    members: dict[str, list[Configuration]] = {}
    for configuration in configurations:
        members.setdefault(configuration.shared_name, []).append(configuration)
    return [SharedGroup(group) for group in members.values()]


def require_storable(configuration: Configuration) -> None:
    """Refuse a method whose declarations would make a store that cannot be read back."""
    method = configuration.method
    if not _NAME.fullmatch(method.name):
        raise InputError(f"A method's name may have only letters, digits, hyphens and underscores: {method.name!r}.")

    arrays = [*configuration.shared_variables, *configuration.derived_variables]
    for name in [*arrays, *method.facts]:
        if name in RESERVED_NAMES:
            reserved = ", ".join(RESERVED_NAMES)
            raise InputError(f"{method.name} cannot store {name!r}: the store keeps the names {reserved} for itself.")
    for name in arrays:
        if not _NAME.fullmatch(name):
            raise InputError(f"An array's name may have only letters, digits, hyphens and underscores: {name!r}.")
        if arrays.count(name) > 1:
            raise InputError(f"{method.name} declares {name!r} as both a shared array and a derived one.")

    needs_facts = method.facts or method.several
    if needs_facts and FACTS not in configuration.shared_variables:
        raise InputError(f"{method.name} must list {FACTS!r} among its shared variables, as facts_variable() gives it.")


# The catalogue


@dataclass
class Catalogue:
    """The first `length` rows of the table of inputs. It is kept twice, since vanished inputs could not rebuild it."""

    tables: list[Table]
    length: int
    hashes: dict[str, str]  # of the columns, as the root records them. They tell which copy is stale

    @classmethod
    def in_generation(
        cls, url: str, generation: int, length: int, hashes: dict[str, str], open_table: Callable[..., Table] = Table
    ) -> Catalogue:
        paths = [in_generation(name, generation) for name in ("catalogue", "catalogue-spare")]
        tables = [open_table(url, path, CATALOGUE_VARIABLES, block=CATALOGUE_BLOCK) for path in paths]
        return cls(tables, length, hashes)

    def read(self, name: str) -> np.ndarray:
        """A whole column, from whichever copy has it undamaged."""
        return self._read_from(self.tables, name)

    def read_all(self) -> dict[str, np.ndarray]:
        return {name: self.read(name) for name in CATALOGUE_COLUMNS}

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
        dtype = bool if name == "vanished" else object  # Python's own strings, to which any others can be assigned
        if self.length == 0:  # the catalogue is made with the first inputs
            return np.zeros(0, dtype)
        copies = []
        errors = []
        for table in tables:
            try:
                copies.append(table.read_dense(name, slice(0, self.length)).astype(dtype, copy=False))
            except DamageError as error:
                errors.append(error)
                continue
            if name not in self.hashes or hash_json(copies[-1].tolist()) == self.hashes[name]:
                return copies[-1]
        if not errors and np.array_equal(copies[0], copies[-1]):  # a run has changed both since the root was read
            return copies[0]
        raise errors[0] if errors else damage_error(tables[0].array(name).url, STALE)


def column_hashes(columns: Mapping[str, np.ndarray]) -> dict[str, str]:
    """What the root records of these columns."""
    return {name: hash_json(column.tolist()) for name, column in columns.items()}


def origin_columns(origins: Sequence[Origins]) -> dict[str, np.ndarray]:
    """The two columns that hold labels. Those that all come from the path need no record of their origins."""
    recorded = [{} if of_row.keys() <= {PATH_ORIGIN} else of_row for of_row in origins]
    return {"label_origins": to_json(recorded), "labels": to_json(list(map(combined, origins)))}


def to_json(objects: Sequence[Mapping[str, Any]]) -> np.ndarray:
    return np.array([json.dumps(one, ensure_ascii=False) if one else "{}" for one in objects], object)


def from_json(column: np.ndarray) -> list[dict[str, Any]]:
    """The objects in a column of text. Equal ones share one dictionary."""
    texts = column.tolist()
    parsed = {text: json.loads(text or "{}") for text in set(texts)}
    return [parsed[text] for text in texts]
