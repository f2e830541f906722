"""Listing and opening a folder of frames."""

import os

import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from tests.support.saved import frame_files, load, load_one, sources, write


def test_dark_on_white_needs_invert(frames, clean, tmp_path):
    write(tmp_path, frame_files("", ~frames))
    assert load_one(tmp_path, invert=True) == clean
    assert np.array_equal(ts.read(tmp_path, invert=True), frames)
    with pytest.raises(InputError, match="invert=true"):
        load_one(tmp_path)


def test_a_broken_link_or_a_pipe_fails_by_name(frames, tmp_path):
    write(tmp_path, frame_files("a", frames[:2]) | frame_files("b", frames[:2]))
    (tmp_path / "a/003.png").symlink_to("gone.png")
    os.mkfifo(tmp_path / "b/003.png")
    for source in sources(tmp_path).values():
        with pytest.raises(InputError, match=r"003\.png"):
            load(source)
