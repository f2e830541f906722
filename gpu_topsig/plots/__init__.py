"""Pictures of stacks, barcodes, signatures and evaluations. Each takes `ax=`, and returns (figure, axes)."""

from gpu_topsig.plots.bars import barcode, diagram
from gpu_topsig.plots.counts import signature
from gpu_topsig.plots.shapes import stack, surface

__all__ = ["barcode", "diagram", "signature", "stack", "surface"]
