"""Every parser, on generated clips and on the same files after ordinary kinds of damage."""

import contextlib
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.io import savemat

from gpu_topsig.attractor.arrays import clip_series
from gpu_topsig.attractor.parameters import AttractorParameters
from gpu_topsig.attractor.readers.clips import decode, read_motion
from gpu_topsig.errors import InputError
from gpu_topsig.readers.files import FileInMemory
from tests.attractor.readers.samples import AMC, ASF, NAMES, POSITIONS, TABLES
from tests.support import clips

pytestmark = pytest.mark.slow

BODY = clips.in_order("head neck pelvis left_wrist right_toe " * 5)[:4].round(2)
WORDS = [
    b"",
    b"0",
    b"-1",
    b"99999999999",
    b"1e999",
    b"1e300",
    b"nan",
    b"x",
    b'"',
    b"\n",
    b"\0",
    b"\xff",
    b"}",
    b"1,300",
]
FRAME = "a_000000000001_keypoints.json"


def saved(save, *arguments):
    file = io.BytesIO()
    save(file, *arguments)
    return file.getvalue()


TEXTS = {name: write(POSITIONS, NAMES, 30) for name, write in TABLES.items()} | {
    "a.bvh": clips.bvh(seconds=0.1),
    "a.amc": AMC,
    "a.asf": ASF,
    "cut.csv": clips.deeplabcut(POSITIONS[..., :2], np.ones((12, 3)), NAMES),
    "a.txt": clips.joint_rows(BODY[:, :20]),
    "joints_s01_e01.txt": clips.rows(*([2 * frame, *BODY[frame % 4, :20].ravel()] for frame in range(10))),
    "a.skeleton": clips.ntu([{7: pose} for pose in BODY]),
    FRAME: clips.openpose([np.abs(BODY[1])]),
}
FILES = {name: text.encode() for name, text in TEXTS.items()} | {
    "a.npy": saved(np.save, POSITIONS),
    "a.npz": saved(np.savez_compressed, POSITIONS),
    "a.mat": saved(lambda file: savemat(file, {"joints": POSITIONS}, do_compression=True)),
}


@st.composite
def damaged(draw, content):
    """Cut short, or with a piece lost, repeated or written over. The start, which says most, is hit most often."""
    start = draw(st.integers(0, len(content)) | st.integers(0, min(len(content), 700)))
    stop = start + draw(st.sampled_from([0, 1, 2, 5, 40, len(content)]))
    piece = content[start:stop]
    replacement = draw(st.sampled_from([*WORDS, 2 * piece, bytes(len(piece))]) | st.binary(max_size=2))
    return content[:start] + replacement + content[stop:]


@pytest.mark.filterwarnings("ignore:No analog data")
@pytest.mark.parametrize("name", [*FILES, "a.c3d"])
def test_damage_gives_finite_series_or_our_own_error(tmp_path, name):
    path = tmp_path / name
    if name in FILES:
        path.write_bytes(FILES[name])
    else:
        clips.write_c3d(path, POSITIONS, NAMES, 30)
    partner = {"a.amc": ("a.asf", ASF), "a.asf": ("a.amc", AMC), FRAME: ("a_0_keypoints.json", TEXTS[FRAME])}.get(name)
    if partner:
        (tmp_path / partner[0]).write_text(partner[1])
    read_motion(tmp_path)

    @settings(max_examples=60)
    @given(damaged(path.read_bytes()))
    def check(content):
        path.write_bytes(content)
        with contextlib.suppress(InputError):
            assert np.isfinite(clip_series(tmp_path).to_numpy()).all()

    check()


@pytest.mark.parametrize("name", TABLES)
@settings(max_examples=15)
@given(arrays(float, (4, 3, 3), elements=st.floats(0.001, 1e6) | st.floats(-1e6, -0.001)), st.integers(10, 500))
def test_what_is_written_is_read(name, positions, rate):
    clip = decode(FileInMemory(name, TABLES[name](positions, NAMES, rate).encode()), AttractorParameters())
    np.testing.assert_array_equal(clip.positions, positions)
    assert clip.rate == rate
