"""Stores on file systems without hard links, and on servers that go away."""

import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, suppress
from fnmatch import fnmatch

import fsspec
import psutil
import pytest
from distributed import Client
from fsspec.implementations.memory import MemoryFileSystem

import gpu_topsig as ts
from tests.support.stores import BEN
from tests.support.sweeping import HASTY_TOPSIG, Processes, contents, kill, start, sweep_here, wait_until, write_arrays

pytestmark = pytest.mark.slow

LISTENERS = [f"-{server}.port{kind}" for server in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


def test_a_store_needs_no_hard_links(data, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError("This file system has no hard links.")

    monkeypatch.setattr(os, "link", refuse)
    assert sweep_here(data, tmp_path / "store").ok == 4
    assert ts.remove(tmp_path / "store", BEN, yes=True).remaining == 2


@pytest.fixture(scope="module")
def threads():
    """A cluster that shares this process's memory."""
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, set_as_default=False, **local) as client:
        yield client


@pytest.mark.parametrize("forgotten", ["signature", "bars", "shared/*/status"])
def test_a_run_mends_what_a_server_accepts_and_forgets(forgotten, threads, tmp_path, monkeypatch):
    data, store = write_arrays(tmp_path / "data", {"anna": 1}), f"memory://{tmp_path}/store"
    pipe_file = MemoryFileSystem.pipe_file
    dropped = []

    def forgetful(system, path, content):
        if fnmatch(path, f"*/{forgotten}/c/*"):
            dropped.append(path)
            if len(dropped) == (2 if forgotten.endswith("status") else 1):  # its first write only adds pending rows
                return
        pipe_file(system, path, content)

    options = {"height": 14, "client": threads, "progress": False}
    ts.run(data, store, **options)
    write_arrays(data, {"ben": 2})
    monkeypatch.setattr(MemoryFileSystem, "pipe_file", forgetful)
    assert ts.run(data, store, **options).repaired
    ts.run(data, tmp_path / "local", **options)
    assert contents(store) == contents(tmp_path / "local")


def test_a_store_at_a_url_with_real_folders(client, tmp_path):
    data, store = write_arrays(tmp_path / "data", {"anna/1": 1, "ben/1": 2}), tmp_path / "not/there/store"
    assert sweep_here(data, f"local://{store}", client=client).ok == 2
    ts.remove(f"local://{store}", {"subject": "ben"}, yes=True)
    assert ts.open_store(f"local://{store}").verify().passed
    assert {path.name for path in store.glob("[cw]*")} == {"catalogue-1", "catalogue-spare-1"}


class SeaweedFS:
    """A real S3 server. It listens on loopback alone, and reports to nobody."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        with ExitStack() as stack:
            free = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in LISTENERS]
            self.ports = {option: one.getsockname()[1] for option, one in zip(LISTENERS, free, strict=True)}

    def start(self):
        local = "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"
        sockets = "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"
        sizes = "-master.volumeSizeLimitMB=64", "-volume.max=20"
        ports = [f"{option}={port}" for option, port in self.ports.items()]
        self.process = start("weed", "server", "-s3", "-dir=.", *local, *sockets, *sizes, *ports, cwd=self.folder)

    def addresses(self):
        connections = psutil.Process(self.process.pid).net_connections()
        return {one.laddr.ip for one in connections if one.status == psutil.CONN_LISTEN}


@pytest.fixture
def server(tmp_path, monkeypatch):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is not installed")
    server = SeaweedFS(tmp_path / "server")
    settings = {"ENDPOINT_URL": f"http://127.0.0.1:{server.ports['-s3.port']}", "EC2_METADATA_DISABLED": "true"}
    settings |= {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "DEFAULT_REGION": "us-east-1"}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    fsspec.get_filesystem_class("s3").clear_instance_cache()

    def has_bucket():
        with suppress(Exception):
            fsspec.filesystem("s3").mkdir("gait")
            return True

    server.start()
    try:
        wait_until(has_bucket)
        assert server.addresses() == {"127.0.0.1"}
        yield server
    finally:
        kill(server.process)


def test_a_sweep_survives_the_restart_of_its_s3_server(server, client, tmp_path):
    data, store = write_arrays(tmp_path / "data", {f"{number}": number for number in range(120)}), "s3://gait/store"
    processes = Processes(tmp_path)
    processes.start_scheduler()
    processes.start_worker("--no-nanny")
    arguments = "run", data, store, "--set", "height=14", "--scheduler", processes.file
    sweep = start(*HASTY_TOPSIG, *arguments, stderr=subprocess.PIPE, text=True)

    def has_begun():
        assert sweep.poll() is None, sweep.stderr.read()
        return fsspec.filesystem("s3", use_listings_cache=False).glob("gait/store/shared/*/bars/c/0")

    try:
        wait_until(has_begun)
        server.process.terminate()
        server.process.wait()
        assert sweep.poll() is None
        server.start()
        complaint = sweep.communicate(timeout=300)[1]
    finally:
        kill(sweep)
        processes.stop()
    assert sweep.returncode == 0, complaint
    ts.run(data, tmp_path / "local", height=14, client=client, progress=False)
    assert contents(store) == contents(tmp_path / "local")
    assert ts.remove(store, {"sequence": "7"}, yes=True).remaining == 119
    assert ts.open_store(store).verify(0).passed
    assert fsspec.filesystem("s3", use_listings_cache=False).du("gait/store/catalogue") == 0  # it keeps empty folders
