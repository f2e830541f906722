import gudhi
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import binary_dilation, find_objects, label, maximum_filter

from gpu_topsig.backend.devices import CPU
from gpu_topsig.columns import Ragged
from gpu_topsig.errors import InputError
from gpu_topsig.geometry.cameras import Footage
from gpu_topsig.geometry.movements import find_movements, second_difference
from gpu_topsig.methods.base import Context
from gpu_topsig.methods.sequences import Sequences
from gpu_topsig.topology.bars import NEVER
from gpu_topsig.topology.cubical.planes import PLANES, direction
from gpu_topsig.topology.cubical.stacks import pack
from gpu_topsig.volume.carving.subject import carve_subject
from gpu_topsig.volume.filtrations import Filtrations, filter_solids
from gpu_topsig.volume.method import Recording, Volume, VolumeParameters
from gpu_topsig.volume.voxels import Voxels, thirds
from tests.support.rigs import filmed, rally, ring


def random_solid(seed, frames):
    rng = np.random.default_rng(seed)
    solid = rng.random((frames, *rng.integers(1, 8, 2))) < rng.choice([0.05, 0.15, 0.4])
    solid[0, 0, 0] |= not solid.any()
    return solid[find_objects(solid.astype(int))[0]]


def cell_levels(solid, plane):
    """Every cell of the complex, at doubled coordinates, with its highest vertex's level. Infinite where absent."""
    cubes = np.zeros(2 * np.array(solid.shape) + 1, bool)
    cubes[1::2, 1::2, 1::2] = solid
    rightward, upward, later = direction(plane)
    frame, row, column = np.indices(cubes.shape)[:, ::2, ::2, ::2] // 2
    vertices, heights = np.full(cubes.shape, -np.inf), rightward * column - upward * row + later * frame
    vertices[::2, ::2, ::2] = heights - heights.min()
    return np.where(binary_dilation(cubes, np.ones((3, 3, 3))), maximum_filter(vertices, 3, mode="nearest"), np.inf)


def cubical_bars(levels):
    cubical = gudhi.CubicalComplex(vertices=levels)
    cubical.compute_persistence(homology_coeff_field=2)
    return sorted(np.minimum(cubical.persistence_intervals_in_dimension(0), NEVER).tolist())


def plain_vector(bars, levels, windows):
    cells = levels[np.isfinite(levels)]
    spans = [[windows if end == NEVER else (cells < end).sum() * windows // len(cells) for end in bar] for bar in bars]
    return [
        count
        for s in range(windows)
        for count in (sum(born < s < dead for born, dead in spans), sum(born == s for born, _ in spans))
    ]


@pytest.mark.parametrize(("engine", "planes"), [("fast", PLANES), ("gudhi", ("right", "top-left", "2:-1:0"))])
def test_bars_cells_and_vectors_equal_those_of_gudhis_cubical_complex(engine, planes):
    solids = [random_solid(seed, frames) for seed, frames in enumerate([1, 2, 3, 5, 8, 9] * 4 + [63, 64, 65, 130])]
    found = filter_solids(pack(solids, CPU), planes, engine)
    rows = zip(found.bars, found.cells, found.vectors(10), strict=True)
    for solid in solids:
        for plane in planes:
            levels, (bars, cells, vector) = cell_levels(solid, plane), next(rows)
            assert bars.tolist() == cubical_bars(levels)
            assert cells.tolist() == np.bincount(levels[np.isfinite(levels)].astype(int)).tolist()
            assert vector.tolist() == plain_vector(bars.tolist(), levels, 10)


def test_windows_hold_equal_numbers_of_cells_and_never_split_a_level():
    cells = np.array([10, 10, 5, 5, 40, 10, 10, 10])  # in windows 0 0 1 1 1 3 4 4 of five
    bars = np.array([[0, NEVER], [1, 4], [1, 5], [2, 3], [5, 7]], np.uint16)
    vector = Filtrations(Ragged.from_rows([bars]), Ragged.from_rows([cells])).vectors(5)
    assert vector.reshape(5, 2).T.tolist() == [[0, 2, 2, 1, 1], [3, 1, 0, 1, 0]]


def test_damaged_barcodes_are_refused():
    with pytest.raises(InputError, match="damaged"):
        Filtrations.checked(np.array([[0, 5]]), np.array([1]), np.array([4, 4]), np.array([2]))


def voxels_of(frames):
    return Voxels(Ragged.from_rows([np.array(cells, np.int32) for cells in frames]), np.arange(len(frames)), 0.04)


def test_a_stack_shows_the_figure_as_a_viewer_at_the_net_does():
    raised_left_hand = [(0, 0, 0), (0, 0, 1), (0, 1, 1)]  # facing along x, with z up, y is to the figure's left
    figure = voxels_of([raised_left_hand, np.add(raised_left_hand, (5, -7, 3))])
    assert figure.stack().tolist() == [[[1, 1], [1, 0]]] * 2
    assert figure.stack(180).tolist() == [[[1, 1], [0, 1]]] * 2
    assert figure.stack(90).tolist() == [[[1], [1]]] * 2


def test_frames_are_aligned_by_the_projections_centre_and_not_the_bodys():
    bar = [(0, y, 0) for y in range(5)]
    assert voxels_of([bar, bar + [(x, 0, 0) for x in range(1, 30)]]).stack().shape == (2, 1, 5)


@given(st.integers(0, 1000))
def test_the_thirds_share_out_the_stack(seed):
    solid = random_solid(seed, 4)
    parts = thirds(solid)
    assert sum(part.sum() for part in parts) == solid.sum()
    assert [part.sum() for part in thirds(solid[:, ::-1, ::-1])] == [part.sum() for part in parts[::-1]]


@pytest.mark.parametrize("engine", ["fast", "gudhi"])
def test_subvolumes_are_filtered_along_time(engine):
    rng, method = np.random.default_rng(0), Volume()
    figure = voxels_of([np.argwhere(rng.random((2, 9, 12)) < 0.06) for _ in range(7)])
    parameters = VolumeParameters(cut="never", views=(0, 90), planes=("top",), subvolumes=True)
    computed = method.compute({"recording": [Recording(figure, None)]}, [parameters], Context(engine))
    shared = Sequences(np.array([1])).expand(computed.shared, method.shared_variables(parameters))
    (diagrams,) = method.diagrams(shared, parameters)
    for view in (0, 90):
        stack = figure.stack(view)
        assert np.isinf(diagrams[f"top@{view}"][0]).sum() == label(stack, np.ones((3, 3, 3)))[1]
        for index, part in enumerate(thirds(stack)):
            (bars,) = diagrams[f"time-{index // 3 + 1}{index % 3 + 1}@{view}"]
            assert np.minimum(bars, NEVER).tolist() == (cubical_bars(cell_levels(part, "start")) if part.any() else [])


def test_the_second_difference_is_the_papers():
    centres = np.array([[0, 0, 0], [1, 2, 0], [3, 2, 1], [5, 2, 2]])
    assert second_difference(centres).tolist() == [4, 4, 0, 0]


def test_each_stroke_of_a_rally_is_one_movement_even_with_missing_frames():
    bodies, strokes = rally(["forehand", "backhand", "backhand", "forehand"], seed=11)
    figure = carve_subject(Footage.of_masks(ring(), filmed(ring(), bodies)))
    for part in (figure, figure[np.arange(len(figure)) % 7 != 3]):
        spans = find_movements(part.centres_of_mass(), part.numbers, 37.5)
        found = [part.numbers[span][[0, -1]] for span in spans]
        np.testing.assert_allclose(found, [(stroke[0], stroke[-1]) for stroke in strokes], atol=6)


@pytest.mark.parametrize("speed", [0, 0.05])
def test_standing_still_or_gliding_is_one_movement(speed):
    centres = np.random.default_rng(0).normal(0, 0.003, (300, 3)) + speed * np.arange(300)[:, None]
    assert find_movements(centres, np.arange(300), 37.5) == [slice(0, 300)]
