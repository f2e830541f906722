"""Starts a local Dask cluster, or joins the user's."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from distributed import Client, LocalCluster

from gpu_topsig.backend.devices import choose_device, cpu_count
from gpu_topsig.errors import ClusterError, InputError

LOOPBACK = "127.0.0.1"
# Dask restricts BLAS in its workers, but not OpenCV. Giving memory back to the system after every batch,
# as it also has glibc do, would cost more than the topology.
_SETTINGS = {
    "distributed.nanny.pre-spawn-environ.OPENCV_FOR_THREADS_NUM": 1,
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 256 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 32 << 20,
}


@contextmanager
def connect(
    device: str, workers: int | None, scheduler: str | None, dashboard: str | None, decoding: bool
) -> Iterator[Client]:
    """`decoding` says that files must be decoded, for which a GPU needs the help of the host's other cores."""
    if scheduler and (workers or dashboard):
        raise InputError("workers and dashboard are for a local cluster; a scheduler has its own.")
    if workers is not None and workers < 1:
        raise InputError(f"workers must be at least 1, not {workers}.")
    with ExitStack() as stack:
        if scheduler:
            yield stack.enter_context(_join(scheduler))
            return
        options = {
            "host": LOOPBACK,
            "dashboard_address": _dashboard_address(dashboard),
            "silence_logs": logging.ERROR,
        }
        stack.enter_context(dask.config.set(_SETTINGS))
        if choose_device(device).kind == "gpu":
            cluster = stack.enter_context(_cuda_cluster(workers, decoding, options))
        else:
            cluster = stack.enter_context(
                LocalCluster(n_workers=workers or cpu_count(), threads_per_worker=1, **options)
            )
        yield stack.enter_context(Client(cluster, set_as_default=False))


def _join(scheduler: str) -> Client:
    if os.path.isfile(scheduler):
        where = {"scheduler_file": scheduler}
    elif ":" in scheduler:
        where = {"address": scheduler}
    else:
        raise ClusterError(f"{scheduler} is neither a scheduler file nor an address such as tcp://HOST:8786.")
    try:
        return Client(**where, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(f"No Dask scheduler answers at {scheduler}: {error}") from error


def _dashboard_address(dashboard: str | None) -> str:
    host, _, port = (dashboard or "8787").rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise InputError(f"dashboard must be HOST:PORT or PORT, not {dashboard!r}.")
    return f"{host or LOOPBACK}:{port}"


@contextmanager
def _cuda_cluster(workers: int | None, decoding: bool, options: dict[str, Any]) -> Iterator[Any]:
    """A worker for each GPU, with threads enough to keep the card and the cores busy."""
    try:
        from dask_cuda import LocalCUDACluster
        from dask_cuda.utils import get_n_gpus
    except ImportError as error:
        raise ClusterError(
            f'A sweep on a GPU needs dask-cuda ({error}). Install the extra "cu12" or "cu13".'
        ) from error

    gpus = min(workers or get_n_gpus(), get_n_gpus())
    threads = max(1, cpu_count() // gpus)
    with LocalCUDACluster(n_workers=gpus, threads_per_worker=threads, **options) as cluster:
        yield cluster
