"""`ts.signatures` on one core: against GUDHI and CubicalRipser, kernel by kernel, and as inputs grow."""

import subprocess
import sys
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple, TypeAlias
from unittest import mock

import numpy as np

import gpu_topsig as ts
from benchmarks.measure import Finding, best_seconds, timed
from benchmarks.workload import Workload
from gpu_topsig.backend.devices import CPU, Device
from gpu_topsig.columns import join
from gpu_topsig.gait.alignment import masks_to_stacks
from gpu_topsig.gait.cropping import crop
from gpu_topsig.gait.method import Gait
from gpu_topsig.gait.parameters import GaitParameters
from gpu_topsig.gait.signatures import barcodes_to_signatures
from gpu_topsig.methods.base import Context
from gpu_topsig.topology.cubical.engines import find_barcodes
from gpu_topsig.topology.cubical.planes import PLANES, directions

Baseline: TypeAlias = Callable[[np.ndarray], np.ndarray]  # from a stack to its signature

FIRST_CALL = "import gpu_topsig as ts, numpy; ts.signatures([numpy.ones((2, 2, 2))], device='cpu')"
LARGER_HEIGHT = 405  # ten times the pixels of the usual 128 rows

one_core = partial(ts.signatures, device="cpu", threads=1)


class Cost(NamedTuple):
    """The time and the peak memory of one signature."""

    milliseconds: float
    megabytes: float


def engine(work: Workload, baseline: Baseline) -> Iterator[Finding]:
    """Time signatures of stacks that are in memory, and the start of a new process."""
    chosen = np.random.default_rng(0).permutation(len(work.stacks))[:8]
    sample = [work.stacks[index] for index in chosen]
    yield from _against_baseline(sample, baseline)
    if find_spec("cripser"):
        yield _against_cubical_ripser(sample)
    else:
        print("CubicalRipser is left out. To compare with it, use `uv run --group benchmarks`.")
    yield _both_signatures(sample)
    yield from _by_kernel(work.stacks)
    yield from _growth(work.stacks[:10])
    yield Finding("new process to first signature", best_seconds(partial(run_python, "-c", FIRST_CALL)), "s")
    yield Finding("topsig --help", best_seconds(partial(run_python, "-m", "gpu_topsig", "--help")), "s")


def run_python(*arguments: str) -> None:
    """Run a new Python process to its end."""
    subprocess.run([sys.executable, *arguments], capture_output=True, check=True)


def kernel_seconds(
    device_type: type[Device], run: Callable[[], object], wait: Callable[[], None] = lambda: None
) -> dict[str, float]:
    """The time that `run` spends in each kernel. `wait` returns once the device is idle."""
    totals: dict[str, float] = defaultdict(float)
    launch = device_type.launch

    def timed_launch(device: Device, kernel: Callable[..., None], jobs: int, lanes: int, *arrays: object) -> None:
        wait()
        start = time.perf_counter()
        launch(device, kernel, jobs, lanes, *arrays)
        wait()
        totals[kernel.__name__] += time.perf_counter() - start

    with mock.patch.object(device_type, "launch", timed_launch):
        run()
    return totals


def _against_baseline(sample: list[np.ndarray], baseline: Baseline) -> Iterator[Finding]:
    expected, baseline_seconds = timed(lambda: [baseline(stack) for stack in sample])

    def finding(what: str, seconds: float) -> Finding:
        return Finding(
            what, 1e3 * seconds / len(sample), "ms/walk", "GUDHI alone", 1e3 * baseline_seconds / len(sample)
        )

    for name, repeats in (("fast", 20), ("gudhi", 1)):
        signatures, seconds = timed(partial(one_core, sample, engine=name), repeats)
        np.testing.assert_array_equal(signatures, expected)
        yield finding(f"signatures, {name}, 8 walks", seconds)
    seconds = best_seconds(lambda: [one_core([stack]) for stack in sample], 20)
    yield finding("signatures, fast, the same walks one a call", seconds)


def _against_cubical_ripser(sample: list[np.ndarray]) -> Finding:
    """The fastest peer. It filters the solid, not the surface, so its bars differ, and only its own calls are timed."""
    import cripser

    peer_seconds = 0.0
    for stack in sample:
        rows, columns = np.indices(stack.shape[1:])
        for rightward, upward, _later in directions(PLANES):
            # It skips infinite voxels, which makes it several times faster than a large number would.
            levels = np.where(stack, rightward * columns - upward * rows, np.inf)
            peer_seconds += best_seconds(partial(cripser.compute_ph, levels, maxdim=1))
    seconds = best_seconds(partial(one_core, sample), 20)
    to_milliseconds = 1e3 / len(sample)
    peer = "CubicalRipser on the solid"
    return Finding("signatures, fast", seconds * to_milliseconds, "ms/walk", peer, peer_seconds * to_milliseconds)


def _both_signatures(sample: list[np.ndarray]) -> Finding:
    """What a sweep computes from masks, beside the same steps for the papers' signature alone."""
    masks = join([crop(stack).columns() for stack in sample])
    parameters = GaitParameters()
    context = Context(device=CPU)

    def papers_alone() -> None:
        stacks, _grid = masks_to_stacks(masks, parameters, CPU)
        barcodes = find_barcodes(stacks, parameters.planes)
        barcodes_to_signatures(barcodes, [parameters])

    both = partial(Gait().compute, masks, [parameters], context)
    both_milliseconds, alone_milliseconds = (1e3 * best_seconds(run, 20) / len(sample) for run in (both, papers_alone))
    return Finding("masks to both signatures", both_milliseconds, "ms/walk", "the papers' alone", alone_milliseconds)


def _by_kernel(stacks: list[np.ndarray]) -> Iterator[Finding]:
    run = partial(one_core, stacks)
    yield Finding(f"signatures, fast, all {len(stacks)} walks", 1e3 * best_seconds(run) / len(stacks), "ms/walk")
    for name, seconds in kernel_seconds(Device, run).items():
        yield Finding(f"  kernel {name}", 1e3 * seconds / len(stacks), "ms/walk")


def _growth(stacks: list[np.ndarray]) -> Iterator[Finding]:
    """Ten different walks: one by one, then end to end, and then one by one at a higher resolution."""
    width = max(stack.shape[2] for stack in stacks)
    walks = [_widened(stack, width) for stack in stacks]
    larger = [ts.align(walk, height=LARGER_HEIGHT, mirror="never") for walk in walks]
    usual = _mean_cost(walks)
    grown = {"10 times as long": _cost(np.concatenate(walks)), "10 times the pixels": _mean_cost(larger)}
    for what, cost in grown.items():
        yield Finding(f"one sequence {what}, time", cost.milliseconds, "ms", "one walk", usual.milliseconds)
        yield Finding(f"one sequence {what}, memory", cost.megabytes, "MB", "one walk", usual.megabytes)


def _widened(stack: np.ndarray, width: int) -> np.ndarray:
    extra = width - stack.shape[2]
    left = extra // 2
    return np.pad(stack, ((0, 0), (0, 0), (left, extra - left)))


def _mean_cost(stacks: list[np.ndarray]) -> Cost:
    return Cost(*np.mean([_cost(stack) for stack in stacks], axis=0))


def _cost(stack: np.ndarray) -> Cost:
    seconds = best_seconds(lambda: one_core([stack]), 5)
    tracemalloc.start()
    one_core([stack])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return Cost(1e3 * seconds, peak / 1e6)
