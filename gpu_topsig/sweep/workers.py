"""A cluster's workers, as one sweep uses them."""

import uuid
from collections.abc import Callable, Iterator
from importlib import import_module
from itertools import count, islice
from typing import Any

from distributed import Client, Future, as_completed, get_worker

from gpu_topsig import __version__
from gpu_topsig.backend.devices import why_no_gpu
from gpu_topsig.errors import ClusterError, DeviceError
from gpu_topsig.sweep.monitor import tally_of


class Workers:
    """Refuses workers that have another version of the package, now or when they join."""

    def __init__(self, client: Client, device: str) -> None:
        self.client, self.sweep = client, uuid.uuid4().hex
        self._numbers = count()
        self._check_versions()
        client.run(_report_for_duty, self.sweep)
        self.computing = self._with_gpus() if device == "gpu" else None
        self.has_gpu = device == "gpu" or (device == "auto" and not all(client.run(why_no_gpu).values()))

    def threads(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def submit(self, task: Callable[..., Any], *args: Any, **options: Any) -> Future:
        """Under a name that says the stage on the dashboard."""
        key = f"{task.__name__}-{self.sweep}", next(self._numbers)
        return self.client.submit(_perform, __version__, self.sweep, task, *args, key=key, **options)

    def map(self, task: Callable[..., Any], calls: Iterator[tuple[Any, tuple]]) -> Iterator[tuple[Any, Any]]:
        """Each (tag, arguments) as (tag, result), in any order, with a few running at a time."""
        tags = {self.submit(task, *arguments): tag for tag, arguments in islice(calls, 2 * self.threads())}
        completions = as_completed(tags, loop=self.client.loop)
        for future in completions:
            yield tags.pop(future), future.result()
            for tag, arguments in islice(calls, 1):
                tags[following := self.submit(task, *arguments)] = tag
                completions.add(following)

    def _check_versions(self) -> None:
        def report(dask_worker: Any) -> tuple[Any, str | None]:  # local, so that it travels to workers as code
            from importlib import import_module, util

            return dask_worker.name, import_module("gpu_topsig").__version__ if util.find_spec("gpu_topsig") else None

        versions = self.client.run(report)
        others = [
            _mismatch(name, version, __version__) for name, version in versions.values() if version != __version__
        ]
        if others:
            raise ClusterError(" ".join(others))

    def _with_gpus(self) -> list[str] | None:
        """The workers that have a GPU, by name, which a restart keeps. None if all do."""
        self.client.wait_for_workers(1)
        reasons = dict(self.client.run(lambda dask_worker: (dask_worker.name, why_no_gpu())).values())
        if all(reasons.values()):
            raise DeviceError(f"A GPU was asked for, but no worker has one: {next(iter(reasons.values()))}.")
        return [name for name, reason in reasons.items() if not reason] if any(reasons.values()) else None


def _mismatch(worker: Any, theirs: str | None, ours: str) -> str:
    has = f"gpu_topsig {theirs}" if theirs else "no gpu_topsig"
    return f"Worker {worker} has {has}, but this client has {ours}. Install the same version there."


def _report_for_duty(sweep: str, dask_worker: Any) -> None:
    """Shows the worker's counts from the start, and has it import the tasks before the first is timed."""
    import_module("gpu_topsig.sweep.tasks")
    tally_of(dask_worker, sweep)


def _perform(version: str, sweep: str, task: Callable[..., Any], *args: Any) -> Any:
    if version != __version__:
        raise ClusterError(_mismatch(get_worker().name, __version__, version))
    tally_of(get_worker(), sweep)
    return task(*args)
