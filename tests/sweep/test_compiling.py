"""The first sweep on a machine."""

import os
import subprocess
import sys
from contextlib import nullcontext
from unittest.mock import patch

import pytest

import gpu_topsig as ts
from gpu_topsig.backend.kernels import is_compiled, kernel
from gpu_topsig.gait.method import Gait, Ingest
from gpu_topsig.sweep import cluster
from gpu_topsig.sweep import schedule as compiling
from gpu_topsig.sweep import schedule as computing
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
    schedule = computing.Schedule
    monkeypatch.setattr(computing, "Schedule", lambda *given: parts.append(given[1].rows) or schedule(*given))
    monkeypatch.setattr(computing, "is_compiled", lambda _: False)
    monkeypatch.setattr(computing, "rehearse", lambda _: None)
    monkeypatch.setattr(cluster, "connect", lambda *_, **__: nullcontext(client))
    ts.run(data, store, height=32, workers=2, progress=False)
    assert [rows.tolist() for rows in parts] == [[0], [1, 2, 3, 4, 5]]
    assert contents(store) == contents(tmp_path / "usual.zarr")


def test_rehearsals_run_the_kernels_that_a_sweep_does_with_the_same_types(walks, store):
    program = f"""
import gc, numba, gpu_topsig as ts
from gpu_topsig.gait.method import Gait
def loaded():
    kernels = [one for one in gc.get_objects() if isinstance(one, numba.core.registry.CPUDispatcher)]
    return {{(one.__name__, types) for one in kernels if one.stats.cache_path for types in one.signatures}}
for rehearsal in Gait().rehearsals("fast"):
    rehearsal()
rehearsed = loaded()
ts.run({str(walks)!r}, {str(store)!r}, progress=False)
print(*sorted(name for name, _ in loaded() - rehearsed))
"""
    unrehearsed = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert set(unrehearsed) <= {"_unfilter", "count_events", "list_lasting_loops"}  # which are small


def test_a_rehearsal_in_another_process_is_waited_for(tmp_path, monkeypatch):
    (tmp_path / "elsewhere.py").write_text(
        "import os\ndef sign():\n    with open(__file__ + '.log', 'a') as log:\n        print(os.getpid(), file=log)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    sys.path.append(tmp_path)  # not as text, as notebooks often do
    monkeypatch.setattr(compiling, "cpu_count", lambda: 2)
    from elsewhere import sign

    compiling.rehearse([sign, sign, sign])
    processes = (tmp_path / "elsewhere.py.log").read_text().split()
    assert (len(set(processes)), processes.count(str(os.getpid()))) == (2, 1)


def test_rehearsing_goes_on_where_no_process_can_be_started(tmp_path, monkeypatch):
    monkeypatch.setattr(compiling, "cpu_count", lambda: 2)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    rehearsed = []
    compiling.rehearse([lambda: rehearsed.append("here"), os.getpid])
    assert rehearsed == ["here"]
