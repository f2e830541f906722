"""Clusters on which some workers have a GPU, for which a preload stands in."""

import itertools
import os
import signal

import pytest
from distributed import Client

from gpu_topsig.backend.devices import why_no_gpu
from gpu_topsig.methods.registry import method_named
from gpu_topsig.sweep.cluster_executor import ClusterWorkers
from gpu_topsig.sweep.executors import Progress
from gpu_topsig.sweep.run import Options, sweep
from tests.support import pretend_gpu
from tests.support.sweeping import Processes, kill, wait_until, write_blobs

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not why_no_gpu(), reason="every worker here would have a real GPU")]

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


def test_auto_says_why_a_workers_card_goes_unused(cluster, tmp_path):
    processes, client = cluster
    processes.start_worker(*WITH_GPU, "--no-nanny", env=os.environ | {"PRETEND_FAULT": "it is an antique"})
    client.wait_for_workers(1)
    with pytest.warns(UserWarning, match="A GPU goes unused, since it is an antique"):
        summary = sweep_blobs(tmp_path, client, "auto", Progress())
    assert (summary.ok, summary.devices) == (60, ["CPU"])


def test_a_worker_that_joins_late_gets_a_share_of_the_calls(cluster):
    processes, client = cluster
    processes.start_worker("--no-nanny")
    client.wait_for_workers(1)
    workers = ClusterWorkers(client, "cpu")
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


def test_a_task_that_had_no_gpu_worker_runs_when_one_joins(cluster):
    processes, client = cluster
    processes.start_worker(*WITH_GPU, "--no-nanny")
    workers = ClusterWorkers(client, "gpu")
    kill(processes.workers[0])
    wait_until(lambda: not client.nthreads())
    waiting = workers.submit(os.getpid, needs=workers.computing_needs)
    processes.start_worker(*WITH_GPU, "--no-nanny")
    assert waiting.result(timeout=120) == processes.workers[1].pid
