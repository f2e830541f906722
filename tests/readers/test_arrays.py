"""Sequences that NumPy, MATLAB or OpenGait's pickles hold."""

import io
import os
import pickle

import cv2
import numpy as np
import pytest
from scipy.io import savemat

import gpu_topsig as ts
from gpu_topsig.errors import EmptySequenceError, InputError
from tests.support.saved import load, load_one, npy, sources, write


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["?", "u1", ">i2", "f4"])
def test_arrays_give_the_same_masks(frames, clean, tmp_path, dtype, order):
    array = np.asarray(frames, dtype, order=order)
    np.save(tmp_path / "a.npy", array)
    np.savez_compressed(tmp_path / "b.npz", array, rate=25)
    savemat(tmp_path / "c.mat", {"masks": np.moveaxis(array, 0, -1), "rate": 25}, do_compression=order == "C")
    write(tmp_path, {"d/d.pkl": pickle.dumps(array)})
    assert {id: load(source) for id, source in sources(tmp_path).items()} == dict.fromkeys("abcd", clean)


def test_an_axis_of_channels_is_allowed(frames, tmp_path):
    for array in (frames[:, None], frames[..., None], np.stack([frames] * 3, axis=-1)):
        assert np.array_equal(ts.read(write(tmp_path, {"a.npy": npy(array)}) / "a.npy"), frames)


def test_a_container_may_hold_many_sequences(frames, tmp_path):
    one, two = np.moveaxis(frames[:5], 0, -1), np.moveaxis(frames[5:], 0, -1)
    np.savez(tmp_path / "z.npz", one=frames[:5], two=frames[5:], names=["x", "y"])
    savemat(tmp_path / "loose.mat", {"one": one, "two": two})
    savemat(tmp_path / "struct.mat", {"masks": {"one": one, "two": two, "note": "text"}})
    savemat(tmp_path / "cell.mat", {"masks": np.array([one, two, None], object)[:2]})
    savemat(tmp_path / "w.mat", {"aligned_masks": {"one": two, "two": one}, "original_masks": {"one": one, "two": two}})
    ids = {f"{file}/{name}" for file in ("z", "loose", "struct", "w") for name in ("one", "two")} | {"cell/1", "cell/2"}
    assert set(sources(tmp_path)) == ids
    for path in ("z.npz/two", "z/two", "loose.mat/two", "struct.mat/two", "cell.mat/2", "w.mat/two"):
        assert np.array_equal(ts.read(tmp_path / path), frames[5:])
    with pytest.raises(InputError, match=r"holds 2 sequences, such as z/one"):
        ts.read(tmp_path / "z.npz")
    with pytest.raises(InputError, match=r"z\.npz has no three\. It holds 2, such as one"):
        ts.read(tmp_path / "z.npz/three")


def test_bad_array_files_fail_or_are_skipped_by_name(frames, tmp_path):
    savemat(tmp_path / "calibration.mat", {"matrix": np.eye(3)})
    content = io.BytesIO()
    savemat(content, {"masks": np.ones((9, 9, 9))})
    files = {
        "cut.npy": npy(frames)[:999],
        "empty.npy": b"",
        "flat.npy": npy(frames[0]),
        "cut.mat": content.getvalue()[:400],
    }
    files |= {"objects.npy": npy(np.full((2, 2, 2), None)), "empty.mat": b"", "empty.npz": b""}
    files["hdf5.mat"] = b"MATLAB 7.3".ljust(124) + b"\0\2IM"
    found = sources(write(tmp_path, files))
    assert len(found) == len(files) + 1
    for source in found.values():
        with pytest.raises(InputError, match=os.path.basename(source.place)) as caught:
            load(source)
        assert isinstance(caught.value, EmptySequenceError) == (source.id == "calibration.mat")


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
