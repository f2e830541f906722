import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.patches import StepPatch

import gpu_topsig as ts
from gpu_topsig import plots
from gpu_topsig.errors import EmptySequenceError, InputError
from tests.support.pictures import AWKWARD_LABELS, drawn_texts, new_axes

BARS = [np.array([[0.2, 0.3], [0, np.inf], [0.2, 0.3]]), np.array([[0.5, 1.0]])]


@pytest.fixture(scope="module")
def stack(walk):
    return ts.align(walk, height=48)


def test_each_plot_makes_its_own_figure_or_uses_the_axes_given(stack):
    plt.switch_backend("agg")
    bars, settings = ts.barcodes(stack), dict(matplotlib.rcParams)
    subjects = {plots.stack: stack, plots.surface: stack, plots.barcode: bars, plots.diagram: bars}
    for plot, subject in (subjects | {plots.signature: ts.signatures([stack])[0]}).items():
        figure, ax = plot(subject)
        assert figure.axes == [ax]
        assert ax.has_data()
        plt.close(figure)
        whole = Figure()
        given = whole.subfigures(1, 2)[0].add_subplot()
        assert plot(subject, ax=given) == (whole, given)
        assert not plt.get_fignums()
    assert dict(matplotlib.rcParams) == settings


def test_a_barcode_has_every_bar_by_birth_and_an_arrow_for_the_endless():
    _, ax = plots.barcode({"other": [], "this": BARS}, "this", ax=new_axes())
    h0, h1 = ([segment[:, 0].tolist() for segment in lines.get_segments()] for lines in ax.collections)
    assert (h0, h1) == ([[0, 1.1], [0.2, 0.3], [0.2, 0.3]], [[0.5, 1]])
    assert [arrows.get_xydata().tolist() for arrows in ax.lines] == [[[1.1, 0]], []]


def test_a_diagram_enlarges_repeats_and_puts_the_endless_on_their_line():
    _, ax = plots.diagram(BARS, ax=new_axes())
    points, (single, double) = ax.collections[0].get_offsets().tolist(), ax.collections[0].get_sizes()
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


def test_the_strip_holds_the_frames_that_it_names():
    voxels = np.random.default_rng(0).random((9, 6, 5)) < 0.5
    _, ax = plots.stack(voxels.astype(np.uint8) * 255, frames=3, ax=new_axes())
    solid = ax.images[0].get_array()[..., 3] == 1
    np.testing.assert_array_equal([tile[1:-1, 2:-2] for tile in np.hsplit(solid, 3)], voxels[[0, 4, 8]])
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "4", "8"]


@pytest.mark.parametrize(("plane", "sign"), [("bottom", 1), ("top", -1)])
def test_the_surface_is_darkest_at_its_plane(plane, sign):
    _, ax = plots.surface(np.ones((4, 20, 20), bool), plane, ax=new_axes())
    image = ax.images[0].get_array()
    edge = image[image[:, 0, 3] == 1, 0, 1]  # the green of the first frame's left edge, from top to bottom
    assert (sign * np.diff(edge) <= 0).all()
    assert sign * (edge[0] - edge[-1]) > 0.3


def test_the_surface_shows_a_gap_in_time():
    voxels = np.ones((60, 40, 3), bool)
    voxels[20:40] = False
    seen = plots.surface(voxels, ax=new_axes())[1].images[0].get_array()[..., 3].any(axis=0)
    assert np.count_nonzero(np.diff(seen)) == 2


def test_what_is_no_stack_is_refused():
    with pytest.raises(InputError, match="frame, row, column"):
        plots.stack(np.ones((4, 4), bool))
    with pytest.raises(InputError, match="binary"):
        plots.surface(np.arange(27).reshape(3, 3, 3))
    with pytest.raises(EmptySequenceError, match="blank"):
        plots.stack(np.zeros((3, 3, 3), bool))
    with pytest.raises(EmptySequenceError, match="no cube"):
        plots.surface(np.ones((1, 3, 3), bool))


def test_a_signature_separates_the_alive_from_the_born_and_takes_names_from_a_dataset():
    counts = xr.DataArray([[[0, 20, 10, 5], [0, 0, 0, 0]]], {"plane": ["top"]}, ("plane", "dimension", "entry"))
    _, ax = plots.signature(counts, ax=new_axes())
    alive, born = [patch.get_data().values for patch in ax.patches if isinstance(patch, StepPatch)][:2]
    assert (alive / born.max()).tolist() == [0, 0.5]
    assert (born[::2] / born.max()).tolist() == [1, 0.25]
    assert {"top", "20", "0"} <= drawn_texts(ax)


def test_a_signature_may_have_h0_alone():
    texts = drawn_texts(plots.signature(np.ones((2, 1, 20)), planes=["left", "time-11"], ax=new_axes())[1])
    assert {"H0 by window", "time-11"} <= texts
    assert "H1 by window" not in texts


def test_what_is_no_signature_is_refused():
    with pytest.raises(InputError, match=r"not \(3, 8, 2, 48\)"):
        plots.signature(np.ones((3, 8, 2, 48)))
    with pytest.raises(InputError, match="3 planes"):
        plots.signature(np.ones((3, 2, 48)))
