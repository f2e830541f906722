"""Sweeps on the CPU, through a running cluster and through the command."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

import cv2
from distributed import Client

import gpu_topsig as ts
from benchmarks.engine import run_python
from benchmarks.measure import SAMPLES_A_SECOND, Finding, best_seconds, memory_trace
from benchmarks.workload import Workload, aligned, read_masks
from gpu_topsig.backend.devices import DeviceChoice, cpu_count
from gpu_topsig.gait import reader
from gpu_topsig.sweep.cluster import connect

FOLDERS_A_TASK = 25
TINY_HEIGHT = 16


def local_cluster(
    device: DeviceChoice, *, workers: int | None = None, decoding: bool
) -> AbstractContextManager[Client]:
    """The cluster that a sweep would start for itself, with its dashboard on any free port."""
    return connect(device, workers=workers, scheduler=None, dashboard="0", decoding=decoding)


def sweep_seconds(
    work: Workload,
    source: Path,
    client: Client,
    *,
    repeats: int = 3,
    device: DeviceChoice = "cpu",
    **parameters: Any,
) -> float:
    """The fastest of a few sweeps, each into a new store, on a cluster that is already running."""
    times = []
    for _ in range(repeats):
        summary = ts.run(source, work.fresh_store(), client=client, device=device, progress=False, **parameters)
        times.append(summary.seconds)
    return min(times)


def sweeps(work: Workload) -> Iterator[Finding]:
    """Time sweeps from masks and from PNG folders."""
    # The inputs are made before the cluster starts, since making them takes every core.
    masks = work.masks
    many_masks = work.many_masks
    in_memory = _seconds_in_memory(masks)
    with local_cluster("cpu", workers=cpu_count(), decoding=True) as client:
        sweep_seconds(work, work.walks, client, repeats=1)  # warms the workers
        yield from _from_masks(work, client, in_memory)
        yield from _memory(work, client, few=masks, many=many_masks)
        yield from _from_images(work, client)
    yield _two_workers(work)
    yield _through_command(work, work.walks, "the given walks")
    yield _through_command(work, masks, f"{work.small:,} from masks")


def scale(work: Workload) -> Iterator[Finding]:
    """Time ten times the sequences, which are so small that planning and scheduling are most of the work."""
    few = 5 * work.small
    many = 10 * few
    few_source = work.tiny_sequences(few)
    many_source = work.tiny_sequences(many)
    with local_cluster("cpu", decoding=True) as client:
        sweep_seconds(work, few_source, client, repeats=1, height=TINY_HEIGHT)  # warms the workers
        _evict(few_source)
        few_seconds, few_trace = _traced_sweep(work, few_source, client, [os.getpid()], height=TINY_HEIGHT)
        _evict(many_source)
        seconds, trace = _traced_sweep(work, many_source, client, [os.getpid()], height=TINY_HEIGHT)

    second_quarter = trace[len(trace) // 4 : len(trace) // 2 + 1]
    last_second = trace[-SAMPLES_A_SECOND:]
    yield Finding(f"{many:,} tiny sequences", many / seconds, "seq/s", f"{few:,}", few / few_seconds)
    yield Finding("  client and scheduler, peak", max(trace), "MB", f"{few:,}", max(few_trace))
    yield Finding(
        "  client and scheduler, near the end", last_second[0], "MB", "the second quarter", max(second_quarter)
    )


def _seconds_in_memory(masks: Path) -> float:
    stacks = aligned(read_masks(masks))
    return best_seconds(lambda: ts.signatures(stacks, device="cpu"))


def _from_masks(work: Workload, client: Client, in_memory: float) -> Iterator[Finding]:
    one_value = sweep_seconds(work, work.masks, client)
    yield Finding(f"{work.small:,} from masks, {cpu_count()} workers", one_value, "s", "ts.signatures", in_memory)
    grid = sweep_seconds(work, work.masks, client, windows=[8, 12, 16, 20, 24, 28, 32, 48])
    yield Finding("  with 8 values of windows", grid, "s", "one value", one_value)
    added = ts.run(work.masks, work.store, client=client, progress=False, windows=10)
    yield Finding("  adding a ninth to that store", added.seconds, "s", "one value", one_value)


def _memory(work: Workload, client: Client, *, few: Path, many: Path) -> Iterator[Finding]:
    worker_pids = list(client.run(os.getpid).values())
    few_seconds, few_trace = _traced_sweep(work, few, client, worker_pids)
    seconds, trace = _traced_sweep(work, many, client, worker_pids)
    baseline = f"{work.small:,}"
    yield Finding(f"{work.large:,} from masks", work.large / seconds, "seq/s", baseline, work.small / few_seconds)
    yield Finding("  peak memory of a worker", max(trace), "MB", baseline, max(few_trace))


def _from_images(work: Workload, client: Client) -> Iterator[Finding]:
    folders = [source.path for source in reader.find(str(work.images))]
    batches = [folders[start : start + FOLDERS_A_TASK] for start in range(0, len(folders), FOLDERS_A_TASK)]
    decoding = best_seconds(lambda: client.gather(client.map(_decode, batches, pure=False)), 2)
    first = sweep_seconds(work, work.images, client, repeats=2)
    yield Finding(f"{work.small:,} from PNG folders", first, "s", "OpenCV decoding alone", decoding)
    reruns = [ts.run(work.images, work.store, client=client, progress=False) for _ in range(3)]
    again = min(rerun.seconds - rerun.startup_seconds for rerun in reruns)
    yield Finding("  again, with nothing to do", again, "s", "the first run", first)


def _two_workers(work: Workload) -> Finding:
    rates = {}
    for workers in (1, 2):
        with local_cluster("cpu", workers=workers, decoding=False) as client:
            rates[workers] = work.small / sweep_seconds(work, work.masks, client, repeats=4)
    return Finding(f"{work.small:,} from masks, two workers", rates[2], "seq/s", "one worker", rates[1])


def _through_command(work: Workload, source: Path, what: str) -> Finding:
    command = partial(run_python, "-m", "gpu_topsig", "run", str(source), str(work.fresh_store()), "--device", "cpu")
    return Finding(f"topsig run, {what}, start-up included", best_seconds(command, 1), "s")


def _traced_sweep(
    work: Workload, source: Path, client: Client, pids: list[int], **parameters: Any
) -> tuple[float, list[float]]:
    """The seconds of one sweep, and the memory of these processes while it ran."""
    with memory_trace(pids) as trace:
        seconds = sweep_seconds(work, source, client, repeats=1, **parameters)
    return seconds, trace


def _decode(folders: list[str]) -> None:
    for folder in folders:
        for entry in os.scandir(folder):
            cv2.imread(entry.path, cv2.IMREAD_GRAYSCALE)


def _evict(root: Path) -> None:
    """Drop the files from the page cache, or the smaller set alone would be read from memory."""
    for path in root.glob("*/*/*.png"):
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
