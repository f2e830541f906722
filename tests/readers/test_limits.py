"""Input that is too large is refused before it is read."""

import io
import os
import struct

import cv2
import numpy as np
import pytest
from scipy.io import savemat

from gpu_topsig.errors import InputError
from gpu_topsig.gait import reader
from tests.support.saved import load, load_one, png, sources, write


def test_input_past_a_limit_is_refused_from_its_header(frames, tmp_path):
    def declaring(shape):
        file = io.BytesIO()
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
        return file.getvalue()

    image = png(frames[0])
    bitmap = cv2.imencode(".bmp", frames[0].astype(np.uint8))[1].tobytes()
    files = {"png/1.png": image[:16] + struct.pack(">II", 60_000, 50_000) + image[24:], "pbm/1.pbm": b"P4 9000 20\n"}
    files["bmp/1.bmp"] = bitmap[:18] + struct.pack("<ii", 60_000, 50_000) + bitmap[26:]
    files |= {"long.npy": declaring((10**9, 64, 64)), "wide.npy": declaring((2, 8, 10**6))}
    files |= {"large.npy": declaring((900, 4000, 4000)), "heavy/1.png": b""}
    write(tmp_path, files)
    os.truncate(tmp_path / "heavy/1.png", 1 << 30)
    np.savez_compressed(tmp_path / "z.npz", np.zeros((30_001, 2, 2), bool))
    savemat(tmp_path / "m.mat", {"masks": np.zeros((2, 2, 30_001), bool)})
    for source in sources(tmp_path).values():
        with pytest.raises(InputError, match="limit"):
            load(source)


def test_a_folder_of_too_many_frames_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_FRAMES", 3)
    with pytest.raises(InputError, match="has 4 frames; the limit is 3"):
        reader.list_files(*sources(write(tmp_path, {f"{n}.png": b"" for n in range(4)})).values())


@pytest.mark.parametrize("compressed", [False, True])
def test_a_matlab_struct_past_the_limit_is_refused_before_it_is_loaded(tmp_path, monkeypatch, compressed):
    savemat(tmp_path / "m.mat", {"masks": {"walk": np.zeros((20, 20, 20))}}, do_compression=compressed)
    monkeypatch.setattr("gpu_topsig.readers.arrays.MAX_MATLAB_BYTES", 10_000)
    monkeypatch.delattr("scipy.io.loadmat")
    with pytest.raises(InputError, match=r"A variable in m\.mat has 64,\d+ bytes; the limit is 10,000"):
        load_one(tmp_path)
