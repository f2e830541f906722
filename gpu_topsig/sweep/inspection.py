"""Looks at inputs on the cluster, before any is computed."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from distributed import KilledWorker

from gpu_topsig.store.layout import CONTENT_HASH, Configuration
from gpu_topsig.store.table import BLOCK, OK
from gpu_topsig.sweep import tasks
from gpu_topsig.sweep.inputs import DataSet, unknown_hashes
from gpu_topsig.sweep.reporting import Progress
from gpu_topsig.sweep.workers import TASKS_PER_THREAD, Workers

MIN_CHECK_SIZE = 16  # fewer inputs than this are not worth a task


class Problem(NamedTuple):
    """What came of reading an input."""

    status: str
    reason: str


@dataclass
class Inspector:
    """Each of its methods takes the positions of some of the data set's inputs."""

    workers: Workers
    progress: Progress
    data: DataSet

    def check(self, positions: np.ndarray, stored_listings: np.ndarray) -> np.ndarray:
        """Run `tasks.check`, shared out among the workers."""
        fair_share = math.ceil(len(positions) / (TASKS_PER_THREAD * self.workers.threads()))
        parts = _parts(len(positions), size=int(np.clip(fair_share, MIN_CHECK_SIZE, BLOCK)))
        calls = ((part, (self.data.inputs.select(positions[part]), stored_listings[:, part])) for part in parts)

        hashes = unknown_hashes(len(positions))
        self.progress.begin("checking", len(positions))
        for part, found in self.workers.map(tasks.check, calls):
            hashes[part] = found
            self.progress.advance(len(found))
        return hashes

    def content_hashes(self, positions: np.ndarray) -> np.ndarray:
        """Each input's content hash, or zero if it cannot be read."""
        no_listings = np.zeros((1, len(positions)), np.uint64)
        return self.check(positions, no_listings)[:, CONTENT_HASH]

    def try_reading(self, positions: np.ndarray, configurations: Sequence[Configuration]) -> list[Problem]:
        """Read inputs as these configurations do, and keep only how that went."""
        problems = [Problem(OK, "")] * len(positions)
        if len(positions) == 0:
            return problems
        readings = list({one.reading: one.parameters for one in configurations}.values())
        parts = _parts(len(positions), size=MIN_CHECK_SIZE)
        calls = ((part, (self.data.inputs.select(positions[part]), readings)) for part in parts)
        self.progress.begin("rereading", len(positions))
        with suppress(KilledWorker):  # the sweep itself will find the input at fault
            for part, (statuses, reasons) in self.workers.map(tasks.try_reading, calls):
                problems[part] = map(Problem, statuses, reasons)
                self.progress.advance(len(statuses))
        return problems


def _parts(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))
