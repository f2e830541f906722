"""The compiled readers give what Python, NumPy and OpenCV give."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from gpu_topsig.attractor.kinematics import world_rotations
from gpu_topsig.attractor.readers.words import Words
from gpu_topsig.geometry.rig import write_recording
from gpu_topsig.volume.readers import recordings
from gpu_topsig.volume.readers.bitmaps import pbm_bits, runs_of_bits
from gpu_topsig.volume.readers.cameras import read_footage
from tests.support.rigs import rally, ring


@given(st.text(st.sampled_from("a1é \t\n\r\v\f\0\x08\x0e\x1b\x1c\x1f!\x85\xa0\u2003")))
def test_words_are_those_of_split(text):
    words = Words(text)
    assert [words[place] for place in range(len(words))] == text.split()


def test_numbers_are_those_of_float_to_the_bit():
    rng = np.random.default_rng(0)
    values = rng.normal(size=3000) * 10.0 ** rng.integers(-30, 30, 3000)
    texts = [f"{value:.{rng.integers(19)}{form}}" for value in values for form in "gfE"]
    texts += ["-0", "-0.0", "+.5", "5.", "3.97569e-015", "1e22", "1e23", "1e999", "-inf", "nan", "1_0", "١٢", "9" * 30]
    found = Words(" ".join(texts)).numbers(np.arange(len(texts)))
    assert found.tobytes() == np.array([float(text) for text in texts]).tobytes()


@pytest.mark.parametrize("word", ["-", ".", "e5", "1e", "1e+", "1.2.3", "1,5", "--1", "1-", "0x10", "1e5.0"])
def test_a_word_that_is_no_number_is_named(word):
    with pytest.raises(ValueError, match="could not convert") as error:
        Words(f"1 {word}").numbers(np.arange(2))
    assert repr(word) in str(error.value)


def test_a_word_recurs_only_if_it_is_the_same_throughout():
    words = Words("hip arm leg hip arms leg hip arm lag")
    assert [words.recurs(place, 3) for place in range(3)] == [True, False, False]


@pytest.mark.parametrize("columns", [1, 7, 8, 9, 63, 64, 65, 128, 200])
@pytest.mark.parametrize("invert", [False, True])
def test_runs_of_a_pbm_file_are_those_of_its_pixels(columns, invert):
    shares = np.array([0, 0.02, 0.5, 0.98, 1])[:, None]
    bits = np.packbits(np.random.default_rng(columns).random((5, columns + -columns % 8)) < shares, axis=1)
    content = b"P4\n# 3 4\n\n%d 5\n" % columns + bits.tobytes()  # the spare bits are not blank
    mask = (cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH) > 0) != invert
    row, column = np.nonzero(np.diff(mask, prepend=False, append=False))
    expected = np.column_stack([row[::2], column[::2], column[1::2]])
    np.testing.assert_array_equal(runs_of_bits(*pbm_bits(content), invert), expected)


@pytest.mark.parametrize("content", [b"P4\n8 2\n\0", b"P4\n8 1\n\0\0", b"P4\n0 1\n", b"P1\n1 1\n0", b""])
def test_other_files_are_left_to_opencv(content):
    assert pbm_bits(content) is None


@pytest.mark.parametrize("invert", [False, True])
def test_a_recording_in_pbm_files_is_the_same_as_in_png(tmp_path, invert):
    write_recording(tmp_path, ring(3), rally()[0][20:23])
    (source,) = recordings.find(str(tmp_path))
    expected = read_footage(recordings.list_files(source))
    for number, path in enumerate(sorted(tmp_path.glob("*/*.png"))):
        mask = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        cv2.imwrite(str(path.with_suffix(".pbm" if number != 1 else ".bmp")), ~mask if invert else mask)
        path.unlink()
    for found, runs in zip(read_footage(recordings.list_files(source), invert).runs, expected.runs, strict=True):
        np.testing.assert_array_equal(found.values, runs.values)
        np.testing.assert_array_equal(found.offsets, runs.offsets)


def test_world_rotations_are_scipys():
    rng = np.random.default_rng(0)
    radians, bases = rng.uniform(-4, 4, (5, 6)), Rotation.from_rotvec(rng.normal(size=(3, 3)))
    root = bases[0] * Rotation.from_euler("ZXY", radians[:3].T) * bases[0].inv()
    tip = root * bases[2] * Rotation.from_euler("YX", radians[3:].T) * bases[2].inv()
    found = world_rotations([-1, 0, 1], ["zxy", "", "yx"], radians, bases.as_matrix())
    np.testing.assert_allclose(found, [root.as_matrix(), root.as_matrix(), tip.as_matrix()], atol=1e-14)
