"""Pictures of stacks, barcodes, signatures and evaluations. Each takes `ax=`, and returns (figure, axes)."""

from gpu_topsig.plots.bars import barcode, diagram
from gpu_topsig.plots.counts import located, signature
from gpu_topsig.plots.curves import cmc, open_set, roc, thresholds
from gpu_topsig.plots.explanations import explanation
from gpu_topsig.plots.maps import map
from gpu_topsig.plots.report import write_report
from gpu_topsig.plots.shapes import stack, surface, transform
from gpu_topsig.plots.tables import confusion, views

__all__ = [
    "barcode",
    "cmc",
    "confusion",
    "diagram",
    "explanation",
    "located",
    "map",
    "open_set",
    "roc",
    "signature",
    "stack",
    "surface",
    "thresholds",
    "transform",
    "views",
    "write_report",
]
