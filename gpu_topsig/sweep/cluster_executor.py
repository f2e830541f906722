"""Runs a sweep's tasks on a Dask cluster's workers, if they have this client's code, and counts on the dashboard."""

import asyncio
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import Any

import xxhash
from dask.utils import key_split
from distributed import Client, Future, KilledWorker, Worker, WorkerPlugin, as_completed, get_worker, span, wait
from distributed.comm import CommClosedError
from distributed.core import Status

import gpu_topsig
from gpu_topsig.backend.devices import DeviceChoice, gpu_fault, warn_of_unused_gpu, why_card_goes_unused, why_no_gpu
from gpu_topsig.backend.kernels import on_compiling
from gpu_topsig.backend.trust import prove_again
from gpu_topsig.errors import RESUME, ClusterError, DeviceError, GpuFaultError, TopsigError
from gpu_topsig.sweep.executors import Completions, Executor, Progress, Result
from gpu_topsig.sweep.tasks import count_on_dashboard

GPU_RESOURCE = "topsig-gpu"  # a Dask resource, of which a worker with a usable GPU has one for each thread
RECOUNT_SECONDS = 1.0  # how often the workers are counted
SILENT_SECONDS = 10.0  # after so long without a result, a local cluster is asked whether it can still compute
RESTART_SECONDS = 30.0  # how long its nannies then have to bring a worker back
RATE_SECONDS = 10  # the dashboard's rate is an average over this long
EXTENSION = "topsig"  # where a worker keeps its counts


@contextmanager
def executor_on(
    client: Client, device: DeviceChoice, title: str, progress: Progress, is_ours: bool
) -> Iterator["ClusterExecutor"]:
    """The client's workers, once it has one, with their tasks under `title`. Losing them raises `ClusterError`."""
    try:
        progress.connected(client.dashboard_link)
        if not client.nthreads():
            progress.waiting()
            client.submit(int, pure=False).result()  # a cluster that adapts starts workers only for a task
        executor = ClusterExecutor(client, device, is_ours)
        client.subscribe_topic(executor.sweep_id, lambda _event: progress.compiling())
        try:
            with span(title):
                yield executor
        finally:
            if client.status == "running":
                client.unsubscribe_topic(executor.sweep_id)
    except (CancelledError, CommClosedError, KilledWorker) as error:
        raise ClusterError(f"The cluster was lost ({type(error).__name__}). {RESUME}") from error
    except Exception as error:
        if client.status != "running" and not isinstance(error, TopsigError):
            raise ClusterError(f"The scheduler was lost. {RESUME}") from error
        raise


class ClusterExecutor(Executor):
    """Submits a sweep's tasks. It refuses workers whose code is not this client's, now or when they join."""

    deaths = (KilledWorker,)

    def __init__(self, client: Client, device: DeviceChoice, is_ours: bool = False) -> None:
        """A cluster `is_ours` if the sweep started it. Nobody else will then give it workers."""
        self.client = client
        self.device = device
        self.dashboard = client.dashboard_link
        self.sweep_id = uuid.uuid4().hex
        self._task_numbers = count()
        self._threads = 0
        self._recount_at = 0.0
        self._is_ours = is_ours
        _require_same_code(client)
        self._ask_each(_start_counting, self.sweep_id)
        self._earlier_faults = {} if device == "cpu" else ask_each(client, gpu_fault)

        if device == "gpu":
            reasons = self._ask_each(why_no_gpu)
            if reasons and all(reasons):
                raise DeviceError(f"A GPU was asked for, but no worker has one: {reasons[0]}.")
            with suppress(OSError):  # a worker died meanwhile; the rest, and any that join, still get it
                client.register_plugin(_gpu_marker(), name=GPU_RESOURCE)
            self.computing_needs = {GPU_RESOURCE: 1}
            self.has_gpu = True
        elif device == "auto":
            for reason in filter(None, self._ask_each(why_card_goes_unused)):
                warn_of_unused_gpu(reason)  # a worker's own warning goes to its log, which the user may never see
        self._recount()

    def threads(self) -> int:
        if time.monotonic() >= self._recount_at:
            self._recount()
        return max(1, self._threads)

    def submit(
        self, task: Callable[..., object], *args: object, needs: dict[str, float] | None = None, priority: int = 0
    ) -> Future:
        key = (f"{task.__name__}-{self.sweep_id}", next(self._task_numbers))  # the dashboard shows the name
        return self.client.submit(
            _run_task, code_version(), self.sweep_id, task, *args, key=key, resources=needs, priority=priority
        )

    def completions(self) -> Completions:
        if self._is_ours:
            return _Watched(self._require_workers, loop=self.client.loop)
        return as_completed(loop=self.client.loop)

    def killed_by(self, future: Future) -> bool:
        if future.status == "finished":
            return False
        if future.status == "error" and isinstance(future.exception(), KilledWorker):
            return True
        future.result()
        return False

    def cancel(self, futures: Sequence[Future], sparing: Callable[..., object], seconds: float) -> None:
        if not futures or self.client.status != "running":
            return
        spared = [future for future in futures if key_split(future.key) == sparing.__name__]
        with suppress(Exception), self.client.as_current():
            wait(spared, timeout=seconds)
        self.client.cancel(list(futures))

    def prove_gpus_again(self) -> None:
        self._ask_each(in_thread, prove_again)
        for _, fault in ask_each(self.client, gpu_fault).items() - self._earlier_faults.items():
            if fault:  # another sweep on this cluster has found it
                raise GpuFaultError(fault)

    def _require_workers(self) -> None:
        """Raise if no worker can compute, and no nanny restarts one that can in good time."""
        deadline = time.monotonic() + RESTART_SECONDS
        while not (self._some_have_a_gpu() if self.device == "gpu" else self.client.nthreads()):
            if time.monotonic() < deadline:
                time.sleep(RECOUNT_SECONDS)
            elif self.device == "gpu":
                reason = next(iter(self._ask_each(why_no_gpu)), "all have died")
                raise GpuFaultError(f"no worker has one any more ({reason})")
            else:
                raise ClusterError(f"Every worker has died, and none could be started again. {RESUME}")

    def _some_have_a_gpu(self) -> bool:
        return not all(self._ask_each(why_no_gpu))

    def _ask_each(self, function: Callable[..., Result], *args: object) -> list[Result]:
        return list(ask_each(self.client, function, *args).values())

    def _recount(self) -> None:
        threads = sum(self.client.nthreads().values())
        if self.device == "auto" and not self.has_gpu and threads > self._threads:
            _require_same_code(self.client)  # a worker with other code could not answer the next question
            self.has_gpu = self._some_have_a_gpu()
        self._threads = threads
        self._recount_at = time.monotonic() + RECOUNT_SECONDS


class _Watched(as_completed):
    """Calls `on_silence` whenever no future has ended for a while."""

    def __init__(self, on_silence: Callable[[], None], loop: object) -> None:
        super().__init__(loop=loop)
        self._on_silence = on_silence

    def __next__(self) -> Future:
        since = time.monotonic()
        while not (self.has_ready() or self.is_empty()):
            with self.thread_condition:
                self.thread_condition.wait(timeout=0.1)  # as Dask itself waits
            if time.monotonic() > since + SILENT_SECONDS:
                self._on_silence()
                since = time.monotonic()
        return super().__next__()


def ask_each(
    client: Client, function: Callable[..., Any], *args: object, workers: list[str] | None = None
) -> dict[str, Any]:
    """What each worker's call returns, by its address. One that dies meanwhile is left out."""
    answers = client.run(function, *args, workers=workers, on_error="return")
    for answer in answers.values():
        if isinstance(answer, Exception) and not isinstance(answer, OSError):  # which a lost connection is
            raise answer
    return {address: answer for address, answer in answers.items() if not isinstance(answer, Exception)}


async def in_thread(function: Callable[[], Result]) -> Result:
    """Lets `ask_each` make a long call. A worker would otherwise answer nobody until it had ended."""
    return await asyncio.to_thread(function)


def _gpu_marker() -> WorkerPlugin:
    """A plugin that gives GPU_RESOURCE to each worker with a usable GPU, whenever it joins and whatever its name.

    It stays on the cluster, where other sweeps may rely on it. Its class is local, and so travels as code, which
    keeps it harmless to a later worker that lacks this package.
    """

    class GpuMarker(WorkerPlugin):
        idempotent = True

        async def setup(self, worker: Worker) -> None:
            try:
                from gpu_topsig.backend import devices
            except ImportError:
                return
            if devices.why_no_gpu():
                return
            await worker.set_resources(**{GPU_RESOURCE: worker.state.nthreads})
            # The scheduler looks again at tasks that had no worker only when one starts running.
            if worker.status == Status.running:
                worker.status = Status.paused
                worker.status = Status.running

    return GpuMarker()


def _run_task(client_version: str, sweep_id: str, task: Callable[..., Result], *args: object) -> Result:
    """Every task goes through here, since its worker may have joined after the sweep began."""
    worker = get_worker()
    if client_version != code_version():
        raise ClusterError(version_mismatch(worker.name, theirs=code_version(), ours=client_version))
    _start_counting(sweep_id, worker)
    count_on_dashboard.set(worker.extensions[EXTENSION].add)
    with on_compiling(partial(worker.log_event, sweep_id, "compiling")):
        return task(*args)


# The columns on the dashboard's Workers page


class _Counts:
    """One worker's counts for the current sweep."""

    def __init__(self, sweep_id: str) -> None:
        self.sweep_id = sweep_id
        self.started = time.monotonic()
        self.done = 0
        self.failed = 0
        self.recent: deque[tuple[float, int]] = deque(maxlen=1000)  # when each batch ended, and its size

    def add(self, done: int, failed: int) -> None:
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


def _start_counting(sweep_id: str, dask_worker: Worker) -> None:
    """Give a worker counts that start from zero, unless it has this sweep's already."""
    current = dask_worker.extensions.get(EXTENSION)
    if current is not None and current.sweep_id == sweep_id:
        return
    counts = dask_worker.extensions[EXTENSION] = _Counts(sweep_id)
    dask_worker.metrics["sequences done"] = lambda _: counts.done
    dask_worker.metrics["sequences failed"] = lambda _: counts.failed
    dask_worker.metrics["sequences per second"] = lambda _: counts.rate()


# Versions. Two checkouts may share a version number, and still compute other results.


@cache
def code_version() -> str:
    """The version, and after a plus a hash of the package's source, as it was when this was first asked."""
    root = Path(gpu_topsig.__file__).parent
    digest = xxhash.xxh32()
    for name in sorted(path.relative_to(root).as_posix() for path in root.rglob("[!.]*.py")):
        digest.update(name.encode())
        digest.update((root / name).read_text("utf-8").encode())  # as text, so that line endings do not count
    return f"{gpu_topsig.__version__}+{digest.hexdigest()}"


def code_of_workers(client: Client) -> dict[str, tuple[object, str | None]]:
    """By address, each worker's name and its `code_version`, which is None if it lacks this package."""

    # A local function travels as code, so it runs even on a worker that lacks this package, or has an old one.
    def name_and_version(dask_worker: Worker) -> tuple[object, str | None]:
        from importlib import util

        if util.find_spec("gpu_topsig") is None:
            return dask_worker.name, None
        if util.find_spec("gpu_topsig.sweep.cluster_executor") is None:
            return dask_worker.name, import_module("gpu_topsig").__version__
        return dask_worker.name, import_module("gpu_topsig.sweep.cluster_executor").code_version()

    return ask_each(client, name_and_version)


def _require_same_code(client: Client) -> None:
    """Raise `ClusterError`, naming each worker whose code is not this process's."""
    workers = code_of_workers(client).values()
    complaints = [version_mismatch(name, version) for name, version in workers if version != code_version()]
    if complaints:
        raise ClusterError(" ".join(complaints))


def version_mismatch(worker_name: object, theirs: str | None, ours: str | None = None) -> str:
    """What to tell the user. `ours` is the client's version, which by default is this process's."""
    ours = ours or code_version()
    has = f"gpu_topsig {theirs}" if theirs else "no gpu_topsig"
    return f"Worker {worker_name} has {has}, but this client has {ours}. Install the same code there, and restart both."
