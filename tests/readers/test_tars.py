"""What is particular to tar files: seeing damage, and seeking in a gzip."""

import gzip
import io
import tarfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_topsig.errors import InputError
from gpu_topsig.gait import reader
from gpu_topsig.readers import archives, paths
from tests.support.saved import frame_files, load, load_one, pack, sources, write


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
