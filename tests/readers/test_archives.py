"""Zip and tar files give what they would if unpacked, and damage to them is named."""

import gzip
import io
import pickle
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpu_topsig as ts
from gpu_topsig.errors import EmptySequenceError, InputError
from gpu_topsig.gait import reader
from gpu_topsig.readers import archives, paths
from tests.support.saved import frame_files, load, load_one, npy, pack, sources, write

SUFFIXES = [".zip", ".tar.gz", ".tar"]


@pytest.fixture(scope="module")
def files(walk):
    takes = [frame_files(f"步态/nm-0{take}/090", walk[take : take + 5]) for take in (1, 2, 3)]
    arrays = {"步态/array.npy": npy(walk[:3]), f"步态/{'long' * 40}/000.pkl": pickle.dumps(walk[:4])}
    clutter = {"__MACOSX/步态/._001.png": b"x", "步态/nm-01/090/._001.png": b"x", "步态/README": b"x"}
    return takes[2] | takes[0] | arrays | takes[1] | clutter


@pytest.fixture(scope="module")
def unpacked(files, tmp_path_factory):
    return sources(write(tmp_path_factory.mktemp("unpacked"), files))


def hashes_and_masks(found):
    return {id: (reader.list_files(source).content_hash(), load(source)) for id, source in found.items()}


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("form", ["as it is", "no top folder", "shuffled", "from Windows", "from dot"])
def test_an_archive_gives_the_ids_hashes_and_masks_of_its_unpacked_copy(files, unpacked, tmp_path, suffix, form):
    names = np.random.default_rng(0).permutation(list(files)).tolist() if form == "shuffled" else files
    rename = {
        "no top folder": lambda name: name.removeprefix("步态/"),
        "from Windows": lambda name: name.replace("/", "\\"),
        "from dot": lambda name: f"./{name}",
    }.get(form, str)
    write(tmp_path, {f"步态{suffix}": pack(suffix, {rename(name): files[name] for name in names})})
    assert hashes_and_masks(sources(tmp_path)) == hashes_and_masks(unpacked)
    assert len(list(tmp_path.iterdir())) == 1


def test_archives_within_an_archive_are_read_as_casia_ships_them(files, unpacked, tmp_path):
    write(tmp_path, {"all.zip": pack(".zip", {"步态.tar.gz": pack(".tar.gz", files)})})
    assert hashes_and_masks(sources(tmp_path / "all.zip")) == hashes_and_masks(unpacked)


@pytest.mark.parametrize("path", ["all.zip/步态.tgz/步态/nm-02/090", "all.zip/步态/nm-02", "all/步态/nm-02/090/"])
def test_a_path_may_lead_into_archives(files, walk, tmp_path, path):
    write(tmp_path, {"all.zip": pack(".zip", {"步态.tgz": pack(".tar.gz", files)})})
    assert np.array_equal(ts.read(f"{tmp_path}/{path}"), walk[2:7])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_archive_of_frames_is_one_sequence(walk, tmp_path, suffix):
    write(tmp_path, {f"walk{suffix}": pack(suffix, frame_files("", walk[:3]))})
    assert list(sources(tmp_path)) == list(sources(tmp_path / f"walk{suffix}")) == ["walk"]
    assert np.array_equal(ts.read(tmp_path / f"walk{suffix}"), walk[:3])


def test_a_zip_that_does_not_say_that_its_names_are_utf8(walk, tmp_path):
    content = pack(".zip", frame_files("XXXXXX", walk[:2])).replace(b"XXXXXX", "步态".encode())
    assert list(sources(write(tmp_path, {"a.zip": content}))) == ["a/步态"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_empty_folder_in_an_archive_is_skipped(walk, tmp_path, suffix):
    write(tmp_path, {f"a{suffix}": pack(suffix, {"a/": b"", "a/none/": b""} | frame_files("a/walk", walk[:2]))})
    found = sources(tmp_path)
    assert sorted(found) == ["a/none", "a/walk"]
    with pytest.raises(EmptySequenceError):
        load(found["a/none"])


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.9])
def test_a_truncated_archive_fails_by_name_and_alone(files, walk, tmp_path, suffix, share):
    content = pack(suffix, files)
    write(tmp_path, {f"cut{suffix}": content[: int(share * len(content))]} | frame_files("good", walk[:2]))
    found = sources(tmp_path)
    assert sorted(found) == [f"cut{suffix}", "good"]
    with pytest.raises(InputError, match=f"cut{suffix} is damaged"):
        load(found[f"cut{suffix}"])


def test_a_damaged_member_of_a_zip_fails_only_its_sequence(walk, tmp_path):
    content = bytearray(pack(".zip", frame_files("one", walk[:2]) | frame_files("two", walk[:2])))
    content[100] ^= 255
    found = sources(write(tmp_path, {"a.zip": content}))
    assert load(found["a/two"])["frames"] == 2
    with pytest.raises(InputError, match=r"a\.zip is damaged"):
        load(found["a/one"])


def test_an_archive_beside_its_unpacked_copy_is_an_error_that_names_both(walk, tmp_path):
    frames = frame_files("088/walk", walk[:2])
    with pytest.raises(InputError, match=r"088\.tar\.gz/088/walk and .*/088/walk would both"):
        sources(write(tmp_path, frames | {"088.tar.gz": pack(".tar.gz", frames)}))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_rewritten_archive_is_read_afresh(walk, tmp_path, suffix):
    seen = []
    for frames in (walk[:3], walk[3:7]):
        path = write(tmp_path, {f"a{suffix}": pack(suffix, frame_files("", frames))}) / f"a{suffix}"
        assert np.array_equal(ts.read(path), frames)
        seen.append(reader.list_files(sources(path)["a"]).listing_hash())
    assert seen[0] != seen[1]


def test_expansion_past_the_limits_is_refused_before_unpacking(walk, tmp_path):
    with zipfile.ZipFile(tmp_path / "frame.zip", "w") as archive:
        archive.writestr("1.png", b"x")
        archive.filelist[0].file_size = 1 << 30
    with zipfile.ZipFile(tmp_path / "whole.zip", "w") as archive:
        archive.writestr("1.png", b"x")
        archive.filelist[0].file_size = 2 * archives.MAX_ARCHIVE_BYTES
    member = tarfile.TarInfo("1.png")
    member.size = 1 << 33
    nested = pack(".zip", frame_files("", walk[:2]))
    for _ in range(3):
        nested = pack(".zip", {"inner.zip": nested})
    write(tmp_path, {"member.tgz": gzip.compress(member.tobuf()), "nested.zip": nested})
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="limit"):
            load_one(path)


def test_a_tar_cut_between_members_or_with_a_wrong_checksum_is_damaged(walk, tmp_path):
    content = pack(".tar", frame_files("walk", walk[:4]))
    with tarfile.open(fileobj=io.BytesIO(content)) as tar:
        third = tar.getmembers()[2].offset
    compressed = gzip.compress(content)
    damaged = {"a.tar": content[:third], "b.tar": content[:third] + b"?" + content[third + 1 :]}
    for source in sources(write(tmp_path, damaged | {"c.tgz": compressed[:-8] + bytes(8)})).values():
        with pytest.raises(InputError, match="is damaged"):
            load(source)


@pytest.mark.parametrize("missing", [1, 4, 8, 9])
def test_a_gzip_that_lacks_only_its_last_bytes_is_damaged(walk, tmp_path, missing):
    content = pack(".tar.gz", frame_files("walk", walk[:4]))
    with pytest.raises(InputError, match=r"a\.tgz is damaged or cannot be read: it ends too soon"):
        load_one(write(tmp_path, {"a.tgz": content[:-missing]}))


class CountingFile(io.BytesIO):
    bytes_read = 0

    def read(self, size=-1):
        piece = super().read(size)
        self.bytes_read += len(piece)
        return piece


def test_threads_read_a_tar_in_any_order_without_going_back_to_its_start(walk, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    files = {}
    for index in rng.permutation(24).tolist():
        files |= frame_files(str(index), walk[index : index + 2])
        files[f"{index}/noise.bin"] = rng.bytes(300_000)
    content = gzip.compress(pack(".tar", files), 1)
    file = CountingFile(content)
    monkeypatch.setattr(paths, "open_file", lambda path: file)
    found = sources(write(tmp_path, {"a.tar.gz": content}))

    def first_frame(index):
        return reader.list_files(found[f"a/{index}"]).read("001.png")

    with ThreadPoolExecutor(4) as pool:
        first_frames = list(pool.map(first_frame, range(24)))
    assert first_frames == [files[f"{index}/001.png"] for index in range(24)]
    # One pass lists it, one indexes it, and the reads come to two. Going back for each sequence would take 12 more.
    assert file.bytes_read < 5 * len(content)


@pytest.fixture(scope="module")
def numbered_files():
    return {f"{index}/data": np.arange(index, index + 50_000, dtype=np.int32).tobytes() for index in range(8)}


def read_folder(archive, part):
    return archive.read(part, wanted=lambda name: True, check=lambda sizes: None)


@given(st.lists(st.integers(0, 7), max_size=6))
def test_a_worker_with_no_listing_finds_its_files_in_a_gzip_of_two_streams(numbered_files, order):
    plain = pack(".tar", numbered_files)
    content = gzip.compress(plain[:700_001], 1) + gzip.compress(plain[700_001:], 1) + bytes(9)
    listed = archives.Tar("a.tgz", io.BytesIO(content))
    in_worker = archives.Tar("a.tgz", io.BytesIO(content))
    for index in order:
        assert read_folder(in_worker, listed.part(str(index), ())) == {"data": numbered_files[f"{index}/data"]}


def test_one_open_file_serves_for_reading_and_for_listing_in_either_order(numbered_files, tmp_path):
    path = write(tmp_path, {"a.tgz": pack(".tar.gz", numbered_files)}) / "a.tgz"
    with open(path, "rb") as first, open(path, "rb") as second:
        listed = archives.Tar("a.tgz", first)
        archive = archives.Tar("a.tgz", second)
        for index in (5, 0, 7):
            assert read_folder(archive, listed.part(str(index), ())) == {"data": numbered_files[f"{index}/data"]}
            assert archive.folders == listed.folders


@pytest.mark.parametrize("suffix", [".tar", ".tar.gz"])
def test_a_tar_that_was_cut_after_it_was_listed_is_damaged(numbered_files, suffix):
    content = pack(suffix, numbered_files)
    listed = archives.Tar("a", io.BytesIO(content))
    cut = archives.Tar("a", io.BytesIO(content[: int(0.7 * len(content))]))
    for folder in ("5", "7"):
        with pytest.raises(InputError, match="a is damaged"):
            read_folder(cut, listed.part(folder, ()))


def test_a_larger_tar_has_no_more_seek_points(monkeypatch):
    monkeypatch.setattr(archives, "SEEK_POINTS", 4)
    plain = np.random.default_rng(0).bytes(4 << 20)
    stream = archives._index_gzip(io.BytesIO(gzip.compress(plain, 1)), len(plain))
    stream.seek(len(plain) - 10)
    assert stream.read(10) == plain[-10:]
    assert len(list(stream.seek_points())) <= 4 + 2  # and one at each end


def test_a_part_has_the_repr_that_stored_listing_hashes_were_made_from():
    part = archives.Part("walk", ("a.npy",), ((0, 1024),), tar_size=4096)
    assert repr(part) == "Part(folder='walk', names=('a.npy',), spans=((0, 1024),))"
