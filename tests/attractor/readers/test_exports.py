"""C3D files and Motive's tables. `test_tables` and `test_clips` take each system's table through common faults."""

import struct

import numpy as np
import pytest
from c3d.c3d import DEC_to_IEEE_BYTES

from gpu_topsig.attractor.arrays import clip_series
from gpu_topsig.attractor.readers.clips import read_motion
from gpu_topsig.attractor.readers.exports import _from_dec
from gpu_topsig.errors import InputError
from tests.attractor.readers.samples import NAMES, POSITIONS, read
from tests.support import clips


@pytest.mark.filterwarnings("ignore:No analog data")
def test_a_models_angles_and_unlabelled_markers_are_not_joints(tmp_path):
    clips.write_c3d(tmp_path / "a.c3d", POSITIONS, ["Top", "LKneeAngles", "*7"], 30, angles=["LKneeAngles"])
    assert list(clip_series(tmp_path / "a.c3d")) == ["top.x", "top.y", "top.z"]


def with_parameter(content, name, tail):
    """The file with what follows a parameter's offset replaced: its type, its dimensions and its values."""
    start = content.index(name) + len(name) + 2
    return content[:start] + tail + content[start + len(tail) :]


ANALOG = b"\x01"  # the group's number, which comes before each of its parameters' names
ODDITIES = {
    "none": lambda content: content,
    "scalar scale": lambda content: with_parameter(content, ANALOG + b"SCALE", struct.pack("<bB", 4, 0)),
    "stale rate": lambda content: with_parameter(content, ANALOG + b"RATE", struct.pack("<bBf", 4, 0, 1000)),
    "column fields": lambda content: with_parameter(
        content, b"ACTUAL_START_FIELD", struct.pack("<bBBBHHB", 2, 2, 2, 1, 1, 0, 0)
    ),
}


@pytest.mark.filterwarnings("ignore:No analog data")
@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize("scale", [-1, 0.25], ids=["floats", "integers"])
def test_odd_parameters_do_not_keep_the_markers_from_being_read(tmp_path, oddity, scale):
    path = tmp_path / "a.c3d"
    clips.write_c3d(path, POSITIONS, NAMES, 59.94, scale=scale)
    path.write_bytes(ODDITIES[oddity](path.read_bytes()))
    clip = read_motion(path)
    assert (list(clip.joints), clip.rate, clip.metres) == (NAMES, 59.94, 0.001)
    np.testing.assert_array_equal(clip.positions, POSITIONS)


def test_decs_floats_as_the_library_converts_them():
    words = np.random.default_rng(0).normal(0, 1000, 100).astype("<f4").view("<u2").reshape(-1, 2)[:, ::-1].copy()
    np.testing.assert_array_equal(_from_dec(words.view("<f4").ravel()), DEC_to_IEEE_BYTES(words.tobytes()))


@pytest.mark.filterwarnings("ignore:No analog data")
@pytest.mark.parametrize(
    ("header", "stated", "trial"),
    [
        ((1, 6), 12, (1, 6)),
        ((1, 500), 12, (1, 500)),
        ((65_530, 65_535), 12, (0, 0)),
        ((1, 6), 65_535, (70_001, 70_012)),
    ],
)
def test_the_frame_count_is_not_the_headers_range(tmp_path, header, stated, trial):
    path = tmp_path / "a.c3d"
    clips.write_c3d(path, POSITIONS, NAMES, 30)
    content = with_parameter(path.read_bytes(), b"FRAMES", struct.pack("<bBH", 2, 0, stated))
    for name, number in zip((b"ACTUAL_START_FIELD", b"ACTUAL_END_FIELD"), trial, strict=True):
        content = with_parameter(content, name, struct.pack("<bBBI", 2, 1, 2, number))
    path.write_bytes(content[:6] + struct.pack("<HH", *header) + content[10:])
    np.testing.assert_array_equal(read_motion(path).positions, POSITIONS)


def test_motive_states_its_unit(tmp_path):
    assert read(tmp_path, "a.csv", clips.motive(POSITIONS, NAMES, 120)).metres == 0.001


def motive_skeleton(space, kinds):
    """As Motive 3 writes one: with a time code, a row of parents, and the hip named after the skeleton."""
    names = ["Anna:Anna", "Anna:Ab", "Anna:WaistLFront"][: len(kinds)]
    return clips.rows(
        ["Format Version", 1.25, "Export Frame Rate", 120, "Length Units", "Meters", "Coordinate Space", space],
        ["", "Type", "", *np.repeat(kinds, 3)],
        ["", "Name", "", *np.repeat(names, 3)],
        ["", "ID", "", *["1"] * 3 * len(kinds)],
        ["", "Parent", "", *["Root"] * 3, *["Anna:Anna"] * 3],
        ["", "", "", *["Position"] * 3 * len(kinds)],
        ["Frame", "Time (Seconds)", "TimeCode", *"XYZ" * len(kinds)],
        *([frame, frame / 120, "15:26:46:12.02", *POSITIONS[frame, : len(kinds)].ravel()] for frame in range(4)),
    )


def test_motive_bones_are_read_only_in_world_coordinates(tmp_path):
    clip = read(tmp_path, "a.csv", motive_skeleton("Global", ["Bone", "Bone", "Marker"]))
    assert clip.joints == ("Anna:Hip", "Anna:Ab")
    np.testing.assert_array_equal(clip.positions, POSITIONS[:4, :2])
    assert read(tmp_path, "a.csv", motive_skeleton("Local", ["Bone", "Bone", "Marker"])).joints == ("Anna:WaistLFront",)
    with pytest.raises(InputError, match="local coordinates"):
        read(tmp_path, "a.csv", motive_skeleton("Local", ["Bone", "Bone"]))
