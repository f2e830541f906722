"""A cluster's workers: their GPUs, for which a preload stands in, their counts on the dashboard, and their code."""

import itertools
import os
import signal

import numpy as np
import pytest
from distributed import Client

import gpu_topsig
from gpu_topsig.backend.devices import why_no_gpu
from gpu_topsig.methods.registry import method_named
from gpu_topsig.sweep.cluster_executor import ClusterExecutor, code_version
from gpu_topsig.sweep.executors import Progress
from gpu_topsig.sweep.run import Options, sweep
from tests.support import pretend_gpu
from tests.support.sweeping import FIRST, Processes, kill, wait_until, write_blobs

pytestmark = pytest.mark.slow

NO_REAL_GPU = pytest.mark.skipif(not why_no_gpu(), reason="every worker here would have a real GPU")
WITH_GPU = "--preload", pretend_gpu.__file__


@pytest.fixture
def cluster(tmp_path):
    processes = Processes(tmp_path)
    processes.start_scheduler()
    with Client(processes.address, set_as_default=False) as client:
        yield processes, client
    processes.stop()


class Meddling(Progress):
    """Calls a function once, when the first batch has been computed."""

    def __init__(self, meddle):
        self.meddle = [meddle]

    def begin(self, activity, total):
        self.computing = activity == "computing"

    def advance(self, count):
        if self.computing and self.meddle:
            self.meddle.pop()()


def sweep_blobs(folder, client, device, progress):
    blobs = write_blobs(folder / "blobs", 60)
    options = Options(device=device, client=client)
    return sweep(blobs, folder / "s.zarr", method_named("gait"), {"height": 14}, options, progress)


@NO_REAL_GPU
def test_gpu_workers_alone_compute_though_one_restarts_and_a_cpu_worker_joins(cluster, tmp_path):
    processes, client = cluster
    processes.start_worker(*WITH_GPU)
    client.wait_for_workers(1)
    [(first_address, pid)] = client.run(os.getpid).items()

    def meddle():
        processes.start_worker("--no-nanny")
        client.wait_for_workers(2)
        os.kill(pid, signal.SIGKILL)  # its nanny starts another, at another address
        wait_until(lambda: first_address not in client.nthreads())

    summary = sweep_blobs(tmp_path, client, "gpu", Meddling(meddle))
    assert (summary.ok, summary.devices) == (60, [pretend_gpu.NAME])
    assert len(client.nthreads()) == 2


@NO_REAL_GPU
def test_auto_says_why_a_workers_card_goes_unused(cluster, tmp_path):
    processes, client = cluster
    processes.start_worker(*WITH_GPU, "--no-nanny", env=os.environ | {"PRETEND_FAULT": "it is an antique"})
    client.wait_for_workers(1)
    with pytest.warns(UserWarning, match="A GPU goes unused, since it is an antique"):
        summary = sweep_blobs(tmp_path, client, "auto", Progress())
    assert (summary.ok, summary.devices) == (60, ["CPU"])


@NO_REAL_GPU
def test_a_worker_that_joins_late_gets_a_share_of_the_calls(cluster):
    processes, client = cluster
    processes.start_worker("--no-nanny")
    client.wait_for_workers(1)
    workers = ClusterExecutor(client, "cpu")
    submitted = []
    calls = ((submitted.append(number), ()) for number in itertools.count())
    answers = workers.map(os.getpid, calls)
    next(answers)
    processes.start_worker("--no-nanny", "--nthreads", "3")
    wait_until(lambda: workers.threads() == 4)
    assert len(submitted) == 2
    next(answers)
    assert len(submitted) == 1 + 2 * 4
    wait_until(lambda: next(answers)[1] == processes.workers[1].pid)


@NO_REAL_GPU
def test_a_task_that_had_no_gpu_worker_runs_when_one_joins(cluster):
    processes, client = cluster
    processes.start_worker(*WITH_GPU, "--no-nanny")
    workers = ClusterExecutor(client, "gpu")
    kill(processes.workers[0])
    wait_until(lambda: not client.nthreads())
    waiting = workers.submit(os.getpid, needs=workers.computing_needs)
    processes.start_worker(*WITH_GPU, "--no-nanny")
    assert waiting.result(timeout=120) == processes.workers[1].pid


def test_the_dashboard_has_our_stages_span_and_counts(run, data, client):
    (data / FIRST / "005.png").write_bytes(b"")
    run(client=client)

    def seen(dask_scheduler):
        activities = {key[-2] for key in dask_scheduler.cumulative_worker_metrics}
        return (
            set(dask_scheduler.task_prefixes),
            activities,
            set(dask_scheduler.extensions["spans"].spans_search_by_tag),
        )

    def counts(dask_worker):
        return [dask_worker.metrics[f"sequences {name}"](dask_worker) for name in ("done", "failed")]

    assert np.sum(list(client.run(counts).values()), axis=0).tolist() == [6, 1]
    wait_until(lambda: {"decode", "align", "barcodes", "vectors", "store"} <= client.run_on_scheduler(seen)[1])
    prefixes, _, spans = client.run_on_scheduler(seen)
    assert {"read", "compute", "write"} <= prefixes
    assert "topsig gait" in spans


def test_code_is_known_by_its_text_and_not_by_its_place_or_line_endings(tmp_path, monkeypatch):
    def version_of(folder, text):
        (tmp_path / folder / "gait").mkdir(parents=True)
        (tmp_path / folder / "gait" / "method.py").write_bytes(text)
        monkeypatch.setattr(gpu_topsig, "__file__", str(tmp_path / folder / "__init__.py"))
        return code_version.__wrapped__()

    version = version_of("here", b"height = 128\n")
    assert version.startswith(f"{gpu_topsig.__version__}+")
    assert version_of("windows", b"height = 128\r\n") == version
    assert version_of("edited", b"height = 129\n") != version
