"""A stack's nine sub-volumes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import label

from gpu_topsig.methods.base import Context
from gpu_topsig.methods.sequences import Sequences
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.volume.filtrations import subvolumes_of
from gpu_topsig.volume.method import Volume
from gpu_topsig.volume.parameters import VolumeParameters
from gpu_topsig.volume.readers.recordings import Recording
from tests.volume.solids import cell_levels, cubical_bars, random_solid, voxels_of


@given(st.integers(0, 1000))
def test_the_thirds_share_out_the_stack(seed):
    solid = random_solid(seed, 4)
    parts = subvolumes_of(solid)
    assert sum(part.sum() for part in parts) == solid.sum()
    assert [part.sum() for part in subvolumes_of(solid[:, ::-1, ::-1])] == [part.sum() for part in parts[::-1]]


@pytest.mark.parametrize("engine", ["fast", "gudhi"])
def test_subvolumes_are_filtered_along_time(engine):
    rng = np.random.default_rng(0)
    method = Volume()
    figure = voxels_of([np.argwhere(rng.random((2, 9, 12)) < 0.06) for _ in range(7)])
    parameters = VolumeParameters(cut="never", views=(0, 90), planes=("top",), subvolumes=True, least_quality=0)
    computed = method.compute({"recording": [Recording(figure, listed=[])]}, [parameters], Context(engine))
    shared = Sequences(np.array([1])).expand(computed.shared, method.shared_variables(parameters))
    (diagrams,) = method.diagrams(shared, parameters)
    for view in (0, 90):
        stack = figure.stack(view)
        assert np.isinf(diagrams[f"top@{view}"][0]).sum() == label(stack, np.ones((3, 3, 3)))[1]
        for index, part in enumerate(subvolumes_of(stack)):
            (bars,) = diagrams[f"time-{index // 3 + 1}{index % 3 + 1}@{view}"]
            assert np.minimum(bars, NEVER).tolist() == (cubical_bars(cell_levels(part, "start")) if part.any() else [])
