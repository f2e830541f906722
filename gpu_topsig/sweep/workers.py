"""A cluster's workers, as one sweep uses them."""

import uuid
from collections.abc import Callable, Iterator
from importlib import import_module
from itertools import count, islice
from typing import TypeVar

from distributed import Client, Future, Worker, as_completed, get_worker

from gpu_topsig import __version__
from gpu_topsig.backend.devices import DeviceChoice, why_no_gpu
from gpu_topsig.errors import ClusterError, DeviceError
from gpu_topsig.sweep.monitor import start_counting

TASKS_PER_THREAD = 2  # one runs while the next waits

Tag = TypeVar("Tag")
Result = TypeVar("Result")


class Workers:
    """Submits a sweep's tasks. It refuses workers that have another version of the package, now or when they join."""

    def __init__(self, client: Client, device: DeviceChoice) -> None:
        self.client = client
        self.sweep_id = uuid.uuid4().hex
        self._task_numbers = count()
        self._check_versions()
        client.run(_prepare_worker, self.sweep_id)

        self.computing: list[str] | None = None  # the workers that may compute, if not all of them
        self.has_gpu = False
        if device == "gpu":
            self.computing = self._with_gpus()
            self.has_gpu = True
        elif device == "auto":
            self.has_gpu = not all(client.run(why_no_gpu).values())

    def threads(self) -> int:
        """How many threads the cluster has now, or one if it has none."""
        return max(1, sum(self.client.nthreads().values()))

    def submit(
        self, task: Callable[..., object], *args: object, on: list[str] | None = None, priority: int = 0
    ) -> Future:
        """Start `task(*args)` on any worker, or `on` one of those named. The dashboard shows the function's name."""
        key = (f"{task.__name__}-{self.sweep_id}", next(self._task_numbers))
        return self.client.submit(
            _run_task, __version__, self.sweep_id, task, *args, key=key, workers=on, priority=priority
        )

    def map(
        self, task: Callable[..., Result], calls: Iterator[tuple[Tag, tuple[object, ...]]]
    ) -> Iterator[tuple[Tag, Result]]:
        """For each (tag, arguments), yield (tag, result), in any order. Only a few calls are submitted at a time."""
        tags: dict[Future, Tag] = {}
        completions = as_completed(loop=self.client.loop)

        def submit_next(how_many: int) -> None:
            for tag, arguments in islice(calls, how_many):
                submitted = self.submit(task, *arguments)
                tags[submitted] = tag
                completions.add(submitted)

        submit_next(TASKS_PER_THREAD * self.threads())
        for future in completions:
            yield tags.pop(future), future.result()
            submit_next(1)

    def _check_versions(self) -> None:
        # A local function travels as code, so it runs even on a worker that lacks this package.
        def name_and_version(dask_worker: Worker) -> tuple[object, str | None]:
            from importlib import import_module, util

            if util.find_spec("gpu_topsig") is None:
                return dask_worker.name, None
            return dask_worker.name, import_module("gpu_topsig").__version__

        complaints = [
            _version_mismatch(name, theirs=version, ours=__version__)
            for name, version in self.client.run(name_and_version).values()
            if version != __version__
        ]
        if complaints:
            raise ClusterError(" ".join(complaints))

    def _with_gpus(self) -> list[str] | None:
        """The workers that have a GPU, by name, which a restart keeps. None if all do."""
        self.client.wait_for_workers(1)
        reasons = dict(self.client.run(_name_and_why_no_gpu).values())
        with_gpus = [name for name, reason in reasons.items() if not reason]
        if not with_gpus:
            raise DeviceError(f"A GPU was asked for, but no worker has one: {next(iter(reasons.values()))}.")
        return None if len(with_gpus) == len(reasons) else with_gpus


def _version_mismatch(worker_name: object, theirs: str | None, ours: str) -> str:
    has = f"gpu_topsig {theirs}" if theirs else "no gpu_topsig"
    return f"Worker {worker_name} has {has}, but this client has {ours}. Install the same version there."


def _name_and_why_no_gpu(dask_worker: Worker) -> tuple[object, str]:
    return dask_worker.name, why_no_gpu()


def _prepare_worker(sweep_id: str, dask_worker: Worker) -> None:
    """Shows the worker's counts from the start, and has it import the tasks before the first is timed."""
    import_module("gpu_topsig.sweep.tasks")
    start_counting(dask_worker, sweep_id)


def _run_task(client_version: str, sweep_id: str, task: Callable[..., Result], *args: object) -> Result:
    """Every task goes through here, since its worker may have joined after the sweep began."""
    worker = get_worker()
    if client_version != __version__:
        raise ClusterError(_version_mismatch(worker.name, theirs=__version__, ours=client_version))
    start_counting(worker, sweep_id)
    return task(*args)
