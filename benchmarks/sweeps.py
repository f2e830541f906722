"""Sweeps on the CPU, through a running cluster and through the command."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
from distributed import Client

import gpu_topsig as ts
from benchmarks.measure import Finding, best_seconds, memory_trace
from benchmarks.workload import Workload, aligned, read_masks
from gpu_topsig.backend.devices import cpu_count
from gpu_topsig.gait.readers import silhouettes
from gpu_topsig.sweep.cluster import connect


def sweep_seconds(work: Workload, source: Path, client: Client, repeats: int = 3, **options: Any) -> float:
    """Into a new store each time, on a cluster that is already running."""
    options = {"device": "cpu", "progress": False, "client": client} | options
    return min(ts.run(source, work.fresh_store(), **options).seconds for _ in range(repeats))


def sweeps(work: Workload) -> Iterator[Finding]:
    cores, count, masks, many_masks = cpu_count(), work.small, work.masks, work.many_masks
    stacks = aligned(read_masks(masks))
    in_memory = best_seconds(lambda: ts.signatures(stacks, device="cpu"))
    stacks.clear()
    with connect("cpu", cores, None, "0", decoding=True) as client:
        sweep_seconds(work, work.walks, client, 1)
        from_masks = sweep_seconds(work, masks, client)
        yield Finding(f"{count:,} from masks, {cores} workers", from_masks, "s", "ts.signatures", in_memory)
        grid = sweep_seconds(work, masks, client, windows=[8, 12, 16, 20, 24, 28, 32, 48])
        yield Finding("  with 8 values of windows", grid, "s", "one value", from_masks)
        added = ts.run(masks, work.folder / "signatures.zarr", client=client, progress=False, windows=10).seconds
        yield Finding("  adding a ninth to that store", added, "s", "one value", from_masks)
        yield from _memory(work, client, masks, many_masks)
        yield from _from_images(work, client)
    scaling = []
    for workers in (1, 2):
        with connect("cpu", workers, None, "0", decoding=False) as client:
            scaling.append(count / sweep_seconds(work, masks, client, 4))
    yield Finding(f"{count:,} from masks, two workers", scaling[1], "seq/s", "one worker", scaling[0])
    for source, what in ((work.walks, "the given walks"), (masks, f"{count:,} from masks")):
        command = [sys.executable, "-m", "gpu_topsig", "run", source, work.fresh_store(), "--device", "cpu"]
        seconds = best_seconds(lambda c=command: subprocess.run(c, capture_output=True, check=True), 1)
        yield Finding(f"topsig run, {what}, start-up included", seconds, "s")


def _decode(folders: list[str]) -> None:
    for folder in folders:
        for entry in os.scandir(folder):
            cv2.imread(entry.path, cv2.IMREAD_GRAYSCALE)


def _from_images(work: Workload, client: Client) -> Iterator[Finding]:
    folders = [source.path for source in silhouettes.find(str(work.images))]
    shares = [folders[start : start + 25] for start in range(0, len(folders), 25)]
    decoding = best_seconds(lambda: client.gather(client.map(_decode, shares, pure=False)), 2)
    first = sweep_seconds(work, work.images, client, 2)
    yield Finding(f"{work.small:,} from PNG folders", first, "s", "OpenCV decoding alone", decoding)
    reruns = [ts.run(work.images, work.folder / "signatures.zarr", client=client, progress=False) for _ in range(3)]
    again = min(rerun.seconds - rerun.startup_seconds for rerun in reruns)
    yield Finding("  again, with nothing to do", again, "s", "the first run", first)


def _memory(work: Workload, client: Client, few: Path, many: Path) -> Iterator[Finding]:
    pids, found = list(client.run(os.getpid).values()), []
    for source in (few, many):
        with memory_trace(pids) as trace:
            seconds = sweep_seconds(work, source, client, 1)
        found.append((max(trace), seconds))
    (few_peak, few_seconds), (many_peak, many_seconds) = found
    yield Finding(
        f"{work.large:,} from masks",
        work.large / many_seconds,
        "seq/s",
        f"{work.small:,}",
        work.small / few_seconds,
    )
    yield Finding("  peak memory of a worker", many_peak, "MB", f"{work.small:,}", few_peak)


def scale(work: Workload) -> Iterator[Finding]:
    """Ten times the sequences, so small that planning and scheduling are most of the work."""
    counts, found = (5 * work.small, 50 * work.small), []
    sources = [work.tiny_sequences(count) for count in counts]
    with connect("cpu", None, None, "0", decoding=True) as client:
        sweep_seconds(work, sources[0], client, 1, height=16)
        for count, source in zip(counts, sources, strict=True):
            _evict(source)
            with memory_trace([os.getpid()]) as trace:
                seconds = sweep_seconds(work, source, client, 1, height=16)
            found.append((count / seconds, max(trace), max(trace[len(trace) // 4 : len(trace) // 2]), trace[-20]))
    (few_rate, few_peak, _, _), (rate, peak, early, late) = found
    yield Finding(f"{counts[1]:,} tiny sequences", rate, "seq/s", f"{counts[0]:,}", few_rate)
    yield Finding("  client and scheduler, peak", peak, "MB", f"{counts[0]:,}", few_peak)
    yield Finding("  client and scheduler, near the end", late, "MB", "the second quarter", early)


def _evict(root: Path) -> None:
    """Drop the files from the page cache, or the smaller set alone would be read from memory."""
    for path in root.glob("*/*/*.png"):
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
