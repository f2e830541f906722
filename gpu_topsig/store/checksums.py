"""How damage is seen: a chunk ends with its CRC-32C, and a metadata file has a hash among its attributes."""

import json
from typing import Any, TypeAlias

import google_crc32c
import xxhash

from gpu_topsig.errors import StoreError

# What a `zarr.json` holds.
Document: TypeAlias = dict[str, Any]

METADATA_FILE = "zarr.json"
CHECKSUM = "checksum"
CRC_BYTES = 4

MISSING = "it is missing"
ALTERED = "it does not match its checksum"
STALE = "it is from another time than the files beside it"


class DamageError(StoreError):
    """A file of a store is lost or altered."""


def damage(url: str, problem: str) -> DamageError:
    """The error for the file at `url`."""
    return DamageError(
        f"{url} is damaged: {problem}. Restore it from a copy, or repeat the run that filled the store, which mends "
        "what its inputs allow."
    )


def is_whole_chunk(content: bytes) -> bool:
    """Whether a chunk's last bytes are the checksum of the others, as Zarr's codec `crc32c` writes it."""
    data, checksum = content[:-CRC_BYTES], content[-CRC_BYTES:]
    return bool(data) and google_crc32c.value(data) == int.from_bytes(checksum, "little")


def with_checksum(document: Document) -> Document:
    """The document with a hash of all the rest of it among its attributes."""
    attributes = {name: value for name, value in document["attributes"].items() if name != CHECKSUM}
    text = json.dumps(document | {"attributes": attributes}, sort_keys=True)
    return document | {"attributes": attributes | {CHECKSUM: xxhash.xxh3_64_hexdigest(text.encode())}}


def is_whole_document(document: Document) -> bool:
    """Whether a document has a checksum, and matches it."""
    return document["attributes"].get(CHECKSUM) == with_checksum(document)["attributes"][CHECKSUM]


def parse_document(content: bytes | None) -> Document | None:
    """What a metadata file holds, or None if that is not JSON with attributes."""
    try:
        document = json.loads(content or b"")
        return document if isinstance(document["attributes"], dict) else None
    except (KeyError, TypeError, ValueError):
        return None


def group_document(attributes: Document) -> Document:
    """The metadata of a Zarr group."""
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}


def as_json(document: Document) -> bytes:
    """The contents of a metadata file."""
    return json.dumps(document, indent=2).encode()
