"""A whole store: its catalogue of inputs and its list of configurations.

Groups and rows are made first, and become part of the store only when they are committed to the root's
attributes. Whatever an interrupted writer leaves uncommitted is made again by the next.
"""

from __future__ import annotations

import errno
import json
import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import fsspec
import numpy as np
import zarr

from gpu_topsig.errors import RESUME, InputError, StoreError
from gpu_topsig.methods.base import AnyMethod
from gpu_topsig.methods.registry import method_named
from gpu_topsig.methods.settings import describe
from gpu_topsig.readers.labels import Labels
from gpu_topsig.readers.places import as_url
from gpu_topsig.store import lease as leases
from gpu_topsig.store.layout import CATALOGUE, Configuration, shared_groups
from gpu_topsig.store.table import CATALOGUE_BLOCK, Table

FORMAT = "gpu_topsig"
FORMAT_VERSION = 1
ROOT_FILE = "zarr.json"

# What a writer leaves if it dies while it creates a store, and what a Mac leaves in any folder.
_LEFTOVER = re.compile(rf"{leases.FOLDER}|zarr\.\w+\.partial|\.DS_Store")


def read_attributes(url: str) -> dict[str, Any] | None:
    """The root's attributes, or None if there is no store of ours at this place."""
    files, path = fsspec.url_to_fs(url)
    files.invalidate_cache()
    try:
        attributes = json.loads(files.cat_file(f"{path}/{ROOT_FILE}"))["attributes"]
        return attributes if attributes["format"] == FORMAT else None
    except (FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError):
        return None


class Store:
    """A store as it was when opened. Only the holder of its lease may call the methods that write.

    Its method is found by the name that it records, unless `method` is given.
    """

    def __init__(self, location: str | os.PathLike[str], method: AnyMethod | None = None) -> None:
        self.url = as_url(location)
        self.attributes = _readable_attributes(self.url)
        method_name = self.attributes["method"]
        if method is not None and method.name != method_name:
            raise StoreError(f"{self.url} holds {method_name}, not {method.name}. Name another store.")
        self.method = method or method_named(method_name)
        records = self.attributes["configurations"]
        self.configurations = [Configuration.from_record(self.method, record) for record in records]
        if not all(configuration.has_valid_names for configuration in self.configurations):
            raise StoreError(f"{self.url} is damaged: it names groups that cannot be its own.")
        self.catalogue = Table(self.url, "catalogue", CATALOGUE)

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
        return self._read_catalogue("sequence").tolist()

    def labels(self) -> list[Labels]:
        """Each input's labels. Inputs with equal labels share one dictionary."""
        texts = self._read_catalogue("labels").tolist()
        parsed = {text: json.loads(text or "{}") for text in set(texts)}
        return [parsed[text] for text in texts]

    def vanished(self) -> np.ndarray:
        """Whether the latest run failed to find each input."""
        return self._read_catalogue("vanished").astype(bool)

    def _read_catalogue(self, name: str) -> np.ndarray:
        if len(self) == 0:  # the catalogue is made with the first inputs
            return np.zeros(0)
        return self.catalogue.read_dense(name, self.rows)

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

    def add_inputs(self, ids: Sequence[str]) -> None:
        """Append a pending row for each of these new ids to every table."""
        if not ids:
            return
        if len(self) == 0:
            self.catalogue.create(attributes={}, coordinates={}, block=CATALOGUE_BLOCK)
        shared_tables = [group.table(self.url) for group in shared_groups(self.configurations)]
        derived_tables = [configuration.table(self.url) for configuration in self.configurations]
        for table in (self.catalogue, *shared_tables, *derived_tables):
            table.grow(ids, start=len(self))
        self.ids = [*self.ids, *ids]
        self.commit(inputs=len(self.ids))

    def add_configurations(self, configurations: Sequence[Configuration]) -> None:
        """Make the groups of those that are new, with every row pending."""
        new = [self._with_stored_group(given) for given in configurations if given not in self.configurations]
        if not new:
            return
        for configuration in new:
            self._create(configuration.table(self.url), configuration, attributes=configuration.record())
        existing = {configuration.shared_name for configuration in self.configurations}
        for group in shared_groups(new):
            if group.name not in existing:
                self._create(group.table(self.url), group.first, attributes={})
        records = [configuration.record() for configuration in new]
        self.commit(configurations=[*self.attributes["configurations"], *records])
        self.configurations += new

    def update_catalogue(self, labels: Sequence[Labels], vanished: np.ndarray) -> None:
        """Store each input's labels, and whether it has vanished. Only what has changed is written."""
        texts = np.array([json.dumps(of_input, ensure_ascii=False) for of_input in labels], object)
        for name, values in {"labels": texts, "vanished": vanished}.items():
            changed = np.flatnonzero(self.catalogue.read_dense(name, self.rows) != values)
            self.catalogue.write(changed, {name: values[changed]})

    def commit(self, **changes: object) -> None:
        """Change the root's attributes, in one step."""
        updated = self.attributes | changes
        if updated != self.attributes:
            self.attributes = updated
            zarr.open_group(self.url, mode="r+", use_consolidated=False).update_attributes(updated)

    def _with_stored_group(self, new: Configuration) -> Configuration:
        """A new configuration, pointed at its shared arrays if the store has them already."""
        derived = self.method.derived_parameters
        shared_settings = new.parameters.settings(without=derived)
        for stored in reversed(self.configurations):
            if stored.version == new.version and stored.parameters.settings(without=derived) == shared_settings:
                return replace(new, recorded_shared_name=stored.shared_name)
        return new

    def _create(self, table: Table, configuration: Configuration, attributes: Mapping[str, object]) -> None:
        coordinates = {"fact": configuration.facts, **self.method.coordinates(configuration.parameters)}
        table.create(attributes, coordinates)
        table.grow(self.ids, start=0)


@contextmanager
def open_for_writing(location: str | os.PathLike[str], method: AnyMethod) -> Iterator[tuple[Store, leases.Lease]]:
    """Take the store's lease, and create the store if the place is empty.

    A first run that is refused leaves nothing behind.
    """
    url = as_url(location)
    has_other_files = not all(_LEFTOVER.fullmatch(name) for name in _entries(url))
    if has_other_files and read_attributes(url) is None:
        raise StoreError(f"{url} is not empty and is not a gpu_topsig store, so it was left alone.")
    with _explaining_full_disk(url), _removed_if_left_empty(url), leases.hold(url) as lease:
        if read_attributes(url) is None:
            _create_root(url, method)
        store = Store(url, method)
        try:
            yield store, lease
        except BaseException:
            _remove_root_if_unused(store)
            raise


def _readable_attributes(url: str) -> dict[str, Any]:
    attributes = read_attributes(url)
    if attributes is None:
        raise StoreError(f"There is no gpu_topsig store at {url}.")
    if attributes["format_version"] > FORMAT_VERSION:
        raise StoreError(f"{url} has format {attributes['format_version']}. Upgrade gpu_topsig to read it.")
    return attributes


def _unwrap_single(value: object) -> object:
    """The command line gives every setting as a list."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _create_root(url: str, method: AnyMethod) -> None:
    attributes: dict[str, Any] = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "method": method.name,
        "input": None,
        "inputs": 0,
        "configurations": [],
    }
    zarr.create_group(url, attributes=attributes)


def _remove_root_if_unused(store: Store) -> None:
    if len(store) == 0 and not store.configurations and _entries(store.url) <= {ROOT_FILE, leases.FOLDER}:
        files, path = fsspec.url_to_fs(store.url)
        files.rm_file(f"{path}/{ROOT_FILE}")


@contextmanager
def _removed_if_left_empty(url: str) -> Iterator[None]:
    """Removes a local folder that was made meanwhile, unless something is in it."""
    is_new = not os.path.lexists(url)
    try:
        yield
    finally:
        if is_new:
            with suppress(OSError):
                os.rmdir(url)


@contextmanager
def _explaining_full_disk(url: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise StoreError(f"There is no room to write {url} ({error.strerror}). Free some space. {RESUME}") from error


def _entries(url: str) -> set[str]:
    """The names of the files and folders at a place."""
    files, path = fsspec.url_to_fs(url)
    files.invalidate_cache()
    if not files.exists(path):
        return set()
    return {posixpath.basename(entry.rstrip("/")) for entry in files.ls(path, detail=False)}
