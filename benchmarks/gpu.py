"""The GPU: stacks already on the device, and whole sweeps beside the host's cores alone."""

import shutil
from collections.abc import Iterator

import numpy as np
import psutil
from distributed import Client

import gpu_topsig as ts
from benchmarks.engine import kernel_seconds
from benchmarks.measure import Finding, best_seconds
from benchmarks.sweeps import local_cluster, sweep_seconds
from benchmarks.workload import Workload, packed_stacks, read_masks
from gpu_topsig.backend.devices import Device, Gpu, choose_device, cpu_count
from gpu_topsig.backend.primitives import Array
from gpu_topsig.gait.signatures import count_in_windows
from gpu_topsig.topology.cubical.engines import find_barcodes

ON_DEVICE = 8192


def gpu_engine(work: Workload) -> Iterator[Finding]:
    """Time signatures of stacks that are in memory, and then give the card's memory back."""
    gpu = choose_device("gpu")
    yield from _stacks_on_device(work, gpu)
    gpu.xp.get_default_memory_pool().free_all_blocks()


def gpu_sweeps(work: Workload) -> Iterator[Finding]:
    """Time sweeps from masks and from PNG folders."""
    masks = work.many_masks
    images = work.images
    cores = f"{cpu_count()} cores"
    with local_cluster("cpu", decoding=True) as client:
        masks_on_cores = work.large / sweep_seconds(work, masks, client, repeats=2)
        images_on_cores = work.small / sweep_seconds(work, images, client, repeats=2)
    with local_cluster("gpu", workers=1, decoding=False) as client:
        rate = work.large / sweep_seconds(work, masks, client, device="gpu")
        yield Finding(f"{work.large:,} from masks, device gpu", rate, "seq/s", cores, masks_on_cores)
        yield from _gudhi_engine(work, client)
    with local_cluster("gpu", workers=1, decoding=True) as client:
        for device in ("gpu", "auto"):
            rate = work.small / sweep_seconds(work, images, client, device=device)
            yield Finding(f"{work.small:,} from PNG folders, device {device}", rate, "seq/s", cores, images_on_cores)


def _stacks_on_device(work: Workload, gpu: Device) -> Iterator[Finding]:
    packed = packed_stacks(read_masks(work.many_masks, ON_DEVICE), gpu)
    count = len(packed)
    on_device = [gpu.xp.ascontiguousarray(packed.unpack(index)) for index in range(count)]
    on_host = [stack.get() for stack in on_device]
    np.testing.assert_array_equal(ts.signatures(on_device), ts.signatures(on_host, device="cpu"))

    on_cores = count / best_seconds(lambda: ts.signatures(on_host, device="cpu"), 2)
    calls = {
        "packed stacks on the device to bars and signatures": lambda: count_in_windows(find_barcodes(packed), [24]),
        "ts.signatures, CuPy stacks": lambda: ts.signatures(on_device),
        "ts.signatures, NumPy stacks": lambda: ts.signatures(on_host),
    }
    pool = gpu.xp.get_default_memory_pool()
    for what, call in calls.items():
        pool.free_all_blocks()
        yield Finding(what, count / best_seconds(call, 5), "stacks/s", f"{cpu_count()} cores", on_cores)
    yield from _by_kernel(on_device, gpu)
    yield Finding("ts.signatures, one CuPy stack", 1e3 * best_seconds(lambda: ts.signatures(on_device[:1]), 5), "ms")
    yield Finding("device memory left in CuPy's pool", pool.free_bytes() / 1e9, "GB")


def _by_kernel(stacks: list[Array], gpu: Device) -> Iterator[Finding]:
    ts.signatures(stacks, threads=1)  # fills the memory pool
    totals = kernel_seconds(Gpu, lambda: ts.signatures(stacks, threads=1), wait=gpu.xp.cuda.Device().synchronize)
    for name, seconds in totals.items():
        yield Finding(f"  kernel {name}", 1e6 * seconds / len(stacks), "us/stack")


def _gudhi_engine(work: Workload, client: Client) -> Iterator[Finding]:
    """Sweep one subject for each core with each engine, and check that they agree."""
    few = work.folder / "few"
    for subject in sorted(work.images.glob("[0-9]*"))[: cpu_count()]:
        shutil.copytree(subject, few / subject.name, dirs_exist_ok=True)

    store = work.fresh_store()
    ts.run(few, store, client=client, device="gpu", engine="fast", progress=False)
    expected = ts.open_store(store).dataset()["signature"].values

    store = work.fresh_store()
    psutil.cpu_percent()  # the next call measures from here
    summary = ts.run(few, store, client=client, device="gpu", engine="gudhi", progress=False)
    busy = psutil.cpu_percent()
    np.testing.assert_array_equal(ts.open_store(store).dataset()["signature"].values, expected)
    yield Finding(f"{summary.computed} with the gudhi engine, one GPU", summary.computed / summary.seconds, "seq/s")
    yield Finding("  host cores busy", busy, "%")
