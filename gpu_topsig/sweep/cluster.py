"""Starts a local Dask cluster, or joins the user's."""

import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from typing import Any

import dask
from distributed import Client, LocalCluster, Nanny

from gpu_topsig.backend.devices import choose_device, cpu_count
from gpu_topsig.errors import ClusterError, InputError

LOOPBACK = "127.0.0.1"
GPU_THREADS = 2  # one reads or writes while the other computes
GPU_BYTES_PER_WORKER = 8 << 30

# Dask restricts BLAS in its workers, but not OpenCV. It also has glibc hand memory back after every
# batch, and faulting those pages in again is slow.
_ENVIRONMENT = {"OPENCV_FOR_THREADS_NUM": 1, "MALLOC_TRIM_THRESHOLD_": 512 << 20, "MALLOC_MMAP_THRESHOLD_": 32 << 20}


@contextmanager
def connect(
    device: str, workers: int | None, scheduler: str | None, dashboard: str | None, decoding: bool
) -> Iterator[Client]:
    """`decoding` says that files must be decoded, for which a GPU needs the help of the host's other cores."""
    if scheduler and (workers or dashboard):
        raise InputError("workers and dashboard are for a local cluster; a scheduler has its own.")
    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}.")
    if scheduler:
        with _join(scheduler) as client:
            yield client
        return
    options = {"host": LOOPBACK, "dashboard_address": _dashboard_address(dashboard), "silence_logs": logging.CRITICAL}
    with ExitStack() as stack:
        stack.enter_context(_local_settings())
        if choose_device(device).kind == "gpu":
            cluster = stack.enter_context(_cuda_cluster(workers, decoding, options))
        else:
            cluster = stack.enter_context(
                LocalCluster(n_workers=workers or cpu_count(), threads_per_worker=1, **options)
            )
        client = stack.enter_context(Client(cluster, set_as_default=False))
        client.wait_for_workers(len(cluster.worker_spec))
        yield client


def dask_setup(worker: Any) -> None:
    """Local workers preload this. Ctrl-C reaches them too, but it is the client that must stop them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _join(scheduler: str) -> Client:
    if os.path.isfile(scheduler):
        where = {"scheduler_file": scheduler}
    elif ":" in scheduler:
        where = {"address": scheduler}
    else:
        raise ClusterError(f"{scheduler} is neither a scheduler file nor an address such as tcp://HOST:8786.")
    try:
        return Client(**where, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise ClusterError(f"No Dask scheduler answers at {scheduler}: {error}") from error


def _dashboard_address(dashboard: str | None) -> str:
    host, _, port = str(dashboard or "8787").rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise InputError(f"dashboard must be HOST:PORT or PORT, not {dashboard!r}.")
    return f"{host or LOOPBACK}:{port}"


@contextmanager
def _local_settings() -> Iterator[None]:
    """Dask puts its workers' environment into this process's too, so that is put back afterwards.

    Workers need nothing from the user's script. Calling it a package's `__main__` stops them from running it
    again, and so spares it the usual `if __name__ == "__main__"`.
    """
    key, main = "distributed.nanny.pre-spawn-environ", sys.modules["__main__"]
    preloads = "distributed.worker.preload"
    variables = dask.config.get(key) | _ENVIRONMENT
    before, spec = {name: os.environ.get(name) for name in variables}, getattr(main, "__spec__", None)
    main.__spec__ = ModuleSpec("__main__", None)
    try:
        with (
            dask.config.set({key: variables, preloads: [*dask.config.get(preloads), __name__]}),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", r"Port \d+ is already in use")  # the run prints the port that it got
            yield
    finally:
        main.__spec__ = spec
        for name, value in before.items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})


@contextmanager
def _cuda_cluster(workers: int | None, decoding: bool, options: dict[str, Any]) -> Iterator[Any]:
    """A worker for each GPU, and more on the host's other cores: one process cannot keep a card fed.

    To decode files, the others do without a GPU. Otherwise they share the cards, as far as memory allows.
    """
    try:
        from dask_cuda import LocalCUDACluster
        from dask_cuda.utils import get_device_total_memory, get_n_gpus
    except ImportError as error:
        raise ClusterError(f'A GPU sweep needs dask-cuda ({error}). Install the extra "cu12" or "cu13".') from error

    gpus = min(workers or get_n_gpus(), get_n_gpus())
    cores = max(1, cpu_count() // gpus)
    room = (get_device_total_memory() or 0) // GPU_BYTES_PER_WORKER
    sharers = 1 if decoding else max(1, min(cores // GPU_THREADS, room))
    threads = GPU_THREADS if decoding else max(GPU_THREADS, cores // sharers)
    helper = {"nthreads": 1, "host": LOOPBACK, "silence_logs": options["silence_logs"]}
    helper |= {"env": {"CUDA_VISIBLE_DEVICES": ""}, "dashboard_address": f"{LOOPBACK}:0"}
    with LocalCUDACluster(n_workers=gpus, threads_per_worker=threads, **options) as cluster:
        for name, spec in list(cluster.worker_spec.items()):
            for index in range(1, cores if decoding else sharers):
                cluster.worker_spec[f"{name}-{index}"] = {"cls": Nanny, "options": helper} if decoding else spec
        cluster.scale(len(cluster.worker_spec))
        yield cluster
