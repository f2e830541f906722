import os
import sys
from types import SimpleNamespace

import psutil
import pytest
from distributed import Nanny, Status

from gpu_topsig.backend.devices import warn_of_unused_gpu
from gpu_topsig.errors import ClusterError
from gpu_topsig.sweep import cluster


def test_without_dask_cuda_auto_says_so_and_keeps_its_workers_off_the_card(monkeypatch):
    monkeypatch.setattr(cluster, "choose_device", lambda _: SimpleNamespace(kind="gpu"))
    monkeypatch.setitem(sys.modules, "dask_cuda", None)
    warn_of_unused_gpu.cache_clear()
    with pytest.raises(ClusterError, match="needs dask-cuda"), cluster.connect("gpu", 1, None, "0", decoding=True):
        pass
    with (
        pytest.warns(UserWarning, match="goes unused, since a local GPU sweep needs dask-cuda"),
        cluster.connect("auto", 1, None, "0", decoding=True) as client,
    ):
        assert list(client.run(os.getenv, "CUDA_VISIBLE_DEVICES").values()) == [""]


def test_a_worker_that_is_slow_to_die_does_not_fail_a_finished_sweep(monkeypatch):
    with cluster.connect("cpu", 1, None, "0", decoding=True) as client:
        local = client.cluster
        (process,) = map(psutil.Process, client.run(os.getpid).values())
        monkeypatch.setattr(Nanny.close, "__defaults__", (0, "no time at all"))
    assert (local.status, local.scheduler.status) == (Status.closed, Status.closed)
    _, alive = psutil.wait_procs([process], timeout=60)
    assert not alive
