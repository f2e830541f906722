"""Bars, cells and vectors are those of GUDHI's cubical complex."""

import numpy as np
import pytest

from gpu_topsig.backend.devices import CPU
from gpu_topsig.errors import InputError
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.planes import PLANES
from gpu_topsig.topology.cubical.stacks import pack
from gpu_topsig.volume.filtrations import Filtrations, count_in_windows, filter_solids
from tests.volume.solids import cell_levels, cubical_bars, random_solid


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


@pytest.mark.parametrize(("engine", "planes"), [("fast", PLANES), ("gudhi", ("right", "top-left", "2:-1:0"))])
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
