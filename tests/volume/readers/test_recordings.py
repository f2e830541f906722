"""Recordings and their lists of movements are found as people save them."""

import numpy as np
import pytest

from gpu_topsig.errors import InputError
from gpu_topsig.volume.arrays import carve, movements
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


def test_a_list_of_movements_uses_the_frames_own_numbers(folder):
    (folder / "movements.csv").write_bytes(b"\xef\xbb\xbfStart;End;Action\r\n4.0;6.000e+00;b\r\n\r\n1;4;a\r\n")
    assert [movement.numbers.tolist() for movement in movements(folder)] == [[4, 5, 6], [1, 2, 3, 4]]
    assert len(movements(folder, cut="motion")) == 1


@pytest.mark.parametrize("top", ["sep=;\n", "Strokes, second session\n\n", "Strokes;;\n;;\n"])
def test_a_list_may_have_a_title_or_name_its_delimiter(folder, top):
    (folder / "movements.csv").write_text(f"{top}First frame;Last frame;action\n1;4;a\n")
    assert [movement.numbers.tolist() for movement in movements(folder)] == [[1, 2, 3, 4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("first,last\n5,2", "Line 2 .* not 5 and 2"),
        ("first,last\n1.5,4", "Line 2"),
        ("1,3\n4,6", "needs a header"),
        ("first,last\n40,60", "lists frames 40 to 60, of which 0 have a figure"),
    ],
)
def test_a_faulty_list_gets_its_cause(folder, text, message):
    (folder / "movements.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        movements(folder)
