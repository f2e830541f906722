"""The GPU: stacks already on the device, and whole sweeps beside the host's cores alone."""

import shutil
from collections.abc import Iterator

import numpy as np
import psutil

import gpu_topsig as ts
from benchmarks.engine import kernel_seconds
from benchmarks.measure import Finding, best_seconds
from benchmarks.sweeps import sweep_seconds
from benchmarks.workload import Workload, read_masks
from gpu_topsig.backend.devices import Device, Gpu, choose_device, cpu_count
from gpu_topsig.gait.alignment import align
from gpu_topsig.gait.windows import count_in_windows
from gpu_topsig.sweep.cluster import connect
from gpu_topsig.topology.cubical.engines import find_barcodes

ON_DEVICE = 8192


def gpu_engine(work: Workload) -> Iterator[Finding]:
    gpu = choose_device("gpu")
    yield from _stacks_on_device(work, gpu)
    gpu.xp.get_default_memory_pool().free_all_blocks()


def _stacks_on_device(work: Workload, gpu: Device) -> Iterator[Finding]:
    wait = gpu.xp.cuda.Device().synchronize
    masks = read_masks(work.many_masks, ON_DEVICE)
    count, packed = len(masks), align(masks, np.zeros(len(masks), bool), 128, "body", gpu)
    on_device = [gpu.xp.ascontiguousarray(packed.unpack(index)) for index in range(count)]
    on_host = [stack.get() for stack in on_device]
    np.testing.assert_array_equal(ts.signatures(on_device), ts.signatures(on_host, device="cpu"))

    cores = count / best_seconds(lambda: ts.signatures(on_host, device="cpu"), 2)
    calls = {
        "packed stacks on the device to bars and signatures": lambda: count_in_windows(find_barcodes(packed), [24]),
        "ts.signatures, CuPy stacks": lambda: ts.signatures(on_device),
        "ts.signatures, NumPy stacks": lambda: ts.signatures(on_host),
    }
    for what, call in calls.items():
        gpu.xp.get_default_memory_pool().free_all_blocks()
        yield Finding(what, count / best_seconds(call, 5), "stacks/s", f"{cpu_count()} cores", cores)
    ts.signatures(on_device, threads=1)  # fills the memory pool
    for name, seconds in kernel_seconds(Gpu, lambda: ts.signatures(on_device, threads=1), wait).items():
        yield Finding(f"  kernel {name}", 1e6 * seconds / count, "us/stack")
    yield Finding("ts.signatures, one CuPy stack", 1e3 * best_seconds(lambda: ts.signatures(on_device[:1]), 5), "ms")
    yield Finding("device memory left in CuPy's pool", gpu.xp.get_default_memory_pool().free_bytes() / 1e9, "GB")


def gpu_sweeps(work: Workload) -> Iterator[Finding]:
    sources = {"masks": (work.many_masks, work.large), "PNG folders": (work.images, work.small)}
    with connect("cpu", None, None, "0", decoding=True) as client:
        cores = {what: count / sweep_seconds(work, path, client, 2) for what, (path, count) in sources.items()}
    for what, (path, count) in sources.items():
        with connect("gpu", 1, None, "0", decoding=what != "masks") as client:
            for device in ("gpu",) if what == "masks" else ("gpu", "auto"):
                rate = count / sweep_seconds(work, path, client, device=device)
                yield Finding(
                    f"{count:,} from {what}, device {device}", rate, "seq/s", f"{cpu_count()} cores", cores[what]
                )
            if what == "masks":
                yield from _gudhi_engine(work, client)


def _gudhi_engine(work: Workload, client: object) -> Iterator[Finding]:
    few = work.folder / "few"
    for subject in sorted(work.images.glob("[0-9]*"))[: cpu_count()]:
        shutil.copytree(subject, few / subject.name, dirs_exist_ok=True)
    signatures = []
    for engine in ("fast", "gudhi"):
        psutil.cpu_percent()
        summary = ts.run(few, store := work.fresh_store(), client=client, device="gpu", engine=engine, progress=False)
        busy = psutil.cpu_percent()
        signatures.append(ts.open_store(store).dataset()["signature"].values)
    np.testing.assert_array_equal(*signatures)
    yield Finding(f"{summary.computed} with the gudhi engine, one GPU", summary.computed / summary.seconds, "seq/s")
    yield Finding("  host cores busy", busy, "%")
