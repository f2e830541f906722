"""The GPU equals the CPU to the bit."""

import signal

import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.backend.devices import CPU, choose_device
from gpu_topsig.errors import InputError
from gpu_topsig.gait.alignment import align
from gpu_topsig.gait.cropping import crop
from gpu_topsig.sweep.cluster import connect
from gpu_topsig.topology.cubical.engines import find_barcodes
from gpu_topsig.topology.cubical.stacks import pack, pack_frames
from tests.support.sweeping import contents, write_blobs
from tests.support.volumes import assert_same_barcodes, nested_shells, random_volumes

pytestmark = pytest.mark.gpu


@pytest.fixture
def gpu():
    return choose_device("gpu")


@pytest.fixture
def is_emulated(pytestconfig):
    """The emulator is slow, and needs no crowd of jobs to vary the order in which lanes run."""
    return pytestconfig.getoption("--emulate-gpu")


@pytest.mark.parametrize("solid", [False, True])
def test_barcodes(gpu, walk, solid, is_emulated):
    noise = np.random.default_rng(0).random((70, 30, 40)) < 0.88
    volumes = random_volumes(0, 64 if is_emulated else 2000)
    stacks = [*volumes, nested_shells(2), ts.align(walk), noise, np.zeros((3, 3, 3), bool)]
    assert_same_barcodes(find_barcodes(pack(stacks, gpu), solid=solid), find_barcodes(pack(stacks, CPU), solid=solid))


@pytest.mark.parametrize("solid", [False, True])
def test_barcodes_by_gudhi(gpu, walk, solid):
    stacks = [*random_volumes(0, 16), nested_shells(2), ts.align(walk, height=32), np.zeros((3, 3, 3), bool)]
    on_gpu = find_barcodes(pack(stacks, gpu), engine="gudhi", solid=solid)
    assert_same_barcodes(on_gpu, find_barcodes(pack(stacks, CPU), solid=solid))


@pytest.mark.parametrize("voxels", ["points", "cubes"])
def test_transforms_of_shapes(gpu, voxels):
    rng = np.random.default_rng(1)
    directions = [*rng.normal(size=(4, 3)), [0, 1, -1]]
    masks = [rng.random(shape) < 0.7 for shape in [(70, 6, 5), (4, 12, 13)]]
    options = {"voxels": voxels, "spacing": [0.7, 1, 1.3]}
    on_cpu = ts.pht(masks, directions, device="cpu", **options)
    np.testing.assert_equal(ts.pht([masks[0], gpu.upload(masks[1])], directions, device="gpu", **options), on_cpu)
    curves = [ts.ect(gpu.upload(masks[0][:, 0]), 3, range(-9, 9), voxels=voxels, device=one) for one in ("gpu", "cpu")]
    np.testing.assert_array_equal(*curves)


def test_planes_that_lean_in_time(gpu):
    stacks = [*random_volumes(0, 2), np.zeros((3, 3, 3), bool)]
    assert_same_barcodes(*(find_barcodes(pack(stacks, device), ["end", "2:-1:1"]) for device in (gpu, CPU)))


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(("height", "part"), [(128, "body"), (50, "legs"), (300, "body")])
def test_alignment(gpu, walk, height, part, mirrored):
    masks = crop(np.concatenate([walk] * 3).repeat(3, axis=2)).masks
    on_cpu, on_gpu = (
        align(masks, np.array([mirrored]), device, height=height, part=part, scale="sequence").stacks
        for device in (CPU, gpu)
    )
    np.testing.assert_array_equal(on_gpu.words.get(), on_cpu.words)


@pytest.mark.parametrize("rows", [20_000, 40_000])
def test_the_tallest_figures_are_aligned_without_overflow(gpu, rows):
    frames = np.zeros((2, rows + 2, 42), bool)
    frames[:, 1:-1, 1:21] = frames[:, rows * 9 // 10 : -1, 1:41] = True  # an L
    masks = crop(frames).masks
    on_cpu, on_gpu = (
        align(masks, np.array([False]), device, height=4096, part="body", scale="frame").stacks for device in (CPU, gpu)
    )
    np.testing.assert_array_equal(on_gpu.words.get(), on_cpu.words)
    widths = on_cpu.unpack(0)[0].sum(axis=1)
    assert (widths[:3680] == widths[0]).all()
    assert (widths[3695:] > widths[0]).all()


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


@pytest.mark.parametrize("foreground", [np.uint8(1), np.uint8(255), np.int64(1), np.float32(1)])
def test_device_arrays_of_numbers(gpu, foreground):
    stacks = random_volumes(5, 3)
    numbers = [gpu.upload(stack * foreground) for stack in stacks]
    np.testing.assert_array_equal(ts.signatures(numbers, device="gpu"), ts.signatures(stacks, device="cpu"))


def test_bad_input_is_not_the_cards_fault(gpu):
    with pytest.raises(InputError, match=r"must be binary, but holds \[0, 1, 2, 3\]"):
        ts.signatures([gpu.xp.arange(8).reshape(2, 2, 2)], device="gpu")
    assert choose_device("gpu") is gpu


def test_an_array_past_2_gib_runs_the_build_that_was_checked(gpu):
    from gpu_topsig.backend.cuda import bind

    stack = gpu.upload(np.ones((1, 1, 1), bool))
    pack([stack], gpu)
    builds = len(bind(pack_frames)._cached_codes)
    words = gpu.xp.zeros(2**28 + 1, np.uint64)
    gpu.launch(pack_frames, 1, 32, gpu.upload(np.array([stack.data.ptr, 5, 1, 1])), words)
    assert words[:7].get().tolist() == [0, 0, 0, 0, 0, 1, 0]
    assert len(bind(pack_frames)._cached_codes) == builds


def test_running_out_of_device_memory_splits_the_batch(gpu, walk, is_emulated):
    count, room = (8, 4 << 20) if is_emulated else (400, 40 << 20)
    stacks = [gpu.xp.asarray(ts.align(walk))] * count
    pool = gpu.xp.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + room)
    try:
        assert (ts.signatures(stacks, device="gpu", threads=1) == ts.signatures(stacks[:1], device="cpu")).all()
    finally:
        pool.set_limit(0)


def test_a_sweep_on_a_local_cuda_cluster(gpu, walks, tmp_path):
    grid = {"height": 24, "windows": [8, 24], "progress": False}
    ts.run(walks, tmp_path / "cpu.zarr", device="cpu", **grid)
    with connect("gpu", workers=1, scheduler=None, dashboard="0", decoding=True) as client:
        assert set(client.run(signal.getsignal, signal.SIGINT).values()) == {signal.SIG_IGN}  # from our preload
        for engine in ("fast", "gudhi"):
            summary = ts.run(walks, tmp_path / f"{engine}.zarr", device="gpu", engine=engine, client=client, **grid)
            assert summary.devices == [gpu.name]
            assert contents(tmp_path / f"{engine}.zarr") == contents(tmp_path / "cpu.zarr")


def test_cpu_and_gpu_workers_both_compute(gpu, tmp_path):
    many = write_blobs(tmp_path / "many", 100)
    ts.run(many, tmp_path / "cpu.zarr", height=14, device="cpu", progress=False)
    summary = ts.run(many, tmp_path / "mixed.zarr", height=14, dashboard="0", progress=False)
    assert set(summary.devices) == {gpu.name, "CPU"}
    assert contents(tmp_path / "mixed.zarr") == contents(tmp_path / "cpu.zarr")
