"""A whole store: its catalogue of inputs and its list of configurations.

Groups and rows are made first, and become part of the store only when they are committed to the root's
attributes. Whatever an interrupted writer leaves uncommitted is made again by the next.
"""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from gpu_topsig.columns import label_columns
from gpu_topsig.errors import InputError, StoreError
from gpu_topsig.methods.base import AnyMethod
from gpu_topsig.methods.parameters import describe
from gpu_topsig.methods.registry import method_named
from gpu_topsig.readers.labels import PATH_ORIGIN, Labels, Origins
from gpu_topsig.readers.paths import as_url, is_url
from gpu_topsig.store import files
from gpu_topsig.store.attributes import (
    FORMAT_VERSION,
    SHARED_FOLDER,
    UNFINISHED_ROOT,
    Edition,
    SourceFolder,
    editions,
    next_edition,
    require_attributes,
    write_attributes,
    write_shared_folder,
)
from gpu_topsig.store.layout import Catalogue, Configuration, Format1Catalogue, column_hashes, from_json, shared_groups
from gpu_topsig.store.table import Table

SOURCE_LABEL = "source"


class Store:
    """A store as it was when opened. Only the holder of its lease may call the methods that write.

    Its method is found by the name that it records, unless `method` is given. Unless it is opened for `writing`, its
    reads raise once it has been rewritten or replaced.
    """

    def __init__(
        self, location: str | os.PathLike[str], method: AnyMethod | None = None, *, writing: bool = False
    ) -> None:
        self.url = as_url(location)
        self._is_for_writing = writing
        attributes = require_attributes(self.url)
        method_name = attributes["method"]
        if method is not None and method.name != method_name:
            raise StoreError(f"{self.url} holds {method_name}, not {method.name}. Name another store.")
        self.method = method or method_named(method_name)
        self._adopt(attributes)
        if not writing and self.has_unfinished_erasure():
            warnings.warn(self._unfinished_erasure, stacklevel=2)

    def _adopt(self, attributes: dict[str, Any]) -> None:
        """Take these as the root's attributes, and forget what was read under the earlier ones."""
        self.attributes = attributes
        self.sources = [SourceFolder.from_record(record) for record in attributes["sources"]]
        records = attributes["configurations"]
        edition = self._edition = None if self._is_for_writing else Edition(self.url, editions(attributes)[-1])
        version = attributes["format_version"]
        self.configurations = [Configuration.from_record(self.method, record, version, edition) for record in records]
        if not all(configuration.has_valid_names for configuration in self.configurations):
            raise StoreError(f"{self.url} is damaged: it names groups that cannot be its own.")
        hashes = attributes["catalogue_hashes"]
        self.catalogue = Catalogue.in_generation(self.url, attributes["generation"], len(self), hashes, edition)
        if self.is_of_format_1:
            source = self.sources[0].name if self.sources else ""
            self.catalogue = Format1Catalogue(self.catalogue.tables[:1], len(self), {}, source, self.result_tables())
        vars(self).pop("ids", None)

    @property
    def is_of_format_1(self) -> bool:
        """Whether it has no checksums."""
        return self.attributes["format_version"] == 1

    @property
    def needs_migration(self) -> bool:
        """Whether it has an earlier format, and must be rewritten before it is changed."""
        return self.attributes["format_version"] < FORMAT_VERSION

    def result_tables(self) -> list[Table]:
        """The shared and the derived tables of all its configurations."""
        shared = [group.table(self.url) for group in shared_groups(self.configurations)]
        return shared + [configuration.table(self.url) for configuration in self.configurations]

    def reading(self) -> AbstractContextManager[None]:
        """For reads that go around its tables: raises, as they do, if it has been rewritten or replaced."""
        return self._edition.reading() if self._edition else nullcontext()

    def leftovers(self) -> list[str]:
        """The paths of the groups that the root does not name, and of unfinished copies of the root."""
        group = rf"({SHARED_FOLDER}/)?{re.escape(self.method.name)}-[0-9a-f]{{12}}"
        ours = re.compile(rf"({group}|catalogue(-spare)?)(-\d+)?|{UNFINISHED_ROOT}")
        in_use = {table.path for table in (*self.catalogue.tables, *self.result_tables())}
        paths = files.names_in(self.url)
        paths |= {f"{SHARED_FOLDER}/{name}" for name in files.names_in(f"{self.url}/{SHARED_FOLDER}")}
        return sorted(filter(ours.fullmatch, paths - in_use))

    def has_unfinished_erasure(self) -> bool:
        """Whether files of erased rows remain. Format 2 did not record that, so its files are listed."""
        if self.needs_migration:
            can_list = self._is_for_writing or not is_url(self.url)  # a reader may be allowed no listing
            return bool(self.attributes["erased"] and can_list and self.leftovers())
        return self.attributes["erasing"] is not None

    def require_no_unfinished_erasure(self) -> None:
        """Raise if it may still have rows that are being erased, which must not be copied elsewhere."""
        if self.has_unfinished_erasure():
            raise StoreError(self._unfinished_erasure)

    @property
    def _unfinished_erasure(self) -> str:
        return (
            f"An erasure from {self.url} is unfinished, so files of the erased inputs are still there. "
            "If it was interrupted, run the same `remove` again."
        )

    # Its inputs

    def __len__(self) -> int:
        return self.attributes["inputs"]

    @property
    def rows(self) -> slice:
        """The committed rows. An array may have more."""
        return slice(0, len(self))

    @cached_property
    def ids(self) -> list[str]:
        """Each input's id."""
        return self.catalogue.read("sequence").tolist()

    def labels(self) -> list[Labels]:
        """Each input's labels, with its source among them if there are several. Equal ones may be one dictionary."""
        labels = from_json(self.catalogue.read("labels"))
        if len(self.sources) < 2:
            return labels
        names = self.catalogue.read("source").tolist()
        return [_with_source(of_input, name) for of_input, name in zip(labels, names, strict=True)]

    def label_origins(self) -> list[Origins]:
        """Each input's labels by where they came from."""
        columns = [from_json(self.catalogue.read(name)) for name in ("labels", "label_origins")]
        return [origins or {PATH_ORIGIN: labels} for labels, origins in zip(*columns, strict=True)]

    def vanished(self) -> np.ndarray:
        """Whether each input was absent or unreadable when its source was last run."""
        return self.catalogue.read("vanished").astype(bool)

    # Its configurations

    def choose(self, settings: Mapping[str, object]) -> Configuration:
        """The one configuration that has these settings."""
        matches = self.matching(settings)
        if len(matches) == 1:
            return matches[0]
        problem = "Several configurations match" if matches else "No configuration matches"
        asked = describe({name: _unwrap_single(value) for name, value in settings.items()})
        choices = "".join(f"\n  {self.describe(choice)}" for choice in matches or self.configurations)
        raise InputError(f"{problem} {asked or 'when none is named'}. Choose from:{choices}")

    def matching(self, settings: Mapping[str, object]) -> list[Configuration]:
        """The configurations that have these settings, less any that another of them supersedes.

        A list allows any of its values.
        """
        matches = list(self.configurations)
        for name, setting in settings.items():
            values = setting if isinstance(setting, list) else [setting]
            allowed = [self.method.parameters.coerce({name: value})[name] for value in values]
            matches = [match for match in matches if getattr(match.parameters, name) in allowed]
        newest = max((match.version for match in matches), default=0)
        return [
            match
            for match in matches
            if match.version == newest or not any(match.is_superseded_by(other) for other in matches)
        ]

    def describe(self, configuration: Configuration) -> str:
        """The settings that tell it from this store's other configurations, and from the defaults."""
        defaults = self.method.parameters()
        others = [defaults, *(other.parameters for other in self.configurations)]
        distinctive = {}
        for name, value in configuration.parameters.settings().items():
            if any(getattr(other, name) != value for other in others):
                distinctive[name] = value
        return describe(distinctive) or "defaults"

    # Writing

    def add_inputs(self, ids: Sequence[str], of_sources: Sequence[str] = (), **attributes: object) -> None:
        """Append a pending row to every table for each new id, whose source is named in `of_sources`.

        Any other root `attributes` are committed in the same step.
        """
        if ids:
            self.catalogue.append(ids, of_sources or [""] * len(ids))
            for table in self.result_tables():
                table.grow(ids, start=len(self))
            grown = replace(self.catalogue, length=len(self) + len(ids), hashes={})
            attributes["catalogue_hashes"] = column_hashes(grown.read_all())
            attributes["editions"] = [*editions(self.attributes), next_edition(self.attributes, ids)]
        self.commit(inputs=len(self) + len(ids), **attributes)

    def update_catalogue(self, columns: Mapping[str, np.ndarray]) -> None:
        """Replace whole columns. At every moment, one of the two copies is as the root's hashes say."""
        first, spare = (replace(self.catalogue, tables=[table]) for table in self.catalogue.tables)
        first.update(columns)
        self.commit(catalogue_hashes=self.catalogue.hashes | column_hashes(columns))
        spare.update(columns)

    def add_configurations(self, configurations: Sequence[Configuration]) -> None:
        """Make the groups of those that are new, with every row pending."""
        new = [self._with_stored_group(given) for given in configurations if given not in self.configurations]
        for configuration in new:
            configuration.table(self.url).create(self.ids)
        existing = {configuration.shared_name for configuration in self.configurations}
        for group in shared_groups(new):
            if group.name not in existing:
                write_shared_folder(self.url)
                group.table(self.url).create(self.ids)
        records = [configuration.record() for configuration in new]
        self.commit(configurations=[*self.attributes["configurations"], *records])

    def commit(self, **changes: object) -> None:
        """Change the root's attributes, in one step. It waits for the disk only if a run could not redo the change."""
        updated = self.attributes | changes
        if updated != self.attributes:
            updated["revision"] = self.attributes["revision"] + 1
            is_rewritten = editions(updated)[0] != editions(self.attributes)[0]
            is_erasure = any(updated[name] != self.attributes[name] for name in ("erased", "erasing"))
            write_attributes(self.url, updated, durably=is_rewritten or is_erasure)
            self._adopt(updated)

    def as_if_committed(self, **changes: object) -> Store:
        """The store that such a commit would make."""
        store = copy(self)
        store._adopt(self.attributes | changes)
        return store

    def _with_stored_group(self, new: Configuration) -> Configuration:
        """A new configuration, pointed at its shared arrays if the store has them already."""
        derived = self.method.derived_parameters
        shared_settings = new.parameters.settings(without=derived)
        for stored in reversed(self.configurations):
            if stored.version == new.version and stored.parameters.settings(without=derived) == shared_settings:
                return replace(new, recorded_shared_name=stored.shared_name)
        return new


def _with_source(labels: Labels, name: str) -> Labels:
    """A user's own label of that name gives way, as it does to an array."""
    columns = label_columns(labels, [SOURCE_LABEL])
    return {columns[label]: value for label, value in labels.items()} | {SOURCE_LABEL: name}


def _unwrap_single(value: object) -> object:
    """The command line gives every setting as a list."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value
