"""Recordings are found as people save them."""

import numpy as np
import pytest

from gpu_topsig.errors import InputError
from gpu_topsig.volume.arrays import carve
from gpu_topsig.volume.readers import recordings
from tests.support.rigs import assert_same


def test_masks_and_matrices_are_read_among_clutter(folder, figure):
    for name in ("README.txt", "camera1/notes.txt", "camera1/._001.png", "camera2/.DS_Store"):
        (folder / name).write_text("Filmed on 3 May")
    (folder / "preview.mp4").touch()
    (folder / "results").mkdir()
    np.save(folder / "camera1" / "corners.npy", np.zeros(4))
    assert_same(carve(folder), figure)
    assert [source.id for source in recordings.find(str(folder.parent))] == ["take"]


def test_a_folder_with_no_recording_says_what_was_there(folder):
    with pytest.raises(InputError, match=r"a subfolder for each camera.*found 6 \.png, 1 \.txt"):
        recordings.find(str(folder / "camera1"))
