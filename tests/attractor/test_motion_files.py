import numpy as np
import pytest

from gpu_topsig.attractor.arrays import clip_series, read_motion
from gpu_topsig.attractor.readers import clips as motion
from gpu_topsig.errors import EmptySequenceError, InputError
from tests.support import clips

NAMES = ["LASI", "RASI", "Top"]
POSITIONS = np.random.default_rng(0).integers(1, 4000, (12, 3, 3)) / 4
POSITIONS[4:6, 2] = np.nan
TABLES = {"a.trc": clips.trc, "b.csv": clips.vicon, "c.CSV": clips.table}

BVH = """HIERARCHY
ROOT Hips {
  OFFSET 0 0 0
  CHANNELS 6 Xposition Yposition Zposition Zrotation Xrotation Yrotation
  JOINT Left Arm
  {
    OFFSET 1 0 0
    CHANNELS 2 Xposition Zrotation
    End Site { OFFSET 0 2 0 }
  }
}
MOTION
Frames: 2
Frame Time: .0083333
0 0 0 0 0 0 1 0
10 20 30 90 90 0 3 90
"""
ASF = """:units
  length 0.5
  angle deg
:root
  order TX TY TZ RX RY RZ
  axis XYZ
  position 0 0 0
  orientation 0 0 0
:bonedata
  begin
    name thigh  # it hangs down, and its own x is the world's y
    direction 0 -1 0
    length 2
    axis 0 0 90 XYZ
    dof ry
    limits (-90 90)
  end
:hierarchy
  begin
    root thigh
  end
"""
AMC = "# für\n:FULLY-SPECIFIED\n:DEGREES\n1\nroot 0 5 0 0 0 0\nthigh 90\n2\nroot 1 5 0 90 90 0\nthigh 0\n"


def read(tmp_path, name, text, encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return read_motion(tmp_path / name)


@pytest.mark.parametrize(
    "text", [BVH, "\ufeff" + BVH.replace("\n", "\r\n"), BVH.replace("\n", "\r"), BVH.replace("Frames: 2", "Frames:\t1")]
)
def test_bvh_known_by_hand(tmp_path, text):
    clip = read(tmp_path, "a.bvh", text)
    assert (clip.joints, clip.parents, clip.rate) == (("Hips", "Left Arm", "Left Arm_end"), (-1, 0, 1), 120)
    expected = [[[0, 0, 0], [1, 0, 0], [1, 2, 0]], [[10, 20, 30], [10, 23, 30], [10, 21, 30]]]
    np.testing.assert_allclose(clip.positions, expected, atol=1e-12)


def test_amc_known_by_hand(tmp_path):
    (tmp_path / "1.asf").write_text("another person's")
    (tmp_path / "12.ASF").write_text(ASF)
    clip = read(tmp_path, "12_01.amc", AMC, "latin-1")
    assert (clip.joints, clip.rate, clip.metres) == (("root", "thigh"), 120, 0.0508)
    np.testing.assert_allclose(clip.positions, [[[0, 5, 0], [0, 5, 2]], [[1, 5, 0], [-1, 5, 0]]], atol=1e-12)
    assert read_motion(tmp_path / "12_01.amc", rate=60).rate == 60
    with pytest.raises(InputError, match="needs its skeleton"):
        read(tmp_path, "13_01.amc", AMC)


def test_editing_a_skeleton_changes_its_clips_fingerprint(tmp_path):
    (tmp_path / "a.amc").write_text(AMC)
    digests = set()
    for length in "23":
        (tmp_path / "body.asf").write_text(ASF.replace("length 2", f"length {length}"))
        digests.add(motion.list_files(*motion.find(str(tmp_path))).content_hash())
    assert len(digests) == 2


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


@pytest.mark.filterwarnings("ignore:No analog data")
def test_every_format_gives_the_same_series(tmp_path):
    clips.write_c3d(tmp_path / "d.c3d", POSITIONS, NAMES, 30)
    (tmp_path / "e.csv").write_text(clips.table(np.nan_to_num(POSITIONS[:, ::-1]), NAMES[::-1], 30))
    for name, write in TABLES.items():
        (tmp_path / name).write_text(write(POSITIONS, NAMES, 30))
    first, *others = map(clip_series, sorted(tmp_path.iterdir()))
    assert len(others) == 4
    assert all(first.equals(other) for other in others)
    assert read_motion(tmp_path / "d.c3d").metres == 0.001
    (tmp_path / "d.c3d").write_bytes((tmp_path / "d.c3d").read_bytes()[:-490])
    with pytest.raises(InputError, match=r"d\.c3d.*cut short"):
        read_motion(tmp_path / "d.c3d")


@pytest.mark.parametrize("name", TABLES)
def test_a_missing_row_is_a_gap(tmp_path, name):
    lines = TABLES[name](POSITIONS, NAMES, 120).splitlines(keepends=True)
    clip = read(tmp_path, name, "".join(lines[:-3] + lines[-2:]))
    assert (len(clip.positions), clip.rate) == (12, 120)
    assert np.isnan(clip.positions[-3]).all()


@pytest.mark.filterwarnings("ignore:No analog data")
def test_a_models_angles_and_unlabelled_markers_are_not_joints(tmp_path):
    clips.write_c3d(tmp_path / "a.c3d", POSITIONS, ["Top", "LKneeAngles", "*7"], 30, angles=["LKneeAngles"])
    assert list(clip_series(tmp_path / "a.c3d")) == ["top.x", "top.y", "top.z"]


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


def test_arrays_in_any_order_and_type_and_never_pickles(tmp_path):
    whole = np.arange(1, 37).reshape(4, 3, 3)
    np.save(tmp_path / "a.npy", np.asfortranarray(whole.astype(">i2")))
    np.testing.assert_array_equal(read_motion(tmp_path / "a.npy").positions, whole)
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(InputError, match=r"a\.npy"):
        read_motion(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.bvh", "", "empty"),
        ("a.bvh", BVH[:-22], "declares 2 frames and has 1"),
        ("a.bvh", BVH[:-9], "not a whole"),
        ("a.bvh", BVH.replace("2 Xposition", "1"), "7 channels"),
        ("a.bvh", BVH.replace("}\nMOTION", "MOTION"), "never closed"),
        ("a.bvh", BVH.replace(".0083333", "0"), "frame time"),
        ("a.amc", AMC[:-8], "cut short"),
        ("a.amc", AMC.replace("thigh", "shin"), "'shin'"),
        ("a.trc", clips.trc(POSITIONS, NAMES, 30)[:-200], "cut short"),
        ("a.c3d", "not one", "not a whole C3D"),
        ("a.csv", "a,b\n1,2\n3,oops\n", "Line 3 has 'oops'"),
        ("a.csv", "a,b\n1,oops\n3,4\n5,6\n", "Line 2 has 'oops'"),
        ("a.csv", "a,b\n#DIV/0!,2\n3,4\n", "Line 2 has '#DIV/0!'"),
        ("a.csv", "time,b\n0,2\n0,3\n", "must rise"),
        ("a.csv", "frame,b\n1,2\n2,2\n3,2\n99999999999,3\n", "jump"),
        ("a.csv", "a\n1,5\n2,5\n", "names 1 columns"),
    ],
)
def test_broken_files_are_named_with_the_cause(tmp_path, name, text, message):
    (tmp_path / "a.asf").write_text(ASF)
    with pytest.raises(InputError, match=f"{name}.*{message}") as caught:
        read(tmp_path, name, text)
    assert not isinstance(caught.value, EmptySequenceError)


def test_one_cmu_walk_as_bvh_and_as_amc(real_data):
    """The BVH form gives the thorax no length, so what hangs from it is compared from where it hangs."""
    amc, bvh = (read_motion(real_data / "mocap-formats" / f"02_01.{suffix}") for suffix in ("amc", "bvh"))
    below = {"root": "Hips", "lowerback": "Spine", "upperback": "Spine1"}
    above = {"lowerneck": "Neck1", "upperneck": "Head", "head": "Head_end"}
    for letter, side in (("l", "Left"), ("r", "Right")):
        legs = {"hipjoint": "UpLeg", "femur": "Leg", "tibia": "Foot", "foot": "ToeBase", "toes": "ToeBase_end"}
        arms = {"clavicle": "Arm", "humerus": "ForeArm", "radius": "Hand"}
        below |= {letter + one: side + other for one, other in legs.items()}
        above |= {letter + one: side + other for one, other in arms.items()}
    first, second = (dict(zip(clip.joints, clip.positions.swapaxes(0, 1), strict=True)) for clip in (amc, bvh))
    for one, other in (below | above).items():
        path = first[one] - (first["thorax"] - first["upperback"]) * (one in above)
        assert np.linalg.norm(path - second[other][1:], axis=1).max() * amc.metres < 1e-5, one
    assert amc.rate == bvh.rate == 120


@pytest.mark.parametrize(
    ("name", "frames", "rate", "series"),
    [
        ("mocap-formats/freebvh.bvh", 69, 30, 51),
        ("mocap-formats/mocapbank.bvh", 455, 30, 51),
        ("tennis/lvargas_Derecha_4seg.bvh", 480, 100, 51),
        ("mocap-formats/Qualisys.c3d", 340, 200, 165),
        ("mocap-formats/pyomeca_markers.trc", 93, 100, 153),
        ("mocap-formats/vicon_pyomeca_markers.csv", 580, 100, 153),
        ("mocap-formats/Optotrak.c3d", 29, 30, 156),
    ],
)
def test_real_exporters(real_data, name, frames, rate, series):
    clip = read_motion(real_data / name)
    assert (len(clip.positions), clip.rate, clip_series(clip, max_gap=1).shape[1]) == (frames, rate, series)
