"""The volume method's kernels compile for a GPU, and give the CPU's results on one."""

from dataclasses import replace

import numpy as np
import pytest

from gpu_topsig.backend.devices import CPU, Device, choose_device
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


def test_the_kernels_compile_for_a_gpu(masks, monkeypatch):
    pytest.importorskip("cupy")
    from tests.backend.test_cuda_build import compile_for_hopper, cuda_source

    seen = {}
    launch = Device.launch

    def record(device, kernel, jobs, lanes, *arrays):
        seen[kernel.__name__] = kernel, [array.dtype for array in arrays]
        launch(device, kernel, jobs, lanes, *arrays)

    monkeypatch.setattr(Device, "launch", record)
    filter_solids(pack([carved(footage_of(ring(), masks)).stack()], CPU), PLANES)
    for name in ("carve_cubes", "count_cells"):
        assert name.encode() in compile_for_hopper(cuda_source(*seen[name]))


@pytest.mark.gpu
def test_a_gpu_gives_the_same_voxels_and_vectors():
    gpu = choose_device("gpu")
    cameras = [replace(camera, distortion=BARREL / 10) for camera in ring()]
    footage = footage_of(cameras, filmed(cameras, rally(["forehand", "backhand"])[0]))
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
