"""Feeds batches to a cluster a few at a time, so that neither client nor scheduler grows with the sweep.

Results stay on the workers until a `write` task stores them. A block of rows has one writer at a time.
"""

import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from dask.utils import key_split
from distributed import Future, KilledWorker, as_completed, wait

from gpu_topsig.store.layout import FAILED
from gpu_topsig.store.lease import Lease
from gpu_topsig.store.table import BLOCK
from gpu_topsig.sweep import tasks
from gpu_topsig.sweep.inputs import Inputs, Loaded
from gpu_topsig.sweep.plan import FamilyPlan
from gpu_topsig.sweep.workers import Workers

BATCH_SECONDS = 4.0  # from submission to result, which includes waiting behind one other batch
FLUSH_SECONDS = 10.0  # the most finished work that a crash can lose
STOP_SECONDS = 2.0
BATCH_BYTES, GPU_BATCH_BYTES = 24 << 20, 96 << 20  # of loaded input; it takes a thousand walks to fill a GPU


@dataclass(frozen=True)
class Job:
    """Families that read their inputs alike, and so share the reading."""

    url: str
    lease: Lease
    inputs: Inputs
    positions: np.ndarray
    plans: Sequence[FamilyPlan]
    engine: str
    device: str

    @property
    def rows(self) -> np.ndarray:
        return np.flatnonzero(np.any([plan.compute for plan in self.plans], axis=0))


@dataclass
class _Block:
    unfinished: int
    finished: list[tuple[np.ndarray, Future]] = field(default_factory=list)
    writing: bool = False
    flushed: float = field(default_factory=time.monotonic)


class Schedule:
    def __init__(self, workers: Workers, job: Job, advance: Callable[[int], None]) -> None:
        self.workers, self.job, self.advance = workers, job, advance
        rows = job.rows
        self.waiting = deque(np.split(rows, np.flatnonzero(np.diff(rows // BLOCK)) + 1) if len(rows) else [])
        self.unsent = len(rows)
        self.blocks = {int(piece[0]) // BLOCK: _Block(len(piece)) for piece in self.waiting}
        self.suspects: deque[np.ndarray] = deque()
        self.running: dict[Future, Callable[[Future], None]] = {}
        self.completions = as_completed(loop=workers.client.loop)
        self.batch_rows, self.batches_running = max(4, job.inputs.grain) if job.engine == "fast" else 1, 0
        self.most_rows = min(BLOCK, job.inputs.most_rows(GPU_BATCH_BYTES if workers.has_gpu else BATCH_BYTES))
        self.threads, self.counted = workers.threads(), time.monotonic()
        self.devices = Counter[str]()

    def run(self) -> Counter[str]:
        """Returns how many results each kind of device computed."""
        try:
            self._top_up()
            for future in self.completions:
                self.running.pop(future)(future)
                self._top_up()
        finally:
            self._stand_down()
        return self.devices

    def _stand_down(self) -> None:
        """After an error or Ctrl-C, let the writes in hand finish, and drop the rest."""
        if self.running and self.workers.client.status == "running":
            writes = [future for future in self.running if key_split(future.key) == tasks.write.__name__]
            with suppress(Exception), self.workers.client.as_current():
                wait(writes, timeout=STOP_SECONDS)
            self.workers.client.cancel(list(self.running))

    def _top_up(self) -> None:
        if time.monotonic() > self.counted + BATCH_SECONDS:  # workers come and go
            self.threads, self.counted = self.workers.threads(), time.monotonic()
        while self.waiting and self.batches_running < 2 * self.threads:
            self._start(self._next_batch())
        if self.suspects and not self.running:
            self._start(self.suspects.popleft(), alone=True)

    def _next_batch(self) -> np.ndarray:
        rows, grain = self.waiting.popleft(), self.job.inputs.grain
        # Batches shrink toward the end, so that the workers finish together.
        size = min(self.batch_rows, max(-(-self.unsent // (2 * self.threads)), min(grain, self.batch_rows)))
        if size >= grain:
            size -= (int(self.job.positions[rows[0]]) + size) % grain
        if size < len(rows):
            self.waiting.appendleft(rows[size:])
        self.unsent -= len(rows[:size])
        return rows[:size]

    def _start(self, rows: np.ndarray, alone: bool = False, loaded: Any = None) -> None:
        job, started = self.job, time.monotonic()
        if loaded is None:
            parameters = job.plans[0].family[0].parameters
            loaded = self.workers.submit(tasks.read, job.inputs.select(job.positions[rows]), parameters)
        orders = [tasks.Order(p.family, p.compute[rows], p.cues[rows]) for p in job.plans if p.compute[rows].any()]
        arguments = loaded, rows, orders, job.engine, job.device
        future = self.workers.submit(tasks.compute, *arguments, workers=self.workers.computing, priority=1)
        self.batches_running += 1
        self._then(future, lambda done: self._computed(done, rows, alone, time.monotonic() - started))

    def _computed(self, future: Future, rows: np.ndarray, alone: bool, seconds: float) -> None:
        self.batches_running -= 1
        if _killed_worker(future):
            self._isolate(rows, alone)
            return
        self.batch_rows = int(
            np.clip(len(rows) * BATCH_SECONDS / seconds, 1, min(self.most_rows, 16 * self.batch_rows))
        )
        index = int(rows[0]) // BLOCK
        self.blocks[index].unfinished -= len(rows)
        self.blocks[index].finished.append((rows, future))
        self.advance(len(rows))
        self._flush(index)

    def _isolate(self, rows: np.ndarray, alone: bool) -> None:
        """Try each row by itself. One is blamed only if workers die while nothing else of ours runs."""
        if len(rows) > 1:
            self.waiting.extendleft(rows[::-1, None])
            self.unsent += len(rows)
        elif not alone:
            self.suspects.append(rows)
        else:
            reason = "Its worker died each time it was tried. It may need more memory, or crash a decoder."
            verdict = np.array([FAILED], object), np.array([reason], object), np.zeros((1, 2), np.uint64)
            self._start(rows, loaded=Loaded(*verdict, {}))

    def _flush(self, index: int) -> None:
        block = self.blocks[index]
        due = block.unfinished == 0 or time.monotonic() > block.flushed + FLUSH_SECONDS
        if block.writing or not block.finished or not due:
            return
        batches, block.finished, block.writing = block.finished, [], True
        results = [future for _, future in batches]
        future = self.workers.submit(tasks.write, self.job.url, self.job.lease, *results, priority=2)
        pieces = [rows for rows, _ in batches]
        self._then(future, lambda done: self._written(done, index, pieces))

    def _written(self, future: Future, index: int, pieces: list[np.ndarray]) -> None:
        block = self.blocks[index]
        block.writing, block.flushed = False, time.monotonic()
        if _killed_worker(future):
            count = sum(map(len, pieces))
            self.waiting.extendleft(pieces)
            self.unsent, block.unfinished = self.unsent + count, block.unfinished + count
            self.advance(-count)
            return
        for device, count in future.result():
            self.devices[device] += count
        self._flush(index)

    def _then(self, future: Future, handler: Callable[[Future], None]) -> None:
        self.running[future] = handler
        self.completions.add(future)


def _killed_worker(future: Future) -> bool:
    """Any other error is raised."""
    if future.status == "finished":
        return False
    if future.status == "error" and isinstance(future.exception(), KilledWorker):
        return True
    future.result()
    return False
