"""Bars, cells and vectors are those of GUDHI's cubical complex, for a stack and for its sub-volumes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import label

from gpu_topsig.backend.devices import CPU
from gpu_topsig.columns import Ragged
from gpu_topsig.errors import InputError
from gpu_topsig.methods.base import Context
from gpu_topsig.methods.sequences import Sequences
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.planes import PLANES
from gpu_topsig.topology.cubical.stacks import pack
from gpu_topsig.volume.filtrations import Filtrations, count_in_windows, filter_solids, subvolumes_of
from gpu_topsig.volume.method import Volume
from gpu_topsig.volume.parameters import VolumeParameters
from gpu_topsig.volume.readers.recordings import Recording
from tests.volume.solids import cell_levels, cubical_bars, random_solid, voxels_of


def plain_vector(bars, levels, windows):
    cells = levels[np.isfinite(levels)]

    def window_of(level):
        return windows if level == NEVER else (cells < level).sum() * windows // len(cells)

    spans = [(window_of(birth), window_of(death)) for birth, death in bars]
    vector = []
    for window in range(windows):
        vector.append(sum(born < window < dead for born, dead in spans))
        vector.append(sum(born == window for born, _ in spans))
    return vector


@pytest.mark.parametrize(
    ("engine", "planes"), [("fast", PLANES), ("fast", ("2:-1:0",)), ("gudhi", ("right", "top-left", "2:-1:0"))]
)
def test_bars_cells_and_vectors_equal_those_of_gudhis_cubical_complex(engine, planes):
    solids = [random_solid(seed, frames) for seed, frames in enumerate([1, 2, 3, 5, 8, 9] * 4 + [63, 64, 65, 130])]
    found = filter_solids(pack(solids, CPU), planes, engine)
    rows = zip(found.bars, found.cells, count_in_windows(found, 10), strict=True)
    for solid in solids:
        for plane in planes:
            levels = cell_levels(solid, plane)
            bars, cells, vector = next(rows)
            assert bars.tolist() == cubical_bars(levels)
            assert cells.tolist() == np.bincount(levels[np.isfinite(levels)].astype(int)).tolist()
            assert vector.tolist() == plain_vector(bars.tolist(), levels, 10)


def test_damaged_barcodes_are_refused():
    with pytest.raises(InputError, match="damaged"):
        Filtrations.checked(
            bars=np.array([[0, 5]]), bar_counts=np.array([1]), cells=np.array([4, 4]), level_counts=np.array([2])
        )


def test_windows_hold_equal_numbers_of_cells_and_never_split_a_level():
    cells = np.array([10, 10, 5, 5, 40, 10, 10, 10])  # in windows 0 0 1 1 1 3 4 4 of five
    bars = np.array([[0, NEVER], [1, 4], [1, 5], [2, 3], [5, 7]], np.uint16)
    vector = count_in_windows(Filtrations(Ragged.from_rows([bars]), Ragged.from_rows([cells])), 5)
    assert vector.reshape(5, 2).T.tolist() == [[0, 2, 2, 1, 1], [3, 1, 0, 1, 0]]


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
