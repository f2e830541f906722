"""Exact persistent-homology signatures of human motion."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from gpu_topsig import plots as plots
    from gpu_topsig.api.signature_store import SignatureStore as SignatureStore
    from gpu_topsig.api.signature_store import open_store as open_store
    from gpu_topsig.api.sweeps import ingest as ingest
    from gpu_topsig.api.sweeps import run as run
    from gpu_topsig.attractor.arrays import attractor_diagrams as attractor_diagrams
    from gpu_topsig.attractor.arrays import clip_series as clip_series
    from gpu_topsig.attractor.arrays import embed as embed
    from gpu_topsig.attractor.arrays import estimate_delay as estimate_delay
    from gpu_topsig.attractor.arrays import estimate_dimension as estimate_dimension
    from gpu_topsig.attractor.arrays import rips as rips
    from gpu_topsig.attractor.motion import Motion as Motion
    from gpu_topsig.attractor.readers.clips import read_motion as read_motion
    from gpu_topsig.errors import TopsigError as TopsigError
    from gpu_topsig.gait.arrays import align as align
    from gpu_topsig.gait.arrays import barcodes as barcodes
    from gpu_topsig.gait.arrays import signatures as signatures
    from gpu_topsig.gait.reading import read as read
    from gpu_topsig.methods.base import Computed as Computed
    from gpu_topsig.methods.base import Context as Context
    from gpu_topsig.methods.base import Method as Method
    from gpu_topsig.methods.base import Variable as Variable
    from gpu_topsig.methods.parameters import Parameters as Parameters
    from gpu_topsig.methods.parameters import parameter as parameter
    from gpu_topsig.readers.files import FileReader as FileReader
    from gpu_topsig.recognition.collection import Collection as Collection
    from gpu_topsig.recognition.evaluation import Evaluation as Evaluation
    from gpu_topsig.recognition.index import Index as Index
    from gpu_topsig.recognition.transformer import BarcodeTransformer as BarcodeTransformer
    from gpu_topsig.recognition.transformer import DiagramPicker as DiagramPicker
    from gpu_topsig.recognition.transformer import SignatureTransformer as SignatureTransformer
    from gpu_topsig.topology.wasserstein import wasserstein as wasserstein
    from gpu_topsig.volume.arrays import carve as carve
    from gpu_topsig.volume.arrays import movements as movements

# Each name is imported on first use, so that `topsig --help` and Dask's workers start quickly.
_EXPORTS = {
    "gait.arrays": "align barcodes signatures",
    "attractor.arrays": "attractor_diagrams clip_series embed estimate_delay estimate_dimension rips",
    "attractor.motion": "Motion",
    "attractor.readers.clips": "read_motion",
    "topology.wasserstein": "wasserstein",
    "gait.reading": "read",
    "api.signature_store": "SignatureStore open_store",
    "api.sweeps": "ingest run",
    "volume.arrays": "carve movements",
    "errors": "TopsigError",
    "methods.base": "Computed Context Method Variable",
    "methods.parameters": "Parameters parameter",
    "readers.files": "FileReader",
    "recognition.collection": "Collection",
    "recognition.evaluation": "Evaluation",
    "recognition.index": "Index",
    "recognition.transformer": "BarcodeTransformer DiagramPicker SignatureTransformer",
}
_HOMES = {name: home for home, names in _EXPORTS.items() for name in names.split()}

__all__ = ["plots", *_HOMES]


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module(f"{__name__}.plots")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
