"""The root's attributes, which say what belongs to a store. Nothing could rebuild them, so they have a spare copy."""

import secrets
from typing import Any

from gpu_topsig.errors import StoreError
from gpu_topsig.readers.places import require_bucket
from gpu_topsig.store import checksums, files
from gpu_topsig.store.checksums import CHECKSUM, METADATA_FILE, Document
from gpu_topsig.store.sources import SourceFolder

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
    root = checksums.parse_document(files.read_once(f"{url}/{METADATA_FILE}"))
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
    return whole_attributes(checksums.parse_document(files.read_once(f"{url}/{name}")))


def write_attributes(url: str, attributes: dict[str, Any], *, durably: bool = False) -> None:
    """The spare goes first. All that it names is there already, so it is right even if the root never follows."""
    if attributes["format_version"] < FORMAT_VERSION:  # a store is mended before it is migrated
        attributes = {name: value for name, value in attributes.items() if name not in _NEW_IN_FORMAT_3}
    content = checksums.as_json(checksums.with_checksum(checksums.group_document(attributes)))
    for name in reversed(ROOT_FILES):
        files.write(f"{url}/{name}", content)
        if durably:
            files.sync(url, [name])


def write_shared_folder(url: str) -> None:
    """Make the folder of the shared tables a Zarr group."""
    content = checksums.as_json(checksums.with_checksum(checksums.group_document({})))
    files.write(f"{url}/{SHARED_FOLDER}/{METADATA_FILE}", content)


def whole_attributes(document: Document | None) -> dict[str, Any] | None:
    """Our attributes in a root's metadata, unless they are damaged. Whatever other programs add there is ignored."""
    if document is None or document["attributes"].get("format") != FORMAT:
        return None
    found = document["attributes"]
    ours = {name: found[name] for name in _defaults() if name in found}
    if found.get("format_version") == 1 and CHECKSUM not in found:
        return _from_format_1(ours)
    checked = {name: document.get(name) for name in checksums.group_document({})}
    checked["attributes"] = ours | {CHECKSUM: found.get(CHECKSUM)}
    is_whole = found.get("format_version") in (2, FORMAT_VERSION) and checksums.is_whole_document(checked)
    return _defaults() | ours if is_whole else None


def _from_format_1(attributes: dict[str, Any]) -> dict[str, Any] | None:
    """That format knew one source: the input of the latest run."""
    if not attributes.keys() >= {"method", "inputs", "configurations"}:
        return None
    sources = [SourceFolder.at(attributes["input"]).record()] if attributes.get("input") else []
    return _defaults() | attributes | {"sources": sources}
