"""Small fixed cases that go through every kernel of the volume method, for a device to prove itself on."""

import numpy as np

from gpu_topsig.backend.devices import CPU, Device
from gpu_topsig.columns import Columns, Ragged
from gpu_topsig.geometry.rig import AIM, camera_ring, photograph
from gpu_topsig.topology.cubical.planes import PLANES
from gpu_topsig.topology.cubical.self_check import check_direction_kernels, check_engine_kernels, hard_stacks
from gpu_topsig.topology.cubical.stacks import pack
from gpu_topsig.volume.filtrations import cells_by_level
from gpu_topsig.volume.footage import Footage
from gpu_topsig.volume.visual_hull import carve_hulls


def check_volume_kernels(device: Device = CPU) -> Columns:
    """Carve a rod that leans ever further, until it leaves some pictures, and count the cells of some solids."""
    cameras = camera_ring(3, shape=(49, 65), focal=120)
    rods = [np.array([[0, 0, 0.4, lean, lean / 2, 1.5, 0.2]]) for lean in (0, 0.7, 1.6)]
    runs = [Ragged.from_rows([_runs(photograph(camera, rod)) for rod in rods]) for camera in cameras]
    [hull] = carve_hulls(Footage(cameras, runs, np.arange(len(rods))), np.array(AIM), voxel=0.1, device=device)
    stacks = pack(hard_stacks(), device)
    cells = cells_by_level(stacks, PLANES, has_voxels=np.ones(len(stacks), bool))
    return {"voxels": hull.words, "votes": hull.votes, "cells": cells}


SELF_CHECKS = (check_engine_kernels, check_volume_kernels, check_direction_kernels)


def _runs(mask: np.ndarray) -> np.ndarray:
    rows, edges = np.nonzero(np.diff(mask, prepend=False, append=False))
    return np.column_stack([rows[::2], edges[::2], edges[1::2]]).astype(np.int16)
