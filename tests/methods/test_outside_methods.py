"""The manual's toy method, from outside the package: as a class in a script, and as an installed entry point."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.gait.method import Gait
from tests.support.sweeping import topsig

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[2] / "docs/guides/own-method.md").read_text(encoding="utf-8")
DEFINITION, USE = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """A folder in which the page has been run as a script, on a cluster of its own."""
    folder = tmp_path_factory.mktemp("outside")
    checks = """
assert store.query("anna-1", k=2, bins=8)["subject"].tolist() == ["anna", "anna"]
assert store.evaluate(gallery={"take": "1"}, bins=8).rank(1) == 100
found = store.query(np.load("samples/ben-2.npy"), k=1, bins=4)
assert found[["sequence", "distance"]].values.tolist() == [["ben-2", 0]]
assert store.verify(sample=2).passed
assert ts.open_store("samples.zarr").configurations == [{"bins": 4}, {"bins": 8}]
"""
    (folder / "script.py").write_text(DEFINITION + USE + checks, encoding="utf-8")
    done = subprocess.run([sys.executable, "script.py"], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture
def installed(tmp_path):
    """A folder that holds the method as an installed package."""
    (tmp_path / "my_package.py").write_text(DEFINITION, encoding="utf-8")
    metadata = tmp_path / "my_package-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: my-package\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[gpu_topsig.methods]\nhistogram = my_package:Histogram\n")
    return tmp_path


def test_a_class_in_a_script_is_swept_on_a_cluster_and_stores_the_right_numbers(swept):
    import xarray as xr

    assert len(DEFINITION.splitlines()) < 60
    records = json.loads((swept / "samples.zarr/zarr.json").read_text())["attributes"]["configurations"]
    stored = xr.open_zarr(swept / "samples.zarr" / records[1]["shared"])["histogram"].sel(sequence="ben-3")
    counts, _ = np.histogram(np.load(swept / "samples/ben-3.npy"), 8, range=(0, 1))
    np.testing.assert_array_equal(stored, counts / 500)


def test_an_installed_method_works_from_the_command(swept, installed):
    paths = os.pathsep.join([str(installed), os.environ.get("PYTHONPATH", "")])

    def command(*arguments):
        done = topsig(*arguments, cwd=swept, env=os.environ | {"PYTHONPATH": paths})
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "bins=8" in command("run", "--help", "--method", "histogram")
    store = installed / "installed.zarr"
    assert "6 ok" in command("run", "samples", store, "--method", "histogram", "--workers", "1")
    assert json.loads(command("query", store, "ben-1", "-k", "1", "--json"))[0]["sequence"].startswith("ben-")


def test_a_store_of_an_unknown_method_says_how_to_open_it(swept):
    with pytest.raises(ts.TopsigError, match=r"Unknown method 'histogram'.*give its class as method="):
        ts.open_store(swept / "samples.zarr")


@pytest.mark.parametrize("name", ["trap", "trap:Method", "trap.Method"])
def test_opening_a_store_never_imports_what_it_names(name, tmp_path, monkeypatch):
    (tmp_path / "trap.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    attributes = {"format": "gpu_topsig", "format_version": 1, "method": name, "inputs": 0, "configurations": []}
    (tmp_path / "zarr.json").write_text(json.dumps({"attributes": attributes}))
    with pytest.raises(ts.TopsigError, match="Unknown method"):
        ts.open_store(tmp_path)


def test_a_subclass_cannot_pass_for_a_built_in_method(walks, tmp_path):
    class Tweaked(Gait):
        pass

    with pytest.raises(ts.TopsigError, match="Tweaked needs a name of its own"):
        ts.run(walks, tmp_path / "store.zarr", method=Tweaked)
