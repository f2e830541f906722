"""Chooses who runs each step of a sweep. A cluster takes seconds to start, so none does until a step needs it."""

import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from itertools import accumulate

from gpu_topsig.sweep.workers import ThisProcess, Workers

SMALL_JOB_SECONDS = 2.0  # about what it costs to start a local cluster


class Staffing:
    """Gives out this process or the cluster. Once `start` has made that, it does everything until `stack` closes."""

    def __init__(self, stack: ExitStack, start: Callable[[], AbstractContextManager[Workers]]) -> None:
        self._stack = stack
        self._start = start
        self._cluster: Workers | None = None
        self.startup_seconds = 0.0

    @property
    def has_cluster(self) -> bool:
        """Whether it has been started."""
        return self._cluster is not None

    @property
    def workers(self) -> Workers:
        """The cluster's workers if it has been started, and otherwise this process."""
        return self._cluster or ThisProcess()

    @property
    def dashboard(self) -> str:
        """The address of the cluster's dashboard. It is empty if there is no cluster."""
        return self.workers.dashboard

    def cluster(self) -> Workers:
        """The cluster's workers, which are started if need be."""
        if self._cluster is None:
            started = time.perf_counter()
            self._cluster = self._stack.enter_context(self._start())
            self.startup_seconds = time.perf_counter() - started
        return self._cluster

    def expect(self, costs: Iterable[float]) -> None:
        """Start the cluster if a job whose parts take so many seconds needs it. Only enough to tell are looked at."""
        if not self.has_cluster and any(total > SMALL_JOB_SECONDS for total in accumulate(costs)):
            self.cluster()

    def workers_for(self, costs: Iterable[float]) -> Workers:
        """Who should run such a job."""
        self.expect(costs)
        return self.workers
