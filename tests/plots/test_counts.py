"""Signatures."""

import numpy as np
import pytest
import xarray as xr
from matplotlib.patches import StepPatch

from gpu_topsig import plots
from gpu_topsig.errors import InputError
from tests.support.pictures import drawn_texts, new_axes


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
