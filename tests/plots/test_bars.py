"""Barcodes and persistence diagrams."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpu_topsig import plots
from gpu_topsig.errors import InputError
from tests.support.pictures import AWKWARD_LABELS, drawn_texts, new_axes

BARS = [np.array([[0.2, 0.3], [0, np.inf], [0.2, 0.3]]), np.array([[0.5, 1.0]])]


def test_a_barcode_has_every_bar_by_birth_and_an_arrow_for_the_endless():
    _, ax = plots.barcode({"other": [], "this": BARS}, "this", ax=new_axes())
    h0, h1 = ([segment[:, 0].tolist() for segment in lines.get_segments()] for lines in ax.collections)
    assert (h0, h1) == ([[0, 1.1], [0.2, 0.3], [0.2, 0.3]], [[0.5, 1]])
    assert [arrows.get_xydata().tolist() for arrows in ax.lines] == [[[1.1, 0]], []]


def test_a_diagram_enlarges_repeats_and_puts_the_endless_on_their_line():
    _, ax = plots.diagram(BARS, ax=new_axes())
    points = ax.collections[0].get_offsets().tolist()
    single, double = ax.collections[0].get_sizes()
    assert points == [[0, 1.1], [0.2, 0.3]]
    assert double > single
    assert (ax.get_yticks()[-1], ax.get_yticklabels()[-1].get_text()) == (1.1, "∞")
    assert {"H0 (3)", "H1 (1)"} <= drawn_texts(ax)


levels = st.floats(-1e3, 1e3, width=16)
bars = st.tuples(levels, levels | st.just(np.inf)).map(sorted)


@pytest.mark.filterwarnings("error")
@settings(max_examples=15)
@given(st.lists(st.lists(bars, max_size=4), min_size=1, max_size=3))
def test_any_diagram_fits_inside_its_axes(dimensions):
    for plot in (plots.barcode, plots.diagram):
        _, ax = plot(dimensions, ax=new_axes())
        low, high = ax.get_xlim()
        assert all(low < level < high for bars in dimensions for bar in bars for level in bar if level < np.inf)


@pytest.mark.parametrize("plot", [plots.barcode, plots.diagram])
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (({"left": BARS, "top": BARS}, "Top"), "Choose from: left, top"),
        (([{"left": BARS}],), "one sequence's barcodes"),
        ((BARS[0],), "for each dimension"),
        (([[[1, 0]]],), "no earlier"),
        (([[[0, np.nan]]],), "no earlier"),
    ],
)
def test_what_is_no_diagram_is_refused(plot, arguments, cause):
    with pytest.raises(InputError, match=cause):
        plot(*arguments, ax=new_axes())


@pytest.mark.parametrize("name", AWKWARD_LABELS)
def test_a_series_name_stays_text(name):
    assert name in drawn_texts(plots.diagram({name: BARS}, ax=new_axes())[1])
