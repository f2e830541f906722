"""The printed table, and that users' text stays text in it."""

import csv
import html
import io
import pickle
import re
import shutil
import subprocess
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from gpu_topsig.recognition.evaluate.result import ProtocolNote
from gpu_topsig.recognition.scoring import evaluate
from tests.support.recognition_data import collection, labelled, numbered

AWKWARD = ["[1] *a*_b_ 50% & #1", r"\input{x} ~^ $y$ a|b", '<b>"x"</b> &amp; --all `c`', "=1+1", "[a](b) ![c](d)"]


def compared(noises, people=12, conditions=("bg", "nm"), label="condition"):
    walks = labelled(**{"subject": numbered(people), label: conditions, "take": numbered(3, 2)})
    protocol = {"gallery": {"take": "01"}, "report_by": label}
    evaluations = {title: evaluate(collection(walks, noise=noise), protocol) for title, noise in noises.items()}
    return ts.Comparison(evaluations, next(iter(noises)))


@pytest.fixture(scope="module")
def plain():
    return compared({"good": 1, "as good": 2, "bad": 60})


@pytest.fixture(scope="module")
def awkward():
    return compared(dict.fromkeys(AWKWARD, 9), people=3, conditions=AWKWARD[1:4], label="@method")


def cells(page):
    return [html.unescape(cell) for cell in re.findall(r"<t[hd](?: [^>]*)?>([^<]*)</t[hd]>", page)]


def test_the_best_are_bold_and_real_differences_have_stars(plain):
    lines = plain.to_markdown(intervals=False, columns={"nm": "normal", "bg": "bag"}).splitlines()
    bad = plain.table().loc["bad"]
    assert lines[2:7] == [
        "| method | normal | bag |",
        "| --- | ---: | ---: |",
        "| good | **100.0** | **100.0** |",
        "| as good | **100.0** | **100.0** |",
        rf"| bad | {bad['nm']:.1f}\*\* | {bad['bg']:.1f}\*\* |",
    ]
    assert "Stars mark differences from good" in lines[-1]
    assert "Holm's correction for 6 comparisons" in lines[-1]


def test_latex_shows_the_summarys_intervals(plain, tmp_path):
    text = plain.to_latex(tmp_path / "new" / "t.tex", label="tab:main")
    assert (tmp_path / "new" / "t.tex").read_text("utf-8") == text
    row = plain["bad"].summary().loc["bg"]
    assert rf"bad & \phantom{{00}}{row['rank_1']:.1f}\rlap{{$^{{**}}$}} & " in text
    assert rf"{{\scriptsize [{row['low']:.1f}, {row['high']:.1f}]}}" in text
    with pytest.raises(InputError, match="label may have only"):
        plain.to_latex(label="}")


def test_the_lowest_error_rate_is_best_and_has_no_test(plain):
    text = plain.to_markdown(metric="EER")
    assert "| good | **0.0** |" in text
    assert "Stars" not in text
    with pytest.raises(InputError, match="no paired test"):
        plain.differences("EER")


def test_too_few_people_are_pointed_out(awkward):
    assert "too few people for any difference" in repr(awkward)


def test_one_row_has_no_differences():
    alone = compared({"alone": 1}, people=2)
    assert alone.differences().empty
    assert len(alone.to_csv().splitlines()) == 4
    assert "**" not in alone.to_markdown()


def test_a_papers_table_keeps_notes_by_their_kind_and_not_their_words(plain):
    notes = ("The protocol was fun.", "Left out in the rain.", ProtocolNote("Other windows."))
    noted = replace(plain["good"], notes=notes, left_out={"lost": ["001/nm/01"]})
    table = ts.Comparison({"noted": pickle.loads(pickle.dumps(noted)), "bad": plain["bad"]}, "bad").to_markdown()
    assert table.endswith("comparisons. noted: Other windows. noted: Left out, lost: 1.\n")


def test_text_stays_text_in_markdown_and_in_a_notebook(awkward):
    rendered = MarkdownIt("js-default", {"html": True}).render(awkward.to_markdown(caption="# <i>"))
    assert "<p>Table: # &lt;i&gt;</p>" in rendered
    for page in (rendered, awkward._repr_html_()):
        assert [cell for cell in cells(page) if cell in AWKWARD] == [*sorted(AWKWARD[1:4]), *AWKWARD]
        assert "<b>" not in page


def test_text_stays_text_in_a_spreadsheet(awkward):
    header, *lines = csv.reader(io.StringIO(awkward.to_csv()))
    assert header[:2] == ["method", "'@method"]
    assert {line[0] for line in lines} == {*AWKWARD, "'=1+1"} - {"=1+1"}
    assert {line[1] for line in lines} == {*AWKWARD[1:3], "'=1+1", "all"}


def test_a_label_may_have_the_name_of_a_column():
    for label in ("method", "p"):
        assert compared({"a": 1, "b": 2}, people=2, label=label).to_dict()["differences"][0][f"label_{label}"] == "bg"


def test_text_stays_text_in_latex(awkward):
    text = awkward.to_latex(caption="one\n\ntwo")
    assert r"\caption{one  two}" in text
    assert r"{[}1{]} {*}a{*}\_b\_ 50\% \& \#1 & " in text
    assert r"\input" not in text


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX and Poppler")
def test_latex_compiles_and_prints_the_text(awkward, tmp_path):
    table = awkward.to_latex(columns={"all": AWKWARD[2]})
    page = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{table}\end{{document}}"
    (tmp_path / "t.tex").write_text(page, "utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, check=True, capture_output=True)
    printed = subprocess.run(["pdftotext", "t.pdf", "-"], cwd=tmp_path, check=True, capture_output=True, text=True)
    for piece in ("[1] *a*", "50% & #1", r"\input{x}", "$y$ a|b", '<b>"x"</b> &amp; --all', "=1+1"):
        assert piece in printed.stdout


@pytest.mark.parametrize("plot", [ts.plots.cmc, ts.plots.roc])
def test_each_row_is_a_curve(plain, plot):
    _, ax = plot(plain, ax=Figure().add_subplot(), condition="bg")
    rate = plain.table("rank_1" if plot is ts.plots.cmc else "EER")["bg"]
    assert [text.get_text() for text in ax.get_legend().texts] == [f"{row}: {rate[row]:.1f}%" for row in rate.index]


def test_a_place_that_cannot_be_written_is_named(plain, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"The table cannot be written to .*table\.tex"):
        plain.to_latex(tmp_path / "file" / "table.tex")


def test_a_loop_gives_the_titles(plain):
    assert list(plain) == ["good", "as good", "bad"]
    assert "worse" not in plain
