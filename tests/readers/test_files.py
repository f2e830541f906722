"""Finding single files, and hashing them."""

from gpu_topsig.readers.files import FileInMemory, FileReader, list_named
from tests.support.saved import write


def test_single_files_are_found_by_suffix(tmp_path):
    write(tmp_path, {"a/one.BVH": b"1", "two.bvh": b"22", "._two.bvh": b"", "notes.txt": b""})
    reader = FileReader((".bvh",))
    found = {source.id: reader.list_files(source) for source in reader.find(str(tmp_path))}
    assert {id: files.read(files.own_name) for id, files in found.items()} == {"a/one": b"1", "two": b"22"}
    assert [source.id for source in reader.find(str(tmp_path / "a/one.BVH"))] == ["one"]


def test_a_large_file_has_the_content_hash_that_it_would_have_if_held(tmp_path, monkeypatch):
    write(tmp_path, {"video": bytes(range(256)) * 20_000})
    held = list_named(str(tmp_path), ["video"]).content_hash()
    monkeypatch.setattr("gpu_topsig.readers.files.KEPT_BYTES", 100)
    assert list_named(str(tmp_path), ["video"]).content_hash() == held


def test_each_hash_ignores_more_of_a_name():
    first, renamed, retyped = (FileInMemory(name, b"3") for name in ("a.txt", "b.txt", "b.csv"))
    assert first.listing_hash() != renamed.listing_hash()
    assert first.content_hash() == renamed.content_hash() != retyped.content_hash()
    assert first.identity_hash() == retyped.identity_hash() != FileInMemory("a.txt", b"4").identity_hash()
