"""Helpers for tests that sweep: comparing stores, and running real Dask processes on loopback."""

import itertools
import json
import multiprocessing
import os
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import dask.config
import numpy as np
import pytest
import xxhash

import gpu_topsig as ts
from gpu_topsig.columns import Ragged
from gpu_topsig.geometry.walkers import write_frames
from gpu_topsig.store import files
from gpu_topsig.store.layout import LISTING_HASH
from gpu_topsig.store.root import Store

TOPSIG = [sys.executable, "-m", "gpu_topsig"]
# Small batches, each written at once, so that a kill often lands in a write.
HASTY_TOPSIG = [
    sys.executable,
    "-c",
    "from gpu_topsig.sweep import schedule; schedule.FLUSH_SECONDS, schedule.BATCH_SECONDS = 0, 0.4\n"
    "from gpu_topsig.cli import main; main()",
]
IS_THOROUGH = "TOPSIG_THOROUGH" in os.environ
KILL_STRIDE = 1 if IS_THOROUGH else 13
DASK = [sys.executable, "-m", "dask"]
FIRST = "001/nm-01/090"  # the first id of the fixture `walks`

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.support.imported"])


@pytest.fixture
def data(walks, tmp_path):
    """A copy of the walks that a test may change."""
    return shutil.copytree(walks, tmp_path / "walks")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "walks.zarr"


@pytest.fixture
def run(data, store):
    """A function that sweeps `data` into `store` in this process, unless it is told otherwise."""

    def run(source=data, destination=store, **options):
        defaults = {"progress": False, "height": 32}
        return ts.run(source, destination, **(defaults | options))

    return run


def in_memory(folder, windows=24, height=32, **options):
    """A folder's signature, from the array functions."""
    stack = ts.align(ts.read(folder), height=height, **options)
    return ts.signatures([stack], windows=windows)[0]


def stored(location, sequence=FIRST, **choice):
    """A sequence's signature, from a store."""
    return ts.open_store(location).dataset(**choice)["signature"].sel(sequence=sequence).values


def contents(location):
    """Everything in a store, by id, but for the listing hashes and how often it has been rewritten."""
    opened = Store(location)
    found = {"labels": dict(zip(opened.ids, opened.labels(), strict=True))}
    for configuration in opened.configurations:
        plain = configuration.in_generation(0)
        for path, table_in in ((plain.name, configuration.table), (plain.shared_name, configuration.shared_table)):
            table = table_in(opened.url)
            for name, column in table.read(table.variables, opened.rows).items():
                if name == "fingerprint":
                    column = np.delete(column, LISTING_HASH, axis=1)
                found[f"{path}/{name}"] = dict(zip(opened.ids, _comparable_rows(column), strict=True))
    return found


def _comparable_rows(column):
    if isinstance(column, Ragged) or column.dtype.kind in "iuf":
        return [xxhash.xxh3_64_hexdigest(row.tobytes()) for row in column]
    return column.tolist()


def write_blobs(root, count, start=0):
    """Tiny sequences, all different."""
    for index in range(start, start + count):
        write_frames(root / f"{index // 100}" / f"{index % 100}", blob(index))
    return root


def blob(seed):
    frames = np.zeros((4, 20, 20), bool)
    frames[:, 3:17, 6:14] = np.random.default_rng(seed).random((4, 14, 8)) < 0.9
    return frames


def write_arrays(root, seeds):
    """A tiny sequence for each id. All have one size and one time of modification, as if from one archive."""
    for id, seed in seeds.items():
        path = root / f"{id}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, blob(seed))
        os.utime(path, (10**9, 10**9))
    return root


def write_folders(root, seeds):
    """A tiny folder of frames for each id, in place of whatever is there."""
    for id, seed in seeds.items():
        shutil.rmtree(root / id, ignore_errors=True)
        write_frames(root / id, blob(seed))
    return root


def rename_frames(root):
    for frame in list(root.rglob("*.png")):
        frame.rename(frame.with_name(f"f{frame.name}"))


def sweep_here(data, store, **options):
    """Sweep tiny sequences, which needs no cluster."""
    defaults = {"height": 14, "windows": 4, "pattern": "{subject}/{take}", "device": "cpu", "progress": False}
    return ts.run(data, store, **(defaults | options))


def current_ids(store):
    """The ids of the rows that have not vanished."""
    return sorted(ts.open_store(store).table().query("not vanished").index)


def files_of(location):
    """The contents of each file of a store, by its path there."""
    return {path.relative_to(location).as_posix(): path.read_bytes() for path in location.rglob("*") if path.is_file()}


class Killed(BaseException):
    """Stands for a kill, after which nothing more reaches a store's files."""


def kill_at(step, action):
    """Call `action`, and stop it for good before its `step`-th change to a file. Says whether it got that far."""
    steps = itertools.count()

    def mortal(change):
        def changed(*arguments):
            if next(steps) >= step:
                raise Killed
            change(*arguments)

        return changed

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "write", mortal(files.write))
        patch.setattr(files, "delete", mortal(files.delete))
        try:
            action()
        except Killed:
            return True
    return False


def topsig(*arguments, **options):
    """The command, once it has ended."""
    process = Forked(*TOPSIG, *arguments, **options)
    process.wait()
    return process


class Forked:
    """Runs `python -m ...` or `python -c ...` as `start` would, in a fork of a process that has done the imports."""

    def __init__(self, *command, env=None, cwd=None, preexec_fn=None):
        self._folder = tempfile.TemporaryDirectory()
        self._outputs = [Path(self._folder.name, name) for name in ("stdout", "stderr")]
        setting = self._outputs, dict(env or os.environ), cwd or os.getcwd(), preexec_fn
        self._process = _FORKS.Process(target=_run_python, args=(*setting, *map(str, command[1:])))
        self._process.start()
        self.pid = self._process.pid
        wait_until(self._outputs[1].exists)  # and so it has its own process group

    def poll(self):
        return self._process.exitcode

    def ends_within(self, seconds):
        self._process.join(seconds)
        return self.poll() is not None

    def wait(self, timeout=300):
        in_time = self.ends_within(timeout)
        if not in_time:
            os.killpg(self.pid, signal.SIGKILL)
        self.returncode = self.poll()
        self.stdout, self.stderr = (output.read_text() for output in self._outputs)
        assert in_time, f"timed out: {self.stderr}"
        return self.returncode


def _run_python(outputs, environment, folder, preexec_fn, option, program, *arguments):
    os.setsid()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number, output in enumerate(outputs, start=1):
        os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT), number)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    dask.config.refresh()
    sys.path[:0] = environment.get("PYTHONPATH", "").split(os.pathsep)
    sys.argv = [program, *arguments]
    if preexec_fn:
        preexec_fn()
    if option == "-m":
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        exec(program, {"__name__": "__main__"})


def start(*command, **options):
    """In a process group of its own, for `kill` to end."""
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
    return subprocess.Popen(list(map(str, command)), start_new_session=True, **options)


def kill(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return outcome


class Processes:
    """`dask scheduler` and `dask worker`, each in a process of its own."""

    def __init__(self, folder):
        self.file = folder / "scheduler.json"
        self.scheduler = None
        self.workers = []

    def start_scheduler(self):
        self.file.unlink(missing_ok=True)
        options = "--host", "127.0.0.1", "--port", "0", "--dashboard-address", "127.0.0.1:0"
        self.scheduler = Forked(*DASK, "scheduler", *options, "--scheduler-file", self.file)
        wait_until(lambda: self.file.exists() and self.file.read_text().rstrip().endswith("}"))
        self.address = json.loads(self.file.read_text())["address"]

    def start_worker(self, *options, **process_options):
        local = "--host", "127.0.0.1", "--nthreads", "1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        self.workers.append(Forked(*DASK, "worker", self.address, *local, *options, **process_options))

    def stop(self):
        for process in filter(None, [*self.workers, self.scheduler]):
            kill(process)
        self.workers = []
