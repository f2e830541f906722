"""OpenGait's pickles."""

import os
import pickle

import cv2
import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from tests.support.saved import load_one, write


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickles_of_any_protocol_are_read(frames, tmp_path, protocol):
    strided = np.moveaxis(np.ascontiguousarray(np.moveaxis(frames, 0, 1)), 1, 0)
    for content in (frames.astype(np.uint8), strided, list(frames)):
        assert np.array_equal(ts.read(write(tmp_path, {"a.pkl": pickle.dumps(content, protocol)}) / "a.pkl"), frames)


def test_both_of_opengaits_widths_give_the_same_masks(walk, tmp_path):
    wide = np.zeros((len(walk), 64, 64), np.uint8)
    for frame, mask in zip(wide, walk, strict=True):
        rows, columns = np.nonzero(mask)
        figure = mask[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1].astype(np.uint8) * 255
        width = min(44, round(figure.shape[1] * 64 / len(figure)))
        frame[:, 32 - width // 2 :][:, :width] = cv2.resize(figure, (width, 64), interpolation=cv2.INTER_CUBIC)
    write(tmp_path, {"wide/090.pkl": pickle.dumps(wide), "narrow/090.pkl": pickle.dumps(wide[:, :, 10:-10])})
    stacks = [ts.align(ts.read(tmp_path / name)) for name in ("wide", "narrow")]
    assert len(stacks[0]) == len(walk)
    assert np.array_equal(*stacks)


def test_several_pickles_need_a_choice(frames, clean, tmp_path):
    write(tmp_path, {"0-sils.pkl": pickle.dumps(frames), "1-pose.pkl": pickle.dumps(np.zeros((12, 17, 3)))})
    assert load_one(tmp_path, pickle="sils") == clean
    for choice in ("", "rgb"):
        with pytest.raises(InputError, match=r"0-sils\.pkl, 1-pose\.pkl"):
            load_one(tmp_path, pickle=choice)


def test_a_pickle_runs_nothing_and_holds_only_numbers(frames, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    contents = [pickle.dumps(value) for value in (MakesFolder(), np.full((2, 2, 2), None), {"masks": frames})]
    for content in (*contents, pickle.dumps(frames)[:500], b"", b"\x80\x02Nr\xff\xff\xff\x7f."):
        with pytest.raises(InputError, match=r"a\.pkl is not a whole pickle of NumPy numbers"):
            load_one(write(tmp_path, {"a.pkl": content}))
    assert not (tmp_path / "made").exists()
