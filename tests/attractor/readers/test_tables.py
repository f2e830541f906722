import numpy as np
import pytest

from gpu_topsig.attractor.arrays import clip_series
from gpu_topsig.errors import EmptySequenceError, InputError
from tests.attractor.readers.samples import NAMES, POSITIONS, TABLES, read
from tests.support import clips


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
    per_frame = len(NAMES) if name == "long.csv" else 1
    clip = read(tmp_path, name, "".join(lines[: -3 * per_frame] + lines[-2 * per_frame :]))
    assert (len(clip.positions), clip.rate) == (12, 120)
    assert np.isnan(clip.positions[-3]).all()


@pytest.mark.parametrize("slip", ["te\u0302te", "tête.", "Tête"])
def test_a_joint_that_is_once_spelt_another_way_is_the_same_joint(tmp_path, slip):
    names = ["tête", *NAMES[1:]]
    before, _, after = TABLES["long.csv"](POSITIONS, names, 120).rpartition("tête")
    clip = read(tmp_path, "long.csv", before + slip + after)
    assert list(clip.joints) == names
    np.testing.assert_array_equal(clip.positions, POSITIONS)


def test_a_long_tables_missing_time_is_found_by_its_line(tmp_path):
    lines = TABLES["long.csv"](POSITIONS, NAMES, 120).splitlines(keepends=True)
    lines[6] = "," + lines[6].partition(",")[2]
    with pytest.raises(InputError, match="Line 7 has no time"):
        read(tmp_path, "long.csv", "".join(lines))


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


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ('"1,300",2.5', [1300, 2.5]),
        ('"1,300.5","-1,000,000"', [1300.5, -1e6]),
        ("1,300;0,250", [1.3, 0.25]),
        ("1.300;1.300,5", [1300, 1300.5]),
        ("1.300,2.500", [1.3, 2.5]),
    ],
)
def test_the_other_numbers_show_what_a_comma_means(tmp_path, rows, expected):
    header = "a;b" if ";" in rows else "a,b"
    assert read(tmp_path, "a.csv", f"{header}\n{rows}\n").positions.ravel().tolist() == expected


@pytest.mark.parametrize("gap", ["\t\t", "    ", " \t \t"])
@pytest.mark.parametrize(("name", "header_lines"), [("a.trc", 4), ("c.CSV", 1)])
def test_a_header_may_be_lined_up(tmp_path, name, header_lines, gap):
    lines = TABLES[name](POSITIONS, NAMES, 120).replace(",", "\t").splitlines(keepends=True)
    header = [gap.join(line.split()) + "\n" for line in lines[:header_lines]]
    clip = read(tmp_path, name, "".join(header + lines[header_lines:]))
    assert (list(clip.joints), clip.rate) == (NAMES, 120)
    np.testing.assert_array_equal(clip.positions, POSITIONS)


@pytest.mark.parametrize("name", ["{}.{}position", "{}_{}position", "{} {} Position (mm)", "{}_{}pos"])
def test_columns_named_as_bvh_channels_are(tmp_path, name):
    header = [name.format(joint, axis) for joint in ("Hips", "Head") for axis in "XYZ"] + ["Hips.Zrotation"]
    clip = read(tmp_path, "a.csv", clips.rows(header, [1, 2, 3, 4, 5, 6, 90], [2, 2, 3, 5, 5, 6, 80]))
    assert (clip.joints, clip.positions[1].tolist()) == (("Hips", "Head"), [[2, 2, 3], [5, 5, 6]])
    angles = read(tmp_path, "a.csv", clips.rows(header, [1, 2, 3, 4, 5, 6, 90], [2, 2, 3, 4, 5, 6, 80]))
    assert list(angles.joints) == header


@pytest.mark.parametrize(
    ("title", "stamps"),
    [
        ("timestamp", ["2024-02-29T23:59:59.96Z", "2024-03-01T00:00:00Z", "2024-03-01T01:00:00.04+01:00"]),
        ("", ["2024-03-01 10:15:59.960", "2024-03-01 10:16:00.000", "2024-03-01 10:16:00.040"]),
        ("Recorded", ["01/02/2024 11:59:59.96 AM", "01/02/2024 12:00:00.00 PM", "01/02/2024 12:00:00.04 PM"]),
        ("date,time (ms)", ["1.2.2024,23:59:59.96", "2.2.2024,0:00:00", "2.2.2024,0:00:00.04"]),
        ("time", ["59:59.96", "00:00.00", "00:00.04"]),
        ("time", ["59:59.96", "1:00:00.00", "1:00:00.04"]),
        ("time", ["99:59.96", "100:00.00", "100:00.04"]),
        ("time", ["00:59.96", "01:00.00", "01:00.04"]),
    ],
)
def test_a_clock_of_dates_and_times_gives_the_rate(tmp_path, title, stamps):
    lines = [f"{title},knee_x,knee_y,knee_z", *(f"{stamp},{n},2,3" for n, stamp in enumerate(stamps))]
    clip = read(tmp_path, "a.csv", "\n".join(lines))
    assert (clip.joints, clip.rate, clip.positions[:, 0, 0].tolist()) == (("knee",), 25, [0, 1, 2])


@pytest.mark.parametrize(("last", "message"), [("02/02/2024 10:00:01", "another date"), ("soon", "where a time")])
def test_a_clock_that_cannot_be_read_is_named(tmp_path, last, message):
    with pytest.raises(InputError, match=f"Line 3 .*{message}"):
        read(tmp_path, "a.csv", f"time,angle\n01/02/2024 10:00:00,1\n{last},2\n")


def test_poses_in_a_picture_have_gaps_where_confidence_is_low(tmp_path):
    points = np.nan_to_num(POSITIONS[..., :2], nan=7)
    confidences = np.where(np.isnan(POSITIONS[..., 0]), 0.05, 0.8)
    header = [f"{name}_{value}" for name in NAMES for value in ("x", "y", "score")]
    wide = clips.rows(header, *np.dstack([points, confidences]).reshape(len(points), -1))
    for text in (clips.deeplabcut(points, confidences, NAMES), wide):
        clip = read(tmp_path, "a.csv", text)
        assert list(clip.joints) == NAMES
        np.testing.assert_array_equal(clip.positions, POSITIONS[..., :2])
    assert list(clip_series(clip, joints="top")) == ["top.x", "top.y"]


def test_a_lone_x_and_y_are_plain_series(tmp_path):
    assert read(tmp_path, "a.csv", "x,y\n1,2\n3,4\n").joints == ("x", "y")


BODY = clips.in_order("pelvis neck head left_wrist right_wrist left_knee right_knee left_toe right_toe - " * 2)


def test_a_row_for_each_joint_and_frame_with_no_header(tmp_path):
    body = BODY[:, :13]
    np.testing.assert_array_equal(read(tmp_path, "a.txt", clips.joint_rows(body)).positions, body)
    msr = read(tmp_path, "a01_s02_e03_skeleton3D.txt", clips.joint_rows(BODY))
    assert (msr.positions.shape, msr.joints[6], msr.joints[19], msr.rate) == ((61, 20, 3), "pelvis", "head", 15)


def test_utkinect_repeats_and_skips_frame_numbers(tmp_path):
    numbers = [190, 190, 194, 198, 200, 204, 208, 212, 216, 220, 224]
    lines = [[number, *pose.ravel()] for number, pose in zip(numbers, BODY, strict=False)]
    clip = read(tmp_path, "joints_s01_e01.txt", clips.rows(*lines, delimiter="  "))
    assert (len(clip.positions), clip.rate, clip.joints[0]) == (18, 30, "pelvis")
    np.testing.assert_array_equal(clip.positions[[0, 2, 4, 5]], BODY[1:5])


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
@pytest.mark.parametrize("header", ["", "frame x y z", "frame joint x y z"])
@pytest.mark.parametrize("has_header", [True, False])
def test_a_row_for_each_joint_may_number_its_frame_and_joint(tmp_path, name, header, has_header):
    body = BODY[:12, :13]
    leading = max(0, len(header.split()) - 3)
    lines = [[*[frame, joint][:leading], *body[frame, joint]] for frame, joint in np.ndindex(body.shape[:2])]
    text = clips.rows(*[header.split()] * has_header, *lines)
    np.testing.assert_array_equal(read(tmp_path, name, text).positions, body)


def test_a_periodic_series_is_no_list_of_joints(tmp_path):
    series = np.sin(np.arange(400)[:, None] * np.pi / 10 + [0, 1, 2])
    assert read(tmp_path, "a.csv", clips.rows(*series)).positions.shape == (400, 3, 1)


def test_frames_may_be_named_by_their_pictures(tmp_path):
    text = "file,a_x,a_y,b_x,b_y\nfirst.png,1,2,3,4\nsecond.png,5,6,7,8\n"
    assert read(tmp_path, "a.csv", text).positions.shape == (2, 2, 2)


@pytest.mark.parametrize("column", ["knee[{}]", "knee ({})"])
def test_an_axis_may_be_in_brackets(tmp_path, column):
    clip = read(tmp_path, "a.csv", ",".join(map(column.format, "xyz")) + "\n1,2,3\n")
    assert (clip.joints, clip.positions.tolist()) == (("knee",), [[[1, 2, 3]]])


@pytest.mark.parametrize(
    ("name", "step"),
    [("elapsed_time", 0.02), ("timeMs", 20), ("Time (msec)", 20), ("timestamp_us", 20_000), ("t_ns", 20_000_000)],
)
def test_times_by_other_names_give_the_rate(tmp_path, name, step):
    clip = read(tmp_path, "a.csv", f"{name},ts\n0,5\n{step},7\n")
    assert (clip.joints, clip.rate) == (("ts",), 50)


@pytest.mark.parametrize("top", ["", "angle\n", "Take 3\n\nangle\n"])
@pytest.mark.parametrize("last", ["2,05", "-0,5", "3"])
def test_one_column_with_decimal_commas_is_one_series(tmp_path, top, last):
    clip = read(tmp_path, "a.csv", f"{top}1,5\n-12,25\n{last}\n")
    assert clip.positions.tolist() == [[[1.5]], [[-12.25]], [[float(last.replace(",", "."))]]]


@pytest.mark.parametrize("name", ["train.txt", "train.csv"])
@pytest.mark.parametrize("forms", [["{:06}"], ["{:06}", "M{:06}"], ["{}", "M{}"], ["{:06},3", "M{:06},4"]])
def test_a_list_of_ids_is_no_clip(tmp_path, name, forms):
    with pytest.raises(EmptySequenceError, match="not a clip"):
        read(tmp_path, name, "".join(form.format(number) + "\n" for form in forms for number in range(30)))


@pytest.mark.parametrize("blank", ["", "NaN"])
def test_a_first_frame_with_only_a_clock_is_no_header(tmp_path, blank):
    clip = read(tmp_path, "a.csv", f"time,knee\n00:00.0,{blank}\n00:00.1,1.5\n00:00.2,2.5\n")
    assert (clip.joints, len(clip.positions), clip.rate) == (("knee",), 3, 10)
