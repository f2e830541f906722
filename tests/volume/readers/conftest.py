"""A short recording in three cameras, and the figure carved from it."""

import shutil

import pytest

from gpu_topsig.geometry.rig import write_recording
from tests.support.rigs import carved, filmed, footage_of, rally, ring


@pytest.fixture(scope="package")
def bodies():
    return rally()[0][20:44:4]


@pytest.fixture(scope="package")
def figure(bodies):
    return carved(footage_of(ring(3), filmed(ring(3), bodies)))


@pytest.fixture(scope="package")
def recording(tmp_path_factory, bodies):
    folder = tmp_path_factory.mktemp("take")
    write_recording(folder, ring(3), bodies)
    return folder


@pytest.fixture
def folder(tmp_path, recording):
    """A copy that a test may change."""
    return shutil.copytree(recording, tmp_path / "take")
