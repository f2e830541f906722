"""Finding single files, and hashing them."""

from gpu_topsig.readers.files import find_files, list_named
from tests.support.saved import write


def test_single_files_are_found_by_suffix(tmp_path):
    write(tmp_path, {"a/one.BVH": b"1", "two.bvh": b"22", "._two.bvh": b"", "notes.txt": b""})
    found = {source.id: list_named(source.path, source.names) for source in find_files(str(tmp_path), (".bvh",))}
    assert {id: files.read(files.entries[0].name) for id, files in found.items()} == {"a/one": b"1", "two": b"22"}
    assert [source.id for source in find_files(str(tmp_path / "a/one.BVH"), (".bvh",))] == ["one"]


def test_a_large_file_has_the_content_hash_that_it_would_have_if_held(tmp_path, monkeypatch):
    write(tmp_path, {"video": bytes(range(256)) * 20_000})
    held = list_named(str(tmp_path), ["video"]).content_hash()
    monkeypatch.setattr("gpu_topsig.readers.files.KEPT_BYTES", 100)
    assert list_named(str(tmp_path), ["video"]).content_hash() == held
