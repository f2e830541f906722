# The public names. Type checkers read this file, and `__init__.py` imports each name from it on first use.

from . import plots as plots
from .api.housekeeping import merge as merge
from .api.housekeeping import remove as remove
from .api.preview import preview as preview
from .api.signature_store import SignatureStore as SignatureStore
from .api.signature_store import open_store as open_store
from .api.sweeps import ingest as ingest
from .api.sweeps import run as run
from .attractor.arrays import attractor_diagrams as attractor_diagrams
from .attractor.arrays import clip_series as clip_series
from .attractor.arrays import embed as embed
from .attractor.arrays import estimate_delay as estimate_delay
from .attractor.arrays import estimate_dimension as estimate_dimension
from .attractor.arrays import rips as rips
from .attractor.motion import Motion as Motion
from .attractor.readers.clips import read_motion as read_motion
from .columns import Ragged as Ragged
from .errors import TopsigError as TopsigError
from .gait.arrays import align as align
from .gait.arrays import barcodes as barcodes
from .gait.arrays import events as events
from .gait.arrays import located_signatures as located_signatures
from .gait.arrays import signatures as signatures
from .gait.reading import read as read
from .methods.base import Computed as Computed
from .methods.base import Context as Context
from .methods.base import Method as Method
from .methods.base import Variable as Variable
from .methods.parameters import Parameters as Parameters
from .methods.parameters import parameter as parameter
from .readers.files import FileReader as FileReader
from .readers.files import Files as Files
from .recognition.collection import Collection as Collection
from .recognition.comparison.result import Comparison as Comparison
from .recognition.evaluation import Evaluation as Evaluation
from .recognition.index import Index as Index
from .recognition.transformer import BarcodeTransformer as BarcodeTransformer
from .recognition.transformer import DiagramPicker as DiagramPicker
from .recognition.transformer import LocatedTransformer as LocatedTransformer
from .recognition.transformer import SignatureTransformer as SignatureTransformer
from .topology.wasserstein import wasserstein as wasserstein
from .volume.arrays import carve as carve
from .volume.arrays import movements as movements
from .volume.voxels import Voxels as Voxels

__version__: str
