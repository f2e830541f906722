import os
import sys
from types import SimpleNamespace

import pytest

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
