"""The GPU equals the CPU to the bit."""

import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.backend.devices import CPU, choose_device
from gpu_topsig.gait.alignment import align
from gpu_topsig.gait.masks import crop
from gpu_topsig.topology.cubical.engines import find_barcodes
from gpu_topsig.topology.cubical.stacks import pack
from tests.support.sweeping import contents, multiply
from tests.support.volumes import assert_same_barcodes, nested_shells, random_volumes

pytestmark = pytest.mark.gpu


@pytest.fixture
def gpu():
    return choose_device("gpu")


@pytest.mark.parametrize("solid", [False, True])
@pytest.mark.parametrize(("engine", "count"), [("fast", 2000), ("gudhi", 16)])
def test_barcodes(gpu, walk, engine, count, solid):
    noise = np.random.default_rng(0).random((70, 30, 40)) < 0.88
    stacks = [*random_volumes(0, count), nested_shells(2), ts.align(walk), noise, np.zeros((3, 3, 3), bool)]
    on_gpu = find_barcodes(pack(stacks, gpu), engine=engine, solid=solid)
    assert_same_barcodes(on_gpu, find_barcodes(pack(stacks, CPU), solid=solid))


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(("height", "part"), [(128, "body"), (50, "legs"), (300, "body")])
def test_alignment(gpu, walk, height, part, mirrored):
    masks = crop(np.concatenate([walk] * 3).repeat(3, axis=2)).masks
    on_cpu, on_gpu = (
        align(masks, np.array([mirrored]), device, height=height, part=part, scale="sequence").stacks
        for device in (CPU, gpu)
    )
    np.testing.assert_array_equal(on_gpu.words.get(), on_cpu.words)


@pytest.mark.parametrize("engine", ["fast", "gudhi"])
def test_events_and_located_signatures(gpu, walk, engine):
    for stack in random_volumes(2, 16):
        np.testing.assert_array_equal(ts.events(stack, engine=engine, device="gpu"), ts.events(stack, device="cpu"))
    walks = [walk, walk[:20], walk[5:, :, ::-1]]
    on_gpu = ts.located_signatures(walks, height=48, engine=engine, device="gpu")
    np.testing.assert_array_equal(on_gpu, ts.located_signatures(walks, height=48, device="cpu"))


def test_signatures_from_host_and_device_arrays(gpu):
    stacks = random_volumes(1, 100)
    options = {"windows": 10, "planes": ("top", "bottom-left")}
    expected = ts.signatures(stacks, device="cpu", **options)
    np.testing.assert_array_equal(ts.signatures(stacks, device="gpu", **options), expected)
    np.testing.assert_array_equal(ts.signatures(map(gpu.xp.asarray, stacks), **options), expected)
    np.testing.assert_array_equal(ts.signatures(map(gpu.xp.asarray, stacks), device="cpu", **options), expected)


def test_running_out_of_device_memory_splits_the_batch(gpu, walk):
    stacks = [gpu.xp.asarray(ts.align(walk))] * 400
    pool = gpu.xp.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + (40 << 20))
    try:
        assert (ts.signatures(stacks) == ts.signatures(stacks[:1], device="cpu")).all()
    finally:
        pool.set_limit(0)


@pytest.mark.parametrize("engine", ["fast", "gudhi"])
def test_a_sweep_on_a_local_cuda_cluster(gpu, walks, client, tmp_path, engine):
    grid = {"height": 48, "windows": [8, 24], "progress": False}
    ts.run(walks, tmp_path / "cpu.zarr", client=client, device="cpu", **grid)
    summary = ts.run(walks, tmp_path / "gpu.zarr", device="gpu", engine=engine, dashboard="0", **grid)
    assert summary.devices == [gpu.name]
    assert contents(tmp_path / "gpu.zarr") == contents(tmp_path / "cpu.zarr")


def test_cpu_and_gpu_workers_both_compute(gpu, walks, client, tmp_path):
    many = multiply(walks, tmp_path / "many", 40)
    ts.run(many, tmp_path / "cpu.zarr", client=client, device="cpu", progress=False)
    summary = ts.run(many, tmp_path / "mixed.zarr", dashboard="0", progress=False)
    assert set(summary.devices) == {gpu.name, "CPU"}
    assert contents(tmp_path / "mixed.zarr") == contents(tmp_path / "cpu.zarr")
