"""Which sequences a folder holds, and their ids."""

import os

import pytest

from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.readers.files import find_files
from tests.support.saved import frame_files, load, load_one, png, sources, write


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
