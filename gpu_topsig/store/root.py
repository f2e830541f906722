"""A whole store, and its root: the attributes that say which sources, rows and groups belong to it.

Groups and rows are made first, and become part of the store only when they are committed to the root. Whatever an
interrupted writer leaves uncommitted is made again by the next. Nothing could rebuild the root, so it has a spare.

A store's *editions* are its lists of rows. Adding rows makes a new edition that continues the earlier ones, so their
readers go on. Rewriting the store, or making another in its place, starts afresh, and so stops them.
"""

from __future__ import annotations

import os
import re
import secrets
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from copy import copy
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import xxhash

from gpu_topsig.columns import label_columns
from gpu_topsig.errors import InputError, StoreError
from gpu_topsig.methods.base import AnyMethod
from gpu_topsig.methods.parameters import describe
from gpu_topsig.methods.registry import method_named
from gpu_topsig.readers.labels import PATH_ORIGIN, LabelRule, Labels, Origins, source_name
from gpu_topsig.readers.paths import as_url, is_url, is_within, require_bucket
from gpu_topsig.store import files, migrate
from gpu_topsig.store.files import CHECKSUM, METADATA_FILE, DamageError, Document
from gpu_topsig.store.layout import (
    NAME_HASH_DIGITS,
    SHARED_FOLDER,
    Catalogue,
    Configuration,
    column_hashes,
    from_json,
    shared_groups,
)
from gpu_topsig.store.table import Table

FORMAT = "gpu_topsig"
FORMAT_VERSION = 3
SPARE_FILE = "spare.json"
ROOT_FILES = (METADATA_FILE, SPARE_FILE)
UNFINISHED_ROOT = r"(zarr|spare)\.\w+\.partial"
SHARED_METADATA = f"{SHARED_FOLDER}/{METADATA_FILE}"
SOURCE_LABEL = "source"


class Store:
    """A store as it was when opened. Only the holder of its lease may call the methods that write.

    Its method is found by the name that it records, unless `method` is given. Unless it is opened for `writing`, its
    reads raise once it has been rewritten or replaced, as does the context `reading()`.
    """

    def __init__(
        self, location: str | os.PathLike[str], method: AnyMethod | None = None, *, writing: bool = False
    ) -> None:
        self.url = as_url(location)
        self._is_for_writing = writing
        attributes = _require_attributes(self.url)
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
        # A writer's reads need no check, since its lease keeps the store as it is.
        self.reading = nullcontext if self._is_for_writing else Edition(self.url, _editions(attributes)[-1]).reading
        open_table = partial(migrate.TABLE_CLASSES.get(attributes["format_version"], Table), reading=self.reading)
        records = attributes["configurations"]
        self.configurations = [Configuration.from_record(self.method, record, open_table) for record in records]
        if not all(configuration.has_valid_names for configuration in self.configurations):
            raise StoreError(f"{self.url} is damaged: it names groups that cannot be its own.")
        hashes = attributes["catalogue_hashes"]
        self.catalogue = Catalogue.in_generation(self.url, attributes["generation"], len(self), hashes, open_table)
        if self.is_of_format_1:
            source = self.sources[0].name if self.sources else ""
            self.catalogue = migrate.Format1Catalogue.in_place_of(self.catalogue, source, self.result_tables())
        vars(self).pop("ids", None)

    @property
    def is_of_format_1(self) -> bool:
        return self.attributes["format_version"] == 1

    @property
    def needs_migration(self) -> bool:
        """Whether it has an earlier format, and must be rewritten before it is changed."""
        return self.attributes["format_version"] < FORMAT_VERSION

    def result_tables(self) -> list[Table]:
        """The shared and the derived tables of all its configurations."""
        shared = [group.table(self.url) for group in shared_groups(self.configurations)]
        return shared + [configuration.table(self.url) for configuration in self.configurations]

    def tables(self) -> list[Table]:
        """The catalogue's tables, which are made with the first inputs, and then those of results."""
        return [*(self.catalogue.tables if len(self) else []), *self.result_tables()]

    def leftovers(self) -> list[str]:
        """The paths of the groups that the root does not name, and of unfinished copies of the root."""
        group = rf"({SHARED_FOLDER}/)?{re.escape(self.method.name)}-[0-9a-f]{{{NAME_HASH_DIGITS}}}"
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
            attributes["editions"] = [*_editions(self.attributes), self.next_edition(ids)]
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
            is_rewritten = _editions(updated)[0] != _editions(self.attributes)[0]
            is_erasure = any(updated[name] != self.attributes[name] for name in ("erased", "erasing"))
            write_attributes(self.url, updated, durably=is_rewritten or is_erasure)
            self._adopt(updated)

    def as_if_committed(self, **changes: object) -> Store:
        """The store that such a commit would make."""
        store = copy(self)
        store._adopt(self.attributes | changes)
        return store

    def next_edition(self, ids: Sequence[str]) -> str:
        """The name of the edition in which it gains these ids, or is rewritten with them."""
        return files.hash_json([_editions(self.attributes)[-1], list(ids)])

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


@dataclass(frozen=True)
class SourceFolder:
    """A data set, as a store remembers it. It may also be one file.

    An input has a *path* below its source, which is the id that a sweep of that source alone gives it. Its id in the
    store is that path after the source's prefix. The first source has no prefix, and later ones have their names.
    """

    name: str
    url: str
    prefix: str
    input: str  # what it was last read from: its own URL, or that of a store that it was ingested into
    label_rules: tuple[LabelRule, ...] = ()

    @classmethod
    def at(cls, url: str) -> SourceFolder:
        """The source that a first run over this path makes."""
        return cls(name=source_name(url), url=url, prefix="", input=url)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> SourceFolder:
        rules = tuple(LabelRule(**rule) for rule in record["label_rules"])
        return cls(record["name"], record["url"], record["prefix"], record["input"], rules)

    def record(self) -> dict[str, Any]:
        return asdict(self) | {"label_rules": [asdict(rule) for rule in self.label_rules]}

    def ids_of(self, paths: Sequence[str]) -> list[str]:
        return [f"{self.prefix}/{path}" for path in paths] if self.prefix else list(paths)

    def paths_of(self, ids: Sequence[str]) -> list[str]:
        return [id[len(self.prefix) + 1 :] for id in ids] if self.prefix else list(ids)

    def moved_to(self, url: str) -> SourceFolder:
        """The same source somewhere else. Tables of labels that lay within it have gone along."""
        rules = [
            replace(rule, table=url + rule.table.removeprefix(self.url)) if is_within(rule.table, self.url) else rule
            for rule in self.label_rules
        ]
        return replace(self, url=url, input=url, label_rules=tuple(rules))


def sources_record(sources: Sequence[SourceFolder], in_use: Collection[str]) -> dict[str, Any]:
    """The root's attributes for those of these sources whose names are `in_use`."""
    kept = [source for source in sources if source.name in in_use]
    return {"sources": [source.record() for source in kept], "input": kept[0].input if kept else None}


@dataclass
class Edition:
    """The edition that a reader opened. It can be sent to a worker."""

    url: str
    name: str
    _good_root: int | None = None  # a hash of the last root that was seen to continue it

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Check the store after a read, since it may be replaced during one. Its old files then look damaged."""
        try:
            yield
        except DamageError:
            self._require_continued()
            raise
        self._require_continued()

    def _require_continued(self) -> None:
        content = files.read(f"{self.url}/{METADATA_FILE}")
        root = xxhash.xxh3_64_intdigest(content or b"")
        if content and root == self._good_root:
            return
        attributes = read_attributes(self.url)
        if attributes is None or self.name not in _editions(attributes):
            raise StoreError(f"{self.url} has been rewritten, replaced or deleted since it was opened. Open it again.")
        self._good_root = root


def _editions(attributes: Mapping[str, Any]) -> list[str]:
    """The names of the editions that a store continues, with its own last."""
    return attributes["editions"] or [migrate.unrecorded_edition(attributes)]


# The root's files


def new_attributes(method_name: str) -> dict[str, Any]:
    """The attributes of an empty store. Its first edition tells it from any other that has been in its place."""
    return _defaults() | {"method": method_name, "editions": [secrets.token_hex(8)]}


def _defaults() -> dict[str, Any]:
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "method": "",
        "input": None,
        "inputs": 0,
        "generation": 0,
        "revision": 0,
        "editions": [],
        "catalogue_hashes": {},
        "sources": [],
        "erased": [],
        "erasing": None,  # until an erasure's last file has gone: its request, and the rows that are left
        "configurations": [],
    }


def read_attributes(url: str) -> dict[str, Any] | None:
    """The root's attributes, or None if there is no store of ours here."""
    root = files.parse_document(files.read_once(f"{url}/{METADATA_FILE}"))
    copies = [copy for copy in (_whole_attributes(root), read_copy(url, SPARE_FILE)) if copy]
    if copies:  # an older root would disown the newer groups, and the next run would delete them
        return max(copies, key=lambda copy: copy["revision"])
    if root is None or root["attributes"].get("format") != FORMAT:
        return None
    version = root["attributes"].get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise StoreError(f"{url} has format {version}. Upgrade gpu_topsig to read it.")
    raise StoreError(f"{url}/{METADATA_FILE} is damaged, and has no spare. Restore it from a copy.")


def read_copy(url: str, name: str) -> dict[str, Any] | None:
    """The attributes in one of the `ROOT_FILES`, if it is whole."""
    return _whole_attributes(files.parse_document(files.read_once(f"{url}/{name}")))


def write_attributes(url: str, attributes: dict[str, Any], *, durably: bool = False) -> None:
    """The spare goes first. All that it names is there already, so it is right even if the root never follows."""
    if attributes["format_version"] < FORMAT_VERSION:  # a store is mended before it is migrated
        attributes = {name: value for name, value in attributes.items() if name not in migrate.NEW_IN_FORMAT_3}
    for name in reversed(ROOT_FILES):
        files.write_document(f"{url}/{name}", files.group_document(attributes))
        if durably:
            files.sync(url, [name])


def write_shared_folder(url: str) -> None:
    """Make the folder of the shared tables a Zarr group."""
    files.write_document(f"{url}/{SHARED_METADATA}", files.group_document({}))


def _require_attributes(url: str) -> dict[str, Any]:
    attributes = read_attributes(url)
    if attributes is not None:
        return attributes
    require_bucket(url)
    if SHARED_FOLDER in files.names_in(url) and files.read_once(f"{url}/{SHARED_METADATA}"):
        raise StoreError(f"{url}/{METADATA_FILE} is damaged or lost, and has no spare. Restore it from a copy.")
    raise StoreError(f"There is no gpu_topsig store at {url}.")


def _whole_attributes(document: Document | None) -> dict[str, Any] | None:
    """Our attributes in a root's metadata, unless they are damaged. Whatever other programs add there is ignored."""
    if document is None or document["attributes"].get("format") != FORMAT:
        return None
    found = document["attributes"]
    ours = {name: found[name] for name in _defaults() if name in found}
    if found.get("format_version") == 1 and CHECKSUM not in found:
        former = migrate.attributes_of_format_1(ours)
        return former and _defaults() | former
    checked = {name: document.get(name) for name in files.group_document({})}
    checked["attributes"] = ours | {CHECKSUM: found.get(CHECKSUM)}
    is_whole = found.get("format_version") in (2, FORMAT_VERSION) and files.is_whole_document(checked)
    return _defaults() | ours if is_whole else None
