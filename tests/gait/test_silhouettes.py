"""Folders of images, arrays and pickles: each form gives what the clean folder gives, or names what is wrong."""

import io
import os
import pickle
import struct

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

import gpu_topsig as ts
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.gait.readers import silhouettes
from gpu_topsig.readers.files import find_files, list_named
from gpu_topsig.readers.images import order_frames
from tests.support.saved import frame_files, load, load_one, npy, png, sources, write


@pytest.fixture(scope="module")
def frames(walk):
    return walk[:12]


@pytest.fixture(scope="module")
def clean(frames, tmp_path_factory):
    return load_one(write(tmp_path_factory.mktemp("clean"), frame_files("", frames)))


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


def test_dark_on_white_needs_invert(frames, clean, tmp_path):
    write(tmp_path, frame_files("", ~frames))
    assert load_one(tmp_path, invert=True) == clean
    assert np.array_equal(ts.read(tmp_path, invert=True), frames)
    with pytest.raises(InputError, match="invert=true"):
        load_one(tmp_path)


def test_frames_go_in_numeric_order_and_gaps_are_counted(frames, clean, tmp_path):
    numbers = [7, 8, 9, 10, 11, 14, 15, 16, 99, 100, 101, 102]
    write(tmp_path, {f"walk2_{n}_cam3.png": png(frame) for n, frame in zip(numbers, frames, strict=True)})
    assert load_one(tmp_path) == clean | {"gaps": 2 + 82}


def test_clutter_is_ignored(frames, clean, tmp_path):
    other = png(~frames[0])
    clutter = [".DS_Store", "._001.png", "Thumbs.db", "README", "notes.txt", "001-nm-01-gei.png", "GEI.png"]
    clutter += ["background.png", "003 copy.png", ".ipynb_checkpoints/001.png", "__MACOSX/walk/._001.png"]
    write(tmp_path, frame_files("walk", frames) | {f"walk/{name}": other for name in clutter})
    write(tmp_path, {"overview.png": other, "docs/logo.png": other, "means/001_gei.png": other})
    assert load_one(tmp_path) == clean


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
    files = silhouettes.list_files(sources(write(tmp_path / "walk", dict.fromkeys(names, b"")))["walk"])
    assert silhouettes.open_frames(files).pictures.names == names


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


def test_a_broken_link_or_a_pipe_fails_by_name(frames, tmp_path):
    write(tmp_path, frame_files("a", frames[:2]) | frame_files("b", frames[:2]))
    (tmp_path / "a/003.png").symlink_to("gone.png")
    os.mkfifo(tmp_path / "b/003.png")
    for source in sources(tmp_path).values():
        with pytest.raises(InputError, match=r"003\.png"):
            load(source)


def test_an_empty_folder_is_skipped(frames, tmp_path):
    found = sources(write(tmp_path, frame_files("a", frames[:2]) | {"b/": b"", "c/.DS_Store": b""}))
    assert sorted(found) == ["a", "b", "c"]
    with pytest.raises(EmptySequenceError, match="no frames"):
        load(found["c"])


def test_finding_nothing_says_what_was_wanted_and_what_was_there(tmp_path):
    write(tmp_path, {"a/1.gif": b"", "a/2.gif": b"", "b/": b"", "logo.png": b"", "more.rar": b""})
    with pytest.raises(InputError, match=r"Looked for folders of \.png .* \.mat .* found 2 \.gif"):
        sources(tmp_path)
    with pytest.raises(InputError, match=r"found 1 \.gif"):
        sources(tmp_path / "a/1.gif")
    with pytest.raises(InputError, match="There is nothing at"):
        sources(tmp_path / "missing/walks")


def test_links_are_followed_and_loops_end(frames, clean, tmp_path):
    root = write(tmp_path / "data/root", frame_files("a/walk", frames))
    elsewhere = write(tmp_path / "elsewhere", frame_files("walk", frames))
    links = {"b": elsewhere, "a/up": "..", "a/above": "../..", "alias": "a", "a/walk/self": ".", "knot": "knot"}
    for name, target in links.items():
        (root / name).symlink_to(target)
    (elsewhere / "back").symlink_to(root)
    (tmp_path / "link").symlink_to(root)
    found = sources(tmp_path / "link")
    assert sorted(found) == ["a/walk", "b/walk"]
    assert load(found["b/walk"]) == clean


def test_any_name_gives_an_id_that_can_be_stored(frames, clean, tmp_path):
    names = {"步态 é [1]*": "步态 é [1]*", "Jose\u0301": "José", os.fsdecode(b"caf\xe9"): "caf\\xe9"}
    for name in names:
        write(tmp_path / name, {f"{name}{file}": content for file, content in frame_files("", frames).items()})
    found = sources(tmp_path)
    assert set(found) == set(names.values())
    assert all(load(source) == clean for source in found.values())


def test_two_sequences_with_one_id_are_both_named(frames, tmp_path):
    write(tmp_path, frame_files("a/walk", frames[:2]) | {"a/walk.npy": b"", "x.bvh": b"", "x.BVH": b""})
    with pytest.raises(InputError, match=r"a/walk and .*a/walk\.npy would both have the id 'a/walk'"):
        sources(tmp_path)
    with pytest.raises(InputError, match=r"x\.BVH and .*x\.bvh"):
        find_files(str(tmp_path), (".bvh",))


def test_single_files_are_found_by_suffix(tmp_path):
    write(tmp_path, {"a/one.BVH": b"1", "two.bvh": b"22", "._two.bvh": b"", "notes.txt": b""})
    found = {source.id: list_named(source.path, source.names) for source in find_files(str(tmp_path), (".bvh",))}
    assert {id: files.read(files.entries[0].name) for id, files in found.items()} == {"a/one": b"1", "two": b"22"}
    assert [source.id for source in find_files(str(tmp_path / "a/one.BVH"), (".bvh",))] == ["one"]


def test_a_large_file_has_the_digest_that_it_would_have_if_held(tmp_path, monkeypatch):
    write(tmp_path, {"video": bytes(range(256)) * 20_000})
    held = list_named(str(tmp_path), ["video"]).content_hash()
    monkeypatch.setattr("gpu_topsig.readers.files.KEPT_BYTES", 100)
    assert list_named(str(tmp_path), ["video"]).content_hash() == held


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
    savemat(content := io.BytesIO(), {"masks": np.ones((9, 9, 9))})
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


def test_input_past_a_limit_is_refused_from_its_header(frames, tmp_path):
    def declaring(shape):
        np.lib.format.write_array_header_1_0(
            file := io.BytesIO(), {"descr": "|u1", "fortran_order": False, "shape": shape}
        )
        return file.getvalue()

    image, bitmap = png(frames[0]), cv2.imencode(".bmp", frames[0].astype(np.uint8))[1].tobytes()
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
    monkeypatch.setattr(silhouettes, "MAX_FRAMES", 3)
    with pytest.raises(InputError, match="has 4 frames; the limit is 3"):
        silhouettes.list_files(*sources(write(tmp_path, {f"{n}.png": b"" for n in range(4)})).values())
