"""Starts a local Dask cluster, or joins the user's."""

import atexit
import gc
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from typing import Any

import dask
from distributed import Client, LocalCluster, Nanny, Worker

from gpu_topsig.backend.devices import DeviceChoice, choose_device, cpu_count, visible_gpus, warn_of_unused_gpu
from gpu_topsig.errors import ClusterError, InputError

LOOPBACK = "127.0.0.1"
DASHBOARD_PORT = "8787"
MAX_PORT = 65535
GPU_THREADS = 2  # one reads or writes while the other computes
GPU_BYTES_PER_WORKER = 8 << 30
OBJECTS_BETWEEN_COLLECTIONS = 10_000

# Dask restricts BLAS in its workers, but not OpenCV. It also has glibc hand memory back after every
# batch, and faulting those pages in again is slow.
WORKER_ENVIRONMENT = {
    "OPENCV_FOR_THREADS_NUM": 1,
    "MALLOC_TRIM_THRESHOLD_": 512 << 20,
    "MALLOC_MMAP_THRESHOLD_": 32 << 20,
}

WITHOUT_GPU = {"CUDA_VISIBLE_DEVICES": ""}

# Keys of Dask's configuration.
_ENVIRONMENT_KEY = "distributed.nanny.pre-spawn-environ"
_PRELOAD_KEY = "distributed.worker.preload"


@contextmanager
def connect(
    device: DeviceChoice, workers: int | None, scheduler: str | None, dashboard: str | None, decoding: bool
) -> Iterator[Client]:
    """A client of `scheduler`, or else of a local cluster that lasts as long as the context.

    `decoding` says that files must be decoded, for which a GPU needs the help of the host's other cores.
    """
    if scheduler and (workers or dashboard):
        raise InputError("workers and dashboard are for a local cluster; a scheduler has its own.")
    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}.")
    if scheduler:
        with _join(scheduler) as client:
            yield client
        return
    with (
        _local_settings(),
        _local_cluster(device, workers, dashboard, decoding) as cluster,
        _allowing_slow_deaths(cluster),
        Client(cluster, set_as_default=False) as client,
    ):
        client.wait_for_workers(len(cluster.worker_spec))
        yield client


def dask_setup(worker: Worker) -> None:
    """Local workers preload this. Ctrl-C reaches them too, but it is the client that must stop them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Most of a worker's objects come from imports. Searching them for garbage slows its start, and its exit.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def _join(scheduler: str) -> Client:
    is_file = os.path.isfile(scheduler)
    if not is_file and ":" not in scheduler:
        raise ClusterError(f"{scheduler} is neither a scheduler file nor an address such as tcp://HOST:8786.")
    try:
        if is_file:
            return Client(scheduler_file=scheduler, set_as_default=False)
        return Client(address=scheduler, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise ClusterError(f"No Dask scheduler answers at {scheduler}: {error}") from error


def _local_cluster(
    device: DeviceChoice, workers: int | None, dashboard: str | None, decoding: bool
) -> AbstractContextManager[LocalCluster]:
    options = _on_loopback(_dashboard_address(dashboard))
    if choose_device(device).kind == "gpu":
        reason = why_no_dask_cuda()
        if not reason:
            return _cuda_cluster(workers, decoding, options)
        if device == "gpu":
            raise ClusterError(f"A GPU was asked for, but {reason}.")
        warn_of_unused_gpu(reason)
    if device == "auto":  # or every worker would choose again, and all would take the first card
        options["env"] = WITHOUT_GPU
    return LocalCluster(n_workers=workers or cpu_count(), threads_per_worker=1, **options)


@contextmanager
def _allowing_slow_deaths(cluster: LocalCluster) -> Iterator[None]:
    """Dask kills a worker that is slow to stop, and raises unless it is gone a second later, as on a busy machine.

    That would fail a sweep that has finished, and leave the rest of the cluster open.
    """

    async def kill(nanny: Nanny, **options: Any) -> None:
        with suppress(TimeoutError):
            await Nanny.kill(nanny, **options)

    try:
        yield
    finally:
        for nanny in cluster.workers.values():
            nanny.kill = partial(kill, nanny)


def why_no_dask_cuda() -> str:
    """The reason why local workers cannot be given GPUs, or an empty string if they can."""
    try:
        import_module("dask_cuda")
    except ImportError as error:
        return f'a local GPU sweep needs dask-cuda ({error}), which the extras "cu12" and "cu13" install on Linux'
    return ""


def _on_loopback(dashboard_address: str) -> dict[str, Any]:
    """The options that every local cluster and worker has."""
    return {
        "host": LOOPBACK,
        "dashboard_address": dashboard_address,
        "silence_logs": logging.CRITICAL,
        "preload": [*dask.config.get(_PRELOAD_KEY), __name__],  # dask-cuda's workers ignore the configured ones
    }


def _dashboard_address(dashboard: str | None) -> str:
    host, _, port = str(dashboard or DASHBOARD_PORT).rpartition(":")
    if not port.isdecimal() or int(port) > MAX_PORT:
        raise InputError(f"dashboard must be HOST:PORT or PORT, not {dashboard!r}.")
    return f"{host or LOOPBACK}:{port}"


@contextmanager
def _local_settings() -> Iterator[None]:
    """The settings under which local workers start."""
    environment = dask.config.get(_ENVIRONMENT_KEY) | WORKER_ENVIRONMENT
    before = {name: os.environ.get(name) for name in environment}
    try:
        with _script_not_run_again(), dask.config.set({_ENVIRONMENT_KEY: environment}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", r"Port \d+ is already in use")  # the run prints the port that it got
            yield
    finally:  # Dask puts its workers' environment into this process's too
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _script_not_run_again() -> Iterator[None]:
    """Spares the user's script the usual `if __name__ == "__main__"`.

    A spawned process runs its parent's script, unless that is a package's `__main__`, so it is called one.
    Workers need nothing from it: a method that it defines is sent to them by value.
    """
    main = sys.modules["__main__"]
    spec = getattr(main, "__spec__", None)
    main.__spec__ = ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec


@contextmanager
def _cuda_cluster(workers: int | None, decoding: bool, options: dict[str, Any]) -> Iterator[LocalCluster]:
    """A worker for each GPU, and more on the host's other cores: one process cannot keep a card fed.

    To decode files, the others do without a GPU. Otherwise they share the cards, as far as memory allows.
    """
    from dask_cuda import LocalCUDACluster
    from dask_cuda.utils import get_n_gpus

    gpus = min(workers or get_n_gpus(), get_n_gpus())
    cores_per_gpu = max(1, cpu_count() // gpus)
    if decoding:
        workers_per_gpu = cores_per_gpu
        threads = GPU_THREADS
    else:
        fit_in_memory = min(gpu.properties["totalGlobalMem"] for gpu in visible_gpus()[:gpus]) // GPU_BYTES_PER_WORKER
        workers_per_gpu = max(1, min(cores_per_gpu // GPU_THREADS, fit_in_memory))
        threads = max(GPU_THREADS, cores_per_gpu // workers_per_gpu)

    decoder = {"cls": Nanny, "options": _on_loopback(f"{LOOPBACK}:0") | {"nthreads": 1, "env": WITHOUT_GPU}}
    with LocalCUDACluster(n_workers=gpus, threads_per_worker=threads, **options) as cluster:
        for name, gpu_worker in list(cluster.worker_spec.items()):
            for index in range(1, workers_per_gpu):
                cluster.worker_spec[f"{name}-{index}"] = decoder if decoding else gpu_worker
        cluster.scale(len(cluster.worker_spec))
        yield cluster
