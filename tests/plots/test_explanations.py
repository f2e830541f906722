"""The pictures of an explanation, and of one located signature."""

import base64
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

import gpu_topsig as ts
from gpu_topsig.errors import InputError
from gpu_topsig.plots import explanations
from gpu_topsig.plots.counts import located
from tests.support.pictures import AWKWARD_LABELS, drawn_texts, new_axes

pytestmark = pytest.mark.filterwarnings("error")

PROBE = "001/nm-01/090"


@pytest.fixture(scope="module")
def store(demo_folder):
    return ts.open_store(demo_folder / "walks.zarr")


@pytest.fixture(scope="module")
def explained(store):
    return store.explain(PROBE)


def drawn(explained):
    return explanations.explanation(explained, ax=Figure(explanations.page_size(explained)).add_subplot())[1]


def test_the_picture_has_the_tables_numbers(explained):
    ax = drawn(explained)
    table = explained.table()
    shares = table.iloc[:-1].to_numpy().ravel()
    assert {f"{share:.2f}" for share in shares} | {f"distance {one:.2f}" for one in table.iloc[-1]} <= drawn_texts(ax)
    lengths = np.array([bar.get_width() for bar in ax.patches])
    np.testing.assert_allclose(lengths / lengths.max(), shares / shares.max(), atol=1e-9)


def test_a_band_that_no_figure_reaches_is_drawn_if_it_has_a_share(explained):
    match = explained.matches[0]
    rows = np.arange(len(match.differences.probe))[:, None]
    legs = match.differences.probe * (rows >= 32)
    differences = replace(match.differences, probe=legs, entry=legs, shares=np.ones_like(legs) * (rows >= 31))
    texts = drawn_texts(drawn(replace(explained, matches=(replace(match, differences=differences),))))
    assert {text for text in texts if text.startswith("band")} == {"band 6", "band 7", "band 8"}


def test_users_text_stays_text(explained):
    for label in AWKWARD_LABELS[:2]:
        matches = tuple(replace(match, name=label, sequences=(label,)) for match in explained.matches)
        on_body = replace(explained, probe=label, target="a", matches=matches, frames={label: np.ones((3, 8, 5))})
        assert {label, f"a {label}", on_body.title()} <= drawn_texts(drawn(on_body))
        plain = replace(on_body, parts=(label,) * 9, matches=tuple(replace(one, differences=None) for one in matches))
        assert {label, plain.title()} <= drawn_texts(drawn(plain))


def test_of_many_parts_the_greatest_are_drawn_and_of_none_the_distances(explained):
    match = replace(explained.matches[0], differences=None, shares=tuple(range(100)))
    many = replace(explained, parts=tuple(f"p{number}" for number in range(100)), matches=(match,))
    texts = drawn_texts(drawn(many))
    assert {"p99", "p76", "These are the 24 greatest of 100 parts."} <= texts
    assert "p75" not in texts
    bare = [replace(match, shares=(), distance=distance) for distance in (-2.5, np.inf)]
    none = replace(explained, parts=(), matches=(bare[0], replace(bare[1], role="truth")))
    assert {"distance", "-2.50", "inf"} <= drawn_texts(drawn(none))


def test_it_is_shown_and_saved_as_a_picture(explained, tmp_path):
    assert explained._repr_png_().startswith(b"\x89PNG")
    explained.save(tmp_path / "new" / "match.PDF")
    pdf = (tmp_path / "new" / "match.PDF").read_bytes()
    assert pdf.startswith(b"%PDF")
    assert b"/CIDFontType2" in pdf  # many publishers refuse Type 3 fonts
    assert b"/Type3" not in pdf
    with pytest.raises(InputError, match=r"must end in one of \.png"):
        explained.save(tmp_path / "match.csv")


def test_the_report_draws_frames_only_if_asked(store, tmp_path):
    def pictures(**keywords):
        ts.plots.write_report(replace(evaluation, exact_ranks=1), tmp_path / "report.html", **keywords)
        sources = (tmp_path / "report.html").read_text("utf-8").split("base64,")[2:]
        return [base64.b64decode(source.partition('"')[0]) for source in sources]

    evaluation = store.evaluate(target="take", gallery={"subject": "001"}, probe={"subject": "002"})
    [plain], [with_frames] = pictures(misses=1), pictures(misses=1, frames=True)
    probe = evaluation.misses()["sequence"].iloc[0].encode()
    assert with_frames.count(probe) == plain.count(probe) + 1  # which labels its frames
    assert len(with_frames) > len(plain)


def test_a_located_signature_is_drawn_by_the_roots_of_its_totals():
    counts = np.zeros((40, 32, 4, 2))
    counts[10:30, 12:20] = 2
    counts[9, 5, 0, :2] = 2
    [image] = located(counts, ax=new_axes())[1].images
    assert image.get_array()[[9, 10, 0], [5, 12, 0]].tolist() == [2, 4, 0]
    with pytest.raises(InputError, match=r"These have \(2, 40, 32\)"):
        located(np.ones((2, 40, 32)))
