import numpy as np
import pytest

from tests.attractor.readers.samples import NAMES, POSITIONS, TABLES, read


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n",
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "".join(line + ("\t\t" if "\t" in text else ",,") + "\n" for line in text.splitlines()),
        lambda text: "Session 4\n\n" + text,
    ],
    ids=["clean", "windows", "european", "padded", "titled"],
)
def test_tables_as_people_save_them(tmp_path, name, save):
    clip = read(tmp_path, name, save(TABLES[name](POSITIONS, NAMES, 120)))
    np.testing.assert_array_equal(clip.positions, POSITIONS)
    assert ([joint.rpartition(":")[2] for joint in clip.joints], clip.rate) == (NAMES, 120)


@pytest.mark.parametrize("name", TABLES)
def test_a_missing_row_is_a_gap(tmp_path, name):
    lines = TABLES[name](POSITIONS, NAMES, 120).splitlines(keepends=True)
    clip = read(tmp_path, name, "".join(lines[:-3] + lines[-2:]))
    assert (len(clip.positions), clip.rate) == (12, 120)
    assert np.isnan(clip.positions[-3]).all()


@pytest.mark.parametrize("header", ["7_x,7_y,7_z,seen", "7.X (mm),7.Y (mm),7.Z (mm),seen", "x7,y7,z7,seen"])
def test_columns_that_make_a_joint(tmp_path, header):
    clip = read(tmp_path, "a.csv", f"{header}\n1,2,3,0.9\n")
    assert (clip.joints, clip.positions.tolist()) == (("7",), [[[1, 2, 3]]])


def test_plain_series(tmp_path):
    clip = read(tmp_path, "a.csv", "Frame,Time (ms),knee angle,max\n1,0,1.5,2\n2,20,,3\n3,40,2.5,4\n")
    assert (clip.joints, clip.rate) == (("knee angle", "max"), 50)
    np.testing.assert_array_equal(clip.positions[..., 0], [[1.5, 2], [np.nan, 3], [2.5, 4]])
    assert read(tmp_path, "b.csv", "1 2\n3   4\n").positions[..., 0].tolist() == [[1, 2], [3, 4]]
    assert read(tmp_path, "c.csv", ",0,1\n0,5.5,6.5\n1,7.5,8.5\n").positions[..., 0].tolist() == [
        [5.5, 6.5],
        [7.5, 8.5],
    ]


def test_units_and_columns_of_text_are_passed_over(tmp_path):
    clip = read(tmp_path, "a.csv", "Take 3\nwho,time,knee\n-,s,deg\nAnna,0,1.5\nAnna,0.5,2.5\n")
    assert (clip.joints, clip.rate, clip.positions.ravel().tolist()) == (("knee",), 2, [1.5, 2.5])


@pytest.mark.parametrize("under_header", [",,", ",s,deg"])
def test_an_empty_row_or_some_units_may_follow_the_header(tmp_path, under_header):
    clip = read(tmp_path, "a.csv", f"frame,time,knee\n{under_header}\n1,0,1.5\n2,0.5,2.5\n")
    assert (clip.joints, clip.rate) == (("knee",), 2)


def test_a_typeset_minus_is_a_minus(tmp_path):
    clip = read(tmp_path, "a.csv", "a_x,a_y,a_z\n1,-2.5,3\n4,-5e-1,6\n".replace("-", "\N{MINUS SIGN}"))
    assert clip.positions.tolist() == [[[1, -2.5, 3]], [[4, -0.5, 6]]]
