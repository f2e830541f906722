"""A short recording in three cameras, and the figure carved from it."""

import pytest

from gpu_topsig.geometry.rig import write_recording
from tests.support.rigs import carved, filmed, footage_of, rally, ring


@pytest.fixture(scope="module")
def bodies():
    return rally()[0][20:44:4]


@pytest.fixture(scope="module")
def figure(bodies):
    return carved(footage_of(ring(3), filmed(ring(3), bodies)))


@pytest.fixture
def folder(tmp_path, bodies):
    write_recording(tmp_path / "take", ring(3), bodies)
    return tmp_path / "take"
