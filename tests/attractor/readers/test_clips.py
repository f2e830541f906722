import numpy as np
import pytest

from gpu_topsig.attractor.arrays import clip_series
from gpu_topsig.attractor.readers.clips import read_motion
from gpu_topsig.errors import EmptySequenceError, InputError
from tests.attractor.readers.samples import AMC, ASF, BVH, NAMES, POSITIONS, TABLES, read
from tests.support import clips


@pytest.mark.filterwarnings("ignore:No analog data")
def test_every_format_gives_the_same_series(tmp_path):
    clips.write_c3d(tmp_path / "d.c3d", POSITIONS, NAMES, 30)
    (tmp_path / "e.csv").write_text(clips.table(np.nan_to_num(POSITIONS[:, ::-1]), NAMES[::-1], 30))
    for name, write in TABLES.items():
        (tmp_path / name).write_text(write(POSITIONS, NAMES, 30))
    first, *others = map(clip_series, sorted(tmp_path.iterdir()))
    assert len(others) == 7
    assert all(first.equals(other) for other in others)
    assert read_motion(tmp_path / "d.c3d").metres == 0.001
    (tmp_path / "d.c3d").write_bytes((tmp_path / "d.c3d").read_bytes()[:-490])
    with pytest.raises(InputError, match=r"d\.c3d.*cut short"):
        read_motion(tmp_path / "d.c3d")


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
        ("a.csv", "a,b\n1,(2.5)\n3,(4.5)\n", r"Line 2 has '\(2\.5\)'"),
        ("a.csv", "time,b\n0,2\n,3\n", "row 2 of its numbers has none"),
        ("a.csv", "time,b\n0,2\n0,3\n", "must rise"),
        ("a.csv", "frame,b\n1,2\n2,2\n3,2\n99999999999,3\n", "jump"),
        ("a.csv", "hip_x,hip_y,knee_x,knee_y,knee_z\n1,2,3,4,5\n", "has the column hip_x, but not hip_z"),
        ("a.csv", 'a,b\n"1,300",2\n900,3\n', "Line 2 has '1,300', which may be 1.300 or 1300"),
        ("a.csv", "frame,joint,x,y\n0,hip,1,2\n0,hip,3,4\n", "Line 3 gives the joint 'hip' a second time"),
        ("a.trc", clips.trc(POSITIONS, NAMES, 30).replace("\n30", "\nfast"), "DataRate is 'fast'"),
        ("a.csv", "a\n1.5,5\n2.5,5\n", "names 1 columns"),
        ("a.csv", "1,5\n2,25\n", "'1,5', may be one number with a decimal comma, or two"),
    ],
)
def test_broken_files_are_named_with_the_cause(tmp_path, name, text, message):
    (tmp_path / "a.asf").write_text(ASF)
    with pytest.raises(InputError, match=f"{name}.*{message}") as caught:
        read(tmp_path, name, text)
    assert not isinstance(caught.value, EmptySequenceError)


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
