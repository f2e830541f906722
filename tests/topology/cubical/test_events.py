"""Located events, against their definition written out on GUDHI's cubical complex."""

from itertools import product

import gudhi
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.ndimage import maximum_filter

import gpu_topsig as ts
from gpu_topsig.backend.devices import CPU
from gpu_topsig.topology.cubical.engines import count_events
from gpu_topsig.topology.cubical.events import Bins
from gpu_topsig.topology.cubical.stacks import pack
from tests.support.volumes import nested_shells, random_volumes

CORNERS = [(1, 1), (-1, -1), (1, -1), (-1, 1)]  # each as the steps in rows and in columns toward it
engines = pytest.mark.parametrize("engine", ["fast", "gudhi"])


def plain_events(stack):
    """Sweep the surface's vertices and edges from each corner, and see where GUDHI's components are born.

    Positions are doubled: a vertex has even coordinates, the middle of an edge one odd one, and a voxel three.
    """
    padded = np.pad(stack, 1)
    voxels = np.zeros(2 * np.array(padded.shape) + 1, np.int8)
    voxels[1::2, 1::2, 1::2] = np.where(padded, 1, -1)
    on_surface = (maximum_filter(voxels, 3) > 0) & (maximum_filter(-voxels, 3) > 0)
    positions = np.indices(voxels.shape)
    odd_coordinates = (positions % 2).sum(axis=0)
    vertices = np.argwhere(on_surface & (odd_coordinates == 0))
    middles = np.argwhere(on_surface & (odd_coordinates == 1))
    numbers = np.zeros(voxels.shape, int)
    numbers[tuple(vertices.T)] = range(len(vertices))
    edges = np.array([numbers[tuple((middles + sign * (middles % 2)).T)] for sign in (-1, 1)])

    found = []
    for away in np.array(list(product([1, -1], repeat=3))):
        levels = (vertices @ away).astype(float)
        tree = gudhi.SimplexTree()
        tree.insert_batch(np.arange(len(levels))[None], levels)
        tree.insert_batch(edges, levels[edges].max(axis=0))
        tree.compute_persistence()
        for [birth], _death in tree.persistence_pairs():
            voxel = vertices[birth] + away
            in_time, *in_picture = -away * voxels[tuple(voxel)]  # the way that the surface faces
            _frame, row, column = voxel // 2 - 1
            found.append([CORNERS.index(tuple(in_picture)), int(in_time > 0), row, column])
    return sorted(found)


@engines
def test_events_equal_the_definition_on_hard_volumes_and_a_walk(engine, walk):
    for stack in [*random_volumes(3, 16), nested_shells(2), ts.align(walk, height=32)]:
        assert ts.events(stack, engine=engine).tolist() == plain_events(stack)


@given(arrays(bool, array_shapes(min_dims=3, max_dims=3, min_side=1, max_side=4)).filter(np.any))
def test_events_equal_the_definition_on_any_voxels(stack):
    assert ts.events(stack).tolist() == plain_events(stack)


@pytest.mark.parametrize("frames", [62, 63, 64, 65, 126, 127, 128])
def test_no_event_is_lost_or_doubled_between_words(frames):
    stack = np.random.default_rng(frames).random((frames, 4, 4)) < 0.5
    assert ts.events(stack).tolist() == plain_events(stack)


@engines
def test_a_pixel_that_blinks_out_faces_each_corner_as_it_goes_and_as_it_comes_back(engine):
    stack = np.ones((3, 3, 3), bool)
    stack[1, 1, 1] = False
    at_the_centre = [event[:2] for event in ts.events(stack, engine=engine).tolist() if event[2:] == [1, 1]]
    assert at_the_centre == [[corner, kind] for corner in range(4) for kind in range(2)]


def test_a_box_that_moves_right_advances_on_its_right_and_retreats_on_its_left():
    stack = np.zeros((3, 2, 8), bool)
    for frame in range(3):
        stack[frame, :, frame : frame + 4] = True
    bottom_right_advances = [column for corner, kind, _, column in ts.events(stack) if (corner, kind) == (0, 0)]
    bottom_left_retreats = [column for corner, kind, _, column in ts.events(stack) if (corner, kind) == (2, 1)]
    assert bottom_right_advances == [3, 4, 5]
    assert bottom_left_retreats == [0, 1, 2]


@engines
def test_each_stack_of_a_batch_is_counted_by_itself_from_its_own_offset(engine):
    stacks = [np.ones((2, 2, 3), bool), np.zeros((3, 1, 1), bool), np.ones((70, 1, 2), bool)]
    bins = Bins((1, 2), rows=np.zeros(2, int), columns=np.array([0, 0, 1, 1]), column_offsets=np.array([0, 0, 2]))
    counts = count_events(pack(stacks, CPU), bins, engine)
    assert counts.sum(axis=(1, 3, 4)).tolist() == [[4, 4], [0, 0], [0, 8]]


def test_real_walks(real_data):
    for path in ("casia-c/001/fb00", "casia-b/068/cl-01/036"):
        stack = ts.align(ts.read(real_data / path), height=64)
        assert ts.events(stack).tolist() == plain_events(stack)
