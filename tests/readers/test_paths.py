"""Inputs at fsspec URLs: in memory, and on an S3-compatible server on loopback."""

import uuid

import fsspec
import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from gpu_topsig.gait import reader
from gpu_topsig.readers.files import find_files
from gpu_topsig.readers.labels import find_labels
from tests.support.saved import frame_files, load, npy, pack, png, sources, write

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def s3_bucket():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {"endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}", "key": "test", "secret": "test"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setitem(fsspec.config.conf, "s3", settings)
        fsspec.filesystem("s3").mkdir("inputs")
        yield "s3://inputs"
    server.stop()


@pytest.fixture(params=["memory", "s3"])
def url(request):
    bucket = "memory://inputs" if request.param == "memory" else request.getfixturevalue("s3_bucket")
    return f"{bucket}/{uuid.uuid4()}"


def upload(url, files):
    system, path = fsspec.url_to_fs(url)
    for name, content in files.items():
        system.pipe_file(f"{path}/{name}", content)


def test_a_url_gives_what_a_folder_gives(url, walk, tmp_path):
    files = frame_files("步态 [1]/001/fn00", walk[:3]) | {"002/fn00.npy": npy(walk[:4]), "002/.DS_Store": b"x"}
    files["003.zip"] = pack(".zip", frame_files("fn01", walk[3:5]))
    files["004.tar.gz"] = pack(".tar.gz", frame_files("fn01", walk[4:6]))
    files["labels.csv"] = b"subject,age\n001,30\n"
    upload(url, files)
    results = []
    for root in (url, str(write(tmp_path, files))):
        found = dict(sorted(sources(root).items()))
        contents = {id: (reader.list_files(source).content_hash(), load(source)) for id, source in found.items()}
        results.append((contents, find_labels(list(found), root), [s.id for s in find_files(root, (".npy",))]))
    assert results[0] == results[1]
    assert [labels.get("age") for labels in results[0][1]] == [None, None, None, "30"]
    assert np.array_equal(ts.read(f"{url}/004.tar.gz/fn01/"), walk[4:6])
    with pytest.raises(InputError, match="There is nothing at"):
        ts.read(f"{url}/005/fn00")


def test_an_edit_at_a_url_changes_the_listing_hash(url, walk):
    upload(url, frame_files("walk", walk[:2]))
    (source,) = sources(url).values()
    before = [reader.list_files(source).listing_hash() for _ in range(2)]
    upload(url, {"walk/001.png": png(walk[0])[::-1]})
    assert before[0] == before[1] != reader.list_files(source).listing_hash()


def test_an_unknown_protocol_is_explained():
    with pytest.raises(InputError, match="nosuch://walks cannot be opened"):
        ts.read("nosuch://walks")


def test_a_missing_bucket_is_named_and_is_not_made(s3_bucket, walks, tmp_path):
    ts.run(walks, tmp_path / "local.zarr", height=16, progress=False)
    opened = ts.open_store(tmp_path / "local.zarr")
    for command in (
        lambda: ts.run("s3://absent/walks", tmp_path / "store", progress=False),
        lambda: ts.run(walks, "s3://absent/store", progress=False),
        lambda: ts.open_store("s3://absent/store"),
        lambda: opened.export("s3://absent/table.csv"),
        lambda: opened.evaluate(gallery={"take": "01"}, report="s3://absent/report.html"),
    ):
        with pytest.raises(InputError, match="There is no bucket 'absent'"):
            command()
    assert not fsspec.filesystem("s3").exists("absent")
