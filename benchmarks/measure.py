"""Timing, peak memory, and the table of findings."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import psutil

Result = TypeVar("Result")

SAMPLES_A_SECOND = 20


@dataclass
class Finding:
    """A measurement, and the baseline from the same run that gives it meaning."""

    what: str
    value: float
    unit: str
    baseline: str = ""
    baseline_value: float | None = None

    def __str__(self) -> str:
        decimals = 3 if self.value < 1000 else 0
        line = f"{self.what:<58}{self.value:>12,.{decimals}f} {self.unit:<8}"
        if self.baseline_value is None:
            return line
        ratio = self.value / self.baseline_value
        shown = f"1/{1 / ratio:,.1f}" if ratio < 0.2 else f"{ratio:,.2f}"
        return f"{line}{shown:>10} x {self.baseline} ({self.baseline_value:,.3f})"


def timed(function: Callable[[], Result], repeats: int = 1) -> tuple[Result, float]:
    """What `function` returns, and the seconds of its fastest run."""
    results = []
    seconds = best_seconds(lambda: results.append(function()), repeats)
    return results[0], seconds


def best_seconds(function: Callable[[], object], repeats: int = 3) -> float:
    """The fastest of a few runs, which is the one that other programs disturbed least."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


@contextmanager
def memory_trace(pids: list[int]) -> Iterator[list[float]]:
    """The resident megabytes of the largest of these processes, sampled while the block runs."""
    trace: list[float] = []
    finished = threading.Event()

    def watch() -> None:
        while not trace or not finished.wait(1 / SAMPLES_A_SECOND):
            trace.append(max(psutil.Process(pid).memory_info().rss for pid in pids) / 1e6)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield trace
    finally:
        finished.set()
        watcher.join()
