"""The volume method's kernels give the CPU's results on a GPU."""

from dataclasses import replace

import numpy as np
import pytest

from gpu_topsig.backend.devices import CPU, choose_device
from gpu_topsig.topology.cubical.planes import PLANES
from gpu_topsig.topology.cubical.stacks import pack
from gpu_topsig.volume.filtrations import filter_solids
from tests.support.rigs import (
    BARREL,
    carved,
    filmed,
    footage_of,
    rally,
    ring,
)

pytestmark = pytest.mark.slow


@pytest.mark.gpu
def test_a_gpu_gives_the_same_voxels_and_vectors():
    gpu = choose_device("gpu")
    cameras = [replace(camera, distortion=BARREL / 10) for camera in ring()]
    footage = footage_of(cameras, filmed(cameras, rally(["forehand", "backhand"])[0][:70]))
    expected = carved(footage)
    found = carved(footage, device=gpu)
    np.testing.assert_array_equal(found.cells.offsets, expected.cells.offsets)
    np.testing.assert_array_equal(found.cells.values, expected.cells.values)
    stacks = [found.stack(), found[:20].stack(90), np.zeros((1, 1, 1), bool)]
    on_gpu = filter_solids(pack(stacks, gpu), PLANES)
    on_cpu = filter_solids(pack(stacks, CPU), PLANES)
    for ours, theirs in ((on_gpu.bars, on_cpu.bars), (on_gpu.cells, on_cpu.cells)):
        np.testing.assert_array_equal(ours.values, theirs.values)
        np.testing.assert_array_equal(ours.offsets, theirs.offsets)
