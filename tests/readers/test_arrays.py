"""Sequences saved by NumPy or by MATLAB."""

import io
import os
import pickle

import numpy as np
import pytest
from scipy.io import savemat

import gpu_topsig as ts
from gpu_topsig.errors import EmptySequenceError, InputError
from tests.support.saved import load, npy, sources, write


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
