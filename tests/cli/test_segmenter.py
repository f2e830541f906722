"""Fetching a segmenter. pip is given a folder with an invented wheel, and no index."""

import hashlib
import os
import shutil
import zipfile
from importlib.util import find_spec

import pytest
from typer.testing import CliRunner

from gpu_topsig.cli import app, segmenter
from gpu_topsig.errors import InputError, TopsigError

MODEL = b"an invented model"


def fetch(*arguments):
    return CliRunner().invoke(app, ["segmenter", *arguments], catch_exceptions=False).stdout


@pytest.fixture(autouse=True)
def wheels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(segmenter, "SHA256", hashlib.sha256(MODEL).hexdigest())
    for name, value in {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path), "PIP_CONFIG_FILE": os.devnull}.items():
        monkeypatch.setenv(name, value)
    about = "mediapipe-0.10.21.dist-info"
    with zipfile.ZipFile(tmp_path / "mediapipe-0.10.21-py3-none-any.whl", "w") as wheel:
        wheel.writestr(segmenter.MODEL, MODEL)
        wheel.writestr(
            "mediapipe-0.10.21.dist-info/METADATA", "Metadata-Version: 2.1\nName: mediapipe\nVersion: 0.10.21"
        )
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0")


@pytest.mark.slow
@pytest.mark.skipif(not (find_spec("pip") or shutil.which("pip")), reason="it needs pip")
def test_the_model_is_fetched_once_and_its_terms_are_stated(tmp_path, monkeypatch):
    assert "Apache License" in fetch()
    assert (tmp_path / "blazepose.tflite").read_bytes() == MODEL
    monkeypatch.delattr(segmenter, "_download")
    assert "segmenter=blazepose.tflite" in fetch()


def test_a_model_with_another_hash_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(segmenter, "_download", lambda: b"another model")
    with pytest.raises(TopsigError, match="not the one that Google published"):
        fetch()
    assert not list(tmp_path.glob("*.tflite"))


def test_another_file_is_not_overwritten(tmp_path):
    (tmp_path / "mine.tflite").write_bytes(b"mine")
    with pytest.raises(InputError, match="exists"):
        fetch("mine.tflite")
    assert (tmp_path / "mine.tflite").read_bytes() == b"mine"
