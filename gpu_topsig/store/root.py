"""A whole store: its catalogue of inputs and its list of configurations.

The root's attributes are the point of commitment. Groups and rows are made first and announced there
last, so whatever an interrupted writer leaves unannounced is made again by the next.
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
from gpu_topsig.methods.base import Method
from gpu_topsig.methods.registry import method_named
from gpu_topsig.methods.settings import describe
from gpu_topsig.readers.labels import Labels
from gpu_topsig.readers.places import as_url
from gpu_topsig.store import lease as leases
from gpu_topsig.store.layout import CATALOGUE, Configuration, families
from gpu_topsig.store.table import CATALOGUE_BLOCK, Table

FORMAT, FORMAT_VERSION = "gpu_topsig", 1


def read_attributes(url: str) -> dict[str, Any] | None:
    """None if there is no store of ours at this place."""
    files, path = fsspec.url_to_fs(url)
    files.invalidate_cache()
    try:
        attributes = json.loads(files.cat_file(f"{path}/zarr.json"))["attributes"]
        return attributes if attributes["format"] == FORMAT else None
    except (FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError):
        return None


class Store:
    """A store as it was when opened. Only the holder of its lease may call the methods that write."""

    def __init__(self, location: str | os.PathLike[str], method: Method | None = None) -> None:
        self.url = as_url(location)
        attributes = read_attributes(self.url)
        if attributes is None:
            raise StoreError(f"There is no gpu_topsig store at {self.url}.")
        if attributes["format_version"] > FORMAT_VERSION:
            raise StoreError(f"{self.url} has format {attributes['format_version']}. Upgrade gpu_topsig to read it.")
        self.attributes = attributes
        if method is not None and method.name != attributes["method"]:
            raise StoreError(f"{self.url} holds {attributes['method']}, not {method.name}. Name another store.")
        self.method = method or method_named(attributes["method"])
        self.configurations = [Configuration.from_record(self.method, r) for r in attributes["configurations"]]
        if not all(re.fullmatch(r"[\w-]+ shared/[\w-]+", f"{c.name} {c.family}") for c in self.configurations):
            raise StoreError(f"{self.url} is damaged: it names groups that cannot be its own.")
        self.catalogue = Table(self.url, "catalogue", CATALOGUE)

    def __len__(self) -> int:
        return self.attributes["inputs"]

    @property
    def rows(self) -> slice:
        return slice(0, len(self))

    @cached_property
    def ids(self) -> list[str]:
        return self.catalogue.read_column("sequence", self.rows).tolist() if len(self) else []

    def labels(self) -> list[Labels]:
        texts = self.catalogue.read_column("labels", self.rows).tolist() if len(self) else []
        parsed = {text: json.loads(text or "{}") for text in set(texts)}
        return [parsed[text] for text in texts]

    def vanished(self) -> np.ndarray:
        return self.catalogue.read_column("vanished", self.rows) if len(self) else np.zeros(0, bool)

    def choose(self, settings: Mapping[str, Any]) -> Configuration:
        """The one configuration that has these settings."""
        matches = self.matching(settings)
        if len(matches) != 1:
            problem = "Several configurations match" if matches else "No configuration matches"
            choices = "".join(f"\n  {self.describe(choice)}" for choice in matches or self.configurations)
            named = {name: v[0] if isinstance(v, list) and len(v) == 1 else v for name, v in settings.items()}
            raise InputError(f"{problem} {describe(named) or 'when none is named'}. Choose from:{choices}")
        return matches[0]

    def matching(self, settings: Mapping[str, Any]) -> list[Configuration]:
        """The configurations that have these settings, each in its latest version. A list allows any of it."""
        latest = {c.parameters: c for c in sorted(self.configurations, key=lambda c: c.version)}
        for name, values in settings.items():
            allowed = values if isinstance(values, list) else [values]
            allowed = [self.method.parameters.coerce({name: value})[name] for value in allowed]
            latest = {parameters: c for parameters, c in latest.items() if getattr(parameters, name) in allowed}
        return list(latest.values())

    def describe(self, configuration: Configuration) -> str:
        """The settings that tell it from this store's other configurations, and from the defaults."""
        others = [self.method.parameters(), *(other.parameters for other in self.configurations)]
        settings = configuration.parameters.settings().items()
        telling = {name: value for name, value in settings if any(getattr(o, name) != value for o in others)}
        return describe(telling) or "defaults"

    def stored(self, configuration: Configuration) -> Configuration:
        """The same configuration, with the groups that this store keeps it in."""
        if configuration in self.configurations:
            return self.configurations[self.configurations.index(configuration)]
        derived = {name: getattr(configuration.parameters, name) for name in self.method.derived_parameters}
        for other in self.configurations:
            if replace(other, parameters=replace(other.parameters, **derived)) == configuration:
                vars(configuration)["family"] = other.family
        return configuration

    def add_configurations(self, configurations: Sequence[Configuration]) -> None:
        new = [self.stored(c) for c in configurations if c not in self.configurations]
        old_families = {configuration.family for configuration in self.configurations}
        tables = [(c.table(self.url), c) for c in new]
        tables += [(c.shared_table(self.url), c) for c, *_ in families(new) if c.family not in old_families]
        for table, configuration in tables:
            coordinates = {"fact": self.method.facts, **self.method.coordinates(configuration.parameters)}
            table.create(configuration.record() if table.path == configuration.name else {}, coordinates)
            table.grow(self.ids, 0)
        if new:
            self.announce(configurations=[*self.attributes["configurations"], *(c.record() for c in new)])
            self.configurations += new

    def add_inputs(self, ids: Sequence[str]) -> None:
        if not ids:
            return
        if len(self) == 0:
            self.catalogue.create({}, {}, CATALOGUE_BLOCK)
        shared = [family[0].shared_table(self.url) for family in families(self.configurations)]
        for table in (self.catalogue, *shared, *(c.table(self.url) for c in self.configurations)):
            table.grow(ids, len(self))
        self.ids = [*self.ids, *ids]
        self.announce(inputs=len(self.ids))

    def update_catalogue(self, labels: Sequence[Labels], vanished: np.ndarray) -> None:
        texts = np.array([json.dumps(found, ensure_ascii=False) for found in labels], object)
        for name, values in {"labels": texts, "vanished": vanished}.items():
            changed = np.flatnonzero(self.catalogue.read_column(name, self.rows) != values)
            self.catalogue.write(changed, {name: values[changed]})

    def announce(self, **changes: Any) -> None:
        if self.attributes | changes != self.attributes:
            self.attributes |= changes
            zarr.open_group(self.url, mode="r+", use_consolidated=False).update_attributes(self.attributes)


@contextmanager
def open_for_writing(location: str | os.PathLike[str], method: Method) -> Iterator[tuple[Store, leases.Lease]]:
    """Take the store's lease, and create the store if the place is empty."""
    url = as_url(location)
    if _has_other_files(url) and read_attributes(url) is None:
        raise StoreError(f"{url} is not empty and is not a gpu_topsig store, so it was left alone.")
    with _explaining_full_disk(url), _removed_if_left_empty(url), leases.hold(url) as lease:
        if read_attributes(url) is None:
            header = {"format": FORMAT, "format_version": FORMAT_VERSION, "method": method.name}
            zarr.create_group(url, attributes=header | {"input": None, "inputs": 0, "configurations": []})
        store = Store(url, method)
        try:
            yield store, lease
        except BaseException:
            if len(store) == 0 and not store.configurations and _entries(url) <= {"zarr.json", leases.FOLDER}:
                files, path = fsspec.url_to_fs(url)
                files.rm_file(f"{path}/zarr.json")
            raise


@contextmanager
def _removed_if_left_empty(url: str) -> Iterator[None]:
    """So that a first run that is refused leaves nothing behind."""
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
    files, path = fsspec.url_to_fs(url)
    files.invalidate_cache()
    return (
        {posixpath.basename(entry.rstrip("/")) for entry in files.ls(path, detail=False)}
        if files.exists(path)
        else set()
    )


def _has_other_files(url: str) -> bool:
    """Anything but what a writer leaves if it dies while creating a store."""
    return not all(re.fullmatch(rf"{leases.FOLDER}|zarr\.\w+\.partial|\.DS_Store", name) for name in _entries(url))
