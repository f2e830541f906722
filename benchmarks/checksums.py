"""What a store's checksums cost, as a share of the sweeps that pay for them."""

from collections.abc import Iterator
from pathlib import Path

import gpu_topsig as ts
from benchmarks.measure import Finding, best_seconds
from benchmarks.sweeps import local_cluster
from benchmarks.workload import Workload
from gpu_topsig.backend.devices import cpu_count
from gpu_topsig.store.files import is_whole_chunk
from gpu_topsig.store.repair import damaged_files
from gpu_topsig.store.root import Store


def checksums(work: Workload) -> Iterator[Finding]:
    """Time the checksums of a sweep from masks, which has no decoding to hide them behind."""
    masks = work.masks
    store = work.fresh_store()
    with local_cluster("cpu", workers=cpu_count(), decoding=False) as client:

        def sweep_into(destination: Path) -> float:
            return ts.run(masks, destination, client=client, device="cpu", progress=False).seconds

        sweep_into(store)  # warms the workers
        sweep = min(sweep_into(work.fresh_store()) for _ in range(3))
        rerun = min(sweep_into(store) for _ in range(3))

    chunks = [path.read_bytes() for folder in (masks, store) for path in _chunk_files(folder)]
    summing = best_seconds(lambda: list(map(is_whole_chunk, chunks)))
    yield Finding("Checksums of all chunks read and written, on one core", summing, "s", "the sweep", sweep)
    checking = best_seconds(lambda: damaged_files(Store(store)))
    yield Finding("Checking every file, as a run does first", checking, "s", "the sweep", sweep)
    yield Finding("A rerun over unchanged masks", rerun, "s", "the sweep", sweep)


def _chunk_files(store: Path) -> list[Path]:
    return [path for path in store.rglob("*") if path.is_file() and path.suffix != ".json"]
