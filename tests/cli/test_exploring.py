import json

from typer.testing import CliRunner

from gpu_topsig.cli import app
from tests.support.recognition_data import labelled, numbered, signatures_of, stored


def test_mistakes(tmp_path):
    labels = labelled(subject=numbered(6), take=numbered(5, 2))
    signatures = signatures_of(labels["subject"])
    labels.loc[["001/01", "002/01"], "subject"] = ["002", "001"]
    stored(tmp_path / "s.zarr", labels, signatures)

    def printed(line):
        result = CliRunner().invoke(app, ["mistakes", str(tmp_path / "s.zarr"), *line.split()])
        assert result.exit_code == 0, result.output
        return result.stdout

    found = json.loads(printed("--json --top 1 --matcher cosine"))
    assert {row["sequence"]: row["suggested"] for row in found} == {"001/01": "001", "002/01": "002"}
    assert "Likely mistakes: wrong label 2.\nThese are the first 1 of 2." in printed("--top 1")
    assert printed("--where take!=01") == "No likely mistake was found.\n"
