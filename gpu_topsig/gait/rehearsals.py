"""The steps of a sweep on a made-up block, in two shares that take about as long as each other to compile."""

import numpy as np

from gpu_topsig.backend.devices import CPU
from gpu_topsig.gait import pipeline
from gpu_topsig.gait.parameters import GaitParameters
from gpu_topsig.topology.cubical.barcodes import Barcodes
from gpu_topsig.topology.cubical.engines import count_events, find_barcodes
from gpu_topsig.topology.cubical.events import Bins
from gpu_topsig.topology.cubical.stacks import Stacks


def rehearse_engine() -> None:
    """Find the barcodes and the events of one cube."""
    stacks = Stacks.blank(np.array([[2, 2, 2]]), CPU)
    stacks.words[:] = 0b11  # each pixel, in both frames
    find_barcodes(stacks)
    count_events(stacks, Bins.of_pixels(2, 2))


def rehearse_the_rest() -> None:
    """Crop and align a block, and count one bar."""
    parameters = GaitParameters()
    frames = np.pad(np.ones((2, 4, 4), bool), ((0, 0), (4, 4), (4, 4)))
    pipeline.masks_to_stacks(pipeline.frames_to_masks(frames, invert=False), parameters, CPU)
    one_bar = Barcodes(np.array([[0, 1]], np.uint16), counts=np.array([[[1, 0]]]), top=np.array([[1]]))
    pipeline.barcodes_to_signatures(one_bar, [parameters])
