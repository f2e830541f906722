import json

import numpy as np
import pytest
from distributed import Client
from typer.testing import CliRunner

from gpu_topsig.api import doctor as examining
from gpu_topsig.cli import app
from gpu_topsig.sweep.cluster_executor import code_version
from tests.support.gpu import plant
from tests.support.sweeping import Processes

pytestmark = pytest.mark.slow


def doctor(*arguments):
    finished = CliRunner().invoke(app, ["doctor", *arguments], catch_exceptions=False)
    return finished.exit_code, json.loads(finished.stdout) if "--json" in arguments else finished.stdout


def test_a_sound_machine_passes_and_says_what_it_has():
    status, text = doctor()
    assert status == 0
    for fact in (f"topsig {code_version()}", f"numpy {np.__version__}", "agrees with GUDHI", "A sweep here would use"):
        assert fact in text


def test_a_cpu_that_disagrees_with_gudhi_fails(monkeypatch):
    monkeypatch.setattr(examining, "check_engine_kernels", lambda _, engine="fast": {"bars": np.array([len(engine)])})
    status, report = doctor("--json")
    assert (status, report["sound"]) == (1, False)
    assert report["machine"]["devices"][0]["remark"] == "the engines disagree (bars)"


def test_every_worker_is_asked_and_one_with_other_code_is_named(tmp_path):
    processes = Processes(tmp_path)
    processes.start_scheduler()
    edited = (
        "import gpu_topsig.sweep.cluster_executor as v; v.code_version = lambda: v.gpu_topsig.__version__ + '+edited'"
    )
    try:
        assert doctor("--scheduler", processes.address)[0] == 1  # it has no workers
        processes.start_worker("--no-nanny", "--name", "sound")
        processes.start_worker("--no-nanny", "--name", "edited", "--preload", edited)
        with Client(processes.address, set_as_default=False) as client:
            client.wait_for_workers(2)
        status, report = doctor("--scheduler", processes.address, "--json")
    finally:
        processes.stop()
    assert status == 1
    assert report["workers"]["sound"]["devices"][0]["status"] == "ok"
    assert "+edited, but this client has" in report["workers"]["edited"]["problem"]


@pytest.mark.gpu
def test_a_sound_card_is_checked_and_timed():
    status, report = doctor("--json")
    _cpu, gpu, *_ = report["machine"]["devices"]
    assert (status, gpu["status"], report["machine"]["why_no_gpu"]) == (0, "ok", "")
    assert gpu["walks_per_second"] > 0


@pytest.mark.gpu
@pytest.mark.emulator_only
def test_a_faulty_card_fails_and_is_named(card):
    plant("count_cells")
    status, text = doctor()
    assert status == 1
    assert "would use no GPU, since Emulated GPU gave wrong values in its self-check (cells)" in text
