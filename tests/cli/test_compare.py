import json
import shlex

import pytest
from typer.testing import CliRunner

import gpu_topsig as ts
from gpu_topsig.cli import app
from tests.support.evaluating import FIRST_TWO, WALKS
from tests.support.recognition_data import signatures_of, stored

pytestmark = pytest.mark.slow


@pytest.fixture
def compare(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stored("s.zarr", WALKS, *(signatures_of(WALKS["subject"], noise=12, windows=windows) for windows in (2, 4)))
    return lambda line: CliRunner().invoke(app, shlex.split(f"compare s.zarr --gallery take=01,02 {line}"))


def test_it_prints_and_writes_what_python_gives(compare, tmp_path):
    rows = "--matcher angle,cosine --matcher 'Ours: v2: angle windows=2' --set windows=4 --reference cosine"
    expected = ts.open_store("s.zarr").compare(
        ["angle", "cosine", {"title": "Ours: v2", "matcher": "angle windows=2"}],
        windows=4,
        reference="cosine",
        **FIRST_TWO,
    )
    printed = compare(f"{rows} --output t.tex --output t.md --output T.CSV --metric mAP").stdout
    assert f"Differences from {expected.reference}" in printed
    for name, write in {"t.tex": expected.to_latex, "t.md": expected.to_markdown, "T.CSV": expected.to_csv}.items():
        assert (tmp_path / name).read_text("utf-8") == write(metric="mAP")
    assert json.loads(compare(f"{rows} --json").stdout) == json.loads(json.dumps(expected.to_dict())) | {"outputs": []}


def test_with_no_matcher_it_compares_the_configurations(compare):
    rows = json.loads(compare("--json").stdout)["rows"]
    assert [row["method"] for row in rows] == ["angle windows=2", "angle windows=4"]


def test_a_file_of_another_kind_is_refused_before_any_work(compare):
    assert "t.pdf must end in .tex" in str(compare("--matcher unknown --output t.pdf").exception)
