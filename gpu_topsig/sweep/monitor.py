"""What the Dask dashboard shows of a sweep."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Worker

RATE_SECONDS = 10  # the rate is an average over this long
EXTENSION = "topsig"  # where a worker keeps its counts

_counts: ContextVar[Counts | None] = ContextVar("counts", default=None)  # None in a sweep that has no cluster


class Counts:
    """One worker's counts for the current sweep. They are columns on the dashboard's Workers page."""

    def __init__(self, sweep_id: str) -> None:
        self.sweep_id = sweep_id
        self.started = time.monotonic()
        self.done = 0
        self.failed = 0
        self.recent: deque[tuple[float, int]] = deque(maxlen=1000)  # when each batch ended, and its size

    def add(self, done: int, failed: int) -> None:
        """Count a batch that has just ended."""
        self.done += done
        self.failed += failed
        self.recent.append((time.monotonic(), done))

    def rate(self) -> float:
        """Sequences a second, of late."""
        now = time.monotonic()
        since = max(self.started, now - RATE_SECONDS)
        batches = tuple(self.recent)  # a copy, as a task's thread may add to it
        done = sum(size for ended, size in batches if ended > since)
        return round(done / max(now - since, 1), 1)


def start_counting(worker: Worker, sweep_id: str) -> None:
    """Give a worker counts that start from zero, unless it has this sweep's already."""
    current = worker.extensions.get(EXTENSION)
    if current is not None and current.sweep_id == sweep_id:
        return
    counts = Counts(sweep_id)
    worker.extensions[EXTENSION] = counts
    worker.metrics["sequences done"] = lambda _: counts.done
    worker.metrics["sequences failed"] = lambda _: counts.failed
    worker.metrics["sequences per second"] = lambda _: counts.rate()


@contextmanager
def watched_on(worker: Worker) -> Iterator[None]:
    """Meanwhile, what this thread counts and times goes to the worker's part of the dashboard."""
    token = _counts.set(worker.extensions[EXTENSION])
    try:
        yield
    finally:
        _counts.reset(token)


def count_sequences(done: int, failed: int) -> None:
    """Add to the counts of the worker that runs this task, if one does."""
    counts = _counts.get()
    if counts:
        counts.add(done, failed)


def warn_client(message: str) -> None:
    """Warn the user from a task. A worker's own warnings go to its log, which the user may never see."""
    from distributed import warn

    warn(message)


def stage(name: str) -> AbstractContextManager[object]:
    """Time a part of a worker's task for the dashboard's fine performance metrics."""
    if not _counts.get():
        return nullcontext()
    from distributed.metrics import context_meter

    return context_meter.meter(name)
