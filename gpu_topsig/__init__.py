"""Exact persistent-homology signatures of human motion."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from gpu_topsig.api.arrays import align, barcodes, signatures
    from gpu_topsig.api.reading import read
    from gpu_topsig.api.signature_store import SignatureStore, open_store
    from gpu_topsig.api.sweeps import ingest, run
    from gpu_topsig.errors import TopsigError

# Each name is imported on first use, so that `topsig --help` and Dask's workers start quickly.
_HOMES = {
    "SignatureStore": "api.signature_store",
    "TopsigError": "errors",
    "align": "api.arrays",
    "barcodes": "api.arrays",
    "ingest": "api.sweeps",
    "open_store": "api.signature_store",
    "read": "api.reading",
    "run": "api.sweeps",
    "signatures": "api.arrays",
}

__all__ = [
    "SignatureStore",
    "TopsigError",
    "align",
    "barcodes",
    "ingest",
    "open_store",
    "read",
    "run",
    "signatures",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
