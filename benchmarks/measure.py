"""Timing, peak memory, and the table of findings."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psutil


@dataclass
class Finding:
    """A measurement, and the baseline from the same run that gives it meaning."""

    what: str
    value: float
    unit: str
    baseline: str = ""
    baseline_value: float | None = None

    def __str__(self) -> str:
        line = f"{self.what:<58}{self.value:>12,.{3 if self.value < 1000 else 0}f} {self.unit:<8}"
        if self.baseline_value is None:
            return line
        ratio = self.value / self.baseline_value
        shown = f"1/{1 / ratio:,.1f}" if ratio < 0.2 else f"{ratio:,.2f}"
        return f"{line}{shown:>10} x {self.baseline} ({self.baseline_value:,.3f})"


def best_seconds(function: Callable[[], Any], repeats: int = 3) -> float:
    """The fastest of a few runs, which is the one that other programs disturbed least."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


@contextmanager
def peak_megabytes(pids: list[int]) -> Iterator[dict[int, float]]:
    """The greatest resident memory of each process while the block runs."""
    peaks, finished = dict.fromkeys(pids, 0.0), threading.Event()

    def watch() -> None:
        while True:
            for pid in pids:
                with suppress(psutil.NoSuchProcess):
                    peaks[pid] = max(peaks[pid], psutil.Process(pid).memory_info().rss / 1e6)
            if finished.wait(0.05):
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        finished.set()
        watcher.join()
