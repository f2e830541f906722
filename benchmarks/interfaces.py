"""What the commands and the store add to the work itself, for the small jobs that people wait for."""

import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import gpu_topsig as ts
from benchmarks.engine import run_python
from benchmarks.measure import Finding, best_seconds, timed
from benchmarks.workload import Workload, aligned, read_masks
from gpu_topsig.backend.devices import cpu_count
from gpu_topsig.gait import reader

FEW_WALKS = 10
COMPUTED_WALKS = 100


def interfaces(work: Workload) -> Iterator[Finding]:
    """Time small runs, reruns, a first run, reading barcodes, and a data set of pickles."""
    with TemporaryDirectory() as folder:
        walks = _few_walks(work, Path(folder))
        warm = min(_fresh_run(work, walks) for _ in range(4))
        yield Finding(f"topsig run, {FEW_WALKS} walks", warm, "s", "topsig info", _info(work))
        yield _rerun(work, walks)
        yield from _first_runs(work, walks, warm)
    _fresh_run(work, work.images)
    yield _rerun(work, work.images)
    yield from _barcodes(work, work.masks, work.small)
    yield from _barcodes(work, work.many_masks, work.large)
    if work.data and (work.data / "casia-b").exists():
        yield from _pickles(work, work.data / "casia-b")


def _few_walks(work: Workload, folder: Path) -> Path:
    for number, source in enumerate(reader.find(str(work.walks))[:FEW_WALKS]):
        shutil.copytree(source.path, folder / "walks" / str(number))
    return folder / "walks"


def _topsig_seconds(*arguments: object, repeats: int = 3) -> float:
    return best_seconds(partial(run_python, "-m", "gpu_topsig", *map(str, arguments)), repeats)


def _fresh_run(work: Workload, source: Path, *options: object) -> float:
    return _topsig_seconds("run", source, work.fresh_store(), *options, repeats=1)


def _info(work: Workload) -> float:
    return _topsig_seconds("info", work.store)


def _rerun(work: Workload, source: Path) -> Finding:
    """The store must have been filled from `source`."""
    hashes, listing = timed(lambda: [reader.list_files(one).listing_hash() for one in reader.find(str(source))])
    seconds = _topsig_seconds("run", source, work.store)
    return Finding(
        f"nothing to do for {len(hashes):,}, less the listing", seconds - listing, "s", "topsig info", _info(work)
    )


def _first_runs(work: Workload, walks: Path, warm: float) -> Iterator[Finding]:
    def uncompiled(*options: object) -> float:
        with TemporaryDirectory() as cache, patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
            return _fresh_run(work, walks, *options)

    alone = uncompiled()
    yield Finding("the first run after installing", alone, "s", "a later run", warm)
    workers = cpu_count()
    yield Finding(f"  with {workers} workers", uncompiled("--workers", workers, "--dashboard", 0), "s", "none", alone)


def _barcodes(work: Workload, masks: Path, count: int) -> Iterator[Finding]:
    stacks = aligned(read_masks(masks, COMPUTED_WALKS))
    computing = 1000 * best_seconds(lambda: [ts.barcodes(stack, device="cpu") for stack in stacks]) / len(stacks)
    ts.run(masks, work.fresh_store(), progress=False)
    store = ts.open_store(work.store)
    ids = store.table().query("status == 'ok'").index.tolist()

    def one_by_one() -> None:
        for id in ids:
            store.barcodes(id)

    reading = 1000 * best_seconds(one_by_one, 1) / len(ids)
    yield Finding(f"store.barcodes(id), through {count:,} in order", reading, "ms", "ts.barcodes", computing)
    some = ids[::-10]
    listed = 1000 * best_seconds(lambda: store.barcodes(some), 1) / len(some)
    yield Finding("  a list of every tenth, backwards", listed, "ms", "ts.barcodes", computing)


def _pickles(work: Workload, source: Path) -> Iterator[Finding]:
    first = _fresh_run(work, source, "--device", "cpu")
    seconds = _fresh_run(work, source, "--device", "cpu")
    count = len(ts.open_store(work.store).table())
    with TemporaryDirectory() as folder:
        masks = Path(folder, "masks.zarr")
        in_two_steps = _topsig_seconds("ingest", source, masks, repeats=1) + _fresh_run(work, masks, "--device", "cpu")
    yield Finding(f"topsig run, {count:,} pickles of CASIA-B", seconds, "s", "ingest, then run", in_two_steps)
    yield Finding("  the first time, with the files perhaps not in the cache", first, "s", "the second", seconds)
