"""Fixtures for the tests, and the setting in which the docstrings' examples run."""

import os
import re
import shutil
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from zarr.errors import UnstableSpecificationWarning, ZarrUserWarning

import gpu_topsig as ts
from gpu_topsig.backend.devices import why_no_gpu
from gpu_topsig.geometry.walkers import Walker, film, write_walks
from tests import emulator

with suppress(ImportError):  # the GPU tests do without it
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
    settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--emulate-gpu", action="store_true", help="run the tests marked gpu on an emulated card")


def pytest_configure(config):
    if config.getoption("--emulate-gpu") and not emulator.why_unavailable():
        emulator.install()


def pytest_ignore_collect(collection_path, config):
    """`-m gpu` imports only the files that have such tests, since a CUDA host may lack what the others need."""
    if config.getoption("markexpr") != "gpu" or collection_path.suffix != ".py":
        return None
    return None if re.search(r"mark\.gpu|ON_THE_EMULATOR", collection_path.read_text("utf-8")) else True


def pytest_itemcollected(item):
    """Whatever needs the cluster is slow, and the demo's store is filled on it."""
    if "client" in item.fixturenames or _is_example_on_the_demo(item):
        item.add_marker(pytest.mark.slow)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := _why_gpu_test_cannot_run(item)):
        pytest.skip(reason)


def _why_gpu_test_cannot_run(item):
    if not item.config.getoption("--emulate-gpu"):
        return "it needs --emulate-gpu" if item.get_closest_marker("emulator_only") else why_no_gpu()
    return "it needs a real card" if item.get_closest_marker("card_only") else emulator.why_unavailable()


@pytest.fixture
def card():
    """The settings of a new emulated card. Another replaces it after the test."""
    yield emulator.new_card()
    emulator.new_card()


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds the public data sets, each unpacked under its own name."""
    if "TOPSIG_DATA" not in os.environ:
        pytest.skip("TOPSIG_DATA does not name a folder of real data sets")
    return Path(os.environ["TOPSIG_DATA"])


@pytest.fixture(scope="session")
def walk():
    """Booleans (frame, row, column) of someone walking to the left."""
    rng = np.random.default_rng(1)
    frames = film(Walker.random(rng), rng, frames=30)
    rightward = np.nonzero(frames[-1])[1].mean() > np.nonzero(frames[0])[1].mean()
    frames = frames[:, :, ::-1].copy() if rightward else frames
    frames.flags.writeable = False
    return frames


@pytest.fixture(scope="session")
def walks(tmp_path_factory):
    """Three people's two walks each, as folders of images. Copy it before changing it."""
    root = tmp_path_factory.mktemp("data") / "walks"
    write_walks(root, people=3, takes=2, frames=26)
    return root


@pytest.fixture(scope="session")
def client():
    """A real cluster over TCP on loopback, shared so that tests do not each wait for one."""
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory, client):
    """What `topsig demo` leaves behind, with fewer people: `topsig-demo/walks` and `topsig-demo/walks.zarr`."""
    folder = tmp_path_factory.mktemp("examples") / "topsig-demo"
    write_walks(folder / "walks", people=4, takes=4)
    with warnings.catch_warnings():  # the first test to ask for it may be one that turns warnings into errors
        warnings.filterwarnings("ignore", category=ZarrUserWarning)
        warnings.filterwarnings("ignore", category=UnstableSpecificationWarning)
        ts.run(folder / "walks", folder / "walks.zarr", client=client, device="cpu", progress=False)
    return folder


@pytest.fixture(autouse=True)
def _setting_for_examples(request):
    """An example may use `ts`, `np` and `dataclass`. It runs in a folder of its own, beside the demo's results."""
    if not isinstance(request.node, pytest.DoctestItem):
        return
    folder = request.getfixturevalue("tmp_path")
    if _is_example_on_the_demo(request.node):
        shutil.copytree(request.getfixturevalue("demo_folder"), folder / "topsig-demo")
    request.getfixturevalue("monkeypatch").chdir(folder)
    request.getfixturevalue("doctest_namespace").update(ts=ts, np=np, dataclass=dataclass)


def _is_example_on_the_demo(item):
    return isinstance(item, pytest.DoctestItem) and any("topsig-demo" in one.source for one in item.dtest.examples)
