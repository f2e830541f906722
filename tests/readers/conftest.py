"""A short walk, and the masks that a clean folder of its frames gives."""

import pytest

from tests.support.saved import frame_files, load_one, write


@pytest.fixture(scope="module")
def frames(walk):
    return walk[:12]


@pytest.fixture(scope="module")
def clean(frames, tmp_path_factory):
    return load_one(write(tmp_path_factory.mktemp("clean"), frame_files("", frames)))
