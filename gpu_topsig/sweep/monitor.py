"""What the Dask dashboard shows of a sweep."""

import time
from collections import deque
from contextlib import AbstractContextManager
from typing import Any

from distributed import get_worker
from distributed.metrics import context_meter

RATE_SECONDS = 10


class Tally:
    """One worker's counts for the current sweep. They are columns on the dashboard's Workers page."""

    def __init__(self, sweep: str) -> None:
        self.sweep, self.started = sweep, time.monotonic()
        self.done = self.failed = 0
        self.recent: deque[tuple[float, int]] = deque(maxlen=1000)

    def add(self, done: int, failed: int) -> None:
        self.done, self.failed = self.done + done, self.failed + failed
        self.recent.append((time.monotonic(), done))

    def rate(self) -> float:
        now = time.monotonic()
        since = max(self.started, now - RATE_SECONDS)
        return round(sum(done for when, done in tuple(self.recent) if when > since) / max(now - since, 1), 1)


def tally_of(worker: Any, sweep: str) -> Tally:
    tally = worker.extensions.get("topsig")
    if tally is None or tally.sweep != sweep:
        tally = worker.extensions["topsig"] = Tally(sweep)
        worker.metrics["sequences done"] = lambda _: tally.done
        worker.metrics["sequences failed"] = lambda _: tally.failed
        worker.metrics["sequences per second"] = lambda _: tally.rate()
    return tally


def count(done: int, failed: int) -> None:
    get_worker().extensions["topsig"].add(done, failed)


def stage(name: str) -> AbstractContextManager[Any]:
    """Times a part of a task for the dashboard's fine performance metrics."""
    return context_meter.meter(name)
