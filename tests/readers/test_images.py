"""Each kind of image folder gives what the clean folder gives, or names what is wrong."""

import os

import cv2
import numpy as np
import pytest
from PIL import Image

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from gpu_topsig.gait import reader
from gpu_topsig.readers.formats import Reading
from gpu_topsig.readers.images import order_frames
from tests.support.saved import load_one, png, sources, write


def grey(mask, white=255, dtype=np.uint8):
    return Image.fromarray(mask.astype(dtype) * white)


def palette(mask):
    image = grey(~mask, 1).convert("P")
    image.putpalette([128, 0, 0, 0, 0, 0])
    return image


def grey_edged(mask):
    soft = cv2.blur(mask.astype(np.uint8) * 126, (3, 3))
    return Image.fromarray(soft + 129 * mask.astype(np.uint8))


IMAGES = {
    "0-1.png": lambda mask: grey(mask, 1),
    "1-bit.png": Image.fromarray,
    "16-bit.png": lambda mask: grey(mask, 65535, np.uint16),
    "16-bit 0-1.png": lambda mask: grey(mask, 1, np.uint16),
    "palette.png": palette,
    "rgb.png": lambda mask: grey(mask).convert("RGB"),
    "rgb 0-1.png": lambda mask: grey(mask, 1).convert("RGB"),
    "blue.png": lambda mask: Image.merge("RGB", [grey(mask, 0), grey(mask, 0), grey(mask)]),
    "opaque.png": lambda mask: grey(mask).convert("RGBA"),
    "cut-out.png": lambda mask: Image.merge("LA", [grey(mask, 0), grey(mask)]),
    "grey-edged.png": grey_edged,
    "capitals.PNG": grey,
    "8-bit.bmp": grey,
    "1-bit.bmp": Image.fromarray,
    "1-bit.pbm": Image.fromarray,
    "8-bit.pgm": grey,
    "1-bit.tif": Image.fromarray,
    "16-bit.tiff": lambda mask: grey(mask, 4095, np.uint16),
    "float.tif": lambda mask: grey(mask, 1, np.float32),
}


@pytest.mark.parametrize("form", IMAGES)
def test_every_kind_of_image_gives_the_same_masks(frames, clean, tmp_path, form):
    for number, frame in enumerate(frames, 1):
        IMAGES[form](frame).save(tmp_path / f"{number}{os.path.splitext(form)[1]}")
    assert load_one(tmp_path) == clean
    assert np.array_equal(ts.read(tmp_path), frames)


def test_jpeg_comes_near(frames, tmp_path):
    for number, frame in enumerate(frames):
        grey(frame).save(tmp_path / f"{number}.jpg", quality=60)
    assert (ts.read(tmp_path) != frames).sum() < 0.01 * frames.sum()


def test_frames_go_in_numeric_order_and_gaps_are_counted(frames, clean, tmp_path):
    numbers = [7, 8, 9, 10, 11, 14, 15, 16, 99, 100, 101, 102]
    write(tmp_path, {f"walk2_{n}_cam3.png": png(frame) for n, frame in zip(numbers, frames, strict=True)})
    assert load_one(tmp_path, pass_gap=0) == clean | {"gaps": 2 + 82}


@pytest.mark.parametrize(
    "names",
    [
        ["1_mask.png", "2_mask.png", "1_rgb.png", "2_rgb.png"],
        ["1.png", "2.png", "1.jpg", "2.jpg"],
        ["nm-01-001.png", "nm-01-002.png", "nm-02-001.png", "nm-02-002.png"],
    ],
)
def test_two_series_in_one_folder_are_not_joined(names):
    with pytest.raises(InputError, match="mixes series of frames"):
        order_frames(names)


@pytest.mark.parametrize("names", [["a.png", "b.png", "c.png"], ["1_x.png", "2_qq.png", "10_be.png"], ["sergei_1.png"]])
def test_frames_need_not_be_named_alike(names, tmp_path):
    files = reader.list_files(sources(write(tmp_path / "walk", dict.fromkeys(names, b"")))["walk"])
    assert reader.open_frames(files, Reading()).pictures.names == names


@pytest.mark.filterwarnings("ignore:Corrupt EXIF data")
@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".pbm", ".tif"])
@pytest.mark.parametrize("share", [0, 0.02, 0.7])
def test_a_truncated_frame_fails_by_name(frames, tmp_path, suffix, share):
    whole = cv2.imencode(suffix, frames[0].astype(np.uint8) * 255)[1].tobytes()
    write(tmp_path, {f"1{suffix}": whole, f"2{suffix}": whole[: int(share * len(whole))], f"3{suffix}": whole})
    with pytest.raises(InputError, match=rf"2\{suffix} .* not a whole image"):
        load_one(tmp_path)


def test_a_tiff_of_many_pages_is_not_taken_for_its_first(frames, tmp_path):
    for number in (1, 2):
        grey(frames[0]).save(tmp_path / f"{number}.tif", save_all=True, append_images=[grey(frames[1])])
    with pytest.raises(InputError, match=r"1\.tif has several pages"):
        load_one(tmp_path)
