"""`ts.signatures` on one core: against GUDHI, stage by stage, and as inputs grow."""

import subprocess
import sys
import tracemalloc
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from unittest import mock

import numpy as np

import gpu_topsig as ts
from benchmarks.measure import Finding, best_seconds
from benchmarks.workload import Workload
from gpu_topsig.backend.devices import Device

one_core = partial(ts.signatures, device="cpu", threads=1)


def engine(work: Workload, baseline: Callable[[np.ndarray], np.ndarray]) -> Iterator[Finding]:
    stacks = work.stacks
    sample = [stacks[index] for index in np.random.default_rng(0).permutation(len(stacks))[:8]]
    expected: list[np.ndarray] = []
    plain = 1e3 * best_seconds(lambda: expected.extend(map(baseline, sample)), 1) / len(sample)
    for name, repeats in (("fast", 20), ("gudhi", 1)):
        found: list[np.ndarray] = []
        seconds = best_seconds(lambda n=name, f=found: f.append(one_core(sample, engine=n)), repeats)
        np.testing.assert_array_equal(found[0], expected)
        yield Finding(f"signatures, {name}, 8 walks", 1e3 * seconds / len(sample), "ms/walk", "GUDHI alone", plain)
    singly = best_seconds(lambda: [one_core([stack]) for stack in sample], 20)
    yield Finding(
        "signatures, fast, the same walks one a call",
        1e3 * singly / len(sample),
        "ms/walk",
        "GUDHI alone",
        plain,
    )
    whole = 1e3 * best_seconds(lambda: one_core(stacks)) / len(stacks)
    yield Finding(f"signatures, fast, all {len(stacks)} walks", whole, "ms/walk")
    for name, seconds in kernel_seconds(Device, lambda: one_core(stacks)).items():
        yield Finding(f"  kernel {name}", 1e3 * seconds / len(stacks), "ms/walk")
    yield from _growth(stacks)
    first_call = "import gpu_topsig as ts, numpy; ts.signatures([numpy.ones((2, 2, 2))], device='cpu')"
    for what, arguments in (
        ("new process to first signature", ["-c", first_call]),
        ("topsig --help", ["-m", "gpu_topsig", "--help"]),
    ):
        yield Finding(
            what,
            best_seconds(partial(subprocess.run, [sys.executable, *arguments], capture_output=True, check=True)),
            "s",
        )


def kernel_seconds(
    kind: type[Device], run: Callable[[], object], wait: Callable[[], None] = lambda: None
) -> Counter[str]:
    totals, launch = Counter[str](), kind.launch

    def timed(device: Device, kernel: Callable[..., None], *arguments: object) -> None:
        wait()
        totals[kernel.__name__] += best_seconds(lambda: (launch(device, kernel, *arguments), wait()), 1)

    with mock.patch.object(kind, "launch", timed):
        run()
    return totals


def _growth(stacks: list[np.ndarray]) -> Iterator[Finding]:
    """Ten different walks, one by one and then end to end; and one at two resolutions."""
    width = max(stack.shape[2] for stack in stacks[:10])
    walks = [
        np.pad(s, ((0, 0), (0, 0), ((width - s.shape[2]) // 2, (width - s.shape[2] + 1) // 2))) for s in stacks[:10]
    ]
    larger = [ts.align(walk, height=405, mirror="never") for walk in walks]
    usual = np.mean([_cost(walk) for walk in walks], axis=0)
    grown = {
        "10 times as long": _cost(np.concatenate(walks)),
        "10 times the pixels": np.mean([_cost(w) for w in larger], axis=0),
    }
    for what, cost in grown.items():
        yield Finding(f"one sequence {what}, time", cost[0], "ms", "one walk", usual[0])
        yield Finding(f"one sequence {what}, memory", cost[1], "MB", "one walk", usual[1])


def _cost(stack: np.ndarray) -> tuple[float, float]:
    seconds = best_seconds(lambda: one_core([stack]), 5)
    tracemalloc.start()
    one_core([stack])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return 1e3 * seconds, peak / 1e6
