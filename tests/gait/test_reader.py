"""Which sequences a folder holds, their ids, and their frames."""

import io
import os

import numpy as np
import pytest
from PIL import Image

import gpu_topsig as ts
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers.files import find_files
from tests.support.saved import frame_files, load, load_one, npy, png, sources, write


@pytest.fixture(scope="module")
def frames(walk):
    return walk[:12]


@pytest.fixture(scope="module")
def clean(frames, tmp_path_factory):
    return load_one(write(tmp_path_factory.mktemp("clean"), frame_files("", frames)))


def test_clutter_is_ignored(frames, clean, tmp_path):
    other = png(~frames[0])
    clutter = [".DS_Store", "._001.png", "Thumbs.db", "README", "notes.txt", "001-nm-01-gei.png", "GEI.png"]
    clutter += ["background.png", "003 copy.png", ".ipynb_checkpoints/001.png", "__MACOSX/walk/._001.png"]
    write(tmp_path, frame_files("walk", frames) | {f"walk/{name}": other for name in clutter})
    write(tmp_path, {"overview.png": other, "docs/logo.png": other, "means/001_gei.png": other})
    assert load_one(tmp_path) == clean


def test_an_empty_folder_is_skipped(frames, tmp_path):
    found = sources(write(tmp_path, frame_files("a", frames[:2]) | {"b/": b"", "c/.DS_Store": b""}))
    assert sorted(found) == ["a", "b", "c"]
    with pytest.raises(EmptySequenceError, match="no frames"):
        load(found["c"])


def test_finding_nothing_says_what_was_wanted_and_what_was_there(tmp_path):
    write(tmp_path, {"a/1.xcf": b"", "a/2.xcf": b"", "b/": b"", "logo.png": b"", "more.rar": b""})
    with pytest.raises(InputError, match=r"Looked for folders of \.png .* \.mat .* found 2 \.xcf"):
        sources(tmp_path)
    with pytest.raises(InputError, match=r"found 1 \.xcf"):
        sources(tmp_path / "a/1.xcf")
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


def test_dark_on_white_needs_invert(frames, clean, tmp_path):
    write(tmp_path, frame_files("", ~frames))
    assert load_one(tmp_path, invert=True) == clean
    assert np.array_equal(ts.read(tmp_path, invert=True), frames)
    with pytest.raises(InputError, match="invert=true"):
        load_one(tmp_path)


def test_a_broken_link_or_a_pipe_fails_by_name(frames, tmp_path):
    write(tmp_path, frame_files("a", frames[:2]) | frame_files("b", frames[:2]))
    (tmp_path / "a/003.png").symlink_to("gone.png")
    os.mkfifo(tmp_path / "b/003.png")
    for source in sources(tmp_path).values():
        with pytest.raises(InputError, match=r"003\.png"):
            load(source)


@pytest.mark.parametrize("transparent", [0, 1])
def test_a_palette_with_a_transparent_entry_gives_what_is_opaque(walk, tmp_path, transparent):
    for number, mask in enumerate(walk[:3]):
        image = Image.fromarray((mask ^ bool(transparent)).astype(np.uint8))
        image.putpalette([0] * 6)
        content = io.BytesIO()
        image.save(content, "PNG", transparency=transparent)
        write(tmp_path, {f"{number}.png": content.getvalue()})
    assert np.array_equal(ts.read(tmp_path), walk[:3])


def test_start_stop_and_region_narrow_masks_too(walk, tmp_path):
    write(tmp_path, frame_files("a", walk) | {"b.npy": npy(walk)})
    for name in ("a", "b.npy"):
        assert np.array_equal(
            ts.read(tmp_path / name, start=3, stop=9, region=(50, 10, 200, 999)), walk[3:9, 10:, 50:250]
        )


def test_files_of_other_kinds_are_counted_by_suffix(walk, tmp_path):
    others = dict.fromkeys(["b.rm", "c/d.rm", "a/notes.doc", "labels.csv", "README.md"], b"")
    write(tmp_path, frame_files("a", walk[:2]) | others)
    with pytest.warns(UserWarning, match=r"Ignored .*: 2 \.rm, 1 \.doc\.$"):
        assert list(sources(tmp_path)) == ["a"]
