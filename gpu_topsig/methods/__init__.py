"""The table of methods. The sweep and the store know this table, and nothing about any one entry."""

from functools import cache
from pkgutil import resolve_name

from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Method

# Imported on first use, so that no sweep waits for another method's libraries.
METHODS = {
    "gait": "gpu_topsig.methods.gait:Gait",
    "attractor": "gpu_topsig.methods.attractor:Attractor",
    "volume": "gpu_topsig.methods.volume:Volume",
    "masks": "gpu_topsig.methods.ingest:Ingest",
}


@cache
def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"Unknown method {name!r}. The methods are {', '.join(METHODS)}.")
    return resolve_name(METHODS[name])()
