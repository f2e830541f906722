"""Lists of movements."""

import pytest

from gpu_topsig.errors import InputError
from gpu_topsig.volume.arrays import movements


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
