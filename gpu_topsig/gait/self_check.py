"""Small fixed cases that go through every kernel of the gait method, for a device to prove itself on."""

from functools import cache

import numpy as np

from gpu_topsig.backend.devices import CPU, Device, to_host
from gpu_topsig.columns import Columns, join
from gpu_topsig.gait import pipeline
from gpu_topsig.gait.parameters import GaitParameters
from gpu_topsig.gait.windows import count_in_windows
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.barcodes import Barcodes
from gpu_topsig.topology.cubical.self_check import check_engine_kernels


def check_gait_kernels(device: Device = CPU) -> Columns:
    """Align two sequences, of which one is mirrored, and count some bars in windows."""
    stacks, _grid = pipeline.masks_to_stacks(_masks(), GaitParameters(height=130), device)
    signatures = count_in_windows(_random_barcodes(device), [5, 40])
    return {"aligned stacks": to_host(stacks.words), "signatures": np.concatenate(signatures, axis=-1)}


SELF_CHECKS = (check_engine_kernels, check_gait_kernels)  # they take about as long as each other to compile


@cache
def _masks() -> Columns:
    """A leaning ellipse that crosses the picture in over 64 frames, growing past 64 pixels wide, and runs back."""
    frame, row, column = np.ogrid[:66, :200, :300]
    across = (column - 60 - 2.5 * frame + (row - 100) / 5) / (20 + frame / 4)
    frames = across**2 + ((row - 100) / 95) ** 2 < 1
    frames &= (row < 100) | (column % 9 > 0)  # slits, whose two edges may land in one column
    return join([pipeline.frames_to_masks(one, invert=False) for one in (frames, frames[::-9].copy())])


def _random_barcodes(device: Device) -> Barcodes:
    counts = np.array([[[70, 0], [3, 40]]])
    bars = np.sort(np.random.default_rng(0).integers(0, 51, (counts.sum(), 2)), axis=1).astype(np.uint16)
    bars[::7, 1] = NEVER
    bars[0] = 50, NEVER  # born at the top level, which the last window holds too
    return Barcodes(device.upload(bars), counts, top=np.array([[50, 61]]), device=device)
