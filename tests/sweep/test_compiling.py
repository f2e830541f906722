"""The first sweep on a machine."""

import os
from contextlib import nullcontext
from unittest.mock import patch

import pytest

import gpu_topsig as ts
from gpu_topsig.backend.kernels import is_compiled, kernel
from gpu_topsig.gait.ingest import Ingest
from gpu_topsig.gait.method import Gait
from gpu_topsig.sweep import cluster, runner
from tests.support.sweeping import contents, write_arrays

PROGRAM = "def doubled(number):\n    return 2 * number\n"


def kernel_in(path):
    scope = {"__name__": "builtins"}
    exec(compile(path.read_text(), str(path), "exec"), scope)
    with patch.dict(os.environ, NUMBA_CACHE_DIR=str(path.parent / "cache")):
        return kernel(scope["doubled"])


@pytest.mark.parametrize("on_cluster", [False, True])
def test_any_method_says_once_that_it_compiles_and_only_when_it_does(on_cluster, client, tmp_path, capsys):
    source = tmp_path / "program.py"
    source.write_text(PROGRAM)

    class Doubling(Ingest):
        name = "doubling"

        def load(self, files, parameters):
            assert kernel_in(source)(2) == 4
            return super().load(files, parameters)

    data = write_arrays(tmp_path / "data", {"anna": 1, "ben": 2})
    assert not is_compiled(kernel_in(source))
    for mentions in (1, 0):
        summary = ts.run(data, tmp_path / f"{mentions}.zarr", method=Doubling, client=client if on_cluster else None)
        assert (summary.ok, capsys.readouterr().err.count("Compiling")) == (2, mentions)
    assert is_compiled(kernel_in(source))


def test_one_input_goes_ahead_so_that_one_worker_compiles_for_all(data, store, client, monkeypatch, tmp_path):
    ts.run(data, tmp_path / "usual.zarr", height=32, client=client, progress=False)
    assert all(map(is_compiled, Gait().kernels()))
    parts = []
    schedule = runner.Schedule
    monkeypatch.setattr(runner, "Schedule", lambda *given: parts.append(given[1].rows) or schedule(*given))
    monkeypatch.setattr(runner, "is_compiled", lambda _: False)
    monkeypatch.setattr(cluster, "connect", lambda *_, **__: nullcontext(client))
    ts.run(data, store, height=32, workers=2, progress=False)
    assert [rows.tolist() for rows in parts] == [[0], [1, 2, 3, 4, 5]]
    assert contents(store) == contents(tmp_path / "usual.zarr")
