import gudhi
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import gpu_topsig as ts
from gpu_topsig.backend.devices import CPU, Device
from gpu_topsig.topology.cubical.engines import find_barcodes
from gpu_topsig.topology.cubical.planes import PLANES, mirror_order
from gpu_topsig.topology.cubical.stacks import pack
from gpu_topsig.topology.cubical.surface import levels, surface
from tests.support.volumes import assert_same_barcodes, from_cubes, nested_shells, random_volumes

INF = np.inf
engines = pytest.mark.parametrize("engine", ["fast", "gudhi"])


def bars(stack, plane, engine):
    """H0 and H1 in lattice steps, as lists."""
    return [found.tolist() for found in ts.barcodes(stack, planes=[plane], height=1, engine=engine)[plane]]


def assert_engines_agree(stacks, **options):
    packed = pack(stacks, CPU)
    assert_same_barcodes(find_barcodes(packed, **options), find_barcodes(packed, engine="gudhi", **options))


@engines
@pytest.mark.parametrize("plane", PLANES)
def test_a_box_is_one_component_with_no_loop(engine, plane):
    assert bars(np.ones((4, 5, 6), bool), plane, engine) == [[[0, INF]], []]


@engines
def test_a_ring_has_the_two_loops_of_a_torus(engine):
    ring = from_cubes([[[1, 1, 1], [1, 0, 1], [1, 1, 1]]])
    assert bars(ring, "left", engine) == [[[0, INF]], [[3, INF], [6, INF]]]


@engines
def test_a_cup_differs_from_above_and_below(engine):
    cubes = np.ones((3, 3, 3), bool)
    cubes[1, :2, 1] = False
    # From below, the inner floor starts apart and meets the outer wall at the rim.
    assert bars(from_cubes(cubes), "bottom", engine) == [[[0, INF], [3, 9]], []]
    # From above, the rim is a loop until the inner floor fills it.
    assert bars(from_cubes(cubes), "top", engine) == [[[0, INF]], [[0, 6]]]


@engines
def test_a_hollow_box_has_two_surfaces(engine):
    assert bars(nested_shells(1), "right", engine) == [[[0, INF], [3, INF]], []]
    assert bars(nested_shells(2), "right", engine) == [[[0, INF], [3, INF], [6, INF], [9, INF]], []]


@engines
@pytest.mark.parametrize("corner", [(0, 1, 1), (1, 0, 1), (1, 1, 0), (1, 1, 1)])
def test_cubes_that_share_an_edge_or_a_corner_are_one_component(engine, corner):
    cubes = np.zeros((2, 2, 2), bool)
    cubes[0, 0, 0] = cubes[corner] = True
    assert bars(from_cubes(cubes), "left", engine) == [[[0, INF]], []]


@engines
def test_bars_are_true_distances_in_heights_of_the_figure(engine):
    inner = ts.barcodes(nested_shells(1), engine=engine)["top-left"][0][1]
    assert inner[0] == pytest.approx(np.hypot(3, 3) / 10)


@pytest.mark.parametrize("seed", range(3))
def test_fast_equals_gudhi_on_random_volumes(seed):
    assert_engines_agree(random_volumes(seed, 32))


def test_fast_equals_gudhi_on_every_two_by_two_by_two_arrangement():
    assert_engines_agree([from_cubes(np.unpackbits(np.uint8([bits])).reshape(2, 2, 2)) for bits in range(256)])


def test_fast_equals_gudhi_on_nested_cavities_and_a_walk(walk):
    assert_engines_agree([nested_shells(2), ts.align(walk, height=48)])


@given(arrays(bool, array_shapes(min_dims=3, max_dims=3, max_side=7), fill=st.just(True)))
def test_fast_equals_gudhi_on_any_volume(stack):
    assert_engines_agree([stack])


def test_engines_agree_on_a_choice_of_planes():
    assert_engines_agree(random_volumes(3, 4), planes=["top-left", "right", "0:1:0"])


def test_engines_agree_on_solids():
    rng = np.random.default_rng(4)
    shapes = [(frames, 5, 6) for frames in (1, 2, 9, 62, 63, 64, 65, 126, 128)]
    assert_engines_agree([rng.random(shape) < fill for shape in shapes for fill in (0.08, 0.3)], solid=True)


def test_a_graph_larger_than_the_first_guess_is_swept_again(monkeypatch):
    names = []
    launch = Device.launch

    def record(device, kernel, *arguments):
        names.append(kernel.__name__)
        launch(device, kernel, *arguments)

    monkeypatch.setattr(Device, "launch", record)
    assert_engines_agree([np.random.default_rng(0).random((64, 20, 20)) < 0.88])
    assert names.count("sweep") == 2


@pytest.mark.parametrize("solid", [False, True])
def test_what_happens_where_two_cells_of_a_pillar_overlap_counts_once(solid):
    rng = np.random.default_rng(9)
    stacks = []
    for first_frame in [*range(52, 66), *range(115, 129)]:
        noise = rng.random((10, 4, 4)) < 0.4 if solid else from_cubes(rng.random((3, 3, 3)) < 0.5)
        stacks.append(np.pad(noise, ((first_frame, 0), (0, 0), (0, 0))))
    assert_engines_agree(stacks, solid=solid)


@engines
def test_an_arch_in_time_has_two_legs_from_the_start_alone(engine):
    arch = from_cubes([[[1, 0, 1]], [[1, 1, 1]]])
    assert bars(arch, "start", engine)[0] == [[0, 3], [0, INF]]
    assert bars(arch, "end", engine)[0] == [[0, INF]]


@pytest.mark.parametrize("solid", [False, True])
def test_engines_agree_on_planes_that_lean_in_time(solid):
    stacks = [*random_volumes(3, 24), nested_shells(2), np.zeros((3, 3, 3), bool)]
    assert_engines_agree(stacks, planes=["start", "end", "left", "2:1:0", "1:-2:3", "-3:1:-1"], solid=solid)


def test_a_mirror_image_permutes_the_planes():
    stacks = random_volumes(5, 8)
    mirrored = ts.signatures([stack[:, :, ::-1] for stack in stacks])
    np.testing.assert_array_equal(mirrored, ts.signatures(stacks)[:, mirror_order(PLANES)])


def test_shifting_levels_by_e_moves_the_barcodes_by_at_most_e():
    rng = np.random.default_rng(6)
    shift = 0.4
    stack = rng.random((9, 9, 9)) < 0.93
    vertices, triangles = surface(stack, np)
    shifted = levels(vertices, (1, 0, 0)) + rng.uniform(-shift, shift, len(vertices))
    tree = gudhi.SimplexTree()
    for corners in ([0], [1], [2], [0, 1], [0, 2], [1, 2], [0, 1, 2]):
        tree.insert_batch(triangles[:, corners].T, shifted[triangles[:, corners]].max(axis=1))
    tree.compute_persistence(homology_coeff_field=2)
    for dimension, ours in enumerate(ts.barcodes(stack, height=1)["left"]):
        assert 0 < gudhi.bottleneck_distance(ours, tree.persistence_intervals_in_dimension(dimension)) <= shift


def test_a_stack_that_changes_too_often_is_refused(monkeypatch):
    monkeypatch.setattr("gpu_topsig.topology.cubical.cubes.MAX_RUNS", 1000)
    chequerboard = np.indices((20, 10, 10)).sum(axis=0) % 2 == 0
    with pytest.raises(ts.TopsigError, match="up to 1,000 times"):
        ts.events(chequerboard)
