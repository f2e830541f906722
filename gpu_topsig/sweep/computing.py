"""Runs a sweep's jobs. If a GPU proves faulty, its results are withdrawn, and the CPU takes over if it may."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpu_topsig.backend.devices import CPU
from gpu_topsig.backend.kernels import is_compiled
from gpu_topsig.errors import GpuFaultError, GpuMemoryError
from gpu_topsig.sweep.compiling import rehearse
from gpu_topsig.sweep.reporting import Progress
from gpu_topsig.sweep.schedule import Job, Schedule
from gpu_topsig.sweep.workers import Workers


def compute_jobs(workers: Workers, jobs: Sequence[Job], progress: Progress, on_this_machine: bool) -> str:
    """Compute and store every row of these jobs. Returns what a GPU did wrong, if anything."""
    try:
        for job in jobs:
            _compute(workers, job, progress, on_this_machine)
        if set(devices_used(jobs)) - {CPU.name}:
            workers.prove_gpus_again()
    except GpuMemoryError:
        raise
    except GpuFaultError as fault:
        # Every card's results are in doubt, since the fault may lie in the compiled kernels, which all of them share.
        doubted = [_only(job, ~_written_by_cpu(job)) for job in jobs]
        for job in doubted:
            for plan in job.plans:
                plan.group.mark_pending(job.url, np.flatnonzero(plan.to_compute))
        if workers.device == "gpu":
            raise
        warnings.warn(
            f"A GPU was given up, since {fault.reason}. The CPU computes again what it gave, and finishes the sweep.",
            stacklevel=1,
        )
        for job in doubted:
            _compute(workers, replace(job, device="cpu"), progress, on_this_machine)
        return fault.reason
    return ""


def devices_used(jobs: Sequence[Job]) -> list[str]:
    """The kinds of device whose results these jobs have stored, with the busiest first."""
    rows_by_device = Counter(name for job in jobs for name in job.computed_on.values())
    return [name for name, _ in rows_by_device.most_common()]


def _compute(workers: Workers, job: Job, progress: Progress, on_this_machine: bool) -> None:
    """Run a job. Kernels are compiled once for all workers: by the method's rehearsals, and then by one input."""
    if len(job.rows) == 0:
        return
    parts = [job]
    method = job.plans[0].group.first.method
    if on_this_machine and not all(map(is_compiled, method.kernels())):
        progress.compiling()
        rehearse(method.rehearsals(job.engine))
        if workers.threads() > 1:
            is_first = np.arange(len(job.positions)) == job.rows[0]
            parts = [_only(job, is_first), _only(job, ~is_first)]
    progress.begin("computing", len(job.rows))
    for part in parts:
        Schedule(workers, part, progress.advance).run()


def _written_by_cpu(job: Job) -> np.ndarray:
    return np.array([job.computed_on.get(row) == CPU.name for row in range(len(job.positions))])


def _only(job: Job, chosen: np.ndarray) -> Job:
    """The part of a job that is in the chosen rows of the store."""
    return replace(job, plans=[replace(plan, to_compute=plan.to_compute & chosen) for plan in job.plans])
