"""The command, as a user runs it."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import gpu_topsig as ts
from gpu_topsig.cli import app
from gpu_topsig.cli.common import report_error
from tests.support.sweeping import TOPSIG, topsig

pytestmark = pytest.mark.slow


def test_the_demo_recognises_its_walkers_and_suggests_commands_that_work(tmp_path, monkeypatch):
    finished = subprocess.run([*TOPSIG, "demo", "Anna's $HOME"], cwd=tmp_path, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert "Recognised 8 of 8" in finished.stdout

    monkeypatch.chdir(tmp_path)
    (tmp_path / "Anna's $HOME/walks/001").rename("YOUR_FOLDER")
    suggested = [shlex.split(line)[1:] for line in finished.stdout.splitlines() if line.startswith("  topsig ")]
    assert [CliRunner().invoke(app, arguments).exit_code for arguments in suggested] == [0, 0, 0, 0]


def test_it_says_its_version():
    finished = topsig("--version")
    assert (finished.returncode, finished.stdout) == (0, f"topsig {ts.__version__}\n")


@pytest.mark.parametrize(("typed", "offered"), [("topsig ev", "evaluate"), ("topsig run a b --device g", "gpu")])
def test_the_shell_can_complete_a_command_line(typed, offered):
    request = {"_TOPSIG_COMPLETE": "complete_bash", "COMP_WORDS": typed, "COMP_CWORD": str(typed.count(" "))}
    assert topsig(env=os.environ | request).stdout.split() == [offered]


def test_run_info_and_verify(walks, client, tmp_path):
    data, store = shutil.copytree(walks, tmp_path / "walks"), tmp_path / "store.zarr"
    (data / "[bold]x\x1b").mkdir()
    (data / "[bold]x\x1b" / "1.png").write_bytes(b"")
    finished = topsig("run", data, store, "--set", "height=16,24", "--scheduler", client.scheduler.address)
    assert finished.returncode == 1
    assert "6 ok, 0 skipped, 1 failed" in finished.stdout
    assert r"[bold]x\x1b" in finished.stdout
    info = json.loads(topsig("info", store, "--json").stdout)
    assert [(c["choice"], c["ok"], c["failed"]) for c in info["configurations"]] == [
        ("height=16", 6, 1),
        ("height=24", 6, 1),
    ]
    verified = topsig("verify", store, "--sample", 2, "--set", "height=24")
    assert (verified.returncode, verified.stdout.strip()) == (0, "2 of 2 results equal GUDHI's.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["info", "nowhere"], "no gpu_topsig store"),
        (["run", ".", "store", "--device", "gpu"], "A GPU was asked for"),
        (["run", ".", "store", "--set", "client=x"], "Unknown parameter"),
        (["info", "store", "--colour"], "No such option"),
        (["nonsense"], "No such command"),
    ],
)
def test_nothing_done_is_status_2_with_a_message(arguments, message, tmp_path):
    finished = topsig(*arguments, "--json", cwd=tmp_path, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert finished.returncode == 2
    assert message in finished.stderr
    assert message in json.loads(finished.stdout)["error"]
    assert not list(tmp_path.iterdir())


def test_a_run_in_which_every_sequence_fails_is_status_2(client, tmp_path):
    (tmp_path / "walk.npy").write_bytes(b"")
    finished = topsig("run", tmp_path / "walk.npy", tmp_path / "store", "--scheduler", client.scheduler.address)
    assert (finished.returncode, "0 ok, 0 skipped, 1 failed" in finished.stdout) == (2, True)


def test_merge_remove_and_verify(walks, client, tmp_path):
    def command(*arguments):
        finished = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return finished.exit_code, finished.stdout

    store = tmp_path / "part"
    ts.run(walks, tmp_path / "whole", height=16, client=client, progress=False)
    assert "Wrote 3 inputs" in command("merge", tmp_path / "whole", store, "--where", "take=01")[1]
    assert "Would erase: 002/nm-01/090" in command("remove", store, "--where", "subject=002")[1]
    assert "Erased 1 inputs, and 2 remain" in command("remove", store, "--where", "subject=002", "--yes")[1]
    assert command("verify", store, "--sample", 0) == (0, "No file is damaged.\n")
    (store / "spare.json").unlink()
    status, said = command("verify", store)
    assert (status, said.splitlines()[0]) == (1, "Damaged: spare.json")


def test_help_imports_no_heavy_library():
    code = "import sys, gpu_topsig.cli; print({'numpy', 'numba', 'dask', 'zarr'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_script_needs_no_main_guard(walks, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"import gpu_topsig as ts\nprint(ts.run({str(walks)!r}, 'store', workers=1, dashboard='0').ok)")
    assert subprocess.check_output([sys.executable, script], text=True, cwd=tmp_path, timeout=200) == "6\n"


def test_an_error_with_no_text_is_named_by_its_kind(capsys):
    report_error(MemoryError(), as_json=True)
    printed = capsys.readouterr()
    assert (printed.err, json.loads(printed.out)) == ("Error: MemoryError\n", {"error": "MemoryError"})
