import json
import shlex
import sys
from functools import partial

import pytest

from gpu_topsig.cli import main
from tests.support.evaluating import FIRST_TWO, WALKS
from tests.support.recognition_data import labelled, numbered, signatures_of, stored

pytestmark = pytest.mark.slow

LABELS = labelled(subject=numbered(6), condition=["fn", "fb"], take=["00", "01", "02", "03"])


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("cli") / "s.zarr"
    stored(path, LABELS, *(signatures_of(LABELS["subject"], windows=windows) for windows in (4, 6)))
    return path


@pytest.fixture
def topsig(store, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(command, line, status=0, store=store):
        monkeypatch.setattr(sys, "argv", ["topsig", command, str(store), *shlex.split(line)])
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = capsys.readouterr()
        assert stopped.value.code == status, printed.err
        return json.loads(printed.out) if "--json" in line else printed.out + printed.err

    return run


def test_query(topsig):
    found = topsig("query", "002/fb/00 -k 3 --set windows=4 --where condition=fn --threshold 1 --json")
    assert [(row["subject"], row["condition"], row["accepted"]) for row in found] == [("002", "fn", False)] * 3
    assert "002/fb/00 is rejected" in topsig("query", "002/fb/00 --set windows=4 --threshold 1")
    assert "Choose from:\n  windows=4\n  windows=6" in topsig("query", "002/fb/00", status=2)
    assert "Unknown parameter 'k'" in topsig("query", "002/fb/00 --set k=2 --json", status=2)["error"]


def test_evaluate(topsig, tmp_path):
    found = topsig("evaluate", "--protocol casia-c --report page.html --json")
    assert [(row["windows"], row["condition"], row["trials"]) for row in found["grid"][:2]] == [
        (4, "fb", 96),
        (4, "fn", 24),
    ]
    assert "casia-c" in (tmp_path / "page.html").read_text()
    printed = topsig("evaluate", "--gallery take=00 --probe condition=fb --select subject=1..4 --set windows=6")
    assert printed.split("fb")[1].split()[:3] == ["12", "12", "100.0"]
    assert topsig("evaluate", "--group take --set windows=6 --json")["summary"][-1]["trials"] == 48


def test_partitions_strangers_and_views(topsig, tmp_path):
    (tmp_path / "people.json").write_text('{"TRAIN_SET": ["001"], "TEST_SET": ["002", "003", "004", "005"]}')
    (tmp_path / "mine.toml").write_text('across = "take"\ngallery.condition = "fn"')
    line = "--protocol mine.toml --partition people.json --strangers 0.1 --set windows=4 --json --views"
    for command, more in [("evaluate", ""), ("compare", "--metric named")]:
        [row] = topsig(command, f"{line} {command}.tex {more}")["summary"]
        assert (row["probes"], row["named"]) == (16, 100)
        assert "& 00 & 01 & 02 & 03 & mean" in (tmp_path / f"{command}.tex").read_text()


@pytest.mark.parametrize("command", ["evaluate", "compare"])
def test_views_of_a_protocol_that_crosses_none_are_refused_before_the_trials(topsig, command):
    printed = topsig(command, "--protocol casia-c --views views.tex", status=2)
    assert "does not cross views" in printed
    assert "rank" not in printed


def test_the_report_draws_misses_only_when_asked(topsig, tmp_path):
    line = "--gallery subject=001 --target take --set windows=4"
    for option, drawn in [("", 0), ("--misses 1", 1)]:
        topsig("evaluate", f"{line} --report page.html {option}")
        assert (tmp_path / "page.html").read_text("utf-8").count('<figure class="miss">') == drawn
    assert "name a file" in topsig("evaluate", f"{line} --misses 1", status=2)


def test_fit_then_query(topsig):
    assert topsig("fit", "m.npz --where subject!=001 --set windows=6 --json")["sequences"] == 40
    assert topsig("query", "001/fb/00 --matcher m.npz --templates subject --json")[0]["subject"] == "001"


def test_export(topsig, tmp_path):
    assert topsig("export", "out.csv --set windows=4 --where take=00 --json") == {"file": "out.csv", "rows": 12}
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 13


@pytest.mark.parametrize(("train", "remark"), [("gallery", "each split's gallery"), ("others", "without its subject")])
def test_train_takes_a_protocols_words(topsig, train, remark):
    assert remark in topsig("evaluate", f"--gallery take=00,01 --matcher learned --train {train} --set windows=4")


@pytest.mark.parametrize(
    ("command", "line"),
    [("query", "typo://a/b"), ("export", "typo://a/b.csv"), ("evaluate", "--gallery take=00 --report typo://a/b.html")],
)
def test_an_unknown_protocol_gets_a_message(topsig, command, line):
    printed = topsig(command, f"{line} --set windows=4", status=2)
    assert "Protocol not known" in printed
    assert "Traceback" not in printed


def test_a_matcher_goes_to_a_new_folder_at_home(topsig, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    topsig("fit", "~/fitted/m.npz --set windows=4")
    assert "Warning: The matcher was fitted on" in topsig("query", "002/fb/00 --matcher ~/fitted/m.npz")
    assert (tmp_path / "home/fitted/m.npz").exists()


@pytest.mark.parametrize(("command", "line"), [("query", "002/fb/00"), ("fit", "m.npz"), ("export", "s.csv")])
def test_a_filter_that_excludes_nothing_says_so(topsig, command, line):
    line += " --set windows=4 --where subject!="
    assert "no sequence has: subject '2'" in topsig(command, f"{line}2")
    assert "a range must stand alone" in topsig(command, f"{line}001..003", status=2)


def test_explain(topsig, tmp_path):
    [nearest] = topsig("query", "002/fb/00 -k 1 --set windows=4 --where condition=fn --json")
    found = topsig("explain", "002/fb/00 --set windows=4 --where condition=fn --json")
    assert found["matches"][0]["sequences"] == [nearest["sequence"]]
    assert found["table"][-1]["winner"] == pytest.approx(nearest["distance"])
    assert "Other: subject 003, 003/fn/00." in topsig("explain", "002/fb/00 003/fn/00 --set windows=4 --picture a.svg")
    assert "<svg" in (tmp_path / "a.svg").read_text("utf-8")
    assert "wrongly taken for take" in topsig("explain", "--gallery condition=fn --target take --set windows=4")
    assert "Name a probe" in topsig("explain", "--set windows=4", status=2)
    assert "--picture" in topsig("explain", "002/fb/00 --frames", status=2)
    assert "name a file" in topsig("evaluate", "--gallery take=00 --frames", status=2)


def test_compare_prints_and_writes_what_python_gives(topsig, tmp_path):
    noisy = tmp_path / "noisy.zarr"
    store = stored(noisy, WALKS, *(signatures_of(WALKS["subject"], noise=12, windows=windows) for windows in (2, 4)))
    rows = ["angle", "cosine", {"title": "Ours: v2", "matcher": "angle windows=2"}]
    expected = store.compare(rows, windows=4, reference="cosine", **FIRST_TWO)
    line = "--gallery take=01,02 --matcher angle,cosine --matcher 'Ours: v2: angle windows=2'"
    line += " --set windows=4 --reference cosine"
    printed = topsig("compare", f"{line} --output t.tex --output t.md --output T.CSV --metric mAP", store=noisy)
    assert f"Differences from {expected.reference}" in printed
    for name, write in {"t.tex": expected.to_latex, "t.md": expected.to_markdown, "T.CSV": expected.to_csv}.items():
        assert (tmp_path / name).read_text("utf-8") == write(metric="mAP")
    found = topsig("compare", f"{line} --json", store=noisy)
    assert found == json.loads(json.dumps(expected.to_dict())) | {"outputs": []}


def test_with_no_matcher_it_compares_the_configurations(topsig):
    rows = topsig("compare", "--gallery take=00 --json")["rows"]
    assert [row["method"] for row in rows] == ["angle windows=4", "angle windows=6"]


def test_a_table_of_another_kind_is_refused_before_any_work(topsig):
    assert "t.pdf must end in .tex" in topsig("compare", "--matcher unknown --output t.pdf", status=2)


def test_mistakes(topsig, tmp_path):
    labels = labelled(subject=numbered(6), take=numbered(5, 2))
    signatures = signatures_of(labels["subject"])
    labels.loc[["001/01", "002/01"], "subject"] = ["002", "001"]
    stored(tmp_path / "swapped.zarr", labels, signatures)
    mistakes = partial(topsig, "mistakes", store=tmp_path / "swapped.zarr")
    found = mistakes("--json --top 1 --matcher cosine")
    assert {row["sequence"]: row["suggested"] for row in found} == {"001/01": "001", "002/01": "002"}
    assert "Likely mistakes: wrong label 2.\nThese are the first 1 of 2." in mistakes("--top 1")
    assert mistakes("--where take!=01") == "No likely mistake was found.\n"


def test_identify(topsig):
    line = "002/fb/00 006/fb/00 --set windows=4 --where condition=fn --where subject=..005 --strangers 0.1"
    assert [row["subject"] for row in topsig("identify", f"{line} --json")] == ["002", None]
    printed = topsig("identify", line)
    assert "unknown" in printed
    assert "Named 1 of 2. About 10% of strangers may get a name." in printed
    assert "needs 99 recordings" in topsig("identify", "002/fb/00 --set windows=4", status=2)
