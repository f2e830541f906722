"""Batches, and the warm-up of a machine's first sweep."""

import os
import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import patch

import pytest

import gpu_topsig as ts
from gpu_topsig.backend.kernels import is_compiled, kernel
from gpu_topsig.gait.method import Gait, Ingest
from gpu_topsig.sweep import cluster, schedule
from tests.support.sweeping import contents, write_arrays

pytestmark = pytest.mark.slow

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
    usual = schedule.Schedule
    monkeypatch.setattr(schedule, "Schedule", lambda *given: parts.append(given[1].rows) or usual(*given))
    monkeypatch.setattr(schedule, "is_compiled", lambda _: False)
    monkeypatch.setattr(schedule, "warm_up", lambda _: None)
    monkeypatch.setattr(cluster, "connect", lambda *_, **__: nullcontext(client))
    ts.run(data, store, height=32, workers=2, progress=False)
    assert [rows.tolist() for rows in parts] == [[0], [1, 2, 3, 4, 5]]
    assert contents(store) == contents(tmp_path / "usual.zarr")


def test_the_warm_up_runs_the_kernels_that_a_sweep_does_with_the_same_types(walks, store):
    program = f"""
import gc, numba, gpu_topsig as ts
from gpu_topsig.gait.method import Gait
from gpu_topsig.backend.devices import CPU
def loaded():
    kernels = [one for one in gc.get_objects() if isinstance(one, numba.core.registry.CPUDispatcher)]
    return {{(one.__name__, types) for one in kernels if one.stats.cache_path for types in one.signatures}}
for self_check in Gait().self_checks():
    self_check(CPU)
warmed_up = loaded()
ts.run({str(walks)!r}, {str(store)!r}, progress=False)
print(*sorted(name for name, _ in loaded() - warmed_up))
"""
    left_out = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert set(left_out) <= {"_unfilter", "count_events", "list_lasting_loops"}  # which are small


def test_a_warm_up_in_another_process_is_waited_for(tmp_path, monkeypatch):
    (tmp_path / "elsewhere.py").write_text(
        "import os\ndef sign(_):\n    with open(__file__ + '.log', 'a') as log:\n        print(os.getpid(), file=log)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    sys.path.append(tmp_path)  # not as text, as notebooks often do
    monkeypatch.setattr(schedule, "cpu_count", lambda: 2)
    from elsewhere import sign

    schedule.warm_up([sign, sign, sign])
    processes = (tmp_path / "elsewhere.py.log").read_text().split()
    assert (len(set(processes)), processes.count(str(os.getpid()))) == (2, 1)


def test_the_warm_up_goes_on_where_no_process_can_be_started(tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "cpu_count", lambda: 2)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    warmed_up = []
    schedule.warm_up([lambda _: warmed_up.append("here"), os.getpid])
    assert warmed_up == ["here"]


def test_a_batch_may_end_before_the_clock_ticks(run, monkeypatch):
    monkeypatch.setattr(schedule, "time", SimpleNamespace(monotonic=lambda: 0.0))
    assert run().ok == 6
