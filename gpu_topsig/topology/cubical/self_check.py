"""Small fixed stacks that go through every kernel of the fast engine, for a device to prove itself on."""

import numpy as np

from gpu_topsig.backend.devices import CPU, Device
from gpu_topsig.columns import Columns, Ragged
from gpu_topsig.topology.cubical.engines import Transform, count_events, find_barcodes
from gpu_topsig.topology.cubical.events import Bins
from gpu_topsig.topology.cubical.planes import PLANES
from gpu_topsig.topology.cubical.stacks import pack
from gpu_topsig.topology.engines import Engine


def hard_stacks() -> list[np.ndarray]:
    """Noise, which has every kind of contact, loop and cavity.

    Each is past 64 frames or has more pixels than a job has lanes, so that words and lanes must work together.
    """
    rng = np.random.default_rng(0)
    sponge = rng.random((75, 9, 8)) < 0.9
    blocks = (rng.random((4, 7, 7)) < 0.6).repeat(2, 0).repeat(2, 1).repeat(2, 2)
    wide = rng.random((3, 8, 135)) < 0.9
    tall = rng.random((3, 70, 4)) < 0.9
    return [sponge, blocks, wide, tall]


def check_engine_kernels(device: Device = CPU, engine: Engine = "fast") -> Columns:
    """The barcodes of the stacks' surfaces and solids, and their events."""
    stacks = pack([device.upload(stack) for stack in hard_stacks()], device)
    surfaces = find_barcodes(stacks, PLANES, engine).on_host()
    solids = find_barcodes(stacks, PLANES, engine, solid=True).on_host()
    _frames, rows, columns = stacks.shapes.max(axis=0)
    bins = Bins((7, 5), np.arange(rows) % 7, np.arange(columns + len(stacks)) % 5, np.arange(len(stacks)))
    return {
        "bars": surfaces.bars,
        "bar counts": surfaces.counts,
        "top levels": surfaces.top,
        "bars of solids": solids.bars,
        "bar counts of solids": solids.counts,
        "events": count_events(stacks, bins, engine),
    }


def check_direction_kernels(device: Device = CPU, engine: Engine = "fast") -> Columns:
    """The transform of a sponge, from opposite sides, with ties and with near ties. Its bars are compared as bits."""
    sponge = device.upload(np.random.default_rng(0).random((70, 9, 8)) < 0.8)
    directions = np.array([[0.3, 1.7, 0.71], [0.1, 0.1, 0], [-5, 0.7, -3.1]])
    columns: Columns = {}
    for voxels in "points", "cubes":
        found = Transform(sponge, directions, np.full(3, 2.0), voxels, engine, device).bars()
        bars = [(diagram + 0.0).view(np.int64) for diagrams in found for diagram in diagrams]
        columns[f"bars of {voxels} in any direction"] = Ragged.from_rows(bars)
    return columns
