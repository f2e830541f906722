"""Whatever a card does in a sweep, "auto" gives the right store and "gpu" an error. Neither leaves a wrong row."""

import os
import pickle
import re
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import dask.config
import pytest

import gpu_topsig as ts
from gpu_topsig.backend.devices import choose_device
from gpu_topsig.errors import DeviceError
from gpu_topsig.gait.method import Gait
from gpu_topsig.geometry.rig import write_recording
from gpu_topsig.sweep import cluster_executor, schedule, tasks
from gpu_topsig.sweep.cluster import connect
from tests import emulator
from tests.support.gpu import ON_THE_EMULATOR, QUIET_FAULTS, plant
from tests.support.rigs import rally, ring
from tests.support.sweeping import IS_THOROUGH, contents, wait_until, write_blobs

pytestmark = ON_THE_EMULATOR

COUNT = 40


@pytest.fixture(scope="module")
def blobs(tmp_path_factory):
    """The inputs, and what a store of them should hold."""
    folder = tmp_path_factory.mktemp("blobs")
    write_blobs(folder / "blobs", COUNT)
    ts.run(folder / "blobs", folder / "cpu.zarr", height=14, device="cpu", progress=False)
    return folder / "blobs", contents(folder / "cpu.zarr")


@pytest.fixture
def sweep(client, blobs, store, monkeypatch):
    """Sweeps the blobs on new cards, with which `meddle` has first had its way. Each batch is written at once."""
    monkeypatch.setattr(schedule, "FLUSH_SECONDS", 0)
    monkeypatch.setattr(schedule, "MAX_GROWTH", 1)

    def sweep(device, meddle, *arguments, source=blobs[0], **options):
        client.run(new_card)
        client.run(meddle, *arguments)
        return ts.run(source, store, client=client, device=device, progress=False, **(options or {"height": 14}))

    yield sweep
    wait_until(lambda: not any(client.processing().values()))
    client.run(new_card)


def new_card():
    emulator.new_card()
    tasks._results_given = Counter()


def after_some_batches(deed):
    from tests.emulator import kernels

    def before_launch(kernel, jobs):
        if kernel == "draw" and kernels.settings.launches["draw"] == 4:
            deed()

    kernels.settings.before_launch = before_launch


def be_wrong():
    plant("count_births")


def be_wrong_beyond_the_self_check():
    plant("count_births", (r"rows = .*;", r"\g<0> if (entry[5] > 200) continue;"))  # only the body's grid is so wide


def go_wrong_between_audits():
    tasks._results_given = defaultdict(lambda: 1100)
    after_some_batches(be_wrong)


def raise_once():
    def fail():
        from cupy.cuda.runtime import CUDARuntimeError

        raise CUDARuntimeError(719)

    after_some_batches(fail)


MISDEEDS = {
    be_wrong: r"gave wrong values in its self-check \(events\)",
    be_wrong_beyond_the_self_check: r"gave wrong values for some inputs \(located\)",
    go_wrong_between_audits: r"gave wrong values in its self-check \(events\)",
    raise_once: r"failed where the CPU does not \(CUDARuntimeError: cudaErrorLaunchFailure",
}


def statuses(store):
    return set(ts.open_store(store).table().status)


def test_a_sound_card_computes_everything_but_a_bad_input(sweep, blobs, store, tmp_path):
    summary = sweep("gpu", int)
    assert (summary.devices, summary.gpu_fault) == (["Emulated GPU"], "")
    assert contents(store) == blobs[1]
    labels = tmp_path / "labels.csv"
    labels.write_text("sequence,facing\n" + "".join(f"0/{n},{'left' if n else 'up'}\n" for n in range(COUNT)))
    summary = sweep("gpu", int, height=14, labels=labels, mirror="facing")
    assert (summary.ok, summary.failed, summary.devices) == (COUNT - 1, 1, ["Emulated GPU"])
    assert "not 'up'" in summary.problems[0]["reason"]


@pytest.mark.parametrize("misdeed", MISDEEDS)
def test_gpu_stops_and_keeps_nothing_and_auto_finishes_on_the_cpu(sweep, blobs, store, misdeed):
    with pytest.raises(DeviceError, match=MISDEEDS[misdeed]) as stopped:
        sweep("gpu", misdeed)
    assert b"cupy_backends.cuda" not in pickle.dumps([stopped.value.__cause__, stopped.value.__context__])
    assert statuses(store) == {"pending"}
    with pytest.warns(UserWarning, match=f"A GPU was given up, since Emulated GPU {MISDEEDS[misdeed]}"):
        summary = sweep("auto", misdeed)
    assert (summary.ok, summary.devices) == (COUNT, ["CPU"])
    assert re.search(MISDEEDS[misdeed], summary.gpu_fault)
    assert contents(store) == blobs[1]


@pytest.mark.parametrize("kernel", QUIET_FAULTS if IS_THOROUGH else ["carve_cubes"])
def test_a_fault_in_any_kernel(sweep, blobs, store, tmp_path, kernel):
    job = {"source": blobs[0], "height": 14}
    if kernel in ("carve_cubes", "count_cells"):
        write_recording(tmp_path / "rally", ring(), rally()[0][20:44:6])
        job = {"source": tmp_path / "rally", "method": "volume", "cut": "never"}
    with pytest.raises(DeviceError, match="gave wrong values"):
        sweep("gpu", plant, kernel, **job)
    assert statuses(store) == {"pending"}
    with pytest.warns(UserWarning, match="A GPU was given up"):
        sweep("auto", plant, kernel, **job)
    ts.run(job.pop("source"), tmp_path / "cpu.zarr", device="cpu", progress=False, **job)
    assert statuses(store) == {"ok"}
    assert contents(store) == contents(tmp_path / "cpu.zarr")


def test_no_wrong_batch_is_written_though_the_last_self_check_never_comes(sweep, monkeypatch):
    """A worker may die or leave before the end, or the user may press Ctrl-C."""
    monkeypatch.setattr(cluster_executor.ClusterExecutor, "prove_gpus_again", lambda _: None)
    with pytest.raises(DeviceError, match="gave wrong values"):
        sweep("gpu", go_wrong_between_audits)


def test_a_fault_that_another_sweep_has_found_counts_at_the_end(client, sweep):
    workers = cluster_executor.ClusterExecutor(client, "auto")
    client.run(lambda: setattr(choose_device("gpu"), "fault", "it smokes"))
    with pytest.raises(DeviceError, match="it smokes"):
        workers.prove_gpus_again()


def be_full():
    from tests.emulator import arrays

    arrays.pool.set_limit(1)


def test_a_full_card_fails_no_input(sweep, blobs, store):
    with pytest.raises(DeviceError, match="ran out of memory"):
        sweep("gpu", be_full)
    assert statuses(store) == {"pending"}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sweep("auto", be_full)
    assert any("too little free memory" in str(warning.message) for warning in caught)
    assert contents(store) == blobs[1]


class Crashing(Gait):
    name = "crashing"

    def self_checks(self):
        return ()

    def compute(self, loaded, configurations, context):
        if context.device.kind == "gpu":
            os._exit(1)
        return super().compute(loaded, configurations, context)


def test_a_card_that_kills_its_workers_fails_no_input(store, tmp_path):
    one = write_blobs(tmp_path / "one", 1)
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        connect("cpu", workers=1, scheduler=None, dashboard="0", decoding=True) as client,
        pytest.warns(UserWarning, match="workers died each time that a GPU computed"),
    ):
        summary = ts.run(one, store, method=Crashing, height=14, client=client, progress=False)
    assert (summary.ok, summary.devices) == (1, ["CPU"])


class Vanishing(Crashing):
    """Its worker restarts, and sees no card."""

    def compute(self, loaded, configurations, context):
        Path(os.environ["CARD_HAS_GONE"]).touch()
        os._exit(1)


def test_a_local_sweep_ends_when_its_card_has_gone(store, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_executor, "SILENT_SECONDS", 0.5)
    monkeypatch.setattr(cluster_executor, "RESTART_SECONDS", 1)
    monkeypatch.setenv("CARD_HAS_GONE", str(tmp_path / "gone"))
    hiding = "import os\nif os.path.exists(os.environ['CARD_HAS_GONE']): os.environ['CUDA_VISIBLE_DEVICES'] = ''"
    with (
        dask.config.set({"distributed.worker.preload": [emulator.__name__, hiding]}),
        pytest.raises(DeviceError, match="no worker has one any more"),
    ):
        ts.run(write_blobs(tmp_path / "one", 1), store, method=Vanishing, device="gpu", dashboard="0", progress=False)
    assert statuses(store) == {"pending"}
