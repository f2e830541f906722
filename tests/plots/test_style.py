"""What every plot shares."""

import matplotlib
import matplotlib.pyplot as plt
import pytest
from matplotlib.figure import Figure

import gpu_topsig as ts
from gpu_topsig import plots


@pytest.fixture(scope="module")
def stack(walk):
    return ts.align(walk, height=48)


def test_each_plot_makes_its_own_figure_or_uses_the_axes_given(stack):
    plt.switch_backend("agg")
    settings = dict(matplotlib.rcParams)
    bars = ts.barcodes(stack)
    subjects = {
        plots.stack: stack,
        plots.surface: stack,
        plots.barcode: bars,
        plots.diagram: bars,
        plots.signature: ts.signatures([stack])[0],
    }
    for plot, subject in subjects.items():
        figure, ax = plot(subject)
        assert figure.axes == [ax]
        assert ax.has_data()
        plt.close(figure)
        whole = Figure()
        given = whole.subfigures(1, 2)[0].add_subplot()
        assert plot(subject, ax=given) == (whole, given)
        assert not plt.get_fignums()
    assert dict(matplotlib.rcParams) == settings
