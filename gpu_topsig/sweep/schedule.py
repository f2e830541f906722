"""Feeds batches to an executor a few at a time, so that neither client nor scheduler grows with the sweep.

Results stay on the workers until a `write` task stores them. A block of rows has one writer at a time.
"""

import math
import os
import subprocess
import sys
import time
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from gpu_topsig.backend.devices import CPU, DeviceChoice, cpu_count
from gpu_topsig.backend.kernels import is_compiled
from gpu_topsig.backend.trust import SelfCheck
from gpu_topsig.errors import GpuFaultError, GpuMemoryError
from gpu_topsig.store.files import Lease
from gpu_topsig.store.table import BLOCK, split_into_blocks
from gpu_topsig.sweep import tasks
from gpu_topsig.sweep.executors import TASKS_PER_THREAD, Executor, Future, Progress
from gpu_topsig.sweep.inputs import Inputs, Loaded
from gpu_topsig.sweep.plan import GroupPlan, rows_to_compute
from gpu_topsig.topology.engines import Engine

BATCH_SECONDS = 4.0  # from submission to result, which includes waiting behind one other batch
FLUSH_SECONDS = 10.0  # the most finished work that a crash can lose
STOP_SECONDS = 2.0  # how long writes may go on after an error
FAULT_SECONDS = 600.0  # the same after a GPU's fault, when what they write must then be withdrawn
BATCH_BYTES = 24 << 20  # of loaded input
GPU_BATCH_BYTES = 96 << 20  # it takes about a thousand inputs to fill a GPU
FIRST_BATCH_SIZE = 4
MAX_GROWTH = 16  # how many times larger than the last a batch may be

# Later steps go first, which frees the workers' memory. Reading has Dask's default priority, of zero.
COMPUTE_PRIORITY = 1
WRITE_PRIORITY = 2

WORKER_DIED = "Its worker died each time it was tried. It may need more memory, or crash a decoder."

Trial: TypeAlias = Literal["none", "alone", "alone on the CPU"]  # how a suspect is being tried


@dataclass(frozen=True)
class Job:
    """The plans of groups that read their inputs alike, and so share the reading."""

    url: str  # of the store
    lease: Lease
    inputs: Inputs
    positions: np.ndarray  # for each row of the store, its position among the inputs
    plans: Sequence[GroupPlan]
    engine: Engine
    device: DeviceChoice
    computed_on: dict[int, str] = field(default_factory=dict)  # the device's name, for each row that has been written

    @property
    def rows(self) -> np.ndarray:
        """The rows of the store to compute."""
        return rows_to_compute(self.plans)

    def only(self, chosen: np.ndarray) -> "Job":
        """The part of it that is in the chosen rows of the store."""
        return replace(self, plans=[replace(plan, to_compute=plan.to_compute & chosen) for plan in self.plans])

    def written_by_cpu(self) -> np.ndarray:
        return np.array([self.computed_on.get(row) == CPU.name for row in range(len(self.positions))])


def compute_jobs(executor: Executor, jobs: Sequence[Job], progress: Progress, on_this_machine: bool) -> str:
    """Compute and store every row of these jobs. Returns what a GPU did wrong, if anything.

    The results of a faulty GPU are withdrawn, and the CPU takes over if it may.
    """
    try:
        for job in jobs:
            _compute(executor, job, progress, on_this_machine)
        if set(devices_used(jobs)) - {CPU.name}:
            executor.prove_gpus_again()
    except GpuMemoryError:
        raise
    except GpuFaultError as fault:
        # Every card's results are in doubt, since the fault may lie in the compiled kernels, which all of them share.
        doubted = [job.only(~job.written_by_cpu()) for job in jobs]
        for job in doubted:
            for plan in job.plans:
                plan.group.mark_pending(job.url, np.flatnonzero(plan.to_compute))
        if executor.device == "gpu":
            raise
        warnings.warn(
            f"A GPU was given up, since {fault.reason}. The CPU computes again what it gave, and finishes the sweep.",
            stacklevel=1,
        )
        for job in doubted:
            _compute(executor, replace(job, device="cpu"), progress, on_this_machine)
        return fault.reason
    return ""


def devices_used(jobs: Sequence[Job]) -> list[str]:
    """The kinds of device whose results these jobs have stored, with the busiest first."""
    rows_by_device = Counter(name for job in jobs for name in job.computed_on.values())
    return [name for name, _ in rows_by_device.most_common()]


def _compute(executor: Executor, job: Job, progress: Progress, on_this_machine: bool) -> None:
    """Run a job. Kernels are compiled once for all workers: by a warm-up, and then by one input that goes ahead."""
    if len(job.rows) == 0:
        return
    parts = [job]
    method = job.plans[0].group.first.method
    if on_this_machine and not all(map(is_compiled, method.kernels())):
        progress.compiling()
        if job.engine == "fast":
            warm_up(method.self_checks())
        if executor.threads() > 1:
            is_first = np.arange(len(job.positions)) == job.rows[0]
            parts = [job.only(is_first), job.only(~is_first)]
    progress.begin("computing", len(job.rows))
    for part in parts:
        Schedule(executor, part, progress.advance).run()


@dataclass
class _Block:
    """The progress of the rows that share a chunk of the store."""

    uncomputed: int
    unwritten: list[tuple[np.ndarray, Future]] = field(default_factory=list)  # each batch's rows and results
    is_being_written: bool = False
    last_written: float = field(default_factory=time.monotonic)

    def is_due(self) -> bool:
        """Whether to start a write now."""
        if self.is_being_written or not self.unwritten:
            return False
        return self.uncomputed == 0 or time.monotonic() > self.last_written + FLUSH_SECONDS


class Schedule:
    """Runs one job, and tells `advance` how many more rows are computed. No batch spans two blocks."""

    def __init__(self, executor: Executor, job: Job, advance: Callable[[int], None]) -> None:
        self.executor = executor
        self.job = job
        self.advance = advance

        self.waiting = deque(split_into_blocks(job.rows))  # runs of rows that are still to be submitted
        self.rows_waiting = sum(len(rows) for rows in self.waiting)
        self.blocks = {_block_number(rows): _Block(uncomputed=len(rows)) for rows in self.waiting}
        self.suspects: deque[tuple[np.ndarray, Trial]] = deque()  # single rows whose workers died

        self.running: dict[Future, Callable[[Future], None]] = {}  # each with what to call when it ends
        self.completions = executor.completions()
        self.batches_running = 0

        self.batch_size = max(FIRST_BATCH_SIZE, job.inputs.chunk_size) if job.engine == "fast" else 1
        batch_bytes = GPU_BATCH_BYTES if executor.has_gpu else BATCH_BYTES
        self.max_batch_size = min(BLOCK, job.inputs.max_batch_size(batch_bytes))

    def run(self) -> None:
        """Compute and store every row. After an error or Ctrl-C, the writes in hand finish, and the rest is dropped."""
        seconds_to_stop = STOP_SECONDS
        try:
            self._submit_more()
            for future in self.completions:
                self.running.pop(future)(future)
                self._submit_more()
        except GpuFaultError:
            seconds_to_stop = FAULT_SECONDS
            raise
        finally:
            self.executor.cancel(list(self.running), sparing=tasks.write, seconds=seconds_to_stop)

    # Submitting batches

    @property
    def max_batches_running(self) -> int:
        """It changes as workers come and go."""
        return TASKS_PER_THREAD * self.executor.threads()

    def _submit_more(self) -> None:
        """Suspects go first, each with nothing else running, since what kills one worker may kill them all."""
        while self.waiting and not self.suspects and self.batches_running < self.max_batches_running:
            self._submit_batch(self._next_batch())
        if self.suspects and not self.running:
            self._submit_batch(*self.suspects[0])

    def _next_batch(self) -> np.ndarray:
        rows = self.waiting.popleft()
        size = self._next_batch_size(position=int(self.job.positions[rows[0]]))
        batch, rest = rows[:size], rows[size:]
        if len(rest):
            self.waiting.appendleft(rest)
        self.rows_waiting -= len(batch)
        return batch

    def _next_batch_size(self, position: int) -> int:
        """The size of a batch that starts at this position among the inputs."""
        chunk_size = self.job.inputs.chunk_size
        # Batches shrink toward the end, so that the workers finish together.
        fair_share = math.ceil(self.rows_waiting / self.max_batches_running)
        size = min(self.batch_size, max(fair_share, chunk_size))
        if size >= chunk_size:  # stop where a chunk of the inputs does
            size -= (position + size) % chunk_size
        return size

    def _submit_batch(self, rows: np.ndarray, trial: Trial = "none") -> None:
        inputs = self.job.inputs.select(self.job.positions[rows])
        parameters = self.job.plans[0].group.first.parameters
        self._submit_compute(rows, self.executor.submit(tasks.read, inputs, parameters), trial)

    def _submit_compute(self, rows: np.ndarray, loaded: Future | Loaded, trial: Trial = "none") -> None:
        job = self.job
        started = time.monotonic()
        requests = [
            tasks.BatchRequest(plan.group, plan.to_compute[rows], plan.label_values[rows]) for plan in job.plans
        ]
        requests = [request for request in requests if request.wanted.any()]
        arguments = (loaded, rows, requests, job.engine, "cpu" if trial == "alone on the CPU" else job.device)
        needs = self.executor.computing_needs
        future = self.executor.submit(tasks.compute, *arguments, needs=needs, priority=COMPUTE_PRIORITY)
        self.batches_running += 1
        self._when_done(future, partial(self._on_computed, rows=rows, trial=trial, started=started))

    def _when_done(self, future: Future, callback: Callable[[Future], None]) -> None:
        self.running[future] = callback
        self.completions.add(future)

    # When a batch has been computed

    def _on_computed(self, future: Future, rows: np.ndarray, trial: Trial, started: float) -> None:
        self.batches_running -= 1
        if trial != "none":
            self.suspects.popleft()
        if self.executor.killed_by(future):
            self._isolate(rows, trial)
            return
        if trial == "alone on the CPU":
            raise GpuFaultError("workers died each time that a GPU computed an input which the CPU computes")
        self._adapt_batch_size(len(rows), seconds=time.monotonic() - started)
        block = self.blocks[_block_number(rows)]
        block.uncomputed -= len(rows)
        block.unwritten.append((rows, future))
        self.advance(len(rows))
        self._write_if_due(block)

    def _adapt_batch_size(self, rows_done: int, seconds: float) -> None:
        ideal = rows_done * BATCH_SECONDS / max(seconds, 1e-3)  # Windows' clock may not have ticked
        largest = min(self.max_batch_size, MAX_GROWTH * self.batch_size)
        self.batch_size = int(np.clip(ideal, 1, largest))

    def _isolate(self, rows: np.ndarray, trial: Trial) -> None:
        """Try each row by itself. One is blamed only if workers die while nothing else of ours runs, and no GPU."""
        if len(rows) > 1:
            single_rows = np.split(rows, len(rows))
            self.waiting.extendleft(reversed(single_rows))
            self.rows_waiting += len(rows)
        elif trial == "none":
            self.suspects.append((rows, "alone"))
        elif trial == "alone" and self.executor.has_gpu and self.job.device != "cpu":
            self.suspects.appendleft((rows, "alone on the CPU"))
        else:
            self._submit_compute(rows, Loaded.one_failure(WORKER_DIED))

    # Writing

    def _write_if_due(self, block: _Block) -> None:
        if not block.is_due():
            return
        batches = [rows for rows, _ in block.unwritten]
        results = [future for _, future in block.unwritten]
        block.unwritten = []
        block.is_being_written = True
        future = self.executor.submit(tasks.write, self.job.url, self.job.lease, *results, priority=WRITE_PRIORITY)
        self._when_done(future, partial(self._on_written, block=block, batches=batches))

    def _on_written(self, future: Future, block: _Block, batches: list[np.ndarray]) -> None:
        block.is_being_written = False
        block.last_written = time.monotonic()
        if self.executor.killed_by(future):
            self._compute_again(block, batches)
            return
        for rows, device in zip(batches, future.result(), strict=True):
            self.job.computed_on.update(dict.fromkeys(rows.tolist(), device))
        self._write_if_due(block)

    def _compute_again(self, block: _Block, batches: list[np.ndarray]) -> None:
        lost = sum(len(rows) for rows in batches)
        self.waiting.extendleft(batches)
        self.rows_waiting += lost
        block.uncomputed += lost
        self.advance(-lost)


def _block_number(rows: np.ndarray) -> int:
    return int(rows[0]) // BLOCK


def warm_up(self_checks: Sequence[SelfCheck]) -> None:
    """Fill the cache of kernels by running these side by side, since Numba compiles one at a time in a process."""
    first_few = self_checks[: cpu_count()]
    if len(first_few) < 2:
        return
    with ExitStack() as stack:
        for other in first_few[1:]:
            with suppress(OSError):  # no process can be started
                stack.enter_context(_in_another_process(other))
        first_few[0](CPU)


@contextmanager
def _in_another_process(self_check: SelfCheck) -> Iterator[None]:
    """Waits for it at the end. If it fails, so will the sweep's own call, which can say why."""
    name = self_check.__name__
    program = f"from {self_check.__module__} import {name}; from gpu_topsig.backend.devices import CPU; {name}(CPU)"
    folders = [folder for folder in sys.path if folder and isinstance(folder, str)]  # imports ignore anything else
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
    quiet = subprocess.DEVNULL
    command = [sys.executable, "-P", "-c", program]  # -P keeps the working folder's files from being imported
    with subprocess.Popen(command, env=environment, stdin=quiet, stdout=quiet, stderr=quiet) as process:
        try:
            yield
            process.wait()
        finally:
            process.kill()
