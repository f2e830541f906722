"""A tiny data set with its store, and stores as earlier releases wrote them."""

import shutil
from pathlib import Path

import pytest

from gpu_topsig.gait.method import Gait, Ingest
from tests.support.stores import WALKS
from tests.support.sweeping import sweep_here, write_folders


@pytest.fixture
def data(tmp_path):
    return write_folders(tmp_path / "home/data", WALKS)


@pytest.fixture
def store(data, tmp_path):
    sweep_here(data, tmp_path / "store")
    return tmp_path / "store"


@pytest.fixture
def old(tmp_path):
    """A store of each method, of synthetic inputs, as release 0.1.0 wrote them."""
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path / "old")
    return tmp_path / "old"


@pytest.fixture
def second(tmp_path, monkeypatch):
    """Synthetic walks, with their masks and their gait store as release 0.2.0 wrote them.

    That release then erased Carl from the gait store: `carl/1` by its contents, and `carl/2`, which is the same as
    `anna/1`, by its id.
    """
    for method in (Gait, Ingest):  # a later version of a method computes again, whatever the format
        monkeypatch.setattr(method, "version", 3)
    shutil.unpack_archive(Path(__file__).with_name("format-2.zip"), tmp_path / "second")
    return tmp_path / "second"
