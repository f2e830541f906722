"""Sweeps through `dask scheduler` and `dask worker` processes, and through their deaths."""

import json
import os
import random
import resource
import shutil
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

import fsspec
import pytest
from distributed import Client

import gpu_topsig as ts
from gpu_topsig.store.root import Store, read_attributes
from gpu_topsig.store.table import BLOCK
from tests.support.sweeping import (
    HASTY_TOPSIG,
    TOPSIG,
    Forked,
    Processes,
    contents,
    kill,
    start,
    topsig,
    wait_until,
    write_blobs,
)

pytestmark = pytest.mark.slow

KILLS = int(os.environ.get("TOPSIG_KILLS", "3"))
GRID = "--set", "height=14", "--set", "windows=4,6"


@pytest.fixture(scope="module")
def blobs(tmp_path_factory):
    return write_blobs(tmp_path_factory.mktemp("blobs"), BLOCK + 100)


@pytest.fixture(scope="module")
def few(blobs):
    """For tests that need no second block."""
    return blobs / "0"


@pytest.fixture(scope="module")
def whole(blobs, client, tmp_path_factory):
    """A store that was filled without interruption, and how many seconds that took."""
    store = tmp_path_factory.mktemp("whole") / "store.zarr"
    summary = finish(blobs, store, client=client)
    assert summary.ok == BLOCK + 100
    return store, summary.seconds


@pytest.fixture(scope="module")
def of_few(few, tmp_path_factory):
    store = tmp_path_factory.mktemp("few") / "store.zarr"
    assert finish(few, store).ok == 100
    return contents(store)


@pytest.fixture
def processes(tmp_path):
    started = Processes(tmp_path)
    yield started
    started.stop()


def finish(blobs, store, **cluster):
    return ts.run(blobs, store, height=14, windows=[4, 6], progress=False, **cluster)


def start_cluster(processes, workers, *options):
    processes.start_scheduler()
    for _ in range(workers):
        processes.start_worker(*options)
    with Client(processes.address, set_as_default=False) as client:
        client.wait_for_workers(workers, timeout=120)


def assert_ok_rows_are_whole(store, expected):
    if read_attributes(str(store)) is None:
        return
    earlier = contents(store)  # as any reader does, it takes statuses first: a dead client's workers may still write
    for name, rows in contents(store).items():
        statuses = earlier.get(f"{name.rpartition('/')[0]}/status", {})
        assert all(rows[id] == expected[name][id] for id, status in statuses.items() if status == "ok"), name


def test_a_sweep_resumes_to_the_same_store_after_any_kill(processes, blobs, whole, tmp_path):
    uninterrupted, seconds = contents(whole[0]), whole[1]
    rng = random.Random(0)
    attempt = 0
    landed = 0  # kills that came while the sweep held the store
    start_cluster(processes, 2, "--no-nanny")
    while landed < KILLS:
        attempt += 1
        victim = ("worker", "client", "scheduler")[landed % 3]
        store = tmp_path / f"{attempt}.zarr"
        environment = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "5s"}
        arguments = "run", blobs, store, *GRID, "--scheduler", processes.file
        sweep = Forked(*HASTY_TOPSIG, *arguments, env=environment)
        wait_until(lambda: store.exists() or sweep.poll() is not None)  # noqa: B023
        started = time.monotonic()
        if sweep.ends_within(rng.uniform(0, seconds)):  # the next kill must come sooner
            assert sweep.wait() == 0, sweep.stderr
            seconds = time.monotonic() - started
            continue
        landed += (store / "writers").exists()
        kill({"worker": processes.workers[0], "client": sweep, "scheduler": processes.scheduler}[victim])
        sweep.wait()
        complaint = sweep.stderr
        if victim == "worker":
            assert sweep.returncode == 0, complaint
            processes.workers.pop(0)
            processes.start_worker("--no-nanny")
        elif victim == "scheduler":
            assert sweep.returncode == 0 or (sweep.returncode == 2 and "Error:" in complaint), complaint
            processes.stop()
            start_cluster(processes, 2, "--no-nanny")
        assert_ok_rows_are_whole(store, uninterrupted)
        finish(blobs, store, scheduler=processes.address)
        assert contents(store) == uninterrupted, f"after killing the {victim} in attempt {attempt}"


@pytest.mark.filterwarnings("ignore:An erasure from")
def test_housekeeping_loses_nothing_and_is_finished_after_any_kill(whole, tmp_path):
    rng = random.Random(0)
    whole, _ = whole
    for format in (1, 2):
        shutil.unpack_archive(Path(__file__).parents[1] / f"store/format-{format}.zip", tmp_path / f"format-{format}")
    store = tmp_path / "store.zarr"
    remove = "remove", store, "--yes", "--where"
    # The store that each starts from, if any, and the command. An erasure that has nothing to erase only migrates.
    commands = [
        (whole, (*remove, "sequence=0/7,9/7")),
        (None, ("merge", whole, store)),
        (tmp_path / "format-2/masks.zarr", (*remove, "status=pending")),
        (tmp_path / "format-1/masks.zarr", (*remove, "status=pending")),
    ]

    def begin(original, command):
        shutil.rmtree(store, ignore_errors=True)
        if original:
            shutil.copytree(original, store)
        process = Forked(*TOPSIG, *command)
        wait_until(lambda: (store / "writers").exists() or process.poll() is not None)
        return process

    for number, (original, command) in enumerate(commands):
        landed = 0  # kills that came while the command held the store
        wanted = len(range(number, KILLS, len(commands)))
        if wanted == 0:
            continue
        process, started = begin(original, command), time.monotonic()
        wait_until(lambda: not (store / "writers").exists())
        seconds = time.monotonic() - started
        assert process.wait() == 0
        before, after = contents(original) if original else {"labels": {}}, contents(store)
        while landed < wanted:
            process = begin(original, command)
            time.sleep(rng.uniform(0, seconds))
            kill(process)
            landed += (store / "writers").exists()
            found = contents(store) if read_attributes(str(store)) else before
            assert found in (before, after), command
            if original or found != after:
                assert topsig(*command).returncode == 0
            finished = Store(store)
            assert (contents(store), finished.leftovers(), finished.has_unfinished_erasure()) == (after, [], False)


def test_two_runs_at_once_lose_nothing(few, of_few, client, tmp_path):
    store = tmp_path / "store.zarr"
    runs = [Forked(*TOPSIG, "run", few, store, *GRID, "--scheduler", client.scheduler.address) for _ in range(2)]
    for run in runs:
        assert run.wait() == 0 or "is being written by process" in run.stderr, run.stderr
    assert contents(store) == of_few


def test_a_sequence_that_kills_workers_fails_alone(processes, walks, tmp_path, monkeypatch):
    poison = tmp_path / "poison.py"
    poison.write_text(
        "import os\nfrom gpu_topsig.gait import reader\n"
        "def list_files(source, safe=reader.list_files):\n"
        "    return os._exit(1) if source.id == '001/nm-02/090' else safe(source)\n"
        "reader.list_files = list_files\n"
    )
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    start_cluster(processes, 1, "--no-nanny", "--preload", poison)
    with ThreadPoolExecutor() as pool:
        sweep = pool.submit(ts.run, walks, tmp_path / "s.zarr", scheduler=processes.address, height=16, progress=False)
        while not wait([sweep], timeout=0.05).done:
            if processes.workers[-1].poll() is not None:  # as a nanny would, but far more cheaply
                processes.start_worker("--no-nanny", "--preload", poison)
    summary = sweep.result()
    assert (summary.ok, summary.failed) == (5, 1)
    assert summary.problems[0]["sequence"] == "001/nm-02/090"
    assert "worker died" in summary.problems[0]["reason"]


def test_a_worker_that_dies_as_the_sweep_starts_is_done_without(processes, walks, tmp_path):
    start_cluster(processes, 1, "--no-nanny")
    doomed = "import os, gpu_topsig.sweep.cluster_executor as w; w._start_counting = lambda *_: os._exit(1)"
    processes.start_worker("--no-nanny", "--preload", doomed)
    with Client(processes.address, set_as_default=False) as client:
        client.wait_for_workers(2)
        assert ts.run(walks, tmp_path / "store.zarr", client=client, height=16, progress=False).ok == 6
        assert len(client.nthreads()) == 1


def test_a_worker_with_another_version_is_refused_by_name(processes, walks, tmp_path):
    old = "import gpu_topsig; gpu_topsig.__version__ = '0.0'"
    start_cluster(processes, 1, "--no-nanny", "--name", "laggard", "--preload", old)
    with pytest.raises(ts.TopsigError, match=r"Worker laggard has gpu_topsig 0\.0\+\w{8}, but"):
        ts.run(walks, tmp_path / "store.zarr", scheduler=processes.address, progress=False)


def test_ctrl_c_says_how_to_resume_and_info_works_meanwhile(blobs, whole, client, tmp_path):
    store = tmp_path / "store.zarr"
    sweep = Forked(*TOPSIG, "run", blobs, store, *GRID, "--engine", "gudhi", "--workers", "1", "--dashboard", "0")
    try:
        wait_until(lambda: (read_attributes(str(store)) or {}).get("configurations"))
        assert ts.open_store(store).info()["configurations"][0]["pending"] > 0
        os.killpg(sweep.pid, signal.SIGINT)
        assert sweep.wait(60) == 130
    finally:
        kill(sweep)
    assert "same command again to resume" in sweep.stderr
    assert "Traceback" not in sweep.stderr
    finish(blobs, store, client=client)
    assert contents(store) == contents(whole[0])


def test_a_full_disk_is_a_clear_error_that_loses_nothing(processes, few, of_few, tmp_path):
    store = tmp_path / "store.zarr"
    processes.start_scheduler()
    processes.start_worker("--no-nanny", preexec_fn=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (6000, 6000)))
    with pytest.raises(ts.TopsigError, match=r"no room to write .* resume"):
        finish(few, store, scheduler=processes.address)
    assert_ok_rows_are_whole(store, of_few)
    finish(few, store)
    assert contents(store) == of_few


@pytest.fixture
def bucket(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {"ENDPOINT_URL": f"http://127.0.0.1:{port}", "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}
    for name, value in (settings | {"EC2_METADATA_DISABLED": "true", "DEFAULT_REGION": "us-east-1"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    server = start(sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", port)
    try:
        wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
        fsspec.get_filesystem_class("s3").clear_instance_cache()
        fsspec.filesystem("s3").mkdir("gait")
        yield "s3://gait"
    finally:
        kill(server)


def test_a_sweep_from_s3_to_s3(bucket, processes, tmp_path):
    blobs = write_blobs(tmp_path / "blobs", 6)
    fsspec.filesystem("s3").put(str(blobs), f"{bucket}/blobs", recursive=True)
    start_cluster(processes, 1, "--no-nanny")
    arguments = "run", f"{bucket}/blobs", f"{bucket}/store.zarr", *GRID, "--scheduler", processes.address, "--json"
    summary = json.loads(topsig(*arguments).stdout)
    assert (summary["ok"], summary["problems"]) == (6, [])
    assert finish(f"{bucket}/blobs", f"{bucket}/store.zarr", scheduler=processes.address).computed == 0
    finish(blobs, tmp_path / "local.zarr")
    assert contents(f"{bucket}/store.zarr") == contents(tmp_path / "local.zarr")
    assert ts.open_store(f"{bucket}/store.zarr").dataset(windows=4)["signature"].sum() > 0
