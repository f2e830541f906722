"""The root's attributes, which say what belongs to a store. Nothing could rebuild them, so they have a spare copy."""

from __future__ import annotations

import json
import os
import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

import xxhash

from gpu_topsig.errors import StoreError
from gpu_topsig.readers.files import as_id
from gpu_topsig.readers.formats import PICKLE
from gpu_topsig.readers.label_tables import folder_stems
from gpu_topsig.readers.labels import LabelRule
from gpu_topsig.readers.paths import is_within, require_bucket
from gpu_topsig.store import files
from gpu_topsig.store.files import CHECKSUM, METADATA_FILE, DamageError, Document

FORMAT = "gpu_topsig"
FORMAT_VERSION = 3
SPARE_FILE = "spare.json"
ROOT_FILES = (METADATA_FILE, SPARE_FILE)
UNFINISHED_ROOT = r"(zarr|spare)\.\w+\.partial"
SHARED_FOLDER = "shared"
_NEW_IN_FORMAT_3 = ("editions", "erasing")


def new_attributes(method_name: str) -> dict[str, Any]:
    """The attributes of an empty store. Its first edition tells it from any other that has been at its place."""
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
    """The root's attributes, or None if there is no store of ours at this place."""
    root = files.parse_document(files.read_once(f"{url}/{METADATA_FILE}"))
    copies = [copy for copy in (whole_attributes(root), read_copy(url, SPARE_FILE)) if copy]
    if copies:  # an older root would disown the newer groups, and the next run would delete them
        return max(copies, key=lambda copy: copy["revision"])
    if root is None or root["attributes"].get("format") != FORMAT:
        return None
    version = root["attributes"].get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise StoreError(f"{url} has format {version}. Upgrade gpu_topsig to read it.")
    raise StoreError(f"{url}/{METADATA_FILE} is damaged, and has no spare. Restore it from a copy.")


def require_attributes(url: str) -> dict[str, Any]:
    """The root's attributes."""
    attributes = read_attributes(url)
    if attributes is not None:
        return attributes
    require_bucket(url)
    if SHARED_FOLDER in files.names_in(url) and files.read_once(f"{url}/{SHARED_FOLDER}/{METADATA_FILE}"):
        raise StoreError(f"{url}/{METADATA_FILE} is damaged or lost, and has no spare. Restore it from a copy.")
    raise StoreError(f"There is no gpu_topsig store at {url}.")


def read_copy(url: str, name: str) -> dict[str, Any] | None:
    """The attributes in one of the `ROOT_FILES`, if it is whole."""
    return whole_attributes(files.parse_document(files.read_once(f"{url}/{name}")))


def write_attributes(url: str, attributes: dict[str, Any], *, durably: bool = False) -> None:
    """The spare goes first. All that it names is there already, so it is right even if the root never follows."""
    if attributes["format_version"] < FORMAT_VERSION:  # a store is mended before it is migrated
        attributes = {name: value for name, value in attributes.items() if name not in _NEW_IN_FORMAT_3}
    content = files.as_json(files.with_checksum(files.group_document(attributes)))
    for name in reversed(ROOT_FILES):
        files.write(f"{url}/{name}", content)
        if durably:
            files.sync(url, [name])


def write_shared_folder(url: str) -> None:
    """Make the folder of the shared tables a Zarr group."""
    content = files.as_json(files.with_checksum(files.group_document({})))
    files.write(f"{url}/{SHARED_FOLDER}/{METADATA_FILE}", content)


def whole_attributes(document: Document | None) -> dict[str, Any] | None:
    """Our attributes in a root's metadata, unless they are damaged. Whatever other programs add there is ignored."""
    if document is None or document["attributes"].get("format") != FORMAT:
        return None
    found = document["attributes"]
    ours = {name: found[name] for name in _defaults() if name in found}
    if found.get("format_version") == 1 and CHECKSUM not in found:
        return _from_format_1(ours)
    checked = {name: document.get(name) for name in files.group_document({})}
    checked["attributes"] = ours | {CHECKSUM: found.get(CHECKSUM)}
    is_whole = found.get("format_version") in (2, FORMAT_VERSION) and files.is_whole_document(checked)
    return _defaults() | ours if is_whole else None


def _from_format_1(attributes: dict[str, Any]) -> dict[str, Any] | None:
    """That format knew one source: the input of the latest run."""
    if not attributes.keys() >= {"method", "inputs", "configurations"}:
        return None
    sources = [SourceFolder.at(attributes["input"]).record()] if attributes.get("input") else []
    return _defaults() | attributes | {"sources": sources}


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
        if attributes is None or self.name not in editions(attributes):
            raise StoreError(f"{self.url} has been rewritten, replaced or deleted since it was opened. Open it again.")
        self._good_root = root


def editions(attributes: Mapping[str, Any]) -> list[str]:
    """The names of the editions that a store continues, with its own last. Formats 1 and 2 recorded none."""
    stand_ins = ("format_version", "generation", "inputs", "input")
    ids_hash = attributes["catalogue_hashes"].get("sequence")
    return attributes["editions"] or [_hash([ids_hash, *(attributes[name] for name in stand_ins)])]


def next_edition(attributes: Mapping[str, Any], ids: Sequence[str]) -> str:
    """The name of the edition in which a store gains these ids, or is rewritten with them."""
    return _hash([editions(attributes)[-1], list(ids)])


def _hash(values: list[object]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(values).encode())


@dataclass(frozen=True)
class SourceFolder:
    """A data set, as a store remembers it. It may also be one file."""

    name: str
    url: str
    prefix: str
    input: str  # what it was last read from: its own URL, or that of a store that it was ingested into
    label_rules: tuple[LabelRule, ...] = ()

    @classmethod
    def at(cls, url: str) -> SourceFolder:
        """The source that a first run over this place makes."""
        return cls(name=id_path(url).rpartition("/")[2] or "root", url=url, prefix="", input=url)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> SourceFolder:
        """The source that a store has recorded."""
        rules = tuple(LabelRule(**rule) for rule in record["label_rules"])
        return cls(record["name"], record["url"], record["prefix"], record["input"], rules)

    def record(self) -> dict[str, Any]:
        """What a store records of it."""
        return asdict(self) | {"label_rules": [asdict(rule) for rule in self.label_rules]}

    def ids_of(self, paths: Sequence[str]) -> list[str]:
        """The ids in the store of the inputs at these paths."""
        return [f"{self.prefix}/{path}" for path in paths] if self.prefix else list(paths)

    def paths_of(self, ids: Sequence[str]) -> list[str]:
        """The paths of the inputs that have these ids."""
        return [id[len(self.prefix) + 1 :] for id in ids] if self.prefix else list(ids)

    def moved_to(self, url: str) -> SourceFolder:
        """The same source at another place. Tables of labels that lay within it have gone along."""
        rules = [
            replace(rule, table=url + rule.table.removeprefix(self.url)) if is_within(rule.table, self.url) else rule
            for rule in self.label_rules
        ]
        return replace(self, url=url, input=url, label_rules=tuple(rules))


def sources_record(sources: Sequence[SourceFolder], in_use: Collection[str]) -> dict[str, Any]:
    """The root's attributes for those of these sources whose names are `in_use`."""
    kept = [source for source in sources if source.name in in_use]
    return {"sources": [source.record() for source in kept], "input": kept[0].input if kept else None}


def id_path(url: str) -> str:
    """A place as ids spell it: without suffixes, and with a pickle named after its folder."""
    stems = folder_stems(as_id(url).replace(os.sep, "/").split("/"))
    is_named_after_folder = url.lower().endswith(PICKLE) and stems[-2:-1] == stems[-1:]
    return "/".join(stems[:-1] if is_named_after_folder else stems)
