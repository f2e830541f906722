"""Looks at inputs before any is computed."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpu_topsig.methods.base import AnyMethod
from gpu_topsig.store.layout import LISTING_HASH, Configuration
from gpu_topsig.store.sources import Contents
from gpu_topsig.store.table import BLOCK, OK
from gpu_topsig.sweep import tasks
from gpu_topsig.sweep.executors import SMALL_JOB_SECONDS, TASKS_PER_THREAD, Progress, Staffing, Workers, costs_of_inputs
from gpu_topsig.sweep.inputs import DataSet, unknown_hashes

MIN_CHECK_SIZE = 16  # fewer inputs than this are not worth a task


class Problem(NamedTuple):
    """What came of reading an input."""

    status: str
    reason: str


@dataclass
class Inspector:
    """Each of its methods takes the positions of some of the data set's inputs."""

    staffing: Staffing
    progress: Progress
    data: DataSet
    method: AnyMethod

    def check(self, positions: np.ndarray, stored_listings: np.ndarray) -> np.ndarray:
        """As `tasks.check`. Inputs whose listings are as stored need no workers, if they are quick to list."""
        self.progress.begin("checking", len(positions))
        hashes = unknown_hashes(len(positions))
        listings = self._list_quickly(positions)
        hashes[:, LISTING_HASH] = listings
        doubtful = np.flatnonzero((listings == 0) | (stored_listings != listings).any(axis=0))
        if len(doubtful) < len(positions):
            self.progress.advance(len(positions) - len(doubtful))
        hashes[doubtful] = self._check_fully(positions[doubtful], stored_listings[:, doubtful])
        return hashes

    def contents(self, positions: np.ndarray) -> Contents:
        """What each input holds."""
        no_listings = np.zeros((1, len(positions)), np.uint64)
        return Contents.of(self.check(positions, no_listings))

    def try_reading(self, positions: np.ndarray, configurations: Sequence[Configuration]) -> list[Problem]:
        """Read inputs as these configurations do, and keep only how that went."""
        problems = [Problem(OK, "")] * len(positions)
        if len(positions) == 0:
            return problems
        readings = list({one.reading: one.parameters for one in configurations}.values())
        parts = _parts(len(positions), size=MIN_CHECK_SIZE)
        calls = ((part, (self.data.inputs.select(positions[part]), readings)) for part in parts)
        workers = self._workers_to_read(positions)
        self.progress.begin("rereading", len(positions))
        with suppress(*workers.deaths):  # the sweep itself will find the input at fault
            for part, (statuses, reasons) in workers.map(tasks.try_reading, calls):
                problems[part] = map(Problem, statuses, reasons)
                self.progress.advance(len(statuses))
        return problems

    def _list_quickly(self, positions: np.ndarray) -> np.ndarray:
        """Listing hashes, for as long as a cluster would take to start. The rest are zero, as all are if it has."""
        listings = np.zeros(len(positions), np.uint64)
        inputs = self.data.inputs
        deadline = time.monotonic() + SMALL_JOB_SECONDS
        for part in _parts(len(positions), size=min(BLOCK, MIN_CHECK_SIZE * inputs.chunk_size)):
            if self.staffing.has_cluster or time.monotonic() > deadline:
                break
            listings[part] = inputs.select(positions[part]).listing_hashes()
        return listings

    def _check_fully(self, positions: np.ndarray, stored_listings: np.ndarray) -> np.ndarray:
        """Run `tasks.check`, shared out among the workers."""
        workers = self._workers_to_read(positions)
        fair_share = math.ceil(len(positions) / (TASKS_PER_THREAD * workers.threads()))
        parts = _parts(len(positions), size=int(np.clip(fair_share, MIN_CHECK_SIZE, BLOCK)))
        calls = ((part, (self.data.inputs.select(positions[part]), stored_listings[:, part])) for part in parts)

        hashes = unknown_hashes(len(positions))
        for part, found in workers.map(tasks.check, calls):
            hashes[part] = found
            self.progress.advance(len(found))
        return hashes

    def _workers_to_read(self, positions: np.ndarray) -> Workers:
        return self.staffing.workers_for(costs_of_inputs(self.data.inputs.select(positions), [], self.method))


def _parts(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))
